// Loops: unrolled, serial and parallel.
//
// A run-time axis is a count of trips, worked out once in unsigned arithmetic, so no bound or step
// can overflow the loop. The index is computed from the counter.

#include "front/stager.h"

typedef struct Axis {
    Value start, step, trips;
} Axis;

static void run_iteration(Stager *stager, const Node *node, Object *item, Assignment how) {
    uint32_t variables = stager->frame->variables.count;
    Exit iteration;
    begin_exit(stager, &iteration, EXIT_ITERATION);
    if (item)
        assign_target(stager, node->control.target, item, how);
    if (stager->frame->is_staged)
        adopt_loop_targets(stager, variables);
    run_block(stager, node->control.body);
    end_exit(stager, &iteration);
    if (stager->frame->is_staged)
        drop_variables(stager, variables);
}

// Ends the loop, and runs its `else` unless it was broken out of.
static void finish_loop(Stager *stager, const Node *node, Exit *loop) {
    bool always_breaks = stager->is_unreachable;
    end_exit(stager, loop);
    if (!node->control.otherwise.count || always_breaks)
        return;
    if (!loop->is_target) {
        run_block(stager, node->control.otherwise);
        return;
    }
    Branch branch;
    guard_pending(stager);
    begin_branch(stager, &branch, emit_get(stager, loop->flag));
    begin_other_arm(stager, &branch);
    run_block(stager, node->control.otherwise);
    end_branch(stager, &branch);
}

// ---- Unrolled loops

static void unroll(Stager *stager, const Node *node, Object *subject, Assignment how) {
    bool is_range = subject->kind == KIND_RANGE;
    Objects items = is_range ? (Objects){0} : iterate_object(stager, subject);
    Integer count = is_range ? range_length(stager, subject) : items.count;
    Exit loop;
    begin_exit(stager, &loop, EXIT_LOOP);
    for (Integer i = 0; i < count && !stager->is_unreachable; i++) {
        // Each iteration has a guard of its own, beside the last one's and not inside it.
        if (stager->depth != loop.start.depth)
            resume_at(stager, loop.start);
        stager->is_pending = loop.jumps > 0;
        guard_pending(stager);
        run_iteration(stager, node, is_range ? range_item(stager, subject, i) : items.items[i],
                      how);
    }
    finish_loop(stager, node, &loop);
}

// ---- Counted loops

// A u32 bound makes a 64-bit loop, since the other bounds may be negative.
static Type axis_type(Stager *stager, Object *const *bounds) {
    Type type = AJ_I32;
    bool may_be_negative = false, has_u64 = false;
    for (int i = 0; i < BOUND_COUNT; i++) {
        Object *constant = untyped(stager, bounds[i]);
        Type given = scalar_type(stager, bounds[i]);
        if (bounds[i]->kind == KIND_INTEGER)
            given = integer_fits(constant->integer, AJ_I32)   ? AJ_I32
                    : integer_fits(constant->integer, AJ_I64) ? AJ_I64
                                                              : AJ_U64;
        if (bounds[i]->kind == KIND_INTEGER && !integer_fits(constant->integer, given))
            reject(stager, "the bound %s does not fit in 64 bits",
                   object_text(stager, constant, false));
        if (type_width(given) == 64 || given == AJ_U32)
            type = AJ_I64;
        has_u64 |= given == AJ_U64;
        if (i != BOUND_STEP)
            may_be_negative |= is_number(constant) ? constant->integer < 0 : type_in(given, SIGNED);
    }
    return has_u64 && !may_be_negative ? AJ_U64 : type;
}

static Value count_trips(Stager *stager, Value start, Value stop, Value step) {
    const Function *function = stager->builder.function;
    Type type = type_of_value(stager, start), wrapping = integer_type(type_width(type), false);
    if (ir_is_number(function, step, 1) && ir_is_number(function, start, 0))
        return ir_op(function, stop) == OP_EXTENT ? stop : emit_with(stager, OP_MAX, stop, 0);
    if (ir_is_number(function, step, 1))
        return emit_binary(stager, OP_SUB, emit_binary(stager, OP_MAX, stop, start), start);

    Value signed_step = emit_cast(stager, integer_type(type_width(type), true), step);
    Value descends = emit_with(stager, OP_LT, signed_step, 0);
    Value low = emit_select(stager, descends, stop, start),
          high = emit_select(stager, descends, start, stop);
    Value stride = emit_cast(stager, wrapping, emit_apply(stager, OP_ABS, VALUES(signed_step)));
    Value is_zero = emit_with(stager, OP_EQ, stride, 0);
    if (stager->checks && !is_constant_value(stager, is_zero))
        emit_message(stager, MESSAGE_FAULT, is_zero,
                     OBJECTS(string_object(stager, "the step of a range cannot be zero")));
    Value moves = emit_apply(stager, OP_NOT, VALUES(is_zero));
    Value runs = emit_binary(stager, OP_LT, low, high);
    if (!is_constant_value(stager, moves))
        runs = emit_binary(stager, OP_AND, runs, moves);
    Value distance = emit_cast(stager, wrapping, emit_binary(stager, OP_SUB, high, low));
    Value trips = emit_binary(stager, OP_DIV, emit_with(stager, OP_SUB, distance, 1), stride);
    trips = emit_with(stager, OP_ADD, trips, 1);
    return emit_select(stager, runs, emit_cast(stager, type, trips),
                       ir_integer(&stager->builder, type, 0));
}

static Axis make_axis(Stager *stager, const Object *range, uint32_t position) {
    Object *const *bounds = range->items.items + (size_t)position * BOUND_COUNT;
    Type type = axis_type(stager, bounds);
    Axis axis = {value_as(stager, bounds[BOUND_START], type), NO_VALUE, NO_VALUE};
    axis.step = value_as(stager, bounds[BOUND_STEP], type);
    axis.trips =
        count_trips(stager, axis.start, value_as(stager, bounds[BOUND_STOP], type), axis.step);
    if (range->range.is_reversed) {
        Value span =
            emit_binary(stager, OP_MUL, emit_with(stager, OP_SUB, axis.trips, 1), axis.step);
        axis.start = emit_binary(stager, OP_ADD, axis.start, span);
        axis.step = emit_apply(stager, OP_NEG, VALUES(axis.step));
    }
    return axis;
}

static Object *axis_index(Stager *stager, Axis axis, Value counter) {
    const Function *function = stager->builder.function;
    if (!ir_is_number(function, axis.step, 1))
        counter = emit_binary(stager, OP_MUL, counter, axis.step);
    if (!ir_is_number(function, axis.start, 0))
        counter = emit_binary(stager, OP_ADD, axis.start, counter);
    return scalar_object(stager, counter);
}

static void run_counted_body(Stager *stager, const Node *node, const Object *range,
                             const Axis *axes, const Value *counters) {
    Object *indices[AJ_MAX_RANK];
    uint32_t count = range->items.count / BOUND_COUNT;
    if (range->range.has_tiles && !stager->nesting.tiles_opened)
        stager->nesting.tiles_opened = stager->clock;
    Value ahead = NO_VALUE;
    if (range->range.stages) {
        ahead = ir_emit(builder_here(stager), OP_AHEAD, type_of_value(stager, counters[0]),
                        range->range.stages, VALUES(counters[0]));
        counters = &ahead;
    }
    stager->may_wrap = true;
    for (uint32_t i = 0; i < count; i++)
        indices[i] = axis_index(stager, axes[i], counters[i]);
    Object *index = range_index(stager, range, (Objects){indices, count, 0});
    if (range->range.is_enumerated) {
        Value position = emit_with(stager, OP_ADD, counters[0], range->range.first_count);
        index =
            compound_object(stager, KIND_TUPLE, OBJECTS(scalar_object(stager, position), index));
    }
    stager->may_wrap = false;
    if (is_scalar(index) && node->control.target->kind != NODE_NAME)
        index = compound_object(stager, KIND_TUPLE, OBJECTS(index));
    run_iteration(stager, node, index, DECLARE_VARIABLE);
    stager->is_unreachable = false;
}

// Every axis is a loop, and all of them watch the one flag.
static void run_serial(Stager *stager, const Node *node, const Object *range, const Axis *axes,
                       uint32_t count) {
    Value counters[AJ_MAX_RANK] = {0};
    Nesting outer = stager->nesting;
    for (uint32_t i = 0; i < count; i++) {
        Value trips = in_reach(stager, axes[i].trips);
        ir_begin_loop(builder_here(stager), trips, ir_boolean(&stager->builder, true), NO_VALUES);
        counters[i] = stager->builder.region->arguments.items[0];
        enter_control(stager, true);
    }
    run_counted_body(stager, node, range, axes, counters);
    for (uint32_t i = 0; i < count; i++, stager->depth--) {
        Value go = ir_boolean(&stager->builder, true);
        if (stager->exit->flag)
            go = emit_apply(stager, OP_NOT, VALUES(emit_get(stager, stager->exit->flag)));
        ir_end(&stager->builder, VALUES(go));
    }
    stager->nesting = outer;
}

static void run_parallel(Stager *stager, const Node *node, const Object *range, const Axis *axes,
                         uint32_t count) {
    // Under a guard, the trips come out through locals, which stay zero if the guard is not
    // entered.
    Position position = current_position(stager);
    Value trips[AJ_MAX_RANK];
    for (uint32_t i = 0; i < count; i++) {
        trips[i] = axes[i].trips;
        if (position.region->parent) {
            trips[i] = ir_local(builder_here(stager), type_of_value(stager, trips[i]), 1);
            emit_set(stager, trips[i], axes[i].trips);
        }
    }
    stager->builder.region = &stager->builder.function->body;
    for (uint32_t i = 0; i < count; i++)
        trips[i] =
            position.region->parent ? emit_get(stager, trips[i]) : in_reach(stager, trips[i]);
    stager->epoch++;
    ir_begin_parallel(builder_here(stager), (Values){trips, count, 0});
    Nesting outer = enter_control(stager, true);
    stager->nesting.is_parallel = stager->exit->is_parallel = true;
    run_counted_body(stager, node, range, axes, stager->builder.region->arguments.items);
    ir_end(&stager->builder, NO_VALUES);
    stager->nesting = outer;
    resume_at(stager, position);
}

static void check_target(Stager *stager, const Node *target, const Object *range) {
    uint32_t axes = range->items.count / BOUND_COUNT;
    uint32_t names =
        target->kind == NODE_TUPLE || target->kind == NODE_LIST ? target->items.count : 1;
    if (range->range.form == RANGE_GROUPED || range->range.is_enumerated || names == axes)
        return;
    stager->node = target;
    reject_syntax(stager, "this loop has %u dimension%s but names %u ind%s%s", axes,
                  axes == 1 ? "" : "s", names, names == 1 ? "ex" : "ices",
                  names == 1 ? "; aj.grouped(...) gives them as one vector" : "");
}

static void run_counted(Stager *stager, const Node *node, const Object *range) {
    check_target(stager, node->control.target, range);
    uint32_t count = range->items.count / BOUND_COUNT;
    Axis axes[AJ_MAX_RANK] = {{.trips = ir_integer(&stager->builder, AJ_I32, 1)}};
    stager->may_wrap = true;
    for (uint32_t i = 0; i < count; i++)
        axes[i] = make_axis(stager, range, i);
    stager->may_wrap = false;
    // A function that leaves its loop early can only mean the iterations to run in order. So does
    // the prelude, except over the indices of an array.
    bool is_prelude = stager->frame->source->is_prelude && range->range.form != RANGE_GROUPED;
    bool is_serial =
        stager->nesting.is_serial || stager->serializes || is_prelude || range->range.stages ||
        ((node->control.holds_return || node->control.holds_break) && stager->frame->caller);
    stager->serializes &= is_prelude;
    if (is_serial)
        prepare_serial_target(stager, node->control.target);
    Exit loop;
    begin_exit(stager, &loop, EXIT_LOOP);
    loop.repeats = true;
    (is_serial ? run_serial : run_parallel)(stager, node, range, axes, MAX(count, 1));
    finish_loop(stager, node, &loop);
}

static bool needs_counting(Stager *stager, const Object *range) {
    return stager->frame->is_staged || range->range.has_tiles || range->range.stages ||
           is_run_time(stager, range) || range_length(stager, range) > UNROLL_LIMIT;
}

void run_for(Stager *stager, const Node *node) {
    const Node *source = node->control.test;
    if (!stager->frame->is_inlined) {
        unroll(stager, node, evaluate_value(stager, source), ASSIGN_VALUE);
        return;
    }
    if (is_static_call(stager, source)) {
        unroll(stager, node, evaluate_place(stager, source),
               stager->frame->is_staged ? DECLARE_ALIAS : ASSIGN_ALIAS);
        return;
    }
    Object *subject = evaluate_value(stager, source);
    bool is_array = subject->kind == KIND_ARRAY;
    if (is_array || (subject->kind == KIND_RANGE && needs_counting(stager, subject))) {
        stage_rest_of_call(stager);
        run_counted(stager, node, is_array ? array_indices(stager, subject) : subject);
        return;
    }
    bool was_serial = stager->nesting.is_serial;
    stager->nesting.is_serial = true;
    unroll(stager, node, subject, stager->frame->is_staged ? DECLARE_COPY : ASSIGN_VALUE);
    stager->nesting.is_serial = was_serial;
}

// ---- `while`

// The condition of the next trip, which is not evaluated after a `break`.
static Value next_condition(Stager *stager, const Node *test, bool is_endless) {
    if (stager->is_unreachable)
        return ir_boolean(&stager->builder, false);
    if (!stager->is_pending)
        return in_reach(stager, truth_value(stager, evaluate_value(stager, test)));
    if (is_endless)
        return emit_apply(stager, OP_NOT, VALUES(emit_get(stager, stager->exit->flag)));
    Position body = current_position(stager);
    Value go = ir_local(builder_here(stager), AJ_U1, 1);
    guard_pending(stager);
    emit_set(stager, go, truth_value(stager, evaluate_value(stager, test)));
    resume_at(stager, body);
    return emit_get(stager, go);
}

static void stage_while(Stager *stager, const Node *node) {
    const Node *test = node->control.test;
    bool was_serial = stager->nesting.is_serial;
    stager->nesting.is_serial = true;
    Object *first = evaluate_value(stager, test);
    stager->nesting.is_serial = was_serial;
    Value go = in_reach(stager, truth_value(stager, first));
    if (ir_is_number(stager->builder.function, go, 0))
        return;
    bool is_endless = is_number(first) && (test->kind <= NODE_INTEGER || test->kind == NODE_NAME);
    ir_begin_loop(builder_here(stager), ir_forever(&stager->builder), go, NO_VALUES);
    Nesting outer = enter_control(stager, true);
    run_iteration(stager, node, NULL, ASSIGN_VALUE);
    go = next_condition(stager, test, is_endless);
    ir_end(&stager->builder, VALUES(go));
    stager->depth--;
    stager->nesting = outer;
    stager->is_unreachable = is_endless;
}

void run_while(Stager *stager, const Node *node) {
    stage_rest_of_call(stager);
    Exit loop;
    begin_exit(stager, &loop, EXIT_LOOP);
    loop.repeats = stager->frame->is_staged;
    if (stager->frame->is_staged)
        stage_while(stager, node);
    while (!stager->frame->is_staged && !stager->is_unreachable &&
           constant_truth(stager, evaluate_value(stager, node->control.test), "the condition"))
        run_iteration(stager, node, NULL, ASSIGN_VALUE);
    finish_loop(stager, node, &loop);
}
