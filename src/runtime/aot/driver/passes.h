// Checks a call's arrays, and takes the steps of a pass.
//
// A gradient task needs room for the records that its loops save. Where their depth is measured,
// the iterations that overflow do nothing but report it, and run again with more.

#pragma once

#include <sys/sysinfo.h>

#include "reports.h"
#include "workers.h"

// ---- Arguments

// Each number takes the low bytes of a word.
static inline void ajd_set_numbers(uint64_t *numbers, const void *from, size_t count, size_t size) {
    for (size_t i = 0; i < count; i++)
        memcpy(&numbers[i], (const char *)from + i * size, size);
}

static inline bool ajd_check_array(ajd_run *run, const ajd_array *array, ajd_buffer *buffer) {
    const char *place = run->kernel->place;
    uint64_t cells = 1, most = array->most_cells;
    for (uint32_t axis = 0; axis < array->extents.count; axis++) {
        uint64_t extent = run->numbers[array->extents.first + axis];
        if (extent > most)
            return ajd_fail(run, AJ_CALL_ARGUMENT, place,
                            "'%s' has an extent of %lld, and this object takes 0 to %llu",
                            array->name, (long long)extent, (unsigned long long)most);
        cells = extent && cells > most / extent ? most + 1 : cells * extent;
    }
    if (cells > most)
        return ajd_fail(run, AJ_CALL_ARGUMENT, place,
                        "'%s' has more than the %llu elements that this object takes", array->name,
                        (unsigned long long)most);
    buffer->size = cells * array->cell_size;
    if (buffer->size && !buffer->data)
        return ajd_fail(run, AJ_CALL_ARGUMENT, place, "'%s' is a null pointer", array->name);
    return !buffer->size || (uintptr_t)buffer->data % array->alignment == 0 ||
           ajd_fail(run, AJ_CALL_ARGUMENT, place, "'%s' is not aligned to %u bytes", array->name,
                    (unsigned)array->alignment);
}

static inline bool ajd_overlap(const ajd_buffer *a, const ajd_buffer *b) {
    uintptr_t distance = (uintptr_t)b->data - (uintptr_t)a->data;
    return a->size && b->size && (distance < a->size || -distance < b->size);
}

static inline bool ajd_check_arrays(ajd_run *run, bool is_gradient) {
    const ajd_array *arrays = run->kernel->arrays;
    ajd_buffer *buffers = run->buffers + AJD_ARRAYS;
    for (uint32_t i = 0; i < run->kernel->array_count; i++) {
        if ((is_gradient || arrays[i].is_forward) && !ajd_check_array(run, &arrays[i], &buffers[i]))
            return false;
        for (uint32_t k = 0; k < i; k++)
            if ((arrays[i].is_written || arrays[k].is_written) &&
                ajd_overlap(&buffers[i], &buffers[k]))
                return ajd_fail(run, AJ_CALL_ARGUMENT, run->kernel->place,
                                "'%s' is written and overlaps '%s'; pass separate arrays",
                                arrays[arrays[i].is_written ? i : k].name,
                                arrays[arrays[i].is_written ? k : i].name);
    }
    return true;
}

// ---- Tasks

static inline uint64_t ajd_hash(uint64_t first, uint64_t second) {
    uint64_t hash = (16 ^ first) * 0x9e3779b97f4a7c15U;
    hash = (hash ^ hash >> 32 ^ second) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 32;
}

// malloc may promise more than the machine can spare.
static inline uint64_t ajd_workers_that_fit(uint64_t workers, uint64_t size) {
    struct sysinfo system;
    if (size <= (64 << 20) / workers || sysinfo(&system) != 0)
        return workers;
    uint64_t quarter = (uint64_t)system.totalram * system.mem_unit / 4;
    return size > 3 * quarter ? 0 : size > quarter ? 1 : ajd_min(workers, quarter / size);
}

// As many workers run as there is memory for their records.
static inline bool ajd_reserve_records(ajd_run *run, const ajd_task *task, ajd_job *job) {
    const ajd_stream *largest = NULL;
    uint64_t size = 0, most = 0, deepest = 0;
    for (uint32_t i = 0; i < task->streams.count; i++) {
        const ajd_stream *stream = &run->kernel->streams[task->streams.first + i];
        uint64_t depth = stream->words ? run->numbers[AJD_CAPACITIES + i] : 0;
        uint64_t words = depth > INT32_MAX ? UINT64_MAX : depth * stream->words;
        size += ajd_min(words, UINT64_C(1) << 40) * sizeof(uint32_t) * run->numbers[AJD_LANES];
        if (words >= most) {
            largest = stream;
            most = words;
            deepest = depth;
        }
    }
    job->workers = most >> 40 ? 0 : (uint32_t)ajd_workers_that_fit(job->workers, size);
    for (; largest && job->workers; job->workers /= 2)
        if (ajd_try_reserve(&run->buffers[AJD_SAVED], size * job->workers))
            return true;
    return !largest ||
           ajd_fail(run, AJ_CALL_MEMORY, largest->place,
                    "out of memory: the gradient of this loop saves %llu iterations or more",
                    (unsigned long long)deepest);
}

static inline bool ajd_run_batch(ajd_run *run, const ajd_task *task, uint64_t count) {
    const ajd_code *codes = run->kernel->codes;
    bool is_narrow =
        task->axes && run->numbers[AJD_TRIPS + task->axes - 1] <= codes[task->code].lanes / 2;
    uint32_t code = is_narrow ? task->narrow_code : task->code;
    ajd_job job;
    job.first = run->numbers[AJD_BATCH];
    job.count = count;
    job.axes = task->axes;
    job.workers = ajd_workers_for(run->call, &codes[code], count);
    run->numbers[AJD_LANES] = codes[code].lanes;
    if (task->status_size &&
        !ajd_reserve_zeros(run, AJD_STATUS, task->status_size * sizeof(uint32_t)))
        return false;
    return ajd_reserve_records(run, task, &job) && ajd_dispatch(run, code, &job, task->place) &&
           (!task->status_size || ajd_deliver(run, task));
}

// Makes room for the depths just reported, and says whether there were any.
static inline bool ajd_grow_streams(ajd_run *run, const ajd_task *task) {
    const uint32_t *status = (const uint32_t *)run->buffers[AJD_STATUS].data;
    bool grew = false;
    for (uint32_t i = 0; i < task->streams.count; i++) {
        uint64_t depth =
            run->kernel->streams[task->streams.first + i].guess ? status[AJD_STATUS_DEPTHS + i] : 0;
        if (depth)
            run->numbers[AJD_CAPACITIES + i] = depth + (depth < INT32_MAX / 2 ? depth / 8 : 0);
        grew = grew || depth;
    }
    return grew;
}

// Sets the trips and the capacities, and finds how many iterations there are.
static inline bool ajd_measure(ajd_run *run, const ajd_task *task, uint64_t *count) {
    for (uint32_t i = 0; i < task->streams.count; i++)
        run->numbers[AJD_CAPACITIES + i] = run->kernel->streams[task->streams.first + i].guess;
    ajd_job job;
    job.first = job.axes = 0;
    job.count = job.workers = 1;
    if (task->shape >= 0 && !ajd_dispatch(run, (uint32_t)task->shape, &job, task->place))
        return false;
    bool overflows = false;
    *count = 1;
    for (uint32_t axis = 0; axis < task->axes; axis++) {
        overflows |= __builtin_mul_overflow(*count, run->numbers[AJD_TRIPS + axis], count);
        if (!run->numbers[AJD_TRIPS + axis])
            return true;
    }
    return (!overflows && *count <= INT64_MAX) ||
           ajd_fail(run, AJ_CALL_FAULT, task->place, "this loop has more than 2^63 iterations");
}

static inline bool ajd_take_steps(ajd_run *run, ajd_rows steps);

static inline bool ajd_run_task(ajd_run *run, const ajd_task *task, ajd_rows before_retry) {
    uint64_t *numbers = run->numbers, count = 0;
    numbers[AJD_RANDOM] = ajd_hash(ajd_hash(run->seed, 0), task->origin);
    numbers[AJD_RANDOM + 1] = numbers[AJD_RANDOM] >> 32;
    if (!ajd_measure(run, task, &count))
        return false;
    uint64_t most = ajd_min(task->most_at_once, count);
    if (task->prints && !ajd_reserve(run, AJD_LOG, AJD_LOG_WORDS * sizeof(uint32_t), task->place))
        return false;
    for (uint32_t i = 0; i < task->streams.count; i++)
        if (run->kernel->streams[task->streams.first + i].guess &&
            !ajd_reserve(run, AJD_PENDING, most * sizeof(uint32_t), task->place))
            return false;
    for (numbers[AJD_BATCH] = 0; numbers[AJD_BATCH] < count; numbers[AJD_BATCH] += most) {
        uint64_t size = ajd_min(most, count - numbers[AJD_BATCH]);
        for (numbers[AJD_RETRY] = 0;; numbers[AJD_RETRY] = 1) {
            if (!ajd_run_batch(run, task, size))
                return false;
            if (!ajd_grow_streams(run, task))
                break;
            if (!ajd_take_steps(run, before_retry))
                return false;
        }
    }
    return true;
}

// ---- Passes

static inline bool ajd_take_steps(ajd_run *run, ajd_rows steps) {
    for (uint32_t i = steps.first; i < steps.first + steps.count; i++) {
        const ajd_step *step = &run->kernel->steps[i];
        if (step->action == AJD_RUN
                ? !ajd_run_task(run, &run->kernel->tasks[step->subject], step->before_retry)
                : !ajd_reserve_zeros(run, step->subject, step->size))
            return false;
        if (step->action == AJD_COPY)
            memcpy(run->buffers[step->subject].data, run->buffers[step->source].data, step->size);
    }
    return true;
}

// `numbers` and `buffers` are zero but for the arguments.
static inline aj_call_status ajd_run_pass(aj_call *call, const ajd_kernel *kernel, bool is_gradient,
                                          bool can_run, uint64_t *numbers, ajd_buffer *buffers,
                                          uint64_t seed) {
    aj_call defaults;
    if (!call)
        call = (aj_call *)memset(&defaults, 0, sizeof defaults);
    ajd_run run = {call, kernel, numbers, buffers, seed, AJ_CALL_OK};
    buffers[AJD_NUMBERS].data = (char *)numbers;
    if (!can_run)
        ajd_fail(&run, AJ_CALL_PROCESSOR, kernel->place,
                 "this object needs %s, which the processor lacks", kernel->instruction_set);
    else if (ajd_check_arrays(&run, is_gradient))
        ajd_take_steps(&run, kernel->passes[is_gradient]);
    for (uint32_t i = 0; i < kernel->buffer_count; i++)
        free(buffers[i].allocation);
    return run.status;
}
