// Random choices, and the numbers that fill arrays and literals. A seed gives the same on every
// machine.

#pragma once

#include "ir/type.h"

typedef struct Dice {
    uint64_t state;
} Dice;

uint64_t roll(Dice *dice);
uint32_t roll_below(Dice *dice, uint32_t limit);
int roll_between(Dice *dice, int least, int most);
bool roll_chance(Dice *dice, uint32_t percent);

// One of a set that is not empty.
Type roll_type(Dice *dice, Types types);

#define ONE_OF(dice, array) ((array)[roll_below(dice, COUNT_OF(array))])

// From the plainest to the wildest.
typedef enum Flavour {
    FLAVOUR_ZEROS,
    FLAVOUR_COUNTING, // 1 to 100, and again
    FLAVOUR_SMALL,    // integers, whose sums and products are exact
    FLAVOUR_MODERATE, // floats with all their digits
    FLAVOUR_WILD,     // also each type's extremes, and NaN
    FLAVOUR_COUNT,
} Flavour;

extern const char *const flavour_names[FLAVOUR_COUNT];

// The number at a position of an array.
Bits roll_number(Dice *dice, Type type, Flavour flavour, uint32_t position);
