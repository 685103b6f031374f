// Runs one launch of a compiled task, on as many threads as pay for themselves.

#pragma once

#include "device/cpu/ledgers.h"

// A task, compiled for one layout.
typedef struct Variant {
    TaskFunction *function;
    LaneLayout layout;
    uint32_t lanes;
    TaskNeeds needs;
    double pace;              // seconds that one iteration took in the last launch
    uint32_t without_ledgers; // for so many more launches
} Variant;

typedef struct Scheduler {
    Environment *environment;
    ThreadPool *pool;
    uint32_t threads;
    char *memory; // the launch's buffer addresses, then each worker's block and scratch
    size_t memory_size;
    Ledgers ledgers;
} Scheduler;

aj_status scheduler_start(Scheduler *scheduler, Environment *environment, uint32_t threads);
void scheduler_stop(Scheduler *scheduler);

// What to expect of a variant that has not run yet.
double first_pace(TaskNeeds needs);

aj_status schedule_launch(Scheduler *scheduler, const Task *task, Variant *variant,
                          const Launch *launch);

// Copies rows, on several threads if there is enough to share. With no source memory, it
// zeroes one row.
void schedule_copy(Scheduler *scheduler, Buffer target, Buffer source, const Rows *rows);
