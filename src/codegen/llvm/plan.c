#include "codegen/llvm/plan.h"

#include <stdlib.h>

enum {
    // Each step of a stride costs a load and a shuffle, so the code for a whole element grows with
    // the square of its size.
    MAX_STRIDE = 4,
    // In a larger body the mask is a small part of the work, and a second copy is slow to compile.
    MAX_SPLIT_SIZE = 64,
    // Up to here, one function compiles about as fast as several, and runs faster. Branches are
    // what make a large function slow to compile, so each counts as several values.
    MAX_WHOLE_SIZE = 4096,
    BRANCH_SIZE = 16,
    MIN_STREAMED_BYTES = 16,
};

// How a task uses the arrays that may overlap one another.
typedef struct GroupUse {
    uint32_t accesses;
    Op op;
    Type type;
    bool is_mixed; // not all accesses are that op on that type, with no result in use
} GroupUse;

typedef struct Planner {
    Arena *arena;
    const InstructionSet *set;
    const Task *task;
    const Function *function;
    LaneLayout layout;
    Notes *notes;
    Map groups;
    TaskPlan plan;
} Planner;

static bool is_access(Op op) { return op_is(op, READS | WRITES); }

// NULL for a private array, or a common one.
static GroupUse *group_use(Planner *planner, Value access) {
    const Array *array = ir_array_of(planner->function, ir_operand(planner->function, access, 0));
    if (!array)
        return NULL;
    Word *word = map_insert(planner->arena, &planner->groups, &array->group, sizeof(array->group));
    if (!word->pointer)
        word->pointer = NEW(planner->arena, GroupUse);
    return word->pointer;
}

static Type element_type(const Planner *planner, Value access) {
    return ir_type(planner->function, ir_operand(planner->function, access, 0));
}

static Shape offset_shape(const Planner *planner, Value access) {
    return planner->plan.shapes[ir_access(planner->function, access).indices.items[0]];
}

static void survey(Planner *planner) {
    const Function *function = planner->function;
    uint32_t size = 0;
    uint64_t whole_size = 0;
    for (Value value = 1; value < function->values.count; value++) {
        Op op = ir_op(function, value);
        size += !planner->plan.shapes[value].invariant;
        whole_size += op_region_count(op) ? BRANCH_SIZE : 1;
        planner->plan.needs.has_loops |= op == OP_LOOP;
        GroupUse *use = is_access(op) ? group_use(planner, value) : NULL;
        if (!use)
            continue;
        Type type = element_type(planner, value);
        use->is_mixed |= planner->plan.uses[value] > 0 ||
                         (use->accesses > 0 && (use->op != op || use->type != type));
        use->accesses++;
        use->op = op;
        use->type = type;
    }
    planner->plan.has_parts = whole_size > MAX_WHOLE_SIZE;
    planner->plan.splits_tail = planner->layout == LAYOUT_ROWS && size <= MAX_SPLIT_SIZE &&
                                !planner->plan.needs.has_loops &&
                                !ir_contains(function, OP_EVERY_LANE);
}

typedef struct Choice {
    unsigned path;
    const char *reason;
} Choice;

static Choice choose_reach(Planner *planner, Value access) {
    Shape offset = offset_shape(planner, access);
    if (planner->layout == LAYOUT_SCALAR)
        return (Choice){REACH_SCALAR, NULL};
    // The lanes' private arrays are interleaved.
    if (ir_op(planner->function, ir_operand(planner->function, access, 0)) == OP_LOCAL)
        return offset.variation == UNIFORM
                   ? (Choice){REACH_VECTOR, NULL}
                   : (Choice){REACH_APART, "the index of a private array differs between lanes"};
    if (offset.variation == UNIFORM)
        return (Choice){REACH_SCALAR, NULL};
    if (offset.stride == 0)
        return (Choice){REACH_APART, "the offset has no known step from lane to lane"};
    if (offset.stride < -MAX_STRIDE || offset.stride > MAX_STRIDE)
        return (Choice){REACH_APART, arena_format(planner->arena, "lanes are %lld elements apart",
                                                  (long long)offset.stride)};
    if (llabs(offset.stride) > 1 && op_is(ir_op(planner->function, access), WRITES) &&
        !takes_type(planner->set->masked_from, element_type(planner, access)))
        return (Choice){REACH_APART,
                        arena_format(planner->arena, "%s has no masked store to skip the gaps with",
                                     planner->set->title)};
    return (Choice){offset.stride == 1 ? REACH_VECTOR : REACH_STRIDED,
                    offset.variation == OFTEN_AFFINE
                        ? "the step is checked at run time, and lanes go apart where it fails"
                        : NULL};
}

static Choice choose_atomic(Planner *planner, Value atomic, Reach reach) {
    const GroupUse *use = group_use(planner, atomic);
    Op op = atomic_arithmetic(ir_op(planner->function, atomic));
    if (planner->layout == LAYOUT_SCALAR || !use)
        return (Choice){ATOMIC_PLAIN, NULL};
    if (reach == REACH_APART ||
        (reach != REACH_SCALAR && offset_shape(planner, atomic).variation != AFFINE))
        return (Choice){ATOMIC_LANES, "the lanes' cells are not known to be one, or side by side"};
    if (reach != REACH_SCALAR)
        return (Choice){ATOMIC_VECTOR, NULL};
    if (planner->plan.uses[atomic] > 0)
        return (Choice){ATOMIC_LANES, "its result is used"};
    // A product of the lanes could overflow where the cell's running product does not.
    if (op == OP_COUNT || op == OP_MUL)
        return (Choice){ATOMIC_LANES, "its operands cannot be combined first"};
    if (!offset_shape(planner, atomic).invariant)
        return (Choice){ATOMIC_REDUCE, "the cell changes during the launch"};
    if (use->is_mixed)
        return (Choice){ATOMIC_REDUCE, "the task uses this memory in another way too"};
    return (Choice){ATOMIC_ACCUMULATE, NULL};
}

static void plan_ledger(Planner *planner, Value add) {
    const Values *buffers = &planner->task->buffers;
    uint32_t buffer = 0;
    while (buffer < MIN(buffers->count, MOST_LEDGERS) &&
           buffers->items[buffer] != ir_operand(planner->function, add, 0))
        buffer++;
    const char *reason = NULL;
    if (group_use(planner, add)->is_mixed)
        reason = "the task uses this memory in another way too, or uses what an atomic returns";
    else if (type_width(element_type(planner, add)) < 32)
        reason = "its elements have fewer than 32 bits";
    else if (buffer == MOST_LEDGERS)
        reason = "the task has too many arrays";
    notes_add(planner->notes, (Note){"sums", reason ? "shared" : "private", reason,
                                     ir_at(planner->function, add)->location});
    if (reason)
        return;
    planner->plan.accesses[add].ledger = buffer + 1;
    planner->plan.needs.summed |= (uint64_t)1 << buffer;
}

static void plan_deferral(Planner *planner, Value add) {
    const char *reason = NULL;
    if (group_use(planner, add)->is_mixed)
        reason = "the task uses this memory in another way too";
    else if (planner->plan.has_parts)
        reason = "the task is compiled in parts";
    notes_add(planner->notes, (Note){"reduction", reason ? "immediate" : "deferred", reason,
                                     ir_at(planner->function, add)->location});
    planner->plan.accesses[add].is_deferred = !reason;
}

// Only an output that is written densely and never read gains from going around the cache.
static bool can_stream(Planner *planner, Value store) {
    const GroupUse *use = group_use(planner, store);
    Shape offset = offset_shape(planner, store);
    return planner->set->has_streaming && planner->plan.splits_tail && use && use->accesses == 1 &&
           offset.variation == AFFINE && offset.stride == 1 &&
           ir_at(planner->function, store)->region == &planner->function->body &&
           type_size(use->type) * planner->set->lanes >= MIN_STREAMED_BYTES;
}

static void choose_paths(Planner *planner, Value access) {
    AccessPlan *plan = &planner->plan.accesses[access];
    plan->reach = (Reach)choose_reach(planner, access).path;
    if (op_is_atomic(ir_op(planner->function, access)))
        plan->atomic = (AtomicPath)choose_atomic(planner, access, plan->reach).path;
}

// Once strips and bundles are known.
static void plan_access(Planner *planner, Value access) {
    static const char *const reach_names[] = {"scalar", "vector", "strided", "gather"};
    static const char *const atomic_names[] = {"plain", "accumulate", "reduce", "vector", "lanes"};
    const Instruction *instruction = ir_at(planner->function, access);
    AccessPlan *plan = &planner->plan.accesses[access];
    Choice reach = choose_reach(planner, access);
    Note note = {"access", reach_names[reach.path], reach.reason, instruction->location};
    if (op_is_atomic(instruction->op)) {
        Choice atomic = choose_atomic(planner, access, plan->reach);
        note = (Note){"atomic", atomic_names[atomic.path], atomic.reason, instruction->location};
    } else if (instruction->op == OP_STORE && plan->reach == REACH_APART) {
        note.choice = "scatter";
    } else if (instruction->op == OP_STORE && can_stream(planner, access)) {
        plan->streams = true;
        planner->plan.needs.streamed_size += type_size(element_type(planner, access));
        notes_add(planner->notes, (Note){"cache", "bypass", NULL, instruction->location});
    }
    if (plan->bundle && plan->bundle->is_dense)
        note = (Note){"access", "dense", NULL, note.location};
    else if (plan->bundle)
        note.choice = plan->atomic == ATOMIC_REDUCE ? "reduce bundle" : "bundle";
    if (plan->bundle && plan->bundle->may_be_dense)
        note.reason = plan->bundle->may_be_dense;
    if (plan->strip)
        note = (Note){note.topic, "strip", NULL, note.location};
    if (plan->no_strip)
        note.reason = arena_format(planner->arena, "%s; it has no strip, since %s", note.reason,
                                   plan->no_strip);
    notes_add(planner->notes, note);
    if (instruction->op == OP_ATOMIC_ADD && plan->atomic > ATOMIC_ACCUMULATE)
        plan_ledger(planner, access);
    if (instruction->op == OP_ATOMIC_ADD && plan->atomic == ATOMIC_REDUCE)
        plan_deferral(planner, access);
}

TaskPlan plan_task(Arena *arena, const InstructionSet *set, const SimdTask *task, Notes *notes) {
    static const Note layouts[] = {
        [LAYOUT_SCALAR] = {"lanes", "scalar", "the task is serial", NULL},
        [LAYOUT_ROWS] = {"lanes", "rows", NULL, NULL},
        [LAYOUT_FLAT] = {"lanes", "flat", "the last axis would fill at most half the lanes", NULL},
        [LAYOUT_WORKER] = {"lanes", "tile", NULL, NULL},
    };
    Note note = layouts[task->layout];
    note.location = task->task->location;
    notes_add(notes, note);

    const Function *function = task->task->body;
    Planner planner = {
        .arena = arena,
        .set = set,
        .task = task->task,
        .function = function,
        .layout = task->layout,
        .notes = notes,
        .plan = {.shapes = analyse_uniformity(arena, function, task->layout),
                 .uses = ir_count_uses(function),
                 .accesses = NEW_ARRAY(arena, AccessPlan, function->values.count)},
    };
    survey(&planner);
    if (planner.plan.has_parts)
        notes_add(notes, (Note){"code", "parts", "as one function it would be slow to compile",
                                task->task->location});
    for (Value value = 1; value < function->values.count; value++)
        if (is_access(ir_op(function, value)))
            choose_paths(&planner, value);
    if (task->layout == LAYOUT_ROWS || task->layout == LAYOUT_FLAT) {
        plan_strips(arena, function, &planner.plan);
        plan_bundles(arena, function, &planner.plan);
    }
    for (Value value = 1; value < function->values.count; value++)
        if (is_access(ir_op(function, value)))
            plan_access(&planner, value);
    return planner.plan;
}
