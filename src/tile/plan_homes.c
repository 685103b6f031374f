// Gives each value its home, by how the instructions after it read it.
#include "tile/plan.h"

enum {
    MOST_REPEATED = 24
}; // instructions that are computed again for each reader, to spare a home

// How a value is read by the instructions after it.
typedef struct Demand {
    uint32_t sweeps;
    bool is_far;    // by one in a loop or a branch that does not hold the value
    bool is_across; // at places that other lanes hold
} Demand;

static void add_demand(Demand *demands, Value value, Demand more) {
    demands[value].sweeps = MIN(demands[value].sweeps + more.sweeps, 2);
    demands[value].is_far |= more.is_far;
    demands[value].is_across |= more.is_across;
}

static void demand_all(const TilePlan *plan, Demand *demands, Values values, const Region *region,
                       Demand demand) {
    bool is_far = demand.is_far;
    for (uint32_t i = 0; i < values.count; i++) {
        demand.is_far = is_far || ir_at(plan->function, values.items[i])->region != region;
        add_demand(demands, values.items[i], demand);
    }
}

// How many instructions make each value from spans and scalars alone, if they are few and quick.
static const uint32_t *measure_recipes(const TilePlan *plan) {
    const Function *function = plan->function;
    uint32_t *lengths = NEW_ARRAY(function->arena, uint32_t, function->values.count);
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *instruction = ir_at(function, value);
        Op op = instruction->op;
        if (tile_count(plan->shapes[value]) == 1)
            continue;
        bool is_quick =
            (op_is(op, PURE) && !op_is(op, ELEMENTARY)) || op == OP_SPAN || op == OP_TRANSPOSE;
        uint32_t length = is_quick ? 1 : MOST_REPEATED + 1;
        for (uint32_t i = 0; is_quick && i < instruction->operands.count; i++)
            length += lengths[instruction->operands.items[i]];
        lengths[value] = MIN(length, MOST_REPEATED + 1);
    }
    return lengths;
}

static bool can_wait(const TilePlan *plan, Value value) {
    const Function *function = plan->function;
    Op op = ir_op(function, value);
    if (op != OP_LOAD)
        return op_is(op, PURE);
    return ir_array_accessed(function, value) && !is_written(plan, value);
}

static Home choose_home(const TilePlan *plan, Value value, Demand demand, uint32_t length) {
    const Instruction *instruction = ir_at(plan->function, value);
    TileShape shape = plan->shapes[value];
    if (tile_count(shape) == 1)
        return HOME_SCALAR;
    if (plan->homes[value] == HOME_ACCUMULATOR)
        return HOME_ACCUMULATOR;
    bool is_idle_reduction =
        (instruction->op == OP_SUM || instruction->op == OP_GREATEST) && !is_reduction(instruction);
    if (!instruction->type || op_is(instruction->op, MEMORY) || instruction->op == OP_TRANSPOSE ||
        is_idle_reduction || length <= MOST_REPEATED)
        return HOME_NOWHERE;
    if (!plan->pipes[value] && can_wait(plan, value) && demand.sweeps < 2 && !demand.is_far)
        return HOME_NOWHERE;
    bool is_vector = shape.extents[ROWS] == 1 || shape.extents[COLUMNS] == 1;
    return is_vector || demand.is_across ? HOME_SHELF : HOME_LANES;
}

// A loop's argument and its result share one home, unless the first is an accumulator.
static void share_home(TilePlan *plan, const Instruction *argument, Value value) {
    Value loop = argument->region->owner;
    if (!loop || !argument->index || plan->homes[value] == HOME_ACCUMULATOR)
        return;
    Value result = ir_at(plan->function, loop)->control->results.items[argument->index - 1];
    plan->homes[value] = plan->homes[result] = MAX(plan->homes[value], plan->homes[result]);
}

// A value that waits is computed from within the computation of its reader, on the compiler's
// stack.
enum { DEEPEST_WAIT = 256 };

void choose_homes(TilePlan *plan) {
    const Function *function = plan->function;
    const uint32_t *lengths = measure_recipes(plan);
    Demand *demands = NEW_ARRAY(function->arena, Demand, function->values.count);
    uint32_t *depths = NEW_ARRAY(function->arena, uint32_t, function->values.count);
    const Demand once = {.sweeps = 1};
    for (uint32_t i = 0; i < plan->stagings.count; i++)
        if (plan->stagings.items[i]->before)
            add_demand(demands, plan->stagings.items[i]->source,
                       (Demand){.sweeps = 1 + plan->stagings.items[i]->is_sliced});
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *instruction = ir_at(function, value);
        for (uint32_t i = 0; i < op_region_count(instruction->op); i++) {
            const Region *region = &instruction->control->regions[i];
            demand_all(plan, demands, region->yields, region, once);
        }
    }
    for (Value value = function->values.count; --value > 0;) {
        const Instruction *instruction = ir_at(function, value);
        demands[value].is_far |= depths[value] >= DEEPEST_WAIT;
        plan->homes[value] = choose_home(plan, value, demands[value], lengths[value]);
        if (instruction->op == OP_ARGUMENT)
            share_home(plan, instruction, value);
        bool waits = plan->homes[value] == HOME_NOWHERE && instruction->type;
        Demand demand = waits ? demands[value] : once;
        demand.is_across |= instruction->op == OP_TRANSPOSE && demand.sweeps;
        Values operands = instruction->operands;
        if (instruction->op == OP_PRODUCT)
            operands = (Values){.items = &LAST(operands), .count = 1};
        if (demand.sweeps)
            demand_all(plan, demands, operands, instruction->region, demand);
        for (uint32_t i = 0; waits && i < operands.count; i++)
            depths[operands.items[i]] = MAX(depths[operands.items[i]], depths[value] + 1);
        // What is broadcast is read again for each line.
        for (uint32_t i = 0; plan->unrolls && demand.sweeps && i < operands.count; i++)
            if (tile_count(plan->shapes[operands.items[i]]) < tile_count(plan->shapes[value]))
                add_demand(demands, operands.items[i], once);
    }
}
