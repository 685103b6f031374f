// The backward pass: steps back through the window, and sweeps forward to make the next one.

#include "runtime/graph/graph.h"
#include "runtime/tape/log.h"
#include "runtime/transfer.h"

// ---- Finals

static void displace(Tape *tape, Storage *storage, const Cells *cells) {
    uint32_t first = split_cells(tape, DISPLACED, storage, cells, false);
    for (uint32_t i = first; i < tape->parts.count; i++) {
        Cells part = tape->parts.items[i];
        push_copy(&space_of(tape, storage)->finals,
                  take_copy(tape, FOR_CERTAIN, storage, &part, cells_home(storage, &part)));
    }
    if (tape->parts.count > first)
        mark_cells(tape, DISPLACED, storage, cells);
    tape->parts.count = first;
}

// Cells that may have their final values again give up their finals, so that arrays with a time
// axis are not copied whole. Those finals are among the newest, if they are there at all.
static void return_finals(Tape *tape, const Entry *entry, bool going_back) {
    enum { MOST_SEARCHED = 16 };
    for (const Use *use = entry->uses.items; use < entry->uses.items + entry->uses.count; use++) {
        if (!(going_back ? use->first : use->last))
            continue;
        Copy **link = &space_of(tape, use->storage)->finals;
        for (int i = 0; *link && i < MOST_SEARCHED; i++) {
            if (!cells_contain(&use->cells, &(*link)->cells)) {
                link = &(*link)->next;
                continue;
            }
            require(tape_environment(tape), put_back(tape, *link));
            unmark_cells(tape, DISPLACED, use->storage, &(*link)->cells);
            drop_copy(tape, link);
        }
    }
}

static void mark_ends(Tape *tape, bool firsts) {
    unmark_all(tape, USED);
    for (uint32_t i = 0; i < tape->entries.count; i++) {
        Uses uses = tape->entries.items[firsts ? i : tape->entries.count - 1 - i].uses;
        for (Use *use = uses.items; use < uses.items + uses.count; use++)
            if (use->kind == USE_WRITTEN)
                *(firsts ? &use->first : &use->last) =
                    !any_marked(tape, USED, use->storage, &use->cells);
        for (const Use *use = uses.items; use < uses.items + uses.count; use++)
            if (use->kind == USE_WRITTEN || (firsts && use->kind == USE_READ))
                mark_cells(tape, USED, use->storage, &use->cells);
    }
}

// ---- Sweeping forward

// Returns false, with nothing put back, if making room has changed the segments.
static bool restore_checkpoint(Tape *tape) {
    uint64_t merges = tape->merges;
    for (const Copy *copy = LAST(tape->segments).copies; copy; copy = copy->next) {
        Cells cells = copy->cells;
        displace(tape, copy->storage, &cells);
        if (tape->merges != merges)
            return false;
    }
    for (const Copy *copy = LAST(tape->segments).copies; copy; copy = copy->next)
        require(tape_environment(tape), put_back(tape, copy));
    return true;
}

static void repeat_task(Tape *tape, const Entry *entry) {
    Call *call = entry->call;
    Variant *variant = call->variant;
    if (tape->rounds && entry->loads &&
        call_evaluate(call, variant_footprint(variant, entry->task)) != entry->loads)
        fail(tape_environment(tape), AJ_ERROR_GRADIENT, variant->tasks.items[entry->task].location,
             "repeating this launch took another course, since parallel sums round differently "
             "each time; give the tape a budget under which it repeats nothing");
    call->repeated = true;
    run_step(call, &variant->executables[FORWARD].steps[entry->task], entry->task, NULL);
    tape->context->tape_statistics[AJ_TAPE_LAUNCHES_REPEATED] += entry->task == 0;
}

static void repeat_entry(Tape *tape, uint32_t index) {
    Environment *environment = tape_environment(tape);
    const Entry *entry = &tape->entries.items[index];
    if (entry->call && entry->task == 0)
        call_take_frame(entry->call);
    for (const Use *use = entry->uses.items; use < entry->uses.items + entry->uses.count; use++)
        if (use->kind == USE_WRITTEN)
            displace(tape, use->storage, &use->cells);
    before_entry(tape, index);
    for (const Copy *output = entry->outputs; output; output = output->next) {
        Copy placed = *output;
        if (!placed.storage && entry->call)
            placed.storage = entry->call->frame;
        require(environment, put_back(tape, &placed));
    }
    if (entry->filled)
        require(environment, view_write(entry->filled, entry->filling));
    if (entry->call && !entry->keeps_outputs)
        repeat_task(tape, entry);
    return_finals(tape, entry, false);
    after_entry(tape, index);
    if (entry->call && entry->task + 1 == entry->call->variant->tasks.count)
        call_drop_frame(entry->call);
}

static void sweep_last_segment(Tape *tape) {
    if (!tape->marked) {
        mark_ends(tape, true);
        mark_ends(tape, false);
        tape->marked = true;
    }
    Sweep sweep;
    start_sweep(tape, &sweep);
    for (uint32_t i = LAST(tape->segments).first; i < tape->position; i++) {
        if (tape->entries.items[i].starts)
            plan_sweep(tape, &sweep, i);
        repeat_entry(tape, i);
        arena_release(&tape->context->scratch);
    }
    stop_tracking(tape);
}

// ---- Stepping back

static void restore_entry(Tape *tape, Entry *entry, bool late) {
    for (Copy **link = &entry->copies; *link;) {
        const Copy *copy = *link;
        bool is_due = copy->storage && copy->late == late;
        if (is_due) {
            displace(tape, copy->storage, &copy->cells);
            require(tape_environment(tape), put_back(tape, copy));
        }
        if (is_due && !tape->recording)
            drop_copy(tape, link);
        else
            link = &(*link)->next;
    }
}

static aj_status undo_temporaries(Tape *tape) {
    aj_status status = AJ_OK;
    while (tape->temporaries) {
        status = status == AJ_OK ? put_back(tape, tape->temporaries) : status;
        storage_release(tape->temporaries->storage);
        drop_copy(tape, &tape->temporaries);
    }
    return status;
}

// A gradient task repeats the stores that it reads back, so each try starts from here.
static void prepare_gradient(void *data) {
    Tape *tape = data;
    const Entry *entry = &tape->entries.items[tape->position - 1];
    for (const Copy *copy = tape->temporaries; copy; copy = copy->next)
        if (!copy->storage->holds_gradients)
            require(tape_environment(tape), put_back(tape, copy));
    for (const Copy *copy = entry->copies; copy; copy = copy->next)
        if (!copy->storage)
            call_restore_frame(entry->call, entry->gradient, copy->lot.buffer, copy->late);
}

static void run_gradient(Tape *tape, const Entry *entry) {
    if (!entry->call->frame)
        call_take_frame(entry->call);
    prepare_gradient(tape);
    for (const Use *use = entry->uses.items; use < entry->uses.items + entry->uses.count; use++)
        if (use->kind == USE_SPARED)
            spare_cells(tape, use->storage, &use->cells);
    run_step(entry->call, entry->gradient, entry->task, &(Retry){prepare_gradient, tape});
}

uint64_t tape_random_key(const Tape *tape, const Call *call, const Task *drawing) {
    const Entry *end = &tape->entries.items[tape->position - 1];
    uint64_t arguments = call_hash_arguments(call);
    uint64_t key = 0;
    uint32_t count = 0;
    for (const Entry *entry = tape->entries.items + end->custom_first; entry < end; entry++) {
        if (entry->call && entry->task == 0 && entry->call->variant == call->variant &&
            call_hash_arguments(entry->call) == arguments) {
            key = entry->call->random_key;
            count++;
        }
    }
    if (count != 1)
        fail(tape_environment(tape), AJ_ERROR_GRADIENT, drawing->location,
             "a custom backward function can draw random numbers only by repeating exactly one "
             "launch of its entry, but the entry launched this kernel with these arguments %u "
             "times; keep the numbers in an array instead",
             count);
    return key;
}

// The function's own error stands, if it is that of a call which it made.
static void call_backward_function(Tape *tape, const Entry *entry) {
    Environment *environment = tape_environment(tape);
    environment_release(environment);
    environment->status = AJ_OK;
    aj_status status = entry->backward(tape->context, entry->user);
    if (status != AJ_OK && status != environment->status)
        report(environment, status, NULL, "a custom backward function failed");
    require(environment, status);
}

static void step_back(Tape *tape) {
    Entry *entry = &tape->entries.items[tape->position - 1];
    restore_entry(tape, entry, false);
    if (entry->gradient)
        run_gradient(tape, entry);
    if (entry->backward)
        call_backward_function(tape, entry);
    require(tape_environment(tape), undo_temporaries(tape));
    restore_entry(tape, entry, true);
    for (const Use *use = entry->uses.items; use < entry->uses.items + entry->uses.count; use++)
        if (use->kind == USE_ZEROED)
            require(tape_environment(tape),
                    cells_zero(tape->device, cells_home(use->storage, &use->cells), &use->cells));
    return_finals(tape, entry, true);
    if (!tape->recording)
        drop_copies(tape, &entry->copies);
    drop_copies(tape, &entry->outputs);
    if (entry->call && entry->task == 0)
        call_drop_frame(entry->call);
    arena_release(&tape->context->scratch);
    tape->position--;
}

// If the window never lost an entry, it has left memory as a segment found it.
static void leave_segment(Tape *tape) {
    if (tape->repeats && !restore_checkpoint(tape))
        return;
    drop_copies(tape, &LAST(tape->segments).copies);
    tape->segments.count--;
}

static void unwind_log(void *data) {
    Tape *tape = data;
    refuse_broken(tape);
    finish_recording(tape);
    if (tape->starved)
        fail_for_budget(tape, tape->starved);
    if (tape->device->graph)
        graph_check_premises(tape->device->graph);
    stop_tracking(tape);
    tape->unwinding = true;
    while (tape->position) {
        tape->current = tape->position - 1;
        while (!tape->entries.items[tape->current].starts)
            tape->current--;
        if (tape->segments.count && LAST(tape->segments).first >= tape->position)
            leave_segment(tape);
        else if (!tape->segments.count || tape->window < tape->position)
            step_back(tape);
        else if (restore_checkpoint(tape))
            sweep_last_segment(tape);
    }
}

aj_status return_displaced(Tape *tape) {
    aj_status status = undo_temporaries(tape);
    for (uint32_t i = 0; i < tape->storages.count; i++) {
        for (Copy **finals = &tape->homes.items[i]->finals; *finals; drop_copy(tape, finals))
            status = status == AJ_OK ? put_back(tape, *finals) : status;
    }
    unmark_all(tape, DISPLACED);
    for (; tape->position; tape->position--)
        if (tape->entries.items[tape->position - 1].call)
            call_drop_frame(tape->entries.items[tape->position - 1].call);
    return status;
}

aj_status run_backward(Tape *tape) {
    aj_status status = run_guarded(tape->context, unwind_log, tape);
    aj_status undone = return_displaced(tape);
    return undone == AJ_OK ? status : undone;
}

void rewind_kept(Tape *tape, const Copy *copies) {
    for (const Copy *copy = copies; copy; copy = copy->next) {
        displace(tape, copy->storage, &copy->cells);
        require(tape_environment(tape), put_back(tape, copy));
    }
    for (tape->position = tape->entries.count; tape->position;)
        step_back(tape);
}
