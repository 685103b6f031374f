// Recordings, loans and shares, through adjoin.h.

#include <string.h>

#include "runtime/context.h"
#include "tape_harness.h"

static const char source[] = "@aj.kernel\n"
                             "def scale(a: Array, b: Array):\n"
                             "    for i in b:\n"
                             "        b[i] = a[i] * b[i]\n"
                             "@aj.kernel\n"
                             "def square(a: Array, b: Array):\n"
                             "    for i in b:\n"
                             "        b[i] = a[i] * a[i]\n"
                             "@aj.kernel\n"
                             "def set_some(b: Array, ends: aj.types.ndarray(aj.i32, 1)):\n"
                             "    for i in range(ends[0]):\n"
                             "        b[i] = 1\n"
                             "@aj.kernel\n"
                             "def set_first(b: Array, count: aj.i32):\n"
                             "    for i in range(count):\n"
                             "        b[i] = 1\n";

// Of one launch. `input` and `output` are its ports, and may be NULL.
static aj_recording *record(Session *session, const char *name, aj_array *a, aj_array *b,
                            aj_array *input, aj_array *output) {
    check(session, aj_recording_begin(session->context, &input, !!input, &output, !!output));
    LAUNCH(name, ARRAY(a), ARRAY(b));
    aj_recording *recording = NULL;
    check(session, aj_recording_end(session->context, &recording));
    return recording;
}

static aj_status run_from(Session *session, aj_recording *recording, aj_array *output,
                          uint64_t pass) {
    check(session, aj_array_fill(aj_array_grad(output), 1));
    return aj_recording_backward(recording, pass);
}

static aj_recording *only_source(const aj_recording *recording) {
    aj_recording *found = NULL;
    assert_int_equal(aj_recording_sources(recording, &found, 1), 1);
    return found;
}

// x = u, y = x^2, x *= v, z = x^2. The reader of the first x may run before or after its writer.
DEVICE_TEST(recordings_may_run_in_any_order_that_puts_sources_last, source) {
    aj_array *u = array_of(session, FLOATS_OF(2, 3)), *v = array_of(session, FLOATS_OF(5, 7));
    aj_array *x = array_of(session, FLOATS_OF(1, 1));
    aj_array *y = array_of_zeros(session, 2), *z = array_of_zeros(session, 2);
    aj_recording *first = record(session, "scale", u, x, u, NULL);
    aj_recording *reader = record(session, "square", x, y, NULL, y);
    aj_recording *writer = record(session, "scale", v, x, NULL, NULL);
    aj_recording *last = record(session, "square", x, z, NULL, z), *current = NULL;
    assert_true(only_source(reader) == first && only_source(writer) == first);
    assert_true(only_source(last) == writer && !aj_recording_sources(first, NULL, 0));
    assert_true(aj_current_recordings(session->context, &current, 1) == 1 && current == writer);
    for (uint64_t pass = 2; pass <= 6; pass += 2) {
        check(session, run_from(session, last, z, pass - 1)); // a pass that stops short
        check(session, aj_array_fill(aj_array_grad(u), 0));
        if (pass == 4)
            check(session, run_from(session, reader, y, pass));
        check(session, run_from(session, last, z, pass));
        check(session, aj_recording_backward(writer, pass));
        if (pass != 4)
            check(session, run_from(session, reader, y, pass));
        check(session, aj_recording_backward(first, pass));
        assert_holds(session, aj_array_grad(u), FLOATS_OF(4 * 26, 6 * 50));
    }
    assert_holds(session, x, FLOATS_OF(10, 21));
    assert_holds(session, aj_array_grad(v), FLOATS_OF(0, 0));
    check_error(session, run_from(session, last, z, 5), AJ_ERROR_GRADIENT, "two backward passes");
    aj_array_destroy(x);
    assert_int_equal(aj_current_recordings(session->context, NULL, 0), 0);
}

DEVICE_TEST(what_a_recording_needs_is_copied_only_if_it_changes, source) {
    aj_array *u = array_of(session, FLOATS_OF(2, 3)), *y = array_of_zeros(session, 2);
    aj_recording *recording = record(session, "square", u, y, u, y);
    check(session, run_from(session, recording, y, 1));
    assert_int_equal(bytes_copied(session), 0);
    LAUNCH("square", ARRAY(y), ARRAY(u));
    check(session, run_from(session, recording, y, 2));
    assert_holds(session, aj_array_grad(u), FLOATS_OF(8, 12));
    assert_holds(session, u, FLOATS_OF(16, 81));
    assert_null(record(session, "square", u, y, NULL, y));
}

DEVICE_TEST(a_launch_between_recordings_cuts_the_cells_that_it_surely_sets, source) {
    aj_array *u = array_of(session, FLOATS_OF(2, 3)), *x = array_of(session, FLOATS_OF(1, 1));
    aj_array *y = array_of_zeros(session, 2);
    aj_recording *first = record(session, "scale", u, x, u, NULL);
    LAUNCH("set_first", ARRAY(x), INTEGER(1));
    check(session, run_from(session, record(session, "square", x, y, NULL, y), y, 1));
    check(session, aj_recording_backward(first, 1));
    assert_holds(session, aj_array_grad(u), FLOATS_OF(0, 6));

    LAUNCH("set_some", ARRAY(x), ARRAY(array_of_integers(session, &(int32_t){1}, 1)));
    check_error(session, run_from(session, record(session, "square", x, y, NULL, y), y, 2),
                AJ_ERROR_GRADIENT, "which set_some() wrote in a launch that was not recorded");
    aj_set_detaching(session->context, true);
    LAUNCH("scale", ARRAY(u), ARRAY(x));
    assert_null(record(session, "square", x, y, NULL, y));
}

DEVICE_TEST(calls_out_of_turn_are_refused, source) {
    aj_context *context = session->context;
    aj_array *u = array_of(session, FLOATS_OF(2, 3)), *y = array_of_zeros(session, 2);
    aj_recording *recording = record(session, "square", u, y, u, y), *other = NULL;
    check_error(session, aj_recording_end(context, &other), AJ_ERROR_USAGE, "no recording is open");
    check_error(session, aj_recording_begin(context, &(aj_array *){NULL}, 1, NULL, 0),
                AJ_ERROR_ARGUMENT, "a port of a recording is missing");
    check(session, aj_recording_begin(context, NULL, 0, NULL, 0));
    check_error(session, aj_tape_backward(context), AJ_ERROR_USAGE, "aj_recording_end");
    check_error(session, aj_recording_backward(recording, 1), AJ_ERROR_USAGE, "a tape or a graph");
    aj_tape_discard(context);
    check(session, aj_set_forward_mode(context, true));
    check_error(session, aj_recording_begin(context, NULL, 0, NULL, 0), AJ_ERROR_USAGE,
                "in forward mode");
}

static aj_status try_recording(Session *session, const char *name, aj_array **arrays, int port,
                               aj_recording **recording) {
    aj_context *context = session->context;
    aj_status status = aj_recording_begin(context, arrays, port == 0, arrays + 1, port == 1);
    if (status == AJ_OK)
        status =
            aj_launch(kernel_named(session, name), ARGUMENTS(ARRAY(arrays[0]), ARRAY(arrays[1])));
    if (status == AJ_OK)
        status = aj_recording_end(context, recording);
    aj_tape_discard(context);
    return status;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    Session *session = &(Session){0};
    session_open(session, "interp", source);
    uint64_t *countdown = &session->context->environment.failing_allocation;
    aj_array *arrays[] = {array_of(session, FLOATS_OF(2, 3)), array_of(session, FLOATS_OF(1, 1)),
                          array_of_zeros(session, 2)};
    uint64_t failures = 0;
    for (uint64_t number = 0; number <= 1 || !*countdown; number++) {
        *countdown = 0;
        check(session, aj_array_fill(arrays[1], 1));
        check(session, aj_array_fill(aj_array_grad(arrays[0]), 0));
        check(session, aj_array_fill(aj_array_grad(arrays[2]), 1));
        *countdown = number;
        aj_recording *first = NULL, *second = NULL;
        aj_status status = try_recording(session, "scale", arrays, 0, &first);
        status = status ? status : aj_array_write_at(arrays[1], &(int64_t){0}, 1, &(float){4}, 4);
        status = status ? status : try_recording(session, "square", arrays + 1, 1, &second);
        status = status ? status
                        : aj_launch(kernel_named(session, "scale"),
                                    ARGUMENTS(ARRAY(arrays[0]), ARRAY(arrays[1])));
        status = status ? status : aj_recording_backward(second, number);
        status = status ? status : aj_recording_backward(first, number);
        uint64_t left = *countdown;
        *countdown = 0;
        if (status == AJ_OK)
            assert_holds(session, aj_array_grad(arrays[0]), FLOATS_OF(0, 6));
        assert_true(status == AJ_OK || status == AJ_ERROR_MEMORY);
        failures += status != AJ_OK;
        aj_recording_destroy(first);
        aj_recording_destroy(second);
        *countdown = left;
    }
    assert_true(failures > 10);
    aj_context_destroy(session->context);
}

// ---- Loans and shares

static void count_release(void *count) { ++*(int *)count; }

static bool lacks_addresses(Session *session, aj_array *array) {
    const char *name = aj_device(session->context)->name;
    if (!strstr(name, "vulkan") && !strstr(name, "hip"))
        return false;
    check_error(session, aj_array_share(array, &(void *){0}, &(aj_share *){0}), AJ_ERROR_DEVICE,
                "cannot share memory");
    return true;
}

// Another context on the same device stands for another library.
DEVICE_TEST(a_share_outlives_its_context_and_a_loan_ends_with_its_last_user, source) {
    Session other;
    session_open(&other, aj_device(session->context)->name, source);
    aj_array *theirs = array_of(&other, FLOATS_OF(2, 3, 0, 0)), *x = NULL, *slope = NULL;
    int releases = 0;
    aj_loan loan = {NULL, AJ_LOAN_READ_ONLY | AJ_LOAN_GUARDED, count_release, &releases};
    aj_share *share = NULL;
    if (!lacks_addresses(&other, theirs))
        check(&other, aj_array_share(theirs, &loan.address, &share));
    aj_context_destroy(other.context);
    if (!share)
        return;
    aj_loan rest = {.address = (float *)loan.address + 2};
    for (unsigned flag = 4; flag; flag <<= 1) {
        aj_loan unknown = {loan.address, loan.flags | flag, count_release, &releases};
        check_error(session,
                    aj_array_borrow(session->context, AJ_F32, SHAPE(2), NULL, &unknown, &x),
                    AJ_ERROR_USAGE, "are not all of aj_loan_flag");
    }
    check(session, aj_array_borrow(session->context, AJ_F32, SHAPE(2), NULL, &loan, &x));
    check(session, aj_array_borrow(session->context, AJ_F32, SHAPE(2), NULL, &rest, &slope));
    aj_array *y = array_of_zeros(session, 2);
    check_error(session, aj_array_set_grad(x, y), AJ_ERROR_ARGUMENT, "a loan that can be written");
    check_error(session, aj_array_set_grad(x, slice_of(session, slope, 1, 2, -1)),
                AJ_ERROR_ARGUMENT, "the strides of its array");
    check(session, aj_array_set_grad(x, slope));
    check_error(session, aj_array_fill(x, 0), AJ_ERROR_ARGUMENT, "read-only");
    check_error(session, aj_launch(kernel_named(session, "square"), ARGUMENTS(ARRAY(y), ARRAY(x))),
                AJ_ERROR_ARGUMENT, "writes 'b', which is read-only");

    check(session, aj_recording_begin(session->context, NULL, 0, &y, 1));
    LAUNCH("square", ARRAY(x), ARRAY(y));
    check_error(session, aj_recording_end(session->context, &(aj_recording *){0}),
                AJ_ERROR_GRADIENT, "'a' is borrowed and has a gradient");
    aj_recording *recording = record(session, "square", x, y, x, y);
    aj_array_destroy(x);
    check(session, run_from(session, recording, y, 1));
    assert_holds(session, slope, FLOATS_OF(4, 6));
    assert_true(bytes_copied(session) == 0 && releases == 0);
    aj_recording_destroy(recording);
    assert_int_equal(releases, 1);
    aj_share_release(share);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recordings_may_run_in_any_order_that_puts_sources_last),
        cmocka_unit_test(what_a_recording_needs_is_copied_only_if_it_changes),
        cmocka_unit_test(a_launch_between_recordings_cuts_the_cells_that_it_surely_sets),
        cmocka_unit_test(calls_out_of_turn_are_refused),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(a_share_outlives_its_context_and_a_loan_ends_with_its_last_user),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
