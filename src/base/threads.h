// A pool of threads that shares out one job at a time.

#pragma once

#include "base/environment.h"

typedef struct ThreadPool ThreadPool;

// Runs items [first, first + count). No two calls at one time have the same worker.
typedef void JobFunction(void *data, uint32_t worker, uint64_t first, uint64_t count);

typedef struct Job {
    JobFunction *function;
    void *data;
    uint64_t first, count;
    uint64_t block;           // how many items a worker takes at a time
    uint32_t workers;         // workers below this number may take part
    void (*wait)(void *data); // if set, the caller calls it every 10 ms while it waits for others
    void (*leave)(void *data, uint32_t worker); // if set, each worker calls it after its last block
} Job;

// A pool of `size` workers, of which the caller of pool_run is number zero. No thread starts until
// a job needs it. Reports AJ_ERROR_MEMORY and returns NULL.
ThreadPool *pool_create(Environment *environment, uint32_t size);
void pool_destroy(ThreadPool *pool);

// Returns when the whole job is done. The caller always runs the first block, and runs them all if
// the system refuses more threads. In a process that is forked from within the job, it returns
// without the blocks that the others had taken.
void pool_run(ThreadPool *pool, const Job *job);

// From within a job: no more of its blocks will start.
void pool_cancel(ThreadPool *pool);
