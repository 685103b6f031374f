// Reads off a finished module what it needs of a Vulkan device. Most features are capabilities. The
// others go by the type in an instruction, as Vulkan's appendix on its SPIR-V environment has it.

#include <spirv/unified1/spirv.h>

#include "runtime/aot/platform.h"

enum { BOUND_WORD = 3 };

#define NEEDS(name) FEATURE_BIT(FEATURE_##name)

static Features of_capability(Environment *environment, uint32_t capability) {
    static const struct {
        SpvCapability capability;
        Features features;
    } table[] = {
        {SpvCapabilityShader, 0},
        {SpvCapabilityPhysicalStorageBufferAddresses, NEEDS(ADDRESSES)},
        {SpvCapabilityInt8, NEEDS(INT8)},
        {SpvCapabilityInt16, NEEDS(INT16)},
        {SpvCapabilityInt64, NEEDS(INT64)},
        {SpvCapabilityFloat64, NEEDS(FLOAT64)},
        {SpvCapabilityStorageBuffer8BitAccess, NEEDS(STORAGE8)},
        {SpvCapabilityStorageBuffer16BitAccess, NEEDS(STORAGE16)},
        {SpvCapabilityInt64Atomics, NEEDS(INT64_ATOMICS)},
        {SpvCapabilityAtomicFloat32AddEXT, NEEDS(F32_ATOMIC_ADD)},
        {SpvCapabilityAtomicFloat64AddEXT, NEEDS(F64_ATOMIC_ADD)},
        {SpvCapabilityGroupNonUniform, NEEDS(SUBGROUP_BASIC)},
        {SpvCapabilityGroupNonUniformArithmetic, NEEDS(SUBGROUP_ARITHMETIC)},
        {SpvCapabilityVulkanMemoryModel, NEEDS(MEMORY_MODEL)},
        {SpvCapabilitySignedZeroInfNanPreserve, 0},
        {SpvCapabilityDenormPreserve, 0},
        {SpvCapabilityRoundingModeRTE, 0},
    };
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (table[i].capability == capability)
            return table[i].features;
    fail(environment, AJ_ERROR_INTERNAL, NULL, "no feature is known for SPIR-V's capability %u",
         capability);
}

// The operands are the entry point, the mode and, for these, a width.
static Features of_mode(const uint32_t *operands) {
    switch (operands[1]) {
    case SpvExecutionModeSignedZeroInfNanPreserve:
        return operands[2] == 64 ? NEEDS(F64_SPECIAL_VALUES) : NEEDS(F32_SPECIAL_VALUES);
    case SpvExecutionModeDenormPreserve:
        return operands[2] == 64 ? NEEDS(F64_SUBNORMALS) : NEEDS(F32_SUBNORMALS);
    case SpvExecutionModeRoundingModeRTE:
        return operands[2] == 64 ? NEEDS(F64_ROUND_TO_EVEN) : NEEDS(F32_ROUND_TO_EVEN);
    default:
        return 0;
    }
}

// For an instruction whose result has this type.
static Features of_result(SpvOp op, Type type) {
    if (op == SpvOpAtomicLoad || op == SpvOpAtomicExchange)
        return type == AJ_F32 ? NEEDS(F32_EXCHANGE) : type == AJ_F64 ? NEEDS(F64_EXCHANGE) : 0;
    return type_in(type, INTEGERS) && type != AJ_U32 ? NEEDS(SUBGROUP_INT64) : 0;
}

Features spirv_needs(Arena *arena, Words words) {
    Type *types = NEW_ARRAY(arena, Type, words.items[BOUND_WORD]);
    Features needs = 0;
    for (uint32_t at = HEADER_WORDS; at < words.count; at += words.items[at] >> SpvWordCountShift) {
        const uint32_t *operands = words.items + at + 1;
        SpvOp op = words.items[at] & SpvOpCodeMask;
        if (op == SpvOpCapability)
            needs |= of_capability(arena->environment, operands[0]);
        else if (op == SpvOpExecutionMode)
            needs |= of_mode(operands);
        else if (op == SpvOpTypeInt)
            types[operands[0]] = integer_type(operands[1], false);
        else if (op == SpvOpTypeFloat)
            types[operands[0]] = operands[1] == 64 ? AJ_F64 : AJ_F32;
        else if (op == SpvOpAtomicLoad || op == SpvOpAtomicExchange ||
                 (op >= SpvOpGroupNonUniformElect && op <= SpvOpGroupNonUniformQuadSwap))
            needs |= of_result(op, types[operands[0]]);
    }
    return needs;
}
