// A program's whole use of the library, for the tests of what may go wrong around it. It uses no
// cmocka, so it may run on any thread and in a forked child.

#pragma once

#include "adjoin.h"

typedef struct Work {
    const char *device;
    const char *cache; // a folder, or NULL
    aj_context *context;
    aj_module *module;
    aj_array *x, *y, *a, *b, *c;
    char printed[64];
    const char *wrong; // the first result that was not right, or NULL
} Work;

// A job stops at its first failure, leaves no tape or graph open, and may be run again.
typedef aj_status WorkJob(Work *work);

// Makes the context, opens the device and makes the arrays, as far as that has not been done.
WorkJob work_prepare;

WorkJob work_launch, work_print, work_bare_gradient, work_tape, work_tape_within_budget,
    work_stubborn_tape, work_tiles, work_forward_mode, work_graph, work_recording, work_explain,
    work_build, work_load, work_list_devices;

// Lasts long enough for the threads of a pool to wake and take part.
WorkJob work_long_launch;

// The two halves of work_tape.
WorkJob work_begin_tape, work_end_tape;

// Launches a kernel that no other number has compiled.
aj_status work_compile(Work *work, int number);

// NULL if the status is AJ_OK and every result was right; otherwise what went wrong.
const char *work_problem(const Work *work, aj_status status);

// Removes a folder and the files in it.
void remove_folder(const char *path);
