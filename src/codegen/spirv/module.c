// Each section of the module's logical layout is a list of words that grows on its own. The
// capabilities come first in the module but are known last, from the features that were used.

#include "codegen/spirv/module.h"

#include <inttypes.h>
#include <string.h>

enum { VERSION_1_5 = 0x00010500 };

typedef struct FeatureInfo {
    const char *name;
    SpvCapability capability; // Shader where it needs no other
    const char *extension;
} FeatureInfo;

#define ATOMIC_FLOAT_ADD "SPV_EXT_shader_atomic_float_add"
#define FLOAT_CONTROLS "SPV_KHR_float_controls"

static const FeatureInfo feature_table[FEATURE_COUNT] = {
    [FEATURE_ADDRESSES] = {"bufferDeviceAddress", SpvCapabilityPhysicalStorageBufferAddresses,
                           "SPV_KHR_physical_storage_buffer"},
    [FEATURE_INT8] = {"shaderInt8", SpvCapabilityInt8, NULL},
    [FEATURE_INT16] = {"shaderInt16", SpvCapabilityInt16, NULL},
    [FEATURE_INT64] = {"shaderInt64", SpvCapabilityInt64, NULL},
    [FEATURE_FLOAT64] = {"shaderFloat64", SpvCapabilityFloat64, NULL},
    [FEATURE_STORAGE8] = {"storageBuffer8BitAccess", SpvCapabilityStorageBuffer8BitAccess,
                          "SPV_KHR_8bit_storage"},
    [FEATURE_STORAGE16] = {"storageBuffer16BitAccess", SpvCapabilityStorageBuffer16BitAccess,
                           "SPV_KHR_16bit_storage"},
    [FEATURE_INT64_ATOMICS] = {"shaderBufferInt64Atomics", SpvCapabilityInt64Atomics, NULL},
    [FEATURE_F32_EXCHANGE] = {"shaderBufferFloat32Atomics", SpvCapabilityShader, NULL},
    [FEATURE_F64_EXCHANGE] = {"shaderBufferFloat64Atomics", SpvCapabilityShader, NULL},
    [FEATURE_F32_ATOMIC_ADD] = {"shaderBufferFloat32AtomicAdd", SpvCapabilityAtomicFloat32AddEXT,
                                ATOMIC_FLOAT_ADD},
    [FEATURE_F64_ATOMIC_ADD] = {"shaderBufferFloat64AtomicAdd", SpvCapabilityAtomicFloat64AddEXT,
                                ATOMIC_FLOAT_ADD},
    [FEATURE_SUBGROUP_BASIC] = {"subgroupBasic", SpvCapabilityGroupNonUniform, NULL},
    [FEATURE_SUBGROUP_ARITHMETIC] = {"subgroupArithmetic", SpvCapabilityGroupNonUniformArithmetic,
                                     NULL},
    [FEATURE_SUBGROUP_BALLOT] = {"subgroupBallot", SpvCapabilityGroupNonUniformBallot, NULL},
    [FEATURE_SUBGROUP_SHUFFLE] = {"subgroupShuffle", SpvCapabilityGroupNonUniformShuffle, NULL},
    [FEATURE_SUBGROUP_INT64] = {"shaderSubgroupExtendedTypes", SpvCapabilityShader, NULL},
    [FEATURE_F32_SPECIAL_VALUES] = {"shaderSignedZeroInfNanPreserveFloat32",
                                    SpvCapabilitySignedZeroInfNanPreserve, FLOAT_CONTROLS},
    [FEATURE_F64_SPECIAL_VALUES] = {"shaderSignedZeroInfNanPreserveFloat64",
                                    SpvCapabilitySignedZeroInfNanPreserve, FLOAT_CONTROLS},
    [FEATURE_F32_SUBNORMALS] = {"shaderDenormPreserveFloat32", SpvCapabilityDenormPreserve,
                                FLOAT_CONTROLS},
    [FEATURE_F64_SUBNORMALS] = {"shaderDenormPreserveFloat64", SpvCapabilityDenormPreserve,
                                FLOAT_CONTROLS},
    [FEATURE_F32_ROUND_TO_EVEN] = {"shaderRoundingModeRTEFloat32", SpvCapabilityRoundingModeRTE,
                                   FLOAT_CONTROLS},
    [FEATURE_F64_ROUND_TO_EVEN] = {"shaderRoundingModeRTEFloat64", SpvCapabilityRoundingModeRTE,
                                   FLOAT_CONTROLS},
    [FEATURE_TEXEL_LOADS] = {"uniformTexelBuffer", SpvCapabilitySampledBuffer, NULL},
    [FEATURE_TEXEL_STORES] = {"storageTexelBuffer", SpvCapabilityImageBuffer, NULL},
    [FEATURE_EXTENDED_FORMATS] = {"shaderStorageImageExtendedFormats",
                                  SpvCapabilityStorageImageExtendedFormats, NULL},
    [FEATURE_MEMORY_MODEL] = {"vulkanMemoryModel", SpvCapabilityVulkanMemoryModel,
                              "SPV_KHR_vulkan_memory_model"},
    [FEATURE_DEVICE_SCOPE] = {"vulkanMemoryModelDeviceScope", SpvCapabilityShader, NULL},
    [FEATURE_FULL_SUBGROUPS] = {"computeFullSubgroups", SpvCapabilityShader, NULL},
    [FEATURE_SUBGROUP_CONTROL] = {"subgroupSizeControl", SpvCapabilityShader, NULL},
    [FEATURE_FLOAT16] = {"shaderFloat16", SpvCapabilityFloat16, NULL},
    [FEATURE_BF16] = {"shaderBFloat16Type", SpvCapabilityBFloat16TypeKHR, "SPV_KHR_bfloat16"},
    [FEATURE_MATRICES] = {"cooperativeMatrix", SpvCapabilityCooperativeMatrixKHR,
                          "SPV_KHR_cooperative_matrix"},
    [FEATURE_BF16_MATRICES] = {"shaderBFloat16CooperativeMatrix",
                               SpvCapabilityBFloat16CooperativeMatrixKHR, "SPV_KHR_bfloat16"},
    [FEATURE_WORKGROUP_MATRICES] = {"cooperativeMatrixWorkgroupScope", SpvCapabilityShader, NULL},
    [FEATURE_FLEXIBLE_MATRICES] = {"cooperativeMatrixFlexibleDimensions", SpvCapabilityShader,
                                   NULL},
};

const char *spirv_feature_name(Feature feature) { return feature_table[feature].name; }

void spirv_need(SpirvModule *module, Feature feature) {
    if (!spirv_has(module->device, feature))
        fail(module->arena->environment, AJ_ERROR_DEVICE, module->location,
             "this needs the Vulkan feature %s, which the device lacks",
             spirv_feature_name(feature));
    module->used |= FEATURE_BIT(feature);
}

// ---- Words

void spirv_append(SpirvModule *module, Words *section, Words words) {
    for (uint32_t i = 0; i < words.count; i++)
        PUSH(module->arena, section, words.items[i]);
}

void spirv_append_string(SpirvModule *module, Words *section, const char *string) {
    size_t length = strlen(string);
    for (size_t i = 0; i <= length; i++) {
        if (i % 4 == 0)
            PUSH(module->arena, section, 0);
        LAST(*section) |= (uint32_t)(unsigned char)string[i] << (i % 4 * 8);
    }
}

void spirv_emit(SpirvModule *module, Words *section, SpvOp op, Words operands) {
    PUSH(module->arena, section, (operands.count + 1) << SpvWordCountShift | op);
    spirv_append(module, section, operands);
}

void spirv_decorate(SpirvModule *module, Words operands) {
    spirv_emit(module, &module->decorations, SpvOpDecorate, operands);
}

// ---- Types and constants

// `type` is zero if the declaration is itself a type.
static Id declare_once(SpirvModule *module, SpvOp op, Id type, Words operands) {
    // An image has the most operands. The count tells bf16, whose encoding is zero, from f16.
    uint32_t key[10] = {op, type, operands.count};
    for (uint32_t i = 0; i < operands.count; i++)
        key[3 + i] = operands.items[i];
    Word *id = map_insert(module->arena, &module->shared, key, sizeof(key));
    if (!id->number) {
        id->number = spirv_new_id(module);
        Words words = {0};
        if (type)
            PUSH(module->arena, &words, type);
        PUSH(module->arena, &words, (Id)id->number);
        spirv_append(module, &words, operands);
        spirv_emit(module, &module->globals, op, words);
    }
    return (Id)id->number;
}

Id spirv_shared_type(SpirvModule *module, SpvOp op, Words operands) {
    return declare_once(module, op, 0, operands);
}

Id spirv_type(SpirvModule *module, Type type) {
    uint32_t width = spirv_is_widened(module->device, type) ? 32 : type_width(type);
    if (type == AJ_U1)
        return spirv_shared_type(module, SpvOpTypeBool, NO_WORDS);
    if (type_in(type, INTEGERS)) {
        if (width != 32)
            spirv_need(module, width == 8    ? FEATURE_INT8
                               : width == 16 ? FEATURE_INT16
                                             : FEATURE_INT64);
        return spirv_shared_type(module, SpvOpTypeInt, WORDS(width, 0));
    }
    if (type == AJ_F64)
        spirv_need(module, FEATURE_FLOAT64);
    else if (type != AJ_F32)
        fail(module->arena->environment, AJ_ERROR_INTERNAL, module->location,
             "%s was not lowered for SPIR-V", type_name(type));
    return spirv_shared_type(module, SpvOpTypeFloat, WORDS(width));
}

Id spirv_pointer_type(SpirvModule *module, SpvStorageClass storage, Id pointee) {
    return spirv_shared_type(module, SpvOpTypePointer, WORDS(storage, pointee));
}

Id spirv_constant(SpirvModule *module, Type type, Bits bits) {
    Id type_id = spirv_type(module, type);
    if (type == AJ_U1)
        return declare_once(module, bits ? SpvOpConstantTrue : SpvOpConstantFalse, type_id,
                            NO_WORDS);
    Words literal = WORDS((uint32_t)bits, (uint32_t)(bits >> 32));
    literal.count = type_width(type) == 64 ? 2 : 1;
    return declare_once(module, SpvOpConstant, type_id, literal);
}

Id spirv_null(SpirvModule *module, Id type) {
    return declare_once(module, SpvOpConstantNull, type, NO_WORDS);
}

// ---- The whole module

SpirvModule spirv_start_module(Arena *arena, const SpirvDevice *device) {
    SpirvModule module = {.arena = arena, .device = device};
    module.glsl = spirv_new_id(&module);
    if (!spirv_addresses_lack(device))
        spirv_need(&module, FEATURE_ADDRESSES);
    return module;
}

// Features share capabilities and extensions, and each is declared once.
static void emit_unless_seen(SpirvModule *module, Map *seen, Words *section, SpvOp op,
                             Words operands) {
    Word *count = map_insert(module->arena, seen, operands.items, operands.count * sizeof(Id));
    if (count->number++ == 0)
        spirv_emit(module, section, op, operands);
}

static void declare_features(SpirvModule *module, Words *words) {
    Map seen = {0};
    Words extensions = {0};
    emit_unless_seen(module, &seen, words, SpvOpCapability, WORDS(SpvCapabilityShader));
    for (Feature feature = 0; feature < FEATURE_COUNT; feature++) {
        const FeatureInfo *info = &feature_table[feature];
        if (!(module->used & FEATURE_BIT(feature)))
            continue;
        emit_unless_seen(module, &seen, words, SpvOpCapability, WORDS(info->capability));
        if (info->extension) {
            Words name = {0};
            spirv_append_string(module, &name, info->extension);
            emit_unless_seen(module, &seen, &extensions, SpvOpExtension, name);
        }
    }
    spirv_append(module, words, extensions);
}

Words spirv_finish_module(SpirvModule *module) {
    Words words = {0};
    spirv_append(module, &words, WORDS(SpvMagicNumber, VERSION_1_5, 0, module->last_id + 1, 0));
    declare_features(module, &words);

    Words import = {0};
    PUSH(module->arena, &import, module->glsl);
    spirv_append_string(module, &import, "GLSL.std.450");
    spirv_emit(module, &words, SpvOpExtInstImport, import);
    SpvAddressingModel addressing = spirv_addresses_lack(module->device)
                                        ? SpvAddressingModelLogical
                                        : SpvAddressingModelPhysicalStorageBuffer64;
    SpvMemoryModel model =
        spirv_has_memory_model(module) ? SpvMemoryModelVulkan : SpvMemoryModelGLSL450;
    spirv_emit(module, &words, SpvOpMemoryModel, WORDS(addressing, model));

    const Words sections[] = {module->entry_points, module->modes, module->decorations,
                              module->globals, module->functions};
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        spirv_append(module, &words, sections[i]);
    return words;
}

void spirv_print(Text *text, Words words) {
    uint32_t line_end = HEADER_WORDS;
    for (uint32_t i = 0; i < words.count; i++) {
        if (i == line_end)
            line_end += words.items[i] >> SpvWordCountShift;
        text_format(text, "0x%08" PRIx32 "%c", words.items[i], i + 1 == line_end ? '\n' : ' ');
    }
}
