// A launch is one dispatch, or several where it has more workgroups than the device takes at once.

#include <inttypes.h>

#include "base/os.h"
#include "device/vulkan/gpu.h"

// Vulkan does not say how many workgroups a device runs at once. An entry that strides gets about
// as many as fill the largest, and more only where an invocation would take too many turns.
enum { AMPLE_WORKGROUPS = 2048, MOST_STRIDES = 16 };

typedef struct Launcher {
    Gpu *gpu;
    Program *program;
    const Launch *launch;
    const TaskPipeline *pipeline;
    Dispatch dispatch;
    Place spill;
    bool is_timed;
} Launcher;

// One buffer serves every launch, since each writes its arguments just before it runs.
static void prepare_spill(Launcher *launcher) {
    Gpu *gpu = launcher->gpu;
    const TaskPipeline *pipeline = launcher->pipeline;
    uint32_t size = pipeline->entry->size;
    if (spirv_addresses_lack(&gpu->physical.spirv) && size > gpu->physical.limits[LIMIT_RANGE])
        fail(gpu->device.environment, AJ_ERROR_DEVICE, pipeline->task->location,
             "the arguments here take %u bytes, and maxStorageBufferRange is %" PRIu64, size,
             gpu->physical.limits[LIMIT_RANGE]);
    if (!gpu->spill || gpu->spill->size < size) {
        vulkan_release(gpu, gpu->spill);
        gpu->spill = NULL;
        require(gpu->device.environment, vulkan_allocate(gpu, size, &gpu->spill));
    }
    Place place = vulkan_place((Buffer){gpu->spill, 0});
    if (size > place.room)
        fail(gpu->device.environment, AJ_ERROR_DEVICE, pipeline->task->location,
             "the arguments here take %u bytes, and maxMemoryAllocationSize is %" PRIu64, size,
             gpu->physical.limits[LIMIT_ALLOCATION]);
    launcher->spill = place;
    launcher->dispatch.spill = place.address;
    PUSH(&gpu->windows.arena, &gpu->windows.ranges,
         (VkDescriptorBufferInfo){place.buffer, place.offset, size});
}

static void create_timestamps(Gpu *gpu) {
    VkQueryPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                  .queryCount = 2};
    VkQueryPool pool = VK_NULL_HANDLE;
    VkResult result = gpu->CreateQueryPool(gpu->handle, &info, NULL, &pool);
    require(gpu->device.environment, vulkan_check(gpu, result, "create a query pool"));
    gpu->timestamps = pool;
}

static void prepare(void *data) {
    Launcher *launcher = data;
    Gpu *gpu = launcher->gpu;
    const Launch *launch = launcher->launch;
    gpu->windows.are_bound =
        launcher->program->prebuilt && launcher->program->usual[launch->task].layout.set;
    vulkan_open_windows(gpu, &launcher->program->tasks[launch->task], launch);
    launcher->pipeline = vulkan_find_pipeline(gpu, launcher->program, launch->task);
    launcher->dispatch = (Dispatch){.trips = launch->trips,
                                    .inputs = launch->inputs,
                                    .addresses = gpu->windows.addresses.items,
                                    .origins = gpu->windows.origins.items};
    if (launcher->pipeline->entry->size > launcher->pipeline->entry->pushed)
        prepare_spill(launcher);
    if (launcher->is_timed && gpu->physical.timestamp_bits && !gpu->timestamps)
        create_timestamps(gpu);
}

// Each is written once all earlier commands are complete.
static void record_timestamp(const Launcher *launcher, const Batch *batch, uint32_t query) {
    const Gpu *gpu = launcher->gpu;
    if (!launcher->is_timed || !gpu->timestamps)
        return;
    gpu->CmdResetQueryPool(batch->commands, gpu->timestamps, query, 1);
    gpu->CmdWriteTimestamp(batch->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, gpu->timestamps,
                           query);
}

static uint32_t count_workgroups(const TaskPipeline *pipeline, uint32_t invocations) {
    uint32_t full = (invocations - 1) / pipeline->task->lanes + 1;
    if (!pipeline->entry->strides)
        return full;
    uint32_t strides = MIN((full - 1) / AMPLE_WORKGROUPS + 1, MOST_STRIDES);
    return (full - 1) / strides + 1;
}

static aj_status record_dispatch(const Launcher *launcher) {
    Gpu *gpu = launcher->gpu;
    const TaskPipeline *pipeline = launcher->pipeline;
    const EntryPoint *entry = pipeline->entry;
    uint32_t count = launcher->dispatch.count;
    uint32_t invocations = spirv_pack_arguments(entry, &launcher->dispatch, pipeline->arguments);
    Batch *batch = NULL;
    aj_status status =
        vulkan_write(gpu, (Buffer){gpu->spill, entry->pushed}, pipeline->arguments + entry->pushed,
                     entry->size - entry->pushed);
    if (status == AJ_OK)
        status = vulkan_reserve_descriptors(gpu, entry);
    if (status == AJ_OK)
        status = vulkan_begin_command(gpu, &batch);
    if (status != AJ_OK)
        return status;
    launcher->program->last_batch = vulkan_last_batch(gpu);
    Operation operation = {OPERATION_DISPATCH,
                           count_workgroups(pipeline, invocations),
                           .target = launcher->spill.buffer,
                           .pipeline = pipeline,
                           .arguments = pipeline->arguments,
                           .inputs = launcher->launch->inputs,
                           .spill_offset = launcher->spill.offset};
    status = vulkan_write_descriptors(gpu, batch, pipeline, &operation.set);
    if (status == AJ_OK) {
        record_timestamp(launcher, batch, 0);
        status = vulkan_record(gpu, batch, &operation);
        record_timestamp(launcher, batch, 1);
    }
    aj_status ending = vulkan_end_command(gpu, count);
    return ending != AJ_OK ? ending : status;
}

// A queue that has no clock is timed by the host's.
static aj_status time_dispatch(const Launcher *launcher, double *seconds) {
    Gpu *gpu = launcher->gpu;
    aj_status status = vulkan_drain(gpu);
    double start = os_seconds();
    if (status == AJ_OK)
        status = record_dispatch(launcher);
    if (status == AJ_OK)
        status = vulkan_drain(gpu);
    if (status != AJ_OK || !gpu->timestamps) {
        *seconds += os_seconds() - start;
        return status;
    }
    uint64_t ticks[2] = {0};
    VkResult result = gpu->GetQueryPoolResults(gpu->handle, gpu->timestamps, 0, 2, sizeof(ticks),
                                               ticks, sizeof(ticks[0]),
                                               VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    uint64_t elapsed = (ticks[1] - ticks[0]) & (UINT64_MAX >> (64 - gpu->physical.timestamp_bits));
    *seconds += (double)elapsed * gpu->physical.tick_seconds;
    return vulkan_check(gpu, result, "read its clock");
}

aj_status vulkan_launch(Gpu *gpu, Program *program, const Launch *launch, double *seconds) {
    const Task *task = &program->tasks[launch->task];
    Launcher launcher = {gpu, program, launch, .is_timed = seconds != NULL};
    Dispatch *dispatch = &launcher.dispatch;
    aj_status status = guard(gpu->device.environment, prepare, &launcher);
    uint64_t most_workers =
        MIN(gpu->physical.limits[LIMIT_WORKGROUPS], DISPATCH_LIMIT / task->lanes);
    for (uint64_t done = 0; done < launch->count && status == AJ_OK; done += dispatch->count) {
        dispatch->first = launch->first + done;
        dispatch->count = (uint32_t)MIN(launch->count - done, most_workers * task->lanes);
        dispatch->first_worker = done / task->lanes;
        dispatch->goes_backward = take_turn(&gpu->went_backward, dispatch->count);
        status = seconds ? time_dispatch(&launcher, seconds) : record_dispatch(&launcher);
    }
    return vulkan_close_windows(gpu, task, launch, status);
}
