// Constant bounds on integer values.

#pragma once

#include "ir/ir.h"

// Inclusive. A value about which nothing is known, any u64 included, may span all of int64_t.
typedef struct Range {
    int64_t low, high;
} Range;

static inline bool ranges_apart(Range a, Range b) { return a.high < b.low || b.high < a.low; }

static inline Range ranges_join(Range a, Range b) {
    return (Range){MIN(a.low, b.low), MAX(a.high, b.high)};
}

// `(Ranges){function}` is ready to use, even while the function is being built.
typedef struct Ranges {
    const Function *function;
    VECTOR(Range) known;
} Ranges;

Range range_of(Ranges *ranges, Value value);

Range range_of_type(Type type);

// The results of a binary op on integers, before they wrap.
Range binary_range(Op op, Range a, Range b);

// The most trips that a loop can make, or UINT64_MAX.
uint64_t most_trips(Ranges *ranges, Value trips);
