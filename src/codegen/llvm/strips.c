// Moves strips. Where each lane walks along a row of its own, an iteration's elements are far apart
// but a lane's are together. So the loop works on a transposed copy of each lane's next few.
//
// Once in LENGTH iterations, the first access to a strip drains what was written, notes where the
// lanes are and how far they will go, and fills it again. Both are calls, which move four elements
// of a lane at a time, and touch no element that the loop itself would not.

#include "codegen/llvm/lanes.h"
#include "codegen/llvm/quads.h"

// Rows a multiple of 4 KiB apart share one set of the cache, which may have only eight ways.
enum { LENGTH = 64, LANES_AT_ONCE = 8 };

// Where a strip has each lane's count, its first offset, and a vector for each iteration.
enum {
    COUNTS = 0,
    OFFSETS = COUNTS + MAX_LANES * sizeof(int32_t),
    VECTORS = OFFSETS + MAX_LANES * sizeof(int64_t),
};

#define STRIP ((Term){POINTER, 1, "%strip"})

static Term vector_address(Writer *writer, Type type, uint32_t lanes, Term vectors, Term position) {
    return element_address(writer, type, vectors, apply_number(writer, OP_MUL, position, lanes));
}

// ---- The functions that fill and drain

typedef struct Mover {
    Update update; // its op is OP_LOAD to fill, and its value is like a vector
    int step;
    uint32_t lanes; // of the whole strip; all else is of those being moved
    Term offsets, counts, count_address, vectors;
    Term rows[MAX_LANES]; // the address of each lane's first quad
    Variable position;    // of the next vector
} Mover;

typedef void Round(Writer *writer, const Mover *mover, Term position);

static void repeat_below(Writer *writer, const Mover *mover, Term end, uint32_t by, Round *round) {
    Label skip =
        begin_if(writer, apply(writer, OP_LT, read_variable(writer, mover->position), end));
    Label top = begin_do(writer);
    Term position = read_variable(writer, mover->position);
    round(writer, mover, position);
    position = apply_number(writer, OP_ADD, position, by);
    set_variable(writer, mover->position, position);
    end_do_while(writer, top, apply(writer, OP_LT, position, end));
    end_if(writer, skip);
}

static Term distance_to(Writer *writer, const Mover *mover, Term position) {
    return apply_number(writer, OP_MUL, position, (uint64_t)(int64_t)mover->step);
}

static Term quad_address(Writer *writer, const Mover *mover, Term position, uint32_t lane) {
    return element_address(writer, mover->update.value.type, mover->rows[lane],
                           distance_to(writer, mover, position));
}

// Members are in the order of memory.
static Term member_address(Writer *writer, const Mover *mover, Term position, uint32_t member) {
    position = apply_number(writer, OP_ADD, position, mover->step > 0 ? member : QUAD - 1 - member);
    return vector_address(writer, mover->update.value.type, mover->lanes, mover->vectors, position);
}

static void put_quads(Writer *writer, const Mover *mover, Term position, const Term *quads) {
    Term members[QUAD];
    quads_to_members(writer, quads, mover->counts.lanes, members);
    for (uint32_t i = 0; i < QUAD; i++)
        store_to(writer, member_address(writer, mover, position, i), members[i]);
}

static void fill_quads(Writer *writer, const Mover *mover, Term position) {
    Term quads[MAX_LANES];
    for (uint32_t lane = 0; lane < mover->counts.lanes; lane++)
        quads[lane] = load_from(writer, mover->update.value.type, QUAD,
                                quad_address(writer, mover, position, lane));
    put_quads(writer, mover, position, quads);
}

static void fill_ragged_quads(Writer *writer, const Mover *mover, Term position) {
    Term first = apply_number(writer, OP_ADD, position, mover->step > 0 ? 0 : QUAD - 1);
    Term positions = apply(writer, OP_ADD, splat(writer, convert(writer, AJ_I32, first), QUAD),
                           steps(writer, AJ_I32, QUAD, mover->step));
    Term quads[MAX_LANES];
    for (uint32_t lane = 0; lane < mover->counts.lanes; lane++) {
        Term count =
            load_from(writer, AJ_I32, 1, advanced(writer, AJ_I32, mover->count_address, lane));
        quads[lane] = masked_load(writer, "load", mover->update.value.type,
                                  quad_address(writer, mover, position, lane),
                                  apply(writer, OP_LT, positions, splat(writer, count, QUAD)));
    }
    put_quads(writer, mover, position, quads);
}

static void take_members(Writer *writer, const Mover *mover, Term position, Term *members) {
    Term like = mover->update.value;
    for (uint32_t i = 0; i < QUAD; i++)
        members[i] =
            load_from(writer, like.type, like.lanes, member_address(writer, mover, position, i));
}

// Every lane is active, and needs no atomic.
static void drain_quads_plainly(Writer *writer, const Mover *mover, Term position) {
    Term members[QUAD], quads[MAX_LANES];
    take_members(writer, mover, position, members);
    members_to_quads(writer, members, QUAD, quads);
    for (uint32_t lane = 0; lane < mover->counts.lanes; lane++) {
        Term address = quad_address(writer, mover, position, lane), quad = quads[lane];
        if (mover->update.op == OP_ATOMIC_ADD)
            quad = apply(writer, OP_ADD, load_from(writer, quad.type, QUAD, address), quad);
        store_to(writer, address, quad);
    }
}

// So many elements of each lane that goes as far as `position`.
static void drain_lanes(Writer *writer, const Mover *mover, Term position, Term values,
                        uint32_t count) {
    uint32_t lanes = mover->counts.lanes;
    Term lowest = apply_number(writer, OP_ADD, position, mover->step > 0 ? 0 : count - 1);
    Term distance = convert(writer, mover->offsets.type, distance_to(writer, mover, lowest));
    Term goes_on = apply(writer, OP_LT, splat(writer, convert(writer, AJ_I32, position), lanes),
                         mover->counts);
    Update update = mover->update;
    update.value.lanes = count;
    write_lane_updates(writer, update,
                       apply(writer, OP_ADD, mover->offsets, splat(writer, distance, lanes)),
                       values, mask_bits(writer, goes_on));
}

static void drain_quads(Writer *writer, const Mover *mover, Term position) {
    Term members[QUAD];
    take_members(writer, mover, position, members);
    drain_lanes(writer, mover, position, lay_out_lanes(writer, members, QUAD), QUAD);
}

static void drain_elements(Writer *writer, const Mover *mover, Term position) {
    drain_lanes(
        writer, mover, position,
        vector_address(writer, mover->update.value.type, mover->lanes, mover->vectors, position),
        1);
}

// An inactive lane has a count of zero, and loads what the first active one does.
static void move_lanes(Writer *writer, Mover *mover, Term active) {
    Term like = mover->update.value;
    mover->position = variable_from(writer, constant(writer, AJ_I64, 1, 0));
    Term offsets = or_first_active(writer, mover->offsets, active, mask_bits(writer, active));
    Term lowest = advanced(writer, like.type, BASE, mover->step > 0 ? 0 : (uint64_t)(1 - QUAD));
    for (uint32_t lane = 0; lane < like.lanes; lane++)
        mover->rows[lane] =
            element_address(writer, like.type, lowest, lane_of(writer, offsets, lane));

    Term counts =
        choose(writer, active, mover->counts, constant_like(writer, mover->counts, LENGTH));
    Term shortest = convert(writer, AJ_I64, reduce_lanes(writer, OP_MIN, counts));
    Term whole = apply_number(writer, OP_AND, shortest, (uint64_t)-QUAD);
    Term longest = convert(writer, AJ_I64, reduce_lanes(writer, OP_MAX, mover->counts));
    if (mover->update.op == OP_LOAD) {
        repeat_below(writer, mover, whole, QUAD, fill_quads);
        repeat_below(writer, mover, longest, QUAD, fill_ragged_quads);
    } else {
        Term is_plain = reduce_mask(writer, "and", active);
        if (mover->update.op == OP_ATOMIC_ADD)
            is_plain = apply(writer, OP_AND, is_plain, ALONE);
        repeat_below(writer, mover,
                     choose(writer, is_plain, whole, constant_like(writer, whole, 0)), QUAD,
                     drain_quads_plainly);
        repeat_below(writer, mover, whole, QUAD, drain_quads);
        repeat_below(writer, mover, longest, 1, drain_elements);
    }
}

static Term lane_address(Writer *writer, uint64_t part, Type type, Term lane) {
    return element_address(writer, type, byte_address(writer, STRIP, part), lane);
}

static void define_mover(LlvmText *module, const char *name, Mover *mover) {
    Writer function = begin_function(module, "internal void @$s($v, $v, $v, $v)", name, BASE, STRIP,
                                     ALONE, LEDGER);
    Writer *writer = &function;
    uint32_t lanes = mover->update.value.lanes = MIN(mover->lanes, LANES_AT_ONCE);
    Variable next = variable_from(writer, constant(writer, AJ_I64, 1, 0));
    Label top = begin_do(writer);
    Term first = read_variable(writer, next);
    mover->count_address = lane_address(writer, COUNTS, AJ_I32, first);
    mover->counts = load_from(writer, AJ_I32, lanes, mover->count_address);
    mover->offsets = load_from(writer, mover->offsets.type, lanes,
                               lane_address(writer, OFFSETS, mover->offsets.type, first));
    mover->vectors = lane_address(writer, VECTORS, mover->update.value.type, first);
    Term active = apply_number(writer, OP_NE, mover->counts, 0);
    Label idle = begin_if(writer, reduce_mask(writer, "or", active));
    move_lanes(writer, mover, active);
    end_if(writer, idle);
    first = apply_number(writer, OP_ADD, first, lanes);
    set_variable(writer, next, first);
    end_do_while(writer, top, apply_number(writer, OP_LT, first, mover->lanes));
    emit(writer, "ret void");
    end_function(writer);
}

// ---- In the loop

static Term like_of(const Simd *simd, const Strip *strip) {
    return (Term){ir_type(simd->function, ir_operand(simd->function, strip->first, 0)), simd->lanes,
                  NULL};
}

static void call_mover(Simd *simd, const Strip *strip, Op op) {
    Writer *writer = &simd->writer;
    Access access = ir_access(simd->function, strip->first);
    Mover mover = {
        {op, like_of(simd, strip), .has_ledger = simd->plan.accesses[strip->first].ledger},
        strip->step,
        simd->lanes,
        .offsets.type = ir_type(simd->function, access.indices.items[0])};
    const char *name =
        arena_format(writer->arena, "strip.%s.%s.%s.%d%d", op_table[op].name,
                     mangled(writer, mover.update.value), type_name(mover.offsets.type),
                     strip->step > 0, mover.update.has_ledger);
    if (claim_function(writer->module, name))
        define_mover(writer->module, name, &mover);
    emit(writer, "call void @$s($v, $v, $v, $v)", name, scalar_of(simd, access.memory),
         byte_address(writer, SCRATCH, strip->start), simd->alone, ledger_of(simd, strip->first));
}

static void drain(Simd *simd, const Strip *strip) {
    bool adds = ir_op(simd->function, strip->first) == OP_ATOMIC_ADD;
    call_mover(simd, strip, adds ? OP_ATOMIC_ADD : OP_STORE);
}

// The iterations that each active lane has left in this strip.
static Term count_iterations(Simd *simd, Value loop, Term counter) {
    Writer *writer = &simd->writer;
    Value trips = ir_operand(simd->function, loop, LOOP_TRIPS);
    bool is_shared = simd->plan.shapes[trips].variation == UNIFORM;
    Term left = is_shared ? apply(writer, OP_SUB, as_bits(writer, scalar_of(simd, trips)), counter)
                          : apply(writer, OP_SUB, as_bits(writer, vector_of(simd, trips)),
                                  splat(writer, counter, simd->lanes));
    Term counts = convert(writer, AJ_I32, apply_number(writer, OP_MIN, left, LENGTH));
    counts = is_shared ? splat(writer, counts, simd->lanes) : counts;
    return where_active(simd, counts, constant_like(writer, counts, 0));
}

static void turn_over(Simd *simd, const Strip *strip, Value loop, Term counter) {
    Writer *writer = &simd->writer;
    if (strip->is_drained) {
        Label is_first = begin_if(writer, apply_number(writer, OP_NE, counter, 0));
        drain(simd, strip);
        end_if(writer, is_first);
    }
    store_to(writer, byte_address(writer, SCRATCH, strip->start + COUNTS),
             count_iterations(simd, loop, counter));
    store_to(writer, byte_address(writer, SCRATCH, strip->start + OFFSETS),
             vector_of(simd, ir_operand(simd->function, strip->first, 1)));
    if (strip->is_filled)
        call_mover(simd, strip, OP_LOAD);
}

void write_strip_access(Simd *simd, Value access) {
    Writer *writer = &simd->writer;
    const Strip *strip = simd->plan.accesses[access].strip;
    const Region *body = ir_at(simd->function, access)->region;
    Term counter = as_bits(writer, scalar_of(simd, body->arguments.items[0]));
    Term position = convert(writer, AJ_U64, apply_number(writer, OP_AND, counter, LENGTH - 1));
    if (strip->first == access) {
        Label within = begin_unlikely(writer, apply_number(writer, OP_EQ, position, 0));
        turn_over(simd, strip, body->owner, counter);
        end_if(writer, within);
    }
    Term like = like_of(simd, strip);
    Term address = vector_address(writer, like.type, like.lanes,
                                  byte_address(writer, SCRATCH, strip->start + VECTORS), position);
    if (ir_op(simd->function, access) == OP_LOAD)
        define_value(simd, access, load_from(writer, like.type, like.lanes, address));
    else
        store_to(writer, address, vector_of(simd, ir_access(simd->function, access).value));
}

static Strip *strip_begun_by(const Simd *simd, Value value) {
    Strip *strip = simd->plan.accesses[value].strip;
    return strip && strip->first == value ? strip : NULL;
}

void reserve_strips(Simd *simd, const Region *body) {
    for (uint32_t i = 0; i < body->body.count; i++) {
        Strip *strip = strip_begun_by(simd, body->body.items[i]);
        if (!strip)
            continue;
        uint64_t vector = (uint64_t)simd->lanes * type_size(like_of(simd, strip).type);
        strip->start = take_scratch(simd, VECTORS + LENGTH * vector);
    }
}

void drain_strips(Simd *simd, const Region *body) {
    for (uint32_t i = 0; i < body->body.count; i++) {
        const Strip *strip = strip_begun_by(simd, body->body.items[i]);
        if (strip && strip->is_drained)
            drain(simd, strip);
    }
}
