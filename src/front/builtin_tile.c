// `aj.tiles`, `aj.pipeline` and the functions of `aj.tile`.

#include "front/builtin.h"

enum { USUAL_STAGES = 2 };

// A tuple, a list or a vector; a scalar stands for a tuple of one.
static Objects listed(Stager *stager, Object *object, const char *what) {
    object = concrete(stager, object);
    if (is_scalar(object))
        return compound_object(stager, KIND_TUPLE, OBJECTS(object))->items;
    if (!is_sequence(object) && shape_of(object).rank != 1)
        reject(stager, "%s must be a tuple of integers, not %s", what,
               describe_object(stager, object));
    return object->items;
}

static uint32_t checked_extent(Stager *stager, Integer extent) {
    if (extent < 1 || extent > LONGEST_TILE_AXIS)
        reject(stager, "an axis of a tile has from 1 to %d elements, not %s", LONGEST_TILE_AXIS,
               object_text(stager, integer_object(stager, extent), false));
    return (uint32_t)extent;
}

static uint32_t extent_of(Stager *stager, Object *extent) {
    return checked_extent(
        stager, constant_integer(stager, concrete(stager, extent), "the shape of a tile"));
}

static TileForm form_of(Stager *stager, Object *shape) {
    require_tile_loop(stager);
    Objects extents = listed(stager, shape, "the shape of a tile");
    if (extents.count != 1 && extents.count != 2)
        reject(stager, "a tile has one or two axes, not %u; leading indices choose a batch",
               extents.count);
    uint32_t rows = extents.count == 2 ? extent_of(stager, extents.items[0]) : 1;
    return (TileForm){(int)extents.count, TILE_SHAPE(rows, extent_of(stager, LAST(extents)))};
}

static Object *require_tile(Stager *stager, const Call *call, Object *object) {
    if (!is_tile(object))
        reject(stager, "%s() needs a tile, not %s; aj.tile.load and aj.tile.full make one",
               call->builtin->path, describe_object(stager, object));
    return object;
}

static Object *require_integer(Stager *stager, Object *object, const char *what) {
    object = concrete(stager, object);
    if (!is_scalar(object) || type_in(scalar_type(stager, object), FLOATS))
        reject(stager, "%s must be an integer, not %s", what, describe_object(stager, object));
    return object;
}

// ---- Loops

static Object *builtin_tiles(Stager *stager, const Call *call) {
    Objects stops = listed(stager, call->arguments[0], "the shape to cover");
    Objects steps = listed(stager, call->arguments[1], "the shape of a tile");
    if (!stops.count || stops.count > AJ_MAX_RANK)
        reject(stager, "aj.tiles() covers from 1 to %d dimensions, not %u", AJ_MAX_RANK,
               stops.count);
    if (!steps.count || steps.count > stops.count)
        reject(stager, "aj.tiles() is given %u tile sizes for %u dimension%s; give one for each",
               steps.count, stops.count, stops.count == 1 ? "" : "s");
    Object *range = new_object(stager, KIND_RANGE);
    range->range.form = RANGE_AXES;
    range->range.has_tiles = true;
    for (uint32_t i = 0, batches = stops.count - steps.count; i < stops.count; i++) {
        add_item(stager, range, integer_object(stager, 0));
        add_item(stager, range, require_integer(stager, stops.items[i], "a size to cover"));
        add_item(
            stager, range,
            integer_object(stager, i < batches ? 1 : extent_of(stager, steps.items[i - batches])));
    }
    return range;
}

static Object *builtin_pipeline(Stager *stager, const Call *call) {
    Object *range = builtin_range(stager, call);
    Integer stages =
        call->arguments[3] ? constant_integer(stager, call->arguments[3], "'stage'") : USUAL_STAGES;
    if (stages < 1 || stages > MOST_STAGES)
        reject(stager, "a pipeline has from 1 to %d stages, not %s", MOST_STAGES,
               object_text(stager, integer_object(stager, stages), false));
    range->range.stages = (uint8_t)stages;
    return range;
}

// ---- Making tiles

static Object *builtin_zeros(Stager *stager, const Call *call) {
    TileForm form = form_of(stager, call->arguments[0]);
    Type type = call->arguments[1] ? require_scalar_type(stager, call->arguments[1])
                                   : stager->defaults.real;
    return tile_object(stager, form, cast_object(stager, integer_object(stager, 0), type));
}

static Object *require_filler(Stager *stager, Object *value) {
    value = concrete(stager, value);
    if (!is_scalar(value))
        reject(stager, "a tile is filled with a scalar, not with %s",
               describe_object(stager, value));
    return value;
}

static Object *builtin_full(Stager *stager, const Call *call) {
    TileForm form = form_of(stager, call->arguments[0]);
    Object *value = require_filler(stager, call->arguments[1]);
    Type type = call->arguments[2] ? require_scalar_type(stager, call->arguments[2])
                                   : common_type(stager, OBJECTS(value));
    return tile_object(stager, form, cast_object(stager, value, type));
}

// A span of one is left out, since it would clip a scalar access that came to have it as an index.
static Object *builtin_arange(Stager *stager, const Call *call) {
    require_tile_loop(stager);
    const char *what = "a bound of aj.tile.arange()";
    Object *const *given = call->arguments;
    Integer start = given[1] ? constant_integer(stager, given[0], what) : 0;
    uint32_t count =
        checked_extent(stager, constant_integer(stager, given[given[1] ? 1 : 0], what) - start);
    Type type = given[2] ? require_scalar_type(stager, given[2]) : stager->defaults.integer;
    if (!integer_fits(start, AJ_I32) || !integer_fits(start + count - 1, AJ_I32))
        reject(stager, "the bounds of aj.tile.arange() must fit in i32; add an offset to its tile");
    Value value = ir_integer(&stager->builder, AJ_I32, (int64_t)start);
    if (count > 1)
        value = ir_along(builder_here(stager), OP_SPAN, value, COLUMNS, count);
    return tile_object(stager, (TileForm){1, TILE_SHAPE(1, count)},
                       scalar_object(stager, emit_cast(stager, type, value)));
}

// ---- Arrays

static const Array *tiled_array(Stager *stager, const Call *call) {
    const Object *object = call->arguments[0];
    const char *path = call->builtin->path;
    if (object->kind != KIND_ARRAY)
        reject(stager, "%s() needs an array, not %s", path, describe_object(stager, object));
    if (object->array.structure)
        reject(stager, "%s() needs an array of scalars; give it one member of the structs", path);
    const Array *array = &stager->kernel->arrays.items[object->array.index];
    if (array->format)
        reject(stager,
               "%s() cannot use '%s', which is formatted as %s; pass it as a plain array, "
               "or convert it in a loop of its own",
               path, array->name, format_table[array->format].name);
    if (array->element_rank)
        reject(stager,
               "%s() needs an array of scalars, but '%s' holds vectors or matrices; "
               "declare their axes as the array's own",
               path, array->name);
    if (object->array.clamps)
        reject(stager,
               "%s() cannot use '%s', whose indices are clamped, since a tile is clipped; "
               "declare it without boundary=\"clamp\"",
               path, array->name);
    return array;
}

// Wide enough for the index, and for a box that begins in the array. FAR_INDEX is a power of two,
// which keeps an index as aligned as it was.
static Value corner_index(Stager *stager, Object *index, bool is_large) {
    index = require_integer(stager, index, "the index of a tile");
    Type given = scalar_type(stager, index);
    bool is_narrow = index->kind == KIND_INTEGER ? integer_fits(index->integer, AJ_I32)
                                                 : given == AJ_I32 || type_width(given) < 32;
    if (index->kind == KIND_INTEGER && !integer_fits(index->integer, AJ_I64))
        reject(stager, "the index %s does not fit in i64", object_text(stager, index, false));
    Type type = is_narrow && !is_large ? AJ_I32 : AJ_I64;
    bool may_wrap = given == AJ_U64 && index->kind != KIND_INTEGER;
    Value value = value_as(stager, index, may_wrap ? AJ_U64 : type);
    if (may_wrap)
        value = emit_cast(stager, type, emit_with(stager, OP_MIN, value, FAR_INDEX));
    return value;
}

// The box of an array, as one cell with spans for its last indices.
static Object *box_of(Stager *stager, const Call *call, TileForm form) {
    const Array *array = tiled_array(stager, call);
    const Object *object = call->arguments[0];
    Objects corner = listed(stager, call->arguments[1], "the index of a tile");
    const char *plural = array->rank == 1 ? "" : "s";
    if (array->rank < (uint32_t)form.rank)
        reject_index(stager, "'%s' has %u dimension%s, too few for a tile with %d", array->name,
                     array->rank, plural, form.rank);
    if (corner.count != array->rank)
        reject_index(stager,
                     "'%s' has %u dimension%s but is indexed with %u; give the index of the tile's "
                     "first element",
                     array->name, array->rank, plural, corner.count);
    Value indices[AJ_MAX_RANK];
    for (uint32_t i = 0; i < corner.count; i++) {
        Value first = corner_index(stager, corner.items[i], array->large);
        indices[i] = in_reach(stager, shifted_index(stager, object, i, first));
        TileAxis axis = i + 1 == corner.count ? COLUMNS : ROWS;
        if (i + (uint32_t)form.rank >= corner.count)
            indices[i] =
                ir_along(builder_here(stager), OP_SPAN, indices[i], axis, form.shape.extents[axis]);
    }
    return new_cell(stager, ir_array(&stager->builder, object->array.index),
                    (Values){indices, corner.count, 0});
}

// A negative index becomes a huge one.
static Value lies_inside(Stager *stager, uint32_t array, const Object *box) {
    Value inside = NO_VALUE;
    for (uint32_t axis = 0; axis < box->cell.index_count; axis++) {
        Value index = box->cell.indices[axis];
        Type type = integer_type(type_width(type_of_value(stager, index)), false);
        Value extent = emit_cast(stager, type, ir_extent(&stager->builder, array, axis));
        Value fits = emit_binary(stager, OP_LT, emit_cast(stager, type, index), extent);
        inside = inside ? emit_binary(stager, OP_AND, inside, fits) : fits;
    }
    return inside;
}

static Object *builtin_load(Stager *stager, const Call *call) {
    TileForm form = form_of(stager, call->arguments[2]);
    Object *box = box_of(stager, call, form);
    Value value = value_of(stager, load_object(stager, box));
    if (call->arguments[3]) {
        Value fill = stored_value(stager, require_filler(stager, call->arguments[3]),
                                  type_of_value(stager, value));
        if (!ir_is_number(stager->builder.function, fill, 0))
            value = emit_select(stager, lies_inside(stager, call->arguments[0]->array.index, box),
                                value, fill);
    }
    return tile_object(stager, form, scalar_object(stager, value));
}

static Object *builtin_write(Stager *stager, const Call *call) {
    Object *tile = require_tile(stager, call, call->arguments[2]);
    Object *element = tile_element(stager, tile), *box = box_of(stager, call, tile->tile.form);
    if (call->builtin->variant == OP_STORE)
        store_object(stager, box, element);
    else
        update_atomically(stager, OP_ATOMIC_ADD, box, NULL, element);
    return none_object(stager);
}

// ---- Along axes

static Object *builtin_transpose(Stager *stager, const Call *call) {
    return transpose_tile(stager, require_tile(stager, call, call->arguments[0]));
}

// Reverses the order of a type's values.
static Value opposite(Stager *stager, Value value) {
    Op op = type_in(type_of_value(stager, value), FLOATS) ? OP_NEG : OP_NOT;
    return emit_apply(stager, op, VALUES(value));
}

// A bit for each TileAxis that a reduction runs along.
static unsigned reduced_axes(Stager *stager, Object *tile, Object *axis) {
    int rank = tile->tile.form.rank;
    if (!axis)
        return 1 << ROWS | 1 << COLUMNS;
    Integer given = constant_integer(stager, axis, "the axis");
    if (given < -rank || given >= rank)
        reject_index(stager, "%s has no axis %s", describe_tile(stager, tile),
                     object_text(stager, integer_object(stager, given), false));
    return given == -1 || given == rank - 1 ? 1 << COLUMNS : 1 << ROWS;
}

// Narrow types are reduced in 32 bits, and a sum stays there, as a product does.
static Object *builtin_reduce(Stager *stager, const Call *call) {
    Op op = (Op)call->builtin->variant;
    Object *tile = require_tile(stager, call, call->arguments[0]);
    TileForm form = tile->tile.form;
    unsigned axes = reduced_axes(stager, tile, call->arguments[1]);
    Type type = scalar_type(stager, tile);
    Type wide = type_width(type) >= 32 ? type : type_in(type, FLOATS) ? AJ_F32 : AJ_I32;
    Value value = tile_value(stager, tile, wide);
    value = op == OP_MIN ? opposite(stager, value) : value;
    for (int axis = COLUMNS; axis >= ROWS; axis--) {
        if (!(axes >> axis & 1) || form.shape.extents[axis] == 1)
            continue;
        value = ir_along(builder_here(stager), op == OP_ADD ? OP_SUM : OP_GREATEST, value,
                         (TileAxis)axis, form.shape.extents[axis]);
        form.shape.extents[axis] = 1;
    }
    if (op != OP_ADD)
        value = emit_cast(stager, type, op == OP_MIN ? opposite(stager, value) : value);
    if (!call->arguments[2] || !constant_truth(stager, call->arguments[2], "'keepdims'"))
        form.rank = call->arguments[1] ? form.rank - 1 : 0;
    if (form.rank == 1 && form.shape.extents[ROWS] > 1) {
        value = emit_transpose(stager, value);
        form.shape = tile_transposed(form.shape);
    }
    return tile_object(stager, form, scalar_object(stager, value));
}

// ---- For the prelude's operators, whose scalars may stand for the elements of a tile

static Object *intrinsic_anywhere(Stager *stager, const Call *call) {
    Value value = truth_value(stager, call->arguments[0]);
    for (int axis = COLUMNS; stager->spread.rank && axis >= ROWS; axis--) {
        uint32_t extent = stager->spread.shape.extents[axis];
        if (extent == 1 || is_constant_value(stager, value))
            continue;
        value = in_reach(stager, emit_cast(stager, AJ_I32, value));
        value = ir_along(builder_here(stager), OP_GREATEST, value, (TileAxis)axis, extent);
    }
    return scalar_object(stager, emit_cast(stager, AJ_U1, value));
}

static Object *intrinsic_is_spread(Stager *stager, const Call *call) {
    (void)call;
    return boolean_object(stager, stager->spread.rank);
}

const Builtin tile_builtins[] = {
    {"aj.tiles", "shape tile", builtin_tiles, 0, PASS_VALUES},
    {"aj.pipeline", "start stop? step? stage?", builtin_pipeline, 0, PASS_VALUES},
    {"aj.tile", "", NULL, 0, PASS_VALUES},
    {"aj.tile.zeros", "shape dtype?", builtin_zeros, 0, PASS_VALUES},
    {"aj.tile.full", "shape value dtype?", builtin_full, 0, PASS_VALUES},
    {"aj.tile.arange", "start stop? dtype?", builtin_arange, 0, PASS_VALUES},
    {"aj.tile.load", "array index shape fill?", builtin_load, 0, PASS_VALUES},
    {"aj.tile.store", "array index tile", builtin_write, OP_STORE, PASS_VALUES},
    {"aj.tile.atomic_add", "array index tile", builtin_write, OP_ATOMIC_ADD, PASS_VALUES},
    {"aj.tile.transpose", "tile", builtin_transpose, 0, PASS_VALUES},
    {"aj.tile.sum", "tile axis? keepdims?", builtin_reduce, OP_ADD, PASS_VALUES},
    {"aj.tile.max", "tile axis? keepdims?", builtin_reduce, OP_MAX, PASS_VALUES},
    {"aj.tile.min", "tile axis? keepdims?", builtin_reduce, OP_MIN, PASS_VALUES},
    {"__anywhere", "truth", intrinsic_anywhere, 0, PASS_VALUES},
    {"__is_spread", "", intrinsic_is_spread, 0, PASS_VALUES},
    {0},
};
