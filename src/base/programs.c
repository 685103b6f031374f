#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)

#include "base/programs.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/os.h"

enum { STREAMS = 3 };

static bool may_run(const char *path) {
    FileStatus status;
    return files_status(path, &status) && access(path, X_OK) == 0;
}

// An empty or relative entry of PATH would run a program from wherever the user stands.
const char *programs_find(Arena *arena, const char *name) {
    if (strchr(name, '/'))
        return may_run(name) ? name : NULL;
    const char *folders = os_variable("PATH") ? os_variable("PATH") : "/usr/bin";
    while (*folders) {
        size_t length = strcspn(folders, ":");
        const char *path = arena_format(arena, "%.*s/%s", (int)length, folders, name);
        if (*folders == '/' && may_run(path))
            return path;
        folders += length + (folders[length] == ':');
    }
    return NULL;
}

typedef struct Filter {
    Arena *arena;
    const char *const *words;
    Bytes input;
    int streams[STREAMS]; // files in memory, or zero
    ProgramRun run;
} Filter;

static void check(const Filter *filter, int error) {
    if (error)
        fail(filter->arena->environment, error == ENOMEM ? AJ_ERROR_MEMORY : AJ_ERROR_DEVICE, NULL,
             "cannot run '%s': %s", filter->words[0], files_describe_error(filter->arena, error));
}

// Its number is above those of the standard streams, even if the process has closed one.
static int create_stream(const Filter *filter) {
    int low = memfd_create("adjoin", MFD_CLOEXEC);
    check(filter, low < 0 ? errno : 0);
    int stream = fcntl(low, F_DUPFD_CLOEXEC, STREAMS);
    int error = stream < 0 ? errno : 0;
    close(low);
    check(filter, error);
    return stream;
}

static void fill(const Filter *filter, int stream, Bytes bytes) {
    check(filter, files_may_hold(bytes.size) ? 0 : EFBIG);
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count =
            pwrite(stream, (const char *)bytes.data + done, bytes.size - done, (off_t)done);
        check(filter, count < 0 && errno != EINTR ? errno : 0);
        done += (size_t)MAX(count, 0);
    }
}

// The bytes are followed by a zero.
static Bytes drain(const Filter *filter, int stream) {
    struct stat status;
    check(filter, fstat(stream, &status) ? errno : 0);
    size_t size = (size_t)status.st_size;
    char *data = arena_allocate(filter->arena, size + 1, 1);
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(stream, data + done, size - done, (off_t)done);
        check(filter, count == 0 ? EIO : count < 0 && errno != EINTR ? errno : 0);
        done += (size_t)MAX(count, 0);
    }
    return (Bytes){data, size};
}

static pid_t start(const Filter *filter) {
    posix_spawn_file_actions_t actions;
    check(filter, posix_spawn_file_actions_init(&actions));
    int error = 0;
    for (int i = 0; i < STREAMS && !error; i++)
        error = posix_spawn_file_actions_adddup2(&actions, filter->streams[i], i);
    pid_t child = 0;
    if (!error)
        error = posix_spawn(&child, filter->words[0], &actions, NULL, (char *const *)filter->words,
                            environ);
    posix_spawn_file_actions_destroy(&actions);
    check(filter, error);
    return child;
}

static void run_filter(void *data) {
    Filter *filter = data;
    for (int i = 0; i < STREAMS; i++)
        filter->streams[i] = create_stream(filter);
    fill(filter, filter->streams[STDIN_FILENO], filter->input);
    pid_t child = start(filter);
    int status = 0;
    pid_t ended = 0;
    do
        ended = waitpid(child, &status, 0);
    while (ended < 0 && errno == EINTR);
    ProgramRun *run = &filter->run;
    run->output = drain(filter, filter->streams[STDOUT_FILENO]);
    run->errors = drain(filter, filter->streams[STDERR_FILENO]).data;
    // A process that ignores SIGCHLD, or reaps every child itself, leaves no status to be had.
    run->succeeded = ended < 0 ? run->output.size && !*run->errors : status == 0;
}

ProgramRun programs_run(Arena *arena, const char *const *words, Bytes input) {
    Filter filter = {.arena = arena, .words = words, .input = input};
    aj_status status = guard(arena->environment, run_filter, &filter);
    for (int i = 0; i < STREAMS; i++)
        if (filter.streams[i])
            close(filter.streams[i]);
    require(arena->environment, status);
    return filter.run;
}
