// The inside of a recording: a tape that has ended, and whose backward pass consumes nothing.
//
// It has no budget, so its window covers the whole log. The cells that are still protected at the
// end become reliances, or are copied at once if the library could not see them change. A backward
// pass puts those copies back, steps through the log, and then returns what it displaced.
//
// Each storage of state has a passage, from the history that the recording found to the one that it
// left. For the length of a pass, the adjoint of the later one stands in for the gradient's memory.

#pragma once

#include "runtime/recording/history.h"
#include "runtime/tape/log.h"

typedef struct Passage {
    Storage *values;
    GradientMap gradient;
    History *before; // NULL if no value that it used came from a recording
    History *after;  // NULL if it left only constants; `before` if it changed nothing
    CellsList cut;   // live in `before`, and overwritten by constants before this recording began
    const char *name;
    const Location *location; // of a use of the earlier values, or NULL
    Memory *own, *adjoint;    // the gradient's memory, and what stands in for it
} Passage;

struct aj_recording {
    Link link;
    Tape *tape;       // in whose arena this lies
    uint32_t current; // storages whose latest history is this recording's
    bool varies;      // an input is a port
    bool has_ended;
    VECTOR(Passage) passages;
    VECTOR(Reliance *) reliances;
    Copy *copies; // of protected cells, as the recording left them
};

// ---- recording.c

// Makes a space of the history that its storage has. Unwinds.
void recording_meet(Tape *tape, Space *space);

// Ends the open recording, whose launches have then broken the chain, and destroys it.
void recording_discard(aj_recording *recording);
