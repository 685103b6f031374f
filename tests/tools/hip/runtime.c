// HIP's entry points. Work happens at once, unless its stream is capturing.
//
//   ADJOIN_TEST_AMD_GPUS  the chips, separated by commas, as HIP names them; or `none`. A name may
//                         end in `@64` for that size of wave.
//   ADJOIN_TEST_FAULT     FUNCTION:N:CODE makes the Nth call of an entry point return that code
//   ADJOIN_TEST_HIP_LOG   a file that gets the name of each entry point called

#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/os.h"
#include "device/hip/driver.h"
#include "machine.h"

#define EXPORTED __attribute__((visibility("default")))
#define X(ours, theirs, parameters) EXPORTED CudaResult hip##theirs parameters;
HIP_OWN_FUNCTIONS(X)
#undef X
#define X(ours, theirs) EXPORTED __typeof__(*((CudaDriver *)0)->ours) hip##theirs;
HIP_SHARED_FUNCTIONS(X)
#undef X
EXPORTED const char *hipGetErrorName(CudaResult result);
EXPORTED Tally *stand_in_tally(void);

enum { MULTIPROCESSORS = 3, NO_BINARY_FOR_GPU = 209, NOT_FOUND = 500, ALIGNMENT = 16 };
#define MEMORY_SIZE ((size_t)8 << 30)

void give_up(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fputs("the stand-in for HIP: ", stderr);
    (void)vfprintf(stderr, format, arguments);
    (void)fputs("\n", stderr);
    va_end(arguments);
    abort();
}

// Calls are counted from when the variable changes.
static CudaResult injected_fault(const char *function) {
    static char fault[128];
    static long calls;
    FILE *log =
        os_variable("ADJOIN_TEST_HIP_LOG") ? fopen(os_variable("ADJOIN_TEST_HIP_LOG"), "ae") : NULL;
    if (log) {
        (void)fprintf(log, "%s\n", function);
        (void)fclose(log);
    }
    const char *wanted = os_variable("ADJOIN_TEST_FAULT") ? os_variable("ADJOIN_TEST_FAULT") : "";
    if (strcmp(wanted, fault) != 0) {
        (void)snprintf(fault, sizeof fault, "%s", wanted);
        calls = 0;
    }
    size_t length = strlen(function);
    char *code = NULL;
    if (strncmp(fault, function, length) != 0 || fault[length] != ':' ||
        strtol(fault + length + 1, &code, 10) != ++calls)
        return CUDA_OK;
    tally.faults++;
    return (CudaResult)strtol(code + 1, NULL, 10);
}

#define MAY_FAIL()                                                                                 \
    do {                                                                                           \
        CudaResult fault = injected_fault(__func__);                                               \
        if (fault)                                                                                 \
            return fault;                                                                          \
    } while (0)

// Guards the allocations and the running of kernels. A test may catch a crash while this is held.
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

Tally tally;
Tally *stand_in_tally(void) { return &tally; }

// ---- Devices

static _Thread_local int current;

// The name runs to the next comma. NULL if there is no such GPU.
static const char *chip_of(int device) {
    const char *names = os_variable("ADJOIN_TEST_AMD_GPUS");
    names = names ? names : "gfx942:sramecc+:xnack-";
    for (; names && device > 0; device--)
        names = strchr(names, ',') ? strchr(names, ',') + 1 : NULL;
    return device == 0 && names && strcmp(names, "none") != 0 ? names : NULL;
}

static int wave_of(int device) {
    const char *chip = chip_of(device);
    return chip[3] == '9' || chip[strcspn(chip, ",@")] == '@' ? 64 : 32;
}

const char *hipGetErrorName(CudaResult result) {
    return result == NO_BINARY_FOR_GPU ? "hipErrorNoBinaryForGpu" : "hipErrorUnknown";
}

CudaResult hipInit(unsigned flags) {
    MAY_FAIL();
    return flags ? CUDA_INVALID_VALUE : chip_of(0) ? CUDA_OK : HIP_INVALID_DEVICE;
}

CudaResult hipDriverGetVersion(int *version) {
    const char *chosen = os_variable("ADJOIN_TEST_HIP_VERSION");
    *version = chosen ? (int)strtol(chosen, NULL, 10) : 60342134;
    return CUDA_OK;
}

CudaResult hipGetDeviceCount(int *count) {
    for (*count = 0; chip_of(*count);)
        ++*count;
    return *count ? CUDA_OK : CUDA_NO_DEVICE;
}

CudaResult hipGetDeviceProperties(HipProperties *properties, int device) {
    MAY_FAIL();
    const char *chip = chip_of(device);
    if (!chip)
        return HIP_INVALID_DEVICE;
    *properties = (HipProperties){.name = "Stand-in",
                                  .memory_size = MEMORY_SIZE,
                                  .wave = wave_of(device),
                                  .multiprocessors = MULTIPROCESSORS};
    memcpy(properties->chip, chip, strcspn(chip, ",@"));
    return CUDA_OK;
}

CudaResult hipGetDevice(int *device) {
    *device = current;
    return CUDA_OK;
}

CudaResult hipSetDevice(int device) {
    MAY_FAIL();
    if (!chip_of(device))
        return HIP_INVALID_DEVICE;
    current = device;
    return CUDA_OK;
}

// ---- Memory

// It ends within ALIGNMENT bytes of a page that cannot be touched, and one lies before it too.
typedef struct Block {
    char *mapping, *start;
    size_t mapped, size;
    struct Block *next;
} Block;

static Block *blocks;
static size_t allocated;

static char *pointer_to(CudaAddress address) {
    return (char *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

void check_reach(uint64_t address, size_t size) {
    for (const Block *block = blocks; block; block = block->next)
        if (size <= block->size && address - (uintptr_t)block->start <= block->size - size)
            return;
    give_up("%zu bytes at %#zx are not in an allocation", size, (size_t)address);
}

CudaResult hipMalloc(CudaAddress *address, size_t size) {
    MAY_FAIL();
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t inner = (size + page - 1) / page * page;
    if (size > MEMORY_SIZE - allocated)
        return CUDA_OUT_OF_MEMORY;
    char *mapping =
        mmap(NULL, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    Block *block = malloc(sizeof(Block));
    if (!block || mapping == MAP_FAILED || mprotect(mapping + page, inner, PROT_READ | PROT_WRITE))
        give_up("the host has no memory for %zu bytes", size);
    char *start = mapping + page + (inner - size) / ALIGNMENT * ALIGNMENT;
    memset(start, 0xa5, MIN(size, page));
    pthread_mutex_lock(&lock);
    *block = (Block){mapping, start, inner + 2 * page, size, blocks};
    blocks = block;
    allocated += size;
    pthread_mutex_unlock(&lock);
    *address = (uintptr_t)start;
    return CUDA_OK;
}

CudaResult hipFree(CudaAddress address) {
    pthread_mutex_lock(&lock);
    Block **link = &blocks;
    while (*link && (*link)->start != pointer_to(address))
        link = &(*link)->next;
    Block *block = *link;
    if (!block)
        give_up("%#llx is freed, and is not an allocation", address);
    *link = block->next;
    allocated -= block->size;
    pthread_mutex_unlock(&lock);
    munmap(block->mapping, block->mapped);
    free(block);
    return CUDA_OK;
}

// ---- Work

// A launch if it has a kernel, or else a copy of rows, which with no source is a fill.
typedef struct Work {
    const Kernel *kernel;
    uint32_t blocks, threads;
    CudaAddress target, source;
    size_t size, count, target_stride, source_stride;
    unsigned char byte;
    struct Work *next;
    uint64_t arguments[4096 / sizeof(uint64_t)];
} Work;

struct CUgraph_st {
    Work *first, **end;
    int references;
};

struct CUstream_st {
    int device;
    CudaGraph capture;
};

static void perform(const Work *work) {
    pthread_mutex_lock(&lock);
    if (work->kernel)
        run_grid(work->kernel, work->blocks, work->threads, work->arguments);
    for (size_t row = 0; row < work->count; row++) {
        CudaAddress target = work->target + row * work->target_stride;
        CudaAddress source = work->source + row * work->source_stride;
        check_reach(target, work->size);
        if (work->source) {
            check_reach(source, work->size);
            memcpy(pointer_to(target), pointer_to(source), work->size);
        } else {
            memset(pointer_to(target), work->byte, work->size);
        }
    }
    pthread_mutex_unlock(&lock);
}

static void check_stream(CudaStream stream, bool may_capture) {
    if (stream && stream->device != current)
        give_up("a stream of GPU %d is used while GPU %d is current", stream->device, current);
    if (stream && stream->capture && !may_capture)
        give_up("a stream is waited for while it captures");
}

static void *copy_of(const void *data, size_t size) {
    void *copy = malloc(size);
    if (!copy)
        give_up("the host has no memory");
    return memcpy(copy, data, size);
}

static CudaResult submit(CudaStream stream, const Work *work) {
    check_stream(stream, true);
    if (stream && stream->capture) {
        Work *kept = *stream->capture->end = copy_of(work, sizeof(Work));
        stream->capture->end = &kept->next;
    } else {
        perform(work);
    }
    return CUDA_OK;
}

CudaResult hipMemsetD8Async(CudaAddress target, unsigned char byte, size_t size,
                            CudaStream stream) {
    MAY_FAIL();
    return submit(stream, &(Work){.target = target, .size = size, .count = 1, .byte = byte});
}

CudaResult hipMemcpyDtoDAsync(CudaAddress target, CudaAddress source, size_t size,
                              CudaStream stream) {
    MAY_FAIL();
    return submit(stream, &(Work){.target = target, .source = source, .size = size, .count = 1});
}

CudaResult hipMemcpy2DAsync(CudaAddress target, size_t target_stride, CudaAddress source,
                            size_t source_stride, size_t size, size_t count, unsigned kind,
                            CudaStream stream) {
    MAY_FAIL();
    if (kind != HIP_DEVICE_TO_DEVICE || size > MIN(target_stride, source_stride))
        return HIP_INVALID_PITCH;
    return submit(stream, &(Work){NULL, 0, 0, target, source, size, count, target_stride,
                                  source_stride, .byte = 0});
}

static CudaResult transfer(void *target, const void *source, CudaAddress address, size_t size,
                           CudaStream stream) {
    check_stream(stream, false);
    pthread_mutex_lock(&lock);
    check_reach(address, size);
    memcpy(target, source, size);
    pthread_mutex_unlock(&lock);
    return CUDA_OK;
}

CudaResult hipMemcpyHtoDAsync(CudaAddress target, const void *source, size_t size,
                              CudaStream stream) {
    MAY_FAIL();
    return transfer(pointer_to(target), source, target, size, stream);
}

CudaResult hipMemcpyDtoHAsync(void *target, CudaAddress source, size_t size, CudaStream stream) {
    MAY_FAIL();
    return transfer(target, pointer_to(source), source, size, stream);
}

// ---- Modules

CudaResult hipModuleLoadData(CudaModule *module, const void *image) {
    MAY_FAIL();
    *module = (CudaModule)load_module(image, chip_of(current));
    return *module ? CUDA_OK : NO_BINARY_FOR_GPU;
}

CudaResult hipModuleUnload(CudaModule module) {
    unload_module((Module *)module);
    return CUDA_OK;
}

CudaResult hipModuleGetFunction(CudaFunction *function, CudaModule module, const char *name) {
    MAY_FAIL();
    Module *loaded = (Module *)module;
    for (uint32_t i = 0; i < loaded->count; i++) {
        if (!strcmp(loaded->kernels[i].name, name)) {
            *function = (CudaFunction)&loaded->kernels[i];
            return CUDA_OK;
        }
    }
    return NOT_FOUND;
}

// A kernel that needs scratch memory gets a block that is not a power of two.
CudaResult hipModuleOccupancyMaxPotentialBlockSize(int *block_count, int *threads,
                                                   CudaFunction function, size_t shared,
                                                   int most_threads) {
    MAY_FAIL();
    *threads = MIN(((const Kernel *)function)->private_bytes ? 192 : LARGEST_BLOCK, most_threads);
    *block_count = 2 * MULTIPROCESSORS;
    return shared ? CUDA_INVALID_VALUE : CUDA_OK;
}

CudaResult hipModuleLaunchKernel(CudaFunction function, unsigned block_count, unsigned blocks_y,
                                 unsigned blocks_z, unsigned threads, unsigned threads_y,
                                 unsigned threads_z, unsigned shared, CudaStream stream,
                                 void **parameters, void **extra) {
    MAY_FAIL();
    Work work = {(const Kernel *)function, block_count, .threads = threads};
    uint64_t all = (uint64_t)block_count * threads;
    if (blocks_y * blocks_z * threads_y * threads_z != 1 || shared || extra || !all ||
        all > UINT32_MAX || threads > LARGEST_BLOCK ||
        (work.kernel->needs_waves && threads % work.kernel->wave))
        give_up("%s is launched with %u blocks of %u", work.kernel->name, block_count, threads);
    if ((int)work.kernel->wave != wave_of(current))
        give_up("%s has waves of %u lanes, unlike its GPU", work.kernel->name, work.kernel->wave);
    memcpy(work.arguments, parameters[0], work.kernel->argument_bytes);
    return submit(stream, &work);
}

// ---- Streams and events

struct CUevent_st {
    double seconds;
};

CudaResult hipStreamCreateWithFlags(CudaStream *stream, unsigned flags) {
    MAY_FAIL();
    if (flags != CUDA_NON_BLOCKING)
        return CUDA_INVALID_VALUE;
    *stream = copy_of(&(struct CUstream_st){current, NULL}, sizeof **stream);
    return CUDA_OK;
}

CudaResult hipStreamSynchronize(CudaStream stream) {
    MAY_FAIL();
    check_stream(stream, false);
    return CUDA_OK;
}

CudaResult hipStreamWaitEvent(CudaStream stream, CudaEvent event, unsigned flags) {
    check_stream(stream, false);
    return event->seconds && !flags ? CUDA_OK : CUDA_INVALID_VALUE;
}

CudaResult hipStreamDestroy(CudaStream stream) {
    check_stream(stream, false);
    free(stream);
    return CUDA_OK;
}

CudaResult hipEventCreateWithFlags(CudaEvent *event, unsigned flags) {
    MAY_FAIL();
    if (flags & ~CUDA_UNTIMED)
        return CUDA_INVALID_VALUE;
    *event = copy_of(&(struct CUevent_st){0}, sizeof **event);
    return CUDA_OK;
}

CudaResult hipEventRecord(CudaEvent event, CudaStream stream) {
    check_stream(stream, false);
    event->seconds = os_seconds();
    return CUDA_OK;
}

CudaResult hipEventElapsedTime(float *milliseconds, CudaEvent start, CudaEvent end) {
    *milliseconds = (float)(1e3 * (end->seconds - start->seconds));
    return CUDA_OK;
}

CudaResult hipEventDestroy(CudaEvent event) {
    free(event);
    return CUDA_OK;
}

// ---- Graphs

CudaResult hipStreamBeginCapture(CudaStream stream, unsigned mode) {
    MAY_FAIL();
    check_stream(stream, false);
    if (!stream || mode != CUDA_CAPTURE_RELAXED)
        return CUDA_INVALID_VALUE;
    stream->capture = copy_of(&(struct CUgraph_st){.references = 1}, sizeof *stream->capture);
    stream->capture->end = &stream->capture->first;
    return CUDA_OK;
}

CudaResult hipStreamEndCapture(CudaStream stream, CudaGraph *graph) {
    *graph = stream->capture;
    stream->capture = NULL;
    return *graph ? CUDA_OK : CUDA_INVALID_VALUE;
}

CudaResult hipGraphInstantiateWithFlags(CudaReplay *replay, CudaGraph graph,
                                        unsigned long long flags) {
    MAY_FAIL();
    if (flags)
        return CUDA_INVALID_VALUE;
    graph->references++;
    *replay = (CudaReplay)graph;
    return CUDA_OK;
}

CudaResult hipGraphLaunch(CudaReplay replay, CudaStream stream) {
    MAY_FAIL();
    check_stream(stream, false);
    for (const Work *work = ((CudaGraph)replay)->first; work; work = work->next)
        perform(work);
    return CUDA_OK;
}

CudaResult hipGraphDestroy(CudaGraph graph) {
    if (--graph->references)
        return CUDA_OK;
    for (Work *next = graph->first, *work = next; work; work = next) {
        next = work->next;
        free(work);
    }
    free(graph);
    return CUDA_OK;
}

CudaResult hipGraphExecDestroy(CudaReplay replay) { return hipGraphDestroy((CudaGraph)replay); }
