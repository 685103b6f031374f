// The pure ops. Each float op names its rounding, which also forbids the assembler to fuse it with
// another, so a gradient's replay rounds as the forward task did, and as the interpreter does.

#include <string.h>

#include "codegen/ptx/emitter.h"

typedef struct Spelling {
    const char *on_integers, *on_floats;
    bool is_bitwise; // it takes an untyped suffix
    bool may_wrap;   // a narrow result must be extended again
} Spelling;

// clang-format off
static const Spelling spellings[OP_COUNT] = {
    [OP_NEG]   = {"neg",     "neg",      .may_wrap = true},
    [OP_ABS]   = {"abs",     "abs",      .may_wrap = true},
    [OP_NOT]   = {"not",     NULL,       .is_bitwise = true, .may_wrap = true},
    [OP_FLOOR] = {NULL,      "cvt.rmi",  .may_wrap = false},
    [OP_CEIL]  = {NULL,      "cvt.rpi",  .may_wrap = false},
    [OP_SQRT]  = {NULL,      "sqrt.rn",  .may_wrap = false},
    [OP_ADD]   = {"add",     "add.rn",   .may_wrap = true},
    [OP_SUB]   = {"sub",     "sub.rn",   .may_wrap = true},
    [OP_MUL]   = {"mul.lo",  "mul.rn",   .may_wrap = true},
    [OP_DIV]   = {"div",     "div.rn",   .may_wrap = false},
    [OP_REM]   = {"rem",     NULL,       .may_wrap = false},
    [OP_MIN]   = {"min",     "min",      .may_wrap = false},
    [OP_MAX]   = {"max",     "max",      .may_wrap = false},
    [OP_AND]   = {"and",     NULL,       .is_bitwise = true},
    [OP_OR]    = {"or",      NULL,       .is_bitwise = true},
    [OP_XOR]   = {"xor",     NULL,       .is_bitwise = true},
    [OP_SHL]   = {"shl",     NULL,       .is_bitwise = true, .may_wrap = true},
    [OP_SHR]   = {"shr",     NULL,       .may_wrap = false},
    [OP_FMA]   = {NULL,      "fma.rn",   .may_wrap = false},
    [OP_EQ]    = {"setp.eq", "setp.eq",  .may_wrap = false},
    [OP_NE]    = {"setp.ne", "setp.neu", .may_wrap = false},
    [OP_LT]    = {"setp.lt", "setp.lt",  .may_wrap = false},
    [OP_LE]    = {"setp.le", "setp.le",  .may_wrap = false},
};
// clang-format on

// Extends the low bits of a word as `type` has them.
static Operand wrap(Emitter *emitter, Type type, Operand word) {
    uint32_t width = type_width(type);
    if (!type_in(type, INTEGERS) || width >= 32)
        return word;
    return type_in(type, SIGNED)
               ? ptx_result(emitter, type, "bfe.s32 $, %s, 0, %u", word, width)
               : ptx_result(emitter, type, "and.b32 $, %s, %u", word, (1U << width) - 1);
}

static Operand emit_plain(Emitter *emitter, Op op, Type type, const Operand *operands) {
    const Spelling *row = &spellings[op];
    const char *opcode = type_in(type, FLOATS) ? row->on_floats : row->on_integers;
    if (!opcode || !ptx_stored(type))
        fail(emitter->arena->environment, AJ_ERROR_INTERNAL, emitter->location,
             "'%s' on %s was not lowered for PTX", op_table[op].name, type_name(type));
    const char *suffix = row->is_bitwise ? ptx_bits(type) : ptx_type(type);
    Form form = op_table[op].form;
    Type to = form == FORM_COMPARE ? AJ_U1 : type;
    Operand result = NULL;
    if (op == OP_FLOOR || op == OP_CEIL)
        result = ptx_result(emitter, to, "%s.%s.%s $, %s", opcode, suffix, suffix, operands[0]);
    else if (form == FORM_UNARY)
        result = ptx_result(emitter, to, "%s.%s $, %s", opcode, suffix, operands[0]);
    else if (form == FORM_TERNARY)
        result = ptx_result(emitter, to, "%s.%s $, %s, %s, %s", opcode, suffix, operands[0],
                            operands[1], operands[2]);
    else
        result =
            ptx_result(emitter, to, "%s.%s $, %s, %s", opcode, suffix, operands[0], operands[1]);
    return row->may_wrap ? wrap(emitter, type, result) : result;
}

Operand ptx_select(Emitter *emitter, Type type, Operand condition, Operand a, Operand b) {
    if (type != AJ_U1)
        return ptx_result(emitter, type, "selp.%s $, %s, %s, %s", ptx_type(type), a, b, condition);
    Operand result = ptx_copy(emitter, type, b);
    ptx_emit(emitter, "@%s mov.pred %s, %s", condition, result, a);
    return result;
}

// div.rn tests for extreme operands, and that branch keeps a tile's elements from overlapping. With
// none of those, a step of Newton's method and a correction give the same bits.
Operand ptx_divide_tamely(Emitter *emitter, Operand dividend, Operand divisor) {
    Operand minus = ptx_apply(emitter, OP_NEG, AJ_F32, (Operand[3]){divisor});
    Operand inverse = ptx_result(emitter, AJ_F32, "rcp.approx.ftz.f32 $, %s", divisor);
    Operand error = ptx_apply(emitter, OP_FMA, AJ_F32, (Operand[]){minus, inverse, "0f3F800000"});
    inverse = ptx_apply(emitter, OP_FMA, AJ_F32, (Operand[]){inverse, error, inverse});
    Operand guess = ptx_binary(emitter, OP_MUL, AJ_F32, dividend, inverse);
    Operand rest = ptx_apply(emitter, OP_FMA, AJ_F32, (Operand[]){minus, guess, dividend});
    return ptx_apply(emitter, OP_FMA, AJ_F32, (Operand[]){inverse, rest, guess});
}

// A copy that the assembler of CUDA 13.0 does not see through; it crashes on one made by lop3. It
// would fuse a clamp at zero with a comparison, wrongly, take the size of the lowest integer to be
// positive, fold a negation into instructions that cannot negate, and convert a sign-extended u32
// to a negative float.
static Operand conceal(Emitter *emitter, Type type, Operand value) {
    if (type_width(type) < 64)
        return ptx_result(emitter, type, "prmt.b32 $, %s, 0, %u", value, 0x3210);
    Operand low = ptx_register(emitter, AJ_U32), high = ptx_register(emitter, AJ_U32);
    ptx_emit(emitter, "mov.b64 {%s, %s}, %s", low, high, value);
    low = conceal(emitter, AJ_U32, low);
    high = conceal(emitter, AJ_U32, high);
    return ptx_result(emitter, type, "mov.b64 $, {%s, %s}", low, high);
}

Operand ptx_apply(Emitter *emitter, Op op, Type type, const Operand *operands) {
    if (op == OP_SELECT)
        return ptx_select(emitter, type, operands[0], operands[1], operands[2]);
    if (type == AJ_U1 && (op == OP_EQ || op == OP_NE)) {
        Operand differ = emit_plain(emitter, OP_XOR, type, operands);
        return op == OP_NE ? differ : emit_plain(emitter, OP_NOT, type, (Operand[3]){differ});
    }
    // PTX has these two only on signed integers.
    if (op == OP_ABS && type_in(type, UNSIGNED))
        return operands[0];
    if (op == OP_NEG && type_in(type, UNSIGNED))
        return ptx_binary(emitter, OP_SUB, type, "0", operands[0]);
    if ((op == OP_SHL || op == OP_SHR) && type_width(type) == 64) {
        Operand count = ptx_cast(emitter, AJ_U32, type, operands[1]);
        return emit_plain(emitter, op, type, (Operand[3]){operands[0], count});
    }
    Operand result = emit_plain(emitter, op, type, operands);
    bool is_extreme = op == OP_MIN || op == OP_MAX;
    bool may_negate = op == OP_ABS || op == OP_NEG || (op == OP_SUB && !strcmp(operands[0], "0"));
    if ((may_negate && type_in(type, INTEGERS)) ||
        (is_extreme && type_in(type, SIGNED) && type != AJ_I64))
        return conceal(emitter, type, result);
    if (!is_extreme || !type_in(type, FLOATS))
        return result;
    // PTX orders the two zeros. The op table gives the second.
    return ptx_select(emitter, type, emit_plain(emitter, OP_EQ, type, operands), operands[1],
                      result);
}

Operand ptx_binary(Emitter *emitter, Op op, Type type, Operand a, Operand b) {
    return ptx_apply(emitter, op, type, (Operand[3]){a, b});
}

Operand ptx_cast(Emitter *emitter, Type to, Type from, Operand value) {
    if (to == from)
        return value;
    const char *target = ptx_type(to);
    const char *source = ptx_type(from);
    if (type_in(to, FLOATS)) {
        const char *rounding = from == AJ_F32 ? "" : ".rn";
        if (from == AJ_U32)
            value = conceal(emitter, from, value);
        return ptx_result(emitter, to, "cvt%s.%s.%s $, %s", rounding, target, source, value);
    }
    if (type_in(from, FLOATS))
        return ptx_result(emitter, to, "cvt.rzi.%s.%s $, %s", target, source, value);
    if ((type_width(to) == 64) == (type_width(from) == 64))
        return ptx_bitcast(emitter, to, from, value);
    return wrap(emitter, to, ptx_result(emitter, to, "cvt.%s.%s $, %s", target, source, value));
}

// A literal is read in the type of its instruction, so it must pass through a register.
Operand ptx_bitcast(Emitter *emitter, Type to, Type from, Operand value) {
    return wrap(emitter, to, *value == '%' ? value : ptx_copy(emitter, from, value));
}
