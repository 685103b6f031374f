// Builds each atomic that the target lacks from compare-and-swap.

#include "ir/rewrite.h"
#include "opt/lower.h"
#include "opt/passes.h"

typedef struct Swapper {
    Rewriter rewriter;
    const Target *target;
} Swapper;

static Value bits_differ(Builder *builder, Value a, Value b) {
    Type bits = integer_type(type_width(ir_type(builder->function, a)), false);
    a = ir_bitcast(builder, bits, a);
    return ir_binary(builder, OP_NE, a, ir_bitcast(builder, bits, b));
}

Value begin_swapping(Builder *builder, Access cell) {
    Value guess = ir_load(builder, cell.memory, cell.indices);
    Value forever = ir_forever(builder);
    ir_begin_loop(builder, forever, ir_boolean(builder, true), VALUES(guess));
    return builder->region->arguments.items[1];
}

// Of the lanes that contend for an element, only one succeeds in each round, and a GPU has many
// thousands. So those that would not change a minimum or a maximum leave without a swap.
Value end_swapping(Builder *builder, Op op, Access swap) {
    bool may_leave = op == OP_ATOMIC_MIN || op == OP_ATOMIC_MAX;
    if (may_leave)
        ir_begin_if(builder, bits_differ(builder, swap.value, swap.expected));
    Value found = ir_memory_op(builder, OP_ATOMIC_CAS, swap);
    builder->function->values.items[found]->index = op;
    if (may_leave) {
        ir_begin_else(builder, VALUES(found));
        found = ir_end(builder, VALUES(swap.expected)).items[0];
    }
    Value again = bits_differ(builder, found, swap.expected);
    return ir_end(builder, VALUES(again, found)).items[0];
}

static Value lower(Rewriter *rewriter, Value old) {
    Builder *builder = &rewriter->builder;
    Op op = ir_op(rewriter->from, old);
    Type type = ir_type(rewriter->from, old);
    Types native = ((Swapper *)rewriter)->target->atomics[op] & ~HALVES;
    if (!op_is_atomic(op) || op == OP_ATOMIC_CAS || type_in(type, native))
        return rewrite_copy(rewriter, old);

    Access access = rewritten_access(rewriter, old);
    access.expected = begin_swapping(builder, access);
    access.value = atomic_result(builder, op, access.expected, access);
    return end_swapping(builder, op, access);
}

Function *lower_atomics(const Function *function, const Target *target) {
    Swapper swapper = {{.rule = lower}, target};
    return rewrite(&swapper.rewriter, function);
}
