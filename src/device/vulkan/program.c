// A program is usually one SPIR-V module, made into a pipeline for each task. A launch whose arrays
// need more windows than those pipelines have gets one of its own, which is kept for the next.

#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "device/vulkan/prebuilt.h"

// ---- Compiling

typedef struct Compilation {
    Gpu *gpu;
    Program *program;
    Tasks tasks;
    Notes *notes;
    Text *listing;
    const Windows *windows; // if the one task is compiled for their routes
    TaskPipeline *made;     // for each of the tasks
    Prebuilt *prebuilt;     // or NULL
    Arena scratch;
} Compilation;

static aj_status create_pipeline(Gpu *gpu, VkShaderModule module, TaskPipeline *pipeline) {
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module,
                  .pName = pipeline->entry->name},
        .layout = pipeline->layout.handle};
    uint32_t size = pipeline->entry->subgroup_size;
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo pinned = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = size};
    if (size)
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    // It is the device's usual size, which SPIR-V 1.5 gets even where it cannot be pinned.
    if (size && pipeline->task->lanes <= (uint64_t)size * gpu->physical.most_subgroups)
        info.stage.pNext = &pinned;
    VkResult result =
        gpu->CreateComputePipelines(gpu->handle, VK_NULL_HANDLE, 1, &info, NULL, &pipeline->handle);
    return vulkan_validated(gpu, vulkan_check(gpu, result, "compile a kernel"));
}

static aj_status create_pipelines(Gpu *gpu, Words words, TaskPipeline *pipelines, uint32_t count) {
    VkShaderModuleCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = words.count * sizeof(uint32_t),
                                     .pCode = words.items};
    VkShaderModule module = VK_NULL_HANDLE;
    VkResult result = gpu->CreateShaderModule(gpu->handle, &info, NULL, &module);
    // The layer is heard first, since a driver may crash on a module that is not valid.
    aj_status status = vulkan_validated(gpu, vulkan_check(gpu, result, "load a kernel"));
    for (uint32_t i = 0; i < count && status == AJ_OK; i++)
        status = create_pipeline(gpu, module, &pipelines[i]);
    if (result == VK_SUCCESS)
        gpu->DestroyShaderModule(gpu->handle, module, NULL);
    return status;
}

// The driver has returned whenever this unwinds, and the program owns all that was created.
static void load_module(Compilation *compilation, Spirv spirv, uint32_t first, uint32_t count) {
    Gpu *gpu = compilation->gpu;
    Program *program = compilation->program;
    Bytes bytes = {spirv.words.items, spirv.words.count * sizeof(uint32_t)};
    os_dump(&compilation->scratch, bytes, "spv", bytes);
    if (!compilation->made)
        compilation->made = NEW_ARRAY(&program->arena, TaskPipeline, compilation->tasks.count);
    TaskPipeline *made = compilation->made + first;
    for (uint32_t i = 0; i < count; i++) {
        TaskPipeline *pipeline = &made[i];
        *pipeline =
            (TaskPipeline){.task = &compilation->tasks.items[first + i],
                           .entry = &spirv.entries[i],
                           .arguments = NEW_ARRAY(&program->arena, char, spirv.entries[i].size),
                           .next = program->all};
        program->all = pipeline;
        vulkan_create_layout(gpu, &compilation->scratch, pipeline->entry, &pipeline->layout);
    }
    require(gpu->device.environment, create_pipelines(gpu, spirv.words, made, count));
    for (uint32_t i = 0; i < count; i++)
        made[i].is_ready = true;
}

// A driver that could cut the strides short never gets a GPU's code.
SpirvDevice vulkan_describe_spirv(const Physical *physical) {
    SpirvDevice device = physical->spirv;
    const char *as_gpu = os_variable("ADJOIN_VULKAN_AS_GPU");
    device.is_gpu =
        as_gpu ? strcmp(as_gpu, "0") != 0 && !physical->cuts_loops_short : physical->is_gpu;
    return device;
}

// Vulkan does not say whether its limit on workgroup memory is for an entry point or for a module.
// The validation layer takes it for a module.
static bool is_crowded(const SpirvDevice *device, Spirv spirv, uint32_t count) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes += spirv.entries[i].common_bytes;
    return count > 1 && bytes > device->common_bytes;
}

static void build_module(Compilation *compilation, uint32_t first, uint32_t count, Notes *notes) {
    Tasks tasks = {compilation->tasks.items + first, count, count};
    SpirvDevice device = vulkan_describe_spirv(&compilation->gpu->physical);
    double start = os_seconds();
    Spirv spirv =
        spirv_generate(&compilation->scratch, &compilation->program->arena, &device, &tasks, notes);
    notes_time(compilation->notes, "spirv", start);
    if (is_crowded(&device, spirv, count)) {
        for (uint32_t i = 0; i < count; i++)
            build_module(compilation, first + i, 1, NULL);
        return;
    }
    if (compilation->listing)
        spirv_print(compilation->listing, spirv.words);
    start = os_seconds();
    load_module(compilation, spirv, first, count);
    notes_time(compilation->notes, "driver", start);
}

// Vulkan checks a workgroup's size against every matrix in the module, whichever task uses it. So a
// task with matrices has a module to itself.
static void build_program(void *data) {
    Compilation *compilation = data;
    Tasks tasks = compilation->tasks;
    for (uint32_t first = 0, end = 1; first < tasks.count; end++) {
        if (end < tasks.count && !ir_contains(tasks.items[first].body, OP_MATRICES) &&
            !ir_contains(tasks.items[end].body, OP_MATRICES))
            continue;
        build_module(compilation, first, end - first, compilation->notes);
        first = end;
    }
}

static void warn_of_loops(Gpu *gpu, const Location *loop) {
    if (!gpu->physical.cuts_loops_short || gpu->has_warned_of_loops)
        return;
    gpu->has_warned_of_loops = true;
    warn(gpu->device.environment, loop,
         "this version of lavapipe may silently end a task's loops after 65,535 iterations "
         "in all; use Mesa 26 or later, or another device");
}

static aj_status make_program(Compilation compilation, void (*body)(void *), Program **compiled) {
    Gpu *gpu = compilation.gpu;
    const Tasks *tasks = &compilation.tasks;
    Environment *environment = gpu->device.environment;
    Program *program = heap_allocate(environment, sizeof(Program));
    if (!program)
        return AJ_ERROR_MEMORY;
    program->arena.environment = environment;
    program->tasks = tasks->items;
    program->prebuilt = compilation.prebuilt;
    compilation.program = program;
    compilation.scratch.environment = environment;
    // A module must have an entry point.
    aj_status status = tasks->count ? guard(environment, body, &compilation) : AJ_OK;
    arena_release(&compilation.scratch);
    if (status != AJ_OK) {
        vulkan_discard(gpu, program);
        return status;
    }
    for (uint32_t i = 0; i < tasks->count && gpu->physical.cuts_loops_short; i++)
        for (Value value = 1; value < tasks->items[i].body->values.count; value++)
            if (ir_op(tasks->items[i].body, value) == OP_LOOP)
                warn_of_loops(gpu, ir_at(tasks->items[i].body, value)->location);
    program->usual = compilation.made;
    *compiled = program;
    return AJ_OK;
}

aj_status vulkan_compile(Gpu *gpu, const Tasks *tasks, Notes *notes, Text *listing,
                         Program **compiled) {
    return make_program((Compilation){gpu, .tasks = *tasks, notes, listing}, build_program,
                        compiled);
}

static void load_prebuilt(void *data) {
    Compilation *compilation = data;
    Prebuilt *prebuilt = compilation->prebuilt;
    uint32_t count = (uint32_t)(prebuilt->code.size / sizeof(uint32_t));
    Spirv spirv = {{(uint32_t *)prebuilt->code.data, count, count},
                   (EntryPoint *)prebuilt->entries};
    bool has_loops = vulkan_admit(compilation->gpu, &compilation->scratch, prebuilt, spirv);
    load_module(compilation, spirv, 0, prebuilt->tasks.count);
    if (has_loops)
        warn_of_loops(compilation->gpu, NULL);
}

aj_status vulkan_load(Device *device, Prebuilt *prebuilt, Program **loaded) {
    Compilation compilation = {(Gpu *)device, .tasks = prebuilt->tasks, .prebuilt = prebuilt};
    return OWNED(device, make_program(compilation, load_prebuilt, loaded));
}

// ---- Pipelines for other routes

static bool has_routes(const TaskPipeline *pipeline, const Windows *windows) {
    size_t size = windows->routes.count * sizeof(Route);
    return !size || memcmp(pipeline->entry->routes, windows->routes.items, size) == 0;
}

static void build_routed(void *data) {
    Compilation *compilation = data;
    const Windows *windows = compilation->windows;
    SpirvDevice device = vulkan_describe_spirv(&compilation->gpu->physical);
    load_module(compilation,
                spirv_generate_routed(&compilation->scratch, &compilation->program->arena, &device,
                                      compilation->tasks.items, windows->routes.items,
                                      windows->count),
                0, 1);
}

static aj_status compile_routed(Gpu *gpu, Program *program, Task *task, const Windows *windows,
                                const TaskPipeline **made) {
    Environment *environment = gpu->device.environment;
    Compilation compilation = {
        gpu, program, {task, 1, 1}, .windows = windows, .scratch.environment = environment};
    aj_status status = guard(environment, build_routed, &compilation);
    arena_release(&compilation.scratch);
    *made = compilation.made;
    return status;
}

static aj_status try_on_shadow(Gpu *gpu, Task *task) {
    Program *trial = NULL;
    const TaskPipeline *made = NULL;
    aj_status status = vulkan_compile(gpu->shadow, &(Tasks){0}, NULL, NULL, &trial);
    if (status == AJ_OK)
        status = compile_routed(gpu->shadow, trial, task, &gpu->windows, &made);
    vulkan_discard(gpu->shadow, trial);
    return status;
}

const TaskPipeline *vulkan_find_pipeline(Gpu *gpu, Program *program, uint32_t task) {
    if (program->prebuilt)
        vulkan_check_windows(gpu, program->prebuilt, task);
    if (has_routes(&program->usual[task], &gpu->windows))
        return &program->usual[task];
    for (const TaskPipeline *other = program->all; other; other = other->next)
        if (other->is_ready && other->task == &program->tasks[task] &&
            has_routes(other, &gpu->windows))
            return other;
    Environment *environment = gpu->device.environment;
    const TaskPipeline *made = NULL;
    if (gpu->shadow)
        require(environment, try_on_shadow(gpu, &program->tasks[task]));
    require(environment, compile_routed(gpu, program, &program->tasks[task], &gpu->windows, &made));
    return made;
}

// ---- Discarding

void vulkan_discard(Gpu *gpu, Program *program) {
    if (!program)
        return;
    program->next_discarded = gpu->discarded;
    gpu->discarded = program;
    vulkan_trim_programs(gpu);
}

void vulkan_trim_programs(Gpu *gpu) {
    for (Program **link = &gpu->discarded; *link;) {
        Program *program = *link;
        if (program->last_batch > gpu->queue.completed) {
            link = &program->next_discarded;
            continue;
        }
        *link = program->next_discarded;
        for (const TaskPipeline *pipeline = program->all; pipeline; pipeline = pipeline->next) {
            gpu->DestroyPipeline(gpu->handle, pipeline->handle, NULL);
            vulkan_destroy_layout(gpu, &pipeline->layout);
        }
        arena_release(&program->arena);
        free(program);
    }
}
