// Copies a task instruction by instruction, and follows each active one with its tangent. Control
// ops carry tangents beside their values, and each access is mirrored on the tangent of its memory.
// The values' own instructions are left as they are, so they round as in a plain launch.
//
// An atomic and its mirror are two steps, and other iterations may come between them. That does no
// harm to a sum. Minima and maxima are settled by a task that runs first, so that each iteration
// can see whether it won. Whatever else depends on the order of the steps is refused.

#include "autodiff/forward.h"

#include "autodiff/plan.h"
#include "autodiff/refusals.h"
#include "autodiff/tiles.h"

// ---- Arrays

void group_named_tangents(const Function *kernel) {
    Array *arrays = kernel->kernel->arrays.items;
    uint32_t count = kernel->kernel->arrays.count;
    bool *accessed = NEW_ARRAY(kernel->arena, bool, count);
    mark_array_groups(kernel, READS | WRITES, accessed);
    bool *named = NEW_ARRAY(kernel->arena, bool, count);
    for (uint32_t i = 0; i < count; i++)
        named[i] = arrays[i].role == ARRAY_TANGENT && accessed[arrays[i].group];
    for (uint32_t i = 0; i < count; i++) {
        uint32_t merged = arrays[i].group;
        for (uint32_t k = 0; named[i] && k < count; k++)
            if (arrays[k].group == merged)
                arrays[k].group = arrays[arrays[i].source].group;
    }
}

void add_shared_tangents(const Tasks *tasks) {
    for (uint32_t i = 0; i < tasks->count; i++) {
        const Function *body = tasks->items[i].body;
        Activity activity = find_activity(body, FORWARD_MODE);
        for (Value value = 1; value < body->values.count; value++) {
            const Array *array = ir_array_of(body, value);
            if (!array || array->role != ARRAY_SHARED)
                continue;
            uint32_t gradient = array->gradient;
            if (activity.varied[value])
                kernel_add_tangent(body->kernel, ir_at(body, value)->index);
            if (gradient != NO_ARRAY)
                kernel_add_tangent(body->kernel, gradient);
        }
    }
}

static bool has_tangent(const Array *array) { return array && array->tangent != NO_ARRAY; }

static bool is_extremum(const Function *task, Value value) {
    Op op = ir_op(task, value);
    return (op == OP_ATOMIC_MIN || op == OP_ATOMIC_MAX) &&
           has_tangent(ir_array_accessed(task, value));
}

// ---- The pass

typedef struct Carrier {
    Rewriter rewriter;
    Linearisation linearisation;
    bool is_gradient;
    Activity activity;
    Ranges ranges;
    const Values *accesses;
    const uint32_t *uses;
    Value *tangents; // NO_VALUE for zero; for private memory, the memory of its tangents
} Carrier;

static Value primal(Linearisation *linearisation, Value value) {
    Carrier *carrier = (Carrier *)((char *)linearisation - offsetof(Carrier, linearisation));
    return rewritten(&carrier->rewriter, value);
}

static Value tangent_or_zero(Carrier *carrier, Value value) {
    Type type = gradient_type(ir_type(carrier->rewriter.from, value));
    return carrier->tangents[value] ? carrier->tangents[value]
                                    : ir_constant(&carrier->rewriter.builder, type, 0);
}

static void carry_arithmetic(Carrier *carrier, Value old) {
    const Instruction *instruction = ir_at(carrier->rewriter.from, old);
    for (uint32_t i = 0; i < instruction->operands.count; i++) {
        Value seed = carrier->tangents[instruction->operands.items[i]];
        if (!seed)
            continue;
        seed = ir_cast(&carrier->rewriter.builder, gradient_type(instruction->type), seed);
        carrier->tangents[old] = (op_is(instruction->op, TILED) ? add_tile_tangent : add_slope)(
            &carrier->linearisation, old, i, seed, carrier->tangents[old]);
    }
}

// Whether two accesses cannot meet in a cell, in whichever iterations they are made.
static bool never_meet(Carrier *carrier, Value first, Value second) {
    Access a = ir_access(carrier->rewriter.from, first);
    Access b = ir_access(carrier->rewriter.from, second);
    for (uint32_t axis = 0; a.memory == b.memory && axis < a.indices.count; axis++) {
        Range x = range_of(&carrier->ranges, a.indices.items[axis]);
        Range y = range_of(&carrier->ranges, b.indices.items[axis]);
        if (ranges_apart(x, y))
            return true;
    }
    return false;
}

// A gradient task takes a cell's gradient by an exchange, and is linear in what it takes. So the
// gradient and its tangent may go to two of the iterations that stored the same value there.
static void check_atomic(Carrier *carrier, Value atomic) {
    const Function *task = carrier->rewriter.from;
    const Instruction *instruction = ir_at(task, atomic);
    Value memory = instruction->operands.items[0];
    const Array *array = ir_array_of(task, memory);
    Op op = instruction->op;
    if (!array || (carrier->is_gradient && array->role == ARRAY_GRADIENT))
        return;
    bool extremum = is_extremum(task, atomic);
    if (extremum ? carrier->uses[atomic] != 0 : is_active(&carrier->activity, atomic))
        refuse_atomic(task, atomic, RESULT_DEPENDS_ON_ORDER);
    if (array->format || (!extremum && op != OP_ATOMIC_ADD))
        refuse_atomic(task, atomic, CELL_IS_CONTENDED);
    Values others = carrier->accesses[ir_memory_group(task, memory)];
    for (uint32_t i = 0; extremum && i < others.count; i++)
        if ((ir_op(task, others.items[i]) != op || !is_extremum(task, others.items[i])) &&
            !never_meet(carrier, atomic, others.items[i]))
            refuse_atomic(task, atomic, ARRAY_HAS_ANOTHER_USE);
}

// The memory that holds the tangents of `memory`, or NO_VALUE.
static Value tangent_memory(Carrier *carrier, Value memory) {
    const Array *array = ir_array_of(carrier->rewriter.from, memory);
    return has_tangent(array) ? ir_array(&carrier->rewriter.builder, array->tangent)
                              : carrier->tangents[memory];
}

// The cell holds its final value already. An operand that equals it gives the cell its tangent.
static void store_if_winner(Builder *builder, Access access, Access mirror) {
    Value final = ir_load(builder, access.memory, access.indices);
    ir_begin_if(builder, ir_binary(builder, OP_EQ, final, access.value));
    ir_memory_op(builder, OP_STORE, mirror);
    ir_end(builder, NO_VALUES);
}

static Value carry_access(Carrier *carrier, Value old) {
    Rewriter *rewriter = &carrier->rewriter;
    Op op = ir_op(rewriter->from, old);
    Access original = ir_access(rewriter->from, old);
    Access access = rewritten_access(rewriter, old);
    Access mirror = {.memory = tangent_memory(carrier, original.memory), .indices = access.indices};
    if (!mirror.memory)
        return rewrite_copy(rewriter, old);
    if (op_is_atomic(op))
        check_atomic(carrier, old);
    if (op != OP_LOAD)
        mirror.value = tangent_or_zero(carrier, original.value);
    if (is_extremum(rewriter->from, old)) {
        store_if_winner(&rewriter->builder, access, mirror);
        return NO_VALUE;
    }

    Value value = rewrite_copy(rewriter, old);
    bool idle = op == OP_LOAD ? !is_active(&carrier->activity, old)
                              : op == OP_ATOMIC_ADD && !carrier->tangents[original.value];
    if (!idle)
        carrier->tangents[old] = ir_memory_op(&rewriter->builder, op, mirror);
    return value;
}

// The positions among a control op's results that carry a tangent.
static Values active_positions(const Carrier *carrier, const Instruction *instruction) {
    const Control *control = instruction->control;
    Values positions = {0};
    for (uint32_t i = 0; i < control->results.count; i++)
        if (is_active(&carrier->activity, control->results.items[i]) ||
            (instruction->op == OP_LOOP &&
             is_active(&carrier->activity, control->regions[0].arguments.items[1 + i])))
            PUSH(carrier->rewriter.from->arena, &positions, i);
    return positions;
}

// The new values of a list, then the tangents at `positions`, which count from `first`.
static Values with_tangents(Carrier *carrier, Values old, uint32_t first, Values positions) {
    Values list = rewritten_list(&carrier->rewriter, old);
    for (uint32_t i = 0; i < positions.count; i++) {
        Value tangent = tangent_or_zero(carrier, old.items[first + positions.items[i]]);
        PUSH(carrier->rewriter.from->arena, &list, tangent);
    }
    return list;
}

// Takes such a list apart again.
static void bind(Carrier *carrier, Values old, uint32_t first, Values positions, Values list) {
    rewriter_bind(&carrier->rewriter, old, list);
    for (uint32_t i = 0; i < positions.count; i++)
        carrier->tangents[old.items[first + positions.items[i]]] = list.items[old.count + i];
}

static Values carry_region(Carrier *carrier, const Region *region, uint32_t first,
                           Values positions) {
    rewrite_region(&carrier->rewriter, region);
    return with_tangents(carrier, region->yields, first, positions);
}

static void carry_control(Carrier *carrier, const Instruction *instruction) {
    Builder *builder = &carrier->rewriter.builder;
    const Region *regions = instruction->control->regions;
    Values positions = active_positions(carrier, instruction);
    Values yields;
    if (instruction->op == OP_LOOP) {
        ir_begin(builder, OP_LOOP,
                 with_tangents(carrier, instruction->operands, LOOP_FIRST_INITIAL, positions));
        bind(carrier, regions[0].arguments, 1, positions, builder->region->arguments);
        yields = carry_region(carrier, &regions[0], 1, positions);
    } else {
        ir_begin_if(builder, rewritten(&carrier->rewriter, instruction->operands.items[0]));
        ir_begin_else(builder, carry_region(carrier, &regions[0], 0, positions));
        yields = carry_region(carrier, &regions[1], 0, positions);
    }
    bind(carrier, instruction->control->results, 0, positions, ir_end(builder, yields));
}

static Value carry(Rewriter *rewriter, Value old) {
    Carrier *carrier = (Carrier *)rewriter;
    Instruction instruction = *ir_at(rewriter->from, old);
    if (op_region_count(instruction.op)) {
        carry_control(carrier, &instruction);
        return NO_VALUE;
    }
    if (op_is(instruction.op, READS | WRITES))
        return carry_access(carrier, old);

    rewriter->map[old] = rewrite_copy(rewriter, old);
    if (is_active(&carrier->activity, old) && op_is(instruction.op, MEMORY)) {
        instruction.type = gradient_type(instruction.type);
        carrier->tangents[old] = ir_append(&rewriter->builder, instruction);
    } else if (is_active(&carrier->activity, old)) {
        carry_arithmetic(carrier, old);
    }
    return rewriter->map[old];
}

// For each value, whether it is a write to an array that has a tangent; NULL if none is.
static const bool *find_mirrored_writes(const Function *task) {
    bool *mirrored = NEW_ARRAY(task->arena, bool, task->values.count);
    bool any = false;
    for (Value value = 1; value < task->values.count; value++) {
        mirrored[value] =
            op_is(ir_op(task, value), WRITES) && has_tangent(ir_array_accessed(task, value));
        any = any || mirrored[value];
    }
    return any ? mirrored : NULL;
}

Function *carry_tangents(const Function *task, bool is_gradient) {
    Carrier carrier = {.rewriter.rule = carry,
                       .is_gradient = is_gradient,
                       .activity = find_activity(task, FORWARD_MODE),
                       .ranges = {task, {0}},
                       .accesses = find_accesses(task, READS | WRITES),
                       .uses = ir_count_uses(task),
                       .tangents = NEW_ARRAY(task->arena, Value, task->values.count)};
    carrier.linearisation = (Linearisation){task, &carrier.rewriter.builder, primal};
    rewriter_start(&carrier.rewriter, task);
    const bool *mirrored = find_mirrored_writes(task);
    if (mirrored && !is_gradient)
        emit_race_checks(task, mirrored, &carrier.rewriter.builder);
    return rewriter_finish(&carrier.rewriter);
}

// ---- Minima and maxima

typedef struct Isolator {
    Rewriter rewriter;
    Dependence dependence;
    const Values *writes;
} Isolator;

static bool may_read_back(Isolator *isolator, Value load) {
    const Function *task = isolator->rewriter.from;
    Values writes = isolator->writes[ir_group_accessed(task, load)];
    for (uint32_t i = 0; i < writes.count; i++)
        if (may_follow(&isolator->dependence, writes.items[i], load))
            return true;
    return false;
}

static Value isolate(Rewriter *rewriter, Value old) {
    const Instruction *instruction = ir_at(rewriter->from, old);
    Builder *builder = &rewriter->builder;
    if (instruction->op == OP_MESSAGE)
        return NO_VALUE;
    if (!ir_array_accessed(rewriter->from, old) || is_extremum(rewriter->from, old) ||
        (instruction->op == OP_LOAD && !may_read_back((Isolator *)rewriter, old)))
        return rewrite_copy(rewriter, old);
    if (instruction->op == OP_STORE)
        return NO_VALUE;
    return emit_doubt(builder, ir_unknown(builder, instruction->type),
                      "in forward mode, an atomic minimum or maximum cannot depend on this value, "
                      "which its own loop may have written; move the atomic to a later loop");
}

Function *isolate_extrema(const Function *task) {
    for (Value value = 1; value < task->values.count; value++) {
        if (!is_extremum(task, value))
            continue;
        Isolator isolator = {
            {.rule = isolate}, dependence_create(task), find_accesses(task, WRITES)};
        return rewrite(&isolator.rewriter, task);
    }
    return NULL;
}
