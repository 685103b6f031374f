// The engine of examples/engine, with a context on its device and one buffer that the host sees.

#pragma once

#include "../../examples/engine/engine.h"
#include "api_harness.h"

enum {
    BUFFER_BYTES = 16380, // no multiple of a descriptor's alignment
    PLAIN_USAGE = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                  VK_BUFFER_USAGE_TRANSFER_DST_BIT,
};

typedef struct Guest {
    Session session;
    Engine *engine;
    EngineBuffer buffer; // zeros at first
    float *floats;       // its contents
} Guest;

// Each of the two is opened at its first use, and closed by this teardown of a group.
Engine *shared_engine(bool bare);
int close_engines(void **state);

aj_vulkan_device describe_engine(const Engine *engine);

// `context` has its options set, and no device. The source is as for `session_open`.
void guest_open(Guest *guest, Engine *engine, aj_context *context, const aj_vulkan_device *device,
                const char *source);
void guest_close(Guest *guest);

// Declares a test whose body runs with device addresses, and then on a device with no features.
#define GUEST_TEST(name, source)                                                                   \
    static void name##_body(Guest *guest);                                                         \
    static void name(void **state) {                                                               \
        (void)state;                                                                               \
        with_guest(false, "", source, name##_body);                                                \
        with_guest(true, "", source, name##_body);                                                 \
    }                                                                                              \
    static void name##_body(Guest *guest)

void with_guest(bool bare, const char *mask, const char *source, void (*body)(Guest *guest));

// The buffer from this offset on.
aj_vulkan_buffer range_from(const Guest *guest, uint64_t offset);

// A guarded array of rank one, which begins at this word of the buffer.
aj_array *lend_words(Guest *guest, aj_type type, int64_t first, int64_t count);

// Likewise of f32, with the gradient in the next `count` words.
aj_array *lend_with_gradient(Guest *guest, int64_t first, int64_t count);
