#include "analysis/variation.h"

Values *find_accesses(const Function *function, Trait reads_or_writes) {
    Values *accesses = NEW_ARRAY(function->arena, Values, function->values.count);
    for (Value value = 1; value < function->values.count; value++) {
        if (!op_is(ir_op(function, value), reads_or_writes))
            continue;
        Values *list = &accesses[ir_group_accessed(function, value)];
        PUSH(function->arena, list, value);
    }
    return accesses;
}

void mark_array_groups(const Function *function, Trait reads_or_writes, bool *groups) {
    for (Value value = 1; value < function->values.count; value++)
        if (op_is(ir_op(function, value), reads_or_writes) && ir_array_accessed(function, value))
            groups[ir_array_accessed(function, value)->group] = true;
}

static Variation any_of(const Variation *variation, Values values) {
    Variation all = 0;
    for (uint32_t i = 0; i < values.count; i++)
        all |= variation[values.items[i]];
    return all;
}

// A value that a loop carries depends on how it starts, how it goes on, and when it stops.
static Variation of_carried(const Function *task, const Variation *variation, Value loop,
                            uint32_t position) {
    const Instruction *instruction = ir_at(task, loop);
    const Value *operands = instruction->operands.items;
    const Value *yields = instruction->control->regions[0].yields.items;
    return VARIES_OTHERWISE | variation[operands[LOOP_TRIPS]] | variation[operands[LOOP_GO]] |
           variation[yields[0]] | variation[operands[LOOP_GO + position]] |
           variation[yields[position]];
}

static Variation of_value(const Function *task, const Variation *variation, const Values *writes,
                          Value value) {
    const Instruction *instruction = ir_at(task, value);
    Op op = instruction->op;
    if (op_table[op].form != FORM_BOUND) {
        bool steady = op == OP_LOAD ? !writes[ir_group_accessed(task, value)].count
                                    : op_is(op, PURE) || op == OP_ARRAY || op == OP_IF;
        return (steady ? 0 : VARIES_OTHERWISE) | any_of(variation, instruction->operands);
    }
    Value owner = ir_owner(task, value);
    if (!owner)
        return (Variation)1 << instruction->index;
    if (ir_op(task, owner) == OP_LOOP && (op == OP_RESULT || instruction->index > 0))
        return of_carried(task, variation, owner, instruction->index + (op == OP_RESULT));
    if (op == OP_ARGUMENT)
        return VARIES_OTHERWISE;
    const Region *arms = ir_at(task, owner)->control->regions;
    return variation[owner] | variation[arms[0].yields.items[instruction->index]] |
           variation[arms[1].yields.items[instruction->index]];
}

// The first sweep settles what varies at all. Later ones only carry counters around loops.
Variation *find_variation(const Function *task) {
    enum { MOST_SWEEPS = 4 };
    Variation *variation = NEW_ARRAY(task->arena, Variation, task->values.count);
    const Values *writes = find_accesses(task, WRITES);
    for (int sweep = ir_contains(task, OP_LOOP) ? MOST_SWEEPS : 1; sweep > 0; sweep--)
        for (Value value = 1; value < task->values.count; value++)
            variation[value] = of_value(task, variation, writes, value);
    return variation;
}

bool *find_portable(const Function *function) {
    bool *portable = NEW_ARRAY(function->arena, bool, function->values.count);
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *instruction = ir_at(function, value);
        bool all = op_is(instruction->op, PURE) && !op_is(instruction->op, ELEMENTARY);
        for (uint32_t i = 0; i < instruction->operands.count; i++) {
            Value operand = instruction->operands.items[i];
            all = all && portable[operand] &&
                  (type_in(instruction->type, FLOATS) ||
                   !type_in(ir_type(function, operand), FLOATS));
        }
        portable[value] = all;
    }
    return portable;
}
