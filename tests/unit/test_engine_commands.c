// Graphs in an engine's command buffers.

#include <math.h>
#include <string.h>

#include "../tools/scarcity.h"
#include "device_harness.h"
#include "engine_harness.h"

#define OK(call) check(&guest->session, call)
#define REFUSED(call, status, part) check_error(&guest->session, call, AJ_ERROR_##status, part)

static const char source[] = "Integers = aj.types.ndarray(aj.i32, 1)\n"
                             "@aj.kernel\n"
                             "def power(x: Array, n: Integers):\n"
                             "    for i in x:\n"
                             "        v = 1.0\n"
                             "        for _ in range(n[i]):\n"
                             "            v *= x[i]\n"
                             "        x[i] = v\n"
                             "@aj.kernel\n"
                             "def jitter(x: Array):\n"
                             "    for i in x:\n"
                             "        x[i] *= aj.random()\n"
                             "@aj.kernel\n"
                             "def gather(x: Array, n: Integers):\n"
                             "    for i in n:\n"
                             "        x[i] = x[n[i]]\n"
                             "@aj.kernel\n"
                             "def talk(x: Array):\n"
                             "    print(x[0])\n"
                             "@aj.kernel\n"
                             "def first(x: Array, n: Integers):\n"
                             "    for i in range(n[0]):\n"
                             "        x[i] = 0\n"
                             "@aj.kernel\n"
                             "def chosen(x: Array, n: Integers):\n"
                             "    x[n[0]] = x[n[0]] * x[n[0]]\n"
                             "@aj.kernel\n"
                             "def living(x: Array, n: Integers):\n"
                             "    for i in x:\n"
                             "        if i < n[0]:\n"
                             "            for _ in range(n[1]):\n"
                             "                x[i] = x[i] * x[i]\n"
                             "@aj.kernel\n"
                             "def blend(x: Array, y: Array, n: Integers):\n"
                             "    share = aj.sin(x[0]) + aj.random()\n"
                             "    for i in x:\n"
                             "        v = x[i]\n"
                             "        for _ in range(n[i]):\n"
                             "            v = aj.sin(v + share)\n"
                             "        y[i] = v\n"
                             "@aj.kernel\n"
                             "def tick(x: Array, n: Integers):\n"
                             "    n[0] = n[0] + 1\n";

// The words of the buffer at which arrays begin.
enum { COUNT = 4, X = 0, SLOPES = COUNT, N = 2 * COUNT };

static int32_t *integers(const Guest *guest) { return (int32_t *)guest->floats + N; }

// A launch, with the gradient of its sum if `is_taped`.
static aj_graph *graph_of(Guest *guest, const char *name, bool is_taped) {
    aj_context *context = guest->session.context;
    aj_kernel *kernel = kernel_named(&guest->session, name);
    aj_array *x = lend_with_gradient(guest, X, COUNT), *n = lend_words(guest, AJ_I32, N, COUNT);
    aj_graph *graph = NULL;
    OK(aj_graph_begin(context));
    OK(is_taped ? aj_tape_begin(context) : AJ_OK);
    OK(aj_launch(kernel, (aj_argument[]){ARRAY(x), ARRAY(n)}, aj_kernel_parameter_count(kernel)));
    OK(aj_array_fill(aj_array_grad(x), 1));
    OK(is_taped ? aj_tape_backward(context) : AJ_OK);
    OK(aj_graph_end(context, &graph));
    aj_array_destroy(x);
    aj_array_destroy(n);
    OK(aj_sync(context));
    return graph;
}

// The commands are submitted even if the recording fails.
static aj_status run(Guest *guest, aj_graph *graph) {
    engine_begin_frame(guest->engine);
    aj_status status = aj_graph_record_vulkan(graph, guest->engine->commands);
    engine_end_frame(guest->engine);
    return status;
}

static void submit_again(const Engine *engine) {
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .commandBufferCount = 1,
                         .pCommandBuffers = &engine->commands};
    assert_int_equal(engine->QueueSubmit(engine->queue, 1, &info, engine->fence), VK_SUCCESS);
    engine->WaitForFences(engine->device, 1, &engine->fence, VK_TRUE, UINT64_MAX);
    engine->ResetFences(engine->device, 1, &engine->fence);
}

// The layer follows copies and fills, and would find a hazard on either side.
GUEST_TEST(a_graph_brings_its_own_barriers, source) {
    Engine *engine = guest->engine;
    VkBuffer buffer = guest->buffer.handle;
    aj_graph *graph = NULL;
    OK(aj_graph_begin(guest->session.context));
    OK(aj_array_fill(lend_words(guest, AJ_F32, 1, 1), 0));
    OK(aj_graph_end(guest->session.context, &graph));
    OK(aj_sync(guest->session.context));
    memcpy(guest->floats, (float[]){5, 6, 7}, 3 * sizeof(float));
    engine_begin_frame(engine);
    engine->CmdCopyBuffer(engine->commands, buffer, buffer, 1, &(VkBufferCopy){0, 4, 4});
    OK(aj_graph_record_vulkan(graph, engine->commands));
    engine->CmdCopyBuffer(engine->commands, buffer, buffer, 1, &(VkBufferCopy){4, 8, 4});
    engine_end_frame(engine);
    assert_memory_equal(guest->floats, ((float[]){5, 0, 0}), 3 * sizeof(float));
}

// ---- Loops

#define BASE 1.00390625F

static void set_powers(Guest *guest, int32_t greatest) {
    for (int i = 0; i < COUNT; i++) {
        guest->floats[X + i] = BASE;
        integers(guest)[i] = greatest >> i;
    }
}

static void assert_powers(const Guest *guest) {
    for (int i = 0; i < COUNT; i++) {
        int32_t n = integers(guest)[i];
        assert_true(fabs(guest->floats[X + i] / pow(BASE, n) - 1) < 1e-4);
        assert_true(fabs(guest->floats[SLOPES + i] - n * pow(BASE, n - 1)) <= 1e-3 * n);
    }
}

GUEST_TEST(a_loop_that_outgrows_its_room_is_reported_and_then_gets_more, source) {
    set_powers(guest, 200);
    aj_graph *graph = graph_of(guest, "power", true);
    set_powers(guest, 199);
    OK(run(guest, graph));
    OK(aj_graph_check(graph));
    assert_powers(guest);

    // A later execution that fits does not hide one that did not.
    set_powers(guest, 400);
    submit_again(guest->engine);
    assert_true(fabs(guest->floats[X] / pow(BASE, 400) - 1) < 1e-4);
    set_powers(guest, 3);
    submit_again(guest->engine);
    assert_powers(guest);
    REFUSED(aj_graph_check(graph), GRADIENT, "test.py:8:9: error: this loop ran 400 times");
    OK(aj_graph_check(graph));

    // The old commands keep their room, and recording reports it if nothing else has.
    set_powers(guest, 400);
    submit_again(guest->engine);
    set_powers(guest, 400);
    REFUSED(run(guest, graph), GRADIENT, "ran 400 times");
    assert_true(guest->floats[X] == BASE);
    OK(run(guest, graph));
    OK(aj_graph_check(graph));
    assert_powers(guest);

    set_powers(guest, 900);
    submit_again(guest->engine);
    aj_graph_destroy(graph);
    assert_contains(guest->session.messages, "aj_graph_check has not reported");
    guest->session.messages[0] = '\0';
}

static void run_powers_twice(Guest *guest) {
    aj_graph *graph = graph_of(guest, "power", true);
    set_powers(guest, 100);
    OK(run(guest, graph));
    REFUSED(aj_graph_check(graph), GRADIENT, "ran 100 times");
    set_powers(guest, 100);
    OK(run(guest, graph));
    OK(aj_graph_check(graph));
    assert_powers(guest);
}

static void spilled_arguments_and_pooled_arrays_are_recorded_too(void **state) {
    (void)state;
    with_guest(true, "maxPushConstantsSize=8,maxPerStageDescriptorStorageBuffers=3", source,
               run_powers_twice);
}

// Each graph is made while the integers are zeros.
GUEST_TEST(counts_and_indices_in_memory_may_change, source) {
    aj_graph *living = graph_of(guest, "living", true), *chosen = graph_of(guest, "chosen", true);
    memcpy(guest->floats, (float[]){2, 3, 4, 5}, COUNT * sizeof(float));
    memcpy(integers(guest), (int32_t[]){3, 2}, 2 * sizeof(int32_t));
    OK(run(guest, living));
    assert_memory_equal(guest->floats, ((float[]){16, 81, 256, 5, 32, 108, 256, 1}),
                        N * sizeof(float));
    OK(run(guest, chosen));
    assert_memory_equal(guest->floats, ((float[]){16, 81, 256, 25, 1, 1, 1, 10}),
                        N * sizeof(float));
}

// ---- Random numbers

// With x = 2, the gradient is the number that was drawn, and the result twice that.
static void draw_as_launches_would(Guest *guest) {
    aj_graph *graph = graph_of(guest, "jitter", true);
    float drawn[2][3][COUNT];
    for (int by_engine = 0; by_engine < 2; by_engine++) {
        OK(aj_set_option(guest->session.context, AJ_OPTION_SEED, 5));
        for (int frame = 0; frame < 3; frame++) {
            memcpy(guest->floats, (float[]){2, 2, 2, 2}, COUNT * sizeof(float));
            OK(by_engine ? run(guest, graph) : aj_graph_launch(graph));
            OK(aj_sync(guest->session.context));
            for (int i = 0; i < COUNT; i++)
                assert_true(guest->floats[X + i] == 2 * guest->floats[SLOPES + i]);
            memcpy(drawn[by_engine][frame], guest->floats + SLOPES, sizeof drawn[0][0]);
        }
    }
    assert_memory_equal(drawn[0], drawn[1], sizeof drawn[0]);
    assert_memory_not_equal(drawn[1][0], drawn[1][1], sizeof drawn[0][0]);
}

static void each_recording_draws_new_numbers_and_the_gradient_follows(void **state) {
    (void)state;
    with_guest(false, "", source, draw_as_launches_would);
    with_guest(false, "maxPushConstantsSize=8", source, draw_as_launches_would);
    with_guest(true, "maxPushConstantsSize=8", source, draw_as_launches_would);
}

// ---- Whole passes

// Each array has one element, so that no sum depends on an order.
static aj_graph *graph_of_passes(Guest *guest) {
    aj_context *context = guest->session.context;
    aj_kernel *blend = kernel_named(&guest->session, "blend");
    aj_array *pair[] = {lend_with_gradient(guest, 100, 1), lend_with_gradient(guest, 200, 1)};
    aj_array *n = lend_words(guest, AJ_I32, N, COUNT);
    aj_graph *graph = NULL;
    aj_tape_set_budget(context, 512);
    OK(aj_graph_begin(context));
    OK(aj_launch(blend, ARGUMENTS(ARRAY(pair[0]), ARRAY(pair[1]), ARRAY(n))));
    OK(aj_array_fill(aj_array_grad(pair[1]), 1));
    OK(aj_launch_grad(blend, ARGUMENTS(ARRAY(pair[0]), ARRAY(pair[1]), ARRAY(n))));
    OK(aj_tape_begin(context));
    for (int i = 0; i < 40; i++)
        OK(aj_launch(blend, ARGUMENTS(ARRAY(pair[i % 2]), ARRAY(pair[1 - i % 2]), ARRAY(n))));
    OK(aj_array_fill(aj_array_grad(pair[0]), 1));
    OK(aj_tape_backward(context));
    assert_true(aj_tape_statistic(context, AJ_TAPE_LAUNCHES_REPEATED) > 0);
    OK(aj_graph_end(context, &graph));
    return graph;
}

// It has hundreds of commands, checkpoints, a bare gradient, and tasks that pass values to each
// other.
GUEST_TEST(a_long_graph_does_in_a_secondary_command_buffer_what_its_launch_does, source) {
    aj_graph *graph = graph_of_passes(guest);
    Engine *engine = guest->engine;
    VkCommandBuffer secondary = VK_NULL_HANDLE;
    VkCommandBufferAllocateInfo allocation = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                              engine->pool, VK_COMMAND_BUFFER_LEVEL_SECONDARY, 1};
    VkCommandBufferInheritanceInfo nothing = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
    VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                     .pInheritanceInfo = &nothing};
    PFN_vkCmdExecuteCommands execute = (PFN_vkCmdExecuteCommands)engine->GetInstanceProcAddr(
        engine->instance, "vkCmdExecuteCommands");
    engine->AllocateCommandBuffers(engine->device, &allocation, &secondary);
    engine->BeginCommandBuffer(secondary, &info);
    OK(aj_set_option(guest->session.context, AJ_OPTION_SEED, 5));
    OK(aj_graph_record_vulkan(graph, secondary));
    engine->EndCommandBuffer(secondary);
    OK(aj_sync(guest->session.context));

    static float found[2][BUFFER_BYTES / sizeof(float)];
    for (int by_engine = 0; by_engine < 2; by_engine++) {
        memset(guest->floats, 0, BUFFER_BYTES);
        integers(guest)[0] = 2;
        OK(aj_set_option(guest->session.context, AJ_OPTION_SEED, 5));
        OK(by_engine ? AJ_OK : aj_graph_launch(graph));
        OK(aj_flush(guest->session.context));
        engine_begin_frame(engine);
        if (by_engine)
            execute(engine->commands, 1, &secondary);
        engine_end_frame(engine);
        memcpy(found[by_engine], guest->floats, BUFFER_BYTES);
    }
    OK(aj_graph_check(graph));
    assert_true(found[1][101] != 0);
    assert_memory_equal(found[0], found[1], BUFFER_BYTES);
}

// ---- Checks and refusals

static void failed_checks_and_warnings_are_reported_afterwards(void **state) {
    (void)state;
    Engine *engine = shared_engine(false);
    aj_vulkan_device device = describe_engine(engine);
    aj_context *context = aj_context_create();
    assert_int_equal(aj_set_option(context, AJ_OPTION_DEBUG, 1), AJ_OK);
    assert_int_equal(aj_set_option(context, AJ_OPTION_PROFILE, 1), AJ_OK);
    Guest own, *guest = &own;
    guest_open(guest, engine, context, &device, source);
    aj_graph *graph = graph_of(guest, "gather", false);
    integers(guest)[2] = 1234567;
    OK(run(guest, graph));
    REFUSED(aj_graph_check(graph), FAULT, "1234567");
    assert_int_equal(aj_error_place(context, 0)->line, 18);
    integers(guest)[2] = 0;
    guest->floats[X] = 7;
    OK(run(guest, graph));
    OK(aj_graph_check(graph));
    assert_true(guest->floats[X + 2] == 7);

    graph = graph_of(guest, "tick", false);
    integers(guest)[0] = INT32_MAX;
    OK(run(guest, graph));
    OK(aj_graph_check(graph));
    assert_contains(guest->session.messages, "overflow");
    guest->session.messages[0] = '\0';
    guest_close(guest);
}

static void refuse_graphs(Guest *guest) {
    aj_context *context = guest->session.context;
    REFUSED(run(guest, graph_of(guest, "talk", false)), USAGE, "since this prints");
    guest->session.messages[0] = '\0';
    aj_graph *graph = graph_of(guest, "first", false);
    REFUSED(run(guest, graph), USAGE, "the bounds here are loaded from memory");
    assert_int_equal(aj_error_place(context, 0)->line, 24);
    OK(aj_graph_launch(graph));

    aj_array *gapped = NULL;
    OK(aj_array_view(lend_words(guest, AJ_F32, X, 3), 0, 1, (int64_t[]){2}, (int64_t[]){2},
                     &gapped));
    OK(aj_graph_begin(context));
    OK(aj_array_fill(gapped, 1));
    REFUSED(run(guest, graph), USAGE, "while another records");
    OK(aj_graph_end(context, &graph));
    REFUSED(run(guest, graph), USAGE, "a view that has gaps");

    OK(aj_graph_begin(context));
    OK(aj_graph_end(context, &graph));
    OK(run(guest, graph));
    REFUSED(aj_graph_record_vulkan(graph, NULL), USAGE, "the command buffer is missing");
    OK(aj_tape_begin(context));
    REFUSED(run(guest, graph), USAGE, "a tape cannot record");
}

static void what_needs_the_host_part_way_is_refused(void **state) {
    (void)state;
    with_guest(false, "", source, refuse_graphs);
}

// ---- Exhausted memory

// Each call that fails is made again, and must then succeed. The scarcity lasts for one request.
#define TWICE(call)                                                                                \
    do {                                                                                           \
        aj_status status = (call);                                                                 \
        if (status != AJ_OK) {                                                                     \
            REFUSED(status, MEMORY, "memory");                                                     \
            errors++;                                                                              \
            OK(call);                                                                              \
        }                                                                                          \
    } while (0)

static int use_all_calls(Guest *guest, aj_graph *graph) {
    int errors = 0;
    aj_context *context = aj_context_create();
    aj_vulkan_device device = describe_engine(guest->engine);
    aj_status opened = context ? aj_open_vulkan(context, &device) : AJ_ERROR_MEMORY;
    assert_true(opened == AJ_OK || opened == AJ_ERROR_MEMORY);
    errors += opened != AJ_OK;
    aj_context_destroy(context);

    Guest other = *guest;
    other.buffer = engine_create_buffer(guest->engine, BUFFER_BYTES, PLAIN_USAGE, false);
    aj_vulkan_buffer range = range_from(&other, 0);
    aj_array *array = NULL;
    aj_share *share = NULL;
    TWICE(aj_array_borrow_vulkan(guest->session.context, AJ_F32, 0, NULL, NULL, &range, NULL,
                                 &array));
    TWICE(aj_array_share_vulkan(array, &range, &share));
    aj_share_release(share);
    aj_array_destroy(array);
    engine_destroy_buffer(guest->engine, other.buffer);

    set_powers(guest, 30); // a recording that fails must leave them so
    TWICE(run(guest, graph));
    assert_powers(guest);
    set_powers(guest, 300);
    OK(run(guest, graph));
    aj_status news = aj_graph_check(graph);
    errors += news == AJ_ERROR_MEMORY;
    news = news == AJ_ERROR_MEMORY ? aj_graph_check(graph) : news;
    assert_int_equal(news, AJ_ERROR_GRADIENT);
    // The error's text and its places need memory too.
    errors += !strstr(aj_error(guest->session.context), "ran 300") ||
              !aj_error_place(guest->session.context, 0);
    set_powers(guest, 300);
    TWICE(run(guest, graph));
    assert_powers(guest);
    return errors;
}

static void sweep_requests(Guest *guest) {
    uint64_t nth = 1;
    for (bool was_refused = true; was_refused; nth++) {
        set_powers(guest, 1);
        aj_graph *graph = graph_of(guest, "power", true);
        scarcity_begin(nth, false);
        int errors = use_all_calls(guest, graph);
        was_refused = scarcity_end() != NULL;
        assert_int_equal(errors, was_refused);
        aj_graph_destroy(graph);
    }
    assert_true(nth > 10);
}

static void any_request_for_memory_may_fail(void **state) {
    (void)state;
    shared_engine(true);
    int64_t outstanding = scarcity_outstanding();
    with_guest(true, "", source, sweep_requests);
    assert_int_equal(scarcity_outstanding(), outstanding);
}

// The loader of the tests counts a function's calls from the creation of a device.
static void sweep_the_driver(Guest *guest) {
    static const char *const faults[] = {
        "vkCreateBuffer:1:-2",      "vkAllocateMemory:1:-2",       "vkMapMemory:1:-2",
        "vkCreateCommandPool:1:-1", "vkCreateDescriptorPool:1:-1", "vkAllocateDescriptorSets:2:-1"};
    const Engine *engine = guest->engine;
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        VkDevice device = VK_NULL_HANDLE;
        engine->CreateDevice(engine->physical, &engine->create_info, NULL, &device);
        engine->DestroyDevice(device, NULL);
        set_powers(guest, 1);
        aj_graph *graph = graph_of(guest, "power", true);
        set_powers(guest, 30);
        engine_begin_frame(guest->engine);
        put_variable("ADJOIN_TEST_FAULT", faults[i]);
        REFUSED(aj_graph_record_vulkan(graph, engine->commands), MEMORY, "too little memory");
        put_variable("ADJOIN_TEST_FAULT", "");
        OK(aj_graph_record_vulkan(graph, engine->commands));
        engine_end_frame(guest->engine);
        assert_powers(guest);
        aj_graph_destroy(graph);
    }
}

static void the_driver_may_run_out_of_memory(void **state) {
    (void)state;
    with_guest(true, "", source, sweep_the_driver);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_graph_brings_its_own_barriers),
        cmocka_unit_test(a_loop_that_outgrows_its_room_is_reported_and_then_gets_more),
        cmocka_unit_test(spilled_arguments_and_pooled_arrays_are_recorded_too),
        cmocka_unit_test(counts_and_indices_in_memory_may_change),
        cmocka_unit_test(each_recording_draws_new_numbers_and_the_gradient_follows),
        cmocka_unit_test(a_long_graph_does_in_a_secondary_command_buffer_what_its_launch_does),
        cmocka_unit_test(failed_checks_and_warnings_are_reported_afterwards),
        cmocka_unit_test(what_needs_the_host_part_way_is_refused),
        cmocka_unit_test(any_request_for_memory_may_fail),
        cmocka_unit_test(the_driver_may_run_out_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, close_engines);
}
