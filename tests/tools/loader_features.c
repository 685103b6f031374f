// Names the features of a compute shader, from the driver's structures and not from the product's.

#include <stdio.h>
#include <string.h>

#include "loader.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define STRUCTURE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

// clang-format off
#define V10(name) {#name, STRUCTURE(FEATURES_2), offsetof(VkPhysicalDeviceFeatures2, features.name)}
#define V11(name) {#name, STRUCTURE(VULKAN_1_1_FEATURES), offsetof(VkPhysicalDeviceVulkan11Features, name)}
#define V12(name) {#name, STRUCTURE(VULKAN_1_2_FEATURES), offsetof(VkPhysicalDeviceVulkan12Features, name)}
#define P12(name) {#name, STRUCTURE(VULKAN_1_2_PROPERTIES), offsetof(VkPhysicalDeviceVulkan12Properties, name)}
#define ATOMIC(name) {#name, STRUCTURE(SHADER_ATOMIC_FLOAT_FEATURES_EXT), offsetof(VkPhysicalDeviceShaderAtomicFloatFeaturesEXT, name)}
#define SIZES(name) {#name, STRUCTURE(SUBGROUP_SIZE_CONTROL_FEATURES), offsetof(VkPhysicalDeviceSubgroupSizeControlFeatures, name)}
#define BF16(name) {#name, STRUCTURE(SHADER_BFLOAT16_FEATURES_KHR), offsetof(VkPhysicalDeviceShaderBfloat16FeaturesKHR, name)}
#define MATRIX(name) {#name, STRUCTURE(COOPERATIVE_MATRIX_FEATURES_KHR), offsetof(VkPhysicalDeviceCooperativeMatrixFeaturesKHR, name)}
#define MATRIX2(name) {#name, STRUCTURE(COOPERATIVE_MATRIX_2_FEATURES_NV), offsetof(VkPhysicalDeviceCooperativeMatrix2FeaturesNV, name)}

static const struct {
    const char *name;
    VkStructureType structure;
    size_t offset;
} flags[] = {
    V10(robustBufferAccess), V10(shaderInt16), V10(shaderInt64), V10(shaderFloat64),
    V10(shaderStorageBufferArrayDynamicIndexing), V10(shaderStorageImageExtendedFormats),
    V10(shaderStorageImageReadWithoutFormat), V10(shaderStorageImageWriteWithoutFormat),
    V11(storageBuffer16BitAccess), V11(uniformAndStorageBuffer16BitAccess),
    V11(storagePushConstant16), V11(variablePointersStorageBuffer),
    V12(bufferDeviceAddress), V12(shaderInt8), V12(shaderFloat16), V12(shaderBufferInt64Atomics),
    V12(storageBuffer8BitAccess), V12(uniformAndStorageBuffer8BitAccess), V12(storagePushConstant8),
    V12(shaderSubgroupExtendedTypes), V12(vulkanMemoryModel), V12(runtimeDescriptorArray),
    V12(shaderStorageBufferArrayNonUniformIndexing), V12(vulkanMemoryModelDeviceScope),
    ATOMIC(shaderBufferFloat32Atomics), ATOMIC(shaderBufferFloat32AtomicAdd),
    ATOMIC(shaderBufferFloat64Atomics), ATOMIC(shaderBufferFloat64AtomicAdd),
    SIZES(subgroupSizeControl), SIZES(computeFullSubgroups), BF16(shaderBFloat16Type),
    BF16(shaderBFloat16CooperativeMatrix), MATRIX(cooperativeMatrix),
    MATRIX2(cooperativeMatrixWorkgroupScope), MATRIX2(cooperativeMatrixFlexibleDimensions),
    P12(shaderSignedZeroInfNanPreserveFloat16), P12(shaderSignedZeroInfNanPreserveFloat32),
    P12(shaderSignedZeroInfNanPreserveFloat64), P12(shaderDenormPreserveFloat16),
    P12(shaderDenormPreserveFloat32), P12(shaderDenormPreserveFloat64),
    P12(shaderRoundingModeRTEFloat16), P12(shaderRoundingModeRTEFloat32),
    P12(shaderRoundingModeRTEFloat64),
};
// clang-format on

static void add(Names *names, const char *name) {
    size_t used = strlen(names->text);
    (void)snprintf(names->text + used, sizeof(names->text) - used, " %s", name);
}

static void add_chain(Names *names, const void *chain) {
    for (const VkBaseInStructure *link = chain; link; link = link->pNext)
        for (size_t i = 0; i < COUNT_OF(flags); i++)
            if (flags[i].structure == link->sType &&
                *(const VkBool32 *)((const char *)link + flags[i].offset))
                add(names, flags[i].name);
}

static Names property_names(VkPhysicalDevice physical) {
    VkPhysicalDeviceVulkan12Properties v12 = {.sType = STRUCTURE(VULKAN_1_2_PROPERTIES)};
    VkPhysicalDeviceVulkan11Properties v11 = {.sType = STRUCTURE(VULKAN_1_1_PROPERTIES),
                                              .pNext = &v12};
    VkPhysicalDeviceProperties2 all = {.sType = STRUCTURE(PROPERTIES_2), .pNext = &v11};
    REAL(GetPhysicalDeviceProperties2)(physical, &all);
    Names names = {0};
    (void)snprintf(names.text, sizeof(names.text), " subgroupSize=%u", v11.subgroupSize);
    add_chain(&names, &all);
    if (v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_BASIC_BIT)
        add(&names, "subgroupBasic");
    if (v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT)
        add(&names, "subgroupArithmetic");
    if (v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_BALLOT_BIT)
        add(&names, "subgroupBallot");
    if (v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT)
        add(&names, "subgroupShuffle");
    return names;
}

Names driver_names(VkPhysicalDevice physical) {
    VkPhysicalDeviceVulkan12Properties v12 = {.sType = STRUCTURE(VULKAN_1_2_PROPERTIES)};
    VkPhysicalDeviceProperties2 all = {.sType = STRUCTURE(PROPERTIES_2), .pNext = &v12};
    REAL(GetPhysicalDeviceProperties2)(physical, &all);
    Names names = {0};
    add(&names, all.properties.deviceName);
    add(&names, v12.driverInfo);
    return names;
}

// Puts a structure at the head of a chain if the device lists its extension, since a layer that is
// older than the extension would complain of it.
static void link_if_listed(VkPhysicalDevice physical, const char *extension, void **head,
                           void *link) {
    VkExtensionProperties listed[512];
    uint32_t count = COUNT_OF(listed);
    REAL(EnumerateDeviceExtensionProperties)(physical, NULL, &count, listed);
    while (count > 0 && strcmp(listed[count - 1].extensionName, extension) != 0)
        count--;
    if (count > 0) {
        memcpy((char *)link + offsetof(VkBaseOutStructure, pNext), (void *)head, sizeof(*head));
        *head = link;
    }
}

Names offered_names(VkPhysicalDevice physical) {
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomics = {
        .sType = STRUCTURE(SHADER_ATOMIC_FLOAT_FEATURES_EXT)};
    VkPhysicalDeviceVulkan12Features v12 = {.sType = STRUCTURE(VULKAN_1_2_FEATURES),
                                            .pNext = &atomics};
    VkPhysicalDeviceVulkan11Features v11 = {.sType = STRUCTURE(VULKAN_1_1_FEATURES), .pNext = &v12};
    VkPhysicalDeviceFeatures2 all = {.sType = STRUCTURE(FEATURES_2), .pNext = &v11};
    VkPhysicalDeviceSubgroupSizeControlFeatures sizes = {
        .sType = STRUCTURE(SUBGROUP_SIZE_CONTROL_FEATURES)};
    VkPhysicalDeviceShaderBfloat16FeaturesKHR bf16 = {.sType =
                                                          STRUCTURE(SHADER_BFLOAT16_FEATURES_KHR)};
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
        .sType = STRUCTURE(COOPERATIVE_MATRIX_FEATURES_KHR)};
    VkPhysicalDeviceCooperativeMatrix2FeaturesNV matrices2 = {
        .sType = STRUCTURE(COOPERATIVE_MATRIX_2_FEATURES_NV)};
    link_if_listed(physical, "VK_EXT_subgroup_size_control", &all.pNext, &sizes);
    link_if_listed(physical, "VK_KHR_shader_bfloat16", &all.pNext, &bf16);
    link_if_listed(physical, "VK_KHR_cooperative_matrix", &all.pNext, &matrices);
    link_if_listed(physical, "VK_NV_cooperative_matrix2", &all.pNext, &matrices2);
    REAL(GetPhysicalDeviceFeatures2)(physical, &all);
    Names names = property_names(physical);
    add_chain(&names, &all);
    return names;
}

Names enabled_names(VkPhysicalDevice physical, const VkDeviceCreateInfo *info) {
    Names names = property_names(physical);
    add_chain(&names, info->pNext);
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++)
        add(&names, info->ppEnabledExtensionNames[i]);
    return names;
}
