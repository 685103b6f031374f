// A Vulkan device that is known only by a list of features, and SPIR-V's calling convention as a
// manifest gives it.

#include <stdlib.h>
#include <string.h>

#include "runtime/aot/platform.h"

// What every Vulkan device has, and the most that is of use.
enum {
    LEAST_LANES = 128,
    MOST_LANES = 256,
    LEAST_PUSH_BYTES = 128,
    MOST_PUSH_BYTES = 256,
    LEAST_COMMON_BYTES = 16384
};

static const char lanes_limit[] = "maxComputeWorkGroupInvocations";
static const char common_limit[] = "maxComputeSharedMemorySize";
static const char push_limit[] = "maxPushConstantsSize";
static const char buffers_limit[] = "maxPerStageDescriptorStorageBuffers";

// ---- The module

// Each array has one window, so the two are numbered alike.
static Field describe_slot(Slot slot) {
    Field field = {HOLDS_ZERO, slot.index, slot.offset, type_size(slot.type), slot.multiple};
    switch (slot.kind) {
    case SLOT_TURN:
    case SLOT_ZERO:
    case SLOT_FIRST_WORKER: // each dispatch has the scratch memory to itself
        break;
    case SLOT_COUNT:
        field.content = HOLDS_COUNT;
        break;
    case SLOT_PACKS:
        field.content = HOLDS_PACKS;
        break;
    case SLOT_INPUT:
        field.content = HOLDS_INPUT;
        break;
    case SLOT_SPILL:
    case SLOT_ADDRESS:
        field.content = HOLDS_ADDRESS;
        field.index = slot.kind == SLOT_SPILL ? SPILL_BUFFER : slot.index;
        break;
    case SLOT_ORIGIN:
        field.content = HOLDS_ORIGIN;
        break;
    case SLOT_AXIS_START:
    case SLOT_AXIS_ROOM:
    case SLOT_AXIS_PERIOD:
    case SLOT_AXIS_MULTIPLIER:
    case SLOT_AXIS_SHIFT:
        field.content = HOLDS_AXIS_START + (slot.kind - SLOT_AXIS_START);
        break;
    }
    return field;
}

static Entry describe_entry(Arena *arena, const EntryPoint *point) {
    Entry entry = {.name = point->name,
                   .parameter.size = point->pushed,
                   .spill.size = point->size > point->pushed ? point->size : 0,
                   .pack = point->pack,
                   .strides = point->strides};
    for (uint32_t i = 0; i < point->slots.count; i++) {
        Slot slot = point->slots.items[i];
        Fields *fields = slot.offset < point->pushed ? &entry.parameter : &entry.spill;
        PUSH(arena, &fields->list, describe_slot(slot));
    }
    for (uint32_t i = 0; i < point->descriptors.count; i++) {
        uint32_t binding = point->descriptors.items[i].binding;
        PUSH(arena, &entry.bindings,
             (BoundBuffer){binding, binding < point->windows ? binding : SPILL_BUFFER});
    }
    return entry;
}

static Binary generate(Arena *arena, const Platform *platform, const Tasks *tasks) {
    Spirv spirv = spirv_generate(arena, arena, &platform->spirv, tasks, NULL);
    Binary binary = {{spirv.words.items, spirv.words.count * sizeof(uint32_t)},
                     .entries = NEW_ARRAY(arena, Entry, tasks->count)};
    uint32_t lanes = 2; // a serial task has an idle lane
    uint32_t pushed = 0;
    uint32_t common = 0;
    uint32_t buffers = 0;
    for (uint32_t i = 0; i < tasks->count; i++) {
        const Entry *entry = &binary.entries[i];
        binary.entries[i] = describe_entry(arena, &spirv.entries[i]);
        lanes = MAX(lanes, tasks->items[i].lanes);
        pushed = MAX(pushed, entry->parameter.size);
        common = MAX(common, spirv.entries[i].common_bytes);
        buffers = MAX(buffers, entry->bindings.count);
        if (buffers > platform->most_buffers)
            fail(arena->environment, AJ_ERROR_DEVICE, tasks->items[i].location,
                 "this needs %u storage buffers, and %s is %u; with bufferDeviceAddress and "
                 "shaderInt64 it needs none",
                 buffers, buffers_limit, platform->most_buffers);
    }
    PUSH(arena, &binary.limits, (Need){lanes_limit, lanes});
    PUSH(arena, &binary.limits, (Need){push_limit, pushed});
    PUSH(arena, &binary.limits, (Need){buffers_limit, buffers});
    if (common)
        PUSH(arena, &binary.limits, (Need){common_limit, common});

    Features needs = spirv_needs(arena, spirv.words);
    for (Feature feature = 0; feature < FEATURE_COUNT; feature++)
        if (needs & FEATURE_BIT(feature))
            PUSH(arena, &binary.features, (Need){.name = spirv_feature_name(feature)});
    if (needs & FLOAT_ATOMICS)
        PUSH(arena, &binary.extensions, (Need){.name = FLOAT_ATOMICS_EXTENSION});
    return binary;
}

// ---- The list of features

// Says whether `word` sets the limit of this name.
static bool read_limit(Environment *environment, const char *word, const char *name, uint32_t least,
                       uint32_t *limit) {
    size_t length = strlen(name);
    if (strcspn(word, "=") != length || strncmp(word, name, length) != 0)
        return false;
    const char *digits = word + length + (word[length] == '=');
    uint64_t value = digits[strspn(digits, "0123456789")] ? 0 : strtoull(digits, NULL, 10);
    if (value < least)
        fail(environment, AJ_ERROR_USAGE, NULL,
             "the limit %s is given as %s=N, with a whole number of at least %u", name, name,
             least);
    *limit = (uint32_t)MIN(value, UINT32_MAX);
    return true;
}

static void read_word(Arena *arena, Platform *platform, const char *word) {
    Environment *environment = arena->environment;
    SpirvDevice *device = &platform->spirv;
    bool is_known = !strcmp(word, "none") ||
                    read_limit(environment, word, lanes_limit, 2, &device->lanes) ||
                    read_limit(environment, word, common_limit, 0, &device->common_bytes) ||
                    read_limit(environment, word, push_limit, 8, &device->push_limit) ||
                    read_limit(environment, word, buffers_limit, 1, &platform->most_buffers);
    Text names = {.arena = arena};
    for (Feature feature = 0; feature < FEATURE_COUNT; feature++) {
        text_format(&names, "%s, ", spirv_feature_name(feature));
        if (strcmp(word, "all") != 0 && strcmp(word, spirv_feature_name(feature)) != 0)
            continue;
        device->features |= FEATURE_BIT(feature);
        is_known = true;
    }
    if (!is_known)
        fail(environment, AJ_ERROR_USAGE, NULL,
             "there is no feature '%s'; the names are none, all, %s%s=N, %s=N, %s=N and %s=N", word,
             text_string(&names), lanes_limit, common_limit, push_limit, buffers_limit);
}

// The driver is not known, so the module steps around the faults of them all.
Platform spirv_platform(Arena *arena, const char *features) {
    static const char separators[] = ", ";
    static const char unknown[] = "a module that is built ahead knows no device's configurations";
    Platform platform = {.name = "spirv",
                         .generate = generate,
                         .spirv = {.lanes = LEAST_LANES,
                                   .push_limit = LEAST_PUSH_BYTES,
                                   .common_bytes = LEAST_COMMON_BYTES,
                                   .matrices = {{.lack = unknown}, {.lack = unknown}},
                                   .most_windows = UINT32_MAX,
                                   .window_bits = 31,
                                   .unmasked_loads = true,
                                   .unrolls_slowly = true,
                                   .breaks_on_masks = true,
                                   .breaks_on_runs = true,
                                   .breaks_on_swaps = true,
                                   .nests_shallowly = true,
                                   .rounds_to_plus_zero = true,
                                   .is_gpu = true},
                         .most_buffers = UINT32_MAX,
                         .is_default = !features};
    while (features && *(features += strspn(features, separators))) {
        size_t length = strcspn(features, separators);
        read_word(arena, &platform, arena_string(arena, features, length));
        features += length;
    }
    SpirvDevice *device = &platform.spirv;
    device->lanes = 1U << (31 - __builtin_clz(MIN(device->lanes, MOST_LANES)));
    device->most_lanes = device->lanes;
    device->push_limit = MIN(device->push_limit, MOST_PUSH_BYTES) / 8 * 8;
    platform.target = spirv_target(device);
    return platform;
}

void spirv_allow_wide_types(Platform *platform) {
    platform->spirv.features |= FEATURE_BIT(FEATURE_INT64) | FEATURE_BIT(FEATURE_FLOAT64) |
                                FEATURE_BIT(FEATURE_INT64_ATOMICS);
    platform->target = spirv_target(&platform->spirv);
}
