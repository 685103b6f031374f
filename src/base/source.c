#include "base/source.h"

// Deep static recursion would otherwise bury the message under its chain of calls.
enum { MOST_CALLS_SHOWN = 16 };

// In bytes: of a line on each side of a span's start, and of text for each entry of Source.lines.
enum { MOST_SHOWN = 400, STRETCH = 64 };

// What takes other than one cell of a terminal: accents, East Asian scripts and emoji.
static const struct {
    uint32_t first, last, width;
} widths[] = {{0x300, 0x36f, 0},     {0x1100, 0x115f, 2},  {0x2e80, 0xa4cf, 2},
              {0xac00, 0xd7a3, 2},   {0xf900, 0xfaff, 2},  {0xff00, 0xff60, 2},
              {0x1f300, 0x1faff, 2}, {0x20000, 0x3fffd, 2}};

static bool ends_line(const char *at) { return *at == '\n' || (*at == '\r' && at[1] != '\n'); }
static const char *next_character(const char *at) { return at + MAX(utf8_length(at), 1); }

Source *source_create(Arena *arena, const char *name, const char *text, size_t size) {
    if (size > SOURCE_LIMIT)
        fail(arena->environment, AJ_ERROR_FILE, NULL,
             "'%s' is too large: source has at most %d MiB; pass data as an array", name,
             SOURCE_LIMIT >> 20);
    uint32_t *lines = NEW_ARRAY(arena, uint32_t, size / STRETCH + 2), count = 0;
    for (size_t at = 0; at < size; at++)
        lines[at / STRETCH + 1] = count += ends_line(text + at);
    Source source = {.name = name, .text = text, .size = (uint32_t)size, .lines = lines};
    return arena_copy(arena, &source, sizeof source);
}

const Location *location_without_text(Arena *arena, const char *file, uint32_t line,
                                      uint32_t column) {
    Source source = {file, "", .first_line = line - 1, .lacks_text = true};
    Location location = {arena_copy(arena, &source, sizeof source), .offset = column - 1};
    return arena_copy(arena, &location, sizeof location);
}

const Location *user_location(const Location *location) {
    while (location && location->source->is_prelude && location->caller)
        location = location->caller;
    return location;
}

static const char *span_start(const Location *location) {
    return location->source->text + MIN(location->offset, location->source->size);
}

static const char *line_start(const Location *location) {
    const char *text = location->source->text;
    const char *start = span_start(location);
    while (start > text && !ends_line(start - 1))
        start--;
    bool has_mark = start == text && location->offset >= 3 && text[0] == '\xef' &&
                    text[1] == '\xbb' && text[2] == '\xbf';
    return has_mark ? start + 3 : start;
}

uint32_t location_line(const Location *location) {
    location = user_location(location);
    const Source *source = location->source;
    size_t stretch = source->lines ? MIN(location->offset, source->size) / STRETCH : 0;
    uint32_t line = source->first_line + 1 + (stretch ? source->lines[stretch] : 0);
    for (const char *at = source->text + stretch * STRETCH; at < span_start(location); at++)
        line += ends_line(at);
    return line;
}

uint32_t location_column(const Location *location) {
    location = user_location(location);
    if (location->source->lacks_text)
        return location->offset + 1;
    uint32_t column = 1;
    for (const char *at = line_start(location); at < span_start(location); at = next_character(at))
        column++;
    return column;
}

static int width_of(const char *character) {
    uint32_t code = utf8_code(character);
    for (size_t i = 0; i < COUNT_OF(widths); i++)
        if (widths[i].first <= code && code <= widths[i].last)
            return (int)widths[i].width;
    return 1;
}

// Whatever the file holds, the line is shown as UTF-8 with no control character but tabs.
static void format_excerpt(Text *text, const Location *location) {
    const char *span = span_start(location), *at = line_start(location);
    const char *end = location->source->text + location->source->size;
    Text marks = {.arena = text->arena};
    text_add(text, span - at > MOST_SHOWN ? "\n..." : "\n");
    text_add(&marks, span - at > MOST_SHOWN ? "\n   " : "\n");
    while (span - at > MOST_SHOWN)
        at = next_character(at);
    bool has_caret = false;
    for (; at < end && *at != '\n' && *at != '\r'; at = next_character(at)) {
        if (at - span > MOST_SHOWN) {
            text_add(text, "...");
            break;
        }
        if (!utf8_length(at))
            text_add(text, "\xef\xbf\xbd");
        else if ((unsigned char)*at < ' ' && *at != '\t')
            text_add(text, " ");
        else
            text_append(text, at, utf8_length(at));
        if (at < span)
            text_format(&marks, "%*s", width_of(at), *at == '\t' ? "\t" : "");
        else if (!has_caret || at < span + location->length)
            text_format(&marks, "%.*s", MAX(width_of(at), !has_caret), has_caret ? "~~" : "^~");
        has_caret = at >= span;
    }
    text_format(text, "%s%s", text_string(&marks), has_caret ? "" : "^");
}

void format_diagnostic(Text *text, const Location *location, const char *severity,
                       const char *message) {
    location = user_location(location);
    if (location)
        text_format(text, "%s:%u:%u: ", location->source->name, location_line(location),
                    location_column(location));
    text_format(text, "%s: %s", severity, message);
    if (!location || location->source->lacks_text)
        return;
    format_excerpt(text, location);
    uint32_t calls = 0;
    for (; location->caller; location = user_location(location->caller)) {
        const Location *caller = user_location(location->caller);
        if (++calls <= MOST_CALLS_SHOWN)
            text_format(text, "\n  in %s(), called from %s:%u", location->function,
                        caller->source->name, location_line(caller));
    }
    if (calls > MOST_CALLS_SHOWN)
        text_format(text, "\n  and %u more calls", calls - MOST_CALLS_SHOWN);
}
