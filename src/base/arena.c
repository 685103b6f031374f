#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

// Under AddressSanitizer each allocation lies between poisoned gaps, so that overruns are seen, and
// a test can fail any of them, not only those that begin a block.
#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
enum { SANITIZED = true, FIRST_BLOCK = 4 << 10, LARGEST_BLOCK = 32 << 10 };
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
enum { SANITIZED = false, FIRST_BLOCK = 4 << 10, LARGEST_BLOCK = 1 << 20 };
#endif

struct ArenaBlock {
    ArenaBlock *next;
    size_t size;
    max_align_t data[];
};

static void add_block(Arena *arena, size_t needed) {
    size_t usual = arena->blocks ? MIN(2 * arena->blocks->size, LARGEST_BLOCK) : FIRST_BLOCK;
    size_t size = MAX(needed, usual);
    ArenaBlock *block = heap_allocate(arena->environment, sizeof(ArenaBlock) + size);
    if (!block)
        unwind(arena->environment);
    block->next = arena->blocks;
    block->size = size;
    arena->blocks = block;
    arena->next = (char *)block->data;
    arena->end = arena->next + size;
    ASAN_POISON_MEMORY_REGION(block->data, size);
}

static size_t aligned(size_t size) {
    return (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        require(arena->environment, report_exhaustion(arena->environment));
    size_t gap = SANITIZED ? aligned(16 + MIN(bytes / 4, 2048)) : 0;
    size_t room = gap + aligned(bytes) + gap;
    if (!arena->next || room > (size_t)(arena->end - arena->next))
        add_block(arena, room);
    else if (SANITIZED && allocation_must_fail(arena->environment))
        require(arena->environment, report_exhaustion(arena->environment));
    void *memory = arena->next + gap;
    arena->next += room;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

void *arena_copy(Arena *arena, const void *data, size_t size) {
    void *copy = arena_allocate(arena, 1, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_string(Arena *arena, const char *text, size_t length) {
    char *copy = arena_allocate(arena, 1, length + 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_format(Arena *arena, const char *format, ...) {
    Text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

Arena *arena_child(Arena *parent) {
    Arena child = {.environment = parent->environment, .sibling = parent->children};
    return parent->children = arena_copy(parent, &child, sizeof child);
}

void arena_release(Arena *arena) {
    for (; arena->children; arena->children = arena->children->sibling)
        arena_release(arena->children);
    while (arena->blocks) {
        ArenaBlock *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->next = arena->end = NULL;
}
