// Stores a tile in a loop, where writing out a long function for each element would outgrow a GPU's
// cache of instructions. A few elements still stand together, so that they overlap.
//
// The loop indexes private arrays at run time, which takes them out of registers for good. So it
// reads copies.

#include "tile/distributor.h"

enum { ELEMENTS_TOGETHER = 8, MOST_WRITTEN_OUT = 32 };

// For each value, whether the store computes it or reads it from its home.
static const bool *find_sources(const TilePlan *plan, Value store) {
    bool *is_source = NEW_ARRAY(plan->function->arena, bool, store + 1);
    for (Value value = store; value > 0; value--) {
        Values operands = ir_at(plan->function, value)->operands;
        if (value == store || (is_source[value] && plan->homes[value] == HOME_NOWHERE))
            for (uint32_t i = 0; i < operands.count; i++)
                is_source[operands.items[i]] |= plan->homes[operands.items[i]] != HOME_SCALAR;
    }
    return is_source;
}

bool is_long_to_compute(const TilePlan *plan, Value access) {
    const bool *is_source = find_sources(plan, access);
    for (Value value = 1; value < access; value++)
        if (is_source[value] && plan->homes[value] == HOME_NOWHERE &&
            op_is(ir_op(plan->function, value), ELEMENTARY))
            return true;
    return false;
}

bool store_in_loop(Distributor *distributor, Value store) {
    TilePlan *plan = distributor->plan;
    if (!target_is_vulkan(plan->target) ||
        layout_elements(layout_of(plan, plan->shapes[store])) <= MOST_WRITTEN_OUT ||
        !is_long_to_compute(plan, store))
        return false;
    const bool *is_source = find_sources(plan, store);
    Value *map = distributor->rewriter.map;
    const Value *homes = arena_copy(plan->function->arena, map, store * sizeof(Value));
    for (Value value = 1; value < store; value++) {
        if (!is_source[value] || plan->homes[value] != HOME_LANES)
            continue;
        Destination copy = open_home(distributor, value);
        copy_tile(distributor, plan->shapes[value], copy, (Origin){.array = homes[value]});
    }
    distributor->most_unrolled = ELEMENTS_TOGETHER;
    copy_tile(distributor, plan->shapes[store], (Destination){0},
              (Origin){store, .is_computed = true});
    distributor->most_unrolled = plan->target->workgroups.most_unrolled;
    for (Value value = 1; value < store; value++)
        if (is_source[value] && plan->homes[value] == HOME_LANES)
            map[value] = homes[value];
    return true;
}
