// What a run has covered. It holds no pointer, so that a worker can add to its parent's.

#pragma once

#include "ir/op.h"

enum { MOST_COUNTERS = 512 };

typedef enum Heading {
    HEADING_SIDES,
    HEADING_PATHS,
    HEADING_REFUSALS,
    HEADING_UNDECIDED,
    HEADING_COUNT
} Heading;

typedef struct Counter {
    Heading heading;
    char name[120];
    uint64_t count;
} Counter;

typedef struct Tally {
    Types reached[OP_COUNT];    // by the reference
    bool made[OP_COUNT];        // by the compiler, in what it gave a device
    uint64_t compared, unknown; // values and derivatives; for the second, any result would do
    uint32_t counter_count;
    Counter counters[MOST_COUNTERS];
} Tally;

// Does nothing if `tally` is NULL.
PRINTF(3) void tally_add(Tally *tally, Heading heading, const char *format, ...);

void print_tally(Tally *tally, bool lists_gaps);
