#include "device/host_memory.h"

#include <stdlib.h>
#include <string.h>

#include "base/os.h"

void host_describe_memory(Device *device) {
    device->shares_host_memory = true;
    device->memory_size = device->largest_allocation = os_memory_size();
}

// Zeroed room on both sides of an allocation. Taichi packs its fields into one block, so programs
// that step a little beyond an array survive there, and here they must not corrupt the heap.
static size_t margin(size_t size) {
#if defined(__SANITIZE_ADDRESS__)
    (void)size;
    return 0;
#else
    enum { ALIGNMENT = 64, LEAST = 256, MOST = 1 << 20 };
    return MIN(LEAST + size / 16 / ALIGNMENT * ALIGNMENT, (size_t)MOST);
#endif
}

typedef struct HostMemory {
    Memory memory;
    size_t lead; // the bytes of its block that come before it
} HostMemory;

// Large blocks all start on a page. A load would then wait for any recent store to the same place
// in another array, since processors compare only the low 12 bits at first.
static size_t stagger(Device *device, size_t size) {
    enum { PAGE = 4096, STEP = 9 * 64 };
    return size < 4 * PAGE || !margin(size) ? 0 : device->allocations++ * STEP % PAGE;
}

aj_status host_allocate(Device *device, size_t size, Memory **memory) {
    HostMemory *made = heap_allocate(device->environment, sizeof(HostMemory));
    if (!made)
        return AJ_ERROR_MEMORY;
    size_t lead = margin(size) + stagger(device, size);
    char *block = os_allocate(device->environment, lead + size + margin(size));
    if (!block) {
        free(made);
        return AJ_ERROR_MEMORY;
    }
    *made = (HostMemory){{.size = size, .host = block + lead}, lead};
    *memory = &made->memory;
    return AJ_OK;
}

void host_release(Device *device, Memory *memory) {
    (void)device;
    size_t lead = memory ? ((HostMemory *)memory)->lead : 0;
    if (memory)
        os_release(memory->host - lead, lead + memory->size + margin(memory->size));
    free(memory);
}

static char *address(Buffer buffer) { return buffer.memory->host + buffer.offset; }

aj_status host_write(Device *device, Buffer target, const void *data, size_t size) {
    (void)device;
    if (size)
        memmove(address(target), data, size);
    return AJ_OK;
}

aj_status host_read(Device *device, Buffer source, void *data, size_t size) {
    (void)device;
    if (size)
        memmove(data, address(source), size);
    return AJ_OK;
}

aj_status host_copy(Device *device, Buffer target, Buffer source, size_t size) {
    return host_write(device, target, address(source), size);
}

void host_copy_part(Buffer target, Buffer source, const Rows *rows, size_t first, size_t count) {
    for (size_t row = count ? first / rows->size : 0, at = first - row * rows->size; count;
         row++, at = 0) {
        size_t size = MIN(rows->size - at, count);
        memcpy(address(target) + row * rows->target_stride + at,
               address(source) + row * rows->source_stride + at, size);
        count -= size;
    }
}

aj_status host_copy_rows(Device *device, Buffer target, Buffer source, const Rows *rows) {
    (void)device;
    host_copy_part(target, source, rows, 0, rows->count * rows->size);
    return AJ_OK;
}

aj_status host_mend_rows(Device *device, Buffer target, Buffer source, const Rows *rows) {
    (void)device;
    for (size_t row = 0; row < rows->count; row++) {
        char *to = address(target) + row * rows->target_stride;
        const char *from = address(source) + row * rows->source_stride;
        if (memcmp(to, from, rows->size) != 0)
            memcpy(to, from, rows->size);
    }
    return AJ_OK;
}

aj_status host_zero(Device *device, Buffer target, size_t size) {
    (void)device;
    if (size)
        memset(address(target), 0, size);
    return AJ_OK;
}

aj_status host_finish(Device *device) {
    (void)device;
    return AJ_OK;
}
