// Drops a store that a later one of its region overwrites before anything can see it. A gradient
// has many, since it zeroes a cell that was assigned and then adds to it what was read.

#include "analysis/dependence.h"
#include "ir/rewrite.h"
#include "ir/tile.h"
#include "opt/passes.h"

// How many reads a store may be compared with, which keeps the pass linear.
enum { LONGEST_LOOK = 64 };

typedef struct Sweeper {
    Rewriter rewriter;
    Dependence dependence;
    Values *reads; // for each group, so far
    bool *is_dead;
} Sweeper;

static bool may_be_read(Sweeper *sweeper, Value store) {
    const Function *function = sweeper->dependence.function;
    Values reads = sweeper->reads[ir_group_accessed(function, store)];
    for (uint32_t i = reads.count; i > 0 && reads.items[i - 1] > store; i--)
        if (reads.count - i == LONGEST_LOOK ||
            !surely_apart(&sweeper->dependence, store, reads.items[i - 1]))
            return true;
    return false;
}

static Value drop_dead(Rewriter *rewriter, Value old) {
    return ((Sweeper *)rewriter)->is_dead[old] ? NO_VALUE : rewrite_copy(rewriter, old);
}

Function *remove_dead_stores(const Function *function) {
    Arena *arena = function->arena;
    Sweeper sweeper = {{.rule = drop_dead},
                       dependence_create(function),
                       NEW_ARRAY(arena, Values, function->values.count),
                       NEW_ARRAY(arena, bool, function->values.count)};
    Map last = {0};         // from a cell's memory and indices to the last store to it
    Value fence = NO_VALUE; // the last instruction past which no store is dropped
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *instruction = ir_at(function, value);
        if (op_is(instruction->op, READS))
            PUSH(arena, &sweeper.reads[ir_group_accessed(function, value)], value);
        else if (!instruction->type && instruction->op != OP_STORE)
            fence = value;
        if (instruction->op != OP_STORE || ir_is_tiled_access(function, value))
            continue;
        size_t size = (1 + ir_access(function, value).indices.count) * sizeof(Value);
        Word *entry = map_insert(arena, &last, instruction->operands.items, size);
        Value earlier = (Value)entry->number;
        entry->number = value;
        if (earlier > fence && ir_at(function, earlier)->region == instruction->region)
            sweeper.is_dead[earlier] = !may_be_read(&sweeper, earlier);
    }
    return rewrite(&sweeper.rewriter, function);
}
