// Matches a call's arguments to a kernel's parameters, checks them, and reduces them to the
// keys that choose a variant.

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/formats.h"
#include "runtime/messages.h"
#include "runtime/numbers.h"
#include "runtime/tape/tape.h"

static Environment *environment_of(const aj_kernel *kernel) {
    return &kernel->module->context->environment;
}

static Text new_text(const aj_kernel *kernel) {
    return (Text){.arena = &kernel->module->context->scratch};
}

static uint32_t parameter_named(const aj_kernel *kernel, const char *name) {
    const Signature *signature = kernel->signature;
    for (uint32_t i = 0; i < signature->passed; i++)
        if (!strcmp(signature->parameters.items[i].description.name, name))
            return i;
    Text names = new_text(kernel);
    for (uint32_t i = 0; i < signature->passed; i++)
        text_format(&names, "%s%s", i ? ", " : "", signature->parameters.items[i].description.name);
    fail(environment_of(kernel), AJ_ERROR_USAGE, signature->location,
         "%s() has no parameter '%s'; it takes %s", signature->name, name,
         names.length ? text_string(&names) : "none");
}

static void assign_arguments(aj_kernel *kernel, const aj_argument *arguments, size_t count) {
    const Signature *signature = kernel->signature;
    uint32_t parameters = signature->passed;
    for (uint32_t i = 0; i < parameters; i++)
        kernel->matched[i] = NULL;
    for (size_t i = 0; i < count; i++) {
        const char *name = arguments[i].name;
        if (!name && i > 0 && arguments[i - 1].name)
            fail(environment_of(kernel), AJ_ERROR_USAGE, signature->location,
                 "an argument of %s() with no name follows one with a name", signature->name);
        size_t index = name ? parameter_named(kernel, name) : i;
        if (index >= parameters)
            fail(environment_of(kernel), AJ_ERROR_USAGE, signature->location,
                 "%s() takes %u arguments, but was given %zu", signature->name, parameters, count);
        if (kernel->matched[index])
            fail(environment_of(kernel), AJ_ERROR_USAGE,
                 signature->parameters.items[index].location, "'%s' was given twice", name);
        kernel->matched[index] = &arguments[i];
    }
}

void reject_argument(const aj_kernel *kernel, const Parameter *parameter, const char *format, ...) {
    Text text = new_text(kernel);
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&text, format, arguments);
    va_end(arguments);
    fail(environment_of(kernel), AJ_ERROR_ARGUMENT, parameter->location, "'%s' %s",
         parameter->description.name, text_string(&text));
}

Bits argument_number(const aj_argument *argument, uint32_t part, Type *type) {
    if (argument->kind == AJ_ARGUMENT_NUMBERS) {
        *type = argument->type;
        return load_bits(*type,
                         (const char *)argument->as.numbers + (size_t)part * type_size(*type));
    }
    *type = argument->kind == AJ_ARGUMENT_INTEGER ? AJ_I64 : AJ_F64;
    return load_bits(*type, &argument->as);
}

size_t count_parts(const aj_parameter *parameter) {
    size_t count = 1;
    for (int axis = 0; axis < parameter->element_rank; axis++)
        count *= (size_t)parameter->element_shape[axis];
    return count;
}

static void key_numbers(const aj_kernel *kernel, const Parameter *parameter,
                        const aj_argument *argument, ArgumentKey *key) {
    const aj_parameter *wanted = &parameter->description;
    if (wanted->kind == AJ_PARAMETER_ARRAY || wanted->kind == AJ_PARAMETER_RESULT)
        reject_argument(kernel, parameter, "takes an array, but was given a number");
    bool listed = argument->kind == AJ_ARGUMENT_NUMBERS;
    if (listed && (!is_valid_type(argument->type) || !argument->as.numbers))
        reject_argument(kernel, parameter, "was given numbers with no type or no memory");
    size_t given = listed ? argument->count : 1;
    size_t count = count_parts(wanted);
    if (given != count)
        reject_argument(kernel, parameter, "takes %zu number%s, but was given %zu", count,
                        count == 1 ? "" : "s", given);

    for (uint32_t part = 0; part < count; part++) {
        Type type = AJ_NO_TYPE;
        Bits bits = argument_number(argument, part, &type);
        if (wanted->kind == AJ_PARAMETER_TEMPLATE) {
            key->binding = BINDING_CONSTANT;
            key->type = type_in(type, FLOATS) ? AJ_F64 : type == AJ_U64 ? AJ_U64 : AJ_I64;
            key->constant = convert_bits(key->type, type, bits);
            return;
        }
        if (conversion_loses(wanted->type, type, bits)) {
            Text number = new_text(kernel);
            format_value(&number, type, bits, type_in(type, FLOATS) ? ".15g" : NULL);
            reject_argument(kernel, parameter, "is %s, which cannot hold %s",
                            type_name(wanted->type), text_string(&number));
        }
    }
    key->binding = BINDING_SCALARS;
}

static void check_array(const aj_kernel *kernel, const Parameter *parameter, const View *view) {
    const aj_parameter *wanted = &parameter->description;
    if (wanted->type && wanted->type != view->type)
        reject_argument(kernel, parameter, "takes %s, but was given an array of %s",
                        type_name(wanted->type), type_name(view->type));
    int rank = (int)view->rank - wanted->element_rank;
    if (rank < 0 || (wanted->rank != AJ_ANY && rank != wanted->rank)) {
        int least = MAX(wanted->rank, 0) + wanted->element_rank;
        reject_argument(kernel, parameter,
                        "takes an array of %s%d dimension%s%s, but was given one of %u",
                        wanted->rank == AJ_ANY ? "at least " : "", least, least == 1 ? "" : "s",
                        wanted->element_rank ? ", counting those of its elements" : "", view->rank);
    }
    for (int axis = 0; axis < wanted->element_rank; axis++) {
        int64_t extent = wanted->element_shape[axis];
        if (extent != AJ_ANY && extent != view->shape[rank + axis])
            reject_argument(kernel, parameter,
                            "needs an extent of %" PRId64
                            " along axis %d, for its elements, but was given "
                            "an array with %" PRId64,
                            extent, rank + axis, view->shape[rank + axis]);
    }
}

// Where an element holds a whole texel, an axis of extent one may stand for the channels.
static View check_codes(const aj_kernel *kernel, const Parameter *parameter, View view) {
    const aj_parameter *wanted = &parameter->description;
    if (wanted->type != view.type)
        reject_argument(kernel, parameter,
                        "is %s, whose codes are %s, but was given an array of %s", wanted->format,
                        type_name(wanted->type), type_name(view.type));
    View plain = view;
    if (!wanted->element_rank && view.rank && (int)view.rank == wanted->rank + 1 &&
        view.shape[wanted->rank] == 1)
        plain.rank--;
    check_array(kernel, parameter, &plain);
    if (format_is_packed(parameter->format) && plain.rank == AJ_MAX_RANK)
        reject_argument(kernel, parameter, "has too many dimensions to add one for its channels");
    return view_of_channels(view, parameter->format, plain.rank - (uint32_t)wanted->element_rank);
}

// A derivative is with respect to the decoded values, which another encoding scales otherwise.
static void keep_encoding(const aj_kernel *kernel, const Parameter *parameter, Storage *codes) {
    if (!codes->derived_as)
        codes->derived_as = parameter->format;
    const FormatInfo *first = &format_table[codes->derived_as];
    if (first->encoding != format_table[parameter->format].encoding)
        fail(environment_of(kernel), AJ_ERROR_GRADIENT, parameter->location,
             "'%s' is %s here, but its derivatives are those of its values as %s; keep to one "
             "encoding, or convert it into another array",
             parameter->description.name, parameter->description.format, first->name);
}

const aj_array *layer_of(const aj_array *array, Layer layer) {
    if (layer % TANGENT_LAYER == GRADIENT_LAYER)
        array = array->gradient;
    return array && layer >= TANGENT_LAYER ? array->tangent : array;
}

static void key_array(const aj_kernel *kernel, const Parameter *parameter, const aj_array *array,
                      ArgumentKey *key) {
    if (!array || array->context != kernel->module->context)
        reject_argument(kernel, parameter, "was given %s",
                        array ? "an array of another context" : "no array");
    const View *view = &array->view;
    View channels;
    if (parameter->format) {
        channels = check_codes(kernel, parameter, *view);
        view = &channels;
        key->format = parameter->format;
        key->texel_obstacle = texel_obstacle(view, key->format);
    } else {
        check_array(kernel, parameter, view);
    }
    int64_t lowest = 0;
    int64_t highest = 0;
    view_reach(view, &lowest, &highest);
    key->binding = BINDING_ARRAY;
    key->type = key->format ? parameter->declared : view->type;
    key->rank = view->rank;
    key->contiguous = view_is_contiguous(view);
    key->overlaps_itself = !key->contiguous && view_overlaps_itself(view);
    bool has_slopes = key->format || type_in(view->type, FLOATS);
    for (Layer layer = 0; layer < (has_slopes ? LAYER_COUNT : GRADIENT_LAYER); layer++)
        key->has[layer] = layer_of(array, layer) != NULL;
    bool is_derived = (array->tangent && array->context->forward_mode) ||
                      (array->gradient && tape_derives(array->context->tape));
    key->hides_derivative = is_derived && !has_slopes;
    if (is_derived && key->format && type_in(key->type, FLOATS))
        keep_encoding(kernel, parameter, view->storage);
    key->carries_tangents = array->context->forward_mode &&
                            (key->has[TANGENT_LAYER] || key->has[GRADIENT_TANGENT_LAYER]);
    key->severs_tangents = key->carries_tangents && array->context->tape &&
                           tape_stores_constants(array->context->tape);
    key->large = highest - lowest >= INT32_MAX - OFFSET_MARGIN;
    bool is_field = parameter->description.kind == AJ_PARAMETER_TEMPLATE;
    int element_rank = parameter->description.element_rank + format_is_packed(key->format);
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        bool fixed = is_field || (int)(view->rank - axis) <= element_rank;
        key->extents[axis] = fixed ? view->shape[axis] : AJ_ANY;
        key->large = key->large || view->shape[axis] > INT32_MAX;
    }
}

static void key_annotation(const aj_kernel *kernel, const Parameter *parameter, bool gradients,
                           ArgumentKey *key) {
    const aj_parameter seen = parameter_as_seen(parameter), *wanted = &seen;
    if (wanted->kind == AJ_PARAMETER_VALUE) {
        key->binding = BINDING_SCALARS;
        return;
    }
    key->binding = BINDING_ARRAY;
    key->type = wanted->type ? wanted->type : AJ_F32;
    key->contiguous = true;
    key->has[VALUE_LAYER] = true;
    key->has[GRADIENT_LAYER] = gradients && type_in(key->type, FLOATS);
    key->format = parameter->format;
    while ((int)key->rank < (wanted->rank == AJ_ANY ? 1 : wanted->rank))
        key->extents[key->rank++] = AJ_ANY;
    for (int axis = 0; axis < wanted->element_rank; axis++) {
        if (wanted->element_shape[axis] == AJ_ANY)
            reject_argument(kernel, parameter,
                            "needs an argument, to show the shape of its elements");
        key->extents[key->rank++] = wanted->element_shape[axis];
    }
}

static const View *view_in_slot(const aj_kernel *kernel, uint32_t slot) {
    uint32_t count = kernel->signature->parameters.count;
    const aj_argument *argument = kernel->matched[slot % count];
    if (!argument || !kernel->keys[slot % count].has[slot / count])
        return NULL;
    return &layer_of(argument->as.array, slot / count)->view;
}

static uint32_t *group_of_slot(aj_kernel *kernel, uint32_t slot) {
    uint32_t count = kernel->signature->parameters.count;
    return &kernel->keys[slot % count].groups[slot / count];
}

// Whether, `layers` further on, two slots that overlap have nothing, or overlap in the same way.
static bool compare_derivatives(aj_kernel *kernel, uint32_t first, uint32_t second, Layer layers) {
    uint32_t count = kernel->signature->parameters.count;
    const View *a = view_in_slot(kernel, first);
    const View *b = view_in_slot(kernel, second);
    const View *a_derivative = view_in_slot(kernel, layers * count + first);
    const View *b_derivative = view_in_slot(kernel, layers * count + second);
    bool alike = !a_derivative && !b_derivative;
    if (a_derivative && b_derivative && a->type == b->type &&
        storages_compare(a_derivative->storage, b_derivative->storage))
        alike = view_distance(a, b) / type_size(a->type) ==
                view_distance(a_derivative, b_derivative) / type_size(a_derivative->type);
    kernel->keys[first % count].differs[first / count + layers] |= !alike;
    kernel->keys[second % count].differs[second / count + layers] |= !alike;
    return alike;
}

static void compare_arguments(aj_kernel *kernel, uint32_t first, uint32_t second) {
    const View *a = view_in_slot(kernel, first);
    const View *b = view_in_slot(kernel, second);
    ArgumentKey *keys = kernel->keys;
    bool alike = true;
    for (Layer layer = GRADIENT_LAYER; layer < LAYER_COUNT; layer++)
        alike = compare_derivatives(kernel, first, second, layer) && alike;

    const Parameter *parameters = kernel->signature->parameters.items;
    if (alike && keys[second].same_as == second && view_distance(a, b) == 0 && a->type == b->type &&
        keys[first].type == keys[second].type && keys[first].format == keys[second].format &&
        a->rank == b->rank && !memcmp(a->shape, b->shape, sizeof a->shape) &&
        !memcmp(a->strides, b->strides, sizeof a->strides) &&
        !memcmp(keys[first].extents, keys[second].extents, sizeof keys->extents) &&
        parameters[first].description.element_rank == parameters[second].description.element_rank)
        keys[second].same_as = first;
}

static void merge_groups(aj_kernel *kernel, uint32_t first, uint32_t second) {
    uint32_t kept = MIN(*group_of_slot(kernel, first), *group_of_slot(kernel, second));
    uint32_t merged = MAX(*group_of_slot(kernel, first), *group_of_slot(kernel, second));
    for (uint32_t slot = 0; slot <= second; slot++)
        if (*group_of_slot(kernel, slot) == merged)
            *group_of_slot(kernel, slot) = kept;
}

// Lists, in order, the slots whose memory another may share. Usually there is none, so a kernel
// with many fields pays for no pairs.
static uint32_t list_sharing_slots(aj_kernel *kernel) {
    uint32_t count = kernel->signature->parameters.count, present = 0, sharing = 0;
    ArgumentSlot *slots = kernel->slots;
    for (Layer layer = 0; layer < LAYER_COUNT; layer++) {
        for (uint32_t i = 0; i < count; i++) {
            if (!kernel->keys[i].has[layer] || !kernel->matched[i])
                continue;
            const View *view = &layer_of(kernel->matched[i]->as.array, layer)->view;
            view->storage->sightings = 0;
            slots[present++] = (ArgumentSlot){layer * count + i, view};
        }
    }
    for (uint32_t i = 0; i < present; i++)
        slots[i].view->storage->sightings++;
    for (uint32_t i = 0; i < present; i++)
        if (slots[i].view->storage->sightings > 1 || slots[i].view->storage->is_borrowed)
            slots[sharing++] = slots[i];
    return sharing;
}

// An argument may itself be another's gradient or tangent, so slots are compared across layers.
static void find_overlaps(aj_kernel *kernel) {
    uint32_t count = kernel->signature->parameters.count;
    const ArgumentSlot *end = kernel->slots + list_sharing_slots(kernel);
    for (const ArgumentSlot *b = kernel->slots; b < end; b++) {
        for (const ArgumentSlot *a = kernel->slots; a < b; a++) {
            if (!views_overlap(a->view, b->view))
                continue;
            merge_groups(kernel, a->number, b->number);
            if (b->number < count)
                compare_arguments(kernel, a->number, b->number);
            else if (b->number < TANGENT_LAYER * count)
                compare_derivatives(kernel, a->number, b->number, TANGENT_LAYER);
        }
    }
}

static uint8_t aligned_axis(const View *view) {
    int64_t run = LINE_ALIGNMENT / type_size(view->type);
    uint32_t found = 0;
    for (uint32_t axis = view->rank; axis-- > 0;) {
        int64_t stride = view->strides[axis];
        bool is_line = stride == 1 && !found && view->shape[axis] % run == 0;
        found = is_line ? axis + 1 : found;
        if (MIN(view->shape[axis], stride) < 1 || view->shape[axis] > 1 << 30 || stride >> 36 ||
            (!is_line && stride % run))
            return 0;
    }
    return (view->storage->memory->address + view->offset) % LINE_ALIGNMENT ? 0 : (uint8_t)found;
}

// An array that is only an annotation is taken to be aligned.
void key_alignments(aj_kernel *kernel) {
    uint32_t count = kernel->signature->parameters.count;
    for (uint32_t slot = 0; slot < LAYER_COUNT * count; slot++) {
        ArgumentKey *key = &kernel->keys[slot % count];
        const View *view = view_in_slot(kernel, slot);
        if (key->has[slot / count] && !key->format)
            key->aligned_axes[slot / count] = view ? aligned_axis(view) : (uint8_t)key->rank;
    }
}

// The derivatives of a packed code have an element for each of its channels.
void key_size(aj_kernel *kernel, uint32_t parameter) {
    ArgumentKey *key = &kernel->keys[parameter];
    const View *view = view_in_slot(kernel, parameter);
    uint32_t channels = format_is_packed(key->format) ? format_table[key->format].channels : 1;
    uint64_t count = view ? view_count(view) : UINT64_MAX;
    key->size_class = count <= SMALLEST_SIZE_CLASS / channels  ? SMALLEST_SIZE_CLASS
                      : count <= LARGEST_SIZE_CLASS / channels ? LARGEST_SIZE_CLASS
                                                               : 0;
}

// An array's layout is fixed, and it can only gain derivatives.
static uint64_t stamp_of(const aj_context *context, const aj_argument *argument) {
    if (!argument || argument->kind != AJ_ARGUMENT_ARRAY)
        return argument != NULL;
    const aj_array *array = argument->as.array;
    if (!array || array->context != context)
        return UINT64_MAX;
    uint64_t stamp = array->serial;
    for (Layer layer = GRADIENT_LAYER; layer < LAYER_COUNT; layer++)
        stamp = stamp << 1 | (layer_of(array, layer) != NULL);
    return stamp;
}

// A kernel is mostly launched on the arrays of its last launch, and then only numbers need a look.
static bool reuse_keys(aj_kernel *kernel) {
    const Signature *signature = kernel->signature;
    for (uint32_t i = 0; i < signature->parameters.count; i++)
        if (stamp_of(kernel->module->context, kernel->matched[i]) != kernel->stamps[i])
            return false;
    for (uint32_t i = 0; i < signature->parameters.count; i++)
        if (kernel->matched[i] && kernel->matched[i]->kind != AJ_ARGUMENT_ARRAY)
            key_numbers(kernel, &signature->parameters.items[i], kernel->matched[i],
                        &kernel->keys[i]);
    return true;
}

void match_arguments(aj_kernel *kernel, const aj_argument *arguments, size_t count, bool defaults,
                     bool gradients) {
    const Signature *signature = kernel->signature;
    assign_arguments(kernel, arguments, count);
    const aj_context *context = kernel->module->context;
    bool is_plain = !defaults && !context->tape && !context->forward_mode;
    if (is_plain && kernel->has_stamps && reuse_keys(kernel))
        return;
    kernel->has_stamps = false;
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        kernel->stamps[i] = stamp_of(context, kernel->matched[i]);
        const Parameter *parameter = &signature->parameters.items[i];
        aj_parameter_kind kind = parameter->description.kind;
        const aj_argument *argument = kernel->matched[i];
        ArgumentKey *key = memset(&kernel->keys[i], 0, sizeof(ArgumentKey));
        key->same_as = i;
        for (Layer layer = 0; layer < LAYER_COUNT; layer++)
            key->groups[layer] = layer * signature->parameters.count + i;
        if (argument && argument->kind == AJ_ARGUMENT_ARRAY)
            key_array(kernel, parameter, argument->as.array, key);
        else if (argument)
            key_numbers(kernel, parameter, argument, key);
        else if (defaults && kind != AJ_PARAMETER_TEMPLATE)
            key_annotation(kernel, parameter, gradients, key);
        else if (kind != AJ_PARAMETER_RESULT &&
                 !(kind == AJ_PARAMETER_TEMPLATE && kernel->module->loaded))
            fail(environment_of(kernel), AJ_ERROR_USAGE, parameter->location,
                 "the argument '%s' of %s() is missing", parameter->description.name,
                 signature->name);
    }
    find_overlaps(kernel);
    if (kernel->heeds_alignment)
        key_alignments(kernel);
    for (uint32_t i = 0; i < signature->parameters.count; i++)
        if (kernel->heeds_size[i])
            key_size(kernel, i);
    kernel->has_stamps = is_plain;
}
