// Copies and zeros by a shader. On a GPU a transfer command costs as much as several dispatches,
// and NVIDIA's driver takes as long again for each of its rows.

#include "device/vulkan/gpu.h"
#include "ir/text.h"

enum { COPYING, ZEROING, COPIER_TASKS };

static const char *const sources[COPIER_TASKS] = {
    [COPYING] = "array @target u32[?]\n"
                "array @source u32[?]\n"
                "scalar $target_stride i32\n"
                "scalar $source_stride i32\n"
                "function (%row:i32, %column:i32) {\n"
                "  %target_row:i32 = mul $target_stride, %row\n"
                "  %source_row:i32 = mul $source_stride, %row\n"
                "  %to:i32 = add %target_row, %column\n"
                "  %from:i32 = add %source_row, %column\n"
                "  %word:u32 = load @source, %from\n"
                "  store @target, %to, %word\n"
                "}\n",
    [ZEROING] = "array @target u32[?]\n"
                "function (%column:i32) {\n"
                "  store @target, %column, 0:u32\n"
                "}\n",
};

static void make_copier(void *data) {
    Gpu *gpu = data;
    Arena *arena = &gpu->copier.arena;
    arena_release(arena);
    arena->environment = gpu->device.environment;
    Tasks tasks = {0};
    for (uint32_t i = 0; i < COPIER_TASKS; i++) {
        PUSH(arena, &tasks,
             (Task){.body = parse_ir(arena, sources[i]), .lanes = gpu->physical.spirv.lanes});
        task_list_inputs(&LAST(tasks));
    }
    require(arena->environment, vulkan_compile(gpu, &tasks, NULL, NULL, &gpu->copier.program));
}

void vulkan_close_copier(Gpu *gpu) {
    vulkan_discard(gpu, gpu->copier.program);
    arena_release(&gpu->copier.arena);
}

static bool is_in_reach(Buffer buffer, const Rows *rows, size_t stride) {
    size_t size = (rows->count - 1) * stride + rows->size;
    return (buffer.offset | stride | rows->size) % sizeof(uint32_t) == 0 && size <= INT32_MAX &&
           buffer.memory->size <= vulkan_place((Buffer){buffer.memory, 0}).room;
}

// An engine's buffers need not allow shaders, and its scripts keep their launches.
bool vulkan_copier_serves(const Gpu *gpu, Buffer target, const Buffer *source, const Rows *rows) {
    return gpu->copier.is_wanted && gpu->copier.may_compile && !gpu->device.engine &&
           !gpu->shadow && rows->size && rows->count &&
           is_in_reach(target, rows, rows->target_stride) &&
           (!source || is_in_reach(*source, rows, rows->source_stride));
}

aj_status vulkan_run_copier(Gpu *gpu, Buffer target, const Buffer *source, const Rows *rows) {
    aj_status status =
        gpu->copier.program ? AJ_OK : guard(gpu->device.environment, make_copier, gpu);
    if (status != AJ_OK)
        return status;
    uint64_t trips[] = {rows->count, rows->size / sizeof(uint32_t)};
    // A lone row has no stride, which could only keep it from having packs.
    size_t strides[] = {rows->count > 1 ? rows->target_stride / sizeof(uint32_t) : 0,
                        rows->count > 1 ? rows->source_stride / sizeof(uint32_t) : 0};
    const Task *task = &gpu->copier.program->tasks[source ? COPYING : ZEROING];
    Bits inputs[2] = {0};
    Buffer buffers[2] = {0};
    for (uint32_t i = 0; i < task->inputs.count; i++)
        inputs[i] = strides[ir_at(task->body, task->inputs.items[i])->index];
    for (uint32_t i = 0; i < task->buffers.count; i++)
        buffers[i] = source && ir_at(task->body, task->buffers.items[i])->index ? *source : target;
    Launch launch = {.task = source ? COPYING : ZEROING,
                     .trips = source ? trips : trips + 1,
                     .count = trips[0] * trips[1],
                     .workers = UINT64_MAX,
                     .inputs = inputs,
                     .buffers = buffers};
    return vulkan_launch(gpu, gpu->copier.program, &launch, NULL);
}
