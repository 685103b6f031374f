// A task of the source may run as several steps, so their times are gathered until the next launch
// begins, and then count once for each task and once for the kernel.

#include "runtime/profile.h"

#include <string.h>

#include "runtime/call.h"

enum { TRACE_KEPT = 100000 }; // at least; it is cut back whenever it has twice as many

static void append_to_trace(Profile *profile, aj_timing timing, double seconds) {
    Timings *trace = &profile->trace;
    if (trace->count == 2 * TRACE_KEPT) {
        memcpy(trace->items, trace->items + TRACE_KEPT, TRACE_KEPT * sizeof(aj_timing));
        trace->count = TRACE_KEPT;
    }
    timing.count = 1;
    timing.seconds = timing.least = timing.most = seconds;
    PUSH(&profile->arena, trace, timing);
}

static void end_launch(void *data) {
    Profile *profile = data;
    uint32_t count = profile->shares.count;
    profile->shares.count = 0;
    profile->call = NULL;
    for (uint32_t i = 0; i < count; i++) {
        Share share = profile->shares.items[i];
        aj_timing *row = &profile->totals.items[share.row];
        row->least = row->count ? MIN(row->least, share.seconds) : share.seconds;
        row->most = MAX(row->most, share.seconds);
        row->seconds += share.seconds;
        row->count++;
        if (row->task != AJ_ANY)
            append_to_trace(profile, *row, share.seconds);
    }
}

// Rows are found by name, since a kernel may be destroyed while its records are wanted.
static uint32_t find_row(Profile *profile, Arena *scratch, aj_timing like) {
    const char *key = arena_format(scratch, "%d %d %d %u %s", like.gradient, like.parallel,
                                   like.task, like.line, like.kernel);
    Word *word = map_insert(&profile->arena, &profile->rows, key, strlen(key));
    if (!word->number) {
        like.kernel = arena_string(&profile->arena, like.kernel, strlen(like.kernel));
        PUSH(&profile->arena, &profile->totals, like);
        word->number = profile->totals.count;
    }
    return (uint32_t)word->number - 1;
}

static void charge(Profile *profile, uint32_t row, double seconds) {
    for (uint32_t i = 0; i < profile->shares.count; i++) {
        if (profile->shares.items[i].row == row) {
            profile->shares.items[i].seconds += seconds;
            return;
        }
    }
    PUSH(&profile->arena, &profile->shares, (Share){row, seconds});
}

void profile_add(Profile *profile, const Call *call, const Step *step, uint32_t task,
                 double seconds) {
    // A new call may have the address of the last. The steps then start over, or are another's.
    if (call != profile->call || step == profile->first_step ||
        step->executable != profile->executable) {
        end_launch(profile);
        profile->call = call;
        profile->first_step = step;
        profile->executable = step->executable;
    }
    const Variant *variant = call->variant;
    Arena *scratch = &variant->owner->module->context->scratch;
    aj_timing like = {.kernel = variant->kernel->name,
                      .gradient = step->executable != &variant->executables[FORWARD],
                      .task = AJ_ANY};
    charge(profile, find_row(profile, scratch, like), seconds);

    const Task *source = &variant->tasks.items[task];
    like.task = (int)task;
    like.line = source->location ? location_line(source->location) : 0;
    like.parallel = source->body->body.arguments.count > 0;
    charge(profile, find_row(profile, scratch, like), seconds);
}

aj_status aj_profile(aj_context *context, aj_profile_view view, const aj_timing **timings,
                     size_t *count) {
    Profile *profile = &context->profile;
    if (!profile->is_on)
        return misuse(context, "the profiler is off; AJ_OPTION_PROFILE turns it on");
    if (view != AJ_PROFILE_TOTALS && view != AJ_PROFILE_TRACE)
        return report(&context->environment, AJ_ERROR_USAGE, NULL, "there is no view %d",
                      (int)view);
    aj_status status = guard(&context->environment, end_launch, profile);
    const Timings *list = view == AJ_PROFILE_TRACE ? &profile->trace : &profile->totals;
    *timings = list->items;
    *count = list->count;
    return status;
}

void aj_profile_clear(aj_context *context) {
    Profile *profile = &context->profile;
    arena_release(&profile->arena);
    *profile = (Profile){.arena = profile->arena, .is_on = profile->is_on};
}
