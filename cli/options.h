// The command line, parsed.

#pragma once

#include "adjoin.h"

typedef enum Flag {
    FLAG_DEVICE,
    FLAG_THREADS,
    FLAG_SEED,
    FLAG_UNCHECKED,
    FLAG_DEBUG,
    FLAG_OUT,
    FLAG_LOSS,
    FLAG_WRT,
    FLAG_MEMORY,
    FLAG_GRAD,
    FLAG_JSON,
    FLAG_AFTER,
    FLAG_TARGET,
    FLAG_NAME,
    FLAG_FEATURES,
    FLAG_MODULE,
    FLAG_PROGRAMS,
    FLAG_PATIENCE,
    FLAG_HELP,
    FLAG_VERSION,
    FLAG_COUNT,
} Flag;

typedef struct Options {
    const char *flags[FLAG_COUNT]; // NULL if absent, and "" if present without a value
    const char **words;            // all that is not a flag, in order
    size_t word_count;
} Options;

Options parse_options(int count, char **arguments);

// With its dashes.
const char *flag_name(Flag flag);
void print_flag_help(Flag flag);

// The value of a flag that takes an integer, or zero if it is absent.
int64_t integer_flag(const Options *options, Flag flag, int64_t least);
