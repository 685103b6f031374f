// What kept recordings need to know of a storage, and the calls that tell them of changes to it.
//
// A history stands for the values that one recording left in a storage. Those that read them hold
// it, and in a backward pass leave their derivatives with it, for that recording to take. A storage
// points to its latest history, and has none if all its values are constants.
//
// A reliance is a recording's need for values that a storage still has. They are copied when
// something is about to write the storage, so what never changes is never copied.

#pragma once

#include "runtime/call.h"
#include "runtime/cell_set.h"

// The gradient of address `a` lies at `a * scale + shift`.
typedef struct GradientMap {
    Storage *storage;
    uint64_t shift, scale;
    Type type;
} GradientMap;

struct History {
    uint32_t references;
    Arena arena;
    CellStore store;
    Storage *storage; // while it is the latest
    GradientMap gradient;
    aj_recording *recording; // NULL if the chain is broken here
    const char *loss;        // then why; it completes "'x', which"
    CellSet live;            // the cells that depend on what was recorded
    CellSet left;            // those that have not been overwritten since
    CellsList parts;         // room for the work in hand
    Memory *shadow;          // a copy of the storage, if it has been shared
    Memory *adjoint;         // laid out as the gradient; NULL for zeros
    uint64_t pass;           // that the adjoint belongs to
};

struct Reliance {
    Reliance *next, **link;
    aj_recording *recording;
    Storage *storage;
    CellsList cells;
};

GradientMap map_gradient(const View *values, const View *gradient);
Cells gradient_cells(const GradientMap *map, Cells cells);

// The new history is the caller's from the moment `*made` is set. This and the next unwind.
void history_create(aj_context *context, GradientMap gradient, History **made);
void history_add(History *history, const Cells *cells);

// Lists in `parts` those of the cells that are left, or that are not. Unwinds.
const CellsList *history_split(History *history, const Cells *cells, bool left);

// These accept NULL. The last gives a storage another history, or none.
History *history_retain(History *history);
void history_release(History *history);
void history_set(Storage *storage, History *history);

// Releases the adjoint, or the shadow, that `memory` points to.
void history_drop(const History *history, Memory **memory);

// Breaks the chain even for those that hold the history already, which may be NULL.
void history_spoil(History *history, const char *loss);

// No history could follow what a graph's replay does, so none may be on memory that one uses.
// `name` may be NULL. Unwinds.
_Noreturn void refuse_replayed(aj_context *context, const char *name);

// Breaks the chain if shared memory has changed. Unwinds.
void history_check(aj_context *context, Storage *storage);

// ---- What is about to happen. The first two unwind.

void history_before_launch(const Call *call);
void history_before_sharing(aj_context *context, Storage *storage);
aj_status before_host_access(const aj_array *array, const View *part, bool writes);

// ---- recording.c

// Counts the storages whose latest history is the recording's.
void recording_count(aj_recording *recording, int change);

// Copies what recordings need of a storage. Unwinds.
void settle_reliances(Storage *storage);

// Whether a recording is open, and will itself account for what happens now.
bool is_recording(const Tape *tape);

// For an array that the host reads or writes while a recording is open. Unwinds.
void recording_note_access(Tape *tape, const aj_array *array, bool writes);
