// A parallel loop whose iterations feed one another has no one result, and so no gradient.
//
// Where the indices prove that two iterations a fixed distance apart meet in a cell, the gradient
// task faults as soon as the loop is long enough to hold both.

#include "analysis/meetings.h"
#include "autodiff/plan.h"

static const char *describe(const Function *forward, const Meeting *meeting) {
    Arena *arena = forward->kernel->arena;
    const Array *array = ir_array_of(forward, ir_operand(forward, meeting->access, 0));
    const Location *written = ir_at(forward, meeting->write)->location;
    const char *name =
        array->role == ARRAY_SHARED ? "this variable" : arena_format(arena, "'%s'", array->name);
    if (meeting->is_doubtful)
        return arena_format(arena,
                            "cannot differentiate what may be a race: a parallel loop has too many "
                            "reads and writes of %s to compare",
                            name);
    const char *clash =
        meeting->access == meeting->write
            ? arena_format(arena, "store different values to one cell of %s", name)
            : arena_format(arena, "read a cell of %s that another writes, on line %u", name,
                           written ? location_line(written) : 0);
    return arena_format(arena, "cannot differentiate a race: iterations of a parallel loop %s",
                        clash);
}

static void emit_fault(const Function *forward, Builder *builder, const Meeting *meeting) {
    const Instruction *access = ir_at(forward, meeting->access);
    const char *text =
        arena_format(forward->kernel->arena, "%s; write to another array, or make the loop serial",
                     describe(forward, meeting));
    builder->location = access->location;
    Values counters = builder->function->body.arguments;
    Value has_partner = ir_boolean(builder, true);
    for (uint32_t axis = 0; axis < counters.count; axis++) {
        if (!meeting->apart[axis])
            continue;
        Value counter = as_unsigned(builder, counters.items[axis]);
        Value near = ir_with(builder, OP_LT, counter, meeting->apart[axis]);
        has_partner = ir_binary(builder, OP_AND, has_partner, ir_unary(builder, OP_NOT, near));
    }
    ir_message(builder, kernel_add_notice(forward->kernel, MESSAGE_FAULT, access->location, text),
               has_partner, NO_VALUES);
}

// Iterations that store the same value to a cell agree on the result.
static void check_store(Dependence *dependence, Builder *builder, const Variation *variation,
                        Value store) {
    const Function *forward = dependence->function;
    Access access = ir_access(forward, store);
    int64_t distance[AJ_MAX_RANK];
    if (!ir_array_of(forward, access.memory) ||
        !find_distance(dependence, variation, store, store, distance))
        return;
    for (uint32_t axis = 0; axis < forward->body.arguments.count; axis++) {
        Meeting neighbours = {.access = store, .write = store};
        neighbours.apart[axis] = 1;
        if (distance[axis] == ANY_DISTANCE && variation[access.value] >> axis & 1)
            emit_fault(forward, builder, &neighbours);
    }
}

void emit_race_checks(const Function *forward, const bool *differentiated, Builder *builder) {
    if (!forward->body.arguments.count)
        return;
    const Variation *variation = find_variation(forward);
    Dependence dependence = dependence_create(forward);
    for (uint32_t i = 0; i < forward->body.body.count; i++) {
        Value store = forward->body.body.items[i];
        if (ir_op(forward, store) == OP_STORE && differentiated[store])
            check_store(&dependence, builder, variation, store);
    }
    Meetings meetings = find_meetings(&dependence, variation, true);
    for (uint32_t i = 0; i < meetings.count; i++)
        emit_fault(forward, builder, &meetings.items[i]);
}
