#include "base/text.h"

#include <stdio.h>
#include <string.h>

// Makes room for `length` more characters and the terminator.
static void reserve(Text *text, size_t length) {
    if (text->length + length < text->capacity)
        return;
    size_t capacity = MAX(2 * text->capacity, text->length + length + 1);
    char *data = arena_allocate(text->arena, 1, capacity);
    if (text->length)
        memcpy(data, text->data, text->length);
    text->data = data;
    text->capacity = capacity;
}

void text_append(Text *text, const char *data, size_t length) {
    reserve(text, length);
    if (length)
        memcpy(text->data + text->length, data, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_add(Text *text, const char *string) { text_append(text, string, strlen(string)); }

void text_add_code_point(Text *text, uint32_t code) {
    int size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    char bytes[4];
    for (int i = size - 1; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3F));
    bytes[0] = (char)(size == 1 ? code : 0xF00U >> size | code);
    text_append(text, bytes, (size_t)size);
}

void text_format_list(Text *text, const char *format, va_list arguments) {
    char line[256];
    va_list copy;
    va_copy(copy, arguments);
    int written = vsnprintf(line, sizeof line, format, copy);
    va_end(copy);
    size_t length = (size_t)MAX(written, 0);
    if (length < sizeof line) {
        text_append(text, line, length);
        return;
    }
    reserve(text, length);
    (void)vsnprintf(text->data + text->length, length + 1, format, arguments);
    text->length += length;
}

void text_format(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_format_list(text, format, arguments);
    va_end(arguments);
}

void text_quote(Text *text, const char *string) {
    text_add(text, "\"");
    for (; *string; string++) {
        if (*string == '"' || *string == '\\')
            text_format(text, "\\%c", *string);
        else if (*string == '\n')
            text_add(text, "\\n");
        else if ((unsigned char)*string < ' ')
            text_format(text, "\\u%04x", *string);
        else
            text_append(text, string, 1);
    }
    text_add(text, "\"");
}

const char *text_string(const Text *text) { return text->data ? text->data : ""; }

// RFC 3629, section 4.
size_t utf8_length(const char *string) {
    const unsigned char *bytes = (const unsigned char *)string;
    if (bytes[0] < 0x80)
        return 1;
    unsigned lowest = bytes[0] == 0xe0 ? 0xa0 : bytes[0] == 0xf0 ? 0x90 : 0x80;
    unsigned highest = bytes[0] == 0xed ? 0x9f : bytes[0] == 0xf4 ? 0x8f : 0xbf;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4 || bytes[1] < lowest || bytes[1] > highest)
        return 0;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    for (size_t i = 2; i < length; i++)
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

uint32_t utf8_code(const char *string) {
    size_t length = utf8_length(string);
    uint32_t code = (unsigned char)*string & (length > 1 ? 0x7fU >> length : 0xff);
    for (size_t i = 1; i < length; i++)
        code = code << 6 | (string[i] & 0x3f);
    return code;
}
