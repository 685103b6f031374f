// Fails the Nth allocation of a whole job, in a new context for each N. The call gives
// AJ_ERROR_MEMORY or the right result, the same job then succeeds, and nothing is left over.
//
// By default a seeded slice of the Ns is tried. ADJOIN_TEST_STRIDE=1 tries them all and prints the
// counts, and ADJOIN_TEST_ONLY=TEXT keeps to the sweeps whose printed names have that text.

#define _POSIX_C_SOURCE 200809L // NOLINT(bugprone-reserved-identifier)

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../tools/scarcity.h"
#include "base/os.h"
#include "device_harness.h"
#include "runtime/context.h"
#include "workload.h"

#if defined(__SANITIZE_ADDRESS__)
enum { SANITIZED = true };
#else
enum { SANITIZED = false };
#endif

typedef enum Want {
    ONE_REQUEST,    // to libc
    LATER_REQUESTS, // that one and all after it, so that cleaning up has no memory either
    ARENA_PIECE,    // under AddressSanitizer, each piece of an arena counts
    DRIVER_CALL,
} Want;

typedef struct Sweep {
    const char *device;
    Want want;
    const char *function; // of the driver
    const char *name;
    WorkJob *job;
    bool is_cold; // has no disk cache
    uint64_t stride;
} Sweep;

static char cache[] = "/tmp/adjoin-scarcity-XXXXXX", log_path[64];
static bool counts_descriptors = true; // until a driver's threads open files of their own

static aj_status work_everything(Work *work) {
    aj_status status = work_prepare(work);
    status = status ? status : work_graph(work);
    return status ? status : work_tiles(work);
}

static uint64_t driver_faults(const char *device) {
    if (strcmp(device, "vulkan") != 0)
        return (strcmp(device, "cuda") == 0 ? cuda_tally() : hip_tally())->faults;
    char line[8192];
    uint64_t count = 0;
    FILE *log = fopen(log_path, "r");
    while (log && fgets(line, sizeof line, log))
        count += strncmp(line, "injected", strlen("injected")) == 0;
    if (log)
        fclose(log);
    return count;
}

static void begin_want(const Sweep *sweep, Work *work, uint64_t nth) {
    if (sweep->want == ARENA_PIECE) {
        work->context = work->context ? work->context : aj_context_create();
        work->context->environment.failing_allocation = nth;
    } else if (sweep->want == DRIVER_CALL) {
        char fault[96];
        (void)snprintf(fault, sizeof fault, "%s:%" PRIu64 ":%d", sweep->function, nth,
                       *sweep->function == 'v' ? -2 : 2); // each driver's "out of memory"
        put_variable("ADJOIN_TEST_FAULT", fault);
    } else {
        scarcity_begin(nth, sweep->want == LATER_REQUESTS);
    }
}

// What failed, other than in a driver, or NULL.
static const char *end_want(const Sweep *sweep, Work *work) {
    put_variable("ADJOIN_TEST_FAULT", "");
    if (sweep->want != ARENA_PIECE)
        return scarcity_end();
    bool has_failed = !work->context->environment.failing_allocation;
    work->context->environment.failing_allocation = 0;
    return has_failed ? "an arena" : NULL;
}

// Anything else that goes unreported has fallen back in silence.
static bool can_do_without(const Sweep *sweep, const char *refused) {
    return !strcmp(refused, "pthread_create") || !strcmp(refused, "opendir") ||
           sweep->job == work_stubborn_tape;
}

static int lowest_free_descriptor(void) {
    int descriptor = open("/dev/null", O_RDONLY);
    close(descriptor);
    return descriptor;
}

// Returns whether there was an Nth allocation, and counts it in `errors` if the job failed.
static bool try_once(const Sweep *sweep, const char *title, uint64_t nth, uint64_t *errors) {
    Work work = {sweep->device, .cache = sweep->is_cold ? NULL : cache};
    bool is_drivers = sweep->want == DRIVER_CALL;
    (void)remove(log_path);
    uint64_t faults = is_drivers ? driver_faults(sweep->device) : 0;
    int64_t outstanding = scarcity_outstanding();
    int descriptor = lowest_free_descriptor();
    WorkJob *job = sweep->job;
    if (job != work_prepare && job != work_everything)
        assert_null(work_problem(&work, work_prepare(&work)));

    begin_want(sweep, &work, nth);
    aj_status status = job(&work);
    const char *refused = end_want(sweep, &work);
    if (status == AJ_OK && refused && !can_do_without(sweep, refused))
        fail_msg("%s, N = %" PRIu64 ": %s failed unnoticed", title, nth, refused);
    bool has_failed = refused || (is_drivers && driver_faults(work.device) > faults);
    const char *problem = work_problem(&work, status);
    *errors += status != AJ_OK;
    if (work.wrong || (status && !(has_failed && status == AJ_ERROR_MEMORY)) ||
        (status && work.context && !strstr(problem, "memory")))
        fail_msg("%s, N = %" PRIu64 ": status %d: %s", title, nth, status,
                 work.wrong ? work.wrong : problem);
    problem = work_problem(&work, job(&work));
    if (!problem && job == work_prepare)
        problem = work_problem(&work, work_launch(&work));
    if (problem)
        fail_msg("%s, after N = %" PRIu64 ": %s", title, nth, problem);

    aj_context_destroy(work.context);
    if (scarcity_outstanding() != outstanding ||
        (counts_descriptors && lowest_free_descriptor() != descriptor))
        fail_msg("%s, N = %" PRIu64 ": a leak", title, nth);
    return has_failed;
}

static void run_sweep(Sweep sweep) {
    static const char *const wants[] = {"one", "later", "arena", "driver"};
    static uint64_t random = 8;
    const char *only = os_variable("ADJOIN_TEST_ONLY"), *stride = os_variable("ADJOIN_TEST_STRIDE");
    char title[128];
    (void)snprintf(title, sizeof title, "%s %s %s%s", sweep.device,
                   sweep.function ? sweep.function : wants[sweep.want], sweep.name,
                   sweep.is_cold ? " cold" : "");
    if (!is_under_test(sweep.device) || (only && !strstr(title, only)) ||
        (sweep.want == ARENA_PIECE && !SANITIZED))
        return;
    sweep.stride = stride ? strtoull(stride, NULL, 10) : sweep.stride;
    uint64_t tried = 0, errors = 0, nth = 0;
    if (stride) // fills the disk cache, so that the count is steady
        try_once(&sweep, title, INT32_MAX, &errors);
    for (; sweep.stride; tried++) {
        nth += 1 + random_below(&random, (uint32_t)(2 * sweep.stride - 1));
        if (!try_once(&sweep, title, nth, &errors))
            break;
    }
    if (stride)
        print_message("%s: %" PRIu64 " failures, %" PRIu64 " errors\n", title, tried, errors);
}

#define JOB(name) #name, work_##name

static const struct {
    const char *name;
    WorkJob *job;
} jobs[] = {
    {JOB(prepare)},       {JOB(launch)},    {JOB(print)},
    {JOB(bare_gradient)}, {JOB(tape)},      {JOB(tape_within_budget)},
    {JOB(stubborn_tape)}, {JOB(tiles)},     {JOB(forward_mode)},
    {JOB(graph)},         {JOB(recording)}, {JOB(explain)},
};

// The slice's stride with and without sanitizers. Zero leaves a sweep out of it.
static uint64_t stride_of(uint64_t plain, uint64_t sanitized) {
    return SANITIZED ? sanitized : plain;
}

static void sweep_jobs(const char *device, Want want, uint64_t stride) {
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        run_sweep((Sweep){device, want, NULL, jobs[i].name, jobs[i].job, .stride = stride});
}

// `functions` are the driver's that may run out, up to NULL. The slice has only the first.
static void sweep_device(const char *device, uint64_t stride, const char *const *functions) {
    run_sweep((Sweep){device, ONE_REQUEST, NULL, JOB(everything), .stride = stride});
    run_sweep((Sweep){device, ONE_REQUEST, NULL, JOB(launch), .is_cold = true});
    sweep_jobs(device, ONE_REQUEST, 0);
    sweep_jobs(device, LATER_REQUESTS, 0);
    sweep_jobs(device, ARENA_PIECE, 0);
    for (size_t i = 0; functions[i]; i++)
        run_sweep((Sweep){device, DRIVER_CALL, functions[i], JOB(everything),
                          .is_cold = strstr(functions[i], "Link"),
                          .stride = i ? 0 : stride_of(*device == 'v' ? 1 : 6, 0)});
}

#define FUNCTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void any_allocation_may_fail_on_the_interpreter(void **state) {
    (void)state;
    sweep_jobs("interp", ONE_REQUEST, stride_of(5, 0));
    sweep_jobs("interp", LATER_REQUESTS, stride_of(14, 0));
    sweep_jobs("interp", ARENA_PIECE, 0);
    run_sweep((Sweep){"interp", ARENA_PIECE, NULL, JOB(graph), .stride = 600});
    for (Want want = ONE_REQUEST; want <= ARENA_PIECE; want++)
        run_sweep((Sweep){"interp", want, NULL, JOB(build), .stride = stride_of(2, 0)});
}

static void any_allocation_may_fail_on_the_cpu(void **state) {
    (void)state;
    sweep_device("cpu", stride_of(20, 200), FUNCTIONS(NULL));
}

static void any_allocation_may_fail_on_cuda(void **state) {
    (void)state;
    run_sweep((Sweep){"cuda", ONE_REQUEST, NULL, JOB(load), .stride = stride_of(2, 0)});
    run_sweep((Sweep){"cuda", LATER_REQUESTS, NULL, JOB(load), .stride = stride_of(6, 0)});
    run_sweep((Sweep){"cuda", ARENA_PIECE, NULL, JOB(load), .stride = 400});
    sweep_device("cuda", stride_of(60, 0),
                 FUNCTIONS("cuMemAlloc", "cuStreamCreate", "cuLinkCreate", "cuLinkComplete",
                           "cuModuleLoadData", "cuGraphInstantiateWithFlags", "cuLaunchKernel"));
}

static void any_allocation_may_fail_on_hip(void **state) {
    (void)state;
    sweep_device("hip", stride_of(200, 0),
                 FUNCTIONS("hipMalloc", "hipModuleLoadData", "hipGraphInstantiateWithFlags",
                           "hipModuleLaunchKernel"));
}

static void any_allocation_may_fail_on_vulkan(void **state) {
    (void)state;
    counts_descriptors = false;
    run_sweep((Sweep){"vulkan", ONE_REQUEST, NULL, JOB(list_devices), .stride = stride_of(1, 0)});
    run_sweep((Sweep){"vulkan", ONE_REQUEST, NULL, JOB(load), .stride = stride_of(25, 0)});
    sweep_device("vulkan", stride_of(70, 0),
                 FUNCTIONS("vkAllocateMemory", "vkCreateBuffer", "vkBindBufferMemory",
                           "vkMapMemory", "vkCreateCommandPool", "vkCreateFence",
                           "vkCreateShaderModule", "vkCreatePipelineLayout",
                           "vkCreateComputePipelines", "vkBeginCommandBuffer"));
}

static int set_up(void **state) {
    (void)state;
    assert_non_null(mkdtemp(cache));
    (void)snprintf(log_path, sizeof log_path, "%s/log", cache);
    put_variable("ADJOIN_TEST_LOG", log_path);
    put_variable("ADJOIN_CACHE", "");
    choose_cuda_driver(true);
    choose_hip_stand_in(NULL);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    remove_folder(cache);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail_on_the_interpreter),
        cmocka_unit_test(any_allocation_may_fail_on_the_cpu),
        cmocka_unit_test(any_allocation_may_fail_on_cuda),
        cmocka_unit_test(any_allocation_may_fail_on_hip),
        cmocka_unit_test(any_allocation_may_fail_on_vulkan),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
