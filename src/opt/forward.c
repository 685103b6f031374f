// Replaces a load by the value last loaded from, or stored to, the same cell.

#include "analysis/dependence.h"
#include "ir/rewrite.h"
#include "ir/tile.h"
#include "opt/passes.h"

// How many writes a value may be carried past, which keeps the pass linear.
enum { LONGEST_LOOK = 64 };

typedef struct Forwarder {
    Rewriter rewriter;
    Dependence dependence;
    const Values *writes;
    Values barriers; // and all else past which other lanes' writes may show
    Map last;        // from a cell's memory and indices to the last load or store of it
} Forwarder;

// Whether the cell still holds what access `earlier` saw or left, when `load` is reached.
static bool still_holds(Forwarder *forwarder, Value earlier, Value load) {
    const Function *function = forwarder->rewriter.from;
    const Region *home = ir_at(function, earlier)->region;
    const Region *region = ir_at(function, load)->region;
    if (!region_contains(home, region))
        return false;
    Value memory = ir_operand(function, load, 0);
    Values writes = forwarder->writes[ir_memory_group(function, memory)];
    if (!writes.count && ir_op(function, memory) != OP_COMMON)
        return true;

    // In a loop that began after `earlier`, writes that stand after the load run before it too.
    Value end = load;
    for (; region != home; region = region->parent)
        if (ir_op(function, region->owner) != OP_IF)
            end = function->values.count;
    for (uint32_t i = 0; ir_op(function, memory) != OP_LOCAL && i < forwarder->barriers.count; i++)
        if (earlier < forwarder->barriers.items[i] && forwarder->barriers.items[i] < end)
            return false;
    uint32_t first = 0;
    for (uint32_t step = writes.count; step; step /= 2)
        while (first + step <= writes.count && writes.items[first + step - 1] <= earlier)
            first += step;
    for (uint32_t i = first; i < writes.count && writes.items[i] < end; i++)
        if (i - first == LONGEST_LOOK ||
            !surely_apart(&forwarder->dependence, earlier, writes.items[i]))
            return false;
    return true;
}

// An array with no gradient or no tangent stops that derivative, which a stored value would carry
// on.
static Value as_loaded(Builder *builder, const Array *array, Value stored) {
    Type type = ir_type(builder->function, stored);
    Modes modes = REVERSE_MODE | (builder->function->kernel->carries_tangents ? FORWARD_MODE : 0);
    if (!array || !type_in(type, FLOATS) || (array_modes(array) & modes) == modes)
        return stored;
    return ir_emit(builder, OP_DETACH, type, array_modes(array) & modes, VALUES(stored));
}

static Value forward(Rewriter *rewriter, Value old) {
    Forwarder *forwarder = (Forwarder *)rewriter;
    const Function *from = rewriter->from;
    const Instruction *instruction = ir_at(from, old);
    // A tile comes back clipped, and in the shape of its box.
    if ((instruction->op != OP_LOAD && instruction->op != OP_STORE) ||
        ir_is_tiled_access(from, old))
        return rewrite_copy(rewriter, old);

    size_t key_size = (1 + ir_access(from, old).indices.count) * sizeof(Value);
    Word *last = map_insert(from->arena, &forwarder->last, instruction->operands.items, key_size);
    Value earlier = (Value)last->number;
    // A format changes what is stored.
    if (earlier && ir_op(from, earlier) == OP_STORE && ir_format_accessed(from, old))
        earlier = NO_VALUE;
    if (instruction->op == OP_LOAD && earlier && still_holds(forwarder, earlier, old)) {
        Value stored = ir_access(from, earlier).value;
        Value found = rewritten(rewriter, stored ? stored : earlier);
        return stored ? as_loaded(&rewriter->builder, ir_array_accessed(from, old), found) : found;
    }
    last->number = old;
    return rewrite_copy(rewriter, old);
}

Function *forward_memory(const Function *function) {
    Forwarder forwarder = {.rewriter.rule = forward,
                           .dependence = dependence_create(function),
                           .writes = find_accesses(function, WRITES)};
    for (Value value = 1; value < function->values.count; value++) {
        Op op = ir_op(function, value);
        if (!ir_type(function, value) && op != OP_STORE && op != OP_MESSAGE && !op_region_count(op))
            PUSH(function->arena, &forwarder.barriers, value);
    }
    return rewrite(&forwarder.rewriter, function);
}
