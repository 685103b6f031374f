#include "analysis/stencil.h"

static bool is_counter(const Function *function, Value value) {
    return ir_op(function, value) == OP_ARGUMENT && !ir_owner(function, value);
}

// Whether a value is the same for the whole launch, and may be computed before anything else.
static bool is_liftable(const Function *function, const Variation *variation, Value value,
                        int depth) {
    const Instruction *instruction = ir_at(function, value);
    if (variation[value] || depth == 0 || instruction->op == OP_RESULT ||
        (instruction->op == OP_LOAD && instruction->region != &function->body))
        return false;
    for (uint32_t i = 0; i < instruction->operands.count; i++)
        if (!is_liftable(function, variation, instruction->operands.items[i], depth - 1))
            return false;
    return true;
}

// Whether each of the task's counters steps by one along an axis of its own, and nothing else in
// the indices varies.
static bool follows_counters(Dependence *dependence, const Variation *variation, Value add) {
    enum { DEEPEST_INDEX = 8 };
    const Function *function = dependence->function;
    Values indices = ir_access(function, add).indices;
    Variation seen = 0;
    for (uint32_t axis = 0; axis < indices.count; axis++) {
        const Linear *form = linear_form(dependence, indices.items[axis]);
        bool moves = false;
        for (uint32_t i = 0; i < form->count; i++) {
            Term term = form->terms[i];
            if (is_liftable(function, variation, term.value, DEEPEST_INDEX))
                continue;
            if (moves || term.factor != 1 || !is_counter(function, term.value) ||
                (seen & variation[term.value]))
                return false;
            moves = true;
            seen |= variation[term.value];
        }
    }
    return seen == ((Variation)1 << function->body.arguments.count) - 1;
}

Values accesses_near(Dependence *dependence, const Variation *variation, Values group,
                     Value access) {
    const Function *function = dependence->function;
    Access own = ir_access(function, access);
    Values near = {0};
    for (uint32_t i = 0; i < group.count; i++) {
        Access other = ir_access(function, group.items[i]);
        bool apart = false;
        for (uint32_t axis = 0; own.memory == other.memory && axis < own.indices.count; axis++) {
            Value a = own.indices.items[axis];
            Value b = other.indices.items[axis];
            apart = apart || (!variation[a] && !variation[b] && surely_differ(dependence, a, b));
        }
        if (!apart)
            PUSH(function->arena, &near, group.items[i]);
    }
    return near;
}

// Fills in the shifts. Returns whether any two differ.
static bool measure(Dependence *dependence, const Variation *variation, const uint32_t *uses,
                    Value model, Stencil *stencil) {
    const Function *function = dependence->function;
    uint32_t axes = function->body.arguments.count;
    Shift least = {0};
    bool spreads = false;
    for (uint32_t i = 0; i < stencil->adds.count; i++) {
        Value add = stencil->adds.items[i];
        int64_t distance[AJ_MAX_RANK];
        if (ir_op(function, add) != OP_ATOMIC_ADD || uses[add] ||
            !find_distance(dependence, variation, add, model, distance)) {
            stencil->obstacle = "the loop may also touch those cells in another way";
            continue;
        }
        for (uint32_t axis = 0; axis < axes; axis++) {
            if (distance[axis] < -WIDEST_STENCIL || distance[axis] > WIDEST_STENCIL)
                stencil->obstacle = "its cells are too far apart";
            stencil->shifts[i].along[axis] = (int32_t)(distance[axis] % (WIDEST_STENCIL + 1));
            least.along[axis] = MIN(least.along[axis], stencil->shifts[i].along[axis]);
            spreads = spreads || distance[axis] != 0;
        }
    }
    for (uint32_t i = 0; i < stencil->adds.count; i++)
        for (uint32_t axis = 0; axis < axes; axis++)
            stencil->shifts[i].along[axis] -= least.along[axis];
    return spreads;
}

Stencils find_stencils(Dependence *dependence, const Variation *variation) {
    const Function *function = dependence->function;
    const Values *accesses = find_accesses(function, READS | WRITES);
    const uint32_t *uses = ir_count_uses(function);
    bool *considered = NEW_ARRAY(function->arena, bool, function->values.count);
    Stencils stencils = {0};
    for (Value add = 1; function->body.arguments.count && add < function->values.count; add++) {
        if (ir_op(function, add) != OP_ATOMIC_ADD || considered[add] ||
            !ir_array_accessed(function, add) || !follows_counters(dependence, variation, add))
            continue;
        Values group = accesses[ir_group_accessed(function, add)];
        if (group.count > MOST_COMPARED)
            continue;
        Stencil stencil = {.adds = accesses_near(dependence, variation, group, add)};
        stencil.shifts = NEW_ARRAY(function->arena, Shift, stencil.adds.count);
        for (uint32_t i = 0; i < stencil.adds.count; i++)
            considered[stencil.adds.items[i]] = true;
        if (measure(dependence, variation, uses, add, &stencil))
            PUSH(function->arena, &stencils, stencil);
    }
    return stencils;
}
