// Modules that were built ahead of time, as the rest of the runtime sees them.
//
// Such a module has one kernel, whose variants are read from its manifest where others are
// compiled. Their tasks have all that a launch needs of lowered ones: a shape, leaves and streams.
// In place of code, a body only touches the arrays that the entry point does, at unknown indices,
// which tells a tape enough. All variants share the one program that the device made at the start.
//
// Everything here unwinds.

#pragma once

#include "base/json_tree.h"
#include "runtime/module.h"

typedef struct LoadedBuffer {
    const JsonNode *node;
    Array array;        // its role, and its type and shape in memory; an argument's has its format
    uint32_t parameter; // for one of the user's, as is the next
    Layer layer;
    bool is_spill;
    uint64_t alignment, most_elements;
    unsigned uses[PURPOSE_COUNT]; // READS and WRITES, and MEMORY if the pass names it at all
} LoadedBuffer;

struct Loaded {
    const JsonNode *root;
    bool is_spirv;
    Signature signature;
    VECTOR(LoadedBuffer) buffers;
    uint32_t (*layers)[LAYER_COUNT]; // for each parameter, its buffers or NO_ARRAY
    bool carries_tangents;
    Variant *model; // has every derivative, and the tasks that the program was given
    Prebuilt prebuilt;
    Program *program;
};

static inline Loaded *loaded_of(const aj_kernel *kernel) { return kernel->module->loaded; }

// ---- open.c

// Fills in an empty module. `name` is the manifest's. With no `code`, both come from files.
void load_built(aj_module *module, const char *name, Bytes text, const Bytes *code);

// Also takes a module that was loaded only in part. It does not unwind.
void unload_built(aj_module *module);

// ---- interface.c

// Reads the arguments and the buffers.
void read_interface(Arena *arena, Loaded *loaded);

// ---- admission.c

// Refuses the kernel's matched arguments, if they break what the manifest assumes of any launch.
void check_loaded_arguments(const aj_kernel *kernel);

// Refuses a variant whose derivatives or overlaps do not suit a pass.
void check_loaded_pass(const Variant *variant, Purpose purpose);

// Whether a derivative flows through a launch with the kernel's matched arguments. If one does, it
// refuses unless the bare gradient is sure to be what a tape would give.
bool check_loaded_for_tape(Variant *variant);

// ---- passes.c

// In the place of `variant_create` and of compiling an executable. The first reads the forward
// pass.
void read_variant(aj_kernel *kernel, Variant **made);
void read_pass(Variant *variant, Purpose purpose);

// Reads every part once, for Loaded.model and Loaded.prebuilt, and so finds any damage.
void read_model(aj_kernel *kernel);

// ---- entries.c

// NULL if the object has none.
const Location *read_place(Arena *arena, const JsonNode *object);
Type read_type(const JsonNode *object, Types allowed);

// An entry point, as a task for a pass of a variant. With `entry`, also how the device is to call
// it: an EntryPoint or a PtxEntry, which points to the task.
void read_entry_point(Variant *variant, Purpose purpose, const JsonNode *node, Task *task,
                      void *entry);

// The variant's array for a buffer's number, which is one of a kind.
uint32_t read_shared_array(Variant *variant, const JsonNode *number);
