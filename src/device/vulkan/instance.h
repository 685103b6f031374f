// The Vulkan loader, opened at run time, and an instance with or without the validation layer.

#pragma once

#include <stdatomic.h>

#include "base/environment.h"
#include "codegen/spirv/khronos.h"

// All are part of Vulkan 1.2.
// clang-format off
#define INSTANCE_FUNCTIONS(X) \
    X(CreateDevice) X(EnumerateDeviceExtensionProperties) \
    X(EnumeratePhysicalDevices) X(GetDeviceProcAddr) X(GetPhysicalDeviceFeatures2) \
    X(GetPhysicalDeviceFormatProperties) \
    X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceProperties) \
    X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceQueueFamilyProperties)

#define DEVICE_FUNCTIONS(X) \
    X(AllocateCommandBuffers) X(AllocateDescriptorSets) X(AllocateMemory) X(BeginCommandBuffer) \
    X(BindBufferMemory) X(CmdBindDescriptorSets) X(CmdBindPipeline) X(CmdCopyBuffer) \
    X(CmdDispatch) X(CmdFillBuffer) X(CmdPipelineBarrier) X(CmdPushConstants) X(CreateBuffer) \
    X(CreateCommandPool) X(CreateComputePipelines) X(CreateDescriptorPool) \
    X(CreateDescriptorSetLayout) X(CreateFence) X(CreatePipelineLayout) X(CreateShaderModule) \
    X(DestroyBuffer) X(DestroyCommandPool) X(DestroyDescriptorPool) X(DestroyDescriptorSetLayout) \
    X(DestroyDevice) X(DestroyFence) X(DestroyPipeline) X(DestroyPipelineLayout) \
    X(DestroyShaderModule) X(QueueWaitIdle) X(EndCommandBuffer) X(FreeMemory) \
    X(GetBufferDeviceAddress) X(GetBufferMemoryRequirements) X(GetDeviceQueue) X(GetFenceStatus) \
    X(MapMemory) X(QueueSubmit) X(ResetCommandPool) X(ResetDescriptorPool) X(ResetFences) \
    X(UpdateDescriptorSets) X(WaitForFences) \
    X(CmdResetQueryPool) X(CmdWriteTimestamp) X(CreateQueryPool) X(DestroyQueryPool) \
    X(GetQueryPoolResults) X(CreateBufferView) X(DestroyBufferView) X(CmdExecuteCommands) \
    X(CmdUpdateBuffer)
// clang-format on

#define DECLARE_FUNCTION(name) PFN_vk##name name;

// What the validation layer has said since it was last asked. It may speak from any thread.
typedef struct Complaints {
    atomic_bool is_locked;
    uint32_t count;
    char first[4096];
} Complaints;

// It must not move while it is open.
typedef struct Instance {
    VkInstance handle;
    uint32_t version; // the newest that may be used
    bool validates;
    VkDebugUtilsMessengerEXT messenger;
    Complaints complaints;
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
    INSTANCE_FUNCTIONS(DECLARE_FUNCTION)
} Instance;

// Takes an instance of all zeros. Returns NULL, or the reason that it could not be opened.
const char *vulkan_open_instance(Instance *instance, bool validate);

// Finds the functions of `handle`. Returns NULL, or the name of one that is missing.
const char *vulkan_load_instance(Instance *instance);
void vulkan_close_instance(Instance *instance);

// Returns whether the layer has complained. If so, copies out its first message and forgets all.
bool vulkan_take_complaint(Instance *instance, char *text, size_t size);
