// Moves what does not change in a serial loop to just before it.
//
// A pure op is defined for all operands, so it may run even if the loop does not. A load may
// not, so those are gathered under the test that the loop runs at all. Neither leaves an `if`.

#include "analysis/variation.h"
#include "ir/rewrite.h"
#include "opt/passes.h"

typedef struct Hoister {
    Rewriter rewriter;
    const Values *writes;
    bool *hoisted;
} Hoister;

// An operand that is numbered after the loop is defined in it.
static bool is_invariant(const Hoister *hoister, const Region *body, Value value) {
    const Function *from = hoister->rewriter.from;
    Values operands = ir_at(from, value)->operands;
    for (uint32_t i = 0; i < operands.count; i++)
        if (operands.items[i] > body->owner && !hoister->hoisted[operands.items[i]] &&
            !ir_is_leaf(from, operands.items[i]))
            return false;
    return !hoister->hoisted[value];
}

static void hoist_pure(Hoister *hoister, const Region *body, const Region *region) {
    const Function *from = hoister->rewriter.from;
    for (uint32_t i = 0; i < region->body.count; i++) {
        Value value = region->body.items[i];
        const Instruction *instruction = ir_at(from, value);
        if (instruction->op == OP_LOOP) {
            hoist_pure(hoister, body, &instruction->control->regions[0]);
        } else if (op_is(instruction->op, PURE) && is_invariant(hoister, body, value)) {
            rewrite_instruction(&hoister->rewriter, value);
            hoister->hoisted[value] = true;
        }
    }
}

static bool is_written_between(const Hoister *hoister, Value load, Value first, Value end) {
    const Function *from = hoister->rewriter.from;
    if (ir_op(from, ir_operand(from, load, 0)) == OP_COMMON) // which native ops may write
        for (Value value = first; value < end; value++)
            if (op_table[ir_op(from, value)].form == FORM_NATIVE)
                return true;
    Values writes = hoister->writes[ir_group_accessed(from, load)];
    for (uint32_t i = 0; i < writes.count; i++)
        if (first < writes.items[i] && writes.items[i] < end)
            return true;
    return false;
}

// A load stays behind any message, which may be the check that guards it, and behind any barrier.
static Values invariant_loads(const Hoister *hoister, Value loop) {
    const Function *from = hoister->rewriter.from;
    const Region *body = &ir_at(from, loop)->control->regions[0];
    Value end = ir_end_of(from, loop);
    Values loads = {0};
    for (Value value = loop;
         value < end && ir_op(from, value) != OP_MESSAGE && ir_op(from, value) != OP_BARRIER;
         value++)
        if (ir_op(from, value) == OP_LOAD && ir_at(from, value)->region == body &&
            is_invariant(hoister, body, value) && !is_written_between(hoister, value, loop, end))
            PUSH(from->arena, &loads, value);
    return loads;
}

static void hoist_loads(Hoister *hoister, Value loop, Values loads) {
    Rewriter *rewriter = &hoister->rewriter;
    Builder *builder = &rewriter->builder;
    Value trips = rewritten(rewriter, ir_operand(rewriter->from, loop, LOOP_TRIPS));
    Value runs = rewritten(rewriter, ir_operand(rewriter->from, loop, LOOP_GO));
    builder->location = ir_at(rewriter->from, loop)->location;
    if (ir_op(builder->function, trips) != OP_FOREVER)
        runs = ir_binary(builder, OP_AND, runs, ir_with(builder, OP_NE, trips, 0));

    Values zeros = {0};
    ir_begin_if(builder, runs);
    for (uint32_t i = 0; i < loads.count; i++) {
        Value zero = ir_constant(builder, ir_type(rewriter->from, loads.items[i]), 0);
        PUSH(rewriter->from->arena, &zeros, zero);
        rewrite_instruction(rewriter, loads.items[i]);
        hoister->hoisted[loads.items[i]] = true;
    }
    ir_begin_else(builder, rewritten_list(rewriter, loads));
    rewriter_bind(rewriter, loads, ir_end(builder, zeros));
}

static Value hoist(Rewriter *rewriter, Value old) {
    Hoister *hoister = (Hoister *)rewriter;
    const Instruction *instruction = ir_at(rewriter->from, old);
    if (hoister->hoisted[old])
        return rewriter->map[old];
    if (instruction->op == OP_LOOP) {
        const Region *body = &instruction->control->regions[0];
        hoist_pure(hoister, body, body);
        Values loads = invariant_loads(hoister, old);
        if (loads.count) {
            hoist_loads(hoister, old, loads);
            hoist_pure(hoister, body, body);
        }
        rewriter->builder.location = instruction->location;
    }
    return rewrite_copy(rewriter, old);
}

Function *hoist_invariants(const Function *function) {
    Hoister hoister = {.rewriter.rule = hoist,
                       .writes = find_accesses(function, WRITES),
                       .hoisted = NEW_ARRAY(function->arena, bool, function->values.count)};
    return rewrite(&hoister.rewriter, function);
}
