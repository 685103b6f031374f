// What is HIP's alone. The rest of the device is in device/cuda.
//
// HIP has no contexts to push, only a current GPU for each thread. It is given machine code, which
// libLLVM and ld.lld make.

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "base/os.h"
#include "device/cuda/card.h"
#include "device/hip/driver.h"
#include "toolchain/code_object.h"

typedef struct AmdCard {
    Card card;
    HipDriver driver;
    AmdgpuChip chip;
    const Llvm *llvm;
    uint32_t depth; // of calls that have entered
    int outer;      // the GPU that was current before the first of them
} AmdCard;

static bool open_driver(Card *card) {
    return hip_open_driver(&card->driver, &((AmdCard *)card)->driver);
}

static const char *name_result(const Card *card, CudaResult result) {
    const char *name = ((const AmdCard *)card)->driver.GetErrorName(result);
    return name ? name : "an unknown error";
}

// Code that names neither xnack nor sramecc runs however they are set, so only the chip counts.
static CudaResult describe(Card *card, Arena *scratch) {
    AmdCard *own = (AmdCard *)card;
    Device *device = &card->device;
    HipProperties properties = {0};
    CudaResult result = own->driver.Describe(&properties, card->index);
    if (result != CUDA_OK)
        return result;
    const char *chip = arena_string(scratch, properties.chip, sizeof(properties.chip));
    chip = arena_format(scratch, "%.*s:wave%d", (int)strcspn(chip, ":"), chip, properties.wave);
    AmdgpuTools tools = {0};
    const char *reason = amdgpu_find_chip(scratch, chip, &own->chip);
    if (!reason && !card->is_for_loading)
        reason = amdgpu_find_tools(scratch, &own->chip, &tools);
    own->llvm = tools.llvm;
    card->obstacle = reason ? "cannot be used" : NULL;
    card->warp = own->chip.wave;
    card->multiprocessors = (uint32_t)properties.multiprocessors;
    device->target = amdgpu_target();
    device->memory_size = properties.memory_size;
    (void)snprintf(device->description, sizeof(device->description),
                   "%.64s, %s, %zu MiB, HIP %d.%d; %s", properties.name, chip,
                   properties.memory_size >> 20, card->driver.version / HIP_MAJOR,
                   card->driver.version % HIP_MAJOR / HIP_MINOR,
                   reason ? reason : "this back end has not been run on hardware");
    return CUDA_OK;
}

static CudaResult enter(Card *card) {
    AmdCard *own = (AmdCard *)card;
    CudaResult result = own->depth ? CUDA_OK : own->driver.GetDevice(&own->outer);
    if (result == CUDA_OK && !own->depth && own->outer != card->index)
        result = own->driver.SetDevice(card->index);
    own->depth += result == CUDA_OK;
    return result;
}

static void leave(Card *card) {
    AmdCard *own = (AmdCard *)card;
    if (!--own->depth && own->outer != card->index)
        own->driver.SetDevice(own->outer);
}

static CudaResult copy_rows(const Card *card, CudaAddress target, CudaAddress source,
                            const Rows *rows) {
    const HipDriver *driver = &((const AmdCard *)card)->driver;
    CudaResult result =
        driver->CopyRows(target, rows->target_stride, source, rows->source_stride, rows->size,
                         rows->count, HIP_DEVICE_TO_DEVICE, card->device.stream);
    return result == HIP_INVALID_PITCH ? CUDA_INVALID_VALUE : result;
}

static CudaResult find_occupancy(const Card *card, const LoadedEntry *loaded, int *blocks,
                                 int *threads) {
    const HipDriver *driver = &((const AmdCard *)card)->driver;
    return driver->Occupancy(blocks, threads, loaded->function, 0, PTX_LARGEST_BLOCK);
}

static bool has_feature(const Card *card, const char *name) {
    const AmdgpuChip *chip = &((const AmdCard *)card)->chip;
    return !strcmp(name, chip->name) || !strcmp(name, chip->wave == 32 ? "wave32" : "wave64");
}

static PtxEntry *generate(Card *card, Text *module, Arena *lasting, const Tasks *tasks,
                          Notes *notes) {
    AmdCard *own = (AmdCard *)card;
    AmdgpuTools tools = {.llvm = own->llvm};
    const char *reason = own->llvm ? NULL : amdgpu_find_tools(module->arena, &own->chip, &tools);
    if (reason)
        fail(card->device.environment, AJ_ERROR_DEVICE, NULL, "%s", reason);
    own->llvm = tools.llvm;
    double start = os_seconds();
    PtxEntry *entries = amdgpu_generate(module, lasting, &own->chip, tasks, notes);
    notes_time(notes, "llvm text", start);
    return entries;
}

// The text names the chip and the size of its waves.
static const char *identify_compiler(const Card *card, Arena *arena) {
    const Llvm *llvm = ((const AmdCard *)card)->llvm;
    FileStatus status = {0};
    files_status(llvm->path, &status);
    return arena_format(arena, "code object %u %" PRIu64 " %" PRId64, llvm->version, status.size,
                        status.modified);
}

static Bytes assemble(Card *card, const Text *module, const Location *location, Notes *notes) {
    (void)location;
    return amdgpu_code_object(&((AmdCard *)card)->chip, module, notes);
}

const Vendor amd_vendor = {
    .kind = &hip_device,
    .interface = "HIP",
    .text_suffix = "ll",
    .image_suffix = "hsaco",
    .card_size = sizeof(AmdCard),
    .open_driver = open_driver,
    .name_result = name_result,
    .describe = describe,
    .enter = enter,
    .leave = leave,
    .copy_rows = copy_rows,
    .find_occupancy = find_occupancy,
    .has_feature = has_feature,
    .generate = generate,
    .identify_compiler = identify_compiler,
    .assemble = assemble,
};
