#include "engine.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LISTED = 16 };

static void need(bool is_true, const char *what) {
    if (is_true)
        return;
    fprintf(stderr, "error: %s\n", what);
    exit(1);
}

#define CALL(name, ...) need(engine->name(__VA_ARGS__) >= VK_SUCCESS, "vk" #name " failed")

static void create_instance(Engine *engine, bool validate) {
    void *loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
    void *entry = loader ? dlsym(loader, "vkGetInstanceProcAddr") : NULL;
    need(entry, "the Vulkan loader was not found");
    memcpy((void *)&engine->GetInstanceProcAddr, (void *)&entry, sizeof entry);

    const char *layer = "VK_LAYER_KHRONOS_validation";
    const char *extension = VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME;
    VkValidationFeatureEnableEXT hazards =
        VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
    VkValidationFeaturesEXT checks = {.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                      .enabledValidationFeatureCount = 1,
                                      .pEnabledValidationFeatures = &hazards};
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pNext = validate ? &checks : NULL,
                                 .pApplicationInfo = &application,
                                 .enabledLayerCount = validate,
                                 .ppEnabledLayerNames = &layer,
                                 .enabledExtensionCount = validate,
                                 .ppEnabledExtensionNames = &extension};
    PFN_vkCreateInstance create =
        (PFN_vkCreateInstance)engine->GetInstanceProcAddr(NULL, "vkCreateInstance");
    need(create(&info, NULL, &engine->instance) == VK_SUCCESS,
         validate ? "no Vulkan driver was found, or no validation layer"
                  : "no Vulkan driver was found");
#define LOAD(name)                                                                                 \
    engine->name = (PFN_vk##name)engine->GetInstanceProcAddr(engine->instance, "vk" #name);
    ENGINE_FUNCTIONS(LOAD)
#undef LOAD
}

// The first discrete GPU, or else the first device; and its first family that computes.
static void choose_device(Engine *engine) {
    VkPhysicalDevice devices[MOST_LISTED];
    uint32_t count = MOST_LISTED;
    CALL(EnumeratePhysicalDevices, engine->instance, &count, devices);
    need(count, "no Vulkan device was found");
    engine->physical = devices[0];
    while (count-- > 0) {
        VkPhysicalDeviceProperties properties;
        engine->GetPhysicalDeviceProperties(devices[count], &properties);
        if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU)
            engine->physical = devices[count];
    }
    VkQueueFamilyProperties families[MOST_LISTED];
    count = MOST_LISTED;
    engine->GetPhysicalDeviceQueueFamilyProperties(engine->physical, &count, families);
    uint32_t family = 0;
    while (family < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT))
        family++;
    need(family < count, "the device cannot compute");
    static const float priority = 1;
    engine->queue_info =
        (VkDeviceQueueCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                  .queueFamilyIndex = family,
                                  .queueCount = 1,
                                  .pQueuePriorities = &priority};
}

void engine_open(Engine *engine, bool validate, bool bare) {
    *engine =
        (Engine){.features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                              .pNext = &engine->features12},
                 .features12 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES},
                 .create_info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                 .pNext = &engine->features,
                                 .queueCreateInfoCount = 1,
                                 .pQueueCreateInfos = &engine->queue_info}};
    create_instance(engine, validate);
    choose_device(engine);
    if (!bare)
        engine->GetPhysicalDeviceFeatures2(engine->physical, &engine->features);
    engine->features.features.robustBufferAccess = VK_FALSE; // some others may not go with it
    CALL(CreateDevice, engine->physical, &engine->create_info, NULL, &engine->device);
    uint32_t family = engine->queue_info.queueFamilyIndex;
    engine->GetDeviceQueue(engine->device, family, 0, &engine->queue);

    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = family};
    CALL(CreateCommandPool, engine->device, &pool, NULL, &engine->pool);
    VkCommandBufferAllocateInfo commands = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = engine->pool,
                                            .commandBufferCount = 1};
    CALL(AllocateCommandBuffers, engine->device, &commands, &engine->commands);
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    CALL(CreateFence, engine->device, &fence, NULL, &engine->fence);
}

void engine_close(Engine *engine) {
    engine->DestroyFence(engine->device, engine->fence, NULL);
    engine->DestroyCommandPool(engine->device, engine->pool, NULL);
    engine->DestroyDevice(engine->device, NULL);
    engine->DestroyInstance(engine->instance, NULL);
}

// Vulkan promises a type for either kind of memory.
static uint32_t choose_memory(const Engine *engine, uint32_t allowed, bool is_mapped) {
    VkMemoryPropertyFlags wanted =
        is_mapped ? VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
                  : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    VkPhysicalDeviceMemoryProperties memory;
    engine->GetPhysicalDeviceMemoryProperties(engine->physical, &memory);
    uint32_t type = 0;
    while (!(allowed >> type & 1) || (memory.memoryTypes[type].propertyFlags & wanted) != wanted)
        type++;
    return type;
}

EngineBuffer engine_create_buffer(Engine *engine, VkDeviceSize size, VkBufferUsageFlags usage,
                                  bool is_mapped) {
    bool has_address = engine->features12.bufferDeviceAddress;
    EngineBuffer buffer = {.usage = usage |
                                    (has_address ? VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT : 0)};
    VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size, .usage = buffer.usage};
    CALL(CreateBuffer, engine->device, &info, NULL, &buffer.handle);
    VkMemoryRequirements needs;
    engine->GetBufferMemoryRequirements(engine->device, buffer.handle, &needs);
    VkMemoryAllocateFlagsInfo addressed = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo allocation = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                       .pNext = has_address ? &addressed : NULL,
                                       .allocationSize = needs.size,
                                       .memoryTypeIndex =
                                           choose_memory(engine, needs.memoryTypeBits, is_mapped)};
    CALL(AllocateMemory, engine->device, &allocation, NULL, &buffer.memory);
    CALL(BindBufferMemory, engine->device, buffer.handle, buffer.memory, 0);
    if (is_mapped)
        CALL(MapMemory, engine->device, buffer.memory, 0, VK_WHOLE_SIZE, 0, &buffer.mapped);
    return buffer;
}

void engine_destroy_buffer(Engine *engine, EngineBuffer buffer) {
    engine->DestroyBuffer(engine->device, buffer.handle, NULL);
    engine->FreeMemory(engine->device, buffer.memory, NULL);
}

void engine_begin_frame(Engine *engine) {
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    CALL(BeginCommandBuffer, engine->commands, &info);
}

void engine_end_frame(Engine *engine) {
    VkMemoryBarrier downloads = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                 .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                                 .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
    engine->CmdPipelineBarrier(engine->commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                               VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &downloads, 0, NULL, 0, NULL);
    CALL(EndCommandBuffer, engine->commands);
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .commandBufferCount = 1,
                         .pCommandBuffers = &engine->commands};
    CALL(QueueSubmit, engine->queue, 1, &info, engine->fence);
    CALL(WaitForFences, engine->device, 1, &engine->fence, VK_TRUE, UINT64_MAX);
    CALL(ResetFences, engine->device, 1, &engine->fence);
}
