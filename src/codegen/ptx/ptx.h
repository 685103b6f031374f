// Lowered tasks in, the text of a PTX module out, with an entry for each task.
//
// Nothing here calls a driver. The code is right for any block of up to PTX_LARGEST_BLOCK threads
// that is a whole number of warps, so the device can choose once it knows the registers needed.
// Only a task that cooperates dictates its block.

#pragma once

#include "base/notes.h"
#include "base/text.h"
#include "codegen/odometer.h"
#include "ir/kernel.h"
#include "ir/nvidia.h"
#include "ir/target.h"

enum {
    PTX_WARP = 32,
    PTX_LARGEST_BLOCK = 256,
    PTX_OLDEST_CAPABILITY = 75, // ten times the compute capability
    PTX_PARAMETER_BYTES = 4096,
    PTX_STATIC_BYTES = 48 << 10, // of shared memory, that a launch need not ask for
    PTX_MAP_WORDS = 16,
};

// What lowering may leave in a task, where a block may have so much shared memory.
Target ptx_target(NvidiaUnits units, uint32_t shared_bytes);

// An entry's arguments each have a word. These come first, and then those of each axis
// (codegen/odometer.h), the addresses, the inputs, and any tensor maps. The upper half of
// WORD_COUNT gives the direction.
enum { WORD_COUNT, WORD_PACKS, WORD_DONE, WORD_AXES };
enum { AXIS_START, AXIS_ROOM, AXIS_PERIOD, AXIS_MULTIPLIER, AXIS_SHIFT, AXIS_WORDS };

static inline uint32_t ptx_first_address(const Task *task) {
    return WORD_AXES + AXIS_WORDS * task->body->body.arguments.count;
}

static inline uint32_t ptx_first_input(const Task *task) {
    return ptx_first_address(task) + task->buffers.count;
}

// An entry's one parameter is `words` words of 64 bits, or if those spill, their address.
typedef struct PtxEntry {
    char name[16];
    const Task *task;
    uint32_t words;
    bool spills;
    bool strides; // any number of blocks will do, and each has a cost
    // How many neighbouring iterations make a pack (codegen/packs.h), or zero. A launch has packs
    // only if the value of each of Task.inputs, and the address of each of Task.buffers, is a
    // multiple of its number here.
    uint32_t pack;
    uint8_t *input_multiples, *address_multiples;
    // If the task cooperates: the threads of a block, and its dynamic shared memory. There is a
    // block for each worker, unless it strides.
    uint32_t threads, dynamic_bytes;
    Values maps; // the box_map ops, whose tensor maps are the last of the words
} PtxEntry;

// Appends a module for a GPU of this capability, and returns an entry for each task, in `lasting`.
PtxEntry *ptx_generate(Text *module, Arena *lasting, uint32_t capability, const Tasks *tasks,
                       Notes *notes);

// Consecutive iterations of a task.
typedef struct PtxDispatch {
    const uint64_t *trips;
    uint64_t first;
    uint32_t count; // at most DISPATCH_LIMIT
    uint64_t done;  // iterations of the launch before `first`, which decide worker and lane
    const Bits *inputs;
    bool goes_backward; // see codegen/odometer.h
} PtxDispatch;

// Fills in the words, whose addresses must be set already. Returns how many threads have work.
uint32_t ptx_pack_arguments(const PtxEntry *entry, const PtxDispatch *dispatch, uint64_t *words);

// What the driver is to encode as a tensor map. The innermost axis is first.
typedef struct PtxMap {
    uint64_t *target; // PTX_MAP_WORDS among the entry's words
    Type type;
    uint32_t rank, swizzle;
    uint64_t address, extents[MOST_BOX_AXES], strides[MOST_BOX_AXES]; // the last in bytes
    uint32_t box[MOST_BOX_AXES];
} PtxMap;

// For one of PtxEntry.maps, once the other words are filled in.
PtxMap ptx_describe_map(const PtxEntry *entry, uint32_t number, uint64_t *words);
