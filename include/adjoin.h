// Adjoin compiles parallel kernels, written in Python syntax, for SIMD CPUs and GPUs, and
// derives their gradients. This is the whole public API; docs/c-api.md walks through it.
//
// Everything belongs to one context and dies with it. A context may be used by one thread at
// a time, and separate contexts share nothing. A call that fails returns a status other than
// AJ_OK, leaves the reason in aj_error, and leaves the context usable.
//
// Later releases may add enumerators, flags, and members at the end of a struct. So start from
// zeros in any struct that you fill in, and set only the flags that are named here. A call that is
// given any other fails with AJ_ERROR_USAGE.

#ifndef ADJOIN_H
#define ADJOIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define AJ_API __attribute__((visibility("default")))
#else
#define AJ_API
#endif

#define AJ_VERSION "0.1.0"

// The most axes an array can have, those of a vector or matrix element included.
#define AJ_MAX_RANK 12

typedef struct aj_context aj_context;
typedef struct aj_module aj_module;
typedef struct aj_kernel aj_kernel;
typedef struct aj_array aj_array;
typedef struct aj_graph aj_graph;

typedef enum aj_status {
    AJ_OK,
    AJ_ERROR_USAGE,    // the call is wrong in itself: an unknown name, a missing argument
    AJ_ERROR_ARGUMENT, // a value does not suit its parameter
    AJ_ERROR_COMPILE,  // a syntax or type error in the source
    AJ_ERROR_GRADIENT, // a derivative is refused
    AJ_ERROR_FAULT,    // a running kernel failed an assertion or a bounds check
    AJ_ERROR_DEVICE,   // a device is missing, lacks a feature, or failed
    AJ_ERROR_MEMORY,
    AJ_ERROR_FILE,
    AJ_ERROR_INTERNAL,    // a bug in Adjoin
    AJ_ERROR_INTERRUPTED, // the interrupt handler asked to stop
} aj_status;

// ---- Scalar types

typedef enum aj_type {
    AJ_NO_TYPE,
    AJ_U1, // stored as a byte of 0 or 1
    AJ_I8,
    AJ_I16,
    AJ_I32,
    AJ_I64,
    AJ_U8,
    AJ_U16,
    AJ_U32,
    AJ_U64,
    AJ_F16,
    AJ_BF16,
    AJ_F32,
    AJ_F64,
} aj_type;

AJ_API const char *aj_type_name(aj_type type);
AJ_API size_t aj_type_size(aj_type type);
AJ_API bool aj_type_is_float(aj_type type);

// Converts `count` elements in host memory as a cast in a kernel does. Returns how many changed
// by more than rounding to a float type: a fraction dropped, or a value out of range.
AJ_API size_t aj_convert(aj_type to, void *target, aj_type from, const void *source, size_t count);

// ---- Contexts and devices

// Returns NULL only when memory is exhausted.
AJ_API aj_context *aj_context_create(void);
AJ_API void aj_context_destroy(aj_context *context);

// The diagnostic of the last call that failed. It has no final newline.
AJ_API const char *aj_error(const aj_context *context);

// What kind of mistake an AJ_ERROR_COMPILE was, for a binding that has a class of error for each.
typedef enum aj_cause {
    AJ_CAUSE_OTHER,
    AJ_CAUSE_SYNTAX, // a construct is malformed, or is not allowed where it stands
    AJ_CAUSE_NAME,
    AJ_CAUSE_TYPE,
    AJ_CAUSE_INDEX,
    AJ_CAUSE_ASSERTION,   // one that failed at compile time
    AJ_CAUSE_UNSUPPORTED, // a feature of Taichi's that Adjoin lacks
} aj_cause;

AJ_API aj_cause aj_error_cause(const aj_context *context);

typedef struct aj_place {
    const char *file;
    const char *function;  // the inlined one that holds it; "" for the kernel or a file's top level
    uint32_t line, column; // from one
} aj_place;

// Where in the source the last error arose: at depth 0 the place itself, then each call that led
// there, then NULL. It lasts as long as the text of aj_error.
AJ_API const aj_place *aj_error_place(const aj_context *context, size_t depth);

typedef enum aj_option {
    AJ_OPTION_THREADS,         // CPU threads; 0, the default, means one for each core
    AJ_OPTION_CHECKS,          // 1 checks array bounds and `assert`; the default is 0
    AJ_OPTION_DEBUG,           // 1 implies checks, and warns of integer overflow and its kin
    AJ_OPTION_SEED,            // for `random`; the default is 0
    AJ_OPTION_PROFILE,         // 1 times each task, for aj_profile; the default is 0
    AJ_OPTION_DEFAULT_FLOAT,   // `float` and float literals: AJ_F16, AJ_F32 (the default) or AJ_F64
    AJ_OPTION_DEFAULT_INTEGER, // `int` and integer literals: AJ_I32 (the default) or AJ_I64
} aj_option;

// Options are set before the device is opened, but for the seed: setting that at any time starts
// its random numbers afresh. The default types are also set before any source is loaded.
AJ_API aj_status aj_set_option(aj_context *context, aj_option option, int64_t value);

// Makes each tile product run on this tactic, or else fail to compile: "scalar", "simd", "coopmat",
// "coopmat2", "mma" or "wgmma". NULL allows any. It is set before the device is opened.
AJ_API aj_status aj_require_tactic(aj_context *context, const char *name);

typedef enum aj_message_kind {
    AJ_MESSAGE_PRINT,   // output of a kernel's `print`, with its own line ending
    AJ_MESSAGE_WARNING, // a diagnostic, with no final newline
} aj_message_kind;

typedef void aj_message_handler(void *user, aj_message_kind kind, const char *text);

// The library prints nothing itself: without a handler, messages are dropped.
AJ_API void aj_set_message_handler(aj_context *context, aj_message_handler *handler, void *user);

// Returns true to stop. It must not use the context.
typedef bool aj_interrupt_handler(void *user);

// While a call runs kernels for longer than 50 ms, the calling thread asks the handler that often
// whether to stop. The call then fails with AJ_ERROR_INTERRUPTED, and what it wrote is unfinished.
// A GPU stops only between tasks. The library itself handles no signal.
AJ_API void aj_set_interrupt_handler(aj_context *context, aj_interrupt_handler *handler,
                                     void *user);

// Keeps compiled kernels on disk; without this call nothing is kept. NULL means the folder "adjoin"
// among the user's caches, and a limit of 0 means 256 MiB. ADJOIN_CACHE overrides the folder, or is
// "off". A folder that cannot be used costs one warning.
AJ_API aj_status aj_set_cache(aj_context *context, const char *folder, uint64_t limit);

typedef struct aj_device_info {
    const char *name;        // as aj_open_device takes it: "cpu", "vulkan:1"
    const char *description; // the hardware, or why it is not available
    bool available;
    bool is_gpu; // and not a driver that runs on the CPU, such as lavapipe
} aj_device_info;

// The list lasts as long as the context.
AJ_API aj_status aj_list_devices(aj_context *context, const aj_device_info **devices,
                                 size_t *count);

// Gives the context its one device: "cpu", "interp", "vulkan", "cuda" or "hip", with an optional
// ":INDEX". A context that needs a device before this call opens "cpu".
AJ_API aj_status aj_open_device(aj_context *context, const char *name);

// The open device, or NULL. The description of "cpu" is complete once a kernel has compiled.
AJ_API const aj_device_info *aj_device(const aj_context *context);

// Waits until all work launched so far is done.
AJ_API aj_status aj_sync(aj_context *context);

// Hands all work launched so far to the driver, and does not wait. Only "vulkan" holds any back.
AJ_API aj_status aj_flush(aj_context *context);

// The CUstream that a "cuda" device's work goes on: at first one of its own, which lasts as long
// as the context. On "hip" it is a hipStream_t, and on a device that has no streams NULL.
AJ_API void *aj_stream(const aj_context *context);

// Later work goes on `stream`, after all work so far; the host does not wait. NULL is CUDA's
// default stream. It must be of the GPU's primary context, and last until another is set.
AJ_API aj_status aj_set_stream(aj_context *context, void *stream);

// ---- Arrays
//
// An array holds scalars on the context's device. The axes of a vector or matrix element come
// last in its shape.

// A new array of zeros.
AJ_API aj_status aj_array_create(aj_context *context, aj_type type, int rank, const int64_t *shape,
                                 aj_array **array);

// An array over the caller's memory, which must outlive it; for devices that share the host's
// memory. `strides` count elements and may be negative; NULL means row-major.
AJ_API aj_status aj_array_wrap(aj_context *context, aj_type type, int rank, const int64_t *shape,
                               const int64_t *strides, void *data, aj_array **array);

// Another view of the memory under `base`, starting `offset` elements from its first element.
// It has a gradient, and a dual, if `base` has one now.
AJ_API aj_status aj_array_view(aj_array *base, int64_t offset, int rank, const int64_t *shape,
                               const int64_t *strides, aj_array **view);

// Gives a view the gradient and the dual that `base` has gained since the view was made.
AJ_API aj_status aj_array_update_view(aj_array *view, aj_array *base);

AJ_API void aj_array_destroy(aj_array *array);

AJ_API aj_type aj_array_type(const aj_array *array);
AJ_API int aj_array_rank(const aj_array *array);
AJ_API const int64_t *aj_array_shape(const aj_array *array);
AJ_API const int64_t *aj_array_strides(const aj_array *array); // in elements
AJ_API size_t aj_array_count(const aj_array *array);

// Copy the whole array from or to row-major host memory of `size` bytes, in order with launches.
AJ_API aj_status aj_array_write(aj_array *array, const void *data, size_t size);
AJ_API aj_status aj_array_read(aj_array *array, void *data, size_t size);
AJ_API aj_status aj_array_fill(aj_array *array, double value);

// The same for the part of an array whose first `count` indices are given, such as one element.
AJ_API aj_status aj_array_write_at(aj_array *array, const int64_t *indices, int count,
                                   const void *data, size_t size);
AJ_API aj_status aj_array_read_at(aj_array *array, const int64_t *indices, int count, void *data,
                                  size_t size);

// A fill with `size` bytes of the array's own type: one scalar, or a block of its last axes.
AJ_API aj_status aj_array_fill_with(aj_array *array, const void *data, size_t size);

// Declares that the caller has written all of a wrapped array, or of a view of one, and acts as
// aj_array_write of its present contents. Without this a tape sees only the cells whose bytes
// changed, and a derivative still flows through a cell that was given the value it had.
AJ_API aj_status aj_array_mark_written(aj_array *array);

// Gives a float array a gradient of zeros, unless it has one. An array without a gradient is a
// constant to differentiation. The gradient of f16 and bf16 is f32. It is too late once the
// recording tape has seen a launch read an array that has a gradient and write this memory.
// An array of 8-bit or 16-bit integers, or of u32, may have one too, for its use as a formatted
// array. That is f32, with a last axis of four channels for u32. The same goes for a dual.
AJ_API aj_status aj_array_require_grad(aj_array *array);

// The gradient, which belongs to `array`, or NULL.
AJ_API aj_array *aj_array_grad(const aj_array *array);

// ---- Memory that other libraries use too
//
// An address is the host's on "cpu" and "interp", and the GPU's on "cuda". A device without such
// addresses fails these calls with AJ_ERROR_DEVICE. aj_set_stream orders the work on a GPU.

typedef enum aj_loan_flag {
    AJ_LOAN_READ_ONLY = 1, // a launch or a call that would write the array, or a view, is refused
    AJ_LOAN_GUARDED = 2,   // only this context writes it while a tape is in use, so none watches it
} aj_loan_flag;

typedef struct aj_loan {
    void *address;  // of the element whose indices are all zero
    unsigned flags; // of aj_loan_flag
    // If set, it is called once, as soon as the context needs the memory no more; work that uses it
    // may still be queued. It is not called if the borrowing fails. It must not use the context.
    void (*release)(void *user);
    void *user;
} aj_loan;

// As aj_array_wrap, for the memory of any device that has addresses.
AJ_API aj_status aj_array_borrow(aj_context *context, aj_type type, int rank, const int64_t *shape,
                                 const int64_t *strides, const aj_loan *loan, aj_array **array);

AJ_API bool aj_array_is_read_only(const aj_array *array);

// Makes borrowed memory the gradient of an array that has none. `gradient` has the type, shape and
// strides that aj_array_require_grad would give it, and may be destroyed afterwards.
AJ_API aj_status aj_array_set_grad(aj_array *array, aj_array *gradient);

typedef struct aj_share aj_share;

// Gives the address of an array's first element. The memory lasts until the share is released, even
// if the array or the context is destroyed first. Meanwhile a tape watches it as wrapped memory.
AJ_API aj_status aj_array_share(aj_array *array, void **address, aj_share **share);

// This counts as a use of the share's context.
AJ_API void aj_share_release(aj_share *share);

// ---- Kernel files

// Reads a kernel file and evaluates its top level. Kernels compile at their first launch.
AJ_API aj_status aj_module_load(aj_context *context, const char *path, aj_module **module);

// The same from text in memory; `name` stands for the file in diagnostics.
AJ_API aj_status aj_module_parse(aj_context *context, const char *name, const char *text,
                                 size_t size, aj_module **module);

AJ_API void aj_module_destroy(aj_module *module);

// The kernel belongs to the module.
AJ_API aj_status aj_module_kernel(aj_module *module, const char *name, aj_kernel **kernel);

typedef enum aj_parameter_kind {
    AJ_PARAMETER_VALUE,    // a scalar, vector or matrix: takes numbers, or an array of that shape
    AJ_PARAMETER_ARRAY,    // takes an array
    AJ_PARAMETER_TEMPLATE, // takes a number or an array, and compiles once for each value or shape
    AJ_PARAMETER_RESULT,   // what the kernel returns: takes an array to receive it, or nothing
} aj_parameter_kind;

#define AJ_ANY (-1)

// A struct, or an array of structs, is one parameter for each member, such as "ball.mass".
// Results come last, named "return", or "return.0" and "return.mass" for tuples and structs.
typedef struct aj_parameter {
    const char *name;
    aj_parameter_kind kind;
    aj_type type;             // AJ_NO_TYPE where any will do
    int rank;                 // array axes before the element's, or AJ_ANY
    int element_rank;         // 0 for a scalar, 1 for a vector, 2 for a matrix
    int64_t element_shape[2]; // AJ_ANY where any will do
    const char
        *format; // of a formatted array, such as "rgba8_unorm", whose codes the above describe
    unsigned derivatives; // the aj_derivative flags that a built module was built with; else 0
} aj_parameter;

AJ_API size_t aj_kernel_parameter_count(const aj_kernel *kernel);
AJ_API const aj_parameter *aj_kernel_parameter(const aj_kernel *kernel, size_t index);

// ---- Kernels that a host defines
//
// A host is a binding's way to compile functions whose names mean live objects of its language.
// Numbers, strings and containers cross by value, and the compiler computes with them itself.
// Anything else stays with the host, and comes back to it to be subscripted, called or added.

typedef enum aj_value_kind {
    AJ_VALUE_MISSING, // there is no such thing, or the host declines
    AJ_VALUE_NONE,
    AJ_VALUE_BOOLEAN, // `integer`
    AJ_VALUE_INTEGER, // `integer` + `carry` * 2^64, of less than 126 bits
    AJ_VALUE_FLOAT,   // `real`
    AJ_VALUE_STRING,  // `text`, in UTF-8
    AJ_VALUE_TUPLE,   // `items`
    AJ_VALUE_LIST,
    AJ_VALUE_DICT,    // `items` alternate keys and values
    AJ_VALUE_SLICE,   // `items` are the start, the stop and the step
    AJ_VALUE_BUILTIN, // a part of the language, by its name in `text`: "len", "aj.types.vector"
    AJ_VALUE_CALL, // what calling the first item with the others gives; `text` names a struct type
    AJ_VALUE_METHOD, // `items` are a function and its first argument

    // A function to inline. `text` is its `def` or lambda, which `integer` lines precede in its
    // file. `items` are the file's name, a dict of annotations ("return" among them) and a dict of
    // defaults; those in the text are ignored, as are decorators. It needs a `handle`. It is a
    // plain function, unless it is passed to "aj.func" in an AJ_VALUE_CALL.
    AJ_VALUE_FUNCTION,

    // A captured `array`, whose shape is a constant. Its last `integer` axes are an element's.
    // `items`, if any, are the first index of each other axis. `text`, if any, names it.
    AJ_VALUE_ARRAY,
    AJ_VALUE_STRUCT_ARRAY, // `items` are a struct type, and an array for each member

    // What each launch passes under the name `text`. The one item is its type, which for an array
    // must give the element type and the rank. One name must always come with one type. `integer`
    // holds the aj_derivative flags of an array: the source may use only those derivatives.
    AJ_VALUE_PARAMETER,

    AJ_VALUE_OPAQUE, // the host's own `handle`; `text` describes it: "a 'Grid'"
    AJ_VALUE_LENT,   // the compiler's own object number `integer`, which the host may hand back
} aj_value_kind;

typedef enum aj_derivative { AJ_HAS_GRAD = 1, AJ_HAS_DUAL = 2 } aj_derivative;

// A value of any kind may have a `handle`. Then the host is asked for the attributes that the
// compiler's version lacks, and gets the value back as AJ_VALUE_OPAQUE with that handle. While a
// kernel is being defined, a handle must stand for one object only.
typedef struct aj_value {
    aj_value_kind kind;
    const char *name; // of an argument that is passed by name, or of an item of a named tuple
    int64_t integer, carry;
    double real;
    const char *text;
    const struct aj_value *items;
    size_t count;
    aj_array *array;
    void *handle;
} aj_value;

// In the comments, `a` and `b` are the operands. Later releases may add questions, and a host
// declines those that it does not know.
typedef enum aj_question {
    AJ_ASK_NAME,       // what `name` means in the function `a`; if declined, the builtins follow
    AJ_ASK_IMPORT,     // the module `name`
    AJ_ASK_ATTRIBUTE,  // a.name
    AJ_ASK_MEMBER,     // b.name, where `b` is lent and has the struct type `a`: a method, usually
    AJ_ASK_ITEM,       // a[b]
    AJ_ASK_CALL,       // `a` called with the others; if declined, AJ_ASK_DEFINITION follows
    AJ_ASK_DEFINITION, // what to inline for a call of `a`; None has the arguments lent instead
    AJ_ASK_OPERATOR, // the operator spelled `name` on one or two operands: "+", "not", "in", "abs"
    AJ_ASK_ITEMS,    // a list of what iterating over `a` gives
    AJ_ASK_VALUE,    // the number, list or type that `a` stands for where a kernel needs one
    AJ_ASK_TEXT,     // `a` as a string, in the format `name`; "!r" asks for its representation
} aj_question;

// A binding embeds this as the first member of its own state.
//
// `ask` finds `*answer` zeroed, which declines. What the answer points to need last only until the
// next question. To fail, it returns false, with the message in `answer->text` and its aj_cause in
// `answer->integer`. It may use the context in any way but to destroy it.
typedef struct aj_host {
    bool (*ask)(struct aj_host *host, aj_question question, const char *name,
                const aj_value *operands, size_t count, aj_value *answer);
} aj_host;

// Makes a kernel of `call`, whose items are an AJ_VALUE_FUNCTION and one value for each of its
// parameters: a template argument, or an AJ_VALUE_PARAMETER. The kernel's parameters are all such
// values that it met, in the host's answers too, and then its results.
//
// The host is asked during this call only, and its answers are frozen: every launch and gradient
// sees the same. Captured arrays stay live, and must exist whenever the kernel is launched.
AJ_API aj_status aj_kernel_define(aj_context *context, aj_host *host, const aj_value *call,
                                  aj_kernel **kernel);

// Does nothing to a kernel that belongs to a module.
AJ_API void aj_kernel_destroy(aj_kernel *kernel);

// ---- Launches

typedef enum aj_argument_kind {
    AJ_ARGUMENT_INTEGER,
    AJ_ARGUMENT_FLOAT,
    AJ_ARGUMENT_NUMBERS,
    AJ_ARGUMENT_ARRAY,
} aj_argument_kind;

// Made by the four functions below. Arguments with no name go first, by position.
typedef struct aj_argument {
    const char *name;
    aj_argument_kind kind;
    aj_type type; // of `numbers`
    size_t count; // of `numbers`
    union {
        int64_t integer;
        double real;
        const void *numbers;
        aj_array *array;
    } as;
} aj_argument;

AJ_API aj_argument aj_integer_argument(const char *name, int64_t value);
AJ_API aj_argument aj_float_argument(const char *name, double value);
AJ_API aj_argument aj_numbers_argument(const char *name, aj_type type, const void *numbers,
                                       size_t count);
AJ_API aj_argument aj_array_argument(const char *name, aj_array *array);

// Runs a kernel. It may return before the device has finished, unless the kernel prints or is
// checked.
AJ_API aj_status aj_launch(aj_kernel *kernel, const aj_argument *arguments, size_t count);

// Runs a kernel's gradient, given the arguments of the forward launch and memory as that launch
// left it. It adds to the gradients of what the kernel read, zeroes those of what it assigned,
// and changes no value. If the kernel has been launched, and certainly overwrites a value that
// its derivative needs, that is an error; if it only may, a warning.
AJ_API aj_status aj_launch_grad(aj_kernel *kernel, const aj_argument *arguments, size_t count);

// Sets written[i] for each parameter i whose array the kernel's source may write.
AJ_API aj_status aj_kernel_writes(aj_kernel *kernel, const aj_argument *arguments, size_t count,
                                  bool *written);

// ---- The tape

// Starts recording launches and writes to arrays, along with whatever they overwrite that a
// derivative will need. Until the tape ends, it keeps alive the arrays and modules that it saw,
// and the caller must keep alive any memory that they wrap.
AJ_API aj_status aj_tape_begin(aj_context *context);

// Stops recording and runs the recorded launches' gradients, last first. Seed the outputs'
// gradients before this call. Afterwards every value is as the last launch left it.
AJ_API aj_status aj_tape_backward(aj_context *context);

// Stops recording and forgets what was recorded.
AJ_API void aj_tape_discard(aj_context *context);

// The most device memory that tapes begun from now on may hold; 0, the default, means a quarter
// of the device's. Past it, a tape keeps checkpoints and repeats launches in the backward pass.
// If even that cannot fit, aj_tape_backward fails with AJ_ERROR_MEMORY and names a budget that can.
AJ_API void aj_tape_set_budget(aj_context *context, uint64_t bytes);

typedef enum aj_tape_quantity {
    AJ_TAPE_BYTES_COPIED, // out of arrays
    AJ_TAPE_PEAK_BYTES,   // of device memory, as the budget counts it
    AJ_TAPE_LAUNCHES_REPEATED,
} aj_tape_quantity;

// Of the tape in use, or else of the last one.
AJ_API uint64_t aj_tape_statistic(const aj_context *context, aj_tape_quantity quantity);

// Stands for the gradients of a custom entry. It is called once, and sees the cells that the entry
// read or wrote as the entry left them, except those that the entry set to a constant before any
// other use. It may launch kernels and bare gradients and write to arrays; afterwards the tape
// undoes its changes to values. A kernel that draws random numbers draws those of the entry's one
// launch with the same arguments, or is refused. Any status but AJ_OK ends the backward pass with
// that status.
typedef aj_status aj_backward(aj_context *context, void *user);

// Records all launches and writes until aj_custom_end as one entry, whose gradient is `backward`.
// With NULL it has none: what the entry stores is a constant, to forward mode too. Pairs nest, and
// the outermost decides. Unless a tape is recording, both calls do nothing.
AJ_API aj_status aj_custom_begin(aj_context *context, aj_backward *backward, void *user);
AJ_API aj_status aj_custom_end(aj_context *context);

// ---- Recordings
//
// A recording is a tape that has ended and is kept, so that a framework can run it backward later,
// any number of times, as one node of its own graph. Derivatives enter and leave through its
// *ports*, whose gradients are the caller's to set and to read. Any other array that has a gradient
// is *state*. Its own gradient stays as it is: what a recording derives for state goes to the
// recording that wrote it, which is a *source* of this one.
//
// Between recordings, a cell of state becomes a constant if the host writes it, or a launch that
// surely does and reads no recorded value. Otherwise such a launch breaks the chain, as do a write
// through a share and the destruction of a source. A derivative other than zero is refused there.

typedef struct aj_recording aj_recording;

// Begins a tape that has no budget, and that aj_recording_end or aj_tape_discard ends. The ports
// are those of `inputs` and `outputs` that have gradients; an array may be in both.
AJ_API aj_status aj_recording_begin(aj_context *context, aj_array *const *inputs,
                                    size_t input_count, aj_array *const *outputs,
                                    size_t output_count);

// Gives NULL if all that was recorded is constant: no input is a port, and it used no recorded
// state. Any memory may change afterwards, but for loans that are both read-only and guarded.
AJ_API aj_status aj_recording_end(aj_context *context, aj_recording **recording);

// Acts on the ports' gradients as aj_tape_backward does, and changes no value. `pass` is a number
// that rises from one backward pass over a graph to the next. Within a pass, run each recording at
// most once, and before its sources.
AJ_API aj_status aj_recording_backward(aj_recording *recording, uint64_t pass);

// These fill a list as far as its capacity allows, and return how many there are. A recording is
// *current* while some state holds values that it wrote, so that it can still become a source.
AJ_API size_t aj_recording_sources(const aj_recording *recording, aj_recording **list,
                                   size_t capacity);
AJ_API size_t aj_current_recordings(const aj_context *context, aj_recording **list,
                                    size_t capacity);

AJ_API void aj_recording_destroy(aj_recording *recording);

// Makes the present values of the memory under an array constants to later recordings.
AJ_API void aj_array_detach(aj_array *array);

// While this is on, a launch outside a recording detaches each array that it may write.
AJ_API void aj_set_detaching(aj_context *context, bool on);

// A count that each aj_launch raises if it takes new random numbers. The same launch would not give
// the same results again, so a framework must not repeat it in place of keeping them.
AJ_API uint64_t aj_random_launches(const aj_context *context);

// ---- Forward mode

// Gives a float array, or a gradient, a dual of zeros, unless it has one. An array without a dual
// is a constant to forward mode. The dual of f16 and bf16 is f32. An array that has both a
// gradient and a dual also has a dual of its gradient.
AJ_API aj_status aj_array_require_dual(aj_array *array);

// The dual, which belongs to `array`, or NULL.
AJ_API aj_array *aj_array_dual(const aj_array *array);

// While forward mode is on, whatever changes a value also sets its dual to its derivative along
// the duals that were read: a launch, a gradient launch, the tape's backward pass, and a write by
// the host, which sets zero. So with v in the duals of a tape's inputs, the dual of each gradient
// gains the Hessian-vector product H v. The mode cannot change while a tape is in use.
AJ_API aj_status aj_set_forward_mode(aj_context *context, bool on);

// ---- Graphs

// Until aj_graph_end, launches, gradients, writes and whole tapes run as usual, and are recorded.
// The host may not read an array meanwhile.
AJ_API aj_status aj_graph_begin(aj_context *context);

// Stops recording. The graph keeps alive the arrays and modules that it saw, and the caller must
// keep alive any memory that they wrap.
AJ_API aj_status aj_graph_end(aj_context *context, aj_graph **graph);

// Stops recording and forgets what was recorded.
AJ_API void aj_graph_discard(aj_context *context);

// Does again what the recorded calls did, with the numbers that they were given, on the present
// contents of their arrays. It draws new random numbers, zeroes the arrays that were created while
// it recorded, and calls no backward function. It may return before the device has finished. If a
// recorded gradient does not hold for the present contents, it stops before that with
// AJ_ERROR_GRADIENT.
AJ_API aj_status aj_graph_launch(aj_graph *graph);

// How each part of the graph is replayed, and why, in JSON. The text lasts as long as the graph.
AJ_API aj_status aj_graph_explain(aj_graph *graph, const char **text);

AJ_API void aj_graph_destroy(aj_graph *graph);

// ---- An engine's Vulkan device, buffers and command buffers
//
// docs/engines.md has the rules for barriers, threads and lifetimes. The pointers to Vulkan's
// structures are its handles, so they need no cast, and this header needs none of Vulkan's.

struct VkBuffer_T;
struct VkCommandBuffer_T;
struct VkDevice_T;
struct VkDeviceCreateInfo;
struct VkInstance_T;
struct VkPhysicalDevice_T;
struct VkQueue_T;

typedef void aj_vulkan_function(void);

typedef enum aj_vulkan_flag {
    AJ_VULKAN_NO_ADDRESSES = 1, // reach arrays by descriptors, even if bufferDeviceAddress is on
} aj_vulkan_flag;

typedef struct aj_vulkan_device {
    aj_vulkan_function *(*get_instance_proc_addr)(struct VkInstance_T *instance, const char *name);
    struct VkInstance_T *instance;
    uint32_t api_version; // as in the instance's VkApplicationInfo; 1.2 or later
    struct VkPhysicalDevice_T *physical_device;
    struct VkDevice_T *device;
    const struct VkDeviceCreateInfo *create_info; // that made it; read only while it is opened
    struct VkQueue_T *queue;
    uint32_t queue_family;
    unsigned flags; // of aj_vulkan_flag
    // If set, it is called with true before each use of the queue, and with false after. It must
    // not use the context.
    void (*lock_queue)(void *user, bool lock);
    void *user;
} aj_vulkan_device;

// In place of aj_open_device: gives the context a device that the caller owns, and that must
// outlive the context and its shares. Only the features that `create_info` enabled are used.
AJ_API aj_status aj_open_vulkan(aj_context *context, const aj_vulkan_device *device);

// Bytes of a VkBuffer. An array's lowest element, which is its first unless a stride is negative,
// lies at `offset`.
typedef struct aj_vulkan_buffer {
    struct VkBuffer_T *buffer;
    uint64_t offset, size;
    uint32_t usage; // the VkBufferUsageFlags that it was created with
} aj_vulkan_buffer;

// As aj_array_borrow, for a buffer of the device that aj_open_vulkan was given. `loan` may be NULL,
// and has no address. Before the loan is released, the context waits for its own work.
AJ_API aj_status aj_array_borrow_vulkan(aj_context *context, aj_type type, int rank,
                                        const int64_t *shape, const int64_t *strides,
                                        const aj_vulkan_buffer *buffer, const aj_loan *loan,
                                        aj_array **array);

// As aj_array_share, on such a device.
AJ_API aj_status aj_array_share_vulkan(aj_array *array, aj_vulkan_buffer *buffer, aj_share **share);

// Records what aj_graph_launch does, with a barrier before and after, into a command buffer that is
// recording outside any render pass. The graph must outlive its execution. Each call draws new
// random numbers. A graph that needs the host part way is refused. The call first does
// aj_graph_check and aj_flush, and if it fails, it has recorded nothing.
AJ_API aj_status aj_graph_record_vulkan(aj_graph *graph, struct VkCommandBuffer_T *commands);

// Reports, once, what has gone wrong in those commands, in all executions that the caller has
// waited for: a failed check as AJ_ERROR_FAULT, or as AJ_ERROR_GRADIENT a loop that outgrew the
// room for its gradient. Commands recorded after that have more. It waits only if it has news.
AJ_API aj_status aj_graph_check(aj_graph *graph);

// ---- Tuning

typedef aj_status aj_trial(aj_context *context, void *user);

// Calls `trial`, and returns its status. No tape, recording, graph or profile sees its launches,
// they carry no tangents, and later launches draw the random numbers that they would have drawn. It
// may use only arrays that it creates.
AJ_API aj_status aj_run_aside(aj_context *context, aj_trial *trial, void *user);

// Keeps a value in the disk cache, if that is on, for this build of the library.
AJ_API aj_status aj_remember(aj_context *context, const char *name, const void *value, size_t size);

// Whether the disk cache has a value of this name and size. If so, it is copied to `value`.
AJ_API bool aj_recall(aj_context *context, const char *name, void *value, size_t size);

// ---- The profiler

// The device's time for the launches of a kernel, or of one of its tasks.
typedef struct aj_timing {
    const char *kernel;
    bool gradient;
    int task;      // its position in the kernel, or AJ_ANY for the whole kernel
    uint32_t line; // of a task
    bool parallel; // likewise
    uint64_t count;
    double seconds;     // of all those launches
    double least, most; // of one
} aj_timing;

typedef enum aj_profile_view {
    AJ_PROFILE_TOTALS, // each kernel and each task, in the order of their first launches
    AJ_PROFILE_TRACE,  // each launch of a task, in order; at least the last 100,000
} aj_profile_view;

// Needs AJ_OPTION_PROFILE. The list lasts until the next kernel runs, or the profile is cleared.
AJ_API aj_status aj_profile(aj_context *context, aj_profile_view view, const aj_timing **timings,
                            size_t *count);
AJ_API void aj_profile_clear(aj_context *context);

// ---- Explanations

typedef enum aj_explain_flag {
    AJ_EXPLAIN_GRAD = 1, // the gradient, in place of the kernel
    AJ_EXPLAIN_JSON = 2,
    AJ_EXPLAIN_LAST = 4, // for the arguments of the last launch, in place of those given
} aj_explain_flag;

// Compiles a kernel afresh and reports its tasks, the paths taken and the time of each stage.
// If `after` names a pass, the text is the code after that pass. A parameter with no argument
// is taken from its annotation. The text lasts until the context's next explanation.
AJ_API aj_status aj_explain(aj_kernel *kernel, const aj_argument *arguments, size_t count,
                            unsigned flags, const char *after, const char **text);

// ---- Building ahead of time

typedef enum aj_build_flag {
    AJ_BUILD_GRAD = 1, // the gradient, as well as the kernel
} aj_build_flag;

typedef struct aj_built {
    const void *module; // followed by a zero byte, which `size` does not count
    size_t size;
    const char *manifest; // JSON, which docs/manifest.md defines; NULL for an object
    const char *header;   // C, which docs/objects.md describes; NULL for any other target
} aj_built;

// Compiles a kernel for "spirv", "ptx:sm_90", "amdgpu:gfx950", "object" or their like. It opens no
// device. For "spirv", `features` lists, with commas between, what the device may be assumed to
// have; NULL asks for a portable module. Arguments give templates their values, and an array shows
// the type, rank and derivatives of those to come. A parameter with no argument is taken from its
// annotation. The result lasts until the context's next build.
AJ_API aj_status aj_build(aj_kernel *kernel, const aj_argument *arguments, size_t count,
                          unsigned flags, const char *target, const char *features,
                          const aj_built **built);

// The same, with a C identifier that an object's functions are called after, in place of the
// kernel.
AJ_API aj_status aj_build_named(aj_kernel *kernel, const char *name, const aj_argument *arguments,
                                size_t count, unsigned flags, const char *target,
                                const char *features, const aj_built **built);

// Loads a GPU module that was built, and compiles nothing. `path` is that of its manifest,
// "OUT.json", or of OUT. A context that has no device opens the kind that the module is for. The
// module's one kernel takes only such arguments as it was built for, and needs none for a template.
AJ_API aj_status aj_module_load_built(aj_context *context, const char *path, aj_module **module);

// The same from memory, which need not outlast the call; `name` stands for the manifest in errors.
AJ_API aj_status aj_module_parse_built(aj_context *context, const char *name, const char *manifest,
                                       size_t manifest_size, const void *code, size_t code_size,
                                       aj_module **module);

#ifdef __cplusplus
}
#endif

#endif
