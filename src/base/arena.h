// Memory that is freed all at once. Running out of it unwinds, so callers never check.

#pragma once

#include "base/environment.h"

typedef struct ArenaBlock ArenaBlock;

// `(Arena){.environment = e}` is an empty arena.
typedef struct Arena {
    Environment *environment;
    ArenaBlock *blocks;
    char *next, *end;
    struct Arena *children, *sibling;
} Arena;

// Zeroed, and aligned for any type.
void *arena_allocate(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *data, size_t size);
char *arena_string(Arena *arena, const char *text, size_t length);
PRINTF(2) char *arena_format(Arena *arena, const char *format, ...);

// An empty arena that is released with its parent, if not before.
Arena *arena_child(Arena *parent);

// Frees everything and leaves the arena empty.
void arena_release(Arena *arena);

#define NEW(arena, type) ((type *)arena_allocate(arena, 1, sizeof(type)))
#define NEW_ARRAY(arena, type, count) ((type *)arena_allocate(arena, count, sizeof(type)))
