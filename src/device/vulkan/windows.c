// Lays the windows of a launch (see Route in codegen/spirv/spirv.h) over its arrays.
//
// Arrays share a pool if they need more descriptors than a task may have. If they lie close
// together in one block, that block is the pool. Otherwise they are copied to a pool of their own,
// and those that the task writes are copied back.

#include <inttypes.h>

#include "device/vulkan/gpu.h"

// The part of some memory that windows must reach. It begins where the first window does.
typedef struct Cover {
    Memory *memory;
    uint64_t begin, end;
    uint32_t windows;
} Cover;

static bool has_addresses(const Gpu *gpu) {
    return !gpu->windows.are_bound && !spirv_addresses_lack(&gpu->physical.spirv);
}

// Whether one window can reach so many bytes from this place.
static bool is_within_window(const Gpu *gpu, Buffer start, uint64_t size) {
    return size <= vulkan_place(start).room &&
           (has_addresses(gpu) || size <= gpu->physical.limits[LIMIT_RANGE]);
}

// Descriptors must be aligned, and reach whole words. An engine's buffer has no more padding.
static ByteRange widen(const Memory *memory, ByteRange reach) {
    const Span *span = (const Span *)memory;
    if (reach.begin >= reach.end)
        reach = (ByteRange){0, 0};
    uint64_t end = span_length(reach.end);
    return (ByteRange){reach.begin / SPAN_ALIGNMENT * SPAN_ALIGNMENT,
                       span->block->loans ? MIN(end, span->length) : end};
}

static Cover cover_reach(const Gpu *gpu, Memory *memory, ByteRange reach) {
    reach = widen(memory, reach);
    if (is_within_window(gpu, (Buffer){memory, reach.begin}, reach.end - reach.begin))
        return (Cover){memory, reach.begin, reach.end, 1};
    uint32_t bits = gpu->physical.spirv.window_bits;
    uint64_t first = reach.begin >> bits;
    uint64_t windows = ((reach.end - 1) >> bits) - first + 1;
    return (Cover){memory, first << bits, reach.end, (uint32_t)MIN(windows, INT32_MAX)};
}

static bool is_texels(const Task *task, uint32_t buffer) {
    return ir_is_texel_buffer(task->body, task->buffers.items[buffer]);
}

static uint64_t element_size(const Task *task, uint32_t buffer) {
    Value array = task->buffers.items[buffer];
    return is_texels(task, buffer) ? texel_size(ir_format_of(task->body, array))
                                   : type_size(ir_type(task->body, array));
}

// It has at least one texel, and no more than it needs, since their number is limited.
static Cover cover_texels(const Task *task, const Launch *launch, uint32_t buffer) {
    Memory *memory = launch->buffers[buffer].memory;
    ByteRange reach = launch_reach(launch, buffer);
    if (reach.begin >= reach.end)
        return (Cover){memory, 0, element_size(task, buffer), 1};
    return (Cover){memory, reach.begin - reach.begin % TEXEL_BUFFER_ALIGNMENT, reach.end, 1};
}

static Cover cover_buffer(const Gpu *gpu, const Task *task, const Launch *launch, uint32_t buffer) {
    if (is_texels(task, buffer))
        return cover_texels(task, launch, buffer);
    Memory *memory = launch->buffers[buffer].memory;
    uint64_t length = widen(memory, (ByteRange){0, memory->size}).end;
    if (is_within_window(gpu, (Buffer){memory, 0}, length))
        return (Cover){memory, 0, length, 1};
    return cover_reach(gpu, memory, launch_reach(launch, buffer));
}

static void add_windows(Gpu *gpu, Windows *windows, Cover cover, uint64_t zero) {
    uint64_t size = cover.windows > 1 ? (uint64_t)1 << gpu->physical.spirv.window_bits
                                      : cover.end - cover.begin;
    for (uint64_t start = cover.begin; start < cover.end; start += size) {
        Place place = vulkan_place((Buffer){cover.memory, start});
        uint64_t address = cover.windows > 1 ? place.address - (start - cover.begin)
                                             : place.address + (zero - start);
        PUSH(&windows->arena, &windows->addresses, address);
        PUSH(&windows->arena, &windows->ranges,
             (VkDescriptorBufferInfo){place.buffer, place.offset, MIN(size, cover.end - start)});
    }
}

// ---- Pools

// Returns whether one window of a block reaches every array.
static bool pool_in_place(Gpu *gpu, const Task *task, const Launch *launch, Windows *windows) {
    Place first = vulkan_place((Buffer){launch->buffers[0].memory, 0});
    ByteRange all = {SIZE_MAX, 0};
    for (uint32_t i = 0; i < task->buffers.count; i++) {
        Memory *memory = launch->buffers[i].memory;
        Place place = vulkan_place((Buffer){memory, 0});
        if (place.buffer != first.buffer || place.room < memory->size)
            return false;
        all = (ByteRange){MIN(all.begin, place.offset), MAX(all.end, place.offset + place.room)};
    }
    if (all.end - all.begin > gpu->physical.limits[LIMIT_RANGE])
        return false;
    for (uint32_t i = 0; i < task->buffers.count; i++) {
        Buffer buffer = launch->buffers[i];
        uint64_t zero = vulkan_place((Buffer){buffer.memory, 0}).offset + buffer.offset;
        if (!is_texels(task, i))
            windows->origins.items[i] = (zero - all.begin) / element_size(task, i);
    }
    PUSH(&windows->arena, &windows->ranges,
         (VkDescriptorBufferInfo){first.buffer, all.begin, all.end - all.begin});
    return true;
}

// Gives the arrays of each memory their places in the pool, as far apart as they are now, since
// they may overlap. Returns the pool's size.
static uint64_t pack(const Task *task, const Launch *launch, Windows *windows) {
    uint64_t size = 0;
    for (uint32_t i = 0; i < task->buffers.count; i++) {
        Memory *memory = launch->buffers[i].memory;
        ByteRange all = {SIZE_MAX, 0};
        uint32_t first = i;
        for (uint32_t k = 0; k < task->buffers.count; k++) {
            if (launch->buffers[k].memory != memory)
                continue;
            ByteRange reach = widen(memory, launch_reach(launch, k));
            all = (ByteRange){MIN(all.begin, reach.begin), MAX(all.end, reach.end)};
            first = MIN(first, k);
        }
        uint64_t shift = first == i ? size - all.begin : windows->shifts.items[first];
        PUSH(&windows->arena, &windows->shifts, shift);
        if (!is_texels(task, i))
            windows->origins.items[i] = (launch->buffers[i].offset + shift) / element_size(task, i);
        size += first == i ? span_length(all.end - all.begin) : 0;
    }
    return size;
}

static bool is_written(const Function *body, Value array) {
    for (Value value = 1; value < body->values.count; value++)
        if (op_is(ir_op(body, value), WRITES) && ir_operand(body, value, 0) == array)
            return true;
    return false;
}

static aj_status copy_pool(Gpu *gpu, const Task *task, const Launch *launch, bool back) {
    const Windows *windows = &gpu->windows;
    aj_status status = AJ_OK;
    for (uint32_t i = 0; i < task->buffers.count && status == AJ_OK; i++) {
        ByteRange reach = launch_reach(launch, i);
        Buffer home = {launch->buffers[i].memory, reach.begin};
        Buffer pooled = {windows->pool, reach.begin + windows->shifts.items[i]};
        if (is_texels(task, i))
            continue;
        if (!back)
            status = vulkan_copy(gpu, pooled, home, reach.end - reach.begin);
        else if (is_written(task->body, task->buffers.items[i]))
            status = vulkan_copy(gpu, home, pooled, reach.end - reach.begin);
    }
    return status;
}

static void pool_by_copying(Gpu *gpu, const Task *task, const Launch *launch, Windows *windows) {
    Environment *environment = gpu->device.environment;
    const SpirvDevice *device = &gpu->physical.spirv;
    uint64_t size = pack(task, launch, windows);
    if (size > MAX(gpu->physical.limits[LIMIT_RANGE],
                   (uint64_t)device->most_windows << device->window_bits))
        fail(environment, AJ_ERROR_DEVICE, task->location,
             "the arrays here have %" PRIu64 " bytes, which is more than %s can reach at once: "
             "maxStorageBufferRange is %" PRIu64 ", maxMemoryAllocationSize is %" PRIu64
             ", and maxPerStageDescriptorStorageBuffers is %" PRIu64,
             size, gpu->device.name, gpu->physical.limits[LIMIT_RANGE],
             gpu->physical.limits[LIMIT_ALLOCATION], gpu->physical.limits[LIMIT_BUFFERS]);
    if (size > UINT32_MAX && !spirv_has(device, FEATURE_INT64))
        fail(environment, AJ_ERROR_DEVICE, task->location,
             "this needs the Vulkan feature shaderInt64, which the device lacks, to reach more "
             "than 4 GiB in more arrays than maxPerStageDescriptorStorageBuffers");
    require(environment, vulkan_allocate(gpu, size, &windows->pool));
    add_windows(gpu, windows, cover_reach(gpu, windows->pool, (ByteRange){0, size}), 0);
    require(environment, copy_pool(gpu, task, launch, false));
}

// ---- Launches

void vulkan_open_windows(Gpu *gpu, const Task *task, const Launch *launch) {
    Windows *windows = &gpu->windows;
    windows->routes.count = windows->origins.count = windows->shifts.count = 0;
    windows->addresses.count = windows->ranges.count = 0;
    for (uint32_t i = 0; i < task->buffers.count; i++) {
        Cover cover = cover_buffer(gpu, task, launch, i);
        uint64_t zero = launch->buffers[i].offset;
        PUSH(&windows->arena, &windows->routes, (Route){.windows = cover.windows});
        PUSH(&windows->arena, &windows->origins, (zero - cover.begin) / element_size(task, i));
        add_windows(gpu, windows, cover, zero);
    }
    uint32_t pool_windows = 0;
    if (!windows->are_bound && spirv_must_pool(&gpu->physical.spirv, task, windows->routes.items)) {
        windows->ranges.count = 0;
        if (!pool_in_place(gpu, task, launch, windows))
            pool_by_copying(gpu, task, launch, windows);
        pool_windows = windows->ranges.count;
        for (uint32_t i = 0; i < task->buffers.count; i++)
            if (is_texels(task, i))
                add_windows(gpu, windows, cover_texels(task, launch, i), 0);
    }
    windows->count = spirv_number_windows(task, windows->routes.items, pool_windows);
}

aj_status vulkan_close_windows(Gpu *gpu, const Task *task, const Launch *launch, aj_status status) {
    Windows *windows = &gpu->windows;
    if (windows->pool && status == AJ_OK)
        status = copy_pool(gpu, task, launch, true);
    vulkan_release(gpu, windows->pool);
    windows->pool = NULL;
    return status;
}
