// A *streak* is the writes of one iteration to neighbouring elements of an array, as of a vector, a
// matrix or a row of a stencil. All stand in one region, and may wait for the last of them.

#pragma once

#include "codegen/survey.h"

enum { LONGEST_STREAK = 16 };

typedef struct Streak {
    Values writes; // by rising offset
    // Of stores: the iteration writes to the array in no other place or turn of a loop, and does
    // not read these elements again. So it does not matter which thread makes them.
    bool is_final;
} Streak;

// For each value, the streak that ends there in program order, or one with no writes. Each chosen
// write is in one, perhaps alone. They are stores, or adds that may be made in any order.
Streak *find_streaks(const Survey *survey, const bool *is_chosen);
