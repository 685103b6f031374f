#define _POSIX_C_SOURCE 200809L // NOLINT(bugprone-reserved-identifier)

#include "device_harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "toolchain/code_object.h"

Device *open_device(Arena *arena, const DeviceKind *kind, uint32_t threads) {
    Device *device = NULL;
    DeviceOptions options = {.index = -1, .threads = threads};
    assert_ok(arena->environment, kind->open(arena->environment, options, &device));
    return device;
}

void put_variable(const char *name, const char *value) {
    assert_int_equal(setenv(name, value, 1), 0);
}

bool is_under_test(const char *kind) {
    const char *only = os_variable("ADJOIN_TEST_DEVICE");
    return !only || !strcmp(only, kind);
}

bool is_swept(const char *kind) { return os_variable("ADJOIN_TEST_DEVICE") && is_under_test(kind); }

static void choose_tool(const char *variable, const char *name) {
    char path[4096] = "";
    assert_true(readlink("/proc/self/exe", path, sizeof(path) - 64) > 0);
    (void)snprintf(strrchr(path, '/'), 64, "/../tools/lib%s.so", name);
    put_variable(variable, path);
}

bool choose_cuda_driver(bool needs_stand_in) {
    const char *choice = os_variable("ADJOIN_TEST_CUDA");
    bool is_real = !needs_stand_in && choice && !strcmp(choice, "gpu");
    choose_tool("ADJOIN_CUDA", is_real ? "cuda_keeper" : "cuda_stand_in");
    return is_real;
}

void choose_hip_stand_in(const char *chips) {
    if (!os_variable("ADJOIN_DUMP"))
        fail_msg("the stand-in for HIP needs ADJOIN_DUMP, which tests/run_c_tests.py sets");
    choose_tool("ADJOIN_HIP", "hip_stand_in");
    put_variable("ADJOIN_HIP_POOL", "off");
    if (chips)
        put_variable("ADJOIN_TEST_AMD_GPUS", chips);
}

bool can_compile_for(Arena *arena, const char *chip) {
    AmdgpuChip found;
    AmdgpuTools tools;
    assert_null(amdgpu_find_chip(arena, chip, &found));
    const char *lack = amdgpu_find_tools(arena, &found, &tools);
    if (lack)
        print_message("%s\n", lack);
    return !lack;
}

static Tally *tally_of(const char *variable) {
    OsFunction find = os_find_function(os_open_library(os_variable(variable)), "stand_in_tally");
    return find ? ((Tally * (*)(void)) find)() : NULL;
}

Tally *cuda_tally(void) { return tally_of("ADJOIN_CUDA"); }
Tally *hip_tally(void) { return tally_of("ADJOIN_HIP"); }

const char *extend_mask(Arena *arena, const char *mask) {
    const char *before = os_variable("ADJOIN_VULKAN_MASK");
    before = arena_format(arena, "%s", before ? before : "");
    put_variable("ADJOIN_VULKAN_MASK", arena_format(arena, "%s,%s", before, mask));
    return before;
}

Device *open_masked(Arena *arena, const char *mask) {
    const char *before = extend_mask(arena, mask);
    Device *device = open_device(arena, &vulkan_device, 0);
    put_variable("ADJOIN_VULKAN_MASK", before);
    return device;
}

const char *with_type(Arena *arena, const char *pattern, Type type) {
    Text text = {.arena = arena};
    for (const char *mark; (mark = strstr(pattern, "$T")); pattern = mark + 2)
        text_format(&text, "%.*s%s", (int)(mark - pattern), pattern, type_name(type));
    text_add(&text, pattern);
    return text_string(&text);
}

Type widest_integer(const Device *device) {
    return type_in(AJ_I64, device->target.types) ? AJ_I64 : AJ_I32;
}

static Bits input_value(const Function *function, Value input, const TaskRun *run) {
    const Instruction *leaf = ir_at(function, input);
    if (leaf->op == OP_SCALAR)
        return run->scalars[leaf->index];
    Type element = function->kernel->arrays.items[leaf->index].type;
    return leaf->op == OP_STRIDE ? 1 : run->arrays[leaf->index].size / type_size(element);
}

void run_function(Device *device, Function *function, const TaskRun *run) {
    const DeviceKind *kind = device->kind;
    const Environment *environment = device->environment;
    Arena *arena = function->arena;
    uint32_t axes = function->body.arguments.count;
    Task task = {.body = function, .lanes = axes ? device->target.lanes : 1};
    task.cooperates = run->cooperates;
    task.lanes = run->cooperates ? (uint32_t)run->trips[axes - 1] : task.lanes;
    task_list_inputs(&task);
    Tasks tasks = {&task, 1, 1};
    Program *program = NULL;
    assert_ok(environment, kind->compile(device, &tasks, run->notes, run->listing, &program));

    Bits *inputs = NEW_ARRAY(arena, Bits, task.inputs.count);
    for (uint32_t i = 0; i < task.inputs.count; i++)
        inputs[i] = input_value(function, task.inputs.items[i], run);
    Buffer *buffers = NEW_ARRAY(arena, Buffer, task.buffers.count);
    for (uint32_t i = 0; i < task.buffers.count; i++) {
        HostArray array = run->arrays[ir_at(function, task.buffers.items[i])->index];
        assert_ok(environment, kind->allocate(device, array.size, &buffers[i].memory));
        assert_ok(environment, kind->write(device, buffers[i], array.data, array.size));
        buffers[i].offset = run->offsets[ir_at(function, task.buffers.items[i])->index];
    }

    Launch launch = {0,      run->trips,        run->first, run->count, run->workers,
                     inputs, .buffers = buffers};
    if (!launch.count) {
        launch.count = 1;
        for (uint32_t axis = 0; axis < axes; axis++)
            launch.count *= run->trips[axis];
    }
    if (!launch.workers)
        launch.workers = device->workers ? device->workers : (launch.count - 1) / task.lanes + 1;
    assert_ok(environment, kind->launch(device, program, &launch));

    for (uint32_t i = 0; i < task.buffers.count; i++) {
        HostArray array = run->arrays[ir_at(function, task.buffers.items[i])->index];
        assert_ok(environment,
                  kind->read(device, (Buffer){buffers[i].memory, 0}, array.data, array.size));
        kind->release(device, buffers[i].memory);
    }
    kind->discard(device, program);
    assert_ok(environment, kind->finish(device));
}

void run_ir(Arena *arena, Device *device, const char *text, const TaskRun *run) {
    Function *function = parse_ir(arena, text);
    verify_function(function, "parsing");
    run_function(device, function, run);
}
