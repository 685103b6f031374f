// Hardware leaves integer division, shifts and casts from floats undefined for some operands.
// This gives them the op table's meaning, by steering such operands to harmless ones and
// selecting the result.
//
// The guards must hold in inactive lanes too, where no branch condition or range does. So only
// a constant operand goes unguarded, and nothing is folded after this pass.

#include <math.h>

#include "ir/rewrite.h"
#include "opt/lower.h"

// LLVM up to 17 at least looks into a select of vectors for a divisor. If an arm has one lane of
// zero, it takes all lanes from the other arm. So a vector's divisor is made safe by a sum.
static Value safe_divisor(Builder *builder, Value b, Value unsafe, bool is_vector) {
    Type type = ir_type(builder->function, b);
    Value one = ir_integer(builder, type, 1);
    if (!is_vector)
        return ir_select(builder, unsafe, one, b);
    Value to_one = ir_binary(builder, OP_SUB, one, b);
    return ir_binary(builder, OP_ADD, b,
                     ir_select(builder, unsafe, to_one, ir_integer(builder, type, 0)));
}

static Value guard_division(Builder *builder, Op op, Value a, Value b, bool is_vector) {
    const Function *function = builder->function;
    Type type = ir_type(function, a);
    bool is_signed = type_in(type, SIGNED);
    if (ir_op(function, b) == OP_CONSTANT && !ir_is_number(function, b, 0) &&
        !(is_signed && ir_is_number(function, b, -1)))
        return ir_binary(builder, op, a, b);

    Value by_zero = ir_with(builder, OP_EQ, b, 0);
    Value unsafe = by_zero;
    if (is_signed) {
        Value lowest = ir_binary(builder, OP_EQ, a, ir_constant(builder, type, type_lowest(type)));
        Value wraps = ir_binary(builder, OP_AND, lowest, ir_with(builder, OP_EQ, b, -1));
        unsafe = ir_binary(builder, OP_OR, by_zero, wraps);
    }
    Value result = ir_binary(builder, op, a, safe_divisor(builder, b, unsafe, is_vector));
    return op == OP_REM ? result : ir_select(builder, by_zero, b, result);
}

static Value guard_shift(Builder *builder, Op op, Value a, Value b) {
    Type type = ir_type(builder->function, a);
    uint32_t width = type_width(type);
    const Instruction *constant = ir_at(builder->function, b);
    if (constant->op == OP_CONSTANT && constant->bits < width)
        return ir_binary(builder, op, a, b);

    Value fits = ir_with(builder, OP_LT, ir_cast(builder, integer_type(width, false), b), width);
    Value count = ir_select(builder, fits, b, ir_integer(builder, type, width - 1));
    Value result = ir_binary(builder, op, a, count);
    if (op == OP_SHR && type_in(type, SIGNED))
        return result;
    return ir_select(builder, fits, result, ir_constant(builder, type, 0));
}

static Value guard_cast(Builder *builder, Type type, Value a) {
    Type from = ir_type(builder->function, a);
    double lowest = (double)integer_of_bits(type, type_lowest(type));
    double beyond = ldexp(1, (int)type_width(type) - type_in(type, SIGNED));
    Value floor = ir_float(builder, from, lowest);
    Value below = ir_binary(builder, OP_LT, a, ir_float(builder, from, beyond));
    Value raised = ir_select(builder, ir_binary(builder, OP_LT, a, floor), floor, a);
    Value safe = ir_select(builder, below, raised, ir_constant(builder, from, 0));
    Value above = ir_binary(builder, OP_LE, ir_float(builder, from, beyond), a);
    Value highest = ir_constant(builder, type, type_highest(type));
    return ir_select(builder, above, highest, ir_cast(builder, type, safe));
}

typedef struct Guarder {
    Rewriter rewriter;
    bool has_vectors;
} Guarder;

static Value lower(Rewriter *rewriter, Value old) {
    const Instruction *instruction = ir_at(rewriter->from, old);
    Op op = instruction->op;
    if (!type_in(instruction->type, INTEGERS) || !op_is(op, PURE))
        return rewrite_copy(rewriter, old);
    Value a = rewritten(rewriter, instruction->operands.items[0]);
    Value b = rewritten(rewriter, LAST(instruction->operands));
    if (op == OP_DIV || op == OP_REM)
        return guard_division(&rewriter->builder, op, a, b, ((Guarder *)rewriter)->has_vectors);
    if (op == OP_SHL || op == OP_SHR)
        return guard_shift(&rewriter->builder, op, a, b);
    if (op == OP_CAST && type_in(ir_type(rewriter->builder.function, a), FLOATS))
        return guard_cast(&rewriter->builder, instruction->type, a);
    return rewrite_copy(rewriter, old);
}

Function *lower_partial_ops(const Function *function, bool has_vectors) {
    Guarder guarder = {{.rule = lower}, has_vectors};
    return rewrite(&guarder.rewriter, function);
}
