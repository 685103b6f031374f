// Finds where each lane of a loop walks along a row of its own, one element an iteration.
//
// A strip is read before the iterations that use it, and written after them. So every iteration
// must make the access, and nothing else in the loop may see or change those cells meanwhile.

#include <stdlib.h>

#include "codegen/llvm/plan.h"

enum { LEAST_TRIPS = 4, LARGEST_STEP = 1 << 20, NO_STEP = INT32_MIN };

typedef struct Walk {
    const Function *function;
    Value loop;
    Arena *arena;
    int32_t *steps; // for each integer of its body, what an iteration adds to it; or NO_STEP
} Walk;

static int64_t step_of(const Walk *walk, Value value) {
    return value < walk->loop || ir_is_leaf(walk->function, value) ? 0 : walk->steps[value];
}

// As in analysis/dependence.h, an index of 32 bits or more is taken not to wrap.
static int64_t derive_step(const Walk *walk, const Instruction *instruction) {
    const Value *operands = instruction->operands.items;
    if (!op_is(instruction->op, PURE) || !type_in(instruction->type, INTEGERS) ||
        type_width(instruction->type) < 32)
        return NO_STEP;
    int64_t a = step_of(walk, operands[0]), b = step_of(walk, LAST(instruction->operands));
    if (a == NO_STEP || b == NO_STEP)
        return NO_STEP;
    switch (instruction->op) {
    case OP_CAST:
        return a;
    case OP_NEG:
        return -a;
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    default:
        return NO_STEP;
    }
}

// Loads and stores of the very same cell share a strip. Loads that no write disturbs have one each,
// and so do sums, whose order does not matter. Returns why there is none, or NULL.
static const char *join_strip(const Walk *walk, TaskPlan *plan, Value access) {
    const Function *function = walk->function;
    const Instruction *own = ir_at(function, access);
    const Instruction *trips = ir_at(function, ir_operand(function, walk->loop, LOOP_TRIPS));
    if (plan->has_parts)
        return "the task is compiled in parts";
    if (ir_loop_exits_early(function, walk->loop))
        return "the loop may end early";
    if (trips->op == OP_CONSTANT && trips->bits < LEAST_TRIPS)
        return "the loop is short";

    Value first = NO_VALUE, group = ir_group_accessed(function, access);
    bool are_loads = true, are_sums = true, are_alike = true;
    for (Value other = walk->loop, end = ir_end_of(function, other); other < end; other++) {
        const Instruction *each = ir_at(function, other);
        if (!op_is(each->op, READS | WRITES) || ir_group_accessed(function, other) != group)
            continue;
        first = first ? first : other;
        are_loads &= each->op == OP_LOAD;
        are_sums &= each->op == OP_ATOMIC_ADD && !plan->uses[other];
        are_alike &= !op_is_atomic(each->op) && each->region == own->region &&
                     each->operands.items[0] == own->operands.items[0] &&
                     each->operands.items[1] == own->operands.items[1];
    }
    if (!are_loads && !are_sums && !are_alike)
        return "the loop uses this memory in another way too";

    Strip *strip = are_alike ? plan->accesses[first].strip : NULL;
    if (!strip) {
        strip = NEW(walk->arena, Strip);
        *strip =
            (Strip){access, walk->steps[own->operands.items[1]], .is_filled = own->op == OP_LOAD};
    }
    strip->is_drained |= own->op != OP_LOAD;
    plan->accesses[access].strip = strip;
    return NULL;
}

static void plan_loop(Walk *walk, TaskPlan *plan) {
    const Function *function = walk->function;
    const Region *body = &ir_at(function, walk->loop)->control->regions[0];
    walk->steps[body->arguments.items[0]] = 1;
    for (uint32_t i = 0; i < body->body.count; i++) {
        Value value = body->body.items[i];
        int64_t step = derive_step(walk, ir_at(function, value));
        walk->steps[value] = llabs(step) <= LARGEST_STEP ? (int32_t)step : NO_STEP;
        if (op_is(ir_op(function, value), READS | WRITES) && ir_array_accessed(function, value) &&
            plan->accesses[value].reach == REACH_APART &&
            llabs(step_of(walk, ir_operand(function, value, 1))) == 1)
            plan->accesses[value].no_strip = join_strip(walk, plan, value);
    }
}

void plan_strips(Arena *arena, const Function *function, TaskPlan *plan) {
    Walk walk = {function, .arena = arena,
                 .steps = NEW_ARRAY(arena, int32_t, function->values.count)};
    for (Value value = 1; value < function->values.count; value++)
        walk.steps[value] = NO_STEP;
    for (walk.loop = 1; walk.loop < function->values.count; walk.loop++)
        if (ir_op(function, walk.loop) == OP_LOOP)
            plan_loop(&walk, plan);
}
