// Gives a task a second copy of its body, for vectors that lie wholly in the interior of its grid
// (analysis/edges.h). That copy has no mask, and no test, clamp or wrap for the edges.

#include "analysis/edges.h"
#include "ir/rewrite.h"
#include "opt/lower.h"

enum {
    LEAST_ACCESSES = 2,
    VALUES_FOR_AN_ACCESS = 100, // that are worth compiling twice
    MOST_COPIED_VALUES = 2000,
    LEAST_VECTORS_IN_A_ROW = 3,
};

typedef struct Copier {
    Rewriter rewriter;
    Edges edges;
} Copier;

// The bound is first brought to where no shift can make it wrap.
static Value place_of(Rewriter *rewriter, Edge edge) {
    Builder *builder = &rewriter->builder;
    if (!edge.bound)
        return ir_integer(builder, AJ_I64, edge.shift);
    Value bound = ir_cast(builder, AJ_I64, rewrite_expression(rewriter, edge.bound));
    bound = ir_with(builder, OP_MAX, ir_with(builder, OP_MIN, bound, UINT32_MAX), INT32_MIN);
    if (edge.is_modulus)
        bound = ir_select(builder, ir_with(builder, OP_LE, bound, GREATEST_INTERIOR), bound,
                          ir_integer(builder, AJ_I64, INT32_MIN));
    return ir_with(builder, OP_ADD, bound, edge.shift);
}

// All but the last two ops are the same for the whole launch.
static Value lies_within(Copier *copier, uint32_t axis) {
    Builder *builder = &copier->rewriter.builder;
    Value greatest = ir_integer(builder, AJ_I64, GREATEST_INTERIOR);
    Value low = ir_integer(builder, AJ_I64, 0), high = greatest;
    for (uint32_t i = 0; i < copier->edges.all.count; i++) {
        Edge edge = copier->edges.all.items[i];
        if (edge.axis == axis && edge.is_low)
            low = ir_binary(builder, OP_MAX, low, place_of(&copier->rewriter, edge));
        else if (edge.axis == axis)
            high = ir_binary(builder, OP_MIN, high, place_of(&copier->rewriter, edge));
    }
    Value counter = builder->function->body.arguments.items[axis];
    Type type = integer_type(type_width(ir_type(builder->function, counter)), false);
    Value count = ir_with(builder, OP_ADD, ir_binary(builder, OP_SUB, high, low), 1);
    count = ir_cast(builder, type, ir_with(builder, OP_MAX, count, 0));
    Value place =
        ir_binary(builder, OP_SUB, ir_cast(builder, type, counter), ir_cast(builder, type, low));
    return ir_binary(builder, OP_LT, place, count);
}

static bool has_edge(const Edges *edges, uint32_t axis) {
    for (uint32_t i = 0; i < edges->all.count; i++)
        if (edges->all.items[i].axis == axis)
            return true;
    return false;
}

static Value apply_outcome(Rewriter *rewriter, Value old) {
    Outcome outcome = ((Copier *)rewriter)->edges.outcomes[old];
    if (!outcome.is_known)
        return rewrite_copy(rewriter, old);
    if (!outcome.same)
        return ir_boolean(&rewriter->builder, outcome.truth);
    Value same = rewritten(rewriter, outcome.same);
    return outcome.less
               ? ir_binary(&rewriter->builder, OP_SUB, same, rewritten(rewriter, outcome.less))
               : same;
}

static const char *decline(const Task *task, const Edges *edges) {
    const Function *body = task->body;
    uint32_t trips = ir_at(body, LAST(body->body.arguments))->limit;
    if (ir_contains(body, OP_MESSAGE))
        return "the task has checks or prints";
    if (body->values.count > MOST_COPIED_VALUES)
        return "the task is large";
    if (body->values.count / VALUES_FOR_AN_ACCESS > edges->accesses)
        return "little of the task depends on the edges";
    return trips && trips < LEAST_VECTORS_IN_A_ROW * task->lanes ? "its rows are short" : NULL;
}

bool has_interior(const Task *task, Notes *notes) {
    if (task->lanes == 1 || task->cooperates)
        return false;
    Edges edges = find_edges(task->body);
    if (edges.accesses < LEAST_ACCESSES)
        return false;
    const char *reason = decline(task, &edges);
    notes_add(notes, (Note){"branch", reason ? "masked" : "interior", reason,
                            ir_at(task->body, edges.first_access)->location});
    return !reason;
}

Function *copy_interior(const Function *task) {
    Copier copier = {.edges = find_edges(task)};
    Rewriter *rewriter = &copier.rewriter;
    Builder *builder = &rewriter->builder;
    rewriter_start(rewriter, task);
    Value inside = ir_boolean(builder, true);
    for (uint32_t axis = 0; axis < task->body.arguments.count; axis++)
        if (has_edge(&copier.edges, axis))
            inside = ir_binary(builder, OP_AND, inside, lies_within(&copier, axis));
    ir_begin_if(builder, ir_unary(builder, OP_EVERY_LANE, inside));
    rewriter->rule = apply_outcome;
    rewrite_region(rewriter, &task->body);
    ir_begin_else(builder, NO_VALUES);
    rewriter->rule = NULL;
    rewrite_region(rewriter, &task->body);
    ir_end(builder, NO_VALUES);
    return builder->function;
}
