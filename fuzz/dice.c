#include "dice.h"

#include <math.h>

const char *const flavour_names[FLAVOUR_COUNT] = {"zeros", "counting", "small", "moderate", "wild"};

// SplitMix64, whose streams for neighbouring seeds are unrelated.
uint64_t roll(Dice *dice) {
    uint64_t bits = dice->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

uint32_t roll_below(Dice *dice, uint32_t limit) {
    return (uint32_t)((roll(dice) >> 32) * limit >> 32);
}

int roll_between(Dice *dice, int least, int most) {
    return least + (int)roll_below(dice, (uint32_t)(most - least + 1));
}

bool roll_chance(Dice *dice, uint32_t percent) { return roll_below(dice, 100) < percent; }

Type roll_type(Dice *dice, Types types) {
    for (uint32_t skipped = roll_below(dice, (uint32_t)__builtin_popcount(types)); skipped--;)
        types &= types - 1;
    return (Type)__builtin_ctz(types);
}

// A power of two, a neighbour of one, or the negation of either.
static int64_t edge(Dice *dice, uint32_t width) {
    static const uint32_t widths[] = {7, 8, 11, 15, 16, 24, 31, 32, 53, 63};
    uint32_t power = roll_chance(dice, 50) ? ONE_OF(dice, widths) : roll_below(dice, width);
    uint64_t size = (1ULL << MIN(power, width - 1)) + (uint64_t)roll_between(dice, -1, 1);
    return (int64_t)(roll_chance(dice, 50) ? size : 0 - size);
}

// Some faults need two of the most special at once, as the lowest integer over -1 does.
static int64_t wild_integer(Dice *dice, Type type) {
    int64_t specials[] = {(int64_t)type_lowest(type), (int64_t)type_highest(type), -1, 0, 1};
    if (roll_chance(dice, 45))
        return ONE_OF(dice, specials);
    return roll_chance(dice, 50) ? edge(dice, type_width(type)) : (int64_t)roll(dice);
}

static Bits wild_float(Dice *dice, Type type) {
    static const double specials[] = {0, 0, 1, 0.5, 1.5, 2.5, INFINITY, NAN};
    Bits sign = (Bits)roll_chance(dice, 50) << (type_width(type) - 1);
    Bits infinity = bits_of_float(type, INFINITY), least_normal = infinity & (0 - infinity);
    Bits limits[] = {1, least_normal - 1, least_normal, infinity - 1};
    switch (roll_below(dice, 5)) {
    case 0:
        return bits_of_float(type, (double)edge(dice, 64) * (1 + roll_chance(dice, 20)));
    case 1:
        return sign | ONE_OF(dice, limits);
    case 2:
        return sign | roll(dice) % infinity;
    default:
        return sign | bits_of_float(type, ONE_OF(dice, specials));
    }
}

Bits roll_number(Dice *dice, Type type, Flavour flavour, uint32_t position) {
    bool is_float = type_in(type, FLOATS);
    if (flavour == FLAVOUR_WILD && roll_chance(dice, is_float ? 60 : 25))
        flavour = roll_chance(dice, 50) ? FLAVOUR_MODERATE : FLAVOUR_SMALL;
    int64_t whole = 0;
    if (flavour == FLAVOUR_COUNTING)
        whole = position % 100 + 1;
    if (flavour == FLAVOUR_SMALL)
        whole = roll_between(dice, type_in(type, UNSIGNED) ? 0 : -3, 4);
    if (flavour == FLAVOUR_MODERATE)
        whole = roll_between(dice, type_in(type, UNSIGNED) ? 0 : -120, 120);
    if (flavour == FLAVOUR_WILD && !is_float)
        whole = wild_integer(dice, type);
    if (!is_float)
        return bits_of_integer(type, whole);
    if (flavour == FLAVOUR_WILD)
        return wild_float(dice, type);
    double real =
        flavour == FLAVOUR_MODERATE ? ldexp((double)(int64_t)roll(dice), -62) : (double)whole;
    return bits_of_float(type, real);
}
