// How a GPU's thread finds its counters with 32-bit arithmetic and no division, on any grid.
//
// The host gives the counters of a dispatch's first iteration, and the thread adds its own index to
// them as an odometer would, from the last axis up. An axis has `room` for that many steps before
// it first wraps, and wraps again after each `period`.

#pragma once

#include <stdbool.h>
#include <stdint.h>

// The most iterations in one dispatch.
#define DISPATCH_LIMIT ((uint32_t)1 << 30)

// After Granlund and Montgomery, `n / period` is `(n + (n * multiplier >> 32)) >> shift`. The sum
// cannot overflow, since n is below 2^31.
typedef struct Axis {
    uint64_t start;
    uint32_t room, period, multiplier, shift;
} Axis;

// For a dispatch that begins at iteration `first`, in row-major order.
void describe_axes(Axis *axes, uint32_t count, const uint64_t *trips, uint64_t first);

// Large dispatches take turns to go forward and backward through their iterations, so that each
// begins with what the last has left in the cache. A small one keeps its order, and with it the
// rounding of its sums. Returns whether this one goes backward.
static inline bool take_turn(bool *went_backward, uint32_t count) {
    enum { FEWEST_TO_TURN = 1 << 16 };
    return count >= FEWEST_TO_TURN && (*went_backward = !*went_backward);
}
