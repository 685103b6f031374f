#include "runtime/aot/c_text.h"

#include <string.h>

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LETTERS CAPITALS "abcdefghijklmnopqrstuvwxyz"

// Of C23, C++23 and their GNU dialects; then the lower-case macros of compilers and of C's headers.
static const char reserved[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await "
    "co_return co_yield compl concept const const_cast consteval constexpr constinit continue "
    "decltype default delete do double dynamic_cast else enum explicit export extern false float "
    "for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator "
    "or or_eq private protected public register reinterpret_cast requires restrict return short "
    "signed sizeof static static_assert static_cast struct switch template this thread_local throw "
    "true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void "
    "volatile while xor xor_eq "
    "complex errno imaginary linux math_errhandling noreturn stderr stdin stdout unix ";

const char *c_identifier(Arena *arena, const char *name) {
    Text text = {.arena = arena};
    for (const char *at = name; *at; at += MAX(utf8_length(at), 1)) {
        if (utf8_code(at) >= 0x80)
            text_format(&text, "u%04x", utf8_code(at));
        else
            text_append(&text, strchr(LETTERS "0123456789", *at) ? at : "_", 1);
    }
    bool has_letter_first = strspn(text_string(&text), LETTERS);
    return arena_format(arena, "%s%s", has_letter_first ? "" : "p", text_string(&text));
}

static bool may_be_taken(Arena *arena, const char *name) {
    size_t length = strlen(name);
    return strspn(name, CAPITALS) || !strncmp(name, "aj_", 3) ||
           (length > 2 && !strcmp(name + length - 2, "_t")) ||
           strstr(reserved, arena_format(arena, " %s ", name));
}

const char *c_parameter(Arena *arena, Map *taken, const char *name) {
    const char *stem = c_identifier(arena, name);
    const char *choice = may_be_taken(arena, stem) ? arena_format(arena, "%s_", stem) : stem;
    for (uint32_t count = 2; map_insert(arena, taken, choice, strlen(choice))->number++; count++)
        choice = arena_format(arena, "%s_%u", stem, count);
    return choice;
}

// A question mark could begin a trigraph.
const char *c_string(Arena *arena, const char *string) {
    Text text = {.arena = arena};
    text_add(&text, "\"");
    for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
        if (*at == '\n')
            text_add(&text, "\\n");
        else if (*at < ' ' || *at > '~')
            text_format(&text, "\\%03o", *at);
        else
            text_format(&text, "%s%c", strchr("\"\\?", *at) ? "\\" : "", *at);
    }
    text_add(&text, "\"");
    return text.data;
}
