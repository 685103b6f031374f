// Code is compiled for one of a few levels and not for the exact processor, which an older LLVM may
// not know. Each level's code is then the same on every machine that has it.

#include "device/cpu/machine.h"

#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/os.h"

enum { AVX512, AVX2, SSE, NEON, SET_COUNT };

static const InstructionSet sets[SET_COUNT] = {
    [AVX512] = {"avx512", "AVX-512", "x86-64-v4", "", .lanes = 16, .is_x86 = true, .has_fma = true,
                .has_rounding = true, .has_mask_registers = true, .has_streaming = true,
                .masked_from = 1, .gather_from = 4, .scatter_from = 4},
    [AVX2] = {"avx2", "AVX2", "x86-64-v3", "+fast-gather", .lanes = 8, .is_x86 = true,
              .has_fma = true, .has_rounding = true, .pairs = true, .has_streaming = true,
              .masked_from = 4, .gather_from = 4},
    [SSE] = {"sse", "SSE2", "x86-64", "", .lanes = 4, .is_x86 = true, .has_streaming = true},
    [NEON] = {"neon", "NEON", "generic", "+neon", .lanes = 4, .has_fma = true,
              .has_rounding = true},
};

// __builtin_cpu_supports also asks whether the system saves the wide registers.
#define HAS(feature) __builtin_cpu_supports(#feature)
#define HAS_AVX2 (HAS(avx2) && HAS(fma) && HAS(bmi) && HAS(bmi2))
#define HAS_AVX512                                                                                 \
    (HAS(avx512f) && HAS(avx512bw) && HAS(avx512cd) && HAS(avx512dq) && HAS(avx512vl))
#define QUOTE(code) #code
#define SPELL(code) QUOTE(code)

#if defined(__x86_64__)

static void inspect(Machine *machine, bool *has) {
    has[SSE] = true;
    has[AVX2] = HAS_AVX2;
    has[AVX512] = has[AVX2] && HAS_AVX512;

    unsigned words[13] = {0}; // the last one terminates the name
    for (unsigned *part = words, leaf = 0x80000002; leaf <= 0x80000004; leaf++, part += 4)
        __get_cpuid(leaf, &part[0], &part[1], &part[2], &part[3]);
    const char *brand = (const char *)words + strspn((const char *)words, " ");
    size_t length = strlen(brand);
    while (length > 0 && brand[length - 1] == ' ')
        length--;
    memcpy(machine->name, brand, length);
}

#else

static void inspect(Machine *machine, bool *has) {
    (void)machine;
#if defined(__aarch64__)
    has[NEON] = true;
#else
    (void)has;
#endif
}

#endif

Machine describe_machine(void) {
    Machine machine = {0};
    bool has[SET_COUNT] = {0};
    inspect(&machine, has);
    if (!*machine.name)
        snprintf(machine.name, sizeof(machine.name), "CPU");

    const char *wanted = os_variable("ADJOIN_CPU");
    char choices[32] = "";
    for (size_t i = 0; i < SET_COUNT; i++) {
        if (!has[i])
            continue;
        if (!wanted || strcmp(wanted, sets[i].name) == 0) {
            machine.set = &sets[i];
            return machine;
        }
        size_t length = strlen(choices);
        snprintf(choices + length, sizeof(choices) - length, "%s%s", length ? ", " : "",
                 sets[i].name);
    }
    if (*choices)
        snprintf(machine.problem, sizeof(machine.problem),
                 "ADJOIN_CPU asks for '%.40s', but this machine has only: %s", wanted, choices);
    else
        snprintf(machine.problem, sizeof(machine.problem),
                 "code is generated only for x86-64 and AArch64; use the device 'interp'");
    return machine;
}

const InstructionSet *find_instruction_set(const char *name) {
    for (size_t i = 0; i < SET_COUNT; i++)
        if (!strcmp(name, sets[i].name))
            return &sets[i];
    return NULL;
}

const char *test_for_set(const InstructionSet *set) {
    return set == &sets[AVX512] ? SPELL(HAS_AVX2 && HAS_AVX512)
           : set == &sets[AVX2] ? SPELL(HAS_AVX2)
                                : NULL;
}

// ---- Tasks on an instruction set

Target cpu_target(const InstructionSet *set) {
    Target target = {.lanes = set->lanes,
                     .lockstep = true,
                     .pairs = set->pairs,
                     .has_calls = true,
                     .types = ALL_TYPES};
    target.workgroups = (Workgroups){.common_bytes = INT32_MAX, .common_types = NUMBERS};
    for (Op op = 0; op < OP_COUNT; op++)
        if (op_is_atomic(op))
            target.atomics[op] = op_table[op].types & NUMBERS & ~(Types)HALVES;
    return target;
}

LaneLayout choose_layout(const InstructionSet *set, const Task *task, uint64_t last_trips) {
    uint32_t axes = task->body->body.arguments.count;
    if (task->lanes == 1 || axes == 0)
        return LAYOUT_SCALAR;
    if (task->cooperates)
        return LAYOUT_WORKER;
    return axes > 1 && last_trips <= set->lanes / 2 ? LAYOUT_FLAT : LAYOUT_ROWS;
}

LaneLayout likely_layout(const InstructionSet *set, const Task *task) {
    uint32_t axes = task->body->body.arguments.count;
    return choose_layout(set, task, axes ? task_likely_trips(task, axes - 1) : 1);
}
