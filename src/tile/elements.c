// Computes one element of a tile, and copies tiles from home to home.

#include "tile/distributor.h"

// ---- Shelves

static Value shelf_offset(Distributor *distributor, const Shelf *shelf, Value slot,
                          const Value places[2]) {
    Builder *builder = builder_of(distributor);
    Value own[2];
    for (TileAxis axis = ROWS; axis <= COLUMNS; axis++)
        own[axis] = shelf->arrangement.shape.extents[axis] > 1 ? places[axis]
                                                               : small_integer(distributor, 0);
    Value offset = arranged_offset(builder, &shelf->arrangement, own);
    return slot ? add_multiple(builder, offset, slot, shelf->stride) : offset;
}

Value read_shelf(Distributor *distributor, const Shelf *shelf, Value slot, const Value places[2]) {
    Value offset = shelf_offset(distributor, shelf, slot, places);
    return ir_load(builder_of(distributor), shelf->memory, VALUES(offset));
}

void write_shelf(Distributor *distributor, const Shelf *shelf, Value slot, Point point,
                 Value value) {
    Builder *builder = builder_of(distributor);
    Value offset = shelf_offset(distributor, shelf, slot, point.places);
    value = ir_cast(builder, shelf->arrangement.type, value);
    begin_where(distributor, point.is_live);
    ir_store(builder, shelf->memory, VALUES(offset), value);
    end_where(distributor, point.is_live);
}

// ---- Accesses

// An index that is negative, or has wrapped, is large when read as unsigned.
Value is_inside(Builder *builder, uint32_t array, uint32_t axis, Value index) {
    const Function *function = builder->function;
    Value extent = ir_extent(builder, array, axis);
    bool is_wide =
        MAX(type_width(ir_type(function, index)), type_width(ir_type(function, extent))) > 32;
    Type type = is_wide ? AJ_U64 : AJ_U32;
    return ir_binary(builder, OP_LT, ir_cast(builder, type, index), ir_cast(builder, type, extent));
}

static Value access_element(Distributor *distributor, Value value, Point point) {
    const Function *function = distributor->plan->function;
    Builder *builder = builder_of(distributor);
    Op op = ir_op(function, value);
    Access old = ir_access(function, value);
    Value indices[AJ_MAX_RANK + 1];
    Access access = {rewritten(&distributor->rewriter, old.memory),
                     {.items = indices, .count = old.indices.count},
                     old.expected ? element_at(distributor, old.expected, point) : NO_VALUE,
                     old.value ? element_at(distributor, old.value, point) : NO_VALUE};
    for (uint32_t i = 0; i < old.indices.count; i++)
        indices[i] = element_at(distributor, old.indices.items[i], point);
    builder->location = ir_at(function, value)->location;
    if (ir_op(function, old.memory) == OP_SAVED) {
        indices[access.indices.count++] = point.element;
        return ir_memory_op(builder, op, access);
    }

    Value happens = op == OP_LOAD ? NO_VALUE : point.is_live;
    bool is_clipped = ir_is_tiled_access(function, value) && point.inside != value;
    for (uint32_t i = 0; is_clipped && i < old.indices.count; i++) {
        Value inside = is_inside(builder, ir_at(function, old.memory)->index, i, indices[i]);
        happens = happens ? ir_binary(builder, OP_AND, happens, inside) : inside;
    }
    if (op == OP_STORE || !distributor->plan->uses[value] || !happens) {
        begin_where(distributor, happens);
        Value found = ir_memory_op(builder, op, access);
        end_where(distributor, happens);
        return happens ? NO_VALUE : found;
    }
    Value zero = ir_constant(builder, ir_type(function, value), 0);
    ir_begin_if(builder, happens);
    Value found = ir_memory_op(builder, op, access);
    ir_begin_else(builder, VALUES(found));
    return ir_end(builder, VALUES(zero)).items[0];
}

// ---- Elements

Value compute_element(Distributor *distributor, Value value, Point point) {
    Builder *builder = builder_of(distributor);
    Instruction instruction = *ir_at(distributor->plan->function, value);
    Op op = instruction.op;
    if (op_is(op, READS | WRITES))
        return access_element(distributor, value, point);
    if (op == OP_TRANSPOSE)
        point = (Point){{point.places[COLUMNS], point.places[ROWS]},
                        .is_transposed = !point.is_transposed};
    Values operands = instruction.operands;
    operands.items = NEW_ARRAY(builder->function->arena, Value, operands.count);
    for (uint32_t i = 0; i < operands.count; i++)
        operands.items[i] = element_at(distributor, instruction.operands.items[i], point);
    builder->location = instruction.location;
    if (op == OP_SPAN && tile_count(tile_size_of(&instruction)) > 1) {
        Value place = point.places[tile_axis_of(&instruction)];
        return ir_binary(builder, OP_ADD, operands.items[0],
                         ir_cast(builder, instruction.type, place));
    }
    if (op_is(op, TILED) || op == OP_AHEAD)
        return operands.items[0];
    if (op == OP_CAST && type_in(instruction.type, HALVES) &&
        distributor->plan->target->nvidia.capability >= 80 &&
        ir_type(builder->function, operands.items[0]) == AJ_F32 &&
        distributor->plan->homes[value] != HOME_SCALAR) {
        Value pair = ir_emit(builder, OP_PAIR, AJ_U32, instruction.type,
                             VALUES(operands.items[0], operands.items[0]));
        return ir_bitcast(builder, instruction.type, ir_cast(builder, AJ_U16, pair));
    }
    instruction.operands = operands;
    return ir_append(builder, instruction);
}

static Value fetch_element(Distributor *distributor, Value value, Point point) {
    const TilePlan *plan = distributor->plan;
    Builder *builder = builder_of(distributor);
    if (plan->homes[value] == HOME_NOWHERE)
        return compute_element(distributor, value, point);
    if (plan->homes[value] == HOME_LANES)
        return ir_load(builder, distributor->rewriter.map[value], VALUES(point.element));
    const Shelf *shelf = plan->shelves[value];
    Value slot = shelf->pipe ? distributor->turns[shelf->pipe->number].slot.number : NO_VALUE;
    return ir_cast(builder, ir_type(plan->function, value),
                   read_shelf(distributor, shelf, slot, point.places));
}

Value element_at(Distributor *distributor, Value value, Point point) {
    if (distributor->plan->homes[value] == HOME_SCALAR)
        return rewritten(&distributor->rewriter, value);
    bool side = point.is_transposed;
    if (distributor->known_at[side][value] != distributor->visits) {
        distributor->known[side][value] = fetch_element(distributor, value, point);
        distributor->known_at[side][value] = distributor->visits;
    }
    return distributor->known[side][value];
}

// ---- Whole tiles

Value new_private_array(Distributor *distributor, Type type, TileShape shape) {
    return ir_local(builder_of(distributor), type,
                    layout_elements(layout_of(distributor->plan, shape)));
}

typedef struct Move {
    Destination to;
    Origin from;
    bool is_inside;
} Move;

static void move_element(Distributor *distributor, Point point, void *data) {
    const Move *move = data;
    Builder *builder = builder_of(distributor);
    Origin from = move->from;
    point.inside = move->is_inside ? from.value : NO_VALUE;
    Value value = from.array         ? ir_load(builder, from.array, VALUES(point.element))
                  : from.is_computed ? compute_element(distributor, from.value, point)
                                     : element_at(distributor, from.value, point);
    if (move->to.shelf)
        write_shelf(distributor, move->to.shelf, move->to.slot.number, point, value);
    else if (move->to.array)
        ir_store(builder, move->to.array, VALUES(point.element), value);
}

void copy_tile(Distributor *distributor, TileShape shape, Destination to, Origin from) {
    const Instruction *instruction = ir_at(distributor->plan->function, from.value);
    if (from.is_computed && op_is(instruction->op, READS | WRITES))
        announce_access(distributor, from.value);
    for (uint32_t i = 0; from.is_computed && i < instruction->operands.count; i++)
        announce_reads(distributor, instruction->operands.items[i]);
    if (from.value && !from.is_computed)
        announce_reads(distributor, from.value);
    if (to.shelf)
        announce_shelf(distributor, to.shelf, to.slot.ahead, true);
    order_accesses(distributor);
    const TileLayout *layout = layout_of(distributor->plan, shape);
    Value is_interior = test_for_interior(distributor, shape, from);
    begin_where(distributor, is_interior);
    if (is_interior) {
        if (!copy_in_strips(distributor, shape, to, from.value))
            sweep(distributor, layout, move_element, &(Move){to, from, true});
        ir_begin_else(builder_of(distributor), NO_VALUES);
    }
    sweep(distributor, layout, move_element, &(Move){to, from, false});
    end_where(distributor, is_interior);
}

Destination open_home(Distributor *distributor, Value value) {
    const TilePlan *plan = distributor->plan;
    Type type = ir_type(plan->function, value);
    if (plan->homes[value] == HOME_SHELF)
        return (Destination){.shelf = plan->shelves[value]};
    if (plan->homes[value] == HOME_SCALAR)
        return (Destination){.array = ir_local(builder_of(distributor), type, 1)};
    distributor->rewriter.map[value] = new_private_array(distributor, type, plan->shapes[value]);
    return (Destination){.array = distributor->rewriter.map[value]};
}
