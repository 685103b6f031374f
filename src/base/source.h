// Source files, places in them, and the layout of a diagnostic.

#pragma once

#include "base/text.h"

typedef struct Source {
    const char *name;
    const char *text; // UTF-8, terminated
    uint32_t size;
    uint32_t first_line; // lines that precede `text` in its file
    bool is_prelude;
    const uint32_t *lines; // how many end before each stretch of the text; or NULL
    bool lacks_text;       // then an offset counts the columns before a place
} Source;

enum { SOURCE_LIMIT = 64 << 20 }; // bytes

// It keeps `name` and `text`. Unwinds if the text is too large.
Source *source_create(Arena *arena, const char *name, const char *text, size_t size);

// A span of source, in one inlined copy of its function. Locations are immutable.
struct Location {
    const Source *source;
    uint32_t offset, length;
    const char *function;   // the inlined function that holds the span, where there is a caller
    const Location *caller; // the call that was inlined, or NULL
};

// A place in a file that is not at hand. It keeps `file`.
const Location *location_without_text(Arena *arena, const char *file, uint32_t line,
                                      uint32_t column);

// The innermost place in the chain of calls that the user wrote. NULL gives NULL.
const Location *user_location(const Location *location);

// Both count from one, and describe the user's location. Columns count characters.
uint32_t location_line(const Location *location);
uint32_t location_column(const Location *location);

// Appends "file:line:column: severity: message", the source line, a caret and the calls.
void format_diagnostic(Text *text, const Location *location, const char *severity,
                       const char *message);
