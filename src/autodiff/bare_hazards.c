// Each load that the launch may later overwrite gets a doubt, and the doubts that outlive dead code
// name the hazards.
#include "autodiff/bare.h"
#include "autodiff/plan.h"

// One more than this many hazards of one read stands for all the rest.
enum { MOST_LISTED = 256 };

typedef struct Event {
    uint32_t task;
    Value access;
    uint32_t next_write, next_unlike; // from here on, the first write and the first other op
    uint32_t array;                   // that all writes from here on name, or NO_ARRAY
    Range *hull;                      // of their indices, along each axis of it
} Event;

typedef VECTOR(Event) Events;

struct Timeline {
    const Tasks *tasks;
    Dependence *dependences; // for each task
    Events *groups;          // for each group of arrays, its accesses in the order of the source
};

typedef struct Doubter {
    Rewriter rewriter;
    Timeline *timeline;
    uint32_t index;
    const Values *accesses;
    HazardList *found;
    const Variation *variation;
    bool *tainted; // computed from a load in doubt
} Doubter;

static void summarise(Timeline *timeline, Events events, uint32_t at) {
    Event *event = &events.items[at];
    Dependence *dependence = &timeline->dependences[event->task];
    const Function *function = dependence->function;
    const Event *next = at + 1 < events.count ? event + 1 : NULL;
    Op op = ir_op(function, event->access);
    bool is_like_next = next && ir_op(timeline->tasks->items[next->task].body, next->access) == op;
    event->next_unlike = is_like_next ? next->next_unlike : at + 1;
    event->next_write = next ? next->next_write : events.count;
    if (!op_is(op, WRITES))
        return;
    const Event *later = event->next_write < events.count ? &events.items[event->next_write] : NULL;
    Access access = ir_access(function, event->access);
    uint32_t array = ir_at(function, access.memory)->index;
    event->next_write = at;
    event->array = !later || later->array == array ? array : NO_ARRAY;
    event->hull = NEW_ARRAY(function->arena, Range, access.indices.count);
    for (uint32_t axis = 0; event->array != NO_ARRAY && axis < access.indices.count; axis++) {
        Range own = range_of(&dependence->ranges, access.indices.items[axis]);
        event->hull[axis] = later ? ranges_join(own, later->hull[axis]) : own;
    }
}

Timeline *list_accesses(const Tasks *tasks) {
    if (!tasks->count)
        return NULL;
    Arena *arena = tasks->items[0].body->arena;
    uint32_t group_count = tasks->items[0].body->kernel->arrays.count;
    Timeline *timeline = NEW(arena, Timeline);
    *timeline = (Timeline){tasks, NEW_ARRAY(arena, Dependence, tasks->count),
                           NEW_ARRAY(arena, Events, group_count)};
    for (uint32_t task = 0; task < tasks->count; task++) {
        const Function *body = tasks->items[task].body;
        timeline->dependences[task] = dependence_create(body);
        for (Value value = 1; value < body->values.count; value++) {
            const Array *array = ir_array_accessed(body, value);
            if (array)
                PUSH(arena, &timeline->groups[array->group],
                     (Event){.task = task, .access = value});
        }
    }
    for (uint32_t group = 0; group < group_count; group++)
        for (uint32_t at = timeline->groups[group].count; at-- > 0;)
            summarise(timeline, timeline->groups[group], at);
    return timeline;
}

// The position of the first event that is not before this place.
static uint32_t find_event(Events events, uint32_t task, Value value) {
    uint32_t low = 0;
    for (uint32_t high = events.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        const Event *event = &events.items[middle];
        if (event->task < task || (event->task == task && event->access < value))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool misses_all_from(Dependence *dependence, Value read, const Event *write) {
    Access access = ir_access(dependence->function, read);
    if (ir_at(dependence->function, access.memory)->index != write->array)
        return false;
    for (uint32_t axis = 0; axis < access.indices.count; axis++)
        if (ranges_apart(range_of(&dependence->ranges, access.indices.items[axis]),
                         write->hull[axis]))
            return true;
    return false;
}

static bool is_same_leaf(const Instruction *a, const Instruction *b) {
    return !a->region && a->op == b->op && a->type == b->type && a->bits == b->bits;
}

// For indices of two different tasks, which can share only leaves.
static bool indices_differ(Dependence *first, Value a, Dependence *second, Value b) {
    Range x = range_of(&first->ranges, a);
    Range y = range_of(&second->ranges, b);
    if (ranges_apart(x, y))
        return true;
    const Linear *p = linear_form(first, a);
    const Linear *q = linear_form(second, b);
    bool alike = p->count == q->count;
    for (uint32_t i = 0; alike && i < p->count; i++)
        alike = p->terms[i].factor == q->terms[i].factor &&
                is_same_leaf(ir_at(first->function, p->terms[i].value),
                             ir_at(second->function, q->terms[i].value));
    return alike && p->constant != q->constant;
}

static bool later_task_may_touch(Dependence *first, Value read, Dependence *second, Value write) {
    Access a = ir_access(first->function, read);
    Access b = ir_access(second->function, write);
    if (!is_same_leaf(ir_at(first->function, a.memory), ir_at(second->function, b.memory)))
        return true;
    for (uint32_t axis = 0; axis < a.indices.count; axis++)
        if (indices_differ(first, a.indices.items[axis], second, b.indices.items[axis]))
            return false;
    return true;
}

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

// Where the writes that may follow `read` begin. A minimum or maximum reads the final value of its
// cell, which more of its kind do not spoil until something else uses the array.
static uint32_t first_threat(const Doubter *doubter, Events events, Value read) {
    const Function *function = doubter->rewriter.from;
    Value start = read;
    for (const Region *region = ir_at(function, read)->region; region->owner;
         region = region->parent)
        if (ir_op(function, region->owner) == OP_LOOP)
            start = region->owner;
    const Event *first = &events.items[find_event(events, doubter->index, NO_VALUE)];
    Op op = ir_op(function, read);
    bool is_contest = op_is_atomic(op) && ir_op(function, first->access) == op;
    return MAX(find_event(events, doubter->index, start), is_contest ? first->next_unlike : 0);
}

// Lists the writes that may change the cell after `read`, or at most so many of them.
static void find_hazards(Doubter *doubter, Value read, const Array *array, uint32_t most) {
    Dependence *own = &doubter->timeline->dependences[doubter->index];
    const Function *function = own->function;
    Events events = doubter->timeline->groups[array->group];
    for (uint32_t at = first_threat(doubter, events, read), listed = 0;
         listed < most && at < events.count && events.items[at].next_write < events.count; at++) {
        at = events.items[at].next_write;
        const Event *write = &events.items[at];
        if (misses_all_from(own, read, write))
            return;
        Dependence *other = &doubter->timeline->dependences[write->task];
        if (!(other == own ? may_follow(own, read, write->access)
                           : later_task_may_touch(own, read, other, write->access)))
            continue;
        const Location *written = ir_at(other->function, write->access)->location;
        PUSH(function->arena, doubter->found,
             (Hazard){doubter->index, write->task, read, write->access,
                      other == own ? order_within(function, read, write->access) : ORDER_AFTER_ALL,
                      other == own ? axes_alike(own, read, write->access) : 0,
                      function->kernel->messages.count, ir_at(function, read)->location,
                      array->name, written ? location_line(written) : 0, ++listed > MOST_LISTED});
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
        !is_owned(&doubter->timeline->dependences[doubter->index], doubter->variation, group))
        return;
    uint32_t known = doubter->found->count;
    find_hazards(doubter, store, array, 1);
    if (doubter->found->count == known) {
        Access cell = rewritten_access(rewriter, store);
        rewriter->map[access.value] = ir_load(&rewriter->builder, cell.memory, cell.indices);
    }
    doubter->found->count = known;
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
        find_hazards(doubter, old, array, MOST_LISTED + 1);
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
    const Function *body = timeline->tasks->items[index].body;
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
