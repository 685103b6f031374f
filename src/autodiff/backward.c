// The second half of a gradient task: the forward task's regions mirrored, last instruction first.
//
// On entering a region, the sweep restores or recomputes the forward values of that region that
// it needs. Adjoints are SSA values: a mirrored control op carries those of the outer values
// used inside it. Memory has one rule: a load adds to the cell's gradient, a store takes the
// gradient and zeroes it, and an atomic add reads it.

#include "autodiff/plan.h"
#include "autodiff/tiles.h"

typedef struct Sweep {
    Linearisation linearisation;
    Rewriter primals;
    Plan *plan;
    bool marking;
    Value *adjoints; // NO_VALUE for zero; for a local, the local that is its gradient
    Values *outer;   // see find_outer_values
    Value *visited;  // the control op for which a value was last listed
} Sweep;

static Value primal(Linearisation *linearisation, Value value) {
    Sweep *sweep = (Sweep *)linearisation;
    if (!sweep->marking)
        return rewritten(&sweep->primals, value);
    sweep->plan->supply[value] = NEEDED;
    return ir_constant(linearisation->builder, ir_type(linearisation->function, value), 0);
}

static Value recall(Sweep *sweep, Value memory, const Region *region, Type type) {
    Builder *builder = &sweep->primals.builder;
    if (sweep->marking)
        return ir_constant(builder, type, 0);
    Value index = kept_index(sweep->plan, builder, region);
    return ir_load(builder, memory, VALUES(index));
}

static void supply(Sweep *sweep, Values values) {
    const Plan *plan = sweep->plan;
    for (uint32_t i = 0; i < values.count; i++) {
        Value value = values.items[i];
        const Instruction *instruction = ir_at(plan->forward, value);
        Builder *builder = &sweep->primals.builder;
        builder->location = instruction->location;
        if (op_region_count(instruction->op))
            supply(sweep, instruction->control->results);
        else if (instruction->op == OP_LOCAL && has_gradient(plan, value))
            sweep->adjoints[value] =
                ir_local(builder, gradient_type(instruction->type), instruction->index);
        else if (plan->supply[value] == RECOMPUTED && instruction->op == OP_ATTACH)
            sweep->primals.map[value] = rewritten(&sweep->primals, instruction->operands.items[0]);
        else if (plan->supply[value] == RECOMPUTED)
            rewrite_instruction(&sweep->primals, value);
        else if (plan->supply[value] == SAVED)
            sweep->primals.map[value] =
                recall(sweep, plan->kept[value], instruction->region, instruction->type);
    }
}

static bool wants_adjoint(const Sweep *sweep, Value value) {
    return is_active(&sweep->plan->activity, value) &&
           !op_is(ir_op(sweep->plan->forward, value), MEMORY);
}

static Type adjoint_type(const Sweep *sweep, Value value) {
    return gradient_type(ir_type(sweep->plan->forward, value));
}

// The amount has the shape of `user`.
static void add_adjoint(Sweep *sweep, Value value, Value user, Value amount) {
    Builder *builder = &sweep->primals.builder;
    const TileShape *shapes = sweep->plan->shapes;
    if (!amount || !wants_adjoint(sweep, value))
        return;
    amount = ir_cast(builder, adjoint_type(sweep, value), amount);
    sweep->adjoints[value] = add_derivatives(
        builder, sweep->adjoints[value], unstretch(builder, amount, shapes[user], shapes[value]));
}

static void sweep_arithmetic(Sweep *sweep, Value value) {
    const Instruction *instruction = ir_at(sweep->plan->forward, value);
    const TileShape *shapes = sweep->plan->shapes;
    for (uint32_t i = 0; sweep->adjoints[value] && i < instruction->operands.count; i++) {
        Value operand = instruction->operands.items[i];
        if (!wants_adjoint(sweep, operand))
            continue;
        Value seed =
            ir_cast(&sweep->primals.builder, adjoint_type(sweep, operand), sweep->adjoints[value]);
        Value *sum = &sweep->adjoints[operand];
        if (op_is(instruction->op, TILED))
            *sum = add_tile_adjoint(&sweep->linearisation, shapes, value, i, seed, *sum);
        else if (tile_same(shapes[operand], shapes[value]))
            *sum = add_slope(&sweep->linearisation, value, i, seed, *sum);
        else
            add_adjoint(sweep, operand, value,
                        add_slope(&sweep->linearisation, value, i, seed, NO_VALUE));
    }
}

// Of the iterations whose operand equals the final value, the first to come takes the gradient.
static Value take_if_winner(Sweep *sweep, Access forward, Access cell) {
    Builder *builder = &sweep->primals.builder;
    Value array = ir_array(builder, ir_at(sweep->plan->forward, forward.memory)->index);
    Value final = ir_load(builder, array, cell.indices);
    Value offered = primal(&sweep->linearisation, forward.value);
    ir_begin_if(builder, ir_binary(builder, OP_EQ, final, offered));
    Value taken = ir_memory_op(builder, OP_ATOMIC_EXCHANGE, cell);
    ir_begin_else(builder, VALUES(taken));
    return ir_end(builder, VALUES(cell.value)).items[0];
}

static void sweep_access(Sweep *sweep, Value value) {
    const Function *forward = sweep->plan->forward;
    Builder *builder = &sweep->primals.builder;
    Op op = ir_op(forward, value);
    if (op == OP_LOAD && !sweep->adjoints[value])
        return;
    Access access = ir_access(forward, value);
    const Array *array = ir_array_of(forward, access.memory);
    if (array && array->gradient == NO_ARRAY)
        return;
    Access cell = {.memory =
                       array ? ir_array(builder, array->gradient) : sweep->adjoints[access.memory]};
    for (uint32_t i = 0; i < access.indices.count; i++) {
        Value index = primal(&sweep->linearisation, access.indices.items[i]);
        PUSH(forward->arena, &cell.indices, index);
    }
    cell.value = ir_constant(builder, ir_type(builder->function, cell.memory), 0);

    if (op == OP_LOAD) {
        cell.value = sweep->adjoints[value];
        ir_memory_op(builder, OP_ATOMIC_ADD, cell);
    } else if (op == OP_STORE) {
        add_adjoint(sweep, access.value, value, ir_memory_op(builder, OP_ATOMIC_EXCHANGE, cell));
    } else if (op == OP_ATOMIC_ADD) {
        add_adjoint(sweep, access.value, value, ir_load(builder, cell.memory, cell.indices));
    } else {
        add_adjoint(sweep, access.value, value, take_if_winner(sweep, access, cell));
    }
}

static void list_outer(Sweep *sweep, Value control, Values used) {
    for (uint32_t i = 0; i < used.count; i++) {
        Value value = used.items[i];
        if (value < control && wants_adjoint(sweep, value) && sweep->visited[value] != control) {
            sweep->visited[value] = control;
            PUSH(sweep->plan->forward->arena, &sweep->outer[control], value);
        }
    }
}

// For each control op, the active values that its regions use from outside. Inner ops come later
// and are done first, so that a nest does not cost the square of its depth.
static void find_outer_values(Sweep *sweep) {
    const Function *forward = sweep->plan->forward;
    for (Value control = forward->values.count; --control > 0;) {
        const Instruction *instruction = ir_at(forward, control);
        uint32_t count = op_region_count(instruction->op);
        for (uint32_t k = 0; k < count; k++)
            list_outer(sweep, control, instruction->control->regions[k].yields);
        for (uint32_t k = 0; k < count; k++) {
            Values body = instruction->control->regions[k].body;
            for (uint32_t i = 0; i < body.count; i++) {
                if (sweep->plan->swept[body.items[i]])
                    list_outer(sweep, control, ir_at(forward, body.items[i])->operands);
                list_outer(sweep, control, sweep->outer[body.items[i]]);
            }
        }
    }
}

// Appends the adjoints of `values` to `list`, with zeros spelled out.
static Values with_adjoints(Sweep *sweep, Values list, Values values) {
    for (uint32_t i = 0; i < values.count; i++) {
        Value adjoint = sweep->adjoints[values.items[i]];
        if (!adjoint)
            adjoint = ir_constant(&sweep->primals.builder, adjoint_type(sweep, values.items[i]), 0);
        PUSH(sweep->plan->forward->arena, &list, adjoint);
    }
    return list;
}

// Sets the adjoints of `values` from the end of `adjoints`.
static void set_adjoints(Sweep *sweep, Values values, Values adjoints) {
    for (uint32_t i = 0; i < values.count; i++)
        sweep->adjoints[values.items[i]] = adjoints.items[adjoints.count - values.count + i];
}

static void sweep_region(Sweep *sweep, const Region *region);

static void sweep_if(Sweep *sweep, Value value) {
    const Instruction *instruction = ir_at(sweep->plan->forward, value);
    const Control *control = instruction->control;
    Builder *builder = &sweep->primals.builder;
    Values outer = sweep->outer[value];
    Values before = {0};
    for (uint32_t i = 0; i < outer.count; i++)
        PUSH(sweep->plan->forward->arena, &before, sweep->adjoints[outer.items[i]]);

    ir_begin_if(builder, primal(&sweep->linearisation, instruction->operands.items[0]));
    for (int arm = 0; arm < 2; arm++) {
        if (arm == 1) {
            ir_begin_else(builder, with_adjoints(sweep, NO_VALUES, outer));
            set_adjoints(sweep, outer, before);
        }
        for (uint32_t i = 0; i < control->results.count; i++)
            add_adjoint(sweep, control->regions[arm].yields.items[i], control->results.items[i],
                        sweep->adjoints[control->results.items[i]]);
        sweep_region(sweep, &control->regions[arm]);
    }
    set_adjoints(sweep, outer, ir_end(builder, with_adjoints(sweep, NO_VALUES, outer)));
}

// The entries of a loop's list, past the first `skip`, at positions that carry a derivative.
static Values at_active_positions(Sweep *sweep, const Control *loop, Values list, uint32_t skip) {
    Values chosen = {0};
    for (uint32_t i = 0; i < loop->results.count; i++)
        if (wants_adjoint(sweep, loop->results.items[i]) ||
            wants_adjoint(sweep, loop->regions[0].arguments.items[1 + i]))
            PUSH(sweep->plan->forward->arena, &chosen, list.items[skip + i]);
    return chosen;
}

// One iteration, given the adjoints of what it yielded and of the outer values. Returns those of
// what it was given and of the outer values.
static Values sweep_iteration(Sweep *sweep, const Control *loop, Values outer, Values state) {
    const Region *body = &loop->regions[0];
    Values yielded = at_active_positions(sweep, loop, body->yields, 1);
    Values carried = at_active_positions(sweep, loop, body->arguments, 1);
    set_adjoints(sweep, outer, state);
    for (uint32_t i = 0; i < yielded.count; i++)
        add_adjoint(sweep, yielded.items[i], carried.items[i], state.items[i]);
    sweep_region(sweep, body);
    return with_adjoints(sweep, with_adjoints(sweep, NO_VALUES, carried), outer);
}

// In lockstep, all lanes count down together from the longest run, and each joins in at its own
// last iteration. So the lanes that shared an iteration share it again, and with it a base.
static void sweep_loop(Sweep *sweep, Value value) {
    Plan *plan = sweep->plan;
    const Function *forward = plan->forward;
    const Instruction *instruction = ir_at(forward, value);
    const Control *control = instruction->control;
    LoopPlan *loop = &plan->loops[value];
    Builder *builder = &sweep->primals.builder;
    Value counter = control->regions[0].arguments.items[0];
    Type counter_type = ir_type(forward, counter);
    bool early = ir_loop_exits_early(forward, value);

    Value bound = early && !loop->fixed
                      ? NO_VALUE
                      : primal(&sweep->linearisation, instruction->operands.items[LOOP_TRIPS]);
    Value trips = as_unsigned(
        builder,
        early ? recall(sweep, loop->kept_trips, instruction->region, counter_type) : bound);
    Value base = loop->fixed
                     ? NO_VALUE
                     : agreed_count(plan, builder,
                                    recall(sweep, loop->kept_base, instruction->region, AJ_U32));
    bool staggered = plan->options.lockstep && (early || !loop->fixed);
    Value longest = staggered ? ir_unary(builder, OP_LANES_MAX, trips) : trips;
    Values outer = sweep->outer[value];
    Values results = at_active_positions(sweep, control, control->results, 0);
    Values state = with_adjoints(sweep, with_adjoints(sweep, NO_VALUES, results), outer);

    Value go = ir_boolean(builder, true);
    ir_begin_loop(builder, longest, go, state);
    Values arguments = builder->region->arguments;
    state = (Values){arguments.items + 1, arguments.count - 1, 0};
    Value trip =
        ir_binary(builder, OP_SUB, ir_with(builder, OP_SUB, longest, 1), arguments.items[0]);
    sweep->primals.map[counter] = ir_cast(builder, counter_type, trip);
    loop->record = record_number(plan, builder, value, trip, bound, base);
    if (staggered)
        ir_begin_if(builder, ir_binary(builder, OP_LT, trip, trips));
    Values next = sweep_iteration(sweep, control, outer, state);
    builder->location = instruction->location;
    if (staggered) {
        ir_begin_else(builder, next);
        next = ir_end(builder, state);
    }
    state = ir_end(builder, values_join(forward->arena, VALUES(go), next));

    set_adjoints(sweep, outer, state);
    Values initial = at_active_positions(sweep, control, instruction->operands, LOOP_FIRST_INITIAL);
    for (uint32_t i = 0; i < initial.count; i++)
        add_adjoint(sweep, initial.items[i], results.items[i], state.items[i]);
}

static void sweep_region(Sweep *sweep, const Region *region) {
    const Plan *plan = sweep->plan;
    supply(sweep, region->arguments);
    supply(sweep, region->body);
    for (uint32_t i = region->body.count; i-- > 0;) {
        Value value = region->body.items[i];
        const Instruction *instruction = ir_at(plan->forward, value);
        sweep->primals.builder.location = instruction->location;
        if (!plan->swept[value] || instruction->op == OP_LOCAL)
            continue;
        if (instruction->op == OP_IF)
            sweep_if(sweep, value);
        else if (instruction->op == OP_LOOP)
            sweep_loop(sweep, value);
        else if (op_is(instruction->op, READS | WRITES))
            sweep_access(sweep, value);
        else
            sweep_arithmetic(sweep, value);
    }
}

void emit_backward(Plan *plan, Builder *builder, bool marking) {
    const Function *forward = plan->forward;
    Sweep sweep = {.plan = plan,
                   .marking = marking,
                   .adjoints = NEW_ARRAY(forward->arena, Value, forward->values.count),
                   .outer = NEW_ARRAY(forward->arena, Values, forward->values.count),
                   .visited = NEW_ARRAY(forward->arena, Value, forward->values.count)};
    sweep.linearisation = (Linearisation){forward, &sweep.primals.builder, primal};
    rewriter_start_at(&sweep.primals, forward, *builder);
    if (!marking)
        rewriter_bind(&sweep.primals, forward->body.arguments, builder->function->body.arguments);
    find_outer_values(&sweep);
    sweep_region(&sweep, &forward->body);
}
