#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)

#include "base/os.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <link.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "base/map.h"
#include "base/text.h"

// From this size on, arrays are mapped: their pages arrive zeroed, when first touched.
enum { MAPPED_SIZE = 1 << 20, ALIGNMENT = 64 };

double os_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

uint32_t os_core_count(void) {
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) == 0)
        return (uint32_t)CPU_COUNT(&set);
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return (uint32_t)MAX(online, 1);
}

uint64_t os_memory_size(void) {
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

const char *os_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static aj_status report_file(Environment *environment, const char *verb, const char *path,
                             int error) {
    char buffer[128];
    return report(environment, error == ENOMEM ? AJ_ERROR_MEMORY : AJ_ERROR_FILE, NULL,
                  "cannot %s '%s': %s", verb, path, strerror_r(error, buffer, sizeof buffer));
}

typedef struct Reading {
    FILE *file;
    const char *path;
    size_t most;
    Text text;
} Reading;

static void read_all(void *data) {
    Reading *reading = data;
    Environment *environment = reading->text.arena->environment;
    char chunk[16 << 10];
    size_t size = 0;
    do {
        size = fread(chunk, 1, sizeof chunk, reading->file);
        if (ferror(reading->file))
            require(environment, report_file(environment, "read", reading->path, errno));
        text_append(&reading->text, chunk, size);
    } while (size == sizeof chunk && reading->text.length <= reading->most);
}

char *os_read_file(Arena *arena, const char *path, size_t most, size_t *size) {
    Environment *environment = arena->environment;
    Reading reading = {fopen(path, "rbe"), path, most, {.arena = arena}};
    if (!reading.file) {
        report_file(environment, "read", path, errno);
        unwind(environment);
    }
    aj_status status = guard(environment, read_all, &reading);
    (void)fclose(reading.file);
    require(environment, status);
    *size = reading.text.length;
    return reading.text.data;
}

void os_write_file(Arena *arena, const char *path, const void *data, size_t size) {
    int error = files_publish(arena, path, &(Bytes){data, size}, 1, FILES_AS_UMASK_ALLOWS);
    if (error)
        require(arena->environment, report_file(arena->environment, "write", path, error));
}

void os_dump(Arena *arena, Bytes subject, const char *suffix, Bytes contents) {
    const char *folder = os_variable("ADJOIN_DUMP");
    if (folder)
        os_write_file(arena,
                      arena_format(arena, "%s/%016" PRIx64 ".%s", folder,
                                   hash_bytes(subject.data, subject.size), suffix),
                      contents.data, contents.size);
}

static void *allocate_zeroed(size_t size) {
    if (size < MAPPED_SIZE) {
        size_t padded = (size / ALIGNMENT + 1) * ALIGNMENT;
        void *memory = aligned_alloc(ALIGNMENT, padded);
        return memory ? memset(memory, 0, padded) : NULL;
    }
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

void *os_allocate(Environment *environment, size_t size) {
    void *memory = allocation_must_fail(environment) ? NULL : allocate_zeroed(size);
    if (!memory)
        report(environment, AJ_ERROR_MEMORY, NULL, "out of memory for %zu bytes", size);
    return memory;
}

void os_release(void *memory, size_t size) {
    if (size < MAPPED_SIZE)
        free(memory);
    else if (memory)
        munmap(memory, size);
}

void *os_map_code(Environment *environment, const void *code, size_t size) {
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy != MAP_FAILED) {
        memcpy(copy, code, size);
        __builtin___clear_cache(copy, copy + size);
        if (mprotect(copy, size, PROT_READ | PROT_EXEC) == 0)
            return copy;
    }
    char buffer[128];
    if (copy == MAP_FAILED || errno == ENOMEM)
        report(environment, AJ_ERROR_MEMORY, NULL, "out of memory for %zu bytes of code", size);
    else
        report(environment, AJ_ERROR_DEVICE, NULL,
               "the system does not let generated code run: %s; use the device 'interp'",
               strerror_r(errno, buffer, sizeof buffer));
    if (copy != MAP_FAILED)
        munmap(copy, size);
    return NULL;
}

void os_unmap_code(void *code, size_t size) {
    if (code)
        munmap(code, size);
}

void *os_open_library(const char *name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }

const char *os_library_path(void *library) {
    struct link_map *map = NULL;
    return dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) == 0 ? map->l_name : "";
}

OsFunction os_find_function(void *library, const char *name) {
    void *symbol = dlsym(library, name);
    OsFunction function = NULL;
    memcpy(&function, &symbol, sizeof function);
    return function;
}
