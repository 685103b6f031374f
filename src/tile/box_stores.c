// Stores, and atomic adds, of tiles that lie as the tensor cores leave them. Each warp writes a
// piece of its band to a buffer of its own, sends that as a box, and goes on to the next piece. TMA
// clips it, and writes whole lines while the lanes compute.

#include "analysis/range.h"
#include "analysis/variation.h"
#include "tile/copies.h"
#include "tile/fragments.h"

enum { MOST_BUFFERS = 2 };

// ---- The plan

static Arrangement piece_of(TilePlan *plan, Value store) {
    Type type = ir_type(plan->function, ir_operand(plan->function, store, 0));
    uint32_t columns = band_columns(layout_of(plan, plan->shapes[store]));
    Arrangement piece =
        swizzled_arrangement(TILE_SHAPE(BAND_ROWS, columns), type, COLUMNS, columns);
    piece.shape.extents[COLUMNS] = piece.panel;
    return piece;
}

// Boxes arrive in no order, neither among themselves nor among other accesses.
static bool needs_order(const TilePlan *plan, Value store) {
    const Function *function = plan->function;
    Values all = find_accesses(function, READS | WRITES)[ir_group_accessed(function, store)];
    if (ir_op(function, store) == OP_STORE)
        return all.count > 1 || ir_loop_around(function, ir_at(function, store)->region);
    for (uint32_t i = 0; i < all.count; i++)
        if (ir_op(function, all.items[i]) != OP_ATOMIC_ADD || plan->uses[all.items[i]])
            return true;
    return false;
}

static const char *decline_store(TilePlan *plan, Value store) {
    const Function *function = plan->function;
    Access access = ir_access(function, store);
    const Array *array = ir_array_of(function, access.memory);
    const char *reason = decline_boxes(plan, store);
    reason = reason ? reason : decline_lines(plan, store, COLUMNS);
    if (reason)
        return reason;
    uint32_t each = layout_elements(layout_of(plan, plan->shapes[store]));
    if (each * plan->lanes != tile_count(plan->shapes[store]))
        return "its sums leave some lanes or registers idle";
    if (each > LANE_REGISTERS) // a sweep is then a loop, and `send_element` counts its visits
        return "its sums do not fit in registers";
    if (type_size(array->type) < (ir_op(function, store) == OP_STORE ? 2U : 4U))
        return arena_format(function->arena, "%s is too narrow", type_name(array->type));
    if (needs_order(plan, store))
        return arena_format(function->arena, "the task may reach an element of '%s' twice",
                            array->name);
    Ranges ranges = {function, {0}};
    for (uint32_t i = 0; i < access.indices.count; i++) {
        Value index = access.indices.items[i];
        if (ir_op(function, index) != OP_SPAN)
            continue;
        Value start = ir_operand(function, index, 0);
        uint32_t step =
            ir_at(function, index)->tile.rows > 1 ? BAND_ROWS : piece_of(plan, store).panel;
        if (range_of(&ranges, start).low < 0 && !is_multiple(function, start, step))
            return arena_format(function->arena, "the tile may straddle the start of '%s'",
                                array->name);
    }
    return NULL;
}

static Arrangement in_pairs(Arrangement piece) {
    piece.type = integer_type(2 * type_width(piece.type), false);
    piece.shape.extents[COLUMNS] = piece.pitch = piece.panel /= 2;
    return piece;
}

// Buffers take turns, so their number must divide that of the pieces.
static const char *add_buffers(TilePlan *plan, Value store, uint64_t *room) {
    const TileLayout *layout = layout_of(plan, plan->shapes[store]);
    Arrangement piece = piece_of(plan, store);
    uint32_t warps = plan->lanes / NVIDIA_WARP;
    uint32_t pieces = tile_count(layout->shape) / tile_count(piece.shape) / warps;
    uint64_t bytes = (uint64_t)warps * tile_count(piece.shape) * type_size(piece.type);
    uint32_t buffers = (uint32_t)MIN(MOST_BUFFERS, *room / bytes);
    if (!buffers)
        return "shared memory has no room for its buffers";
    while (buffers > 1 && pieces % buffers)
        buffers--;
    plan->shelves[store] = add_shelf(plan, in_pairs(piece));
    plan->shelves[store]->slots = warps * buffers;
    *room -= buffers * bytes;
    return NULL;
}

void plan_box_stores(TilePlan *plan, uint64_t room, Notes *notes) {
    const Function *function = plan->function;
    for (Value value = 1; plan->target->nvidia.capability && value < function->values.count;
         value++) {
        Op op = ir_op(function, value);
        if ((op != OP_STORE && op != OP_ATOMIC_ADD) || plan->uses[value] ||
            !ir_is_tiled_access(function, value) ||
            !band_columns(layout_of(plan, plan->shapes[value])))
            continue;
        const char *reason = decline_store(plan, value);
        reason = reason ? reason : add_buffers(plan, value, &room);
        notes_add(notes, (Note){"store", reason ? "plain" : "tma", reason,
                                ir_at(function, value)->location});
    }
}

// ---- The code

typedef struct Sender {
    Value store, map;
    Value source; // what is stored, or the f32 that it is rounded from
    Arrangement piece;
    Value first_buffer;
    Value row, column; // of the lane's first pair in a piece
    uint32_t visited;
    Value held;      // the first of a pair
    Value corner[2]; // of the piece, for the warp's first lane
} Sender;

static void send_element(Distributor *distributor, Point point, void *data) {
    Sender *sender = data;
    const TilePlan *plan = distributor->plan;
    Builder *builder = builder_of(distributor);
    const Shelf *shelf = plan->shelves[sender->store];
    uint32_t buffers = shelf->slots / (plan->lanes / NVIDIA_WARP);
    uint32_t each = tile_count(sender->piece.shape) / NVIDIA_WARP;
    uint32_t number = sender->visited % each;
    uint32_t start = sender->visited++ / each % buffers * shelf->stride;
    if (!number) {
        sender->corner[ROWS] = point.places[ROWS];
        sender->corner[COLUMNS] = point.places[COLUMNS];
        ir_emit(builder, OP_AWAIT, AJ_NO_TYPE, QUEUE_SENDS,
                VALUES(small_integer(distributor, buffers - 1)));
    }
    Value element = element_at(distributor, sender->source, point);
    if (number % 2 == 0) {
        sender->held = element;
        return;
    }
    Value pair = ir_emit(builder, OP_PAIR, shelf->arrangement.type, sender->piece.type,
                         VALUES(sender->held, element));
    Value offset =
        stepped_offset(builder, &shelf->arrangement, (Value[]){sender->row, sender->column},
                       (uint32_t[]){number / 2 % 2 * 8, number / 4 * 4});
    Value buffer = ir_with(builder, OP_ADD, sender->first_buffer, start);
    ir_store(builder, shelf->memory, VALUES(ir_binary(builder, OP_ADD, buffer, offset)), pair);
    if (number + 1 < each)
        return;
    ir_emit(builder, OP_SEND_BOX, AJ_NO_TYPE, ir_op(plan->function, sender->store) != OP_STORE,
            with_corner(distributor, VALUES(sender->map, shelf->memory, buffer), sender->store,
                        sender->corner));
    ir_emit(builder, OP_COMMIT, AJ_NO_TYPE, QUEUE_SENDS, NO_VALUES);
}

void write_box_store(Distributor *distributor, Value store) {
    TilePlan *plan = distributor->plan;
    const Function *function = plan->function;
    Builder *builder = builder_of(distributor);
    const Shelf *shelf = plan->shelves[store];
    const TileLayout *layout = layout_of(plan, plan->shapes[store]);
    Sender sender = {store, .source = ir_access(function, store).value,
                     .piece = piece_of(plan, store)};
    if (type_in(sender.piece.type, HALVES) && ir_op(function, sender.source) == OP_CAST &&
        plan->homes[sender.source] == HOME_NOWHERE &&
        ir_type(function, ir_operand(function, sender.source, 0)) == AJ_F32)
        sender.source = ir_operand(function, sender.source, 0);
    announce_reads(distributor, sender.source);
    order_accesses(distributor);
    sender.map = write_box_map(distributor, store, &sender.piece, BAND_ROWS);
    sender.first_buffer =
        ir_with(builder, OP_MUL, ir_emit(builder, OP_WARP, AJ_I32, 0, NO_VALUES),
                (int64_t)shelf->slots / (plan->lanes / NVIDIA_WARP) * shelf->stride);
    sender.row = remainder_by(builder, divide_by(builder, distributor->lane, 4), 8);
    sender.column = remainder_by(builder, distributor->lane, 4);
    sweep(distributor, layout, send_element, &sender);
}
