// A bare gradient launch has no tape. It finds memory as the forward launch left it, so it must
// know which of the loads that it relies on may have been overwritten, and compute shared arrays
// afresh.
#pragma once

#include "analysis/footprint.h"

// ---- bare_timeline.c

// All accesses of the tasks, which must outlive it.
typedef struct Timeline Timeline;
Timeline *list_accesses(const Tasks *tasks);

// ---- bare_hazards.c

typedef enum Order {
    ORDER_UNKNOWN,
    ORDER_AFTER,     // within an iteration, the write comes after the read
    ORDER_AFTER_ALL, // every run of the write comes after every run of the read
} Order;

// A read of the forward launch, and a write that may change its cell afterwards.
typedef struct Hazard {
    uint32_t read_task, write_task;
    Value read, write;
    Order order;
    uint32_t same_axes; // a bit for each axis on which both have the same index
    uint32_t doubt;     // the message of the doubt on the read
    const Location *location;
    const char *name;
    uint32_t write_line;
    bool has_more; // which are too many to list, so the read is never safe
} Hazard;

typedef VECTOR(Hazard) HazardList;

// Those that the gradient relies on, and the footprint of each forward task if there are any.
typedef struct Hazards {
    HazardList list;
    Footprint **footprints;
} Hazards;

// The body of task `index`, with a doubt on each load that the launch may later overwrite.
// Appends the hazards behind them.
Function *doubt_overwritten(Timeline *timeline, uint32_t index, HazardList *found);

// The hazards of the doubts that these tasks still have, in the kernel's arena.
HazardList hazards_relied_on(const Tasks *tasks, const HazardList *found);
Function *lift_doubts(const Function *function);

// ---- bare_shared.c

// The cells of shared arrays that some function loads. All zeros is an empty set.
typedef struct WantedCells {
    Map cells;
} WantedCells;

void want_loaded_cells(WantedCells *wanted, const Function *function);

// A forward task with no effect but its stores to wanted cells.
Function *recompute_shared(const Function *task, const WantedCells *wanted);

// Footprints that can be evaluated on memory as the launch left it, each just before its task
// computes the wanted cells again. They lie in the kernel's arena.
Footprint **footprints_after_launch(const Tasks *tasks, const WantedCells *wanted);
