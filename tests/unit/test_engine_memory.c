// An engine's own memory on the host and on CUDA, and its own CUDA stream.

#include "api_harness.h"
#include "device/cuda/driver.h"
#include "device_harness.h"

#define OK(call) check(session, call)
#define CUDA(name, ...) assert_int_equal(cuda->name(__VA_ARGS__), CUDA_OK)

static const char source[] = "@aj.kernel\n"
                             "def scale(x: Array, rate: Array):\n"
                             "    for i in x:\n"
                             "        x[i] = x[i] * x[i] * rate[i]\n";

typedef struct Body {
    float x, rate;
} Body;

// Members that are interleaved have their gradients interleaved alike.
typedef struct World {
    Body bodies[3], slopes[3];
} World;

static const World before = {{{1, 5}, {2, 6}, {3, 7}}, {{1, 0}, {1, 0}, {10, 0}}};
static const World after = {{{5, 5}, {24, 6}, {63, 7}}, {{10, 1}, {24, 4}, {420, 90}}};

static void count_release(void *user) { ++*(int *)user; }

static aj_array *lend_column(Session *session, void *address, unsigned flags, int *releases) {
    aj_loan loan = {address, AJ_LOAN_GUARDED | flags, count_release, releases};
    aj_array *array = NULL;
    OK(aj_array_borrow(session->context, AJ_F32, 1, (int64_t[]){COUNT_OF(before.bodies)},
                       (int64_t[]){sizeof(Body) / sizeof(float)}, &loan, &array));
    return array;
}

static aj_array *lend_member(Session *session, char *member, unsigned flags, int *releases) {
    aj_array *array = lend_column(session, member, flags, releases);
    aj_array *slopes = lend_column(session, member + offsetof(World, slopes), 0, releases);
    OK(aj_array_set_grad(array, slopes));
    aj_array_destroy(slopes);
    return array;
}

// Turns `before` into `after`. The graph alone then holds the four loans.
static aj_graph *record_step(Session *session, char *world, int *releases) {
    aj_array *x = lend_member(session, world, 0, releases);
    aj_array *rate =
        lend_member(session, world + offsetof(Body, rate), AJ_LOAN_READ_ONLY, releases);
    aj_kernel *scale = kernel_named(session, "scale");
    check_error(session, aj_launch(scale, ARGUMENTS(ARRAY(rate), ARRAY(x))), AJ_ERROR_ARGUMENT,
                "read-only");
    aj_graph *graph = NULL;
    OK(aj_graph_begin(session->context));
    OK(aj_tape_begin(session->context));
    OK(aj_launch(scale, ARGUMENTS(ARRAY(x), ARRAY(rate))));
    OK(aj_tape_backward(session->context));
    OK(aj_graph_end(session->context, &graph));
    aj_array_destroy(x);
    aj_array_destroy(rate);
    assert_int_equal(*releases, 0);
    return graph;
}

static void the_hosts_structs_are_differentiated_in_place(void **state) {
    (void)state;
    Session own, *session = &own;
    session_open(session, "cpu", source);
    World world = before;
    int releases = 0;
    aj_graph *graph = record_step(session, (char *)&world, &releases);
    assert_memory_equal(&world, &after, sizeof world);
    world = before;
    OK(aj_graph_launch(graph));
    assert_memory_equal(&world, &after, sizeof world);
    check_error(session, aj_set_stream(session->context, NULL), AJ_ERROR_DEVICE, "has no streams");
    aj_graph_destroy(graph);
    assert_int_equal(releases, 4);
    aj_context_destroy(session->context);
}

// The engine downloads on its stream, with no word to Adjoin.
static void assert_stepped(const CudaDriver *cuda, CudaStream stream, CudaAddress world) {
    World found;
    if (cuda_tally())
        assert_int_equal(cuda_tally()->stream, (uintptr_t)stream);
    CUDA(MemcpyDtoHAsync, &found, world, sizeof found, stream);
    CUDA(StreamSynchronize, stream);
    assert_memory_equal(&found, &after, sizeof found);
}

static void use_cuda(const CudaDriver *cuda, CudaStream stream, CudaAddress world) {
    Session own, *session = &own;
    session_open(session, "cuda:0", source);
    OK(aj_set_stream(session->context, stream));
    assert_ptr_equal(aj_stream(session->context), stream);
    int releases = 0;
    CUDA(MemcpyHtoDAsync, world, &before, sizeof before, stream);
    aj_graph *graph = record_step(session, (char *)(uintptr_t)world, &releases);
    assert_stepped(cuda, stream, world);

    CUDA(MemcpyHtoDAsync, world, &before, sizeof before, stream);
    uint64_t waits = cuda_tally() ? cuda_tally()->waits : 0;
    OK(aj_graph_launch(graph));
    assert_true(!cuda_tally() || cuda_tally()->waits == waits);
    assert_stepped(cuda, stream, world);

    aj_array *array = NULL;
    aj_loan loan = {.address = &releases};
    check_error(session, aj_array_borrow(session->context, AJ_I32, 0, NULL, NULL, &loan, &array),
                AJ_ERROR_ARGUMENT, "is not in the memory of cuda:0");
    loan.address = (void *)(uintptr_t)world;
    check_error(
        session,
        aj_array_borrow(session->context, AJ_F32, 1, (int64_t[]){1 << 28}, NULL, &loan, &array),
        AJ_ERROR_ARGUMENT, "its allocation ends after");
    aj_context_destroy(session->context);
    assert_int_equal(releases, 4);
}

static void cuda_work_goes_on_the_engines_stream_and_memory_which_outlive_it(void **state) {
    (void)state;
    choose_cuda_driver(false);
    CudaDriver driver = {0}, *cuda = &driver;
    assert_true(cuda_open_driver(cuda));
    CudaContext context = NULL;
    CudaStream stream = NULL;
    CudaAddress world = 0;
    CUDA(DevicePrimaryCtxRetain, &context, 0);
    CUDA(CtxPushCurrent, context);
    CUDA(StreamCreate, &stream, CUDA_NON_BLOCKING);
    CUDA(MemAlloc, &world, sizeof before);
    use_cuda(cuda, stream, world);
    CUDA(StreamSynchronize, stream);
    CUDA(MemFree, world);
    CUDA(StreamDestroy, stream);
    CUDA(CtxPopCurrent, &context);
    CUDA(DevicePrimaryCtxRelease, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_hosts_structs_are_differentiated_in_place),
        cmocka_unit_test(cuda_work_goes_on_the_engines_stream_and_memory_which_outlive_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
