// Graphs through adjoin.h: lifetimes, writes with gaps, and exhausted memory.
// tests/python/test_graphs.py has what a replay computes.

#include "api_harness.h"
#include "runtime/storage.h"

static const char source[] = "@aj.kernel\n"
                             "def cube(x: Array, turns: aj.types.ndarray(aj.i32, 1)):\n"
                             "    for i in x:\n"
                             "        x[i] = x[i] ** 3\n"
                             "    for i in range(turns[0]):\n"
                             "        v = x[i]\n"
                             "        while v < 100:\n"
                             "            v *= x[i]\n"
                             "        x[i] = v\n";

static aj_array *one_turn(Session *session) {
    aj_array *turns = NULL;
    check(session, aj_array_create(session->context, AJ_I32, 1, (int64_t[]){1}, &turns));
    check(session, aj_array_fill(turns, 1));
    return turns;
}

DEVICE_TEST(a_graph_outlives_its_module_and_arrays_and_dies_with_its_context, source) {
    aj_array *x = array_of(session, FLOATS_OF(5, 2));
    aj_array *turns = one_turn(session);
    aj_graph *graph = NULL;
    check(session, aj_graph_begin(session->context));
    check(session, aj_launch(kernel_named(session, "cube"), ARGUMENTS(ARRAY(x), ARRAY(turns))));
    check(session, aj_graph_end(session->context, &graph));
    aj_array_destroy(turns);
    aj_module_destroy(session->module);
    check(session, aj_array_write(x, (float[]){2, 3}, 2 * sizeof(float)));
    check(session, aj_graph_launch(graph));
    assert_holds(session, x, FLOATS_OF(512, 27));
    check(session, aj_graph_launch(graph));
    check(session, aj_graph_begin(session->context));
}

DEVICE_TEST(a_write_with_gaps_leaves_the_present_neighbours, source) {
    aj_array *x = array_of(session, FLOATS_OF(1, 2, 3, 4));
    aj_array *odd = NULL;
    aj_graph *graph = NULL;
    const char *text = NULL;
    check(session, aj_array_view(x, 3, 1, (int64_t[]){2}, (int64_t[]){-2}, &odd));
    check(session, aj_graph_begin(session->context));
    check(session, aj_array_write(odd, (float[]){7, 8}, 2 * sizeof(float)));
    check(session, aj_graph_end(session->context, &graph));
    assert_holds(session, x, FLOATS_OF(1, 8, 3, 7));
    check(session, aj_array_fill(x, 9));
    check(session, aj_graph_launch(graph));
    assert_holds(session, x, FLOATS_OF(9, 8, 9, 7));
    check(session, aj_graph_explain(graph, &text));
    assert_contains(text, "\"reason\": \"the host writes to a view that has gaps\"");
    aj_graph_destroy(graph);
}

DEVICE_TEST(a_graph_ends_only_after_its_tape, source) {
    aj_context *context = session->context;
    aj_graph *graph = NULL;
    check_error(session, aj_graph_end(context, &graph), AJ_ERROR_USAGE, "no graph is recording");
    check(session, aj_graph_begin(context));
    check(session, aj_tape_begin(context));
    check_error(session, aj_graph_end(context, &graph), AJ_ERROR_USAGE, "is still in use");
    check(session, aj_tape_backward(context));
    check(session, aj_graph_end(context, &graph));
    check(session, aj_graph_launch(graph));
    aj_graph_discard(context);
    aj_graph_destroy(graph);
}

static const char halving[] = "@aj.kernel\n"
                              "def halve(x: Array, y: Array, turns: aj.types.ndarray(aj.i32, 1)):\n"
                              "    for i in range(turns[0]):\n"
                              "        v = x[i] * x[i]\n"
                              "        while v > 1:\n"
                              "            v *= 0.5\n"
                              "        y[i] = v\n";

typedef struct Halving {
    aj_kernel *kernel;
    aj_argument arguments[3];
} Halving;

static aj_status halve_backward(aj_context *context, void *user) {
    const Halving *launch = user;
    (void)context;
    return aj_launch_grad(launch->kernel, launch->arguments, COUNT_OF(launch->arguments));
}

// The gradient compiles in the backward pass, and gives the kernel scalars that the launches which
// are then repeated have no room for.
DEVICE_TEST(a_tape_repeats_launches_that_are_older_than_their_gradient, halving) {
    enum { STEPS = 64, BUDGET = 512 };
    aj_context *context = session->context;
    aj_array *x = array_of(session, FLOATS_OF(1)), *y = array_of(session, FLOATS_OF(0));
    aj_array *turns = one_turn(session);
    aj_kernel *kernel = kernel_named(session, "halve");
    Halving launches[] = {{kernel, {ARRAY(x), ARRAY(y), ARRAY(turns)}},
                          {kernel, {ARRAY(y), ARRAY(x), ARRAY(turns)}}};
    aj_graph *graph = NULL;
    aj_tape_set_budget(context, BUDGET);
    check(session, aj_graph_begin(context));
    check(session, aj_tape_begin(context));
    for (int step = 0; step < STEPS; step++) {
        check(session, aj_custom_begin(context, halve_backward, &launches[step % 2]));
        check(session, aj_launch(kernel, launches[step % 2].arguments, 3));
        check(session, aj_custom_end(context));
    }
    check(session, aj_array_fill(aj_array_grad(x), 1));
    check(session, aj_tape_backward(context));
    check(session, aj_graph_end(context, &graph));
    assert_true(aj_tape_statistic(context, AJ_TAPE_LAUNCHES_REPEATED) > 0);
    check(session, aj_graph_launch(graph));
    assert_holds(session, aj_array_grad(x), FLOATS_OF(0x1p64F));
}

static aj_status record_and_replay(Session *session, aj_array *x, aj_array *turns) {
    aj_context *context = session->context;
    aj_graph *graph = NULL;
    const char *text = NULL;
    aj_status status = aj_graph_begin(context);
    status = status ? status : aj_array_write(x, (float[]){2, 3}, 2 * sizeof(float));
    status = status ? status : aj_tape_begin(context);
    if (status == AJ_OK)
        status = aj_launch(kernel_named(session, "cube"), ARGUMENTS(ARRAY(x), ARRAY(turns)));
    status = status ? status : aj_array_fill(aj_array_grad(x), 1);
    status = status ? status : aj_tape_backward(context);
    status = status ? status : aj_graph_end(context, &graph);
    status = status ? status : aj_array_fill(aj_array_grad(x), 0);
    status = status ? status : aj_graph_launch(graph);
    status = status ? status : aj_graph_explain(graph, &text);
    aj_tape_discard(context);
    aj_graph_discard(context);
    aj_graph_destroy(graph);
    return status;
}

// The first round compiles, so that only the graph's and the tape's allocations are left.
DEVICE_TEST(any_allocation_may_fail, source) {
    Environment *environment = &session->context->environment;
    aj_array *x = array_of(session, FLOATS_OF(0, 0));
    aj_array *turns = one_turn(session);
    check(session, record_and_replay(session, x, turns));
    for (uint64_t failing = 1, left = 0; !left; failing++) {
        environment->failing_allocation = failing;
        aj_status status = record_and_replay(session, x, turns);
        left = environment->failing_allocation;
        environment->failing_allocation = 0;
        assert_int_equal(status, left ? AJ_OK : AJ_ERROR_MEMORY);
        check(session, record_and_replay(session, x, turns));
        assert_holds(session, aj_array_grad(x), FLOATS_OF(9 * 256, 27));
        assert_int_equal(x->view.storage->references, 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_graph_outlives_its_module_and_arrays_and_dies_with_its_context),
        cmocka_unit_test(a_write_with_gaps_leaves_the_present_neighbours),
        cmocka_unit_test(a_graph_ends_only_after_its_tape),
        cmocka_unit_test(a_tape_repeats_launches_that_are_older_than_their_gradient),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
