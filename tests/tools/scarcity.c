#include "scarcity.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static uint64_t countdown;
static bool is_lasting;
static const char *refused;
static _Atomic int64_t outstanding;

void scarcity_begin(uint64_t nth, bool lasts) {
    countdown = nth;
    is_lasting = lasts;
    refused = NULL;
}

const char *scarcity_end(void) {
    const char *function = refused;
    scarcity_begin(0, false);
    return function;
}

int64_t scarcity_outstanding(void) { return outstanding; }

__attribute__((constructor)) static void begin_process(void) {
    const char *nth = getenv("ADJOIN_TEST_SCARCITY");
    scarcity_begin(nth ? strtoull(nth, NULL, 10) : 0, false);
}

__attribute__((destructor)) static void end_process(void) {
    if (countdown)
        fputs("scarcity: none refused\n", stderr);
}

static bool refuses(const char *function) {
    if (!(is_lasting && refused) && (!countdown || --countdown))
        return false;
    errno = ENOMEM;
    refused = refused ? refused : function;
    return true;
}

// A row has a function's result, name, parameters and arguments, what it gives on failure, and
// whether its result is outstanding. CMakeLists.txt reads the names from these rows.
// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier)
#define FALLIBLE(Result, name, parameters, arguments, failure, is_held)                            \
    Result __wrap_##name parameters;                                                               \
    Result __real_##name parameters;                                                               \
    Result __wrap_##name parameters {                                                              \
        Result result = refuses(#name) ? failure : __real_##name arguments;                        \
        outstanding += is_held && result != failure;                                               \
        return result;                                                                             \
    }

#define RELEASING(Result, name, parameters, arguments, is_something)                               \
    Result __wrap_##name parameters;                                                               \
    Result __real_##name parameters;                                                               \
    Result __wrap_##name parameters {                                                              \
        outstanding -= is_something;                                                               \
        return __real_##name arguments;                                                            \
    }

// clang-format off
FALLIBLE(void *, malloc, (size_t a), (a), NULL, true)
FALLIBLE(void *, calloc, (size_t a, size_t b), (a, b), NULL, true)
FALLIBLE(void *, aligned_alloc, (size_t a, size_t b), (a, b), NULL, true)
FALLIBLE(void *, mmap, (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f), MAP_FAILED, true)
FALLIBLE(int, mprotect, (void *a, size_t b, int c), (a, b, c), -1, false)
FALLIBLE(int, memfd_create, (const char *a, unsigned b), (a, b), -1, false)
FALLIBLE(FILE *, fopen, (const char *a, const char *b), (a, b), NULL, false)
FALLIBLE(DIR *, opendir, (const char *a), (a), NULL, false)
FALLIBLE(int, pthread_create, (pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d), (a, b, c, d), EAGAIN, false)
FALLIBLE(int, posix_spawn, (pid_t *a, const char *b, const posix_spawn_file_actions_t *c, const posix_spawnattr_t *d, char *const *e, char *const *f), (a, b, c, d, e, f), ENOMEM, false)
FALLIBLE(int, posix_spawn_file_actions_adddup2, (posix_spawn_file_actions_t *a, int b, int c), (a, b, c), ENOMEM, false)
RELEASING(int, munmap, (void *a, size_t b), (a, b), true)
#ifdef FOR_PYTHON
FALLIBLE(void *, PyMem_Malloc, (size_t a), (a), NULL, false)
FALLIBLE(void *, PyMem_Calloc, (size_t a, size_t b), (a, b), NULL, false)
#endif
// clang-format on

void __wrap_free(void *memory);
void __real_free(void *memory);
void __wrap_free(void *memory) {
    outstanding -= memory != NULL;
    __real_free(memory);
}
// NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier)
