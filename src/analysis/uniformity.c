// One walk in program order gives each value a shape from those of its operands. A carried value
// starts with the shape it enters with, and its loop is walked again until none has to be widened.
// Shapes only ever widen, so an inner loop resumes from what it had, and nesting costs no blow-up.

#include "analysis/uniformity.h"

typedef struct Analysis {
    Arena *arena;
    const Function *function;
    Shape *shapes;
    Map written_groups;
    Value lane; // the last counter, in LAYOUT_WORKER
} Analysis;

static const Shape uniform = {.variation = UNIFORM};
static const Shape varying = {.variation = VARYING};

// A shape with this stride, and no more certain than `variation`.
static Shape stepping(Variation variation, Type type, uint64_t stride) {
    if (variation == VARYING)
        return varying;
    Type as_signed = integer_type(type_width(type), true);
    int64_t wrapped = integer_of_bits(as_signed, bits_of_integer(as_signed, (int64_t)stride));
    if (variation != OFTEN_AFFINE)
        variation = wrapped == 0 ? UNIFORM : AFFINE;
    return (Shape){.variation = variation, .stride = wrapped};
}

static Shape guessed(Shape shape) {
    if (shape.variation == VARYING)
        return varying;
    return (Shape){.variation = OFTEN_AFFINE, .stride = shape.stride};
}

// The shape of a value that is one of two, by the same choice in every lane.
static Shape join(Shape a, Shape b) {
    if (a.variation == VARYING || b.variation == VARYING || a.stride != b.stride)
        return varying;
    return (Shape){.variation = MAX(a.variation, b.variation), .stride = a.stride};
}

// The shape of an integer that is one of two, by each lane's own choice. Between a steady value
// and a moving one, the steady one is taken for a limit that is seldom reached.
static Shape blend(Shape a, Shape b) {
    if (a.variation == UNIFORM && b.stride != 0)
        return guessed(b);
    if (b.variation == UNIFORM && a.stride != 0)
        return guessed(a);
    return guessed(join(a, b));
}

static Shape operand_shape(const Analysis *analysis, Value value, uint32_t position) {
    return analysis->shapes[ir_operand(analysis->function, value, position)];
}

static Shape product_shape(const Analysis *analysis, Value value) {
    const Function *function = analysis->function;
    for (uint32_t side = 0; side < 2; side++) {
        const Instruction *factor = ir_at(function, ir_operand(function, value, side));
        Shape other = operand_shape(analysis, value, 1 - side);
        if (factor->op == OP_CONSTANT)
            return stepping(other.variation, factor->type, (uint64_t)other.stride * factor->bits);
        // A view's last axis is usually still dense.
        if (factor->op == OP_STRIDE &&
            factor->axis + 1 == function->kernel->arrays.items[factor->index].rank)
            return guessed(other);
    }
    return varying;
}

static Shape conversion_shape(const Analysis *analysis, Value value) {
    const Function *function = analysis->function;
    const Instruction *source = ir_at(function, ir_operand(function, value, 0));
    Type type = ir_type(function, value);
    Shape shape = operand_shape(analysis, value, 0);
    if (!type_in(source->type, INTEGERS))
        return varying;
    // Lanes that wrapped in the narrow type are far apart in the wide one.
    if (type_width(type) > type_width(source->type) && source->op != OP_LANE &&
        ir_operand(function, value, 0) != analysis->lane)
        return guessed(shape);
    return stepping(shape.variation, type, (uint64_t)shape.stride);
}

// Whether lane zero's value is a multiple of `lanes`, a power of two, going by a few operands.
static bool starts_aligned(const Analysis *analysis, Value value, uint32_t lanes, uint32_t depth) {
    const Instruction *instruction = ir_at(analysis->function, value);
    Op op = instruction->op;
    if (op == OP_CONSTANT)
        return instruction->bits % lanes == 0;
    if (!depth || (op != OP_ADD && op != OP_MUL))
        return value == analysis->lane;
    bool a = starts_aligned(analysis, instruction->operands.items[0], lanes, depth - 1);
    bool b = starts_aligned(analysis, instruction->operands.items[1], lanes, depth - 1);
    return op == OP_ADD ? a && b : a || b;
}

// Whether an AND or a SHR cuts consecutive numbers at a bit above all those in which they differ.
static bool cuts_above_lanes(const Analysis *analysis, const Instruction *cut) {
    enum { DEPTH = 4 };
    Value number = cut->operands.items[0];
    const Instruction *by = ir_at(analysis->function, cut->operands.items[1]);
    Shape shape = analysis->shapes[number];
    if (!analysis->lane || by->op != OP_CONSTANT || shape.variation != AFFINE || shape.stride != 1)
        return false;
    uint32_t lanes = ir_at(analysis->function, analysis->lane)->limit;
    bool is_above =
        cut->op == OP_AND ? by->bits % lanes == lanes - 1 : by->bits >= (Bits)__builtin_ctz(lanes);
    return is_above && starts_aligned(analysis, number, lanes, DEPTH);
}

// For a pure op that gives an integer, and has an operand that is not uniform.
static Shape integer_shape(const Analysis *analysis, Value value) {
    const Function *function = analysis->function;
    const Instruction *instruction = ir_at(function, value);
    Type type = instruction->type;
    Value last = LAST(instruction->operands);
    Shape a = operand_shape(analysis, value, 0), b = analysis->shapes[last];
    Variation worst = MAX(a.variation, b.variation);
    switch (instruction->op) {
    case OP_ADD:
        return stepping(worst, type, (uint64_t)a.stride + (uint64_t)b.stride);
    case OP_SUB:
        return stepping(worst, type, (uint64_t)a.stride - (uint64_t)b.stride);
    case OP_NEG:
    case OP_NOT:
        return stepping(worst, type, 0 - (uint64_t)a.stride);
    case OP_MUL:
        return product_shape(analysis, value);
    case OP_SHL:
        if (ir_op(function, last) != OP_CONSTANT || ir_at(function, last)->bits >= 64)
            return varying;
        return stepping(worst, type, (uint64_t)a.stride << ir_at(function, last)->bits);
    case OP_CAST:
    case OP_BITCAST:
        return conversion_shape(analysis, value);
    case OP_SELECT:
        if (a.variation == UNIFORM)
            return join(operand_shape(analysis, value, 1), b);
        return blend(operand_shape(analysis, value, 1), b);
    case OP_SHR:
        return cuts_above_lanes(analysis, instruction) ? uniform : varying;
    case OP_AND:
        return cuts_above_lanes(analysis, instruction) ? a : blend(a, b);
    case OP_MIN:
    case OP_MAX:
        return blend(a, b);
    case OP_REM:
        return b.stride == 0 && b.variation != VARYING ? guessed(a) : varying;
    default:
        return varying;
    }
}

static Shape pure_shape(const Analysis *analysis, Value value) {
    const Instruction *instruction = ir_at(analysis->function, value);
    Shape all = {.variation = UNIFORM, .invariant = true};
    for (uint32_t i = 0; i < instruction->operands.count; i++) {
        Shape operand = operand_shape(analysis, value, i);
        bool invariant = all.invariant && operand.invariant;
        all = join(all, operand);
        all.invariant = invariant;
    }
    if (all.variation != VARYING) // no operand has a stride
        return all;
    return type_in(instruction->type, INTEGERS) ? integer_shape(analysis, value) : varying;
}

static Shape load_shape(const Analysis *analysis, Value value) {
    const Function *function = analysis->function;
    Access access = ir_access(function, value);
    const Array *array = ir_array_of(function, access.memory);
    Shape offset = analysis->shapes[access.indices.items[0]];
    if (offset.variation != UNIFORM || ir_op(function, access.memory) == OP_LOCAL)
        return varying;
    if (!array)
        return uniform;
    // A load under a condition may be out of bounds when that condition is false.
    bool always_runs = ir_at(function, value)->region == &function->body;
    bool is_written = map_find(&analysis->written_groups, &array->group, sizeof(array->group));
    return (Shape){.variation = UNIFORM,
                   .invariant = offset.invariant && always_runs && !is_written};
}

static void analyse_region(Analysis *analysis, const Region *region);

static void analyse_if(Analysis *analysis, Value value) {
    const Control *control = ir_at(analysis->function, value)->control;
    Shape *shapes = analysis->shapes;
    bool together = operand_shape(analysis, value, 0).variation == UNIFORM;
    shapes[value] = together ? uniform : varying;
    analyse_region(analysis, &control->regions[0]);
    analyse_region(analysis, &control->regions[1]);
    for (uint32_t i = 0; i < control->results.count; i++) {
        Value a = control->regions[0].yields.items[i], b = control->regions[1].yields.items[i];
        Value result = control->results.items[i];
        if (together)
            shapes[result] = join(shapes[a], shapes[b]);
        else if (type_in(ir_type(analysis->function, result), INTEGERS))
            shapes[result] = blend(shapes[a], shapes[b]);
        else
            shapes[result] = varying;
    }
}

// Widens each carried value to take in what `sources` brings it. Returns whether any changed.
static bool widen_carried(Shape *shapes, const Region *body, const Value *sources) {
    bool changed = false;
    for (uint32_t i = 1; i < body->arguments.count; i++) {
        Shape *carried = &shapes[body->arguments.items[i]];
        Shape wider = join(*carried, shapes[sources[i - 1]]);
        changed |= wider.variation != carried->variation;
        *carried = wider;
    }
    return changed;
}

static void analyse_loop(Analysis *analysis, Value value) {
    const Instruction *loop = ir_at(analysis->function, value);
    const Region *body = &loop->control->regions[0];
    const Value *initial = loop->operands.items + LOOP_FIRST_INITIAL;
    Shape *shapes = analysis->shapes;

    // The counter is the one argument that is never widened, so it marks the first visit.
    Value counter = body->arguments.items[0];
    if (shapes[counter].variation != UNIFORM) {
        shapes[counter] = uniform;
        for (uint32_t i = 1; i < body->arguments.count; i++)
            shapes[body->arguments.items[i]] = shapes[initial[i - 1]];
    }
    widen_carried(shapes, body, initial);
    do
        analyse_region(analysis, body);
    while (widen_carried(shapes, body, body->yields.items + 1));

    bool together = operand_shape(analysis, value, LOOP_TRIPS).variation == UNIFORM &&
                    operand_shape(analysis, value, LOOP_GO).variation == UNIFORM &&
                    shapes[body->yields.items[0]].variation == UNIFORM;
    shapes[value] = together ? uniform : varying;
    Values results = loop->control->results;
    for (uint32_t i = 0; i < results.count; i++)
        shapes[results.items[i]] = together ? shapes[body->arguments.items[i + 1]] : varying;
}

static void analyse_region(Analysis *analysis, const Region *region) {
    for (uint32_t i = 0; i < region->body.count; i++) {
        Value value = region->body.items[i];
        Op op = ir_op(analysis->function, value);
        if (op == OP_IF)
            analyse_if(analysis, value);
        else if (op == OP_LOOP)
            analyse_loop(analysis, value);
        else if (op == OP_LOAD)
            analysis->shapes[value] = load_shape(analysis, value);
        else if (op == OP_LANES_MAX || op == OP_EVERY_LANE)
            analysis->shapes[value] = uniform;
        else if (op_is(op, PURE))
            analysis->shapes[value] = pure_shape(analysis, value);
    }
}

// Gives the leaves and the counters their shapes, and leaves everything else varying.
static void start_analysis(Analysis *analysis, LaneLayout layout) {
    const Function *function = analysis->function;
    for (Value value = 1; value < function->values.count; value++) {
        Op op = ir_op(function, value);
        if (op == OP_LANE)
            analysis->shapes[value] = (Shape){.variation = AFFINE, .stride = 1};
        else if (ir_is_leaf(function, value))
            analysis->shapes[value] = (Shape){.variation = UNIFORM, .invariant = true};
        else
            analysis->shapes[value] = varying;

        const Array *array = op_is(op, WRITES) ? ir_array_accessed(function, value) : NULL;
        if (array)
            map_insert(analysis->arena, &analysis->written_groups, &array->group,
                       sizeof(array->group));
    }
    Values counters = function->body.arguments;
    analysis->lane = layout == LAYOUT_WORKER ? LAST(counters) : NO_VALUE;
    for (uint32_t axis = 0; axis < counters.count; axis++) {
        Value counter = counters.items[axis];
        if (type_in(ir_type(function, counter), FLOATS))
            continue; // a routine's argument
        analysis->shapes[counter] =
            stepping(layout == LAYOUT_FLAT ? OFTEN_AFFINE : AFFINE, ir_type(function, counter),
                     axis + 1 == counters.count);
    }
}

const Shape *analyse_uniformity(Arena *arena, const Function *body, LaneLayout layout) {
    Analysis analysis = {
        .arena = arena, .function = body, .shapes = NEW_ARRAY(arena, Shape, body->values.count)};
    if (layout == LAYOUT_SCALAR)
        return analysis.shapes; // all zeros is uniform
    start_analysis(&analysis, layout);
    analyse_region(&analysis, &body->body);
    return analysis.shapes;
}
