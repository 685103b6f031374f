// Makes the Nth request for memory or for a thread fail, in the code that it is linked with. The
// linker's --wrap puts it between that code and libc, so LLVM, drivers and Python are not affected.
//
// ADJOIN_TEST_SCARCITY=N does the same for a whole process. If that ends with no request refused,
// it says "scarcity: none refused" on standard error.

#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SCARCITY_API __attribute__((visibility("default")))

// Zero turns it off. If the scarcity `lasts`, every later request fails too.
SCARCITY_API void scarcity_begin(uint64_t nth, bool lasts);

// Turns it off, and returns the first function that it made fail, or NULL.
SCARCITY_API const char *scarcity_end(void);

// Blocks and mappings that have been made and not released.
SCARCITY_API int64_t scarcity_outstanding(void);
