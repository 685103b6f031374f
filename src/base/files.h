// The calls into the file system that write, and those of the disk cache. A result of type `int` is
// zero or an errno. Whatever takes an arena unwinds only if that is exhausted.

#pragma once

#include "base/digest.h"
#include "base/vector.h"

typedef struct FileStatus {
    uint64_t size;
    uint64_t footprint; // bytes of disk
    int64_t modified;   // nanoseconds since 1970
} FileStatus;

int64_t files_now(void);
const char *files_describe_error(Arena *arena, int error);
const char *files_absolute_path(Arena *arena, const char *path);

// Of a regular file, or of the one that a link leads to.
bool files_status(const char *path, FileStatus *status);

// Reads a regular file and marks it as modified now. Fails with EPERM if anyone could have written
// it but this user and root, and with EFBIG if it has more than `most` bytes.
int files_read_trusted(Arena *arena, const char *path, uint64_t most, Bytes *contents);

// Makes a folder and its missing parents, for this user alone.
int files_make_folder(Arena *arena, const char *path);

typedef enum FileAccess { FILES_PRIVATE, FILES_AS_UMASK_ALLOWS } FileAccess;

// Writes a file, which others see whole or not at all. Until then its name is `path`, a dot and
// FILES_RANDOM_LETTERS more.
int files_publish(Arena *arena, const char *path, const Bytes *parts, size_t count,
                  FileAccess access);
enum { FILES_RANDOM_LETTERS = 6 };

// Whether a file may have this size. To write past the limit would kill the process.
bool files_may_hold(uint64_t size);

void files_remove(const char *path);

typedef struct ListedFile {
    const char *name;
    FileStatus status;
} ListedFile;

typedef VECTOR(ListedFile) FileList;

// The regular files in a folder whose names are `wanted`; none if it cannot be read.
FileList files_list(Arena *arena, const char *folder, bool (*wanted)(const char *name));
