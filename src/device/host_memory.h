// The memory entries of DeviceKind, for devices that work in the host's memory.

#pragma once

#include "device/device.h"

// Fills in what Device says of memory.
void host_describe_memory(Device *device);

aj_status host_allocate(Device *device, size_t size, Memory **memory);
void host_release(Device *device, Memory *memory);
aj_status host_write(Device *device, Buffer target, const void *data, size_t size);
aj_status host_read(Device *device, Buffer source, void *data, size_t size);
aj_status host_copy(Device *device, Buffer target, Buffer source, size_t size);
aj_status host_copy_rows(Device *device, Buffer target, Buffer source, const Rows *rows);
aj_status host_mend_rows(Device *device, Buffer target, Buffer source, const Rows *rows);
aj_status host_zero(Device *device, Buffer target, size_t size);
aj_status host_finish(Device *device);

// Part of host_copy_rows: `count` bytes from `first` on, counting through the rows in order.
void host_copy_part(Buffer target, Buffer source, const Rows *rows, size_t first, size_t count);

// All but copy_rows and zero.
#define HOST_MEMORY_ENTRIES                                                                        \
    .allocate = host_allocate, .release = host_release, .write = host_write, .read = host_read,    \
    .copy = host_copy, .mend_rows = host_mend_rows, .finish = host_finish
