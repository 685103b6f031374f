// Every call into the operating system, other than those of threads.h, foreign.h, files.h and
// programs.h.

#pragma once

#include "base/arena.h"
#include "base/digest.h"

// A monotonic clock.
double os_seconds(void);

// The cores that this process may run on.
uint32_t os_core_count(void);
uint64_t os_memory_size(void);

// An environment variable, or NULL if it is unset or empty.
const char *os_variable(const char *name);

// The file, terminated. Reading stops once it has more than `most` bytes. Unwinds with
// AJ_ERROR_FILE.
char *os_read_file(Arena *arena, const char *path, size_t most, size_t *size);

// Replaces a file whole, or leaves it as it was and unwinds with AJ_ERROR_FILE.
void os_write_file(Arena *arena, const char *path, const void *data, size_t size);

// Writes a file in the folder that ADJOIN_DUMP names, if that is set. The name comes from
// `subject`, so processes can share a folder. Unwinds.
void os_dump(Arena *arena, Bytes subject, const char *suffix, Bytes contents);

// Zeroed memory aligned to 64 bytes, for arrays. Reports AJ_ERROR_MEMORY and returns NULL.
void *os_allocate(Environment *environment, size_t size);
void os_release(void *memory, size_t size);

// A copy of machine code that can run and cannot be written, at the start of a page. Reports an
// error and returns NULL.
void *os_map_code(Environment *environment, const void *code, size_t size);
void os_unmap_code(void *code, size_t size);

// A shared library, with its symbols kept local, or NULL. It is never closed.
void *os_open_library(const char *name);
const char *os_library_path(void *library);

typedef void (*OsFunction)(void);
OsFunction os_find_function(void *library, const char *name);
