// Runs a lowered task on the interpreter and on the CPU, with each instruction set that this
// machine has, in pairs of vectors too, and requires the same bytes from all.

#pragma once

#include "device_harness.h"

typedef struct CpuDevices {
    Device *items[3];
    uint32_t count;
} CpuDevices;

// One device for each instruction set, the widest first.
CpuDevices open_cpus(Arena *arena, uint32_t threads);
void close_cpus(CpuDevices cpus);

// An array of whole numbers from `low` to `high`, the same for the same seed. Sums of such floats
// are exact in any order.
HostArray random_array(Arena *arena, Type type, size_t count, int low, int high, uint64_t seed);

// Takes the arrays in `run` as inputs, and leaves them alone. On the CPU each array has a page that
// faults just past its end, and in a second run just before its start.
//
// `paths` is the choices that the compiler must note under `topic`, in order and between spaces.
// Several lists between bars are for 16, 8 and 4 lanes. `topic` may be NULL.
void check_on_cpus(Arena *arena, CpuDevices cpus, const char *ir, const TaskRun *run,
                   const char *topic, const char *paths);
