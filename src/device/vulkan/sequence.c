// A sequence is a list of batches whose command buffers are secondary, and are never reset.
//
// While one is being made, the queue hands out its batches in place of the ring's, so launches and
// transfers are recorded by the usual code. What that code would write through the staging buffer
// it copies from memory that the sequence keeps, as it keeps all that is released meanwhile.
//
// A script is a sequence that keeps its operations, and not its command buffers.

#include <stdlib.h>

#include "device/vulkan/gpu.h"

static void grow(void *data) {
    Sequence *sequence = data;
    PUSH(&sequence->arena, &sequence->batches, (Batch){0});
    PUSH(&sequence->arena, &sequence->buffers, VK_NULL_HANDLE);
}

static aj_status begin_batch(Gpu *gpu, Sequence *sequence) {
    aj_status status = guard(gpu->device.environment, grow, sequence);
    if (status != AJ_OK)
        return status;
    VkCommandBufferAllocateInfo allocation = {.sType =
                                                  VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                              .commandPool = sequence->pool,
                                              .level = VK_COMMAND_BUFFER_LEVEL_SECONDARY,
                                              .commandBufferCount = 1};
    VkCommandBufferInheritanceInfo inheritance = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                     .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
                                     .pInheritanceInfo = &inheritance};
    VkResult result =
        gpu->AllocateCommandBuffers(gpu->handle, &allocation, &LAST(sequence->buffers));
    LAST(sequence->batches).commands = LAST(sequence->buffers);
    if (result == VK_SUCCESS)
        result = gpu->BeginCommandBuffer(LAST(sequence->buffers), &info);
    return vulkan_check(gpu, result, "create a command buffer");
}

aj_status vulkan_extend_sequence(Gpu *gpu, Batch **batch) {
    Sequence *sequence = gpu->sequence;
    aj_status status = sequence->commands ? AJ_OK : begin_batch(gpu, sequence);
    if (status != AJ_OK)
        return status;
    sequence->commands++;
    *batch = &LAST(sequence->batches);
    return AJ_OK;
}

aj_status vulkan_cut_sequence(Gpu *gpu) {
    Sequence *sequence = gpu->sequence;
    if (!sequence->commands)
        return AJ_OK;
    sequence->commands = sequence->descriptors = 0;
    return vulkan_check(gpu, gpu->EndCommandBuffer(LAST(sequence->buffers)), "record commands");
}

void vulkan_keep_for_sequence(Sequence *sequence, Memory *memory) {
    memory->owner = sequence->kept;
    sequence->kept = memory;
}

aj_status vulkan_write_in_sequence(Gpu *gpu, Buffer target, const void *data, size_t size) {
    Sequence *sequence = gpu->sequence;
    Buffer constant = {0};
    gpu->sequence = NULL;
    aj_status status = vulkan_allocate(gpu, size, &constant.memory);
    if (status == AJ_OK) {
        vulkan_keep_for_sequence(sequence, constant.memory);
        status = vulkan_write(gpu, constant, data, size);
    }
    gpu->sequence = sequence;
    return status ? status : vulkan_copy(gpu, target, constant, size);
}

// Its launches spill their arguments to a buffer of its own, which nothing can replace later.
static aj_status record(Gpu *gpu, Sequence *sequence, const Command *commands, size_t count) {
    Memory *spill = gpu->spill;
    gpu->spill = NULL;
    gpu->sequence = sequence;
    aj_status status = AJ_OK;
    for (size_t i = 0; i < count && status == AJ_OK; i++)
        status = run_command(&gpu->device, gpu->device.kind, &commands[i]);
    if (status == AJ_OK)
        status = vulkan_cut_sequence(gpu);
    vulkan_release(gpu, gpu->spill);
    gpu->sequence = NULL;
    gpu->spill = spill;
    return vulkan_validated(gpu, status);
}

aj_status vulkan_make_sequence(Gpu *gpu, const Command *commands, size_t count, bool is_script,
                               Sequence **made) {
    Environment *environment = gpu->device.environment;
    VkCommandPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = gpu->physical.queue_family};
    VkCommandPool pool = VK_NULL_HANDLE;
    aj_status status = vulkan_check(gpu, gpu->CreateCommandPool(gpu->handle, &info, NULL, &pool),
                                    "create a command buffer");
    if (status != AJ_OK)
        return status;
    Sequence *sequence = heap_allocate(environment, sizeof(Sequence));
    if (!sequence) {
        gpu->DestroyCommandPool(gpu->handle, pool, NULL);
        return AJ_ERROR_MEMORY;
    }
    *sequence = (Sequence){.arena.environment = environment, .pool = pool, .is_script = is_script};
    status = record(gpu, sequence, commands, count);
    if (is_script) {
        gpu->DestroyCommandPool(gpu->handle, pool, NULL);
        sequence->pool = VK_NULL_HANDLE;
    }
    if (status == AJ_OK)
        *made = sequence;
    else
        vulkan_drop_sequence(gpu, sequence);
    return status;
}

// It counts as enough work to start an idle device, since the host saves nothing by waiting.
aj_status vulkan_run_sequence(Gpu *gpu, Sequence *sequence) {
    Batch *batch = NULL;
    aj_status status = vulkan_begin_command(gpu, &batch);
    if (status != AJ_OK)
        return status;
    sequence->last_batch = vulkan_last_batch(gpu);
    if (sequence->buffers.count)
        gpu->CmdExecuteCommands(batch->commands, sequence->buffers.count, sequence->buffers.items);
    return vulkan_end_command(gpu, WORTH_SUBMITTING);
}

// Once this has waited, the programs that it launches may be discarded too.
void vulkan_drop_sequence(Gpu *gpu, Sequence *sequence) {
    if (sequence->last_batch > gpu->queue.completed)
        vulkan_settle(gpu);
    gpu->DestroyCommandPool(gpu->handle, sequence->pool, NULL);
    for (uint32_t i = 0; i < sequence->batches.count; i++) {
        vulkan_release_descriptors(gpu, &sequence->batches.items[i]);
        gpu->DestroyDescriptorPool(gpu->handle, sequence->batches.items[i].descriptors, NULL);
    }
    while (sequence->kept) {
        Memory *memory = sequence->kept;
        sequence->kept = memory->owner;
        vulkan_release(gpu, memory);
    }
    arena_release(&sequence->arena);
    free(sequence);
}
