// What a launch must be refused for, since a built module's code was compiled on trust.

#include <inttypes.h>
#include <string.h>

#include "runtime/aot/manifest.h"
#include "runtime/loader/loader.h"

// ---- Launches

static void check_constant(const aj_kernel *kernel, uint32_t index) {
    const Parameter *parameter = &kernel->signature->parameters.items[index];
    const JsonNode *argument = &json_get(loaded_of(kernel)->root, "arguments")->items.items[index];
    const char *built = json_get(argument, "value")->text;
    const ArgumentKey *key = &kernel->keys[index];
    Arena *scratch = &kernel->module->context->scratch;
    if (key->binding != BINDING_CONSTANT || key->type != parameter->description.type ||
        strcmp(built, spell_constant(scratch, key->type, key->constant)) != 0)
        reject_argument(kernel, parameter, "was built as the %s %s, and can be nothing else",
                        type_name(parameter->description.type), built);
}

static void check_buffer(const aj_kernel *kernel, const LoadedBuffer *buffer, const View *view) {
    static const char *const whose[LAYER_COUNT] = {"", "has a gradient that ", "has a dual that ",
                                                   "has a gradient whose dual "};
    const Parameter *parameter = &kernel->signature->parameters.items[buffer->parameter];
    uint64_t most = view_count(view);
    for (uint32_t axis = 0; axis < buffer->array.rank; axis++) {
        int64_t extent = buffer->array.extents[axis];
        if (extent != AJ_ANY && extent != view->shape[axis])
            reject_argument(kernel, parameter,
                            "was built with an extent of %" PRId64 " along axis %u, but was given "
                            "an array with %" PRId64,
                            extent, axis, view->shape[axis]);
        most = MAX(most, (uint64_t)view->shape[axis]);
    }
    if (most > buffer->most_elements)
        reject_argument(kernel, parameter,
                        "%sis too large: the module takes at most %" PRIu64 " elements, in all and "
                        "along each axis; build it with a larger example",
                        whose[buffer->layer], buffer->most_elements);
    if (view_count(view) && (view->storage->memory->address + view->offset) % buffer->alignment)
        reject_argument(kernel, parameter,
                        "%sdoes not begin at a multiple of %" PRIu64 " bytes, as the module needs",
                        whose[buffer->layer], buffer->alignment);
}

void check_loaded_arguments(const aj_kernel *kernel) {
    const Loaded *loaded = loaded_of(kernel);
    for (uint32_t i = 0; i < kernel->signature->passed; i++) {
        const Parameter *parameter = &kernel->signature->parameters.items[i];
        aj_parameter_kind kind = parameter->description.kind;
        const ArgumentKey *key = &kernel->keys[i];
        if (!kernel->matched[i])
            continue;
        if (kind == AJ_PARAMETER_TEMPLATE)
            check_constant(kernel, i);
        if (key->binding != BINDING_ARRAY)
            continue;
        if (kind == AJ_PARAMETER_VALUE)
            reject_argument(
                kernel, parameter,
                "was built to take numbers, with no derivative, but was given an array");
        if (!key->contiguous)
            reject_argument(kernel, parameter,
                            "is not contiguous, and a built module takes only row-major arrays");
        for (Layer layer = 0; layer < LAYER_COUNT; layer++)
            if (key->has[layer] && loaded->layers[i][layer] != NO_ARRAY)
                check_buffer(kernel, &loaded->buffers.items[loaded->layers[i][layer]],
                             &layer_of(kernel->matched[i]->as.array, layer)->view);
    }
}

// ---- Passes

static const char *const layer_names[LAYER_COUNT] = {"an array", "a gradient", "a dual",
                                                     "a dual of its gradient"};

static void check_overlaps(const Variant *variant, const LoadedBuffer *written, Purpose purpose) {
    const Loaded *loaded = loaded_of(variant->owner);
    uint32_t group = variant->keys[written->parameter].groups[written->layer];
    for (uint32_t i = 0; i < loaded->buffers.count; i++) {
        const LoadedBuffer *other = &loaded->buffers.items[i];
        if (other != written && other->parameter != NO_ARRAY && other->uses[purpose] &&
            variant->keys[other->parameter].groups[other->layer] == group)
            fail(variant->arena.environment, AJ_ERROR_ARGUMENT, NULL,
                 "'%s' is written and overlaps '%s', but a built module takes only separate arrays",
                 written->array.name, other->array.name);
    }
}

// A derivative that the module does not know of would be left as it was, and so wrong.
static void check_derivatives(const Variant *variant, uint32_t index, Purpose purpose) {
    const Loaded *loaded = loaded_of(variant->owner);
    const ArgumentKey *key = &variant->keys[index];
    Environment *environment = variant->arena.environment;
    const char *name = loaded->signature.parameters.items[index].description.name;
    if (key->severs_tangents)
        fail(environment, AJ_ERROR_GRADIENT, NULL,
             "a built module cannot make the dual of '%s' a constant, as this custom entry asks",
             name);
    for (Layer layer = GRADIENT_LAYER; layer < LAYER_COUNT; layer++) {
        bool is_dual = layer >= TANGENT_LAYER;
        bool flows = (!is_dual || key->carries_tangents) &&
                     (layer == TANGENT_LAYER || purpose == BARE_GRADIENT);
        if (flows && key->has[layer] &&
            (loaded->layers[index][layer] == NO_ARRAY || (is_dual && !loaded->carries_tangents)))
            fail(environment, AJ_ERROR_GRADIENT, NULL,
                 "'%s' has %s, which '%s' was not built to compute; build it again with that, or "
                 "pass an array that has none",
                 name, layer_names[layer], loaded->prebuilt.name);
    }
}

// A result that nobody receives lies in the frame, and its derivatives too.
void check_loaded_pass(const Variant *variant, Purpose purpose) {
    const Loaded *loaded = loaded_of(variant->owner);
    for (uint32_t i = 0; i < loaded->buffers.count; i++) {
        const LoadedBuffer *buffer = &loaded->buffers.items[i];
        if (buffer->parameter == NO_ARRAY ||
            variant->keys[buffer->parameter].binding == BINDING_NONE)
            continue;
        if (buffer->uses[purpose] && !variant->keys[buffer->parameter].has[buffer->layer])
            fail(variant->arena.environment, AJ_ERROR_ARGUMENT, NULL,
                 "'%s' needs %s, since '%s' was built with one",
                 loaded->signature.parameters.items[buffer->parameter].description.name,
                 layer_names[buffer->layer], loaded->prebuilt.name);
        if (buffer->uses[purpose] & WRITES)
            check_overlaps(variant, buffer, purpose);
        if (!buffer->layer && buffer->uses[FORWARD] & (READS | WRITES))
            check_derivatives(variant, buffer->parameter, purpose);
    }
}

bool check_loaded_for_tape(Variant *variant) {
    const aj_kernel *kernel = variant->owner;
    const Loaded *loaded = loaded_of(kernel);
    const LoadedBuffer *changing = NULL;
    bool flows = false;
    for (uint32_t i = 0; i < loaded->buffers.count; i++) {
        const LoadedBuffer *buffer = &loaded->buffers.items[i];
        if (buffer->parameter == NO_ARRAY || !kernel->matched[buffer->parameter] ||
            !(buffer->uses[FORWARD] & (READS | WRITES)))
            continue;
        const aj_array *array = kernel->matched[buffer->parameter]->as.array;
        flows |= variant->keys[buffer->parameter].has[GRADIENT_LAYER];
        if (layer_of(array, buffer->layer)->view.storage->holds_gradients)
            changing = buffer;
    }
    if (!flows)
        return false;
    variant_executable(variant, BARE_GRADIENT, NULL);
    if (changing)
        fail(variant->arena.environment, AJ_ERROR_GRADIENT, NULL,
             "a built module on a tape cannot use '%s', which is itself a gradient and changes in "
             "the backward pass; copy it to another array first",
             changing->array.name);
    const Hazard *hazard = variant->hazards.list.items;
    if (hazard)
        fail(
            variant->arena.environment, AJ_ERROR_GRADIENT, hazard->location,
            "the gradient needs this value of '%s', which line %u may overwrite, and a tape cannot "
            "keep it for a built module; write to another array, or load the kernel's source",
            hazard->name, hazard->write_line);
    return true;
}
