// Built modules through the C API: from memory, in graphs and on tapes, and with no compiler.
// tests/test_loaded_modules.py has what the command can ask.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api_harness.h"
#include "base/os.h"
#include "codegen/llvm/amdgpu.h"
#include "codegen/spirv/spirv.h"
#include "device_harness.h"
#include "engine_harness.h"
#include "ir/rewrite.h"
#include "runtime/loader/loader.h"
#include "toolchain/libllvm.h"

// ---- The linker sends each way into the compiler through here.

static int compiler_calls;

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)
#define COUNTED(result, name, parameters, arguments)                                               \
    result __real_##name parameters;                                                               \
    result __wrap_##name parameters;                                                               \
    result __wrap_##name parameters {                                                              \
        compiler_calls++;                                                                          \
        return __real_##name arguments;                                                            \
    }

// clang-format off
COUNTED(Prelude *, prelude_create, (Arena *a, Defaults b), (a, b))
COUNTED(KernelFile *, kernel_file_open, (Arena *a, Prelude *b, const Source *c), (a, b, c))
COUNTED(Function *, stage_kernel, (Arena *a, Kernel *b, const Signature *c, const Binding *d, bool e), (a, b, c, d, e))
COUNTED(Function *, rewrite, (Rewriter *a, const Function *b), (a, b))
COUNTED(Tasks, lower_tasks, (Pipeline *a, const Tasks *b), (a, b))
COUNTED(Spirv, spirv_generate, (Arena *a, Arena *b, const SpirvDevice *c, const Tasks *d, Notes *e), (a, b, c, d, e))
COUNTED(PtxEntry *, ptx_generate, (Text *a, Arena *b, uint32_t c, const Tasks *d, Notes *e), (a, b, c, d, e))
COUNTED(const Llvm *, llvm_open, (const char **a), (a))
COUNTED(const Llvm *, llvm_open_amdgpu, (const char **a), (a))
// clang-format on
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

// ---- Building and loading

static const char source[] = "@aj.kernel\n"
                             "def square(x: Array, y: Array, k: aj.f32) -> aj.f32:\n"
                             "    total = 0.0\n"
                             "    for i in x:\n"
                             "        y[i] = k * x[i] * x[i]\n"
                             "        total += x[i]\n"
                             "    return total\n"
                             "@aj.kernel\n"
                             "def noise(x: Array, y: Array):\n"
                             "    for i in x:\n"
                             "        y[i] = x[i] * (1 + aj.random())\n"
                             "@aj.kernel\n"
                             "def chase(x: Array, a: aj.i32, b: aj.i32):\n"
                             "    x[a] = x[b] * x[b]\n"
                             "@aj.kernel\n"
                             "def count(n: aj.types.ndarray(aj.u8, 1)):\n"
                             "    for i in n:\n"
                             "        n[i] += 1\n"
                             "@aj.kernel\n"
                             "def stir(x: Array, y: Array, first: aj.i32):\n"
                             "    s = x[0] / (1 + x[0] * x[0])\n"
                             "    for i in range(first, y.shape[0]):\n"
                             "        y[i] = s + x[i] * (1 + 0.1 / (1 + x[i] * x[i]))\n";

typedef struct Bench {
    Session builder; // on the interpreter
    Session *session;
    const char *target;
} Bench;

// The bytes are gone by the time that the kernel is used.
static aj_kernel *load(Bench *bench, const char *name, unsigned flags) {
    const aj_built *built = NULL;
    int before = compiler_calls;
    check(&bench->builder, aj_build(kernel_named(&bench->builder, name), NULL, 0, flags,
                                    bench->target, NULL, &built));
    assert_true(compiler_calls > before);
    compiler_calls = before;
    size_t size = strlen(built->manifest);
    char *bytes = malloc(size + built->size);
    memcpy(bytes, built->manifest, size); // NOLINT(bugprone-not-null-terminated-result)
    memcpy(bytes + size, built->module, built->size);
    Session *session = bench->session;
    check(session, aj_module_parse_built(session->context, "asset", bytes, size, bytes + size,
                                         built->size, &session->module));
    free(memset(bytes, 0, size + built->size));
    return kernel_named(session, name);
}

static void hear(void *user, aj_message_kind kind, const char *text) {
    Session *session = user;
    if (kind == AJ_MESSAGE_WARNING && !strstr(text, "this version of lavapipe"))
        (void)snprintf(session->messages, sizeof session->messages, "%s", text);
}

static void close_bench(Bench *bench) {
    aj_context_destroy(bench->session->context);
    aj_context_destroy(bench->builder.context);
}

// No device is opened but by loading, and nothing compiles but in `load`.
static void on_each_gpu(void (*body)(Bench *, Session *), bool wants_hip) {
    static const char *const targets[][2] = {
        {"vulkan", "spirv"}, {"cuda", "ptx"}, {"hip", "amdgpu:gfx942"}};
    choose_cuda_driver(false);
    choose_hip_stand_in(NULL);
    put_variable("ADJOIN_VULKAN_AS_GPU", "1"); // where a copy could be a shader of Adjoin's own
    for (size_t i = 0; i < COUNT_OF(targets) - !(wants_hip || is_swept("hip")); i++) {
        if (!is_under_test(targets[i][0]))
            continue;
        Session session = {.context = aj_context_create()};
        Bench bench = {.session = &session, .target = targets[i][1]};
        aj_set_message_handler(session.context, hear, &session);
        session_open(&bench.builder, "interp", source);
        compiler_calls = 0;
        body(&bench, &session);
        assert_int_equal(compiler_calls, 0);
        assert_contains(aj_device(session.context)->name, targets[i][0]);
        close_bench(&bench);
        assert_string_equal(session.messages, "");
    }
    put_variable("ADJOIN_VULKAN_AS_GPU", "");
}

#define GPU_TEST(name, wants_hip)                                                                  \
    static void name##_body(Bench *bench, Session *session);                                       \
    static void name(void **state) {                                                               \
        (void)state;                                                                               \
        on_each_gpu(name##_body, wants_hip);                                                       \
    }                                                                                              \
    static void name##_body(Bench *bench, Session *session)

#define SQUARE(x, y) ARGUMENTS(ARRAY(x), ARRAY(y), INTEGER(2))

static aj_array *plain_array(Session *session, aj_type type, int rank, int64_t count) {
    aj_array *array = NULL;
    check(session, aj_array_create(session->context, type, rank, &count, &array));
    return array;
}

static aj_array *part_of(Session *session, aj_array *base, int64_t first, int64_t count,
                         int64_t stride) {
    aj_array *view = NULL;
    check(session, aj_array_view(base, first, 1, &count, &stride, &view));
    return view;
}

// ---- Tests

GPU_TEST(a_kernel_and_its_gradient_run_with_no_compiler, true) {
    aj_kernel *square = load(bench, "square", AJ_BUILD_GRAD);
    assert_int_equal(aj_kernel_parameter_count(square), 4);
    for (size_t i = 0; i < 4; i++) {
        const aj_parameter *found = aj_kernel_parameter(square, i);
        const aj_parameter *wanted =
            aj_kernel_parameter(kernel_named(&bench->builder, "square"), i);
        assert_string_equal(found->name, wanted->name);
        assert_true(found->kind == wanted->kind && found->type == wanted->type &&
                    found->rank == wanted->rank && !wanted->derivatives);
        assert_int_equal(found->derivatives, i == 2 ? 0 : AJ_HAS_GRAD);
    }
    aj_kernel_destroy(square); // which belongs to its module

    aj_array *x = array_of(session, FLOATS_OF(1, 2, 3)), *y = array_of_zeros(session, 3);
    aj_array *total = plain_array(session, AJ_F32, 0, 0);
    check(session, aj_launch(square, ARGUMENTS(ARRAY(x), ARRAY(y), INTEGER(2), ARRAY(total))));
    assert_holds(session, y, FLOATS_OF(2, 8, 18));
    assert_holds(session, total, FLOATS_OF(6));
    bool written[4];
    check(session, aj_kernel_writes(square, SQUARE(x, y), written));
    assert_true(!written[0] && written[1] && !written[2]);

    check(session, aj_array_fill(aj_array_grad(y), 1));
    check(session, aj_launch_grad(square, SQUARE(x, y))); // nobody takes the result
    assert_holds(session, aj_array_grad(x), FLOATS_OF(4, 8, 12));
    assert_holds(session, aj_array_grad(y), FLOATS_OF(0, 0, 0));
}

GPU_TEST(what_a_manifest_assumes_is_checked, false) {
    aj_kernel *square = load(bench, "square", AJ_BUILD_GRAD), *count = load(bench, "count", 0);
    aj_array *x = array_of(session, FLOATS_OF(1, 2, 3, 4, 5, 6));
    aj_array *low = part_of(session, x, 0, 3, 1), *high = part_of(session, x, 3, 3, 1);
    aj_array *plain = plain_array(session, AJ_F32, 1, 3),
             *bytes = plain_array(session, AJ_U8, 1, 9);
    check_error(session, aj_launch(square, SQUARE(part_of(session, x, 0, 3, 2), plain)),
                AJ_ERROR_ARGUMENT, "'x' is not contiguous");
    check_error(session, aj_launch(square, SQUARE(x, x)), AJ_ERROR_ARGUMENT,
                "'y' is written and overlaps 'x'");
    check_error(session, aj_launch(square, SQUARE(low, part_of(session, x, 2, 3, 1))),
                AJ_ERROR_ARGUMENT, "'y' is written and overlaps 'x'");
    check_error(session, aj_launch(square, SQUARE(bytes, plain)), AJ_ERROR_ARGUMENT,
                "'x' takes f32, but was given an array of u8");
    check_error(session,
                aj_launch(square, ARGUMENTS(ARRAY(low), ARRAY(high),
                                            ARRAY(plain_array(session, AJ_F32, 0, 0)))),
                AJ_ERROR_ARGUMENT, "'k' was built to take numbers");
    check_error(session, aj_launch(count, ARGUMENTS(ARRAY(part_of(session, bytes, 1, 4, 1)))),
                AJ_ERROR_ARGUMENT, "'n' does not begin at a multiple of 4 bytes");
    check(session, aj_launch(count, ARGUMENTS(ARRAY(part_of(session, bytes, 4, 3, 1)))));
    uint8_t counts[9];
    check(session, aj_array_read(bytes, counts, sizeof counts));
    assert_memory_equal(counts, "\0\0\0\0\1\1\1\0", sizeof counts);

    check(session, aj_launch(square, SQUARE(low, plain)));
    assert_holds(session, plain, FLOATS_OF(2, 8, 18));
    check_error(session, aj_launch_grad(square, SQUARE(low, plain)), AJ_ERROR_ARGUMENT,
                "'y' needs a gradient, since 'asset' was built with one");
    check(session, aj_launch(square, SQUARE(low, high)));
    assert_holds(session, x, FLOATS_OF(1, 2, 3, 2, 8, 18));

    check(session, aj_array_require_dual(plain));
    check(session, aj_set_forward_mode(session->context, true));
    check_error(session, aj_launch(square, SQUARE(low, plain)), AJ_ERROR_GRADIENT,
                "'y' has a dual, which 'asset' was not built to compute");
}

GPU_TEST(a_graph_replays_launches_and_gradients_and_keeps_the_module, false) {
    aj_kernel *square = load(bench, "square", AJ_BUILD_GRAD);
    aj_array *x = array_of(session, FLOATS_OF(1, 2, 3)), *y = array_of_zeros(session, 3);
    aj_graph *graph = NULL;
    check(session, aj_graph_begin(session->context));
    check(session, aj_launch(square, SQUARE(x, y)));
    check(session, aj_array_fill(aj_array_grad(y), 1));
    check(session, aj_launch_grad(square, SQUARE(x, y)));
    check(session, aj_graph_end(session->context, &graph));
    aj_module_destroy(session->module);
    check(session, aj_array_fill(x, 5));
    check(session, aj_graph_launch(graph));
    assert_holds(session, y, FLOATS_OF(50, 50, 50));
    assert_holds(session, aj_array_grad(x), FLOATS_OF(24, 28, 32));
    const char *report = NULL;
    check(session, aj_graph_explain(graph, &report));
    assert_contains(report, "\"sequence\"");
    assert_null(strstr(report, "\"host\""));
}

GPU_TEST(a_graph_draws_new_numbers_and_its_gradient_draws_the_same, false) {
    aj_kernel *noise = load(bench, "noise", AJ_BUILD_GRAD);
    aj_array *x = array_of(session, FLOATS_OF(1, 1, 1)), *y = array_of_zeros(session, 3);
    aj_graph *graph = NULL;
    check(session, aj_graph_begin(session->context));
    check(session, aj_launch(noise, ARGUMENTS(ARRAY(x), ARRAY(y))));
    check(session, aj_array_fill(aj_array_grad(x), 0));
    check(session, aj_array_fill(aj_array_grad(y), 1));
    check(session, aj_launch_grad(noise, ARGUMENTS(ARRAY(x), ARRAY(y))));
    check(session, aj_graph_end(session->context, &graph));
    float first[3], second[3];
    check(session, aj_array_read(y, first, sizeof first));
    check(session, aj_graph_launch(graph));
    check(session, aj_array_read(y, second, sizeof second));
    assert_memory_not_equal(first, second, sizeof first);
    assert_holds(session, aj_array_grad(x), (Floats){second, 3});
    check_error(session, aj_launch_grad(noise, ARGUMENTS(ARRAY(x), ARRAY(y))), AJ_ERROR_GRADIENT,
                "must follow exactly one launch");
}

// The tape must put back the values that each later launch overwrites: y = 2 (2 (2 x^2)^2)^2.
GPU_TEST(a_tape_differentiates_launches_that_overwrite_one_another, true) {
    aj_kernel *square = load(bench, "square", AJ_BUILD_GRAD);
    aj_array *x = array_of(session, FLOATS_OF(1, 0.5F)), *y = array_of_zeros(session, 2);
    aj_array *a = array_of_zeros(session, 2), *b = array_of_zeros(session, 2);
    check(session, aj_tape_begin(session->context));
    check(session, aj_launch(square, SQUARE(x, a)));
    check(session, aj_launch(square, SQUARE(a, b)));
    check(session, aj_launch(square, SQUARE(b, y)));
    check(session, aj_launch(square, SQUARE(x, b)));
    check(session, aj_array_fill(a, 7));
    aj_module_destroy(session->module);
    check(session, aj_array_fill(aj_array_grad(y), 1));
    check(session, aj_tape_backward(session->context));
    assert_holds(session, aj_array_grad(x), FLOATS_OF(1024, 8));
    assert_holds(session, y, FLOATS_OF(128, 0.5F));
    assert_holds(session, a, FLOATS_OF(7, 7));
    assert_holds(session, b, FLOATS_OF(2, 0.5F));
}

GPU_TEST(a_tape_repeats_the_random_numbers_of_each_launch, false) {
    aj_kernel *noise = load(bench, "noise", AJ_BUILD_GRAD);
    aj_array *x = array_of(session, FLOATS_OF(1, 1)), *y = array_of_zeros(session, 2);
    aj_array *z = array_of_zeros(session, 2);
    check(session, aj_tape_begin(session->context));
    check(session, aj_launch(noise, ARGUMENTS(ARRAY(x), ARRAY(y))));
    check(session, aj_launch(noise, ARGUMENTS(ARRAY(x), ARRAY(y))));
    check(session, aj_launch(noise, ARGUMENTS(ARRAY(y), ARRAY(z))));
    check(session, aj_array_fill(aj_array_grad(z), 1));
    check(session, aj_tape_backward(session->context));
    float drawn[2];
    check(session, aj_array_read(z, drawn, sizeof drawn));
    assert_holds(session, aj_array_grad(x), (Floats){drawn, 2});
}

enum { STIRRED = 4, STIRRED_CELLS = 64, STIRRINGS = 40 };

// Launches that store to a part of an array, and fills, at random. Gives the arrays' gradients.
static void stir_on_a_tape(Session *session, aj_kernel *stir, uint64_t random, float *slopes) {
    aj_array *arrays[STIRRED];
    for (int i = 0; i < STIRRED; i++)
        check(session, aj_array_fill(arrays[i] = array_of_zeros(session, STIRRED_CELLS), 0.3 * i));
    check(session, aj_tape_begin(session->context));
    for (uint32_t step = 0; step < STIRRINGS; step++) {
        uint32_t from = random_below(&random, STIRRED), skip = random_below(&random, STIRRED - 1);
        aj_array *target = arrays[(from + 1 + skip) % STIRRED];
        if (step > STIRRINGS / 2 && !random_below(&random, 8))
            check(session, aj_array_fill(target, 0.5));
        else
            check(session, aj_launch(stir, ARGUMENTS(ARRAY(arrays[from]), ARRAY(target),
                                                     INTEGER(random_below(&random, 9)))));
    }
    for (int i = 0; i < STIRRED; i++)
        check(session, aj_array_fill(aj_array_grad(arrays[i]), 1));
    check(session, aj_tape_backward(session->context));
    for (size_t i = 0; i < STIRRED; i++)
        check(session, aj_array_read(aj_array_grad(arrays[i]), slopes + i * STIRRED_CELLS,
                                     STIRRED_CELLS * sizeof(float)));
}

GPU_TEST(a_random_tape_has_the_gradient_of_its_source_with_or_without_a_budget, false) {
    aj_kernel *stir = load(bench, "stir", AJ_BUILD_GRAD);
    for (uint64_t seed = 1; seed <= 4; seed++) {
        float found[STIRRED * STIRRED_CELLS], wanted[COUNT_OF(found)];
        aj_tape_set_budget(session->context, seed % 2 ? 0 : 3 * sizeof found * STIRRINGS / 8);
        stir_on_a_tape(session, stir, seed, found);
        assert_int_equal(compiler_calls, 0);
        stir_on_a_tape(&bench->builder, kernel_named(&bench->builder, "stir"), seed, wanted);
        compiler_calls = 0;
        for (size_t i = 0; i < COUNT_OF(found); i++)
            assert_float_equal(found[i], wanted[i], 1e-4F * (1 + fabsf(wanted[i])));
    }
}

GPU_TEST(a_recording_runs_backward_twice, false) {
    aj_kernel *square = load(bench, "square", AJ_BUILD_GRAD);
    aj_array *x = array_of(session, FLOATS_OF(1, 3)), *y = array_of_zeros(session, 2);
    aj_recording *recording = NULL;
    check(session, aj_recording_begin(session->context, &x, 1, &y, 1));
    check(session, aj_launch(square, SQUARE(x, y)));
    check(session, aj_recording_end(session->context, &recording));
    check(session, aj_array_fill(x, 9));
    for (uint64_t pass = 1; pass <= 2; pass++) {
        check(session, aj_array_fill(aj_array_grad(y), 1));
        check(session, aj_recording_backward(recording, pass));
    }
    assert_holds(session, aj_array_grad(x), FLOATS_OF(8, 24));
}

typedef struct Twice {
    aj_kernel *kernel;
    aj_array *x, *y;
} Twice;

static aj_status gradient_twice_over(aj_context *context, void *user) {
    (void)context;
    const Twice *twice = user;
    return aj_launch_grad(twice->kernel, ARGUMENTS(ARRAY(twice->x), ARRAY(twice->y), INTEGER(4)));
}

GPU_TEST(a_custom_entry_may_launch_a_module_and_its_gradient, false) {
    Twice twice = {load(bench, "square", AJ_BUILD_GRAD), array_of(session, FLOATS_OF(1, 2)),
                   array_of_zeros(session, 2)};
    aj_array *input = array_of(session, FLOATS_OF(1, 1));
    check(session, aj_tape_begin(session->context));
    check(session, aj_launch(twice.kernel, SQUARE(input, twice.x)));
    check(session, aj_custom_begin(session->context, gradient_twice_over, &twice));
    check(session, aj_launch(twice.kernel, SQUARE(twice.x, twice.y)));
    check(session, aj_custom_end(session->context));
    check(session, aj_array_fill(twice.x, 100));
    check(session, aj_array_fill(aj_array_grad(twice.y), 1));
    check(session, aj_tape_backward(session->context));
    assert_holds(session, aj_array_grad(input), FLOATS_OF(64, 64));
}

GPU_TEST(a_tape_refuses_what_it_cannot_differentiate_and_goes_on, false) {
    aj_kernel *chase = load(bench, "chase", AJ_BUILD_GRAD), *count = load(bench, "count", 0);
    aj_kernel *forward = load(bench, "square", 0), *square = load(bench, "square", AJ_BUILD_GRAD);
    aj_array *x = array_of(session, FLOATS_OF(1, 3)), *y = array_of_zeros(session, 2);
    check(session, aj_tape_begin(session->context));
    check_error(session, aj_launch(chase, ARGUMENTS(ARRAY(x), INTEGER(0), INTEGER(1))),
                AJ_ERROR_GRADIENT, "test.py:16:12: error: the gradient needs this value of 'x'");
    assert_int_equal(aj_error_place(session->context, 0)->column, 12);
    check_error(session, aj_launch(forward, SQUARE(x, y)), AJ_ERROR_GRADIENT,
                "was built without a gradient");
    check_error(session, aj_launch(square, SQUARE(aj_array_grad(x), y)), AJ_ERROR_ARGUMENT,
                "'x' needs a gradient");
    check(session, aj_launch(count, ARGUMENTS(ARRAY(plain_array(session, AJ_U8, 1, 4)))));
    check(session, aj_launch(square, SQUARE(x, y)));
    check(session, aj_array_fill(aj_array_grad(y), 1));
    check(session, aj_tape_backward(session->context));
    assert_holds(session, aj_array_grad(x), FLOATS_OF(4, 12));

    check(session, aj_tape_begin(session->context));
    check(session, aj_launch(square, SQUARE(x, y)));
    check(session, aj_custom_begin(session->context, NULL, NULL));
    check_error(session, aj_launch(square, SQUARE(x, y)), AJ_ERROR_GRADIENT,
                "must lose their gradients");
    aj_tape_discard(session->context);

    check(session, aj_launch(chase, ARGUMENTS(ARRAY(x), INTEGER(0), INTEGER(1))));
    check(session, aj_launch_grad(chase, ARGUMENTS(ARRAY(x), INTEGER(0), INTEGER(1))));
    assert_contains(session->messages,
                    "warning: the gradient needs this value of 'x', and is wrong");
    *session->messages = '\0';
}

static void record_in_an_engine(Guest *guest) {
    Session *session = &guest->session;
    Bench bench = {.session = session, .target = "spirv"};
    session_open(&bench.builder, "interp", source);
    aj_kernel *noise = load(&bench, "noise", AJ_BUILD_GRAD);
    enum { X = 1, SLOPES = X + 3, Y = 70 };
    aj_array *x = lend_with_gradient(guest, X, 3), *y = lend_with_gradient(guest, Y, 3);
    aj_graph *graph = NULL;
    check(session, aj_array_fill(x, 1));
    check(session, aj_graph_begin(session->context));
    check(session, aj_launch(noise, ARGUMENTS(ARRAY(x), ARRAY(y))));
    check(session, aj_array_fill(aj_array_grad(x), 0));
    check(session, aj_array_fill(aj_array_grad(y), 1));
    check(session, aj_launch_grad(noise, ARGUMENTS(ARRAY(x), ARRAY(y))));
    check(session, aj_graph_end(session->context, &graph));
    check(session, aj_sync(session->context));
    float first = guest->floats[Y];
    engine_begin_frame(guest->engine);
    check(session, aj_graph_record_vulkan(graph, guest->engine->commands));
    engine_end_frame(guest->engine);
    assert_true(guest->floats[Y] != first && guest->floats[Y] >= 1);
    assert_memory_equal(guest->floats + SLOPES, guest->floats + Y, 3 * sizeof(float));
    aj_context_destroy(bench.builder.context);
}

// The engine knows nothing of shadows, and might choose one, which can run nothing.
static void a_module_goes_into_a_vulkan_engines_command_buffer(void **state) {
    (void)state;
    if (!is_under_test("vulkan") || os_variable("ADJOIN_VULKAN_SHADOW"))
        return;
    for (int bare = 0; bare < 2; bare++)
        with_guest(bare, "", "", record_in_an_engine);
}

static void a_launch_has_packs_and_strides_on_cuda(void **state) {
    (void)state;
    if (!is_under_test("cuda"))
        return;
    choose_cuda_driver(true);
    Session session = {.context = aj_context_create()};
    Bench bench = {.session = &session, .target = "ptx"};
    check(&session, aj_set_option(session.context, AJ_OPTION_PROFILE, 1));
    session_open(
        &bench.builder, "interp",
        "@aj.kernel\ndef sum(x: Array, y: Array):\n    for i in x:\n        y[0] += x[i]\n");
    aj_kernel *sum = load(&bench, "sum", 0);
    enum { COUNT = 1 << 16 };
    aj_array *x = array_of_zeros(&session, COUNT), *y = array_of_zeros(&session, 1);
    check(&session, aj_array_fill(x, 1));
    Tally before = *cuda_tally();
    check(&session, aj_launch(sum, ARGUMENTS(ARRAY(x), ARRAY(y))));
    assert_holds(&session, y, FLOATS_OF(COUNT));
    assert_int_equal(cuda_tally()->wide_accesses - before.wide_accesses, COUNT / 4);
    assert_true(cuda_tally()->blocks * cuda_tally()->threads < COUNT / 4);

    const aj_timing *timings = NULL;
    size_t count = 0;
    check(&session, aj_profile(session.context, AJ_PROFILE_TRACE, &timings, &count));
    assert_true(count == 1 && timings->line == 5 && timings->parallel);
    close_bench(&bench);
}

static void a_launch_has_packs_on_vulkan_where_its_arrays_are_aligned(void **state) {
    (void)state;
    if (!is_under_test("vulkan"))
        return;
    Session session = {.context = aj_context_create()};
    Bench bench = {.session = &session, .target = "spirv"};
    session_open(&bench.builder, "interp", source);
    const EntryPoint *entry = loaded_of(load(&bench, "square", 0))->prebuilt.entries;
    assert_true(entry->strides);
    for (uint64_t origin = 3; origin <= 4; origin++) {
        uint64_t origins[] = {origin, origin, origin}, inputs[4] = {0};
        char bytes[128];
        Dispatch dispatch = {(uint64_t[]){64}, .count = 64, .inputs = inputs, .origins = origins};
        assert_int_equal(spirv_pack_arguments(entry, &dispatch, bytes), origin == 4 ? 16 : 64);
    }
    close_bench(&bench);
}

static void a_path_may_name_the_module_or_its_manifest_on_cuda(void **state) {
    (void)state;
    static const char *const paths[] = {"tests/built/version1/decay.ptx",
                                        "tests/built/version1/decay.ptx.json"};
    choose_cuda_driver(true);
    Session session = {.context = aj_context_create()};
    check_error(&session,
                aj_module_parse_built(session.context, "asset", NULL, 9, NULL, 9, &session.module),
                AJ_ERROR_FILE, "asset:1:1: error: this file is cut short");
    assert_null(aj_device(session.context));
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        check(&session, aj_module_load_built(session.context, paths[i], &session.module));
        assert_int_equal(aj_kernel_parameter_count(kernel_named(&session, "decay")), 4);
    }
    aj_context_destroy(session.context);
}

static void source_still_compiles_on_a_hip_device_that_loading_opened(void **state) {
    (void)state;
    if (!is_under_test("hip"))
        return;
    choose_hip_stand_in(NULL);
    Session session = {.context = aj_context_create()};
    Bench bench = {.session = &session, .target = "amdgpu:gfx942"};
    session_open(&bench.builder, "interp", source);
    load(&bench, "count", 0);
    static const char text[] =
        "import adjoin as aj\n@aj.kernel\ndef seven() -> aj.f32:\n return 7\n";
    check(&session,
          aj_module_parse(session.context, "seven.py", text, strlen(text), &session.module));
    aj_array *result = plain_array(&session, AJ_F32, 0, 0);
    check(&session, aj_launch(kernel_named(&session, "seven"), ARGUMENTS(ARRAY(result))));
    assert_holds(&session, result, FLOATS_OF(7));
    close_bench(&bench);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_and_its_gradient_run_with_no_compiler),
        cmocka_unit_test(what_a_manifest_assumes_is_checked),
        cmocka_unit_test(a_graph_replays_launches_and_gradients_and_keeps_the_module),
        cmocka_unit_test(a_graph_draws_new_numbers_and_its_gradient_draws_the_same),
        cmocka_unit_test(a_tape_differentiates_launches_that_overwrite_one_another),
        cmocka_unit_test(a_tape_repeats_the_random_numbers_of_each_launch),
        cmocka_unit_test(a_random_tape_has_the_gradient_of_its_source_with_or_without_a_budget),
        cmocka_unit_test(a_recording_runs_backward_twice),
        cmocka_unit_test(a_custom_entry_may_launch_a_module_and_its_gradient),
        cmocka_unit_test(a_tape_refuses_what_it_cannot_differentiate_and_goes_on),
        cmocka_unit_test(a_module_goes_into_a_vulkan_engines_command_buffer),
        cmocka_unit_test(a_launch_has_packs_and_strides_on_cuda),
        cmocka_unit_test(a_launch_has_packs_on_vulkan_where_its_arrays_are_aligned),
        cmocka_unit_test(a_path_may_name_the_module_or_its_manifest_on_cuda),
        cmocka_unit_test(source_still_compiles_on_a_hip_device_that_loading_opened),
    };
    return cmocka_run_group_tests(tests, NULL, close_engines);
}
