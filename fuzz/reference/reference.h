// The reference: an interpreter of a kernel's IR as the front end made it, before any pass. It says
// what a right device may leave in memory, and proves that the kernel has no race and stays in
// bounds.

#pragma once

#include "case.h"
#include "trace.h"

// For each value of one block. Its gradients and duals are NULL unless it has a derivative.
typedef struct Expected {
    Number *values; // for a formatted array, codes
    Ball *gradients, *duals;
    uint32_t first_node; // of the values on entry, whose nodes are in order
} Expected;

typedef struct Expectation {
    Expected *blocks;
    bool depends_on_order;   // two runs on one device may round differently
    bool prints_exactly;     // every device prints the same lines
    Types reached[OP_COUNT]; // the types on which each op ran
} Expectation;

// The statuses with which `run_reference` unwinds, beside those of any code.
#define CASE_IS_UNDEFINED AJ_ERROR_FAULT       // it has a race, or leaves an array
#define CASE_IS_UNDECIDED AJ_ERROR_INTERRUPTED // right devices may take different branches

Expectation *run_reference(Arena *arena, const Case *subject, Leeway leeway);
