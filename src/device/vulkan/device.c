// The Vulkan entry in the table of devices: listing, choosing, opening and closing, and the turning
// of the driver's results and the validation layer's messages into errors.
//
// ADJOIN_VULKAN_SHADOW tries the compiler of a driver that cannot run anything. The device that it
// names is hidden, and opens as the shadow of whichever is chosen. Kernels are then lowered for the
// shadow, and compiled by both.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "device/vulkan/gpu.h"

static const char no_device[] =
    "no Vulkan device was found; install your GPU's driver, or mesa-vulkan-drivers";

// ---- Errors

aj_status vulkan_check(Gpu *gpu, VkResult result, const char *action) {
    Environment *environment = gpu->device.environment;
    const char *name = gpu->device.name;
    switch (result) {
    case VK_SUCCESS:
        return AJ_OK;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return report(environment, AJ_ERROR_MEMORY, NULL, "%s has too little memory to %s", name,
                      action);
    case VK_ERROR_DEVICE_LOST:
        gpu->queue.failure = result;
        return report(environment, AJ_ERROR_DEVICE, NULL,
                      "%s was lost, along with its arrays; a kernel may have run for too long, or "
                      "indexed out of bounds without checks",
                      name);
    default:
        return report(environment, AJ_ERROR_DEVICE, NULL, "%s failed to %s (VkResult %d)", name,
                      action, (int)result);
    }
}

aj_status vulkan_validated(Gpu *gpu, aj_status status) {
    char text[sizeof(gpu->instance.complaints.first)];
    if (!vulkan_take_complaint(&gpu->instance, text, sizeof(text)))
        return status;
    return report(gpu->device.environment, AJ_ERROR_DEVICE, NULL, "Vulkan validation: %s", text);
}

static void warn_of_complaint(Gpu *gpu) {
    char text[sizeof(gpu->instance.complaints.first)];
    if (vulkan_take_complaint(&gpu->instance, text, sizeof(text)))
        warn(gpu->device.environment, NULL, "Vulkan validation: %s", text);
}

// ---- Listing and choosing

static Mask read_mask(void) { return vulkan_parse_mask(os_variable("ADJOIN_VULKAN_MASK")); }

// Finds either the devices that are named as shadows, or all the others.
static uint32_t find_physical(const Instance *instance, bool shadows, VkPhysicalDevice *handles) {
    const char *name = os_variable("ADJOIN_VULKAN_SHADOW");
    uint32_t count = vulkan_find_physical(instance, handles);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceProperties properties;
        instance->GetPhysicalDeviceProperties(handles[i], &properties);
        if ((name && strstr(properties.deviceName, name)) == shadows)
            handles[kept++] = handles[i];
    }
    return kept;
}

// The plain instance needs no closing, so the arena may unwind.
static void list_devices(Arena *arena, DeviceList *list) {
    Instance instance = {0};
    VkPhysicalDevice handles[MOST_PHYSICAL_DEVICES];
    Mask mask = read_mask();
    const char *failure = *mask.fault ? arena_format(arena, "%s", mask.fault)
                                      : vulkan_open_instance(&instance, false);
    uint32_t count = failure ? 0 : find_physical(&instance, false, handles);
    if (count == 0)
        PUSH(arena, list,
             (aj_device_info){.name = "vulkan", .description = failure ? failure : no_device});
    for (uint32_t i = 0; i < count; i++) {
        Physical physical = vulkan_describe_physical(&instance, handles[i], &mask);
        if (physical.is_starved)
            require(arena->environment, report_exhaustion(arena->environment));
        aj_device_info info = {.name = arena_format(arena, "vulkan:%u", i),
                               .available = !physical.lack,
                               .is_gpu = physical.is_gpu};
        info.description =
            physical.lack ? arena_format(arena, "%s lacks %s", physical.description, physical.lack)
                          : arena_format(arena, "%s", physical.description);
        PUSH(arena, list, info);
    }
}

// The first of the most preferred usable devices; if none is usable, the first of all. Negative
// if memory ran out.
static int best_index(const Instance *instance, const VkPhysicalDevice *handles, uint32_t count,
                      const Mask *mask) {
    int best = 0;
    uint32_t best_rank = 0;
    for (uint32_t i = 0; i < count; i++) {
        Physical physical = vulkan_describe_physical(instance, handles[i], mask);
        if (physical.is_starved)
            return -1;
        uint32_t rank = physical.lack ? 0 : 1 + physical.preference;
        if (rank > best_rank) {
            best = (int)i;
            best_rank = rank;
        }
    }
    return best;
}

static aj_status choose_physical(Gpu *gpu, Mask mask, int index, bool is_shadow) {
    Device *device = &gpu->device;
    const char *validate = os_variable("ADJOIN_VULKAN_VALIDATE");
    const char *failure =
        vulkan_open_instance(&gpu->instance, validate && strcmp(validate, "0") != 0);
    VkPhysicalDevice handles[MOST_PHYSICAL_DEVICES];
    uint32_t count = failure ? 0 : find_physical(&gpu->instance, is_shadow, handles);
    if (count == 0 && is_shadow && !failure)
        failure = "no Vulkan device has ADJOIN_VULKAN_SHADOW in its name";
    if (count == 0)
        return report(device->environment, AJ_ERROR_DEVICE, NULL, "%s",
                      failure ? failure : no_device);
    if (index < 0)
        index = best_index(&gpu->instance, handles, count, &mask);
    if (index < 0)
        return report_exhaustion(device->environment);
    if ((uint32_t)index >= count)
        return report(device->environment, AJ_ERROR_DEVICE, NULL,
                      "there is no device vulkan:%d; the last is vulkan:%u", index, count - 1);

    gpu->physical = vulkan_describe_physical(&gpu->instance, handles[index], &mask);
    (void)snprintf(device->name, sizeof(device->name), "vulkan:%d", index);
    return AJ_OK;
}

static aj_status describe_device(Gpu *gpu, int index, bool is_shadow) {
    Device *device = &gpu->device;
    Mask mask = read_mask();
    if (*mask.fault)
        return report(device->environment, AJ_ERROR_USAGE, NULL, "%s", mask.fault);
    aj_status status = device->engine ? vulkan_describe_lent(gpu, mask)
                                      : choose_physical(gpu, mask, index, is_shadow);
    if (status != AJ_OK)
        return status;
    if (gpu->physical.is_starved)
        return report_exhaustion(device->environment);
    (void)snprintf(device->description, sizeof(device->description), "%s",
                   gpu->physical.description);
    if (gpu->physical.lack)
        return report(device->environment, AJ_ERROR_DEVICE, NULL, "%s (%s) lacks %s", device->name,
                      device->description, gpu->physical.lack);
    SpirvDevice described = vulkan_describe_spirv(&gpu->physical);
    device->target = spirv_target(&described);
    device->target.cuts_loops_short = gpu->physical.cuts_loops_short;
    device->target.heeds_alignment = true;
    device->target.heeds_size = described.is_gpu;
    gpu->copier.is_wanted = described.is_gpu && !spirv_addresses_lack(&described);
    device->is_gpu = gpu->physical.is_gpu;
    if (!is_shadow) // which may have none
        vulkan_measure_memory(gpu);
    return AJ_OK;
}

// ---- Opening and closing

static aj_status open_logical(Gpu *gpu) {
    VkDevice handle = gpu->lent.device;
    VkResult result =
        handle ? VK_SUCCESS : vulkan_create_logical(&gpu->instance, &gpu->physical, &handle);
    if (result != VK_SUCCESS)
        return vulkan_check(gpu, result, "open");
    gpu->handle = handle;
    gpu->queue.handle = gpu->lent.queue;
    const char *missing = NULL;
#define LOAD(name)                                                                                 \
    gpu->name = (PFN_vk##name)gpu->instance.GetDeviceProcAddr(handle, "vk" #name);                 \
    missing = gpu->name ? missing : "vk" #name;
    DEVICE_FUNCTIONS(LOAD)
#undef LOAD
    if (!missing || !gpu->device.engine)
        return AJ_OK;
    gpu->handle = VK_NULL_HANDLE;
    return report(gpu->device.environment, AJ_ERROR_DEVICE, NULL,
                  "the engine's device has no %s; its instance must ask for Vulkan 1.2", missing);
}

// Also takes a device that was opened only in part.
static void close_device(Device *device) {
    Gpu *gpu = (Gpu *)device;
    if (is_inherited(device))
        return;
    if (gpu->shadow)
        close_device(&gpu->shadow->device);
    warn_of_complaint(gpu);
    if (gpu->handle) {
        vulkan_close_queue(gpu);
        vulkan_close_copier(gpu);
        vulkan_trim_programs(gpu);
        gpu->DestroyQueryPool(gpu->handle, gpu->timestamps, NULL);
        vulkan_close_memory(gpu);
    }
    if (gpu->handle && !device->engine)
        gpu->DestroyDevice(gpu->handle, NULL);
    vulkan_close_instance(&gpu->instance);
    warn_of_complaint(gpu);
    arena_release(&gpu->windows.arena);
    free(gpu);
}

// A device takes its shadow's fallbacks too, but reaches arrays as it was opened to.
static void follow_shadow(Gpu *gpu) {
    SpirvDevice *own = &gpu->physical.spirv;
    Target *target = &gpu->device.target;
    own->features &= gpu->shadow->physical.spirv.features | FEATURE_BIT(FEATURE_ADDRESSES) |
                     FEATURE_BIT(FEATURE_INT64);
    *target = gpu->shadow->device.target;
    target->cuts_loops_short = gpu->physical.cuts_loops_short;
    target->workgroups.most_lanes = MIN(target->workgroups.most_lanes, own->most_lanes);
    target->workgroups.common_bytes = MIN(target->workgroups.common_bytes, own->common_bytes);
    for (MatrixScope scope = 0; scope < MATRIX_SCOPES; scope++)
        if (target->matrices[scope].count)
            target->matrices[scope] = (MatrixForms){.lack = "the device has a shadow"};
}

static aj_status open_gpu(Environment *environment, DeviceOptions options, bool is_shadow,
                          Gpu **opened) {
    Gpu *gpu = heap_allocate(environment, sizeof(Gpu));
    if (!gpu)
        return AJ_ERROR_MEMORY;
    gpu->device = (Device){.kind = &vulkan_device, .environment = environment};
    gpu->device.generation = process_generation();
    gpu->windows.arena.environment = environment;
    if (options.lent) {
        gpu->lent = *options.lent;
        gpu->device.engine = &vulkan_engine;
    }
    aj_status status = describe_device(gpu, options.index, is_shadow);
    if (status == AJ_OK)
        status = vulkan_validated(gpu, open_logical(gpu));
    if (status == AJ_OK && !is_shadow && !options.lent && os_variable("ADJOIN_VULKAN_SHADOW"))
        status = open_gpu(environment, (DeviceOptions){0}, true, &gpu->shadow);
    if (gpu->shadow)
        follow_shadow(gpu);
    if (status == AJ_OK)
        *opened = gpu;
    else
        close_device(&gpu->device);
    return status;
}

static aj_status open_device(Environment *environment, DeviceOptions options, Device **device) {
    Gpu *gpu = NULL;
    aj_status status = open_gpu(environment, options, false, &gpu);
    if (status == AJ_OK)
        *device = &gpu->device;
    return status;
}

// ---- The table. Allocating and compiling hear the layer themselves, to undo what they made.

#define VALIDATED(gpu, call) OWNED(&(gpu)->device, vulkan_validated(gpu, call))

static aj_status allocate(Device *device, size_t size, Memory **memory) {
    return OWNED(device, vulkan_allocate((Gpu *)device, size, memory));
}

static void release(Device *device, Memory *memory) {
    if (!is_inherited(device))
        vulkan_release((Gpu *)device, memory);
}

static aj_status write_memory(Device *device, Buffer target, const void *data, size_t size) {
    Gpu *gpu = (Gpu *)device;
    return VALIDATED(gpu, vulkan_write(gpu, target, data, size));
}

static aj_status read_memory(Device *device, Buffer source, void *data, size_t size) {
    Gpu *gpu = (Gpu *)device;
    return VALIDATED(gpu, vulkan_read(gpu, source, data, size));
}

static aj_status copy_rows(Device *device, Buffer target, Buffer source, const Rows *rows) {
    Gpu *gpu = (Gpu *)device;
    return VALIDATED(gpu, vulkan_copier_serves(gpu, target, &source, rows)
                              ? vulkan_run_copier(gpu, target, &source, rows)
                              : vulkan_copy_rows(gpu, target, source, rows));
}

static aj_status copy(Device *device, Buffer target, Buffer source, size_t size) {
    return size ? copy_rows(device, target, source, &(Rows){size, 1, size, size}) : AJ_OK;
}

static aj_status zero(Device *device, Buffer target, size_t size) {
    Gpu *gpu = (Gpu *)device;
    Rows row = {size, 1, size, size};
    return VALIDATED(gpu, vulkan_copier_serves(gpu, target, NULL, &row)
                              ? vulkan_run_copier(gpu, target, NULL, &row)
                              : vulkan_zero(gpu, target, size));
}

static aj_status compile(Device *device, const Tasks *tasks, Notes *notes, Text *listing,
                         Program **program) {
    Gpu *gpu = (Gpu *)device;
    if (is_inherited(device))
        return refuse_inherited(device);
    if (gpu->shadow) {
        Program *trial = NULL;
        aj_status status = vulkan_compile(gpu->shadow, tasks, NULL, NULL, &trial);
        if (status != AJ_OK)
            return status;
        vulkan_discard(gpu->shadow, trial);
    }
    gpu->copier.may_compile = true;
    return vulkan_compile(gpu, tasks, notes, listing, program);
}

static void discard(Device *device, Program *program) {
    if (!is_inherited(device))
        vulkan_discard((Gpu *)device, program);
}

static aj_status launch_task(Device *device, Program *program, const Launch *launch) {
    Gpu *gpu = (Gpu *)device;
    return VALIDATED(gpu, vulkan_launch(gpu, program, launch, NULL));
}

static aj_status time_launch(Device *device, Program *program, const Launch *launch,
                             double *seconds) {
    Gpu *gpu = (Gpu *)device;
    *seconds = 0;
    return VALIDATED(gpu, vulkan_launch(gpu, program, launch, seconds));
}

static aj_status finish(Device *device) {
    Gpu *gpu = (Gpu *)device;
    return VALIDATED(gpu, vulkan_drain(gpu));
}

static aj_status flush(Device *device) {
    Gpu *gpu = (Gpu *)device;
    return VALIDATED(gpu, vulkan_submit(gpu));
}

static aj_status make_sequence(Device *device, const Command *commands, size_t count,
                               Sequence **sequence, const char **reason) {
    *reason = NULL;
    return OWNED(device, vulkan_make_sequence((Gpu *)device, commands, count, false, sequence));
}

static aj_status run_sequence(Device *device, Sequence *sequence) {
    Gpu *gpu = (Gpu *)device;
    return VALIDATED(gpu, vulkan_run_sequence(gpu, sequence));
}

static void drop_sequence(Device *device, Sequence *sequence) {
    if (!is_inherited(device))
        vulkan_drop_sequence((Gpu *)device, sequence);
}

const DeviceKind vulkan_device = {
    .name = "vulkan",
    .list = list_devices,
    .open = open_device,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .write = write_memory,
    .read = read_memory,
    .copy = copy,
    .copy_rows = copy_rows,
    .zero = zero,
    .compile = compile,
    .load = vulkan_load,
    .discard = discard,
    .launch = launch_task,
    .time_launch = time_launch,
    .finish = finish,
    .make_sequence = make_sequence,
    .run_sequence = run_sequence,
    .drop_sequence = drop_sequence,
    .flush = flush,
};
