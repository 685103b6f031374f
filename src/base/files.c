#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)

#include "base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

int64_t files_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return nanoseconds(now);
}

const char *files_describe_error(Arena *arena, int error) {
    char buffer[128];
    return arena_format(arena, "%s", strerror_r(error, buffer, sizeof buffer));
}

const char *files_absolute_path(Arena *arena, const char *path) {
    char here[PATH_MAX];
    return *path != '/' && getcwd(here, sizeof here) ? arena_format(arena, "%s/%s", here, path)
                                                     : arena_format(arena, "%s", path);
}

static bool status_at(int folder, const char *path, int flags, FileStatus *status) {
    struct stat found;
    if (fstatat(folder, path, &found, flags) != 0 || !S_ISREG(found.st_mode))
        return false;
    uint64_t size = (uint64_t)found.st_size;
    *status =
        (FileStatus){size, MAX(size, 512 * (uint64_t)found.st_blocks), nanoseconds(found.st_mtim)};
    return true;
}

bool files_status(const char *path, FileStatus *status) {
    return status_at(AT_FDCWD, path, 0, status);
}

// ---- Reading

typedef struct Reading {
    Arena *arena;
    int file;
    size_t size;
    Bytes *contents;
} Reading;

// A read that fails leaves the contents short.
static void read_contents(void *data) {
    Reading *reading = data;
    char *bytes = arena_allocate(reading->arena, reading->size, 1);
    size_t done = 0;
    while (done < reading->size) {
        ssize_t count = TEMP_FAILURE_RETRY(read(reading->file, bytes + done, reading->size - done));
        if (count <= 0)
            break;
        done += (size_t)count;
    }
    *reading->contents = (Bytes){bytes, done};
}

static int refusal(int file, uint64_t most, size_t *size) {
    struct stat found;
    if (fstat(file, &found) != 0)
        return errno;
    if (!S_ISREG(found.st_mode) || (found.st_uid != geteuid() && found.st_uid != 0) ||
        (found.st_mode & (S_IWGRP | S_IWOTH)))
        return EPERM;
    *size = (size_t)found.st_size;
    return *size > most ? EFBIG : 0;
}

int files_read_trusted(Arena *arena, const char *path, uint64_t most, Bytes *contents) {
    // Without O_NONBLOCK, opening a pipe would wait for a writer.
    Reading reading = {arena, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), 0, contents};
    if (reading.file < 0)
        return errno;
    int error = refusal(reading.file, most, &reading.size);
    aj_status status = error ? AJ_OK : guard(arena->environment, read_contents, &reading);
    if (!error)
        futimens(reading.file, NULL);
    close(reading.file);
    require(arena->environment, status);
    return error;
}

// ---- Writing

int files_make_folder(Arena *arena, const char *path) {
    if (mkdir(path, S_IRWXU) == 0 || errno == EEXIST)
        return 0;
    const char *slash = strrchr(path, '/');
    if (errno != ENOENT || !slash || slash == path)
        return errno;
    int error = files_make_folder(arena, arena_string(arena, path, (size_t)(slash - path)));
    return error || mkdir(path, S_IRWXU) == 0 || errno == EEXIST ? error : errno;
}

static int write_part(int file, Bytes part) {
    for (size_t done = 0; done < part.size;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(write(file, (const char *)part.data + done, part.size - done));
        if (count <= 0)
            return count < 0 ? errno : ENOSPC;
        done += (size_t)count;
    }
    return 0;
}

bool files_may_hold(uint64_t size) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

// As mkostemp, which takes no mode. `letters` points to the end of the name.
static int create_draft(const char *name, char *letters, FileAccess access) {
    for (uint32_t number = (uint32_t)files_now();; number++) {
        (void)snprintf(letters, FILES_RANDOM_LETTERS + 1, "%06x", number & 0xffffff);
        int file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        access == FILES_PRIVATE ? 0600 : 0666);
        if (file >= 0 || errno != EEXIST)
            return file;
    }
}

int files_publish(Arena *arena, const char *path, const Bytes *parts, size_t count,
                  FileAccess access) {
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    if (!files_may_hold(size))
        return EFBIG;
    char *draft = arena_format(arena, "%s.%*s", path, FILES_RANDOM_LETTERS, "");
    int file = create_draft(draft, draft + strlen(path) + 1, access);
    if (file < 0)
        return errno;
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = write_part(file, parts[i]);
    if (close(file) != 0 && !error)
        error = errno;
    if (!error && rename(draft, path) != 0)
        error = errno;
    if (error)
        unlink(draft);
    return error;
}

void files_remove(const char *path) { unlink(path); }

// ---- Listing

typedef struct Listing {
    Arena *arena;
    DIR *folder;
    bool (*wanted)(const char *name);
    FileList files;
} Listing;

static void list_wanted(void *data) {
    Listing *listing = data;
    FileStatus status;
    for (const struct dirent *entry; (entry = readdir(listing->folder));) {
        if (!listing->wanted(entry->d_name) ||
            !status_at(dirfd(listing->folder), entry->d_name, AT_SYMLINK_NOFOLLOW, &status))
            continue;
        const char *name = arena_string(listing->arena, entry->d_name, strlen(entry->d_name));
        PUSH(listing->arena, &listing->files, (ListedFile){name, status});
    }
}

FileList files_list(Arena *arena, const char *folder, bool (*wanted)(const char *name)) {
    Listing listing = {.arena = arena, .folder = opendir(folder), .wanted = wanted};
    if (!listing.folder)
        return listing.files;
    aj_status status = guard(arena->environment, list_wanted, &listing);
    closedir(listing.folder);
    require(arena->environment, status);
    return listing.files;
}
