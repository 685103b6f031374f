#define _DEFAULT_SOURCE

#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/threads.h"
#include "support.h"

enum { WORKERS = 4, ITEMS = 1000, PATIENCE_SECONDS = 60 };

#ifdef __SANITIZE_THREAD__
#define CAN_START_THREADS_AFTER_FORK false
#else
#define CAN_START_THREADS_AFTER_FORK true
#endif

// Plain memory, so that ThreadSanitizer checks the pool's ordering too.
typedef struct Tally {
    uint8_t visits[ITEMS];
    uint64_t by_worker[WORKERS], on_leaving[WORKERS];
} Tally;

static void count_visits(void *data, uint32_t worker, uint64_t first, uint64_t count) {
    Tally *tally = data;
    tally->by_worker[worker] += count;
    for (uint64_t i = first; i < first + count; i++)
        tally->visits[i]++;
}

static void note_leaving(void *data, uint32_t worker) {
    Tally *tally = data;
    tally->on_leaving[worker] += tally->by_worker[worker];
}

ARENA_TEST(each_item_runs_once_on_a_permitted_worker) {
    ThreadPool *pool = pool_create(arena->environment, WORKERS);
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        Tally tally = {0};
        Job job = {.function = count_visits, .data = &tally, .first = random_below(&seed, ITEMS)};
        job.count = 1 + random_below(&seed, ITEMS - (uint32_t)job.first);
        job.block = 1 + random_below(&seed, 40);
        job.workers = 1 + random_below(&seed, WORKERS);
        job.leave = note_leaving;
        pool_run(pool, &job);

        uint8_t expected[ITEMS] = {0};
        memset(expected + job.first, 1, job.count);
        assert_true(memcmp(tally.visits, expected, ITEMS) == 0);
        assert_true(tally.by_worker[0] > 0);
        assert_memory_equal(tally.on_leaving, tally.by_worker, sizeof tally.by_worker);
        for (uint32_t worker = job.workers; worker < WORKERS; worker++)
            assert_int_equal(tally.by_worker[worker], 0);
    }
    pool_destroy(pool);
}

// Returns only once every worker is inside it. The helpers linger, so that the caller must sleep.
static void meet(void *data, uint32_t worker, uint64_t first, uint64_t count) {
    (void)first;
    atomic_uint *arrived = data;
    atomic_fetch_add(arrived, count);
    while (atomic_load(arrived) < WORKERS)
        usleep(100);
    usleep(worker * 1000);
}

static bool all_workers_meet(ThreadPool *pool) {
    atomic_uint arrived = 0;
    alarm(PATIENCE_SECONDS);
    pool_run(pool, &(Job){meet, &arrived, 0, WORKERS, 1, .workers = WORKERS});
    return atomic_load(&arrived) == WORKERS;
}

ARENA_TEST(sleeping_workers_wake_for_the_next_job) {
    ThreadPool *pool = pool_create(arena->environment, WORKERS);
    for (int round = 0; round < 3; round++) {
        assert_true(all_workers_meet(pool));
        usleep(2000);
    }
    pool_destroy(pool);
}

ARENA_TEST(a_forked_process_gets_threads_of_its_own) {
    ThreadPool *pool = pool_create(arena->environment, WORKERS);
    for (int round = 0; round < 4; round++) {
        assert_true(all_workers_meet(pool));
        usleep(round / 2 * 2000); // the helpers are spinning, or asleep
        pid_t child = fork();
        if (child == 0) {
            alarm(PATIENCE_SECONDS);
            bool met = round % 2 || !CAN_START_THREADS_AFTER_FORK || all_workers_meet(pool);
            pool_destroy(pool);
            _exit(met ? 0 : 1);
        }
        int status = -1;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
    pool_destroy(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_item_runs_once_on_a_permitted_worker),
        cmocka_unit_test(sleeping_workers_wake_for_the_next_job),
        cmocka_unit_test(a_forked_process_gets_threads_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
