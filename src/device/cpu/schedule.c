// Waking other threads takes longer than a small launch does, yet a count of iterations says little
// about time. So the caller times the blocks that it runs, and the task's next launch goes by that
// pace. A launch that is expected to be brief starts on the caller alone, in growing blocks, and
// what is left of it is spread as soon as the pace says otherwise.
//
// Only the caller may ask whether the launch is to stop, which it does while it works and while it
// waits. The others see its answer whenever their own loops look out.

#include "device/cpu/schedule.h"

#include <math.h>
#include <stdatomic.h>

#include "base/os.h"
#include "base/watch.h"
#include "device/host_memory.h"

#define BRIEF_SECONDS 15e-6 // less work than this is not worth sharing
#define BLOCK_SECONDS 10e-6 // long enough to hide the cost of taking a block

enum {
    GROWTH = 16,
    LAUNCHES_WITHOUT_LEDGERS = 15, // after one whose adds were too scattered for them
    MIN_BLOCKS_EACH = 4,
    MAX_BLOCKS_EACH = 64,
    // A sum is accumulated in each block and then across blocks, which bounds its rounding error.
    MAX_BLOCK = 1 << 16,
    // An output of this many bytes would push everything else out of the cache, and itself too.
    STREAMING_FROM = 32 << 20,
    SHARED_COPY_FROM = 128 << 10, // bytes that take about BRIEF_SECONDS
    LEAST_COPY_BLOCK = 16 << 10,
};

typedef struct Run {
    Scheduler *scheduler;
    const Task *task;
    const Launch *launch;
    const Variant *variant;
    uint32_t axes;
    char **buffers;
    char *worker_memory;
    size_t block_size, worker_size;
    bool alone, streaming;
    bool holds; // deferred sums from block to block, since applying them can cost a few vectors
    atomic_bool stopped;
} Run;

aj_status scheduler_start(Scheduler *scheduler, Environment *environment, uint32_t threads) {
    *scheduler = (Scheduler){
        .environment = environment, .pool = pool_create(environment, threads), .threads = threads};
    return scheduler->pool ? AJ_OK : AJ_ERROR_MEMORY;
}

void scheduler_stop(Scheduler *scheduler) {
    pool_destroy(scheduler->pool);
    ledgers_release(&scheduler->ledgers);
    os_release(scheduler->memory, scheduler->memory_size);
}

// Where there are loops even one vector may take long, so the first launch does not wait to see.
double first_pace(TaskNeeds needs) { return needs.has_loops ? INFINITY : 0; }

static void place_block(const Run *run, Block *block, uint64_t first) {
    bool is_flat = run->variant->layout == LAYOUT_FLAT;
    uint64_t step = run->variant->lanes;
    for (uint32_t axis = run->axes; axis-- > 0;) {
        uint64_t trips = run->launch->trips[axis];
        block->axes[axis].trips = trips;
        block->axes[axis].counters[0] = first % trips;
        first /= trips;
        if (is_flat) {
            block->axes[axis].step = step % trips;
            step /= trips;
        }
    }
    for (uint32_t lane = 1; is_flat && lane < run->variant->lanes; lane++) {
        bool carry = true;
        for (uint32_t axis = run->axes; axis-- > 0;) {
            uint64_t next = block->axes[axis].counters[lane - 1] + carry;
            carry = next == block->axes[axis].trips;
            block->axes[axis].counters[lane] = carry ? 0 : next;
        }
    }
}

// For the caller.
static void count_work(Run *run, uint64_t work) {
    if (run->stopped || watch_count(run->scheduler->environment, work) == AJ_OK)
        return;
    run->stopped = true;
    pool_cancel(run->scheduler->pool);
}

static void look_while_waiting(void *run) { count_work(run, WORK_BETWEEN_LOOKS); }

// A worker's turn at a block.
typedef struct Turn {
    Run *run;
    uint32_t worker;
    jmp_buf end;
} Turn;

static void look_from_loop(Lookout *lookout) {
    Turn *turn = lookout->data;
    lookout->credit = WORK_BETWEEN_LOOKS;
    if (turn->worker == 0)
        count_work(turn->run, WORK_BETWEEN_LOOKS);
    if (turn->run->stopped)
        longjmp(turn->end, 1);
}

static void call_with_loops(Run *run, const Block *block, Lookout *lookout) {
    Turn turn;
    turn.run = run;
    turn.worker = (uint32_t)block->worker;
    lookout->look = look_from_loop;
    lookout->data = &turn;
    if (setjmp(turn.end) == 0)
        run->variant->function(run->launch->inputs, run->buffers, block, lookout);
    lookout->data = NULL;
}

static Block *block_of(const Run *run, uint32_t worker) {
    return (Block *)(run->worker_memory + worker * run->worker_size);
}

static void run_block(Run *run, uint32_t worker, uint64_t first, uint64_t count) {
    const Variant *variant = run->variant;
    Block *block = block_of(run, worker);
    uint64_t held = run->holds ? block->held : 0;
    *block = (Block){.count = count,
                     .worker = worker,
                     .alone = run->alone,
                     .streaming = run->streaming,
                     .held = held,
                     .holds = run->holds && count && held + count <= MAX_BLOCK / 2};
    place_block(run, block, first);
    Lookout *lookout = (Lookout *)((char *)block + run->block_size);
    lookout->credit = WORK_BETWEEN_LOOKS;
    if (variant->needs.summed)
        lookout->ledgers = ledgers_of(&run->scheduler->ledgers, worker);
    if (variant->needs.has_loops)
        call_with_loops(run, block, lookout);
    else
        variant->function(run->launch->inputs, run->buffers, block, lookout);
    block->held = block->holds ? held + count : 0;
    if (worker == 0)
        count_work(run, count * variant->needs.work / variant->lanes +
                            (uint64_t)(WORK_BETWEEN_LOOKS - lookout->credit));
}

static void apply_held_sums(void *data, uint32_t worker) {
    Run *run = data;
    if (block_of(run, worker)->held && !run->stopped)
        run_block(run, worker, 0, 0);
}

typedef struct TimedRun {
    Run run;                // first, so that either serves as a job's data
    char apart[CACHE_LINE]; // the other workers read `run` while the caller counts
    double seconds;         // that the caller spent on its own blocks
    uint64_t count;         // of their iterations
} TimedRun;

static void run_timed_block(void *data, uint32_t worker, uint64_t first, uint64_t count) {
    TimedRun *timed = data;
    double start = worker == 0 ? os_seconds() : 0;
    run_block(&timed->run, worker, first, count);
    if (worker == 0) {
        timed->seconds += os_seconds() - start;
        timed->count += count;
    }
}

static void run_shared(Scheduler *scheduler, TimedRun *timed, Variant *variant, uint32_t workers) {
    const Launch *launch = timed->run.launch;
    uint64_t first = launch->first, left = launch->count;
    // A loop may run far longer than it did last time, and a body without one cannot.
    uint64_t block = variant->lanes;
    if (variant->pace > 0 && !variant->needs.has_loops)
        block = MAX_BLOCK;
    for (; left > 0 && variant->pace * (double)left < BRIEF_SECONDS; block *= GROWTH) {
        uint64_t count = MIN(MIN(block, MAX_BLOCK), left);
        run_timed_block(timed, 0, first, count);
        if (timed->run.stopped)
            return;
        first += count;
        left -= count;
        // The first vector mostly measures the cost of a call, unless it is slow in itself.
        if (left == 0 || timed->seconds > BRIEF_SECONDS / 8)
            variant->pace = timed->seconds / (double)timed->count;
    }
    if (left == 0)
        return;

    double fitting = variant->pace * (double)left / workers / BLOCK_SECONDS;
    uint64_t blocks = workers * (uint64_t)MAX(MIN_BLOCKS_EACH, MIN(fitting, MAX_BLOCKS_EACH));
    timed->run.holds = variant->needs.defers;
    for (uint32_t worker = 0; timed->run.holds && worker < workers; worker++)
        block_of(&timed->run, worker)->held = 0;
    timed->run.alone = false;
    if (variant->without_ledgers)
        variant->without_ledgers--;
    else if (variant->needs.summed)
        ledgers_open(&scheduler->ledgers, timed->run.task, variant->needs.summed, launch, workers,
                     fitting * BLOCK_SECONDS);
    pool_run(scheduler->pool,
             &(Job){.function = run_timed_block,
                    .data = timed,
                    .first = first,
                    .count = left,
                    .block = round_up(MIN((left - 1) / blocks + 1, MAX_BLOCK), variant->lanes),
                    .workers = workers,
                    .wait = scheduler->environment->watch.handler ? look_while_waiting : NULL,
                    .leave = timed->run.holds ? apply_held_sums : NULL});
    if (!ledgers_close(&scheduler->ledgers, scheduler->pool))
        variant->without_ledgers = LAUNCHES_WITHOUT_LEDGERS;
    variant->pace = timed->seconds / (double)timed->count;
}

static bool reserve_memory(Scheduler *scheduler, const Task *task, Run *run, uint32_t workers) {
    size_t table_size = round_up(task->buffers.count * sizeof(char *), CACHE_LINE);
    run->block_size = round_up(sizeof(Block) + run->axes * sizeof(BlockAxis), CACHE_LINE);
    run->worker_size = run->block_size + run->variant->needs.scratch_size;
    size_t size = table_size + workers * run->worker_size;
    if (size > scheduler->memory_size) {
        char *memory = size <= os_memory_size() ? os_allocate(scheduler->environment, size) : NULL;
        if (!memory) {
            report(scheduler->environment, AJ_ERROR_MEMORY, task->location,
                   "out of memory: the local arrays of %u lanes on %u threads need %zu bytes",
                   run->variant->lanes, workers, size);
            return false;
        }
        os_release(scheduler->memory, scheduler->memory_size);
        scheduler->memory = memory;
        scheduler->memory_size = size;
    }
    run->buffers = (char **)scheduler->memory;
    run->worker_memory = scheduler->memory + table_size;
    return true;
}

aj_status schedule_launch(Scheduler *scheduler, const Task *task, Variant *variant,
                          const Launch *launch) {
    bool is_one_vector = launch->count <= variant->lanes || variant->layout == LAYOUT_SCALAR;
    uint32_t workers = is_one_vector ? 1 : (uint32_t)MIN(launch->workers, scheduler->threads);
    uint32_t streamed = variant->needs.streamed_size;
    TimedRun timed = {.run = {.scheduler = scheduler,
                              .task = task,
                              .launch = launch,
                              .variant = variant,
                              .axes = task->body->body.arguments.count,
                              .alone = true,
                              .streaming = streamed && launch->count >= STREAMING_FROM / streamed}};
    if (!reserve_memory(scheduler, task, &timed.run, workers))
        return AJ_ERROR_MEMORY;
    for (uint32_t i = 0; i < task->buffers.count; i++)
        timed.run.buffers[i] = launch->buffers[i].memory->host + launch->buffers[i].offset;

    if (workers > 1)
        run_shared(scheduler, &timed, variant, workers);
    else
        for (uint64_t done = 0; done < launch->count && !timed.run.stopped; done += MAX_BLOCK)
            run_block(&timed.run, 0, launch->first + done, MIN(MAX_BLOCK, launch->count - done));
    return timed.run.stopped ? AJ_ERROR_INTERRUPTED : AJ_OK;
}

typedef struct Copying {
    Buffer target, source;
    const Rows *rows;
} Copying;

static void copy_block(void *data, uint32_t worker, uint64_t first, uint64_t count) {
    const Copying *copying = data;
    (void)worker;
    Buffer target = copying->target;
    if (copying->source.memory)
        host_copy_part(target, copying->source, copying->rows, first, count);
    else
        host_zero(NULL, (Buffer){target.memory, target.offset + first}, count);
}

void schedule_copy(Scheduler *scheduler, Buffer target, Buffer source, const Rows *rows) {
    Copying copying = {target, source, rows};
    uint64_t size = rows->count * rows->size;
    if (scheduler->threads == 1 || size < SHARED_COPY_FROM) {
        copy_block(&copying, 0, 0, size);
        return;
    }
    uint64_t block = MAX(size / scheduler->threads / MIN_BLOCKS_EACH, LEAST_COPY_BLOCK);
    pool_run(scheduler->pool, &(Job){.function = copy_block,
                                     .data = &copying,
                                     .count = size,
                                     .block = round_up(block, CACHE_LINE),
                                     .workers = scheduler->threads});
}
