#include "device/vulkan/prebuilt.h"

#include <inttypes.h>
#include <spirv/unified1/spirv.h>
#include <string.h>

enum { NAME_OPERAND = 3 };

// NULL if the device has the feature. It may lack addresses for want of another.
static const char *lack_of(const Gpu *gpu, const char *name) {
    const SpirvDevice *device = &gpu->physical.spirv;
    for (Feature feature = 0; feature < FEATURE_COUNT; feature++)
        if (!strcmp(name, spirv_feature_name(feature)) && spirv_has(device, feature))
            return NULL;
    return strcmp(name, spirv_feature_name(FEATURE_ADDRESSES)) ? name
                                                               : spirv_addresses_lack(device);
}

// An extension is enabled along with any of its features, and a module lists those too.
static bool has_extension(const Gpu *gpu, const char *name) {
    return !strcmp(name, FLOAT_ATOMICS_EXTENSION) && gpu->physical.spirv.features & FLOAT_ATOMICS;
}

static void check_limit(const Gpu *gpu, const Prebuilt *prebuilt, Limit limit, uint64_t least) {
    if (gpu->physical.limits[limit] < least)
        fail(gpu->device.environment, AJ_ERROR_DEVICE, NULL,
             "'%s' needs %s of at least %" PRIu64 ", and %s has %" PRIu64, prebuilt->name,
             vulkan_limit_name(limit), least, gpu->device.name, gpu->physical.limits[limit]);
}

static void check_needs(const Gpu *gpu, Arena *scratch, const Prebuilt *prebuilt) {
    for (uint32_t i = 0; i < prebuilt->features.count; i++) {
        const char *lack = lack_of(gpu, prebuilt->features.items[i].name);
        if (lack)
            refuse_need(&gpu->device, prebuilt,
                        arena_format(scratch, "the Vulkan feature %s", lack));
    }
    for (uint32_t i = 0; i < prebuilt->extensions.count; i++)
        if (!has_extension(gpu, prebuilt->extensions.items[i].name))
            refuse_need(&gpu->device, prebuilt, prebuilt->extensions.items[i].name);
    for (uint32_t i = 0; i < prebuilt->limits.count; i++) {
        Need need = prebuilt->limits.items[i];
        Limit limit = 0;
        while (limit < LIMIT_COUNT && strcmp(need.name, vulkan_limit_name(limit)) != 0)
            limit++;
        if (limit == LIMIT_COUNT)
            refuse_need(&gpu->device, prebuilt, need.name);
        check_limit(gpu, prebuilt, limit, need.least);
    }
}

// Notes the name of each entry point, and returns whether there is a loop.
static bool scan_module(Arena *scratch, Words words, Map *names) {
    bool has_loops = false;
    for (uint32_t at = HEADER_WORDS, length = 0; at < words.count; at += length) {
        SpvOp op = words.items[at] & SpvOpCodeMask;
        length = words.items[at] >> SpvWordCountShift;
        if (words.items[0] != SpvMagicNumber || !length || length > words.count - at)
            break;
        has_loops |= op == SpvOpLoopMerge;
        if (op == SpvOpEntryPoint && length > NAME_OPERAND) {
            const char *name = (const char *)(words.items + at + NAME_OPERAND);
            map_insert(scratch, names, name, strlen(name));
        }
    }
    return has_loops;
}

bool vulkan_admit(const Gpu *gpu, Arena *scratch, Prebuilt *prebuilt, Spirv spirv) {
    const uint64_t *limits = gpu->physical.limits;
    check_needs(gpu, scratch, prebuilt);
    Map names = {0};
    bool has_loops = scan_module(scratch, spirv.words, &names);
    prebuilt->most_bytes = limits[LIMIT_ALLOCATION] - SPAN_ALIGNMENT;
    for (uint32_t i = 0; i < prebuilt->tasks.count; i++) {
        const EntryPoint *entry = &spirv.entries[i];
        if (!map_find(&names, entry->name, strlen(entry->name)))
            fail(gpu->device.environment, AJ_ERROR_FILE, NULL, NO_ENTRY_POINT, prebuilt->name,
                 entry->name);
        check_limit(gpu, prebuilt, LIMIT_LANES, prebuilt->tasks.items[i].lanes);
        check_limit(gpu, prebuilt, LIMIT_PUSH_BYTES, (entry->pushed + 7ULL) / 8 * 8);
        check_limit(gpu, prebuilt, LIMIT_BUFFERS, entry->descriptors.count);
        if (entry->descriptors.count)
            prebuilt->most_bytes =
                MIN(prebuilt->most_bytes, limits[LIMIT_RANGE] / SPAN_ALIGNMENT * SPAN_ALIGNMENT);
    }
    return has_loops;
}

void vulkan_check_windows(const Gpu *gpu, const Prebuilt *prebuilt, uint32_t task) {
    const Task *running = &prebuilt->tasks.items[task];
    const Windows *windows = &gpu->windows;
    const uint64_t *limits = gpu->physical.limits;
    for (uint32_t i = 0; i < running->buffers.count; i++) {
        bool is_past_range =
            windows->are_bound && windows->ranges.items[i].range > limits[LIMIT_RANGE];
        if (windows->routes.items[i].windows == 1 && !is_past_range)
            continue;
        Limit limit = windows->are_bound && limits[LIMIT_RANGE] < limits[LIMIT_ALLOCATION]
                          ? LIMIT_RANGE
                          : LIMIT_ALLOCATION;
        fail(gpu->device.environment, AJ_ERROR_DEVICE, running->location,
             "'%s' is too large for a built module on %s, whose %s is %" PRIu64 "%s",
             ir_array_of(running->body, running->buffers.items[i])->name, gpu->device.name,
             vulkan_limit_name(limit), limits[limit],
             limit == LIMIT_RANGE ? "; build it with bufferDeviceAddress and shaderInt64" : "");
    }
}
