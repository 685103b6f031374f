#include "base/json_tree.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/format.h"

enum { MOST_DEPTH = 64 };

static const char digits[] = "0123456789", hexadecimal_digits[] = "0123456789abcdefABCDEF";
static const char escapes[] = "\"\\bfnrt/", escaped[] = "\"\\\b\f\n\r\t/";

// ---- Parsing

typedef struct Parser {
    Arena *arena;
    const Source *source;
    const char *at; // the text's terminator stops every scan
} Parser;

static Location here(const Parser *parser) {
    return (Location){parser->source, (uint32_t)(parser->at - parser->source->text), .length = 1};
}

static _Noreturn void expected(const Parser *parser, const char *what) {
    Location location = here(parser);
    bool is_end = location.offset == parser->source->size;
    fail(parser->arena->environment, AJ_ERROR_FILE, &location,
         "this file is %s: JSON needs %s here", is_end ? "cut short" : "damaged", what);
}

static void skip_space(Parser *parser) { parser->at += strspn(parser->at, " \t\r\n"); }

static bool take_mark(Parser *parser, const char *mark) {
    skip_space(parser);
    return take_one_of(&parser->at, mark);
}

static uint32_t parse_code_unit(Parser *parser) {
    char number[5] = "";
    for (int i = 0; i < 4; i++)
        if (!(number[i] = take_one_of(&parser->at, hexadecimal_digits)))
            expected(parser, "a hexadecimal digit");
    return (uint32_t)strtoul(number, NULL, 16);
}

// What follows "\u". A string is terminated, and so cannot hold a zero.
static void parse_code_point(Parser *parser, Text *text) {
    uint32_t code = parse_code_unit(parser);
    if (code >> 10 == 0xd800 >> 10 && take_one_of(&parser->at, "\\") &&
        take_one_of(&parser->at, "u")) {
        uint32_t low = parse_code_unit(parser);
        code = low >> 10 == 0xdc00 >> 10 ? 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)) : 0;
    }
    if (!code || code >> 11 == 0xd800 >> 11)
        expected(parser, "the escape of a whole character, other than zero, to end");
    text_add_code_point(text, code);
}

// What follows the opening quote.
static const char *parse_string(Parser *parser) {
    Text text = {.arena = parser->arena};
    for (;;) {
        const char *start = parser->at;
        while ((unsigned char)*parser->at >= ' ' && !strchr("\"\\", *parser->at) &&
               utf8_length(parser->at))
            parser->at += utf8_length(parser->at);
        text_append(&text, start, (size_t)(parser->at - start));
        if (take_one_of(&parser->at, "\""))
            return text_string(&text);
        if (!take_one_of(&parser->at, "\\"))
            expected(parser, "a character in UTF-8, or a closing quote");
        char letter = take_one_of(&parser->at, escapes);
        if (letter)
            text_append(&text, escaped + (strchr(escapes, letter) - escapes), 1);
        else if (take_one_of(&parser->at, "u"))
            parse_code_point(parser, &text);
        else
            expected(parser, "an escape");
    }
}

static void skip_digits(Parser *parser, const char *what) {
    if (!strspn(parser->at, digits))
        expected(parser, what);
    parser->at += strspn(parser->at, digits);
}

// A number, a boolean or null.
static JsonKind skip_word(Parser *parser) {
    static const char *const words[] = {"null", "true", "false"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (!strncmp(parser->at, words[i], strlen(words[i]))) {
            parser->at += strlen(words[i]);
            return i ? JSON_IS_BOOLEAN : JSON_IS_NULL;
        }
    }
    bool has_sign = take_one_of(&parser->at, "-");
    if (!take_one_of(&parser->at, "0"))
        skip_digits(parser, has_sign ? "a digit" : "a value");
    if (take_one_of(&parser->at, "."))
        skip_digits(parser, "a digit");
    if (take_one_of(&parser->at, "eE")) {
        take_one_of(&parser->at, "+-");
        skip_digits(parser, "a digit");
    }
    return JSON_IS_NUMBER;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const JsonNode *)a)->key, ((const JsonNode *)b)->key);
}

static JsonNode parse_value(Parser *parser, const char *key, uint32_t depth);

// What follows the opening bracket or brace.
static void parse_items(Parser *parser, JsonNode *node, uint32_t depth) {
    bool is_object = node->kind == JSON_IS_OBJECT;
    const char *closing = is_object ? "}" : "]";
    if (depth == MOST_DEPTH)
        json_reject(node, "is nested more than %d deep", MOST_DEPTH);
    if (take_mark(parser, closing))
        return;
    do {
        if (is_object && !take_mark(parser, "\""))
            expected(parser, "a name in quotes");
        const char *key = is_object ? parse_string(parser) : node->key;
        if (is_object && !take_mark(parser, ":"))
            expected(parser, "a colon");
        PUSH(parser->arena, &node->items, parse_value(parser, key, depth + 1));
    } while (take_mark(parser, ","));
    if (!take_mark(parser, closing))
        expected(parser, is_object ? "a comma or '}'" : "a comma or ']'");
    if (is_object)
        qsort(node->items.items, node->items.count, sizeof(JsonNode), compare_keys);
    for (uint32_t i = 1; is_object && i < node->items.count; i++)
        if (!compare_keys(&node->items.items[i - 1], &node->items.items[i]))
            json_reject(&node->items.items[i], "is given twice");
}

static JsonNode parse_value(Parser *parser, const char *key, uint32_t depth) {
    skip_space(parser);
    JsonNode node = {JSON_IS_STRING, key, .location = here(parser), .arena = parser->arena};
    const char *start = parser->at;
    char opening = take_one_of(&parser->at, "{[\"");
    if (opening == '{' || opening == '[') {
        node.kind = opening == '{' ? JSON_IS_OBJECT : JSON_IS_LIST;
        parse_items(parser, &node, depth);
        return node;
    }
    if (!opening)
        node.kind = skip_word(parser);
    node.text = opening ? parse_string(parser)
                        : arena_string(parser->arena, start, (size_t)(parser->at - start));
    node.location.length = (uint32_t)(parser->at - start);
    return node;
}

const JsonNode *json_parse(Arena *arena, const char *name, Bytes text) {
    if (text.size > SOURCE_LIMIT)
        fail(arena->environment, AJ_ERROR_FILE, NULL,
             "'%s' is too large: JSON may have at most %d MiB", name, SOURCE_LIMIT >> 20);
    const char *copy = arena_string(arena, text.data, text.size);
    if (!strncmp(copy, "\xff\xfe", 2) || !strncmp(copy, "\xfe\xff", 2))
        fail(arena->environment, AJ_ERROR_FILE, NULL, "'%s' is in UTF-16; save it as UTF-8", name);
    size_t size = text.size - (text.size && !copy[text.size - 1]);
    Parser parser = {arena, source_create(arena, name, copy, size),
                     copy + (strncmp(copy, "\xef\xbb\xbf", 3) ? 0 : 3)};
    JsonNode root = parse_value(&parser, "", 0);
    skip_space(&parser);
    if (parser.at != copy + size)
        expected(&parser, "the end of the file");
    return arena_copy(arena, &root, sizeof root);
}

// ---- Taking values out

void json_reject(const JsonNode *node, const char *format, ...) {
    Text text = {.arena = node->arena};
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&text, format, arguments);
    va_end(arguments);
    fail(node->arena->environment, AJ_ERROR_FILE, &node->location, "this file is damaged: %s %s",
         *node->key ? arena_format(node->arena, "'%.100s'", node->key) : "it", text_string(&text));
}

static const JsonNode *of_kind(const JsonNode *node, JsonKind kind) {
    static const char *const kinds[] = {"null",     "a boolean", "a number",
                                        "a string", "a list",    "an object"};
    if (node->kind != kind)
        json_reject(node, "has %s where %s belongs", kinds[node->kind], kinds[kind]);
    return node;
}

JsonNodes json_members(const JsonNode *object) { return of_kind(object, JSON_IS_OBJECT)->items; }
const char *json_text(const JsonNode *string) { return of_kind(string, JSON_IS_STRING)->text; }

JsonNodes json_items(const JsonNode *list) {
    return list ? of_kind(list, JSON_IS_LIST)->items : (JsonNodes){0};
}

bool json_truth(const JsonNode *boolean) {
    return boolean && *of_kind(boolean, JSON_IS_BOOLEAN)->text == 't';
}

const JsonNode *json_find(const JsonNode *object, const char *key) {
    JsonNodes members = json_members(object);
    return members.count ? bsearch(&(JsonNode){.key = key}, members.items, members.count,
                                   sizeof(JsonNode), compare_keys)
                         : NULL;
}

const JsonNode *json_get(const JsonNode *object, const char *key) {
    const JsonNode *member = json_find(object, key);
    if (!member)
        json_reject(object, "lacks the member '%s'", key);
    return member;
}

int64_t json_integer(const JsonNode *number, int64_t least, int64_t most) {
    char *end = NULL;
    errno = 0;
    int64_t value = strtoll(of_kind(number, JSON_IS_NUMBER)->text, &end, 10);
    if (!*end && !errno && least <= value && value <= most)
        return value;
    if (least == most)
        json_reject(number, "has %.40s where %" PRId64 " belongs", number->text, least);
    json_reject(number, "has %.40s where a whole number from %" PRId64 " to %" PRId64 " belongs",
                number->text, least, most);
}

uint32_t json_index(const JsonNode *number, uint32_t count, const char *things) {
    int64_t index = json_integer(number, 0, INT64_MAX);
    if (index >= count)
        json_reject(number, "has the index %" PRId64 ", but the number of %s is %u", index, things,
                    count);
    return (uint32_t)index;
}

uint32_t json_choice(const JsonNode *string, const char *const *names, size_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (names[i] && !strcmp(json_text(string), names[i]))
            return i;
    json_reject(string, "cannot be \"%.100s\" here", string->text);
}

// ---- The digest

static void write_string(Text *text, const char *string) {
    text_add(text, "\"");
    for (; *string; string++) {
        const char *special = *string == '/' ? NULL : strchr(escaped, *string);
        if (special)
            text_format(text, "\\%c", escapes[special - escaped]);
        else if ((unsigned char)*string < ' ')
            text_format(text, "\\u%04x", *string);
        else
            text_append(text, string, 1);
    }
    text_add(text, "\"");
}

static void write_node(Text *text, const JsonNode *node, const char *left_out) {
    if (node->kind < JSON_IS_LIST) {
        (node->kind == JSON_IS_STRING ? write_string : text_add)(text, node->text);
        return;
    }
    bool is_object = node->kind == JSON_IS_OBJECT;
    text_add(text, is_object ? "{" : "[");
    for (uint32_t i = 0, written = 0; i < node->items.count; i++) {
        const JsonNode *item = &node->items.items[i];
        if (left_out && !strcmp(item->key, left_out))
            continue;
        text_add(text, written++ ? "," : "");
        if (is_object) {
            write_string(text, item->key);
            text_add(text, ":");
        }
        write_node(text, item, NULL);
    }
    text_add(text, is_object ? "}" : "]");
}

Digest json_digest(Arena *scratch, const JsonNode *object, const char *left_out) {
    Text text = {.arena = scratch};
    write_node(&text, object, left_out);
    return digest_bytes((Bytes){text.data, text.length});
}
