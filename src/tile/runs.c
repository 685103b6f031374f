// A tile's runs are numbered line by line, and dealt to the lanes in turn. So no lane is idle for
// lines of an awkward length, and neighbouring lanes read neighbouring memory.

#include "tile/runs.h"

#include "tile/copies.h"

enum { MOST_RUNS = 32 }; // in one lane

static uint32_t runs_in_line(const Shelf *shelf) {
    const Arrangement *arrangement = &shelf->arrangement;
    return arrangement->shape.extents[arrangement->minor] * type_size(arrangement->type) /
           RUN_BYTES;
}

static uint32_t runs_in_all(const Shelf *shelf) {
    return runs_in_line(shelf) * shelf->arrangement.shape.extents[!shelf->arrangement.minor];
}

static uint32_t runs_in_lane(const TilePlan *plan, const Shelf *shelf) {
    return (runs_in_all(shelf) - 1) / plan->lanes + 1;
}

const char *decline_runs(const TilePlan *plan, Value load, const Shelf *shelf) {
    if (!target_is_vulkan(plan->target))
        return "the device is not Vulkan";
    const char *reason = decline_units(plan, load, shelf);
    reason = reason ? reason : decline_written(plan, load);
    if (reason)
        return reason;
    if (plan->target->breaks_on_runs && type_width(shelf->arrangement.type) == 64)
        return "the driver crashes on runs of 64-bit elements";
    if (runs_in_lane(plan, shelf) > MOST_RUNS)
        return arena_format(plan->function->arena, "the tile of '%s' does not fit in registers",
                            ir_array_accessed(plan->function, load)->name);
    return NULL;
}

// Where a lane's run `n` begins.
static Point find_run(Distributor *distributor, const Shelf *shelf, uint32_t n) {
    Builder *builder = builder_of(distributor);
    const Arrangement *arrangement = &shelf->arrangement;
    uint32_t across = runs_in_line(shelf);
    uint32_t before = n * distributor->plan->lanes;
    Value run =
        ir_cast(builder, AJ_U32, ir_with(builder, OP_ADD, distributor->lane, before % across));
    Value line = ir_cast(builder, AJ_I32, divide_by(builder, run, across));
    Value place = ir_cast(builder, AJ_I32, remainder_by(builder, run, across));
    Point point = {0};
    point.places[!arrangement->minor] = ir_with(builder, OP_ADD, line, before / across);
    point.places[arrangement->minor] =
        ir_with(builder, OP_MUL, place, RUN_BYTES / type_size(arrangement->type));
    if (before + distributor->plan->lanes > runs_in_all(shelf))
        point.is_live = ir_with(builder, OP_LT, distributor->lane, runs_in_all(shelf) - before);
    distributor->visits++;
    return point;
}

Value declare_runs(Distributor *distributor, const Shelf *shelf) {
    return ir_emit(builder_of(distributor), OP_RUNS, AJ_U32, runs_in_lane(distributor->plan, shelf),
                   NO_VALUES);
}

void load_runs(Distributor *distributor, Value runs, Value load, const Shelf *shelf) {
    Builder *builder = builder_of(distributor);
    for (uint32_t n = 0; n < runs_in_lane(distributor->plan, shelf); n++) {
        Point point = find_run(distributor, shelf, n);
        Unit unit = locate_unit(distributor, load, point);
        if (point.is_live)
            unit.is_inside = ir_binary(builder, OP_AND, unit.is_inside, point.is_live);
        ir_emit(builder, OP_LOAD_RUN, AJ_NO_TYPE, n,
                VALUES(runs, unit.array, unit.offset, unit.is_inside));
    }
}

void store_runs(Distributor *distributor, Value runs, const Shelf *shelf, Slot slot) {
    Builder *builder = builder_of(distributor);
    announce_shelf(distributor, shelf, slot.ahead, true);
    order_accesses(distributor);
    for (uint32_t n = 0; n < runs_in_lane(distributor->plan, shelf); n++) {
        Point point = find_run(distributor, shelf, n);
        Value offset = arranged_offset(builder, &shelf->arrangement, point.places);
        if (slot.number)
            offset = add_multiple(builder, offset, slot.number, shelf->stride);
        begin_where(distributor, point.is_live);
        ir_emit(builder, OP_STORE_RUN, AJ_NO_TYPE, n, VALUES(runs, shelf->memory, offset));
        end_where(distributor, point.is_live);
    }
}

bool stage_runs(Distributor *distributor, const Staging *staging) {
    const TilePlan *plan = distributor->plan;
    if (!is_staged_load(plan, staging) || decline_runs(plan, staging->source, staging->shelf))
        return false;
    Value runs = declare_runs(distributor, staging->shelf);
    load_runs(distributor, runs, staging->source, staging->shelf);
    store_runs(distributor, runs, staging->shelf, (Slot){0});
    return true;
}

static void note_load(const TilePlan *plan, Notes *notes, Value load, const Shelf *shelf) {
    const char *reason = decline_runs(plan, load, shelf);
    notes_add(notes, (Note){"copy", reason ? "plain" : "runs", reason,
                            ir_at(plan->function, load)->location});
}

void note_runs(const TilePlan *plan, Notes *notes) {
    if (!target_is_vulkan(plan->target))
        return;
    for (Value value = 1; value < plan->function->values.count; value++)
        if (plan->pipes[value] && plan->shelves[value])
            note_load(plan, notes, value, plan->shelves[value]);
    for (uint32_t i = 0; i < plan->stagings.count; i++)
        if (is_staged_load(plan, plan->stagings.items[i]))
            note_load(plan, notes, plan->stagings.items[i]->source, plan->stagings.items[i]->shelf);
}
