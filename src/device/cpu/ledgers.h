// Private sums. Where a task only adds to an array, each worker adds to pages of its own, with no
// atomic, and those are added to the array when the launch ends.
//
// A worker gets a page when it first touches one, so the cost follows what it touches and not the
// size of the array. It gets as many as the launch's length repays, and past that it uses atomics.

#pragma once

#include "base/threads.h"
#include "codegen/llvm/simd.h"
#include "device/device.h"

enum { CACHE_LINE = 64 };

static inline uint64_t round_up(uint64_t number, uint64_t multiple) {
    return (number + multiple - 1) / multiple * multiple;
}

// Memory that is kept from one launch to the next.
typedef struct Reserve {
    char *memory;
    size_t size;
} Reserve;

// All zeros is a valid start.
typedef struct Ledgers {
    Reserve books;    // each worker's ledgers and pages
    Reserve tables;   // Ledger.pages, all NULL between launches
    size_t book_size; // of each worker, in this launch
    uint32_t workers; // zero while they are closed
    bool are_scant;   // a worker cannot have even half of the arrays' pages
} Ledgers;

// Prepares for a launch that should take each worker about `seconds`. If there is no memory for
// that, the ledgers stay closed.
void ledgers_open(Ledgers *ledgers, const Task *task, uint64_t summed, const Launch *launch,
                  uint32_t workers, double seconds);

// For Lookout.ledgers.
Ledger *const *ledgers_of(const Ledgers *ledgers, uint32_t worker);

// Adds every page to its array. Returns false if most adds may have found no page.
bool ledgers_close(Ledgers *ledgers, ThreadPool *pool);

void ledgers_release(Ledgers *ledgers);
