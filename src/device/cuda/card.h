// One open GPU, and the files that share the work. They serve HIP too: what differs between the two
// drivers is in a Vendor.
//
// All work goes to `Device.stream`, in order. That order is why memory can be handed out again as
// soon as it is released. The functions here expect the card's context to be current, which the
// table in device.c sees to.

#pragma once

#include "codegen/ptx/ptx.h"
#include "device/cuda/driver.h"
#include "device/device.h"

struct LoadedEntry;

typedef struct Allocation {
    Memory memory;
    size_t capacity;         // zero if it is borrowed
    struct Allocation *next; // among the idle ones of its class
} Allocation;

enum { CLASSES_IN_OCTAVE = 8, ALLOCATION_CLASSES = 64 * CLASSES_IN_OCTAVE };

typedef struct Vendor Vendor;

// A vendor's own state begins with this.
typedef struct Card {
    Device device;
    const Vendor *vendor;
    CudaDriver driver;
    int index;
    uint32_t warp, multiprocessors;
    const char *obstacle; // NULL, or what keeps it from opening, such as "is too old"
    bool is_for_loading;  // as in DeviceOptions
    CudaContext context;  // on CUDA
    CudaStream own_stream;
    CudaEvent handover; // from one stream to the next
    bool went_backward; // for take_turn
    bool is_capturing;  // then nothing may wait for the stream
    CudaResult loss;    // the error after which the context is of no more use
    CudaEvent timers[2];
    Memory *spill; // for arguments that do not fit in a launch

    bool pools;
    uint64_t idle_bytes;
    Allocation *idle[ALLOCATION_CLASSES];
} Card;

typedef struct LoadedEntry {
    const PtxEntry *entry;
    CudaFunction function;
    uint32_t threads; // in the block that keeps a multiprocessor fullest
    uint32_t blocks;  // how many of those the GPU holds at once
    uint64_t *words;  // room for the arguments
} LoadedEntry;

struct Program {
    Arena arena;
    CudaModule module;
    LoadedEntry *entries; // for each task
};

// Those that take an arena or a text may unwind, and the others do not.
struct Vendor {
    const DeviceKind *kind;
    const char *interface;                  // such as "CUDA"
    const char *text_suffix, *image_suffix; // of the files for ADJOIN_DUMP; the second may be NULL
    size_t card_size;

    bool (*open_driver)(Card *card); // or else it sets the driver's `failure`
    const char *(*name_result)(const Card *card, CudaResult result);
    // Fills in the target, the description, the sizes and the obstacle of GPU `card->index`.
    CudaResult (*describe)(Card *card, Arena *scratch);
    // If set, these bracket the card's life. The second is called even if the first was not.
    CudaResult (*retain)(Card *card);
    void (*release)(Card *card);
    // These bracket each call into the driver, and nest.
    CudaResult (*enter)(Card *card);
    void (*leave)(Card *card);

    // CUDA_INVALID_VALUE declines the strides.
    CudaResult (*copy_rows)(const Card *card, CudaAddress target, CudaAddress source,
                            const Rows *rows);
    // If the entry dictates its block, this also readies the function for that.
    CudaResult (*find_occupancy)(const Card *card, const struct LoadedEntry *loaded, int *blocks,
                                 int *threads);

    // Whether it runs a module that a manifest says is for this chip, or this size of wave.
    bool (*has_feature)(const Card *card, const char *name);

    PtxEntry *(*generate)(Card *card, Text *module, Arena *lasting, const Tasks *tasks,
                          Notes *notes);
    // All that decides a module's machine code, besides its text.
    const char *(*identify_compiler)(const Card *card, Arena *arena);
    // The machine code, in the module's arena. `location` is for errors.
    Bytes (*assemble)(Card *card, const Text *module, const Location *location, Notes *notes);
};

extern const Vendor nvidia_vendor, amd_vendor;

static inline CudaAddress cuda_address(Buffer buffer) {
    return buffer.memory->address + buffer.offset;
}

// ---- device.c

// Reports any failure. `action` completes "failed to".
aj_status cuda_check(Card *card, CudaResult result, const char *action);
aj_status cuda_wait(Card *card);

// Records an event on the stream, and first creates it with these flags if it is NULL.
CudaResult cuda_mark(Card *card, CudaEvent *event, unsigned flags);

// ---- memory.c

aj_status cuda_allocate(Card *card, size_t size, Memory **memory);
aj_status cuda_borrow(Card *card, uint64_t address, size_t size, Memory **memory);
void cuda_release(Card *card, Memory *memory);

// Gives idle memory back to the driver, and says whether there was any.
bool cuda_trim(Card *card);

aj_status cuda_write(Card *card, Buffer target, const void *data, size_t size);
aj_status cuda_read(Card *card, Buffer source, void *data, size_t size);
aj_status cuda_copy_rows(Card *card, Buffer target, Buffer source, const Rows *rows);
aj_status cuda_zero(Card *card, Buffer target, size_t size);

// ---- program.c

aj_status cuda_compile(Card *card, const Tasks *tasks, Notes *notes, Text *listing,
                       Program **compiled);
aj_status cuda_load(Card *card, const Prebuilt *prebuilt, Program **loaded);
void cuda_discard(Card *card, Program *program);

// ---- launch.c

aj_status cuda_launch(Card *card, const Program *program, const Launch *launch);
aj_status cuda_time_launch(Card *card, const Program *program, const Launch *launch,
                           double *seconds);

// ---- graph.c

aj_status cuda_make_sequence(Card *card, const Command *commands, size_t count, Sequence **sequence,
                             const char **reason);
aj_status cuda_run_sequence(Card *card, Sequence *sequence);
void cuda_drop_sequence(const Card *card, Sequence *sequence);
