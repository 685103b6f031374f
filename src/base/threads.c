// The caller opens a job, and any helper thread that notices joins it and takes blocks from a
// shared counter. When the blocks run out the caller closes the job, and waits only for those who
// joined: a helper that is slow to wake delays nobody.
//
// One atomic word holds the job's number, whether it is open, and how many helpers are inside.
// Whoever waits for that word to change spins for a moment, since launches tend to come in quick
// runs, and then sleeps.

#define _POSIX_C_SOURCE 200809L

#include "base/threads.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "base/foreign.h"
#include "base/os.h"

#define SPIN_SECONDS 50e-6

#define INSIDE_MASK UINT64_C(0xffffffff)
#define OPEN (UINT64_C(1) << 32)
#define STOPPING (UINT64_C(1) << 33)
#define JOB_NUMBER_SHIFT 34

enum { CACHE_LINE = 64, NAP_NANOSECONDS = 10000000, SECOND = 1000000000 };

typedef struct Helper {
    ThreadPool *pool;
    pthread_t thread;
    uint32_t worker;
} Helper;

// A place to sleep until the pool's state changes.
typedef struct Signal {
    pthread_cond_t condition;
    atomic_uint sleepers;
} Signal;

struct ThreadPool {
    _Atomic uint64_t state;
    char apart[CACHE_LINE]; // keeps those who watch `state` from slowing those who take blocks
    _Atomic uint64_t next_block;
    Job job;
    pthread_mutex_t mutex;
    Signal opened, emptied;
    uint32_t generation; // of the process that the helpers run in
    uint32_t size, helper_count;
    Helper helpers[];
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

typedef bool Awaited(uint64_t state, uint64_t last_job);

static bool has_news(uint64_t state, uint64_t last_job) {
    return (state & STOPPING) || state >> JOB_NUMBER_SHIFT != last_job;
}

static bool is_empty(uint64_t state, uint64_t last_job) {
    (void)last_job;
    return (state & INSIDE_MASK) == 0;
}

// Also serves after a fork, which copies no helper and may copy a lock that one of them held.
static void start_afresh(ThreadPool *pool) {
    pool->generation = process_generation();
    pool->helper_count = 0;
    atomic_init(&pool->state, 0);
    atomic_init(&pool->opened.sleepers, 0);
    atomic_init(&pool->emptied.sleepers, 0);
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->opened.condition, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&pool->emptied.condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

static void recover_from_fork(ThreadPool *pool) {
    if (pool->generation != process_generation())
        start_afresh(pool);
}

// With the mutex held. The function that is called meanwhile may fork.
static void sleep_on(ThreadPool *pool, Signal *signal) {
    if (signal != &pool->emptied || !pool->job.wait) {
        pthread_cond_wait(&signal->condition, &pool->mutex);
        return;
    }
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_sec += (end.tv_nsec + NAP_NANOSECONDS) / SECOND;
    end.tv_nsec = (end.tv_nsec + NAP_NANOSECONDS) % SECOND;
    if (pthread_cond_timedwait(&signal->condition, &pool->mutex, &end) == 0)
        return;
    atomic_fetch_sub(&signal->sleepers, 1);
    pthread_mutex_unlock(&pool->mutex);
    pool->job.wait(pool->job.data);
    recover_from_fork(pool);
    pthread_mutex_lock(&pool->mutex);
    atomic_fetch_add(&signal->sleepers, 1);
}

static uint64_t await(ThreadPool *pool, Signal *signal, Awaited *awaited, uint64_t last_job) {
    uint64_t state = atomic_load(&pool->state);
    for (double end = os_seconds() + SPIN_SECONDS; !awaited(state, last_job) && os_seconds() < end;
         state = atomic_load(&pool->state))
        relax();
    if (awaited(state, last_job))
        return state;

    // Either the waker sees this sleeper counted, or the sleeper sees the waker's new state.
    pthread_mutex_lock(&pool->mutex);
    atomic_fetch_add(&signal->sleepers, 1);
    for (state = atomic_load(&pool->state); !awaited(state, last_job);
         state = atomic_load(&pool->state))
        sleep_on(pool, signal);
    atomic_fetch_sub(&signal->sleepers, 1);
    pthread_mutex_unlock(&pool->mutex);
    return state;
}

static void wake(ThreadPool *pool, Signal *signal) {
    if (atomic_load(&signal->sleepers) == 0)
        return;
    pthread_mutex_lock(&pool->mutex);
    pthread_cond_broadcast(&signal->condition);
    pthread_mutex_unlock(&pool->mutex);
}

static uint64_t take_block(ThreadPool *pool) {
    return atomic_fetch_add_explicit(&pool->next_block, 1, memory_order_relaxed);
}

static uint64_t block_count(const Job *job) {
    return job->count / job->block + (job->count % job->block != 0);
}

static void run_blocks(ThreadPool *pool, uint32_t worker, uint64_t block) {
    Job job = pool->job;
    for (uint64_t end = block_count(&job); block < end; block = take_block(pool)) {
        uint64_t done = block * job.block;
        job.function(job.data, worker, job.first + done, MIN(job.block, job.count - done));
    }
    if (job.leave)
        job.leave(job.data, worker);
}

static void *help(void *data) {
    const Helper *helper = data;
    ThreadPool *pool = helper->pool;
    for (uint64_t last_job = 0;;) {
        uint64_t state = await(pool, &pool->opened, has_news, last_job);
        while ((state & OPEN) && !atomic_compare_exchange_weak(&pool->state, &state, state + 1))
            relax();
        if (state & STOPPING)
            return NULL;
        last_job = state >> JOB_NUMBER_SHIFT;
        if (!(state & OPEN))
            continue;
        if (helper->worker < pool->job.workers)
            run_blocks(pool, helper->worker, take_block(pool));
        if ((atomic_fetch_sub(&pool->state, 1) & (OPEN | INSIDE_MASK)) == 1)
            wake(pool, &pool->emptied);
    }
}

static void start_helpers(ThreadPool *pool, uint32_t wanted) {
    // Helpers inherit this mask, so the host's signals go to the host's own threads.
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (; pool->helper_count < wanted; pool->helper_count++) {
        Helper *helper = &pool->helpers[pool->helper_count];
        *helper = (Helper){.pool = pool, .worker = pool->helper_count + 1};
        if (pthread_create(&helper->thread, NULL, help, helper) != 0) {
            pool->size = pool->helper_count + 1;
            break;
        }
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

ThreadPool *pool_create(Environment *environment, uint32_t size) {
    ThreadPool *pool = heap_allocate(environment, sizeof(ThreadPool) + size * sizeof(Helper));
    if (!pool)
        return NULL;
    pool->size = size;
    start_afresh(pool);
    return pool;
}

void pool_destroy(ThreadPool *pool) {
    if (!pool)
        return;
    recover_from_fork(pool);
    atomic_fetch_or(&pool->state, STOPPING);
    wake(pool, &pool->opened);
    for (uint32_t i = 0; i < pool->helper_count; i++)
        pthread_join(pool->helpers[i].thread, NULL);
    pthread_cond_destroy(&pool->opened.condition);
    pthread_cond_destroy(&pool->emptied.condition);
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
}

void pool_run(ThreadPool *pool, const Job *job) {
    uint32_t workers = (uint32_t)MIN(MIN(job->workers, pool->size), block_count(job));
    pool->job = *job;
    atomic_store_explicit(&pool->next_block, 1, memory_order_relaxed);
    if (workers <= 1) {
        run_blocks(pool, 0, 0);
        return;
    }
    recover_from_fork(pool);
    if (pool->helper_count < workers - 1)
        start_helpers(pool, workers - 1);

    atomic_fetch_add(&pool->state, (UINT64_C(1) << JOB_NUMBER_SHIFT) | OPEN);
    wake(pool, &pool->opened);
    run_blocks(pool, 0, 0);
    recover_from_fork(pool);
    atomic_fetch_and(&pool->state, ~OPEN);
    await(pool, &pool->emptied, is_empty, 0);
}

// No job has more blocks than this, and those who still ask for one cannot make it wrap.
void pool_cancel(ThreadPool *pool) { atomic_store(&pool->next_block, INT64_MAX); }
