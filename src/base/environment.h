// What all parts of one context share: the heap, the last error, and where messages go.
//
// An error travels in one of two ways. Code that holds nothing but arena memory calls `fail`,
// which unwinds to the nearest `guard`. Code that holds other resources, such as a device,
// returns the status that `report` gives it. Nothing may unwind across a driver or a callback.

#pragma once

#include <setjmp.h>
#include <stdarg.h>

#include "adjoin.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

typedef struct Location Location;

// See base/watch.h.
typedef struct Watch {
    aj_interrupt_handler *handler;
    void *user;
    uint64_t work; // since the clock was last read
    double due;    // when the handler is next asked; zero until the clock is first read
} Watch;

// All zeros is a valid environment.
typedef struct Environment {
    jmp_buf *boundary;
    aj_status status;
    aj_cause cause;
    char *error;
    aj_place *places; // of the error, innermost first, in the same allocation as their text
    size_t place_count;
    aj_message_handler *handler;
    void *user;
    Watch watch;
    uint64_t failing_allocation; // for tests: counts down, and the allocation that ends it fails
    uint32_t step_limit;         // for tests: unless it is zero, it replaces the front end's
} Environment;

void environment_release(Environment *environment);
const char *environment_error(const Environment *environment);

// Zeroed memory, for `free`. On failure, reports AJ_ERROR_MEMORY and returns NULL.
void *heap_allocate(Environment *environment, size_t size);

// For allocators: whether a test wants this allocation to fail, and the error when one does.
bool allocation_must_fail(Environment *environment);
aj_status report_exhaustion(Environment *environment);

// Runs `body`, and returns the status of the error that ended it, or AJ_OK. Guards nest.
aj_status guard(Environment *environment, void (*body)(void *), void *data);

// Records an error and returns `status`. `location` may be NULL.
PRINTF(4)
aj_status report(Environment *environment, aj_status status, const Location *location,
                 const char *format, ...);
aj_status report_list(Environment *environment, aj_status status, const Location *location,
                      const char *format, va_list arguments);

// Records an error and unwinds.
PRINTF(4)
_Noreturn void fail(Environment *environment, aj_status status, const Location *location,
                    const char *format, ...);

// Unwinds with the error already recorded.
_Noreturn void unwind(Environment *environment);

// Unwinds unless `status`, which came from `report`, is AJ_OK.
void require(Environment *environment, aj_status status);

PRINTF(3) void warn(Environment *environment, const Location *location, const char *format, ...);
void send_message(Environment *environment, aj_message_kind kind, const char *text);
