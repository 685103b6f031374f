// Both ends of the way that arguments reach an entry: the code that reads them, and the packing on
// the host.

#include <string.h>

#include "codegen/ptx/emitter.h"

static uint32_t axes_of(const Task *task) { return task->body->body.arguments.count; }
static uint32_t map_word(const PtxEntry *entry, uint32_t number) {
    return entry->words - (entry->maps.count - number) * PTX_MAP_WORDS;
}

// Or how many there are, if none is like this one.
static uint32_t number_of_map(const PtxEntry *entry, Value value) {
    const Instruction *map = ir_at(entry->task->body, value);
    for (uint32_t i = 0; i < entry->maps.count; i++) {
        const Instruction *other = ir_at(entry->task->body, entry->maps.items[i]);
        if (other->index == map->index && other->operands.count == map->operands.count &&
            !memcmp(other->operands.items, map->operands.items,
                    map->operands.count * sizeof(Value)))
            return i;
    }
    return entry->maps.count;
}

void ptx_list_maps(PtxEntry *entry, Arena *lasting) {
    const Function *body = entry->task->body;
    for (Value value = 1; value < body->values.count; value++)
        if (ir_op(body, value) == OP_BOX_MAP && number_of_map(entry, value) == entry->maps.count)
            PUSH(lasting, &entry->maps, value);
}

// ---- The entry's end

static Operand read_at(Emitter *emitter, Type type, int64_t offset) {
    Operand address = ptx_spell(emitter, (Address){emitter->arguments, offset});
    return ptx_result(emitter, type, "ld.%s.%s $, %s",
                      emitter->entry->spills ? "global.nc" : "param", ptx_stored(type), address);
}

Operand ptx_read_word(Emitter *emitter, Type type, uint32_t word) {
    return read_at(emitter, type, 8 * (int64_t)word);
}

Operand ptx_read_turn(Emitter *emitter) { return read_at(emitter, AJ_U32, 8 * WORD_COUNT + 4); }

void ptx_read_arguments(Emitter *emitter) {
    const Task *task = emitter->task;
    PtxEntry *entry = emitter->entry;
    entry->words = ptx_first_input(task) + task->inputs.count;
    if (entry->maps.count) // a map is aligned to half its size
        entry->words = (entry->words + 7) / 8 * 8 + entry->maps.count * PTX_MAP_WORDS;
    entry->spills = entry->words * sizeof(uint64_t) > PTX_PARAMETER_BYTES;
    emitter->arguments = "arguments";
    if (entry->spills) {
        emitter->arguments = ptx_result(emitter, AJ_U64, "ld.param.u64 $, [arguments]");
        const char *reason =
            arena_format(emitter->arena, "they take %zu bytes, and a launch can pass %d",
                         entry->words * sizeof(uint64_t), PTX_PARAMETER_BYTES);
        notes_add(emitter->notes, (Note){"arguments", "spilled", reason, task->location});
    }
    for (uint32_t i = 0; i < task->buffers.count; i++)
        emitter->names[task->buffers.items[i]] =
            ptx_read_word(emitter, AJ_U64, ptx_first_address(task) + i);
    for (uint32_t i = 0; i < task->inputs.count; i++) {
        Value input = task->inputs.items[i];
        emitter->names[input] =
            ptx_read_word(emitter, ir_type(emitter->function, input), ptx_first_input(task) + i);
    }
}

Operand ptx_read_period(Emitter *emitter, uint32_t axis) {
    return ptx_read_word(emitter, AJ_U32, WORD_AXES + AXIS_WORDS * axis + AXIS_PERIOD);
}

Operand ptx_find_map(Emitter *emitter, Value map) {
    const PtxEntry *entry = emitter->entry;
    // In memory that is written anew for each launch, a map might be stale in the GPU's cache.
    if (entry->spills)
        fail(emitter->arena->environment, AJ_ERROR_INTERNAL, emitter->location,
             "a tensor map is among arguments that spill");
    Operand words = ptx_result(emitter, AJ_U64, "cvta.param.u64 $, %s",
                               ptx_copy(emitter, AJ_U64, emitter->arguments));
    return ptx_binary(emitter, OP_ADD, AJ_U64, words,
                      ptx_number(emitter, 8 * (int64_t)map_word(entry, number_of_map(entry, map))));
}

// The counter of an axis after `*steps`, which becomes the carry into the axis before it.
static Operand turn_odometer(Emitter *emitter, uint32_t axis, Type type, Operand *steps) {
    uint32_t words = WORD_AXES + AXIS_WORDS * axis;
    Operand start = ptx_read_word(emitter, type, words + AXIS_START);
    Operand ahead =
        ptx_binary(emitter, OP_ADD, type, start, ptx_cast(emitter, type, AJ_U32, *steps));
    if (axis == 0)
        return ahead;
    Operand field[AXIS_WORDS] = {0};
    for (uint32_t i = AXIS_ROOM; i < AXIS_WORDS; i++)
        field[i] = ptx_read_word(emitter, AJ_U32, words + i);
    Operand fits = ptx_binary(emitter, OP_LT, AJ_U32, *steps, field[AXIS_ROOM]);
    Operand excess = ptx_binary(emitter, OP_SUB, AJ_U32, *steps, field[AXIS_ROOM]);
    Operand scaled = ptx_result(emitter, AJ_U32, "mad.hi.u32 $, %s, %s, %s", excess,
                                field[AXIS_MULTIPLIER], excess);
    Operand periods = ptx_binary(emitter, OP_SHR, AJ_U32, scaled, field[AXIS_SHIFT]);
    Operand whole = ptx_binary(emitter, OP_MUL, AJ_U32, periods, field[AXIS_PERIOD]);
    Operand rest = ptx_binary(emitter, OP_SUB, AJ_U32, excess, whole);
    *steps =
        ptx_select(emitter, AJ_U32, fits, "0", ptx_binary(emitter, OP_ADD, AJ_U32, periods, "1"));
    return ptx_select(emitter, type, fits, ahead, ptx_cast(emitter, type, AJ_U32, rest));
}

void ptx_find_iteration(Emitter *emitter, Operand steps) {
    const Function *function = emitter->function;
    bool cooperates = emitter->task->cooperates;
    Operand lanes = ptx_number(emitter, emitter->task->lanes);
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *leaf = ir_at(function, value);
        if (leaf->op != OP_WORKER && leaf->op != OP_LANE)
            continue;
        Operand place =
            ptx_binary(emitter, OP_ADD, AJ_U64, ptx_read_word(emitter, AJ_U64, WORD_DONE),
                       ptx_cast(emitter, AJ_U64, AJ_U32, steps));
        place = ptx_binary(emitter, leaf->op == OP_LANE ? OP_REM : OP_DIV, AJ_U64, place, lanes);
        emitter->names[value] = leaf->op == OP_LANE && cooperates
                                    ? ptx_cast(emitter, leaf->type, AJ_U32, emitter->block.thread)
                                    : ptx_cast(emitter, leaf->type, AJ_U64, place);
    }
    Values counters = function->body.arguments;
    if (cooperates) {
        Value last = counters.items[--counters.count];
        emitter->names[last] =
            ptx_cast(emitter, ir_type(function, last), AJ_U32, emitter->block.thread);
        steps = ptx_binary(emitter, OP_DIV, AJ_U32, steps, lanes);
    }
    for (uint32_t axis = counters.count; axis-- > 0;)
        emitter->names[counters.items[axis]] =
            turn_odometer(emitter, axis, ir_type(function, counters.items[axis]), &steps);
}

// ---- The host's end

static bool may_pack(const PtxEntry *entry, const PtxDispatch *dispatch, const uint64_t *words) {
    const Task *task = entry->task;
    if (!rows_hold_packs(entry->pack, axes_of(task), dispatch->trips, dispatch->first))
        return false;
    uint64_t remainders = 0;
    for (uint32_t i = 0; i < task->inputs.count; i++)
        remainders |= dispatch->inputs[i] & (entry->input_multiples[i] - 1);
    for (uint32_t i = 0; i < task->buffers.count; i++)
        remainders |= words[ptx_first_address(task) + i] & (entry->address_multiples[i] - 1);
    return !remainders;
}

uint32_t ptx_pack_arguments(const PtxEntry *entry, const PtxDispatch *dispatch, uint64_t *words) {
    const Task *task = entry->task;
    uint32_t packs = may_pack(entry, dispatch, words) ? dispatch->count / entry->pack : 0;
    words[WORD_COUNT] = dispatch->count | (dispatch->goes_backward ? (uint64_t)-PTX_WARP << 32 : 0);
    words[WORD_PACKS] = packs;
    words[WORD_DONE] = dispatch->done;
    Axis axes[AJ_MAX_RANK];
    describe_axes(axes, axes_of(task), dispatch->trips, dispatch->first);
    for (uint32_t axis = 0; axis < axes_of(task); axis++) {
        uint64_t *field = &words[WORD_AXES + AXIS_WORDS * axis];
        field[AXIS_START] = axes[axis].start;
        field[AXIS_ROOM] = axes[axis].room;
        field[AXIS_PERIOD] = axes[axis].period;
        field[AXIS_MULTIPLIER] = axes[axis].multiplier;
        field[AXIS_SHIFT] = axes[axis].shift;
    }
    for (uint32_t i = 0; i < task->inputs.count; i++)
        words[ptx_first_input(task) + i] = dispatch->inputs[i];
    return MAX(packs, dispatch->count - packs * entry->pack);
}

// Of a constant, an input or a buffer.
static uint64_t packed_value(const Task *task, Value leaf, const uint64_t *words) {
    for (uint32_t i = 0; i < task->buffers.count; i++)
        if (task->buffers.items[i] == leaf)
            return words[ptx_first_address(task) + i];
    for (uint32_t i = 0; i < task->inputs.count; i++)
        if (task->inputs.items[i] == leaf)
            return words[ptx_first_input(task) + i];
    return ir_at(task->body, leaf)->bits;
}

PtxMap ptx_describe_map(const PtxEntry *entry, uint32_t number, uint64_t *words) {
    const Task *task = entry->task;
    const Instruction *instruction = ir_at(task->body, entry->maps.items[number]);
    const Value *operand = instruction->operands.items;
    PtxMap map = {words + map_word(entry, number), ir_array_of(task->body, *operand)->type,
                  instruction->operands.count / 3, instruction->index,
                  .address = packed_value(task, *operand, words)};
    uint64_t dense = type_size(map.type);
    for (uint32_t axis = 0; axis < map.rank; axis++, operand += 3) {
        uint64_t stride = packed_value(task, operand[2], words) * type_size(map.type);
        map.extents[axis] = packed_value(task, operand[1], words);
        map.strides[axis] = stride ? stride : dense;
        map.box[axis] = (uint32_t)packed_value(task, operand[3], words);
        dense = map.strides[axis] * map.extents[axis];
    }
    return map;
}
