#include "session.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Block {
    struct Block *next;
    max_align_t memory[];
} Block;

typedef struct Warning {
    const struct Warning *next;
    const char *text;
} Warning;

typedef struct Made {
    const struct Made *next;
    const char *path;
} Made;

static aj_context *the_context;
static Block *blocks;
static const Warning *warnings;
static const Made *made;
static int output_error; // of a kernel's print, which errno may not hold for long

// A kernel is staged more than once, to learn what it writes and then to run it.
static void warn_once(const char *text) {
    for (const Warning *seen = warnings; seen; seen = seen->next)
        if (strcmp(seen->text, text) == 0)
            return;
    Warning *warning = allocate(1, sizeof *warning);
    *warning = (Warning){warnings, format("%s", text)};
    warnings = warning;
    fprintf(stderr, "%s\n", text);
}

static void print_message(void *user, aj_message_kind kind, const char *text) {
    (void)user;
    if (kind != AJ_MESSAGE_PRINT)
        warn_once(text);
    else if (fputs(text, stdout) == EOF)
        output_error = errno;
}

aj_context *context(void) {
    if (!the_context) {
        the_context = aj_context_create();
        if (!the_context)
            fail(EXIT_FAULT, "out of memory");
        aj_set_message_handler(the_context, print_message, NULL);
    }
    return the_context;
}

void *allocate(size_t count, size_t size) {
    bool fits = size == 0 || count <= (PTRDIFF_MAX - sizeof(Block)) / size;
    Block *block = fits ? calloc(1, sizeof(Block) + count * size) : NULL;
    if (!block)
        fail(EXIT_FAULT, "out of memory: %.0f bytes are needed", (double)count * (double)size);
    block->next = blocks;
    blocks = block;
    return block->memory;
}

void release(void *memory) {
    for (Block **link = &blocks; *link; link = &(*link)->next) {
        Block *block = *link;
        if (block->memory == memory) {
            *link = block->next;
            free(block);
            return;
        }
    }
}

char *format(const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    size_t size = (size_t)vsnprintf(NULL, 0, pattern, arguments) + 1;
    va_end(arguments);
    char *text = allocate(size, 1);
    va_start(arguments, pattern);
    vsnprintf(text, size, pattern, arguments);
    va_end(arguments);
    return text;
}

void flush_output(void) {
    if (fflush(stdout) != 0 || ferror(stdout))
        fail(EXIT_FAULT, "cannot write to standard output: %s",
             strerror(output_error ? output_error : errno));
}

const char **remove_on_failure(void) {
    Made *entry = allocate(1, sizeof *entry);
    entry->next = made;
    made = entry;
    return &entry->path;
}

void finish(int exit_status) {
    for (; exit_status && made; made = made->next)
        if (made->path)
            remove(made->path);
    if (the_context)
        aj_context_destroy(the_context);
    while (blocks)
        release(blocks->memory);
    exit(exit_status);
}

void fail(int exit_status, const char *pattern, ...) {
    fflush(stdout);
    va_list arguments;
    va_start(arguments, pattern);
    fputs("adjoin: error: ", stderr);
    vfprintf(stderr, pattern, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    finish(exit_status);
}

int print_library_error(aj_status status) {
    fflush(stdout);
    const char *text = aj_error(context());
    bool has_place = strncmp(text, "error: ", strlen("error: ")) != 0;
    fprintf(stderr, "%s%s\n", has_place ? "" : "adjoin: ", text);
    return status == AJ_ERROR_USAGE ? EXIT_USAGE : EXIT_FAULT;
}

void require(aj_status status) {
    if (status != AJ_OK)
        finish(print_library_error(status));
}
