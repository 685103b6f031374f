// Strided sets of bytes, and the ways to copy, zero and compare them.
//
// An address counts bytes from the start of a storage. In borrowed memory it is the device's own
// address, so that two wraps of the same memory agree on it.

#pragma once

#include "analysis/footprint.h"
#include "runtime/storage.h"

enum { CELLS_RANK = 3 };

typedef struct Axis {
    uint64_t stride, count;
} Axis;

// A run of bytes, repeated along axes of rising stride. Axes beyond `rank` are zero.
typedef struct Cells {
    uint64_t start, run;
    uint64_t rank;
    Axis axes[CELLS_RANK];
} Cells;

typedef VECTOR(Cells) CellsList;

static inline Cells cells_run(uint64_t start, uint64_t size) {
    return (Cells){.start = start, .run = size};
}

uint64_t cells_size(const Cells *cells);

// The one run from the first of the cells to the last.
Cells cells_hull(const Cells *cells);

// May say no of strided cells that do contain the others.
bool cells_contain(const Cells *outer, const Cells *inner);

// Appends a run repeated along any number of axes, in any order, which this sorts.
void cells_append(Arena *arena, CellsList *list, Cells run, Axis *axes, uint32_t rank);

// Appends the elements of a view that lie in a patch, or all of them if that is NULL.
void cells_append_view(Arena *arena, CellsList *list, const View *view, const Patch *patch);

// Where some cells lie: from `buffer` on, at their own strides or with no gaps.
typedef struct Site {
    Buffer buffer;
    bool packed;
    bool fragile; // a run is written only if it differs, since the memory may be read-only
} Site;

// How far a run, counted with the first axis fastest, lies from the start of a site.
uint64_t cells_run_offset(const Cells *cells, bool packed, uint64_t number);

Site cells_home(const Storage *storage, const Cells *cells);
aj_status cells_copy(Device *device, Site target, Site source, const Cells *cells);
aj_status cells_zero(Device *device, Site target, const Cells *cells);

typedef struct Change {
    uint64_t start, size;
    uint64_t old_offset; // from the start of the old site
} Change;

typedef VECTOR(Change) Changes;

// Lists in `arena` the runs that differ between two sites, in whole grains. On a device with
// memory of its own, this waits for the device. Unwinds.
Changes cells_compare(Arena *arena, Device *device, Site old, Site new, const Cells *cells,
                      uint64_t grain);
