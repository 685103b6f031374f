// The process's one context, and the ways in which the command ends.
//
// The command does one job and exits, so an error ends it on the spot, and memory from
// `allocate` lasts until then.

#pragma once

#include "adjoin.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum { EXIT_FAULT = 1, EXIT_USAGE = 2 };

// Created at the first call. A kernel's prints go to standard output, and warnings to standard
// error, each warning once.
aj_context *context(void);

// Zeroed, and never NULL. `release` gives a large block back early.
void *allocate(size_t count, size_t size);
void release(void *memory);

PRINTF(1) char *format(const char *pattern, ...);

// Ends the command unless all that it has printed has been delivered.
void flush_output(void);

// A place for the path of a file or a folder that is about to be made. If the command then fails,
// it removes them all, the newest first.
const char **remove_on_failure(void);

_Noreturn void finish(int exit_status);
PRINTF(2) _Noreturn void fail(int exit_status, const char *pattern, ...);

// Prints the library's diagnostic, and returns the exit status that goes with it.
int print_library_error(aj_status status);

// Ends the command unless a library call succeeded.
void require(aj_status status);
