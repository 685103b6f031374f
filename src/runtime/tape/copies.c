// Decides what an entry copies before it writes, for the window and for the last checkpoint.

#include "runtime/tape/log.h"

enum {
    GRAIN = 64,       // a sparse write keeps this many bytes around each change
    MOST_PIECES = 16, // beyond this, one copy of all that is written is cheaper
};

static bool is_wanted(const Tape *tape, Reason reason) {
    const bool wanted[] = {[FOR_WINDOW] = is_in_window(tape),
                           [FOR_CHECKPOINT] = is_checkpointing(tape),
                           [FOR_OUTPUT] = tape->segments.count != 0,
                           [FOR_CERTAIN] = true};
    return wanted[reason] && !tape->starved;
}

// A recording that outgrows its budget goes on without copies, to learn how much it would need.
Copy *take_copy(Tape *tape, Reason reason, Storage *storage, const Cells *cells, Site source) {
    uint64_t size = cells_size(cells);
    Lot lot = {0};
    while (is_wanted(tape, reason) && !pool_take(&tape->pool, size, &lot)) {
        if (make_room(tape))
            continue;
        if (tape->unwinding)
            fail_for_budget(tape, tape->pool.held + size);
        tape->starved = tape->pool.held + size;
    }
    if (!lot.slab)
        return NULL;
    Copy *copy = tape->spare_copies ? tape->spare_copies : NEW(&tape->arena, Copy);
    tape->spare_copies = copy->next;
    *copy = (Copy){.storage = storage, .cells = *cells, .lot = lot};
    require(tape_environment(tape),
            cells_copy(tape->device, (Site){.buffer = lot.buffer, .packed = true}, source, cells));
    if (tape != tape->context->tape)
        return copy;
    uint64_t *statistics = tape->context->tape_statistics;
    statistics[AJ_TAPE_BYTES_COPIED] += storage ? size : 0;
    statistics[AJ_TAPE_PEAK_BYTES] = tape->pool.peak;
    return copy;
}

void push_copy(Copy **list, Copy *copy) {
    if (!copy)
        return;
    copy->next = *list;
    *list = copy;
}

void drop_copy(Tape *tape, Copy **link) {
    Copy *copy = *link;
    *link = copy->next;
    pool_give(&tape->pool, copy->lot);
    push_copy(&tape->spare_copies, copy);
}

void drop_copies(Tape *tape, Copy **list) {
    while (*list)
        drop_copy(tape, list);
}

uint64_t bytes_of_copies(const Copy *list) {
    uint64_t bytes = 0;
    for (; list; list = list->next)
        bytes += pool_rounded(cells_size(&list->cells));
    return bytes;
}

aj_status put_back(const Tape *tape, const Copy *copy) {
    return cells_copy(tape->device, cells_home(copy->storage, &copy->cells),
                      (Site){.buffer = copy->lot.buffer, .packed = true}, &copy->cells);
}

// Borrowed cells come from the shadow, which still has them after the host has written.
static Copy *copy_cells(Tape *tape, Reason reason, Storage *storage, const Cells *cells) {
    return take_copy(tape, reason, storage, cells, shadow_site(tape, storage, cells));
}

static Copy *copy_frame(Tape *tape, Reason reason, const Call *call) {
    Cells all = cells_run(0, call->variant->frame_size);
    return take_copy(tape, reason, NULL, &all, cells_home(call->frame, &all));
}

// A copy of more than is marked does no harm: it too is memory as the entry found it.
static uint32_t find_marked(Tape *tape, SetKind kind, const Use *use) {
    uint32_t first = split_cells(tape, kind, use->storage, &use->cells, true);
    uint64_t size = 0;
    for (uint32_t i = first; i < tape->parts.count; i++)
        size += cells_size(&tape->parts.items[i]);
    if (tape->parts.count - first > MOST_PIECES && size >= cells_size(&use->cells) / 2) {
        tape->parts.items[first] = use->cells;
        tape->parts.count = first + 1;
    }
    return first;
}

// A GPU copies one run several times as fast as many rows, so narrow gaps are copied too. Those of
// memory that others can reach may be in their use.
static Cells with_narrow_gaps(const Tape *tape, const Use *use, Cells cells) {
    Cells hull = cells_hull(&cells);
    bool may_fill = tape->device->is_gpu && !use->changes && !use->storage->is_borrowed &&
                    !use->storage->shares;
    return may_fill && cells_size(&cells) >= hull.run / 4 * 3 ? hull : cells;
}

// What a sparse write leaves unchanged stays protected.
static uint64_t copy_protected(Tape *tape, Entry *entry, const Use *use) {
    uint32_t first = find_marked(tape, PROTECTED, use);
    uint64_t weight = 0;
    for (uint32_t i = first; i < tape->parts.count; i++) {
        Cells part = with_narrow_gaps(tape, use, tape->parts.items[i]);
        Copy *copy = copy_cells(tape, FOR_WINDOW, use->storage, &part);
        weight += pool_rounded(cells_size(&part));
        push_copy(&entry->copies, copy);
        if (copy) {
            copy->late = use->late;
            copy->sparse = use->changes != 0;
        }
    }
    if (tape->parts.count > first && !use->changes)
        unmark_cells(tape, PROTECTED, use->storage, &use->cells);
    tape->parts.count = first;
    return use->changes ? MIN(weight, (uint64_t)use->changes * GRAIN / sizeof(float)) : weight;
}

// A cell that may not have been written stays unsettled. If the segment reads it later, a copy
// from then will do, since a repeat makes the same write, or none.
static void copy_exposed(Tape *tape, const Use *use) {
    uint32_t first = find_marked(tape, EXPOSED, use);
    for (uint32_t i = first; i < tape->parts.count; i++) {
        Cells part = tape->parts.items[i];
        Copy *copy = copy_cells(tape, FOR_CHECKPOINT, use->storage, &part);
        if (!copy)
            break;
        push_copy(&LAST(tape->segments).copies, copy);
        LAST(tape->segments).bytes += pool_rounded(cells_size(&part));
        unmark_cells(tape, EXPOSED, use->storage, &part);
        mark_cells(tape, SETTLED, use->storage, &part);
    }
    tape->parts.count = first;
    if (use->whole && is_checkpointing(tape))
        mark_cells(tape, SETTLED, use->storage, &use->cells);
}

static uint64_t copy_shared(Tape *tape, Entry *entry, bool at_exit) {
    if (!entry->gradient || !step_reads_frame(entry->call, entry->gradient, at_exit))
        return 0;
    Copy *copy = copy_frame(tape, FOR_WINDOW, entry->call);
    push_copy(&entry->copies, copy);
    if (copy)
        copy->late = at_exit;
    return pool_rounded(entry->call->variant->frame_size);
}

uint64_t before_entry(Tape *tape, uint32_t index) {
    Entry *entry = &tape->entries.items[index];
    const Use *end = entry->uses.items + entry->uses.count;
    for (const Use *use = entry->uses.items; use < end; use++) {
        if (use->kind == USE_NEEDED && tape->protecting)
            mark_cells(tape, PROTECTED, use->storage, &use->cells);
        if (use->kind == USE_READ && is_checkpointing(tape))
            mark_unless(tape, EXPOSED, SETTLED, use->storage, &use->cells);
    }
    uint64_t weight = copy_shared(tape, entry, false);
    for (const Use *use = entry->uses.items; use < end; use++) {
        if (use->kind == USE_WRITTEN && is_checkpointing(tape))
            copy_exposed(tape, use);
        if (use->kind == USE_WRITTEN && tape->protecting)
            weight += copy_protected(tape, entry, use);
    }
    return weight;
}

// Replaces a copy, which is in no list, by copies of just the grains that have changed since.
static void keep_changes(Tape *tape, Entry *entry, Copy *copy) {
    Site old = {.buffer = copy->lot.buffer, .packed = true};
    Changes changes = cells_compare(&tape->context->scratch, tape->device, old,
                                    cells_home(copy->storage, &copy->cells), &copy->cells, GRAIN);
    uint64_t size = 0;
    for (uint32_t i = 0; i < changes.count; i++)
        size += changes.items[i].size + sizeof(Copy);
    copy->sparse = false;
    if (size > cells_size(&copy->cells) / 2 && is_in_window(tape)) {
        push_copy(&entry->copies, copy);
        return;
    }
    for (const Change *change = changes.items; change < changes.items + changes.count; change++) {
        Cells cells = cells_run(change->start, change->size);
        Site source = {.buffer = {old.buffer.memory, old.buffer.offset + change->old_offset}};
        Copy *small = take_copy(tape, FOR_WINDOW, copy->storage, &cells, source);
        push_copy(&entry->copies, small);
        if (small)
            small->late = copy->late;
    }
    drop_copy(tape, &copy);
}

void after_entry(Tape *tape, uint32_t index) {
    Entry *entry = &tape->entries.items[index];
    for (uint32_t i = 0; tape->protecting && i < entry->uses.count; i++) {
        const Use *use = &entry->uses.items[i];
        if (use->kind == USE_NEEDED_AT_EXIT)
            mark_cells(tape, PROTECTED, use->storage, &use->cells);
    }
    copy_shared(tape, entry, true);
    for (Copy **link = &entry->copies; *link;) {
        Copy *copy = *link;
        if (!copy->sparse) {
            link = &copy->next;
            continue;
        }
        *link = copy->next;
        keep_changes(tape, entry, copy);
        link = &entry->copies;
    }
}

void keep_outputs(Tape *tape, uint32_t index) {
    Entry *entry = &tape->entries.items[index];
    entry->keeps_outputs = true;
    for (uint32_t i = 0; i < entry->uses.count; i++) {
        const Use *use = &entry->uses.items[i];
        if (use->kind == USE_WRITTEN)
            push_copy(&entry->outputs, copy_cells(tape, FOR_OUTPUT, use->storage, &use->cells));
    }
    if (entry->call && entry->call->frame)
        push_copy(&entry->outputs, copy_frame(tape, FOR_OUTPUT, entry->call));
}

// A temporary holds its storage, which a backward function may have made for itself.
void spare_cells(Tape *tape, Storage *storage, const Cells *cells) {
    enum { MOST_SEARCHED = 64 };
    const Copy *copy = tape->temporaries;
    for (int i = 0; copy && i < MOST_SEARCHED; i++, copy = copy->next)
        if (copy->storage == storage && cells_contain(&copy->cells, cells))
            return;
    push_copy(&tape->temporaries,
              take_copy(tape, FOR_CERTAIN, storage, cells, cells_home(storage, cells)));
    storage_retain(storage);
}
