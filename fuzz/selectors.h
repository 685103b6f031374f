// Compiles a case for one of AMD's chips with each of LLVM's instruction selectors. Nothing here
// can run that code, but where the two choose different kinds of memory instruction, one is wrong.

#pragma once

#include "side.h"

typedef struct Selections {
    const char *error;       // or NULL
    const char *listings[2]; // from SelectionDAG and from GlobalISel
    const char *difference;  // or NULL
} Selections;

// Unwinds if there is no such chip, or no LLVM for it.
void require_selectors(Arena *arena, const char *chip);

// `context` only holds the arguments.
Selections compare_selectors(Arena *arena, aj_context *context, const Case *subject,
                             const char *chip, Tally *tally);
