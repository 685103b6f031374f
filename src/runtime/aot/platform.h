// What a module is built for, and the module itself, in terms that are the same for every back end.

#pragma once

#include "base/digest.h"
#include "codegen/llvm/amdgpu.h"
#include "codegen/spirv/spirv.h"
#include "device/device.h"

// What a field of an entry's arguments holds. Those of an axis are in codegen/odometer.h.
typedef enum Content {
    HOLDS_ZERO,
    HOLDS_COUNT,
    HOLDS_PACKS,
    HOLDS_INPUT,   // Task.inputs[index]
    HOLDS_ADDRESS, // of Task.buffers[index], or of SPILL_BUFFER
    HOLDS_ORIGIN,  // likewise
    HOLDS_AXIS_START,
    HOLDS_AXIS_ROOM,
    HOLDS_AXIS_PERIOD,
    HOLDS_AXIS_MULTIPLIER,
    HOLDS_AXIS_SHIFT,
} Content;

#define SPILL_BUFFER UINT32_MAX

typedef struct Field {
    Content content;
    uint32_t index;
    uint32_t offset, size; // in bytes
    uint32_t multiple;     // what a dispatch with packs needs of the value, if more than one
} Field;

typedef struct Fields {
    uint32_t size;
    VECTOR(Field) list;
} Fields;

typedef struct BoundBuffer {
    uint32_t binding;
    uint32_t index; // as for HOLDS_ADDRESS
} BoundBuffer;

// How to call the code of one task.
typedef struct Entry {
    const char *name;
    Fields parameter; // passed with the dispatch
    Fields spill;     // passed in memory
    VECTOR(BoundBuffer) bindings;
    uint32_t pack; // iterations that a thread may run at once, or zero
    bool strides;  // any number of groups will do
} Entry;

typedef struct Binary {
    Bytes bytes;
    Entry *entries; // for each task
    Needs features, extensions, limits;
} Binary;

typedef struct Platform {
    const char *name; // as aj_build takes it
    Target target;
    Binary (*generate)(Arena *arena, const struct Platform *platform, const Tasks *tasks);
    const struct InstructionSet *set; // of an object, which has no `generate`
    uint32_t capability;              // of an NVIDIA GPU
    AmdgpuChip chip;
    SpirvDevice spirv;     // with no limit on windows, since a manifest describes no pool
    uint32_t most_buffers; // that the user allows a shader
    bool is_default;       // the user named no features
} Platform;

// Everything here unwinds. `features` may be NULL.
Platform find_platform(Arena *arena, const char *name, const char *features);

// One of the words that an entry takes on CUDA or HIP, but for its `multiple`.
Field ptx_field(const Task *task, uint32_t word);

// object.c: `name` is that of an instruction set, or NULL.
Platform object_platform(Arena *arena, const char *name);

// platform_spirv.c
Platform spirv_platform(Arena *arena, const char *features);

// Gives the default platform what a kernel with 64-bit types cannot do without.
void spirv_allow_wide_types(Platform *platform);

// spirv_needs.c: the features that a module uses.
Features spirv_needs(Arena *arena, Words words);
