// Device-local memory. A driver allocates slowly, and may allow only 4,096 allocations, so arrays
// are spans of shared blocks, found by first fit. An array too large to share gets a block of its
// own, and one too large for any block is a chain of equal pieces. Some empty blocks are kept,
// since a loop tends to ask again for what it has just released.

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "device/vulkan/gpu.h"

enum {
    BLOCK_SIZE = 32 << 20,
    RESERVE_FRACTION = 16, // of the device's memory may lie in empty blocks
};

// ---- Blocks

// Vulkan lists the plainest memory types first. Returns UINT32_MAX if none will do.
static uint32_t find_memory_type(const Gpu *gpu, uint32_t allowed, VkMemoryPropertyFlags wanted) {
    const VkPhysicalDeviceMemoryProperties *memory = &gpu->physical.memory;
    for (uint32_t i = 0; i < memory->memoryTypeCount; i++)
        if ((allowed >> i & 1) && (memory->memoryTypes[i].propertyFlags & wanted) == wanted)
            return i;
    return UINT32_MAX;
}

// Every buffer can have device-local memory, and can have memory that is coherent with the host.
static uint32_t choose_memory_type(const Gpu *gpu, uint32_t allowed, bool is_staging) {
    if (!is_staging)
        return find_memory_type(gpu, allowed, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    VkMemoryPropertyFlags coherent =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    uint32_t cached = find_memory_type(gpu, allowed, coherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    return cached != UINT32_MAX ? cached : find_memory_type(gpu, allowed, coherent);
}

static void close_block(Gpu *gpu, Block *block) {
    gpu->DestroyBuffer(gpu->handle, block->buffer, NULL);
    gpu->FreeMemory(gpu->handle, block->memory, NULL);
    block->buffer = VK_NULL_HANDLE;
    block->memory = VK_NULL_HANDLE;
}

static bool is_addressed(const Gpu *gpu, bool is_staging) {
    return !is_staging && !spirv_addresses_lack(&gpu->physical.spirv);
}

static VkResult bind_new_memory(Gpu *gpu, Block *block, bool is_staging) {
    VkMemoryRequirements needs;
    gpu->GetBufferMemoryRequirements(gpu->handle, block->buffer, &needs);
    VkMemoryAllocateFlagsInfo addressed = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                 .pNext = is_addressed(gpu, is_staging) ? &addressed : NULL,
                                 .allocationSize = needs.size,
                                 .memoryTypeIndex =
                                     choose_memory_type(gpu, needs.memoryTypeBits, is_staging)};
    VkDeviceMemory memory = VK_NULL_HANDLE;
    VkResult result = gpu->AllocateMemory(gpu->handle, &info, NULL, &memory);
    if (result != VK_SUCCESS)
        return result;
    block->memory = memory;
    return gpu->BindBufferMemory(gpu->handle, block->buffer, memory, 0);
}

static VkResult open_block(Gpu *gpu, Block *block, uint64_t size, bool is_staging) {
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = size,
                               .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    if (!is_staging)
        info.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                      VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT |
                      VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT;
    if (!is_staging && gpu->device.engine) // which may draw from what it is shown
        info.usage |= VK_BUFFER_USAGE_VERTEX_BUFFER_BIT | VK_BUFFER_USAGE_INDEX_BUFFER_BIT |
                      VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT;
    if (is_addressed(gpu, is_staging))
        info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    VkBuffer buffer = VK_NULL_HANDLE;
    VkResult result = gpu->CreateBuffer(gpu->handle, &info, NULL, &buffer);
    if (result != VK_SUCCESS)
        return result;
    *block = (Block){.buffer = buffer, .size = size, .usage = info.usage};
    result = bind_new_memory(gpu, block, is_staging);
    if (result != VK_SUCCESS)
        close_block(gpu, block);
    else if (is_addressed(gpu, is_staging))
        block->address = gpu->GetBufferDeviceAddress(
            gpu->handle,
            &(VkBufferDeviceAddressInfo){.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                         .buffer = buffer});
    return result;
}

static void remove_block(Gpu *gpu, Block **link) {
    Block *block = *link;
    *link = block->next;
    gpu->block_bytes -= block->size;
    close_block(gpu, block);
    while (block->holes) {
        Span *hole = block->holes;
        block->holes = hole->next_hole;
        free(hole);
    }
    free(block);
}

static void remove_empty_blocks(Gpu *gpu, uint64_t reserve) {
    for (Block **link = &gpu->blocks; *link;) {
        Block *block = *link;
        bool is_empty = block->holes && block->holes->length == block->size;
        if (is_empty && block->size <= reserve) {
            reserve -= block->size;
        } else if (is_empty && block->last_batch <= gpu->queue.completed) {
            remove_block(gpu, link);
            continue;
        }
        link = &block->next;
    }
}

void vulkan_trim_memory(Gpu *gpu) {
    remove_empty_blocks(gpu, gpu->device.memory_size / RESERVE_FRACTION);
}

// A driver may promise more than its heap holds and fail later, in the middle of a batch.
static VkResult open_block_within_heap(Gpu *gpu, Block *block, uint64_t size) {
    if (gpu->block_bytes + size > gpu->device.memory_size)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    return open_block(gpu, block, size, false);
}

static aj_status report_no_room(Gpu *gpu, uint64_t size) {
    return report(gpu->device.environment, AJ_ERROR_MEMORY, NULL,
                  "%s is out of memory for %" PRIu64 " bytes; Adjoin holds %" PRIu64
                  " of its %" PRIu64 " bytes",
                  gpu->device.name, size, gpu->block_bytes, gpu->device.memory_size);
}

// When memory is short, gives back all that can be given back, and asks for no more than needed.
static aj_status open_block_for(Gpu *gpu, Block *block, uint64_t length) {
    uint64_t ample = MAX(length, MIN(BLOCK_SIZE, gpu->physical.piece_size));
    if (open_block_within_heap(gpu, block, ample) == VK_SUCCESS)
        return AJ_OK;
    aj_status status = vulkan_drain(gpu);
    if (status != AJ_OK)
        return status;
    remove_empty_blocks(gpu, 0);
    VkResult result = open_block_within_heap(gpu, block, ample);
    if (result != VK_SUCCESS && length < ample)
        result = open_block_within_heap(gpu, block, length);
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY)
        return report_no_room(gpu, length);
    return vulkan_check(gpu, result, "allocate memory");
}

static VkResult open_mapped_block(Gpu *gpu, Block *block, uint64_t size, char **mapped) {
    void *bytes = NULL;
    VkResult result = open_block(gpu, block, size, true);
    if (result == VK_SUCCESS)
        result = gpu->MapMemory(gpu->handle, block->memory, 0, VK_WHOLE_SIZE, 0, &bytes);
    if (result == VK_SUCCESS)
        *mapped = bytes;
    else
        close_block(gpu, block);
    return result;
}

aj_status vulkan_open_staging(Gpu *gpu) {
    if (gpu->staging_bytes)
        return AJ_OK;
    uint64_t size = (uint64_t)BATCH_COUNT * BATCH_STAGING;
    return vulkan_check(gpu, open_mapped_block(gpu, &gpu->staging, size, &gpu->staging_bytes),
                        "create its staging buffer");
}

// The new block comes first in the list.
static aj_status add_block(Gpu *gpu, uint64_t length) {
    Block *block = heap_allocate(gpu->device.environment, sizeof(Block));
    Span *hole = block ? heap_allocate(gpu->device.environment, sizeof(Span)) : NULL;
    aj_status status = hole ? vulkan_open_staging(gpu) : AJ_ERROR_MEMORY;
    if (status == AJ_OK)
        status = open_block_for(gpu, block, length);
    if (status != AJ_OK) {
        free(hole);
        free(block);
        return status;
    }
    *hole = (Span){.block = block, .length = block->size};
    block->holes = hole;
    block->next = gpu->blocks;
    gpu->blocks = block;
    gpu->block_bytes += block->size;
    return AJ_OK;
}

void vulkan_measure_memory(Gpu *gpu) {
    const Physical *physical = &gpu->physical;
    uint32_t heap =
        physical->memory.memoryTypes[choose_memory_type(gpu, UINT32_MAX, false)].heapIndex;
    Device *device = &gpu->device;
    device->memory_size = physical->memory.memoryHeaps[heap].size;
    device->largest_allocation = device->memory_size;
    device->largest_window = spirv_addresses_lack(&physical->spirv)
                                 ? MIN(physical->limits[LIMIT_RANGE], physical->piece_size)
                                 : physical->limits[LIMIT_ALLOCATION] - SPAN_ALIGNMENT;
}

void vulkan_close_memory(Gpu *gpu) {
    vulkan_release(gpu, gpu->spill);
    while (gpu->blocks)
        remove_block(gpu, &gpu->blocks);
    close_block(gpu, &gpu->staging);
}

// ---- Spans

// The link to a hole of at least this length, or NULL.
static Span **find_hole(const Gpu *gpu, uint64_t length) {
    for (Block *block = gpu->blocks; block; block = block->next) {
        // A small array in a large block could hold on to all of it.
        if (block->size > BLOCK_SIZE && length < block->size - block->size / 4)
            continue;
        for (Span **link = &block->holes; *link; link = &(*link)->next_hole)
            if ((*link)->length >= length)
                return link;
    }
    return NULL;
}

static void cut_from_hole(Span **link, Span *span) {
    Span *hole = *link;
    span->block = hole->block;
    span->offset = hole->offset;
    hole->offset += span->length;
    hole->length -= span->length;
    if (hole->length == 0) {
        *link = hole->next_hole;
        free(hole);
    }
}

static aj_status add_piece(Gpu *gpu, uint64_t length, Span **piece) {
    Span *span = heap_allocate(gpu->device.environment, sizeof(Span));
    if (!span)
        return AJ_ERROR_MEMORY;
    span->length = length;
    Span **hole = find_hole(gpu, length);
    aj_status status = hole ? AJ_OK : add_block(gpu, length);
    if (status != AJ_OK) {
        free(span);
        return status;
    }
    cut_from_hole(hole ? hole : &gpu->blocks->holes, span);
    *piece = span;
    return AJ_OK;
}

aj_status vulkan_allocate(Gpu *gpu, size_t size, Memory **memory) {
    if (size > gpu->device.largest_allocation)
        return report(gpu->device.environment, AJ_ERROR_MEMORY, NULL,
                      "%s is out of memory for %zu bytes; its largest allocation is its whole "
                      "heap, of %" PRIu64 " bytes",
                      gpu->device.name, size, gpu->device.largest_allocation);
    uint64_t length = span_length(size);
    // A driver may need a little more than the size of the buffer.
    uint64_t most =
        length < gpu->physical.limits[LIMIT_ALLOCATION] ? length : gpu->physical.piece_size;
    Span *first = NULL;
    aj_status status = add_piece(gpu, most, &first);
    Span *last = first;
    for (uint64_t done = most; done < length && status == AJ_OK; done += most) {
        status = add_piece(gpu, MIN(length - done, most), &last->next_piece);
        last = last->next_piece;
    }
    if (status == AJ_OK) {
        first->memory.size = size;
        status = vulkan_validated(gpu, vulkan_zero(gpu, (Buffer){&first->memory, 0}, length));
    }
    if (status == AJ_OK)
        *memory = &first->memory;
    else
        vulkan_release(gpu, (Memory *)first);
    return status;
}

// Memory that the host sees has a block to itself, which is in no list.
typedef struct Visible {
    Span span;
    Block block;
} Visible;

aj_status vulkan_allocate_visible(Gpu *gpu, size_t size, Memory **memory) {
    Visible *visible = heap_allocate(gpu->device.environment, sizeof(Visible));
    if (!visible)
        return AJ_ERROR_MEMORY;
    Span *span = &visible->span;
    *span = (Span){.memory.size = size, .block = &visible->block, .length = span_length(size)};
    VkResult result = open_mapped_block(gpu, span->block, span->length, &span->memory.host);
    if (result != VK_SUCCESS) {
        free(visible);
        return vulkan_check(gpu, result, "create a buffer that the host sees");
    }
    memset(span->memory.host, 0, size);
    *memory = &span->memory;
    return AJ_OK;
}

static void merge_with_next(Span *hole) {
    Span *next = hole->next_hole;
    if (next && hole->offset + hole->length == next->offset) {
        hole->length += next->length;
        hole->next_hole = next->next_hole;
        free(next);
    }
}

// The span itself becomes the hole, so releasing cannot fail.
static void release_piece(Gpu *gpu, Span *span) {
    Block *block = span->block;
    Span *before = NULL;
    Span **link = &block->holes;
    for (; *link && (*link)->offset < span->offset; link = &before->next_hole)
        before = *link;
    span->next_hole = *link;
    *link = span;
    merge_with_next(span);
    if (before)
        merge_with_next(before);
    block->last_batch = vulkan_last_batch(gpu);
    if (block->holes->length == block->size)
        vulkan_trim_memory(gpu);
}

static void release_visible(Gpu *gpu, Visible *visible) {
    vulkan_settle(gpu);
    close_block(gpu, &visible->block);
    free(visible);
}

void vulkan_release(Gpu *gpu, Memory *memory) {
    if (gpu->sequence && memory) {
        vulkan_keep_for_sequence(gpu->sequence, memory);
        return;
    }
    for (Span *span = (Span *)memory, *next = NULL; span; span = next) {
        next = span->next_piece;
        if (span->block->loans)
            vulkan_return_loan(gpu, span);
        else if (span->memory.host)
            release_visible(gpu, (Visible *)span);
        else
            release_piece(gpu, span);
    }
}

Place vulkan_place(Buffer buffer) {
    const Span *span = (const Span *)buffer.memory;
    for (; buffer.offset >= span->length && span->next_piece; span = span->next_piece)
        buffer.offset -= span->length;
    uint64_t offset = span->offset + buffer.offset;
    return (Place){span->block->buffer, offset, span->block->address + offset,
                   span->length - buffer.offset};
}
