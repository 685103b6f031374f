// The tactics for Vulkan's cooperative matrices (ir/matrices.h). `coopmat` divides a sum among
// subgroups. In `coopmat2` the whole worker is one group, and the driver divides each matrix.
//
// A group holds a block of the sum as *fragments*, each a matrix. Which lane has which of their
// elements is not known, so a fragment passes to and from the lanes through common memory.

#include "tile/distributor.h"

enum {
    FEWEST_GROUPS = 4, // so that a GPU has another to run while one waits
    MOST_LANES = 256,  // beyond which a GPU gives each lane fewer registers
    AMPLE_WORDS = 168, // of sums, and of factors on their way, in one lane's registers
    AMPLE_FRAGMENTS = 16,
    MOST_SUMS = 256,      // in one lane
    SUMS_IN_FRAGMENT = 8, // for each lane, where its size is ours to choose
};

typedef struct Division {
    MatrixScope scope;
    MatrixForm form;       // with the size of a fragment
    uint32_t groups[2];    // along each axis of the sum; any further groups are idle
    uint32_t fragments[2]; // in one group's block
} Division;

static uint32_t count_of(const uint32_t along[2]) { return along[ROWS] * along[COLUMNS]; }

static TileShape fragment_shape(const Division *division) {
    return TILE_SHAPE(division->form.size.rows, division->form.size.columns);
}

// ---- The plan

static uint32_t volume(TileSize size) { return (uint32_t)size.rows * size.columns * size.depth; }

// The lanes of a group must be able to share a fragment's rows evenly.
static bool divides(MatrixForm form, TileSize size) {
    TileSize part = form.size;
    return size.rows % part.rows == 0 && size.columns % part.columns == 0 &&
           size.depth % part.depth == 0 && part.rows * part.columns % form.lanes == 0 &&
           MAX(form.lanes, part.columns) % MIN(form.lanes, part.columns) == 0;
}

// The largest that will do, or NULL.
static const MatrixForm *find_form(const Product *product, const Target *target, MatrixScope scope,
                                   uint32_t lanes) {
    const MatrixForms *forms = &target->matrices[scope];
    const MatrixForm *best = NULL;
    for (const MatrixForm *form = forms->items; form < forms->items + forms->count; form++) {
        bool has_lanes = scope == SCOPE_WORKER ? lanes == form->lanes : lanes % form->lanes == 0;
        if (form->factor == product->factor && has_lanes && divides(*form, product->size) &&
            (!best || volume(form->size) > volume(best->size)))
            best = form;
    }
    return best;
}

// As many groups as can have equal blocks, and of those the squarest, which load the fewest
// factors.
static void spread(Division *division, TileSize size, uint32_t groups) {
    uint32_t down = size.rows / division->form.size.rows;
    uint32_t across = size.columns / division->form.size.columns;
    uint32_t most = 0, shortest = 0;
    for (uint32_t rows = 1; rows <= groups; rows++) {
        for (uint32_t columns = 1; down % rows == 0 && rows * columns <= groups; columns++) {
            uint32_t edge = size.rows / rows + size.columns / columns;
            if (across % columns || rows * columns < most ||
                (rows * columns == most && edge >= shortest))
                continue;
            most = rows * columns, shortest = edge;
            *division = (Division){
                division->scope, division->form, {rows, columns}, {down / rows, across / columns}};
        }
    }
}

// Returns false if the target has no form for it.
static bool divide(const Product *product, const Target *target, MatrixScope scope, uint32_t lanes,
                   Division *division) {
    const MatrixForm *form = find_form(product, target, scope, lanes);
    if (!form)
        return false;
    *division = (Division){scope, .form = *form};
    TileSize *size = &division->form.size;
    while (2U * size->columns <= target->matrices[scope].longest &&
           size->rows * size->columns < SUMS_IN_FRAGMENT * lanes &&
           product->size.columns % (2 * size->columns) == 0)
        size->columns *= 2;
    spread(division, product->size, lanes / form->lanes);
    return true;
}

// The fewest that keep within their registers, since larger blocks load fewer factors.
static uint32_t choose_lanes(const Product *product, const Target *target, MatrixScope scope) {
    TileSize size = product->size;
    uint32_t words = size.rows * size.columns + (size.rows + size.columns) * size.depth *
                                                    type_size(product->factor) / type_size(AJ_U32);
    uint32_t subgroup = target->matrices[SCOPE_SUBGROUP].items[0].lanes;
    uint32_t chosen = lanes_for_shape(TILE_SHAPE(size.rows, size.columns), target);
    for (uint32_t lanes = 1; lanes <= MIN(MOST_LANES, target->workgroups.most_lanes); lanes *= 2) {
        Division division;
        if (!divide(product, target, scope, lanes, &division) ||
            2 * count_of(division.groups) * division.form.lanes <= lanes)
            continue;
        chosen = lanes;
        if (lanes >= FEWEST_GROUPS * subgroup && words <= AMPLE_WORDS * lanes &&
            (scope == SCOPE_WORKER || count_of(division.fragments) <= AMPLE_FRAGMENTS))
            break;
    }
    return chosen;
}

static const char *explain_no_form(Arena *arena, const Product *product, const MatrixForms *forms,
                                   uint32_t lanes) {
    TileSize size = product->size;
    const char *reason = arena_format(arena, "the device offers no configuration for %s",
                                      type_name(product->factor));
    for (const MatrixForm *form = forms->items; form < forms->items + forms->count; form++) {
        if (form->factor != product->factor)
            continue;
        if (divides(*form, size))
            return arena_format(arena, "the task's %u lanes do not suit a configuration", lanes);
        reason = arena_format(arena, "a product of %ux%ux%u is not made of the device's %ux%ux%u",
                              size.rows, size.columns, size.depth, form->size.rows,
                              form->size.columns, form->size.depth);
    }
    return forms->lack ? forms->lack : reason;
}

// A lane's element n of a fragment is number n * lanes + lane, counting row by row.
static TileLayout layout_for(const Division *division, TileShape shape) {
    uint32_t rows = division->form.size.rows, columns = division->form.size.columns;
    uint32_t across = MIN(division->form.lanes, columns), down = division->form.lanes / across;
    const Digit digits[] = {
        {true, COLUMNS, across, 1},
        {true, ROWS, down, 1},
        {true, COLUMNS, division->groups[COLUMNS], division->fragments[COLUMNS] * columns},
        {true, ROWS, division->groups[ROWS], division->fragments[ROWS] * rows},
        {false, COLUMNS, columns / across, across},
        {false, ROWS, rows / down, down},
        {false, COLUMNS, division->fragments[COLUMNS], columns},
        {false, ROWS, division->fragments[ROWS], rows}};
    TileLayout layout = {.shape = shape};
    for (size_t i = 0; i < COUNT_OF(digits); i++)
        layout_add(&layout, digits[i]);
    return layout;
}

// Lines of an odd number of runs begin in different banks.
static Arrangement padded(TileShape shape, Type type, TileAxis minor) {
    uint32_t run = RUN_BYTES / type_size(type);
    return plain_arrangement(shape, type, minor, shape.extents[minor] % (2 * run) ? 0 : run);
}

static const char *plan(Arena *arena, Product *product, const Target *target, MatrixScope scope,
                        uint32_t lanes) {
    TileSize size = product->size;
    Division division;
    if (!divide(product, target, scope, lanes, &division))
        return explain_no_form(arena, product, &target->matrices[scope], lanes);
    product->layout = layout_for(&division, TILE_SHAPE(size.rows, size.columns));
    if (layout_elements(&product->layout) > MOST_SUMS && !product->insists)
        return arena_format(arena, "the sums of a tile of %u by %u do not fit in registers",
                            size.rows, size.columns);
    product->arrangements[0] =
        padded(TILE_SHAPE(size.rows, size.depth), product->factor, product->natural[0]);
    product->arrangements[1] =
        padded(TILE_SHAPE(size.depth, size.columns), product->factor, product->natural[1]);
    product->passage = plain_arrangement(
        TILE_SHAPE(count_of(division.groups), tile_count(fragment_shape(&division))), product->sum,
        COLUMNS, 0);
    product->least_depth = division.form.size.depth;
    product->reserved_bytes = target->matrices[scope].reserved_bytes;
    return NULL;
}

// ---- The code

typedef struct Group {
    Distributor *distributor;
    Division division;
    Value number;    // among the worker's groups
    Value has_block; // NO_VALUE if all have
} Group;

static Division division_of(const Distributor *distributor, const Product *product) {
    Division division = {0};
    divide(product, distributor->plan->target,
           product->tactic == &coopmat2_tactic ? SCOPE_WORKER : SCOPE_SUBGROUP,
           distributor->plan->lanes, &division);
    return division;
}

static Group find_group(Distributor *distributor, const Product *product) {
    Builder *builder = builder_of(distributor);
    Group group = {distributor, division_of(distributor, product),
                   .number = small_integer(distributor, 0)};
    uint32_t all = distributor->plan->lanes / group.division.form.lanes;
    if (all > 1)
        group.number = divide_by(builder, distributor->lane, group.division.form.lanes);
    if (all > count_of(group.division.groups))
        group.has_block = ir_with(builder, OP_LT, group.number, count_of(group.division.groups));
    return group;
}

// These go around what only the groups with a block do.
static void begin_group(const Group *group) { begin_where(group->distributor, group->has_block); }
static void end_group(const Group *group) { end_where(group->distributor, group->has_block); }

static Value number(const Group *group, uint32_t n) { return small_integer(group->distributor, n); }

static void emit(const Group *group, Op op, uint32_t index, Values operands) {
    ir_emit(builder_of(group->distributor), op, AJ_NO_TYPE, index, operands);
}

static Value new_matrices(const Group *group, Type type, MatrixUse use, TileShape shape,
                          uint32_t count) {
    return ir_emit(builder_of(group->distributor), OP_MATRICES, AJ_U32, type,
                   VALUES(number(group, use), number(group, group->division.scope),
                          number(group, shape.extents[ROWS]), number(group, shape.extents[COLUMNS]),
                          number(group, count)));
}

static Value declare(Distributor *distributor, const Product *product) {
    Group group = {distributor, .division = division_of(distributor, product)};
    return new_matrices(&group, product->sum, USE_SUMS, fragment_shape(&group.division),
                        count_of(group.division.fragments));
}

// Idle groups reach the barrier too, since lavapipe takes it for one of the whole worker.
static void wait_for_group(const Group *group) {
    end_group(group);
    emit(group, OP_GROUP_BARRIER, group->division.scope, NO_VALUES);
    begin_group(group);
}

// Each group has its own line of the passage, which it leaves behind a barrier.
static void pass_fragments(Distributor *distributor, const Product *product, Value accumulator,
                           Value array, Op op) {
    Builder *builder = builder_of(distributor);
    Value passage = distributor->plan->products[product->value]->passage->memory;
    Group group = find_group(distributor, product);
    uint32_t lanes = group.division.form.lanes;
    uint32_t each = product->passage.pitch / lanes;
    Value line = ir_with(builder, OP_MUL, group.number, product->passage.pitch);
    Value first = ir_binary(builder, OP_ADD, line, remainder_by(builder, distributor->lane, lanes));
    begin_group(&group);
    for (uint32_t n = 0; n < count_of(group.division.fragments); n++) {
        Values operands = VALUES(accumulator, number(&group, n), passage, line,
                                 number(&group, group.division.form.size.columns));
        if (op == OP_STORE_MATRIX) {
            emit(&group, op, COLUMNS, operands);
            wait_for_group(&group);
        }
        for (uint32_t i = 0; i < each; i++) {
            Values shared = VALUES(ir_with(builder, OP_ADD, first, (int64_t)i * lanes));
            Values own = VALUES(number(&group, n * each + i));
            if (op == OP_STORE_MATRIX)
                ir_store(builder, array, own, ir_load(builder, passage, shared));
            else
                ir_store(builder, passage, shared, ir_load(builder, array, own));
        }
        if (op == OP_LOAD_MATRIX) {
            wait_for_group(&group);
            emit(&group, op, COLUMNS, operands);
        }
        wait_for_group(&group);
    }
    end_group(&group);
}

static void fill(Distributor *distributor, const Product *product, Value accumulator, Value from) {
    Group group = {distributor, .division = division_of(distributor, product)};
    if (from)
        pass_fragments(distributor, product, accumulator, from, OP_LOAD_MATRIX);
    for (uint32_t n = 0; !from && n < count_of(group.division.fragments); n++)
        emit(&group, OP_CLEAR_MATRIX, 0, VALUES(accumulator, number(&group, n)));
}

static void drain(Distributor *distributor, const Product *product, Value accumulator, Value to) {
    pass_fragments(distributor, product, accumulator, to, OP_STORE_MATRIX);
}

// The part of a factor that a group reads. It shares axis `side` with the sum.
typedef struct Strip {
    TileAxis side;
    const Arrangement *arrangement;
    Value memory, start;
    Value fragments; // for one step of the depth
} Strip;

static Strip open_strip(const Group *group, const Product *product, Factor factor, TileAxis side) {
    Builder *builder = builder_of(group->distributor);
    const Division *division = &group->division;
    TileShape shape = fragment_shape(division);
    Value block = (side == ROWS ? divide_by : remainder_by)(builder, group->number,
                                                            division->groups[COLUMNS]);
    Value places[2];
    places[side] =
        ir_with(builder, OP_MUL, block, (int64_t)division->fragments[side] * shape.extents[side]);
    places[!side] = number(group, 0);
    shape.extents[!side] = division->form.size.depth;
    const Arrangement *arrangement = &product->arrangements[side];
    Value start =
        add_multiple(builder, factor.start, arranged_offset(builder, arrangement, places), 1);
    return (Strip){side, arrangement, factor.memory, start,
                   new_matrices(group, product->factor, side == ROWS ? USE_LEFT : USE_RIGHT, shape,
                                division->fragments[side])};
}

static void load_fragment(const Group *group, const Strip *strip, Value n, Value step) {
    Builder *builder = builder_of(group->distributor);
    const Arrangement *arrangement = strip->arrangement;
    Value places[2];
    places[strip->side] =
        ir_with(builder, OP_MUL, n, fragment_shape(&group->division).extents[strip->side]);
    places[!strip->side] = ir_with(builder, OP_MUL, step, group->division.form.size.depth);
    Value offset =
        ir_binary(builder, OP_ADD, strip->start, arranged_offset(builder, arrangement, places));
    emit(group, OP_LOAD_MATRIX, arrangement->minor,
         VALUES(strip->fragments, n, strip->memory, offset, number(group, arrangement->pitch)));
}

// What is done so many times: written out, or else once within a loop.
typedef struct Repeat {
    uint32_t count, written;
    Value turn;
} Repeat;

static bool repeats(const Group *group, Repeat *repeat) {
    Distributor *distributor = group->distributor;
    if (repeat->count == 1 ||
        !distributor->plan->target->matrices[group->division.scope].compiles_slowly) {
        repeat->turn = number(group, repeat->written);
        return repeat->written++ < repeat->count;
    }
    if (repeat->written++) {
        end_counting(distributor);
        return false;
    }
    repeat->turn = begin_counting(distributor, number(group, repeat->count));
    return true;
}

static void multiply(Distributor *distributor, const Product *product, Value accumulator,
                     const Factor factors[2]) {
    Group group = find_group(distributor, product);
    begin_group(&group);
    const uint32_t *fragments = group.division.fragments;
    Strip left = open_strip(&group, product, factors[0], ROWS);
    Strip right = open_strip(&group, product, factors[1], COLUMNS);
    uint32_t steps = product->size.depth / group.division.form.size.depth;
    for (Repeat step = {.count = steps}; repeats(&group, &step);) {
        for (Repeat row = {.count = fragments[ROWS]}; repeats(&group, &row);)
            load_fragment(&group, &left, row.turn, step.turn);
        for (Repeat column = {.count = fragments[COLUMNS]}; repeats(&group, &column);) {
            load_fragment(&group, &right, column.turn, step.turn);
            for (Repeat row = {.count = fragments[ROWS]}; repeats(&group, &row);) {
                Value sum = add_multiple(builder_of(distributor), column.turn, row.turn,
                                         fragments[COLUMNS]);
                emit(&group, OP_MATRIX_PRODUCT, 0,
                     VALUES(accumulator, sum, left.fragments, row.turn, right.fragments,
                            column.turn));
            }
        }
    }
    end_group(&group);
}

// ---- The two tactics

static uint32_t lanes_in_subgroups(const Product *product, const Target *target) {
    return choose_lanes(product, target, SCOPE_SUBGROUP);
}

static uint32_t lanes_in_one_group(const Product *product, const Target *target) {
    return choose_lanes(product, target, SCOPE_WORKER);
}

static const char *plan_subgroups(Arena *arena, Product *product, const Target *target,
                                  uint32_t lanes) {
    return plan(arena, product, target, SCOPE_SUBGROUP, lanes);
}

static const char *plan_one_group(Arena *arena, Product *product, const Target *target,
                                  uint32_t lanes) {
    return plan(arena, product, target, SCOPE_WORKER, lanes);
}

const Tactic coopmat_tactic = {.name = "coopmat",
                               .needs_common = true,
                               .applies = target_is_vulkan,
                               .lanes = lanes_in_subgroups,
                               .plan = plan_subgroups,
                               .declare = declare,
                               .fill = fill,
                               .drain = drain,
                               .multiply = multiply};

const Tactic coopmat2_tactic = {.name = "coopmat2",
                                .needs_common = true,
                                .applies = target_is_vulkan,
                                .lanes = lanes_in_one_group,
                                .plan = plan_one_group,
                                .declare = declare,
                                .fill = fill,
                                .drain = drain,
                                .multiply = multiply};
