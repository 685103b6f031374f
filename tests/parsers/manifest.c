// The reader of manifests, and then launches of what it accepts. The module is always "code". The
// device runs nothing, but packs each launch's arguments, touches the ends of its buffers, and
// makes up its reports.

#include <string.h>

#include "codegen/ptx/ptx.h"
#include "codegen/spirv/spirv.h"
#include "entry.h"
#include "runtime/loader/loader.h"

enum { MOST_BYTES = 4 * LOG_WORDS, MOST_LAUNCHES = 24, MOST_PARAMETERS = 16, EXTENT = 3 };

static DeviceKind kind;
static uint32_t launches;

static aj_status allocate(Device *device, size_t size, Memory **memory) {
    return size > MOST_BYTES ? report_exhaustion(device->environment)
                             : interp_device.allocate(device, size, memory);
}

static aj_status load(Device *device, Prebuilt *prebuilt, Program **program) {
    CHECK(device && prebuilt->tasks.count, "");
    *program = (Program *)prebuilt;
    return AJ_OK;
}

static void discard(Device *device, Program *program) { CHECK(device && program, ""); }

static void pack(const Prebuilt *prebuilt, const Launch *launch) {
    const Task *task = &prebuilt->tasks.items[launch->task];
    uint64_t *places = calloc(task->buffers.count + !task->buffers.count, sizeof(uint64_t));
    uint32_t count = (uint32_t)MIN(launch->count, DISPATCH_LIMIT);
    void *bytes = NULL;
    if (!strcmp(kind.name, "vulkan")) {
        const EntryPoint *entry = (const EntryPoint *)prebuilt->entries + launch->task;
        Dispatch dispatch = {launch->trips,  launch->first, count,  0,
                             launch->inputs, places,        places, .spill = 0};
        CHECK(spirv_pack_arguments(entry, &dispatch, bytes = malloc(entry->size)), "");
    } else {
        const PtxEntry *entry = (const PtxEntry *)prebuilt->entries + launch->task;
        PtxDispatch dispatch = {launch->trips, launch->first, count, .inputs = launch->inputs};
        bytes = calloc(entry->words, sizeof(uint64_t));
        CHECK(ptx_pack_arguments(entry, &dispatch, bytes), "");
    }
    CHECK(!task->cooperates || count >= task->lanes, "");
    free(bytes);
    free(places);
}

static aj_status launch_task(Device *device, Program *program, const Launch *launch) {
    if (++launches > MOST_LAUNCHES)
        return report(device->environment, AJ_ERROR_DEVICE, NULL, "enough");
    const Prebuilt *prebuilt = (const Prebuilt *)program;
    const Task *task = &prebuilt->tasks.items[launch->task];
    pack(prebuilt, launch);
    for (uint32_t i = 0; i < task->buffers.count; i++) {
        const Memory *memory = launch->buffers[i].memory;
        ByteRange reach = launch->reach(launch->data, i);
        CHECK(reach.begin >= reach.end || reach.end <= memory->size, "");
        ArrayRole role = ir_array_of(task->body, task->buffers.items[i])->role;
        uint32_t *words = (uint32_t *)memory->host;
        size_t count = role == ARRAY_STATUS || role == ARRAY_LOG ? MIN(reach.end / 4, 16) : 0;
        for (size_t k = 0; k < count && launches % 3 == 0; k++)
            words[k] = role == ARRAY_STATUS && k == STATUS_FAULT ? launches % 4 * (launches > 8)
                       : role == ARRAY_STATUS && k == STATUS_LOGGED
                           ? launches % 2 * 5
                           : (uint32_t)(launches / 3 + k) % 4;
    }
    return AJ_OK;
}

static aj_context *open_context(const char *text) {
    aj_context *context = aj_context_create();
    CHECK(context && aj_open_device(context, "interp") == AJ_OK, "");
    kind = interp_device;
    kind.name = strstr(text, "\"spirv\"") ? "vulkan" : strstr(text, "\"amdgpu") ? "hip" : "cuda";
    kind.allocate = allocate;
    kind.load = load;
    kind.discard = discard;
    kind.launch = launch_task;
    Device *device = context->device;
    device->kind = &kind;
    device->workers = 0;
    device->memory_size = device->largest_allocation = MOST_BYTES;
    return context;
}

static bool passes(aj_context *context, aj_status status) {
    CHECK(status != AJ_ERROR_INTERNAL && (!status || strstr(aj_error(context), "error: ")),
          aj_error(context));
    return status == AJ_OK;
}

// Of the shape that the manifest asks for, if that is small.
static aj_array *make_array(aj_context *context, const aj_parameter *parameter, const Array *like) {
    int64_t shape[AJ_MAX_RANK], count = 1;
    for (uint32_t axis = 0; axis < like->rank; axis++) {
        shape[axis] = like->extents[axis] == AJ_ANY ? EXTENT : MIN(like->extents[axis], 64);
        count *= shape[axis] = count > 64 ? 1 : shape[axis];
    }
    aj_array *array = NULL;
    CHECK(aj_array_create(context, like->type, (int)like->rank, shape, &array) == AJ_OK, "");
    if (parameter->derivatives & AJ_HAS_GRAD)
        passes(context, aj_array_require_grad(array));
    if (parameter->derivatives & AJ_HAS_DUAL)
        passes(context, aj_array_require_dual(array));
    return array;
}

static void use_kernel(aj_context *context, aj_kernel *kernel, bool takes_results) {
    static const uint8_t ones[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    const Loaded *loaded = loaded_of(kernel);
    aj_argument arguments[MOST_PARAMETERS];
    size_t count = 0;
    for (size_t i = 0; i < MIN(aj_kernel_parameter_count(kernel), MOST_PARAMETERS); i++) {
        const aj_parameter *parameter = aj_kernel_parameter(kernel, i);
        if (parameter->kind == AJ_PARAMETER_VALUE)
            arguments[count++] = aj_numbers_argument(parameter->name, AJ_U8, ones,
                                                     MIN(count_parts(parameter), sizeof ones));
        if (parameter->kind == AJ_PARAMETER_ARRAY ||
            (parameter->kind == AJ_PARAMETER_RESULT && takes_results))
            arguments[count++] = aj_array_argument(
                parameter->name,
                make_array(context, parameter, &loaded->buffers.items[loaded->layers[i][0]].array));
    }
    launches = 0;
    passes(context, aj_launch(kernel, arguments, count));
    passes(context, aj_launch_grad(kernel, arguments, count));
    CHECK(aj_tape_begin(context) == AJ_OK, "");
    passes(context, aj_launch(kernel, arguments, count));
    passes(context, aj_tape_backward(context));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = calloc(size + 1, 1);
    CHECK(text, "");
    aj_context *context = open_context(memcpy(text, data, size));
    free(text);
    aj_module *module = NULL;
    if (passes(context, aj_module_parse_built(context, "input", (const char *)data, size, "code", 4,
                                              &module)))
        use_kernel(context, module->kernels, size % 2);
    aj_context_destroy(context);
    return 0;
}
