// Device memory for many copies that come and go, within a limit.
//
// Sizes are rounded up to classes a sixteenth of an octave apart. Blocks of one class are cut
// from slabs, which grow with use and stay until the limit calls for their room.

#pragma once

#include "runtime/storage.h"

typedef struct Slab Slab;

typedef struct Lot {
    Slab *slab;
    Buffer buffer;
} Lot;

enum { POOL_CLASSES = 64 * 16 };

typedef struct SizeClass {
    Slab *open; // those with a free lot
    uint64_t lots;
} SizeClass;

void stock_release(Stock *stock);

// The caller sets the first four members, and zeroes the rest.
typedef struct Pool {
    Stock *stock;
    Device *device;
    Arena *arena;
    uint64_t limit;
    uint64_t held, used, peak; // bytes in slabs, bytes in lots, and the most ever held
    Slab *slabs, *spare;
    SizeClass *classes;
} Pool;

// What a lot of this size takes up.
uint64_t pool_rounded(uint64_t size);

// Returns false if the limit does not allow it. Unwinds if the device does not.
bool pool_take(Pool *pool, uint64_t size, Lot *lot);
void pool_give(Pool *pool, Lot lot);

// Releases the slabs that have no lot in use.
void pool_trim(Pool *pool);

// Releases all memory, whether or not it was given back, or leaves it in the stock.
void pool_release(Pool *pool);
