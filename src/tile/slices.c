// Multiplies a *slice* of the depth at a time, where common memory cannot hold whole factors. A
// factor that no ring fetches then stays with the lanes, and its shelf has room for one slice. This
// is how a gradient fits, since it has the whole gradient of a sum as a factor.
//
// A factor that is padded goes the same way, with zeros around it.

#include "tile/fragments.h"

// The depth is the columns of the left factor, and the rows of the right.
static TileAxis depth_axis(uint32_t side) { return side ? ROWS : COLUMNS; }

static Arrangement sliced_arrangement(const ProductPlan *planned, uint32_t side) {
    Arrangement part = planned->product.arrangements[side];
    part.shape.extents[depth_axis(side)] = planned->slice;
    return part.swizzle || part.minor != depth_axis(side)
               ? part
               : plain_arrangement(part.shape, part.type, part.minor, part.pitch - part.panel);
}

static FactorSource source_for(const TilePlan *plan, const ProductPlan *planned, uint32_t side) {
    return source_of(plan->function, planned->product.value, side);
}

// Of a slice, as its source has it.
static Arrangement staged_arrangement(const TilePlan *plan, const ProductPlan *planned,
                                      uint32_t side) {
    Arrangement part = sliced_arrangement(planned, side);
    return source_for(plan, planned, side).is_transposed ? transposed_arrangement(part) : part;
}

static bool is_padded(const TilePlan *plan, const ProductPlan *planned, uint32_t side) {
    return planned->product.insists && tile_count(planned->product.arrangements[side].shape) >
                                           tile_count(source_for(plan, planned, side).shape);
}

// ---- The plan

// Zero if the product cannot go in slices.
static uint32_t choose_slice(const TilePlan *plan, const Product *product) {
    uint32_t slice = plan->terms.slice, depth = product->size.depth, least = product->least_depth;
    if (!least)
        return 0;
    if (!product->insists)
        return slice && slice % least == 0 && depth > slice && depth % slice == 0 ? slice : 0;
    for (slice = slice ? slice : DEEPEST_SLICE; depth % slice;)
        slice /= 2;
    return slice % least ? least : slice;
}

bool goes_in_slices(const TilePlan *plan, const ProductPlan *planned, uint32_t side) {
    FactorSource source = source_for(plan, planned, side);
    bool may_spare_room =
        plan->terms.slice && !plan->pipes[source.value] &&
        (planned->product.insists || tile_same(plan->shapes[source.value], source.shape));
    return planned->slice && (may_spare_room || is_padded(plan, planned, side));
}

void plan_slices(const TilePlan *plan, ProductPlan *planned) {
    planned->slice = choose_slice(plan, &planned->product);
    if (!goes_in_slices(plan, planned, 0) && !goes_in_slices(plan, planned, 1))
        planned->slice = 0;
    // A slice of a swizzled factor must begin with a panel.
    for (uint32_t side = 0; planned->slice && side < 2; side++) {
        Arrangement *whole = &planned->product.arrangements[side];
        if (whole->swizzle && whole->minor == depth_axis(side))
            *whole = swizzled_arrangement(whole->shape, whole->type, whole->minor, planned->slice);
    }
}

// No slice outlives its product, so products that insist take turns on the same shelves.
static Shelf *find_idle_shelf(const TilePlan *plan, const ProductPlan *planned, Type type) {
    const Shelf *taken = planned->factors[0] ? planned->factors[0]->shelf : NULL;
    for (uint32_t i = 0; planned->product.insists && i < plan->stagings.count; i++) {
        Shelf *shelf = plan->stagings.items[i]->shelf;
        if (plan->stagings.items[i]->is_sliced && shelf != taken && shelf->arrangement.type == type)
            return shelf;
    }
    return NULL;
}

Staging *stage_slices(TilePlan *plan, const ProductPlan *planned, uint32_t side) {
    Arrangement arrangement = staged_arrangement(plan, planned, side);
    Shelf *shelf = find_idle_shelf(plan, planned, arrangement.type);
    shelf = shelf ? shelf : add_shelf(plan, arrangement);
    enlarge_shelf(shelf, &arrangement);
    shelf->needs_common = true;
    Staging *staging = NEW(plan->function->arena, Staging);
    *staging =
        (Staging){source_for(plan, planned, side).value, planned->product.value, shelf, true};
    PUSH(plan->function->arena, &plan->stagings, staging);
    return staging;
}

void note_slices(const TilePlan *plan, const ProductPlan *planned, Notes *notes) {
    const Location *location = ir_at(plan->function, planned->product.value)->location;
    TileSize size = planned->product.size;
    if (planned->slice && plan->terms.slice)
        notes_add(notes,
                  (Note){"factors", "sliced", "they do not fit in shared memory whole", location});
    if (is_padded(plan, planned, 0) || is_padded(plan, planned, 1))
        notes_add(notes, (Note){"factors", "padded",
                                arena_format(plan->function->arena, "to a product of %ux%ux%u",
                                             size.rows, size.columns, size.depth),
                                location});
}

// ---- The code

typedef struct Cut {
    FactorSource source;
    Shelf shelf; // arranged for this slice
    TileAxis axis;
    Value first;
} Cut;

static void write_where(Distributor *distributor, const Cut *cut, Point point, Value condition,
                        Value value) {
    point.is_live = point.is_live
                        ? ir_binary(builder_of(distributor), OP_AND, point.is_live, condition)
                        : condition;
    write_shelf(distributor, &cut->shelf, NO_VALUE, point, value);
}

static void stage_element(Distributor *distributor, Point point, void *data) {
    const Cut *cut = data;
    Builder *builder = builder_of(distributor);
    Value value = element_at(distributor, cut->source.value, point);
    Value place = ir_binary(builder, OP_SUB, point.places[cut->axis], cut->first);
    Value is_within = ir_with(builder, OP_LT, ir_cast(builder, AJ_U32, place),
                              cut->shelf.arrangement.shape.extents[cut->axis]);
    point.places[cut->axis] = place;
    write_where(distributor, cut, point, is_within, value);
}

static void pad_element(Distributor *distributor, Point point, void *data) {
    const Cut *cut = data;
    Builder *builder = builder_of(distributor);
    const uint32_t *extents = cut->source.shape.extents;
    Value depth = ir_binary(builder, OP_ADD, point.places[cut->axis], cut->first);
    Value is_within = ir_with(builder, OP_LT, depth, extents[cut->axis]);
    is_within = ir_binary(builder, OP_AND, is_within,
                          ir_with(builder, OP_LT, point.places[!cut->axis], extents[!cut->axis]));
    write_where(distributor, cut, point, ir_unary(builder, OP_NOT, is_within),
                ir_constant(builder, cut->shelf.arrangement.type, 0));
}

static void stage_slice(Distributor *distributor, const ProductPlan *planned, uint32_t side,
                        Value first) {
    TilePlan *plan = distributor->plan;
    const Shelf *shelf = planned->factors[side]->shelf;
    Cut cut = {source_for(plan, planned, side), *shelf, .first = first};
    cut.shelf.arrangement = staged_arrangement(plan, planned, side);
    cut.axis = depth_axis(side != cut.source.is_transposed);
    announce_reads(distributor, cut.source.value);
    announce_shelf(distributor, shelf, 0, true);
    order_accesses(distributor);
    sweep(distributor, layout_of(plan, cut.source.shape), stage_element, &cut);
    if (is_padded(plan, planned, side))
        sweep(distributor, layout_of(plan, cut.shelf.arrangement.shape), pad_element, &cut);
}

void multiply_slices(Distributor *distributor, const ProductPlan *planned, Value accumulator,
                     const Factor factors[2]) {
    Builder *builder = builder_of(distributor);
    const Product *product = &planned->product;
    uint32_t slice = planned->slice;
    Product part = *product;
    part.size.depth = (uint16_t)slice;
    Factor parts[] = {factors[0], factors[1]};
    Value turn =
        begin_counting(distributor, small_integer(distributor, product->size.depth / slice));
    Hazards outer = enter_region(distributor);
    Value first = ir_with(builder, OP_MUL, turn, slice);
    for (uint32_t side = 0; side < 2; side++) {
        Value places[] = {small_integer(distributor, 0), small_integer(distributor, 0)};
        places[depth_axis(side)] = first;
        if (planned->factors[side]->is_sliced) {
            part.arrangements[side] = sliced_arrangement(planned, side);
            stage_slice(distributor, planned, side, first);
        } else {
            Value ahead = arranged_offset(builder, &product->arrangements[side], places);
            parts[side].start = add_multiple(builder, parts[side].start, ahead, 1);
        }
    }
    for (uint32_t side = 0; side < 2; side++)
        announce_shelf(distributor, planned->factors[side]->shelf, 0, false);
    order_accesses(distributor);
    product->tactic->multiply(distributor, &part, accumulator, parts);
    close_circuit(distributor);
    leave_region(distributor, outer);
    end_counting(distributor);
}
