// One forward sweep. A result that could wrap, and any value that a loop carries, spans its type.

#include "analysis/range.h"

#include "ir/tile.h"

static const Range everything = {INT64_MIN, INT64_MAX};

Range range_of_type(Type type) {
    if (!type_in(type, LOGICAL) || type == AJ_U64)
        return everything;
    return (Range){integer_of_bits(type, type_lowest(type)), (int64_t)type_highest(type)};
}

// For ops that are monotonic in each operand.
static Range from_corners(Op op, Range a, Range b) {
    Range range = {INT64_MAX, INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int64_t x = corner & 1 ? a.low : a.high;
        int64_t y = corner & 2 ? b.low : b.high;
        int64_t z = op == OP_DIV ? x / y : op == OP_MIN ? MIN(x, y) : MAX(x, y);
        if ((op == OP_ADD && __builtin_add_overflow(x, y, &z)) ||
            (op == OP_SUB && __builtin_sub_overflow(x, y, &z)) ||
            (op == OP_MUL && __builtin_mul_overflow(x, y, &z)))
            return everything;
        range = ranges_join(range, (Range){z, z});
    }
    return range;
}

Range binary_range(Op op, Range a, Range b) {
    bool natural = a.low >= 0 && b.low >= 0;
    switch (op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_MIN:
    case OP_MAX:
        return from_corners(op, a, b);
    case OP_DIV:
        return b.low > 0 ? from_corners(op, a, b) : natural ? (Range){0, a.high} : everything;
    case OP_REM:
        if (b.low >= 0 && b.high > 0)
            return (Range){a.low >= 0 ? 0 : 1 - b.high, MIN(MAX(a.high, 0), b.high - 1)};
        return a.low >= 0 ? (Range){0, a.high} : everything;
    case OP_SHR:
        return natural ? (Range){0, b.low < 64 ? a.high >> b.low : 0} : everything;
    case OP_AND:
        if (a.low < 0 && b.low < 0)
            return everything;
        return (Range){0, MIN(a.low < 0 ? INT64_MAX : a.high, b.low < 0 ? INT64_MAX : b.high)};
    case OP_OR:
    case OP_XOR:
        if (!natural)
            return everything;
        return (Range){0,
                       (int64_t)(UINT64_MAX >> __builtin_clzll((uint64_t)(a.high | b.high | 1)))};
    default:
        return everything;
    }
}

uint64_t most_trips(Ranges *ranges, Value trips) {
    Range range = range_of(ranges, trips);
    bool bounded = ir_op(ranges->function, trips) != OP_FOREVER && range.low >= 0;
    return bounded ? (uint64_t)range.high : UINT64_MAX;
}

static Range argument_range(Ranges *ranges, const Instruction *argument) {
    const Function *function = ranges->function;
    Value owner = argument->region->owner;
    uint64_t trips = UINT64_MAX;
    if (!owner && argument->limit)
        trips = argument->limit;
    else if (owner && (argument->index == 0 || ir_op(function, owner) == OP_PARALLEL))
        trips = most_trips(ranges, ir_operand(function, owner, argument->index));
    return trips == UINT64_MAX ? everything : (Range){0, (int64_t)MAX(trips, 1) - 1};
}

static Range infer(Ranges *ranges, const Instruction *instruction) {
    const Range *known = ranges->known.items;
    const Value *operands = instruction->operands.items;
    switch (instruction->op) {
    case OP_CONSTANT: {
        int64_t number = integer_of_bits(instruction->type, instruction->bits);
        return (Range){number, number};
    }
    case OP_EXTENT:
        return (Range){0, (int64_t)type_highest(instruction->type)};
    case OP_ARGUMENT:
        return argument_range(ranges, instruction);
    case OP_RESULT: {
        const Instruction *owner = ir_at(ranges->function, instruction->owner);
        if (owner->op != OP_IF)
            return everything;
        return ranges_join(known[owner->control->regions[0].yields.items[instruction->index]],
                           known[owner->control->regions[1].yields.items[instruction->index]]);
    }
    case OP_SELECT:
        return ranges_join(known[operands[1]], known[operands[2]]);
    case OP_SPAN:
        return binary_range(OP_ADD, known[operands[0]],
                            (Range){0, tile_count(tile_size_of(instruction)) - 1});
    case OP_AHEAD:
    case OP_CAST:
    case OP_LANES_MAX:
        return known[operands[0]];
    default:
        break;
    }
    if (op_table[instruction->op].form != FORM_BINARY)
        return everything;
    // A u64 with its top bit set has no place in a range, but still obeys a mask.
    if (instruction->type == AJ_U64 && instruction->op != OP_AND &&
        (known[operands[0]].low < 0 || known[operands[1]].low < 0))
        return everything;
    return binary_range(instruction->op, known[operands[0]], known[operands[1]]);
}

Range range_of(Ranges *ranges, Value value) {
    while (ranges->known.count <= value) {
        const Instruction *next = ir_at(ranges->function, ranges->known.count);
        Range whole = range_of_type(next->type);
        Range range = type_in(next->type, LOGICAL) ? infer(ranges, next) : whole;
        if (range.low < (next->type == AJ_U64 ? 0 : whole.low) || range.high > whole.high)
            range = whole;
        PUSH(ranges->function->arena, &ranges->known, range);
    }
    return ranges->known.items[value];
}
