// An open Vulkan device, and the files that share the work of running it.
//
// All work goes to one queue, with a barrier before each command. So memory that is released can
// be handed out again at once, and only the destruction of Vulkan's objects has to wait.

#pragma once

#include "device/device.h"
#include "device/vulkan/physical.h"

enum {
    BATCH_COUNT = 4,
    BATCH_COMMANDS = 128,
    BATCH_STAGING = 4 << 20, // bytes that one batch can move to or from the host
    // So many iterations are worth a submission of their own, if the device would be idle.
    WORTH_SUBMITTING = 1 << 20,
    // No device asks more of a descriptor. It also pads each array to whole words.
    SPAN_ALIGNMENT = 256,
};

static inline uint64_t span_length(uint64_t size) {
    return (MAX(size, 1) + SPAN_ALIGNMENT - 1) / SPAN_ALIGNMENT * SPAN_ALIGNMENT;
}

typedef struct Block Block;

// A range of a block: an allocation, or a hole.
typedef struct Span {
    Memory memory;
    Block *block;
    uint64_t offset, length;
    struct Span *next_hole;
    struct Span *next_piece; // of memory that is longer than the driver's largest allocation
    bool is_loan;            // the engine made it, and is told when it is released
} Span;

// One of the driver's allocations, with a buffer over all of it; or just an engine's buffer.
struct Block {
    VkDeviceMemory memory;
    VkBuffer buffer;
    uint64_t size, address;
    Span *holes;         // in order of offset, with no two adjacent
    uint64_t last_batch; // once it is empty, the last batch that may use it
    Block *next;
    VkBufferUsageFlags usage;
    uint32_t loans;  // the spans over an engine's buffer, which has no `memory` and no holes
    uint64_t origin; // the made-up address of such a buffer
};

// Staged bytes that go to the caller when their batch is complete.
typedef struct Download {
    void *target;
    const void *source;
    size_t size;
} Download;

typedef struct TexelView {
    VkBufferView handle;
    struct TexelView *next;
} TexelView;

typedef struct Batch {
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkFence fence;
    VkDescriptorPool descriptors; // once it has needed any
    TexelView *texel_views;
    Download download;
} Batch;

// Batches are numbered from one, and take turns at the ring.
typedef struct Queue {
    VkQueue handle;
    Batch ring[BATCH_COUNT];
    uint64_t submitted, completed;
    uint32_t commands;   // in the batch being recorded, as are the next three
    uint64_t iterations; // launched
    uint32_t descriptors;
    size_t staged;    // bytes of its share of the staging buffer
    VkResult failure; // once work has been lost, why
} Queue;

typedef struct TaskPipeline TaskPipeline;

typedef enum OperationKind { OPERATION_COPY, OPERATION_FILL, OPERATION_DISPATCH } OperationKind;

// A command as Vulkan takes it.
typedef struct Operation {
    OperationKind kind;
    uint32_t count; // of regions, or of workgroups
    VkBuffer source, target;
    const VkBufferCopy *regions; // a fill has one, with no source

    const TaskPipeline *pipeline;
    VkDescriptorSet set; // if it has descriptors
    const char *arguments;
    const Bits *inputs;    // the launch's, from which some of those came
    uint64_t spill_offset; // in `target`, of the arguments that are not pushed
} Operation;

struct Sequence {
    Arena arena;
    VkCommandPool pool;
    VECTOR(Batch) batches;
    VECTOR(VkCommandBuffer) buffers; // one of each
    uint32_t commands, descriptors;  // in the batch being recorded
    Memory *kept;                    // a list, through `owner`
    uint64_t last_batch;             // of the queue's, that may run it
    bool is_script;
    VECTOR(Operation) operations; // of a script
};

// How the launch being recorded reaches its arrays. The lists keep their room between launches.
typedef struct Windows {
    Arena arena;
    uint32_t count;
    VECTOR(Route) routes;                  // for each of Task.buffers, as are the next two
    VECTOR(uint64_t) origins;              // as in Dispatch
    VECTOR(uint64_t) shifts;               // from an offset in its memory to one in the pool
    VECTOR(uint64_t) addresses;            // for each window, as in Dispatch
    VECTOR(VkDescriptorBufferInfo) ranges; // for each binding
    Memory *pool;                          // if the arrays were copied
    bool are_bound; // by a prebuilt program: to descriptors, whatever the device has, and never
                    // pooled
} Windows;

typedef struct Layout {
    VkPipelineLayout handle;
    VkDescriptorSetLayout set;
} Layout;

// A task, compiled for one choice of routes.
struct TaskPipeline {
    const Task *task;
    const EntryPoint *entry;
    char *arguments; // room for those of a dispatch
    Layout layout;
    VkPipeline handle;
    bool is_ready;
    TaskPipeline *next;
};

struct Program {
    Arena arena;
    Task *tasks;
    const Prebuilt *prebuilt; // or NULL
    TaskPipeline *usual;      // for each task
    TaskPipeline *all;
    uint64_t last_batch;
    Program *next_discarded;
};

typedef struct Copier {
    bool is_wanted;
    bool may_compile; // once a kernel has been, since built modules run with no compiler
    Arena arena;      // of its tasks
    Program *program; // once it has been needed
} Copier;

typedef struct Gpu {
    Device device;
    Instance instance;
    Physical physical;
    VkDevice handle;
    DEVICE_FUNCTIONS(DECLARE_FUNCTION)
    Queue queue;
    Sequence *sequence; // while one is being made, commands go there
    Block staging;      // made along with the first memory
    char *staging_bytes;
    Block *blocks;
    uint64_t block_bytes;
    aj_vulkan_device lent; // if an engine owns `handle`; otherwise zeros
    Block *lent_buffers;   // in order of origin
    Windows windows;
    VkQueryPool timestamps; // once a launch has been timed
    Memory *spill;          // arguments that are not push constants
    Program *discarded;     // those that a batch may still use
    Copier copier;
    bool went_backward; // for take_turn
    bool has_warned_of_loops;
    struct Gpu *shadow; // see device.c
} Gpu;

// ---- device.c

// Reports a failure of the driver to do something, such as "create a pipeline".
aj_status vulkan_check(Gpu *gpu, VkResult result, const char *action);

// Returns `status`, unless the validation layer has complained, which is then the error.
aj_status vulkan_validated(Gpu *gpu, aj_status status);

// The status of `call`, which is not made in a forked child.
#define OWNED(device, call) (is_inherited(device) ? refuse_inherited(device) : (call))

// ---- engine.c

// Checks what an engine says of its device, and fills in Gpu.instance and Gpu.physical.
aj_status vulkan_describe_lent(Gpu *gpu, Mask mask);

extern const EngineKind vulkan_engine;

// ---- queue.c

void vulkan_close_queue(Gpu *gpu);

// As `vulkan_drain`, before something is destroyed. It waits as far as it can even if that fails.
void vulkan_settle(Gpu *gpu);

typedef enum Barrier {
    BARRIER_BETWEEN,     // two of our commands
    BARRIER_DOWNLOAD,    // before the host reads
    BARRIER_FROM_ENGINE, // after commands of any kind
    BARRIER_TO_ENGINE,   // before those, and the host
} Barrier;

void vulkan_record_barrier(const Gpu *gpu, VkCommandBuffer commands, Barrier barrier);

// Each command is recorded between these, and runs after all before it.
aj_status vulkan_begin_command(Gpu *gpu, Batch **batch);
aj_status vulkan_end_command(Gpu *gpu, uint64_t iterations);

aj_status vulkan_submit(Gpu *gpu);
aj_status vulkan_drain(Gpu *gpu); // submits, and waits for all

// The number of the last batch that holds any command so far.
static inline uint64_t vulkan_last_batch(const Gpu *gpu) {
    return gpu->queue.submitted + (gpu->queue.commands > 0);
}

// ---- sequence.c

aj_status vulkan_make_sequence(Gpu *gpu, const Command *commands, size_t count, bool is_script,
                               Sequence **made);
aj_status vulkan_run_sequence(Gpu *gpu, Sequence *sequence);
void vulkan_drop_sequence(Gpu *gpu, Sequence *sequence);

// While one is being made, these take the places of beginning a command, submitting, releasing and
// writing.
aj_status vulkan_extend_sequence(Gpu *gpu, Batch **batch);
aj_status vulkan_cut_sequence(Gpu *gpu);
void vulkan_keep_for_sequence(Sequence *sequence, Memory *memory);
aj_status vulkan_write_in_sequence(Gpu *gpu, Buffer target, const void *data, size_t size);

// ---- operations.c

// Records the command that has begun, and keeps it too if a script is being made.
aj_status vulkan_record(Gpu *gpu, const Batch *batch, const Operation *operation);

void vulkan_record_script(const Gpu *gpu, const Sequence *script, VkCommandBuffer commands);

// ---- memory.c

void vulkan_measure_memory(Gpu *gpu);
aj_status vulkan_open_staging(Gpu *gpu); // unless it is open
void vulkan_close_memory(Gpu *gpu);
aj_status vulkan_allocate(Gpu *gpu, size_t size, Memory **memory);
aj_status vulkan_allocate_visible(Gpu *gpu, size_t size, Memory **memory);
void vulkan_release(Gpu *gpu, Memory *memory);

// Gives back to the driver the empty blocks that no batch uses, beyond a reserve.
void vulkan_trim_memory(Gpu *gpu);

// Where a buffer is, for Vulkan's commands and for shaders.
typedef struct Place {
    VkBuffer buffer;
    uint64_t offset, address;
    uint64_t room; // bytes from here to the end of the piece
} Place;

Place vulkan_place(Buffer buffer);

// ---- loans.c, for the entries of EngineKind

aj_status vulkan_lend(Gpu *gpu, const aj_vulkan_buffer *buffer, Type type, size_t size,
                      Buffer *lent);
aj_status vulkan_borrow(Gpu *gpu, uint64_t address, size_t size, Memory **memory);
void vulkan_return_loan(Gpu *gpu, Span *span);
aj_status vulkan_locate(Gpu *gpu, Buffer start, size_t size, aj_vulkan_buffer *buffer);

// ---- transfer.c

aj_status vulkan_write(Gpu *gpu, Buffer target, const void *data, size_t size);
aj_status vulkan_read(Gpu *gpu, Buffer source, void *data, size_t size);
aj_status vulkan_copy(Gpu *gpu, Buffer target, Buffer source, size_t size);
aj_status vulkan_copy_rows(Gpu *gpu, Buffer target, Buffer source, const Rows *rows);
aj_status vulkan_zero(Gpu *gpu, Buffer target, size_t size);

// ---- copier.c

// With no source, it zeroes one row. Neither may be called during a launch.
bool vulkan_copier_serves(const Gpu *gpu, Buffer target, const Buffer *source, const Rows *rows);
aj_status vulkan_run_copier(Gpu *gpu, Buffer target, const Buffer *source, const Rows *rows);
void vulkan_close_copier(Gpu *gpu);

// ---- program.c

// What modules are written for, given ADJOIN_VULKAN_AS_GPU.
SpirvDevice vulkan_describe_spirv(const Physical *physical);

aj_status vulkan_compile(Gpu *gpu, const Tasks *tasks, Notes *notes, Text *listing,
                         Program **compiled);
aj_status vulkan_load(Device *device, Prebuilt *prebuilt, Program **loaded);
void vulkan_discard(Gpu *gpu, Program *program);

// The pipeline for the routes in Gpu.windows. Unwinds.
const TaskPipeline *vulkan_find_pipeline(Gpu *gpu, Program *program, uint32_t task);

// Destroys the discarded programs that no batch uses.
void vulkan_trim_programs(Gpu *gpu);

// ---- windows.c

// Fills in Gpu.windows. It unwinds, and the second must follow it even then. That one takes the
// status of the launch, and returns it unless it has a failure of its own.
void vulkan_open_windows(Gpu *gpu, const Task *task, const Launch *launch);
aj_status vulkan_close_windows(Gpu *gpu, const Task *task, const Launch *launch, aj_status status);

// ---- descriptors.c

// Unwinds, and leaves in `layout` what must be destroyed.
void vulkan_create_layout(Gpu *gpu, Arena *scratch, const EntryPoint *entry, Layout *layout);
void vulkan_destroy_layout(Gpu *gpu, const Layout *layout);

// The first comes before a command begins, and the second makes a set of Gpu.windows within it.
aj_status vulkan_reserve_descriptors(Gpu *gpu, const EntryPoint *entry);
aj_status vulkan_write_descriptors(Gpu *gpu, Batch *batch, const TaskPipeline *pipeline,
                                   VkDescriptorSet *made);

// For a batch that is complete.
void vulkan_release_descriptors(Gpu *gpu, Batch *batch);

// ---- launch.c

// Unless `seconds` is NULL, it waits, and gives the time of the dispatches.
aj_status vulkan_launch(Gpu *gpu, Program *program, const Launch *launch, double *seconds);
