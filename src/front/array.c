// Arrays as objects: their shapes, their elements and their attributes.
#include <string.h>

#include "front/stager.h"

// The array itself, or the first member of an array of structs.
static const Object *first_column(const Object *array) {
    while (array->array.structure) {
        Object **member = array->items.items;
        while (!*member)
            member++;
        array = *member;
    }
    return array;
}

const Array *array_entry(const Stager *stager, const Object *array) {
    return &stager->kernel->arrays.items[first_column(array)->array.index];
}

static Shape element_shape(const Array *entry) {
    const int64_t *extents = entry->extents + entry->rank - entry->element_rank;
    return (Shape){(int)entry->element_rank, entry->element_rank > 0 ? (int)extents[0] : 1,
                   entry->element_rank > 1 ? (int)extents[1] : 1};
}

uint32_t array_rank(const Stager *stager, const Object *array) {
    const Array *entry = array_entry(stager, array);
    return entry->rank - entry->element_rank;
}

Object *array_shape(Stager *stager, Object *array) {
    Object *shape = new_object(stager, KIND_TUPLE);
    for (uint32_t axis = 0; axis < array_rank(stager, array); axis++) {
        Object *extent = scalar_object(
            stager, ir_extent(&stager->builder, first_column(array)->array.index, axis));
        add_item(stager, shape, array->array.is_field ? untyped(stager, extent) : extent);
    }
    return shape;
}

Object *array_indices(Stager *stager, Object *array) {
    Objects axes = array_shape(stager, array)->items;
    for (uint32_t i = 0; array->array.offsets && i < axes.count; i++) {
        Object *first = integer_object(stager, array->array.offsets[i]);
        Object *stop = apply_binary(stager, OPERATOR_ADD, first, axes.items[i]);
        axes.items[i] = compound_object(stager, KIND_TUPLE, OBJECTS(first, stop));
    }
    return call_with(stager, find_builtin(stager, "aj.ndrange"), axes);
}

// Vectors, tuples and scalars mix in an index, and None or '...' stands for no index.
static void gather_indices(Stager *stager, Object *index, Values *indices) {
    index = concrete(stager, index);
    if (is_sequence(index) || index->kind == KIND_MATRIX) {
        descend(stager);
        for (uint32_t i = 0; i < index->items.count; i++)
            gather_indices(stager, index->items.items[i], indices);
        ascend(stager);
    } else if (index->kind == KIND_SLICE) {
        reject_syntax(stager, "an array cannot be sliced; index one element at a time");
    } else if (is_tile(index)) {
        reject_index(
            stager,
            "a tile cannot be an index; aj.tile.load and aj.tile.store take a box of an array");
    } else if (!is_singleton(index)) {
        if (!is_scalar(index) || type_in(scalar_type(stager, index), FLOATS))
            reject(stager, "an index must be an integer, not %s%s", describe_object(stager, index),
                   is_scalar(index) ? "; convert it with int(...), or divide with '//'" : "");
        bool is_narrow = index->kind == KIND_INTEGER && integer_fits(index->integer, AJ_I32);
        bool is_wide =
            index->kind == KIND_INTEGER && !is_narrow && integer_fits(index->integer, AJ_I64);
        Type type = is_wide ? AJ_I64 : is_narrow ? AJ_I32 : common_type(stager, OBJECTS(index));
        Value value = value_as(stager, index, type == AJ_U1 ? AJ_I32 : type);
        PUSH(stager->arena, indices, value);
    }
}

static Value clamped(Stager *stager, Value index, Value extent) {
    Type given = type_of_value(stager, index), type = type_of_value(stager, extent);
    if (type_width(given) >= 32 && given != AJ_I32)
        type = given == AJ_U64 ? AJ_U64 : AJ_I64;
    Value last = emit_with(stager, OP_SUB, emit_cast(stager, type, extent), 1);
    return emit_with(stager, OP_MAX,
                     emit_binary(stager, OP_MIN, emit_cast(stager, type, index), last), 0);
}

// An index outside the array must not wrap into it, nor into a tile's length of it.
Value shifted_index(Stager *stager, const Object *array, uint32_t axis, Value index) {
    const Array *entry = array_entry(stager, array);
    int64_t offset = array->array.offsets ? array->array.offsets[axis] : 0;
    if (!offset)
        return index;
    Type given = type_of_value(stager, index);
    int64_t extent = entry->extents[axis] == AJ_ANY ? INT32_MAX : entry->extents[axis];
    int64_t most = INT32_MAX - LONGEST_TILE_AXIS;
    bool is_wide = type_width(given) == 64 || entry->large ||
                   (offset < 0 ? -offset > most : offset + extent > most);
    if (offset < 0 && given == (is_wide ? AJ_U64 : AJ_U32))
        index = emit_with(stager, OP_MIN, index, is_wide ? FAR_INDEX : INT32_MAX);
    return emit_with(stager, OP_SUB, emit_cast(stager, is_wide ? AJ_I64 : AJ_I32, index), offset);
}

static Object *array_element(Stager *stager, const Object *array, Values outer, bool clamps) {
    if (array->array.structure) {
        Object *element = new_object(stager, KIND_STRUCT);
        element->type = array->array.structure;
        for (uint32_t i = 0; i < array->items.count; i++) {
            const Object *member = array->items.items[i];
            const DataType *type = element->type->members.items[i].type;
            add_item(stager, element,
                     member ? array_element(stager, member, outer, clamps)
                            : filled_object(stager, type, integer_object(stager, 0)));
        }
        return element;
    }
    Value memory = ir_array(&stager->builder, array->array.index), indices[AJ_MAX_RANK + 2];
    for (uint32_t axis = 0; axis < outer.count; axis++) {
        Value index = shifted_index(stager, array, axis, outer.items[axis]);
        indices[axis] =
            clamps ? clamped(stager, index, ir_extent(&stager->builder, array->array.index, axis))
                   : index;
    }
    Shape shape = element_shape(array_entry(stager, array));
    if (!shape.rank)
        return new_cell(stager, memory, (Values){indices, outer.count, 0});
    Object *element = new_object(stager, KIND_MATRIX);
    element->matrix.shape = checked_shape(stager, shape.rank, shape.rows, shape.columns);
    element->matrix.is_whole = true;
    for (uint32_t i = 0; i < shape_size(shape); i++) {
        indices[outer.count] = ir_integer(&stager->builder, AJ_I32, (int)i / shape.columns);
        indices[outer.count + 1] = ir_integer(&stager->builder, AJ_I32, (int)i % shape.columns);
        add_item(
            stager, element,
            new_cell(stager, memory, (Values){indices, outer.count + (uint32_t)shape.rank, 0}));
    }
    return element;
}

Object *index_array(Stager *stager, Object *array, Object *index) {
    const Array *entry = array_entry(stager, array);
    uint32_t rank = array_rank(stager, array);
    Values indices = {0};
    gather_indices(stager, index, &indices);
    if (indices.count != rank) {
        int length =
            (int)strcspn(entry->name, array->array.structure && !array->handle ? "." : "#");
        reject_as(stager, AJ_CAUSE_INDEX, "'%.*s' has %u dimension%s but is indexed with %u%s",
                  length, entry->name, rank, rank == 1 ? "" : "s", indices.count,
                  rank ? "" : "; index it with [None]");
    }
    return array_element(stager, array, indices, array->array.clamps);
}

// The array's gradient or its dual, or NULL if no part of it has one.
static Object *array_derivative(Stager *stager, const Object *array, bool dual) {
    Object *derivative = empty_like(stager, array);
    bool exists = false;
    for (uint32_t i = 0; i < array->items.count; i++) {
        const Object *member = array->items.items[i];
        add_item(stager, derivative, member ? array_derivative(stager, member, dual) : NULL);
        exists |= LAST(derivative->items) != NULL;
    }
    if (!array->array.structure) {
        const Array *entry = array_entry(stager, array);
        derivative->array.index = dual ? entry->tangent : entry->gradient;
        exists = derivative->array.index != NO_ARRAY;
    }
    return exists ? derivative : NULL;
}

bool names_derivative(const Object *subject, const char *name) {
    return subject->kind == KIND_ARRAY && (!strcmp(name, "grad") || !strcmp(name, "dual"));
}

Object *array_attribute(Stager *stager, Object *array, const char *name) {
    const Array *entry = array_entry(stager, array);
    const DataType *structure = array->array.structure;
    int member = structure ? find_member(structure, name) : -1;
    if (member >= 0 && array->items.items[member])
        return array->items.items[member];
    if (!strcmp(name, "shape"))
        return array_shape(stager, array);
    if (!strcmp(name, "ndim"))
        return integer_object(stager, array_rank(stager, array));

    if (names_derivative(array, name))
        return array_derivative(stager, array, *name == 'd');
    return structure ? NULL : shape_attribute(stager, element_shape(entry), entry->type, name);
}
