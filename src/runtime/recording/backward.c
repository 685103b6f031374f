// Runs a recording backward, and hands the derivatives of its state on to its sources.

#include "runtime/recording/recording.h"

typedef struct Pass {
    aj_recording *recording;
    uint64_t number;
} Pass;

static const char *name_of(const Passage *passage) {
    return passage->name ? passage->name : "an array";
}

// What an earlier pass left, for a source that it never ran, is dropped.
static void join_pass(const Pass *pass, const Passage *passage, History *history) {
    if (history->pass > pass->number)
        fail(tape_environment(pass->recording->tape), AJ_ERROR_GRADIENT, passage->location,
             "two backward passes through '%s' are under way at once", name_of(passage));
    if (history->pass != pass->number)
        history_drop(history, &history->adjoint);
    history->pass = pass->number;
}

static void stand_in(const Pass *pass, Passage *passage) {
    Device *device = pass->recording->tape->device;
    Storage *gradient = passage->gradient.storage;
    if (passage->before)
        join_pass(pass, passage, passage->before);
    if (passage->after) {
        join_pass(pass, passage, passage->after);
        passage->adjoint = passage->after->adjoint;
        passage->after->adjoint = NULL;
    }
    if (!passage->adjoint)
        require(device->environment,
                device->kind->allocate(device, gradient->memory->size, &passage->adjoint));
    passage->own = gradient->memory;
    gradient->memory = passage->adjoint;
}

static char *read_whole(Tape *tape, Memory *memory) {
    char *bytes = arena_allocate(&tape->context->scratch, 1, memory->size);
    require(tape_environment(tape),
            tape->device->kind->read(tape->device, (Buffer){memory, 0}, bytes, memory->size));
    return bytes;
}

// Only if a recording runs before another that came later and read the same values.
static void add_adjoints(Tape *tape, Type type, Memory *sum, Memory *term) {
    char *sums = read_whole(tape, sum);
    const char *terms = read_whole(tape, term);
    for (size_t i = 0; i < sum->size / type_size(type); i++) {
        if (type == AJ_F64)
            ((double *)sums)[i] += ((const double *)terms)[i];
        else
            ((float *)sums)[i] += ((const float *)terms)[i];
    }
    require(tape_environment(tape),
            tape->device->kind->write(tape->device, (Buffer){sum, 0}, sums, sum->size));
}

static bool reaches_live_cells(Tape *tape, const Passage *passage) {
    const char *adjoint = read_whole(tape, passage->adjoint);
    Type type = passage->gradient.type;
    CellsList live = {0};
    cell_set_list(&(CellStore){.arena = &tape->context->scratch}, &passage->before->live, &live);
    for (uint32_t i = 0; i < live.count; i++) {
        Cells cells = gradient_cells(&passage->gradient, live.items[i]);
        for (uint64_t run = 0; run < cells_size(&cells) / cells.run; run++) {
            const char *first = adjoint + cells.start + cells_run_offset(&cells, false, run);
            for (const char *at = first; at < first + cells.run; at += type_size(type))
                if (type == AJ_F64 ? *(const double *)at != 0 : *(const float *)at != 0)
                    return true;
        }
    }
    return false;
}

static void hand_on(Tape *tape, Passage *passage) {
    History *before = passage->before;
    for (uint32_t i = 0; i < passage->cut.count; i++) {
        Cells cells = gradient_cells(&passage->gradient, passage->cut.items[i]);
        require(
            tape_environment(tape),
            cells_zero(tape->device, (Site){.buffer = {passage->adjoint, cells.start}}, &cells));
    }
    if (!before->recording) {
        if (reaches_live_cells(tape, passage))
            fail(tape_environment(tape), AJ_ERROR_GRADIENT, passage->location,
                 "the gradient goes on into an earlier value of '%s', which %s; to make that value "
                 "a constant, detach or overwrite it before it is used",
                 name_of(passage), before->loss);
    } else if (before->adjoint) {
        add_adjoints(tape, passage->gradient.type, before->adjoint, passage->adjoint);
    } else {
        before->adjoint = passage->adjoint;
        passage->adjoint = NULL;
    }
}

static void run_pass(void *data) {
    const Pass *pass = data;
    aj_recording *recording = pass->recording;
    Tape *tape = recording->tape;
    for (uint32_t i = 0; i < recording->passages.count; i++)
        stand_in(pass, &recording->passages.items[i]);
    rewind_kept(tape, recording->copies);
    for (uint32_t i = 0; i < recording->passages.count; i++)
        if (recording->passages.items[i].before)
            hand_on(tape, &recording->passages.items[i]);
}

static void end_passages(aj_recording *recording) {
    Device *device = recording->tape->device;
    for (uint32_t i = recording->passages.count; i-- > 0;) {
        Passage *passage = &recording->passages.items[i];
        if (passage->own)
            passage->gradient.storage->memory = passage->own;
        if (passage->adjoint)
            device->kind->release(device, passage->adjoint);
        passage->own = passage->adjoint = NULL;
    }
}

aj_status aj_recording_backward(aj_recording *recording, uint64_t pass) {
    Tape *tape = recording->tape;
    aj_context *context = tape->context;
    if (context->tape || context->forward_mode || context->device->graph || tape->broken)
        return report(&context->environment, AJ_ERROR_USAGE, NULL,
                      "a recording cannot run backward %s",
                      tape->broken ? "again, since memory or the device failed in its last pass"
                                   : "while a tape or a graph is in use, nor in forward mode");
    set_in_use(tape, true);
    aj_status status = run_guarded(context, run_pass, &(Pass){recording, pass});
    aj_status undone = return_displaced(tape);
    tape->broken = status == AJ_ERROR_MEMORY || undone != AJ_OK;
    end_passages(recording);
    pool_trim(&tape->pool);
    set_in_use(tape, false);
    return undone == AJ_OK ? status : undone;
}
