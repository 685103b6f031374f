// What the notes of a compilation say of its tile products.

#pragma once

#include "base/notes.h"

// Each has a tactic as its choice.
typedef struct ProductNotes {
    Note taken;
    VECTOR(Note) declined;
} ProductNotes;

typedef VECTOR(ProductNotes) Products;

Products list_products(Arena *arena, const Notes *notes);

// Unwinds unless every product took this tactic.
void require_tactic(Arena *arena, const Notes *notes, const char *name);
