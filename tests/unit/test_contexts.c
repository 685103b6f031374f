// Separate contexts work on separate threads at once. `make test-threads` runs this under
// ThreadSanitizer. The tests run in an order that has each library first loaded by a crowd.

#define _POSIX_C_SOURCE 200809L // NOLINT(bugprone-reserved-identifier)

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "device_harness.h"
#include "workload.h"

#if defined(__SANITIZE_THREAD__)
enum { FINDS_RACES = true };

__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void);

// These are not instrumented, so the sanitizer sees their calls of libc but not their atomics.
const char *__tsan_default_suppressions(void) {
    return "race:libLLVM\n"
           "race:libvulkan_lvp.so\n"
           "race:libVkLayer_khronos_validation.so\n";
}
#else
enum { FINDS_RACES = false };
#endif

enum { MOST_THREADS = 8 };

typedef struct Member {
    Work work;
    WorkJob *const *jobs; // up to NULL
    pthread_barrier_t *start;
    pthread_t thread;
    char problem[512];
} Member;

static void *take_part(void *data) {
    Member *member = data;
    Work *work = &member->work;
    pthread_barrier_wait(member->start);
    const char *problem = work_problem(work, work_prepare(work));
    for (WorkJob *const *job = member->jobs; !problem && *job; job++)
        problem = work_problem(work, (*job)(work));
    (void)snprintf(member->problem, sizeof member->problem, "%s", problem ? problem : "");
    aj_context_destroy(work->context);
    return NULL;
}

// One thread for each device that is listed, all with one new disk cache.
static void run_crowd(const char *const *devices, WorkJob *const *jobs) {
    char cache[] = "/tmp/adjoin-contexts-XXXXXX";
    assert_non_null(mkdtemp(cache));
    Member members[MOST_THREADS];
    pthread_barrier_t start;
    unsigned count = 0;
    for (; *devices; devices++)
        if (is_under_test(*devices))
            members[count++] = (Member){{*devices, .cache = cache}, jobs, .start = &start};
    pthread_barrier_init(&start, NULL, MAX(count, 1));
    for (unsigned i = 0; i < count; i++)
        assert_int_equal(pthread_create(&members[i].thread, NULL, take_part, &members[i]), 0);
    for (unsigned i = 0; i < count; i++)
        pthread_join(members[i].thread, NULL);
    pthread_barrier_destroy(&start);
    remove_folder(cache);
    for (unsigned i = 0; i < count; i++)
        assert_string_equal(members[i].problem, "");
}

#define DEVICES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define JOBS(...) ((WorkJob *const[]){__VA_ARGS__, NULL})

static void *set_seed(void *context) {
    aj_set_option(context, AJ_OPTION_SEED, 1);
    return NULL;
}

static void one_context_on_two_threads_is_seen_as_a_race(void **state) {
    (void)state;
    enum { SANITIZERS_STATUS = 66 };
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        close(STDERR_FILENO);
        aj_context *context = aj_context_create();
        pthread_t thread;
        pthread_create(&thread, NULL, set_seed, context);
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
        set_seed(context);
        pthread_join(thread, NULL);
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, FINDS_RACES ? SANITIZERS_STATUS << 8 : 0);
}

static void libraries_are_first_loaded_by_several_threads(void **state) {
    (void)state;
    put_variable("ADJOIN_CACHE", "");
    choose_cuda_driver(true);
    choose_hip_stand_in(NULL);
    run_crowd(DEVICES("cpu", "vulkan", "cuda", "cpu", "vulkan", "cuda"),
              JOBS(work_launch, work_list_devices, work_tape));
    // The stand-in's threads change stacks behind the sanitizer's back.
    run_crowd(DEVICES("hip", "hip"), JOBS(FINDS_RACES ? work_list_devices : work_launch));
}

static void contexts_on_the_host_share_only_the_disk_cache(void **state) {
    (void)state;
    run_crowd(DEVICES("cpu", "interp", "cpu", "interp"),
              JOBS(work_print, work_bare_gradient, work_tape_within_budget, work_tiles,
                   work_forward_mode, work_graph, work_recording, work_explain, work_build));
}

static void each_context_has_its_own_pool(void **state) {
    (void)state;
    run_crowd(DEVICES("cpu", "cpu"), JOBS(work_long_launch, work_long_launch, work_long_launch));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_context_on_two_threads_is_seen_as_a_race),
        cmocka_unit_test(libraries_are_first_loaded_by_several_threads),
        cmocka_unit_test(contexts_on_the_host_share_only_the_disk_cache),
        cmocka_unit_test(each_context_has_its_own_pool),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
