// The driver API. Work runs at once, but a kernel's fault shows only at the next wait, and lasts
// until the context is released. The process ends at a call with no context, at a handle that is
// not live, at freeing what queued work may use, and at releasing a context that still has
// resources.
//
//     ADJOIN_TEST_GPUS=61,90             the capability of each GPU, or "none"
//     ADJOIN_TEST_FAULT=cuName:N:RESULT  fails call N of a function, counted from cuInit
//     ADJOIN_TEST_OMIT=TEXT              leaves out each line of PTX that has this text

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "device/cuda/driver.h"
#include "machine.h"

#define EXPORTED __attribute__((visibility("default")))
#define X(name, version, parameters) EXPORTED CudaResult cu##name##version parameters;
CUDA_FUNCTIONS(X)
#undef X
EXPORTED CudaResult cuCtxGetCurrent(CudaContext *context);
EXPORTED Tally *stand_in_tally(void);

#define MEMORY_SIZE ((size_t)4 << 30)

enum {
    MOST_GPUS = 4,
    MULTIPROCESSORS = 2,
    RESIDENT_THREADS = 512, // in each
    MOST_HANDLES = 1 << 20,
    ADDRESS_BITS = 36,  // an allocation's address has its handle's number above these
    ADDRESS_BIAS = 256, // so that it is aligned no better than promised
    NO_SUCH_DEVICE = 101,
    NOT_FOUND = 500,
};

typedef enum Kind { FREE, STREAM, EVENT, LINKER, MODULE, ALLOCATION, GRAPH, REPLAY } Kind;

// A call that was captured: a launch, or else a copy if it has a source, or else a fill.
typedef struct Work {
    struct Work *next;
    CudaFunction function;
    Geometry geometry;
    CudaRows rows;
    unsigned char byte;
    char parameter[];
} Work;

typedef struct Handle {
    Kind kind;
    CudaContext context;
    uint64_t used; // the last launch or transfer that may use it
    size_t size;   // of an allocation, or of a linker's log
    char *bytes;   // an allocation's, followed by their marks; or a linker's image
    char *log;
    Module *module;
    double time;
    Work *work, **capture; // a stream that captures has the second, where its next work goes
} Handle;

struct CUctx_st {
    unsigned capability, references;
    size_t allocated;
    uint64_t resources;
    CudaResult pending, loss;
};

static const char image_mark[] = "stand-in image\n";

Tally tally;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[MOST_GPUS];
static int gpu_count = -1;
static long calls;
static uint64_t queued, finished;
static Handle handles[MOST_HANDLES];
static _Thread_local CudaContext stack[8];
static _Thread_local int depth;

void complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("CUDA stand-in: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    abort();
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        complain("the host is out of memory");
    return memory;
}

Tally *stand_in_tally(void) { return &tally; }

// ---- What every call does

static CudaResult injected(const char *name) {
    const char *fault = getenv("ADJOIN_TEST_FAULT");
    size_t length = strcspn(name, "_");
    if (!fault || strncmp(fault, name, length) != 0 || fault[length] != ':')
        return CUDA_OK;
    char *rest = NULL;
    long number = strtol(fault + length + 1, &rest, 10);
    tally.faults += ++calls == number;
    return calls == number ? (CudaResult)strtoul(rest + 1, NULL, 10) : CUDA_OK;
}

static CudaContext current(const char *name) {
    if (!depth || !stack[depth - 1]->references)
        complain("%s is called with no context", name);
    return stack[depth - 1];
}

static int take_lock(const char *name) {
    pthread_mutex_lock(&lock);
    if (gpu_count < 0 && strcmp(name, "cuInit") != 0)
        complain("%s is called before cuInit", name);
    return 0;
}

static void drop_lock(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

// A call that frees begins with the first, and any other with one of the rest.
#define LOCK __attribute__((cleanup(drop_lock), unused)) const int held = take_lock(__func__)
#define BEGIN                                                                                      \
    LOCK;                                                                                          \
    CudaResult injection = injected(__func__);                                                     \
    if (injection)                                                                                 \
    return injection
#define BEGIN_IN_CONTEXT                                                                           \
    BEGIN;                                                                                         \
    if (current(__func__)->loss)                                                                   \
    return current(__func__)->loss

static Handle *create(Kind kind) {
    static size_t next;
    size_t first = next;
    do
        next = (next + 1) % MOST_HANDLES;
    while ((handles[next].kind != FREE || !next) && next != first);
    if (handles[next].kind != FREE)
        complain("there are too many handles");
    handles[next] = (Handle){.kind = kind, .context = current("a function that creates")};
    handles[next].context->resources++;
    tally.resources++;
    return &handles[next];
}

static Handle *find(const void *pointer, Kind kind, const char *name) {
    size_t index = ((uintptr_t)pointer - (uintptr_t)handles) / sizeof(Handle);
    if (index >= MOST_HANDLES || handles[index].kind != kind ||
        handles[index].context != current(name))
        complain("%s is given a handle that is not live in this context", name);
    return &handles[index];
}

static CudaResult destroy(const void *pointer, Kind kind, const char *name) {
    Handle *handle = find(pointer, kind, name);
    if (handle->used > finished)
        complain("%s frees what queued work may use", name);
    handle->context->resources--;
    tally.resources--;
    handle->kind = FREE;
    return handle->context->loss;
}

// The default streams are 0, 1 and 2.
static bool is_capturing(CudaStream stream) {
    return (uintptr_t)stream > 2 && find(stream, STREAM, "a call with a stream")->capture;
}

static CudaResult capture(CudaStream stream, Work work, const void *parameter) {
    Handle *handle = (Handle *)stream;
    size_t size = work.function ? work.function->sizes[PARAMETER] : 0;
    Work *copy = *handle->capture = memcpy(allocate(1, sizeof(Work) + size), &work, sizeof(Work));
    if (size)
        memcpy(copy->parameter, parameter, size);
    handle->capture = &copy->next;
    return CUDA_OK;
}

static void enqueue(CudaStream stream, const char *name) {
    if (is_capturing(stream))
        complain("%s cannot be captured", name);
    tally.stream = (uintptr_t)stream;
    queued++;
}

// ---- Devices and contexts

CudaResult cuInit(unsigned flags) {
    calls = 0;
    BEGIN;
    const char *list = getenv("ADJOIN_TEST_GPUS");
    list = list ? list : "90";
    gpu_count = 0;
    for (char *end = NULL; gpu_count < MOST_GPUS && *list >= '0' && *list <= '9';
         list = end + (*end == ','))
        contexts[gpu_count++].capability = (unsigned)strtoul(list, &end, 10);
    return flags ? CUDA_INVALID_VALUE : gpu_count ? CUDA_OK : CUDA_NO_DEVICE;
}

CudaResult cuDriverGetVersion(int *version) {
    *version = 13000;
    return CUDA_OK;
}

CudaResult cuGetErrorName(CudaResult result, const char **name) {
    *name = NULL;
#define X(ours, theirs, value) *name = !*name && result == (value) ? #theirs : *name;
    CUDA_CONSTANTS(X)
#undef X
    return *name ? CUDA_OK : CUDA_INVALID_VALUE;
}

CudaResult cuDeviceGetCount(int *count) {
    BEGIN;
    *count = gpu_count;
    return CUDA_OK;
}

CudaResult cuDeviceGet(int *device, int index) {
    BEGIN;
    *device = index;
    return index >= 0 && index < gpu_count ? CUDA_OK : NO_SUCH_DEVICE;
}

CudaResult cuDeviceGetName(char *name, int size, int device) {
    BEGIN;
    snprintf(name, (size_t)size, "Stand-in %d", device);
    return CUDA_OK;
}

static unsigned most_shared(const struct CUctx_st *context) {
    unsigned capability = context->capability;
    return (capability == 75 ? 64 : capability == 80 ? 163 : capability < 90 ? 99 : 227) << 10;
}

CudaResult cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
    BEGIN;
    int capability = (int)contexts[device].capability;
    *value = attribute == CUDA_CAPABILITY_MAJOR   ? capability / 10
             : attribute == CUDA_CAPABILITY_MINOR ? capability % 10
             : attribute == CUDA_MULTIPROCESSORS  ? MULTIPROCESSORS
             : attribute == CUDA_MOST_SHARED      ? (int)most_shared(&contexts[device])
                                                  : -1;
    return *value < 0 ? CUDA_INVALID_VALUE : CUDA_OK;
}

CudaResult cuDeviceTotalMem_v2(size_t *size, int device) {
    BEGIN;
    *size = MEMORY_SIZE;
    return device < gpu_count ? CUDA_OK : NO_SUCH_DEVICE;
}

CudaResult cuDevicePrimaryCtxRetain(CudaContext *context, int device) {
    BEGIN;
    *context = &contexts[device];
    contexts[device].references++;
    return CUDA_OK;
}

CudaResult cuDevicePrimaryCtxRelease_v2(int device) {
    LOCK;
    CudaContext context = &contexts[device];
    if (!context->references)
        complain("a context is released more often than retained");
    if (--context->references)
        return CUDA_OK;
    if (context->resources || (depth && stack[depth - 1] == context))
        complain("a context is released while it is current, or has resources");
    context->pending = context->loss = CUDA_OK;
    return CUDA_OK;
}

CudaResult cuCtxPushCurrent_v2(CudaContext context) {
    LOCK;
    if (depth == sizeof(stack) / sizeof(*stack) || !context->references)
        complain("a context is pushed too often, or after its release");
    stack[depth++] = context;
    return CUDA_OK;
}

CudaResult cuCtxPopCurrent_v2(CudaContext *context) {
    LOCK;
    *context = current(__func__);
    depth--;
    return CUDA_OK;
}

CudaResult cuCtxGetCurrent(CudaContext *context) {
    *context = depth ? stack[depth - 1] : NULL;
    return CUDA_OK;
}

// ---- Streams and events

CudaResult cuStreamCreate(CudaStream *stream, unsigned flags) {
    BEGIN_IN_CONTEXT;
    *stream = (CudaStream)create(STREAM);
    return flags <= CUDA_NON_BLOCKING ? CUDA_OK : CUDA_INVALID_VALUE;
}

CudaResult cuStreamSynchronize(CudaStream stream) {
    LOCK;
    CudaContext context = current(__func__);
    if (is_capturing(stream))
        complain("the host waits for a stream that captures");
    finished = queued;
    tally.waits++;
    context->loss = context->loss ? context->loss : context->pending;
    context->loss = context->loss ? context->loss : injected(__func__);
    return context->loss;
}

CudaResult cuStreamWaitEvent(CudaStream stream, CudaEvent event, unsigned flags) {
    BEGIN_IN_CONTEXT;
    if (!find(event, EVENT, __func__)->used)
        complain("a stream waits for an event that was never recorded");
    enqueue(stream, __func__);
    tally.handovers++;
    return flags ? CUDA_INVALID_VALUE : CUDA_OK;
}

CudaResult cuStreamDestroy_v2(CudaStream stream) {
    LOCK;
    return destroy(stream, STREAM, __func__);
}

CudaResult cuEventCreate(CudaEvent *event, unsigned flags) {
    BEGIN_IN_CONTEXT;
    *event = (CudaEvent)create(EVENT);
    return flags & ~(unsigned)CUDA_UNTIMED ? CUDA_INVALID_VALUE : CUDA_OK;
}

CudaResult cuEventRecord(CudaEvent event, CudaStream stream) {
    BEGIN_IN_CONTEXT;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    enqueue(stream, __func__);
    Handle *handle = find(event, EVENT, __func__);
    handle->time = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
    handle->used = queued;
    return CUDA_OK;
}

CudaResult cuEventElapsedTime(float *milliseconds, CudaEvent start, CudaEvent end) {
    BEGIN_IN_CONTEXT;
    const Handle *last = find(end, EVENT, __func__);
    if (!last->used || last->used > finished)
        complain("an event is read before it has happened");
    *milliseconds = (float)(last->time - find(start, EVENT, __func__)->time);
    return CUDA_OK;
}

CudaResult cuEventDestroy_v2(CudaEvent event) {
    LOCK;
    return destroy(event, EVENT, __func__);
}

// ---- Memory

static size_t marks_offset(size_t size) { return (size + 7) / 8 * 8; }
static size_t mapped_size(size_t size) { return marks_offset(size) + size * sizeof(uint32_t); }

char *find_bytes(uint64_t address, size_t size, uint32_t **marks) {
    uint64_t index = address >> ADDRESS_BITS;
    uint64_t offset = address - (index << ADDRESS_BITS) - ADDRESS_BIAS;
    Handle *handle = &handles[index < MOST_HANDLES ? index : 0];
    if (handle->kind != ALLOCATION || offset > handle->size || size > handle->size - offset)
        return NULL;
    handle->used = queued;
    *marks = (uint32_t *)(handle->bytes + marks_offset(handle->size)) + offset;
    return handle->bytes + offset;
}

static char *reach(CudaAddress address, size_t size) {
    uint32_t *marks = NULL;
    char *bytes = find_bytes(address, size, &marks);
    if (!bytes)
        complain("a transfer of %zu bytes at %#llx is outside every allocation", size, address);
    return bytes;
}

CudaResult cuMemAlloc_v2(CudaAddress *address, size_t size) {
    BEGIN_IN_CONTEXT;
    if (!size || size > MEMORY_SIZE - current(__func__)->allocated)
        return size ? CUDA_OUT_OF_MEMORY : CUDA_INVALID_VALUE;
    char *bytes = mmap(NULL, mapped_size(size), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return CUDA_OUT_OF_MEMORY;
    Handle *handle = create(ALLOCATION);
    handle->bytes = memset(bytes, 0xa5, size < 1 << 16 ? size : 1 << 16);
    handle->size = size;
    handle->context->allocated += size;
    tally.allocations++;
    *address = ((CudaAddress)(handle - handles) << ADDRESS_BITS) + ADDRESS_BIAS;
    return CUDA_OK;
}

CudaResult cuMemFree_v2(CudaAddress address) {
    LOCK;
    Handle *handle = find(&handles[(address >> ADDRESS_BITS) % MOST_HANDLES], ALLOCATION, __func__);
    munmap(handle->bytes, mapped_size(handle->size));
    handle->context->allocated -= handle->size;
    return destroy(handle, ALLOCATION, __func__);
}

CudaResult cuPointerGetAttributes(unsigned count, unsigned *attributes, void **values,
                                  CudaAddress address) {
    BEGIN_IN_CONTEXT;
    const Handle *handle = &handles[(address >> ADDRESS_BITS) % MOST_HANDLES];
    CudaAddress base = ((CudaAddress)(handle - handles) << ADDRESS_BITS) + ADDRESS_BIAS;
    bool is_known = handle->kind == ALLOCATION && address - base < handle->size;
    for (unsigned i = 0; i < count; i++) {
        if (attributes[i] == CUDA_POINTER_TYPE)
            *(unsigned *)values[i] = is_known ? CUDA_DEVICE_MEMORY : 0;
        else if (attributes[i] == CUDA_POINTER_DEVICE)
            *(int *)values[i] = is_known ? (int)(handle->context - contexts) : -2;
        else if (attributes[i] == CUDA_POINTER_BASE)
            *(CudaAddress *)values[i] = is_known ? base : 0;
        else if (attributes[i] == CUDA_POINTER_SIZE)
            *(size_t *)values[i] = is_known ? handle->size : 0;
        else
            return CUDA_INVALID_VALUE;
    }
    return CUDA_OK;
}

// Pages that are zero already stay untouched, so that a large array costs nothing.
CudaResult cuMemsetD8Async(CudaAddress target, unsigned char byte, size_t size, CudaStream stream) {
    BEGIN_IN_CONTEXT;
    enum { PAGE = 4096 };
    if (is_capturing(stream))
        return capture(stream, (Work){.rows = {.target.address = target, .size = size}, byte},
                       NULL);
    enqueue(stream, __func__);
    char *bytes = reach(target, size);
    size_t head = -(uintptr_t)bytes % PAGE;
    size_t pages = !byte && size > head ? (size - head) / PAGE * PAGE : 0;
    madvise(bytes + head, pages, MADV_DONTNEED);
    memset(bytes, byte, pages ? head : size);
    if (pages)
        memset(bytes + head + pages, byte, size - head - pages);
    return CUDA_OK;
}

CudaResult cuMemcpyHtoDAsync_v2(CudaAddress target, const void *source, size_t size,
                                CudaStream stream) {
    BEGIN_IN_CONTEXT;
    enqueue(stream, __func__);
    memcpy(reach(target, size), source, size);
    return CUDA_OK;
}

CudaResult cuMemcpyDtoHAsync_v2(void *target, CudaAddress source, size_t size, CudaStream stream) {
    BEGIN_IN_CONTEXT;
    enqueue(stream, __func__);
    memcpy(target, reach(source, size), size);
    return CUDA_OK;
}

static void copy(CudaAddress target, CudaAddress source, size_t size) {
    if (target < source + size && source < target + size)
        complain("a copy overlaps itself");
    memcpy(reach(target, size), reach(source, size), size);
}

CudaResult cuMemcpyDtoDAsync_v2(CudaAddress target, CudaAddress source, size_t size,
                                CudaStream stream) {
    BEGIN_IN_CONTEXT;
    if (is_capturing(stream))
        return capture(stream, (Work){.rows = {{.address = source}, {.address = target}, size, 1}},
                       NULL);
    enqueue(stream, __func__);
    copy(target, source, size);
    return CUDA_OK;
}

// The real one may refuse any stride that it did not choose. This refuses the odd ones.
static bool is_plain(const CudaRowsEnd *end, size_t size) {
    return end->memory_type == CUDA_DEVICE_MEMORY && !end->x && !end->y && end->stride >= size &&
           end->stride % 2 == 0;
}

CudaResult cuMemcpy2DAsync_v2(const struct CUDA_MEMCPY2D_st *rows, CudaStream stream) {
    BEGIN_IN_CONTEXT;
    const CudaRows *all = (const CudaRows *)rows;
    if (!is_plain(&all->source, all->size) || !is_plain(&all->target, all->size))
        return CUDA_INVALID_VALUE;
    if (is_capturing(stream))
        return capture(stream, (Work){.rows = *all}, NULL);
    enqueue(stream, __func__);
    for (size_t row = 0; row < all->count; row++)
        copy(all->target.address + row * all->target.stride,
             all->source.address + row * all->source.stride, all->size);
    return CUDA_OK;
}

// ---- Modules and launches

CudaResult cuLinkCreate_v2(unsigned count, unsigned *options, void **values, CudaLinker *linker) {
    BEGIN_IN_CONTEXT;
    Handle *handle = create(LINKER);
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CUDA_ERROR_LOG)
            handle->log = values[i];
        if (options[i] == CUDA_ERROR_LOG_SIZE)
            handle->size = (uintptr_t)values[i];
    }
    *linker = (CudaLinker)handle;
    return CUDA_OK;
}

CudaResult cuLinkAddData_v2(CudaLinker linker, unsigned kind, void *data, size_t size,
                            const char *name, unsigned count, unsigned *options, void **values) {
    BEGIN_IN_CONTEXT;
    Handle *handle = find(linker, LINKER, __func__);
    if (kind != CUDA_INPUT_PTX || ((char *)data)[size - 1] || count || options || values)
        return CUDA_INVALID_VALUE;
    char error[ERROR_SIZE] = "the target is newer than the GPU";
    Module *module = parse_module(data, error);
    bool is_valid = module && module->capability <= handle->context->capability &&
                    (!module->is_specific || module->capability == handle->context->capability);
    if (module)
        free_module(module);
    if (!is_valid) {
        snprintf(handle->log, handle->size, "%s: %s", name, error);
        return CUDA_INVALID_PTX;
    }
    handle->bytes = allocate(1, sizeof(image_mark) + size);
    memcpy(stpcpy(handle->bytes, image_mark), data, size);
    tally.compilations++;
    return CUDA_OK;
}

CudaResult cuLinkComplete(CudaLinker linker, void **image, size_t *size) {
    BEGIN_IN_CONTEXT;
    *image = find(linker, LINKER, __func__)->bytes;
    *size = strlen(*image) + 1;
    return CUDA_OK;
}

CudaResult cuLinkDestroy(CudaLinker linker) {
    LOCK;
    free(find(linker, LINKER, __func__)->bytes);
    return destroy(linker, LINKER, __func__);
}

CudaResult cuModuleLoadData(CudaModule *module, const void *image) {
    BEGIN_IN_CONTEXT;
    char error[ERROR_SIZE];
    size_t length = strlen(image_mark);
    Module *parsed = strncmp(image, image_mark, length) != 0
                         ? NULL
                         : parse_module((const char *)image + length, error);
    if (!parsed)
        return CUDA_INVALID_IMAGE;
    Handle *handle = create(MODULE);
    handle->module = parsed;
    parsed->handle = handle;
    *module = (CudaModule)handle;
    return CUDA_OK;
}

CudaResult cuModuleGetFunction(CudaFunction *function, CudaModule module, const char *name) {
    BEGIN_IN_CONTEXT;
    const Module *parsed = find(module, MODULE, __func__)->module;
    for (uint32_t i = 0; i < parsed->routine_count; i++) {
        *function = &parsed->routines[i];
        if ((*function)->is_entry && !strcmp((*function)->name, name))
            return CUDA_OK;
    }
    return NOT_FOUND;
}

CudaResult cuModuleUnload(CudaModule module) {
    LOCK;
    free_module(find(module, MODULE, __func__)->module);
    return destroy(module, MODULE, __func__);
}

// A function with many registers gets a block that is no power of two, as it may on a GPU.
CudaResult cuOccupancyMaxPotentialBlockSize(int *blocks, int *threads, CudaFunction function,
                                            size_t (*shared_for)(int), size_t shared,
                                            int most_threads) {
    BEGIN_IN_CONTEXT;
    if (shared_for || shared || most_threads < 5 * WARP)
        return CUDA_INVALID_VALUE;
    *threads = function->registers > 300 ? 5 * WARP : most_threads;
    *blocks = MULTIPROCESSORS * (RESIDENT_THREADS / *threads);
    return CUDA_OK;
}

CudaResult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CudaFunction function,
                                                       int threads, size_t shared) {
    BEGIN_IN_CONTEXT;
    *blocks = (unsigned)threads <= function->most_threads && shared <= function->dynamic_limit;
    return CUDA_OK;
}

CudaResult cuFuncSetAttribute(CudaFunction function, unsigned attribute, int value) {
    BEGIN_IN_CONTEXT;
    if (attribute != CUDA_DYNAMIC_SHARED ||
        (unsigned)value + function->sizes[SHARED] > most_shared(current(__func__)))
        return CUDA_INVALID_VALUE;
    function->dynamic_limit = (unsigned)value;
    return CUDA_OK;
}

// It takes a swizzled box only if its lines are just as long as the swizzle.
CudaResult cuTensorMapEncodeTiled(struct CUtensorMap_st *target, unsigned type, uint32_t rank,
                                  void *address, const uint64_t *extents, const uint64_t *strides,
                                  const uint32_t *box, const uint32_t *steps, unsigned interleave,
                                  unsigned swizzle, unsigned promotion, unsigned fill) {
    BEGIN_IN_CONTEXT;
    uint8_t size = type == CUDA_MAP_F32 ? 4 : type <= CUDA_MAP_U32 ? 1 << type : 0;
    if ((uintptr_t)target % 64 || !size || !rank || rank > 5 || (uintptr_t)address % 16 ||
        interleave || swizzle > 3 || promotion > 3 || fill || box[0] * size % 16 ||
        (swizzle && box[0] * size != 16U << swizzle))
        return CUDA_INVALID_VALUE;
    TensorMap map = {TENSOR_MAP_MARK,          (uintptr_t)address,  .rank = (uint8_t)rank, size,
                     (uint8_t)(16 << swizzle), type == CUDA_MAP_F32};
    for (uint32_t axis = 0; axis < rank; axis++) {
        map.extents[axis] = extents[axis];
        map.strides[axis] = axis ? strides[axis - 1] : size;
        map.box[axis] = (uint16_t)box[axis];
        if ((extents[axis] - 1) >> 32 || box[axis] - 1 >= 256 || steps[axis] != 1 ||
            (axis && (map.strides[axis] % 16 || map.strides[axis] >> 40)))
            return CUDA_INVALID_VALUE;
    }
    memcpy(target, &map, sizeof(map));
    return CUDA_OK;
}

CudaResult cuLaunchKernel(CudaFunction function, unsigned blocks, unsigned blocks_y,
                          unsigned blocks_z, unsigned threads, unsigned threads_y,
                          unsigned threads_z, unsigned shared, CudaStream stream, void **parameters,
                          void **extra) {
    BEGIN_IN_CONTEXT;
    if (!blocks || blocks > INT32_MAX || !threads || threads > function->most_threads ||
        blocks_y != 1 || blocks_z != 1 || threads_y != 1 || threads_z != 1 || extra ||
        shared > function->dynamic_limit)
        return CUDA_INVALID_VALUE;
    Geometry geometry = {blocks, threads, shared};
    if (is_capturing(stream))
        return capture(stream, (Work){.function = function, geometry}, parameters[0]);
    enqueue(stream, __func__);
    Handle *module = find(function->module->handle, MODULE, __func__);
    module->used = queued;
    tally.launches++;
    tally.blocks = blocks;
    tally.threads = threads;
    char error[ERROR_SIZE];
    if (!module->context->pending && !run_grid(function, geometry, parameters[0], error)) {
        fprintf(stderr, "CUDA stand-in: %s\n", error);
        module->context->pending = CUDA_ILLEGAL_ADDRESS;
    }
    return CUDA_OK;
}

// ---- Graphs

CudaResult cuStreamBeginCapture_v2(CudaStream stream, unsigned mode) {
    BEGIN_IN_CONTEXT;
    Handle *handle = find(stream, STREAM, __func__);
    handle->capture = &handle->work;
    return mode == CUDA_CAPTURE_RELAXED ? CUDA_OK : CUDA_INVALID_VALUE;
}

static void free_work(Handle *handle) {
    for (Work *next = NULL; handle->work; handle->work = next) {
        next = handle->work->next;
        free(handle->work);
    }
}

static Handle *inherit(Kind kind, Handle *from) {
    Handle *handle = create(kind);
    handle->work = from->work;
    from->work = NULL;
    return handle;
}

CudaResult cuStreamEndCapture(CudaStream stream, CudaGraph *graph) {
    LOCK;
    Handle *handle = find(stream, STREAM, __func__);
    CudaResult result = injected(__func__);
    handle->capture = NULL;
    *graph = result == CUDA_OK ? (CudaGraph)inherit(GRAPH, handle) : NULL;
    free_work(handle);
    return result;
}

// It takes the graph's work, so a graph gives only one.
CudaResult cuGraphInstantiateWithFlags(CudaReplay *replay, CudaGraph graph,
                                       unsigned long long flags) {
    BEGIN_IN_CONTEXT;
    *replay = (CudaReplay)inherit(REPLAY, find(graph, GRAPH, __func__));
    return flags ? CUDA_INVALID_VALUE : CUDA_OK;
}

static CudaResult begin_replay(const char *name) {
    LOCK;
    tally.replays++;
    return current(name)->loss ? current(name)->loss : injected(name);
}

CudaResult cuGraphLaunch(CudaReplay replay, CudaStream stream) {
    CudaResult result = begin_replay(__func__);
    for (Work *work = find(replay, REPLAY, __func__)->work; work && !result; work = work->next) {
        const CudaRows *rows = &work->rows;
        if (work->function)
            result = cuLaunchKernel(work->function, work->geometry.blocks, 1, 1,
                                    work->geometry.threads, 1, 1, work->geometry.shared, stream,
                                    (void *[]){work->parameter}, NULL);
        else if (!rows->source.address)
            result = cuMemsetD8Async(rows->target.address, work->byte, rows->size, stream);
        else if (rows->count == 1)
            result = cuMemcpyDtoDAsync_v2(rows->target.address, rows->source.address, rows->size,
                                          stream);
        else
            result = cuMemcpy2DAsync_v2((const struct CUDA_MEMCPY2D_st *)rows, stream);
    }
    return result;
}

CudaResult cuGraphExecDestroy(CudaReplay replay) {
    LOCK;
    free_work(find(replay, REPLAY, __func__));
    return destroy(replay, REPLAY, __func__);
}

CudaResult cuGraphDestroy(CudaGraph graph) {
    LOCK;
    free_work(find(graph, GRAPH, __func__));
    return destroy(graph, GRAPH, __func__);
}
