// The pure ops. Most are one instruction, found in a table by op and kind of type. The rest are
// those that Vulkan defines more loosely than the op table does, and those on narrow integers that
// the device lacks, which are done in 32 bits.

#include <spirv/unified1/GLSL.std.450.h>

#include "codegen/spirv/shader.h"

// An opcode, or with this bit a number in GLSL.std.450.
enum { EXTENDED = 1 << 16 };
#define GLSL(name) (EXTENDED | GLSLstd450##name)

typedef struct Spelling {
    uint32_t on_booleans, on_unsigned, on_signed, on_floats;
} Spelling;

// clang-format off
static const Spelling spellings[OP_COUNT] = {
    [OP_NEG]    = {0, SpvOpSNegate, SpvOpSNegate, SpvOpFNegate},
    [OP_ABS]    = {0, SpvOpCopyObject, GLSL(SAbs), GLSL(FAbs)},
    [OP_NOT]    = {SpvOpLogicalNot, SpvOpNot, SpvOpNot, 0},
    [OP_FLOOR]  = {0, 0, 0, GLSL(Floor)},
    [OP_CEIL]   = {0, 0, 0, GLSL(Ceil)},
    [OP_SQRT]   = {0, 0, 0, GLSL(Sqrt)},
    [OP_ADD]    = {0, SpvOpIAdd, SpvOpIAdd, SpvOpFAdd},
    [OP_SUB]    = {0, SpvOpISub, SpvOpISub, SpvOpFSub},
    [OP_MUL]    = {0, SpvOpIMul, SpvOpIMul, SpvOpFMul},
    [OP_DIV]    = {0, SpvOpUDiv, SpvOpSDiv, SpvOpFDiv},
    [OP_REM]    = {0, SpvOpUMod, 0, 0},
    [OP_MIN]    = {0, GLSL(UMin), GLSL(SMin), GLSL(NMin)},
    [OP_MAX]    = {0, GLSL(UMax), GLSL(SMax), GLSL(NMax)},
    [OP_AND]    = {SpvOpLogicalAnd, SpvOpBitwiseAnd, SpvOpBitwiseAnd, 0},
    [OP_OR]     = {SpvOpLogicalOr, SpvOpBitwiseOr, SpvOpBitwiseOr, 0},
    [OP_XOR]    = {SpvOpLogicalNotEqual, SpvOpBitwiseXor, SpvOpBitwiseXor, 0},
    [OP_SHL]    = {0, SpvOpShiftLeftLogical, SpvOpShiftLeftLogical, 0},
    [OP_SHR]    = {0, SpvOpShiftRightLogical, SpvOpShiftRightArithmetic, 0},
    [OP_FMA]    = {0, 0, 0, GLSL(Fma)},
    [OP_EQ]     = {SpvOpLogicalEqual, SpvOpIEqual, SpvOpIEqual, SpvOpFOrdEqual},
    [OP_NE]     = {SpvOpLogicalNotEqual, SpvOpINotEqual, SpvOpINotEqual, SpvOpFUnordNotEqual},
    [OP_LT]     = {0, SpvOpULessThan, SpvOpSLessThan, SpvOpFOrdLessThan},
    [OP_LE]     = {0, SpvOpULessThanEqual, SpvOpSLessThanEqual, SpvOpFOrdLessThanEqual},
    [OP_SELECT] = {SpvOpSelect, SpvOpSelect, SpvOpSelect, SpvOpSelect},
};
// clang-format on

static Id emit_spelled(Shader *shader, uint32_t spelling, Type result, Words operands) {
    if (!(spelling & EXTENDED))
        return shader_op(shader, (SpvOp)spelling, result, operands);
    Words call = WORDS(shader->module->glsl, spelling - EXTENDED, 0, 0, 0);
    for (uint32_t i = 0; i < operands.count; i++)
        call.items[2 + i] = operands.items[i];
    call.count = 2 + operands.count;
    return shader_op(shader, SpvOpExtInst, result, call);
}

// The op's one instruction.
static Id emit_plain(Shader *shader, Op op, Type type, Words operands) {
    SpirvModule *module = shader->module;
    const Spelling *row = &spellings[op];
    uint32_t spelling = type == AJ_U1             ? row->on_booleans
                        : type_in(type, UNSIGNED) ? row->on_unsigned
                        : type_in(type, SIGNED)   ? row->on_signed
                                                  : row->on_floats;
    if (!spelling)
        fail(module->arena->environment, AJ_ERROR_INTERNAL, module->location,
             "'%s' was not lowered for SPIR-V", op_table[op].name);
    Type result = op_table[op].form == FORM_COMPARE ? AJ_U1 : type;
    Id id = emit_spelled(shader, spelling, result, operands);

    // A driver that fused or reordered as it liked could round a gradient's replay differently
    // from the forward task, and the two would then take different branches.
    if (type_in(result, FLOATS) && op != OP_SELECT)
        spirv_decorate(module, WORDS(id, SpvDecorationNoContraction));
    return id;
}

// Vulkan leaves OpSRem undefined for negative operands.
static Id signed_remainder(Shader *shader, Type type, Id a, Id b) {
    Id quotient = emit_plain(shader, OP_DIV, type, WORDS(a, b));
    Id product = emit_plain(shader, OP_MUL, type, WORDS(quotient, b));
    return emit_plain(shader, OP_SUB, type, WORDS(a, product));
}

// NMin and NMax may return either of two zeros. The op table says the second.
static Id float_extreme(Shader *shader, Op op, Type type, Id a, Id b) {
    Id extreme = emit_plain(shader, op, type, WORDS(a, b));
    Id tie = emit_plain(shader, OP_EQ, type, WORDS(a, b));
    return emit_plain(shader, OP_SELECT, type, WORDS(tie, b, extreme));
}

// One step of Newton's method towards `estimate * factor == target`. At zeros, infinities and NaN
// the step is not smaller than the estimate, which is then right already.
static Id refine(Shader *shader, Type type, Id estimate, Id factor, Id target, Id inverse_slope) {
    Id negated = emit_plain(shader, OP_NEG, type, WORDS(estimate));
    Id residual = emit_plain(shader, OP_FMA, type, WORDS(negated, factor, target));
    Id refined = emit_plain(shader, OP_FMA, type, WORDS(residual, inverse_slope, estimate));
    Id step = emit_plain(shader, OP_SUB, type, WORDS(refined, estimate));
    Id step_size = emit_plain(shader, OP_ABS, type, WORDS(step));
    Id size = emit_plain(shader, OP_ABS, type, WORDS(estimate));
    Id is_sound = emit_plain(shader, OP_LT, type, WORDS(step_size, size));
    return emit_plain(shader, OP_SELECT, type, WORDS(is_sound, refined, estimate));
}

static Id f32_constant(Shader *shader, double number) {
    return spirv_constant(shader->module, AJ_F32, bits_of_float(AJ_F32, number));
}

Id shader_estimate_inverse_root(Shader *shader, Id number) {
    Id estimate = emit_spelled(shader, GLSL(InverseSqrt), AJ_F32, WORDS(number));
    spirv_decorate(shader->module, WORDS(estimate, SpvDecorationNoContraction));
    return estimate;
}

// NVIDIA's division branches on extreme operands, and its inverse square root does not.
Id shader_divide_tamely(Shader *shader, Id a, Id b) {
    Id root = shader_estimate_inverse_root(shader, b);
    Id reciprocal = emit_plain(shader, OP_MUL, AJ_F32, WORDS(root, root));
    Id estimate = emit_plain(shader, OP_MUL, AJ_F32, WORDS(a, reciprocal));
    Id negated = emit_plain(shader, OP_NEG, AJ_F32, WORDS(estimate));
    Id residual = emit_plain(shader, OP_FMA, AJ_F32, WORDS(negated, b, a));
    return emit_plain(shader, OP_FMA, AJ_F32, WORDS(residual, reciprocal, estimate));
}

// A GPU multiplies by an approximate reciprocal, so that `floor(x / x)` can be zero.
static Id refined_quotient(Shader *shader, Type type, Id a, Id b) {
    Id estimate = emit_plain(shader, OP_DIV, type, WORDS(a, b));
    Id one = spirv_constant(shader->module, type, bits_of_float(type, 1));
    Id reciprocal = emit_plain(shader, OP_DIV, type, WORDS(one, b));
    return refine(shader, type, estimate, b, a, reciprocal);
}

static Id refined_root(Shader *shader, Id a) {
    Id estimate = emit_plain(shader, OP_SQRT, AJ_F32, WORDS(a));
    Id reciprocal = emit_spelled(shader, GLSL(InverseSqrt), AJ_F32, WORDS(a));
    Id half = emit_plain(shader, OP_MUL, AJ_F32, WORDS(f32_constant(shader, 0.5), reciprocal));
    return refine(shader, AJ_F32, estimate, estimate, a, half);
}

// With XOR, two of these in a row would cancel.
Id shader_conceal(Shader *shader, Type type, Id value) {
    Type bits_type = integer_type(type_width(type), false);
    Id bits = shader_bitcast(shader, bits_type, type, value);
    Id zero = shader_cast(shader, bits_type, AJ_U32, shader->zero);
    return shader_bitcast(shader, type, bits_type,
                          shader_binary(shader, OP_OR, bits_type, bits, zero));
}

// Unlike concealing, this leaves no bit known, and still has an effect on what is concealed
// already.
static Id plus_hidden_zero(Shader *shader, Type type, Id value) {
    return emit_plain(shader, OP_ADD, type,
                      WORDS(value, shader_cast(shader, type, AJ_U32, shader->zero)));
}

// Where only the lowest bit of an integer matters, NVIDIA's compiler may test all of its bits, or
// test a long one against garbage. So it must not learn which bits an instruction discards.
void shader_hide_discards(Shader *shader, const Instruction *instruction, Words operands) {
    const Function *function = shader->function;
    Op op = instruction->op;
    Type type = instruction->type;
    if (!type_in(type, INTEGERS) || (op != OP_AND && op != OP_OR && op != OP_SHL && op != OP_MUL))
        return;
    const Value *values = instruction->operands.items;
    for (int i = 0; i < 2; i++) {
        bool is_constant = ir_op(function, values[i]) == OP_CONSTANT;
        bool is_mask = op == OP_AND && ir_op(function, values[1 - i]) != OP_CONSTANT;
        // Other constants of shorter types are left, since indices are full of them.
        bool may_leave_one_bit =
            type_width(type) == 64 || (op == OP_AND && ir_is_number(function, values[i], 1)) ||
            (op == OP_SHL && ir_is_number(function, values[i], type_width(type) - 1));
        if (is_constant ? may_leave_one_bit : is_mask)
            operands.items[i] = plus_hidden_zero(shader, type, operands.items[i]);
    }
}

// A number that is rounded to a whole one keeps its sign, even if it becomes zero.
static Id with_sign_of(Shader *shader, Type type, Id rounded, Id number) {
    Type bits_type = integer_type(type_width(type), false);
    Id mask = shader_constant(shader, bits_type, (Bits)1 << (type_width(type) - 1));
    Id sign = shader_binary(shader, OP_AND, bits_type,
                            shader_bitcast(shader, bits_type, type, number), mask);
    Id bits = shader_bitcast(shader, bits_type, type, rounded);
    return shader_bitcast(shader, type, bits_type,
                          shader_binary(shader, OP_OR, bits_type, bits, sign));
}

// Vulkan leaves the inverse square root of zero undefined.
Id shader_estimate_inverse(Shader *shader, Id number) {
    Id size = emit_plain(shader, OP_ABS, AJ_F32, WORDS(number));
    Id root = shader_estimate_inverse_root(shader, size);
    Id is_zero = emit_plain(shader, OP_EQ, AJ_F32, WORDS(size, f32_constant(shader, 0)));
    Id inverse = shader_select(shader, AJ_F32, is_zero, f32_constant(shader, INFINITY),
                               emit_plain(shader, OP_MUL, AJ_F32, WORDS(root, root)));
    return with_sign_of(shader, AJ_F32, inverse, number);
}

static Type word_type(Type narrow) { return integer_type(32, type_in(narrow, SIGNED)); }

// From the carrier of a narrow integer to its value in `word_type`, and back.
static Id extend(Shader *shader, Type narrow, Id carrier) {
    if (!type_in(narrow, SIGNED))
        return carrier;
    Id spare = shader_u32(shader, 32 - type_width(narrow));
    Id raised = emit_plain(shader, OP_SHL, AJ_I32, WORDS(carrier, spare));
    return emit_plain(shader, OP_SHR, AJ_I32, WORDS(raised, spare));
}

static Id wrap(Shader *shader, Type narrow, Id word) {
    Id ones = shader_u32(shader, ((uint32_t)1 << type_width(narrow)) - 1);
    return emit_plain(shader, OP_AND, AJ_U32, WORDS(word, ones));
}

static Id apply_widened(Shader *shader, Op op, Type type, Words operands) {
    Words words = WORDS(0, 0);
    words.count = MIN(operands.count, words.count);
    for (uint32_t i = 0; i < words.count; i++)
        words.items[i] = extend(shader, type, operands.items[i]);
    Id result = shader_apply(shader, op, word_type(type), words);
    return op_table[op].form == FORM_COMPARE ? result : wrap(shader, type, result);
}

// NVIDIA's compiler must not find the idioms below, in whichever way they are written.
static Id apply_to_integers(Shader *shader, Op op, Type type, Words operands) {
    bool is_long = type_width(type) == 64, is_narrow = type_width(type) < 32;
    const Id *ids = operands.items;
    // It spoils the upper half of a long saturating difference, such as `a < b ? b - a : 0`
    // or `max(a, b) - a`, and it fuses a narrow extreme with a comparison wrongly.
    if ((is_long || is_narrow) && op_table[op].form == FORM_COMPARE)
        return emit_plain(shader, op, type, WORDS(ids[0], plus_hidden_zero(shader, type, ids[1])));
    bool is_extreme = (is_long || is_narrow) && (op == OP_MIN || op == OP_MAX);
    // It mistakes the range of an absolute value, and widens -(-128) to 128.
    bool may_negate =
        op == OP_NEG || op == OP_ABS || (op == OP_MUL && is_narrow) ||
        (op == OP_SUB && (is_narrow || ids[0] == spirv_constant(shader->module, type, 0)));
    Id result = emit_plain(shader, op, type, operands);
    return is_extreme || may_negate ? shader_conceal(shader, type, result) : result;
}

Id shader_apply(Shader *shader, Op op, Type type, Words operands) {
    if (spirv_is_widened(shader->module->device, type))
        return op == OP_SELECT ? emit_plain(shader, op, type, operands)
                               : apply_widened(shader, op, type, operands);
    const Id *ids = operands.items;
    bool is_approximate = type_in(type, FLOATS & ~shader->module->device->exact_division);
    shader->types |= TYPE_BIT(type);
    if ((op == OP_DIV || op == OP_REM) && (type == AJ_I64 || type == AJ_U64))
        return shader_divide_longs(shader, op, type, ids[0], ids[1]);
    if (op == OP_REM && type_in(type, SIGNED))
        return signed_remainder(shader, type, ids[0], ids[1]);
    if ((op == OP_MIN || op == OP_MAX) && type_in(type, FLOATS))
        return float_extreme(shader, op, type, ids[0], ids[1]);
    if (op == OP_DIV && is_approximate)
        return refined_quotient(shader, type, ids[0], ids[1]);
    if (op == OP_SQRT && is_approximate && type == AJ_F32)
        return refined_root(shader, ids[0]);
    if ((op == OP_FLOOR || op == OP_CEIL) && shader->module->device->rounds_to_plus_zero)
        return with_sign_of(shader, type, emit_plain(shader, op, type, operands), ids[0]);
    return type_in(type, INTEGERS) ? apply_to_integers(shader, op, type, operands)
                                   : emit_plain(shader, op, type, operands);
}

Id shader_binary(Shader *shader, Op op, Type type, Id a, Id b) {
    return shader_apply(shader, op, type, WORDS(a, b));
}

Id shader_select(Shader *shader, Type type, Id condition, Id a, Id b) {
    return shader_apply(shader, OP_SELECT, type, WORDS(condition, a, b));
}

// Despite NoContraction, lavapipe folds `x * 0` and `0 / x` to zero, and `x / 0` to garbage.
Id shader_constant(Shader *shader, Type type, Bits bits) {
    Id constant = spirv_constant(shader->module, type, bits);
    if (shader->module->device->breaks_on_masks && type_in(type, INTEGERS) &&
        type_width(type) == 64)
        return plus_hidden_zero(shader, type, constant);
    bool is_float_zero = type_in(type, FLOATS) && float_of_bits(type, bits) == 0;
    return is_float_zero ? shader_conceal(shader, type, constant) : constant;
}

static bool is_same_type(Shader *shader, Type a, Type b) {
    return spirv_type(shader->module, a) == spirv_type(shader->module, b);
}

static SpvOp conversion(Type to, Type from) {
    if (type_in(from, FLOATS))
        return type_in(to, FLOATS)   ? SpvOpFConvert
               : type_in(to, SIGNED) ? SpvOpConvertFToS
                                     : SpvOpConvertFToU;
    if (type_in(to, FLOATS))
        return type_in(from, SIGNED) ? SpvOpConvertSToF : SpvOpConvertUToF;
    return type_in(from, SIGNED) ? SpvOpSConvert : SpvOpUConvert;
}

// SwiftShader rounds twice on the way from a large u32. Both halves here convert exactly.
static Id float_of_halves(Shader *shader, Id word) {
    Id high = emit_plain(shader, OP_SHR, AJ_U32, WORDS(word, shader_u32(shader, 16)));
    high = shader_op(shader, SpvOpConvertSToF, AJ_F32, WORDS(high));
    Id low = shader_op(shader, SpvOpConvertSToF, AJ_F32, WORDS(wrap(shader, AJ_U16, word)));
    high = emit_plain(shader, OP_MUL, AJ_F32, WORDS(high, f32_constant(shader, 65536)));
    return emit_plain(shader, OP_ADD, AJ_F32, WORDS(high, low));
}

Id shader_cast(Shader *shader, Type to, Type from, Id value) {
    if (spirv_is_widened(shader->module->device, from))
        return shader_cast(shader, to, AJ_I32, extend(shader, from, value));
    if (spirv_is_widened(shader->module->device, to))
        return wrap(shader, to, shader_cast(shader, word_type(to), from, value));
    if (is_same_type(shader, to, from))
        return value;
    if (to == AJ_F32 && from == AJ_U32 &&
        !spirv_has(shader->module->device, FEATURE_F32_ROUND_TO_EVEN))
        return float_of_halves(shader, value);
    // NVIDIA's compiler looks through a narrowing, and through a sign extension from 8 or 16 bits,
    // and gets some of what it finds there wrong. It could move a narrowing past an OR, and it
    // knows what a number shifted by itself is.
    bool is_integral = type_in(from, INTEGERS) && type_in(to, INTEGERS) && value != shader->zero;
    if (is_integral && type_width(to) < type_width(from))
        value = emit_plain(shader, OP_SHR, from, WORDS(value, shader->zero));
    else if (is_integral && type_in(from, SIGNED) && type_width(from) < 32)
        value = shader_conceal(shader, from, value);
    // NoContraction does not apply to conversions, and Mesa merges two without the first's
    // rounding.
    Id converted = shader_op(shader, conversion(to, from), to, WORDS(value));
    bool may_round = type_in(to, FLOATS) && type_width(from) >= type_width(to);
    return may_round ? shader_conceal(shader, to, converted) : converted;
}

Id shader_bitcast(Shader *shader, Type to, Type from, Id value) {
    if (is_same_type(shader, to, from))
        return value;
    return shader_op(shader, SpvOpBitcast, to, WORDS(value));
}
