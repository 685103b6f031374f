// Which sides a case is run on.
//
// Compiling for a device takes nearly all the time, and far more for tiles. So a sample gives the
// interpreter every mode, and the device its main mode and a few of the rest.

#include "side.h"

#include <string.h>

static const char *const mode_names[MODE_COUNT] = {"", " reverse", " save-everything", " forward",
                                                   " bare"};

typedef struct Variation {
    const char *device, *variable, *setting;
    bool is_read_at_open;
} Variation;

// The masks between them reach each emulation of docs/vulkan.md. None lets a driver assume that
// there is no NaN, after which any result would do.
static const Variation poorer_devices[] = {
    {"cpu", "ADJOIN_CPU", "sse", true},
    {"cpu", "ADJOIN_CPU", "avx2", true},
    {"vulkan", "ADJOIN_VULKAN_MASK", "all,-shaderSignedZeroInfNanPreserveFloat32", true},
    {"vulkan", "ADJOIN_VULKAN_MASK", "bufferDeviceAddress,maxPushConstantsSize=32", true},
    {"vulkan", "ADJOIN_VULKAN_MASK", "shaderInt8,shaderInt16,vulkanMemoryModel", true},
    {"vulkan", "ADJOIN_VULKAN_MASK",
     "storageBuffer8BitAccess,storageBuffer16BitAccess,uniformTexelBuffer", true},
    {"vulkan", "ADJOIN_VULKAN_MASK",
     "shaderBufferFloat32AtomicAdd,shaderBufferFloat64AtomicAdd,subgroupArithmetic,"
     "storageTexelBuffer",
     true},
    {"vulkan", "ADJOIN_VULKAN_MASK",
     "bufferDeviceAddress,maxPerStageDescriptorStorageBuffers=4,maxComputeWorkGroupCount=2", true},
    {"vulkan", "ADJOIN_VULKAN_AS_GPU", "0", false},
    {"vulkan", "ADJOIN_VULKAN_AS_GPU", "1", false},
    {0},
};

// Those that a device does not take first.
static const Variation tactics[] = {
    {"", "ADJOIN_TACTIC", "scalar", false},
    {"vulkan", "ADJOIN_TACTIC", "coopmat", false},
    {"cuda", "ADJOIN_TACTIC", "mma", false},
    {0},
};

typedef struct Lister {
    Arena *arena;
    Dice *dice;
    Mode last_mode;
    Sides sides;
} Lister;

static const Side *add_side(Lister *lister, Side side) {
    side.name = arena_format(lister->arena, "%s%s", side.device, mode_names[side.mode]);
    if (side.variable)
        side.name = arena_format(lister->arena, "%s %s=%s", side.name, side.variable, side.setting);
    const Side *copy = arena_copy(lister->arena, &side, sizeof side);
    PUSH(lister->arena, &lister->sides, copy);
    return copy;
}

static bool is_sampled(const Lister *lister, uint32_t percent) {
    return !lister->dice || roll_chance(lister->dice, percent);
}

// In a sample, a variation runs in one mode.
static Mode first_mode(const Lister *lister) {
    return lister->dice ? roll_below(lister->dice, lister->last_mode + 1) : MODE_PLAIN;
}

static Mode last_mode(const Lister *lister, Mode first) {
    return lister->dice ? first : lister->last_mode;
}

// The interpreter takes iterations in order, so there what is saved cannot change a gradient's
// bits.
static void add_interpreter(Lister *lister) {
    const Side *before = NULL;
    for (Mode mode = 0; mode <= lister->last_mode; mode++)
        before = add_side(lister, (Side){.device = "interp",
                                         .mode = mode,
                                         .twin = mode == MODE_SAVE_EVERYTHING ? before : NULL});
}

// Reverse mode checks the values too.
static void add_modes(Lister *lister, const char *device) {
    static const uint32_t percents[MODE_COUNT] = {0, 100, 20, 35, 10};
    for (Mode mode = 0; mode <= lister->last_mode; mode++)
        if (!lister->last_mode || is_sampled(lister, percents[mode]))
            add_side(lister, (Side){.device = device, .mode = mode});
}

static void add_lowerings(Lister *lister, const char *device) {
    static const char *const lowerings[] = {"plain", "slots", "replicated"};
    for (Mode mode = first_mode(lister), last = last_mode(lister, mode); mode <= last; mode++) {
        const Side *plain = NULL;
        for (size_t i = 0; i < COUNT_OF(lowerings); i++) {
            const Side *side = add_side(
                lister, (Side){NULL, device, mode, "ADJOIN_PIPELINE", lowerings[i], false, plain});
            plain = plain ? plain : side;
        }
    }
}

static void add_variations(Lister *lister, const char *device, const Variation *rows) {
    VECTOR(const Variation *) chosen = {0};
    for (; rows->device; rows++)
        if (!strncmp(device, rows->device, strlen(rows->device)))
            PUSH(lister->arena, &chosen, rows);
    uint32_t first = lister->dice ? roll_below(lister->dice, chosen.count) : 0;
    for (uint32_t i = first; i < chosen.count && (i == first || !lister->dice); i++) {
        const Variation *row = chosen.items[i];
        for (Mode mode = first_mode(lister), last = last_mode(lister, mode); mode <= last; mode++)
            add_side(lister, (Side){NULL, device, mode, row->variable, row->setting,
                                    row->is_read_at_open, NULL});
    }
}

Sides list_sides(Arena *arena, const Case *subject, const char *device, Dice *dice) {
    Lister lister = {.arena = arena, .dice = dice};
    Mode last = subject->launches == 1 ? MODE_BARE : MODE_FORWARD;
    for (uint32_t i = 0; i < subject->blocks.count; i++)
        lister.last_mode = subject->blocks.items[i]->has_derivative ? last : lister.last_mode;
    bool has_tiles = ir_contains(subject->staged, OP_SPAN);
    bool has_pipeline = has_tiles && ir_contains(subject->staged, OP_AHEAD);
    add_interpreter(&lister);
    if (has_pipeline)
        add_lowerings(&lister, "interp");
    if (!strcmp(device, "interp"))
        return lister.sides;

    // One of the lowerings is the device's own choice.
    bool compares_lowerings = has_pipeline && is_sampled(&lister, 35);
    if (compares_lowerings)
        add_lowerings(&lister, device);
    if (!compares_lowerings || !dice)
        add_modes(&lister, device);
    if (ir_contains(subject->staged, OP_PRODUCT) && is_sampled(&lister, 35))
        add_variations(&lister, device, tactics);
    bool is_vulkan = !strncmp(device, "vulkan", strlen("vulkan"));
    if (is_sampled(&lister, is_vulkan && !has_tiles ? 70 : 25))
        add_variations(&lister, device, poorer_devices);
    return lister.sides;
}
