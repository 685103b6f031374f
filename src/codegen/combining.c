#include "codegen/combining.h"

#include "analysis/uniformity.h"

typedef struct Planner {
    const Survey *survey;
    Combining plan;
    Types types;
    const char *lack;
    const Shape *shapes;
    Values *rivals;   // for each memory group, its accesses but the adds whose results are unused
    uint32_t *drifts; // see find_drifts
    Map batches;      // from a region, an array and a drift, to the latest add of their batch
} Planner;

// Numbers each value, so that two integers with one number differ by the same amount in every lane.
static uint32_t *find_drifts(const Survey *survey) {
    const Function *function = survey->function;
    uint32_t *drifts = NEW_ARRAY(survey->arena, uint32_t, function->values.count);
    Map known = {0};
    for (Value value = 1; value < function->values.count; value++) {
        Op op = ir_op(function, value);
        drifts[value] = survey->steadiness[value] == PER_LAUNCH ? 0 : value;
        if (!drifts[value] || (op != OP_ADD && op != OP_SUB && op != OP_MUL) ||
            !type_in(ir_type(function, value), INTEGERS))
            continue;
        Value a = ir_operand(function, value, 0);
        Value b = ir_operand(function, value, 1);
        uint32_t key[] = {op, drifts[a], drifts[b], NO_VALUE};
        if (op == OP_MUL && drifts[a] && drifts[b])
            continue;
        if (op == OP_MUL) {
            key[3] = drifts[a] ? b : a;
        } else if (!drifts[b] || (op == OP_ADD && !drifts[a])) {
            drifts[value] = drifts[a] + drifts[b];
            continue;
        }
        if (op != OP_SUB && key[1] < key[2]) {
            key[1] = drifts[b];
            key[2] = drifts[a];
        }
        Word *first = map_insert(survey->arena, &known, key, sizeof(key));
        first->number = drifts[value] = first->number ? (uint32_t)first->number : value;
    }
    return drifts;
}

static bool may_be_same_cell(const Function *function, Access a, Access b) {
    Offset first = split_offset(function, a);
    Offset second = split_offset(function, b);
    return a.memory != b.memory || first.value || second.value || first.constant == second.constant;
}

// An atomic that is put off, or left to another lane, loses its order among its thread's accesses.
static const char *decline_combining(const Planner *planner, Value atomic) {
    const Survey *survey = planner->survey;
    const Function *function = survey->function;
    Op op = ir_op(function, atomic);
    Access access = ir_access(function, atomic);
    if (survey->task->lanes == 1)
        return "the task is serial";
    if (survey->uses[atomic])
        return "the old value is used";
    if (op == OP_ATOMIC_MUL || atomic_arithmetic(op) == OP_COUNT)
        return "products and exchanges are not combined";
    uint32_t group = ir_memory_group(function, access.memory);
    Values others = op == OP_ATOMIC_ADD ? planner->rivals[group] : survey->accesses[group];
    for (uint32_t i = 0; i < others.count; i++) {
        Value other = others.items[i];
        bool commutes = ir_op(function, other) == op && !survey->uses[other];
        if (!commutes && may_be_same_cell(function, access, ir_access(function, other)))
            return "another kind of access may reach the same element";
    }
    return NULL;
}

static const char *plan_total(Planner *planner, Value atomic) {
    const Survey *survey = planner->survey;
    Values *totals = &planner->plan.totals;
    const Function *function = survey->function;
    Access access = ir_access(function, atomic);
    if (survey->task->cooperates)
        return "the task's lanes cooperate";
    if (survey->steadiness[access.indices.items[0]] != PER_LAUNCH)
        return "the address may differ between iterations";
    uint32_t index = 0;
    for (; index < totals->count; index++) {
        Access other = ir_access(function, totals->items[index]);
        if (other.memory == access.memory && other.indices.items[0] == access.indices.items[0])
            break;
    }
    if (index == MOST_TOTALS)
        return "the task has more totals than registers to spare";
    if (index == totals->count)
        PUSH(survey->arena, totals, atomic);
    planner->plan.combinations[atomic].total = index + 1;
    return NULL;
}

static const char *plan_meeting(Planner *planner, Value add) {
    const Survey *survey = planner->survey;
    const Instruction *instruction = ir_at(survey->function, add);
    Access access = ir_access(survey->function, add);
    if (instruction->op != OP_ATOMIC_ADD)
        return "only adds are combined where the address may differ";
    if (planner->shapes[access.indices.items[0]].variation == AFFINE)
        return "neighbouring iterations add to different elements";
    if (!type_in(instruction->type, planner->types) ||
        !type_in(ir_type(survey->function, access.indices.items[0]), planner->types))
        return planner->lack;
    uintptr_t key[] = {(uintptr_t)instruction->region, access.memory,
                       planner->drifts[access.indices.items[0]]};
    Word *latest = map_insert(survey->arena, &planner->batches, key, sizeof(key));
    Combination *combination = &planner->plan.combinations[add];
    Values *earlier = &planner->plan.combinations[latest->number].batch;
    if (earlier->count < MOST_BATCHED) {
        combination->batch = *earlier;
        *earlier = NO_VALUES;
    }
    PUSH(survey->arena, &combination->batch, add);
    combination->is_batched = true;
    combination->is_uniform = planner->shapes[access.indices.items[0]].variation == UNIFORM;
    latest->number = add;
    return NULL;
}

static void plan_atomic(Planner *planner, Value atomic) {
    const char *reason = decline_combining(planner, atomic);
    if (!reason) {
        const char *no_total = plan_total(planner, atomic);
        const char *no_meeting = no_total ? plan_meeting(planner, atomic) : NULL;
        reason = no_meeting ? no_meeting : no_total;
    }
    planner->plan.combinations[atomic].reason = reason;
}

Combining plan_combining(const Survey *survey, Types types, const char *lack) {
    const Function *function = survey->function;
    Planner planner = {.survey = survey,
                       .plan.combinations =
                           NEW_ARRAY(survey->arena, Combination, function->values.count),
                       .types = types,
                       .lack = lack,
                       .shapes = analyse_uniformity(survey->arena, function, LAYOUT_ROWS),
                       .drifts = find_drifts(survey),
                       .rivals = NEW_ARRAY(survey->arena, Values, function->values.count)};
    Values *atomics = &planner.plan.atomics;
    for (Value value = 1; value < function->values.count; value++) {
        Op op = ir_op(function, value);
        Value memory = op_is(op, READS | WRITES) ? ir_operand(function, value, 0) : NO_VALUE;
        const Array *array = memory ? ir_array_of(function, memory) : NULL;
        if (!array || array->role >= ARRAY_STATUS)
            continue;
        if (op != OP_ATOMIC_ADD || survey->uses[value])
            PUSH(survey->arena, &planner.rivals[ir_memory_group(function, memory)], value);
        if (op_is_atomic(op))
            PUSH(survey->arena, atomics, value);
    }
    for (uint32_t i = 0; i < atomics->count; i++)
        plan_atomic(&planner, atomics->items[i]);
    return planner.plan;
}
