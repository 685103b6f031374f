// The tables that describe a built kernel, and the state of one call.

#pragma once

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "call.h"

// ---- How a task's code is called

enum { AJD_MOST_AXES = 12, AJD_MOST_LANES = 16, AJD_ALIGNMENT = 64 };
enum { AJD_PAGE_BITS = 10, AJD_OVERHANG = 64, AJD_MOST_LEDGERS = 64 };
enum { AJD_STATUS_FAULT, AJD_STATUS_LOGGED, AJD_STATUS_DEPTHS };
enum { AJD_LOG_WORDS = 1 << 22, AJD_CREDIT = 1 << 20 };

typedef struct ajd_axis {
    uint64_t trips, step, counters[AJD_MOST_LANES];
} ajd_axis;

typedef struct ajd_block {
    uint64_t count, worker, alone, streaming, held, holds;
    ajd_axis axes[AJD_MOST_AXES];
} ajd_block;

typedef struct ajd_ledger {
    char **pages;
    uint64_t first, count;
    char *(*open)(struct ajd_ledger *ledger, uint64_t page);
    struct ajd_book *book;
    uint32_t sum;
} ajd_ledger;

typedef struct ajd_lookout {
    uint64_t spare;
    int64_t credit;
    void (*look)(struct ajd_lookout *lookout);
    void *data;
    ajd_ledger *const *ledgers;
} ajd_lookout;

typedef void ajd_function(const uint64_t *inputs, char *const *buffers, const ajd_block *block,
                          void *scratch);

// ---- Tables

// A call has a list of numbers and one of buffers. Each begins with the driver's own.
enum {
    AJD_TRIPS, // for each axis
    AJD_LANES = AJD_MOST_AXES,
    AJD_BATCH,
    AJD_RETRY,
    AJD_RANDOM,                     // in two halves
    AJD_CAPACITIES = AJD_RANDOM + 2 // for each stream; the kernel's own numbers follow
};
enum {
    AJD_NUMBERS, // that list itself
    AJD_STATUS,
    AJD_LOG,
    AJD_SAVED,
    AJD_PENDING,
    AJD_WORKERS,
    AJD_TEXT,
    AJD_WARNED,
    AJD_ARRAYS // the caller's; the kernel's own follow
};

// Rows of another table.
typedef struct ajd_rows {
    uint32_t first, count;
} ajd_rows;

typedef struct ajd_array {
    const char *name;
    ajd_rows extents; // among the numbers; it is made of that many cells
    uint64_t cell_size, most_cells;
    uint32_t alignment;
    bool is_written, is_forward; // by either pass; and whether the forward pass takes it
} ajd_array;

typedef uint32_t ajd_input; // among the numbers

enum { AJD_NO_SUM, AJD_SUM_F32, AJD_SUM_F64, AJD_SUM_32, AJD_SUM_64 };

typedef struct ajd_operand {
    uint32_t buffer, sum;
} ajd_operand;

// For the object's function with the same position.
typedef struct ajd_code {
    ajd_rows inputs, operands;
    uint32_t lanes;
    uint64_t scratch_size;
    uint64_t work;          // instructions for a vector, or zero if it has loops
    uint32_t streamed_size; // bytes in each iteration that may go around the cache
    bool is_flat;           // a vector runs on from one row into the next
    bool defers;            // a block may leave its sums to a later one, which may be empty
} ajd_code;

typedef struct ajd_stream {
    const char *place;
    uint32_t words;
    uint32_t guess; // at its depth, if that is measured; otherwise zero
} ajd_stream;

typedef struct ajd_task {
    const char *place;
    int32_t shape;              // the code that sets its trips and known capacities, or -1
    uint32_t code, narrow_code; // the second is for a last axis of at most half the lanes
    uint32_t axes, origin;
    uint64_t most_at_once;
    ajd_rows streams;
    uint32_t status_warnings, status_values, status_size;
    bool prints;
} ajd_task;

enum { AJD_ZERO, AJD_COPY, AJD_RUN };

typedef struct ajd_step {
    uint32_t action, subject, source;
    uint64_t size;
    ajd_rows before_retry;
} ajd_step;

// Text, and then a value in one of Python's formats unless `kind` is zero.
typedef struct ajd_piece {
    const char *text;
    char kind; // 'i', 'u', 'f', or 'b' for a bf16
    uint32_t size;
    char fill, align, sign, grouping, type;
    bool is_alternate;
    int width, precision;
} ajd_piece;

typedef struct ajd_message {
    const char *place;
    ajd_rows pieces;
} ajd_message;

typedef struct ajd_kernel {
    const char *place, *instruction_set;
    ajd_function *const *functions;
    uint32_t array_count, buffer_count, message_count;
    ajd_rows passes[2];
    const ajd_array *arrays;
    const ajd_input *inputs;
    const ajd_operand *operands;
    const ajd_code *codes;
    const ajd_stream *streams;
    const ajd_task *tasks;
    const ajd_step *steps;
    const ajd_piece *pieces;
    const ajd_message *messages;
} ajd_kernel;

// ---- A call

typedef struct ajd_buffer {
    char *data;
    uint64_t size;
    void *allocation;
} ajd_buffer;

typedef struct ajd_run {
    aj_call *call;
    const ajd_kernel *kernel;
    uint64_t *numbers;
    ajd_buffer *buffers;
    uint64_t seed;
    aj_call_status status;
} ajd_run;

static inline uint64_t ajd_min(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t ajd_divide_up(uint64_t a, uint64_t b) { return a / b + (a % b != 0); }
static inline uint64_t ajd_align(uint64_t size) { return size + -size % AJD_ALIGNMENT; }

// Returns false, as does everything that fails.
__attribute__((__format__(__printf__, 4, 5))) static inline bool
ajd_fail(ajd_run *run, aj_call_status status, const char *place, const char *format, ...) {
    char *error = run->call->error;
    int length = snprintf(error, sizeof run->call->error, "%.256serror: ", place);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error + length, sizeof run->call->error - (size_t)length, format, arguments);
    va_end(arguments);
    run->status = status;
    return false;
}

// Makes one of the call's own buffers at least this large, which may lose its contents.
static inline bool ajd_try_reserve(ajd_buffer *buffer, uint64_t size) {
    if (buffer->data && size <= buffer->size)
        return true;
    free(buffer->allocation);
    char *memory = (char *)(size < INT64_MAX / 2 ? malloc(size + AJD_ALIGNMENT) : NULL);
    buffer->allocation = memory;
    buffer->data = memory ? memory + -(uintptr_t)memory % AJD_ALIGNMENT : NULL;
    buffer->size = size;
    return memory != NULL;
}

static inline bool ajd_reserve(ajd_run *run, uint32_t buffer, uint64_t size, const char *place) {
    return ajd_try_reserve(&run->buffers[buffer], size) ||
           ajd_fail(run, AJ_CALL_MEMORY, place, "out of memory for %llu bytes",
                    (unsigned long long)size);
}

static inline bool ajd_reserve_zeros(ajd_run *run, uint32_t buffer, uint64_t size) {
    if (!ajd_reserve(run, buffer, size, run->kernel->place))
        return false;
    memset(run->buffers[buffer].data, 0, size);
    return true;
}
