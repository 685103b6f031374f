// A manifest's arguments and buffers, and the signature that they make.

#include <inttypes.h>
#include <string.h>

#include "runtime/aot/manifest.h"
#include "runtime/loader/loader.h"

// The front end's most for one vector or matrix, and a most for all of them together.
enum { MOST_PARTS = 1 << 16, MOST_SCALARS = 1 << 20 };

// ---- Buffers

static uint32_t read_shape(const JsonNode *object, int64_t *extents, uint32_t most_rank) {
    const JsonNode *shape = json_get(object, "shape");
    if (json_items(shape).count > most_rank)
        json_reject(shape, "has more than %u axes", most_rank);
    for (uint32_t axis = 0; axis < shape->items.count; axis++) {
        const JsonNode *extent = &shape->items.items[axis];
        extents[axis] = extent->kind == JSON_IS_NULL ? AJ_ANY : json_integer(extent, 0, INT64_MAX);
    }
    return shape->items.count;
}

// For a shape that must be fixed, and no larger than `most`.
static int64_t count_elements(const JsonNode *object, const int64_t *extents, uint32_t rank,
                              int64_t most) {
    int64_t count = 1;
    for (uint32_t axis = 0; axis < rank; axis++)
        if (extents[axis] < 1 || __builtin_mul_overflow(count, extents[axis], &count) ||
            count > most)
            json_reject(json_get(object, "shape"), "must be fixed, with 1 to %" PRId64 " elements",
                        most);
    return count;
}

static TexelFormat read_format(const JsonNode *name, const Array *array) {
    TexelFormat format = format_named(json_text(name), strlen(name->text));
    const FormatInfo *info = &format_table[format];
    bool has_axis = array->rank && array->extents[array->rank - 1] == info->channels;
    if (!format || info->raw != array->type ||
        (format_is_packed(format) ? array->rank == AJ_MAX_RANK : info->channels > 1 && !has_axis))
        json_reject(name, "cannot be \"%.100s\" for a buffer of this type and shape", name->text);
    return format;
}

// A derivative's memory is laid out by its array, whatever the manifest says.
static void read_derivative(const Loaded *loaded, LoadedBuffer *buffer) {
    const JsonNode *of = json_get(buffer->node, "of");
    buffer->array.source = json_index(of, loaded->buffers.count, "earlier buffers");
    const LoadedBuffer *source = &loaded->buffers.items[buffer->array.source];
    const Array *primal = &source->array;
    Layer step = buffer->array.role == ARRAY_GRADIENT ? GRADIENT_LAYER : TANGENT_LAYER;
    buffer->layer = source->layer + step;
    if (primal->role > ARRAY_TANGENT || source->layer >= step ||
        !(primal->format || type_in(primal->type, FLOATS)) ||
        buffer->array.type != (primal->format ? AJ_F32 : gradient_type(primal->type)) ||
        buffer->array.rank != primal->rank + format_is_packed(primal->format) ||
        memcmp(buffer->array.extents, primal->extents, primal->rank * sizeof(int64_t)) != 0)
        json_reject(of, "names a buffer that cannot have this derivative");
}

static LoadedBuffer read_buffer(const Loaded *loaded, const JsonNode *node) {
    const JsonNode *role = json_get(node, "role"), *most = json_find(node, "most_elements");
    LoadedBuffer buffer = {node, .parameter = NO_ARRAY,
                           .is_spill = !strcmp(json_text(role), SPILL_ROLE)};
    Array *array = &buffer.array;
    array->name = json_text(json_get(node, "name"));
    array->role = buffer.is_spill ? ARRAY_PENDING : json_choice(role, role_names, ROLE_NAMES);
    bool is_words = array->role >= ARRAY_STATUS && !buffer.is_spill;
    array->type = read_type(node, is_words ? TYPE_BIT(AJ_U32) : ALL_TYPES);
    array->rank = read_shape(node, array->extents, AJ_MAX_RANK);
    buffer.alignment = (uint64_t)json_integer(json_get(node, "alignment"), 1,
                                              array->role <= ARRAY_TANGENT ? INT32_MAX : 16);
    buffer.most_elements = most ? (uint64_t)json_integer(most, 1, INT64_MAX / 8) : INT64_MAX / 8;
    if (array->role == ARRAY_ARGUMENT && json_find(node, "format"))
        array->format = read_format(json_get(node, "format"), array);
    if (array->role == ARRAY_GRADIENT || array->role == ARRAY_TANGENT)
        read_derivative(loaded, &buffer);
    if (array->role >= ARRAY_SHARED && array->rank != 1)
        json_reject(json_get(node, "shape"), "must have one axis, as all scratch memory has");
    if (array->role == ARRAY_SHARED)
        count_elements(node, array->extents, 1, INT32_MAX);
    if (array->role == ARRAY_LOG && array->extents[0] != LOG_WORDS)
        json_reject(json_get(node, "shape"), "must be %d for the log", LOG_WORDS);
    return buffer;
}

// ---- Parameters

// Up to two fixed axes at the end count as an element's, since a manifest does not say which are.
static void describe_array(Parameter *parameter, const Array *array) {
    aj_parameter *described = &parameter->description;
    int rank = (int)array->rank;
    while (rank && (int)array->rank - rank < 2 && array->extents[rank - 1] != AJ_ANY)
        rank--;
    if (array->format) {
        const FormatInfo *info = &format_table[array->format];
        rank = (int)array->rank - (info->channels > 1 && !format_is_packed(array->format));
        described->format = info->name;
        parameter->format = array->format;
        parameter->declared = AJ_I32; // unless it turns out to have a derivative
    }
    described->type = array->type;
    described->rank = rank;
    described->element_rank = (int)array->rank - rank;
    memcpy(described->element_shape, array->extents + rank,
           (size_t)described->element_rank * sizeof(int64_t));
}

// `scalars` counts the numbers of all values.
static Parameter read_parameter(Loaded *loaded, const JsonNode *node, int64_t *scalars) {
    Parameter parameter = {.description = {.name = json_text(json_get(node, "name"))}};
    aj_parameter *described = &parameter.description;
    described->kind = json_choice(json_get(node, "kind"), argument_kinds, ARGUMENT_KINDS);
    if (described->kind == AJ_PARAMETER_TEMPLATE) {
        described->type = read_type(node, TYPE_BIT(AJ_I64) | TYPE_BIT(AJ_U64) | TYPE_BIT(AJ_F64));
        json_text(json_get(node, "value"));
    } else if (described->kind == AJ_PARAMETER_VALUE) {
        described->type = read_type(node, ALL_TYPES);
        uint32_t rank = read_shape(node, described->element_shape, 2);
        described->element_rank = (int)rank;
        *scalars += count_elements(node, described->element_shape, rank,
                                   MIN(MOST_PARTS, MAX(MOST_SCALARS - *scalars, 1)));
    } else {
        const JsonNode *number = json_get(node, "buffer");
        LoadedBuffer *buffer =
            &loaded->buffers.items[json_index(number, loaded->buffers.count, "buffers")];
        if (buffer->array.role != ARRAY_ARGUMENT || buffer->parameter != NO_ARRAY)
            json_reject(number, "names a buffer that is not this argument's alone");
        buffer->parameter = loaded->signature.parameters.count;
        describe_array(&parameter, &buffer->array);
        if (described->kind == AJ_PARAMETER_RESULT)
            count_elements(buffer->node, buffer->array.extents, buffer->array.rank, MOST_PARTS);
    }
    return parameter;
}

static void assign_buffers(Arena *arena, Loaded *loaded) {
    size_t size = loaded->signature.passed * sizeof *loaded->layers;
    loaded->layers = memset(arena_allocate(arena, 1, size), 0xff, size);
    for (uint32_t i = 0; i < loaded->buffers.count; i++) {
        LoadedBuffer *buffer = &loaded->buffers.items[i];
        if (buffer->array.role > ARRAY_TANGENT)
            continue;
        if (buffer->layer)
            buffer->parameter = loaded->buffers.items[buffer->array.source].parameter;
        if (buffer->parameter == NO_ARRAY ||
            loaded->layers[buffer->parameter][buffer->layer] != NO_ARRAY)
            json_reject(buffer->node, "has one here that no argument takes");
        loaded->layers[buffer->parameter][buffer->layer] = i;
        Parameter *parameter = &loaded->signature.parameters.items[buffer->parameter];
        if (buffer->layer == GRADIENT_LAYER || buffer->layer == TANGENT_LAYER) {
            parameter->description.derivatives |=
                buffer->layer == GRADIENT_LAYER ? AJ_HAS_GRAD : AJ_HAS_DUAL;
            parameter->declared = AJ_F32;
        }
        loaded->carries_tangents |= buffer->layer >= TANGENT_LAYER;
    }
}

void read_interface(Arena *arena, Loaded *loaded) {
    Signature *signature = &loaded->signature;
    signature->name = json_text(json_get(loaded->root, "kernel"));
    JsonNodes buffers = json_items(json_get(loaded->root, "buffers"));
    for (uint32_t i = 0; i < buffers.count; i++)
        PUSH(arena, &loaded->buffers, read_buffer(loaded, &buffers.items[i]));
    JsonNodes arguments = json_items(json_get(loaded->root, "arguments"));
    for (int64_t scalars = 0; signature->passed < arguments.count; signature->passed++)
        PUSH(arena, &signature->parameters,
             read_parameter(loaded, &arguments.items[signature->passed], &scalars));
    assign_buffers(arena, loaded);
    if (json_find(loaded->root, "forward_mode"))
        loaded->carries_tangents = json_truth(json_get(loaded->root, "forward_mode"));
}
