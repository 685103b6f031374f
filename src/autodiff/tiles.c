#include "autodiff/tiles.h"

enum { LEFT_FACTOR, RIGHT_FACTOR, ADDEND };

Value unstretch(Builder *builder, Value adjoint, TileShape stretched, TileShape own) {
    for (TileAxis axis = ROWS; adjoint && axis <= COLUMNS; axis++)
        if (stretched.extents[axis] > own.extents[axis])
            adjoint = ir_along(builder, OP_SUM, adjoint, axis, stretched.extents[axis]);
    return adjoint;
}

static Value fetch(Linearisation *linearisation, const Instruction *instruction,
                   uint32_t position) {
    return linearisation->primal(linearisation, instruction->operands.items[position]);
}

static Value along_same_axis(Builder *builder, Op op, const Instruction *reduction, Value a) {
    TileAxis axis = tile_axis_of(reduction);
    return ir_along(builder, op, a, axis, tile_size_of(reduction).extents[axis]);
}

// Each element's part of a seed: the greatest share it equally. They are found anew, since a result
// that was kept need not equal any element of an operand that was computed again.
static Value share_among_greatest(Linearisation *linearisation, const Instruction *greatest,
                                  Value seed) {
    Builder *builder = linearisation->builder;
    Type type = ir_type(builder->function, seed);
    Value operand = fetch(linearisation, greatest, 0);
    Value top = along_same_axis(builder, OP_GREATEST, greatest, operand);
    Value wins = ir_binary(builder, OP_EQ, operand, top);
    Value winners = along_same_axis(builder, OP_SUM, greatest, ir_cast(builder, type, wins));
    Value share = ir_binary(builder, OP_DIV, seed, winners);
    return ir_select(builder, wins, share, ir_constant(builder, type, 0));
}

// The seed takes the place of one factor, rounded to the other's type so that it suits the same
// tactic.
static Value multiply(Builder *builder, TileSize size, uint32_t position, Value seed, Value other,
                      Value sum) {
    Type factor = ir_type(builder->function, other);
    if (!sum)
        sum = ir_constant(builder, product_type(factor), 0);
    seed = ir_cast(builder, factor, seed);
    return position == LEFT_FACTOR ? ir_product(builder, size, seed, other, sum)
                                   : ir_product(builder, size, other, seed, sum);
}

// The units that multiply halves take rows in the largest groups. The right factor's adjoint has
// the product's depth for its rows, which may be too few; its transpose has the product's columns.
static bool suits_transposed(const Function *function, const Instruction *product) {
    enum { ROW_GROUP = 64 };
    return type_in(ir_type(function, product->operands.items[0]), HALVES) &&
           product->tile.depth % ROW_GROUP && product->tile.columns % ROW_GROUP == 0;
}

static Value add_factor_adjoint(Linearisation *linearisation, const Instruction *product,
                                uint32_t position, TileShape own, Value seed, Value sum) {
    Builder *builder = linearisation->builder;
    TileSize given = product->tile;
    TileSize size = position == LEFT_FACTOR ? (TileSize){given.rows, given.depth, given.columns}
                                            : (TileSize){given.depth, given.columns, given.rows};
    TileShape stretched = TILE_SHAPE(size.rows, size.columns);
    Value other = fetch(linearisation, product, 1 - position);
    Value adjoint = NO_VALUE;
    if (position == RIGHT_FACTOR && suits_transposed(linearisation->function, product)) {
        seed = ir_cast(builder, ir_type(builder->function, other), seed);
        seed = ir_unary(builder, OP_TRANSPOSE, seed);
        TileSize turned = {size.columns, size.rows, size.depth};
        adjoint = multiply(builder, turned, LEFT_FACTOR, seed, other, NO_VALUE);
        adjoint = ir_unary(builder, OP_TRANSPOSE, adjoint);
    } else {
        other = ir_unary(builder, OP_TRANSPOSE, other);
        if (tile_same(stretched, own))
            return multiply(builder, size, position, seed, other, sum);
        adjoint = multiply(builder, size, position, seed, other, NO_VALUE);
    }
    return add_derivatives(builder, sum, unstretch(builder, adjoint, stretched, own));
}

Value add_tile_adjoint(Linearisation *linearisation, const TileShape *shapes, Value instruction,
                       uint32_t position, Value seed, Value sum) {
    Builder *builder = linearisation->builder;
    const Instruction *tiled = ir_at(linearisation->function, instruction);
    TileShape own = shapes[tiled->operands.items[position]];
    if (tiled->op == OP_TRANSPOSE)
        return add_derivatives(builder, sum, ir_unary(builder, OP_TRANSPOSE, seed));
    if (tiled->op == OP_PRODUCT && position != ADDEND)
        return add_factor_adjoint(linearisation, tiled, position, own, seed, sum);
    if (tiled->op == OP_GREATEST)
        seed = share_among_greatest(linearisation, tiled, seed);
    return add_derivatives(builder, sum, unstretch(builder, seed, tile_size_of(tiled), own));
}

Value add_tile_tangent(Linearisation *linearisation, Value instruction, uint32_t position,
                       Value seed, Value sum) {
    Builder *builder = linearisation->builder;
    const Instruction *tiled = ir_at(linearisation->function, instruction);
    if (tiled->op == OP_TRANSPOSE)
        return ir_unary(builder, OP_TRANSPOSE, seed);
    if (tiled->op == OP_PRODUCT)
        return position == ADDEND ? add_derivatives(builder, sum, seed)
                                  : multiply(builder, tiled->tile, position, seed,
                                             fetch(linearisation, tiled, 1 - position), sum);
    if (tiled->op == OP_GREATEST)
        seed = share_among_greatest(linearisation, tiled, seed);
    return along_same_axis(builder, OP_SUM, tiled, seed);
}
