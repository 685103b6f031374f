// One launch of a kernel, with its arguments captured, and the running of its tasks.

#pragma once

#include "runtime/module.h"

// It holds a reference to its module, to each view's storage and to its frame.
typedef struct Call {
    uint32_t references;
    size_t size; // of its memory
    Variant *variant;
    uint64_t random_key;
    Storage *frame;
    bool repeated; // by a tape, so it prints nothing
    uint32_t view_count;
    Bits *scalars; // for each of the kernel's scalars that is an argument
    View views[];  // for each of its arrays that is an argument or an argument's derivative
} Call;

// Captures the arguments that `match_arguments` left in the variant's kernel. The call is the
// caller's from the moment `*made` is set. Unwinds.
void call_create(Variant *variant, Call **made);
void call_release(Call *call);

// The same for two calls of one variant that were given the same numbers and the same cells.
uint64_t call_hash_arguments(const Call *call);

// The key for the random numbers of the context's launch with this number.
uint64_t random_key_of(const aj_context *context, uint64_t launch);

// Tells a later bare gradient of the call's variant that this call has drawn random numbers.
void call_publish_key(const Call *call);

// A call has a frame of zeros at first. A tape keeps calls without theirs. The first unwinds.
void call_take_frame(Call *call);
void call_drop_frame(Call *call);

// Whether a gradient task reads an array as its forward task left it, not as it found it.
bool step_reads_at_exit(const Call *call, const Step *gradient, uint32_t array);

// Whether it uses shared arrays of the one kind or the other, and the way to set just those from
// a copy of the frame. The second unwinds.
bool step_reads_frame(const Call *call, const Step *gradient, bool at_exit);
void call_restore_frame(const Call *call, const Step *gradient, Buffer copy, bool at_exit);

// Unwinds.
void call_move(const Call *call, Moves moves);

// As `footprint_evaluate`. A load waits for the device. Unwinds.
uint64_t call_evaluate(const Call *call, Footprint *footprint);

// Where an argument, a shared array, or a derivative of either lies.
Buffer call_buffer(const Call *call, uint32_t array);
Span call_span(const Call *call, uint32_t array);

// What a gradient task calls before it runs some of its iterations again.
typedef struct Retry {
    void (*prepare)(void *data);
    void *data;
} Retry;

// step.c: runs the steps at one place, and passes on its prints, warnings and faults. `task` is the
// position of the forward task that it is, or derives from. `retry` may be NULL. Unwinds.
void run_step(const Call *call, Step *step, uint32_t task, const Retry *retry);

// Just the first of those steps, and unseen by any graph but for its dispatches.
void run_task(const Call *call, Step *step, uint32_t task, const Retry *retry);

// A task that neither prints nor loads its bounds can have its launches listed and not made.
typedef struct Rehearsal {
    const uint32_t *room; // for each stream that is measured, in records
    Buffer status;        // where it reports; no launch zeroes that
    void (*dispatch)(const struct Rehearsal *rehearsal, const Step *step, const Launch *launch);
    void *data;
} Rehearsal;

void rehearse_task(const Call *call, Step *step, uint32_t task, const Rehearsal *rehearsal);

// The value of a SCALAR_RANDOM.
uint32_t random_word(const Call *call, uint32_t task, const Scalar *scalar);

// What starting a task counts as, to base/watch.h.
enum { LAUNCH_WORK = 1 << 12 };
