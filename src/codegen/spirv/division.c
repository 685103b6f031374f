// Divides 64-bit integers without the instructions for that, which NVIDIA's compiler gets wrong:
// two of them in one shader can give one result.
//
// Each round takes away a quotient that f32 estimates, on purpose a little low. All the roundings
// that Vulkan allows add up to less than that margin, so the remainder never wraps.

#include "codegen/spirv/shader.h"

// A round gains 18 bits, so that these leave a remainder below twice the divisor.
enum { ROUNDS = 4 };
#define JUST_BELOW_ONE (1 - 0x1p-19)

static Id apply(Shader *shader, Op op, Id a, Id b) {
    return shader_binary(shader, op, AJ_U64, a, b);
}

static Id divide_unsigned(Shader *shader, Op op, Id rest, Id divisor) {
    Id scale = spirv_constant(shader->module, AJ_F32, bits_of_float(AJ_F32, JUST_BELOW_ONE));
    Id rounded = shader_op(shader, SpvOpConvertUToF, AJ_F32, WORDS(divisor));
    Id inverse = shader_op(shader, SpvOpFDiv, AJ_F32, WORDS(scale, rounded));
    Id quotient = 0;
    for (int round = 0; round < ROUNDS; round++) {
        Id estimate = shader_binary(shader, OP_MUL, AJ_F32, inverse,
                                    shader_op(shader, SpvOpConvertUToF, AJ_F32, WORDS(rest)));
        Id part = shader_cast(shader, AJ_U64, AJ_F32, estimate);
        rest = apply(shader, OP_SUB, rest, apply(shader, OP_MUL, part, divisor));
        if (op == OP_DIV)
            quotient = round ? apply(shader, OP_ADD, quotient, part) : part;
    }
    Id is_done = apply(shader, OP_LT, rest, divisor);
    if (op == OP_REM)
        return shader_select(shader, AJ_U64, is_done, rest, apply(shader, OP_SUB, rest, divisor));
    return shader_select(shader, AJ_U64, is_done, quotient,
                         apply(shader, OP_ADD, quotient, shader_constant(shader, AJ_U64, 1)));
}

// `sign` is all ones or zero.
static Id with_sign(Shader *shader, Id number, Id sign) {
    return apply(shader, OP_SUB, apply(shader, OP_XOR, number, sign), sign);
}

Id shader_divide_longs(Shader *shader, Op op, Type type, Id a, Id b) {
    if (type == AJ_U64)
        return divide_unsigned(shader, op, a, b);
    Id last = shader_constant(shader, AJ_I64, 63);
    Id a_sign = shader_binary(shader, OP_SHR, AJ_I64, a, last);
    Id b_sign = shader_binary(shader, OP_SHR, AJ_I64, b, last);
    Id size =
        divide_unsigned(shader, op, with_sign(shader, a, a_sign), with_sign(shader, b, b_sign));
    return with_sign(shader, size, op == OP_REM ? a_sign : apply(shader, OP_XOR, a_sign, b_sign));
}
