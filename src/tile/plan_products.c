// Chooses a tactic for each product, and with that the lanes and the layouts of the sums.

#include <string.h>

#include "base/os.h"
#include "tile/distribute.h"
#include "tile/plan.h"

// The best first. The last takes anything.
static const Tactic *const tactics[] = {&wgmma_tactic,   &mma_tactic,  &coopmat2_tactic,
                                        &coopmat_tactic, &simd_tactic, &scalar_tactic};

enum { ELEMENTS_EACH = 8, FEWEST_LANES = 32, MOST_LANES = 256 };

// Each size of a product on matrix units is a multiple of the first, and the units that take halves
// take any sizes that are multiples of the second.
enum { LEAST_GRAIN = 8, SURE_GRAIN = 16 };

uint32_t lanes_for_shape(TileShape shape, const Target *target) {
    uint32_t lanes = FEWEST_LANES;
    while (lanes < MOST_LANES && lanes * ELEMENTS_EACH < tile_count(shape))
        lanes *= 2;
    while (lanes > target->workgroups.most_lanes)
        lanes /= 2;
    return lanes;
}

FactorSource source_of(const Function *function, Value product, uint32_t side) {
    TileSize size = ir_at(function, product)->tile;
    FactorSource source = {ir_operand(function, product, side), false,
                           side ? TILE_SHAPE(size.depth, size.columns)
                                : TILE_SHAPE(size.rows, size.depth)};
    while (ir_op(function, source.value) == OP_TRANSPOSE)
        source = (FactorSource){ir_operand(function, source.value, 0), !source.is_transposed,
                                tile_transposed(source.shape)};
    return source;
}

static TileAxis natural_axis(const Function *function, Value product, uint32_t side) {
    FactorSource source = source_of(function, product, side);
    TileAxis axis = COLUMNS;
    if (ir_is_tiled_access(function, source.value)) {
        Access access = ir_access(function, source.value);
        uint32_t aligned = ir_array_of(function, access.memory)->aligned_axis;
        const Instruction *last =
            ir_at(function, aligned ? access.indices.items[aligned - 1] : LAST(access.indices));
        axis = last->op == OP_SPAN ? tile_axis_of(last) : COLUMNS;
    }
    return source.is_transposed ? !axis : axis;
}

static ProductPlan *describe_product(const Function *function, Value value, bool insists) {
    const Instruction *instruction = ir_at(function, value);
    ProductPlan *plan = NEW(function->arena, ProductPlan);
    plan->declines = NEW_ARRAY(function->arena, const char *, COUNT_OF(tactics));
    plan->product =
        (Product){.value = value,
                  .size = instruction->tile,
                  .factor = ir_type(function, instruction->operands.items[0]),
                  .sum = instruction->type,
                  .natural = {natural_axis(function, value, 0), natural_axis(function, value, 1)}};
    TileSize size = instruction->tile;
    plan->product.insists = insists && type_in(plan->product.factor, HALVES | TYPE_BIT(AJ_I8)) &&
                            (size.rows | size.columns | size.depth) % LEAST_GRAIN == 0;
    return plan;
}

static uint64_t work_of(const ProductPlan *plan) {
    TileSize size = plan->product.size;
    return (uint64_t)size.rows * size.columns * size.depth;
}

// The first to be planned have their way.
static bool goes_before(const ProductPlan *a, const ProductPlan *b) {
    return a->product.insists != b->product.insists ? a->product.insists : work_of(a) > work_of(b);
}

static uint16_t pad(uint32_t extent) {
    return (uint16_t)(divide_up(extent, SURE_GRAIN) * SURE_GRAIN);
}

const char *find_tactic_name(const char *name) {
    for (size_t i = 0; i < COUNT_OF(tactics); i++)
        if (!strcmp(name, tactics[i]->name))
            return tactics[i]->name;
    return NULL;
}

static const char *forced_tactic(const TilePlan *plan) {
    const char *name = os_variable("ADJOIN_TACTIC");
    if (name && !find_tactic_name(name))
        fail(plan->function->arena->environment, AJ_ERROR_USAGE, NULL,
             "ADJOIN_TACTIC is '%s', and there is no such tactic", name);
    return name;
}

// The first product to be planned chooses the lanes, and the first of each shape its layout.
static void choose_tactic(TilePlan *plan, ProductPlan *chosen) {
    Arena *arena = plan->function->arena;
    const char *forced = plan->target->tactic ? plan->target->tactic : forced_tactic(plan);
    const TileLayout *layout = find_layout(plan, plan->shapes[chosen->product.value]);
    TileSize size = chosen->product.size;
    for (size_t i = 0; !chosen->product.tactic; i++) {
        const Tactic *tactic = tactics[i];
        if (!tactic->applies(plan->target))
            continue;
        Product trial = chosen->product;
        trial.layout = layout ? *layout : trial.layout;
        if (trial.insists && tactic->needs_common)
            trial.size = (TileSize){pad(size.rows), pad(size.columns),
                                    type_in(trial.factor, HALVES) ? pad(size.depth) : size.depth};
        uint32_t lanes = plan->lanes ? plan->lanes : tactic->lanes(&trial, plan->target);
        const char *reason = NULL;
        if (forced && strcmp(forced, tactic->name) != 0 && tactic != &scalar_tactic)
            reason = arena_format(arena, "%s is %s",
                                  plan->target->tactic ? "the required tactic" : "ADJOIN_TACTIC",
                                  forced);
        reason = reason ? reason : tactic->plan(arena, &trial, plan->target, lanes);
        trial.layout.shape = TILE_SHAPE(size.rows, size.columns); // sums of padding are idle
        if (!reason && tactic->needs_common)
            reason = plan->terms.no_common;
        if (!reason && trial.reserved_bytes)
            reason = plan->terms.no_reserve;
        if (!reason && layout && !layouts_equal(layout, &trial.layout))
            reason = "another product of this shape spreads its sum differently";
        chosen->declines[i] = reason;
        if (reason)
            continue;
        chosen->product = trial;
        chosen->product.tactic = tactic;
        plan->lanes = lanes;
    }
    if (!layout)
        PUSH(arena, &plan->layouts, &chosen->product.layout);
}

// A factor from outside a loop is staged once, before that loop.
static Value staging_place(const Function *function, Value product, Value source) {
    const Region *home = ir_at(function, source)->region;
    Value before = product;
    for (const Region *region = ir_at(function, product)->region; region != home && region->owner;
         region = region->parent)
        before = region->owner;
    return before;
}

static Staging *stage_whole(TilePlan *plan, const Product *product, uint32_t side) {
    const Function *function = plan->function;
    FactorSource factor = source_of(function, product->value, side);
    Value source = factor.value;
    Arrangement arrangement = product->arrangements[side];
    arrangement = factor.is_transposed ? transposed_arrangement(arrangement) : arrangement;
    Staging *staging = NULL;
    for (uint32_t i = 0; i < plan->stagings.count && !staging; i++) {
        Staging *other = plan->stagings.items[i];
        if (other->source == source && !other->is_sliced &&
            arrangements_equal(&other->shelf->arrangement, &arrangement))
            staging = other;
    }
    if (!staging) {
        staging = NEW(function->arena, Staging);
        *staging = (Staging){source, staging_place(function, product->value, source),
                             .shelf = add_shelf(plan, arrangement)};
        PUSH(function->arena, &plan->stagings, staging);
        if (ir_op(function, source) == OP_LOAD && plan->pipes[source] && !plan->shelves[source] &&
            tile_same(plan->shapes[source], arrangement.shape)) {
            plan->shelves[source] = staging->shelf;
            staging->before = NO_VALUE;
        }
    }
    staging->shelf->needs_common |= product->tactic->needs_common;
    return staging;
}

// Like products share one.
static Shelf *find_passage(TilePlan *plan, const Product *product) {
    for (Value value = 1; value < product->value; value++) {
        const ProductPlan *other = plan->products[value];
        if (other && other->product.tactic == product->tactic &&
            arrangements_equal(&other->product.passage, &product->passage))
            return other->passage;
    }
    if (!product->passage.type)
        return NULL;
    Shelf *shelf = add_shelf(plan, product->passage);
    shelf->needs_common = true;
    return shelf;
}

// A carried sum stays in its accumulator if it only passes through like products to be yielded.
static void find_accumulator(TilePlan *plan, const Region *body, uint32_t position) {
    const Function *function = plan->function;
    Value argument = body->arguments.items[position];
    const Product *last = NULL;
    Value value = body->yields.items[position];
    for (; plan->products[value] && plan->uses[value] == 1;
         value = ir_operand(function, value, 2)) {
        const Product *product = &plan->products[value]->product;
        if (ir_at(function, value)->region != body ||
            (last && (last->tactic != product->tactic || last->factor != product->factor)) ||
            !tile_same(plan->shapes[value], plan->shapes[argument]))
            return;
        last = product;
    }
    if (!last || value != argument || plan->uses[argument] != 1 ||
        tile_count(plan->shapes[argument]) == 1)
        return;
    plan->accumulated[argument] = last->value;
    plan->homes[argument] = HOME_ACCUMULATOR;
    for (value = body->yields.items[position]; value != argument;
         value = ir_operand(function, value, 2))
        plan->homes[value] = HOME_ACCUMULATOR;
}

void plan_products(TilePlan *plan) {
    const Function *function = plan->function;
    VECTOR(ProductPlan *) products = {0};
    TileShape largest = TILE_SHAPE(1, 1);
    for (Value value = 1; value < function->values.count; value++) {
        if (tile_count(plan->shapes[value]) > tile_count(largest))
            largest = plan->shapes[value];
        if (ir_op(function, value) == OP_PRODUCT) {
            plan->products[value] = describe_product(function, value, plan->terms.insists);
            PUSH(function->arena, &products, plan->products[value]);
        }
    }
    if (plan->terms.insists)
        plan->lanes = lanes_for_shape(largest, plan->target);
    for (uint32_t round = 0; round < products.count; round++) {
        ProductPlan *first = NULL;
        for (uint32_t i = 0; i < products.count; i++)
            if (!products.items[i]->product.tactic &&
                (!first || goes_before(products.items[i], first)))
                first = products.items[i];
        if (first)
            choose_tactic(plan, first);
    }
    plan->lanes = plan->lanes ? plan->lanes : lanes_for_shape(largest, plan->target);
    for (uint32_t i = 0; i < products.count; i++) {
        ProductPlan *planned = products.items[i];
        plan_slices(plan, planned);
        for (uint32_t side = 0; side < 2; side++)
            planned->factors[side] = goes_in_slices(plan, planned, side)
                                         ? stage_slices(plan, planned, side)
                                         : stage_whole(plan, &planned->product, side);
    }
    for (uint32_t i = 0; i < products.count; i++)
        products.items[i]->passage = find_passage(plan, &products.items[i]->product);
    for (Value value = 1; value < function->values.count; value++) {
        const Region *body =
            ir_op(function, value) == OP_LOOP ? &ir_at(function, value)->control->regions[0] : NULL;
        for (uint32_t position = 1; body && position < body->arguments.count; position++)
            find_accumulator(plan, body, position);
    }
}

void note_products(const TilePlan *plan, Notes *notes) {
    for (Value value = 1; value < plan->function->values.count; value++) {
        const ProductPlan *product = plan->products[value];
        const Location *location = ir_at(plan->function, value)->location;
        for (size_t i = 0; product && i < COUNT_OF(tactics); i++)
            if (product->declines[i])
                notes_add(notes,
                          (Note){"declined", tactics[i]->name, product->declines[i], location});
        if (product)
            notes_add(notes, (Note){"matmul", product->product.tactic->name, NULL, location});
        if (product && product->product.remark.topic) {
            Note remark = product->product.remark;
            remark.location = location;
            notes_add(notes, remark);
        }
        if (product)
            note_slices(plan, product, notes);
    }
}
