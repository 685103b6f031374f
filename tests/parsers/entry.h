// An entry gives one reader any bytes at all. It ends the process, as a sanitizer would, if the
// reader does anything but accept them rightly or refuse them with a message.

#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// It writes to standard output, since libFuzzer is told to drop what readers say on the other.
#define CHECK(condition, detail)                                                                   \
    ((condition) ? (void)0                                                                         \
                 : ((void)printf("%s:%d: not %s\n%s\n", __FILE__, __LINE__, #condition, detail),   \
                    (void)fflush(stdout), abort()))
