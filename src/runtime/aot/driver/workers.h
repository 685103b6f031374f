// Runs a range of a task's iterations. Workers take blocks of them from a shared counter.

#pragma once

#include "sums.h"

enum {
    AJD_WORK_FOR_A_THREAD = 1 << 17, // instructions, which repay starting one
    AJD_WORK_FOR_A_PAGE = 1 << 10,
    AJD_LEAST_PAGES = 16,
    AJD_MOST_PAGES = 1 << 14,
    AJD_PAGES_FOR_A_THREAD = 256, // to add up
    AJD_BLOCKS_EACH = 32,
    AJD_LONGEST_BLOCK = 1 << 16, // which bounds the rounding error of a sum
    AJD_STREAMING_FROM = 32 << 20,
};

typedef struct ajd_job {
    const ajd_code *code;
    ajd_function *function;
    const uint64_t *trips, *inputs;
    char *const *buffers;
    char *memory; // for each worker, its book and then its scratch
    uint64_t worker_size, first, count, block;
    uint32_t axes, workers;
    uint64_t next; // of the blocks, and then of the shares of the sums
} ajd_job;

static inline ajd_book *ajd_book_of(const ajd_job *job, uint32_t worker) {
    return (ajd_book *)(job->memory + worker * job->worker_size);
}

static inline uint64_t ajd_take(ajd_job *job) {
    return __atomic_fetch_add(&job->next, 1, __ATOMIC_RELAXED);
}

static inline void ajd_look(ajd_lookout *lookout) { lookout->credit = AJD_CREDIT; }

static inline void ajd_place_block(const ajd_job *job, ajd_block *block, uint64_t first) {
    uint64_t step = job->code->lanes;
    for (uint32_t lane = 0; lane < (job->code->is_flat ? job->code->lanes : 1); lane++) {
        uint64_t rest = first + lane;
        for (uint32_t axis = job->axes; axis-- > 0; rest /= job->trips[axis])
            block->axes[axis].counters[lane] = rest % job->trips[axis];
    }
    for (uint32_t axis = job->axes; axis-- > 0; step /= job->trips[axis]) {
        block->axes[axis].trips = job->trips[axis];
        block->axes[axis].step = step % job->trips[axis];
    }
}

static inline void ajd_run_blocks(void *data, uint32_t worker) {
    ajd_job *job = (ajd_job *)data;
    ajd_book *book = ajd_book_of(job, worker);
    ajd_lookout *lookout = (ajd_lookout *)((char *)book + ajd_align(sizeof *book));
    lookout->credit = AJD_CREDIT;
    lookout->look = ajd_look;
    lookout->ledgers = book->list;
    uint32_t streamed = job->code->streamed_size;
    ajd_block block;
    block.worker = worker;
    block.alone = job->workers == 1;
    block.streaming = streamed && job->count >= AJD_STREAMING_FROM / streamed;
    block.held = 0;
    for (uint64_t done; (done = ajd_take(job) * job->block) < job->count;) {
        block.count = ajd_min(job->block, job->count - done);
        block.holds = job->code->defers && block.held + block.count <= AJD_LONGEST_BLOCK / 2;
        ajd_place_block(job, &block, job->first + done);
        job->function(job->inputs, job->buffers, &block, lookout);
        block.held = block.holds ? block.held + block.count : 0;
    }
    block.count = block.holds = 0;
    if (block.held)
        job->function(job->inputs, job->buffers, &block, lookout);
}

static inline void ajd_add_shares(void *data, uint32_t worker) {
    ajd_job *job = (ajd_job *)data;
    (void)worker;
    for (uint64_t share; (share = ajd_take(job)) < job->workers;)
        for (uint32_t owner = 0; owner < job->workers; owner++)
            ajd_add_share(ajd_book_of(job, owner), share, job->workers);
}

typedef struct ajd_thread {
    pthread_t thread;
    void (*work)(void *job, uint32_t worker);
    ajd_job *job;
    uint32_t worker;
} ajd_thread;

static inline void *ajd_help(void *data) {
    const ajd_thread *thread = (const ajd_thread *)data;
    thread->work(thread->job, thread->worker);
    return NULL;
}

// If the system refuses a thread, the others do its part.
static inline void ajd_share(const aj_call *call, void (*work)(void *, uint32_t), ajd_job *job,
                             uint32_t count) {
    job->next = 0;
    if (count > 1 && call->share) {
        call->share(call->user, work, job, count);
        return;
    }
    ajd_thread *threads = (ajd_thread *)(count > 1 ? calloc(count, sizeof(ajd_thread)) : NULL);
    uint32_t started = 1;
    for (; threads && started < count; started++) {
        ajd_thread *thread = &threads[started];
        thread->work = work;
        thread->job = job;
        thread->worker = started;
        if (pthread_create(&thread->thread, NULL, ajd_help, thread) != 0)
            break;
    }
    work(job, 0);
    while (--started > 0)
        pthread_join(threads[started].thread, NULL);
    free(threads);
}

// Code that has loops may take any time.
static inline uint64_t ajd_work_of(const ajd_code *code, uint64_t count) {
    uint64_t vectors = ajd_divide_up(count, code->lanes);
    return code->work && vectors <= UINT64_MAX / code->work ? vectors * code->work : UINT64_MAX;
}

static inline uint32_t ajd_workers_for(const aj_call *call, const ajd_code *code, uint64_t count) {
    uint64_t worthwhile = ajd_work_of(code, count) / AJD_WORK_FOR_A_THREAD;
    uint64_t workers =
        ajd_min(ajd_min(call->threads, worthwhile), ajd_divide_up(count, code->lanes));
    return code->lanes > 1 && workers ? (uint32_t)workers : 1;
}

// The caller sets `first`, `count`, `axes` and `workers`. With little memory there are fewer
// workers.
static inline bool ajd_dispatch(ajd_run *run, uint32_t index, ajd_job *job, const char *place) {
    const ajd_kernel *kernel = run->kernel;
    const ajd_code *code = job->code = &kernel->codes[index];
    uint64_t head = ajd_align((code->inputs.count + code->operands.count) * sizeof(uint64_t));
    job->worker_size = ajd_align(sizeof(ajd_book)) + ajd_align(code->scratch_size);
    while (job->workers > 1 &&
           (job->worker_size > INT64_MAX / job->workers ||
            !ajd_try_reserve(&run->buffers[AJD_WORKERS], head + job->workers * job->worker_size)))
        job->workers /= 2;
    if (!ajd_reserve(run, AJD_WORKERS, head + job->workers * job->worker_size, place))
        return false;

    uint64_t *inputs = (uint64_t *)run->buffers[AJD_WORKERS].data;
    char **buffers = (char **)(inputs + code->inputs.count);
    for (uint32_t i = 0; i < code->inputs.count; i++)
        inputs[i] = run->numbers[kernel->inputs[code->inputs.first + i]];
    for (uint32_t i = 0; i < code->operands.count; i++)
        buffers[i] = run->buffers[kernel->operands[code->operands.first + i].buffer].data;
    job->function = kernel->functions[index];
    job->trips = run->numbers + AJD_TRIPS;
    job->inputs = inputs;
    job->buffers = buffers;
    job->memory = (char *)inputs + head;

    bool alone = job->workers == 1;
    uint64_t blocks = alone ? 1 : (uint64_t)job->workers * AJD_BLOCKS_EACH;
    job->block = ajd_min(ajd_divide_up(job->count, blocks), AJD_LONGEST_BLOCK);
    job->block = ajd_divide_up(job->block, code->lanes) * code->lanes;
    uint64_t pages = ajd_work_of(code, job->count) / job->workers / AJD_WORK_FOR_A_PAGE;
    for (uint32_t worker = 0; worker < job->workers; worker++)
        ajd_open_book(ajd_book_of(job, worker), run, code,
                      alone ? 0 : ajd_min(pages + AJD_LEAST_PAGES, AJD_MOST_PAGES));
    ajd_share(run->call, ajd_run_blocks, job, job->workers);

    pages = 0;
    for (uint32_t worker = 0; worker < job->workers; worker++)
        pages += ajd_book_of(job, worker)->count;
    if (pages)
        ajd_share(run->call, ajd_add_shares, job,
                  (uint32_t)ajd_min(job->workers, 1 + pages / AJD_PAGES_FOR_A_THREAD));
    for (uint32_t worker = 0; worker < job->workers; worker++)
        ajd_release_book(ajd_book_of(job, worker), code);
    return true;
}
