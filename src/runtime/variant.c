// Specialises a kernel for the keys of its arguments.

#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "ir/rewrite.h"
#include "ir/tile.h"
#include "runtime/loader/loader.h"

Pipeline pipeline_to(aj_context *context, const Target *target) {
    return (Pipeline){.scratch = &context->scratch,
                      .prelude = context->prelude,
                      .target = target,
                      .checks = context->checks || context->debug,
                      .debug = context->debug,
                      .save_everything = os_variable("ADJOIN_SAVE_EVERYTHING") != NULL,
                      .required_tactic = context->required_tactic,
                      .verifies = os_variable("ADJOIN_VERIFY") != NULL};
}

Pipeline pipeline_for(aj_context *context) {
    require(&context->environment, need_device(context));
    settle_device(context);
    return pipeline_to(context, &context->device->target);
}

static uint32_t declare_scalars(Kernel *kernel, const aj_parameter *parameter, uint32_t source) {
    uint32_t first = kernel->scalars.count;
    for (uint32_t part = 0; part < count_parts(parameter); part++) {
        const char *name = parameter->element_rank
                               ? arena_format(kernel->arena, "%s.%u", parameter->name, part)
                               : parameter->name;
        kernel_add_scalar(kernel, (Scalar){name, SCALAR_ARGUMENT, source, part, parameter->type});
    }
    return first;
}

static uint32_t declare_array(Kernel *kernel, const aj_parameter *parameter, uint32_t source,
                              const ArgumentKey *key) {
    Array array = {.name = parameter->name,
                   .role = ARRAY_ARGUMENT,
                   .source = source,
                   .type = key->type,
                   .rank = key->rank,
                   .element_rank = (uint32_t)parameter->element_rank,
                   .contiguous = key->contiguous,
                   .large = key->large,
                   .format = key->format,
                   .texel_obstacle = key->texel_obstacle};
    memcpy(array.extents, key->extents, sizeof array.extents);
    uint32_t index = kernel_add_array(kernel, array);
    if (key->has[GRADIENT_LAYER])
        kernel_add_gradient(kernel, index);
    if (key->has[TANGENT_LAYER])
        kernel_add_tangent(kernel, index);
    if (key->has[GRADIENT_TANGENT_LAYER])
        kernel_add_tangent(kernel, kernel->arrays.items[index].gradient);
    kernel->carries_tangents |= key->carries_tangents;
    kernel->severs_tangents |= key->severs_tangents;
    return index;
}

uint32_t variant_array(const Variant *variant, uint32_t parameter, Layer layer) {
    const Array *arrays = variant->kernel->arrays.items;
    uint32_t array = variant->bindings[parameter].index;
    if (layer % TANGENT_LAYER == GRADIENT_LAYER)
        array = arrays[array].gradient;
    return layer >= TANGENT_LAYER ? arrays[array].tangent : array;
}

// Slots are counted as in ArgumentKey.
static uint32_t array_in_slot(const Variant *variant, uint32_t slot) {
    uint32_t count = variant->owner->signature->parameters.count;
    return variant_array(variant, slot % count, slot / count);
}

static void declare_parameters(Variant *variant) {
    const Signature *signature = variant->owner->signature;
    Kernel *kernel = variant->kernel;
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        aj_parameter parameter = parameter_as_seen(&signature->parameters.items[i]);
        const ArgumentKey *key = &variant->keys[i];
        Binding *binding = &variant->bindings[i];
        *binding = (Binding){key->binding, 0, key->type, key->constant};
        if (key->binding == BINDING_SCALARS)
            binding->index = declare_scalars(kernel, &parameter, i);
        else if (key->binding == BINDING_ARRAY)
            binding->index = key->same_as == i ? declare_array(kernel, &parameter, i, key)
                                               : variant->bindings[key->same_as].index;
    }
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        const ArgumentKey *key = &variant->keys[i];
        for (Layer layer = 0; layer < LAYER_COUNT; layer++)
            if (key->has[layer])
                kernel->arrays
                    .items[array_in_slot(variant, layer * signature->parameters.count + i)]
                    .group = array_in_slot(variant, key->groups[layer]);
    }
}

// Only staging shows whether a kernel has tiles, and only lowering needs to know of alignment.
static void heed_alignment(Variant *variant) {
    aj_kernel *kernel = variant->owner;
    uint32_t count = kernel->signature->parameters.count;
    for (uint32_t i = 0; i < variant->tasks.count && !kernel->heeds_alignment; i++) {
        if (!ir_has_tiles(variant->tasks.items[i].body))
            continue;
        kernel->heeds_alignment = true;
        key_alignments(kernel);
        memcpy(variant->keys, kernel->keys, count * sizeof(ArgumentKey));
    }
    for (uint32_t slot = 0; slot < LAYER_COUNT * count; slot++)
        if (variant->keys[slot % count].has[slot / count])
            variant->kernel->arrays.items[array_in_slot(variant, slot)].aligned_axis =
                variant->keys[slot % count].aligned_axes[slot / count];
}

// Whether an access may become an add that other iterations contend for, here or in a gradient.
static bool may_scatter(const Function *body, Value access) {
    Op op = ir_op(body, access);
    const Array *array =
        op == OP_LOAD || op == OP_ATOMIC_ADD ? ir_array_accessed(body, access) : NULL;
    Values counters = body->body.arguments;
    if (!array || array->role != ARRAY_ARGUMENT || !array->rank || array->extents[0] != AJ_ANY ||
        (op == OP_LOAD && array->gradient == NO_ARRAY) || !counters.count)
        return false;
    Values indices = ir_access(body, access).indices;
    uint32_t owned = 0;
    bool is_constant = true;
    for (uint32_t i = 0; i < indices.count; i++) {
        Value index = indices.items[i];
        index = ir_op(body, index) == OP_CAST ? ir_operand(body, index, 0) : index;
        owned += owned < counters.count && index == counters.items[owned];
        is_constant &= ir_op(body, index) == OP_CONSTANT;
    }
    return owned < counters.count && !is_constant;
}

// So only such kernels are compiled anew for a larger array. Once an argument is heeded, its key
// has its class, even in a report, which has no arguments.
static void heed_size(Variant *variant, uint32_t parameter) {
    aj_kernel *kernel = variant->owner;
    if (!kernel->heeds_size[parameter]) {
        kernel->heeds_size[parameter] = true;
        key_size(kernel, parameter);
        variant->keys[parameter].size_class = kernel->keys[parameter].size_class;
    }
    variant->kernel->arrays.items[variant->bindings[parameter].index].size_class =
        variant->keys[parameter].size_class;
}

static void heed_sizes(Variant *variant) {
    for (uint32_t i = 0; i < variant->tasks.count; i++) {
        const Function *body = variant->tasks.items[i].body;
        bool is_plain = !ir_has_tiles(body);
        for (Value value = 1; is_plain && value < body->values.count; value++)
            if (may_scatter(body, value))
                heed_size(variant, ir_array_accessed(body, value)->source);
    }
}

bool is_in_frame(const Kernel *kernel, uint32_t array) {
    return kernel->arrays.items[kernel_primal_array(kernel, array)].role == ARRAY_SHARED;
}

static void lay_out_frame(Variant *variant) {
    const Kernel *kernel = variant->kernel;
    variant->frame_offsets = NEW_ARRAY(&variant->arena, size_t, kernel->arrays.count);
    for (uint32_t i = 0; i < kernel->arrays.count; i++) {
        const Array *array = &kernel->arrays.items[i];
        if (!is_in_frame(kernel, i))
            continue;
        variant->frame_offsets[i] = variant->frame_size;
        variant->frame_size += ((size_t)array->extents[0] * type_size(array->type) + 15) / 16 * 16;
    }
}

Variant *variant_declare(aj_kernel *kernel, Variant **made) {
    Environment *environment = &kernel->module->context->environment;
    const Signature *signature = kernel->signature;
    uint32_t count = signature->parameters.count;
    Variant *variant = heap_allocate(environment, sizeof(Variant));
    if (!variant)
        unwind(environment);
    *variant = (Variant){.arena.environment = environment, .owner = kernel};
    *made = variant;

    Arena *arena = &variant->arena;
    variant->keys = arena_copy(arena, kernel->keys, count * sizeof(ArgumentKey));
    variant->bindings = NEW_ARRAY(arena, Binding, count);
    variant->written = NEW_ARRAY(arena, bool, count);
    variant->kernel = kernel_create(arena, signature->name);
    declare_parameters(variant);
    return variant;
}

void variant_finish(Variant *variant, const bool *written) {
    Environment *environment = variant->arena.environment;
    const Signature *signature = variant->owner->signature;
    lay_out_frame(variant);
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        const Parameter *parameter = &signature->parameters.items[i];
        variant->written[i] =
            variant->keys[i].binding == BINDING_ARRAY && written[variant->bindings[i].index];
        if (variant->written[i] && variant->keys[i].hides_derivative)
            fail(environment, AJ_ERROR_GRADIENT, parameter->location,
                 "'%s' has a derivative, which a store of plain integers would leave behind; "
                 "annotate it with aj.types.formatted",
                 parameter->description.name);
        if (variant->written[i] && variant->keys[i].overlaps_itself)
            fail(environment, AJ_ERROR_ARGUMENT, parameter->location,
                 "'%s' is written, but its strides reach one element twice",
                 parameter->description.name);
    }
}

void variant_create(Pipeline *pipeline, aj_kernel *kernel, Variant **made) {
    if (loaded_of(kernel))
        fail(pipeline->scratch->environment, AJ_ERROR_USAGE, NULL,
             "%s() was loaded from '%s', and has no source to compile", kernel->signature->name,
             loaded_of(kernel)->prebuilt.name);
    Variant *variant = variant_declare(kernel, made);
    bool *written = NEW_ARRAY(pipeline->scratch, bool, variant->kernel->arrays.count);
    variant->tasks =
        compile_tasks(pipeline, variant->kernel, kernel->signature, variant->bindings, written);
    if (pipeline->target->heeds_alignment)
        heed_alignment(variant);
    if (pipeline->target->heeds_size)
        heed_sizes(variant);
    variant_finish(variant, written);
}

void variant_destroy(Variant *variant) {
    if (!variant)
        return;
    Device *device = variant->owner->module->context->device;
    for (int purpose = 0; purpose < PURPOSE_COUNT; purpose++)
        if (variant->executables[purpose].program && !loaded_of(variant->owner))
            device->kind->discard(device, variant->executables[purpose].program);
    free(variant->idle_call);
    storage_release(variant->idle_frame);
    storage_release(variant->frame_history);
    arena_release(&variant->arena);
    free(variant);
}

typedef struct Creation {
    aj_kernel *kernel;
    Variant *variant;
} Creation;

static void create(void *data) {
    Creation *creation = data;
    if (loaded_of(creation->kernel)) {
        read_variant(creation->kernel, &creation->variant);
        return;
    }
    Pipeline pipeline = pipeline_for(creation->kernel->module->context);
    variant_create(&pipeline, creation->kernel, &creation->variant);
}

Variant *find_variant(aj_kernel *kernel) {
    size_t size = kernel->signature->parameters.count * sizeof(ArgumentKey);
    Variant **link = &kernel->variants;
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): keys are zeroed, padding and all.
    while (*link && memcmp((*link)->keys, kernel->keys, size) != 0)
        link = &(*link)->next;
    Creation creation = {kernel, *link};
    Environment *environment = &kernel->module->context->environment;
    if (*link) {
        *link = (*link)->next;
    } else if (guard(environment, create, &creation) != AJ_OK) {
        variant_destroy(creation.variant);
        unwind(environment);
    }
    creation.variant->next = kernel->variants;
    kernel->variants = creation.variant;
    return creation.variant;
}

Footprint *variant_footprint(Variant *variant, uint32_t task) {
    if (!variant->footprints)
        variant->footprints = NEW_ARRAY(&variant->arena, Footprint *, variant->tasks.count);
    if (!variant->footprints[task]) {
        Arena *scratch = &variant->owner->module->context->scratch;
        Task copy = variant->tasks.items[task];
        copy.shape = function_copy(scratch, copy.shape);
        copy.body = function_copy(scratch, copy.body);
        variant->footprints[task] = footprint_create(&variant->arena, &copy, NULL);
    }
    return variant->footprints[task];
}
