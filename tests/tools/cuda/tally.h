#pragma once

#include <stdint.h>

// What the stand-in has done, for tests of which path ran.
typedef struct Tally {
    uint64_t wide_accesses, read_only_loads, atomics, searches; // by each thread
    uint64_t mmas, wgmmas, copies, boxes;                       // by each warp
    uint64_t launches, blocks, threads; // the last two are of the latest launch
    uint64_t allocations, waits, compilations, resources;
    uint64_t faults;            // that were injected
    uint64_t replays;           // of graphs
    uint64_t stream, handovers; // where the latest work went, and how often a stream has waited
} Tally;
