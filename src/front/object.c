// Makes objects, and describes them for messages.

#include <string.h>

#include "front/builtin.h"

Object *new_object(Stager *stager, Kind kind) {
    spend_steps(stager, 1);
    Object *object = NEW(stager->arena, Object);
    object->kind = kind;
    object->birth = stager->is_staging ? stager->clock : 0;
    return object;
}

Object *none_object(Stager *stager) { return new_object(stager, KIND_NONE); }

Object *boolean_object(Stager *stager, bool truth) {
    Object *object = new_object(stager, KIND_BOOLEAN);
    object->integer = truth;
    return object;
}

Object *integer_object(Stager *stager, Integer integer) {
    Object *object = new_object(stager, KIND_INTEGER);
    object->integer = integer;
    return object;
}

Object *float_object(Stager *stager, double real) {
    Object *object = new_object(stager, KIND_FLOAT);
    object->real = real;
    return object;
}

Object *string_object(Stager *stager, const char *text) {
    Object *object = new_object(stager, KIND_STRING);
    object->text = text;
    return object;
}

Object *type_object(Stager *stager, DataType type) {
    Object *object = new_object(stager, KIND_TYPE);
    object->type = arena_copy(stager->arena, &type, sizeof type);
    return object;
}

Object *numeric_type_object(Stager *stager, Type scalar, Shape shape) {
    return type_object(stager, (DataType){.kind = DATA_NUMERIC, .scalar = scalar, .shape = shape});
}

Object *dict_object(Stager *stager) {
    Object *object = new_object(stager, KIND_DICT);
    object->keys = NEW(stager->arena, Keys);
    return object;
}

Object *compound_object(Stager *stager, Kind kind, Objects items) {
    Object *object = new_object(stager, kind);
    spend_steps(stager, items.count);
    Object **copy = (Object **)arena_copy(stager->arena, (const void *)items.items,
                                          items.count * sizeof(void *));
    object->items = (Objects){copy, items.count, items.count};
    return object;
}

Object *empty_like(Stager *stager, const Object *object) {
    Object *copy = new_object(stager, object->kind);
    uint32_t birth = copy->birth, count = object->items.count;
    *copy = *object;
    copy->birth = birth;
    copy->handle = NULL;
    copy->items = (Objects){NEW_ARRAY(stager->arena, Object *, count), 0, count};
    if (copy->kind == KIND_MATRIX)
        copy->matrix.is_whole = false;
    if (copy->kind == KIND_DICT) {
        copy->keys = NEW(stager->arena, Keys);
        for (uint32_t i = 0; i < count; i++)
            set_entry(stager, copy, object->keys->keys.items[i], NULL);
        copy->items.count = 0;
    }
    return copy;
}

void add_item(Stager *stager, Object *object, Object *item) {
    spend_steps(stager, 1);
    PUSH(stager->arena, &object->items, item);
}

bool is_place(const Object *object) {
    while ((object->kind == KIND_MATRIX || is_tile(object) || object->kind == KIND_STRUCT) &&
           object->items.count)
        object = object->items.items[0];
    return object->kind == KIND_CELL;
}

bool is_run_time(Stager *stager, const Object *object) {
    if (object->kind == KIND_SCALAR)
        return object->scalar.value != NO_VALUE;
    bool found = object->kind == KIND_CELL || object->kind == KIND_ARRAY || is_tile(object);
    descend(stager);
    for (uint32_t i = 0; !found && object->birth && i < object->items.count; i++)
        found = is_run_time(stager, object->items.items[i]);
    ascend(stager);
    return found;
}

Object *untyped(Stager *stager, Object *object) {
    if (object->kind != KIND_SCALAR || object->scalar.value)
        return object;
    Type type = object->scalar.type;
    Bits bits = object->scalar.bits;
    if (type_in(type, FLOATS))
        return float_object(stager, float_of_bits(type, bits));
    if (type == AJ_U1)
        return boolean_object(stager, bits);
    return integer_object(stager, type == AJ_U64 ? (Integer)bits : integer_of_bits(type, bits));
}

const char *describe_shape(Stager *stager, Shape shape) {
    if (shape.rank == 0)
        return "a scalar";
    if (shape.rows == AJ_ANY || shape.columns == AJ_ANY)
        return shape.rank == 1 ? "a vector" : "a matrix";
    if (shape.rank == 1)
        return arena_format(stager->arena, "a vector of %d", shape.rows);
    return arena_format(stager->arena, "a %dx%d matrix", shape.rows, shape.columns);
}

const char *describe_type(Stager *stager, const DataType *type) {
    if (type->kind == DATA_ARRAY || type->kind == DATA_TEMPLATE)
        return type->kind == DATA_ARRAY ? "an array" : "a template";
    if (type->kind != DATA_NUMERIC)
        return type->name ? arena_format(stager->arena, "a '%s'", type->name) : "a struct";
    if (type->shape.rank)
        return describe_shape(stager, type->shape);
    const char *name = type_name(type->scalar);
    return arena_format(stager->arena, "%s %s", *name == 'f' || *name == 'i' ? "an" : "a", name);
}

const char *describe_object(Stager *stager, const Object *object) {
    static const char *const names[] = {
        [KIND_NONE] = "None",       [KIND_BOOLEAN] = "a bool",  [KIND_INTEGER] = "an integer",
        [KIND_FLOAT] = "a float",   [KIND_STRING] = "a string", [KIND_FORMAT] = "a string",
        [KIND_DICT] = "a dict",     [KIND_SLICE] = "a slice",   [KIND_RANGE] = "a range",
        [KIND_METHOD] = "a method", [KIND_ARRAY] = "an array",  [KIND_ELLIPSIS] = "Ellipsis",
    };
    switch (object->kind) {
    case KIND_TUPLE:
    case KIND_LIST:
        return arena_format(stager->arena, "a %s of %u",
                            object->kind == KIND_LIST ? "list" : "tuple", object->items.count);
    case KIND_TYPE:
        return arena_format(stager->arena, "the type of %s", describe_type(stager, object->type));
    case KIND_FUNCTION:
        return arena_format(stager->arena, "the function '%s'",
                            object->function->node->declaration->name);
    case KIND_BUILTIN:
        // A file may import the module under any name.
        if (!object->builtin->run && !strncmp(object->builtin->path, "aj", 2))
            return arena_format(stager->arena, "the module 'adjoin%s'", object->builtin->path + 2);
        return arena_format(stager->arena, "'%s'", object->builtin->path);
    case KIND_FOREIGN:
        return object->text;
    case KIND_MATRIX:
        return describe_shape(stager, object->matrix.shape);
    case KIND_TILE:
        return describe_tile(stager, object);
    case KIND_SCALAR:
    case KIND_CELL:
    case KIND_STRUCT:
        return describe_type(stager, data_type_of(stager, object));
    default:
        return names[object->kind];
    }
}
