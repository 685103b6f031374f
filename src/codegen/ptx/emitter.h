// One function on its way to becoming PTX, and the files that share the work.
//
// A u1 lives in a predicate, and any other value in an untyped register of 32 or 64 bits. A narrow
// integer is always kept extended by its signedness.

#pragma once

#include "codegen/packs.h"
#include "codegen/pen.h"
#include "codegen/ptx/ptx.h"

// A register or a literal, as PTX spells it.
typedef const char *Operand;

// A thread's place in a ring, in registers.
typedef struct RingState {
    Value memory;
    Operand next, parity, oldest;
    Operand taken; // the address of the mbarriers of the producer's latest slot
} RingState;

// For a task that cooperates.
typedef struct Block {
    Operand thread, warp, leads_warp;
    bool has_warpgroups;
    uint32_t registers; // that each thread must start with, or zero
    VECTOR(RingState) rings;
} Block;

typedef struct Emitter {
    Arena *arena;
    Notes *notes;
    const Function *function;
    const Location *location;
    Text declarations, code;
    uint32_t registers[3]; // predicates, words and double words
    uint32_t labels;
    uint64_t local_bytes;
    Operand *names; // for each value; an array's or a local's holds its address

    // The rest is for a task, and not for a routine.
    const Task *task;
    PtxEntry *entry;
    const uint32_t *uses;
    Survey survey;
    Operand arguments; // the address of the entry's words
    Combining combining;
    Operand totals[MOST_TOTALS];
    Operand active;                   // the lanes that last asked whether their warp is whole
    Packs *packs;                     // or NULL
    Operand (*moved)[LONGEST_VECTOR]; // for each member and iteration, what it loads or stores
    uint32_t copy; // one more than the iteration of a pack being written, or zero
    uint32_t capability;
    Block block;
    const bool *needed; // for each value, while a producer is being written; else NULL
} Emitter;

// ---- code.c: registers, instructions and labels

PRINTF(2) void ptx_emit(Emitter *emitter, const char *format, ...);

// Emits an instruction that writes a new register, which takes the place of the `$` in `format`.
PRINTF(3) Operand ptx_result(Emitter *emitter, Type type, const char *format, ...);

Operand ptx_register(Emitter *emitter, Type type);
Operand ptx_constant(Emitter *emitter, Type type, Bits bits);
Operand ptx_number(Emitter *emitter, int64_t number);
void ptx_move(Emitter *emitter, Type type, Operand target, Operand source);
Operand ptx_copy(Emitter *emitter, Type type, Operand source);

// The suffix for arithmetic on a type's register, for its plain bits, and for memory.
const char *ptx_type(Type type);
const char *ptx_bits(Type type);
const char *ptx_stored(Type type);

Operand ptx_label(Emitter *emitter);
void ptx_place(Emitter *emitter, Operand label);

// Branches to a new label, which the caller places, if a predicate is false.
Operand ptx_unless(Emitter *emitter, Operand condition);

// ---- arithmetic.c

// Any pure op but a conversion. `type` is that of the last operand.
Operand ptx_apply(Emitter *emitter, Op op, Type type, const Operand *operands);
Operand ptx_binary(Emitter *emitter, Op op, Type type, Operand a, Operand b);
Operand ptx_divide_tamely(Emitter *emitter, Operand dividend, Operand divisor);
Operand ptx_select(Emitter *emitter, Type type, Operand condition, Operand a, Operand b);
Operand ptx_cast(Emitter *emitter, Type to, Type from, Operand value);
Operand ptx_bitcast(Emitter *emitter, Type to, Type from, Operand value);

// ---- regions.c

void ptx_write_region(Emitter *emitter, const Region *region);

// The first forgets the name of each instruction. The second writes a value that has none, with
// what it needs.
void ptx_forget(Emitter *emitter);
Operand ptx_recompute(Emitter *emitter, Value value);

// ---- arguments.c

void ptx_list_maps(PtxEntry *entry, Arena *lasting);

// Lays out the entry's words, and names the leaves that they hold.
void ptx_read_arguments(Emitter *emitter);
Operand ptx_read_word(Emitter *emitter, Type type, uint32_t word);

Operand ptx_read_turn(Emitter *emitter); // zero, or going backward, minus the size of a warp
Operand ptx_read_period(Emitter *emitter, uint32_t axis);
Operand ptx_find_map(Emitter *emitter, Value map);

// Names the counters, the worker and the lane of the iteration that is `steps` into the dispatch.
void ptx_find_iteration(Emitter *emitter, Operand steps);

// ---- memory.c

typedef struct Address {
    Operand base;
    int64_t displacement; // in bytes
} Address;

Address ptx_address(Emitter *emitter, Access access);
Address ptx_element(Emitter *emitter, Value memory, Type offset_type, Operand offset);
Operand ptx_spell(Emitter *emitter, Address address);

// Why a load may not use the read-only path, or NULL.
const char *ptx_decline_read_only(const Emitter *emitter, Value memory);
const char *ptx_space(const Emitter *emitter, Value memory);
const char *ptx_load_space(const Emitter *emitter, Value memory);

Operand ptx_local(Emitter *emitter, Type type, uint32_t count);
Operand ptx_load(Emitter *emitter, Access access);
void ptx_store(Emitter *emitter, Access access, Operand value);
void ptx_store_at(Emitter *emitter, Value memory, Address address, Operand value);

// ---- atomics.c

bool ptx_has_atomic(Op op, Type type);

// Applies an atomic of the function, with another operand. Returns the old value if that is used.
Operand ptx_atomic(Emitter *emitter, Value atomic, Operand operand);
Operand ptx_atomic_at(Emitter *emitter, Value atomic, Address address, Operand operand);

// ---- warps.c

#define PTX_WHOLE_WARP "0xffffffff"

// `mode` is "idx" or "bfly".
Operand ptx_shuffle(Emitter *emitter, const char *mode, Type type, Operand value, Operand lane,
                    Operand mask);
Operand ptx_any_lane(Emitter *emitter, Operand condition, Operand active);
Operand ptx_lowest_lane(Emitter *emitter, Operand lanes);

void ptx_plan_writes(Emitter *emitter);
void ptx_start_accumulators(Emitter *emitter);
void ptx_flush_accumulators(Emitter *emitter);

// As Strokes.meet, with a register for each sum.
Operand ptx_meet(Emitter *emitter, Values adds, const Operand *sums);

// Deals with a write and returns true, if the plan combines it with others.
bool ptx_combine(Emitter *emitter, Value write);

// ---- pen.c

Pen ptx_pen(Emitter *emitter);

// ---- blocks.c, rings.c and tensor.c

void ptx_write_block(Emitter *emitter);
void ptx_barrier(Emitter *emitter);

void ptx_start_rings(Emitter *emitter);
const bool *ptx_producer_needs(const Emitter *emitter);
Operand ptx_use_ring(Emitter *emitter, const Instruction *instruction);

// Any op of ir/nvidia.h.
Operand ptx_native(Emitter *emitter, Value value);
void ptx_await(Emitter *emitter, AsyncQueue queue, Operand count);

// The memory and offset at this position among the operands; and the map there, with its corner.
Operand ptx_whole_address(Emitter *emitter, const Instruction *instruction, uint32_t position);
Operand ptx_box(Emitter *emitter, const Instruction *instruction, uint32_t map);

// ---- packs.c

const char *ptx_plan_packs(Emitter *emitter); // returns why there are none, or NULL

// Writes the iterations of a pack, whose first has its counters named.
void ptx_write_pack(Emitter *emitter);

// Deals with an access and returns true, if the pack being written makes it.
bool ptx_access_in_pack(Emitter *emitter, Value value);
