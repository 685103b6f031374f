// On a CPU, clipping an access takes more instructions than the access, and some store slowly
// through a mask. So a large tile gets a second sweep, for when all of it lies inside its array.

#include "tile/distributor.h"

enum { LEAST_ELEMENTS = 1024, ROWS_TOGETHER = 8 };

Value test_for_interior(Distributor *distributor, TileShape shape, Origin from) {
    const TilePlan *plan = distributor->plan;
    Builder *builder = builder_of(distributor);
    if (!plan->target->lockstep || tile_count(shape) < LEAST_ELEMENTS || !from.value ||
        !ir_is_tiled_access(plan->function, from.value) ||
        !(from.is_computed || plan->homes[from.value] == HOME_NOWHERE) ||
        is_long_to_compute(plan, from.value))
        return NO_VALUE;
    Access access = ir_access(plan->function, from.value);
    Value all = ir_boolean(builder, true);
    for (int64_t is_last = 0; is_last < 2; is_last++) {
        Point corner = {
            .places = {small_integer(distributor, is_last * (shape.extents[ROWS] - 1)),
                       small_integer(distributor, is_last * (shape.extents[COLUMNS] - 1))}};
        distributor->visits++;
        for (uint32_t axis = 0; axis < access.indices.count; axis++) {
            Value index = element_at(distributor, access.indices.items[axis], corner);
            Value inside =
                is_inside(builder, ir_at(plan->function, access.memory)->index, axis, index);
            all = ir_binary(builder, OP_AND, all, inside);
        }
    }
    return all;
}

typedef struct Strip {
    Destination to;
    Value load;
    uint32_t rows, vectors;
} Strip;

static void copy_strip(Distributor *distributor, Point corner, void *data) {
    const Strip *strip = data;
    Builder *builder = builder_of(distributor);
    for (uint32_t i = 0; i < strip->rows * strip->vectors; i++) {
        uint32_t column = i % strip->vectors * distributor->plan->lanes;
        Point point = {{ir_with(builder, OP_ADD, corner.places[ROWS], i / strip->vectors),
                        ir_with(builder, OP_ADD, corner.places[COLUMNS], column)},
                       .inside = strip->load};
        distributor->visits++;
        write_shelf(distributor, strip->to.shelf, strip->to.slot.number, point,
                    compute_element(distributor, strip->load, point));
    }
}

// A tile's rows are too short for the hardware to prefetch along. Taking a cache line's worth from
// each of several keeps more misses under way.
bool copy_in_strips(Distributor *distributor, TileShape shape, Destination to, Value load) {
    const TilePlan *plan = distributor->plan;
    uint32_t lanes = plan->lanes, across = shape.extents[COLUMNS] / lanes;
    if (!to.shelf || ir_op(plan->function, load) != OP_LOAD || shape.extents[COLUMNS] % lanes)
        return false;
    Strip strip = {to, load, greatest_divisor(shape.extents[ROWS], ROWS_TOGETHER),
                   greatest_divisor(across, CPU_CACHE_LINE / sizeof(uint32_t) / lanes)};
    TileLayout corners = {.shape = shape};
    layout_add(&corners, (Digit){true, COLUMNS, lanes, 1});
    layout_add(&corners, (Digit){false, COLUMNS, across / strip.vectors, strip.vectors * lanes});
    layout_add(&corners, (Digit){false, ROWS, shape.extents[ROWS] / strip.rows, strip.rows});
    sweep(distributor, &corners, copy_strip, &strip);
    return true;
}
