// Finds the space behind each storage, and keeps each space's sets of cells.

#include <string.h>

#include "runtime/recording/recording.h"

static Space *new_space(Tape *tape, Storage *storage) {
    Space *space = NEW(&tape->arena, Space);
    space->storage = storage;
    space->element_size = sizeof(Bits);
    return space;
}

// Makes room for the storage of a space, which the caller then sets.
static Storage **add_home(Tape *tape, Space *space) {
    tape->homes.count = tape->storages.count;
    PUSH(&tape->arena, &tape->homes, space);
    PUSH(&tape->arena, &tape->storages, NULL);
    return &LAST(tape->storages);
}

static void attach(Tape *tape, Storage *storage, Space *space) {
    enum { PROMISED = AJ_LOAN_READ_ONLY | AJ_LOAN_GUARDED };
    Storage **slot = add_home(tape, space);
    *slot = storage_retain(storage);
    storage->space = space;
    space->is_open |= storage_is_open(storage);
    space->may_change |= storage->shares || (storage->loan.flags & PROMISED) != PROMISED;
    if (tape->recording && storage->history && !tape->unwinding)
        recording_meet(tape, space);
}

void set_in_use(Tape *tape, bool in_use) {
    for (uint32_t i = 0; i < tape->storages.count; i++)
        if (tape->storages.items[i])
            tape->storages.items[i]->space = in_use ? tape->homes.items[i] : NULL;
    tape->context->tape = in_use ? tape : NULL;
}

static Cells cells_of_storage(const Storage *storage) {
    return cells_run(storage_origin(storage), storage->memory->size);
}

static uint64_t end_of(const Storage *storage) {
    return storage_origin(storage) + storage->memory->size;
}

static Space *new_stretch(Tape *tape, uint64_t begin, uint64_t end) {
    Space *space = new_space(tape, NULL);
    Storage **slot = add_home(tape, space);
    space->storage = *slot = storage_borrow(tape->device, begin, end - begin);
    if (!space->storage)
        unwind(tape_environment(tape));
    space->storage->space = space;
    return space;
}

static void move_aliases(Alias **to, Alias **from) {
    while (*from) {
        Alias *alias = *from;
        *from = alias->next;
        alias->next = *to;
        *to = alias;
    }
}

static void absorb(Tape *tape, Space *space, Space *part) {
    for (SetKind kind = 0; kind < SET_KINDS; kind++) {
        uint32_t first = tape->parts.count;
        cell_set_list(&tape->store, &part->sets[kind], &tape->parts);
        cell_set_clear(&tape->store, &part->sets[kind]);
        for (uint32_t i = first; i < tape->parts.count; i++)
            mark_cells(tape, kind, space->storage, &tape->parts.items[i]);
        tape->parts.count = first;
    }
    move_aliases(&space->aliases, &part->aliases);
    move_aliases(&space->duals, &part->duals);
    space->element_size = MIN(space->element_size, part->element_size);
    space->is_open |= part->is_open;
    space->may_change |= part->may_change;
    part->successor = space;
    if (!part->shadow)
        return;
    need_shadow(tape, space->storage);
    const Cells *cells = &part->shadow->cells;
    if (space->shadow)
        require(tape_environment(tape),
                cells_copy(tape->device, shadow_site(tape, space->storage, cells),
                           (Site){.buffer = part->shadow->lot.buffer}, cells));
    drop_copies(tape, &part->shadow);
}

// Stretches do not overlap, so a wrap that overlaps some joins them into one.
static Space *stretch_around(Tape *tape, const Storage *storage) {
    Spaces *stretches = &tape->stretches;
    uint64_t begin = storage_origin(storage);
    uint64_t end = end_of(storage);
    uint32_t first = 0;
    for (uint32_t beyond = stretches->count; first < beyond;) {
        uint32_t middle = first + (beyond - first) / 2;
        if (end_of(stretches->items[middle]->storage) <= begin)
            first = middle + 1;
        else
            beyond = middle;
    }
    uint32_t last = first;
    for (; last < stretches->count && storage_origin(stretches->items[last]->storage) < end;
         last++) {
        begin = MIN(begin, storage_origin(stretches->items[last]->storage));
        end = MAX(end, end_of(stretches->items[last]->storage));
    }
    if (last == first + 1 && stretches->items[first]->storage->memory->size == end - begin)
        return stretches->items[first];

    Space *space = new_stretch(tape, begin, end);
    for (uint32_t i = first; i < last; i++)
        absorb(tape, space, stretches->items[i]);
    uint32_t after = stretches->count - last;
    PUSH(&tape->arena, stretches, NULL);
    memmove(stretches->items + first + 1, stretches->items + last, after * sizeof(Space *));
    stretches->items[first] = space;
    stretches->count = first + 1 + after;
    return space;
}

Space *space_of(Tape *tape, Storage *storage) {
    if (!storage->space)
        attach(tape, storage,
               storage->is_borrowed ? stretch_around(tape, storage) : new_space(tape, storage));
    while (storage->space->successor)
        storage->space = storage->space->successor;
    return storage->space;
}

void mark_cells(Tape *tape, SetKind kind, Storage *storage, const Cells *cells) {
    Space *space = space_of(tape, storage);
    if (!space->listed[kind])
        PUSH(&tape->arena, &tape->users[kind], space);
    space->listed[kind] = true;
    cell_set_add(&tape->store, &space->sets[kind], cells);
}

void unmark_cells(Tape *tape, SetKind kind, Storage *storage, const Cells *cells) {
    cell_set_remove(&tape->store, &space_of(tape, storage)->sets[kind], cells);
}

void unmark_all(Tape *tape, SetKind kind) {
    for (Spaces *users = &tape->users[kind]; users->count; users->count--) {
        cell_set_clear(&tape->store, &LAST(*users)->sets[kind]);
        LAST(*users)->listed[kind] = false;
    }
}

void list_marked(Tape *tape, SetKind kind, Uses *uses) {
    for (uint32_t i = 0; i < tape->users[kind].count; i++) {
        const Space *space = tape->users[kind].items[i];
        uint32_t first = tape->parts.count;
        cell_set_list(&tape->store, &space->sets[kind], &tape->parts);
        for (uint32_t k = first; k < tape->parts.count; k++)
            PUSH(&tape->arena, uses, (Use){.storage = space->storage, tape->parts.items[k]});
        tape->parts.count = first;
    }
}

uint32_t split_cells(Tape *tape, SetKind kind, Storage *storage, const Cells *cells, bool marked) {
    CellSet *set = &space_of(tape, storage)->sets[kind];
    uint32_t first = tape->parts.count;
    cell_set_split(&tape->store, set, cells, marked, &tape->parts);
    return first;
}

bool any_marked(Tape *tape, SetKind kind, Storage *storage, const Cells *cells) {
    uint32_t first = split_cells(tape, kind, storage, cells, true);
    bool any = tape->parts.count > first;
    tape->parts.count = first;
    return any;
}

void mark_unless(Tape *tape, SetKind kind, SetKind unless, Storage *storage, const Cells *cells) {
    uint32_t first = split_cells(tape, unless, storage, cells, false);
    for (uint32_t i = first; i < tape->parts.count; i++)
        mark_cells(tape, kind, storage, &tape->parts.items[i]);
    tape->parts.count = first;
}

void need_shadow(Tape *tape, Storage *storage) {
    Space *space = space_of(tape, storage);
    if (space->shadow || !space->is_open)
        return;
    if (!space->is_watched)
        PUSH(&tape->arena, &tape->watched, space);
    space->is_watched = true;
    Cells all = cells_of_storage(space->storage);
    space->shadow =
        take_copy(tape, FOR_CERTAIN, space->storage, &all, cells_home(space->storage, &all));
}

void tape_watch(Tape *tape, Storage *storage) {
    if (!storage->space || storage->holds_gradients || tape->unwinding || tape->broken)
        return;
    tape->broken = true;
    Space *space = space_of(tape, storage);
    space->is_open = space->may_change = true;
    need_shadow(tape, storage);
    tape->broken = false;
}

Site shadow_site(Tape *tape, Storage *storage, const Cells *cells) {
    const Copy *shadow = space_of(tape, storage)->shadow;
    if (!shadow)
        return cells_home(storage, cells);
    Buffer buffer = shadow->lot.buffer;
    buffer.offset += cells->start - shadow->cells.start;
    return (Site){.buffer = buffer};
}
