// Reverse mode: from a task to the task that computes its gradient.

#pragma once

#include "base/notes.h"
#include "ir/kernel.h"

typedef struct ReverseOptions {
    // The gradient runs on memory as the whole forward launch left it. Otherwise a tape has put
    // memory back as the task found it. Shared arrays are always put back.
    bool bare;
    bool lockstep;        // as in Target
    bool has_slow_memory; // likewise
    bool save_everything; // recomputes nothing, for comparison
    Notes *notes;
} ReverseOptions;

// Gives a gradient to each shared array that a derivative flows through.
void add_shared_gradients(const Tasks *tasks);

// The result may hold doubts, which `reject_doubts` must see once dead code is gone.
Task reverse_task(const Task *forward, ReverseOptions options);

// Unwinds with AJ_ERROR_GRADIENT if the function relies on a value in doubt. A doubt whose
// message is a warning is left for the launch to judge.
void reject_doubts(const Function *function);

// The task, with no derivative in anything that it writes.
Function *sever_stores(const Function *task);
