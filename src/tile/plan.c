// Gives each value its home, and each shelf its memory.

#include "tile/plan.h"

#include "analysis/shapes.h"
#include "analysis/variation.h"
#include "tile/copies.h"
#include "tile/runs.h"

enum {
    DEEPEST_SLICE = 64,
    SHALLOWEST_SLICE = 8,
    LANES_ACROSS = 32,  // enough neighbours for an access to use whole lines of a cache
    MOST_REPEATED = 24, // instructions that are computed again for each reader, to spare a home
};

static Arena *arena_of(const TilePlan *plan) { return plan->function->arena; }

const TileLayout *layout_of(TilePlan *plan, TileShape shape) {
    for (uint32_t i = 0; i < plan->layouts.count; i++)
        if (tile_same(plan->layouts.items[i]->shape, shape))
            return plan->layouts.items[i];
    TileLayout layout = plain_layout(shape, plan->lanes, MIN(plan->lanes, LANES_ACROSS));
    PUSH(arena_of(plan), &plan->layouts, arena_copy(arena_of(plan), &layout, sizeof layout));
    return LAST(plan->layouts);
}

Shelf *add_shelf(TilePlan *plan, Arrangement arrangement) {
    // Each slot starts where a swizzle's pattern does, or at least on a line of the cache.
    uint32_t alignment = (COMMON_ALIGNMENT << arrangement.swizzle) / type_size(arrangement.type);
    Shelf *shelf = NEW(arena_of(plan), Shelf);
    shelf->arrangement = arrangement;
    shelf->slots = 1;
    shelf->stride = (arrangement_elements(&arrangement) + alignment - 1) / alignment * alignment;
    PUSH(arena_of(plan), &plan->all_shelves, shelf);
    return shelf;
}

uint64_t shelf_bytes(const Shelf *shelf, uint32_t slots) {
    return (uint64_t)slots * shelf->stride * type_size(shelf->arrangement.type);
}

// Lines of an odd length keep a column's elements in different banks.
static Shelf *add_plain_shelf(TilePlan *plan, TileShape shape, Type type) {
    if (type_size(type) < sizeof(uint32_t))
        type = type_in(type, FLOATS) ? AJ_F32 : AJ_I32;
    bool pads = plan->unrolls && shape.extents[ROWS] > 1 && shape.extents[COLUMNS] % 2 == 0;
    return add_shelf(plan, plain_arrangement(shape, type, COLUMNS, pads));
}

// ---- Reductions

TileShape reduced_shape(const TilePlan *plan, Value reduction, TileAxis *axis) {
    const Instruction *instruction = ir_at(plan->function, reduction);
    *axis = instruction->tile.rows > 1 ? ROWS : COLUMNS;
    return tile_join(plan->shapes[instruction->operands.items[0]], tile_size_of(instruction));
}

TileLayout partial_layout(const TileLayout *layout, TileAxis axis) {
    TileLayout partial = {.shape = layout->shape};
    partial.shape.extents[axis] = 1;
    for (uint32_t i = 0; i < layout->count; i++) {
        Digit digit = layout->digits[i];
        if (digit.axis == axis && digit.of_lane) {
            digit.step = partial.shape.extents[axis];
            partial.shape.extents[axis] *= digit.size;
        }
        if (digit.axis != axis || digit.of_lane)
            layout_add(&partial, digit);
    }
    return partial;
}

static bool is_reduction(const Instruction *instruction) {
    return (instruction->op == OP_SUM || instruction->op == OP_GREATEST) &&
           tile_count(tile_size_of(instruction)) > 1;
}

// ---- Homes

// How a value is read by the instructions after it.
typedef struct Demand {
    uint32_t sweeps;
    bool is_far;    // by one in a loop or a branch that does not hold the value
    bool is_across; // at places that other lanes hold
} Demand;

static void add_demand(Demand *demands, Value value, Demand more) {
    demands[value].sweeps = MIN(demands[value].sweeps + more.sweeps, 2);
    demands[value].is_far |= more.is_far;
    demands[value].is_across |= more.is_across;
}

static void demand_all(const TilePlan *plan, Demand *demands, Values values, const Region *region,
                       Demand demand) {
    bool is_far = demand.is_far;
    for (uint32_t i = 0; i < values.count; i++) {
        demand.is_far = is_far || ir_at(plan->function, values.items[i])->region != region;
        add_demand(demands, values.items[i], demand);
    }
}

// How many instructions make each value from spans and scalars alone, if they are few and quick.
static const uint32_t *measure_recipes(const TilePlan *plan) {
    const Function *function = plan->function;
    uint32_t *lengths = NEW_ARRAY(arena_of(plan), uint32_t, function->values.count);
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *instruction = ir_at(function, value);
        Op op = instruction->op;
        if (tile_count(plan->shapes[value]) == 1)
            continue;
        bool is_quick =
            (op_is(op, PURE) && !op_is(op, ELEMENTARY)) || op == OP_SPAN || op == OP_TRANSPOSE;
        uint32_t length = is_quick ? 1 : MOST_REPEATED + 1;
        for (uint32_t i = 0; is_quick && i < instruction->operands.count; i++)
            length += lengths[instruction->operands.items[i]];
        lengths[value] = MIN(length, MOST_REPEATED + 1);
    }
    return lengths;
}

static bool can_wait(const TilePlan *plan, Value value) {
    const Function *function = plan->function;
    Op op = ir_op(function, value);
    if (op != OP_LOAD)
        return op_is(op, PURE);
    Value memory = ir_operand(function, value, 0);
    return ir_is_leaf(function, memory) && !plan->writes[ir_memory_group(function, memory)].count;
}

static Home choose_home(const TilePlan *plan, Value value, Demand demand, uint32_t length) {
    const Instruction *instruction = ir_at(plan->function, value);
    TileShape shape = plan->shapes[value];
    if (tile_count(shape) == 1)
        return HOME_SCALAR;
    if (plan->homes[value] == HOME_ACCUMULATOR)
        return HOME_ACCUMULATOR;
    bool is_idle_reduction =
        (instruction->op == OP_SUM || instruction->op == OP_GREATEST) && !is_reduction(instruction);
    if (!instruction->type || op_is(instruction->op, MEMORY) || instruction->op == OP_TRANSPOSE ||
        is_idle_reduction || length <= MOST_REPEATED)
        return HOME_NOWHERE;
    if (!plan->pipes[value] && can_wait(plan, value) && demand.sweeps < 2 && !demand.is_far)
        return HOME_NOWHERE;
    bool is_vector = shape.extents[ROWS] == 1 || shape.extents[COLUMNS] == 1;
    return is_vector || demand.is_across ? HOME_SHELF : HOME_LANES;
}

// A loop's argument and its result share one home, unless the first is an accumulator.
static void share_home(TilePlan *plan, const Instruction *argument, Value value) {
    Value loop = argument->region->owner;
    if (!loop || !argument->index || plan->homes[value] == HOME_ACCUMULATOR)
        return;
    Value result = ir_at(plan->function, loop)->control->results.items[argument->index - 1];
    plan->homes[value] = plan->homes[result] = MAX(plan->homes[value], plan->homes[result]);
}

// A value that waits is computed from within the computation of its reader, on the compiler's
// stack.
enum { DEEPEST_WAIT = 256 };

static void choose_homes(TilePlan *plan) {
    const Function *function = plan->function;
    const uint32_t *lengths = measure_recipes(plan);
    Demand *demands = NEW_ARRAY(arena_of(plan), Demand, function->values.count);
    uint32_t *depths = NEW_ARRAY(arena_of(plan), uint32_t, function->values.count);
    const Demand once = {.sweeps = 1};
    for (uint32_t i = 0; i < plan->stagings.count; i++)
        if (plan->stagings.items[i]->before)
            add_demand(demands, plan->stagings.items[i]->source,
                       (Demand){.sweeps = 1 + plan->stagings.items[i]->is_sliced});
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *instruction = ir_at(function, value);
        for (uint32_t i = 0; i < op_region_count(instruction->op); i++) {
            const Region *region = &instruction->control->regions[i];
            demand_all(plan, demands, region->yields, region, once);
        }
    }
    for (Value value = function->values.count; --value > 0;) {
        const Instruction *instruction = ir_at(function, value);
        demands[value].is_far |= depths[value] >= DEEPEST_WAIT;
        plan->homes[value] = choose_home(plan, value, demands[value], lengths[value]);
        if (instruction->op == OP_ARGUMENT)
            share_home(plan, instruction, value);
        bool waits = plan->homes[value] == HOME_NOWHERE && instruction->type;
        Demand demand = waits ? demands[value] : once;
        demand.is_across |= instruction->op == OP_TRANSPOSE && demand.sweeps;
        Values operands = instruction->operands;
        if (instruction->op == OP_PRODUCT)
            operands = (Values){.items = &LAST(operands), .count = 1};
        if (demand.sweeps)
            demand_all(plan, demands, operands, instruction->region, demand);
        for (uint32_t i = 0; waits && i < operands.count; i++)
            depths[operands.items[i]] = MAX(depths[operands.items[i]], depths[value] + 1);
        // What is broadcast is read again for each line.
        for (uint32_t i = 0; plan->unrolls && demand.sweeps && i < operands.count; i++)
            if (tile_count(plan->shapes[operands.items[i]]) < tile_count(plan->shapes[value]))
                add_demand(demands, operands.items[i], once);
    }
}

// A ring keeps its loads in private arrays only if none of them needs a shelf.
static void house_fetched_loads(TilePlan *plan, Pipe *pipe) {
    pipe->is_private = plan->unrolls && pipe->loads.count;
    for (uint32_t i = 0; i < pipe->loads.count; i++) {
        Value load = pipe->loads.items[i];
        pipe->is_private &= plan->homes[load] == HOME_LANES && !plan->shelves[load];
    }
    pipe->is_private &= pipe->lowering != LOWERING_SLOTS;
    for (uint32_t i = 0; !pipe->is_private && i < pipe->loads.count; i++)
        plan->homes[pipe->loads.items[i]] = HOME_SHELF;
}

static void add_shelves(TilePlan *plan) {
    const Function *function = plan->function;
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *instruction = ir_at(function, value);
        if (instruction->op == OP_LOCAL && tile_count(plan->shapes[value]) > 1)
            fail(arena_of(plan)->environment, AJ_ERROR_COMPILE, instruction->location,
                 "a tile cannot be chosen by an index at run time; choose with select");
        if (plan->homes[value] == HOME_SHELF && !plan->shelves[value] &&
            (plan->uses[value] || !op_is_atomic(instruction->op)))
            plan->shelves[value] = add_plain_shelf(plan, plan->shapes[value], instruction->type);
        if (plan->shelves[value] && instruction->op == OP_LOAD)
            plan->shelves[value]->pipe = plan->pipes[value];
        if (plan->shelves[value] && instruction->op == OP_ARGUMENT) {
            Values results = ir_at(function, instruction->region->owner)->control->results;
            plan->shelves[results.items[instruction->index - 1]] = plan->shelves[value];
        }
        TileShape partials = TILE_SHAPE(1, 1);
        TileAxis axis = ROWS;
        if (is_reduction(instruction)) {
            const TileLayout *layout = layout_of(plan, reduced_shape(plan, value, &axis));
            partials = partial_layout(layout, axis).shape;
        }
        bool is_one_lanes =
            plan->products[value] || (op_is_atomic(instruction->op) && plan->uses[value]);
        if (is_reduction(instruction) || (is_one_lanes && plan->homes[value] == HOME_SCALAR))
            plan->partials[value] = add_plain_shelf(plan, partials, instruction->type);
    }
}

// ---- Common memory

static bool fits_common(const TilePlan *plan, const Shelf *shelf, uint64_t room) {
    Type type = shelf->arrangement.type;
    return shelf_bytes(shelf, 1) <= room &&
           type_in(type_in(type, HALVES) ? AJ_U16 : type, plan->target->workgroups.common_types);
}

// Tactics come first, and then the smallest shelves. Returns false if the tactics do not fit.
static bool place_shelves(TilePlan *plan, uint64_t *room) {
    uint32_t reserved = 0;
    for (Value value = 1; value < plan->function->values.count; value++)
        if (plan->products[value])
            reserved = MAX(reserved, plan->products[value]->product.reserved_bytes);
    *room = MAX(plan->target->workgroups.common_bytes, reserved) - reserved;
    for (uint32_t i = 0; i < plan->all_shelves.count; i++) {
        Shelf *shelf = plan->all_shelves.items[i];
        shelf->is_scratch = !shelf->needs_common;
        if (shelf->needs_common && shelf_bytes(shelf, 1) > *room)
            return false;
        *room -= shelf->needs_common ? shelf_bytes(shelf, 1) : 0;
    }
    for (;;) {
        Shelf *smallest = NULL;
        for (uint32_t i = 0; i < plan->all_shelves.count; i++) {
            Shelf *shelf = plan->all_shelves.items[i];
            if (shelf->is_scratch && fits_common(plan, shelf, *room) &&
                (!smallest || shelf_bytes(shelf, 1) < shelf_bytes(smallest, 1)))
                smallest = shelf;
        }
        if (!smallest)
            return true;
        smallest->is_scratch = false;
        *room -= shelf_bytes(smallest, 1);
    }
}

static TilePlan *draft(const Function *function, const Target *target, uint32_t lanes,
                       uint32_t slice, Shortage shortage) {
    Arena *arena = function->arena;
    uint32_t count = function->values.count;
    TilePlan *plan = NEW(arena, TilePlan);
    *plan = (TilePlan){.function = function,
                       .target = target,
                       .shapes = find_shapes(function),
                       .uses = ir_count_uses(function),
                       .writes = find_accesses(function, WRITES),
                       .lanes = lanes,
                       .slice = slice,
                       .unrolls = !lanes,
                       .homes = NEW_ARRAY(arena, Home, count),
                       .shelves = NEW_ARRAY(arena, Shelf *, count),
                       .partials = NEW_ARRAY(arena, Shelf *, count),
                       .products = NEW_ARRAY(arena, ProductPlan *, count),
                       .pipes = NEW_ARRAY(arena, Pipe *, count),
                       .accumulated = NEW_ARRAY(arena, Value, count)};
    find_pipes(plan);
    plan_products(plan, shortage);
    choose_homes(plan);
    for (uint32_t i = 0; i < plan->all_pipes.count; i++)
        house_fetched_loads(plan, plan->all_pipes.items[i]);
    add_shelves(plan);
    return plan;
}

// The plan with the deepest slices whose tactics fit, or NULL.
static TilePlan *fit(const Function *function, const Target *target, uint32_t lanes,
                     Shortage shortage, uint64_t *room) {
    for (uint32_t slice = 0; !slice || slice >= SHALLOWEST_SLICE;
         slice = slice ? slice / 2 : DEEPEST_SLICE) {
        TilePlan *plan = draft(function, target, lanes, slice, shortage);
        if (place_shelves(plan, room))
            return plan;
    }
    return NULL;
}

TilePlan *plan_tiles(const Function *function, const Target *target, uint32_t lanes, Notes *notes) {
    uint64_t room = 0;
    Shortage shortage = {0};
    uint32_t reserved = target->matrices[SCOPE_WORKER].reserved_bytes;
    TilePlan *plan = fit(function, target, lanes, shortage, &room);
    if (!plan && reserved) {
        shortage.of_reserve = arena_format(
            function->arena,
            "the loop's factors need the %u bytes of shared memory that it reserves", reserved);
        plan = fit(function, target, lanes, shortage, &room);
    }
    if (!plan) {
        shortage.of_any = arena_format(
            function->arena, "the loop's factors need more than the %u bytes of shared memory",
            target->workgroups.common_bytes);
        plan = fit(function, target, lanes, shortage, &room);
    }
    settle_pipes(plan, &room);
    note_products(plan, notes);
    note_pipes(plan, notes);
    note_copies(plan, notes);
    note_runs(plan, notes);
    plan_box_stores(plan, room, notes);
    return plan;
}
