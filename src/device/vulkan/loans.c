// An engine's buffers as our memory, and the reverse.
//
// The runtime tells by addresses whether borrowed arrays overlap, and a VkBuffer may have none. So
// each buffer is given a range of made-up ones. A span over it begins at a multiple of
// SPAN_ALIGNMENT, as ours do, though nothing touches its bytes before the array's.

#include <inttypes.h>
#include <stdlib.h>

#include "device/vulkan/gpu.h"

#define BUFFER_RANGE ((uint64_t)1 << 40)

#define USAGE(name)                                                                                \
    { VK_BUFFER_USAGE_##name##_BIT, "VK_BUFFER_USAGE_" #name "_BIT" }

// A tape copies even what is only read, and may put it back.
static const struct {
    VkBufferUsageFlags bit;
    const char *name;
} needed_usages[] = {USAGE(STORAGE_BUFFER), USAGE(TRANSFER_SRC), USAGE(TRANSFER_DST)};

static bool has_addresses(const Gpu *gpu) { return !spirv_addresses_lack(&gpu->physical.spirv); }

// A narrow element is reached through the word around it.
static uint64_t whole_words(uint64_t size) { return (size + 3) / 4 * 4; }

static Block *find_block(Block *list, VkBuffer buffer) {
    while (list && list->buffer != buffer)
        list = list->next;
    return list;
}

static aj_status check_usage(Gpu *gpu, const aj_vulkan_buffer *given) {
    Environment *environment = gpu->device.environment;
    if (!given || !given->buffer)
        return report(environment, AJ_ERROR_ARGUMENT, NULL, "the VkBuffer is missing");
    if (find_block(gpu->blocks, given->buffer))
        return report(environment, AJ_ERROR_ARGUMENT, NULL,
                      "the VkBuffer is this context's own; take a view of the array that it holds");
    for (size_t i = 0; i < COUNT_OF(needed_usages); i++)
        if (!(given->usage & needed_usages[i].bit))
            return report(environment, AJ_ERROR_ARGUMENT, NULL, "the VkBuffer's usage lacks %s",
                          needed_usages[i].name);
    if (has_addresses(gpu) && !(given->usage & VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT))
        return report(environment, AJ_ERROR_ARGUMENT, NULL,
                      "the VkBuffer's usage lacks VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT; add "
                      "that, or open the device with AJ_VULKAN_NO_ADDRESSES");
    return AJ_OK;
}

// Vulkan tells only how much memory a buffer needs, which may be more than its size.
static aj_status check_range(Gpu *gpu, const aj_vulkan_buffer *given, Type type, size_t size) {
    Environment *environment = gpu->device.environment;
    VkMemoryRequirements needs;
    gpu->GetBufferMemoryRequirements(gpu->handle, given->buffer, &needs);
    uint64_t most = MIN(needs.size, BUFFER_RANGE - SPAN_ALIGNMENT);
    if (given->size == VK_WHOLE_SIZE)
        return report(environment, AJ_ERROR_ARGUMENT, NULL,
                      "a VkBuffer cannot be asked for its size; give it, and not VK_WHOLE_SIZE");
    if (given->offset > most || given->size > most - given->offset)
        return report(environment, AJ_ERROR_ARGUMENT, NULL,
                      "%" PRIu64 " bytes at offset %" PRIu64
                      " reach outside the VkBuffer, which has at most %" PRIu64,
                      given->size, given->offset, most);
    if (given->offset % type_size(type))
        return report(environment, AJ_ERROR_ARGUMENT, NULL,
                      "the offset %" PRIu64 " is not aligned for %s", given->offset,
                      type_name(type));
    uint64_t needed = size ? whole_words(given->offset + size) - given->offset : 0;
    if (needed > given->size)
        return report(environment, AJ_ERROR_ARGUMENT, NULL,
                      "the array takes %" PRIu64 " bytes of the VkBuffer%s, but was lent %" PRIu64,
                      needed, needed > size ? ", to the end of its last 32-bit word" : "",
                      given->size);
    return AJ_OK;
}

// It takes the lowest range that is free. Its origin is aligned as its real address is.
static void link_block(Gpu *gpu, Block *block) {
    uint64_t range = 1;
    Block **link = &gpu->lent_buffers;
    for (; *link && (*link)->origin / BUFFER_RANGE == range; link = &(*link)->next)
        range++;
    block->origin = range * BUFFER_RANGE + block->address % SPAN_ALIGNMENT;
    block->next = *link;
    *link = block;
}

// An empty span still gets a descriptor, of one word.
static aj_status add_span(Gpu *gpu, Block *block, uint64_t offset, size_t size, Memory **memory) {
    Span *span = heap_allocate(gpu->device.environment, sizeof(Span));
    if (!span)
        return AJ_ERROR_MEMORY;
    *span = (Span){.memory = {.size = size, .address = block->origin + offset},
                   .block = block,
                   .offset = offset,
                   .length = whole_words(MAX(size, 1))};
    block->loans++;
    *memory = &span->memory;
    return AJ_OK;
}

static void drop_if_unused(Gpu *gpu, Block *block) {
    if (block->loans)
        return;
    Block **link = &gpu->lent_buffers;
    while (*link != block)
        link = &(*link)->next;
    *link = block->next;
    free(block);
}

static Block *add_block(Gpu *gpu, const aj_vulkan_buffer *given) {
    Block *block = heap_allocate(gpu->device.environment, sizeof(Block));
    if (!block)
        return NULL;
    *block = (Block){.buffer = given->buffer, .usage = given->usage};
    VkBufferDeviceAddressInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                      .buffer = given->buffer};
    block->address = has_addresses(gpu) ? gpu->GetBufferDeviceAddress(gpu->handle, &info) : 0;
    link_block(gpu, block);
    return block;
}

aj_status vulkan_lend(Gpu *gpu, const aj_vulkan_buffer *buffer, Type type, size_t size,
                      Buffer *lent) {
    enum {
        TEXELS = VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT
    };
    aj_status status = check_usage(gpu, buffer);
    if (status != AJ_OK || (status = check_range(gpu, buffer, type, size)) != AJ_OK ||
        (status = vulkan_open_staging(gpu)) != AJ_OK)
        return status;
    Block *block = find_block(gpu->lent_buffers, buffer->buffer);
    if (!block && !(block = add_block(gpu, buffer)))
        return AJ_ERROR_MEMORY;
    uint64_t offset = size ? buffer->offset : 0;
    lent->offset = offset % SPAN_ALIGNMENT;
    if (block->address % type_size(type))
        status = report(gpu->device.environment, AJ_ERROR_ARGUMENT, NULL,
                        "the VkBuffer's address is not aligned for %s", type_name(type));
    else
        status = add_span(gpu, block, offset - lent->offset, lent->offset + size, &lent->memory);
    if (status == AJ_OK) {
        lent->memory->lacks_texels = !size || (buffer->usage & TEXELS) != TEXELS;
        ((Span *)lent->memory)->is_loan = true;
    }
    drop_if_unused(gpu, block);
    return status;
}

aj_status vulkan_borrow(Gpu *gpu, uint64_t address, size_t size, Memory **memory) {
    Block *block = gpu->lent_buffers;
    while (block->origin / BUFFER_RANGE != address / BUFFER_RANGE)
        block = block->next;
    return add_span(gpu, block, address - block->origin, size, memory);
}

// The engine may destroy its buffer next, which no command of ours may then name.
void vulkan_return_loan(Gpu *gpu, Span *span) {
    Block *block = span->block;
    if (span->is_loan)
        vulkan_settle(gpu);
    free(span);
    block->loans--;
    drop_if_unused(gpu, block);
}

aj_status vulkan_locate(Gpu *gpu, Buffer start, size_t size, aj_vulkan_buffer *buffer) {
    Place place = vulkan_place(start);
    if (size > place.room)
        return report(gpu->device.environment, AJ_ERROR_DEVICE, NULL,
                      "the array lies in several VkBuffers, since maxMemoryAllocationSize is "
                      "%" PRIu64,
                      gpu->physical.limits[LIMIT_ALLOCATION]);
    VkBufferUsageFlags usage = ((const Span *)start.memory)->block->usage;
    *buffer = (aj_vulkan_buffer){place.buffer, place.offset, size, usage};
    return AJ_OK;
}
