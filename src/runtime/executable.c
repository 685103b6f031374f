// Lowers and compiles a variant for one purpose, and makes the steps that launch its tasks.

#include <string.h>

#include "compile/tactics.h"
#include "runtime/loader/loader.h"

// Records that a measured stream has room for before anything is known of it.
enum { FIRST_CAPACITY = 64 };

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
