// The CPU code generator: lowered tasks in, LLVM IR on explicit vectors out.
//
// Each task becomes a function that runs one block of consecutive iterations, a vector at a time.

#pragma once

#include "analysis/uniformity.h"
#include "base/notes.h"
#include "base/text.h"

enum { MAX_LANES = 16 };

typedef struct InstructionSet {
    const char *name;                 // as ADJOIN_CPU takes it
    const char *title;                // as people write it
    const char *processor, *features; // as LLVM takes them
    uint32_t lanes;
    bool is_x86;
    bool has_fma, has_rounding, has_mask_registers;
    bool pairs;         // two vectors at a time usually run faster than one
    bool has_streaming; // stores that go around the cache
    // The smallest element, in bytes, that has each kind of access under a mask; or zero.
    uint32_t masked_from, gather_from, scatter_from;
} InstructionSet;

// Where a block starts along one axis.
typedef struct BlockAxis {
    uint64_t trips;
    uint64_t step;                // in the flat layout, this axis's digit of the number of lanes
    uint64_t counters[MAX_LANES]; // for each lane in the flat layout, and otherwise only the first
} BlockAxis;

typedef struct Block {
    uint64_t count; // of iterations; zero only to apply what is held
    uint64_t worker;
    uint64_t alone;     // 1 if no other block runs at the same time
    uint64_t streaming; // 1 if outputs should go around the cache
    // For a task that defers sums: the worker's earlier iterations whose sums are yet to be
    // applied, and 1 if this block is to leave its own with those.
    uint64_t held, holds;
    BlockAxis axes[];
} Block;

// A page is followed by room for the rest of a bundle that begins in it.
enum { LEDGER_PAGE_BITS = 10, LEDGER_OVERHANG = 64, MOST_LEDGERS = 64 };

typedef struct Book Book;

// One worker's private sums for one buffer; see device/cpu/ledgers.h.
typedef struct Ledger {
    // For each page of addresses from `first` on, the worker's own or NULL. After `count` of them
    // comes a NULL that stands for all other addresses.
    char **pages;
    uint64_t first, count;
    char *(*open)(struct Ledger *ledger, uint64_t page); // may give NULL too
    Book *book;
    Type type;
} Ledger;

// What scratch memory starts with.
typedef struct Lookout {
    Bits spare;     // for inactive lanes to use in place of their own cells
    int64_t credit; // the work left before `look` is called; WORK_BETWEEN_LOOKS at most
    // It must renew the credit. It may leave by longjmp, since a task holds nothing.
    void (*look)(struct Lookout *lookout);
    void *data;
    Ledger *const *ledgers; // for each buffer that is summed; each is NULL if the block has none
} Lookout;

// `scratch` is the worker's own, and aligned to 64 bytes.
typedef void TaskFunction(const Bits *inputs, char *const *buffers, const Block *block,
                          void *scratch);

// What the caller of a task's function must know.
typedef struct TaskNeeds {
    uint64_t scratch_size;
    uint64_t work;          // of one vector, less what its loops pay to the Lookout
    uint64_t summed;        // a bit for each of Task.buffers that may have ledgers
    uint32_t streamed_size; // bytes in each iteration that Block.streaming applies to
    bool has_loops;         // so an iteration may take any time
    bool defers;            // so Block.held and Block.holds apply
} TaskNeeds;

typedef struct SimdTask {
    const Task *task;
    LaneLayout layout;
    uint32_t lanes;   // no more than the task's own
    const char *name; // of its function: letters, digits and dots
    bool is_internal; // the module does not export it
    TaskNeeds needs;  // set by write_simd_module
} SimdTask;

// Returns the module, and records the choices made in `notes`, which may be NULL. Unwinds.
Text write_simd_module(Arena *arena, const InstructionSet *set, SimdTask *tasks, uint32_t count,
                       Notes *notes);
