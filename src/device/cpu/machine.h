// The instruction sets, which of them the processor that we run on has, and how tasks suit them.

#pragma once

#include "codegen/llvm/simd.h"
#include "ir/target.h"

typedef struct Machine {
    char name[64];
    const InstructionSet *set; // the widest, or the one that ADJOIN_CPU names
    char problem[160];         // why there is no `set`
} Machine;

Machine describe_machine(void);

// Any set, by its name; or NULL.
const InstructionSet *find_instruction_set(const char *name);

// A C expression for whether a processor of the set's family has it, or NULL if all do.
const char *test_for_set(const InstructionSet *set);

Target cpu_target(const InstructionSet *set);

// `last_trips` is the length of the task's last axis.
LaneLayout choose_layout(const InstructionSet *set, const Task *task, uint64_t last_trips);

// The same, before any launch.
LaneLayout likely_layout(const InstructionSet *set, const Task *task);
