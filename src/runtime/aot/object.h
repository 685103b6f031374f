// A kernel built for the CPU: an object file, and a C header that runs it.
//
// The object holds the tasks' code. The header has the functions that the user calls, tables that
// describe the script, and the driver (driver/), which the user's own compiler builds. So making
// one takes no C compiler, and the driver suits whatever C library the program has.
//
// The driver's names begin with `ajd_`. In a header they get a hash of its text in place of the
// `d`, so that the headers of different releases can meet in one file.

#pragma once

#include "codegen/llvm/simd.h"
#include "runtime/aot/script.h"

// The object's functions for one task, by their positions.
typedef struct TaskFunctions {
    int32_t shape; // or -1
    uint32_t code, narrow_code;
} TaskFunctions;

// Where a call keeps an array, and what it does with it.
typedef struct Seat {
    uint32_t buffer, extents; // among its buffers, and its numbers
    bool is_callers;          // an argument, or a derivative of one
    bool is_forward;          // the forward pass takes it
    bool is_written[2];       // by that pass, and by the gradient
} Seat;

typedef struct Object {
    Arena *arena;
    const Variant *variant;
    const Script *script;
    const InstructionSet *set;
    const char *name; // what the user's functions are called after
    bool has_gradient, checks;

    // Set by object.c.
    Bytes file;
    const char *symbol; // of the list of functions, which is all that the file exports
    VECTOR(SimdTask) functions;
    TaskFunctions *task_functions; // for each of the script's tasks
    Seat *seats;                   // for each of the script's buffers
    uint32_t numbers_array;        // what a shape's function stores to, among Kernel.arrays
    uint32_t first_scalar;         // where Kernel.scalars begin among a call's numbers
    uint32_t number_count, buffer_count;
} Object;

// Everything here unwinds.

// Fills in the rest of `object`.
void compile_for_object(Object *object);

// How many of an array's axes, which are its first, have their extents only at the call.
uint32_t open_axes(const Array *array);

// object_header.c
Text write_object_header(const Object *object);

// object_tables.c: the statements that define `kernel`. The driver's names begin with `prefix`.
void write_object_tables(Text *text, const Object *object, const char *prefix);
