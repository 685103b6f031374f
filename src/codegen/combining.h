// The plan for combining a GPU's atomics before they reach memory. An atomic takes the first of
// these ways that it can:
//
// - Its cell is the same throughout the launch. Each thread keeps a *total* in a register, over
//   many iterations, and each block of threads makes one atomic at its end.
// - It is an add. The lanes that *meet* at one cell make one atomic. Adds whose cells lie a fixed
//   distance apart, as in a vector or a stencil, are a *batch*, and find their peers together.
// - Each iteration makes its own.

#pragma once

#include "codegen/identity.h"
#include "codegen/survey.h"

enum { MOST_TOTALS = 32, MOST_BATCHED = 16 };

typedef struct Combination {
    uint32_t total; // one more than its index, or zero
    Values batch;   // adds that meet their peers together, if this is the last of them
    bool is_batched;
    bool is_uniform;    // the lanes of one row share the cell
    const char *reason; // why it does not take the way before its own
} Combination;

typedef struct Combining {
    Values atomics;            // those that were planned, which are all on the kernel's own data
    Values totals;             // for each, the first of the atomics that it serves
    Combination *combinations; // for each value
} Combining;

// Lanes can meet only over elements and offsets of `types`. `lack` is the reason for any other.
Combining plan_combining(const Survey *survey, Types types, const char *lack);
