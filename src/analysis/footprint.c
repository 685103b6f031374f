// Slices out of a task the arithmetic that its indices, conditions and trips depend on.

#include "analysis/dependence.h"
#include "analysis/footprint_bounds.h"
#include "ir/tile.h"

typedef struct Slicer {
    Footprint *footprint;
    Arena *arena;
    const Trust *trust;
    Map bounds, reaches;

    // Of the function in hand: first the task's shape, then its body.
    const Function *function;
    uint32_t *known; // one more than each value's bound
    Values pending;  // whose bounds are wanted, each for the one before
    bool *is_owned;  // for each group, once its writes are known to be
    const Values *writes;
    const Variation *variation;
    Dependence dependence;
} Slicer;

static uint32_t add_bound(Slicer *slicer, Bound bound) {
    Word *word = map_insert(slicer->function->arena, &slicer->bounds, &bound, sizeof bound);
    if (!word->number) {
        PUSH(slicer->arena, &slicer->footprint->bounds, bound);
        word->number = slicer->footprint->bounds.count;
    }
    return (uint32_t)word->number - 1;
}

static uint32_t anything(Slicer *slicer, Type type) {
    return add_bound(slicer, (Bound){.op = OP_RESULT, .type = type});
}

static uint32_t constant(Slicer *slicer, Type type, Bits bits) {
    return add_bound(slicer, (Bound){.op = OP_CONSTANT, .type = type, .bits = bits});
}

static uint32_t condition(Slicer *slicer, Op op, uint32_t a, uint32_t b) {
    return add_bound(slicer,
                     (Bound){.op = op, .type = AJ_U1, .operands = {a, b}, .operand_count = 2});
}

// Only a serial task has an order in which a load comes before a write.
static bool loads_entry_value(Slicer *slicer, Value load) {
    const Function *function = slicer->function;
    Access access = ir_access(function, load);
    const Array *array = ir_array_of(function, access.memory);
    if (!array || array->format || ir_is_tiled_access(function, load) ||
        (array->role != ARRAY_ARGUMENT && array->role != ARRAY_SHARED))
        return false;
    for (uint32_t axis = 0; axis < access.indices.count; axis++)
        if (slicer->variation[access.indices.items[axis]] & ~VARIES_OTHERWISE)
            return false;
    Values writes = slicer->writes[ir_memory_group(function, access.memory)];
    for (uint32_t i = 0; i < writes.count; i++)
        if (function->body.arguments.count || i == MOST_COMPARED ||
            may_follow(&slicer->dependence, writes.items[i], load))
            return false;
    return !slicer->trust || slicer->trust->allows(slicer->trust->data, function, load);
}

// What a derivation gives if it must wait for another bound, which it has added to `pending`.
#define NOT_YET UINT32_MAX

static uint32_t known_bound(Slicer *slicer, Value value) {
    if (slicer->known[value])
        return slicer->known[value] - 1;
    PUSH(slicer->function->arena, &slicer->pending, value);
    return NOT_YET;
}

static uint32_t with_operands(Slicer *slicer, Bound bound, Values operands) {
    for (uint32_t i = 0; i < operands.count; i++)
        if (!type_in(ir_type(slicer->function, operands.items[i]), LOGICAL))
            return anything(slicer, bound.type);
    for (uint32_t i = 0; i < operands.count; i++) {
        bound.operands[bound.operand_count++] = known_bound(slicer, operands.items[i]);
        if (bound.operands[i] == NOT_YET)
            return NOT_YET;
    }
    return add_bound(slicer, bound);
}

static uint32_t derive_bound(Slicer *slicer, Value value) {
    const Function *function = slicer->function;
    const Instruction *instruction = ir_at(function, value);
    Op op = instruction->op;
    Bound bound = {.op = op, .type = instruction->type};
    if (op == OP_CONSTANT)
        return constant(slicer, bound.type, instruction->bits);
    if (op == OP_EXTENT ||
        (op == OP_SCALAR &&
         function->kernel->scalars.items[instruction->index].role == SCALAR_ARGUMENT)) {
        bound.index = instruction->index;
        bound.axis = instruction->axis;
        return add_bound(slicer, bound);
    }
    if (op == OP_LOAD && loads_entry_value(slicer, value)) {
        Access access = ir_access(function, value);
        bound.index = ir_at(function, access.memory)->index;
        return with_operands(slicer, bound, access.indices);
    }
    if (op == OP_RESULT && ir_op(function, instruction->owner) == OP_IF) {
        const Region *arms = ir_at(function, instruction->owner)->control->regions;
        bound.op = OP_SELECT;
        return with_operands(slicer, bound,
                             VALUES(ir_operand(function, instruction->owner, 0),
                                    arms[0].yields.items[instruction->index],
                                    arms[1].yields.items[instruction->index]));
    }
    if (op == OP_AHEAD)
        return known_bound(slicer, instruction->operands.items[0]);
    if (op == OP_SPAN) {
        bound.index = tile_count(tile_size_of(instruction));
        bound.axis = tile_axis_of(instruction);
        return with_operands(slicer, bound, instruction->operands);
    }
    if (op == OP_LANES_MAX) { // some lane's value, which need not follow this lane's counters
        bound.op = OP_MAX;
        return with_operands(
            slicer, bound, VALUES(instruction->operands.items[0], instruction->operands.items[0]));
    }
    return op_is(op, PURE) && instruction->operands.count
               ? with_operands(slicer, bound, instruction->operands)
               : anything(slicer, bound.type);
}

// A chain of operands is as long as the kernel, so this does not recurse.
static uint32_t bound_of(Slicer *slicer, Value value) {
    for (known_bound(slicer, value); slicer->pending.count;) {
        uint32_t bound = derive_bound(slicer, LAST(slicer->pending));
        if (bound != NOT_YET)
            slicer->known[slicer->pending.items[--slicer->pending.count]] = 1 + bound;
    }
    return slicer->known[value] - 1;
}

static Scope enter_loop(Slicer *slicer, Scope scope, Value counter, uint32_t trips) {
    Type type = ir_type(slicer->function, counter);
    uint32_t bound = add_bound(slicer, (Bound){.op = OP_ARGUMENT,
                                               .type = type,
                                               .index = scope.depth,
                                               .operands = {trips},
                                               .operand_count = 1});
    slicer->known[counter] = 1 + bound;
    PUSH(slicer->arena, &slicer->footprint->loops, (Loop){bound, scope.loop});
    uint32_t runs = condition(slicer, OP_NE, trips, constant(slicer, type, 0));
    return (Scope){condition(slicer, OP_AND, scope.guard, runs), slicer->footprint->loops.count,
                   scope.depth + 1};
}

static Effect effect_of(const Function *function, Value access) {
    Op op = ir_op(function, access);
    if (op == OP_STORE)
        return ir_op(function, ir_access(function, access).value) == OP_CONSTANT ? EFFECT_CLEAR
                                                                                 : EFFECT_STORE;
    return op == OP_LOAD ? EFFECT_LOAD : op == OP_ATOMIC_ADD ? EFFECT_ADD : EFFECT_UPDATE;
}

// An argument or its tangent.
static bool holds_values(const Kernel *kernel, const Array *array) {
    if (array && array->role == ARRAY_TANGENT)
        array = &kernel->arrays.items[array->source];
    return array && array->role == ARRAY_ARGUMENT;
}

static bool is_listed(const Function *function, Value value) {
    return holds_values(function->kernel, ir_array_accessed(function, value));
}

static void add_reach(Slicer *slicer, Value value, Scope scope) {
    const Function *function = slicer->function;
    Footprint *footprint = slicer->footprint;
    Access access = ir_access(function, value);
    Reach reach = {.array = ir_at(function, access.memory)->index,
                   .effect = effect_of(function, value),
                   .scope = scope,
                   .rank = access.indices.count};
    for (uint32_t axis = 0; axis < reach.rank; axis++) {
        reach.indices[axis] = bound_of(slicer, access.indices.items[axis]);
        reach.extents[axis] = add_bound(
            slicer, (Bound){.op = OP_EXTENT, .type = AJ_I64, .index = reach.array, .axis = axis});
    }
    // Packed channels count as a byte each, but do not keep within them.
    if (format_is_packed(ir_format_of(function, access.memory)))
        reach.indices[reach.rank - 1] = anything(slicer, AJ_I32);
    Word *word = map_insert(function->arena, &slicer->reaches, &reach, sizeof reach);
    if (!word->number) {
        PUSH(slicer->arena, &footprint->reaches, reach);
        PUSH(slicer->arena, &footprint->accesses, 0);
        word->number = footprint->reaches.count;
    }
    footprint->reach_of[value] = (uint32_t)word->number - 1;
    footprint->accesses.items[word->number - 1]++;
}

static bool holds_listed(const Function *function, Value control) {
    for (Value value = control, end = ir_end_of(function, control); value < end; value++)
        if (is_listed(function, value))
            return true;
    return false;
}

// Control flow with no access inside is passed over, since its condition might cost a load.
static void slice_region(Slicer *slicer, const Region *region, Scope scope) {
    const Function *function = slicer->function;
    for (uint32_t i = 0; i < region->body.count; i++) {
        Value value = region->body.items[i];
        const Instruction *instruction = ir_at(function, value);
        if (is_listed(function, value))
            add_reach(slicer, value, scope);
        if (!op_region_count(instruction->op) || !holds_listed(function, value))
            continue;
        const Region *regions = instruction->control->regions;
        uint32_t first = bound_of(slicer, instruction->operands.items[0]);
        if (instruction->op == OP_LOOP) {
            Scope inner = enter_loop(slicer, scope, regions->arguments.items[0], first);
            if (ir_loop_exits_early(function, value))
                inner.guard = condition(slicer, OP_AND, inner.guard, anything(slicer, AJ_U1));
            slice_region(slicer, regions, inner);
            continue;
        }
        for (uint32_t arm = 0; arm < 2; arm++) {
            uint32_t taken = condition(slicer, OP_NE, first, constant(slicer, AJ_U1, arm));
            Scope inner = {condition(slicer, OP_AND, scope.guard, taken), scope.loop, scope.depth};
            slice_region(slicer, &regions[arm], inner);
        }
    }
}

static void take_up(Slicer *slicer, const Function *function) {
    slicer->function = function;
    slicer->known = NEW_ARRAY(function->arena, uint32_t, function->values.count);
    slicer->is_owned = NEW_ARRAY(function->arena, bool, function->values.count);
    slicer->writes = find_accesses(function, WRITES);
    slicer->variation = find_variation(function);
    slicer->dependence = dependence_create(function);
}

// Where stores race for a cell that has a gradient, the gradient picks its own winner anyway.
static Repeatability repeatability_of(Slicer *slicer, Value value, const uint32_t *uses) {
    const Function *function = slicer->function;
    const Kernel *kernel = function->kernel;
    Op op = ir_op(function, value);
    Access access = ir_access(function, value);
    const Array *array = ir_array_of(function, access.memory);
    if (!array)
        return REPEATS_EXACTLY;
    if (!holds_values(kernel, array) && array->role != ARRAY_SHARED)
        return DOES_NOT_REPEAT;
    if (op == OP_LOAD || !function->body.arguments.count)
        return REPEATS_EXACTLY;
    if (op == OP_STORE) {
        if (array->gradient != NO_ARRAY || !slicer->variation[access.value])
            return REPEATS_EXACTLY;
        Value group = ir_memory_group(function, access.memory);
        slicer->is_owned[group] =
            slicer->is_owned[group] ||
            is_owned(&slicer->dependence, slicer->variation, slicer->writes[group]);
        return slicer->is_owned[group] ? REPEATS_EXACTLY : DOES_NOT_REPEAT;
    }
    if (uses[value] || atomic_arithmetic(op) == OP_COUNT)
        return DOES_NOT_REPEAT;
    return type_in(array->type, FLOATS) ? REPEATS_BUT_FOR_ROUNDING : REPEATS_EXACTLY;
}

Footprint *footprint_create(Arena *arena, const Task *task, const Trust *trust) {
    const Function *body = task->body;
    Footprint *footprint = NEW(arena, Footprint);
    footprint->kernel = body->kernel;
    footprint->reach_of = NEW_ARRAY(arena, uint32_t, body->values.count);
    Slicer slicer = {.footprint = footprint, .arena = arena, .trust = trust};

    Values counters = body->body.arguments;
    uint32_t trips[AJ_MAX_RANK] = {0};
    take_up(&slicer, task->shape);
    for (uint32_t axis = 0; axis < counters.count; axis++)
        trips[axis] = bound_of(&slicer, task->shape->body.yields.items[axis]);
    take_up(&slicer, body);
    Scope scope = {.guard = constant(&slicer, AJ_U1, 1)};
    for (uint32_t axis = 0; axis < counters.count; axis++)
        scope = enter_loop(&slicer, scope, counters.items[axis], trips[axis]);
    slice_region(&slicer, &body->body, scope);
    footprint->estimates = NEW_ARRAY(arena, Estimate, footprint->bounds.count);

    const uint32_t *uses = ir_count_uses(body);
    for (Value value = 1; value < body->values.count; value++) {
        if (footprint->repeatability == DOES_NOT_REPEAT ||
            !op_is(ir_op(body, value), READS | WRITES))
            continue;
        Repeatability own = repeatability_of(&slicer, value, uses);
        footprint->repeatability = MAX(footprint->repeatability, own);
    }
    return footprint;
}

Repeatability footprint_repeatability(const Footprint *footprint) {
    return footprint->repeatability;
}
