// Commands are recorded into batches, since a submission costs more than many small dispatches.
// While the device runs up to three batches, the host records a fourth.
//
// If a batch cannot be ended, submitted or waited for, some work that the caller was promised
// is lost. From then on every command fails.
//
// On an engine's queue, each batch is ordered against all that the engine submits before and after.

#include <string.h>

#include "device/vulkan/gpu.h"

static Batch *batch_after(Queue *queue, uint64_t number) {
    return &queue->ring[number % BATCH_COUNT];
}

static aj_status check_queue(Gpu *gpu, VkResult result) {
    if (gpu->queue.failure == VK_SUCCESS)
        gpu->queue.failure = result;
    if (gpu->queue.failure == VK_ERROR_OUT_OF_HOST_MEMORY ||
        gpu->queue.failure == VK_ERROR_OUT_OF_DEVICE_MEMORY)
        return report(gpu->device.environment, AJ_ERROR_MEMORY, NULL,
                      "%s had too little memory to run its queue, and was lost along with its "
                      "arrays; open it again in a new context",
                      gpu->device.name);
    return vulkan_check(gpu, gpu->queue.failure, "run its queue");
}

// A batch is made at its first use, so that a device that only compiles needs no queue.
static VkResult create_batch(Gpu *gpu, Batch *batch) {
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
                                    .queueFamilyIndex = gpu->physical.queue_family};
    VkCommandPool pool_handle = VK_NULL_HANDLE;
    VkResult result = gpu->CreateCommandPool(gpu->handle, &pool, NULL, &pool_handle);
    if (result != VK_SUCCESS)
        return result;
    VkCommandBufferAllocateInfo commands = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = pool_handle,
                                            .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                            .commandBufferCount = 1};
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VkFence fence_handle = VK_NULL_HANDLE;
    result = gpu->AllocateCommandBuffers(gpu->handle, &commands, &batch->commands);
    if (result == VK_SUCCESS)
        result = gpu->CreateFence(gpu->handle, &fence, NULL, &fence_handle);
    if (result != VK_SUCCESS) {
        gpu->DestroyCommandPool(gpu->handle, pool_handle, NULL);
        return result;
    }
    batch->pool = pool_handle;
    batch->fence = fence_handle;
    if (!gpu->queue.handle)
        gpu->GetDeviceQueue(gpu->handle, gpu->physical.queue_family, 0, &gpu->queue.handle);
    return VK_SUCCESS;
}

static void lock_queue(const Gpu *gpu, bool lock) {
    if (gpu->lent.lock_queue)
        gpu->lent.lock_queue(gpu->lent.user, lock);
}

// Fences need no lock and wait for none of an engine's later work. But that of a batch which could
// not be submitted is never signalled.
static void wait_for_queue(Gpu *gpu) {
    Queue *queue = &gpu->queue;
    VkResult result = queue->failure;
    for (uint64_t i = queue->completed; i < queue->submitted && result == VK_SUCCESS; i++)
        result =
            gpu->WaitForFences(gpu->handle, 1, &batch_after(queue, i)->fence, VK_TRUE, UINT64_MAX);
    if (result == VK_SUCCESS || !queue->handle)
        return;
    lock_queue(gpu, true);
    gpu->QueueWaitIdle(queue->handle);
    lock_queue(gpu, false);
}

// Commands that were never submitted are dropped: nothing can read what they would have written.
void vulkan_close_queue(Gpu *gpu) {
    wait_for_queue(gpu);
    for (size_t i = 0; i < BATCH_COUNT; i++) {
        vulkan_release_descriptors(gpu, &gpu->queue.ring[i]);
        gpu->DestroyDescriptorPool(gpu->handle, gpu->queue.ring[i].descriptors, NULL);
        gpu->DestroyFence(gpu->handle, gpu->queue.ring[i].fence, NULL);
        gpu->DestroyCommandPool(gpu->handle, gpu->queue.ring[i].pool, NULL);
    }
    gpu->queue.completed = UINT64_MAX;
}

// Waits for the oldest batch. Vulkan ends the wait if the device is lost.
static aj_status complete_batch(Gpu *gpu) {
    Batch *batch = batch_after(&gpu->queue, gpu->queue.completed);
    VkResult result = gpu->WaitForFences(gpu->handle, 1, &batch->fence, VK_TRUE, UINT64_MAX);
    if (result == VK_SUCCESS)
        result = gpu->ResetFences(gpu->handle, 1, &batch->fence);
    if (result != VK_SUCCESS)
        return check_queue(gpu, result);
    if (batch->download.size)
        memcpy(batch->download.target, batch->download.source, batch->download.size);
    batch->download = (Download){0};
    gpu->queue.completed++;
    vulkan_release_descriptors(gpu, batch);
    vulkan_trim_programs(gpu);
    vulkan_trim_memory(gpu);
    return AJ_OK;
}

static aj_status begin_batch(Gpu *gpu, Batch *batch) {
    if (gpu->queue.submitted - gpu->queue.completed == BATCH_COUNT) {
        aj_status status = complete_batch(gpu);
        if (status != AJ_OK)
            return status;
    }
    VkResult result = batch->pool ? VK_SUCCESS : create_batch(gpu, batch);
    if (result != VK_SUCCESS)
        return vulkan_check(gpu, result, "create a command buffer");
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                     .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    result = gpu->ResetCommandPool(gpu->handle, batch->pool, 0);
    if (result == VK_SUCCESS)
        result = gpu->BeginCommandBuffer(batch->commands, &info);
    return vulkan_check(gpu, result, "begin a command buffer");
}

enum {
    OUR_STAGES = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
    OUR_WRITES = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
    OUR_ACCESSES = OUR_WRITES | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT,
};

static const struct {
    VkPipelineStageFlags earlier, later;
    VkAccessFlags writes, accesses;
} barrier_table[] = {
    [BARRIER_BETWEEN] = {OUR_STAGES, OUR_STAGES, OUR_WRITES, OUR_ACCESSES},
    [BARRIER_DOWNLOAD] = {OUR_STAGES, VK_PIPELINE_STAGE_HOST_BIT, OUR_WRITES,
                          VK_ACCESS_HOST_READ_BIT},
    [BARRIER_FROM_ENGINE] = {VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, OUR_STAGES,
                             VK_ACCESS_MEMORY_WRITE_BIT, OUR_ACCESSES},
    [BARRIER_TO_ENGINE] = {OUR_STAGES,
                           VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT,
                           OUR_WRITES, VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT},
};

void vulkan_record_barrier(const Gpu *gpu, VkCommandBuffer commands, Barrier barrier) {
    VkMemoryBarrier memory = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                              .srcAccessMask = barrier_table[barrier].writes,
                              .dstAccessMask = barrier_table[barrier].accesses};
    gpu->CmdPipelineBarrier(commands, barrier_table[barrier].earlier, barrier_table[barrier].later,
                            0, 1, &memory, 0, NULL, 0, NULL);
}

static aj_status extend_ring(Gpu *gpu, Batch **batch) {
    *batch = batch_after(&gpu->queue, gpu->queue.submitted);
    aj_status status = gpu->queue.commands ? AJ_OK : begin_batch(gpu, *batch);
    gpu->queue.commands += status == AJ_OK;
    return status;
}

aj_status vulkan_begin_command(Gpu *gpu, Batch **batch) {
    aj_status status = check_queue(gpu, VK_SUCCESS);
    if (status == AJ_OK)
        status = gpu->sequence ? vulkan_extend_sequence(gpu, batch) : extend_ring(gpu, batch);
    if (status != AJ_OK)
        return status;
    bool follows_engine = gpu->device.engine && !gpu->sequence && gpu->queue.commands == 1;
    vulkan_record_barrier(gpu, (*batch)->commands,
                          follows_engine ? BARRIER_FROM_ENGINE : BARRIER_BETWEEN);
    return AJ_OK;
}

static bool is_idle(Gpu *gpu) {
    Queue *queue = &gpu->queue;
    return queue->completed == queue->submitted ||
           gpu->GetFenceStatus(gpu->handle, batch_after(queue, queue->submitted - 1)->fence) !=
               VK_NOT_READY;
}

aj_status vulkan_end_command(Gpu *gpu, uint64_t iterations) {
    Queue *queue = &gpu->queue;
    if (gpu->sequence)
        return gpu->sequence->commands < BATCH_COMMANDS ? AJ_OK : vulkan_cut_sequence(gpu);
    queue->iterations += iterations;
    bool is_full = queue->commands >= BATCH_COMMANDS || queue->staged == BATCH_STAGING;
    if (is_full || (queue->iterations >= WORTH_SUBMITTING && is_idle(gpu)))
        return vulkan_submit(gpu);
    return AJ_OK;
}

aj_status vulkan_submit(Gpu *gpu) {
    Queue *queue = &gpu->queue;
    if (queue->failure != VK_SUCCESS || queue->commands == 0)
        return check_queue(gpu, VK_SUCCESS);
    Batch *batch = batch_after(queue, queue->submitted);
    if (gpu->device.engine || batch->download.size)
        vulkan_record_barrier(gpu, batch->commands,
                              gpu->device.engine ? BARRIER_TO_ENGINE : BARRIER_DOWNLOAD);
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .commandBufferCount = 1,
                         .pCommandBuffers = &batch->commands};
    VkResult result = gpu->EndCommandBuffer(batch->commands);
    if (result == VK_SUCCESS) {
        lock_queue(gpu, true);
        result = gpu->QueueSubmit(queue->handle, 1, &info, batch->fence);
        lock_queue(gpu, false);
    }
    queue->submitted++;
    queue->commands = 0;
    queue->iterations = 0;
    queue->descriptors = 0;
    queue->staged = 0;
    return check_queue(gpu, result);
}

aj_status vulkan_drain(Gpu *gpu) {
    aj_status status = vulkan_submit(gpu);
    while (status == AJ_OK && gpu->queue.completed < gpu->queue.submitted)
        status = complete_batch(gpu);
    return status;
}

void vulkan_settle(Gpu *gpu) {
    if (gpu->queue.failure != VK_SUCCESS || vulkan_drain(gpu) != AJ_OK)
        wait_for_queue(gpu);
}
