// Assembles a gradient task. The backward sweep is written first, into a function that is thrown
// away, to learn which forward values it needs. Then the replay and the sweep are written for good.

#include "autodiff/plan.h"

void add_shared_gradients(const Tasks *tasks) {
    for (uint32_t i = 0; i < tasks->count; i++) {
        const Function *body = tasks->items[i].body;
        Activity activity = find_activity(body, REVERSE_MODE);
        for (Value value = 1; value < body->values.count; value++) {
            const Array *array = ir_array_of(body, value);
            if (array && array->role == ARRAY_SHARED && activity.varied[value])
                kernel_add_gradient(body->kernel, ir_at(body, value)->index);
        }
    }
}

// The forward shape, with the depth of each stream that is known at launch.
static Function *shape_with_depths(const Plan *plan, const Function *forward_shape) {
    const Function *forward = plan->forward;
    Function *shape = function_copy(forward->arena, forward_shape);
    Values yields = shape->body.yields;
    Rewriter rewriter = {0};
    rewriter_start_at(&rewriter, forward, builder_for(shape));
    Builder *builder = &rewriter.builder;
    Value *depths = NEW_ARRAY(forward->arena, Value, forward->values.count);
    depths[NO_VALUE] = ir_constant(builder, AJ_U64, 1);
    for (Value loop = 1; loop < forward->values.count; loop++) {
        if (ir_op(forward, loop) != OP_LOOP || !plan->swept[loop])
            continue;
        depths[loop] = ir_constant(builder, AJ_U64, 0);
        if (plan->loops[loop].fixed) {
            Value trips = rewrite_expression(&rewriter, ir_operand(forward, loop, LOOP_TRIPS));
            trips = ir_cast(builder, AJ_U64, as_unsigned(builder, trips));
            Value outer = depths[ir_loop_around(forward, ir_at(forward, loop)->region)];
            Value depth =
                ir_binary(builder, OP_MUL, outer, ir_with(builder, OP_MIN, trips, UINT32_MAX));
            depths[loop] = ir_with(builder, OP_MIN, depth, UINT32_MAX);
        }
        PUSH(forward->arena, &yields, depths[loop]);
    }
    if (plan->has_scratch)
        PUSH(forward->arena, &yields, depths[NO_VALUE]);
    ir_return(builder, yields);
    return shape;
}

static void list_read_at_exit(const Plan *plan, Task *gradient) {
    const Function *forward = plan->forward;
    for (Value value = 1; value < forward->values.count; value++) {
        Op op = ir_op(forward, value);
        if (plan->swept[value] && (op == OP_ATOMIC_MIN || op == OP_ATOMIC_MAX))
            PUSH(forward->kernel->arena, &gradient->read_at_exit,
                 ir_at(forward, ir_operand(forward, value, 0))->index);
    }
}

Task reverse_task(const Task *forward, ReverseOptions options) {
    const Function *body = forward->body;
    Plan plan = plan_reverse(body, options);
    Builder draft = builder_for(function_create(body->arena, body->kernel));
    emit_backward(&plan, &draft, true);
    choose_supply(&plan);

    Rewriter start = {0};
    rewriter_start(&start, body);
    Builder *builder = &start.builder;
    Task gradient = {.location = forward->location, .body = builder->function, .is_gradient = true};
    if (draft.function->body.body.count) {
        list_read_at_exit(&plan, &gradient);
        emit_race_checks(body, plan.swept, builder);
        ir_begin_if(builder, emit_replay(&plan, &gradient, builder));
        emit_backward(&plan, builder, false);
        ir_end(builder, NO_VALUES);
    }
    gradient.shape = shape_with_depths(&plan, forward->shape);
    return gradient;
}

void reject_doubts(const Function *function) {
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *doubt = ir_at(function, value);
        if (doubt->op != OP_DOUBT)
            continue;
        const Message *reason = &function->kernel->messages.items[doubt->index];
        if (reason->kind != MESSAGE_WARNING)
            fail(function->arena->environment, AJ_ERROR_GRADIENT, reason->location, "%s",
                 reason->pieces.items[0].text);
    }
}

static Value sever(Rewriter *rewriter, Value old) {
    const Function *from = rewriter->from;
    Op op = ir_op(from, old);
    if (!op_is(op, WRITES) || !type_in(ir_type(from, ir_operand(from, old, 0)), FLOATS))
        return rewrite_copy(rewriter, old);
    Access access = rewritten_access(rewriter, old);
    access.value = ir_unary(&rewriter->builder, OP_DETACH, access.value);
    return ir_memory_op(&rewriter->builder, op, access);
}

Function *sever_stores(const Function *task) { return rewrite(&(Rewriter){.rule = sever}, task); }
