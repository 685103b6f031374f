// Prepares formatted arrays for the passes between staging and lowering.
//
// The front end sees such an array in its declared type. From here on it is an array of f32, which
// holds every code's value exactly, and has an f32 gradient by the usual rules. It differs from any
// other only in that a store changes the value on its way.

#include "ir/rewrite.h"
#include "opt/passes.h"

static Value retype_leaf(Rewriter *rewriter, Value old) {
    Instruction leaf = *ir_at(rewriter->from, old);
    if (ir_format_of(rewriter->from, old))
        leaf.type = AJ_F32;
    return ir_leaf(&rewriter->builder, leaf);
}

// An integer wraps where a float would saturate.
static Value as_declared(Builder *builder, TexelFormat format, Type declared, Value decoded) {
    bool stays_whole = format_is_integer(format) && type_in(declared, INTEGERS);
    return ir_cast(builder, declared, stays_whole ? ir_cast(builder, AJ_I32, decoded) : decoded);
}

static Type signed_like(Type type) { return integer_type(type_width(type), true); }

// To subtract is to add the negation. In these types that may wrap, and so the sum must too.
static bool sums_wrap(Type declared) {
    return type_in(declared, UNSIGNED) || declared == AJ_I8 || declared == AJ_I16;
}

// The addend is the f32 of a signed number, which is exact unless the sum is beyond every format.
Value wrapped_sum(Builder *builder, const Array *array, Value old, Value addend) {
    addend = ir_cast(builder, array->wraps, ir_cast(builder, signed_like(array->wraps), addend));
    old = as_declared(builder, array->format, array->wraps, old);
    return ir_cast(builder, AJ_F32, ir_binary(builder, OP_ADD, old, addend));
}

static Value convert(Rewriter *rewriter, Value old) {
    const Function *from = rewriter->from;
    Builder *builder = &rewriter->builder;
    Op op = ir_op(from, old);
    TexelFormat format = ir_format_accessed(from, old);
    if (!format)
        return rewrite_copy(rewriter, old);
    if (op == OP_ATOMIC_CAS || !type_in(AJ_F32, op_table[op].types))
        fail(from->arena->environment, AJ_ERROR_COMPILE, builder->location,
             "cannot apply %s to '%s', which is formatted; take it as a plain array to reach its "
             "bits",
             op_table[op].name, ir_array_accessed(from, old)->name);

    Access access = rewritten_access(rewriter, old);
    Type declared = ir_type(from, old);
    if (op == OP_ATOMIC_ADD && sums_wrap(declared))
        access.value = ir_cast(builder, signed_like(declared), access.value);
    if (access.value)
        access.value = ir_cast(builder, AJ_F32, access.value);
    Value found = ir_memory_op(builder, op, access);
    return declared ? as_declared(builder, format, declared, found) : NO_VALUE;
}

Function *retype_formats(const Function *kernel) {
    Function *function = rewrite(&(Rewriter){.rule = convert, .leaf_rule = retype_leaf}, kernel);
    for (uint32_t i = 0; i < kernel->kernel->arrays.count; i++) {
        Array *array = &kernel->kernel->arrays.items[i];
        if (!array->format)
            continue;
        array->wraps = sums_wrap(array->type) ? array->type : AJ_NO_TYPE;
        array->type = AJ_F32;
    }
    return function;
}

Value clamp_to_format(Builder *builder, TexelFormat format, Value value) {
    if (format_table[format].encoding == ENCODING_FLOAT)
        return value;
    Value lowest = ir_float(builder, AJ_F32, channel_lowest(format));
    Value highest = ir_float(builder, AJ_F32, channel_highest(format));
    Value zero = ir_constant(builder, AJ_F32, 0);
    Value is_number = ir_binary(builder, OP_EQ, value, value);
    value = ir_select(builder, is_number, value, zero);
    value = ir_select(builder, ir_binary(builder, OP_LT, value, lowest), lowest, value);
    return ir_select(builder, ir_binary(builder, OP_LT, highest, value), highest, value);
}

// Rounding to a code has the slope one, as a cast to f16 has, unless the code is an integer.
static Value show_slope(Rewriter *rewriter, Value old) {
    Builder *builder = &rewriter->builder;
    TexelFormat format = ir_format_accessed(rewriter->from, old);
    if (!format || ir_op(rewriter->from, old) != OP_STORE)
        return rewrite_copy(rewriter, old);
    Access access = rewritten_access(rewriter, old);
    if (array_modes(ir_array_of(builder->function, access.memory)))
        access.value = format_is_integer(format) ? ir_unary(builder, OP_DETACH, access.value)
                                                 : clamp_to_format(builder, format, access.value);
    return ir_memory_op(builder, OP_STORE, access);
}

Function *show_format_slopes(const Function *task) {
    return rewrite(&(Rewriter){.rule = show_slope}, task);
}
