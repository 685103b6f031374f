// The life of a tape, and its part of adjoin.h.

#include <stdlib.h>
#include <string.h>

#include "runtime/recording/recording.h"

// The part of the device's memory that is the budget by default.
enum { DEFAULT_SHARE = 4 };

bool tape_is_unwinding(const Tape *tape) { return tape->unwinding; }

bool tape_derives(const Tape *tape) { return tape && !tape->custom_depth && !tape->unwinding; }

bool tape_stores_constants(const Tape *tape) { return tape->custom_depth && !tape->backward; }

void aj_tape_set_budget(aj_context *context, uint64_t bytes) { context->tape_budget = bytes; }

uint64_t aj_tape_statistic(const aj_context *context, aj_tape_quantity quantity) {
    return (size_t)quantity < COUNT_OF(context->tape_statistics)
               ? context->tape_statistics[quantity]
               : 0;
}

aj_status aj_tape_begin(aj_context *context) {
    if (context->tape)
        return misuse(context, context->tape->unwinding
                                   ? "a tape cannot begin in a custom backward function"
                                   : "a tape is already recording");
    aj_status status = need_device(context);
    Tape *tape = status == AJ_OK ? heap_allocate(&context->environment, sizeof(Tape)) : NULL;
    if (!tape)
        return context->environment.status;
    Device *device = context->device;
    *tape = (Tape){.arena.environment = &context->environment,
                   .context = context,
                   .device = device,
                   .pool = {.stock = &context->stock,
                            .device = device,
                            .arena = &tape->arena,
                            .limit = context->tape_budget},
                   .store.arena = &tape->arena,
                   .tracking = true,
                   .protecting = true};
    if (!tape->pool.limit)
        tape->pool.limit = device->memory_size / DEFAULT_SHARE;
    memset(context->tape_statistics, 0, sizeof context->tape_statistics);
    context->tape = tape;
    return AJ_OK;
}

void tape_destroy(Tape *tape) {
    if (tape->context->tape == tape)
        set_in_use(tape, false);
    pool_release(&tape->pool);
    for (uint32_t i = 0; i < tape->storages.count; i++)
        storage_release(tape->storages.items[i]);
    for (uint32_t i = 0; i < tape->entries.count; i++)
        call_release(tape->entries.items[i].call);
    arena_release(&tape->arena);
    free(tape);
}

void refuse_broken(const Tape *tape) {
    if (tape->broken)
        fail(tape_environment(tape), AJ_ERROR_GRADIENT, NULL,
             "a launch on this tape failed part way, so the tape has no gradient");
}

aj_status aj_tape_backward(aj_context *context) {
    if (!context->tape || context->tape->unwinding)
        return misuse(context, "no tape is recording");
    if (context->tape->recording)
        return misuse(context, "the tape is a recording's, which aj_recording_end ends");
    if (context->tape->custom_depth)
        return misuse(context, "a custom entry is still open; aj_custom_end closes it");
    aj_status status = run_backward(context->tape);
    tape_destroy(context->tape);
    return status;
}

void aj_tape_discard(aj_context *context) {
    Tape *tape = context->tape;
    if (tape && !tape->unwinding)
        tape->recording ? recording_discard(tape->recording) : tape_destroy(tape);
}

aj_status aj_custom_begin(aj_context *context, aj_backward *backward, void *user) {
    Tape *tape = context->tape;
    if (tape && !tape->unwinding && !tape->custom_depth++) {
        tape->backward = backward;
        tape->user = user;
        tape->custom_first = tape->entries.count;
    }
    return AJ_OK;
}

static void end_custom_entry(void *data) {
    Tape *tape = data;
    tape->broken = true;
    record_custom_end(tape);
    tape->broken = false;
}

aj_status aj_custom_end(aj_context *context) {
    Tape *tape = context->tape;
    if (!tape || tape->unwinding)
        return AJ_OK;
    if (!tape->custom_depth)
        return misuse(context, "no custom entry is open");
    if (--tape->custom_depth || !tape->backward || tape->broken)
        return AJ_OK;
    return run_guarded(context, end_custom_entry, tape);
}
