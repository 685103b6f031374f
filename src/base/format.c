#include "base/format.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

char take_one_of(const char **cursor, const char *choices) {
    return (char)(**cursor && strchr(choices, **cursor) ? *(*cursor)++ : 0);
}

int take_count(const char **cursor) {
    int count = 0;
    for (char digit; count < 100 && (digit = take_one_of(cursor, "0123456789"));)
        count = count * 10 + digit - '0';
    return count;
}

Format parse_format(const char *text, const char *types) {
    Format format = {.precision = -1};
    const char *cursor = text;
    if (*cursor && cursor[1] && strchr("<>^=", cursor[1]))
        format.fill = *cursor++;
    format.align = take_one_of(&cursor, "<>^=");
    format.sign = take_one_of(&cursor, "+- ");
    format.is_alternate = take_one_of(&cursor, "#");
    if (take_one_of(&cursor, "0") && !format.fill) {
        format.fill = '0';
        format.align = (char)(format.align ? format.align : '=');
    }
    format.width = take_count(&cursor);
    format.grouping = take_one_of(&cursor, ",_");
    if (take_one_of(&cursor, "."))
        format.precision = take_count(&cursor);
    format.type = take_one_of(&cursor, types);
    format.is_valid = !*cursor;
    return format;
}

// The fewest digits after the first with which a number reads back the same.
static int shortest_precision(Arena *arena, double real) {
    int precision = 0;
    while (precision < 16 && strtod(arena_format(arena, "%.*e", precision, real), NULL) != real)
        precision++;
    return precision;
}

static const char *float_digits(Arena *arena, Format format, double real) {
    const char *suffix = format.type == '%' ? "%" : "";
    real *= *suffix ? 100 : 1;
    if (!isfinite(real))
        return arena_format(arena, "%s%s", isnan(real) ? "nan" : "inf", suffix);
    int precision = format.precision < 0 ? 6 : format.precision;
    bool is_scientific = (format.type | 32) == 'e';
    bool is_general = !format.type || (format.type | 32) == 'g';
    if (is_general) { // with no type, fixed notation always has a digit after the point
        bool is_shortest = !format.type && format.precision < 0;
        precision = is_shortest ? shortest_precision(arena, real) : MAX(precision, 1) - 1;
        const char *scientific = arena_format(arena, "%.*e", precision, real);
        int exponent = (int)strtol(strchr(scientific, 'e') + 1, NULL, 10);
        is_scientific = exponent < -4 || exponent > (is_shortest ? 15 : precision - !format.type);
        precision = is_scientific ? precision : MAX(precision - exponent, !format.type);
    }
    // The C library takes its point from the locale.
    const char *text = arena_format(arena, is_scientific ? "%#.*e" : "%#.*f", precision, real);
    int whole = (int)strspn(text, "0123456789");
    const char *end = text + strcspn(text, "e"), *fraction = end - precision;
    while (is_general && !format.is_alternate && precision > (!format.type && !is_scientific) &&
           fraction[precision - 1] == '0')
        precision--;
    return arena_format(arena, "%.*s%s%.*s%s%s", whole, text,
                        precision || format.is_alternate ? "." : "", precision, fraction, end,
                        suffix);
}

static const char *integer_digits(Arena *arena, Format format, Integer integer) {
    int base = format.type == 'b'          ? 2
               : format.type == 'o'        ? 8
               : (format.type | 32) == 'x' ? 16
                                           : 10;
    char buffer[130] = {0}, *digit = buffer + sizeof buffer - 1;
    do
        *--digit = "0123456789abcdef"[integer % base];
    while (integer /= base);
    return arena_string(arena, digit, strlen(digit));
}

static void add_fill(Text *text, Format format, int count) {
    while (count-- > 0)
        text_append(text, format.fill ? &format.fill : " ", 1);
}

void format_padded(Text *text, Format format, const char *prefix, const char *body) {
    int room = format.width - (int)strlen(prefix);
    for (const char *c = body; *c; c++)
        room -= (*c & 0xC0) != 0x80;
    int before = format.align == '>' ? room : format.align == '^' ? room / 2 : 0;
    add_fill(text, format, before);
    text_add(text, prefix);
    add_fill(text, format, format.align == '=' ? room : 0);
    text_add(text, body);
    add_fill(text, format, format.align == '=' ? 0 : room - before);
}

static void add_number(Text *text, Format format, Integer integer, double real, bool is_float) {
    Arena *arena = text->arena;
    bool is_negative = signbit(real) && !isnan(real);
    const char *digits = is_float ? float_digits(arena, format, fabs(real))
                                  : integer_digits(arena, format, is_negative ? -integer : integer);
    Text body = {.arena = arena}, prefix = {.arena = arena};
    if (is_negative || format.sign == '+' || format.sign == ' ')
        text_append(&prefix, is_negative ? "-" : &format.sign, 1);
    bool has_base = !is_float && format.type && format.type != 'd';
    if (format.is_alternate && has_base)
        text_format(&prefix, "0%c", format.type);
    int length = (int)strlen(digits), group = has_base ? 4 : 3;
    int zeros = is_float ? 0 : MAX(format.precision - length, 0);
    int whole = has_base ? length : (int)strspn(digits, "0123456789");
    // Zeros that pad a number are grouped with its digits.
    while (format.grouping && whole && format.fill == '0' && format.align == '=' &&
           (int)prefix.length + zeros + length + (zeros + whole - 1) / group < format.width)
        zeros++;
    for (int i = -zeros; i < length; i++) {
        if (format.grouping && i > -zeros && i < whole && (whole - i) % group == 0)
            text_append(&body, &format.grouping, 1);
        int digit = i < 0 ? '0' : digits[i];
        bool raises = format.type >= 'E' && format.type <= 'X' && digit >= 'a';
        text_format(&body, "%c", digit - (raises ? 32 : 0));
    }
    format.align = (char)(format.align ? format.align : '>');
    format_padded(text, format, text_string(&prefix), text_string(&body));
}

void format_integer(Text *text, Format format, Integer integer) {
    add_number(text, format, integer, (double)integer,
               format.type && !strchr("dboxX", format.type));
}

void format_float(Text *text, Format format, double real) {
    add_number(text, format, 0, real, true);
}
