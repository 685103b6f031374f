// Finds the branches that only keep a stencil off the edges. Most vectors lie wholly on one side of
// such a branch, so that arm is worth a second copy with no mask.

#include "codegen/llvm/plan.h"

enum { MAX_INTERIOR_SIZE = 160, DEEPEST_EDGE_TEST = 8 };

// Whether a condition only compares counters with bounds, and so seldom changes along a row.
static bool is_edge_test(const Function *function, const TaskPlan *plan, Value condition,
                         int depth) {
    const Instruction *test = ir_at(function, condition);
    Op op = test->op;
    if (shape_is_regular(plan->shapes[condition]))
        return true;
    Values parts = test->operands;
    const Instruction *owner =
        op == OP_RESULT ? ir_at(function, ir_owner(function, condition)) : test;
    Value ways[3];
    if (owner->op == OP_IF) { // as `and` and `or` are written
        ways[2] = owner->operands.items[0];
        for (int arm = 0; arm < 2; arm++)
            ways[arm] = owner->control->regions[arm].yields.items[test->index];
        parts = (Values){ways, 3, 0};
    }
    bool is_logic = test->type == AJ_U1 && (op == OP_AND || op == OP_OR || op == OP_NOT ||
                                            op == OP_SELECT || owner->op == OP_IF);
    bool holds = depth > 0 && (is_logic || op_table[op].form == FORM_COMPARE);
    for (uint32_t i = 0; holds && i < parts.count; i++)
        holds = is_edge_test(function, plan, parts.items[i], is_logic ? depth - 1 : 0);
    return holds;
}

// How many masked accesses an arm has, or zero if it is not short and straight.
static uint32_t count_runs(const Function *function, const TaskPlan *plan, const Region *arm) {
    uint32_t runs = 0;
    for (uint32_t i = 0; i < arm->body.count; i++) {
        Value value = arm->body.items[i];
        Op op = ir_op(function, value);
        if (op_region_count(op) || i >= MAX_INTERIOR_SIZE)
            return 0;
        runs += op_is(op, READS | WRITES) && plan->accesses[value].reach != REACH_SCALAR;
    }
    return runs;
}

void plan_interior(const Function *function, TaskPlan *plan, Value branch, Notes *notes) {
    const Instruction *instruction = ir_at(function, branch);
    const Region *arms = instruction->control->regions;
    if (plan->shapes[branch].variation == UNIFORM || instruction->region != &function->body ||
        !is_edge_test(function, plan, instruction->operands.items[0], DEEPEST_EDGE_TEST))
        return;
    uint32_t runs[2] = {count_runs(function, plan, &arms[0]), count_runs(function, plan, &arms[1])};
    if (MAX(runs[0], runs[1]) < 2)
        return;
    plan->interiors[branch] = 1 + (runs[1] > runs[0]);
    notes_add(notes, (Note){"branch", "interior", NULL, instruction->location});
}
