// aj_build, in what only a C program can ask of it. tests/test_command_build.py has the rest.

#include <string.h>

#include "api_harness.h"
#include "runtime/context.h"

static const char source[] = "import adjoin as aj\n"
                             "Array = aj.types.NDArray[aj.f64, 1]\n"
                             "@aj.kernel\n"
                             "def square(x: Array, y: Array):\n"
                             "    for i in x:\n"
                             "        y[i] = x[i] * x[i]\n";

static aj_kernel *open_square(Session *session) {
    *session = (Session){.context = aj_context_create()};
    check(session,
          aj_module_parse(session->context, "square.py", source, strlen(source), &session->module));
    return kernel_named(session, "square");
}

static void a_build_opens_no_device_and_leaves_the_kernel_fit_to_launch(void **state) {
    (void)state;
    Session session;
    aj_kernel *kernel = open_square(&session);
    const aj_built *built = NULL;
    check(&session, aj_build(kernel, NULL, 0, AJ_BUILD_GRAD, "ptx:sm_80", NULL, &built));
    assert_null(aj_device(session.context));
    assert_int_equal(strlen(built->module), built->size);
    assert_non_null(strstr(built->module, ".target sm_80"));
    assert_non_null(strstr(built->manifest, "\"x.grad\""));

    aj_array *x = NULL;
    double value = 3;
    check(&session, aj_open_device(session.context, "interp"));
    check(&session, aj_array_wrap(session.context, AJ_F64, 1, (int64_t[]){1}, NULL, &value, &x));
    check(&session, aj_launch(kernel, ARGUMENTS(ARRAY(x), ARRAY(x))));
    assert_true(value == 9);
    assert_non_null(strstr(built->manifest, "\"x.grad\""));
    aj_context_destroy(session.context);
}

static void an_object_comes_with_a_header_in_place_of_a_manifest(void **state) {
    (void)state;
    Session session;
    aj_kernel *kernel = open_square(&session);
    const aj_built *built = NULL;
    check(&session,
          aj_build_named(kernel, "twice", NULL, 0, AJ_BUILD_GRAD, "object", NULL, &built));
    assert_null(aj_device(session.context));
    assert_memory_equal(built->module, "\177ELF", 4);
    assert_non_null(strstr(built->header, "twice_gradient("));
    assert_null(built->manifest);
    check(&session, aj_build(kernel, NULL, 0, 0, "ptx", NULL, &built));
    assert_null(built->header);
    aj_context_destroy(session.context);
}

static void what_a_manifest_cannot_describe_is_refused(void **state) {
    (void)state;
    Session session;
    aj_kernel *kernel = open_square(&session);
    const aj_built *built = NULL;
    aj_array *x = NULL;
    aj_array *odd = NULL;
    check(&session, aj_open_device(session.context, "interp"));
    check(&session, aj_array_create(session.context, AJ_F64, 1, (int64_t[]){4}, &x));
    check(&session, aj_array_view(x, 1, 1, (int64_t[]){2}, (int64_t[]){2}, &odd));
    check_error(&session, aj_build(kernel, ARGUMENTS(ARRAY(odd)), 0, "ptx", NULL, &built),
                AJ_ERROR_ARGUMENT, "'x' is not contiguous");
    check_error(&session, aj_build(kernel, ARGUMENTS(ARRAY(x), ARRAY(x)), 0, "ptx", NULL, &built),
                AJ_ERROR_ARGUMENT, "'y' overlaps another argument");
    check_error(&session, aj_build(kernel, NULL, 0, 2, "ptx", NULL, &built), AJ_ERROR_USAGE,
                "flag");
    check_error(&session, aj_explain(kernel, NULL, 0, 8, NULL, &(const char *){0}), AJ_ERROR_USAGE,
                "flags, 0x8, are not all of aj_explain_flag");
    check_error(&session, aj_build(kernel, NULL, 0, 0, NULL, NULL, &built), AJ_ERROR_USAGE,
                "target");

    aj_host host = {0};
    aj_value parts[] = {{.kind = AJ_VALUE_STRING, .text = "clear.py"},
                        {.kind = AJ_VALUE_DICT},
                        {.kind = AJ_VALUE_DICT}};
    aj_value items[] = {{AJ_VALUE_FUNCTION, .text = "def clear(field):\n    field[0] = 0\n",
                         .items = parts, .count = 3, .handle = &host},
                        {AJ_VALUE_ARRAY, .array = x}};
    aj_value call = {AJ_VALUE_CALL, .items = items, .count = 2};
    check(&session, aj_kernel_define(session.context, &host, &call, &kernel));
    check_error(&session, aj_build(kernel, NULL, 0, 0, "ptx", NULL, &built), AJ_ERROR_ARGUMENT,
                "is captured");
    assert_null(built);
    aj_context_destroy(session.context);
}

// The kernel's f64 takes the default for SPIR-V through both of its attempts.
static void any_allocation_may_fail(void **state) {
    (void)state;
    for (uint64_t failing = 1, left = 0; !left; failing++) {
        Session session;
        aj_kernel *kernel = open_square(&session);
        Environment *environment = &session.context->environment;
        const aj_built *built = NULL;
        environment->failing_allocation = failing;
        aj_status status = aj_build(kernel, NULL, 0, AJ_BUILD_GRAD, "spirv", NULL, &built);
        left = environment->failing_allocation;
        environment->failing_allocation = 0;
        assert_int_equal(status, left ? AJ_OK : AJ_ERROR_MEMORY);
        check(&session, aj_build(kernel, NULL, 0, 0, "spirv", NULL, &built));
        assert_non_null(strstr(built->manifest, "shaderFloat64"));
        aj_context_destroy(session.context);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_build_opens_no_device_and_leaves_the_kernel_fit_to_launch),
        cmocka_unit_test(an_object_comes_with_a_header_in_place_of_a_manifest),
        cmocka_unit_test(what_a_manifest_cannot_describe_is_refused),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
