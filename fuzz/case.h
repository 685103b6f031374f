// A case is a kernel file whose kernel is named `case`, and whose comments give the arguments:
//
//   # checks
//   # launches 2
//   # block m0 f32 96 wild 12345 derivative
//   # view x0 m0 offset 3 shape 4,5 strides 5,1
//   # number n0 -5
//
// `checks` turns on bounds checks, and `debug` debug mode. The kernel is launched once unless the
// case says otherwise. A block is memory, with its type, its length, and the flavour and seed of
// its contents; it may have a gradient and a dual. Array arguments are views of blocks.

#pragma once

#include "dice.h"
#include "ir/kernel.h"

typedef struct Block {
    const char *name;
    Type type;
    uint32_t count;
    Flavour flavour;
    uint32_t seed;
    bool has_derivative;

    // Set by reading a case.
    uint32_t position; // among its blocks
    uint32_t channels; // values in an element: four if its format is packed, or else one
    char *data;
    double *seeds; // for each value: its tangent on entry, and its gradient on exit
} Block;

// In the block's elements.
typedef struct Window {
    int64_t offset;
    int rank;
    int64_t shape[AJ_MAX_RANK], strides[AJ_MAX_RANK];
} Window;

typedef struct Argument {
    const char *name;
    Block *block; // NULL for a number
    Window window;
    Type type; // of a number
    Bits bits;
} Argument;

typedef enum Checks { CHECKS_OFF, CHECKS_ON, CHECKS_DEBUG } Checks;

typedef struct Case {
    const char *name, *text;
    Checks checks;
    uint32_t launches;
    VECTOR(Block *) blocks;
    VECTOR(Argument) arguments; // in the order of the parameters, which Array.source counts
    const Function *staged;     // as the front end made it, with no pass run
} Case;

// `name` stands for the file in diagnostics. Unwinds.
Case *read_case(Arena *arena, const char *name, const char *text);

void write_block(Text *text, const Block *block);
void write_argument(Text *text, const Argument *argument);

// With as few digits as tell it from every other number of its type.
const char *spell_number(Arena *arena, Type type, Bits bits);

// The type of a block's gradient and dual.
Type derivative_type(const Block *block);

static inline uint32_t value_count(const Block *block) { return block->count * block->channels; }

// One value of a block whose contents are `data`: an element, or the code of a packed channel.
Bits block_value(const Block *block, const char *data, uint32_t position);

// The offsets of a window's lowest and highest elements.
void window_reach(const Window *window, int64_t *lowest, int64_t *highest);
