// The ways to fill a pipe's slots ahead of their use.
//
// Iteration t reads slot t mod `stages`. Before the loop, each of the first `stages` - 1 slots is
// issued and committed. An iteration then waits for its slot, issues the slot that the iteration
// before it released, runs the body, commits that slot, and releases its own. With one stage, it
// issues and commits its own slot before it waits.

#pragma once

#include "tile/plan.h"

typedef struct Destination Destination;

typedef struct Slot {
    Value number;   // an i32; a constant unless the lowering is `slots`
    uint32_t ahead; // how many iterations after the present one will read it
} Slot;

// Each step but `issue` is reached in every iteration. To release a slot takes no code.
struct Ring {
    bool (*suits)(const TilePlan *plan, const Pipe *pipe);

    // Before the branch that holds `issue`. It may be NULL.
    void (*acquire)(Distributor *distributor, const Pipe *pipe);
    // Starts the pipe's loads, whose indices are now those of the iteration that will read them.
    void (*issue)(Distributor *distributor, const Pipe *pipe, Slot slot);
    void (*commit)(Distributor *distributor, const Pipe *pipe, Slot slot);
    void (*wait)(Distributor *distributor, const Pipe *pipe, Slot slot);

    // A ring that runs ahead by itself has none of those, and writes the whole loop. Each of its
    // slots has so many u64 in Pipe.signals.
    void (*write)(Distributor *distributor, const Pipe *pipe, const Destination *carried);
    uint32_t signals;
};

extern const Ring box_ring, copy_ring, barrier_ring;
