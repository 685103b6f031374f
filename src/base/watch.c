#include "base/watch.h"

#include "base/foreign.h"
#include "base/os.h"

#define SECONDS_BETWEEN_QUESTIONS 0.05

aj_status watch_look(Environment *environment) {
    Watch *watch = &environment->watch;
    watch->work = 0;
    if (!watch->handler || os_seconds() < watch->due)
        return AJ_OK;
    uint32_t generation = process_generation();
    bool stops = watch->due > 0 && watch->handler(watch->user);
    watch->due = os_seconds() + SECONDS_BETWEEN_QUESTIONS;
    if (generation != process_generation())
        return report(environment, AJ_ERROR_INTERRUPTED, NULL,
                      "interrupted by a fork, which does not copy the threads of a launch");
    return stops ? report(environment, AJ_ERROR_INTERRUPTED, NULL, "interrupted") : AJ_OK;
}
