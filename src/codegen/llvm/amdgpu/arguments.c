// The kernel's end of the words that ptx_pack_arguments fills in.

#include "codegen/llvm/amdgpu/thread.h"

void amdgpu_plan_arguments(PtxEntry *entry, Arena *arena, Notes *notes) {
    const Task *task = entry->task;
    entry->words = ptx_first_input(task) + task->inputs.count;
    size_t size = entry->words * sizeof(uint64_t);
    entry->spills = size > AMDGPU_PARAMETER_BYTES;
    if (!entry->spills)
        return;
    const char *reason = arena_format(arena, "they take %zu bytes, and a launch can pass %d", size,
                                      AMDGPU_PARAMETER_BYTES);
    notes_add(notes, (Note){"arguments", "spilled", reason, task->location});
}

// Only a load of 32 bits or more can go to a scalar register.
static Term read_word(Thread *thread, Type type, uint32_t word) {
    Writer *writer = &thread->writer;
    Term address =
        element_address(writer, AJ_U64, thread->arguments, number_of(thread, AJ_U32, word));
    bool is_narrow = type < POINTER_INTO(1) && type_width(type) < 32;
    Term loaded = assign(writer, is_narrow ? AJ_U32 : type, 1, "load $t, $v, align 8",
                         (Term){is_narrow ? AJ_U32 : type, 1, NULL}, address);
    return is_narrow ? convert(writer, type, loaded) : loaded;
}

Term amdgpu_read_arguments(Thread *thread) {
    const Task *task = thread->task;
    thread->arguments = (Term){POINTER_INTO(CONSTANT_SPACE), 1, "%arguments"};
    if (thread->entry->spills)
        thread->arguments = read_word(thread, POINTER_INTO(CONSTANT_SPACE), 0);
    uint32_t word = ptx_first_address(task);
    for (uint32_t i = 0; i < task->buffers.count; i++) {
        Value array = task->buffers.items[i];
        bool has_texels = ir_is_texel_buffer(task->body, array);
        thread->terms[array] =
            read_word(thread, has_texels ? AJ_U64 : POINTER_INTO(GLOBAL_SPACE), word++);
        if (has_texels)
            amdgpu_describe_texels(thread, array);
    }
    for (uint32_t i = 0; i < task->inputs.count; i++) {
        Value input = task->inputs.items[i];
        thread->terms[input] = read_word(thread, ir_type(task->body, input), word++);
    }
    return read_word(thread, AJ_U32, WORD_COUNT);
}

static Term high_product(Writer *writer, Term a, Term b) {
    Term wide = convert(writer, AJ_U64, a);
    Term product = apply(writer, OP_MUL, wide, convert(writer, AJ_U64, b));
    return convert(writer, AJ_U32, apply_number(writer, OP_SHR, product, 32));
}

// The counter of an axis after `*steps`, which becomes the carry into the axis before it.
static Term turn_odometer(Thread *thread, uint32_t axis, Type type, Term *steps) {
    Writer *writer = &thread->writer;
    uint32_t words = WORD_AXES + AXIS_WORDS * axis;
    Term start = read_word(thread, type, words + AXIS_START);
    Term ahead = apply(writer, OP_ADD, start, convert(writer, type, *steps));
    if (axis == 0)
        return ahead;
    Term field[AXIS_WORDS] = {0};
    for (uint32_t i = AXIS_ROOM; i < AXIS_WORDS; i++)
        field[i] = read_word(thread, AJ_U32, words + i);
    Term fits = apply(writer, OP_LT, *steps, field[AXIS_ROOM]);
    Term excess = apply(writer, OP_SUB, *steps, field[AXIS_ROOM]);
    Term scaled =
        apply(writer, OP_ADD, excess, high_product(writer, excess, field[AXIS_MULTIPLIER]));
    Term periods = apply(writer, OP_SHR, scaled, field[AXIS_SHIFT]);
    Term rest = apply(writer, OP_SUB, excess, apply(writer, OP_MUL, periods, field[AXIS_PERIOD]));
    *steps = choose(writer, fits, number_of(thread, AJ_U32, 0),
                    apply_number(writer, OP_ADD, periods, 1));
    return choose(writer, fits, ahead, convert(writer, type, rest));
}

void amdgpu_find_iteration(Thread *thread, Term steps) {
    Writer *writer = &thread->writer;
    const Function *function = thread->function;
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *leaf = ir_at(function, value);
        if (leaf->op != OP_WORKER && leaf->op != OP_LANE)
            continue;
        Term done = read_word(thread, AJ_U64, WORD_DONE);
        Term place = apply(writer, OP_ADD, done, convert(writer, AJ_U64, steps));
        place =
            apply_number(writer, leaf->op == OP_LANE ? OP_REM : OP_DIV, place, thread->task->lanes);
        thread->terms[value] = convert(writer, leaf->type, place);
    }
    Values counters = function->body.arguments;
    for (uint32_t axis = counters.count; axis-- > 0;)
        thread->terms[counters.items[axis]] =
            turn_odometer(thread, axis, ir_type(function, counters.items[axis]), &steps);
}
