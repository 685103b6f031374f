// Kernels that a host defines, through adjoin.h.

#include <stdio.h>
#include <string.h>

#include "api_harness.h"
#include "runtime/context.h"

enum { FIRST_LINE = 10 };

// Its names are `field`, `inner`, `extra`, and `grid`, an object of its own.
typedef struct Host {
    aj_host base;
    aj_array *field;
    double spacing;
    int questions;
    char grid, kernel, inner; // their addresses are handles
    char text[32];            // of the last answer
} Host;

static const aj_value f32 = {AJ_VALUE_BUILTIN, .text = "aj.f32"};
static const aj_value bare[] = {
    {AJ_VALUE_STRING, .text = "live.py"}, {.kind = AJ_VALUE_DICT}, {.kind = AJ_VALUE_DICT}};

static aj_value function(const char *text, int line, void *handle) {
    return (aj_value){AJ_VALUE_FUNCTION, .integer = line - 1, .text = text,
                      .items = bare,     .count = 3,          .handle = handle};
}

static aj_value real(double number) { return (aj_value){AJ_VALUE_FLOAT, .real = number}; }

static aj_value look_up(Host *host, const char *name, const void *scope) {
    if (scope == &host->inner)
        return strcmp(name, "field") != 0 ? (aj_value){0} : real(100);
    if (!strcmp(name, "field"))
        return (aj_value){AJ_VALUE_ARRAY, .array = host->field};
    if (!strcmp(name, "inner"))
        return function("def inner(v):\n    return v[0] + field\n", 1, &host->inner);
    if (!strcmp(name, "grid"))
        return (aj_value){AJ_VALUE_OPAQUE, .text = "a grid", .handle = &host->grid};
    if (!strcmp(name, "extra")) {
        (void)snprintf(host->text, sizeof host->text, "gain");
        return (aj_value){AJ_VALUE_PARAMETER, .text = host->text, .items = &f32, .count = 1};
    }
    if (!strcmp(name, "flagged"))
        return (aj_value){AJ_VALUE_PARAMETER, .text = "p", .integer = 4, .items = &f32, .count = 1};
    return (aj_value){.kind = strcmp(name, "malformed") != 0 ? AJ_VALUE_MISSING : AJ_VALUE_STRING};
}

static bool ask(aj_host *base, aj_question question, const char *name, const aj_value *operands,
                size_t count, aj_value *answer) {
    Host *host = (Host *)base;
    host->questions++;
    memset(host->text, 0, sizeof host->text);
    assert_int_equal(answer->kind, AJ_VALUE_MISSING);
    if (question == AJ_ASK_NAME) {
        *answer = look_up(host, name, operands[0].handle);
    } else if (question == AJ_ASK_ATTRIBUTE && !strcmp(name, "spacing")) {
        assert_ptr_equal(operands[0].handle, &host->grid);
        *answer = real(host->spacing);
    } else if (question == AJ_ASK_ITEM && operands[1].integer > 9) {
        *answer = (aj_value){.text = "the grid is too small", .integer = AJ_CAUSE_INDEX};
        return false;
    } else if (question == AJ_ASK_ITEM || (question == AJ_ASK_OPERATOR && !strcmp(name, "*"))) {
        *answer = real(host->spacing * (double)operands[1].integer);
    } else if (question == AJ_ASK_DEFINITION) {
        answer->kind = AJ_VALUE_NONE;
    } else if (question == AJ_ASK_CALL) { // gives back the argument that is named `keep`
        for (size_t i = 1; i < count; i++)
            if (operands[i].name && !strcmp(operands[i].name, "keep"))
                *answer = operands[i];
    }
    return true;
}

// Defines `def f(a):`, where `a` is an f32, with these lines.
static aj_status define(aj_context *context, Host *host, const char *body, aj_kernel **kernel) {
    char text[256];
    (void)snprintf(text, sizeof text, "def f(a):\n%s\n", body);
    aj_value items[] = {function(text, FIRST_LINE, &host->kernel),
                        {AJ_VALUE_PARAMETER, .text = "a", .items = &f32, .count = 1}};
    return aj_kernel_define(context, &host->base,
                            &(aj_value){AJ_VALUE_CALL, .items = items, .count = 2}, kernel);
}

static Host host_for(Session *session) {
    return (Host){{ask}, .field = array_of(session, FLOATS_OF(1, 2, 3)), .spacing = 2};
}

DEVICE_TEST(answers_are_frozen_and_arrays_stay_live, "") {
    Host host = host_for(session);
    aj_kernel *kernel = NULL;
    check(session, define(session->context, &host,
                          " for i in field: field[i] = a * grid.spacing * field[i] ** 2", &kernel));
    host.spacing = host.questions = 0;
    check(session, aj_launch(kernel, ARGUMENTS(INTEGER(1))));
    assert_holds(session, host.field, FLOATS_OF(2, 8, 18));

    check(session, aj_tape_begin(session->context));
    check(session, aj_launch(kernel, ARGUMENTS(INTEGER(5))));
    check(session, aj_array_fill(aj_array_grad(host.field), 1));
    check(session, aj_tape_backward(session->context));
    assert_holds(session, aj_array_grad(host.field), FLOATS_OF(40, 160, 360));
    assert_int_equal(host.questions, 0);
    aj_kernel_destroy(kernel);
}

DEVICE_TEST(objects_functions_and_parameters_come_from_answers, "") {
    Host host = host_for(session);
    aj_kernel *kernel = NULL;
    check(session, define(session->context, &host,
                          " field[0] = grid[3] + grid * 5\n"
                          " field[1] = inner([a]) + len([1, 2])\n"
                          " field[2] = grid(1, keep=a + extra)",
                          &kernel));
    assert_int_equal(aj_kernel_parameter_count(kernel), 2);
    assert_string_equal(aj_kernel_parameter(kernel, 1)->name, "gain");
    check(session, aj_launch(kernel, ARGUMENTS(INTEGER(7), aj_float_argument("gain", 0.5))));
    assert_holds(session, host.field, FLOATS_OF(16, 109, 7.5F));
}

DEVICE_TEST(an_error_has_a_cause_and_places, "") {
    static const struct {
        const char *body, *text;
        aj_cause cause;
        uint32_t line, caller;
    } mistakes[] = {
        {" b = absent", "'absent'", AJ_CAUSE_NAME, FIRST_LINE + 1, 0},
        {" b = grid[10]", "the grid is too small", AJ_CAUSE_INDEX, FIRST_LINE + 1, 0},
        {" b = grid.size", "a grid has no attribute 'size'", AJ_CAUSE_OTHER, FIRST_LINE + 1, 0},
        {" b = = 1", "live.py:11", AJ_CAUSE_SYNTAX, FIRST_LINE + 1, 0},
        {"\n inner(a)", "in inner()", AJ_CAUSE_TYPE, 2, FIRST_LINE + 2},
    };
    aj_context *context = session->context;
    Host host = host_for(session);
    aj_kernel *kernel = NULL;
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        check_error(session, define(context, &host, mistakes[i].body, &kernel), AJ_ERROR_COMPILE,
                    mistakes[i].text);
        assert_int_equal(aj_error_cause(context), mistakes[i].cause);
        assert_string_equal(aj_error_place(context, 0)->file, "live.py");
        assert_int_equal(aj_error_place(context, 0)->line, mistakes[i].line);
        const aj_place *caller = aj_error_place(context, 1);
        assert_int_equal(caller ? caller->line : 0, mistakes[i].caller);
    }
    check_error(session, define(context, &host, " b = malformed", &kernel), AJ_ERROR_USAGE,
                "lacks a part");
    check_error(session, define(context, &host, " b = flagged", &kernel), AJ_ERROR_USAGE,
                "'p', 0x4, are not all of aj_derivative");
    check_error(session, aj_kernel_define(context, &host.base, &f32, &kernel), AJ_ERROR_USAGE,
                "a call of a function");
    assert_null(kernel);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    const char *body = " field[0] = inner([a]) + grid.spacing";
    for (uint64_t failing = 1, left = 0; !left; failing += 1 + failing / 16) {
        Session session = {.context = aj_context_create()};
        check(&session, aj_open_device(session.context, "interp"));
        Host host = host_for(&session);
        aj_kernel *kernel = NULL;
        session.context->environment.failing_allocation = failing;
        aj_status status = define(session.context, &host, body, &kernel);
        left = session.context->environment.failing_allocation;
        assert_int_equal(status, left ? AJ_OK : AJ_ERROR_MEMORY);
        session.context->environment.failing_allocation = 0;
        check(&session, define(session.context, &host, body, &kernel));
        check(&session, aj_launch(kernel, ARGUMENTS(INTEGER(1))));
        assert_holds(&session, host.field, FLOATS_OF(103, 2, 3));
        aj_context_destroy(session.context);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_are_frozen_and_arrays_stay_live),
        cmocka_unit_test(objects_functions_and_parameters_come_from_answers),
        cmocka_unit_test(an_error_has_a_cause_and_places),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
