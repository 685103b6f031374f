// The chips, and what lowering may leave for them.

#include <string.h>

#include "codegen/llvm/amdgpu.h"

// LLVM 19 is the first that has the intrinsics and the notes on atomics that are written here.
static const AmdgpuChip chips[] = {
    {"gfx90a", 9, .wave = 64, .oldest_llvm = 19, .adds_doubles = true},
    {"gfx942", 9, .wave = 64, .oldest_llvm = 19, .adds_doubles = true},
    {"gfx950", 9, .wave = 64, .oldest_llvm = 20, .adds_doubles = true},
    {"gfx1100", 11, .wave = 32, .oldest_llvm = 19},
    {"gfx1201", 12, .wave = 32, .oldest_llvm = 19},
};

static const char *choose_wave(Arena *arena, const char *suffix, AmdgpuChip *chip) {
    if (!*suffix)
        return NULL;
    if (!strcmp(suffix, ":wave64")) {
        chip->wave = 64;
        return NULL;
    }
    if (strcmp(suffix, ":wave32") != 0)
        return arena_format(arena, "only :wave32 or :wave64 may follow %s, and not '%s'",
                            chip->name, suffix);
    return chip->wave == 32 ? NULL : arena_format(arena, "%s has only wave64", chip->name);
}

const char *amdgpu_find_chip(Arena *arena, const char *name, AmdgpuChip *chip) {
    size_t length = strcspn(name, ":");
    Text known = {.arena = arena};
    for (size_t i = 0; i < COUNT_OF(chips); i++) {
        if (strlen(chips[i].name) == length && !strncmp(chips[i].name, name, length)) {
            *chip = chips[i];
            return choose_wave(arena, name + length, chip);
        }
        text_format(&known, "%s%s",
                    !i                        ? ""
                    : i + 1 < COUNT_OF(chips) ? ", "
                                              : " and ",
                    chips[i].name);
    }
    return arena_format(arena, "the AMD chip '%.*s' is not supported; the chips are %s",
                        (int)length, name, text_string(&known));
}

const char *amdgpu_features(const AmdgpuChip *chip) {
    return chip->wave == 32 ? "+wavefrontsize32" : "+wavefrontsize64";
}

// As for PTX, the lanes of a worker only lay out saved values.
Target amdgpu_target(void) {
    TexelBuffers all = {(FORMAT_BIT(FORMAT_COUNT) - 1) & ~FORMAT_BIT(NO_FORMAT), UINT32_MAX};
    Target target = {.lanes = 128,
                     .has_calls = true,
                     .has_slow_memory = true,
                     .types = ALL_TYPES,
                     .workgroups = {PTX_LARGEST_BLOCK, 64 << 10, NUMBERS, LANE_REGISTERS},
                     .texel_loads = all,
                     .texel_stores = all};
    target.most_texels = (uint32_t)1 << 29; // a texel's offset in bytes has 32 bits
    for (Op op = 0; op < OP_COUNT; op++)
        target.atomics[op] = op_is_atomic(op) ? op_table[op].types & NUMBERS & ~HALVES : 0;
    return target;
}
