// Numbers and strings laid out as Python's format() does, whatever the locale.

#pragma once

#include "base/text.h"

// Holds every i64 and u64, and their sums.
__extension__ typedef __int128 Integer;

// Python's format: [[fill]align][sign][#][0][width][,][.precision][type].
// An integer's precision, which format() refuses, is its least number of digits, as it is for `%`.
typedef struct Format {
    char fill, align, sign, grouping, type;
    bool is_alternate, is_valid;
    int width, precision; // a precision of -1 is the default
} Format;

#define FLOAT_FORMATS "eEfFgG%"
#define NUMBER_FORMATS "dboxX" FLOAT_FORMATS

// `types` lists the letters that it may end with.
Format parse_format(const char *text, const char *types);

void format_integer(Text *text, Format format, Integer integer);
void format_float(Text *text, Format format, double real);
void format_padded(Text *text, Format format, const char *prefix, const char *body);

// Steps over the next character and returns it, if it is one of `choices`. Otherwise returns zero.
char take_one_of(const char **cursor, const char *choices);

// Steps over a decimal number and returns it. It stops once that has reached 100.
int take_count(const char **cursor);
