// What a device checks of a module that was built without knowing it. These unwind.

#pragma once

#include "device/vulkan/gpu.h"

// Refuses a module that the driver may not be given, and lowers its `most_bytes`. Returns whether
// it has loops.
bool vulkan_admit(const Gpu *gpu, Arena *scratch, Prebuilt *prebuilt, Spirv spirv);

// Refuses Gpu.windows unless each array has the one window that the task's code expects.
void vulkan_check_windows(const Gpu *gpu, const Prebuilt *prebuilt, uint32_t task);
