// Generates tasks that only load and store, at indices that differ mostly by their constants.

#pragma once

#include "ir/kernel.h"

typedef struct AccessStyle {
    uint32_t axes;     // of each task, up to 3
    uint32_t accesses; // in each task, about
    bool has_control;  // loops and branches
} AccessStyle;

// The tasks are of one kernel. Its arrays are all in one group.
Tasks random_accesses(Arena *arena, uint64_t seed, uint32_t task_count, AccessStyle style);
