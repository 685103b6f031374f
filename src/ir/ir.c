#include "ir/ir.h"

Function *function_create(Arena *arena, Kernel *kernel) {
    Function *function = NEW(arena, Function);
    function->arena = arena;
    function->kernel = kernel;
    PUSH(arena, &function->values, NEW(arena, Instruction)); // NO_VALUE
    return function;
}

Value ir_owner(const Function *function, Value value) {
    const Instruction *bound = ir_at(function, value);
    return bound->op == OP_RESULT ? bound->owner : bound->region->owner;
}

bool ir_is_number(const Function *function, Value value, int64_t number) {
    const Instruction *constant = ir_at(function, value);
    return constant->op == OP_CONSTANT &&
           constant->bits == convert_bits(constant->type, AJ_I64, (Bits)number);
}

bool ir_contains(const Function *function, Op op) {
    for (Value value = 1; value < function->values.count; value++)
        if (ir_op(function, value) == op)
            return true;
    return false;
}

bool region_contains(const Region *outer, const Region *inner) {
    while (inner && inner != outer)
        inner = inner->parent;
    return inner != NULL;
}

Value ir_end_of(const Function *function, Value control) {
    Value end = control + 1;
    for (; end < function->values.count; end++) {
        const Region *region = ir_at(function, end)->region;
        if (region && region->owner < control)
            break;
    }
    return end;
}

Value ir_loop_around(const Function *function, const Region *region) {
    while (region->owner && ir_op(function, region->owner) == OP_IF)
        region = region->parent;
    return region->owner;
}

bool ir_loop_exits_early(const Function *function, Value loop) {
    Value again = ir_at(function, loop)->control->regions[0].yields.items[0];
    return ir_op(function, ir_operand(function, loop, LOOP_TRIPS)) == OP_FOREVER ||
           !ir_is_number(function, ir_operand(function, loop, LOOP_GO), 1) ||
           !ir_is_number(function, again, 1);
}

void ir_walk_operands(Arena *arena, const Function *function, Value value, OperandWalk walk) {
    typedef struct Progress {
        Value value;
        uint32_t operands; // that have been seen to
    } Progress;
    VECTOR(Progress) stack = {0};
    if (!walk.is_done(walk.data, value))
        PUSH(arena, &stack, (Progress){value, 0});
    while (stack.count) {
        Values operands = ir_at(function, LAST(stack).value)->operands;
        if (LAST(stack).operands == operands.count) {
            walk.visit(walk.data, stack.items[--stack.count].value);
            continue;
        }
        Value operand = operands.items[LAST(stack).operands++];
        if (!walk.is_done(walk.data, operand))
            PUSH(arena, &stack, (Progress){operand, 0});
    }
}

static void count_each(uint32_t *uses, Values values) {
    for (uint32_t i = 0; i < values.count; i++)
        uses[values.items[i]]++;
}

uint32_t *ir_count_uses(const Function *function) {
    uint32_t *uses = NEW_ARRAY(function->arena, uint32_t, function->values.count);
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *instruction = ir_at(function, value);
        count_each(uses, instruction->operands);
        for (uint32_t i = 0; i < op_region_count(instruction->op); i++)
            count_each(uses, instruction->control->regions[i].yields);
    }
    count_each(uses, function->body.yields);
    return uses;
}

Access ir_access(const Function *function, Value value) {
    const Instruction *instruction = ir_at(function, value);
    Value *operands = instruction->operands.items;
    uint32_t end = instruction->operands.count;
    Access access = {.memory = operands[0]};
    if (instruction->op != OP_LOAD)
        access.value = operands[--end];
    if (instruction->op == OP_ATOMIC_CAS)
        access.expected = operands[--end];
    access.indices = (Values){.items = operands + 1, .count = end - 1};
    return access;
}
