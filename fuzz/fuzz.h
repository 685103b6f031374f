// The program behind `adjoin fuzz`; docs/fuzzing.md is its manual. It is linked with a copy of the
// library whose insides it may use, and this is all that the command sees of it.

#pragma once

#include "adjoin.h"

typedef struct FuzzOptions {
    uint64_t seed, count; // the programs are those of `count` seeds from `seed` on
    const char *device;
    const char *chip;         // of AMD's, whose instruction selectors are compared; or NULL
    const char *folder;       // for findings
    uint32_t patience;        // seconds after which one side counts as hung
    const char *const *files; // cases to run in place of random ones
    size_t file_count;
} FuzzOptions;

// Prints its findings and a summary, or an error. Returns the command's exit status.
AJ_API int adjoin_fuzz(const FuzzOptions *options);
