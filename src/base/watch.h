// Lets the embedder stop a long call. Whatever runs kernels counts its work, looks at the clock
// after each millisecond or so of it, and asks the handler if that is due. So a short call never
// reads the clock, and no thread or signal is needed. Only the calling thread may use these.

#pragma once

#include "base/environment.h"

// Work is counted in instructions of the IR, as a CPU runs them.
enum { WORK_BETWEEN_LOOKS = 1 << 20 };

// Reports AJ_ERROR_INTERRUPTED if the handler says to stop, or in a child that it forks.
aj_status watch_look(Environment *environment);

static inline aj_status watch_count(Environment *environment, uint64_t work) {
    environment->watch.work += work;
    return environment->watch.work < WORK_BETWEEN_LOOKS ? AJ_OK : watch_look(environment);
}

// At the start of a call into the library.
static inline void watch_restart(Environment *environment) {
    environment->watch.work = 0;
    environment->watch.due = 0;
}
