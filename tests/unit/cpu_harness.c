#define _DEFAULT_SOURCE

#include "cpu_harness.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ir/text.h"
#include "ir/verify.h"

CpuDevices open_cpus(Arena *arena, uint32_t threads) {
    static const char *const sets[] = {"avx512", "avx2", "sse", "neon"};
    CpuDevices cpus = {0};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        setenv("ADJOIN_CPU", sets[i], true);
        Device *device = NULL;
        if (cpu_device.open(arena->environment, (DeviceOptions){-1, .threads = threads}, &device) !=
            AJ_OK) {
            assert_contains(environment_error(arena->environment), "this machine has only");
            continue;
        }
        assert_ptr_equal(device->kind, &cpu_device);
        cpus.items[cpus.count++] = device;
    }
    unsetenv("ADJOIN_CPU");
    assert_true(cpus.count > 0);
    return cpus;
}

void close_cpus(CpuDevices cpus) {
    for (uint32_t i = 0; i < cpus.count; i++)
        cpu_device.close(cpus.items[i]);
}

HostArray random_array(Arena *arena, Type type, size_t count, int low, int high, uint64_t seed) {
    char *data = arena_allocate(arena, count, type_size(type));
    for (size_t i = 0; i < count; i++) {
        int64_t number = low + (int64_t)random_below(&seed, (uint32_t)(high - low + 1));
        store_bits(type, data + i * type_size(type), convert_bits(type, AJ_I64, (Bits)number));
    }
    return (HostArray){data, count * type_size(type)};
}

typedef struct Guarded {
    Memory memory;
    char *mapping;
    size_t mapping_size;
} Guarded;

static Memory *allocate_guarded(size_t size, bool at_end) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = (size + page - 1) / page * page;
    char *mapping = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(mapping != MAP_FAILED);
    assert_int_equal(mprotect(mapping + page, usable, PROT_READ | PROT_WRITE), 0);
    Guarded *guarded = test_malloc(sizeof(Guarded));
    *guarded = (Guarded){{.size = size, .host = mapping + page + (at_end ? usable - size : 0)},
                         mapping,
                         usable + 2 * page};
    return &guarded->memory;
}

static aj_status allocate_at_start(Device *device, size_t size, Memory **memory) {
    (void)device;
    *memory = allocate_guarded(size, false);
    return AJ_OK;
}

static aj_status allocate_at_end(Device *device, size_t size, Memory **memory) {
    (void)device;
    *memory = allocate_guarded(size, true);
    return AJ_OK;
}

static void release_guarded(Device *device, Memory *memory) {
    (void)device;
    Guarded *guarded = (Guarded *)memory;
    munmap(guarded->mapping, guarded->mapping_size);
    test_free(guarded);
}

// A task runs with the guard at each end in turn, and the second run has the first one's code.
static Program *kept_program;

static aj_status compile_once(Device *device, const Tasks *tasks, Notes *notes, Text *listing,
                              Program **program) {
    aj_status status = AJ_OK;
    if (!kept_program) {
        Task *lasting = arena_copy(notes->arena, tasks->items, sizeof(Task));
        status = cpu_device.compile(device, &(Tasks){lasting, 1, 1}, notes, listing, &kept_program);
    }
    *program = kept_program;
    return status;
}

static void keep_program(Device *device, Program *program) {
    (void)device;
    (void)program;
}

static TaskRun copy_run(Arena *arena, const TaskRun *run) {
    TaskRun copy = *run;
    for (size_t i = 0; i < COUNT_OF(run->arrays) && run->arrays[i].data; i++)
        copy.arrays[i].data = arena_copy(arena, run->arrays[i].data, run->arrays[i].size);
    return copy;
}

static void compare_arrays(const Device *cpu, const Function *function, const char *ir,
                           const TaskRun *expected, const TaskRun *found) {
    for (uint32_t i = 0; i < function->kernel->arrays.count; i++) {
        const Array *array = &function->kernel->arrays.items[i];
        size_t size = type_size(array->type);
        for (size_t at = 0; at < expected->arrays[i].size; at += size) {
            unsigned long long want = load_bits(array->type, (char *)expected->arrays[i].data + at);
            unsigned long long got = load_bits(array->type, (char *)found->arrays[i].data + at);
            if (want != got)
                fail_msg("%s[%zu] is %#llx and not %#llx on %s, after\n%s", array->name, at / size,
                         got, want, cpu->description, ir);
        }
    }
}

static void compare_paths(const Device *cpu, const Notes *notes, const char *topic,
                          const char *paths) {
    for (uint32_t lanes = 16; lanes > cpu->target.lanes && strchr(paths, '|'); lanes /= 2)
        paths = strchr(paths, '|') + 1;
    Text taken = {.arena = notes->arena};
    for (uint32_t i = 0; i < notes->notes.count; i++)
        if (strcmp(notes->notes.items[i].topic, topic) == 0)
            text_format(&taken, "%s%s", taken.length ? " " : "", notes->notes.items[i].choice);
    assert_string_equal(text_string(&taken),
                        arena_string(notes->arena, paths, strcspn(paths, "|")));
}

void check_on_cpus(Arena *arena, CpuDevices cpus, const char *ir, const TaskRun *run,
                   const char *topic, const char *paths) {
    Function *function = parse_ir(arena, ir);
    verify_function(function, "parsing");
    TaskRun expected = copy_run(arena, run);
    Device *interpreter = open_device(arena, &interp_device, 1);
    run_function(interpreter, function, &expected);
    interp_device.close(interpreter);

    for (uint32_t turn = 0; turn < 2 * cpus.count; turn++) {
        Device *cpu = cpus.items[turn / 2];
        uint32_t is_paired = turn % 2;
        if (is_paired && (!cpu->target.pairs || run->cooperates))
            continue;
        cpu->target.lanes <<= is_paired;
        Notes notes = {.arena = arena};
        kept_program = NULL;
        for (int at_start = 0; at_start < 2; at_start++) {
            DeviceKind guarded = cpu_device;
            guarded.allocate = at_start ? allocate_at_start : allocate_at_end;
            guarded.release = release_guarded;
            guarded.compile = compile_once;
            guarded.discard = keep_program;
            TaskRun found = copy_run(arena, run);
            found.notes = &notes;
            cpu->kind = &guarded;
            run_function(cpu, function, &found);
            cpu->kind = &cpu_device;
            compare_arrays(cpu, function, ir, &expected, &found);
        }
        cpu_device.discard(cpu, kept_program);
        cpu->target.lanes >>= is_paired;
        if (topic)
            compare_paths(cpu, &notes, topic, paths);
    }
}
