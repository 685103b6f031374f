// The `simd` tactic for a product with one column, which would leave all lanes idle but one. The
// lanes go along the depth instead, and add up their parts of each row at the end.

#include "tile/distributor.h"

enum { MOST_ROWS = 8 };

void plan_dots(Product *product, uint32_t lanes) {
    TileSize size = product->size;
    const char *reason = product->natural[0] != COLUMNS ? "the left factor is transposed"
                         : size.depth % lanes           ? "the depth is not a multiple of the lanes"
                                                        : NULL;
    product->remark = (Note){"column", reason ? "blocks" : "dots", reason, NULL};
    if (reason)
        return;
    product->arrangements[1] = plain_arrangement(TILE_SHAPE(size.depth, 1), product->sum, ROWS, 0);
    product->passage = plain_arrangement(TILE_SHAPE(size.rows, lanes), product->sum, COLUMNS, 0);
}

static void multiply_rows(Distributor *distributor, const Product *product, const Factor factors[2],
                          Value first, uint32_t count) {
    Builder *builder = builder_of(distributor);
    uint32_t lanes = distributor->plan->lanes;
    Value sums[MOST_ROWS];
    for (uint32_t row = 0; row < count; row++)
        sums[row] = ir_local(builder, product->sum, 1);
    Value step =
        begin_counting(distributor, small_integer(distributor, product->size.depth / lanes));
    Value place = add_multiple(builder, distributor->lane, step, lanes);
    Value right = read_factor(distributor, product, factors, 1,
                              (Value[]){place, small_integer(distributor, 0)});
    for (uint32_t row = 0; row < count; row++) {
        Value left = read_factor(distributor, product, factors, 0,
                                 (Value[]){ir_with(builder, OP_ADD, first, row), place});
        ir_set(builder, sums[row],
               multiply_and_add(builder, left, right, ir_get(builder, sums[row])));
    }
    end_counting(distributor);
    for (uint32_t row = 0; row < count; row++)
        write_shelf(distributor, distributor->plan->products[product->value]->passage, NO_VALUE,
                    (Point){.places = {ir_with(builder, OP_ADD, first, row), distributor->lane}},
                    ir_get(builder, sums[row]));
}

typedef struct Parts {
    const Shelf *shelf;
    Value accumulator;
} Parts;

static void add_parts(Distributor *distributor, Point point, void *data) {
    const Parts *parts = data;
    Builder *builder = builder_of(distributor);
    Value sum = ir_load(builder, parts->accumulator, VALUES(point.element));
    for (uint32_t lane = 0; lane < distributor->plan->lanes; lane++) {
        point.places[COLUMNS] = small_integer(distributor, lane);
        sum = ir_binary(builder, OP_ADD, sum,
                        read_shelf(distributor, parts->shelf, NO_VALUE, point.places));
    }
    ir_store(builder, parts->accumulator, VALUES(point.element), sum);
}

void multiply_dots(Distributor *distributor, const Product *product, Value accumulator,
                   const Factor factors[2]) {
    Parts parts = {distributor->plan->products[product->value]->passage, accumulator};
    uint32_t rows = product->size.rows, together = greatest_divisor(rows, MOST_ROWS);
    announce_shelf(distributor, parts.shelf, 0, true);
    order_accesses(distributor);
    Value band = begin_counting(distributor, small_integer(distributor, rows / together));
    multiply_rows(distributor, product, factors,
                  ir_with(builder_of(distributor), OP_MUL, band, together), together);
    end_counting(distributor);
    announce_shelf(distributor, parts.shelf, 0, false);
    order_accesses(distributor);
    sweep(distributor, &product->layout, add_parts, &parts);
}
