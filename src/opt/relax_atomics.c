// Turns atomics into plain loads and stores where no other iteration can touch the cell.

#include "analysis/dependence.h"
#include "ir/rewrite.h"
#include "opt/passes.h"

typedef enum Ownership { UNDECIDED, OWNED, CONTENDED } Ownership;

typedef struct Relaxer {
    Rewriter rewriter;
    bool keep_sums;
    Notes *notes;
    Dependence dependence;
    const Variation *variation;
    const Values *accesses;
    const uint32_t *uses;
    Ownership *ownership; // for each group
} Relaxer;

Value atomic_result(Builder *builder, Op atomic, Value old, Access access) {
    if (atomic == OP_ATOMIC_EXCHANGE)
        return access.value;
    const Array *array = ir_array_of(builder->function, access.memory);
    if (atomic == OP_ATOMIC_ADD && array && array->format && array->wraps)
        return wrapped_sum(builder, array, old, access.value);
    if (atomic != OP_ATOMIC_CAS)
        return ir_binary(builder, atomic_arithmetic(atomic), old, access.value);
    Type bits = integer_type(type_width(ir_type(builder->function, old)), false);
    Value found = ir_bitcast(builder, bits, old);
    Value expected = ir_bitcast(builder, bits, access.expected);
    return ir_select(builder, ir_binary(builder, OP_EQ, found, expected), access.value, old);
}

static bool is_private(Relaxer *relaxer, Value atomic) {
    const Function *from = relaxer->rewriter.from;
    uint32_t group = ir_group_accessed(from, atomic);
    if (relaxer->ownership[group] == UNDECIDED) {
        bool owned = is_owned(&relaxer->dependence, relaxer->variation, relaxer->accesses[group]);
        relaxer->ownership[group] = owned ? OWNED : CONTENDED;
    }
    return relaxer->ownership[group] == OWNED;
}

static Value relax(Rewriter *rewriter, Value old) {
    Relaxer *relaxer = (Relaxer *)rewriter;
    Builder *builder = &rewriter->builder;
    Op op = ir_op(rewriter->from, old);
    // A format may clamp a sum.
    bool is_sum = op == OP_ATOMIC_ADD && !ir_format_accessed(rewriter->from, old);
    if (!op_is_atomic(op) || (relaxer->keep_sums && is_sum && !relaxer->uses[old]))
        return rewrite_copy(rewriter, old);

    bool private = is_private(relaxer, old);
    const Array *array = ir_array_accessed(rewriter->from, old);
    if (array && relaxer->notes) {
        const char *reason = arena_format(rewriter->from->arena,
                                          "two iterations may touch one cell of '%s'", array->name);
        notes_add(relaxer->notes, (Note){"update", private ? "plain" : "atomic",
                                         private ? NULL : reason, builder->location});
    }
    if (!private)
        return rewrite_copy(rewriter, old);
    Access access = rewritten_access(rewriter, old);
    Value found = ir_load(builder, access.memory, access.indices);
    ir_store(builder, access.memory, access.indices, atomic_result(builder, op, found, access));
    return found;
}

Function *relax_atomics(const Function *task, bool keep_sums, Notes *notes) {
    Relaxer relaxer = {{.rule = relax},
                       keep_sums,
                       notes,
                       dependence_create(task),
                       find_variation(task),
                       find_accesses(task, READS | WRITES),
                       ir_count_uses(task),
                       NEW_ARRAY(task->arena, Ownership, task->values.count)};
    return rewrite(&relaxer.rewriter, task);
}
