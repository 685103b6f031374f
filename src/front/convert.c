// The types of objects, promotion, and conversions.
//
// A number has no type until it is used. It counts as the default type in promotion, but is then
// made directly in the promoted type, so it is rounded only once. The prelude's own literals count
// as i32 or f32 whatever the defaults are, so that they widen no argument.

#include <string.h>

#include "front/builtin.h"

Object *scalar_object(Stager *stager, Value value) {
    Object *object = new_object(stager, KIND_SCALAR);
    object->scalar.type = type_of_value(stager, value);
    if (is_constant_value(stager, value))
        object->scalar.bits = ir_at(stager->builder.function, value)->bits;
    else
        object->scalar.value = value;
    return object;
}

Defaults literal_types(const Stager *stager) {
    return stager->frame && stager->frame->source->is_prelude ? USUAL_DEFAULTS : stager->defaults;
}

Type builtin_type(const Stager *stager, const Builtin *builtin) {
    Type type = (Type)builtin->variant;
    return type == AJ_F32   ? stager->defaults.real
           : type == AJ_I32 ? stager->defaults.integer
                            : type;
}

Type scalar_type(Stager *stager, const Object *object) {
    if (object->kind == KIND_MATRIX || is_tile(object))
        return object->items.count ? scalar_type(stager, object->items.items[0]) : AJ_I32;
    if (object->kind == KIND_SCALAR)
        return object->scalar.type;
    if (object->kind == KIND_CELL)
        return type_of_value(stager, object->cell.memory);
    if (!is_number(object))
        reject(stager, "expected a number, not %s", describe_object(stager, object));
    Defaults types = literal_types(stager);
    return object->kind == KIND_FLOAT     ? types.real
           : object->kind == KIND_INTEGER ? types.integer
                                          : AJ_U1;
}

static Type promote(Type a, Type b) {
    if (a == b || !a)
        return b;
    if (type_in(a, HALVES) && type_in(b, HALVES))
        return AJ_F32;
    if (type_in(a, FLOATS) != type_in(b, FLOATS))
        return type_in(a, FLOATS) ? a : b;
    if (type_width(a) != type_width(b))
        return type_width(a) > type_width(b) ? a : b;
    return type_in(a, UNSIGNED) ? a : b;
}

bool integer_fits(Integer integer, Type type) {
    if (type_in(type, FLOATS))
        return true;
    uint32_t bits = type_width(type) - type_in(type, SIGNED);
    return integer < (Integer)1 << bits &&
           integer >= (type_in(type, SIGNED) ? -((Integer)1 << bits) : 0);
}

Type common_type(Stager *stager, Objects objects) {
    Type type = AJ_NO_TYPE;
    for (uint32_t i = 0; i < objects.count; i++)
        type = promote(type, scalar_type(stager, objects.items[i]));
    for (uint32_t i = 0; i < objects.count; i++) {
        for (uint32_t k = 0; k < shape_size(shape_of(objects.items[i])); k++) {
            Object *element = element_of(objects.items[i], k);
            if (element->kind != KIND_INTEGER || integer_fits(element->integer, AJ_I32) ||
                integer_fits(element->integer, type))
                continue;
            const char *text = object_text(stager, element, false);
            Type wide = integer_fits(element->integer, AJ_I64)   ? AJ_I64
                        : integer_fits(element->integer, AJ_U64) ? AJ_U64
                                                                 : AJ_F64;
            reject(stager, "%s does not fit in %s; give it a type, as in aj.%s(%s)", text,
                   type_name(type), type_name(wide), text);
        }
    }
    return type ? type : AJ_I32;
}

static Value integer_constant(Stager *stager, Integer integer, Type type) {
    if (type == AJ_U1)
        return ir_boolean(&stager->builder, integer != 0);
    if (!type_in(type, FLOATS) || integer_fits(integer, AJ_I64))
        return ir_integer(&stager->builder, type, (int64_t)integer);
    if (integer_fits(integer, AJ_U64))
        return ir_constant(&stager->builder, type, convert_bits(type, AJ_U64, (Bits)integer));
    return ir_float(&stager->builder, type, (double)integer);
}

Value value_as(Stager *stager, Object *scalar, Type type) {
    if (scalar->kind == KIND_CELL)
        scalar = load_object(stager, scalar);
    if (scalar->kind == KIND_FLOAT)
        return ir_float(&stager->builder, type, scalar->real);
    if (is_number(scalar))
        return integer_constant(stager, scalar->integer, type);
    if (scalar->kind != KIND_SCALAR)
        reject(stager, "expected a scalar, not %s", describe_object(stager, scalar));
    Value value = scalar->scalar.value;
    if (!value)
        value = ir_constant(&stager->builder, scalar->scalar.type, scalar->scalar.bits);
    return emit_cast(stager, type, value);
}

Value value_of(Stager *stager, Object *scalar) {
    return value_as(stager, scalar, common_type(stager, OBJECTS(scalar)));
}

Value truth_value(Stager *stager, Object *object) {
    if (is_scalar(object))
        return value_as(stager, object, AJ_U1);
    if (object->kind == KIND_MATRIX)
        reject(stager, "%s is neither true nor false; use .any() or .all()",
               describe_object(stager, object));
    if (is_tile(object))
        reject(stager,
               "%s is neither true nor false; choose between tiles with aj.select, join masks with "
               "'&' and '|', or reduce it with .max()",
               describe_object(stager, object));
    if (object->kind == KIND_STRUCT || object->kind == KIND_ARRAY)
        reject(stager, "%s is neither true nor false", describe_object(stager, object));
    bool truth = object->kind != KIND_NONE;
    if (object->kind == KIND_FOREIGN)
        truth = !ask_operator(stager, OPERATOR_NOT, object, NULL)->integer;
    else if (object->kind == KIND_STRING)
        truth = *object->text;
    else if (object->kind == KIND_RANGE)
        truth = range_length(stager, object) > 0;
    else if (is_container(object))
        truth = object->items.count > 0;
    return ir_boolean(&stager->builder, truth);
}

static _Noreturn void reject_run_time(Stager *stager, const char *what) {
    reject(stager,
           "%s must be known at compile time, but is a run-time value; use a global, a template "
           "parameter or 'name = aj.static(...)'",
           what);
}

bool constant_truth(Stager *stager, Object *object, const char *what) {
    Value truth = truth_value(stager, object);
    if (!is_constant_value(stager, truth))
        reject_run_time(stager, what);
    return ir_at(stager->builder.function, truth)->bits;
}

Integer constant_integer(Stager *stager, Object *object, const char *what) {
    object = untyped(stager, load_object(stager, object));
    if (object->kind == KIND_SCALAR)
        reject_run_time(stager, what);
    if (object->kind != KIND_INTEGER && object->kind != KIND_BOOLEAN)
        reject(stager, "%s must be an integer, not %s", what, describe_object(stager, object));
    return object->integer;
}

const char *constant_string(Stager *stager, Object *object, const char *what) {
    if (!is_text(object))
        reject(stager, "%s must be a string, not %s", what, describe_object(stager, object));
    if (is_run_time(stager, object))
        reject_run_time(stager, what);
    return object->kind == KIND_STRING ? object->text : object_text(stager, object, false);
}

const DataType *as_data_type(Stager *stager, const Object *object) {
    if (!object || (object->kind != KIND_TYPE && object->kind != KIND_BUILTIN))
        return NULL;
    if (object->kind == KIND_TYPE)
        return object->type;
    const Builtin *builtin = object->builtin;
    if (!strcmp(builtin->path, "int") || !strcmp(builtin->path, "float") ||
        !strcmp(builtin->path, "bool"))
        return numeric_type_object(stager, builtin_type(stager, builtin), SCALAR_SHAPE)->type;
    // These may be written without their call.
    if (!strcmp(builtin->path, "aj.template") || !strcmp(builtin->path, "aj.types.ndarray") ||
        !strcmp(builtin->path, "aj.types.NDArray"))
        return call_with(stager, (Object *)object, (Objects){0})->type;
    return NULL;
}

Type require_scalar_type(Stager *stager, const Object *object) {
    const DataType *type = as_data_type(stager, concrete(stager, (Object *)object));
    if (!type || type->kind != DATA_NUMERIC || type->shape.rank)
        reject(stager, "expected a scalar type such as aj.f32, not %s",
               describe_object(stager, object));
    return type->scalar;
}

const DataType *data_type_of(Stager *stager, const Object *object) {
    if (object->kind == KIND_STRUCT)
        return object->type;
    return numeric_type_object(stager, scalar_type(stager, object), shape_of(object))->type;
}

Object *cast_object(Stager *stager, Object *object, Type type) {
    object = as_matrix(stager, object);
    if (object->kind == KIND_SCALAR && object->scalar.type == type)
        return object;
    if (is_tile(object))
        return tile_object(stager, object->tile.form,
                           cast_object(stager, tile_element(stager, object), type));
    if (object->kind != KIND_MATRIX)
        return scalar_object(stager, value_as(stager, object, type));
    Object *result = empty_like(stager, object);
    for (uint32_t i = 0; i < object->items.count; i++)
        add_item(stager, result, cast_object(stager, object->items.items[i], type));
    return result;
}

static bool suits_shape(Shape wanted, Shape shape) {
    return wanted.rank == shape.rank && (wanted.rows == AJ_ANY || wanted.rows == shape.rows) &&
           (wanted.columns == AJ_ANY || wanted.columns == shape.columns);
}

static Object *convert_struct(Stager *stager, Object *object, const DataType *type,
                              const char *what) {
    Object *result = new_object(stager, KIND_STRUCT);
    result->type = type;
    descend(stager);
    for (uint32_t i = 0; i < type->members.count; i++) {
        const Member *member = &type->members.items[i];
        Object *value = object->kind == KIND_DICT
                            ? get_item(stager, object, string_object(stager, member->name))
                            : get_attribute(stager, object, member->name);
        add_item(stager, result, convert_object(stager, value, member->type, what));
    }
    ascend(stager);
    return result;
}

static void check_array(Stager *stager, const Object *object, const DataType *type,
                        const char *what) {
    uint32_t rank = array_rank(stager, object);
    if (type->rank != AJ_ANY && (int)rank != type->rank)
        reject(stager, "%s must have %d dimension%s, not %u", what, type->rank,
               type->rank == 1 ? "" : "s", rank);
    if (object->array.structure || type->element->kind != DATA_NUMERIC)
        return;
    Type wanted = type->element->scalar,
         given = stager->kernel->arrays.items[object->array.index].type;
    TexelFormat format = stager->kernel->arrays.items[object->array.index].format;
    if (type->format && type->format != format)
        reject(stager, "%s must be formatted as %s, but is %s", what,
               format_table[type->format].name,
               format ? format_table[format].name : "a plain array");
    if (wanted && wanted != given)
        reject(stager, "%s must be an array of %s, not of %s", what, type_name(wanted),
               type_name(given));
}

Object *convert_object(Stager *stager, Object *object, const DataType *type, const char *what) {
    if (type->kind == DATA_NUMERIC) {
        Object *value = type->shape.rank ? as_matrix(stager, object) : concrete(stager, object);
        if (is_numeric(value) && suits_shape(type->shape, shape_of(value)))
            return type->scalar ? cast_object(stager, value, type->scalar) : value;
    } else if (type->kind == DATA_STRUCT) {
        if (object->kind == KIND_STRUCT && object->type == type)
            return object;
        if ((object->kind == KIND_STRUCT || object->kind == KIND_DICT) &&
            object->items.count == type->members.count)
            return convert_struct(stager, object, type, what);
    } else if (type->kind != DATA_ARRAY) {
        return object;
    } else if (object->kind == KIND_ARRAY) {
        check_array(stager, object, type, what);
        Object *array = arena_copy(stager->arena, object, sizeof *object);
        array->array.clamps |= type->clamps;
        return array;
    }
    reject(stager, "%s must be %s, not %s", what, describe_type(stager, type),
           describe_object(stager, object));
}

Object *filled_object(Stager *stager, const DataType *type, Object *number) {
    if (type->kind == DATA_STRUCT) {
        Object *result = new_object(stager, KIND_STRUCT);
        result->type = type;
        descend(stager);
        for (uint32_t i = 0; i < type->members.count; i++)
            add_item(stager, result, filled_object(stager, type->members.items[i].type, number));
        ascend(stager);
        return result;
    }
    if (type->kind != DATA_NUMERIC || type->shape.rows == AJ_ANY || type->shape.columns == AJ_ANY)
        reject(stager, "cannot make %s here, as its size is not known",
               describe_type(stager, type));
    Object *element = type->scalar ? cast_object(stager, number, type->scalar) : number;
    if (!type->shape.rank)
        return element;
    Objects elements = {0};
    for (uint32_t i = 0; i < shape_size(type->shape); i++)
        PUSH(stager->arena, &elements, element);
    return matrix_object(stager, type->shape, elements);
}
