// One table says where Vulkan keeps each feature's flag. It is read to learn what a device has and
// written to enable the same, so a module can never rely on a feature that was not enabled.

#include <stdlib.h>
#include <string.h>

#include "device/vulkan/physical.h"

typedef struct Flags {
    VkPhysicalDeviceFeatures2 v10;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomic_float;
    VkPhysicalDeviceSubgroupSizeControlFeatures subgroups;
    VkPhysicalDeviceShaderBfloat16FeaturesKHR bf16;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
    VkPhysicalDeviceCooperativeMatrix2FeaturesNV matrices2;
} Flags;

static const struct {
    Feature feature;
    size_t offset;
} flag_table[] = {
    {FEATURE_ADDRESSES, offsetof(Flags, v12.bufferDeviceAddress)},
    {FEATURE_INT8, offsetof(Flags, v12.shaderInt8)},
    {FEATURE_INT16, offsetof(Flags, v10.features.shaderInt16)},
    {FEATURE_INT64, offsetof(Flags, v10.features.shaderInt64)},
    {FEATURE_FLOAT64, offsetof(Flags, v10.features.shaderFloat64)},
    {FEATURE_STORAGE8, offsetof(Flags, v12.storageBuffer8BitAccess)},
    {FEATURE_STORAGE16, offsetof(Flags, v11.storageBuffer16BitAccess)},
    {FEATURE_INT64_ATOMICS, offsetof(Flags, v12.shaderBufferInt64Atomics)},
    {FEATURE_F32_EXCHANGE, offsetof(Flags, atomic_float.shaderBufferFloat32Atomics)},
    {FEATURE_F64_EXCHANGE, offsetof(Flags, atomic_float.shaderBufferFloat64Atomics)},
    {FEATURE_F32_ATOMIC_ADD, offsetof(Flags, atomic_float.shaderBufferFloat32AtomicAdd)},
    {FEATURE_F64_ATOMIC_ADD, offsetof(Flags, atomic_float.shaderBufferFloat64AtomicAdd)},
    {FEATURE_SUBGROUP_INT64, offsetof(Flags, v12.shaderSubgroupExtendedTypes)},
    {FEATURE_EXTENDED_FORMATS, offsetof(Flags, v10.features.shaderStorageImageExtendedFormats)},
    {FEATURE_MEMORY_MODEL, offsetof(Flags, v12.vulkanMemoryModel)},
    {FEATURE_DEVICE_SCOPE, offsetof(Flags, v12.vulkanMemoryModelDeviceScope)},
    {FEATURE_FULL_SUBGROUPS, offsetof(Flags, subgroups.computeFullSubgroups)},
    {FEATURE_SUBGROUP_CONTROL, offsetof(Flags, subgroups.subgroupSizeControl)},
    {FEATURE_FLOAT16, offsetof(Flags, v12.shaderFloat16)},
    {FEATURE_BF16, offsetof(Flags, bf16.shaderBFloat16Type)},
    {FEATURE_MATRICES, offsetof(Flags, matrices.cooperativeMatrix)},
    {FEATURE_BF16_MATRICES, offsetof(Flags, bf16.shaderBFloat16CooperativeMatrix)},
    {FEATURE_WORKGROUP_MATRICES, offsetof(Flags, matrices2.cooperativeMatrixWorkgroupScope)},
    {FEATURE_FLEXIBLE_MATRICES, offsetof(Flags, matrices2.cooperativeMatrixFlexibleDimensions)},
};

#define EXTENSION(name, member, structure)                                                         \
    {                                                                                              \
        name, offsetof(Flags, member), sizeof(((Flags *)0)->member),                               \
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##structure                                          \
    }

// The extensions that bring a member of Flags.
static const struct {
    const char *name;
    size_t offset, size;
    VkStructureType structure;
} extension_table[] = {
    EXTENSION("VK_EXT_shader_atomic_float", atomic_float, SHADER_ATOMIC_FLOAT_FEATURES_EXT),
    EXTENSION("VK_EXT_subgroup_size_control", subgroups, SUBGROUP_SIZE_CONTROL_FEATURES),
    EXTENSION("VK_KHR_shader_bfloat16", bf16, SHADER_BFLOAT16_FEATURES_KHR),
    EXTENSION("VK_KHR_cooperative_matrix", matrices, COOPERATIVE_MATRIX_FEATURES_KHR),
    EXTENSION("VK_NV_cooperative_matrix2", matrices2, COOPERATIVE_MATRIX_2_FEATURES_NV),
};

// Each feature is of no use, or may not be enabled, without the second. Rows apply in order.
static const Feature prerequisites[][2] = {
    {FEATURE_ADDRESSES, FEATURE_INT64},
    {FEATURE_INT64_ATOMICS, FEATURE_INT64},
    {FEATURE_MEMORY_MODEL, FEATURE_DEVICE_SCOPE}, // for atomics in modules of the older model
    {FEATURE_DEVICE_SCOPE, FEATURE_MEMORY_MODEL},
    {FEATURE_BF16_MATRICES, FEATURE_BF16},
    {FEATURE_BF16_MATRICES, FEATURE_MATRICES},
    {FEATURE_WORKGROUP_MATRICES, FEATURE_MATRICES},
    {FEATURE_FLEXIBLE_MATRICES, FEATURE_MATRICES},
};

static VkBool32 *flag_at(Flags *flags, size_t row) {
    return (VkBool32 *)((char *)flags + flag_table[row].offset);
}

static Features features_of(size_t extension) {
    Features features = 0;
    for (size_t row = 0; row < COUNT_OF(flag_table); row++)
        if (flag_table[row].offset - extension_table[extension].offset <
            extension_table[extension].size)
            features |= FEATURE_BIT(flag_table[row].feature);
    return features;
}

static Features features_named(const char *extension) {
    for (size_t i = 0; i < COUNT_OF(extension_table); i++)
        if (strcmp(extension, extension_table[i].name) == 0)
            return features_of(i);
    return 0;
}

// Takes in each extension that has any of the features.
static void chain_flags(Flags *flags, Features features) {
    *flags = (Flags){
        .v10 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &flags->v11},
        .v11 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                .pNext = &flags->v12},
        .v12 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES}};
    for (size_t i = 0; i < COUNT_OF(extension_table); i++) {
        if (!(features & features_of(i)))
            continue;
        VkBaseOutStructure head = {extension_table[i].structure, flags->v12.pNext};
        flags->v12.pNext = memcpy((char *)flags + extension_table[i].offset, &head, sizeof(head));
    }
}

// ---- What a device has

static Features feature_if(bool is_present, Feature feature) {
    return is_present ? FEATURE_BIT(feature) : 0;
}

// The features of the extensions that a device lists, whether or not it has them.
static Features listed_features(const Instance *instance, Physical *physical) {
    uint32_t count = 0;
    VkPhysicalDevice handle = physical->handle;
    VkResult result = instance->EnumerateDeviceExtensionProperties(handle, NULL, &count, NULL);
    VkExtensionProperties *extensions = calloc(count + 1, sizeof(*extensions));
    if (result == VK_SUCCESS && extensions)
        result = instance->EnumerateDeviceExtensionProperties(handle, NULL, &count, extensions);
    physical->is_starved = !extensions || result == VK_ERROR_OUT_OF_HOST_MEMORY ||
                           result == VK_ERROR_OUT_OF_DEVICE_MEMORY;
    Features features = 0;
    for (uint32_t i = 0; extensions && result >= 0 && i < count; i++)
        features |= features_named(extensions[i].extensionName);
    free(extensions);
    return features;
}

static Features flagged_features(const Instance *instance, Physical *physical, const Mask *mask) {
    Flags flags;
    chain_flags(&flags, listed_features(instance, physical) & ~mask->features);
    instance->GetPhysicalDeviceFeatures2(physical->handle, &flags.v10);
    Features features = 0;
    for (size_t row = 0; row < COUNT_OF(flag_table); row++)
        features |= feature_if(*flag_at(&flags, row), flag_table[row].feature);
    return features;
}

static Features usable_features(Features features) {
    for (size_t i = 0; i < COUNT_OF(prerequisites); i++)
        if (!(features & FEATURE_BIT(prerequisites[i][1])))
            features &= ~FEATURE_BIT(prerequisites[i][0]);
    return features;
}

static Features subgroup_features(const VkPhysicalDeviceVulkan11Properties *v11) {
    VkSubgroupFeatureFlags operations = v11->subgroupSupportedOperations;
    if (!(v11->subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT))
        return 0;
    return feature_if(operations & VK_SUBGROUP_FEATURE_BASIC_BIT, FEATURE_SUBGROUP_BASIC) |
           feature_if(operations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT,
                      FEATURE_SUBGROUP_ARITHMETIC) |
           feature_if(operations & VK_SUBGROUP_FEATURE_BALLOT_BIT, FEATURE_SUBGROUP_BALLOT) |
           feature_if(operations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT, FEATURE_SUBGROUP_SHUFFLE);
}

// A mode counts only where it may be set for that width alone.
static Features float_mode(VkShaderFloatControlsIndependence independence, VkBool32 has_f32,
                           Feature f32, VkBool32 has_f64, Feature f64) {
    return feature_if(has_f32 && independence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE, f32) |
           feature_if(has_f64 && independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL, f64);
}

static Features float_controls(const VkPhysicalDeviceVulkan12Properties *v12) {
    return feature_if(v12->shaderSignedZeroInfNanPreserveFloat32, FEATURE_F32_SPECIAL_VALUES) |
           feature_if(v12->shaderSignedZeroInfNanPreserveFloat64, FEATURE_F64_SPECIAL_VALUES) |
           float_mode(v12->denormBehaviorIndependence, v12->shaderDenormPreserveFloat32,
                      FEATURE_F32_SUBNORMALS, v12->shaderDenormPreserveFloat64,
                      FEATURE_F64_SUBNORMALS) |
           float_mode(v12->roundingModeIndependence, v12->shaderRoundingModeRTEFloat32,
                      FEATURE_F32_ROUND_TO_EVEN, v12->shaderRoundingModeRTEFloat64,
                      FEATURE_F64_ROUND_TO_EVEN);
}

Features vulkan_find_features(const Instance *instance, Physical *physical,
                              const VkPhysicalDeviceVulkan11Properties *v11,
                              const VkPhysicalDeviceVulkan12Properties *v12, const Mask *mask) {
    Features features = flagged_features(instance, physical, mask) | subgroup_features(v11) |
                        float_controls(v12) | FEATURE_BIT(FEATURE_TEXEL_LOADS) |
                        FEATURE_BIT(FEATURE_TEXEL_STORES);
    return usable_features(features & ~mask->features);
}

// ---- Enabling them

VkResult vulkan_create_logical(const Instance *instance, const Physical *physical,
                               VkDevice *device) {
    Features features = physical->spirv.features;
    const char *extensions[COUNT_OF(extension_table)];
    uint32_t count = 0;
    for (size_t i = 0; i < COUNT_OF(extension_table); i++)
        if (features & features_of(i))
            extensions[count++] = extension_table[i].name;
    Flags flags;
    chain_flags(&flags, features);
    for (size_t row = 0; row < COUNT_OF(flag_table); row++)
        *flag_at(&flags, row) = (features & FEATURE_BIT(flag_table[row].feature)) != 0;

    float priority = 1;
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = physical->queue_family,
                                     .queueCount = 1,
                                     .pQueuePriorities = &priority};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = &flags.v10,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = count,
                               .ppEnabledExtensionNames = extensions};
    return instance->CreateDevice(physical->handle, &info, NULL, device);
}

// ---- What an engine has enabled

#define SYNONYM(feature, Structure, structure, member)                                             \
    {                                                                                              \
        FEATURE_##feature, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##structure##_FEATURES,               \
            offsetof(VkPhysicalDevice##Structure##Features, member)                                \
    }

// The places outside Flags where Vulkan keeps the same flags.
static const struct {
    Feature feature;
    VkStructureType structure;
    size_t offset;
} synonym_table[] = {
    SYNONYM(ADDRESSES, BufferDeviceAddress, BUFFER_DEVICE_ADDRESS, bufferDeviceAddress),
    SYNONYM(INT8, ShaderFloat16Int8, SHADER_FLOAT16_INT8, shaderInt8),
    SYNONYM(FLOAT16, ShaderFloat16Int8, SHADER_FLOAT16_INT8, shaderFloat16),
    SYNONYM(STORAGE8, 8BitStorage, 8BIT_STORAGE, storageBuffer8BitAccess),
    SYNONYM(STORAGE16, 16BitStorage, 16BIT_STORAGE, storageBuffer16BitAccess),
    SYNONYM(INT64_ATOMICS, ShaderAtomicInt64, SHADER_ATOMIC_INT64, shaderBufferInt64Atomics),
    SYNONYM(SUBGROUP_INT64, ShaderSubgroupExtendedTypes, SHADER_SUBGROUP_EXTENDED_TYPES,
            shaderSubgroupExtendedTypes),
    SYNONYM(MEMORY_MODEL, VulkanMemoryModel, VULKAN_MEMORY_MODEL, vulkanMemoryModel),
    SYNONYM(DEVICE_SCOPE, VulkanMemoryModel, VULKAN_MEMORY_MODEL, vulkanMemoryModelDeviceScope),
    SYNONYM(SUBGROUP_CONTROL, Vulkan13, VULKAN_1_3, subgroupSizeControl),
    SYNONYM(FULL_SUBGROUPS, Vulkan13, VULKAN_1_3, computeFullSubgroups),
};

// Copies one of the engine's structures to the member of Flags that is of its type, if any is.
static void take_flags(Flags *flags, const VkBaseInStructure *given) {
    if (given->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2)
        memcpy(&flags->v10, given, sizeof(flags->v10));
    if (given->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES)
        memcpy(&flags->v11, given, sizeof(flags->v11));
    if (given->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)
        memcpy(&flags->v12, given, sizeof(flags->v12));
    for (size_t i = 0; i < COUNT_OF(extension_table); i++)
        if (given->sType == extension_table[i].structure)
            memcpy((char *)flags + extension_table[i].offset, given, extension_table[i].size);
}

Features vulkan_disabled_features(const VkDeviceCreateInfo *info, uint32_t version) {
    Flags flags = {0};
    Features enabled = 0;
    if (info->pEnabledFeatures)
        flags.v10.features = *info->pEnabledFeatures;
    for (const VkBaseInStructure *link = info->pNext; link; link = link->pNext) {
        take_flags(&flags, link);
        for (size_t i = 0; i < COUNT_OF(synonym_table); i++)
            if (link->sType == synonym_table[i].structure &&
                *(const VkBool32 *)((const char *)link + synonym_table[i].offset))
                enabled |= FEATURE_BIT(synonym_table[i].feature);
    }
    Features disabled = 0;
    for (size_t row = 0; row < COUNT_OF(flag_table); row++)
        disabled |= feature_if(!*flag_at(&flags, row), flag_table[row].feature) & ~enabled;

    // A flag means nothing without its extension, unless the version has taken that in.
    Features unnamed = 0;
    for (size_t i = 0; i < COUNT_OF(extension_table); i++)
        unnamed |= features_of(i);
    if (version >= VK_API_VERSION_1_3)
        unnamed &= ~features_named("VK_EXT_subgroup_size_control");
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++)
        unnamed &= ~features_named(info->ppEnabledExtensionNames[i]);
    return disabled | unnamed;
}
