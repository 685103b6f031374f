// The ring of cp.async. Each lane starts the copies of some units of 16 bytes, and each slot's
// copies are one group. A lane can wait only for its own, so a barrier follows every wait.

#include "tile/copies.h"

typedef struct Copier {
    Value load;
    const Shelf *shelf;
    Value slot; // or NO_VALUE
} Copier;

static void copy_unit(Distributor *distributor, Point point, void *data) {
    const Copier *copier = data;
    Builder *builder = builder_of(distributor);
    const Arrangement *arrangement = &copier->shelf->arrangement;
    Value line = point.places[ROWS];
    point.places[arrangement->minor] =
        ir_with(builder, OP_MUL, point.places[COLUMNS], COPY_BYTES / type_size(arrangement->type));
    point.places[!arrangement->minor] = line;
    Unit unit = locate_unit(distributor, copier->load, point);
    Value target = arranged_offset(builder, arrangement, point.places);
    if (copier->slot)
        target = add_multiple(builder, target, copier->slot, copier->shelf->stride);
    begin_where(distributor, point.is_live);
    ir_emit(builder, OP_COPY_AHEAD, AJ_NO_TYPE, 0,
            VALUES(copier->shelf->memory, target, unit.array, unit.offset, unit.is_inside));
    end_where(distributor, point.is_live);
}

static void start_copies(Distributor *distributor, Value load, const Shelf *shelf, Slot slot) {
    const Arrangement *arrangement = &shelf->arrangement;
    const uint32_t *extents = arrangement->shape.extents;
    uint32_t units = extents[arrangement->minor] * type_size(arrangement->type) / COPY_BYTES;
    TileLayout layout = plain_layout(TILE_SHAPE(extents[!arrangement->minor], units),
                                     distributor->plan->lanes, NVIDIA_WARP);
    announce_access(distributor, load);
    announce_shelf(distributor, shelf, slot.ahead, true);
    order_accesses(distributor);
    sweep(distributor, &layout, copy_unit, &(Copier){load, shelf, slot.number});
}

static void commit_copies(Distributor *distributor) {
    ir_emit(builder_of(distributor), OP_COMMIT, AJ_NO_TYPE, QUEUE_COPIES, NO_VALUES);
}

// Groups that others commit meanwhile only make this wait for more.
static void await_copies(Distributor *distributor, uint32_t later) {
    ir_emit(builder_of(distributor), OP_AWAIT, AJ_NO_TYPE, QUEUE_COPIES,
            VALUES(small_integer(distributor, later)));
}

// ---- The ring

static const char *decline_load(const TilePlan *plan, Value load, const Shelf *shelf) {
    const char *reason = decline_copy(plan, load, shelf);
    return reason ? reason : decline_written(plan, load);
}

static bool suits(const TilePlan *plan, const Pipe *pipe) {
    for (uint32_t i = 0; !pipe->is_private && i < pipe->loads.count; i++)
        if (!decline_load(plan, pipe->loads.items[i], plan->shelves[pipe->loads.items[i]]))
            return true;
    return false;
}

static void issue(Distributor *distributor, const Pipe *pipe, Slot slot) {
    const TilePlan *plan = distributor->plan;
    for (uint32_t i = 0; i < pipe->loads.count; i++) {
        Value load = pipe->loads.items[i];
        const Shelf *shelf = plan->shelves[load];
        if (decline_load(plan, load, shelf))
            copy_tile(distributor, plan->shapes[load], (Destination){.shelf = shelf, .slot = slot},
                      (Origin){load, .is_computed = true});
        else
            start_copies(distributor, load, shelf, slot);
    }
}

static void commit(Distributor *distributor, const Pipe *pipe, Slot slot) {
    (void)pipe, (void)slot;
    commit_copies(distributor);
}

static void wait_for_slot(Distributor *distributor, const Pipe *pipe, Slot slot) {
    (void)slot;
    await_copies(distributor, MAX(pipe->stages, 2) - 2);
    place_barrier(distributor);
}

const Ring copy_ring = {.suits = suits, .issue = issue, .commit = commit, .wait = wait_for_slot};

// ---- Loads that no ring fetches

bool copy_staging(Distributor *distributor, const Staging *staging) {
    const TilePlan *plan = distributor->plan;
    if (!is_staged_load(plan, staging) || decline_load(plan, staging->source, staging->shelf))
        return false;
    start_copies(distributor, staging->source, staging->shelf, (Slot){0});
    commit_copies(distributor);
    await_copies(distributor, 0);
    return true;
}

static void note_copy(const TilePlan *plan, Notes *notes, Value load, const Shelf *shelf,
                      const char *no_boxes) {
    const char *reason = decline_load(plan, load, shelf);
    notes_add(notes, (Note){"copy",
                            reason     ? "plain"
                            : no_boxes ? "cp.async"
                                       : "tma",
                            reason ? reason : no_boxes, ir_at(plan->function, load)->location});
}

void note_copies(const TilePlan *plan, Notes *notes) {
    for (uint32_t i = 0; plan->target->nvidia.capability && i < plan->all_pipes.count; i++) {
        const Pipe *pipe = plan->all_pipes.items[i];
        const char *no_boxes = decline_box_ring(plan, pipe);
        if (!no_boxes && pipe->ring != &box_ring)
            no_boxes = "shared memory has no room for its signals";
        for (uint32_t k = 0; !pipe->is_private && k < pipe->loads.count; k++)
            note_copy(plan, notes, pipe->loads.items[k], plan->shelves[pipe->loads.items[k]],
                      no_boxes);
    }
    for (uint32_t i = 0; plan->target->nvidia.capability && i < plan->stagings.count; i++)
        if (is_staged_load(plan, plan->stagings.items[i]))
            note_copy(plan, notes, plan->stagings.items[i]->source, plan->stagings.items[i]->shelf,
                      "no pipeline fetches it");
}
