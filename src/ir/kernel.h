// A kernel: the arrays, scalars and messages that its functions name, and its tasks.

#pragma once

#include "ir/ir.h"
#include "ir/texel.h"

#define NO_ARRAY UINT32_MAX

enum { LINE_ALIGNMENT = 16 };
enum { SMALLEST_SIZE_CLASS = 1024, LARGEST_SIZE_CLASS = 4096 }; // and there is no other

typedef VECTOR(uint32_t) ArrayList; // indices into Kernel.arrays

typedef enum ArrayRole {
    ARRAY_ARGUMENT, // the array passed for parameter `source`
    ARRAY_GRADIENT, // the gradient of array `source`
    ARRAY_TANGENT,  // the tangent of array `source`, which may be a gradient; users say "dual"
    ARRAY_SHARED,   // carries top-level values between tasks; zeroed at each launch
    ARRAY_STATUS,   // faults, warnings and depths on their way to the host
    ARRAY_LOG,      // what `print` wrote
    ARRAY_SAVED,    // the records of a gradient task
    ARRAY_PENDING,  // for each iteration, whether its records overflowed
} ArrayRole;

typedef struct Array {
    const char *name;
    ArrayRole role;
    uint32_t source;
    Type type;
    uint32_t rank;                // all axes
    uint32_t element_rank;        // how many of the last axes are a vector's or a matrix's
    int64_t extents[AJ_MAX_RANK]; // AJ_ANY where known only at launch
    uint32_t gradient, tangent;   // or NO_ARRAY
    uint32_t group;               // arrays may overlap only if they have the same group
    bool contiguous;              // row-major, with no gaps
    bool large;                   // offsets need 64 bits
    // If the target heeds alignment and the kernel has tiles: one more than an axis along which
    // elements are neighbours, in lines that begin and end at multiples of LINE_ALIGNMENT bytes.
    // Its extents and strides are then positive, and at most 2^30 and 2^36.
    uint32_t aligned_axis;
    // If the target heeds size and tasks may scatter adds to it or to its gradient: a number of
    // elements that it does not exceed. Or zero.
    uint32_t size_class;
    // With a format, `type` is not that of memory (opt/formats.c), and channels are the last axis.
    TexelFormat format;
    Type wraps;                 // once `type` is f32, the declared type if sums wrap in it
    const char *texel_obstacle; // why the argument cannot be a texel buffer, or NULL
} Array;

typedef enum ScalarRole {
    SCALAR_ARGUMENT, // number `part` of parameter `source`
    SCALAR_RANDOM,   // word `part` of the task's random key, or else of key `source` - 1
    SCALAR_TRIPS,    // the task's trips along axis `part`
    SCALAR_CAPACITY, // how many records stream `part` has room for
    SCALAR_LANES,    // how many of a worker's lanes run, unless they are in lockstep
    SCALAR_BATCH,    // the iteration that ARRAY_PENDING starts at
    SCALAR_RETRY,    // whether only pending iterations run
} ScalarRole;

typedef struct Scalar {
    const char *name;
    ScalarRole role;
    uint32_t source, part;
    Type type;
} Scalar;

typedef enum MessageKind {
    MESSAGE_PRINT,
    MESSAGE_FAULT,   // ends the iteration's effects and fails the launch
    MESSAGE_WARNING, // shown once, and takes no values
} MessageKind;

// Literal text, then one of the op's values, unless `type` is AJ_NO_TYPE.
typedef struct Piece {
    const char *text;
    Type type;
    const char *format; // as after the colon in Python's "{:8.3f}"; NULL for the default
} Piece;

typedef struct Message {
    MessageKind kind;
    VECTOR(Piece) pieces;
    const Location *location;
} Message;

// The records that one loop of a gradient task saves, one for each of its iterations.
typedef struct Stream {
    const Location *location;
    uint32_t words;  // 32-bit words in a record, once saves are lowered
    bool measured;   // its depth is found by running; otherwise Task.shape yields it
    bool is_scratch; // it is no loop's, and has one record; such streams come last
} Stream;

// Where a task's reports lie in ARRAY_STATUS, in 32-bit words. The host zeroes them first.
enum {
    STATUS_FAULT,  // one more than the message of the first fault
    STATUS_LOGGED, // how many words `print` asked for
    STATUS_DEPTHS, // for each stream, the most records that did not fit
};
typedef struct StatusLayout {
    uint32_t warnings; // a flag for each message
    uint32_t values;   // the fault's values, each in one word or two
    uint32_t size;     // zero if the task reports nothing
} StatusLayout;

// ARRAY_LOG holds this many words. A record is one more than its message, then its values.
enum { LOG_WORDS = 1 << 22 };

// One parallel loop, or the serial code between two. A serial task has no axes.
typedef struct Task {
    const Location *location;
    uint32_t place; // tasks with the same place in a list run together, in the order listed
    // Runs on the host before the task. Yields the trips of each axis, then for each stream its
    // depth, or zero if that is measured.
    Function *shape;
    Function *body; // takes a counter for each axis
    VECTOR(Stream) streams;
    bool is_gradient;
    // Arrays that a gradient task reads as its forward task left them, not as it found them.
    ArrayList read_at_exit;

    // Set by lowering.
    StatusLayout status;
    uint32_t lanes; // Target.lanes, or 1 for a serial task
    // Its last axis has `lanes` trips, which run together as the lanes of one worker. `lanes` is
    // then the task's own choice, and no launch divides a worker.
    bool cooperates;
    Values inputs;  // the body's scalar, extent and stride leaves, in the order of Launch.inputs
    Values buffers; // the body's array leaves, in the order of Launch.buffers
} Task;

typedef VECTOR(Task) Tasks;

struct Kernel {
    Arena *arena; // holds the tables below, and all locations
    const char *name;
    // From now on no pass may change how anything rounds, so that each function made from a task,
    // however often it is simplified, takes the branches that the task takes.
    bool rounding_is_fixed;
    VECTOR(Array) arrays;
    VECTOR(Scalar) scalars;
    VECTOR(Message) messages;
    // Lowered code for the elementary ops that lowered tasks call, in f32 and in f64.
    const Function *routines[OP_COUNT][2];
    bool carries_tangents; // it is launched in forward mode
    bool severs_tangents;  // but what it stores is a constant
};

Kernel *kernel_create(Arena *arena, const char *name);

// Each returns the new entry's index. An array starts with no derivative, in a group of its own.
uint32_t kernel_add_array(Kernel *kernel, Array array);
uint32_t kernel_add_scalar(Kernel *kernel, Scalar scalar);
uint32_t kernel_add_message(Kernel *kernel, Message message);

// Adds a message that is only text.
uint32_t kernel_add_notice(Kernel *kernel, MessageKind kind, const Location *location,
                           const char *text);

// Each gives an array that derivative, of the same shape, unless it has one, and returns it.
uint32_t kernel_add_gradient(Kernel *kernel, uint32_t array);
uint32_t kernel_add_tangent(Kernel *kernel, uint32_t array);

// The array whose gradient, tangent, or gradient's tangent this is; otherwise the array itself.
uint32_t kernel_primal_array(const Kernel *kernel, uint32_t array);

// A number that each offset in the array is below, and no offset is negative. Or UINT64_MAX.
uint64_t array_most_elements(const Kernel *kernel, const Array *array);

// The modes in which a derivative flows through an array. To the others it is a constant,
// whatever was stored in it.
Modes array_modes(const Array *array);

// Whether the backward pass changes an array: a gradient, or a gradient's tangent.
bool array_holds_gradients(const Kernel *kernel, const Array *array);

// The array that a value of `function` names, or NULL if it is not an array leaf.
const Array *ir_array_of(const Function *function, Value memory);
// The array that a value loads from, stores to or updates; NULL if it does nothing of the kind.
const Array *ir_array_accessed(const Function *function, Value value);

// The format of the array that a value names, or that an instruction accesses; else NO_FORMAT.
TexelFormat ir_format_of(const Function *function, Value memory);
TexelFormat ir_format_accessed(const Function *function, Value value);
bool kernel_has_formats(const Kernel *kernel);

// Whether an array leaf of a lowered task has kept its format.
bool ir_is_texel_buffer(const Function *function, Value memory);

// A name for the memory behind a value, equal for any two that may overlap. It is one of them,
// so a table of groups has the size of the function, however many arrays the kernel has.
Value ir_memory_group(const Function *function, Value memory);
Value ir_group_accessed(const Function *function, Value access);

// Fills in `inputs` and `buffers` from the leaves that the body uses.
void task_list_inputs(Task *task);

// An axis's trips. One whose length is known only at launch is taken to be long: UINT64_MAX.
uint64_t task_likely_trips(const Task *task, uint32_t axis);

// Whether a task whose inputs are listed draws random numbers.
bool task_draws(const Task *task);

// Whether a lowered task prints.
bool task_prints(const Task *task);
