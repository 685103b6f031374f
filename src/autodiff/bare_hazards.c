// Each load that the launch may later overwrite gets a doubt, and the doubts that outlive dead code
// name the hazards.
#include "autodiff/bare_timeline.h"
#include "autodiff/plan.h"

typedef struct Doubter {
    Rewriter rewriter;
    Timeline *timeline;
    uint32_t index;
    const Values *accesses;
    HazardList *found;
    const Variation *variation;
    bool *tainted; // computed from a load in doubt
} Doubter;

static uint32_t axes_alike(Dependence *dependence, Value read, Value write) {
    Access a = ir_access(dependence->function, read);
    Access b = ir_access(dependence->function, write);
    uint32_t axes = 0;
    for (uint32_t axis = 0; a.memory == b.memory && axis < a.indices.count; axis++) {
        const Linear *p = stretch_of(dependence, a.indices.items[axis]).start;
        const Linear *q = stretch_of(dependence, b.indices.items[axis]).start;
        bool alike = p->count == q->count && p->constant == q->constant;
        for (uint32_t i = 0; alike && i < p->count; i++)
            alike =
                p->terms[i].value == q->terms[i].value && p->terms[i].factor == q->terms[i].factor;
        axes |= (uint32_t)alike << axis;
    }
    return axes;
}

static Order order_within(const Function *task, Value read, Value write) {
    if (write < read)
        return ORDER_UNKNOWN;
    const Region *common = ir_at(task, read)->region;
    while (!region_contains(common, ir_at(task, write)->region))
        common = common->parent;
    return task->body.arguments.count || ir_loop_around(task, common) ? ORDER_AFTER
                                                                      : ORDER_AFTER_ALL;
}

static void find_hazards(Doubter *doubter, Value read, const Array *array) {
    Dependence *own = dependence_in(doubter->timeline, doubter->index);
    const Function *function = own->function;
    Moment writes[MOST_OVERWRITES];
    uint32_t count =
        find_overwrites(doubter->timeline, (Moment){doubter->index, read}, writes, MOST_OVERWRITES);
    for (uint32_t i = 0; i < count; i++) {
        Value write = writes[i].access;
        const Dependence *other = dependence_in(doubter->timeline, writes[i].task);
        const Location *written = ir_at(other->function, write)->location;
        PUSH(function->arena, doubter->found,
             (Hazard){doubter->index, writes[i].task, read, write,
                      other == own ? order_within(function, read, write) : ORDER_AFTER_ALL,
                      other == own ? axes_alike(own, read, write) : 0,
                      function->kernel->messages.count, ir_at(function, read)->location,
                      array->name, written ? location_line(written) : 0, i + 1 == MOST_OVERWRITES});
    }
}

static Value doubt_softly(Builder *builder, Value value) {
    Value doubt = emit_doubt(builder, value, "may have been overwritten");
    LAST(builder->function->kernel->messages).kind = MESSAGE_WARNING;
    return doubt;
}

// Where a value in doubt is the last that its cell receives, later code reads it from there, and
// its derivative goes through the cell's. A tile would come back clipped.
static void reload_if_final(Doubter *doubter, Value store) {
    Rewriter *rewriter = &doubter->rewriter;
    const Function *from = rewriter->from;
    Access access = ir_access(from, store);
    const Array *array = ir_array_of(from, access.memory);
    if (!array || array->role != ARRAY_ARGUMENT || array->gradient == NO_ARRAY ||
        (from->kernel->carries_tangents && array->tangent == NO_ARRAY) ||
        !doubter->tainted[access.value] || ir_is_tiled_access(from, store) ||
        ir_at(from, access.value)->region != ir_at(from, store)->region)
        return;
    Values group = doubter->accesses[ir_memory_group(from, access.memory)];
    if (group.count > MOST_COMPARED ||
        !is_owned(dependence_in(doubter->timeline, doubter->index), doubter->variation, group))
        return;
    Moment later;
    if (find_overwrites(doubter->timeline, (Moment){doubter->index, store}, &later, 1))
        return;
    Access cell = rewritten_access(rewriter, store);
    rewriter->map[access.value] = ir_load(&rewriter->builder, cell.memory, cell.indices);
}

static Value doubt_read(Rewriter *rewriter, Value old) {
    Doubter *doubter = (Doubter *)rewriter;
    Builder *builder = &rewriter->builder;
    const Function *from = rewriter->from;
    Op op = ir_op(from, old);
    for (uint32_t i = 0; i < ir_at(from, old)->operands.count; i++)
        doubter->tainted[old] |= doubter->tainted[ir_operand(from, old, i)];
    if (op == OP_STORE) {
        Value store = rewrite_copy(rewriter, old);
        reload_if_final(doubter, old);
        return store;
    }
    bool reads = op == OP_LOAD || op == OP_ATOMIC_MIN || op == OP_ATOMIC_MAX;
    const Array *array = reads ? ir_array_accessed(from, old) : NULL;
    uint32_t known = doubter->found->count;
    if (array && (array->role == ARRAY_ARGUMENT || array->role == ARRAY_TANGENT) &&
        !array_holds_gradients(from->kernel, array))
        find_hazards(doubter, old, array);
    if (doubter->found->count == known)
        return rewrite_copy(rewriter, old);
    doubter->tainted[old] = true;
    if (op == OP_LOAD)
        return doubt_softly(builder, rewrite_copy(rewriter, old));
    Access access = rewritten_access(rewriter, old);
    access.value = doubt_softly(builder, access.value);
    return ir_memory_op(builder, op, access);
}

Function *doubt_overwritten(Timeline *timeline, uint32_t index, HazardList *found) {
    const Function *body = dependence_in(timeline, index)->function;
    Doubter doubter = {{.rule = doubt_read},
                       timeline,
                       index,
                       find_accesses(body, READS | WRITES),
                       found,
                       find_variation(body),
                       NEW_ARRAY(body->arena, bool, body->values.count)};
    return rewrite(&doubter.rewriter, body);
}

HazardList hazards_relied_on(const Tasks *tasks, const HazardList *found) {
    HazardList kept = {0};
    if (!found->count)
        return kept;
    const Kernel *kernel = tasks->items[0].body->kernel;
    bool *relied_on = NEW_ARRAY(tasks->items[0].body->arena, bool, kernel->messages.count);
    for (uint32_t i = 0; i < tasks->count; i++) {
        const Function *body = tasks->items[i].body;
        for (Value value = 1; value < body->values.count; value++)
            if (ir_op(body, value) == OP_DOUBT)
                relied_on[ir_at(body, value)->index] = true;
    }
    for (uint32_t i = 0; i < found->count; i++)
        if (relied_on[found->items[i].doubt])
            PUSH(kernel->arena, &kept, found->items[i]);
    return kept;
}

static Value lift(Rewriter *rewriter, Value old) {
    return ir_op(rewriter->from, old) == OP_DOUBT
               ? rewritten(rewriter, ir_operand(rewriter->from, old, 0))
               : rewrite_copy(rewriter, old);
}

Function *lift_doubts(const Function *function) {
    return rewrite(&(Rewriter){.rule = lift}, function);
}
