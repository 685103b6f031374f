// The one table behind which each device keeps its memory, its compiler and its queue.
//
// Work takes effect in the order it was asked for, but only `read` and `finish` must wait for
// it. Memory and programs may be released while work that uses them is still queued. An entry
// that returns a status has it from `report`, and does not unwind.

#pragma once

#include "base/foreign.h"
#include "base/notes.h"
#include "device/cache.h"
#include "ir/kernel.h"
#include "ir/target.h"

typedef struct Device Device;
typedef struct Program Program;   // each device's own
typedef struct Sequence Sequence; // likewise

// A device's own record of an allocation begins with this.
typedef struct Memory {
    size_t size;
    char *host;        // the memory itself, on a device that shares the host's
    uint64_t address;  // on a device that can borrow
    void *owner;       // the runtime's Storage, which a graph keeps alive
    bool lacks_texels; // it cannot be a texel buffer
} Memory;

typedef struct Buffer {
    Memory *memory;
    size_t offset; // in bytes, of the element at offset zero; aligned to that element
} Buffer;

// `count` runs of `size` bytes, whose starts lie a stride apart.
typedef struct Rows {
    size_t size, count;
    size_t target_stride, source_stride;
} Rows;

// The bytes of a memory, from `begin` up to `end`, in which an array has its elements.
typedef struct ByteRange {
    size_t begin, end;
} ByteRange;

// A run of consecutive iterations of a task, counted in row-major order.
typedef struct Launch {
    uint32_t task;
    const uint64_t *trips; // for each axis
    uint64_t first, count; // count is not zero; a serial task has one iteration
    // The most workers that may run. Where Device.workers is zero, iteration `first + k` is
    // lane `k % lanes` of worker `k / lanes`, and the runtime asks for no more than fit.
    uint64_t workers;
    const Bits *inputs;    // for each of Task.inputs
    const Buffer *buffers; // for each of Task.buffers
    // For a device that cannot reach all of a buffer's memory at once. NULL means all of it.
    ByteRange (*reach)(const void *data, uint32_t buffer);
    const void *data;
} Launch;

static inline ByteRange launch_reach(const Launch *launch, uint32_t buffer) {
    return launch->reach ? launch->reach(launch->data, buffer)
                         : (ByteRange){0, launch->buffers[buffer].memory->size};
}

typedef enum CommandKind { COMMAND_LAUNCH, COMMAND_COPY, COMMAND_MEND, COMMAND_ZERO } CommandKind;

// A call of `launch`, `copy_rows`, `mend_rows` or `zero`, kept for later.
typedef struct Command {
    CommandKind kind;
    Buffer target, source;
    Rows rows; // of a zero, one
    Program *program;
    const Launch *launch;
} Command;

// A feature, an extension or a chip, by the name that a manifest gives it; or a limit.
typedef struct Need {
    const char *name;
    uint64_t least; // of a limit
} Need;

typedef VECTOR(Need) Needs;

// A module that was built ahead of time for this kind of device. Its tasks have the leaves and the
// counters of lowered ones, but not their code. They and the entries outlive the program.
typedef struct Prebuilt {
    const char *name; // for errors
    Bytes code;       // aligned for any type, and followed by a zero byte
    Tasks tasks;
    const void *entries; // for each task, an EntryPoint on Vulkan and otherwise a PtxEntry
    Needs features, extensions, limits;
    uint64_t most_bytes; // in one buffer; the device lowers it to what the module can reach
} Prebuilt;

typedef struct DeviceOptions {
    int index;                    // negative for the best one
    uint32_t threads;             // zero for one a core
    const aj_vulkan_device *lent; // if set, `vulkan` opens this
    bool is_for_loading; // so it need not find a compiler until it has something to compile
} DeviceOptions;

typedef VECTOR(aj_device_info) DeviceList;

typedef struct DeviceKind {
    const char *name;

    // Appends each device of this kind, or one entry that says why there is none. It
    // may unwind, from the arena.
    void (*list)(Arena *arena, DeviceList *list);
    aj_status (*open)(Environment *environment, DeviceOptions options, Device **device);
    void (*close)(Device *device);

    aj_status (*allocate)(Device *device, size_t size, Memory **memory); // zeroed; any size
    // If set: a record of memory that the caller owns, which must be this device's. Releasing the
    // record neither frees the memory nor waits.
    aj_status (*borrow)(Device *device, uint64_t address, size_t size, Memory **memory);
    void (*release)(Device *device, Memory *memory);
    aj_status (*write)(Device *device, Buffer target, const void *data, size_t size);
    aj_status (*read)(Device *device, Buffer source, void *data, size_t size);
    aj_status (*copy)(Device *device, Buffer target, Buffer source, size_t size); // disjoint
    // Several copies at once.
    aj_status (*copy_rows)(Device *device, Buffer target, Buffer source, const Rows *rows);
    // On a device that shares the host's memory: as `copy_rows`, but it writes only the rows that
    // differ, since the target may be read-only.
    aj_status (*mend_rows)(Device *device, Buffer target, Buffer source, const Rows *rows);
    aj_status (*zero)(Device *device, Buffer target, size_t size);

    // If set, it is called before each compilation starts, and may unwind. The first call may
    // change the device's kind, target and description.
    void (*settle)(Device *device, Arena *scratch);
    // Compiles lowered tasks, which outlive the program. `notes` receives decisions and times,
    // and `listing` the generated code as text; either may be NULL.
    aj_status (*compile)(Device *device, const Tasks *tasks, Notes *notes, Text *listing,
                         Program **program);
    void (*discard)(Device *device, Program *program);
    aj_status (*launch)(Device *device, Program *program, const Launch *launch);
    // If set: as `launch`, but it waits, and gives the time by the device's own clock.
    aj_status (*time_launch)(Device *device, Program *program, const Launch *launch,
                             double *seconds);
    aj_status (*finish)(Device *device);
    // If set: later work goes on this stream of the driver's, after all work so far.
    aj_status (*set_stream)(Device *device, void *stream);

    // If set: prepares commands, which outlive the sequence, to be queued at one stroke any number
    // of times. To decline, it leaves `*sequence` NULL and sets `*reason`.
    aj_status (*make_sequence)(Device *device, const Command *commands, size_t count,
                               Sequence **sequence, const char **reason);
    aj_status (*run_sequence)(Device *device, Sequence *sequence);
    void (*drop_sequence)(Device *device, Sequence *sequence);

    // If set: as `compile`, but of code that is finished. It names any need that it does not meet.
    aj_status (*load)(Device *device, Prebuilt *prebuilt, Program **program);
    aj_status (*flush)(Device *device); // if set, work may be held back until this or a wait
} DeviceKind;

// What a Vulkan device can also do if an engine has lent it.
typedef struct EngineKind {
    // A record of the `size` bytes that an array of this type takes in the engine's buffer. The
    // memory may begin before them. Its `address` is made up, but tells what overlaps it.
    aj_status (*lend)(Device *device, const aj_vulkan_buffer *buffer, Type type, size_t size,
                      Buffer *lent);
    // As DeviceKind.borrow, for the addresses of memory that is lent.
    aj_status (*borrow)(Device *device, uint64_t address, size_t size, Memory **memory);
    aj_status (*locate)(Device *device, Buffer start, size_t size, aj_vulkan_buffer *buffer);
    // Zeros that the host sees at `host`, with no wait. Only copies and zeros may use them.
    aj_status (*allocate_visible)(Device *device, size_t size, Memory **memory);

    // Makes a sequence that can be recorded into the engine's command buffers. Each recording takes
    // the inputs that its launches have then.
    aj_status (*make_script)(Device *device, const Command *commands, size_t count,
                             Sequence **script);
    void (*record_script)(Device *device, const Sequence *script, struct VkCommandBuffer_T *target);
} EngineKind;

// A device's own state begins with this.
struct Device {
    const DeviceKind *kind;
    const EngineKind *engine; // or NULL
    Environment *environment;
    Cache *cache;          // the context's, from after `open`; may be NULL
    aj_graph *graph;       // the one that is recording, whose table `kind` then is
    char name[32];         // such as "vulkan:0"
    char description[320]; // such as "AMD EPYC, AVX-512, 16 threads"
    Target target;
    void *stream;            // that its work goes on, if it has `set_stream`
    bool shares_host_memory; // then any Memory with a `host` will do, and work is never queued
    bool is_gpu;             // and not a driver that runs on the CPU
    uint32_t workers;        // threads that take turns at iterations; zero on a GPU
    uint32_t generation;     // of the process that opened it, if it has a driver
    uint64_t memory_size;
    uint64_t largest_allocation;
    size_t allocations;      // of large arrays in the host's memory, so far
    uint64_t largest_window; // unless zero, a longer array is slower to reach
};

// Whether a device with a driver was opened before a fork. It then never calls the driver, not even
// to release something, since the parent still uses that.
static inline bool is_inherited(const Device *device) {
    return device->generation != process_generation();
}

static inline aj_status refuse_inherited(const Device *device) {
    return report(device->environment, AJ_ERROR_DEVICE, NULL, "%s is lost: " FORKED_DRIVER,
                  device->name);
}

// For a device's `load`. It unwinds.
static inline _Noreturn void refuse_need(const Device *device, const Prebuilt *prebuilt,
                                         const char *need) {
    fail(device->environment, AJ_ERROR_DEVICE, NULL, "'%s' needs %s, which %s lacks (%s)",
         prebuilt->name, need, device->name, device->description);
}

#define NO_ENTRY_POINT "'%s' is damaged: its module has no entry point '%s'"

aj_status run_command(Device *device, const DeviceKind *kind, const Command *command);

extern const DeviceKind interp_device, cpu_device, vulkan_device, cuda_device, hip_device;
