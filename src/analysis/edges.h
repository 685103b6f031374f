// What a task does only near the edges of its grid: tests, clamps and wraps of its counters.
//
// Each compares a counter with a bound that is fixed for the launch. A guess says on which side of
// that bound most iterations lie, and the *interior* is where all those guesses hold.

#pragma once

#include "ir/ir.h"

// No counter of the interior is greater, and no modulus that it relies on.
enum { GREATEST_INTERIOR = 1 << 30 };

// The interior has no counter beyond `bound + shift`.
typedef struct Edge {
    uint32_t axis;
    bool is_low;
    Value bound; // or NO_VALUE for zero
    int64_t shift;
    bool is_modulus;
} Edge;

// What a value is throughout the interior.
typedef struct Outcome {
    bool is_known;
    bool truth;       // of a test
    Value same, less; // otherwise it is the first, less the second if there is one
} Outcome;

typedef struct Edges {
    VECTOR(Edge) all;
    Outcome *outcomes; // for each value
    // The accesses to arrays that an edge of the last axis guards or moves, and the first of them.
    // One in a loop counts as two.
    uint32_t accesses;
    Value first_access;
} Edges;

// A bound is a tree of pure ops over leaves, and over loads that may be made anywhere in the task.
Edges find_edges(const Function *task);
