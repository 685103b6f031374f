// The conversions between a host's values and the evaluator's objects.

#include <string.h>

#include "front/builtin.h"

// ---- To the host

// The host gets a position, since a transcript outlives the objects of one staging.
aj_value lend_object(Stager *stager, Object *object) {
    PUSH(stager->arena, &stager->lent, object);
    return (aj_value){.kind = AJ_VALUE_LENT, .integer = stager->lent.count - 1};
}

static aj_value compound_value(Stager *stager, aj_value_kind kind, Objects items) {
    return (aj_value){.kind = kind, .items = export_objects(stager, items), .count = items.count};
}

static aj_value call_value(Stager *stager, const char *path, Objects arguments) {
    Object *all = compound_object(stager, KIND_TUPLE, OBJECTS(find_builtin(stager, path)));
    for (uint32_t i = 0; i < arguments.count; i++)
        add_item(stager, all, arguments.items[i]);
    return compound_value(stager, AJ_VALUE_CALL, all->items);
}

static aj_value export_type(Stager *stager, Object *object) {
    const DataType *type = object->type;
    if (type->handle)
        return (aj_value){.kind = AJ_VALUE_OPAQUE, .handle = type->handle};
    if (type->kind != DATA_NUMERIC || !type->scalar || type->shape.rows == AJ_ANY)
        return lend_object(stager, object);
    if (!type->shape.rank)
        return (aj_value){.kind = AJ_VALUE_BUILTIN,
                          .text = arena_format(stager->arena, "aj.%s", type_name(type->scalar))};
    Object *rows = integer_object(stager, type->shape.rows);
    Object *scalar = numeric_type_object(stager, type->scalar, SCALAR_SHAPE);
    if (type->shape.rank == 1)
        return call_value(stager, "aj.types.vector", OBJECTS(rows, scalar));
    return call_value(stager, "aj.types.matrix",
                      OBJECTS(rows, integer_object(stager, type->shape.columns), scalar));
}

static aj_value export_matrix(Stager *stager, Object *matrix) {
    Object *rows = compound_object(stager, KIND_LIST, iterate_object(stager, matrix));
    bool is_vector = matrix->matrix.shape.rank == 1;
    for (uint32_t i = 0; !is_vector && i < rows->items.count; i++)
        rows->items.items[i] = compound_object(stager, KIND_LIST, rows->items.items[i]->items);
    return call_value(stager, is_vector ? "aj.Vector" : "aj.Matrix", OBJECTS(rows));
}

static aj_value export_struct(Stager *stager, Object *structure) {
    aj_value call = call_value(stager, "aj.Struct", structure->items);
    aj_value *items = (aj_value *)call.items;
    if (structure->type->handle)
        items[0] = (aj_value){.kind = AJ_VALUE_OPAQUE, .handle = structure->type->handle};
    for (uint32_t i = 0; i < structure->items.count; i++)
        items[i + 1].name = structure->type->members.items[i].name;
    return call;
}

static aj_value export_dict(Stager *stager, const Object *dict) {
    Object *all = new_object(stager, KIND_LIST);
    for (uint32_t i = 0; i < dict->items.count; i++) {
        add_item(stager, all, dict->keys->keys.items[i]);
        add_item(stager, all, dict->items.items[i]);
    }
    return compound_value(stager, AJ_VALUE_DICT, all->items);
}

static aj_value export_object(Stager *stager, Object *object) {
    if (object->handle)
        return (aj_value){.kind = AJ_VALUE_OPAQUE, .handle = object->handle};
    if (!is_container(object) && is_run_time(stager, object))
        return lend_object(stager, object);
    object = untyped(stager, object);
    switch (object->kind) {
    case KIND_NONE:
        return (aj_value){.kind = AJ_VALUE_NONE};
    case KIND_ELLIPSIS:
        return (aj_value){.kind = AJ_VALUE_BUILTIN, .text = "Ellipsis"};
    case KIND_BOOLEAN:
        return (aj_value){.kind = AJ_VALUE_BOOLEAN, .integer = object->integer != 0};
    case KIND_INTEGER:
        return integer_value(object->integer);
    case KIND_FLOAT:
        return (aj_value){.kind = AJ_VALUE_FLOAT, .real = object->real};
    case KIND_STRING:
    case KIND_FORMAT:
        return (aj_value){.kind = AJ_VALUE_STRING, .text = constant_string(stager, object, "text")};
    case KIND_TUPLE:
        return compound_value(stager, AJ_VALUE_TUPLE, object->items);
    case KIND_LIST:
        return compound_value(stager, AJ_VALUE_LIST, object->items);
    case KIND_SLICE:
        return compound_value(stager, AJ_VALUE_SLICE, object->items);
    case KIND_RANGE:
        return compound_value(stager, AJ_VALUE_LIST, iterate_object(stager, object));
    case KIND_DICT:
        return export_dict(stager, object);
    case KIND_MATRIX:
        return export_matrix(stager, object);
    case KIND_STRUCT:
        return export_struct(stager, object);
    case KIND_TYPE:
        return export_type(stager, object);
    case KIND_BUILTIN:
        return (aj_value){.kind = AJ_VALUE_BUILTIN, .text = object->builtin->path};
    default:
        return lend_object(stager, object);
    }
}

aj_value *export_objects(Stager *stager, Objects objects) {
    aj_value *values = NEW_ARRAY(stager->arena, aj_value, objects.count);
    spend_steps(stager, (Integer)objects.count * 2);
    descend(stager);
    for (uint32_t i = 0; i < objects.count; i++)
        values[i] = export_object(stager, objects.items[i]);
    ascend(stager);
    return values;
}

// ---- From the host

static const char *kept_text(Arena *arena, const char *text) {
    return text ? arena_string(arena, text, strlen(text)) : NULL;
}

static bool is_well_formed(const aj_value *value) {
    bool has_text = value->text != NULL;
    if (value->count && !value->items)
        return false;
    switch (value->kind) {
    case AJ_VALUE_INTEGER:
        return value->carry > -((int64_t)1 << 62) && value->carry < (int64_t)1 << 62;
    case AJ_VALUE_STRING:
    case AJ_VALUE_BUILTIN:
        return has_text;
    case AJ_VALUE_DICT:
        return value->count % 2 == 0;
    case AJ_VALUE_SLICE:
        return value->count == BOUND_COUNT;
    case AJ_VALUE_CALL:
    case AJ_VALUE_STRUCT_ARRAY:
        return value->count > 0;
    case AJ_VALUE_METHOD:
        return value->count == 2;
    case AJ_VALUE_FUNCTION:
        return has_text && value->handle && value->count == 3 &&
               value->items[0].kind == AJ_VALUE_STRING && value->items[1].kind == AJ_VALUE_DICT &&
               value->items[2].kind == AJ_VALUE_DICT;
    case AJ_VALUE_ARRAY:
        return value->array != NULL;
    case AJ_VALUE_PARAMETER:
        return has_text && value->count == 1;
    case AJ_VALUE_OPAQUE:
        return value->handle != NULL;
    default:
        return value->kind <= AJ_VALUE_LENT;
    }
}

aj_value keep_value(Stager *stager, Arena *arena, aj_value value) {
    if (!is_well_formed(&value))
        fail(arena->environment, AJ_ERROR_USAGE, here(stager),
             "the host gave a value of kind %d that lacks a part, or is out of range", value.kind);
    value.text = kept_text(arena, value.text);
    value.name = kept_text(arena, value.name);
    spend_steps(stager, (Integer)value.count * 2);
    aj_value *items = value.count ? NEW_ARRAY(arena, aj_value, value.count) : NULL;
    descend(stager);
    for (size_t i = 0; i < value.count; i++)
        items[i] = keep_value(stager, arena, value.items[i]);
    ascend(stager);
    value.items = items;
    return value;
}

static Object *import_item(Stager *stager, const aj_value *value, size_t position) {
    Object *item = import_value(stager, &value->items[position]);
    return item ? item : none_object(stager);
}

static Object *import_compound(Stager *stager, Kind kind, const aj_value *value) {
    Object *object = new_object(stager, kind);
    for (size_t i = 0; i < value->count; i++)
        add_item(stager, object, import_item(stager, value, i));
    return object;
}

static Object *import_tuple(Stager *stager, const aj_value *value) {
    Object *tuple = import_compound(stager, KIND_TUPLE, value);
    DataType names = {.kind = DATA_CLASS};
    for (size_t i = 0; i < value->count && value->items[i].name; i++)
        PUSH(stager->arena, &names.members, (Member){.name = value->items[i].name});
    tuple->type = names.members.count ? type_object(stager, names)->type : NULL;
    return tuple;
}

static Object *import_dict(Stager *stager, const aj_value *value) {
    Object *dict = dict_object(stager);
    for (size_t i = 0; i < value->count; i += 2) {
        Object *key = import_item(stager, value, i);
        set_entry(stager, dict, key, import_item(stager, value, i + 1));
    }
    return dict;
}

static Object *import_call(Stager *stager, const aj_value *value) {
    Object *callee = import_item(stager, value, 0);
    Arguments arguments = {.named = NULL};
    for (size_t i = 1; i < value->count; i++) {
        Object *argument = import_item(stager, value, i);
        if (!value->items[i].name) {
            PUSH(stager->arena, &arguments.positional, argument);
            continue;
        }
        arguments.named = arguments.named ? arguments.named : dict_object(stager);
        set_entry(stager, arguments.named, string_object(stager, value->items[i].name), argument);
    }
    return call_object(stager, callee, arguments);
}

const Definition *parse_function(Stager *stager, const aj_value *value) {
    Transcript *transcript = stager->transcript;
    Arena *arena = transcript->arena;
    Word *known = map_insert(arena, &transcript->functions, (const void *)&value->handle,
                             sizeof value->handle);
    if (known->pointer)
        return known->pointer;
    Source *source = source_create(arena, value->items[0].text, value->text, strlen(value->text));
    source->first_line = (uint32_t)value->integer;
    Nodes block = parse_source(arena, source, true);
    const Node *node = block.count ? block.items[0] : NULL;
    if (node && node->kind == NODE_EXPRESSION)
        node = node->single.operand;
    if (!node || (node->kind != NODE_FUNCTION && node->kind != NODE_LAMBDA))
        reject_as(stager, AJ_CAUSE_SYNTAX, "the source from %s:%u is not a 'def' or a lambda",
                  source->name, source->first_line + 1);
    Definition function = {
        .node = node, .source = source, .prelude = stager->prelude, .scope = value->handle};
    return known->pointer = arena_copy(arena, &function, sizeof function);
}

static Object *import_entry(Stager *stager, const aj_value *dict, const char *key) {
    for (size_t i = 0; i < dict->count; i += 2)
        if (dict->items[i].text && !strcmp(dict->items[i].text, key))
            return import_item(stager, dict, i + 1);
    return NULL;
}

static Object *import_function(Stager *stager, const aj_value *value) {
    Definition *function =
        arena_copy(stager->arena, parse_function(stager, value), sizeof(Definition));
    const Declaration *declaration = function->node->declaration;
    for (uint32_t i = 0; i < declaration->formals.count; i++) {
        const char *name = declaration->formals.items[i].name->text;
        Object *annotation = import_entry(stager, &value->items[1], name);
        Object *default_value = import_entry(stager, &value->items[2], name);
        PUSH(stager->arena, &function->annotations, annotation);
        PUSH(stager->arena, &function->defaults, default_value);
    }
    function->returns = import_entry(stager, &value->items[1], "return");
    Object *object = new_object(stager, KIND_FUNCTION);
    object->function = function;
    return object;
}

static Object *import_struct_array(Stager *stager, const aj_value *value) {
    const DataType *type = as_data_type(stager, import_item(stager, value, 0));
    Object *array = new_object(stager, KIND_ARRAY);
    bool suits = type && type->kind == DATA_STRUCT && type->members.count == value->count - 1;
    for (size_t i = 1; suits && i < value->count; i++) {
        add_item(stager, array, import_item(stager, value, i));
        suits = LAST(array->items)->kind == KIND_ARRAY &&
                array_rank(stager, LAST(array->items)) == array_rank(stager, array->items.items[0]);
    }
    if (!suits)
        reject(stager, "an array of structs needs its type, and one array for each member");
    array->array = array->items.items[0]->array;
    array->array.structure = type;
    return array;
}

static Object *foreign_object(Stager *stager, const char *description) {
    Object *object = new_object(stager, KIND_FOREIGN);
    object->text = description ? description : "an object";
    return object;
}

static Object *import_builtin(Stager *stager, const aj_value *value) {
    Object *builtin = find_builtin(stager, value->text);
    if (!builtin && !value->handle)
        reject_as(stager, AJ_CAUSE_NAME, "there is no builtin '%s'", value->text);
    return builtin ? builtin
                   : foreign_object(stager, arena_format(stager->arena, "'%s'", value->text));
}

static Object *import_by_kind(Stager *stager, const aj_value *value) {

    switch (value->kind) {
    case AJ_VALUE_MISSING:
        return NULL;
    case AJ_VALUE_NONE:
        return none_object(stager);
    case AJ_VALUE_BOOLEAN:
        return boolean_object(stager, value->integer);
    case AJ_VALUE_INTEGER:
        return integer_object(stager, value_integer(value));
    case AJ_VALUE_FLOAT:
        return float_object(stager, value->real);
    case AJ_VALUE_STRING:
        return string_object(stager, value->text);
    case AJ_VALUE_TUPLE:
        return import_tuple(stager, value);
    case AJ_VALUE_LIST:
        return import_compound(stager, KIND_LIST, value);
    case AJ_VALUE_DICT:
        return import_dict(stager, value);
    case AJ_VALUE_SLICE:
        return import_compound(stager, KIND_SLICE, value);
    case AJ_VALUE_BUILTIN:
        return import_builtin(stager, value);
    case AJ_VALUE_CALL:
        return import_call(stager, value);
    case AJ_VALUE_METHOD:
        return import_compound(stager, KIND_METHOD, value);
    case AJ_VALUE_FUNCTION:
        return import_function(stager, value);
    case AJ_VALUE_ARRAY:
        return capture_array(stager, value);
    case AJ_VALUE_STRUCT_ARRAY:
        return import_struct_array(stager, value);
    case AJ_VALUE_PARAMETER:
        return declare_parameter(stager, value, import_item(stager, value, 0));
    case AJ_VALUE_OPAQUE:
        return foreign_object(stager, value->text);
    default:
        if (value->integer < 0 || value->integer >= stager->lent.count)
            reject(stager, "this object was lent to the host by another kernel");
        return stager->lent.items[value->integer];
    }
}

// What cannot change is imported once, so that a type or a function stays identical to itself.
Object *import_value(Stager *stager, const aj_value *value) {
    const void *key = (const void *)&value->handle;
    const Word *known = value->handle ? map_find(&stager->imported, key, sizeof(void *)) : NULL;
    if (known)
        return known->pointer;
    descend(stager);
    Object *object = import_by_kind(stager, value);
    ascend(stager);
    if (!object || !value->handle)
        return object;
    object = arena_copy(stager->arena, object, sizeof *object);
    object->handle = value->handle;
    if (object->kind == KIND_TYPE && object->type->kind == DATA_STRUCT) {
        DataType *type = arena_copy(stager->arena, object->type, sizeof *type);
        type->handle = value->handle;
        type->name = value->kind == AJ_VALUE_CALL && value->text ? value->text : type->name;
        object->type = type;
    }
    if (object->kind == KIND_TYPE || object->kind == KIND_FUNCTION || object->kind == KIND_ARRAY)
        map_insert(stager->arena, &stager->imported, key, sizeof(void *))->pointer = object;
    return object;
}
