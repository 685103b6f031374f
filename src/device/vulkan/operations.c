// Turns copies, fills and dispatches into Vulkan's commands. A script keeps them, so that it can do
// that again in an engine's command buffer, where nothing is allocated and nothing can fail.

#include <string.h>

#include "device/vulkan/gpu.h"

static void bind(const Gpu *gpu, VkCommandBuffer commands, const Operation *operation) {
    const TaskPipeline *pipeline = operation->pipeline;
    VkPipelineLayout layout = pipeline->layout.handle;
    gpu->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
    if (operation->set)
        gpu->CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1,
                                   &operation->set, 0, NULL);
    gpu->CmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, pipeline->entry->pushed,
                          operation->arguments);
}

// Overwrites the arguments whose inputs have changed since the script was made.
static void renew_inputs(const Gpu *gpu, VkCommandBuffer commands, const Operation *operation) {
    const TaskPipeline *pipeline = operation->pipeline;
    const EntryPoint *entry = pipeline->entry;
    for (const Slot *slot = entry->slots.items; slot < entry->slots.items + entry->slots.count;
         slot++) {
        if (slot->kind != SLOT_INPUT)
            continue;
        char bytes[sizeof(Bits)];
        uint32_t size = type_size(slot->type);
        store_bits(slot->type, bytes, operation->inputs[slot->index]);
        if (!memcmp(bytes, operation->arguments + slot->offset, size))
            continue;
        if (slot->offset < entry->pushed) {
            gpu->CmdPushConstants(commands, pipeline->layout.handle, VK_SHADER_STAGE_COMPUTE_BIT,
                                  slot->offset, size, bytes);
            continue;
        }
        gpu->CmdUpdateBuffer(commands, operation->target, operation->spill_offset + slot->offset,
                             size, bytes);
        vulkan_record_barrier(gpu, commands, BARRIER_BETWEEN);
    }
}

static void emit(const Gpu *gpu, VkCommandBuffer commands, const Operation *operation,
                 bool is_repeated) {
    switch (operation->kind) {
    case OPERATION_COPY:
        gpu->CmdCopyBuffer(commands, operation->source, operation->target, operation->count,
                           operation->regions);
        break;
    case OPERATION_FILL:
        gpu->CmdFillBuffer(commands, operation->target, operation->regions->dstOffset,
                           operation->regions->size, 0);
        break;
    case OPERATION_DISPATCH:
        bind(gpu, commands, operation);
        if (is_repeated)
            renew_inputs(gpu, commands, operation);
        gpu->CmdDispatch(commands, operation->count, 1, 1);
        break;
    }
}

typedef struct Addition {
    Sequence *script;
    Operation operation;
} Addition;

static void add_to_script(void *data) {
    Addition *addition = data;
    Arena *arena = &addition->script->arena;
    Operation *operation = &addition->operation;
    if (operation->kind == OPERATION_DISPATCH)
        operation->arguments =
            arena_copy(arena, operation->arguments, operation->pipeline->entry->size);
    else
        operation->regions =
            arena_copy(arena, operation->regions, operation->count * sizeof(VkBufferCopy));
    PUSH(arena, &addition->script->operations, *operation);
}

aj_status vulkan_record(Gpu *gpu, const Batch *batch, const Operation *operation) {
    if (gpu->sequence && gpu->sequence->is_script)
        return guard(gpu->device.environment, add_to_script,
                     &(Addition){gpu->sequence, *operation});
    emit(gpu, batch->commands, operation, false);
    return AJ_OK;
}

void vulkan_record_script(const Gpu *gpu, const Sequence *script, VkCommandBuffer commands) {
    for (uint32_t i = 0; i < script->operations.count; i++) {
        vulkan_record_barrier(gpu, commands, i ? BARRIER_BETWEEN : BARRIER_FROM_ENGINE);
        emit(gpu, commands, &script->operations.items[i], true);
    }
    vulkan_record_barrier(gpu, commands, BARRIER_TO_ENGINE);
}
