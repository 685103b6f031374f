// Decides what a gradient task repeats, what it sweeps, and what it may recompute.

#include "autodiff/plan.h"
#include "autodiff/refusals.h"

// A loop that may stop early, or not run at all, is taken at its word only if it is this short.
enum { MOST_TRUSTED_TRIPS = 256 };

bool has_gradient(const Plan *plan, Value memory) { return is_active(&plan->activity, memory); }

static Values accesses_like(const Plan *plan, Value access) {
    return plan->accesses[ir_group_accessed(plan->forward, access)];
}

static bool is_performed(Plan *plan, Value write) {
    const Array *array = ir_array_accessed(plan->forward, write);
    if (!array)
        return true;
    if (array_holds_gradients(plan->forward->kernel, array) ||
        (plan->options.bare && array->role != ARRAY_SHARED))
        return false;
    Values others = accesses_like(plan, write);
    for (uint32_t i = 0; i < others.count; i++)
        if (ir_op(plan->forward, others.items[i]) == OP_LOAD &&
            (others.count > MOST_COMPARED || may_follow(&plan->dependence, write, others.items[i])))
            return true;
    return false;
}

// Atomics on a cell that one iteration owns have become loads and stores by now. Of the others,
// a sum can be undone in any order, and a minimum or maximum by looking at who won.
static void check_atomic(const Plan *plan, Value atomic) {
    const Function *forward = plan->forward;
    Op op = ir_op(forward, atomic);
    if (is_active(&plan->activity, atomic))
        refuse_atomic(forward, atomic, RESULT_DEPENDS_ON_ORDER);
    if (ir_format_accessed(forward, atomic))
        refuse_atomic(forward, atomic, CELL_IS_CONTENDED);
    if (op == OP_ATOMIC_ADD)
        return;
    if (op != OP_ATOMIC_MIN && op != OP_ATOMIC_MAX)
        refuse_atomic(forward, atomic, CELL_IS_CONTENDED);
    Values others = accesses_like(plan, atomic);
    for (uint32_t i = 0; i < others.count; i++)
        if (ir_op(forward, others.items[i]) != op)
            refuse_atomic(forward, atomic, ARRAY_HAS_ANOTHER_USE);
}

static bool has_backward_work(const Plan *plan, Value value) {
    const Function *forward = plan->forward;
    Op op = ir_op(forward, value);
    if (!op_is(op, WRITES))
        return is_active(&plan->activity, value) && !ir_is_leaf(forward, value);
    Access access = ir_access(forward, value);
    if (!has_gradient(plan, access.memory))
        return false;
    if (op_is_atomic(op))
        check_atomic(plan, value);
    return op != OP_ATOMIC_ADD || plan->activity.varied[access.value];
}

static void mark_swept(Plan *plan, Value value) {
    if (op_table[ir_op(plan->forward, value)].form == FORM_BOUND)
        value = ir_owner(plan->forward, value);
    for (; value && !plan->swept[value]; value = ir_at(plan->forward, value)->region->owner)
        plan->swept[value] = true;
}

static bool is_fixed(const Plan *plan, const bool *portable, Value loop) {
    const Function *forward = plan->forward;
    const Region *region = ir_at(forward, loop)->region;
    Value outer = ir_loop_around(forward, region);
    Value trips = ir_operand(forward, loop, LOOP_TRIPS);
    if (!portable[trips] || (outer && !plan->loops[outer].fixed))
        return false;
    bool runs_in_full = region->owner == outer && !ir_loop_exits_early(forward, loop);
    return runs_in_full || (!outer && ir_op(forward, trips) == OP_CONSTANT &&
                            ir_at(forward, trips)->bits <= MOST_TRUSTED_TRIPS);
}

Plan plan_reverse(const Function *forward, ReverseOptions options) {
    Arena *arena = forward->arena;
    uint32_t count = forward->values.count;
    // The lanes of a task with tiles share one iteration, so they never part.
    options.lockstep = options.lockstep && !ir_has_tiles(forward);
    Plan plan = {.forward = forward,
                 .options = options,
                 .activity = find_activity(forward, REVERSE_MODE),
                 .dependence = dependence_create(forward),
                 .accesses = find_accesses(forward, READS | WRITES),
                 .shapes = find_shapes(forward),
                 .performed = NEW_ARRAY(arena, bool, count),
                 .swept = NEW_ARRAY(arena, bool, count),
                 .supply = NEW_ARRAY(arena, Supply, count),
                 .kept = NEW_ARRAY(arena, Value, count),
                 .loops = NEW_ARRAY(arena, LoopPlan, count)};
    const bool *portable = find_portable(forward);
    for (Value value = 1; value < count; value++) {
        if (op_is(ir_op(forward, value), WRITES))
            plan.performed[value] = is_performed(&plan, value);
        if (has_backward_work(&plan, value))
            mark_swept(&plan, value);
        if (ir_op(forward, value) == OP_LOOP)
            plan.loops[value].fixed = is_fixed(&plan, portable, value);
    }
    for (Value value = 1; value < count; value++)
        plan.swept_loops += ir_op(forward, value) == OP_LOOP && plan.swept[value];
    return plan;
}

// Operands are fetched by the same rules, as they were in the same iteration, so nothing here
// depends on how a loop-carried or saved value changes afterwards.
bool can_recompute(Plan *plan, Value value) {
    const Function *forward = plan->forward;
    if (ir_op(forward, value) != OP_LOAD)
        return op_is(ir_op(forward, value), PURE | TILED) || ir_op(forward, value) == OP_AHEAD;
    const Array *array = ir_array_accessed(forward, value);
    if (!array || array_holds_gradients(forward->kernel, array))
        return false;
    Values others = accesses_like(plan, value);
    for (uint32_t i = 0; i < others.count; i++)
        if (plan->performed[others.items[i]] &&
            (others.count > MOST_COMPARED || may_follow(&plan->dependence, value, others.items[i])))
            return false;
    return true;
}

Value agreed_count(const Plan *plan, Builder *builder, Value count) {
    return plan->options.lockstep ? ir_unary(builder, OP_LANES_MAX, count) : count;
}

Value as_unsigned(Builder *builder, Value count) {
    return ir_cast(builder, integer_type(type_width(ir_type(builder->function, count)), false),
                   count);
}

Value kept_index(const Plan *plan, Builder *builder, const Region *region) {
    Value loop = ir_loop_around(plan->forward, region);
    return loop ? plan->loops[loop].record : ir_constant(builder, AJ_U32, 0);
}

Value record_number(const Plan *plan, Builder *builder, Value loop, Value counter, Value trips,
                    Value base) {
    if (plan->loops[loop].fixed) {
        Value outer = kept_index(plan, builder, ir_at(plan->forward, loop)->region);
        base = ir_binary(builder, OP_MUL, outer, ir_cast(builder, AJ_U32, trips));
    }
    return ir_binary(builder, OP_ADD, base, ir_cast(builder, AJ_U32, counter));
}
