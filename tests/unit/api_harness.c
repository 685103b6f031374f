#include "api_harness.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device_harness.h"

void check(const Session *session, aj_status status) {
    if (status != AJ_OK)
        fail_msg("%s", aj_error(session->context));
}

void check_error(const Session *session, aj_status status, aj_status expected, const char *part) {
    if (status != expected)
        fail_msg("status %d, not %d: %s", status, expected, aj_error(session->context));
    assert_contains(aj_error(session->context), part);
}

static void collect(void *user, aj_message_kind kind, const char *text) {
    Session *session = user;
    // This one speaks of the driver, whatever the kernel, and test_vulkan_device.c tests it.
    if (strstr(text, "warning: this version of lavapipe"))
        return;
    size_t used = strlen(session->messages);
    (void)snprintf(session->messages + used, sizeof session->messages - used, "%s%s", text,
                   kind == AJ_MESSAGE_WARNING ? "\n" : "");
}

void session_parse(Session *session, const char *source) {
    char text[8192];
    int length = snprintf(text, sizeof text,
                          "import adjoin as aj\nArray = aj.types.ndarray(aj.f32, 1)\n%s", source);
    aj_set_message_handler(session->context, collect, session);
    check(session,
          aj_module_parse(session->context, "test.py", text, (size_t)length, &session->module));
    session->messages[0] = '\0';
}

void session_open(Session *session, const char *device, const char *source) {
    *session = (Session){.context = aj_context_create()};
    check(session, aj_open_device(session->context, device));
    session_parse(session, source);
}

void on_each_device(const char *source, void (*body)(Session *session)) {
    static const char *const devices[] = {"interp", "cpu", "vulkan", "cuda", "hip"};
    choose_cuda_driver(false);
    bool has_hip = is_swept("hip");
    if (has_hip)
        choose_hip_stand_in(NULL);
    for (size_t i = 0; i < COUNT_OF(devices) - !has_hip; i++) {
        if (!is_under_test(devices[i]))
            continue;
        Session session;
        session_open(&session, devices[i], source);
        body(&session);
        check(&session, aj_sync(session.context));
        session.messages[0] = '\0';
        aj_context_destroy(session.context);
        assert_string_equal(session.messages, "");
    }
}

aj_kernel *kernel_named(Session *session, const char *name) {
    aj_kernel *kernel = NULL;
    check(session, aj_module_kernel(session->module, name, &kernel));
    return kernel;
}

aj_array *array_of_zeros(Session *session, int64_t count) {
    aj_array *array = NULL;
    check(session, aj_array_create(session->context, AJ_F32, 1, &count, &array));
    check(session, aj_array_require_grad(array));
    return array;
}

aj_array *array_of(Session *session, Floats values) {
    aj_array *array = array_of_zeros(session, (int64_t)values.count);
    check(session, aj_array_write(array, values.items, values.count * sizeof(float)));
    return array;
}

void assert_holds(Session *session, aj_array *array, Floats values) {
    float found[64];
    assert_true(values.count <= COUNT_OF(found));
    check(session, aj_array_read(array, found, values.count * sizeof(float)));
    for (size_t i = 0; i < values.count; i++)
        if (!(fabsf(found[i] - values.items[i]) <= 1e-6F * fabsf(values.items[i])))
            fail_msg("element %zu is %.9g, not %.9g, on %s", i, found[i], values.items[i],
                     aj_device(session->context)->name);
}
