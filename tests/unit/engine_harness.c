#include "engine_harness.h"

#include <string.h>

#include "base/os.h"
#include "device/vulkan/instance.h"
#include "device_harness.h"

static Engine engines[2];

// A driver is unloaded with the last instance, and what its variables hold then looks like a leak.
// The library's own instance is never destroyed.
static void keep_the_driver_loaded(void) {
    assert_null(vulkan_open_instance(&(Instance){0}, false));
}

Engine *shared_engine(bool bare) {
    if (!engines[bare].device) {
        keep_the_driver_loaded();
        engine_open(&engines[bare], os_variable("ADJOIN_VULKAN_VALIDATE") != NULL, bare);
    }
    return &engines[bare];
}

int close_engines(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(engines); i++)
        if (engines[i].device)
            engine_close(&engines[i]);
    return 0;
}

aj_vulkan_device describe_engine(const Engine *engine) {
    return (aj_vulkan_device){engine->GetInstanceProcAddr,
                              engine->instance,
                              VK_API_VERSION_1_2,
                              engine->physical,
                              engine->device,
                              &engine->create_info,
                              engine->queue,
                              .queue_family = engine->queue_info.queueFamilyIndex};
}

void guest_open(Guest *guest, Engine *engine, aj_context *context, const aj_vulkan_device *device,
                const char *source) {
    *guest = (Guest){.session.context = context, .engine = engine};
    check(&guest->session, aj_open_vulkan(context, device));
    session_parse(&guest->session, source);
    guest->buffer = engine_create_buffer(engine, BUFFER_BYTES, PLAIN_USAGE, true);
    guest->floats = memset(guest->buffer.mapped, 0, BUFFER_BYTES);
}

void guest_close(Guest *guest) {
    aj_context_destroy(guest->session.context);
    engine_destroy_buffer(guest->engine, guest->buffer);
    assert_string_equal(guest->session.messages, "");
}

void with_guest(bool bare, const char *mask, const char *source, void (*body)(Guest *guest)) {
    Environment environment = {0};
    Arena arena = {.environment = &environment};
    Engine *engine = shared_engine(bare);
    aj_vulkan_device device = describe_engine(engine);
    const char *before = extend_mask(&arena, mask);
    Guest guest;
    guest_open(&guest, engine, aj_context_create(), &device, source);
    put_variable("ADJOIN_VULKAN_MASK", before);
    arena_release(&arena);
    body(&guest);
    guest_close(&guest);
}

aj_vulkan_buffer range_from(const Guest *guest, uint64_t offset) {
    return (aj_vulkan_buffer){guest->buffer.handle, offset, BUFFER_BYTES - offset,
                              guest->buffer.usage};
}

aj_array *lend_words(Guest *guest, aj_type type, int64_t first, int64_t count) {
    aj_vulkan_buffer range = range_from(guest, (uint64_t)first * sizeof(float));
    aj_array *array = NULL;
    check(&guest->session,
          aj_array_borrow_vulkan(guest->session.context, type, 1, &count, NULL, &range,
                                 &(aj_loan){.flags = AJ_LOAN_GUARDED}, &array));
    return array;
}

aj_array *lend_with_gradient(Guest *guest, int64_t first, int64_t count) {
    aj_array *array = lend_words(guest, AJ_F32, first, count);
    aj_array *gradient = lend_words(guest, AJ_F32, first + count, count);
    check(&guest->session, aj_array_set_grad(array, gradient));
    aj_array_destroy(gradient);
    return array;
}
