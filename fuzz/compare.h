// Holds what a side gave against the reference and against other sides, and lists both as text.

#pragma once

#include "reference/reference.h"
#include "side.h"

typedef struct Comparison {
    Arena *arena;
    const Case *subject;
    const Expectation *expectation;
    const Outcome *interpreted; // which says what is drawn at random, and how it is printed
    Tally *tally;               // or NULL
} Comparison;

// Each returns the first difference, or NULL.
const char *compare_with_reference(const Comparison *comparison, Mode mode, const Outcome *outcome);
const char *compare_bits(const Comparison *comparison, const Side *side, const Outcome *outcome,
                         const Outcome *twin);

// One line for each value, in the same form, so that `diff` shows where two sides part.
void list_inputs(Text *text, const Case *subject);
void list_expectation(Text *text, const Case *subject, const Expectation *expectation);
void list_outcome(Text *text, const Case *subject, Mode mode, const Outcome *outcome);
