#include "runtime/tape/pool.h"

enum {
    SMALLEST_STEP = 4, // as a power of two
    MOST_LOTS = 64,    // in a slab
    SLAB_SHARE = 64,   // a slab of several lots takes no more than this part of the limit
    LARGEST_SLAB = 16 << 20,
    LARGEST_STOCK = 256 << 20,
};

struct Slab {
    Storage *storage; // NULL once it is released
    uint64_t size;    // of a lot
    uint64_t free, all;
    Slab *next_open, *next;
};

static uint32_t step_of(uint64_t size) {
    return (uint32_t)MAX(63 - __builtin_clzll(size | 1) - 4, SMALLEST_STEP);
}

uint64_t pool_rounded(uint64_t size) {
    uint64_t step = (uint64_t)1 << step_of(size);
    return (size + step - 1) / step * step;
}

static SizeClass *class_of(const Pool *pool, uint64_t rounded) {
    uint32_t step = step_of(rounded);
    return &pool->classes[16 * (step - SMALLEST_STEP) + (rounded >> step)];
}

void pool_trim(Pool *pool) {
    for (SizeClass *sizes = pool->classes; sizes && sizes < pool->classes + POOL_CLASSES; sizes++) {
        for (Slab **link = &sizes->open; *link;) {
            Slab *slab = *link;
            if (slab->free != slab->all) {
                link = &slab->next_open;
                continue;
            }
            uint64_t lots = (uint64_t)__builtin_popcountll(slab->all);
            sizes->lots -= lots;
            pool->held -= lots * slab->size;
            storage_release(slab->storage);
            slab->storage = NULL;
            *link = slab->next_open;
            slab->next_open = pool->spare;
            pool->spare = slab;
        }
    }
}

void stock_release(Stock *stock) {
    while (stock->count)
        storage_release(stock->slabs[--stock->count]);
    stock->size = 0;
}

static bool uses_stock(const Pool *pool) {
    return pool->device->shares_host_memory && !pool->device->graph;
}

// A pool that asks for something new is unlike the last, whose slabs would only take its room.
static Storage *new_storage(Pool *pool, uint64_t size) {
    Stock *stock = pool->stock;
    for (uint32_t i = stock->count; uses_stock(pool) && i-- > 0;) {
        Storage *storage = stock->slabs[i];
        if (storage->memory->size != size)
            continue;
        stock->slabs[i] = stock->slabs[--stock->count];
        stock->size -= size;
        return storage;
    }
    stock_release(stock);
    return storage_for_scratch(pool->device, size);
}

static bool add_slab(Pool *pool, SizeClass *sizes, uint64_t size) {
    if (size > pool->limit - pool->held)
        pool_trim(pool);
    if (size > pool->limit - pool->held)
        return false;
    uint64_t room = MIN(MIN(pool->limit / SLAB_SHARE, LARGEST_SLAB), pool->limit - pool->held);
    uint64_t lots = MAX(MIN(MIN(sizes->lots, MOST_LOTS), room / size), 1);
    if (!pool->spare) {
        pool->spare = NEW(pool->arena, Slab);
        pool->spare->next = pool->slabs;
        pool->slabs = pool->spare;
    }
    Slab *slab = pool->spare;
    slab->storage = new_storage(pool, lots * size);
    pool->spare = slab->next_open;
    slab->size = size;
    slab->free = slab->all = UINT64_MAX >> (MOST_LOTS - lots);
    slab->next_open = NULL;
    sizes->open = slab;
    sizes->lots += lots;
    pool->held += lots * size;
    pool->peak = MAX(pool->peak, pool->held);
    return true;
}

bool pool_take(Pool *pool, uint64_t size, Lot *lot) {
    if (!pool->classes)
        pool->classes = NEW_ARRAY(pool->arena, SizeClass, POOL_CLASSES);
    size = pool_rounded(size);
    SizeClass *sizes = class_of(pool, size);
    if (!sizes->open && !add_slab(pool, sizes, size))
        return false;
    Slab *slab = sizes->open;
    *lot = (Lot){slab, {slab->storage->memory, (uint64_t)__builtin_ctzll(slab->free) * size}};
    slab->free &= slab->free - 1;
    if (!slab->free)
        sizes->open = slab->next_open;
    pool->used += size;
    return true;
}

void pool_give(Pool *pool, Lot lot) {
    Slab *slab = lot.slab;
    if (!slab->free) {
        SizeClass *sizes = class_of(pool, slab->size);
        slab->next_open = sizes->open;
        sizes->open = slab;
    }
    slab->free |= (uint64_t)1 << (lot.buffer.offset / slab->size);
    pool->used -= slab->size;
}

void pool_release(Pool *pool) {
    Stock *stock = pool->stock;
    for (const Slab *slab = pool->slabs; slab; slab = slab->next) {
        Storage *storage = slab->storage;
        // A graph may hold it too.
        if (!storage || storage->references > 1 || !uses_stock(pool) ||
            stock->count == MOST_STOCKED || stock->size + storage->memory->size > LARGEST_STOCK) {
            storage_release(storage);
            continue;
        }
        stock->slabs[stock->count++] = storage;
        stock->size += storage->memory->size;
    }
    pool->slabs = NULL;
}
