// Turns a task that has tiles into one of scalars, whose lanes cooperate. plan.h says how.

#pragma once

#include "base/notes.h"
#include "ir/target.h"
#include "ir/tile.h"

// Sets the task's lanes, gives its shape and its body one more axis, and may add a stream. Where
// lanes are in lockstep, it keeps Task.lanes. Unwinds.
Function *distribute_tiles(Task *task, const Target *target, Notes *notes);

// Notes, for a task with no tiles, that its pipelines have nothing to fetch ahead.
void note_idle_pipelines(const Function *body, Notes *notes);

// The name as it is kept for good, or NULL if there is no such tactic.
const char *find_tactic_name(const char *name);
