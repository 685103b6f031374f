// Keeps gradients in step with writes that pass no derivative back.
//
// A store takes the gradient of its cell, so that none reaches the value that it replaced. A write
// by the host, in a no-grad region, or through a view with some other gradient, must do as much.
// It zeroes only cells that an earlier entry touched: the rest are inputs, and keep their gradient.
//
// A derivative cannot pass between two arrays over the same memory unless they share a gradient.
// So a read is refused if the cells were last written through another gradient, or through none.

#include "runtime/tape/log.h"

// Each wrap of a borrowed gradient is a storage of its own.
Alias *alias_for_map(Tape *tape, Alias **list, GradientMap map) {
    Alias *alias = *list;
    while (alias && (!storages_compare(alias->layers[0].storage, map.storage) ||
                     alias->layers[0].shift != map.shift))
        alias = alias->next;
    if (!alias) {
        alias = NEW(&tape->arena, Alias);
        *alias = (Alias){.next = *list, .layers = {map}};
        *list = alias;
    }
    return alias;
}

Alias *alias_of(Tape *tape, const View *values, const View *gradient, const View *tangent) {
    Alias *alias = alias_for_map(tape, &space_of(tape, values->storage)->aliases,
                                 map_gradient(values, gradient));
    if (tangent)
        alias->layers[1] = map_gradient(values, tangent);
    return alias;
}

// Adds a use of the derivatives of those cells that have been touched, or of those that have not.
static void use_derivatives(Tape *tape, Uses *uses, Alias *alias, const Cells *cells, bool touched,
                            Use use) {
    uint32_t first = tape->parts.count;
    cell_set_split(&tape->store, &alias->touched, cells, touched, &tape->parts);
    for (uint32_t i = first; i < tape->parts.count; i++) {
        for (uint32_t layer = 0; layer < 2 && alias->layers[layer].storage; layer++) {
            use.storage = alias->layers[layer].storage;
            use.cells = gradient_cells(&alias->layers[layer], tape->parts.items[i]);
            PUSH(&tape->arena, uses, use);
        }
    }
    tape->parts.count = first;
}

void note_dual(Tape *tape, const View *values, const View *dual) {
    Alias *alias =
        alias_for_map(tape, &space_of(tape, values->storage)->duals, map_gradient(values, dual));
    space_of(tape, dual->storage);
    uint32_t first = tape->parts.count;
    cells_append_view(&tape->arena, &tape->parts, values, NULL);
    for (uint32_t i = first; i < tape->parts.count; i++)
        cell_set_add(&tape->store, &alias->touched, &tape->parts.items[i]);
    tape->parts.count = first;
}

void account_for_duals(Tape *tape, Uses *uses) {
    for (uint32_t i = 0, count = uses->count; i < count; i++) {
        Use use = uses->items[i];
        for (Alias *dual = space_of(tape, use.storage)->duals; dual; dual = dual->next)
            use_derivatives(tape, uses, dual, &use.cells, true, use);
    }
}

static bool meets(Tape *tape, CellSet *set, const Cells *cells) {
    uint32_t first = tape->parts.count;
    cell_set_split(&tape->store, set, cells, true, &tape->parts);
    bool any = tape->parts.count > first;
    tape->parts.count = first;
    return any;
}

static _Noreturn void refuse_aliases(const Tape *tape, const Location *location) {
    fail(tape_environment(tape), AJ_ERROR_GRADIENT, location,
         "memory is written through one array and used through another on this tape, but their "
         "gradients do not overlap alike; make both views of one array that has its gradient");
}

static void check_read(Tape *tape, const Use *use, const Location *location) {
    tape->reads_gradient |= use->alias != NULL;
    if (use->alias && any_marked(tape, STRANDED, use->storage, &use->cells))
        refuse_aliases(tape, location);
    for (Alias *other = space_of(tape, use->storage)->aliases; other; other = other->next)
        if (other != use->alias && meets(tape, &other->written, &use->cells))
            refuse_aliases(tape, location);
}

// A sum leaves the old value in place, and so its gradient too.
static bool account_for_write(Tape *tape, Uses *uses, Use use, bool flows,
                              const Location *location) {
    if (flows && use.constant && tape->reads_gradient)
        mark_cells(tape, STRANDED, use.storage, &use.cells);
    else if (use.whole && !effect_reads(use.effect))
        unmark_cells(tape, STRANDED, use.storage, &use.cells);
    bool needs_task = false;
    for (Alias *alias = space_of(tape, use.storage)->aliases; alias; alias = alias->next) {
        if (use.effect == EFFECT_ADD || (flows && alias == use.alias))
            continue;
        if (use.whole && use.effect != EFFECT_UPDATE) {
            use_derivatives(tape, uses, alias, &use.cells, true, (Use){.kind = USE_ZEROED});
            cell_set_remove(&tape->store, &alias->written, &use.cells);
        } else if (meets(tape, &alias->touched, &use.cells)) {
            if (alias != use.alias)
                refuse_aliases(tape, location);
            needs_task = true;
        }
    }
    return needs_task;
}

bool account_for_gradients(Tape *tape, Uses *uses, bool flows, const Location *location) {
    uint32_t count = uses->count;
    bool needs_task = false;
    for (uint32_t i = 0; flows && i < count; i++)
        if (uses->items[i].kind == USE_READ && (uses->items[i].alias || uses->items[i].constant))
            check_read(tape, &uses->items[i], location);
    for (uint32_t i = 0; i < count; i++)
        if (uses->items[i].kind == USE_WRITTEN)
            needs_task |= account_for_write(tape, uses, uses->items[i], flows, location);
    for (uint32_t i = 0; i < count; i++) {
        Use use = uses->items[i];
        if (flows && use.alias)
            cell_set_add(&tape->store, &use.alias->touched, &use.cells);
        if (flows && use.alias && use.kind == USE_WRITTEN)
            cell_set_add(&tape->store, &use.alias->written, &use.cells);
        if (needs_task && use.alias && use.kind == USE_WRITTEN)
            use_derivatives(tape, uses, use.alias, &use.cells, false, (Use){.kind = USE_SPARED});
    }
    return needs_task;
}

typedef struct Admission {
    Tape *tape;
    const View *view;
} Admission;

static void check_admission(void *data) {
    const Admission *admission = data;
    Tape *tape = admission->tape;
    uint32_t first = tape->parts.count;
    bool stranded = false;
    tape->broken = true;
    cells_append_view(&tape->arena, &tape->parts, admission->view, NULL);
    while (tape->parts.count > first) {
        Cells cells = tape->parts.items[--tape->parts.count];
        stranded |= any_marked(tape, STRANDED, admission->view->storage, &cells);
    }
    tape->broken = false;
    if (stranded)
        fail(tape_environment(tape), AJ_ERROR_GRADIENT, NULL,
             "a launch on this tape has written this memory while it had no gradient, and no "
             "derivative can pass back through that; require the gradient before the launch");
}

// Borrowed memory that the tape has not seen as this storage, it may have seen as another.
aj_status tape_admit_gradient(Tape *tape, const View *view) {
    if (tape->unwinding || tape->broken || !tape->users[STRANDED].count ||
        (!view->storage->space && !view->storage->is_borrowed))
        return AJ_OK;
    return run_guarded(tape->context, check_admission, &(Admission){tape, view});
}
