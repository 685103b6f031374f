// A forked child works or gets an error, and exits; its parent goes on unharmed. A child that hangs
// is ended by an alarm.

#define _POSIX_C_SOURCE 200809L // NOLINT(bugprone-reserved-identifier)

#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/foreign.h"
#include "base/os.h"
#include "device_harness.h"
#include "workload.h"

// AddressSanitizer's allocator may stay locked in a child, if another thread was inside it.
#if defined(__SANITIZE_ADDRESS__)
enum { SANITIZED = true };
#else
enum { SANITIZED = false };
#endif

enum { PATIENCE_SECONDS = 120, CHILD_SUCCEEDED = 42 };

// ---- In the child

static void demand(bool holds, const char *problem) {
    if (holds)
        return;
    fprintf(stderr, "in the child: %s\n", problem);
    _exit(1);
}

static void demand_success(Work *work, WorkJob *job) {
    const char *problem = work_problem(work, job(work));
    demand(!problem, problem);
}

static void demand_refusal(Work *work, aj_status status) {
    demand(status == AJ_ERROR_DEVICE && strstr(aj_error(work->context), "'spawn'"),
           status ? aj_error(work->context) : "a call succeeded");
}

static void use_new_context(const char *device) {
    Work work = {.device = device};
    demand_success(&work, work_prepare);
    demand_success(&work, work_launch);
    aj_context_destroy(work.context);
}

static _Noreturn void leave_child(void) {
    // LeakSanitizer would count what the parent's other threads held.
    if (SANITIZED)
        _exit(CHILD_SUCCEEDED);
    exit(CHILD_SUCCEEDED);
}

// ---- In the parent

static void nap(long microseconds) {
    nanosleep(&(struct timespec){.tv_nsec = 1000 * microseconds}, NULL);
}

// A thread has started once it sleeps, or has run for two ticks. See proc_pid_stat(5).
static bool is_starting(const char *stat_path) {
    char state = 'S', thread[16] = "", ticks[24] = "";
    FILE *file = fopen(stat_path, "r");
    if (!file)
        return false;
    int count = fscanf(file, "%15s (%*[^)]) %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %23s",
                       thread, &state, ticks);
    fclose(file);
    return count == 3 && strtol(thread, NULL, 10) != getpid() && state != 'S' &&
           strtol(ticks, NULL, 10) < 2;
}

// A pool's helpers allocate as they start, which may be after their launch has returned. It takes
// two looks, since one thread may sleep only until another is done.
static void await_starting_threads(void) {
    for (int calm_looks = 0; calm_looks < 2; nap(200)) {
        glob_t threads;
        assert_int_equal(glob("/proc/self/task/*/stat", 0, NULL, &threads), 0);
        calm_looks++;
        for (size_t i = 0; i < threads.gl_pathc; i++)
            calm_looks = is_starting(threads.gl_pathv[i]) ? 0 : calm_looks;
        globfree(&threads);
    }
}

static pid_t start_child(void) {
    if (SANITIZED)
        await_starting_threads();
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0)
        alarm(PATIENCE_SECONDS);
    return child;
}

static void await_child(pid_t child) {
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, CHILD_SUCCEEDED << 8);
}

static void in_child(void (*body)(Work *), Work *work) {
    pid_t child = start_child();
    if (child == 0) {
        body(work);
        leave_child();
    }
    await_child(child);
}

static void run(Work *work, WorkJob *job) {
    const char *problem = work_problem(work, job(work));
    if (problem)
        fail_msg("%s: %s", work->device, problem);
}

// ---- Beside a busy thread

typedef struct Busy {
    Work work;
    atomic_bool stops;
    pthread_t thread;
    const char *problem;
} Busy;

static void *keep_busy(void *data) {
    Busy *busy = data;
    Work *work = &busy->work;
    busy->problem = work_problem(work, work_prepare(work));
    for (int number = 0; !busy->problem && !busy->stops; number++)
        busy->problem =
            work_problem(work, number % 4 == 3 ? work_launch(work) : work_compile(work, number));
    return NULL;
}

static void compile_anew(Work *work) { use_new_context(work->device); }

// The first fork comes as the thread loads its libraries.
static void fork_beside(const char *device, int rounds) {
    Busy busy = {.work.device = device};
    assert_int_equal(pthread_create(&busy.thread, NULL, keep_busy, &busy), 0);
    for (int round = 0; round < rounds; round++) {
        nap(3000);
        in_child(compile_anew, &(Work){.device = "cpu"});
    }
    busy.stops = true;
    pthread_join(busy.thread, NULL);
    if (busy.problem)
        fail_msg("%s", busy.problem);
    aj_context_destroy(busy.work.context);
}

static int rounds_or(int usual) {
    const char *rounds = os_variable("ADJOIN_TEST_FORKS");
    return SANITIZED ? 0 : rounds ? (int)strtol(rounds, NULL, 10) : usual;
}

static void a_child_compiles_though_another_thread_was_compiling(void **state) {
    (void)state;
    fork_beside("cpu", rounds_or(5));
}

typedef struct Stay {
    atomic_int stage;
    long milliseconds;
} Stay;

static void *stay_inside(void *data) {
    Stay *stay = data;
    foreign_begin(FOREIGN_STARTING);
    stay->stage = 1;
    for (long i = 0; i < stay->milliseconds && stay->stage == 1; i++)
        nap(1000);
    stay->stage = 2;
    foreign_end(FOREIGN_STARTING);
    return NULL;
}

static void fork_during(Stay *stay, void (*body)(const Stay *)) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, stay_inside, stay), 0);
    while (!stay->stage)
        nap(100);
    pid_t child = start_child();
    if (child == 0) {
        body(stay);
        leave_child();
    }
    stay->stage = 2;
    pthread_join(thread, NULL);
    await_child(child);
}

static void find_the_work_done(const Stay *stay) {
    demand(stay->stage == 2 && !foreign_is_torn(), "the fork did not wait");
}

static void find_only_the_interpreter(const Stay *stay) {
    demand(stay->stage == 1, "the fork waited to the end");
    Work work = {.device = "cpu"}, gpu = {.device = "vulkan"};
    demand_success(&work, work_prepare);
    demand_success(&work, work_launch);
    demand(strstr(aj_device(work.context)->description, "'spawn'"), "libLLVM was used");
    demand_refusal(&gpu, work_prepare(&gpu));
}

static void a_fork_waits_for_foreign_work_but_not_for_ever(void **state) {
    (void)state;
    fork_during(&(Stay){.milliseconds = 30}, find_the_work_done);
    if (os_variable("ADJOIN_TEST_FORKS"))
        fork_during(&(Stay){.milliseconds = 3000L * FORK_PATIENCE_SECONDS},
                    find_only_the_interpreter);
}

// ---- The host's devices

static void go_on_working(Work *work) {
    demand_success(work, work_launch);
    demand_success(work, work_print);
    aj_context_destroy(work->context);
}

static void finish_the_tape(Work *work) {
    demand_success(work, work_end_tape);
    in_child(go_on_working, work);
    aj_context_destroy(work->context);
    use_new_context(work->device);
}

static void only_destroy(Work *work) { aj_context_destroy(work->context); }

// Forks before the first launch, after it, and with a tape open.
static void fork_at_each_stage(const char *device, void (*usual)(Work *), void (*taping)(Work *)) {
    if (!is_under_test(device))
        return;
    Work work = {.device = device};
    run(&work, work_prepare);
    in_child(usual, &work);
    run(&work, work_launch);
    in_child(usual, &work);
    run(&work, work_begin_tape);
    in_child(taping, &work);
    in_child(only_destroy, &work);
    run(&work, work_end_tape);
    aj_context_destroy(work.context);
}

static void the_host_goes_on_working_in_a_child(void **state) {
    (void)state;
    fork_at_each_stage("interp", go_on_working, finish_the_tape);
    fork_at_each_stage("cpu", go_on_working, finish_the_tape);
}

// The parent stops, and the child would go on.
static bool fork_from_handler(void *child) { return (*(pid_t *)child = start_child()) != 0; }

static void a_fork_from_within_a_launch_interrupts_the_child(void **state) {
    (void)state;
    // The caller either spins too, or has nothing to do but wait for the others.
    static const char source[] = "import adjoin as aj\n"
                                 "@aj.kernel\n"
                                 "def spin(x: aj.types.ndarray(aj.f32, 1), first: int):\n"
                                 "    for i in x:\n"
                                 "        n = 0\n"
                                 "        while x[i] > 0 and (i >= first or n < 1000000):\n"
                                 "            x[i] = 1 + 1 / x[i]\n"
                                 "            n += 1\n";
    Work work = {.device = "cpu"};
    aj_module *module = NULL;
    aj_kernel *kernel = NULL;
    run(&work, work_prepare);
    assert_int_equal(aj_module_parse(work.context, "spin.py", source, strlen(source), &module), 0);
    assert_int_equal(aj_module_kernel(module, "spin", &kernel), AJ_OK);
    for (int first = 0; first <= 16; first += 16) {
        pid_t child = -1;
        aj_set_interrupt_handler(work.context, fork_from_handler, &child);
        aj_argument arguments[] = {aj_array_argument(NULL, work.y),
                                   aj_integer_argument(NULL, first)};
        aj_status status = aj_launch(kernel, arguments, 2);
        aj_set_interrupt_handler(work.context, NULL, NULL);
        if (child == 0) {
            demand(status == AJ_ERROR_INTERRUPTED && strstr(aj_error(work.context), "fork"),
                   "the launch went on");
            go_on_working(&work);
            leave_child();
        }
        assert_int_equal(status, AJ_ERROR_INTERRUPTED);
        await_child(child);
    }
    aj_context_destroy(work.context);
}

// ---- Devices that have drivers

static void open_first(Work *work) { use_new_context(work->device); }

static void a_child_may_start_a_driver_that_its_parent_has_not(void **state) {
    (void)state;
    choose_cuda_driver(true);
    choose_hip_stand_in(NULL);
    if (is_under_test("cuda"))
        in_child(open_first, &(Work){.device = "cuda"});
    if (is_under_test("vulkan"))
        in_child(open_first, &(Work){.device = "vulkan"});
}

static void find_it_lost(Work *work) {
    float value = 0;
    aj_array *array = NULL;
    demand_refusal(work, work_print(work));
    demand_refusal(work, aj_array_read_at(work->x, &(int64_t){0}, 1, &value, sizeof value));
    demand_refusal(work, aj_array_create(work->context, AJ_F32, 0, NULL, &array));
    demand_refusal(work, aj_sync(work->context));
    aj_context_destroy(work->context);
    Work other = {.device = work->device};
    demand_refusal(&other, work_prepare(&other));
    aj_context_destroy(other.context);
    use_new_context("interp");
}

static void find_the_tape_lost(Work *work) {
    demand_refusal(work, aj_tape_backward(work->context));
    find_it_lost(work);
    use_new_context("cpu");
}

static void find_the_graph_lost(Work *work) {
    demand_refusal(work, work_launch(work));
    aj_context_destroy(work->context);
}

static void a_gpu_is_lost_to_a_child_and_kept_by_its_parent(void **state) {
    (void)state;
    static const char *const devices[] = {"cuda", "hip", "vulkan"};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        if (!is_under_test(devices[i]) || (SANITIZED && strcmp(devices[i], "vulkan") == 0))
            continue;
        fork_beside(devices[i], rounds_or(1));
        fork_at_each_stage(devices[i], find_it_lost, find_the_tape_lost);
        Work work = {.device = devices[i]};
        run(&work, work_prepare);
        assert_int_equal(aj_graph_begin(work.context), AJ_OK);
        in_child(find_the_graph_lost, &work);
        aj_context_destroy(work.context);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_compiles_though_another_thread_was_compiling),
        cmocka_unit_test(a_fork_waits_for_foreign_work_but_not_for_ever),
        cmocka_unit_test(the_host_goes_on_working_in_a_child),
        cmocka_unit_test(a_fork_from_within_a_launch_interrupts_the_child),
        cmocka_unit_test(a_child_may_start_a_driver_that_its_parent_has_not),
        cmocka_unit_test(a_gpu_is_lost_to_a_child_and_kept_by_its_parent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
