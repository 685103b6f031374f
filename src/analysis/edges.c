#include "analysis/edges.h"

#include "analysis/range.h"
#include "analysis/variation.h"

enum {
    NEAR = 16,                // cells from an end of the axis, or an eighth of it
    WIDEST_OFFSET = 16,       // from the least to the greatest
    LARGEST_OFFSET = 1 << 29, // so that no position in the interior wraps
};

// In the interior, a value that is a counter plus an offset, and perhaps plus a bound.
typedef struct Position {
    Value counter; // NO_VALUE if it is no such thing
    Range offset;
    Value period;
    int64_t least; // for the counter, since the sum has been unsigned
} Position;

typedef struct Facts {
    Position position;
    bool is_bound;
    bool is_size;      // a bound that is made from the size of an array or of the loop
    bool follows_edge; // of the last axis
} Facts;

typedef struct Finder {
    const Function *function;
    Ranges ranges;
    const Values *writes;
    Facts *facts;
    Edges edges;
} Finder;

typedef enum Side { NEITHER, BELOW, ABOVE } Side;

static bool holds_positions(Type type) {
    return type == AJ_I32 || type == AJ_U32 || type == AJ_I64;
}

// ---- Bounds and positions

// No index of a shared array lies outside it, so such a load is safe anywhere.
static bool is_steady_cell(const Finder *finder, Value load) {
    const Function *function = finder->function;
    const Array *array = ir_array_accessed(function, load);
    Values indices = ir_access(function, load).indices;
    return array && !finder->writes[ir_group_accessed(function, load)].count &&
           (!indices.count ||
            (array->role == ARRAY_SHARED && ir_op(function, indices.items[0]) == OP_CONSTANT));
}

static void find_bound(Finder *finder, Value value) {
    const Instruction *instruction = ir_at(finder->function, value);
    Facts *facts = &finder->facts[value];
    Op op = instruction->op;
    if (op == OP_LOAD || !instruction->region) {
        facts->is_bound = op == OP_LOAD ? is_steady_cell(finder, value) : op_is(op, PURE);
        facts->is_size = op == OP_EXTENT;
    } else if (op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_MIN || op == OP_MAX ||
               op == OP_CAST) {
        const Facts *a = &finder->facts[instruction->operands.items[0]];
        const Facts *b = &finder->facts[LAST(instruction->operands)];
        facts->is_bound = a->is_bound && b->is_bound;
        facts->is_size = a->is_size || b->is_size;
    }
}

static Position moved(Finder *finder, Position position, Op op, Value by) {
    Range offset = binary_range(op, position.offset, range_of(&finder->ranges, by));
    if (offset.low >= -LARGEST_OFFSET && offset.high <= LARGEST_OFFSET &&
        offset.high - offset.low <= WIDEST_OFFSET)
        position.offset = offset;
    else if (op == OP_ADD && !position.period && finder->facts[by].is_bound)
        position.period = by;
    else
        return (Position){0};
    return position;
}

static Position position_of(Finder *finder, Value value) {
    const Instruction *instruction = ir_at(finder->function, value);
    Op op = instruction->op;
    if (op == OP_ARGUMENT && !instruction->region->owner)
        return (Position){.counter = value};
    if (op != OP_CAST && op != OP_ADD && op != OP_SUB)
        return (Position){0};
    Value a = instruction->operands.items[0], b = LAST(instruction->operands);
    bool swaps = op == OP_ADD && !finder->facts[a].position.counter;
    Position position = finder->facts[swaps ? b : a].position;
    if (!position.counter || (op == OP_CAST && position.period))
        return (Position){0};
    position = op == OP_CAST ? position : moved(finder, position, op, swaps ? a : b);
    if (instruction->type == AJ_U32)
        position.least = MAX(position.least, -position.offset.low);
    return position;
}

// ---- Edges

// Where most positions lie. `guess` serves if the bound tells nothing.
static Side choose_side(const Finder *finder, Position position, Value bound, Side guess) {
    const Instruction *fixed = ir_at(finder->function, bound);
    if (!position.counter || position.period || !finder->facts[bound].is_bound)
        return NEITHER;
    if (fixed->op != OP_CONSTANT)
        return finder->facts[bound].is_size ? BELOW : guess;
    int64_t number = integer_of_bits(fixed->type, fixed->bits);
    int64_t place = MAX(MIN(number, UINT32_MAX), INT32_MIN) - position.offset.low;
    int64_t trips = ir_at(finder->function, position.counter)->limit;
    if (!trips || trips > GREATEST_INTERIOR)
        return place <= NEAR ? ABOVE : BELOW;
    if (MIN(place, trips - place) > MAX(NEAR, trips / 8))
        return NEITHER;
    return 2 * place <= trips ? ABOVE : BELOW;
}

// The interior has no position beyond the edge, whose shift is yet to allow for the offset.
static void add_edge(Finder *finder, Value value, Position position, Edge edge) {
    Arena *arena = finder->function->arena;
    edge.axis = ir_at(finder->function, position.counter)->index;
    edge.shift -= edge.is_low ? position.offset.low : position.offset.high;
    PUSH(arena, &finder->edges.all, edge);
    if (position.least > 0)
        PUSH(arena, &finder->edges.all, (Edge){edge.axis, true, .shift = position.least});
    finder->facts[value].follows_edge |= position.counter == LAST(finder->function->body.arguments);
}

// Python's remainder asks whether C's has the sign of the divisor.
static bool compares_signs(const Finder *finder, const Instruction *test) {
    const Function *function = finder->function;
    const Instruction *signs = ir_at(function, test->operands.items[0]);
    if (test->op != OP_LT || signs->op != OP_XOR ||
        !ir_is_number(function, test->operands.items[1], 0))
        return false;
    for (uint32_t side = 0; side < 2; side++) {
        Value rest = signs->operands.items[side];
        if (ir_op(function, rest) == OP_REM && finder->edges.outcomes[rest].is_known &&
            ir_operand(function, rest, 1) == signs->operands.items[!side])
            return true;
    }
    return false;
}

static Outcome settle_test(Finder *finder, Value value) {
    const Instruction *test = ir_at(finder->function, value);
    if (compares_signs(finder, test))
        return (Outcome){.is_known = true, .truth = false};
    bool is_left = finder->facts[test->operands.items[0]].position.counter;
    Position position = finder->facts[test->operands.items[!is_left]].position;
    Value bound = test->operands.items[is_left];
    bool is_order = test->op == OP_LT || test->op == OP_LE;
    Side side = choose_side(finder, position, bound, is_left || !is_order ? BELOW : ABOVE);
    // That question's other half is then of no account, and must not narrow the interior.
    if (!side || (!is_order && ir_op(finder->function, test->operands.items[!is_left]) == OP_REM))
        return (Outcome){0};
    bool truth = is_order ? is_left == (side == BELOW) : test->op == OP_NE;
    bool is_strict = !is_order || truth == (test->op == OP_LT);
    add_edge(finder, value, position,
             (Edge){.is_low = side == ABOVE, bound, side == ABOVE ? is_strict : -is_strict});
    return (Outcome){.is_known = true, .truth = truth};
}

static Outcome settle_clamp(Finder *finder, Value value) {
    const Instruction *clamp = ir_at(finder->function, value);
    bool is_left = finder->facts[clamp->operands.items[0]].position.counter;
    Value moving = clamp->operands.items[!is_left], bound = clamp->operands.items[is_left];
    Position position = finder->facts[moving].position;
    Side idle = clamp->op == OP_MIN ? BELOW : ABOVE;
    if (choose_side(finder, position, bound, idle) != idle)
        return (Outcome){0};
    add_edge(finder, value, position, (Edge){.is_low = idle == ABOVE, bound});
    finder->facts[value].position = position;
    return (Outcome){.is_known = true, .same = moving};
}

// A remainder, or a mask that stands for one. A period may have been added to keep it positive.
static Outcome settle_wrap(Finder *finder, Value value) {
    const Instruction *wrap = ir_at(finder->function, value);
    Value moving = wrap->operands.items[0], bound = wrap->operands.items[1];
    const Instruction *fixed = ir_at(finder->function, bound);
    Position position = finder->facts[moving].position;
    bool is_constant = fixed->op == OP_CONSTANT && fixed->bits <= GREATEST_INTERIOR;
    if (wrap->op == OP_AND && !(is_constant && !(fixed->bits & (fixed->bits + 1))))
        return (Outcome){0};
    bool has_period = position.period == bound;
    if (has_period) {
        position.period = NO_VALUE;
    } else if (is_constant && 2 * position.offset.low > (int64_t)fixed->bits) {
        position.offset = binary_range(OP_SUB, position.offset, range_of(&finder->ranges, bound));
        has_period = true;
    }
    if (choose_side(finder, position, bound, BELOW) != BELOW || (has_period && wrap->op == OP_AND))
        return (Outcome){0};
    add_edge(finder, value, position, (Edge){.is_low = true});
    add_edge(finder, value, position,
             (Edge){.bound = bound, .shift = -(wrap->op == OP_REM), .is_modulus = true});
    finder->facts[value].position = position;
    return (Outcome){.is_known = true, .same = moving, .less = has_period ? bound : NO_VALUE};
}

static Outcome settle(Finder *finder, Value value) {
    Op op = ir_op(finder->function, value);
    if (op == OP_MIN || op == OP_MAX)
        return settle_clamp(finder, value);
    if (op == OP_REM || op == OP_AND)
        return settle_wrap(finder, value);
    return op_table[op].form == FORM_COMPARE ? settle_test(finder, value) : (Outcome){0};
}

// ---- What the edges govern

static bool any_follows(const Finder *finder, Values values) {
    for (uint32_t i = 0; i < values.count; i++)
        if (finder->facts[values.items[i]].follows_edge)
            return true;
    return false;
}

static void follow_edges(Finder *finder, Value value) {
    const Function *function = finder->function;
    const Instruction *instruction = ir_at(function, value);
    Facts *facts = finder->facts;
    bool is_guarded = instruction->region && facts[instruction->region->owner].follows_edge;
    if (instruction->op == OP_RESULT && ir_op(function, instruction->owner) == OP_IF) {
        const Region *arms = ir_at(function, instruction->owner)->control->regions;
        facts[value].follows_edge =
            any_follows(finder, VALUES(instruction->owner, arms[0].yields.items[instruction->index],
                                       arms[1].yields.items[instruction->index]));
    } else if (op_region_count(instruction->op)) {
        facts[value].follows_edge = is_guarded || any_follows(finder, instruction->operands);
    } else if (op_is(instruction->op, PURE) && type_in(instruction->type, LOGICAL)) {
        facts[value].follows_edge |= any_follows(finder, instruction->operands);
    } else if (ir_array_accessed(function, value) &&
               (is_guarded || any_follows(finder, ir_access(function, value).indices))) {
        Edges *edges = &finder->edges;
        edges->first_access = edges->accesses ? edges->first_access : value;
        edges->accesses += ir_loop_around(function, instruction->region) ? 2 : 1;
    }
}

Edges find_edges(const Function *task) {
    Finder finder = {task,
                     {task, {0}},
                     find_accesses(task, WRITES),
                     NEW_ARRAY(task->arena, Facts, task->values.count),
                     {.outcomes = NEW_ARRAY(task->arena, Outcome, task->values.count)}};
    for (Value value = 1; value < task->values.count; value++) {
        if (holds_positions(ir_type(task, value))) {
            find_bound(&finder, value);
            finder.facts[value].position = position_of(&finder, value);
        }
        finder.edges.outcomes[value] = settle(&finder, value);
        follow_edges(&finder, value);
    }
    return finder.edges;
}
