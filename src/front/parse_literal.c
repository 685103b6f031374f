// Reads numbers, strings and f-strings from their tokens.

#include <stdlib.h>
#include <string.h>

#include "front/parser.h"

static int digit_value(char c) {
    if (c >= '0' && c <= '9')
        return c - '0';
    return (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : 16;
}

// Copies the digits at `*cursor`, without the underscores between them, and returns how many.
static int copy_digits(Text *digits, const char **cursor, int base) {
    int count = 0;
    for (const char *c = *cursor; digit_value(c[count && *c == '_']) < base; *cursor = ++c) {
        c += *c == '_';
        text_append(digits, c, 1);
        count++;
    }
    return count;
}

// The point is folded into the exponent, because `strtod` takes its point from the locale.
static bool read_float(Text *digits, const char **cursor, double *real) {
    long exponent = 0;
    if (**cursor == '.') {
        ++*cursor;
        exponent = -copy_digits(digits, cursor, 10);
    }
    if ((**cursor | 32) == 'e') {
        bool is_negative = *++*cursor == '-';
        *cursor += is_negative || **cursor == '+';
        Text power = {.arena = digits->arena};
        if (!copy_digits(&power, cursor, 10))
            return false;
        long magnitude = strtol(text_string(&power), NULL, 10);
        exponent += MIN(magnitude, 1000000000) * (is_negative ? -1 : 1);
    }
    text_format(digits, "e%ld", exponent);
    *real = strtod(text_string(digits), NULL);
    return true;
}

// Fails if it needs more than 126 bits.
static bool read_integer(const Text *digits, int base, Integer *integer) {
    for (size_t i = 0; i < digits->length; i++) {
        if (*integer >= ((Integer)1 << 126) / base)
            return false;
        *integer = *integer * base + digit_value(digits->data[i]);
    }
    return true;
}

bool read_number_text(Arena *arena, const char *text, Integer *integer, double *real) {
    static const char spaces[] = " \t\n\v\f\r";
    text += strspn(text, spaces);
    int sign = take_one_of(&text, "+-") == '-' ? -1 : 1;
    Text digits = {.arena = arena};
    bool is_valid = copy_digits(&digits, &text, 10) > 0;
    if (integer) {
        is_valid = is_valid && read_integer(&digits, 10, integer);
        *integer *= sign;
    } else if (is_valid || (*text == '.' && digit_value(text[1]) < 10)) {
        is_valid = read_float(&digits, &text, real);
        *real *= sign;
    } else if (((*text | 32) == 'i' || (*text | 32) == 'n') && !strchr(text, '(')) {
        char *end = NULL;
        *real = sign * strtod(text, &end); // an infinity or a NaN
        is_valid = end != text;
        text = end;
    }
    return is_valid && !text[strspn(text, spaces)];
}

Node *parse_number(Parser *parser) {
    Token token = take_token(parser);
    const char *start = parser->source->text + token.offset, *cursor = start;
    if ((start[token.length - 1] | 32) == 'j')
        return unsupported_node(parser, token.offset, "a complex number");
    int prefix = *start == '0' ? start[1] | 32 : 0;
    int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    if (base != 10)
        cursor += start[2] == '_' ? 3 : 2;

    Node *node = new_node(parser, NODE_INTEGER, token.offset);
    Text digits = {.arena = parser->arena};
    bool is_valid = copy_digits(&digits, &cursor, base) > 0;
    if (base == 10 && (*cursor == '.' || (*cursor | 32) == 'e')) {
        node->kind = NODE_FLOAT;
        is_valid = read_float(&digits, &cursor, &node->real);
    } else if (base == 10 && *start == '0') {
        is_valid = strspn(text_string(&digits), "0") == digits.length;
    }
    if (!is_valid || cursor != start + token.length)
        syntax_error(parser, token.offset, token.length, "invalid number '%.*s'", (int)token.length,
                     start);
    if (node->kind == NODE_INTEGER && !read_integer(&digits, base, &node->integer))
        return unsupported_node(parser, token.offset, "an integer of more than 126 bits");
    return node;
}

// ---- Strings

typedef struct StringReader {
    Parser *parser;
    const char *text;
    uint32_t at, end;
    bool is_raw, is_formatted;
    bool has_zero; // which would end the text early
} StringReader;

// Reads what follows a backslash. An escape that Python does not know keeps its backslash.
static void read_escape(StringReader *reader, Text *text) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    uint32_t start = reader->at - 1;
    char c = reader->text[reader->at];
    int width = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    if (c == '\n' || c == '\r') {
        reader->at += c == '\r' && reader->text[reader->at + 1] == '\n' ? 2 : 1;
    } else if (c && strchr(letters, c)) {
        text_append(text, &meanings[strchr(letters, c) - letters], 1);
        reader->at++;
    } else if (width || digit_value(c) < 8) {
        int base = width ? 16 : 8, count = 0;
        uint32_t code = 0;
        reader->at += width > 0;
        for (; count < (width ? width : 3) && digit_value(reader->text[reader->at]) < base; count++)
            code = code * (uint32_t)base + (uint32_t)digit_value(reader->text[reader->at++]);
        if (count < width || code > 0x10FFFF)
            syntax_error(reader->parser, start, reader->at - start, "invalid escape in a string");
        reader->has_zero |= !code;
        text_add_code_point(text, code);
    } else {
        text_add(text, "\\");
    }
}

static void flush_text(StringReader *reader, Text *text, Node *joined) {
    if (!text->length)
        return;
    Node *node = new_node(reader->parser, NODE_STRING, joined->offset);
    node->text = text_string(text);
    PUSH(text->arena, &joined->items, node);
    *text = (Text){.arena = text->arena};
}

// Moves to the `=`, `!`, `:` or `}` that ends the expression of a field.
static void skip_field_expression(StringReader *reader) {
    int brackets = 0;
    for (char quote = 0; reader->at < reader->end; reader->at++) {
        char c = reader->text[reader->at];
        if (quote || c == '"' || c == '\'')
            quote = (char)(!quote ? c : c == quote ? 0 : quote);
        else if (strchr("=!<>", c) && reader->text[reader->at + 1] == '=')
            reader->at++;
        else if (!brackets && strchr("=!:}", c))
            return;
        else
            brackets += (strchr("([{", c) != NULL) - (strchr(")]}", c) != NULL);
    }
}

static void read_parts(StringReader *reader, Text *text, Node *joined, bool is_format);

static void read_field(StringReader *reader, Text *text, Node *joined) {
    Parser *parser = reader->parser;
    uint32_t start = reader->at;
    deepen_syntax(parser);
    skip_field_expression(reader);
    Node *node = new_node(parser, NODE_FIELD, start);
    node->length = reader->at - start;
    node->field.value = parse_fragment(parser, start, reader->at);
    if (reader->text[reader->at] == '=') {
        reader->at += 1 + (uint32_t)strspn(reader->text + reader->at + 1, " ");
        text_append(text, reader->text + start, reader->at - start);
        node->field.as_repr = reader->text[reader->at] == '}';
    }
    if (reader->text[reader->at] == '!' && strchr("rsa", reader->text[reader->at + 1])) {
        node->field.as_repr = reader->text[reader->at + 1] != 's';
        reader->at += 2;
    }
    if (reader->at < reader->end && reader->text[reader->at] == ':') {
        Text format = {.arena = parser->arena};
        node->field.format = new_node(parser, NODE_JOINED, reader->at++);
        read_parts(reader, &format, node->field.format, true);
        flush_text(reader, &format, node->field.format);
    }
    if (reader->at >= reader->end || reader->text[reader->at++] != '}')
        syntax_error(parser, start - 1, 1, "this '{' in an f-string is never closed");
    flush_text(reader, text, joined);
    PUSH(parser->arena, &joined->items, node);
    parser->depth--;
}

// Reads to the end of the string, or of a field's format.
static void read_parts(StringReader *reader, Text *text, Node *joined, bool is_format) {
    while (reader->at < reader->end && !(is_format && reader->text[reader->at] == '}')) {
        char c = reader->text[reader->at++];
        reader->has_zero |= !c;
        bool is_brace = reader->is_formatted && (c == '{' || c == '}');
        if (c == '\\' && !reader->is_raw) {
            read_escape(reader, text);
        } else if (is_brace && reader->text[reader->at] == c) {
            text_append(text, &reader->text[reader->at++], 1);
        } else if (is_brace && c == '{') {
            read_field(reader, text, joined);
        } else if (is_brace) {
            syntax_error(reader->parser, reader->at - 1, 1, "write a '}' in an f-string as '}}'");
        } else if (c != '\r' || reader->text[reader->at] != '\n') {
            text_append(text, c == '\r' ? "\n" : &c, 1);
        }
    }
}

static bool is_utf8(const char *text, uint32_t size) {
    const char *end = text + size;
    while (text < end && utf8_length(text))
        text += utf8_length(text);
    return text >= end;
}

Node *parse_strings(Parser *parser) {
    Node *node = new_node(parser, NODE_JOINED, parser->token->offset);
    Text text = {.arena = parser->arena};
    StringReader reader = {.parser = parser, .text = parser->source->text};
    bool is_bytes = false, is_text = true;
    while (parser->token->kind == TOKEN_STRING) {
        Token token = take_token(parser);
        const char *start = reader.text + token.offset;
        size_t prefix = strcspn(start, "'\"");
        uint32_t quotes = token.length - prefix >= 6 && start[prefix + 1] == start[prefix] ? 3 : 1;
        is_text &= is_utf8(start, token.length);
        is_bytes |= strcspn(start, "bB'\"") < prefix;
        reader.is_raw = strcspn(start, "rR'\"") < prefix || is_bytes;
        reader.is_formatted = strcspn(start, "fF'\"") < prefix;
        reader.at = token.offset + (uint32_t)prefix + quotes;
        reader.end = token.offset + token.length - quotes;
        read_parts(&reader, &text, node, false);
    }
    if (is_bytes)
        return unsupported_node(parser, node->offset, "a bytes literal");
    if (!is_text)
        return unsupported_node(parser, node->offset,
                                "a string that is not UTF-8 (save the file as UTF-8)");
    if (reader.has_zero)
        return unsupported_node(parser, node->offset, "a string that holds U+0000");
    if (node->items.count) {
        flush_text(&reader, &text, node);
    } else {
        node->kind = NODE_STRING;
        node->text = text_string(&text);
    }
    return close_node(parser, node);
}
