// The boundary of a kernel that a host defines.
//
// It has no list of parameters until its first staging, which lists and binds each parameter and
// each captured array as it meets it. Later stagings find their bindings by name or by array.

#include <inttypes.h>
#include <string.h>

#include "front/stager.h"

// Declares a parameter in the first staging, whose code is thrown away.
static Binding bind_on_trial(Stager *stager, const aj_parameter *parameter, const int64_t *shape,
                             int64_t derivatives) {
    Kernel *kernel = stager->kernel;
    if (parameter->kind == AJ_PARAMETER_VALUE) {
        Binding binding = {.kind = BINDING_SCALARS, .index = kernel->scalars.count};
        for (int64_t i = MAX(parameter->element_shape[0], 1) * MAX(parameter->element_shape[1], 1);
             i--;)
            kernel_add_scalar(kernel, (Scalar){.name = parameter->name, .type = parameter->type});
        return binding;
    }
    if (!shape && (!parameter->type || parameter->rank == AJ_ANY ||
                   parameter->element_shape[0] == AJ_ANY || parameter->element_shape[1] == AJ_ANY))
        fail(kernel->arena->environment, AJ_ERROR_USAGE, here(stager),
             "the host must give the whole type of '%s'", parameter->name);
    Array array = {.name = parameter->name,
                   .type = parameter->type,
                   .rank = (uint32_t)(parameter->rank + parameter->element_rank),
                   .element_rank = (uint32_t)parameter->element_rank};
    for (int axis = 0; axis < (int)array.rank; axis++)
        array.extents[axis] = shape ? shape[axis]
                              : axis < parameter->rank
                                  ? AJ_ANY
                                  : parameter->element_shape[axis - parameter->rank];
    if (parameter->format)
        array.format = format_named(parameter->format, strlen(parameter->format));
    uint32_t index = kernel_add_array(kernel, array);
    derivatives = type_in(array.type, FLOATS) || array.format ? derivatives : 0;
    if (derivatives & AJ_HAS_GRAD)
        kernel_add_gradient(kernel, index);
    if (derivatives & AJ_HAS_DUAL)
        kernel_add_tangent(kernel, index);
    if (derivatives == (AJ_HAS_GRAD | AJ_HAS_DUAL))
        kernel_add_tangent(kernel, kernel->arrays.items[index].gradient);
    return (Binding){.kind = BINDING_ARRAY, .index = index};
}

static void set_identity(Object *object, uint32_t identity) {
    if (object->kind == KIND_ARRAY)
        object->array.identity = identity;
    for (uint32_t i = 0; i < object->items.count; i++)
        set_identity(object->items.items[i], identity);
}

Object *declare_parameter(Stager *stager, const aj_value *value, const Object *annotation) {
    const char *name = value->text;
    const DataType *type = as_data_type(stager, annotation);
    if (!type || type->kind == DATA_CLASS)
        reject(stager, "the parameter '%s' needs a type, not %s", name,
               describe_object(stager, annotation));
    if (value->integer & ~(int64_t)(AJ_HAS_GRAD | AJ_HAS_DUAL))
        fail(stager->arena->environment, AJ_ERROR_USAGE, here(stager),
             "the flags of the parameter '%s', 0x%" PRIx64 ", are not all of aj_derivative", name,
             (uint64_t)value->integer);
    Transcript *transcript = stager->transcript;
    Signature *signature = stager->discovered;
    Word *known = map_insert(transcript->arena, &transcript->parameters, name, strlen(name));
    if (!known->number) {
        known->number = signature->parameters.count + 1;
        list_parameters(stager, signature, (aj_parameter){.name = name}, type);
        for (uint32_t i = stager->bindings.count; i < signature->parameters.count; i++) {
            aj_parameter seen = parameter_as_seen(&signature->parameters.items[i]);
            Binding binding = bind_on_trial(stager, &seen, NULL, value->integer);
            PUSH(stager->arena, &stager->bindings, binding);
        }
    }
    const Binding *next = stager->bindings.items + known->number - 1;
    Object *object = bind_parameter(stager, type, &next);
    set_identity(object, 2 * (uint32_t)known->number);
    return object;
}

// An array is called what the source first calls it. Names must differ, as the IR's text uses them.
static const char *capture_name(Stager *stager, const char *given) {
    const Node *node = stager->node;
    const char *text = stager->frame->source->text + node->offset;
    bool is_path = (node->kind == NODE_NAME || node->kind == NODE_ATTRIBUTE) &&
                   strcspn(text, " \t\r\n\\([") >= node->length;
    const char *stem = given     ? given
                       : is_path ? arena_string(stager->arena, text, node->length)
                                 : "field";
    const Kernel *kernel = stager->kernel;
    bool is_taken = map_find(&stager->transcript->parameters, stem, strlen(stem));
    for (uint32_t i = 0; i < kernel->arrays.count; i++)
        is_taken |= !strcmp(kernel->arrays.items[i].name, stem);
    return is_taken ? arena_format(stager->arena, "%s#%u", stem, stager->captures.count) : stem;
}

Object *capture_array(Stager *stager, const aj_value *value) {
    Transcript *transcript = stager->transcript;
    uintptr_t key[] = {(uintptr_t)value->array, (uintptr_t)value->integer};
    Word *known = map_insert(transcript->arena, &transcript->captures, key, sizeof key);
    if (!known->number) {
        int64_t rank = aj_array_rank(value->array) - value->integer;
        if (value->integer < 0 || value->integer > 2 || rank < 0 ||
            (value->count && (int64_t)value->count != rank))
            fail(stager->arena->environment, AJ_ERROR_USAGE, here(stager),
                 "the host gave an array whose element rank or offsets do not suit it");
        aj_parameter parameter = {capture_name(stager, value->text),
                                  AJ_PARAMETER_TEMPLATE,
                                  aj_array_type(value->array),
                                  (int)rank,
                                  (int)value->integer,
                                  {AJ_ANY, AJ_ANY},
                                  .format = NULL};
        int derivatives = (aj_array_grad(value->array) ? AJ_HAS_GRAD : 0) |
                          (aj_array_dual(value->array) ? AJ_HAS_DUAL : 0);
        Binding binding =
            bind_on_trial(stager, &parameter, aj_array_shape(value->array), derivatives);
        PUSH(stager->arena, &stager->capture_bindings, binding);
        PUSH(stager->arena, &stager->captures,
             (Parameter){parameter, here(stager),
                         .capture = {.kind = AJ_ARGUMENT_ARRAY, .as.array = value->array}});
        known->number = stager->captures.count;
    }
    const Binding *next = &stager->capture_bindings.items[known->number - 1];
    Object *field = bind_parameter(stager, &(DataType){.kind = DATA_TEMPLATE}, &next);
    field->array.identity = 2 * (uint32_t)known->number + 1;
    int64_t *offsets = value->count ? NEW_ARRAY(stager->arena, int64_t, value->count) : NULL;
    for (size_t axis = 0; axis < value->count; axis++) {
        Integer offset = value_integer(&value->items[axis]);
        if (offset < -FAR_INDEX / 2 || offset > FAR_INDEX / 2)
            reject_index(stager, "the offset of a field must be from -2^61 to 2^61, not %s",
                         object_text(stager, integer_object(stager, offset), false));
        offsets[axis] = (int64_t)offset;
    }
    field->array.offsets = offsets;
    return field;
}

void enter_defined_kernel(Stager *stager) {
    const aj_value *call = &stager->transcript->call;
    const Definition *parsed = parse_function(stager, &call->items[0]);
    stager->frame = new_frame(stager, parsed->source, parsed->scope, NULL);
    stager->node = parsed->node;
    Definition *kernel = arena_copy(stager->arena, import_value(stager, &call->items[0])->function,
                                    sizeof(Definition));
    kernel->decoration = DECORATION_KERNEL;
    stager->node = NULL;
    enter_kernel(stager, kernel);
    const Declaration *declaration = kernel->node->declaration;
    if (call->count - 1 != declaration->formals.count)
        fail(stager->arena->environment, AJ_ERROR_USAGE, here(stager),
             "%s() has %u parameters, but the host gave %zu", declaration->name,
             declaration->formals.count, call->count - 1);
    for (uint32_t i = 0; i < declaration->formals.count; i++) {
        stager->node = declaration->formals.items[i].name;
        Object *argument = import_value(stager, &call->items[i + 1]);
        add_parameter(stager, &declaration->formals.items[i],
                      argument ? argument : none_object(stager));
    }
    stager->node = kernel->node;
}

static Parameter lasting_parameter(Arena *arena, Parameter parameter) {
    const char *name = parameter.description.name;
    parameter.description.name = arena_string(arena, name, strlen(name));
    for (const Location **link = &parameter.location; *link;) {
        Location *copy = arena_copy(arena, *link, sizeof(Location));
        *link = copy;
        link = &copy->caller;
    }
    return parameter;
}

const Signature *define_kernel(Arena *arena, Arena *scratch, Prelude *prelude, aj_host *host,
                               const aj_value *call, bool checks) {
    Stager *stager = stager_create(scratch, prelude, kernel_create(scratch, "trial"));
    Transcript *transcript = stager->transcript = NEW(arena, Transcript);
    *transcript = (Transcript){.arena = arena, .prelude = prelude};
    transcript->call = keep_value(stager, arena, *call);
    Signature found = {0};
    stager->host = host;
    stager->checks = checks;
    stager->discovered = &found;
    enter_defined_kernel(stager);
    const char *name = stager->frame->function->node->declaration->name;
    Location *location = arena_copy(arena, here(stager), sizeof(Location));
    run_function_body(stager);
    transcript->first_result = found.parameters.count;
    finish_list(stager, &found);

    Signature *signature = NEW(arena, Signature);
    *signature = (Signature){name, location, .passed = found.passed, .transcript = transcript};
    for (uint32_t i = 0; i < found.passed + stager->captures.count; i++) {
        Parameter parameter =
            lasting_parameter(arena, i < found.passed ? found.parameters.items[i]
                                                      : stager->captures.items[i - found.passed]);
        PUSH(arena, &signature->parameters, parameter);
    }
    return signature;
}
