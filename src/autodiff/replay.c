// The first half of a gradient task: the forward task again, without its visible effects, and
// with a store for each value that the backward sweep cannot or should not recompute.

#include "autodiff/plan.h"

enum { SHALLOW_REGIONS = 10 };

typedef struct Replayer {
    Rewriter rewriter;
    Plan *plan;
} Replayer;

Value emit_doubt(Builder *builder, Value value, const char *reason) {
    Kernel *kernel = builder->function->kernel;
    uint32_t message = kernel_add_notice(kernel, MESSAGE_FAULT, builder->location, reason);
    return ir_emit(builder, OP_DOUBT, ir_type(builder->function, value), message, VALUES(value));
}

Value doubt_atomic_result(Builder *builder, Type type) {
    return emit_doubt(
        builder, ir_unknown(builder, type),
        "the gradient needs the value that this atomic returned, which depends on the "
        "order in which iterations ran; store it in an array and use it in a later loop");
}

// One cell that `region` writes. Every region around it would have to yield a local, which makes
// the code of a nest grow with the square of its depth. So a deep one gets scratch memory.
static Value declare_cell(Plan *plan, Builder *builder, const Region *region, Type type) {
    for (int depth = 0; depth < SHALLOW_REGIONS && region->owner; depth++)
        region = region->parent;
    if (!region->owner)
        return ir_local(builder, type, 1);
    plan->has_scratch = true;
    return ir_emit(builder, OP_SAVED, type, plan->swept_loops, NO_VALUES);
}

// Memory for a value of `region`: a column of its loop's records, or one cell outside loops.
static Value declare_kept(Plan *plan, Builder *builder, const Region *region, Type type) {
    Value loop = ir_loop_around(plan->forward, region);
    if (!loop)
        return declare_cell(plan, builder, region, type);
    return ir_emit(builder, OP_SAVED, type, plan->loops[loop].stream, NO_VALUES);
}

static void declare_loop(Plan *plan, Task *gradient, Builder *builder, Value loop) {
    const Instruction *instruction = ir_at(plan->forward, loop);
    LoopPlan *loop_plan = &plan->loops[loop];
    loop_plan->stream = gradient->streams.count;
    PUSH(plan->forward->kernel->arena, &gradient->streams,
         (Stream){.location = instruction->location, .measured = !loop_plan->fixed});
    Type counter = ir_type(plan->forward, instruction->operands.items[LOOP_TRIPS]);
    if (ir_loop_exits_early(plan->forward, loop))
        loop_plan->kept_trips = declare_kept(plan, builder, instruction->region,
                                             integer_type(type_width(counter), false));
    if (!loop_plan->fixed) {
        loop_plan->top = declare_cell(plan, builder, instruction->region, AJ_U32);
        ir_set(builder, loop_plan->top, ir_constant(builder, AJ_U32, 0));
        loop_plan->kept_base = declare_kept(plan, builder, instruction->region, AJ_U32);
    }
}

static void keep(Replayer *replayer, Value memory, const Region *region, Value value) {
    Builder *builder = &replayer->rewriter.builder;
    if (!memory)
        return;
    Value index = kept_index(replayer->plan, builder, region);
    ir_store(builder, memory, VALUES(index), value);
}

static void save(Replayer *replayer, Values values) {
    for (uint32_t i = 0; i < values.count; i++) {
        Value old = values.items[i];
        keep(replayer, replayer->plan->kept[old], ir_at(replayer->rewriter.from, old)->region,
             replayer->rewriter.map[old]);
    }
}

// Stops at the greatest u32, which no stream has room for.
static Value saturating_sum(Builder *builder, Value base, Value trips) {
    if (ir_type(builder->function, trips) == AJ_U64)
        trips = ir_cast(builder, AJ_U32, ir_with(builder, OP_MIN, trips, UINT32_MAX));
    Value room = ir_unary(builder, OP_NOT, base);
    return ir_binary(builder, OP_ADD, base, ir_binary(builder, OP_MIN, trips, room));
}

// Lanes that start a loop together take the same base, so that their records lie side by side.
static void replay_loop(Replayer *replayer, Value old) {
    Rewriter *rewriter = &replayer->rewriter;
    Builder *builder = &rewriter->builder;
    const Instruction *loop = ir_at(rewriter->from, old);
    const Region *body = &loop->control->regions[0];
    LoopPlan *plan = &replayer->plan->loops[old];
    Arena *arena = rewriter->from->arena;
    Values operands = rewritten_list(rewriter, loop->operands);
    Value trips = operands.items[LOOP_TRIPS];
    Value base =
        plan->fixed ? NO_VALUE : agreed_count(replayer->plan, builder, ir_get(builder, plan->top));
    if (plan->kept_trips) {
        Value none = ir_constant(builder, ir_type(builder->function, plan->kept_trips), 0);
        PUSH(arena, &operands, none);
    }

    ir_begin(builder, OP_LOOP, operands);
    Values arguments = builder->region->arguments;
    rewriter_bind(rewriter, body->arguments, arguments);
    plan->record = record_number(replayer->plan, builder, old, arguments.items[0], trips, base);
    save(replayer, body->arguments);
    Values yields = rewrite_region(rewriter, body);
    builder->location = loop->location;
    if (plan->kept_trips) {
        Value next = ir_with(builder, OP_ADD, as_unsigned(builder, arguments.items[0]), 1);
        Value done = ir_binary(builder, OP_MAX, LAST(arguments), next);
        PUSH(arena, &yields, done);
    }
    Values results = ir_end(builder, yields);
    rewriter_bind(rewriter, loop->control->results, results);

    Value done = plan->kept_trips ? LAST(results) : as_unsigned(builder, trips);
    keep(replayer, plan->kept_trips, loop->region, done);
    keep(replayer, plan->kept_base, loop->region, base);
    if (!plan->fixed)
        ir_set(builder, plan->top, saturating_sum(builder, base, done));
}

static Value replay_access(Replayer *replayer, Value old) {
    Rewriter *rewriter = &replayer->rewriter;
    const Instruction *access = ir_at(rewriter->from, old);
    const Array *array = ir_array_of(rewriter->from, access->operands.items[0]);
    Value value = NO_VALUE;
    if (access->op == OP_LOAD || replayer->plan->performed[old])
        value = rewrite_copy(rewriter, old);
    if (array && op_is_atomic(access->op))
        return doubt_atomic_result(&rewriter->builder, access->type);
    if (array && array_holds_gradients(rewriter->from->kernel, array) && access->op == OP_LOAD)
        return emit_doubt(
            &rewriter->builder, value,
            "the gradient needs this value, but the backward pass changes the gradient "
            "array that it comes from; copy it to another array first");
    return value;
}

static Value replay(Rewriter *rewriter, Value old) {
    Replayer *replayer = (Replayer *)rewriter;
    const Instruction *instruction = ir_at(rewriter->from, old);
    if (instruction->op == OP_LOOP && replayer->plan->swept[old])
        replay_loop(replayer, old);
    else if (op_is(instruction->op, READS | WRITES))
        rewriter->map[old] = replay_access(replayer, old);
    else if (instruction->op != OP_MESSAGE)
        rewriter->map[old] = rewrite_copy(rewriter, old);
    rewriter->builder.location = instruction->location;
    save(replayer, op_region_count(instruction->op) ? instruction->control->results : VALUES(old));
    return rewriter->map[old];
}

Value emit_replay(Plan *plan, Task *gradient, Builder *builder) {
    const Function *forward = plan->forward;
    for (Value value = 1; value < forward->values.count; value++) {
        const Instruction *instruction = ir_at(forward, value);
        builder->location = instruction->location;
        if (instruction->op == OP_LOOP && plan->swept[value])
            declare_loop(plan, gradient, builder, value);
        if (plan->supply[value] == SAVED)
            plan->kept[value] = declare_kept(plan, builder, instruction->region, instruction->type);
    }
    if (plan->has_scratch)
        PUSH(forward->kernel->arena, &gradient->streams,
             (Stream){.location = gradient->location, .is_scratch = true});

    Replayer replayer = {{.rule = replay}, plan};
    rewriter_start_at(&replayer.rewriter, forward, *builder);
    rewriter_bind(&replayer.rewriter, forward->body.arguments, builder->function->body.arguments);
    rewrite_region(&replayer.rewriter, &forward->body);

    Value all_fit = ir_boolean(builder, true);
    for (Value value = 1; value < forward->values.count; value++) {
        const LoopPlan *loop = &plan->loops[value];
        if (!loop->top)
            continue;
        builder->location = ir_at(forward, value)->location;
        Value depth = ir_get(builder, loop->top);
        Value fits = ir_emit(builder, OP_FITS, AJ_U1, loop->stream, VALUES(depth));
        all_fit = ir_binary(builder, OP_AND, all_fit, fits);
    }
    return all_fit;
}
