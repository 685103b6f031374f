// Turns launches, writes by the host and custom entries into entries of the log.

#include "runtime/tape/log.h"
#include "runtime/transfer.h"

// A write is sparse if its box is at least so large, and so many times the bytes that it stores.
enum { SPARSE_BOX = 4096, SPARSE_RATIO = 64 };

// ---- Entries

static Entry *push_entry(Tape *tape, Entry entry) {
    entry.uses.items = arena_copy(&tape->arena, entry.uses.items, entry.uses.count * sizeof(Use));
    entry.starts = tape->at_start;
    entry.weight_before = tape->weight;
    for (uint32_t i = 0; i < entry.uses.count; i++)
        space_of(tape, entry.uses.items[i].storage);
    PUSH(&tape->arena, &tape->entries, entry);
    tape->at_start = false;
    tape->position = tape->entries.count;
    if (entry.call)
        entry.call->references++;
    tape->weight += before_entry(tape, tape->entries.count - 1);
    return &LAST(tape->entries);
}

static void finish_entry(Tape *tape, bool repeatable) {
    const Entry *entry = &LAST(tape->entries);
    for (const Use *use = entry->uses.items; use < entry->uses.items + entry->uses.count; use++)
        if (use->kind == USE_WRITTEN && space_of(tape, use->storage)->shadow)
            require(tape_environment(tape),
                    cells_copy(tape->device, shadow_site(tape, use->storage, &use->cells),
                               cells_home(use->storage, &use->cells), &use->cells));
    after_entry(tape, tape->entries.count - 1);
    if (!repeatable)
        keep_outputs(tape, tape->entries.count - 1);
}

// Within a custom entry, the backward function answers for the gradients.
static bool answers_for_gradients(const Tape *tape) {
    return !tape->custom_depth || !tape->backward;
}

static void record_unseen_writes(Tape *tape, Storage *storage, const Cells *cells) {
    const Space *space = space_of(tape, storage);
    if (!space->shadow)
        return;
    Arena *scratch = &tape->context->scratch;
    Changes changes = cells_compare(scratch, tape->device, shadow_site(tape, storage, cells),
                                    cells_home(storage, cells), cells, space->element_size);
    if (!changes.count)
        return;
    if (tape->device->graph)
        fail(tape_environment(tape), AJ_ERROR_GRADIENT, NULL,
             "the host wrote to borrowed memory within a tape, and a graph cannot repeat that");
    Uses *uses = &tape->unseen;
    uses->count = 0;
    for (const Change *change = changes.items; change < changes.items + changes.count; change++)
        PUSH(&tape->arena, uses,
             (Use){storage, cells_run(change->start, change->size), USE_WRITTEN, EFFECT_STORE,
                   .whole = true});
    account_for_duals(tape, uses);
    uint32_t writes = uses->count;
    account_for_gradients(tape, uses, false, NULL);
    push_entry(tape, (Entry){.uses = *uses});
    for (const Use *dual = uses->items + changes.count; dual < uses->items + writes; dual++)
        require(tape_environment(tape),
                cells_zero(tape->device, cells_home(dual->storage, &dual->cells), &dual->cells));
    finish_entry(tape, false);
}

// Takes the cells to look at from `parts`.
static void record_unseen_parts(Tape *tape, const Space *space, uint32_t first) {
    for (uint32_t i = first; i < tape->parts.count; i++) {
        Cells part = tape->parts.items[i];
        record_unseen_writes(tape, space->storage, &part);
    }
    tape->parts.count = first;
}

// Before a dual is used by itself. A change to its values that came to light only afterwards would
// zero a direction that was given for the new values.
static void watch_values_of(Tape *tape, const Storage *dual) {
    for (uint32_t i = 0; dual->holds_tangents && !tape->unwinding && i < tape->watched.count; i++) {
        const Space *space = tape->watched.items[i];
        uint32_t first = tape->parts.count;
        for (const Alias *alias = space->duals; alias; alias = alias->next)
            if (alias->layers[0].storage == dual)
                cell_set_list(&tape->store, &alias->touched, &tape->parts);
        record_unseen_parts(tape, space, first);
    }
}

// Shadows the open memory that the tape will rely on, and looks for changes to it.
static void watch_open(Tape *tape, uint32_t first) {
    for (uint32_t i = first; i < tape->uses.count; i++) {
        const Use *use = &tape->uses.items[i];
        if (!space_of(tape, use->storage)->is_open)
            continue;
        record_unseen_writes(tape, use->storage, &use->cells);
        if (use->alias || use->kind == USE_NEEDED || use->kind == USE_NEEDED_AT_EXIT ||
            tape->segments.count)
            need_shadow(tape, use->storage);
    }
}

static void start_call(Tape *tape) {
    plan_recording(tape);
    tape->at_start = true;
    tape->reads_gradient = false;
    tape->uses.count = 0;
}

void finish_recording(Tape *tape) {
    start_call(tape);
    for (uint32_t i = 0; i < tape->watched.count; i++) {
        Space *space = tape->watched.items[i];
        uint32_t first = tape->parts.count;
        cell_set_list(&tape->store, &space->sets[PROTECTED], &tape->parts);
        cell_set_list(&tape->store, &space->sets[EXPOSED], &tape->parts);
        for (const Alias *alias = space->aliases; alias; alias = alias->next)
            cell_set_list(&tape->store, &alias->touched, &tape->parts);
        for (const Alias *dual = space->duals; dual; dual = dual->next)
            cell_set_list(&tape->store, &dual->touched, &tape->parts);
        record_unseen_parts(tape, space, first);
        drop_copies(tape, &space->shadow);
    }
}

// ---- Custom entries

static void note_custom_uses(Tape *tape) {
    const Use *end = tape->uses.items + tape->uses.count;
    for (const Use *use = tape->uses.items; use < end; use++)
        if (use->kind == USE_READ)
            mark_unless(tape, USED, CLEARED, use->storage, &use->cells);
    for (const Use *use = tape->uses.items; use < end; use++) {
        bool clears = use->effect == EFFECT_CLEAR && use->whole;
        if (use->kind == USE_WRITTEN)
            mark_unless(tape, clears ? CLEARED : USED, clears ? USED : CLEARED, use->storage,
                        &use->cells);
    }
}

void record_custom_end(Tape *tape) {
    start_call(tape);
    list_marked(tape, USED, &tape->uses);
    unmark_all(tape, USED);
    unmark_all(tape, CLEARED);
    for (uint32_t i = 0, count = tape->uses.count; i < count; i++) {
        Use needed = tape->uses.items[i];
        needed.kind = USE_NEEDED;
        PUSH(&tape->arena, &tape->uses, needed);
    }
    watch_open(tape, 0);
    push_entry(tape, (Entry){.uses = tape->uses,
                             .backward = tape->backward,
                             .user = tape->user,
                             .custom_first = tape->custom_first});
}

// ---- Launches

static void add_uses(Tape *tape, const View *view, const Patch *patch, Use use) {
    uint32_t first = tape->parts.count;
    cells_append_view(&tape->arena, &tape->parts, view, patch);
    use.storage = view->storage;
    if (!tape->unwinding) {
        Space *space = space_of(tape, view->storage);
        space->element_size = MIN(space->element_size, type_size(view->type));
    }
    for (uint32_t i = first; i < tape->parts.count; i++) {
        use.cells = tape->parts.items[i];
        double size = (double)cells_size(&use.cells);
        double stored = patch ? patch->count * type_size(view->type) : size;
        // A graph's replay may change other cells.
        bool sparse = !use.whole && size >= SPARSE_BOX && stored * SPARSE_RATIO <= size &&
                      !tape->device->graph;
        use.changes = sparse ? (uint32_t)MIN(stored, UINT32_MAX) : 0;
        PUSH(&tape->arena, &tape->uses, use);
    }
    tape->parts.count = first;
}

// A tangent is used wherever its values are.
static void add_patch(Tape *tape, const Call *call, const Patch *patch, Use use) {
    const Kernel *kernel = call->variant->kernel;
    uint32_t tangent = kernel->arrays.items[patch->array].tangent;
    add_uses(tape, &call->views[patch->array], patch, use);
    use.alias = NULL;
    use.constant = false;
    if (kernel->carries_tangents && tangent != NO_ARRAY)
        add_uses(tape, &call->views[tangent], patch, use);
}

static Alias *alias_of_array(Tape *tape, const Call *call, uint32_t array) {
    const Kernel *kernel = call->variant->kernel;
    uint32_t gradient = kernel->arrays.items[array].gradient;
    if (gradient == NO_ARRAY || tape->unwinding)
        return NULL;
    uint32_t tangent = kernel->arrays.items[gradient].tangent;
    return alias_of(tape, &call->views[array], &call->views[gradient],
                    kernel->carries_tangents && tangent != NO_ARRAY ? &call->views[tangent] : NULL);
}

static bool is_gradient(const Call *call, const Patch *patch) {
    return call->views[patch->array].storage->holds_gradients;
}

// Returns whether the task can be repeated.
static bool add_forward_uses(Tape *tape, Entry *entry) {
    const Call *call = entry->call;
    Footprint *footprint = variant_footprint(call->variant, entry->task);
    entry->loads = call_evaluate(call, footprint);
    tape->patches.count = 0;
    footprint_patches(footprint, &tape->arena, &tape->patches);
    tape->rounds |= footprint_repeatability(footprint) == REPEATS_BUT_FOR_ROUNDING;
    bool repeatable = footprint_repeatability(footprint) != DOES_NOT_REPEAT;
    for (uint32_t i = 0; i < tape->patches.count; i++) {
        const Patch *patch = &tape->patches.items[i];
        repeatable = repeatable && !is_gradient(call, patch);
        if (is_gradient(call, patch))
            continue;
        const View *view = &call->views[patch->array];
        watch_values_of(tape, view->storage);
        Use use = {.effect = patch->effect,
                   .array = patch->array,
                   .alias = alias_of_array(tape, call, patch->array),
                   .whole = patch->whole};
        use.constant = !use.alias && type_in(view->type, FLOATS);
        if (effect_reads(patch->effect))
            add_patch(tape, call, patch, use);
        use.kind = USE_WRITTEN;
        if (patch->effect != EFFECT_LOAD)
            add_patch(tape, call, patch, use);
    }
    return repeatable;
}

// A gradient task keeps within its forward task's footprint, which is the tighter of the two
// where indices pass through saved records.
static void clip_gradient_patches(Tape *tape) {
    Patches *list = &tape->gradient_patches;
    tape->clipped.count = 0;
    for (const Patch *patch = list->items; patch < list->items + list->count; patch++) {
        for (uint32_t k = 0; k < tape->patches.count; k++) {
            const Patch *forward = &tape->patches.items[k];
            Patch part = *patch;
            bool loads = patch->effect == EFFECT_LOAD;
            part.effect = loads ? EFFECT_LOAD : EFFECT_STORE;
            part.whole = false;
            if (forward->array == patch->array &&
                (loads ? effect_reads(forward->effect) : forward->effect != EFFECT_LOAD) &&
                patch_clip(&part, forward))
                patches_add(&tape->arena, &tape->clipped, part);
        }
    }
}

static void add_gradient_uses(Tape *tape, Entry *entry, Purpose purpose) {
    const Call *call = entry->call;
    Executable *executable = variant_executable(call->variant, purpose, NULL);
    Step *gradient = &executable->steps[entry->task];
    if (!gradient->task)
        return;
    entry->gradient = gradient;
    for (Use *use = tape->uses.items; use < tape->uses.items + tape->uses.count; use++)
        use->late = use->kind == USE_WRITTEN && step_reads_at_exit(call, gradient, use->array);

    Footprint *footprint = executable->footprints[entry->task];
    call_evaluate(call, footprint);
    tape->gradient_patches.count = 0;
    footprint_patches(footprint, &tape->arena, &tape->gradient_patches);
    clip_gradient_patches(tape);
    for (uint32_t i = 0; i < tape->clipped.count; i++) {
        const Patch *patch = &tape->clipped.items[i];
        if (is_gradient(call, patch))
            fail(tape_environment(tape), AJ_ERROR_GRADIENT, gradient->task->location,
                 "the gradient needs the values of '%s', which is itself a gradient and changes "
                 "in the backward pass; copy it to another array first",
                 call->variant->kernel->arrays.items[patch->array].name);
        UseKind kind = patch->effect != EFFECT_LOAD                       ? USE_SPARED
                       : step_reads_at_exit(call, gradient, patch->array) ? USE_NEEDED_AT_EXIT
                                                                          : USE_NEEDED;
        add_patch(tape, call, patch, (Use){.kind = kind});
    }
}

// The dual of an array that the tape meets for the first time is an input, so this comes after the
// search for changes.
static void watch_duals(Tape *tape, const Call *call) {
    const Kernel *kernel = call->variant->kernel;
    for (uint32_t i = 0; kernel->carries_tangents && i < tape->patches.count; i++) {
        uint32_t array = tape->patches.items[i].array;
        uint32_t tangent = kernel->arrays.items[array].tangent;
        if (tangent != NO_ARRAY && space_of(tape, call->views[array].storage)->is_open) {
            note_dual(tape, &call->views[array], &call->views[tangent]);
            need_shadow(tape, call->views[array].storage);
        }
    }
}

// A framework's user expects every float to pass its derivative on.
static void warn_of_constants(Tape *tape, const Entry *entry) {
    const Variant *variant = entry->call->variant;
    for (const Use *use = tape->uses.items; use < tape->uses.items + tape->uses.count; use++)
        if (use->kind == USE_WRITTEN && use->constant && use->effect != EFFECT_CLEAR &&
            tape->reads_gradient)
            warn(tape_environment(tape), variant->tasks.items[entry->task].location,
                 "no derivative passes through '%s', which has no gradient; give it one, or write "
                 "it where no gradient is recorded",
                 variant->kernel->arrays.items[use->array].name);
}

static void record_task(Tape *tape, Call *call, uint32_t task, Step *forward) {
    Entry entry = {.call = call, .task = task};
    tape->uses.count = 0;
    bool repeatable = add_forward_uses(tape, &entry);
    watch_open(tape, 0);
    watch_duals(tape, call);
    bool flows = !tape_stores_constants(tape);
    bool needs_task =
        account_for_gradients(tape, &tape->uses, flows, call->variant->tasks.items[task].location);
    if (tape->recording && flows)
        warn_of_constants(tape, &entry);
    uint32_t first = tape->uses.count;
    if (!tape->custom_depth || needs_task)
        add_gradient_uses(tape, &entry, needs_task ? SEVERED_GRADIENT : TAPED_GRADIENT);
    watch_open(tape, first);
    if (!answers_for_gradients(tape))
        note_custom_uses(tape);
    entry.uses = tape->uses;
    push_entry(tape, entry);
    run_step(call, forward, task, NULL);
    finish_entry(tape, repeatable);
}

static void spare_writes(Tape *tape) {
    for (const Use *use = tape->uses.items; use < tape->uses.items + tape->uses.count; use++)
        if (use->kind == USE_WRITTEN)
            spare_cells(tape, use->storage, &use->cells);
}

static void launch_for_backward_function(Tape *tape, Call *call, Executable *forward) {
    for (uint32_t task = 0; task < forward->step_count; task++) {
        tape->uses.count = 0;
        add_forward_uses(tape, &(Entry){.call = call, .task = task});
        spare_writes(tape);
        run_step(call, &forward->steps[task], task, NULL);
    }
}

void tape_prepare(const Tape *tape, Variant *variant) {
    if (tape_derives(tape))
        variant_executable(variant, TAPED_GRADIENT, NULL);
}

void tape_launch(Tape *tape, Call *call) {
    Executable *forward = &call->variant->executables[FORWARD];
    if (tape->unwinding) {
        launch_for_backward_function(tape, call, forward);
        return;
    }
    bool sound = !tape->broken;
    tape->broken = true;
    if (sound)
        start_call(tape);
    for (uint32_t task = 0; task < forward->step_count; task++) {
        if (sound)
            record_task(tape, call, task, &forward->steps[task]);
        else
            run_step(call, &forward->steps[task], task, NULL);
    }
    call_drop_frame(call);
    tape->broken = !sound;
}

// ---- Writes by the host

typedef struct HostWrite {
    Tape *tape;
    const View *view;
    Contents contents;
} HostWrite;

static void record_write(void *data) {
    const HostWrite *write = data;
    Tape *tape = write->tape;
    Contents contents = write->contents;
    Use use = {.kind = USE_WRITTEN, contents.fills ? EFFECT_CLEAR : EFFECT_STORE, .whole = true};
    if (tape->unwinding) {
        tape->uses.count = 0;
        add_uses(tape, write->view, NULL, use);
        spare_writes(tape);
        require(tape_environment(tape), view_write(write->view, contents));
        return;
    }
    tape->broken = true;
    start_call(tape);
    watch_values_of(tape, write->view->storage);
    add_uses(tape, write->view, NULL, use);
    watch_open(tape, 0);
    if (answers_for_gradients(tape))
        account_for_gradients(tape, &tape->uses, false, NULL);
    else
        note_custom_uses(tape);
    Entry entry = {.uses = tape->uses};
    if (contents.fills && tape->uses.count) {
        entry.filled = arena_copy(&tape->arena, write->view, sizeof(View));
        entry.filling = contents;
        entry.filling.data = arena_copy(&tape->arena, contents.data, contents.size);
    }
    push_entry(tape, entry);
    require(tape_environment(tape), view_write(write->view, contents));
    finish_entry(tape, contents.fills);
    tape->broken = false;
}

aj_status tape_write(Tape *tape, const View *view, Contents contents) {
    if (tape->broken || view->storage->holds_gradients)
        return view_write(view, contents);
    return run_guarded(tape->context, record_write, &(HostWrite){tape, view, contents});
}
