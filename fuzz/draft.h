// A draft is a case as a tree, which the generator grows and the shrinker prunes.

#pragma once

#include "case.h"

// What an expression gives: a scalar if the rank is zero, or else a tile.
typedef struct Sort {
    Type type; // AJ_NO_TYPE for a statement, and for text that no other may stand for
    int rank;
    uint32_t rows, columns; // one along an axis that it lacks
} Sort;

#define SCALAR_SORT(type) ((Sort){type, 0, 1, 1})
#define NO_SORT SCALAR_SORT(AJ_NO_TYPE)

typedef struct Phrase Phrase;
typedef VECTOR(Phrase *) Phrases;

// An expression or a statement. In its pattern "$0" to "$9" stand for the operands, "$T" for the
// type, "$S" for the shape and "$N" for `number`. A statement's pattern may have several lines, and
// ends in a colon if it has a body.
struct Phrase {
    const char *pattern;
    Sort sort;
    uint32_t number;
    Phrases operands;
    Phrases body, otherwise;
};

typedef struct Declaration {
    Argument argument;
    const char *annotation;
    int fixed_axes; // at the end of its shape
} Declaration;

typedef struct Draft {
    Arena *arena;
    Checks checks;
    uint32_t relaunches;
    VECTOR(Block *) blocks;
    VECTOR(Declaration *) parameters;
    Phrases functions, body;
} Draft;

// The operands end with NULL.
Phrase *make_phrase(Arena *arena, Sort sort, const char *pattern, ...);

Phrase *literal_phrase(Arena *arena, Sort sort, Bits bits);

// The case, without the parameters and the blocks that its kernel does not name.
const char *write_draft(Arena *arena, const Draft *draft);

// Gives a window the strides of a row-major array, and returns how many elements it has.
int64_t make_contiguous(Window *window);
