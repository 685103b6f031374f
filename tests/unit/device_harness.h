// Runs one task, written as IR that is already lowered, on a device.

#pragma once

#include "../tools/cuda/tally.h"
#include "device/device.h"
#include "support.h"

typedef struct HostArray {
    void *data; // uploaded before the launch and overwritten after it
    size_t size;
} HostArray;

typedef struct TaskRun {
    uint64_t trips[AJ_MAX_RANK]; // for each of the function's arguments
    uint64_t first, count;       // a count of zero means every iteration
    uint64_t workers;            // zero means as many as the device wants
    bool cooperates;             // the last axis is then the lanes
    Bits scalars[16];            // in the order declared
    HostArray arrays[16];        // in the order declared; an extent is the array's length
    size_t offsets[16];          // of each array's element zero, in bytes
    Notes *notes;
    Text *listing;
} TaskRun;

// Fails the test if the device does not open. The caller closes it.
Device *open_device(Arena *arena, const DeviceKind *kind, uint32_t threads);

// An empty value counts as unset.
void put_variable(const char *name, const char *value);

// False if ADJOIN_TEST_DEVICE names another kind of device.
bool is_under_test(const char *kind);

// Whether it names this kind, for a test that would otherwise leave it out.
bool is_swept(const char *kind);

// Has `cuda` open the stand-in of tests/tools/cuda, or the real driver if ADJOIN_TEST_CUDA is "gpu"
// and the test can do with that. Returns whether it is the real one.
bool choose_cuda_driver(bool needs_stand_in);

// Has `hip` open the stand-in of tests/tools/hip, with these chips unless they are NULL.
void choose_hip_stand_in(const char *chips);

// Whether this machine's libLLVM and linker will do for an AMD chip. If not, it prints why.
bool can_compile_for(Arena *arena, const char *chip);

// Of the driver last chosen; NULL for the real one.
Tally *cuda_tally(void);
Tally *hip_tally(void);

// Adds to ADJOIN_VULKAN_MASK, and returns what it was before.
const char *extend_mask(Arena *arena, const char *mask);
Device *open_masked(Arena *arena, const char *mask);

// `pattern`, with the type's name for each `$T`.
const char *with_type(Arena *arena, const char *pattern, Type type);
Type widest_integer(const Device *device);

void run_function(Device *device, Function *function, const TaskRun *run);

// Parses, verifies and runs.
void run_ir(Arena *arena, Device *device, const char *text, const TaskRun *run);
