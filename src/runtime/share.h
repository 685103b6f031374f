// Memory of ours that another library has been given.

#pragma once

#include "runtime/storage.h"

// Opens the default device if need be, and fails unless others can address the device's memory.
aj_status need_addresses(aj_context *context);

// Fails unless an engine has lent the context its device.
aj_status need_engine(aj_context *context);

// The shared storage that holds these bytes, and where. It has no storage if there is none.
Span find_shared(const aj_context *context, uint64_t address, size_t size);
