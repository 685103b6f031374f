// The reference device: one iteration after another, through the interpreter.

#include <stdio.h>
#include <stdlib.h>

#include "device/host_memory.h"
#include "device/interp/interpret.h"
#include "ir/text.h"

static const char description[] = "the reference interpreter";

struct Program {
    Arena arena;
    const Tasks *tasks;
    Text *listing;
    Interpreter *interpreters; // for each task
};

static void list_interp(Arena *arena, DeviceList *list) {
    PUSH(arena, list, (aj_device_info){"interp", description, .available = true});
}

static aj_status open_interp(Environment *environment, DeviceOptions options, Device **opened) {
    if (options.index > 0)
        return report(environment, AJ_ERROR_DEVICE, NULL, "there is no device interp:%d",
                      options.index);
    Device *device = heap_allocate(environment, sizeof(Device));
    if (!device)
        return AJ_ERROR_MEMORY;
    *device = (Device){.kind = &interp_device, .environment = environment, .name = "interp"};
    (void)snprintf(device->description, sizeof device->description, "%s", description);
    device->target = (Target){.reference = true, .lanes = 1, .types = ALL_TYPES};
    device->workers = 1;
    host_describe_memory(device);
    *opened = device;
    return AJ_OK;
}

static void close_interp(Device *device) { free(device); }

static void prepare(void *data) {
    Program *program = data;
    program->interpreters = NEW_ARRAY(&program->arena, Interpreter, program->tasks->count);
    for (uint32_t i = 0; i < program->tasks->count; i++) {
        const Function *body = program->tasks->items[i].body;
        program->interpreters[i] = interpreter_create(&program->arena, body);
        if (program->listing)
            print_function(program->listing, body);
    }
}

static void discard(Device *device, Program *program) {
    (void)device;
    if (program)
        arena_release(&program->arena);
    free(program);
}

static aj_status compile(Device *device, const Tasks *tasks, Notes *notes, Text *listing,
                         Program **compiled) {
    (void)notes;
    Program *program = heap_allocate(device->environment, sizeof(Program));
    if (!program)
        return AJ_ERROR_MEMORY;
    *program = (Program){{.environment = device->environment}, tasks, listing, NULL};
    aj_status status = guard(device->environment, prepare, program);
    if (status == AJ_OK)
        *compiled = program;
    else
        discard(device, program);
    return status;
}

typedef struct Run {
    const Program *program;
    const Launch *launch;
} Run;

static void run_iterations(void *data) {
    const Program *program = ((Run *)data)->program;
    const Launch *launch = ((Run *)data)->launch;
    const Task *task = &program->tasks->items[launch->task];
    const Interpreter *interpreter = &program->interpreters[launch->task];
    for (uint32_t i = 0; i < task->inputs.count; i++)
        interpreter->values[task->inputs.items[i]] = launch->inputs[i];
    for (uint32_t i = 0; i < task->buffers.count; i++)
        interpreter->bases[task->buffers.items[i]] =
            launch->buffers[i].memory->host + launch->buffers[i].offset;

    Values counters = task->body->body.arguments;
    for (uint64_t done = 0; done < launch->count; done++) {
        uint64_t rest = launch->first + done;
        for (uint32_t axis = counters.count; axis-- > 0; rest /= launch->trips[axis])
            interpreter->values[counters.items[axis]] = rest % launch->trips[axis];
        interpret(interpreter);
    }
}

static aj_status launch_task(Device *device, Program *program, const Launch *launch) {
    return guard(device->environment, run_iterations, &(Run){program, launch});
}

const DeviceKind interp_device = {
    .name = "interp",
    .list = list_interp,
    .open = open_interp,
    .close = close_interp,
    .compile = compile,
    .discard = discard,
    .launch = launch_task,
    HOST_MEMORY_ENTRIES,
    .copy_rows = host_copy_rows,
    .zero = host_zero,
};
