// One table says where Vulkan keeps each feature's flag. It is read to learn what a device has and
// written to enable the same, so a module can never rely on a feature that was not enabled.

#include "device/vulkan/physical.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GPU_LANES = 256,
    CPU_LANES = 64, // a CPU runs a workgroup on one thread, and pays for its idle lanes
    MOST_PUSH_BYTES = 256,
    MOST_PIECE_BITS = 31,
    MOST_QUEUE_FAMILIES = 32,
    FIRST_TRUSTED_LAVAPIPE = 26,
};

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

// ---- Features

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
           feature_if(operations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT, FEATURE_SUBGROUP_ARITHMETIC);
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

#define X(id, image, name, encoding, raw, channels) [FORMAT_##id] = VK_FORMAT_##id,
const VkFormat vulkan_formats[FORMAT_COUNT] = {FORMATS(X)};
#undef X

static void find_texel_buffers(const Instance *instance, Physical *physical, const Mask *mask) {
    SpirvDevice *spirv = &physical->spirv;
    spirv->texel_loads.most = (uint32_t)physical->limits[LIMIT_TEXEL_SOURCES];
    spirv->texel_stores.most = (uint32_t)physical->limits[LIMIT_TEXEL_TARGETS];
    spirv->most_texels = (uint32_t)MIN(physical->limits[LIMIT_TEXELS], INT32_MAX);
    for (TexelFormat format = NO_FORMAT + 1; format < FORMAT_COUNT; format++) {
        VkFormatProperties properties = {0};
        if (!(mask->formats & FORMAT_BIT(format)))
            instance->GetPhysicalDeviceFormatProperties(physical->handle, vulkan_formats[format],
                                                        &properties);
        if (properties.bufferFeatures & VK_FORMAT_FEATURE_UNIFORM_TEXEL_BUFFER_BIT)
            spirv->texel_loads.formats |= FORMAT_BIT(format);
        if (properties.bufferFeatures & VK_FORMAT_FEATURE_STORAGE_TEXEL_BUFFER_BIT)
            spirv->texel_stores.formats |= FORMAT_BIT(format);
    }
}

// ---- Describing a device

uint32_t vulkan_find_physical(const Instance *instance, VkPhysicalDevice *handles) {
    uint32_t count = 0;
    if (instance->EnumeratePhysicalDevices(instance->handle, &count, NULL) < 0 || count == 0)
        return 0;
    count = MIN(count, MOST_PHYSICAL_DEVICES);
    return instance->EnumeratePhysicalDevices(instance->handle, &count, handles) < 0 ? 0 : count;
}

static uint32_t preference_for(VkPhysicalDeviceType type) {
    switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
        return 3;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
        return 2;
    case VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU:
        return 1;
    default:
        return 0;
    }
}

// Takes the family if, of the `examined` abilities, it has just that to compute.
static bool take_family(const Instance *instance, Physical *physical, uint32_t family,
                        VkQueueFlags examined) {
    VkQueueFamilyProperties families[MOST_QUEUE_FAMILIES];
    uint32_t count = 0;
    instance->GetPhysicalDeviceQueueFamilyProperties(physical->handle, &count, NULL);
    count = MIN(count, MOST_QUEUE_FAMILIES);
    instance->GetPhysicalDeviceQueueFamilyProperties(physical->handle, &count, families);
    if (family >= count || (families[family].queueFlags & examined) != VK_QUEUE_COMPUTE_BIT)
        return false;
    physical->queue_family = family;
    physical->timestamp_bits = families[family].timestampValidBits;
    return true;
}

bool vulkan_take_queue_family(const Instance *instance, Physical *physical, uint32_t family) {
    return take_family(instance, physical, family, VK_QUEUE_COMPUTE_BIT);
}

// A family without graphics comes first, since a driver is quickest to end long work on the queue
// that draws the screen.
static bool find_compute_queue(const Instance *instance, Physical *physical) {
    static const VkQueueFlags examined[] = {VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT,
                                            VK_QUEUE_COMPUTE_BIT};
    for (size_t choice = 0; choice < COUNT_OF(examined); choice++)
        for (uint32_t family = 0; family < MOST_QUEUE_FAMILIES; family++)
            if (take_family(instance, physical, family, examined[choice]))
                return true;
    return false;
}

static void read_limits(Physical *physical, const VkPhysicalDeviceLimits *v10,
                        uint64_t largest_buffer, const Mask *mask) {
    // Each kind of descriptor gets its share of what a stage may have in all.
    uint32_t share = MIN(v10->maxPerStageResources / 3, MOST_DESCRIPTORS);
    const uint64_t limits[LIMIT_COUNT] = {
        [LIMIT_WORKGROUPS] = v10->maxComputeWorkGroupCount[0],
        [LIMIT_LANES] = MIN(v10->maxComputeWorkGroupInvocations, v10->maxComputeWorkGroupSize[0]),
        [LIMIT_COMMON_BYTES] = v10->maxComputeSharedMemorySize,
        [LIMIT_PUSH_BYTES] = MIN(v10->maxPushConstantsSize, MOST_PUSH_BYTES),
        [LIMIT_RANGE] = MIN(v10->maxStorageBufferRange, INT32_MAX),
        [LIMIT_BUFFERS] = MIN(v10->maxPerStageDescriptorStorageBuffers, share),
        [LIMIT_ALLOCATION] = largest_buffer,
        [LIMIT_TEXELS] = v10->maxTexelBufferElements,
        [LIMIT_TEXEL_SOURCES] = MIN(v10->maxPerStageDescriptorSampledImages, share),
        [LIMIT_TEXEL_TARGETS] = MIN(v10->maxPerStageDescriptorStorageImages, share),
    };
    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        physical->limits[limit] = MIN(limits[limit], mask->limits[limit]);
}

static uint32_t floor_log2(uint64_t number) { return 63 - (uint32_t)__builtin_clzll(number); }

// A window never crosses from one piece to the next, and one binding is kept for arguments.
static void size_windows(Physical *physical) {
    const uint64_t *limits = physical->limits;
    uint32_t bits = MIN(floor_log2(limits[LIMIT_ALLOCATION] - 1), MOST_PIECE_BITS);
    physical->piece_size = (uint64_t)1 << bits;
    physical->spirv.most_windows = (uint32_t)limits[LIMIT_BUFFERS] - 1;
    physical->spirv.window_bits =
        spirv_addresses_lack(&physical->spirv) ? MIN(bits, floor_log2(limits[LIMIT_RANGE])) : bits;
}

static void read_properties(const Instance *instance, Physical *physical, uint32_t version,
                            const Mask *mask) {
    VkPhysicalDeviceVulkan13Properties v13 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES,
        .maxBufferSize = UINT64_MAX};
    VkPhysicalDeviceVulkan12Properties v12 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
        .pNext = version >= VK_API_VERSION_1_3 ? &v13 : NULL};
    VkPhysicalDeviceVulkan11Properties v11 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &v12};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &v11};
    instance->GetPhysicalDeviceProperties2(physical->handle, &all);
    const VkPhysicalDeviceProperties *v10 = &all.properties;
    read_limits(physical, &v10->limits, MIN(v11.maxMemoryAllocationSize, v13.maxBufferSize), mask);

    bool is_lavapipe = v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
    bool is_wide_lavapipe = is_lavapipe && v11.subgroupSize > 8;
    bool is_swiftshader = v12.driverID == VK_DRIVER_ID_GOOGLE_SWIFTSHADER;
    bool is_nvidia = v12.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY;
    uint32_t lanes = physical->is_gpu ? GPU_LANES : CPU_LANES;
    Features features = flagged_features(instance, physical, mask) | subgroup_features(&v11) |
                        float_controls(&v12) | FEATURE_BIT(FEATURE_TEXEL_LOADS) |
                        FEATURE_BIT(FEATURE_TEXEL_STORES);
    physical->spirv =
        (SpirvDevice){.features = usable_features(features & ~mask->features),
                      .most_lanes = (uint32_t)physical->limits[LIMIT_LANES],
                      .common_bytes = (uint32_t)physical->limits[LIMIT_COMMON_BYTES],
                      .subgroup_size = v11.subgroupSize,
                      .lanes = (uint32_t)MIN(lanes, physical->limits[LIMIT_LANES]),
                      .push_limit = (uint32_t)physical->limits[LIMIT_PUSH_BYTES] / 8 * 8,
                      .exact_division = is_lavapipe || is_swiftshader ? FLOATS
                                        : is_nvidia                   ? TYPE_BIT(AJ_F64)
                                                                      : 0,
                      .unmasked_loads = is_lavapipe,
                      .unrolls_slowly = is_lavapipe,
                      .nests_shallowly = is_lavapipe,
                      .breaks_on_masks = is_wide_lavapipe,
                      .breaks_on_runs = is_wide_lavapipe,
                      .rounds_to_plus_zero = is_wide_lavapipe};
    if (spirv_has(&physical->spirv, FEATURE_SUBGROUP_CONTROL) &&
        v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT)
        physical->most_subgroups = v13.maxComputeWorkgroupSubgroups;
    if (is_lavapipe && v11.subgroupSize != 8)
        physical->spirv.matrices[SCOPE_SUBGROUP].lack =
            "lavapipe's cooperative matrices work only in subgroups of 8";
    else
        vulkan_list_matrices(instance, physical);
    size_windows(physical);
    find_texel_buffers(instance, physical, mask);
    physical->cuts_loops_short =
        is_lavapipe && VK_API_VERSION_MAJOR(v10->driverVersion) < FIRST_TRUSTED_LAVAPIPE;
    (void)snprintf(physical->description, sizeof(physical->description), "%.200s, driver %.100s",
                   v10->deviceName, *v12.driverInfo ? v12.driverInfo : v12.driverName);
}

Physical vulkan_describe_physical(const Instance *instance, VkPhysicalDevice handle,
                                  const Mask *mask) {
    VkPhysicalDeviceProperties properties;
    instance->GetPhysicalDeviceProperties(handle, &properties);
    Physical physical = {.handle = handle,
                         .preference = preference_for(properties.deviceType),
                         .tick_seconds = 1e-9 * properties.limits.timestampPeriod,
                         .is_gpu = properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU};
    if (properties.apiVersion < VK_API_VERSION_1_2) {
        (void)snprintf(physical.description, sizeof(physical.description), "%s",
                       properties.deviceName);
        physical.lack = "Vulkan 1.2";
        return physical;
    }
    read_properties(instance, &physical, MIN(properties.apiVersion, instance->version), mask);
    instance->GetPhysicalDeviceMemoryProperties(handle, &physical.memory);
    if (!find_compute_queue(instance, &physical))
        physical.lack = "a compute queue";
    return physical;
}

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
