// The module, and the frame of each entry point in it.
//
// An invocation runs the pack that has its index, if there is one, and then likewise a single
// iteration from among those after the packs. If the entry keeps totals or copies, the invocation
// goes on through both by strides of the whole grid, so that a workgroup has many iterations to its
// atomic. In a task that cooperates, a workgroup runs one worker.

#include <inttypes.h>
#include <stdio.h>

#include "codegen/spirv/shader.h"

// ---- Iterations

typedef void Step(Shader *shader, Id index);

static void run_pack(Shader *shader, Id index) {
    Id length = shader_u32(shader, shader->entry->pack);
    shader_find_iteration(shader, shader_binary(shader, OP_MUL, AJ_U32, index, length));
    shader_write_pack(shader);
}

static void run_iteration(Shader *shader, Id index) {
    shader_find_iteration(shader, index);
    shader_write_region(shader, &shader->function->body);
}

// Runs what has this place in the order of the dispatch, unless that is past `end`.
static void take_place(Shader *shader, Step *step, Id place, Id first, Id end, Id places) {
    Id turn = shader->grid.turn;
    if (turn)
        place = shader_binary(shader, OP_ADD, AJ_U32,
                              shader_binary(shader, OP_XOR, AJ_U32, place, turn),
                              shader_binary(shader, OP_AND, AJ_U32, places, turn));
    Selection has_work = shader_begin_if(shader, shader_binary(shader, OP_LT, AJ_U32, place, end));
    step(shader, first ? shader_binary(shader, OP_ADD, AJ_U32, first, place) : place);
    shader_end_if(shader, &has_work);
}

// Shares out `count` steps from number `first`, which may be no id. With a stride, an invocation
// takes many.
static void write_sweep(Shader *shader, Step *step, Id first, Id count, Id stride) {
    Id places = count;
    if (shader->grid.turn) {
        uint32_t spare = shader->task->lanes - 1;
        places = shader_binary(shader, OP_ADD, AJ_U32, count, shader_u32(shader, spare));
        places = shader_binary(shader, OP_AND, AJ_U32, places, shader_u32(shader, ~spare));
    }
    if (!stride) {
        take_place(shader, step, shader->grid.invocation, first, count, places);
        return;
    }
    Repetition loop = shader_begin_loop(shader);
    Carried place = shader_carry(shader, &loop, AJ_U32, shader->grid.invocation);
    shader_while(shader, &loop, shader_binary(shader, OP_LT, AJ_U32, place.id, places));
    take_place(shader, step, place.id, first, count, places);
    shader_update(shader, place, shader_binary(shader, OP_ADD, AJ_U32, place.id, stride));
    shader_end_loop(shader, &loop);
}

// The other counters follow from the workgroup alone, so a driver can see that its lanes agree.
static void write_worker(Shader *shader) {
    const Grid *grid = &shader->grid;
    Id first = shader_binary(shader, OP_MUL, AJ_U32, grid->workgroup,
                             shader_u32(shader, shader->task->lanes));
    Id has_work = shader_binary(shader, OP_LT, AJ_U32, first, grid->count);
    if (shader->task->lanes == 1)
        has_work =
            shader_binary(shader, OP_AND, AJ_U1, has_work,
                          shader_binary(shader, OP_EQ, AJ_U32, grid->lane, shader_u32(shader, 0)));
    Selection working = shader_begin_if(shader, has_work);
    shader_find_iteration(shader, first);
    Value lane = LAST(shader->function->body.arguments);
    shader->ids[lane] = shader_cast(shader, ir_type(shader->function, lane), AJ_U32, grid->lane);
    shader_write_region(shader, &shader->function->body);
    shader_end_if(shader, &working);
}

static void write_iterations(Shader *shader) {
    const Grid *grid = &shader->grid;
    Id first = 0;
    Id count = grid->count;
    Id stride = 0;
    if (shader->entry->strides) {
        Id workgroups = shader_built_in(shader, SpvBuiltInNumWorkgroups);
        stride = shader_binary(shader, OP_MUL, AJ_U32, workgroups,
                               shader_u32(shader, shader->task->lanes));
    }
    Pen pen = shader_pen(shader);
    if (shader->combining.exchanges)
        shader_find_warp(shader);
    pen_start_copies(&pen);
    shader_start_totals(shader);
    if (shader->packs) {
        write_sweep(shader, run_pack, 0, grid->packs, stride);
        Id length = shader_u32(shader, shader->entry->pack);
        first = shader_binary(shader, OP_MUL, AJ_U32, grid->packs, length);
        count = shader_binary(shader, OP_SUB, AJ_U32, count, first);
    }
    write_sweep(shader, run_iteration, first, count, stride);
    pen_flush_copies(&pen);
    shader_flush_totals(shader);
}

// ---- Entry points

// Without these a driver may assume that there is no NaN, infinity or negative zero, may flush
// subnormals, and may round towards zero.
static void request_float_controls(const Shader *shader, Id entry) {
    static const struct {
        Feature feature;
        Type type;
        SpvExecutionMode mode;
    } controls[] = {
        {FEATURE_F32_SPECIAL_VALUES, AJ_F32, SpvExecutionModeSignedZeroInfNanPreserve},
        {FEATURE_F64_SPECIAL_VALUES, AJ_F64, SpvExecutionModeSignedZeroInfNanPreserve},
        {FEATURE_F32_SUBNORMALS, AJ_F32, SpvExecutionModeDenormPreserve},
        {FEATURE_F64_SUBNORMALS, AJ_F64, SpvExecutionModeDenormPreserve},
        {FEATURE_F32_ROUND_TO_EVEN, AJ_F32, SpvExecutionModeRoundingModeRTE},
        {FEATURE_F64_ROUND_TO_EVEN, AJ_F64, SpvExecutionModeRoundingModeRTE},
    };
    SpirvModule *module = shader->module;
    for (size_t i = 0; i < COUNT_OF(controls); i++) {
        if (!type_in(controls[i].type, shader->types) ||
            !spirv_has(module->device, controls[i].feature))
            continue;
        spirv_need(module, controls[i].feature);
        spirv_emit(module, &module->modes, SpvOpExecutionMode,
                   WORDS(entry, controls[i].mode, type_width(controls[i].type)));
    }
}

static void declare_entry_point(const Shader *shader, Id id, const char *name) {
    SpirvModule *module = shader->module;
    Words operands = {0};
    spirv_append(module, &operands, WORDS(SpvExecutionModelGLCompute, id));
    spirv_append_string(module, &operands, name);
    spirv_append(module, &operands, shader->interface);
    spirv_emit(module, &module->entry_points, SpvOpEntryPoint, operands);
    // Addresses can seem to differ between lanes only if there are two. The second has no work.
    uint32_t lanes = MAX(shader->task->lanes, module->device->unmasked_loads ? 2 : 1);
    spirv_emit(module, &module->modes, SpvOpExecutionMode,
               WORDS(id, SpvExecutionModeLocalSize, lanes, 1, 1));
    request_float_controls(shader, id);
}

static void define_function(const Shader *shader, Id id, Id first_block) {
    SpirvModule *module = shader->module;
    Words *section = &module->functions;
    Id void_type = spirv_shared_type(module, SpvOpTypeVoid, NO_WORDS);
    Id signature = spirv_shared_type(module, SpvOpTypeFunction, WORDS(void_type));
    spirv_emit(module, section, SpvOpFunction,
               WORDS(void_type, id, SpvFunctionControlMaskNone, signature));
    spirv_emit(module, section, SpvOpLabel, WORDS(first_block));
    spirv_append(module, section, shader->variables);
    spirv_append(module, section, shader->code);
    spirv_emit(module, section, SpvOpReturn, NO_WORDS);
    spirv_emit(module, section, SpvOpFunctionEnd, NO_WORDS);
}

static void write_task(SpirvModule *module, const Task *task, Notes *notes, Arena *lasting,
                       EntryPoint *entry) {
    const Function *function = task->body;
    module->location = task->location;
    if (function->body.arguments.count > AJ_MAX_RANK)
        fail(module->arena->environment, AJ_ERROR_DEVICE, task->location,
             "a parallel loop on Vulkan has at most %d axes", AJ_MAX_RANK);

    Id id = spirv_new_id(module);
    Id first_block = spirv_new_id(module);
    Shader shader = {.module = module,
                     .notes = notes,
                     .task = task,
                     .function = function,
                     .lasting = lasting,
                     .entry = entry,
                     .addresses = NEW_ARRAY(module->arena, Id, entry->windows),
                     .buffers =
                         arena_allocate(module->arena, entry->windows, sizeof(*shader.buffers)),
                     .uses = ir_count_uses(function),
                     .ids = NEW_ARRAY(module->arena, Id, function->values.count),
                     .uniform = NEW_ARRAY(module->arena, bool, function->values.count),
                     .block = first_block};
    shader_require_types(&shader);
    if (!shader_decline_plans(&shader)) {
        shader.survey = survey_task(module->arena, task);
        shader_plan_packs(&shader);
        shader_plan_writes(&shader);
        bool is_power_of_two = !(task->lanes & (task->lanes - 1));
        entry->alternates = module->device->alternates && is_power_of_two ? task->lanes : 0;
    }
    if (task->cooperates)
        shader_plan_workgroup(&shader);
    shader_choose_views(&shader);
    shader_read_arguments(&shader);
    (task->cooperates ? write_worker : write_iterations)(&shader);
    shader_write_notes(&shader);

    define_function(&shader, id, first_block);
    declare_entry_point(&shader, id, entry->name);
}

static void route_plainly(Arena *arena, const SpirvDevice *device, const Task *task,
                          EntryPoint *entry) {
    Route *routes = NEW_ARRAY(arena, Route, task->buffers.count);
    for (uint32_t i = 0; i < task->buffers.count; i++)
        routes[i].windows = 1;
    entry->windows = spirv_number_windows(task, routes, spirv_must_pool(device, task, routes));
    entry->routes = routes;
}

Spirv spirv_generate(Arena *scratch, Arena *lasting, const SpirvDevice *device, const Tasks *tasks,
                     Notes *notes) {
    SpirvModule module = spirv_start_module(scratch, device);
    EntryPoint *entries = NEW_ARRAY(lasting, EntryPoint, tasks->count);
    for (uint32_t i = 0; i < tasks->count; i++)
        spirv_choose_memory_model(&module, &tasks->items[i]);
    for (uint32_t i = 0; i < tasks->count; i++) {
        (void)snprintf(entries[i].name, sizeof(entries[i].name), "task%" PRIu32, i);
        route_plainly(lasting, device, &tasks->items[i], &entries[i]);
        write_task(&module, &tasks->items[i], notes, lasting, &entries[i]);
    }
    return (Spirv){.words = spirv_finish_module(&module), .entries = entries};
}

Spirv spirv_generate_routed(Arena *scratch, Arena *lasting, const SpirvDevice *device,
                            const Task *task, const Route *routes, uint32_t windows) {
    SpirvModule module = spirv_start_module(scratch, device);
    EntryPoint *entry = NEW(lasting, EntryPoint);
    *entry =
        (EntryPoint){.name = "task0",
                     .routes = arena_copy(lasting, routes, task->buffers.count * sizeof(Route)),
                     .windows = windows};
    spirv_choose_memory_model(&module, task);
    write_task(&module, task, NULL, lasting, entry);
    return (Spirv){.words = spirv_finish_module(&module), .entries = entry};
}
