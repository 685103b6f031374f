// Kernel files, their kernels, and the compiled variants of each kernel.

#pragma once

#include "compile/pipeline.h"
#include "device/interp/interpret.h"
#include "runtime/storage.h"

// The arrays that come with one argument. A layer's tangent is TANGENT_LAYER further on.
typedef enum Layer {
    VALUE_LAYER,
    GRADIENT_LAYER,
    TANGENT_LAYER,
    GRADIENT_TANGENT_LAYER,
    LAYER_COUNT,
} Layer;

// What a variant is specialised on, for one parameter. Compared as bytes.
typedef struct ArgumentKey {
    BindingKind binding;
    Type type;
    uint32_t rank;
    uint32_t same_as; // the first parameter that was given this very view
    // For each layer, the first slot that may overlap it, directly or through others. Slots count
    // the parameters once for each layer.
    uint32_t groups[LAYER_COUNT];
    bool has[LAYER_COUNT];
    bool differs[LAYER_COUNT]; // what it derives from overlaps another, but it does not alike
    uint8_t aligned_axes[LAYER_COUNT]; // as in Array, if the kernel heeds alignment
    uint32_t size_class;               // likewise, if it heeds this argument's size
    bool contiguous, large, overlaps_itself;
    bool carries_tangents; // it has some, and forward mode is on
    bool severs_tangents;  // and the tape is recording an entry that has no gradient
    bool hides_derivative; // it is plain integers, which as codes have a derivative that is in use
    TexelFormat format;
    const char *texel_obstacle;
    int64_t extents[AJ_MAX_RANK];
    Bits constant;
} ArgumentKey;

typedef struct ArgumentSlot {
    uint32_t number; // as ArgumentKey counts them
    const View *view;
} ArgumentSlot;

// Sets one shared array to another, or to zeros if `source` is NO_ARRAY.
typedef struct Move {
    uint32_t target, source;
} Move;

typedef VECTOR(Move) Moves;

// The most iterations in a batch: of a task that prints, so that the log has 256 words for each;
// and of one that measures a stream, each of whose iterations has a pending flag.
enum { PRINTING_BATCH = LOG_WORDS / 256, MEASURED_BATCH = 1 << 22 };

// A task, ready to launch.
typedef struct Step {
    const Task *task;
    struct Step *next; // the next task at the same place
    const struct Executable *executable;
    uint32_t index; // in the executable's program
    Interpreter shape;
    Bits *inputs;       // room for a launch's
    Buffer *buffers;    // likewise
    uint32_t *status;   // room for a copy of its reports
    uint32_t *capacity; // for each stream, the records that the next launch starts with
    uint32_t *reserved; // for each stream, those of the launch under way
    bool prints;
    ArrayList uses, writes; // by all tasks at its place: arguments, shared arrays, their tangents

    // What a manifest adds.
    Moves before, before_retry;
    uint64_t most_count; // iterations in one batch, unless it is zero
    uint32_t origin;     // of a gradient, as `run_step` takes it
} Step;

typedef struct Executable {
    bool ready;
    Tasks tasks;         // those that have work
    const Task *drawing; // the first that draws random numbers, or NULL
    Program *program;
    Note cache;  // whether the program came from the disk cache
    Step *steps; // the first at each place; one with no work has no `task`
    uint32_t step_count;
    Footprint **footprints; // for each place, of a gradient that a tape runs
    uint64_t most_saved;    // bytes of records that its code can reach, unless this is zero
} Executable;

typedef enum Purpose {
    FORWARD,
    TAPED_GRADIENT,
    SEVERED_GRADIENT, // zeroes the gradients of the cells that were stored to, and no more
    BARE_GRADIENT,
    PURPOSE_COUNT,
} Purpose;

// A kernel, specialised for one kind of arguments.
typedef struct Variant {
    Arena arena;
    struct Variant *next;
    aj_kernel *owner;
    ArgumentKey *keys; // for each parameter
    Binding *bindings; // likewise
    bool *written;     // likewise
    Kernel *kernel;
    Tasks tasks;
    Executable executables[PURPOSE_COUNT];
    Footprint **footprints;  // for each task, once a tape has asked
    Hazards hazards;         // of the bare gradient
    uint32_t *buffer_arrays; // for each of a manifest's buffers, its array or NO_ARRAY

    // The shared arrays of one launch lie together in a frame, their derivatives after them.
    size_t *frame_offsets; // for each array
    size_t frame_size;
    void *idle_call; // the memory of one that has ended
    Storage *idle_frame;
    Storage *frame_history; // for a bare gradient

    // For a bare gradient of `random`: the forward launches since the last gradient.
    uint32_t unmatched_launches;
    uint64_t last_key, last_arguments;
} Variant;

struct aj_kernel {
    aj_module *module;
    const Signature *signature;
    Variant *variants; // the most recently used first
    aj_kernel *next;
    bool launched;        // forward, at any time
    bool heeds_alignment; // since a variant turned out to have tiles
    bool *heeds_size;     // for each parameter, since one turned out to scatter to it

    // Room for matching one call's arguments, for each parameter.
    const aj_argument **matched;
    ArgumentKey *keys;
    ArgumentSlot *slots; // for each of its layers
    uint64_t *stamps;    // tell whether it is the argument that `keys` were made for
    bool has_stamps;
};

typedef struct Loaded Loaded;

struct aj_module {
    Link link;
    aj_context *context;
    uint32_t references; // the user's, and one for each launch that a tape holds
    Arena arena;
    KernelFile *file; // if it is source
    Loaded *loaded;   // if it was built; see runtime/loader/loader.h
    aj_kernel *kernels;
};

void module_release(aj_module *module);

// NULL if the array lacks that derivative.
const aj_array *layer_of(const aj_array *array, Layer layer);

// How many numbers a value has.
size_t count_parts(const aj_parameter *parameter);

// Whether an array lies in a launch's frame: a shared array, or a derivative of one.
bool is_in_frame(const Kernel *kernel, uint32_t array);

// Everything below unwinds.

aj_kernel *module_add_kernel(aj_module *module, const Signature *signature);

// ---- arguments.c

// Checks a call and fills in the kernel's `matched` and `keys`. With `defaults`, a parameter that
// has no argument is taken from its annotation, with a gradient if `gradients`.
void match_arguments(aj_kernel *kernel, const aj_argument *arguments, size_t count, bool defaults,
                     bool gradients);

// The parts of that which fill in ArgumentKey.aligned_axes and size_class.
void key_alignments(aj_kernel *kernel);
void key_size(aj_kernel *kernel, uint32_t parameter);

// The text follows the parameter's name.
PRINTF(3)
_Noreturn void reject_argument(const aj_kernel *kernel, const Parameter *parameter,
                               const char *format, ...);

// Number `part` of an argument that is not an array, and its type.
Bits argument_number(const aj_argument *argument, uint32_t part, Type *type);

// ---- variant.c

// For the context's device, or for another.
Pipeline pipeline_for(aj_context *context);
Pipeline pipeline_to(aj_context *context, const Target *target);

// Stages a variant for the kernel's `keys`. It is the caller's from the moment `*made` is set.
void variant_create(Pipeline *pipeline, aj_kernel *kernel, Variant **made);
void variant_destroy(Variant *variant);

// Its first and last parts, which are the same for a loaded module. `written` is for each array.
Variant *variant_declare(aj_kernel *kernel, Variant **made);
void variant_finish(Variant *variant, const bool *written);

// For a layer that the parameter's key has.
uint32_t variant_array(const Variant *variant, uint32_t parameter, Layer layer);

// The kernel's own variant for its `keys`, staged at first use.
Variant *find_variant(aj_kernel *kernel);

Footprint *variant_footprint(Variant *variant, uint32_t task);

// ---- executable.c

// Makes the steps of an executable that has its tasks and its `step_count`.
void place_steps(Arena *arena, Executable *executable);

// Makes all of an executable but its program, which takes a device.
Executable *variant_lower(Variant *variant, Purpose purpose, Pipeline *pipeline);

// Compiles at first use. With no pipeline, it takes the context's.
Executable *variant_executable(Variant *variant, Purpose purpose, Pipeline *pipeline);
