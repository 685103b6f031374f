// Writes a loop whose loads run ahead, in the order that ring.h gives.
//
// Everything is counted in iterations from zero, as unsigned numbers that never pass the trips. So
// the loop's own bounds and step have no part in choosing a slot, and nothing can overflow.

#include "tile/distributor.h"

typedef struct Piper {
    Distributor *distributor;
    const Pipe *pipe;
    const Destination *carried;
    Value counter; // the loop's own, in the task as it was
    Value trips;   // unsigned
} Piper;

static void tell_reference(const Piper *piper, SlotEvent event, Slot slot) {
    Distributor *distributor = piper->distributor;
    Value ring = small_integer(distributor, piper->pipe->number);
    if (distributor->plan->target->reference)
        ir_emit(builder_of(distributor), OP_SLOT, AJ_NO_TYPE, event, VALUES(ring, slot.number));
}

static Value as_counter(const Piper *piper, Value iteration) {
    return ir_cast(builder_of(piper->distributor),
                   ir_type(piper->distributor->plan->function, piper->counter), iteration);
}

static void follow_recipe(const Piper *piper, Value iteration) {
    Distributor *distributor = piper->distributor;
    Values recipe = piper->pipe->recipe;
    distributor->rewriter.map[piper->counter] = as_counter(piper, iteration);
    for (uint32_t i = 0; i < recipe.count; i++)
        distributor->rewriter.map[recipe.items[i]] =
            compute_element(distributor, recipe.items[i], (Point){0});
}

// `iteration` matters only where `exists` holds.
static void issue(const Piper *piper, Slot slot, Value iteration, Value exists) {
    Distributor *distributor = piper->distributor;
    const Pipe *pipe = piper->pipe;
    if (pipe->ring->acquire)
        pipe->ring->acquire(distributor, pipe);
    ir_begin_if(builder_of(distributor),
                pipe->overshoots ? ir_boolean(builder_of(distributor), true) : exists);
    Hazards outer = enter_region(distributor);
    tell_reference(piper, SLOT_ACQUIRE, slot);
    follow_recipe(piper, iteration);
    pipe->ring->issue(distributor, pipe, slot);
    leave_region(distributor, outer);
    ir_end(builder_of(distributor), NO_VALUES);
}

static void commit(const Piper *piper, Slot slot, Value exists) {
    piper->pipe->ring->commit(piper->distributor, piper->pipe, slot);
    ir_begin_if(builder_of(piper->distributor), exists);
    tell_reference(piper, SLOT_COMMIT, slot);
    ir_end(builder_of(piper->distributor), NO_VALUES);
}

static void prefetch(const Piper *piper, Slot slot, Value iteration, Value exists) {
    issue(piper, slot, iteration, exists);
    commit(piper, slot, exists);
}

// `freed` is the number of the slot before this iteration's own.
static void write_turn(const Piper *piper, Value iteration, Value number, Value freed) {
    Distributor *distributor = piper->distributor;
    Builder *builder = builder_of(distributor);
    const Pipe *pipe = piper->pipe;
    if (pipe->shares_slot)
        number = freed = small_integer(distributor, 0);
    Slot own = {number, 0};
    Slot next = {freed, pipe->stages - 1};
    Value left = ir_binary(builder, OP_SUB, piper->trips, iteration);
    Value exists = ir_binary(
        builder, OP_LT, ir_integer(builder, ir_type(builder->function, left), next.ahead), left);
    if (!next.ahead)
        prefetch(piper, own, iteration, ir_boolean(builder, true));
    pipe->ring->wait(distributor, pipe, own);
    tell_reference(piper, SLOT_WAIT, own);
    if (next.ahead)
        issue(piper, next, ir_with(builder, OP_ADD, iteration, next.ahead), exists);

    if (distributor->plan->target->lockstep) {
        Value lead = ir_with(builder, OP_MIN, ir_with(builder, OP_SUB, left, 1), pipe->stages);
        follow_recipe(piper, ir_binary(builder, OP_ADD, iteration, lead));
        foresee_loads(distributor, pipe);
    }

    Turn *turn = &distributor->turns[pipe->number];
    turn->slot = own;
    for (uint32_t i = 0; pipe->is_private && i < pipe->loads.count; i++)
        distributor->rewriter.map[pipe->loads.items[i]] =
            turn->waiting[i * pipe->stages + ir_at(builder->function, number)->bits];
    write_iteration(distributor, pipe->loop, piper->carried, as_counter(piper, iteration));
    tell_reference(piper, SLOT_READ, own);

    if (next.ahead)
        commit(piper, next, exists);
    tell_reference(piper, SLOT_RELEASE, own);
    advance_slots(distributor, pipe);
}

// The facts about slots hold within one loop, and count from its present iteration.
static Hazards begin_ring_loop(const Piper *piper, Value trips, Value *counter) {
    forget_slots(piper->distributor, piper->pipe);
    *counter = begin_counting(piper->distributor, trips);
    return enter_region(piper->distributor);
}

static void end_ring_loop(const Piper *piper, Hazards outer) {
    close_circuit(piper->distributor);
    leave_region(piper->distributor, outer);
    end_counting(piper->distributor);
    forget_slots(piper->distributor, piper->pipe);
}

// ---- Slots: one copy of the body, and the slot's number rotates

static void write_slots(const Piper *piper) {
    Distributor *distributor = piper->distributor;
    Builder *builder = builder_of(distributor);
    uint32_t last = piper->pipe->stages - 1;
    Value iteration = NO_VALUE;
    Value lead = ir_integer(builder, ir_type(builder->function, piper->trips), last);
    Hazards outer = begin_ring_loop(piper, lead, &iteration);
    prefetch(piper, (Slot){ir_cast(builder, AJ_I32, iteration), 0}, iteration,
             ir_binary(builder, OP_LT, iteration, piper->trips));
    advance_slots(distributor, piper->pipe);
    end_ring_loop(piper, outer);

    Value previous = ir_local(builder, AJ_I32, 1);
    ir_set(builder, previous, small_integer(distributor, last));
    outer = begin_ring_loop(piper, piper->trips, &iteration);
    Value freed = ir_get(builder, previous);
    Value wraps = ir_with(builder, OP_EQ, freed, last);
    Value number = ir_select(builder, wraps, small_integer(distributor, 0),
                             ir_with(builder, OP_ADD, freed, 1));
    ir_set(builder, previous, number);
    write_turn(piper, iteration, number, freed);
    end_ring_loop(piper, outer);
}

// ---- Replicated: a copy of the body for each slot, and then the remainder. One stage is `plain`.

static void write_copy(const Piper *piper, Value first, uint32_t slot) {
    Distributor *distributor = piper->distributor;
    uint32_t stages = piper->pipe->stages;
    write_turn(piper, ir_with(builder_of(distributor), OP_ADD, first, slot),
               small_integer(distributor, slot),
               small_integer(distributor, (slot + stages - 1) % stages));
}

static void write_replicas(const Piper *piper) {
    Distributor *distributor = piper->distributor;
    Builder *builder = builder_of(distributor);
    uint32_t stages = piper->pipe->stages;
    for (uint32_t slot = 0; slot + 1 < stages; slot++) {
        Value iteration = ir_integer(builder, ir_type(builder->function, piper->trips), slot);
        prefetch(piper, (Slot){small_integer(distributor, slot), slot}, iteration,
                 ir_binary(builder, OP_LT, iteration, piper->trips));
    }

    Value rounds = divide_by(builder, piper->trips, stages);
    Value round = NO_VALUE;
    Hazards outer = begin_ring_loop(piper, rounds, &round);
    Value first = ir_with(builder, OP_MUL, round, stages);
    for (uint32_t slot = 0; slot < stages; slot++)
        write_copy(piper, first, slot);
    end_ring_loop(piper, outer);

    first = ir_with(builder, OP_MUL, rounds, stages);
    Value left = ir_binary(builder, OP_SUB, piper->trips, first);
    for (uint32_t slot = 0; slot + 1 < stages; slot++) {
        ir_begin_if(builder, ir_unary(builder, OP_NOT, ir_with(builder, OP_LE, left, slot)));
        outer = enter_region(distributor);
        write_copy(piper, first, slot);
        leave_region(distributor, outer);
        ir_end(builder, NO_VALUES);
        forget_slots(distributor, piper->pipe);
    }
}

void write_pipe(Distributor *distributor, const Pipe *pipe, const Destination *carried) {
    const TilePlan *plan = distributor->plan;
    Builder *builder = builder_of(distributor);
    const Instruction *loop = ir_at(plan->function, pipe->loop);
    Value trips = rewritten(&distributor->rewriter, loop->operands.items[LOOP_TRIPS]);
    Type type = integer_type(type_width(ir_type(builder->function, trips)), false);
    Piper piper = {distributor, pipe, carried, loop->control->regions[0].arguments.items[0],
                   ir_cast(builder, type, trips)};
    Value *waiting = NEW_ARRAY(plan->function->arena, Value, pipe->loads.count * pipe->stages);
    distributor->turns[pipe->number].waiting = waiting;
    for (uint32_t i = 0; pipe->is_private && i < pipe->loads.count * pipe->stages; i++) {
        Value load = pipe->loads.items[i / pipe->stages];
        waiting[i] =
            new_private_array(distributor, ir_type(plan->function, load), plan->shapes[load]);
    }
    if (pipe->lowering == LOWERING_SLOTS)
        write_slots(&piper);
    else
        write_replicas(&piper);
}
