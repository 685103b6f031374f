// The CPU device: tasks become vector code through LLVM, and run on a pool of threads.
//
// A task has up to three variants, since which iterations should run together, and how many,
// depends on its trips. The likely one is compiled with the program, and each other by the first
// launch that needs it.
//
// Opening the device starts no thread and does not look for libLLVM. That waits for the first
// compilation, and if there is none the device becomes the interpreter then.

#include <stdio.h>
#include <stdlib.h>

#include "base/os.h"
#include "device/cpu/code.h"
#include "device/cpu/machine.h"
#include "device/cpu/schedule.h"
#include "device/host_memory.h"

#define INSTALL_ADVICE "install the package libllvm15, or a later one"

typedef struct Cpu {
    Device device;
    Machine machine;
    Compiler compiler;
    Scheduler scheduler;
} Cpu;

enum {
    FULL,     // in all the task's lanes
    UNPAIRED, // in half of them
    FLAT,
    VARIANTS,
};

enum { LEAST_WORTH_UNPAIRING = 1 << 12 }; // iterations without loops

typedef struct TaskCode {
    Variant variants[VARIANTS];
    Code late_code[VARIANTS]; // of those that a launch compiled
    bool has_loops;
} TaskCode;

struct Program {
    const Task *tasks;
    uint32_t count;
    Code code;
    TaskCode task_code[];
};

// ---- Opening

// `version` is libLLVM's, or zero while that is not known.
static void describe(char *text, size_t size, const Machine *machine, uint64_t version,
                     uint32_t threads) {
    char llvm[24] = "";
    if (version)
        snprintf(llvm, sizeof llvm, ", LLVM %u", (unsigned)version);
    snprintf(text, size, "%s, %s, %u thread%s%s", machine->name, machine->set->title, threads,
             threads == 1 ? "" : "s", llvm);
}

static void describe_cpu(Cpu *cpu) {
    describe(cpu->device.description, sizeof(cpu->device.description), &cpu->machine,
             cpu->compiler.identity.version, cpu->device.workers);
}

static void describe_fallback(char *text, size_t size, const char *reason) {
    snprintf(text, size, "the interpreter, which is slow: %s; " INSTALL_ADVICE, reason);
}

static void cpu_list(Arena *arena, DeviceList *list) {
    enum { SIZE = sizeof(((Device *)NULL)->description) };
    char *description = NEW_ARRAY(arena, char, SIZE);
    Machine machine = describe_machine();
    const char *reason = NULL;
    const Llvm *llvm = machine.set ? llvm_open(&reason) : NULL;
    if (!machine.set)
        snprintf(description, SIZE, "%s", machine.problem);
    else if (!llvm)
        describe_fallback(description, SIZE, reason);
    else
        describe(description, SIZE, &machine, llvm->version, os_core_count());
    PUSH(arena, list, (aj_device_info){"cpu", description, .available = machine.set != NULL});
}

static void cpu_close(Device *device) {
    Cpu *cpu = (Cpu *)device;
    scheduler_stop(&cpu->scheduler);
    compiler_release(&cpu->compiler);
    free(cpu);
}

static aj_status cpu_open(Environment *environment, DeviceOptions options, Device **device) {
    if (options.index > 0)
        return report(environment, AJ_ERROR_DEVICE, NULL,
                      "there is no device 'cpu:%d': all cores together are 'cpu'", options.index);
    Machine machine = describe_machine();
    if (!machine.set)
        return report(environment, AJ_ERROR_DEVICE, NULL, "%s", machine.problem);
    Cpu *cpu = heap_allocate(environment, sizeof(Cpu));
    if (!cpu)
        return AJ_ERROR_MEMORY;
    uint32_t threads = options.threads ? options.threads : os_core_count();
    cpu->machine = machine;
    cpu->compiler.set = machine.set;
    cpu->device = (Device){.kind = &cpu_device,
                           .environment = environment,
                           .name = "cpu",
                           .target = cpu_target(machine.set),
                           .workers = threads};
    cpu->device.target.is_one_thread = options.threads == 1;
    host_describe_memory(&cpu->device);
    describe_cpu(cpu);
    aj_status status = scheduler_start(&cpu->scheduler, environment, threads);
    if (status == AJ_OK)
        *device = &cpu->device;
    else
        cpu_close(&cpu->device);
    return status;
}

// Both keep memory alike, so arrays that exist already stay as they are.
static void become_interpreter(Cpu *cpu, const char *reason) {
    Device *device = &cpu->device, *interpreter = NULL;
    Environment *environment = device->environment;
    require(environment, interp_device.open(environment, (DeviceOptions){0}, &interpreter));
    scheduler_stop(&cpu->scheduler);
    device->kind = interpreter->kind;
    device->target = interpreter->target;
    device->workers = interpreter->workers;
    interp_device.close(interpreter);
    describe_fallback(device->description, sizeof(device->description), reason);
    warn(environment, NULL, "the device 'cpu' is %s", device->description);
}

static void cpu_settle(Device *device, Arena *arena) {
    Cpu *cpu = (Cpu *)device;
    const char *reason = compiler_find_llvm(&cpu->compiler, device->cache, arena);
    if (reason)
        become_interpreter(cpu, reason);
    else
        describe_cpu(cpu);
}

// ---- Compiling

// Pairs lose if they leave lanes idle, or threads.
static uint32_t choose_variant(const Cpu *cpu, const Program *program, uint32_t index,
                               const uint64_t *trips) {
    const InstructionSet *set = cpu->machine.set;
    const Task *task = &program->tasks[index];
    uint32_t axes = task->body->body.arguments.count, threads = cpu->device.workers;
    if (axes && choose_layout(set, task, trips[axes - 1]) == LAYOUT_FLAT)
        return FLAT;
    if (task->lanes <= set->lanes)
        return FULL;
    double count = 1;
    for (uint32_t axis = 0; axis < axes; axis++)
        count *= (double)trips[axis];
    bool wastes_lanes = !fills_pairs(trips[axes - 1], set->lanes);
    if (!program->task_code[index].has_loops)
        return wastes_lanes && count >= LEAST_WORTH_UNPAIRING ? UNPAIRED : FULL;
    return wastes_lanes || (threads > 1 && count < 4.0 * threads * task->lanes) ? UNPAIRED : FULL;
}

static uint32_t likely_variant(const Cpu *cpu, const Program *program, uint32_t index) {
    uint64_t trips[AJ_MAX_RANK] = {0};
    for (uint32_t axis = 0; axis < program->tasks[index].body->body.arguments.count; axis++)
        trips[axis] = task_likely_trips(&program->tasks[index], axis);
    return choose_variant(cpu, program, index, trips);
}

// One module's worth of work: every task in its likely variant, or what one launch needs.
typedef struct Build {
    Cpu *cpu;
    Program *program;
    const Launch *launch; // or NULL
    uint32_t variant;     // for that launch
    Notes *notes;
    Text *listing;
    Code *code;
    Arena arena;
} Build;

static void build_module(void *data) {
    Build *build = data;
    Arena *arena = &build->arena;
    Cpu *cpu = build->cpu;
    const InstructionSet *set = cpu->machine.set;
    uint32_t first = build->launch ? build->launch->task : 0;
    uint32_t count = build->launch ? 1 : build->program->count;
    SimdTask *tasks = NEW_ARRAY(arena, SimdTask, count);
    const char **names = NEW_ARRAY(arena, const char *, count);
    uint32_t *chosen = NEW_ARRAY(arena, uint32_t, count);
    for (uint32_t i = 0; i < count; i++) {
        const Task *task = &build->program->tasks[first + i];
        names[i] = arena_format(arena, "task.%u", i);
        chosen[i] = build->launch ? build->variant : likely_variant(cpu, build->program, i);
        tasks[i] =
            (SimdTask){.task = task,
                       .layout = choose_layout(set, task, chosen[i] == FLAT ? 1 : UINT64_MAX),
                       .lanes = chosen[i] == FULL ? task->lanes : set->lanes,
                       .name = names[i]};
    }
    double start = os_seconds();
    Text text = write_simd_module(arena, set, tasks, count, build->notes);
    notes_time(build->notes, "llvm text", start);
    if (build->listing)
        text_append(build->listing, text.data, text.length);

    code_load(&cpu->compiler, cpu->device.cache, &text, names, count, build->notes, build->code);
    describe_cpu(cpu);
    for (uint32_t i = 0; i < count; i++)
        build->program->task_code[first + i].variants[chosen[i]] =
            (Variant){.function = code_function(*build->code, i),
                      .layout = tasks[i].layout,
                      .lanes = tasks[i].lanes,
                      .needs = tasks[i].needs,
                      .pace = first_pace(tasks[i].needs)};
}

static aj_status run_build(Build build) {
    build.arena = (Arena){.environment = build.cpu->device.environment};
    aj_status status = guard(build.arena.environment, build_module, &build);
    arena_release(&build.arena);
    return status;
}

static void cpu_discard(Device *device, Program *program) {
    (void)device;
    if (!program)
        return;
    for (uint32_t i = 0; i < program->count; i++)
        for (uint32_t k = 0; k < VARIANTS; k++)
            code_release(program->task_code[i].late_code[k]);
    code_release(program->code);
    free(program);
}

static aj_status cpu_compile(Device *device, const Tasks *tasks, Notes *notes, Text *listing,
                             Program **program) {
    Program *made =
        heap_allocate(device->environment, sizeof(Program) + tasks->count * sizeof(TaskCode));
    if (!made)
        return AJ_ERROR_MEMORY;
    made->tasks = tasks->items;
    made->count = tasks->count;
    for (uint32_t i = 0; i < tasks->count; i++)
        made->task_code[i].has_loops = ir_contains(tasks->items[i].body, OP_LOOP);
    Build build = {.cpu = (Cpu *)device,
                   .program = made,
                   .notes = notes,
                   .listing = listing,
                   .code = &made->code};
    aj_status status = tasks->count > 0 ? run_build(build) : AJ_OK;
    if (status == AJ_OK)
        *program = made;
    else
        cpu_discard(device, made);
    return status;
}

// ---- Launching

// `seconds` may be NULL. It leaves out the compiling of a variant.
static aj_status cpu_time_launch(Device *device, Program *program, const Launch *launch,
                                 double *seconds) {
    Cpu *cpu = (Cpu *)device;
    const Task *task = &program->tasks[launch->task];
    TaskCode *code = &program->task_code[launch->task];
    uint32_t chosen = choose_variant(cpu, program, launch->task, launch->trips);
    Variant *variant = &code->variants[chosen];
    if (!variant->function) {
        aj_status status = run_build((Build){.cpu = cpu,
                                             .program = program,
                                             .launch = launch,
                                             .variant = chosen,
                                             .code = &code->late_code[chosen]});
        if (status != AJ_OK)
            return status;
    }
    double start = seconds ? os_seconds() : 0;
    aj_status status = schedule_launch(&cpu->scheduler, task, variant, launch);
    if (seconds)
        *seconds = os_seconds() - start;
    return status;
}

static aj_status cpu_launch(Device *device, Program *program, const Launch *launch) {
    return cpu_time_launch(device, program, launch, NULL);
}

static aj_status cpu_copy_rows(Device *device, Buffer target, Buffer source, const Rows *rows) {
    schedule_copy(&((Cpu *)device)->scheduler, target, source, rows);
    return AJ_OK;
}

static aj_status cpu_zero(Device *device, Buffer target, size_t size) {
    return cpu_copy_rows(device, target, (Buffer){0}, &(Rows){.size = size, .count = 1});
}

const DeviceKind cpu_device = {
    .name = "cpu",
    .list = cpu_list,
    .open = cpu_open,
    .close = cpu_close,
    HOST_MEMORY_ENTRIES,
    .copy_rows = cpu_copy_rows,
    .zero = cpu_zero,
    .settle = cpu_settle,
    .compile = cpu_compile,
    .discard = cpu_discard,
    .launch = cpu_launch,
    .time_launch = cpu_time_launch,
};
