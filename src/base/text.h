// A growing string in an arena.

#pragma once

#include "base/arena.h"

// `(Text){.arena = a}` is an empty text.
typedef struct Text {
    Arena *arena;
    char *data;
    size_t length, capacity;
} Text;

void text_append(Text *text, const char *data, size_t length);
void text_add(Text *text, const char *string);
void text_add_code_point(Text *text, uint32_t code); // in UTF-8
PRINTF(2) void text_format(Text *text, const char *format, ...);
void text_format_list(Text *text, const char *format, va_list arguments);

// Appends `string` in double quotes, escaped as JSON requires.
void text_quote(Text *text, const char *string);

// The text so far, terminated, and never NULL.
const char *text_string(const Text *text);

// The bytes of the UTF-8 character that begins here, or zero if there is none; and its code point,
// or else the byte.
size_t utf8_length(const char *string);
uint32_t utf8_code(const char *string);
