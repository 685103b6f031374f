#pragma once

#include <stdbool.h>
#include <stdint.h>

// These two types are the same in the header of every object, from any release of Adjoin.
#ifndef ADJOIN_CALL_TYPES
#define ADJOIN_CALL_TYPES

typedef enum aj_call_status {
    AJ_CALL_OK,
    AJ_CALL_PROCESSOR, // it lacks the object's instruction set; nothing was written
    AJ_CALL_ARGUMENT,  // an array is null, misaligned, too large or overlapping; likewise
    AJ_CALL_FAULT,     // the kernel failed an assertion or a bounds check; its results are wrong
    AJ_CALL_MEMORY,    // scratch memory ran out; the results are unfinished
} aj_call_status;

// How to run one call. All zeros means the defaults, and so does a null pointer to it.
typedef struct aj_call {
    uint32_t threads; // the most that may work at once, counting the caller; 0 means 1

    // The caller's own pool, in place of threads that the call starts and ends. It must call
    // work(job, k) once for each k below `count`, on any threads, and return when all have
    // returned.
    void (*share)(void *user, void (*work)(void *job, uint32_t k), void *job, uint32_t count);

    // Takes what the kernel prints, and its warnings, in place of stdout and stderr.
    void (*message)(void *user, bool is_warning, const char *text);

    void *user;
    char error[512]; // set by a call that fails
} aj_call;

#endif
