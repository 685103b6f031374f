// The cells that a task may read and may write, as boxes of indices that each launch evaluates.
//
// The arithmetic behind every index is kept as a list of bounds, which a launch runs on ranges:
// a scalar argument is one number, a counter spans its trips, a span its box, and a load is one
// number if its own indices are. Whatever else an index depends on spans its type, and so its whole
// axis. Shared arrays and gradients have no part in a footprint.

#pragma once

#include "ir/kernel.h"

typedef enum Effect {
    EFFECT_LOAD,
    EFFECT_STORE,
    EFFECT_CLEAR,  // a store of a constant
    EFFECT_ADD,    // an atomic sum
    EFFECT_UPDATE, // any other atomic
} Effect;

static inline bool effect_reads(Effect effect) {
    return effect != EFFECT_STORE && effect != EFFECT_CLEAR;
}

// The box of indices that one access, or several alike, may touch.
typedef struct Patch {
    uint32_t array, rank;
    Effect effect;
    bool happens;                                // for certain, in every iteration around it
    bool whole;                                  // it touches every cell of the box, for certain
    double count;                                // about how many cells it touches, with repeats
    int64_t low[AJ_MAX_RANK], high[AJ_MAX_RANK]; // inclusive
} Patch;

typedef VECTOR(Patch) Patches;

typedef struct Footprint Footprint;

// How far a second run on the same memory can differ from the first.
typedef enum Repeatability {
    REPEATS_EXACTLY,
    REPEATS_BUT_FOR_ROUNDING, // floats meet in an order that varies
    DOES_NOT_REPEAT,          // the order of iterations shows, or the task uses gradients
} Repeatability;

// Says whether memory will hold what a load found when the footprint is evaluated.
typedef struct Trust {
    bool (*allows)(void *data, const Function *function, Value load);
    void *data;
} Trust;

// The result lies in `arena`, and does not point into the task. With no `trust`, it must be
// evaluated on memory as the task finds it.
Footprint *footprint_create(Arena *arena, const Task *task, const Trust *trust);

Repeatability footprint_repeatability(const Footprint *footprint);

// What a footprint asks of a launch.
typedef struct LaunchFacts {
    const Bits *scalars; // for each of the kernel's scalars that is an argument
    int64_t (*extent)(void *data, uint32_t array, uint32_t axis);
    // It may unwind. Without it, a load may give anything.
    Bits (*load)(void *data, uint32_t array, const int64_t *indices);
    void *data;
} LaunchFacts;

// Returns a hash of the values that it loaded, or zero if it loaded none.
uint64_t footprint_evaluate(Footprint *footprint, const LaunchFacts *facts);

// These two describe the last evaluation. The first appends the patches, joining those whose
// union is a box. The second is for one access of the task, and says whether it can run at all.
void footprint_patches(const Footprint *footprint, Arena *arena, Patches *patches);
bool footprint_patch_of(const Footprint *footprint, Value access, Patch *patch);

// Shrinks a patch to the part that lies in another's box, and says whether any is left.
bool patch_clip(Patch *patch, const Patch *other);
bool patch_contains(const Patch *outer, const Patch *inner);

// Appends a patch, or joins it to those of the list.
void patches_add(Arena *arena, Patches *patches, Patch patch);
