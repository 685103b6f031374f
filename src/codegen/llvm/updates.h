// The functions through which atomics reach their cells: plainly for a worker that runs alone, in
// its ledger if it has one, and otherwise atomically.
//
// A module defines each once for an op and a type: a scatter-add may have hundreds of atomics, and
// each then compiles as one call.

#pragma once

#include "codegen/llvm/writer.h"
#include "ir/op.h"

// Parameters of these functions.
#define BASE ((Term){POINTER, 1, "%base"})
#define ACTIVE ((Term){AJ_U32, 1, "%active"})
#define ALONE ((Term){AJ_U1, 1, "%alone"})
#define LEDGER ((Term){POINTER, 1, "%ledger"})

#define NO_ADDRESS ((Term){POINTER, 1, "null"})

// An atomic's op and operands, as scalars or as vectors.
typedef struct Update {
    Op op;
    Term value;
    Term expected; // for compare-and-swap
    bool has_ledger;
    Term pages, first_page, page_count; // of that, once they are loaded
} Update;

// What a cell holds afterwards.
Term updated(Writer *writer, Update update, Term old);

// Each returns the name of a function, which it defines if need be. The first combines the lanes
// into one cell, and takes that, the values, ALONE and LEDGER. The second goes lane by lane: from
// BASE, the offsets, the values, those expected, ACTIVE, ALONE and LEDGER, it gives the old values.
const char *need_reducer(LlvmText *module, Update update);
const char *need_lane_loop(LlvmText *module, Update update, Type offset);

// Adds each lane of `sums` to a cell, from `first` on. The ledger may be absent.
void add_to_cells(Writer *writer, Term first, Term sums, Term alone, Term ledger);

// In such a function, whether `wanted` holds and the worker may add to `size` bytes from `address`
// with no atomic. If so, `address` becomes where it does that.
Term find_own_run(Writer *writer, Term wanted, bool has_ledger, Term *address, uint32_t size);

// In such a function, stores or adds a term like `update.value` for each lane that has a bit in
// `active`, of which there is one at least. They lie at `values`: scalars side by side, and vectors
// LONGEST_BUNDLE elements apart.
void write_lane_updates(Writer *writer, Update update, Term offsets, Term values, Term active);
