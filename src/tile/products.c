// Puts a product's factors on their shelves, and has its tactic multiply them.

#include "tile/copies.h"
#include "tile/runs.h"

void write_stagings(Distributor *distributor, Value before) {
    const TilePlan *plan = distributor->plan;
    for (uint32_t i = 0; i < plan->stagings.count; i++) {
        const Staging *staging = plan->stagings.items[i];
        if (staging->before == before && !staging->is_sliced &&
            !copy_staging(distributor, staging) && !stage_runs(distributor, staging))
            copy_tile(distributor, staging->shelf->arrangement.shape,
                      (Destination){.shelf = staging->shelf}, (Origin){.value = staging->source});
    }
}

Value fill_accumulator(Distributor *distributor, const Product *product, Value sum) {
    const Tactic *tactic = product->tactic;
    bool is_zero = ir_is_number(distributor->plan->function, sum, 0);
    Value array = NO_VALUE;
    if (!is_zero || !tactic->declare)
        array = new_private_array(distributor, product->sum, product->layout.shape);
    if (!is_zero)
        copy_tile(distributor, product->layout.shape, (Destination){.array = array},
                  (Origin){.value = sum});
    if (!tactic->declare)
        return array;
    Value accumulator = tactic->declare(distributor, product);
    tactic->fill(distributor, product, accumulator, array);
    return accumulator;
}

// The one element of a sum that does not vary is the first lane's.
static Value share_first(Distributor *distributor, Value array, const Shelf *shelf) {
    Value origin[] = {NO_VALUE, NO_VALUE};
    copy_tile(distributor, TILE_SHAPE(1, 1), (Destination){.shelf = shelf},
              (Origin){.array = array});
    announce_shelf(distributor, shelf, 0, false);
    order_accesses(distributor);
    return read_shelf(distributor, shelf, NO_VALUE, origin);
}

void drain_accumulator(Distributor *distributor, const Product *product, Value accumulator,
                       Value result) {
    const TilePlan *plan = distributor->plan;
    Value array = accumulator;
    if (product->tactic->declare) {
        array = new_private_array(distributor, product->sum, product->layout.shape);
        product->tactic->drain(distributor, product, accumulator, array);
    }
    distributor->rewriter.map[result] = array;
    if (plan->homes[result] == HOME_SHELF)
        copy_tile(distributor, product->layout.shape, open_home(distributor, result),
                  (Origin){.array = array});
    if (plan->homes[result] == HOME_SCALAR)
        distributor->rewriter.map[result] = share_first(distributor, array, plan->partials[result]);
}

void write_product(Distributor *distributor, Value value) {
    const TilePlan *plan = distributor->plan;
    const ProductPlan *planned = plan->products[value];
    const Product *product = &planned->product;
    Value sum = ir_operand(plan->function, value, 2);
    bool stays = plan->homes[value] == HOME_ACCUMULATOR;
    Value accumulator =
        stays ? distributor->rewriter.map[sum] : fill_accumulator(distributor, product, sum);
    Factor factors[2];
    for (uint32_t side = 0; side < 2; side++) {
        const Shelf *shelf = planned->factors[side]->shelf;
        factors[side] = (Factor){shelf->memory, small_integer(distributor, 0)};
        if (shelf->pipe)
            factors[side].start =
                ir_with(builder_of(distributor), OP_MUL,
                        distributor->turns[shelf->pipe->number].slot.number, shelf->stride);
        if (!planned->slice)
            announce_shelf(distributor, shelf, 0, false);
    }
    order_accesses(distributor);
    builder_of(distributor)->location = ir_at(plan->function, value)->location;
    if (planned->slice)
        multiply_slices(distributor, planned, accumulator, factors);
    else
        product->tactic->multiply(distributor, product, accumulator, factors);
    if (stays)
        distributor->rewriter.map[value] = accumulator;
    else
        drain_accumulator(distributor, product, accumulator, value);
}

Value read_factor(Distributor *distributor, const Product *product, const Factor factors[2],
                  uint32_t side, const Value places[2]) {
    Builder *builder = builder_of(distributor);
    Value offset = arranged_offset(builder, &product->arrangements[side], places);
    offset = add_multiple(builder, factors[side].start, offset, 1);
    return ir_load(builder, factors[side].memory, VALUES(offset));
}

Value multiply_and_add(Builder *builder, Value a, Value b, Value sum) {
    if (type_in(ir_type(builder->function, sum), FLOATS))
        return ir_apply(builder, OP_FMA, VALUES(a, b, sum));
    return ir_binary(builder, OP_ADD, ir_binary(builder, OP_MUL, a, b), sum);
}
