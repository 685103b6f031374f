// Writes a task's instructions for one vector of iterations.
//
// Control flow that all lanes take together is an ordinary branch. Otherwise an `if` runs each arm
// under its own mask, and a loop runs until its last lane has left. Pure ops ignore the mask, so an
// inactive lane holds arbitrary values, which are dropped by a select where lanes come together.

#include "codegen/llvm/lanes.h"

// An arm of a few ops takes less time, to run and to compile, than the branch that would skip it.
enum { TOO_COSTLY = 10, SLOW_OP_COST = 5 };

static Shape shape_of(const Simd *simd, Value value) { return simd->plan.shapes[value]; }
static bool is_uniform(const Simd *simd, Value value) {
    return shape_of(simd, value).variation == UNIFORM;
}

// ---- If

// What it costs to run an instruction for no lane at all, in cheap ops.
static uint32_t idle_cost(const Simd *simd, Value value) {
    const Instruction *instruction = ir_at(simd->function, value);
    Op op = instruction->op;
    if (shape_of(simd, value).invariant)
        return 0;
    if (op_is(op, ELEMENTARY))
        return TOO_COSTLY;
    if (op == OP_DIV || op == OP_REM || op == OP_SQRT)
        return type_in(instruction->type, FLOATS) ? SLOW_OP_COST : TOO_COSTLY;
    if (op_is(op, PURE))
        return 1;
    // One masked instruction is safe with an empty mask.
    bool is_masked_load = op == OP_LOAD && simd->plan.accesses[value].reach == REACH_VECTOR &&
                          shape_of(simd, instruction->operands.items[1]).variation == AFFINE &&
                          takes_type(simd->set->masked_from, instruction->type);
    return is_masked_load ? SLOW_OP_COST : TOO_COSTLY;
}

static bool needs_guard(const Simd *simd, const Region *arm) {
    uint32_t cost = 0;
    for (uint32_t i = 0; i < arm->body.count && cost < TOO_COSTLY; i++)
        cost += idle_cost(simd, arm->body.items[i]);
    return cost >= TOO_COSTLY;
}

// Arms that need no guard run first, so that a guarded arm that is skipped costs no select.
static void write_divergent_if(Simd *simd, const Control *control, Value test,
                               const Home *results) {
    Writer *writer = &simd->writer;
    Term outer = simd->mask, condition = vector_of(simd, test);
    uint32_t count = control->results.count;
    bool guarded[2] = {needs_guard(simd, &control->regions[0]),
                       needs_guard(simd, &control->regions[1])};
    if (guarded[0] && guarded[1])
        put_all(simd, results, NULL, count, FULL_MASK);

    for (uint32_t turn = 0; turn < 2; turn++) {
        uint32_t side = guarded[1] ? turn : 1 - turn;
        const Region *arm = &control->regions[side];
        Term taken = side == 0 ? condition : invert(writer, condition);
        simd->mask = narrowed(simd, taken);
        Label skip = guarded[side] ? begin_if(writer, any_lane(simd, simd->mask)) : 0;
        write_region(simd, arm);
        put_all(simd, results, arm->yields.items, count, turn == 0 ? FULL_MASK : taken);
        if (guarded[side])
            end_if(writer, skip);
        simd->mask = outer;
    }
}

static void write_if(Simd *simd, Value value) {
    const Control *control = ir_at(simd->function, value)->control;
    Value condition = ir_operand(simd->function, value, 0);
    uint32_t count = control->results.count;
    Home *results = homes_for(simd, control->results.items, count);
    if (is_uniform(simd, value)) {
        Label open = begin_if(&simd->writer, scalar_of(simd, condition));
        Term outer = simd->mask;
        simd->mask = ir_op(simd->function, condition) == OP_EVERY_LANE ? FULL_MASK : outer;
        write_region(simd, &control->regions[0]);
        put_all(simd, results, control->regions[0].yields.items, count, FULL_MASK);
        simd->mask = outer;
        open = begin_else(&simd->writer, open);
        write_region(simd, &control->regions[1]);
        put_all(simd, results, control->regions[1].yields.items, count, FULL_MASK);
        end_if(&simd->writer, open);
    } else {
        write_divergent_if(simd, control, condition, results);
    }
    define_all(simd, control->results.items, results, count);
}

// ---- Loops

// A loop's trips, if all lanes share a bound; otherwise an absent term.
static Term shared_trips(Simd *simd, Value loop) {
    Value trips = ir_operand(simd->function, loop, LOOP_TRIPS);
    bool is_shared = is_uniform(simd, trips) && ir_op(simd->function, trips) != OP_FOREVER;
    return is_shared ? as_bits(&simd->writer, scalar_of(simd, trips)) : (Term){0};
}

// Whether a loop's body is to run with this counter, but for a bound that all lanes share. Drops
// from the mask the lanes that are done.
static Term lanes_go_on(Simd *simd, Value loop, Term counter, Value go) {
    Writer *writer = &simd->writer;
    Value trips = ir_operand(simd->function, loop, LOOP_TRIPS);
    Term together = constant(writer, AJ_U1, 1, true);
    if (is_uniform(simd, go))
        together = scalar_of(simd, go);
    else
        simd->mask = narrowed(simd, vector_of(simd, go));

    if (!is_uniform(simd, trips)) {
        Term limits = as_bits(writer, vector_of(simd, trips));
        Term counters = splat(writer, counter, simd->lanes);
        simd->mask = narrowed(simd, apply(writer, OP_LT, counters, limits));
    }
    if (is_uniform(simd, go) && is_uniform(simd, trips))
        return together;
    return apply(writer, OP_AND, together, any_lane(simd, simd->mask));
}

static Term is_short_of(Writer *writer, Term counter, Term bound) {
    return bound.name ? apply(writer, OP_NE, counter, bound) : constant(writer, AJ_U1, 1, true);
}

// The way round a loop. One that is not watched has no `work`, and no stretches.
typedef struct Circuit {
    Term trips; // may be absent
    uint64_t work;
    Variable end; // of the stretch
    Term price;   // of the first stretch, which no later one exceeds
    Label top;
} Circuit;

static Circuit begin_circuit(Simd *simd, Value loop, Term zero, Term trips) {
    Circuit circuit = {.trips = trips, .work = watched_work(simd, loop)};
    if (circuit.work) {
        Term length = length_of_stretch(simd, zero, trips, circuit.work);
        circuit.end = variable_from(&simd->writer, length);
        circuit.price = price_of(simd, length, circuit.work);
    }
    circuit.top = begin_do(&simd->writer);
    return circuit;
}

static void end_circuit(Simd *simd, Circuit circuit, Term next, Term again) {
    Writer *writer = &simd->writer;
    Term end = circuit.work ? read_variable(writer, circuit.end) : circuit.trips;
    Label open = begin_if(writer, again);
    end_do_while(writer, circuit.top, is_short_of(writer, next, end));
    if (circuit.work) {
        Label overdraft = begin_overdraft(simd, circuit.price);
        Term length = length_of_stretch(simd, end, circuit.trips, circuit.work);
        set_variable(writer, circuit.end, apply(writer, OP_ADD, end, length));
        end_do_while(writer, circuit.top, is_short_of(writer, end, circuit.trips));
        end_if(writer, overdraft);
        open = begin_else(writer, open);
        end_if(writer, begin_overdraft(simd, price_of(simd, next, circuit.work)));
    }
    end_if(writer, open);
}

// Gives each result of a divergent loop a home, which a lane stops updating when it leaves.
// That of a carried vector serves for this too.
static Home *start_results(Simd *simd, const Instruction *loop, const Home *carried) {
    Values results = loop->control->results;
    Home *homes = arena_copy(simd->writer.arena, carried, results.count * sizeof(Home));
    Moves moves = {0};
    for (uint32_t i = 0; i < results.count; i++) {
        if (carried[i].lanes == 1) {
            homes[i] = home_for(simd, results.items[i], results.count);
            PUSH(simd->writer.arena, &moves,
                 (Move){homes[i], loop->operands.items[LOOP_FIRST_INITIAL + i], false});
        }
    }
    write_moves(simd, moves, FULL_MASK);
    return homes;
}

static void write_loop(Simd *simd, Value value) {
    Writer *writer = &simd->writer;
    const Instruction *loop = ir_at(simd->function, value);
    const Region *body = &loop->control->regions[0];
    const Value *results = loop->control->results.items, *yields = body->yields.items + 1;
    uint32_t count = loop->control->results.count;
    bool diverges = !is_uniform(simd, value);
    Term outer = simd->mask;

    Home *carried = homes_for(simd, body->arguments.items + 1, count);
    put_all(simd, carried, loop->operands.items + LOOP_FIRST_INITIAL, count, FULL_MASK);
    Home *kept = diverges ? start_results(simd, loop, carried) : carried;
    Term zero = constant(writer, ir_type(simd->function, body->arguments.items[0]), 1, 0);
    Variable counter = variable_from(writer, zero), mask = {0};

    Term trips = shared_trips(simd, value), first = as_bits(writer, zero);
    Term starts = lanes_go_on(simd, value, first, loop->operands.items[LOOP_GO]);
    Label skip = begin_if(writer, apply(writer, OP_AND, starts, is_short_of(writer, first, trips)));
    if (diverges)
        mask = variable_from(writer, mask_vector(simd, simd->mask));
    reserve_strips(simd, body);
    Circuit circuit = begin_circuit(simd, value, first, trips);
    if (diverges)
        simd->mask = read_variable(writer, mask);
    define_value(simd, body->arguments.items[0], read_variable(writer, counter));
    define_all(simd, body->arguments.items + 1, carried, count);

    write_region(simd, body);

    hold_yielded_arguments(simd, body);
    Moves moves = {0};
    for (uint32_t i = 0; i < count; i++) {
        bool is_kept = diverges && simd->plan.uses[results[i]] > 0;
        if (is_kept)
            PUSH(writer->arena, &moves, (Move){kept[i], yields[i], true});
        if (!is_kept || carried[i].lanes == 1)
            PUSH(writer->arena, &moves, (Move){carried[i], yields[i], false});
    }
    write_moves(simd, moves, simd->mask);
    Term next = apply_number(writer, OP_ADD, scalar_of(simd, body->arguments.items[0]), 1);
    set_variable(writer, counter, next);
    next = as_bits(writer, next);
    Term again = lanes_go_on(simd, value, next, body->yields.items[0]);
    if (diverges)
        set_variable(writer, mask, simd->mask);
    end_circuit(simd, circuit, next, again);
    drain_strips(simd, body);
    end_if(writer, skip);

    simd->mask = outer;
    define_all(simd, results, kept, count);
}

// ---- Instructions

// No instruction set here divides vectors of integers, but an f64 quotient of 32-bit integers is
// never close enough to a whole number to round across it.
static Term divide_as_floats(Writer *writer, Op op, Term a, Term b) {
    Term ratio = apply(writer, OP_DIV, convert(writer, AJ_F64, a), convert(writer, AJ_F64, b));
    Term quotient = convert(writer, a.type, ratio);
    return op == OP_DIV ? quotient : apply(writer, OP_SUB, a, apply(writer, OP_MUL, quotient, b));
}

static Term pure_result(Simd *simd, Value value) {
    const Instruction *instruction = ir_at(simd->function, value);
    Op op = instruction->op;
    bool is_regular = shape_is_regular(shape_of(simd, value));
    Term operands[3] = {0};
    for (uint32_t i = 0; i < instruction->operands.count; i++) {
        Value operand = instruction->operands.items[i];
        operands[i] = is_regular ? scalar_of(simd, operand) : vector_of(simd, operand);
    }
    if (op_is(op, ELEMENTARY))
        return call_routine(simd, instruction, operands);
    // LLVM turns a division by a constant into a product.
    if (!is_regular && (op == OP_DIV || op == OP_REM) && type_in(instruction->type, INTEGERS) &&
        type_width(instruction->type) <= 32 &&
        ir_op(simd->function, instruction->operands.items[1]) != OP_CONSTANT)
        return divide_as_floats(&simd->writer, op, operands[0], operands[1]);
    return spell_op(&simd->writer, op, instruction->type, operands);
}

static Term greatest_of_lanes(Simd *simd, Value operand) {
    if (is_uniform(simd, operand))
        return scalar_of(simd, operand);
    Term values = vector_of(simd, operand);
    values = where_active(simd, values, constant_like(&simd->writer, values, 0));
    return reduce_lanes(&simd->writer, OP_MAX, values);
}

static void write_store(Simd *simd, Value store) {
    Value value = ir_access(simd->function, store).value;
    bool is_scalar = simd->plan.accesses[store].reach == REACH_SCALAR && is_uniform(simd, value);
    store_lanes(simd, store, is_scalar ? scalar_of(simd, value) : vector_of(simd, value));
}

void write_instruction(Simd *simd, Value value) {
    const Instruction *instruction = ir_at(simd->function, value);
    Op op = instruction->op;
    const Bundle *bundle = simd->plan.accesses[value].bundle;
    if (bundle && bundle->members[bundle->leader] != value)
        return;
    if (bundle)
        write_bundle(simd, bundle);
    else if (simd->plan.accesses[value].strip)
        write_strip_access(simd, value);
    else if (op_is(op, PURE))
        define_value(simd, value, pure_result(simd, value));
    else if (op == OP_LOAD)
        define_value(simd, value, load_lanes(simd, value));
    else if (op == OP_STORE)
        write_store(simd, value);
    else if (op_is_atomic(op))
        write_atomic(simd, value);
    else if (op == OP_IF)
        write_if(simd, value);
    else if (op == OP_LOOP)
        write_loop(simd, value);
    else if (op == OP_LOCAL)
        write_local(simd, value);
    else if (op == OP_COMMON)
        write_common(simd, value);
    else if (op == OP_PREFETCH)
        write_prefetch(simd, value);
    else if (op == OP_LANES_MAX)
        define_value(simd, value, greatest_of_lanes(simd, instruction->operands.items[0]));
    else if (op == OP_EVERY_LANE)
        define_value(
            simd, value,
            every_lane(simd, narrowed(simd, vector_of(simd, instruction->operands.items[0]))));
    else
        fail(simd->writer.arena->environment, AJ_ERROR_INTERNAL, instruction->location,
             "'%s' should have been lowered before code generation", op_table[op].name);
}

void write_invariants(Simd *simd) {
    Values invariants = {0};
    for (Value value = 1; value < simd->function->values.count; value++) {
        const Instruction *instruction = ir_at(simd->function, value);
        Op op = instruction->op;
        if (op == OP_CONSTANT || op == OP_LANE || op == OP_FOREVER) {
            Bits bits = op == OP_CONSTANT ? instruction->bits
                                          : bits_of_integer(instruction->type, -(op == OP_FOREVER));
            define_value(simd, value, constant(&simd->writer, instruction->type, 1, bits));
        } else if (instruction->region && shape_of(simd, value).invariant) {
            PUSH(simd->writer.arena, &invariants, value);
        }
    }
    write_instructions(simd, invariants);
}

void write_region(Simd *simd, const Region *region) {
    uint64_t scratch_used = simd->scratch_used;
    Values rest = {0};
    for (uint32_t i = 0; i < region->body.count; i++)
        if (!shape_of(simd, region->body.items[i]).invariant)
            PUSH(simd->writer.arena, &rest, region->body.items[i]);
    write_instructions(simd, rest);
    simd->scratch_used = scratch_used;
}
