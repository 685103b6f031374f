// The state that the parts of the CPU code generator share while they write one task.
//
// A uniform or affine value is held as the scalar of lane zero, and any other as a vector. Code
// runs under a mask of active lanes, and anything that could do harm runs only if some lane is
// active.

#pragma once

#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/plan.h"
#include "codegen/llvm/updates.h"

// A variable that all parts of a task can reach. It is absent if it has no lanes.
typedef struct Cell {
    Type type;
    uint32_t lanes;
    uint64_t offset;
} Cell;

// The LLVM values that stand for one of ours. Memory is a scalar pointer.
typedef struct Slot {
    Term scalar, vector;
    Text *gap;           // just after its definition, for what later uses turn out to need
    uint32_t part;       // that defines it
    Cell cell;           // where it is parked, once another part uses it
    uint64_t start;      // in scratch memory, of a private or a common array or of an add's table
    Variable next_entry; // of that table
} Slot;

// A register that gathers an atomic's operands for a whole block.
typedef struct Accumulator {
    Value atomic; // the first of those that share it
    Variable total;
    Cell cell; // in place of `total`, if the task has parts
} Accumulator;

typedef struct Simd {
    Writer writer;
    const InstructionSet *set;
    const Function *function;
    uint32_t lanes;
    TaskPlan plan;
    Slot *slots;
    Term mask;             // absent when every lane is active
    Term alone, streaming; // Block's flags
    uint64_t scratch_used; // by the private arrays now in scope
    VECTOR(Accumulator) accumulators;
    Map accumulator_index; // by array and offset
    uint32_t entries;      // in each table of deferred sums

    const char *name;     // of the task's own function
    VECTOR(Writer) parts; // they stay open until the task ends
    uint32_t part;        // the one being written, counting from one; or zero
    bool part_fits;       // it needs no parts of its own for its size
    uint32_t parts_begun, defined;
    uint64_t parking_size;
} Simd;

#define FULL_MASK ((Term){0})

// Scratch memory starts with a Lookout.
#define SCRATCH ((Term){POINTER, 1, "%scratch"})
enum { SCRATCH_ALIGNMENT = 64 };

// ---- Values and masks (lanes.c)

// `term` is lane zero's value if the shape is regular, and otherwise a vector.
void define_value(Simd *simd, Value value, Term term);

// For a value with a regular shape.
Term scalar_of(Simd *simd, Value value);
Term vector_of(Simd *simd, Value value);

// The active lanes in which `condition` holds.
Term narrowed(Simd *simd, Term condition);

// `value` in the active lanes, and `otherwise` in the rest.
Term where_active(Simd *simd, Term value, Term otherwise);

Term mask_vector(Simd *simd, Term mask);
Term reduce_mask(Writer *writer, const char *op, Term mask); // by "and" or "or"
Term any_lane(Simd *simd, Term mask);
Term every_lane(Simd *simd, Term mask);

// A u32 with a bit for each lane of a mask, or for each active lane.
Term mask_bits(Writer *writer, Term mask);
Term active_bits(Simd *simd);

// Takes so many bytes of scratch memory until the region ends, and returns where they start.
uint64_t take_scratch(Simd *simd, uint64_t size);

// ---- Instructions and control flow (body.c)

// Defines the constants, and writes whatever is invariant. Other leaves must be defined already.
void write_invariants(Simd *simd);

void write_instruction(Simd *simd, Value value);

// Leaves out what is invariant, which must have been written already.
void write_region(Simd *simd, const Region *region);

// ---- What control flow yields and carries (homes.c)

typedef struct Home {
    uint32_t lanes;
    Variable variable; // unless it has a cell
    Cell cell;
} Home;

// `among` is how many values the control op has.
Home home_for(Simd *simd, Value value, uint32_t among);
Home *homes_for(Simd *simd, const Value *values, uint32_t count);

typedef struct Move {
    Home home;
    Value value;    // or NO_VALUE for zero
    bool is_masked; // it leaves the lanes outside the mask as they are
} Move;

typedef VECTOR(Move) Moves;

// `mask` may differ from the present one only in lanes that will not be active again.
void write_moves(Simd *simd, Moves moves, Term mask);

// The moves are masked unless `mask` is absent. NULL gives zeros.
void put_all(Simd *simd, const Home *homes, const Value *values, uint32_t count, Term mask);

// A parked value is not read until it is used. So before a loop's homes are written, the arguments
// that it yields must be held.
void define_all(Simd *simd, const Value *values, const Home *homes, uint32_t count);
void hold_yielded_arguments(Simd *simd, const Region *body);

// ---- The parts of a large task (parts.c)

#define PARKING ((Term){POINTER, 1, "%parking"})

// Writes each in order, in parts if the plan says so.
void write_instructions(Simd *simd, Values values);

// `start` is a gap before all else in the task's own function.
void finish_parts(Simd *simd, Text *start);

// Comes before each value is defined, or put in a variable.
void pace_definitions(Simd *simd);

// Calls a new part, of about `size` values, whose body `write` gives.
void write_part(Simd *simd, uint32_t size, void (*write)(Simd *simd, void *data), void *data);

Cell reserve_cell(Simd *simd, Term like);
Variable open_cell(Simd *simd, Cell cell);

// For a value that is in its cell already, and so belongs to no part.
void define_parked(Simd *simd, Value value, Cell cell);
#define NO_PART UINT32_MAX

// Where a value that another part defines is kept: its scalar if it has one, and otherwise its
// vector.
Cell park(Simd *simd, Slot *slot);
Term unpark(Simd *simd, Slot *slot);

// ---- Looking out for an interruption (lookout.c). Work is as base/watch.h counts it.

// Of one run of a region, less what its loops pay for themselves.
uint64_t region_work(const Function *function, const Region *region);

// Of one iteration of a loop, or zero if the loop is too short to watch.
uint64_t watched_work(const Simd *simd, Value loop);

// How many iterations from `counter` on. `trips` is absent unless all lanes share a bound.
Term length_of_stretch(Simd *simd, Term counter, Term trips, uint64_t work);
Term price_of(Simd *simd, Term iterations, uint64_t work);

// Pays, and opens an `if` in which the credit had run out and the Lookout has been called.
Label begin_overdraft(Simd *simd, Term price);

// ---- Calls (routine.c)

// Calls the routine for an elementary op, and adds it to the module if need be.
Term call_routine(Simd *simd, const Instruction *call, const Term *operands);

// ---- Loads and stores (access.c)

void write_local(Simd *simd, Value local);
void write_common(Simd *simd, Value common);
void write_prefetch(Simd *simd, Value hint);

// `kind` is "load" or "gather". A lane outside the mask gets zero.
Term masked_load(Writer *writer, const char *kind, Type type, Term address, Term mask);

// Both take the memory and the offset from `access`, which may be an atomic. What is loaded is a
// scalar for REACH_SCALAR; what is stored may be a scalar only then.
Term load_lanes(Simd *simd, Value access);
void store_lanes(Simd *simd, Value access, Term value);

// ---- Bundles (bundles.c)

void write_bundle(Simd *simd, const Bundle *bundle);

// The sum of each member's lanes, side by side.
Term sum_lanes(Writer *writer, const Term *members, uint32_t count);

// ---- Strips (strips.c)

// Before a loop's first iteration, and after its last.
void reserve_strips(Simd *simd, const Region *body);
void drain_strips(Simd *simd, const Region *body);

void write_strip_access(Simd *simd, Value access);

// ---- Deferred sums (deferred.c)

// Before a block's first iteration, and after its last.
// `held` and `holds` are the Block's.
void start_deferred_sums(Simd *simd, Term held);
void finish_deferred_sums(Simd *simd, Term holds);

// `add` is alone or the first of its bundle. Inactive lanes must hold what adds nothing.
void defer_sums(Simd *simd, Value add, const Term *vectors);

// ---- Atomics (atomic.c)

// The argument for LEDGER.
Term ledger_of(Simd *simd, Value atomic);

void write_atomic(Simd *simd, Value atomic);

// Before a block's first iteration, and after its last.
void start_accumulators(Simd *simd);
void flush_accumulators(Simd *simd);
