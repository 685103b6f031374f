// Removes what no effect depends on: instructions, results, carried values, whole loops, and
// stores to private memory that is never read.

#include "analysis/variation.h"
#include "ir/rewrite.h"
#include "opt/passes.h"

typedef struct Sweeper {
    Rewriter rewriter;
    const Function *function;
    const Values *writes;
    bool *live;
    Values pending;
} Sweeper;

static void keep(Sweeper *sweeper, Value value) {
    if (!value || sweeper->live[value])
        return;
    sweeper->live[value] = true;
    PUSH(sweeper->function->arena, &sweeper->pending, value);
}

static void keep_first(Sweeper *sweeper, Values values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        keep(sweeper, values.items[i]);
}

static void keep_sources(Sweeper *sweeper, const Instruction *result) {
    const Instruction *owner = ir_at(sweeper->function, result->owner);
    const Region *regions = owner->control->regions;
    keep(sweeper, result->owner);
    if (owner->op == OP_IF) {
        keep(sweeper, regions[0].yields.items[result->index]);
        keep(sweeper, regions[1].yields.items[result->index]);
    } else {
        keep(sweeper, owner->operands.items[LOOP_FIRST_INITIAL + result->index]);
        keep(sweeper, regions[0].yields.items[1 + result->index]);
    }
}

// A loop's result stands for its whole carried position.
static void keep_needs(Sweeper *sweeper, Value value) {
    const Function *function = sweeper->function;
    const Instruction *instruction = ir_at(function, value);
    Value around = instruction->region ? instruction->region->owner : NO_VALUE;
    keep(sweeper, around);
    if (instruction->op == OP_RESULT) {
        keep_sources(sweeper, instruction);
    } else if (instruction->op == OP_ARGUMENT) {
        if (around && ir_op(function, around) == OP_LOOP && instruction->index > 0)
            keep(sweeper, ir_at(function, around)->control->results.items[instruction->index - 1]);
    } else if (instruction->op == OP_LOOP) {
        keep_first(sweeper, instruction->operands, LOOP_FIRST_INITIAL);
        keep_first(sweeper, instruction->control->regions[0].yields, 1);
    } else if (instruction->region && op_is(instruction->op, MEMORY)) {
        keep_first(sweeper, sweeper->writes[value], sweeper->writes[value].count);
    } else {
        keep_first(sweeper, instruction->operands, instruction->operands.count);
    }
}

// The first `fixed` values, then those whose position among `results` is live.
static Values survivors(const Sweeper *sweeper, Values values, uint32_t fixed, Values results) {
    Values kept = {0};
    for (uint32_t i = 0; i < values.count; i++)
        if (i < fixed || sweeper->live[results.items[i - fixed]])
            PUSH(sweeper->function->arena, &kept, values.items[i]);
    return kept;
}

static Values sweep_region(Sweeper *sweeper, const Region *region, uint32_t fixed, Values results) {
    Region swept = *region;
    swept.yields = survivors(sweeper, region->yields, fixed, results);
    return rewrite_region(&sweeper->rewriter, &swept);
}

static Value sweep(Rewriter *rewriter, Value old) {
    Sweeper *sweeper = (Sweeper *)rewriter;
    Builder *builder = &rewriter->builder;
    const Instruction *instruction = ir_at(rewriter->from, old);
    if (!sweeper->live[old])
        return NO_VALUE;
    if (instruction->op != OP_IF && instruction->op != OP_LOOP)
        return rewrite_copy(rewriter, old);

    const Region *regions = instruction->control->regions;
    Values results = instruction->control->results;
    uint32_t is_loop = instruction->op == OP_LOOP;
    Values operands = survivors(sweeper, instruction->operands, 1 + is_loop, results);
    ir_begin(builder, instruction->op, rewritten_list(rewriter, operands));
    rewriter_bind(rewriter, survivors(sweeper, regions[0].arguments, 1, results),
                  builder->region->arguments);
    Values yields = sweep_region(sweeper, &regions[0], is_loop, results);
    if (!is_loop) {
        ir_begin_else(builder, yields);
        yields = sweep_region(sweeper, &regions[1], 0, results);
    }
    rewriter_bind(rewriter, survivors(sweeper, results, 0, results), ir_end(builder, yields));
    return NO_VALUE;
}

bool *find_needed(const Function *function, Values roots) {
    Sweeper sweeper = {.function = function,
                       .writes = find_accesses(function, WRITES),
                       .live = NEW_ARRAY(function->arena, bool, function->values.count)};
    keep_first(&sweeper, roots, roots.count);
    while (sweeper.pending.count)
        keep_needs(&sweeper, sweeper.pending.items[--sweeper.pending.count]);
    return sweeper.live;
}

static bool has_effect(const Function *function, Value value) {
    Op op = ir_op(function, value);
    if (op_table[op].form == FORM_NATIVE)
        return !ir_type(function, value) || op == OP_TAKE_SLOT;
    return op == OP_MESSAGE || op_table[op].form == FORM_EFFECT ||
           (op_is(op, WRITES) && ir_array_accessed(function, value));
}

Function *remove_dead_code(const Function *function) {
    Values roots = values_join(function->arena, function->body.yields, NO_VALUES);
    for (Value value = 1; value < function->values.count; value++)
        if (has_effect(function, value))
            PUSH(function->arena, &roots, value);
    Sweeper sweeper = {
        .rewriter.rule = sweep, .function = function, .live = find_needed(function, roots)};
    return rewrite(&sweeper.rewriter, function);
}
