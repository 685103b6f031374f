// Drives the library through adjoin.h. Any call here that fails, fails the test.

#pragma once

#include "support.h"

typedef struct Session {
    aj_context *context;
    aj_module *module;
    char messages[4096]; // prints and warnings so far
} Session;

// The source is preceded by two lines, which import `aj` and define `Array`, of f32 and rank one.
void session_open(Session *session, const char *device, const char *source);
void session_parse(Session *session, const char *source); // for a context that is there

// Declares a test whose body runs once for each device.
#define DEVICE_TEST(name, source)                                                                  \
    static void name##_body(Session *session);                                                     \
    static void name(void **state) {                                                               \
        (void)state;                                                                               \
        on_each_device(source, name##_body);                                                       \
    }                                                                                              \
    static void name##_body(Session *session)

void on_each_device(const char *source, void (*body)(Session *session));

void check(const Session *session, aj_status status);
void check_error(const Session *session, aj_status status, aj_status expected, const char *part);

aj_kernel *kernel_named(Session *session, const char *name);

typedef struct Floats {
    const float *items;
    size_t count;
} Floats;
#define FLOATS_OF(...) ((Floats){(const float[]){__VA_ARGS__}, COUNT_OF(((float[]){__VA_ARGS__}))})

// An array of rank one, with a gradient.
aj_array *array_of(Session *session, Floats values);
aj_array *array_of_zeros(Session *session, int64_t count);

// To a relative 1e-6.
void assert_holds(Session *session, aj_array *array, Floats values);

// Expands to the two last parameters of a launch.
#define ARGUMENTS(...) (aj_argument[]){__VA_ARGS__}, COUNT_OF(((aj_argument[]){__VA_ARGS__}))
#define ARRAY(array) aj_array_argument(NULL, array)
#define INTEGER(number) aj_integer_argument(NULL, number)
