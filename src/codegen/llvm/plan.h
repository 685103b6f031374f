// Chooses, before any code is written, how each load, store and atomic of a task will run.

#pragma once

#include "codegen/llvm/simd.h"

// How the lanes reach their elements.
typedef enum Reach {
    REACH_SCALAR,  // one element for all lanes
    REACH_VECTOR,  // consecutive elements
    REACH_STRIDED, // elements a few apart, or in reverse: whole vectors, then shuffles
    REACH_APART,   // a gather or a scatter
} Reach;

typedef enum AtomicPath {
    ATOMIC_PLAIN,      // nothing else can reach the cell, so it is a load, the op and a store
    ATOMIC_ACCUMULATE, // summed in a register, which goes to memory once for the block
    ATOMIC_REDUCE,     // summed across the lanes, which then go to memory together
    ATOMIC_VECTOR,     // plain for a worker that runs alone, and otherwise lane by lane
    ATOMIC_LANES,      // lane by lane
} AtomicPath;

enum { LONGEST_BUNDLE = 4 };

// Accesses of one kind to neighbouring elements, which each lane makes as one.
typedef struct Bundle {
    Value members[LONGEST_BUNDLE]; // by their offsets
    uint32_t count;
    uint32_t leader;          // the member in whose place all of them run
    bool is_dense;            // each lane's elements follow those of the lane before
    const char *may_be_dense; // why that is checked for each vector, or NULL
} Bundle;

// Each lane's next elements along its row, which a loop keeps transposed in scratch memory.
typedef struct Strip {
    Value first; // of the accesses that share it
    int step;    // 1 or -1, from one iteration's element to the next's
    bool is_filled, is_drained;
    uint64_t start; // in scratch memory, once the loop is written
} Strip;

typedef struct AccessPlan {
    const Bundle *bundle; // or NULL
    Strip *strip;         // likewise
    const char *no_strip; // why not, if its lanes do walk along rows
    Reach reach;
    AtomicPath atomic;
    uint32_t ledger;  // one more than its buffer, if that is summed; or zero
    bool is_deferred; // a reduced add, whose lanes are summed only when the block ends
    bool streams;     // a store that can go around the cache
} AccessPlan;

typedef struct TaskPlan {
    const Shape *shapes;
    const uint32_t *uses;
    AccessPlan *accesses; // for each value
    bool splits_tail;     // the body is written twice, so that full vectors need no mask
    bool has_parts;       // it is written as several functions
    TaskNeeds needs;      // all but the work and the size of the scratch memory
} TaskPlan;

TaskPlan plan_task(Arena *arena, const InstructionSet *set, const SimdTask *task, Notes *notes);

// Parts of that, for once each access has its reach.
void plan_strips(Arena *arena, const Function *function, TaskPlan *plan);
void plan_bundles(Arena *arena, const Function *function, TaskPlan *plan);

// Whether an instruction that takes elements of `from` bytes and more takes this type.
static inline bool takes_type(uint32_t from, Type type) { return from && type_size(type) >= from; }
