// A kernel's boundary: its parameters as adjoin.h lists them, and what they stand for in its body.
//
// Structs and tuples are flattened, depth first. The two halves of this file walk the annotations
// in the same order, one to list the parameters and one to take their bindings.

#include <string.h>

#include "front/stager.h"

static const DataType *parameter_type(Stager *stager, const Definition *kernel, uint32_t position) {
    const Formal *formal = &kernel->node->declaration->formals.items[position];
    const char *name = formal->name->text;
    stager->node = formal->name;
    if (formal->kind > FORMAL_KEYWORD_ONLY || formal->default_value)
        reject_syntax(stager, "a kernel's parameter cannot %s; a launch passes each one",
                      formal->default_value ? "have a default" : "be starred");
    if (!formal->annotation)
        reject_syntax(stager,
                      "the kernel's parameter '%s' needs an annotation, such as aj.f32 or "
                      "aj.types.ndarray(dtype=aj.f32, ndim=1)",
                      name);
    Object *annotation = resolve_annotation(stager, kernel->annotations.items[position]);
    const DataType *type = as_data_type(stager, annotation);
    if (!type || type->kind == DATA_CLASS)
        reject_syntax(stager,
                      "'%s' is annotated with %s; a kernel takes scalars, vectors, matrices, "
                      "@aj.dataclass structs, arrays and templates",
                      name, describe_object(stager, annotation));
    return type;
}

static const char *member_name(Stager *stager, const char *owner, const DataType *type,
                               uint32_t member) {
    return arena_format(stager->arena, "%s.%s", owner, type->members.items[member].name);
}

static void describe_codes(Parameter *parameter, TexelFormat format) {
    aj_parameter *description = &parameter->description;
    parameter->format = format;
    parameter->declared = description->type;
    description->format = format_table[format].name;
    description->type = format_table[format].raw;
    if (format_is_packed(format))
        description->element_shape[0] = description->element_rank = 0;
}

aj_parameter parameter_as_seen(const Parameter *parameter) {
    aj_parameter seen = parameter->description;
    if (parameter->format)
        seen.type = parameter->declared;
    if (format_is_packed(parameter->format)) {
        seen.element_rank = 1;
        seen.element_shape[0] = format_table[parameter->format].channels;
    }
    return seen;
}

void list_parameters(Stager *stager, Signature *signature, aj_parameter parameter,
                     const DataType *type) {
    descend(stager);
    if (type->kind == DATA_STRUCT) {
        const char *owner = parameter.name;
        for (uint32_t i = 0; i < type->members.count; i++) {
            parameter.name = member_name(stager, owner, type, i);
            list_parameters(stager, signature, parameter, type->members.items[i].type);
        }
    } else if (type->kind != DATA_NUMERIC && parameter.kind != AJ_PARAMETER_VALUE) {
        reject(stager, "'%s' cannot be %s; only a parameter can", parameter.name,
               describe_type(stager, type));
    } else if (type->kind == DATA_ARRAY) {
        parameter.kind = AJ_PARAMETER_ARRAY;
        parameter.rank = type->rank;
        list_parameters(stager, signature, parameter, type->element);
        if (type->format && type->element->kind == DATA_NUMERIC)
            describe_codes(&LAST(signature->parameters), type->format);
    } else {
        if (type->kind == DATA_TEMPLATE) {
            parameter.kind = AJ_PARAMETER_TEMPLATE;
            parameter.rank = AJ_ANY;
        } else if (parameter.kind != AJ_PARAMETER_ARRAY &&
                   (!type->scalar || type->shape.rows == AJ_ANY || type->shape.columns == AJ_ANY)) {
            reject(stager, "the type of '%s' needs its size and its dtype", parameter.name);
        }
        parameter.type = type->scalar;
        parameter.element_rank = type->shape.rank;
        parameter.element_shape[0] = type->shape.rank > 0 ? type->shape.rows : 0;
        parameter.element_shape[1] = type->shape.rank > 1 ? type->shape.columns : 0;
        PUSH(stager->arena, &signature->parameters,
             (Parameter){.description = parameter, .location = here(stager)});
    }
    ascend(stager);
}

static void list_results(Stager *stager, Signature *signature, const char *name,
                         const Object *annotation) {
    const DataType *type = as_data_type(stager, annotation);
    if (type) {
        list_parameters(stager, signature,
                        (aj_parameter){.name = name, .kind = AJ_PARAMETER_RESULT}, type);
        return;
    }
    if (!is_sequence(annotation))
        reject(stager,
               "a kernel returns a scalar, a vector, a matrix, a struct or a tuple of those, and "
               "not %s",
               describe_object(stager, annotation));
    descend(stager);
    for (uint32_t i = 0; i < annotation->items.count; i++)
        list_results(stager, signature, arena_format(stager->arena, "%s.%u", name, i),
                     annotation->items.items[i]);
    ascend(stager);
}

void finish_list(Stager *stager, Signature *signature) {
    const Node *returns = stager->frame->function->node->declaration->returns;
    stager->node = returns ? returns : stager->frame->function->node;
    if (stager->frame->return_type && stager->frame->return_type->kind != KIND_NONE)
        list_results(stager, signature, "return", stager->frame->return_type);
    signature->passed = signature->parameters.count;
    // Arguments are matched by name, and a struct's member may have a dot in its own.
    Map names = {0};
    for (uint32_t i = 0; i < signature->passed; i++) {
        const char *name = signature->parameters.items[i].description.name;
        if (map_insert(stager->arena, &names, name, strlen(name))->number++)
            reject(stager, "two parameters or members are both called '%s'; rename one", name);
    }
}

// Annotations are resolved before the kernel's frame exists, and so need one to be blamed on.
void enter_kernel(Stager *stager, const Definition *kernel) {
    stager->frame = new_frame(stager, kernel->source, kernel->scope, NULL);
    enter_function(stager, kernel, true);
}

Signature *make_signature(Stager *stager, const Definition *kernel, const char *name) {
    const Declaration *declaration = kernel->node->declaration;
    enter_kernel(stager, kernel);
    Signature *signature = NEW(stager->arena, Signature);
    *signature = (Signature){.name = name, .location = here(stager), .definition = kernel};
    for (uint32_t i = 0; i < declaration->formals.count; i++) {
        aj_parameter parameter = {.name = declaration->formals.items[i].name->text};
        list_parameters(stager, signature, parameter, parameter_type(stager, kernel, i));
    }
    finish_list(stager, signature);
    return signature;
}

// ---- Bindings

static Object *array_object(Stager *stager, uint32_t index, bool clamps) {
    Object *array = new_object(stager, KIND_ARRAY);
    array->array.index = index;
    array->array.clamps = clamps;
    return array;
}

static Object *bind_array(Stager *stager, const DataType *element, bool clamps,
                          const Binding **next) {
    if (element->kind != DATA_STRUCT)
        return array_object(stager, (*next)++->index, clamps);
    Object *array = array_object(stager, (*next)->index, clamps);
    array->array.structure = element;
    for (uint32_t i = 0; i < element->members.count; i++)
        add_item(stager, array, bind_array(stager, element->members.items[i].type, clamps, next));
    return array;
}

// The cells of an array that holds one value.
static Object *value_cells(Stager *stager, uint32_t index, Shape shape) {
    Object *cells = new_object(stager, KIND_MATRIX);
    cells->matrix.shape = shape;
    for (int i = 0; i < (int)shape_size(shape); i++) {
        Value indices[] = {ir_integer(&stager->builder, AJ_I32, i / shape.columns),
                           ir_integer(&stager->builder, AJ_I32, i % shape.columns)};
        Values used = {indices, (uint32_t)shape.rank, 0};
        add_item(stager, cells, new_cell(stager, ir_array(&stager->builder, index), used));
    }
    return shape.rank ? cells : cells->items.items[0];
}

static Object *bind_template(Stager *stager, const Binding *binding) {
    if (binding->kind == BINDING_CONSTANT)
        return untyped(stager, scalar_object(stager, ir_constant(&stager->builder, binding->type,
                                                                 binding->bits)));
    Object *field = array_object(stager, binding->index, false);
    field->array.is_field = true;
    return field;
}

Object *bind_parameter(Stager *stager, const DataType *type, const Binding **next) {
    if (type->kind == DATA_ARRAY)
        return bind_array(stager, type->element, type->clamps, next);
    if (type->kind == DATA_STRUCT) {
        Object *structure = new_object(stager, KIND_STRUCT);
        structure->type = type;
        for (uint32_t i = 0; i < type->members.count; i++)
            add_item(stager, structure, bind_parameter(stager, type->members.items[i].type, next));
        return structure;
    }
    const Binding *binding = (*next)++;
    if (type->kind == DATA_TEMPLATE)
        return bind_template(stager, binding);
    if (binding->kind == BINDING_ARRAY)
        return cast_object(stager,
                           load_object(stager, value_cells(stager, binding->index, type->shape)),
                           type->scalar);
    Object *value = new_object(stager, KIND_MATRIX);
    value->matrix.shape = type->shape;
    for (uint32_t i = 0; i < shape_size(type->shape); i++)
        add_item(stager, value,
                 scalar_object(stager, ir_scalar(&stager->builder, binding->index + i)));
    return type->shape.rank ? value : value->items.items[0];
}

static void store_results(Stager *stager, Object *result, const Binding **next) {
    if (!is_numeric(result)) {
        for (uint32_t i = 0; i < result->items.count; i++)
            store_results(stager, result->items.items[i], next);
        return;
    }
    const Binding *binding = (*next)++;
    if (binding->kind == BINDING_ARRAY)
        store_object(
            stager, value_cells(stager, binding->index, shape_of(result)),
            cast_object(stager, result, stager->kernel->arrays.items[binding->index].type));
}

// As in Taichi, the parts of a vector, a matrix or a struct can be assigned, in a copy.
void add_parameter(Stager *stager, const Formal *formal, Object *object) {
    if (formal->is_assigned && !object->handle &&
        (object->kind == KIND_MATRIX || object->kind == KIND_STRUCT))
        object = declare_object(stager, object);
    add_variable(stager, formal->name->text, object)->read_only = "a parameter of the kernel";
}

Function *stage_kernel(Arena *scratch, Kernel *kernel, const Signature *signature,
                       const Binding *bindings, bool checks) {
    const Definition *definition = signature->definition;
    Transcript *transcript = signature->transcript;
    Stager *stager =
        stager_create(scratch, transcript ? transcript->prelude : definition->prelude, kernel);
    stager->checks = checks;
    if (transcript) {
        stager->host = NULL;
        stager->transcript = transcript;
        stager->bindings.items = (Binding *)bindings;
        stager->capture_bindings.items = (Binding *)bindings + signature->passed;
        enter_defined_kernel(stager);
        bindings += transcript->first_result;
    } else {
        const Declaration *declaration = definition->node->declaration;
        enter_kernel(stager, definition);
        for (uint32_t i = 0; i < declaration->formals.count; i++)
            add_parameter(stager, &declaration->formals.items[i],
                          bind_parameter(stager, parameter_type(stager, definition, i), &bindings));
        stager->node = definition->node;
    }
    store_results(stager, run_function_body(stager), &bindings);
    return stager_finish(stager);
}
