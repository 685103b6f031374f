// Turns a stencil's scatter-adds into a gather, which needs no atomics.

#pragma once

#include "base/notes.h"
#include "ir/kernel.h"

// Returns whether it did. Then `gather` must run just before `task`, which has lost those adds.
// Either way, each stencil gets a note. With `copies_interior`, the cells that every shift reaches
// get code of their own, with no test for each.
bool gather_stencils(Task *task, Task *gather, bool copies_interior, Notes *notes);
