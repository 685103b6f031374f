// Writes a task's instructions for the lanes of one worker.

#include "tile/distribute.h"

#include "tile/copies.h"

// ---- Scalars

static Value is_first_lane(Distributor *distributor) {
    return ir_with(builder_of(distributor), OP_EQ, distributor->lane, 0);
}

// Every lane loads, but only the first writes, and tells the others what an atomic found.
static Value write_scalar_access(Distributor *distributor, Value value) {
    const TilePlan *plan = distributor->plan;
    const Shelf *shelf = plan->partials[value];
    announce_access(distributor, value);
    if (shelf)
        announce_shelf(distributor, shelf, 0, true);
    order_accesses(distributor);
    Point point = {.is_live = is_first_lane(distributor)};
    Value found = compute_element(distributor, value, point);
    if (!shelf)
        return found;
    write_shelf(distributor, shelf, NO_VALUE, point, found);
    announce_shelf(distributor, shelf, 0, false);
    order_accesses(distributor);
    return ir_cast(builder_of(distributor), ir_type(plan->function, value),
                   read_shelf(distributor, shelf, NO_VALUE, point.places));
}

// A fault stops every lane alike. Anything else is said once.
static void write_scalar_message(Distributor *distributor, const Instruction *message) {
    Builder *builder = builder_of(distributor);
    Instruction copy = *message;
    copy.operands = rewritten_list(&distributor->rewriter, message->operands);
    if (builder->function->kernel->messages.items[message->index].kind != MESSAGE_FAULT)
        copy.operands.items[0] =
            ir_binary(builder, OP_AND, copy.operands.items[0], is_first_lane(distributor));
    ir_append(builder, copy);
}

// ---- Tiles

static void warn_of_element(Distributor *distributor, Point point, void *message) {
    begin_where(distributor, point.is_live);
    compute_element(distributor, *(Value *)message, point);
    end_where(distributor, point.is_live);
}

static void write_tiled_message(Distributor *distributor, Value value) {
    const Function *function = distributor->plan->function;
    const Instruction *message = ir_at(function, value);
    if (function->kernel->messages.items[message->index].kind != MESSAGE_WARNING)
        fail(function->arena->environment, AJ_ERROR_COMPILE, message->location,
             "a tile cannot be printed or asserted; store it, or reduce it to a scalar");
    announce_reads(distributor, message->operands.items[0]);
    order_accesses(distributor);
    sweep(distributor, layout_of(distributor->plan, distributor->plan->shapes[value]),
          warn_of_element, &value);
}

static Value declare_saved(Distributor *distributor, Value value) {
    Instruction saved = *ir_at(distributor->plan->function, value);
    saved.axis = layout_elements(layout_of(distributor->plan, distributor->plan->shapes[value]));
    return ir_append(builder_of(distributor), saved);
}

// The pipeline just before a load, if the load is to be on its way while that runs; or NO_VALUE.
// That is worth a register or two, as for a bias.
static Value loop_overlapped(const TilePlan *plan, Value load) {
    const Function *function = plan->function;
    if (!plan->unrolls || ir_op(function, load) != OP_LOAD || !ir_is_tiled_access(function, load) ||
        plan->homes[load] != HOME_SHELF || plan->pipes[load] ||
        tile_count(plan->shapes[load]) > 2 * plan->lanes || is_written(plan, load))
        return NO_VALUE;
    Value loop = NO_VALUE;
    for (const Value *value = ir_at(function, load)->region->body.items; *value != load; value++)
        loop = ir_op(function, *value) == OP_LOOP && plan->pipes[*value] ? *value : loop;
    Values indices = ir_access(function, load).indices;
    for (uint32_t i = 0; i < indices.count; i++) {
        Value start = indices.items[i];
        if (ir_op(function, start) == OP_SPAN && plan->homes[start] == HOME_NOWHERE)
            start = ir_operand(function, start, 0);
        if (plan->homes[start] != HOME_SCALAR || (start >= loop && !ir_is_leaf(function, start)))
            return NO_VALUE;
    }
    return loop;
}

static void start_overlapping_loads(Distributor *distributor, Value loop) {
    const TilePlan *plan = distributor->plan;
    Values body = ir_at(plan->function, loop)->region->body;
    for (const Value *load = body.items; plan->pipes[loop] && load < body.items + body.count;
         load++) {
        if (loop_overlapped(plan, *load) != loop)
            continue;
        TileShape shape = plan->shapes[*load];
        Value array = new_private_array(distributor, ir_type(plan->function, *load), shape);
        copy_tile(distributor, shape, (Destination){.array = array},
                  (Origin){*load, .is_computed = true});
        distributor->rewriter.map[*load] = array;
    }
}

static void write_store(Distributor *distributor, Value value) {
    if (!store_in_loop(distributor, value))
        copy_tile(distributor, distributor->plan->shapes[value], (Destination){0},
                  (Origin){value, .is_computed = true});
}

static void write_tiled(Distributor *distributor, Value value) {
    const TilePlan *plan = distributor->plan;
    Op op = ir_op(plan->function, value);
    Origin itself = {value, .is_computed = true};
    if (loop_overlapped(plan, value))
        itself = (Origin){.array = distributor->rewriter.map[value]};
    if (op == OP_SAVED)
        distributor->rewriter.map[value] = declare_saved(distributor, value);
    else if (op == OP_MESSAGE)
        write_tiled_message(distributor, value);
    else if (op_is(op, WRITES) && !plan->uses[value] && plan->shelves[value])
        write_box_store(distributor, value);
    else if (op_is(op, WRITES) && !plan->uses[value])
        write_store(distributor, value);
    else if (plan->homes[value] != HOME_NOWHERE && !plan->pipes[value])
        copy_tile(distributor, plan->shapes[value], open_home(distributor, value), itself);
}

// ---- Regions

static void write_instruction(Distributor *distributor, Value value) {
    const TilePlan *plan = distributor->plan;
    const Instruction *instruction = ir_at(plan->function, value);
    Op op = instruction->op;
    Value *map = distributor->rewriter.map;
    builder_of(distributor)->location = instruction->location;
    write_stagings(distributor, value);
    if (op == OP_LOOP)
        start_overlapping_loads(distributor, value);
    builder_of(distributor)->location = instruction->location;
    if (op == OP_IF)
        distribute_if(distributor, value);
    else if (op == OP_LOOP)
        distribute_loop(distributor, value);
    else if (op == OP_PRODUCT)
        write_product(distributor, value);
    else if ((op == OP_SUM || op == OP_GREATEST) && plan->partials[value])
        write_reduction(distributor, value);
    else if (plan->homes[value] != HOME_SCALAR)
        write_tiled(distributor, value);
    else if (op == OP_MESSAGE)
        write_scalar_message(distributor, instruction);
    else if (!op_is(op, READS | WRITES))
        map[value] = compute_element(distributor, value, (Point){0});
    else if (ir_is_leaf(plan->function, instruction->operands.items[0]))
        map[value] = write_scalar_access(distributor, value);
    else
        map[value] = rewrite_copy(&distributor->rewriter, value);
}

void distribute_region(Distributor *distributor, const Region *region) {
    for (uint32_t i = 0; i < region->body.count; i++)
        write_instruction(distributor, region->body.items[i]);
}

// ---- The task

// Shelves in scratch memory make up the one record of a stream of their own.
static bool declare_shelves(Distributor *distributor, Task *task) {
    const TilePlan *plan = distributor->plan;
    bool has_scratch = false;
    for (uint32_t i = 0; i < plan->all_shelves.count; i++) {
        Shelf *shelf = plan->all_shelves.items[i];
        Instruction common = {.op = OP_COMMON, .type = shelf->arrangement.type};
        common.index = shelf->slots * shelf->stride;
        common.axis = shelf->is_scratch;
        shelf->memory = ir_append(builder_of(distributor), common);
        has_scratch |= shelf->is_scratch;
    }
    if (has_scratch) {
        Task before = *task;
        task->streams.items = NULL;
        task->streams.count = task->streams.capacity = 0;
        for (uint32_t i = 0; i <= before.streams.count; i++)
            PUSH(plan->function->kernel->arena, &task->streams,
                 i < before.streams.count ? before.streams.items[i]
                                          : (Stream){task->location, .is_scratch = true});
    }
    return has_scratch;
}

static Function *extend_shape(const Task *task, uint32_t axes, bool has_scratch) {
    Function *shape = function_copy(task->body->arena, task->shape);
    Builder builder = builder_for(shape);
    Values old = shape->body.yields;
    Values yields = {0};
    for (uint32_t i = 0; i <= old.count; i++) {
        Value next =
            i == axes ? ir_integer(&builder, AJ_I32, task->lanes) : old.items[i - (i > axes)];
        PUSH(shape->arena, &yields, next);
    }
    if (has_scratch) {
        Value depth = ir_constant(&builder, AJ_U64, 1);
        PUSH(shape->arena, &yields, depth);
    }
    ir_return(&builder, yields);
    return shape;
}

Function *distribute_tiles(Task *task, const Target *target, Notes *notes) {
    const Function *from = task->body;
    Arena *arena = from->arena;
    bool has_workgroups = !target->lockstep && !target->reference;
    if (has_workgroups && !target->workgroups.most_lanes)
        fail(arena->environment, AJ_ERROR_DEVICE, task->location, "this device cannot run tiles");
    TilePlan *plan = plan_tiles(task, target, has_workgroups ? 0 : task->lanes, notes);
    Distributor distributor = {.plan = plan,
                               .turns = NEW_ARRAY(arena, Turn, plan->all_pipes.count),
                               .orders_arrays = arrays_need_order(plan),
                               .most_unrolled = target->workgroups.most_unrolled,
                               .visits = 1};
    for (size_t side = 0; side < COUNT_OF(distributor.known); side++) {
        distributor.known[side] = NEW_ARRAY(arena, Value, from->values.count);
        distributor.known_at[side] = NEW_ARRAY(arena, uint32_t, from->values.count);
    }
    Builder *builder = builder_of(&distributor);
    rewriter_start(&distributor.rewriter, from);
    builder->location = task->location;
    distributor.lane = ir_argument(builder, AJ_I32);
    LAST(builder->function->values)->limit = plan->lanes;

    task->cooperates = true;
    task->lanes = plan->lanes;
    bool has_scratch = declare_shelves(&distributor, task);
    if (has_scratch && has_workgroups)
        notes_add(notes, (Note){"tiles", "scratch", "they do not all fit in shared memory",
                                task->location});
    task->shape = extend_shape(task, from->body.arguments.count, has_scratch);
    distribute_region(&distributor, &from->body);
    return builder->function;
}
