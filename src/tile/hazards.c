// Places barriers. Two accesses need one between them if they may reach the same memory and one of
// them writes, unless they are known to be in different slots.

#include "analysis/variation.h"
#include "tile/distributor.h"

SlotRelation relate_slots(Touch a, Touch b) {
    if (!a.pipe || a.pipe != b.pipe)
        return SLOTS_UNKNOWN;
    return a.offset == b.offset || a.pipe->shares_slot ? SLOTS_SAME : SLOTS_DISJOINT;
}

static bool conflict(Touch a, Touch b) {
    return a.shelf == b.shelf && a.group == b.group && (a.writes || b.writes) &&
           !(a.only_adds && b.only_adds) && relate_slots(a, b) != SLOTS_DISJOINT;
}

static bool any_conflict(Touches first, Touches second) {
    for (uint32_t i = 0; i < first.count; i++)
        for (uint32_t k = 0; k < second.count; k++)
            if (conflict(first.items[i], second.items[k]))
                return true;
    return false;
}

static void add_touch(Distributor *distributor, Touches *touches, Touch touch) {
    for (const Touch *other = touches->items; other < touches->items + touches->count; other++)
        if (other->shelf == touch.shelf && other->group == touch.group &&
            other->writes == touch.writes && other->only_adds == touch.only_adds &&
            other->pipe == touch.pipe && other->offset == touch.offset)
            return;
    PUSH(distributor->plan->function->arena, touches, touch);
}

static void add_touches(Distributor *distributor, Touches *touches, Touches more) {
    for (uint32_t i = 0; i < more.count; i++)
        add_touch(distributor, touches, more.items[i]);
}

// ---- Announcing

static bool only_adds(const TilePlan *plan, Value access) {
    return ir_op(plan->function, access) == OP_ATOMIC_ADD && !plan->uses[access];
}

bool arrays_need_order(const TilePlan *plan) {
    const Function *function = plan->function;
    const Values *accesses = find_accesses(function, READS | WRITES);
    for (Value value = 1; value < function->values.count; value++) {
        if (!op_is(ir_op(function, value), WRITES) ||
            !ir_is_leaf(function, ir_operand(function, value, 0)))
            continue;
        Values others = accesses[ir_group_accessed(function, value)];
        bool repeats = ir_loop_around(function, ir_at(function, value)->region);
        for (uint32_t i = 0; i < others.count; i++)
            if ((others.items[i] != value || repeats) &&
                !(only_adds(plan, value) && only_adds(plan, others.items[i])))
                return true;
    }
    for (uint32_t i = 0; i < plan->all_shelves.count; i++)
        if (plan->all_shelves.items[i]->is_scratch)
            return true;
    return false;
}

void announce(Distributor *distributor, Touch touch) {
    add_touch(distributor, &distributor->coming, touch);
}

void announce_shelf(Distributor *distributor, const Shelf *shelf, uint32_t ahead, bool writes) {
    announce(distributor, (Touch){shelf, .writes = writes, .pipe = shelf->pipe, .offset = ahead});
}

void announce_access(Distributor *distributor, Value access) {
    const Function *function = distributor->plan->function;
    Value memory = ir_operand(function, access, 0);
    if (ir_is_leaf(function, memory))
        announce(distributor, (Touch){.group = ir_memory_group(function, memory),
                                      .writes = op_is(ir_op(function, access), WRITES),
                                      .only_adds = only_adds(distributor->plan, access)});
}

// A load that waits for its reader is of an array that the task never writes.
void announce_reads(Distributor *distributor, Value value) {
    const TilePlan *plan = distributor->plan;
    Values operands = ir_at(plan->function, value)->operands;
    if (plan->homes[value] == HOME_SHELF)
        announce_shelf(distributor, plan->shelves[value], 0, false);
    for (uint32_t i = 0; plan->homes[value] == HOME_NOWHERE && i < operands.count; i++)
        announce_reads(distributor, operands.items[i]);
}

// ---- Barriers

void place_barrier(Distributor *distributor) {
    ir_emit(builder_of(distributor), OP_BARRIER, AJ_NO_TYPE, distributor->orders_arrays, NO_VALUES);
    distributor->hazards.pending = (Touches){0};
    distributor->hazards.has_barrier = true;
}

void order_accesses(Distributor *distributor) {
    Hazards *hazards = &distributor->hazards;
    if (any_conflict(hazards->pending, distributor->coming))
        place_barrier(distributor);
    add_touches(distributor, &hazards->pending, distributor->coming);
    if (!hazards->has_barrier)
        add_touches(distributor, &hazards->exposed, distributor->coming);
    distributor->coming.count = 0;
}

// ---- Regions

Hazards enter_region(Distributor *distributor) {
    Hazards outer = distributor->hazards;
    distributor->hazards = (Hazards){0};
    add_touches(distributor, &distributor->hazards.pending, outer.pending);
    return outer;
}

void close_circuit(Distributor *distributor) {
    if (any_conflict(distributor->hazards.pending, distributor->hazards.exposed))
        place_barrier(distributor);
}

void leave_region(Distributor *distributor, Hazards outer) {
    add_touches(distributor, &outer.pending, distributor->hazards.pending);
    if (!outer.has_barrier)
        add_touches(distributor, &outer.exposed, distributor->hazards.exposed);
    distributor->hazards = outer;
}

void advance_slots(Distributor *distributor, const Pipe *pipe) {
    Touches pending = distributor->hazards.pending;
    for (Touch *touch = pending.items; touch < pending.items + pending.count; touch++)
        if (touch->pipe == pipe)
            touch->offset = (touch->offset + pipe->stages - 1) % pipe->stages;
}

void forget_slots(Distributor *distributor, const Pipe *pipe) {
    Touches lists[] = {distributor->hazards.pending, distributor->hazards.exposed};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (Touch *touch = lists[i].items; touch < lists[i].items + lists[i].count; touch++)
            touch->pipe = touch->pipe == pipe ? NULL : touch->pipe;
}
