// Tiles as objects: their shapes, broadcasting, the product, and variables.
//
// A tile holds one element, a scalar or a cell, whose value in the IR varies over it (ir/tile.h).
// So an element-wise operation is the scalar one, and only the shape is worked out here. A tile of
// rank 1 lies along the columns, as NumPy broadcasts it.

#include <string.h>

#include "front/stager.h"

static const char *shape_text(Stager *stager, TileForm form) {
    const uint32_t *extents = form.shape.extents;
    return form.rank == 1
               ? arena_format(stager->arena, "(%u,)", extents[COLUMNS])
               : arena_format(stager->arena, "(%u, %u)", extents[ROWS], extents[COLUMNS]);
}

const char *describe_tile(Stager *stager, const Object *tile) {
    return arena_format(stager->arena, "a %s tile of %s", shape_text(stager, tile->tile.form),
                        type_name(scalar_type(stager, tile)));
}

bool same_form(TileForm a, TileForm b) { return a.rank == b.rank && tile_same(a.shape, b.shape); }

void require_tile_loop(Stager *stager) {
    if (!stager->nesting.tiles_opened)
        reject_syntax(stager, "a tile exists only inside a loop over aj.tiles(...); put this in "
                              "one, such as 'for i, j in aj.tiles(x.shape, (64, 64))'");
}

Object *tile_object(Stager *stager, TileForm form, Object *element) {
    if (!form.rank)
        return element;
    require_tile_loop(stager);
    if (tile_count(form.shape) > LARGEST_TILE)
        reject(stager, "a %s tile is too large; a tile holds at most %d elements",
               shape_text(stager, form), LARGEST_TILE);
    Object *tile = compound_object(stager, KIND_TILE, OBJECTS(element));
    tile->tile.form = form;
    tile->tile.loop = stager->nesting.tiles_opened;
    return tile;
}

Object *tile_element(Stager *stager, Object *object) {
    if (!is_tile(object))
        return object;
    if (object->tile.loop != stager->nesting.tiles_opened)
        reject_syntax(stager, "this tile has left the loop over aj.tiles(...) that made it; store "
                              "it in an array inside that loop");
    return object->items.items[0];
}

Value tile_value(Stager *stager, Object *tile, Type type) {
    return in_reach(stager, value_as(stager, tile_element(stager, tile), type));
}

// ---- Element-wise operations

static TileForm broadcast(Stager *stager, Objects operands, const char *verb) {
    TileForm common = {0, TILE_SHAPE(1, 1)};
    for (uint32_t i = 0; i < operands.count; i++) {
        const Object *operand = operands.items[i];
        if (is_scalar(operand))
            continue;
        if (!is_tile(operand))
            reject(stager, "cannot %s a tile and %s; a tile combines with tiles and scalars", verb,
                   describe_object(stager, operand));
        TileForm form = operand->tile.form;
        for (TileAxis axis = ROWS; axis <= COLUMNS; axis++) {
            uint32_t a = common.shape.extents[axis], b = form.shape.extents[axis];
            if (a != b && a > 1 && b > 1)
                reject(stager,
                       "cannot %s tiles of shapes %s and %s, which do not broadcast; sizes must "
                       "be equal or 1, counted from the last axis, and t[:, None] makes a column",
                       verb, shape_text(stager, common), shape_text(stager, form));
        }
        common = (TileForm){MAX(common.rank, form.rank), tile_join(common.shape, form.shape)};
    }
    return common;
}

Object *tile_select(Stager *stager, Object *condition, Object *then, Object *otherwise) {
    TileForm form = broadcast(stager, OBJECTS(condition, then, otherwise), "select with");
    return tile_object(stager, form,
                       apply_select(stager, tile_element(stager, condition),
                                    tile_element(stager, then), tile_element(stager, otherwise)));
}

// ---- The product

Value emit_transpose(Stager *stager, Value value) {
    return ir_unary(builder_here(stager), OP_TRANSPOSE, in_reach(stager, value));
}

// Factors are widened, never narrowed.
static Type factor_type(Stager *stager, Object *left, Object *right) {
    Type type = common_type(stager, OBJECTS(left, right));
    if (product_type(type))
        return type;
    if (type_width(type) >= 32)
        reject(stager,
               "'@' cannot multiply tiles of %s; convert them with aj.cast to i8, i32 or a "
               "float",
               type_name(type));
    return AJ_I32;
}

// As in NumPy, a tile of rank 1 is a row on the left and a column on the right.
static Object *tile_product(Stager *stager, Object *left, Object *right) {
    if (!is_tile(left) || !is_tile(right))
        reject(stager, "cannot multiply %s by %s with '@', which takes two tiles; %s",
               describe_object(stager, left), describe_object(stager, right),
               is_scalar(left) || is_scalar(right) ? "use '*' to scale"
                                                   : "aj.tile.load makes one from an array");
    TileForm a = left->tile.form, b = right->tile.form;
    bool is_column = b.rank == 1;
    TileShape second = is_column ? tile_transposed(b.shape) : b.shape;
    if (a.shape.extents[COLUMNS] != second.extents[ROWS])
        reject(stager, "cannot multiply %s by %s with '@'; the inner sizes must be equal",
               describe_tile(stager, left), describe_tile(stager, right));
    Type type = factor_type(stager, left, right);
    Value x = tile_value(stager, left, type), y = tile_value(stager, right, type);
    if (is_column)
        y = emit_transpose(stager, y);
    TileShape shape = TILE_SHAPE(a.shape.extents[ROWS], second.extents[COLUMNS]);
    TileSize size = {(uint16_t)shape.extents[ROWS], (uint16_t)shape.extents[COLUMNS],
                     (uint16_t)second.extents[ROWS]};
    Value zero = ir_constant(&stager->builder, product_type(type), 0);
    Value product = ir_product(builder_here(stager), size, x, y, zero);
    TileForm form = {a.rank + b.rank - 2, is_column ? tile_transposed(shape) : shape};
    return tile_object(
        stager, form, scalar_object(stager, is_column ? emit_transpose(stager, product) : product));
}

Object *tile_binary(Stager *stager, Operator operation, Object *left, Object *right) {
    if (operation == OPERATOR_MATMUL)
        return tile_product(stager, left, right);
    const char *verb =
        arena_format(stager->arena, "apply '%s' to", operator_table[operation].spelling);
    TileForm form = broadcast(stager, OBJECTS(left, right), verb);
    // Only its exponent decides how long a power loops.
    stager->spread = operation == OPERATOR_POWER ? broadcast(stager, OBJECTS(right), verb) : form;
    Object *element =
        apply_binary(stager, operation, tile_element(stager, left), tile_element(stager, right));
    stager->spread = (TileForm){0};
    return tile_object(stager, form, element);
}

// ---- Axes

static Object *turned(Stager *stager, Object *tile) {
    Value value = emit_transpose(stager, tile_value(stager, tile, scalar_type(stager, tile)));
    return tile_object(stager, (TileForm){2, tile_transposed(tile->tile.form.shape)},
                       scalar_object(stager, value));
}

Object *transpose_tile(Stager *stager, Object *tile) {
    return tile->tile.form.rank == 1 ? load_object(stager, tile) : turned(stager, tile);
}

static bool is_whole_slice(const Object *index) {
    bool is_whole = index->kind == KIND_SLICE;
    for (uint32_t i = 0; is_whole && i < BOUND_COUNT; i++)
        is_whole = index->items.items[i]->kind == KIND_NONE;
    return is_whole;
}

Object *index_tile(Stager *stager, Object *tile, Object *index) {
    Objects parts = index->kind == KIND_TUPLE ? index->items : OBJECTS(index);
    int kept = 0, added = 0, ellipses = 0;
    bool adds_last = false;
    for (uint32_t i = 0; i < parts.count; i++) {
        const Object *part = parts.items[i];
        if (is_whole_slice(part)) {
            kept++;
            adds_last = false;
        } else if (part->kind == KIND_ELLIPSIS) {
            ellipses++;
        } else if (part->kind == KIND_NONE) {
            added++;
            adds_last = i > 0;
        } else {
            reject_index(stager,
                         "a tile takes only ':', '...' and None as indices, as in t[:, None]; to "
                         "pick elements, use aj.select with a mask from aj.tile.arange");
        }
    }
    TileForm form = tile->tile.form;
    if (ellipses > 1)
        reject_index(stager, "an index can have only one '...'");
    if (kept > form.rank || form.rank + added > 2)
        reject_index(stager, "this index gives %s too many axes; a tile has one or two",
                     describe_tile(stager, tile));
    if (adds_last)
        return turned(stager, tile);
    form.rank += added;
    return tile_object(stager, form, load_object(stager, tile_element(stager, tile)));
}

Object *tile_attribute(Stager *stager, Object *tile, const char *name) {
    TileForm form = tile->tile.form;
    if (!strcmp(name, "dtype"))
        return numeric_type_object(stager, scalar_type(stager, tile), SCALAR_SHAPE);
    if (!strcmp(name, "ndim"))
        return integer_object(stager, form.rank);
    if (!strcmp(name, "T"))
        return transpose_tile(stager, tile);
    if (strcmp(name, "shape") != 0)
        return NULL;
    Object *shape = new_object(stager, KIND_TUPLE);
    for (int axis = 2 - form.rank; axis < 2; axis++)
        add_item(stager, shape, integer_object(stager, form.shape.extents[axis]));
    return shape;
}

// ---- Variables

void reject_tile_store(Stager *stager, Object *place, const Object *value) {
    if (!is_place(place))
        reject_syntax(stager, "only a whole variable can be assigned a tile; use aj.select to "
                              "change a part of one");
    if (is_numeric(place) && element_of(place, 0)->cell.location)
        reject(stager,
               "cannot store %s in one element of an array; use aj.tile.store or "
               "aj.tile.atomic_add, or reduce it with .sum()",
               describe_tile(stager, value));
    reject(stager,
           "cannot store %s in %s; a variable keeps the shape of its first assignment, so use "
           "another name, or start it with aj.tile.zeros or aj.tile.full",
           describe_object(stager, value), describe_object(stager, place));
}

void store_tile(Stager *stager, Object *place, Object *value) {
    if (!is_place(place) || !is_tile(value) || !same_form(place->tile.form, value->tile.form))
        reject_tile_store(stager, place, value);
    Type given = scalar_type(stager, value), kept = scalar_type(stager, place);
    if (type_in(given, HALVES) && type_in(kept, FLOATS & ~HALVES))
        caution(stager,
                "this variable keeps the type of its first assignment, so the tile of %s becomes "
                "%s again; use another name",
                type_name(given), type_name(kept));
    store_object(stager, tile_element(stager, place), tile_element(stager, value));
}
