// A device that an engine has lent: what it must have, and what more it can do.

#include <stdio.h>

#include "device/vulkan/gpu.h"

// ---- Opening

static const char *missing_member(const aj_vulkan_device *lent) {
    return !lent->get_instance_proc_addr ? "get_instance_proc_addr"
           : !lent->instance             ? "instance"
           : !lent->physical_device      ? "physical_device"
           : !lent->device               ? "device"
           : !lent->create_info          ? "create_info"
           : !lent->queue                ? "queue"
                                         : NULL;
}

static bool has_queue_of(const VkDeviceCreateInfo *info, uint32_t family) {
    for (uint32_t i = 0; i < info->queueCreateInfoCount; i++)
        if (info->pQueueCreateInfos[i].queueFamilyIndex == family)
            return true;
    return false;
}

static aj_status check_members(Environment *environment, const aj_vulkan_device *lent) {
    if (missing_member(lent))
        return report(environment, AJ_ERROR_USAGE, NULL, "the Vulkan device's '%s' is missing",
                      missing_member(lent));
    if (lent->flags & ~(unsigned)AJ_VULKAN_NO_ADDRESSES)
        return report(environment, AJ_ERROR_USAGE, NULL,
                      "the Vulkan device's flags, 0x%x, are not all of aj_vulkan_flag",
                      lent->flags);
    if (lent->create_info->sType != VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO)
        return report(environment, AJ_ERROR_USAGE, NULL,
                      "the Vulkan device's 'create_info' is no VkDeviceCreateInfo");
    if (!has_queue_of(lent->create_info, lent->queue_family))
        return report(environment, AJ_ERROR_USAGE, NULL,
                      "the Vulkan device was created with no queue of family %u",
                      lent->queue_family);
    if (lent->api_version < VK_API_VERSION_1_2)
        return report(environment, AJ_ERROR_DEVICE, NULL,
                      "Adjoin needs Vulkan 1.2, and the instance's api_version is %u.%u",
                      VK_API_VERSION_MAJOR(lent->api_version),
                      VK_API_VERSION_MINOR(lent->api_version));
    return AJ_OK;
}

// What the engine has not enabled is hidden, as by a mask.
aj_status vulkan_describe_lent(Gpu *gpu, Mask mask) {
    Environment *environment = gpu->device.environment;
    const aj_vulkan_device *lent = &gpu->lent;
    Instance *instance = &gpu->instance;
    aj_status status = check_members(environment, lent);
    if (status != AJ_OK)
        return status;
    instance->GetInstanceProcAddr = lent->get_instance_proc_addr;
    instance->handle = lent->instance;
    instance->version = lent->api_version;
    const char *missing = vulkan_load_instance(instance);
    if (missing)
        return report(environment, AJ_ERROR_DEVICE, NULL,
                      "the engine's instance has no %s; it must ask for Vulkan 1.2", missing);

    VkPhysicalDeviceProperties properties;
    instance->GetPhysicalDeviceProperties(lent->physical_device, &properties);
    Features disabled =
        vulkan_disabled_features(lent->create_info, MIN(properties.apiVersion, lent->api_version));
    if (!(disabled & FEATURE_BIT(FEATURE_MEMORY_MODEL)) &&
        disabled & FEATURE_BIT(FEATURE_DEVICE_SCOPE))
        return report(environment, AJ_ERROR_DEVICE, NULL,
                      "the engine's device has vulkanMemoryModel, so its atomics need "
                      "vulkanMemoryModelDeviceScope; enable both or neither");
    mask.features |= disabled;
    if (lent->flags & AJ_VULKAN_NO_ADDRESSES)
        mask.features |= FEATURE_BIT(FEATURE_ADDRESSES);
    gpu->physical = vulkan_describe_physical(instance, lent->physical_device, &mask);
    (void)snprintf(gpu->device.name, sizeof(gpu->device.name), "vulkan");
    if (!vulkan_take_queue_family(instance, &gpu->physical, lent->queue_family))
        return report(environment, AJ_ERROR_DEVICE, NULL, "queue family %u of %s cannot compute",
                      lent->queue_family, properties.deviceName);
    return AJ_OK;
}

// ---- The table

static aj_status lend(Device *device, const aj_vulkan_buffer *buffer, Type type, size_t size,
                      Buffer *lent) {
    return OWNED(device, vulkan_lend((Gpu *)device, buffer, type, size, lent));
}

static aj_status borrow(Device *device, uint64_t address, size_t size, Memory **memory) {
    return OWNED(device, vulkan_borrow((Gpu *)device, address, size, memory));
}

static aj_status locate(Device *device, Buffer start, size_t size, aj_vulkan_buffer *buffer) {
    return OWNED(device, vulkan_locate((Gpu *)device, start, size, buffer));
}

static aj_status allocate_visible(Device *device, size_t size, Memory **memory) {
    return OWNED(device, vulkan_allocate_visible((Gpu *)device, size, memory));
}

static aj_status make_script(Device *device, const Command *commands, size_t count,
                             Sequence **script) {
    return OWNED(device, vulkan_make_sequence((Gpu *)device, commands, count, true, script));
}

static void record_script(Device *device, const Sequence *script, VkCommandBuffer target) {
    vulkan_record_script((Gpu *)device, script, target);
}

const EngineKind vulkan_engine = {
    .lend = lend,
    .borrow = borrow,
    .locate = locate,
    .allocate_visible = allocate_visible,
    .make_script = make_script,
    .record_script = record_script,
};
