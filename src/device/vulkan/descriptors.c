// Each dispatch that needs descriptors gets a new set, from a pool that belongs to its batch.

#include <stdlib.h>

#include "device/vulkan/gpu.h"

enum { POOL_DESCRIPTORS = 4 * MOST_DESCRIPTORS };

static const VkDescriptorType descriptor_types[DESCRIPTOR_KINDS] = {
    [DESCRIPTOR_BUFFER] = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
    [DESCRIPTOR_TEXEL_SOURCE] = VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
    [DESCRIPTOR_TEXEL_TARGET] = VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER,
};

void vulkan_create_layout(Gpu *gpu, Arena *scratch, const EntryPoint *entry, Layout *layout) {
    Environment *environment = gpu->device.environment;
    uint32_t count = entry->descriptors.count;
    if (count) {
        VkDescriptorSetLayoutBinding *bindings =
            NEW_ARRAY(scratch, VkDescriptorSetLayoutBinding, count);
        for (uint32_t i = 0; i < count; i++) {
            Descriptor descriptor = entry->descriptors.items[i];
            bindings[i] = (VkDescriptorSetLayoutBinding){descriptor.binding,
                                                         descriptor_types[descriptor.kind], 1,
                                                         VK_SHADER_STAGE_COMPUTE_BIT, NULL};
        }
        VkDescriptorSetLayoutCreateInfo info = {
            .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
            .bindingCount = count,
            .pBindings = bindings};
        VkDescriptorSetLayout set = VK_NULL_HANDLE;
        VkResult result = gpu->CreateDescriptorSetLayout(gpu->handle, &info, NULL, &set);
        require(environment, vulkan_check(gpu, result, "create a descriptor set layout"));
        layout->set = set;
    }
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, gpu->physical.spirv.push_limit};
    VkPipelineLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                       .setLayoutCount = count > 0,
                                       .pSetLayouts = &layout->set,
                                       .pushConstantRangeCount = 1,
                                       .pPushConstantRanges = &range};
    VkPipelineLayout handle = VK_NULL_HANDLE;
    VkResult result = gpu->CreatePipelineLayout(gpu->handle, &info, NULL, &handle);
    require(environment, vulkan_check(gpu, result, "create a pipeline layout"));
    layout->handle = handle;
}

void vulkan_destroy_layout(Gpu *gpu, const Layout *layout) {
    gpu->DestroyPipelineLayout(gpu->handle, layout->handle, NULL);
    gpu->DestroyDescriptorSetLayout(gpu->handle, layout->set, NULL);
}

aj_status vulkan_reserve_descriptors(Gpu *gpu, const EntryPoint *entry) {
    uint32_t count = entry->descriptors.count;
    uint32_t *taken = gpu->sequence ? &gpu->sequence->descriptors : &gpu->queue.descriptors;
    aj_status status = AJ_OK;
    if (*taken + count > POOL_DESCRIPTORS)
        status = gpu->sequence ? vulkan_cut_sequence(gpu) : vulkan_submit(gpu);
    *taken += count;
    return status;
}

static VkResult create_pool(Gpu *gpu, Batch *batch) {
    VkDescriptorPoolSize sizes[DESCRIPTOR_KINDS];
    for (DescriptorKind kind = 0; kind < DESCRIPTOR_KINDS; kind++)
        sizes[kind] = (VkDescriptorPoolSize){descriptor_types[kind], POOL_DESCRIPTORS};
    VkDescriptorPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = BATCH_COMMANDS,
                                       .poolSizeCount = COUNT_OF(sizes),
                                       .pPoolSizes = sizes};
    VkDescriptorPool pool = VK_NULL_HANDLE;
    VkResult result = gpu->CreateDescriptorPool(gpu->handle, &info, NULL, &pool);
    if (result == VK_SUCCESS)
        batch->descriptors = pool;
    return result;
}

static aj_status add_texel_view(Gpu *gpu, Batch *batch, TexelFormat format,
                                const VkDescriptorBufferInfo *range) {
    TexelView *view = heap_allocate(gpu->device.environment, sizeof(TexelView));
    if (!view)
        return AJ_ERROR_MEMORY;
    VkBufferViewCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
                                   .buffer = range->buffer,
                                   .format = vulkan_formats[format],
                                   .offset = range->offset,
                                   .range = range->range};
    VkResult result = gpu->CreateBufferView(gpu->handle, &info, NULL, &view->handle);
    if (result != VK_SUCCESS) {
        free(view);
        return vulkan_check(gpu, result, "create a texel buffer");
    }
    view->next = batch->texel_views;
    batch->texel_views = view;
    return AJ_OK;
}

static aj_status write_descriptor(Gpu *gpu, Batch *batch, VkDescriptorSet set,
                                  Descriptor descriptor) {
    const VkDescriptorBufferInfo *range = &gpu->windows.ranges.items[descriptor.binding];
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .dstSet = set,
                                  .dstBinding = descriptor.binding,
                                  .descriptorCount = 1,
                                  .descriptorType = descriptor_types[descriptor.kind],
                                  .pBufferInfo = range};
    if (descriptor.format) {
        aj_status status = add_texel_view(gpu, batch, descriptor.format, range);
        if (status != AJ_OK)
            return status;
        write.pTexelBufferView = &batch->texel_views->handle;
    }
    gpu->UpdateDescriptorSets(gpu->handle, 1, &write, 0, NULL);
    return AJ_OK;
}

aj_status vulkan_write_descriptors(Gpu *gpu, Batch *batch, const TaskPipeline *pipeline,
                                   VkDescriptorSet *made) {
    const Layout *layout = &pipeline->layout;
    if (!layout->set)
        return AJ_OK;
    VkResult result = batch->descriptors ? VK_SUCCESS : create_pool(gpu, batch);
    VkDescriptorSetAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                        .descriptorPool = batch->descriptors,
                                        .descriptorSetCount = 1,
                                        .pSetLayouts = &layout->set};
    VkDescriptorSet set = VK_NULL_HANDLE;
    if (result == VK_SUCCESS)
        result = gpu->AllocateDescriptorSets(gpu->handle, &info, &set);
    aj_status status = vulkan_check(gpu, result, "allocate descriptors");
    for (uint32_t i = 0; i < pipeline->entry->descriptors.count && status == AJ_OK; i++)
        status = write_descriptor(gpu, batch, set, pipeline->entry->descriptors.items[i]);
    *made = set;
    return status;
}

void vulkan_release_descriptors(Gpu *gpu, Batch *batch) {
    if (batch->descriptors)
        gpu->ResetDescriptorPool(gpu->handle, batch->descriptors, 0);
    while (batch->texel_views) {
        TexelView *view = batch->texel_views;
        batch->texel_views = view->next;
        gpu->DestroyBufferView(gpu->handle, view->handle, NULL);
        free(view);
    }
}
