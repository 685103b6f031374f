#include "compile/lanes.h"

#include "analysis/meetings.h"
#include "ir/tile.h"

// A larger task has work enough to overlap, and too few registers for twice the values.
enum { LARGEST_PAIRED = 800, ELEMENTARY_SIZE = 24 };

static bool is_conditional(const Function *f, Value message) {
    for (const Region *region = ir_at(f, message)->region; region->owner; region = region->parent)
        if (ir_op(f, region->owner) == OP_IF)
            return true;
    return !ir_is_number(f, ir_operand(f, message, 0), 1);
}

// Why a parallel loop should run in order on the CPU, as it would in Taichi, or NULL. Lanes would
// interleave their output; but a print that may be rare must not cost a loop its speed.
static const char *need_for_order(const Function *f, const Target *target) {
    for (Value value = 1; value < f->values.count; value++)
        if (ir_op(f, value) == OP_MESSAGE &&
            f->kernel->messages.items[ir_at(f, value)->index].kind == MESSAGE_PRINT &&
            (target->is_one_thread || !is_conditional(f, value)))
            return "it prints";
    return target->is_one_thread && iterations_feed_one_another(f)
               ? "its iterations feed one another, on one thread"
               : NULL;
}

// Whether one vector would wait for an instruction, or for an address that may come of it.
static bool makes_one_wait(const Function *f, const Instruction *instruction) {
    Op op = instruction->op;
    if (type_in(instruction->type, INTEGERS) &&
        (op == OP_LOAD ||
         (op == OP_CAST && type_in(ir_type(f, instruction->operands.items[0]), FLOATS))))
        return true;
    return op == OP_LOOP || op == OP_SQRT || op == OP_DIV || op == OP_REM ||
           op_is(op, ELEMENTARY) || op_is_atomic(op);
}

// Why a task should not run on two vectors at a time, or NULL.
static const char *need_for_one_vector(const Task *task, const Target *target) {
    const Function *f = task->body;
    if (ir_has_tiles(f))
        return "it has tiles";
    uint32_t size = 0;
    bool waits = false;
    for (Value value = 1; value < f->values.count; value++) {
        const Instruction *instruction = ir_at(f, value);
        if (instruction->op == OP_MESSAGE &&
            f->kernel->messages.items[instruction->index].kind == MESSAGE_FAULT)
            return "it has checks";
        if (instruction->type == AJ_F64)
            return "one vector of f64 takes two registers already";
        waits |= makes_one_wait(f, instruction);
        size += op_is(instruction->op, ELEMENTARY) ? ELEMENTARY_SIZE : instruction->region != NULL;
    }
    if (!waits)
        return "it only streams";
    if (size > LARGEST_PAIRED)
        return "it is large";
    return fills_pairs(task_likely_trips(task, f->body.arguments.count - 1), target->lanes)
               ? NULL
               : "its last axis would leave too many lanes idle";
}

uint32_t choose_lanes(const Task *task, const Target *target, Notes *notes) {
    if (!task->body->body.arguments.count)
        return 1;
    const char *reason = target->lockstep ? need_for_order(task->body, target) : NULL;
    if (reason) {
        notes_add(notes, (Note){"loop", "serial", reason, task->location});
        return 1;
    }
    if (!target->pairs)
        return target->lanes;
    reason = need_for_one_vector(task, target);
    notes_add(notes, (Note){"vectors", reason ? "one" : "pair", reason, task->location});
    return reason ? target->lanes : 2 * target->lanes;
}
