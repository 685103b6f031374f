// Trials run in a child process, so that a crash or a hang is only another verdict. The parent
// never opens a device, and the child keeps its devices from one trial to the next.

#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "trial.h"

// What the two processes share.
typedef struct Desk {
    Request request;
    Progress progress;
    Tally tally;
} Desk;

typedef struct Worker {
    Environment *environment;
    const FuzzOptions *options;
    Desk *desk;
    FILE *log;   // of what the child prints
    pid_t child; // zero while there is none
    int socket;
} Worker;

// These two unwind.
void worker_open(Worker *worker, Environment *environment, const FuzzOptions *options);

// Runs the desk's request, in a new child if there is none.
Verdict worker_run(Worker *worker);

// Ends the child, since a fault may have left it or its device in any state.
void worker_retire(Worker *worker);
void worker_close(Worker *worker);
