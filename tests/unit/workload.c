#define _POSIX_C_SOURCE 200809L // NOLINT(bugprone-reserved-identifier)

#include "workload.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 96, ROWS = 5, DEPTH = 9, STEPS = 12, LIMIT = 200 };

static const char source[] =
    "import adjoin as aj\n"
    "Array = aj.types.ndarray(aj.f32, 1)\n"
    "Grid = aj.types.ndarray(aj.f32, 2)\n"
    "@aj.kernel\n"
    "def grow(x: Array, y: Array, limit: aj.f32):\n"
    "    for i in x:\n"
    "        v = x[i]\n"
    "        while v < limit:\n"
    "            v = v * (1 + 8 / (v + 1))\n"
    "        y[i] = v\n"
    "@aj.kernel\n"
    "def decay(y: Array):\n"
    "    for i in y:\n"
    "        y[i] = y[i] / (1 + y[i] / 1024)\n"
    "@aj.kernel\n"
    "def say(x: Array, n: aj.template()):\n"
    "    print('x is', int(x[2]) + n)\n"
    "@aj.kernel\n"
    "def multiply(a: Grid, b: Grid, c: Grid):\n"
    "    for i, j in aj.tiles(c.shape, (4, 4)):\n"
    "        sum = aj.tile.zeros((4, 4), aj.f32)\n"
    "        for k in aj.pipeline(0, a.shape[1], 4, stage=2):\n"
    "            sum += aj.tile.load(a, (i, k), (4, 4)) @ aj.tile.load(b, (k, j), (4, 4))\n"
    "        aj.tile.store(c, (i, j), sum)\n";

#define TRY(call)                                                                                  \
    do {                                                                                           \
        aj_status tried = (call);                                                                  \
        if (tried != AJ_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

#define ARRAY(array) aj_array_argument(NULL, array)
#define LIST(...)                                                                                  \
    (aj_argument[]){__VA_ARGS__}, sizeof((aj_argument[]){__VA_ARGS__}) / sizeof(aj_argument)
#define GROWING(work) LIST(ARRAY((work)->x), ARRAY((work)->y), aj_float_argument(NULL, LIMIT))

const char *work_problem(const Work *work, aj_status status) {
    return status == AJ_OK ? work->wrong : work->context ? aj_error(work->context) : "no context";
}

static void expect(Work *work, bool holds, const char *problem) {
    if (!holds && !work->wrong)
        work->wrong = problem;
}

// ---- What the results should be

typedef struct Dual {
    double value, slope;
} Dual;

static Dual expected(int cell, int decays) {
    Dual v = {cell + 1, 1};
    while (v.value < LIMIT)
        v = (Dual){v.value * (1 + 8 / (v.value + 1)), v.slope * (1 + 8 / pow(v.value + 1, 2))};
    for (int step = 0; step < decays; step++)
        v = (Dual){v.value / (1 + v.value / 1024), v.slope / pow(1 + v.value / 1024, 2)};
    return v;
}

// Checks y, and its derivative in `slopes` unless that is NULL.
static aj_status compare(Work *work, int decays, aj_array *slopes) {
    float values[COUNT], found[COUNT];
    TRY(aj_array_read(work->y, values, sizeof values));
    TRY(aj_array_read(slopes ? slopes : work->y, found, sizeof found));
    for (int i = 0; i < COUNT; i++) {
        Dual right = expected(i, decays);
        expect(work, fabs(values[i] / right.value - 1) < 1e-4, "a value is wrong");
        expect(work, !slopes || fabs(found[i] / right.slope - 1) < 1e-4, "a derivative is wrong");
    }
    return AJ_OK;
}

// ---- Preparing

static void hear(void *user, aj_message_kind kind, const char *text) {
    Work *work = user;
    if (kind == AJ_MESSAGE_PRINT)
        (void)snprintf(work->printed, sizeof work->printed, "%s", text);
}

// The elements count from one.
static aj_status make_array(Work *work, aj_array **array, int64_t rows, int64_t columns) {
    float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)i + 1;
    if (!*array)
        TRY(aj_array_create(work->context, AJ_F32, columns ? 2 : 1, (int64_t[]){rows, columns},
                            array));
    TRY(aj_array_require_grad(*array));
    return aj_array_write(*array, values, aj_array_count(*array) * sizeof(float));
}

aj_status work_prepare(Work *work) {
    if (!work->context && !(work->context = aj_context_create()))
        return AJ_ERROR_MEMORY;
    aj_context *context = work->context;
    if (!aj_device(context)) {
        aj_set_message_handler(context, hear, work);
        TRY(aj_set_option(context, AJ_OPTION_THREADS, 3));
        TRY(work->cache ? aj_set_cache(context, work->cache, 0) : AJ_OK);
        TRY(aj_open_device(context, work->device));
    }
    if (!work->module)
        TRY(aj_module_parse(context, "work.py", source, sizeof source - 1, &work->module));
    TRY(make_array(work, &work->x, COUNT, 0));
    TRY(make_array(work, &work->y, COUNT, 0));
    TRY(make_array(work, &work->a, ROWS, DEPTH));
    TRY(make_array(work, &work->b, DEPTH, ROWS));
    return make_array(work, &work->c, ROWS, ROWS);
}

// ---- Launches

static aj_status launch(Work *work, const char *name, const aj_argument *arguments, size_t count) {
    aj_kernel *kernel = NULL;
    TRY(aj_module_kernel(work->module, name, &kernel));
    return aj_launch(kernel, arguments, count);
}

static aj_status grow(Work *work) { return launch(work, "grow", GROWING(work)); }
static aj_status decay(Work *work) { return launch(work, "decay", LIST(ARRAY(work->y))); }

static aj_status seed(Work *work) {
    TRY(aj_array_fill(aj_array_grad(work->x), 0));
    return aj_array_fill(aj_array_grad(work->y), 1);
}

aj_status work_launch(Work *work) {
    TRY(aj_array_fill(work->y, 0));
    TRY(grow(work));
    return compare(work, 0, NULL);
}

aj_status work_long_launch(Work *work) {
    enum { FAR = 1000000 };
    float values[COUNT];
    TRY(launch(work, "grow", LIST(ARRAY(work->x), ARRAY(work->y), aj_float_argument(NULL, FAR))));
    TRY(aj_array_read(work->y, values, sizeof values));
    for (int i = 0; i < COUNT; i++)
        expect(work, values[i] >= FAR && values[i] < FAR + 9, "a long loop ended wrongly");
    return AJ_OK;
}

aj_status work_compile(Work *work, int number) {
    char right[sizeof work->printed];
    (void)snprintf(right, sizeof right, "x is %d\n", 3 + number);
    *work->printed = '\0';
    TRY(launch(work, "say", LIST(ARRAY(work->x), aj_integer_argument(NULL, number))));
    expect(work, !strcmp(work->printed, right), "the printed text is wrong");
    return AJ_OK;
}

aj_status work_print(Work *work) { return work_compile(work, 0); }

aj_status work_bare_gradient(Work *work) {
    aj_kernel *kernel = NULL;
    TRY(grow(work));
    TRY(seed(work));
    TRY(aj_module_kernel(work->module, "grow", &kernel));
    TRY(aj_launch_grad(kernel, GROWING(work)));
    return compare(work, 0, aj_array_grad(work->x));
}

aj_status work_forward_mode(Work *work) {
    TRY(aj_array_require_dual(work->x));
    TRY(aj_array_require_dual(work->y));
    TRY(aj_array_fill(aj_array_dual(work->x), 1));
    TRY(aj_set_forward_mode(work->context, true));
    aj_status status = grow(work);
    TRY(aj_set_forward_mode(work->context, false));
    return status ? status : compare(work, 0, aj_array_dual(work->y));
}

// ---- Tapes

static aj_status record_steps(Work *work) {
    TRY(grow(work));
    for (int step = 0; step < STEPS; step++)
        TRY(decay(work));
    return AJ_OK;
}

static aj_status discard_after_failure(Work *work, aj_status status) {
    if (status != AJ_OK) {
        aj_tape_discard(work->context);
        aj_graph_discard(work->context);
    }
    return status;
}

aj_status work_begin_tape(Work *work) {
    TRY(aj_tape_begin(work->context));
    return discard_after_failure(work, record_steps(work));
}

static aj_status run_backward(Work *work) {
    TRY(discard_after_failure(work, seed(work)));
    return aj_tape_backward(work->context);
}

// Even a backward pass that fails leaves the values as the last launch did.
aj_status work_end_tape(Work *work) {
    aj_status status = run_backward(work);
    TRY(compare(work, STEPS, status ? NULL : aj_array_grad(work->x)));
    return status;
}

aj_status work_tape(Work *work) {
    TRY(work_begin_tape(work));
    return work_end_tape(work);
}

aj_status work_tape_within_budget(Work *work) {
    aj_tape_set_budget(work->context, sizeof(float[COUNT]) * 7);
    TRY(work_tape(work));
    expect(work, aj_tape_statistic(work->context, AJ_TAPE_LAUNCHES_REPEATED), "nothing repeated");
    return AJ_OK;
}

// Repeats a launch that has failed, on the same tape. The gradient is then right or refused.
aj_status work_stubborn_tape(Work *work) {
    TRY(aj_tape_begin(work->context));
    aj_status first = grow(work);
    TRY(discard_after_failure(work, first == AJ_ERROR_MEMORY ? grow(work) : first));
    aj_status status = run_backward(work);
    if (first && status == AJ_ERROR_GRADIENT)
        return work_tape(work);
    return status ? status : compare(work, 0, aj_array_grad(work->x));
}

aj_status work_tiles(Work *work) {
    TRY(aj_array_fill(aj_array_grad(work->a), 0));
    TRY(aj_tape_begin(work->context));
    aj_status status =
        launch(work, "multiply", LIST(ARRAY(work->a), ARRAY(work->b), ARRAY(work->c)));
    TRY(discard_after_failure(work, status ? status : aj_array_fill(aj_array_grad(work->c), 1)));
    TRY(aj_tape_backward(work->context));
    float product[ROWS][ROWS], slopes[ROWS][DEPTH];
    TRY(aj_array_read(work->c, product, sizeof product));
    TRY(aj_array_read(aj_array_grad(work->a), slopes, sizeof slopes));
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < ROWS; j++)
            for (int k = 0; k < DEPTH; k++) {
                product[i][j] -= (float)((i * DEPTH + k + 1) * (k * ROWS + j + 1));
                slopes[i][k] -= (float)(k * ROWS + j + 1);
            }
    for (int i = 0; i < ROWS; i++)
        for (int k = 0; k < DEPTH; k++)
            expect(work, product[i][k % ROWS] == 0 && slopes[i][k] == 0, "a product is wrong");
    return AJ_OK;
}

static aj_status replay(Work *work, aj_graph *graph) {
    const char *text = NULL;
    TRY(aj_array_fill(work->y, 0));
    TRY(aj_array_fill(aj_array_grad(work->x), 0));
    TRY(aj_graph_launch(graph));
    TRY(aj_graph_explain(graph, &text));
    expect(work, strstr(text, "]}"), "a graph's report is cut short");
    return compare(work, STEPS, aj_array_grad(work->x));
}

aj_status work_graph(Work *work) {
    aj_graph *graph = NULL;
    TRY(aj_graph_begin(work->context));
    TRY(discard_after_failure(work, work_begin_tape(work)));
    TRY(discard_after_failure(work, run_backward(work)));
    TRY(aj_graph_end(work->context, &graph));
    aj_status status = replay(work, graph);
    aj_graph_destroy(graph);
    return status;
}

aj_status work_recording(Work *work) {
    aj_recording *recording = NULL;
    TRY(aj_recording_begin(work->context, &work->x, 1, &work->y, 1));
    TRY(discard_after_failure(work, record_steps(work)));
    TRY(discard_after_failure(work, aj_recording_end(work->context, &recording)));
    aj_status status = seed(work);
    status = status ? status : aj_recording_backward(recording, 1);
    aj_recording_destroy(recording);
    return status ? status : compare(work, STEPS, aj_array_grad(work->x));
}

// ---- Calls that run nothing

aj_status work_explain(Work *work) {
    aj_kernel *kernel = NULL;
    const char *text = NULL;
    TRY(aj_module_kernel(work->module, "grow", &kernel));
    TRY(aj_explain(kernel, GROWING(work), AJ_EXPLAIN_GRAD | AJ_EXPLAIN_JSON, NULL, &text));
    expect(work, strstr(text, "\"compile_ms\""), "a report is cut short");
    return AJ_OK;
}

aj_status work_build(Work *work) {
    aj_kernel *kernel = NULL;
    const aj_built *built = NULL;
    TRY(aj_module_kernel(work->module, "grow", &kernel));
    TRY(aj_build(kernel, GROWING(work), 0, "spirv", NULL, &built));
    expect(work, built->size && strstr(built->manifest, "\"grow\""), "a build is incomplete");
    return AJ_OK;
}

// The stored kernel gives the sum of 2 x / (1 + steps x), and there are no steps.
static aj_status use_loaded(Work *work, aj_module *module, aj_array *steps, aj_array *sum) {
    aj_kernel *kernel = NULL;
    TRY(aj_module_kernel(module, "decay", &kernel));
    TRY(aj_array_require_grad(sum));
    TRY(aj_array_fill(aj_array_grad(work->x), 0));
    TRY(aj_tape_begin(work->context));
    TRY(aj_launch(kernel,
                  LIST(ARRAY(work->x), ARRAY(steps), aj_float_argument(NULL, 2), ARRAY(sum))));
    TRY(aj_array_fill(aj_array_grad(sum), 1));
    TRY(aj_tape_backward(work->context));
    float value = 0, slopes[COUNT];
    TRY(aj_array_read(sum, &value, sizeof value));
    TRY(aj_array_read(aj_array_grad(work->x), slopes, sizeof slopes));
    expect(work, value == COUNT * (COUNT + 1) && slopes[COUNT - 1] == 2,
           "a loaded kernel is wrong");
    return AJ_OK;
}

aj_status work_load(Work *work) {
    const char *path = strcmp(work->device, "cuda") ? "tests/built/version1/decay.spv"
                                                    : "tests/built/version1/decay.ptx";
    aj_module *module = NULL;
    aj_array *steps = NULL, *sum = NULL;
    aj_status status = aj_module_load_built(work->context, path, &module);
    status =
        status ? status : aj_array_create(work->context, AJ_I32, 1, (int64_t[]){COUNT}, &steps);
    status = status ? status : aj_array_create(work->context, AJ_F32, 0, NULL, &sum);
    status = status ? status : use_loaded(work, module, steps, sum);
    aj_tape_discard(work->context);
    aj_array_destroy(steps);
    aj_array_destroy(sum);
    aj_module_destroy(module);
    return status;
}

aj_status work_list_devices(Work *work) {
    const aj_device_info *devices = NULL;
    size_t count = 0;
    TRY(aj_list_devices(work->context, &devices, &count));
    expect(work, count >= 5 && devices[0].available, "a device is missing from the list");
    return AJ_OK;
}

void remove_folder(const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(path);
}
