#include "ir/tile.h"

Type product_type(Type factor) {
    if (type_in(factor, FLOATS))
        return gradient_type(factor);
    return factor == AJ_I8 || factor == AJ_I32 ? AJ_I32 : AJ_NO_TYPE;
}

static Value append_tiled(Builder *builder, Op op, TileSize size, Values operands) {
    Instruction instruction = {
        .op = op, .type = ir_type(builder->function, LAST(operands)), .operands = operands};
    instruction.tile = size;
    return ir_append(builder, instruction);
}

Value ir_along(Builder *builder, Op op, Value a, TileAxis axis, uint32_t extent) {
    TileSize size = {1, 1, 0};
    *(axis == ROWS ? &size.rows : &size.columns) = (uint16_t)extent;
    return append_tiled(builder, op, size, VALUES(a));
}

Value ir_product(Builder *builder, TileSize size, Value left, Value right, Value sum) {
    return append_tiled(builder, OP_PRODUCT, size, VALUES(left, right, sum));
}

Value ir_span_start(const Function *function, Value index) {
    return ir_op(function, index) == OP_SPAN ? ir_operand(function, index, 0) : index;
}

uint32_t ir_span_length(const Function *function, Value index) {
    const Instruction *span = ir_at(function, index);
    return span->op == OP_SPAN ? tile_count(tile_size_of(span)) : 1;
}

bool ir_is_tiled_access(const Function *function, Value value) {
    if (!op_is(ir_op(function, value), READS | WRITES))
        return false;
    Values indices = ir_access(function, value).indices;
    for (uint32_t i = 0; i < indices.count; i++)
        if (ir_op(function, indices.items[i]) == OP_SPAN)
            return true;
    return false;
}

bool ir_has_tiles(const Function *function) {
    for (Value value = 1; value < function->values.count; value++)
        if (op_is(ir_op(function, value), TILED))
            return true;
    return false;
}
