#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)

#include "base/foreign.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// Foreign work holds the gate for reading, and a fork for writing.
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local uint32_t depth, starting_depth;
static _Thread_local bool holds_gate; // for a fork

// Only a child writes these, while it has one thread.
static uint32_t generation = 1;
static bool is_torn;

static DriverOwner first_owner;         // of any driver
static atomic_bool has_unguarded_exits; // a driver has been claimed since the last fork

uint32_t process_generation(void) { return generation; }
bool foreign_is_torn(void) { return is_torn; }

void foreign_begin(ForeignWork work) {
    if (depth++ == 0)
        pthread_rwlock_rdlock(&gate);
    if (work == FOREIGN_STARTING && starting_depth++ == 0)
        pthread_mutex_lock(&starting);
}

void foreign_end(ForeignWork work) {
    if (work == FOREIGN_STARTING && --starting_depth == 0)
        pthread_mutex_unlock(&starting);
    if (--depth == 0)
        pthread_rwlock_unlock(&gate);
}

static bool claim(DriverOwner *owner) {
    uint32_t former = 0;
    return atomic_compare_exchange_strong(owner, &former, generation) || former == generation;
}

bool foreign_claim_driver(DriverOwner *owner) {
    if (!claim(owner))
        return false;
    claim(&first_owner);
    has_unguarded_exits = true;
    return true;
}

// ---- Forks

// A driver's exit handler joins its threads. In a child, which lacks them, it crashes or hangs.
static void skip_earlier_exit_handlers(int status, void *unused) {
    (void)unused;
    if (first_owner == generation)
        return;
    (void)fflush(NULL);
    _exit(status);
}

// The wait is bounded, since the work may itself be waiting for a lock that the forking thread
// holds. A driver that forks a helper as it starts cannot wait for itself.
static void before_fork(void) {
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += FORK_PATIENCE_SECONDS;
    holds_gate = depth == 0 && pthread_rwlock_timedwrlock(&gate, &end) == 0;
    if (atomic_exchange(&has_unguarded_exits, false))
        on_exit(skip_earlier_exit_handlers, NULL);
}

static void after_fork_in_parent(void) {
    if (holds_gate)
        pthread_rwlock_unlock(&gate);
}

// The locks may count waiters that were not copied, so they are made anew.
static void after_fork_in_child(void) {
    generation++;
    is_torn = is_torn || !holds_gate;
    gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    starting = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (depth)
        pthread_rwlock_rdlock(&gate);
    if (starting_depth)
        pthread_mutex_lock(&starting);
}

// Any later, and a fork that is already under way would miss the handlers.
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
