// The ring that any target has: ordinary loads and stores, which hazards.c orders with barriers.
//
// On a GPU the loads go to registers before the body, and reach their slots after it, so the body
// runs while they are on their way.

#include "tile/runs.h"

static bool suits(const TilePlan *plan, const Pipe *pipe) {
    (void)plan, (void)pipe;
    return true;
}

static bool passes_through_registers(const Distributor *distributor, const Pipe *pipe) {
    return distributor->plan->unrolls && !pipe->is_private && pipe->stages > 1;
}

static Value *waiting_for(const Distributor *distributor, const Pipe *pipe, uint32_t load) {
    return &distributor->turns[pipe->number].waiting[load * pipe->stages];
}

static bool goes_as_runs(const TilePlan *plan, const Pipe *pipe, Value load) {
    return !pipe->is_private && !decline_runs(plan, load, plan->shelves[load]);
}

static void acquire(Distributor *distributor, const Pipe *pipe) {
    const TilePlan *plan = distributor->plan;
    for (uint32_t i = 0; i < pipe->loads.count; i++) {
        Value load = pipe->loads.items[i];
        Value *waiting = waiting_for(distributor, pipe, i);
        if (goes_as_runs(plan, pipe, load))
            *waiting = declare_runs(distributor, plan->shelves[load]);
        else if (passes_through_registers(distributor, pipe))
            *waiting =
                new_private_array(distributor, ir_type(plan->function, load), plan->shapes[load]);
    }
}

static void issue(Distributor *distributor, const Pipe *pipe, Slot slot) {
    const TilePlan *plan = distributor->plan;
    for (uint32_t i = 0; i < pipe->loads.count; i++) {
        Value load = pipe->loads.items[i];
        const Value *waiting = waiting_for(distributor, pipe, i);
        Destination to = {.shelf = plan->shelves[load], .slot = slot};
        if (pipe->is_private)
            to = (Destination){
                .array = waiting[ir_at(builder_of(distributor)->function, slot.number)->bits]};
        else if (passes_through_registers(distributor, pipe))
            to = (Destination){.array = *waiting};
        if (goes_as_runs(plan, pipe, load))
            load_runs(distributor, *waiting, load, plan->shelves[load]);
        else
            copy_tile(distributor, plan->shapes[load], to, (Origin){load, .is_computed = true});
    }
}

// A slot with no iteration takes whatever is waiting, which spares a branch.
static void commit(Distributor *distributor, const Pipe *pipe, Slot slot) {
    const TilePlan *plan = distributor->plan;
    for (uint32_t i = 0; i < pipe->loads.count; i++) {
        Value load = pipe->loads.items[i];
        Value waiting = *waiting_for(distributor, pipe, i);
        if (goes_as_runs(plan, pipe, load))
            store_runs(distributor, waiting, plan->shelves[load], slot);
        else if (passes_through_registers(distributor, pipe))
            copy_tile(distributor, plan->shapes[load],
                      (Destination){.shelf = plan->shelves[load], .slot = slot},
                      (Origin){.array = waiting});
    }
}

static void wait_for_slot(Distributor *distributor, const Pipe *pipe, Slot slot) {
    for (uint32_t i = 0; !pipe->is_private && i < pipe->loads.count; i++)
        announce_shelf(distributor, distributor->plan->shelves[pipe->loads.items[i]], slot.ahead,
                       false);
    order_accesses(distributor);
}

const Ring barrier_ring = {suits, acquire, issue, commit, .wait = wait_for_slot};
