// Begins, ends and destroys recordings.

#include "runtime/recording/recording.h"

bool is_recording(const Tape *tape) {
    return tape && tape->recording && !tape->unwinding && !tape->broken;
}

// ---- While it is open

typedef struct Opening {
    Tape *tape;
    aj_array *const *arrays[2];
    size_t counts[2];
} Opening;

static void touch(Tape *tape, Alias *alias, uint32_t first) {
    for (uint32_t i = first; i < tape->parts.count; i++)
        cell_set_add(&tape->store, &alias->touched, &tape->parts.items[i]);
    tape->parts.count = first;
}

// What is outside has touched a port, so a constant that is written there zeroes its gradient.
static void open_recording(void *data) {
    const Opening *opening = data;
    Tape *tape = opening->tape;
    aj_recording *recording = NEW(&tape->arena, aj_recording);
    recording->tape = tape;
    link_insert(&tape->context->recordings, &recording->link);
    tape->recording = recording;
    for (size_t side = 0; side < COUNT_OF(opening->arrays); side++) {
        for (size_t i = 0; i < opening->counts[side]; i++) {
            const aj_array *array = opening->arrays[side][i];
            if (!array || array->context != tape->context)
                fail(tape_environment(tape), AJ_ERROR_ARGUMENT, NULL,
                     "a port of a recording is missing, or belongs to another context");
            if (!array->gradient)
                continue;
            Alias *alias = alias_of(tape, &array->view, &array->gradient->view, NULL);
            space_of(tape, array->gradient->view.storage);
            uint32_t first = tape->parts.count;
            cells_append_view(&tape->arena, &tape->parts, &array->view, NULL);
            touch(tape, alias, first);
            alias->is_port = true;
            recording->varies |= side == 0;
        }
    }
}

aj_status aj_recording_begin(aj_context *context, aj_array *const *inputs, size_t input_count,
                             aj_array *const *outputs, size_t output_count) {
    if (context->forward_mode || (context->device && context->device->graph))
        return report(&context->environment, AJ_ERROR_USAGE, NULL, "a recording cannot begin %s",
                      context->forward_mode ? "in forward mode" : "while a graph records");
    aj_status status = aj_tape_begin(context);
    if (status != AJ_OK)
        return status;
    context->tape->pool.limit = UINT64_MAX;
    status = run_guarded(context, open_recording,
                         &(Opening){context->tape, {inputs, outputs}, {input_count, output_count}});
    if (status != AJ_OK)
        aj_tape_discard(context);
    return status;
}

// Earlier recordings have touched the cells that are left of a history.
void recording_meet(Tape *tape, Space *space) {
    history_check(tape->context, space->storage);
    History *history = space->storage->history;
    if (!history)
        return;
    space_of(tape, history->gradient.storage);
    uint32_t first = tape->parts.count;
    Alias *alias = alias_for_map(tape, &space->aliases, history->gradient);
    cell_set_list(&tape->store, &history->left, &tape->parts);
    touch(tape, alias, first);
}

// A backward function may answer for an array that no launch of its entry uses.
void recording_note_access(Tape *tape, const aj_array *array, bool writes) {
    if (array->gradient && !writes && !tape->custom_depth)
        warn(
            tape_environment(tape), NULL,
            "the host reads an array that has a gradient, and no derivative passes through what it "
            "computes from that; use a kernel, or read it where no gradient is recorded");
    if (!array->gradient || !tape->custom_depth || !tape->backward)
        return;
    alias_of(tape, &array->view, &array->gradient->view, NULL);
    space_of(tape, array->gradient->view.storage);
    space_of(tape, array->view.storage)->inherits |= !writes;
}

// ---- Ending

// Leaves USED with the cells of each history that were not overwritten, and CLEARED with the cells
// that a backward function answers for.
static void walk_entry(Tape *tape, const Entry *entry, bool is_custom) {
    const Use *end = entry->uses.items + entry->uses.count;
    for (const Use *use = entry->uses.items; use < end; use++) {
        Space *space = space_of(tape, use->storage);
        if (!entry->call || !use->alias)
            continue;
        if (!space->name)
            space->name = entry->call->variant->kernel->arrays.items[use->array].name;
        if (use->kind != USE_READ || space->inherits ||
            !any_marked(tape, USED, use->storage, &use->cells))
            continue;
        space->inherits = true;
        space->location = entry->call->variant->tasks.items[entry->task].location;
    }
    for (const Use *use = entry->uses.items; use < end; use++) {
        if (use->kind != USE_WRITTEN)
            continue;
        space_of(tape, use->storage)->is_written = true;
        if (use->whole && !effect_reads(use->effect))
            unmark_cells(tape, USED, use->storage, &use->cells);
        if (is_custom)
            mark_cells(tape, CLEARED, use->storage, &use->cells);
    }
}

static void walk_log(Tape *tape) {
    unmark_all(tape, USED);
    unmark_all(tape, CLEARED);
    for (uint32_t i = 0; i < tape->storages.count; i++) {
        Storage *storage = tape->storages.items[i];
        uint32_t first = tape->parts.count;
        if (storage && storage->history)
            cell_set_list(&tape->store, &storage->history->left, &tape->parts);
        for (; tape->parts.count > first; tape->parts.count--)
            mark_cells(tape, USED, storage, &LAST(tape->parts));
    }
    const Entry *entries = tape->entries.items;
    for (uint32_t i = 0, next = 0; i < tape->entries.count; i++) {
        while (next < tape->entries.count && (next < i || !entries[next].backward))
            next++;
        walk_entry(tape, &entries[i],
                   next < tape->entries.count && entries[next].custom_first <= i);
    }
}

// The one gradient of a space that is not a port's, or NULL.
static Alias *find_state(Tape *tape, const Space *space) {
    Alias *state = NULL;
    for (Alias *alias = space->aliases; alias; alias = alias->next) {
        if (alias->is_port)
            continue;
        if (space->storage->is_borrowed || state)
            fail(tape_environment(tape), AJ_ERROR_GRADIENT, NULL,
                 "'%s' %s, so it must be an input or an output of the recording",
                 space->name ? space->name : "an array",
                 state ? "has two gradients" : "is borrowed and has a gradient");
        state = alias;
    }
    return state;
}

static void list_cut(Tape *tape, Passage *passage) {
    History *history = passage->before;
    uint32_t first = tape->parts.count;
    cell_set_list(&tape->store, &history->live, &tape->parts);
    for (; tape->parts.count > first; tape->parts.count--) {
        const CellsList *cut = history_split(history, &LAST(tape->parts), false);
        for (uint32_t i = 0; i < cut->count; i++)
            PUSH(&tape->arena, &passage->cut, cut->items[i]);
    }
}

static void open_passage(aj_recording *recording, const Space *space, const Alias *state) {
    Tape *tape = recording->tape;
    PUSH(&tape->arena, &recording->passages,
         (Passage){.values = space->storage,
                   .gradient = state->layers[0],
                   .name = space->name,
                   .location = space->location});
    if (!space->storage->history ||
        !(space->inherits || (space->is_written && space->sets[USED].root)))
        return;
    LAST(recording->passages).before = history_retain(space->storage->history);
    list_cut(tape, &LAST(recording->passages));
    recording->varies = true;
}

// A recording that reads cut cells takes the cuts upon itself, as if it had written them.
static void close_passage(aj_recording *recording, Passage *passage) {
    Tape *tape = recording->tape;
    const Space *space = passage->values->space;
    if (!space->is_written && !passage->cut.count) {
        passage->after = history_retain(passage->before);
        return;
    }
    uint32_t first = tape->parts.count;
    if (recording->varies) {
        cell_set_list(&tape->store, &space->sets[USED], &tape->parts);
        cell_set_list(&tape->store, &space->sets[CLEARED], &tape->parts);
        cell_set_list(&tape->store, &find_state(tape, space)->written, &tape->parts);
    }
    if (tape->parts.count > first) {
        if (passage->values->graphs)
            refuse_replayed(tape->context, passage->name);
        history_create(tape->context, passage->gradient, &passage->after);
        passage->after->recording = recording;
    }
    for (; tape->parts.count > first; tape->parts.count--)
        history_add(passage->after, &LAST(tape->parts));
    history_set(passage->values, passage->values->arrays ? passage->after : NULL);
    if (passage->values->shares)
        history_before_sharing(tape->context, passage->values);
}

static void pass_histories(void *data) {
    aj_recording *recording = data;
    Tape *tape = recording->tape;
    walk_log(tape);
    for (uint32_t i = 0; i < tape->storages.count; i++) {
        Storage *storage = tape->storages.items[i];
        if (!storage || storage->space->storage != storage)
            continue;
        const Alias *state = find_state(tape, storage->space);
        if (state)
            open_passage(recording, storage->space, state);
        else if (storage->space->is_written)
            history_set(storage, NULL);
    }
    for (uint32_t i = 0; i < recording->passages.count; i++)
        close_passage(recording, &recording->passages.items[i]);
}

static void copy_reliance(Reliance *reliance) {
    aj_recording *recording = reliance->recording;
    for (; reliance->cells.count; reliance->cells.count--) {
        const Cells *cells = &LAST(reliance->cells);
        push_copy(&recording->copies, take_copy(recording->tape, FOR_CERTAIN, reliance->storage,
                                                cells, cells_home(reliance->storage, cells)));
    }
}

static void unlink_reliance(Reliance *reliance) {
    if (reliance->link)
        *reliance->link = reliance->next;
    if (reliance->link && reliance->next)
        reliance->next->link = reliance->link;
    reliance->link = NULL;
}

// A graph would make the copies again at each replay.
void settle_reliances(Storage *storage) {
    if (storage->reliances && storage->device->graph)
        fail(storage->device->environment, AJ_ERROR_GRADIENT, NULL,
             "a graph cannot write or share an array that a recording's gradient still needs; "
             "record the graph first, or after the backward pass");
    while (storage->reliances) {
        copy_reliance(storage->reliances);
        unlink_reliance(storage->reliances);
    }
}

static void rely_on(aj_recording *recording, const Space *space) {
    Tape *tape = recording->tape;
    Storage *storage = space->storage;
    if (storage->is_borrowed && !space->may_change)
        return;
    Reliance *reliance = NEW(&tape->arena, Reliance);
    *reliance = (Reliance){.recording = recording, .storage = storage};
    cell_set_list(&tape->store, &space->sets[PROTECTED], &reliance->cells);
    if (storage->is_borrowed || storage->shares || storage->graphs) {
        copy_reliance(reliance);
        return;
    }
    PUSH(&tape->arena, &recording->reliances, reliance);
    if ((reliance->next = storage->reliances))
        reliance->next->link = &reliance->next;
    *(reliance->link = &storage->reliances) = reliance;
}

static void close_recording(void *data) {
    aj_recording *recording = data;
    Tape *tape = recording->tape;
    refuse_broken(tape);
    finish_recording(tape);
    stop_tracking(tape);
    recording->has_ended = true;
    pass_histories(recording);
    const Spaces *protected = &tape->users[PROTECTED];
    for (uint32_t i = 0; recording->varies && i < protected->count; i++)
        if (protected->items[i]->sets[PROTECTED].root)
            rely_on(recording, protected->items[i]);
    tape->unwinding = true;
    pool_trim(&tape->pool);
    set_in_use(tape, false);
}

aj_status aj_recording_end(aj_context *context, aj_recording **ended) {
    Tape *tape = context->tape;
    if (!tape || !tape->recording || tape->unwinding || tape->custom_depth)
        return misuse(context, tape && tape->custom_depth
                                   ? "a custom entry is still open; aj_custom_end closes it"
                                   : "no recording is open");
    aj_recording *recording = tape->recording;
    aj_status status = run_guarded(context, close_recording, recording);
    *ended = status == AJ_OK && recording->varies ? recording : NULL;
    if (status != AJ_OK)
        recording_discard(recording);
    else if (!recording->varies)
        aj_recording_destroy(recording);
    return status;
}

// ---- Afterwards

void recording_count(aj_recording *recording, int change) {
    if (!recording)
        return;
    bool was_current = recording->current;
    recording->current += (uint32_t)change;
    if (was_current == (recording->current != 0))
        return;
    aj_context *context = recording->tape->context;
    context->current_count += (size_t)change;
    link_remove(&recording->link);
    link_insert(was_current ? &context->recordings : &context->current_recordings,
                &recording->link);
}

size_t aj_current_recordings(const aj_context *context, aj_recording **list, size_t capacity) {
    Link *link = context->current_recordings.next;
    for (size_t i = 0; i < MIN(capacity, context->current_count); i++, link = link->next)
        list[i] = (aj_recording *)link;
    return context->current_count;
}

static aj_recording *source_of(const Passage *passage) {
    return passage->before ? passage->before->recording : NULL;
}

size_t aj_recording_sources(const aj_recording *recording, aj_recording **list, size_t capacity) {
    size_t count = 0;
    const Passage *passages = recording->passages.items;
    for (uint32_t i = 0; i < recording->passages.count; i++) {
        aj_recording *source = source_of(&passages[i]);
        for (uint32_t k = 0; source && k < i; k++)
            source = source_of(&passages[k]) == source ? NULL : source;
        if (source && count++ < capacity)
            list[count - 1] = source;
    }
    return count;
}

static void destroy_recording(aj_recording *recording, const char *loss) {
    for (uint32_t i = 0; i < recording->reliances.count; i++)
        unlink_reliance(recording->reliances.items[i]);
    for (uint32_t i = 0; i < recording->passages.count; i++) {
        History *after = recording->passages.items[i].after;
        if (after && after->recording == recording)
            history_spoil(after, loss);
        history_release(after);
        history_release(recording->passages.items[i].before);
    }
    link_remove(&recording->link);
    tape_destroy(recording->tape);
}

void aj_recording_destroy(aj_recording *recording) {
    if (recording && recording->tape != recording->tape->context->tape)
        destroy_recording(recording, "comes from a recording that has been freed");
}

// Where it cannot even work out what it wrote, no history that it met can be trusted.
void recording_discard(aj_recording *recording) {
    static const char loss[] = "was written by a recording that did not finish";
    Tape *tape = recording->tape;
    if (recording->has_ended || tape->broken ||
        run_guarded(tape->context, pass_histories, recording) != AJ_OK) {
        for (uint32_t i = 0; i < tape->storages.count; i++)
            if (tape->storages.items[i])
                history_spoil(tape->storages.items[i]->history, loss);
    }
    destroy_recording(recording, loss);
}
