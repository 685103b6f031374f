// Specialises a kernel for the keys of its arguments, and compiles what a launch asks for.

#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "compile/tactics.h"
#include "ir/rewrite.h"
#include "ir/tile.h"
#include "runtime/loader/loader.h"

// Records that a measured stream has room for before anything is known of it.
enum { FIRST_CAPACITY = 64 };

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

static void add_once(Arena *arena, ArrayList *list, uint32_t array) {
    for (uint32_t i = 0; i < list->count; i++)
        if (list->items[i] == array)
            return;
    PUSH(arena, list, array);
}

static void list_arrays(Arena *arena, Step *first, const Function *function) {
    for (Value value = 1; value < function->values.count; value++) {
        Op op = ir_op(function, value);
        Value memory = op_is(op, READS | WRITES) ? ir_operand(function, value, 0) : NO_VALUE;
        const Array *array = ir_array_of(function, memory);
        if (array && array->role == ARRAY_TANGENT)
            array = &function->kernel->arrays.items[array->source];
        if (!array || (array->role != ARRAY_ARGUMENT && array->role != ARRAY_SHARED))
            continue;
        add_once(arena, &first->uses, ir_at(function, memory)->index);
        if (op_is(op, WRITES))
            add_once(arena, &first->writes, ir_at(function, memory)->index);
    }
}

static Step prepare_step(Arena *arena, const Task *task, uint32_t index) {
    Step step = {.task = task,
                 .index = index,
                 .shape = interpreter_create(arena, task->shape),
                 .inputs = NEW_ARRAY(arena, Bits, task->inputs.count),
                 .buffers = NEW_ARRAY(arena, Buffer, task->buffers.count),
                 .status = NEW_ARRAY(arena, uint32_t, task->status.size),
                 .capacity = NEW_ARRAY(arena, uint32_t, task->streams.count),
                 .reserved = NEW_ARRAY(arena, uint32_t, task->streams.count),
                 .prints = task_prints(task)};
    for (uint32_t i = 0; i < task->streams.count; i++)
        step.capacity[i] = FIRST_CAPACITY;
    for (Value value = 1; value < task->shape->values.count; value++) {
        const Array *shared = ir_array_of(task->shape, value);
        if (shared)
            step.shape.bases[value] =
                arena_allocate(arena, (size_t)shared->extents[0], type_size(shared->type));
    }

    return step;
}

void place_steps(Arena *arena, Executable *executable) {
    executable->steps = NEW_ARRAY(arena, Step, executable->step_count);
    executable->drawing = NULL;
    for (uint32_t i = 0; i < executable->tasks.count; i++) {
        const Task *task = &executable->tasks.items[i];
        Step *first = &executable->steps[task->place];
        Step *step = first;
        for (; step->task; step = step->next)
            if (!step->next)
                step->next = NEW(arena, Step);
        *step = prepare_step(arena, task, i);
        step->executable = executable;
        list_arrays(arena, first, task->body);
        list_arrays(arena, first, task->shape);
        if (!executable->drawing && task_draws(task))
            executable->drawing = task;
    }
}

// A write through one view must reach, on the way back, the gradient of every view of that cell.
static void require_matching_gradients(const Variant *variant) {
    const Signature *signature = variant->owner->signature;
    for (uint32_t i = 0; i < signature->parameters.count; i++)
        if (variant->keys[i].differs[GRADIENT_LAYER] && variant->written[i])
            fail(variant->arena.environment, AJ_ERROR_GRADIENT,
                 signature->parameters.items[i].location,
                 "'%s' is written and overlaps another argument, but their gradients do not "
                 "overlap alike; make both views of one array that has its gradient",
                 signature->parameters.items[i].description.name);
}

static void require_tangents(const Variant *variant, Purpose purpose) {
    const Signature *signature = variant->owner->signature;
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        const ArgumentKey *key = &variant->keys[i];
        const Parameter *parameter = &signature->parameters.items[i];
        bool second_order = purpose != FORWARD && key->has[GRADIENT_LAYER];
        if (!variant->written[i])
            continue;
        if (key->differs[TANGENT_LAYER] || (second_order && key->differs[GRADIENT_TANGENT_LAYER]))
            fail(variant->arena.environment, AJ_ERROR_GRADIENT, parameter->location,
                 "'%s' is written and overlaps another argument, but their duals do not overlap "
                 "alike; make both views of one array that has its dual",
                 parameter->description.name);
        if (second_order && !key->has[GRADIENT_TANGENT_LAYER])
            fail(variant->arena.environment, AJ_ERROR_GRADIENT, parameter->location,
                 "'%s' is written and has a gradient, so second derivatives flow through it; in "
                 "forward mode it needs a dual too",
                 parameter->description.name);
    }
}

// A report shows a decline, rather than failing on it.
static Tasks lower_as_required(Pipeline *pipeline, const Tasks *tasks) {
    if (!pipeline->required_tactic)
        return lower_tasks(pipeline, tasks);
    Target target = *pipeline->target;
    target.tactic = pipeline->required_tactic;
    Notes notes = {.arena = pipeline->scratch};
    Pipeline requiring = *pipeline;
    requiring.target = &target;
    requiring.notes = pipeline->notes ? pipeline->notes : &notes;
    Tasks lowered = lower_tasks(&requiring, tasks);
    require_tactic(pipeline->scratch, &notes, target.tactic);
    return lowered;
}

Executable *variant_lower(Variant *variant, Purpose purpose, Pipeline *pipeline) {
    Arena *arena = &variant->arena;
    Executable *executable = &variant->executables[purpose];
    Tasks tasks = variant->tasks;
    if (purpose != FORWARD)
        require_matching_gradients(variant);
    if (purpose == BARE_GRADIENT) {
        tasks = compile_bare_gradient(pipeline, &tasks, &variant->hazards);
    } else if (purpose != FORWARD) {
        executable->footprints = NEW_ARRAY(arena, Footprint *, tasks.count);
        tasks =
            compile_gradient(pipeline, &tasks, purpose == SEVERED_GRADIENT, executable->footprints);
    }
    if (variant->kernel->carries_tangents) {
        require_tangents(variant, purpose);
        tasks = compile_tangents(pipeline, &tasks, purpose != FORWARD);
    }
    Tasks working = {0};
    for (uint32_t i = 0; i < tasks.count; i++)
        if (tasks.items[i].body->body.body.count)
            PUSH(pipeline->scratch, &working, tasks.items[i]);
    executable->tasks = lower_as_required(pipeline, &working);
    executable->step_count = tasks.count ? LAST(tasks).place + 1 : 0;
    place_steps(arena, executable);
    return executable;
}

static void build(Variant *variant, Purpose purpose, Pipeline *pipeline) {
    Device *device = variant->owner->module->context->device;
    Executable *executable = variant_lower(variant, purpose, pipeline);
    bool lists = pipeline->after && !strcmp(pipeline->after, "codegen");
    device->cache->outcome =
        (Note){.choice = "off", .reason = "the device keeps nothing there for this kernel"};
    if (executable->tasks.count)
        require(device->environment,
                device->kind->compile(device, &executable->tasks, pipeline->notes,
                                      lists ? pipeline->listing : NULL, &executable->program));
    executable->cache = device->cache->outcome;
    executable->ready = true;
}

Executable *variant_executable(Variant *variant, Purpose purpose, Pipeline *pipeline) {
    if (!variant->executables[purpose].ready && loaded_of(variant->owner)) {
        read_pass(variant, purpose);
    } else if (!variant->executables[purpose].ready) {
        Pipeline usual = pipeline_for(variant->owner->module->context);
        build(variant, purpose, pipeline ? pipeline : &usual);
    }
    return &variant->executables[purpose];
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
