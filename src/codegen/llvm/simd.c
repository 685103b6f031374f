// Writes the function around a task's body: first everything that is the same for the whole block,
// then the loop over the block's iterations. That loop never divides; it carries counters from axis
// to axis as one carries digits.

#include <stddef.h>

#include "codegen/llvm/lanes.h"

#define INPUTS ((Term){POINTER, 1, "%inputs"})
#define BUFFERS ((Term){POINTER, 1, "%buffers"})
#define BLOCK ((Term){POINTER, 1, "%block"})

static Term load_word(Simd *simd, Type type, uint32_t lanes, Term base, size_t offset) {
    return load_from(&simd->writer, type, lanes, byte_address(&simd->writer, base, offset));
}

#define BLOCK_FIELD(simd, field) load_word(simd, AJ_U64, 1, BLOCK, offsetof(Block, field))
#define AXIS_FIELD(simd, axis, field, lanes)                                                       \
    load_word(simd, AJ_U64, lanes, BLOCK,                                                          \
              offsetof(Block, axes) + (axis) * sizeof(BlockAxis) + offsetof(BlockAxis, field))

// ---- Before the first iteration

static void define_leaves(Simd *simd, const Task *task) {
    Writer *writer = &simd->writer;
    const Function *function = simd->function;
    // Bits are zero-extended and the machine is little-endian, so an input is its word's start.
    for (uint32_t i = 0; i < task->inputs.count; i++) {
        Value leaf = task->inputs.items[i];
        define_value(simd, leaf,
                     load_word(simd, ir_type(function, leaf), 1, INPUTS, i * sizeof(Bits)));
    }
    for (uint32_t i = 0; i < task->buffers.count; i++)
        define_value(simd, task->buffers.items[i],
                     load_word(simd, POINTER, 1, BUFFERS, i * sizeof(char *)));
    for (Value value = 1; value < function->values.count; value++)
        if (ir_op(function, value) == OP_WORKER)
            define_value(simd, value,
                         convert(writer, ir_type(function, value), BLOCK_FIELD(simd, worker)));
}

static void write_prologue(Simd *simd, const Task *task) {
    simd->alone = convert(&simd->writer, AJ_U1, BLOCK_FIELD(simd, alone));
    simd->streaming = convert(&simd->writer, AJ_U1, BLOCK_FIELD(simd, streaming));
    define_leaves(simd, task);
    write_invariants(simd);
    start_accumulators(simd);
    start_deferred_sums(simd, BLOCK_FIELD(simd, held));
}

// ---- Iterations

static void write_body(Simd *simd, Term mask) {
    simd->mask = mask;
    write_region(simd, &simd->function->body);
}

static void define_counter(Simd *simd, uint32_t axis, Term counter) {
    Value argument = simd->function->body.arguments.items[axis];
    define_value(simd, argument,
                 convert(&simd->writer, ir_type(simd->function, argument), counter));
}

// The mask of as many lanes as `count` has room for.
static Term first_lanes(Simd *simd, Term count) {
    Writer *writer = &simd->writer;
    if (simd->lanes == 1)
        return FULL_MASK;
    Term active = convert(writer, AJ_I32, apply_number(writer, OP_MIN, count, simd->lanes));
    return apply(writer, OP_LT, steps(writer, AJ_I32, simd->lanes, 1),
                 splat(writer, active, simd->lanes));
}

// Runs the last axis from where `column` is up to `end`: whole vectors only, or all of it.
static void write_columns(Simd *simd, Variable column, Term end, bool whole_only) {
    Writer *writer = &simd->writer;
    uint64_t least = whole_only ? simd->lanes : 1;
    Term left = apply(writer, OP_SUB, end, read_variable(writer, column));
    Label skip = begin_if(writer, invert(writer, apply_number(writer, OP_LT, left, least)));
    Label top = begin_do(writer);
    Term first = read_variable(writer, column);
    left = apply(writer, OP_SUB, end, first);
    define_counter(simd, simd->function->body.arguments.count - 1, first);
    write_body(simd, whole_only ? FULL_MASK : first_lanes(simd, left));
    set_variable(writer, column, apply_number(writer, OP_ADD, first, simd->lanes));
    end_do_while(writer, top,
                 invert(writer, apply_number(writer, OP_LT, left, simd->lanes + least)));
    end_if(writer, skip);
}

// An iteration of the other axes is one whole vector, so it needs no mask.
static void write_worker(Simd *simd) {
    define_counter(simd, simd->function->body.arguments.count - 1,
                   constant(&simd->writer, AJ_U64, 1, 0));
    write_body(simd, FULL_MASK);
}

static void write_rows(Simd *simd, bool cooperates) {
    Writer *writer = &simd->writer;
    uint32_t last = simd->function->body.arguments.count - 1;
    Variable *counters = NEW_ARRAY(writer->arena, Variable, last + 1);
    for (uint32_t axis = 0; axis <= last; axis++)
        counters[axis] = variable_from(writer, AXIS_FIELD(simd, axis, counters, 1));
    Variable remaining = variable_from(writer, BLOCK_FIELD(simd, count));

    Label top = begin_do(writer);
    for (uint32_t axis = 0; axis < last; axis++)
        define_counter(simd, axis, read_variable(writer, counters[axis]));
    Term start = read_variable(writer, counters[last]), count = read_variable(writer, remaining);
    Term room = apply(writer, OP_SUB, AXIS_FIELD(simd, last, trips, 1), start);
    Term length = last == 0 ? count : apply(writer, OP_MIN, room, count);
    Term end = apply(writer, OP_ADD, start, length);
    if (simd->plan.splits_tail)
        write_columns(simd, counters[last], end, true);
    if (cooperates)
        write_worker(simd);
    else
        write_columns(simd, counters[last], end, false);

    Term zero = constant(writer, AJ_U64, 1, 0), carry = constant(writer, AJ_U1, 1, true);
    set_variable(writer, counters[last], zero);
    for (uint32_t axis = last; axis-- > 0;) {
        Term next = apply(writer, OP_ADD, read_variable(writer, counters[axis]),
                          convert(writer, AJ_U64, carry));
        carry = apply(writer, OP_EQ, next, AXIS_FIELD(simd, axis, trips, 1));
        set_variable(writer, counters[axis], choose(writer, carry, zero, next));
    }
    count = apply(writer, OP_SUB, count, length);
    set_variable(writer, remaining, count);
    end_do_while(writer, top, apply(writer, OP_NE, count, zero));
}

// Each lane has counters of its own, and adds the number of lanes to them digit by digit.
static void write_flat(Simd *simd) {
    typedef struct Digit {
        Variable counters;
        Term trips, step;
    } Digit;
    Writer *writer = &simd->writer;
    Values arguments = simd->function->body.arguments;
    Digit *digits = NEW_ARRAY(writer->arena, Digit, arguments.count);
    for (uint32_t axis = 0; axis < arguments.count; axis++) {
        Type type = integer_type(type_width(ir_type(simd->function, arguments.items[axis])), false);
        Digit *digit = &digits[axis];
        Term counters = convert(writer, type, AXIS_FIELD(simd, axis, counters, simd->lanes));
        digit->counters = variable_from(writer, counters);
        digit->trips =
            splat(writer, convert(writer, type, AXIS_FIELD(simd, axis, trips, 1)), simd->lanes);
        digit->step =
            splat(writer, convert(writer, type, AXIS_FIELD(simd, axis, step, 1)), simd->lanes);
    }
    Variable remaining = variable_from(writer, BLOCK_FIELD(simd, count));

    Label top = begin_do(writer);
    Term count = read_variable(writer, remaining);
    for (uint32_t axis = 0; axis < arguments.count; axis++)
        define_counter(simd, axis, read_variable(writer, digits[axis].counters));
    write_body(simd, first_lanes(simd, count));

    Term carry = constant(writer, AJ_U1, simd->lanes, false);
    for (uint32_t axis = arguments.count; axis-- > 0;) {
        // Comparing with the room that is left, and not with the sum, cannot overflow.
        Digit digit = digits[axis];
        Term old = read_variable(writer, digit.counters);
        Term step = apply(writer, OP_ADD, digit.step, convert(writer, old.type, carry));
        Term room = apply(writer, OP_SUB, digit.trips, step);
        carry = apply(writer, OP_LE, room, old);
        Term wrapped = apply(writer, OP_SUB, old, room);
        set_variable(writer, digit.counters,
                     choose(writer, carry, wrapped, apply(writer, OP_ADD, old, step)));
    }
    set_variable(writer, remaining, apply_number(writer, OP_SUB, count, simd->lanes));
    end_do_while(writer, top, invert(writer, apply_number(writer, OP_LE, count, simd->lanes)));
}

static void write_iterations(Simd *simd, LaneLayout layout) {
    Writer *writer = &simd->writer;
    bool may_be_empty = simd->plan.needs.defers;
    Label empty = may_be_empty
                      ? begin_if(writer, apply_number(writer, OP_NE, BLOCK_FIELD(simd, count), 0))
                      : 0;
    if (simd->function->body.arguments.count == 0)
        write_body(simd, FULL_MASK);
    else if (layout == LAYOUT_FLAT)
        write_flat(simd);
    else
        write_rows(simd, layout == LAYOUT_WORKER);
    if (may_be_empty)
        end_if(writer, empty);
}

// Streaming stores are weakly ordered, and must be visible before the block counts as done.
static void write_epilogue(Simd *simd) {
    flush_accumulators(simd);
    finish_deferred_sums(simd, BLOCK_FIELD(simd, holds));
    if (simd->plan.needs.streamed_size > 0) {
        Label skip = begin_if(&simd->writer, simd->streaming);
        call_intrinsic(&simd->writer, (Term){0}, "llvm.x86.sse.sfence", NULL, 0);
        end_if(&simd->writer, skip);
    }
    emit(&simd->writer, "ret void");
}

static void write_task(LlvmText *module, const InstructionSet *set, SimdTask *task, Notes *notes) {
    Arena *arena = module->text.arena;
    const Function *function = task->task->body;
    Simd simd = {
        .writer = begin_function(module, "$svoid @$s($v, $v, $v, ptr noalias align $u $n)",
                                 task->is_internal ? "internal " : "", task->name, INPUTS, BUFFERS,
                                 BLOCK, SCRATCH_ALIGNMENT, SCRATCH),
        .set = set,
        .function = function,
        .lanes = task->lanes,
        .plan = plan_task(arena, set, task, notes),
        .slots = NEW_ARRAY(arena, Slot, function->values.count),
        .scratch_used = SCRATCH_ALIGNMENT,
        .name = task->name,
    };
    simd.plan.needs.scratch_size = simd.scratch_used;
    simd.plan.needs.work = region_work(function, &function->body);
    Text *start = leave_gap(&simd.writer);
    write_prologue(&simd, task->task);
    write_iterations(&simd, task->layout);
    write_epilogue(&simd);
    if (simd.plan.has_parts)
        finish_parts(&simd, start);
    end_function(&simd.writer);
    task->needs = simd.plan.needs;
}

Text write_simd_module(Arena *arena, const InstructionSet *set, SimdTask *tasks, uint32_t count,
                       Notes *notes) {
    LlvmText module = {.text = {.arena = arena},
                       .has_fma = set->has_fma,
                       .has_rounding = set->has_rounding,
                       .has_float_minimum = !set->is_x86,
                       .has_mask_registers = set->has_mask_registers};
    // Only with a frame pointer does LLVM align the stack for the vectors that it spills.
    text_format(&module.text,
                "attributes #0 = { nounwind \"frame-pointer\"=\"all\" "
                "\"target-cpu\"=\"%s\" \"target-features\"=\"%s\" "
                "\"min-legal-vector-width\"=\"%u\" }\n",
                set->processor, set->features, set->lanes * 32);
    for (uint32_t i = 0; i < count; i++)
        write_task(&module, set, &tasks[i], notes);
    return module.text;
}
