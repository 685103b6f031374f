// What the rest of the runtime asks of the tape. log.h says how it works.

#pragma once

#include "runtime/call.h"
#include "runtime/transfer.h"

// Whether a custom backward function is running, which may launch bare gradients.
bool tape_is_unwinding(const Tape *tape);

// Whether there is a tape, and it will itself derive the gradient of what is launched now.
bool tape_derives(const Tape *tape);

// Whether a custom entry with no backward function is open, so that what is stored is a constant.
bool tape_stores_constants(const Tape *tape);

// For a call that a backward function makes, and whose task `drawing` draws random numbers: the
// key of the one launch like it in the function's entry. Unwinds if there is not exactly one.
uint64_t tape_random_key(const Tape *tape, const Call *call, const Task *drawing);

// Refuses a new gradient for a view whose cells have already stopped a derivative.
aj_status tape_admit_gradient(Tape *tape, const View *view);

// For a storage that has just been shared. Unwinds.
void tape_watch(Tape *tape, Storage *storage);

// Compiles the gradient that a launch will need, so that a refusal comes before anything changes.
// Unwinds.
void tape_prepare(const Tape *tape, Variant *variant);

// Runs a call's tasks, and records them. Unwinds.
void tape_launch(Tape *tape, Call *call);

// Writes to a view, and records that.
aj_status tape_write(Tape *tape, const View *view, Contents contents);
