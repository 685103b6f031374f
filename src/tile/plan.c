// Drafts the plan, gives a shelf to whatever needs one, and finds each shelf its memory.

#include "tile/plan.h"

#include "analysis/shapes.h"
#include "analysis/variation.h"
#include "tile/copies.h"
#include "tile/runs.h"

enum { LANES_ACROSS = 32 }; // enough neighbours for an access to use whole lines of a cache

static Arena *arena_of(const TilePlan *plan) { return plan->function->arena; }

const TileLayout *find_layout(const TilePlan *plan, TileShape shape) {
    for (uint32_t i = 0; i < plan->layouts.count; i++)
        if (tile_same(plan->layouts.items[i]->shape, shape))
            return plan->layouts.items[i];
    return NULL;
}

const TileLayout *layout_of(TilePlan *plan, TileShape shape) {
    const TileLayout *known = find_layout(plan, shape);
    if (known)
        return known;
    TileLayout layout = plain_layout(shape, plan->lanes, MIN(plan->lanes, LANES_ACROSS));
    PUSH(arena_of(plan), &plan->layouts, arena_copy(arena_of(plan), &layout, sizeof layout));
    return LAST(plan->layouts);
}

// Each slot starts where a swizzle's pattern does, or at least on a line of the cache.
void enlarge_shelf(Shelf *shelf, const Arrangement *arrangement) {
    if (arrangement->swizzle > shelf->arrangement.swizzle)
        shelf->arrangement = *arrangement;
    uint32_t alignment =
        (COMMON_ALIGNMENT << shelf->arrangement.swizzle) / type_size(arrangement->type);
    uint32_t elements = MAX(shelf->stride, arrangement_elements(arrangement));
    shelf->stride = divide_up(elements, alignment) * alignment;
}

Shelf *add_shelf(TilePlan *plan, Arrangement arrangement) {
    Shelf *shelf = NEW(arena_of(plan), Shelf);
    shelf->arrangement = arrangement;
    shelf->slots = 1;
    enlarge_shelf(shelf, &arrangement);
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
    *axis = tile_axis_of(instruction);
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

bool is_reduction(const Instruction *instruction) {
    return (instruction->op == OP_SUM || instruction->op == OP_GREATEST) &&
           tile_count(tile_size_of(instruction)) > 1;
}

// ---- Shelves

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

// ---- Drafts

static TilePlan *draft(const Function *function, const Target *target, uint32_t lanes,
                       Terms terms) {
    Arena *arena = function->arena;
    uint32_t count = function->values.count;
    TilePlan *plan = NEW(arena, TilePlan);
    *plan = (TilePlan){.function = function,
                       .target = target,
                       .shapes = find_shapes(function),
                       .uses = ir_count_uses(function),
                       .writes = find_accesses(function, WRITES),
                       .lanes = lanes,
                       .terms = terms,
                       .unrolls = !lanes,
                       .homes = NEW_ARRAY(arena, Home, count),
                       .shelves = NEW_ARRAY(arena, Shelf *, count),
                       .partials = NEW_ARRAY(arena, Shelf *, count),
                       .products = NEW_ARRAY(arena, ProductPlan *, count),
                       .pipes = NEW_ARRAY(arena, Pipe *, count),
                       .accumulated = NEW_ARRAY(arena, Value, count)};
    find_pipes(plan);
    plan_products(plan);
    choose_homes(plan);
    for (uint32_t i = 0; i < plan->all_pipes.count; i++)
        house_fetched_loads(plan, plan->all_pipes.items[i]);
    add_shelves(plan);
    return plan;
}

// The plan with the deepest slices whose tactics fit, or NULL.
static TilePlan *fit_slices(const Function *function, const Target *target, uint32_t lanes,
                            Terms terms) {
    for (; !terms.slice || terms.slice >= SHALLOWEST_SLICE;
         terms.slice = terms.slice ? terms.slice / 2 : DEEPEST_SLICE) {
        TilePlan *plan = draft(function, target, lanes, terms);
        if (place_shelves(plan, &plan->room))
            return plan;
    }
    return NULL;
}

// Gives up the slots, if it insists, and then the tactics with a reserve. It may give NULL.
static TilePlan *fit(const Function *function, const Target *target, uint32_t lanes, Terms terms) {
    uint32_t reserved = target->matrices[SCOPE_WORKER].reserved_bytes;
    TilePlan *plan = fit_slices(function, target, lanes, terms);
    if (!plan && terms.insists) {
        Terms unfetched = terms;
        unfetched.no_slots =
            arena_format(function->arena,
                         "the factors leave no room for a slot in the %u bytes of shared memory",
                         target->workgroups.common_bytes);
        plan = fit_slices(function, target, lanes, unfetched);
    }
    if (plan || !reserved || terms.no_reserve)
        return plan;
    terms.no_reserve = arena_format(
        function->arena, "the loop's factors need the %u bytes of shared memory that it reserves",
        reserved);
    return fit(function, target, lanes, terms);
}

// How many products have no matrix units.
static uint32_t count_left_out(const TilePlan *plan) {
    uint32_t count = 0;
    for (Value value = 1; value < plan->function->values.count; value++)
        count += plan->products[value] && !plan->products[value]->product.tactic->needs_common;
    return count;
}

// Tiles are sized for the products that were written. Those of a gradient have other shapes and
// more factors, so there the plan insists, if that brings more of them to matrix units.
static TilePlan *choose_draft(const Task *task, const Target *target, uint32_t lanes) {
    const Function *function = task->body;
    TilePlan *plan = fit(function, target, lanes, (Terms){0});
    if (!plan) {
        const char *reason = arena_format(
            function->arena, "the loop's factors need more than the %u bytes of shared memory",
            target->workgroups.common_bytes);
        plan = fit(function, target, lanes, (Terms){.no_common = reason});
    }
    if (!task->is_gradient || !plan->unrolls || !count_left_out(plan))
        return plan;
    TilePlan *other = fit(function, target, lanes, (Terms){.insists = true});
    return other && count_left_out(other) < count_left_out(plan) ? other : plan;
}

TilePlan *plan_tiles(const Task *task, const Target *target, uint32_t lanes, Notes *notes) {
    TilePlan *plan = choose_draft(task, target, lanes);
    settle_pipes(plan, &plan->room);
    note_products(plan, notes);
    note_pipes(plan, notes);
    note_copies(plan, notes);
    note_runs(plan, notes);
    plan_box_stores(plan, plan->room, notes);
    return plan;
}
