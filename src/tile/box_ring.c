// The ring of TMA. The loop is written as if each iteration fetched its own slot and waited for it.
// The back end then has a producer run the fetches, as far ahead of the lanes as there are slots
// (ir/nvidia.h). So there is no prologue, and the ring stays full from one tile to the next.

#include "opt/passes.h"
#include "tile/copies.h"

// In one box: all the lines of a panel, or a part of them that keeps the swizzle's step.
static uint32_t box_lines(const Arrangement *arrangement) {
    uint32_t all = arrangement->shape.extents[!arrangement->minor];
    uint32_t lines = MIN(all, LONGEST_BOX_AXIS);
    while (lines && all > LONGEST_BOX_AXIS && (all % lines || lines % 8))
        lines--;
    return lines;
}

static const char *decline_load(const TilePlan *plan, Value load) {
    const Function *function = plan->function;
    const Arrangement *arrangement = &plan->shelves[load]->arrangement;
    const char *reason = decline_copy(plan, load, plan->shelves[load]);
    reason = reason ? reason : decline_boxes(plan, load);
    reason = reason ? reason : decline_written(plan, load);
    if (reason)
        return reason;
    uint32_t box = box_lines(arrangement) * arrangement->panel;
    bool is_one_box = box == tile_count(arrangement->shape);
    if (!box || arrangement->pitch != arrangement->panel || arrangement->panel > LONGEST_BOX_AXIS ||
        arrangement->shape.extents[arrangement->minor] % arrangement->panel ||
        (!is_one_box && box * type_size(arrangement->type) % COMMON_ALIGNMENT))
        return arena_format(function->arena, "the tile of '%s' is not made of boxes",
                            ir_array_accessed(function, load)->name);
    return NULL;
}

static bool needs_lanes(const TilePlan *plan, Value value) {
    const Function *function = plan->function;
    Op op = ir_op(function, value);
    if (op == OP_SPAN || op_region_count(op) || ir_is_leaf(function, value))
        return false;
    if (tile_count(plan->shapes[value]) > 1)
        return true;
    if (op != OP_LOAD)
        return !op_is(op, PURE) && op != OP_AHEAD && op_table[op].form != FORM_BOUND;
    return !ir_array_accessed(function, value) || is_written(plan, value);
}

const char *decline_box_ring(const TilePlan *plan, const Pipe *pipe) {
    const Function *function = plan->function;
    if (pipe->is_private || !pipe->loads.count || plan->lanes % NVIDIA_WARP)
        return "its tiles do not pass through shared memory";
    Values roots = VALUES(pipe->loop);
    for (uint32_t i = 0; i < pipe->loads.count; i++) {
        const char *reason = decline_load(plan, pipe->loads.items[i]);
        if (reason)
            return reason;
        roots =
            values_join(function->arena, roots, ir_access(function, pipe->loads.items[i]).indices);
    }
    if (pipe->lowering == LOWERING_REPLICATED)
        return "the loop is replicated";
    const bool *needed = find_needed(function, roots);
    for (Value value = 1; value < function->values.count; value++)
        if (needed[value] && needs_lanes(plan, value))
            return "what it fetches depends on a tile, or on what the task stores";
    return NULL;
}

static bool suits(const TilePlan *plan, const Pipe *pipe) { return !decline_box_ring(plan, pipe); }

// Whether the products of one iteration may run on into the next: nothing looks at their sums, and
// nothing but the ring replaces their factors.
static bool may_await_late(const TilePlan *plan, const Pipe *pipe) {
    const Function *function = plan->function;
    bool has_products = false;
    for (Value value = pipe->loop, end = ir_end_of(function, pipe->loop); value < end; value++) {
        const ProductPlan *product = plan->products[value];
        if (!product)
            continue;
        if (product->product.tactic != &wgmma_tactic || plan->homes[value] != HOME_ACCUMULATOR ||
            ir_at(function, value)->region->owner != pipe->loop || product->slice ||
            product->factors[0]->before > pipe->loop || product->factors[1]->before > pipe->loop)
            return false;
        has_products = true;
    }
    return has_products && pipe->stages > 1;
}

static void fetch(Distributor *distributor, Value ring, Value load, Value slot) {
    Builder *builder = builder_of(distributor);
    const Shelf *shelf = distributor->plan->shelves[load];
    const Arrangement *arrangement = &shelf->arrangement;
    TileAxis minor = arrangement->minor;
    uint32_t lines = box_lines(arrangement);
    Value map = write_box_map(distributor, load, arrangement, lines);
    Value start = ir_with(builder, OP_MUL, slot, shelf->stride);
    uint32_t offset = 0;
    for (uint32_t along = 0; along < arrangement->shape.extents[minor]; along += arrangement->panel)
        for (uint32_t line = 0; line < arrangement->shape.extents[!minor]; line += lines) {
            Value places[2];
            places[minor] = small_integer(distributor, along);
            places[!minor] = small_integer(distributor, line);
            Values operands =
                VALUES(ring, map, shelf->memory, ir_with(builder, OP_ADD, start, offset));
            ir_emit(builder, OP_FETCH_BOX, AJ_NO_TYPE, 0,
                    with_corner(distributor, operands, load, places));
            offset += lines * arrangement->panel;
        }
}

static Value take_slot(Distributor *distributor, const Pipe *pipe, Value ring) {
    const TilePlan *plan = distributor->plan;
    uint32_t bytes = 0;
    for (uint32_t i = 0; i < pipe->loads.count; i++)
        bytes += tile_count(plan->shapes[pipe->loads.items[i]]) *
                 type_size(ir_type(plan->function, pipe->loads.items[i]));
    for (uint32_t i = 0; i < pipe->recipe.count; i++)
        distributor->rewriter.map[pipe->recipe.items[i]] =
            compute_element(distributor, pipe->recipe.items[i], (Point){0});
    Value slot = ir_emit(builder_of(distributor), OP_TAKE_SLOT, AJ_I32, 0,
                         VALUES(ring, small_integer(distributor, bytes)));
    for (uint32_t i = 0; i < pipe->loads.count; i++)
        fetch(distributor, ring, pipe->loads.items[i], slot);
    return slot;
}

// Waits for all but the `later` last iterations' products. Unless `count` is zero, some of those
// were waited for, and their slot is free.
static void release_late(Distributor *distributor, Value ring, uint32_t later, Value count) {
    Builder *builder = builder_of(distributor);
    ir_emit(builder, OP_AWAIT, AJ_NO_TYPE, QUEUE_PRODUCTS,
            VALUES(small_integer(distributor, later)));
    ir_begin_if(builder, ir_with(builder, OP_NE, count, 0));
    ir_emit(builder, OP_RELEASE_SLOT, AJ_NO_TYPE, 0, VALUES(ring));
    ir_end(builder, NO_VALUES);
}

static void write_ring(Distributor *distributor, const Pipe *pipe, const Destination *carried) {
    Builder *builder = builder_of(distributor);
    const Instruction *loop = ir_at(distributor->plan->function, pipe->loop);
    Value trips = rewritten(&distributor->rewriter, loop->operands.items[LOOP_TRIPS]);
    Value ring = pipe->signals->memory;
    bool is_late = may_await_late(distributor->plan, pipe);
    Value counter = begin_counting(distributor, trips);
    Hazards outer = enter_region(distributor);
    distributor->rewriter.map[loop->control->regions[0].arguments.items[0]] = counter;
    distributor->turns[pipe->number].slot = (Slot){take_slot(distributor, pipe, ring), 0};
    distributor->awaits_products_late = is_late;
    write_iteration(distributor, pipe->loop, carried, counter);
    distributor->awaits_products_late = false;
    if (is_late) {
        ir_emit(builder, OP_COMMIT, AJ_NO_TYPE, QUEUE_PRODUCTS, NO_VALUES);
        release_late(distributor, ring, 1, counter);
    } else {
        ir_emit(builder, OP_RELEASE_SLOT, AJ_NO_TYPE, 0, VALUES(ring));
    }
    close_circuit(distributor);
    leave_region(distributor, outer);
    end_counting(distributor);
    if (is_late)
        release_late(distributor, ring, 0, trips);
}

const Ring box_ring = {.suits = suits, .signals = 2, .write = write_ring};
