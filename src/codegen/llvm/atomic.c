// Atomics for a vector of iterations. plan.h lists the paths.

#include <stddef.h>

#include "codegen/llvm/lanes.h"

Term ledger_of(Simd *simd, Value atomic) {
    Writer *writer = &simd->writer;
    uint32_t ledger = simd->plan.accesses[atomic].ledger;
    if (!ledger)
        return NO_ADDRESS;
    Term ledgers =
        load_from(writer, POINTER, 1, byte_address(writer, SCRATCH, offsetof(Lookout, ledgers)));
    return load_from(
        writer, POINTER, 1,
        element_address(writer, AJ_U64, ledgers, constant(writer, AJ_I64, 1, ledger - 1)));
}

// ---- Across the lanes

static void reduce_into_cell(Simd *simd, Value atomic, Term values) {
    Writer *writer = &simd->writer;
    Op op = ir_op(simd->function, atomic);
    Access access = ir_access(simd->function, atomic);
    Update update = {op, values, .has_ledger = simd->plan.accesses[atomic].ledger};
    const char *name = need_reducer(writer->module, update);
    Term cell = element_address(writer, values.type, scalar_of(simd, access.memory),
                                scalar_of(simd, access.indices.items[0]));
    emit(writer, "call void @$s($v, $v, $v, $v)", name, cell, values, simd->alone,
         ledger_of(simd, atomic));
}

static Term identities(Simd *simd, Value atomic) {
    const Instruction *instruction = ir_at(simd->function, atomic);
    return constant(&simd->writer, instruction->type, simd->lanes, atomic_identity(instruction));
}

static Variable total_of(Simd *simd, Accumulator accumulator) {
    return simd->plan.has_parts ? open_cell(simd, accumulator.cell) : accumulator.total;
}

static Accumulator start_accumulator(Simd *simd, Value atomic) {
    Term start = identities(simd, atomic);
    Accumulator accumulator = {.atomic = atomic};
    if (simd->plan.has_parts)
        accumulator.cell = reserve_cell(simd, start);
    else
        accumulator.total = new_variable(&simd->writer, start.type, start.lanes);
    set_variable(&simd->writer, total_of(simd, accumulator), start);
    return accumulator;
}

// Atomics on the same cell share one. The plan allows only one op for each array.
static Variable accumulator_of(Simd *simd, Value atomic) {
    Access access = ir_access(simd->function, atomic);
    Value cell[2] = {access.memory, access.indices.items[0]};
    Word *position = map_insert(simd->writer.arena, &simd->accumulator_index, cell, sizeof(cell));
    if (position->number == 0) {
        Accumulator accumulator = start_accumulator(simd, atomic);
        PUSH(simd->writer.arena, &simd->accumulators, accumulator);
        position->number = simd->accumulators.count;
    }
    return total_of(simd, simd->accumulators.items[position->number - 1]);
}

void start_accumulators(Simd *simd) {
    for (Value value = 1; value < simd->function->values.count; value++)
        if (simd->plan.accesses[value].atomic == ATOMIC_ACCUMULATE)
            accumulator_of(simd, value);
}

void flush_accumulators(Simd *simd) {
    for (uint32_t i = 0; i < simd->accumulators.count; i++) {
        Accumulator accumulator = simd->accumulators.items[i];
        Term total = read_variable(&simd->writer, total_of(simd, accumulator));
        reduce_into_cell(simd, accumulator.atomic, total);
    }
}

static void accumulate(Simd *simd, Value atomic, Update update) {
    Writer *writer = &simd->writer;
    Variable total = accumulator_of(simd, atomic);
    Term old = read_variable(writer, total);
    set_variable(writer, total, where_active(simd, updated(writer, update, old), old));
}

// ---- Lane by lane

static Term update_each_lane(Simd *simd, Value atomic, Update update) {
    Writer *writer = &simd->writer;
    Access access = ir_access(simd->function, atomic);
    Term offsets = vector_of(simd, access.indices.items[0]), value = update.value;
    const char *name = need_lane_loop(writer->module, update, offsets.type);
    Term expected =
        update.expected.name ? update.expected : (Term){value.type, value.lanes, "undef"};
    return assign(writer, value.type, value.lanes, "call $t @$s($v, $v, $v, $v, $v, $v, $v)", value,
                  name, scalar_of(simd, access.memory), offsets, value, expected, active_bits(simd),
                  simd->alone, ledger_of(simd, atomic));
}

// ---- All lanes at once, which is right when each has a cell that nothing else reaches

static Term update_plainly(Simd *simd, Value atomic, Update update) {
    Term old = load_lanes(simd, atomic);
    store_lanes(simd, atomic, updated(&simd->writer, update, old));
    return old;
}

static Term update_plainly_if_alone(Simd *simd, Value atomic, Update update) {
    Writer *writer = &simd->writer;
    Variable old = new_variable(writer, update.value.type, simd->lanes);
    Label open = begin_if(writer, simd->alone);
    set_variable(writer, old, update_plainly(simd, atomic, update));
    open = begin_else(writer, open);
    set_variable(writer, old, update_each_lane(simd, atomic, update));
    end_if(writer, open);
    return read_variable(writer, old);
}

void write_atomic(Simd *simd, Value atomic) {
    Access access = ir_access(simd->function, atomic);
    Update update = {.op = ir_op(simd->function, atomic),
                     .value = vector_of(simd, access.value),
                     .has_ledger = simd->plan.accesses[atomic].ledger};
    if (access.expected)
        update.expected = vector_of(simd, access.expected);
    switch (simd->plan.accesses[atomic].atomic) {
    case ATOMIC_PLAIN:
        define_value(simd, atomic, update_plainly(simd, atomic, update));
        break;
    case ATOMIC_ACCUMULATE:
        accumulate(simd, atomic, update);
        break;
    case ATOMIC_REDUCE:
        update.value = where_active(simd, update.value, identities(simd, atomic));
        if (simd->plan.accesses[atomic].is_deferred)
            defer_sums(simd, atomic, &update.value);
        else
            reduce_into_cell(simd, atomic, update.value);
        break;
    case ATOMIC_VECTOR:
        define_value(simd, atomic, update_plainly_if_alone(simd, atomic, update));
        break;
    case ATOMIC_LANES:
        define_value(simd, atomic, update_each_lane(simd, atomic, update));
        break;
    }
}
