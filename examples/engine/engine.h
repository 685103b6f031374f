// The engine's side: plain Vulkan, with no word of Adjoin. Any failure ends the program.

#pragma once

#include <stdbool.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

// clang-format off
#define ENGINE_FUNCTIONS(X) \
    X(AllocateCommandBuffers) X(AllocateMemory) X(BeginCommandBuffer) X(BindBufferMemory) \
    X(CmdCopyBuffer) X(CmdPipelineBarrier) X(CreateBuffer) X(CreateCommandPool) X(CreateDevice) \
    X(CreateFence) X(DestroyBuffer) X(DestroyCommandPool) X(DestroyDevice) X(DestroyFence) \
    X(DestroyInstance) X(EndCommandBuffer) X(EnumeratePhysicalDevices) X(FreeMemory) \
    X(GetBufferMemoryRequirements) X(GetDeviceQueue) X(GetPhysicalDeviceFeatures2) \
    X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceProperties) \
    X(GetPhysicalDeviceQueueFamilyProperties) X(MapMemory) X(QueueSubmit) X(ResetFences) \
    X(WaitForFences)
// clang-format on

// It must not move, since `create_info` points into it.
typedef struct Engine {
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
#define DECLARE(name) PFN_vk##name name;
    ENGINE_FUNCTIONS(DECLARE)
#undef DECLARE
    VkInstance instance;
    VkPhysicalDevice physical;
    VkPhysicalDeviceFeatures2 features;
    VkPhysicalDeviceVulkan12Features features12;
    VkDeviceQueueCreateInfo queue_info;
    VkDeviceCreateInfo create_info;
    VkDevice device;
    VkQueue queue;
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkFence fence;
} Engine;

typedef struct EngineBuffer {
    VkBuffer handle;
    VkDeviceMemory memory;
    VkBufferUsageFlags usage;
    void *mapped; // or NULL
} EngineBuffer;

// A `bare` device has no feature enabled, and any other nearly all of 1.0 and 1.2 that it offers.
void engine_open(Engine *engine, bool validate, bool bare);
void engine_close(Engine *engine);

// It also gets an address, if the device has those.
EngineBuffer engine_create_buffer(Engine *engine, VkDeviceSize size, VkBufferUsageFlags usage,
                                  bool is_mapped);
void engine_destroy_buffer(Engine *engine, EngineBuffer buffer);

// The commands of a frame go to `commands`, between these. The second submits them and waits.
void engine_begin_frame(Engine *engine);
void engine_end_frame(Engine *engine);
