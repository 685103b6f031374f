// What a build without Vulkan has in place of each source whose path says "vulkan" or "spirv".
// Every name of those that other code uses, or that adjoin.h declares, is defined here to refuse.

#include "device/device.h"
#include "runtime/aot/platform.h"

static const char left_out[] =
    "this build of Adjoin leaves out Vulkan; install Khronos's headers (on Debian, libvulkan-dev "
    "and spirv-headers) and build it again";

static void list_devices(Arena *arena, DeviceList *list) {
    PUSH(arena, list, (aj_device_info){.name = "vulkan", .description = left_out});
}

static aj_status open_device(Environment *environment, DeviceOptions options, Device **device) {
    (void)options;
    (void)device;
    return report(environment, AJ_ERROR_DEVICE, NULL, "vulkan is not available: %s", left_out);
}

const DeviceKind vulkan_device = {.name = "vulkan", .list = list_devices, .open = open_device};

Platform spirv_platform(Arena *arena, const char *features) {
    (void)features;
    fail(arena->environment, AJ_ERROR_DEVICE, NULL, "the target 'spirv' is not available: %s",
         left_out);
}

void spirv_allow_wide_types(Platform *platform) { (void)platform; }
