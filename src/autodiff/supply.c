// Decides which of the values that a backward sweep needs are saved, and which recomputed.
//
// Recomputing a value spares its save, but then its operands are needed too. Many values may
// share those, so the choice is made for a whole loop at once. Each value that may be recomputed
// offers what that would spare, and each that is not yet needed asks the price of a save. Offers
// pay for prices along a maximum flow. An offer with something left over is worth taking, and so
// is any that it could have helped to pay for: that is a minimum cut, and the cheapest choice.
//
// Tiles take no part in that. One is recomputed whenever it can be, which keeps it out of memory.

#include "autodiff/plan.h"

// In simple ops. A save is a store, a load, and the room that they take in the cache. No cache
// holds the saves of all of a GPU's threads, and it does some 60 ops while 8 bytes pass to memory.
enum {
    SAVE_COST = 16,
    SLOW_SAVE_COST = 64,
    LOAD_COST = 2,
    DIVISION_COST = 10,
    ELEMENTARY_COST = 24
};

// The backward sweep has leaves and counters without asking.
static bool is_at_hand(const Function *forward, Value value) {
    const Instruction *instruction = ir_at(forward, value);
    return !instruction->region || (instruction->op == OP_ARGUMENT &&
                                    (instruction->index == 0 || !instruction->region->owner));
}

// How many operands go into a value. An attached rule, which comes last, does not.
static uint32_t source_count(const Instruction *instruction) {
    return instruction->operands.count - (instruction->op == OP_ATTACH);
}

static int cost_of(const Instruction *instruction) {
    Op op = instruction->op;
    if (op == OP_SQRT || op == OP_DIV || op == OP_REM)
        return DIVISION_COST;
    return op_is(op, ELEMENTARY | TILED) ? ELEMENTARY_COST : op == OP_LOAD ? LOAD_COST : 1;
}

// Why a value is recomputed whatever that costs, or NULL.
static const char *need_to_recompute(Plan *plan, Value value) {
    Op op = ir_op(plan->forward, value);
    if (op == OP_SPAN || op == OP_AHEAD)
        return "it is index arithmetic";
    if (tile_count(plan->shapes[value]) > 1 && !plan->options.save_everything &&
        can_recompute(plan, value))
        return "it is a tile, which is dear to save";
    return NULL;
}

// What one offer has paid toward one price.
typedef struct Payment {
    Value offer, price;
    int amount;
} Payment;

typedef VECTOR(Payment *) Payments;

typedef struct Trader {
    int offered, asked;      // what is left of each
    Payments made, received; // every one that is possible, even of nothing
    bool worthwhile;
    uint32_t search;        // the last that reached its offer
    Payment *freed, *taken; // how: another offer can make `taken` in place of its `freed`
} Trader;

static void list_payments(Plan *plan, Trader *traders, Value value) {
    const Function *forward = plan->forward;
    const Instruction *instruction = ir_at(forward, value);
    Value loop = ir_loop_around(forward, instruction->region);
    int save_cost = plan->options.has_slow_memory ? SLOW_SAVE_COST : SAVE_COST;
    traders[value].asked = loop && !plan->supply[value] ? save_cost : 0;
    if (!loop || cost_of(instruction) >= save_cost || !can_recompute(plan, value))
        return;
    traders[value].offered = save_cost - cost_of(instruction);
    for (uint32_t i = 0; i <= source_count(instruction); i++) {
        Value price = i == 0 ? value : instruction->operands.items[i - 1];
        if (is_at_hand(forward, price) || plan->supply[price] ||
            ir_loop_around(forward, ir_at(forward, price)->region) != loop)
            continue;
        Payment *payment = arena_copy(forward->arena, &(Payment){value, price, 0}, sizeof(Payment));
        PUSH(forward->arena, &traders[value].made, payment);
        PUSH(forward->arena, &traders[price].received, payment);
    }
}

// Makes `last` as large as the chain of replacements that leads to it from `start` allows.
static void pay(Trader *traders, Value start, Payment *last) {
    int amount = MIN(traders[start].offered, traders[last->price].asked);
    for (Value offer = last->offer; offer != start; offer = traders[offer].taken->offer)
        amount = MIN(amount, traders[offer].freed->amount);
    for (Value offer = last->offer; offer != start; offer = traders[offer].taken->offer) {
        traders[offer].freed->amount -= amount;
        traders[offer].taken->amount += amount;
    }
    last->amount += amount;
    traders[start].offered -= amount;
    traders[last->price].asked -= amount;
}

// Searches breadth first for a price that `start` can pay toward, directly or by relieving other
// offers. If there is none, `queue` holds the offers that are worth taking along with it.
static bool spend(Arena *arena, Trader *traders, Value start, uint32_t search, Values *queue) {
    queue->count = 0;
    PUSH(arena, queue, start);
    traders[start].search = search;
    for (uint32_t next = 0; next < queue->count; next++) {
        Payments made = traders[queue->items[next]].made;
        for (uint32_t i = 0; i < made.count; i++) {
            const Trader *price = &traders[made.items[i]->price];
            if (price->asked) {
                pay(traders, start, made.items[i]);
                return true;
            }
            for (uint32_t k = 0; k < price->received.count; k++) {
                Payment *earlier = price->received.items[k];
                Trader *payer = &traders[earlier->offer];
                if (!earlier->amount || payer->search == search || payer->worthwhile)
                    continue;
                payer->search = search;
                payer->freed = earlier;
                payer->taken = made.items[i];
                PUSH(arena, queue, earlier->offer);
            }
        }
    }
    return false;
}

static bool *find_worthwhile(Plan *plan) {
    const Function *forward = plan->forward;
    uint32_t count = forward->values.count;
    Trader *traders = NEW_ARRAY(forward->arena, Trader, count);
    for (Value value = 1; value < count; value++)
        if (!is_at_hand(forward, value) && !need_to_recompute(plan, value))
            list_payments(plan, traders, value);

    bool *worthwhile = NEW_ARRAY(forward->arena, bool, count);
    Values queue = {0};
    uint32_t searches = 0;
    for (Value value = 1; value < count; value++) {
        while (traders[value].offered && !traders[value].worthwhile)
            if (!spend(forward->arena, traders, value, ++searches, &queue))
                for (uint32_t i = 0; i < queue.count; i++)
                    worthwhile[queue.items[i]] = traders[queue.items[i]].worthwhile = true;
    }
    return worthwhile;
}

// An index that comes back from memory hides its form, and with it what is known of its cell.
static bool may_be_index(const Instruction *instruction) {
    Op op = instruction->op;
    return type_in(instruction->type, INTEGERS) &&
           (op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_NEG || op == OP_CAST);
}

static bool follows_changed_memory(Plan *plan, const Instruction *instruction) {
    for (uint32_t i = 0; i < source_count(instruction); i++)
        if (ir_op(plan->forward, instruction->operands.items[i]) == OP_LOAD &&
            !can_recompute(plan, instruction->operands.items[i]))
            return true;
    return false;
}

typedef struct Choice {
    Supply supply;
    const char *reason;
} Choice;

static Choice choose(Plan *plan, const bool *worthwhile, Value value, Value loop) {
    const Instruction *instruction = ir_at(plan->forward, value);
    if (instruction->op == OP_ARGUMENT)
        return (Choice){SAVED, "a loop carries it to the next iteration"};
    if (instruction->op == OP_RESULT)
        return (Choice){SAVED, "it comes out of a branch or a loop"};
    if (!can_recompute(plan, value))
        return (Choice){SAVED, "its memory may change before the backward sweep"};
    const char *need = need_to_recompute(plan, value);
    if (need)
        return (Choice){RECOMPUTED, need};
    if (plan->options.save_everything)
        return (Choice){SAVED, "everything is saved on request"};
    if (may_be_index(instruction) && instruction->region != &plan->forward->body)
        return (Choice){RECOMPUTED, "it is index arithmetic"};
    if (!loop)
        return (Choice){SAVED, "outside loops it takes only a register"};
    if (!worthwhile[value] && follows_changed_memory(plan, instruction))
        return (Choice){SAVED, "it comes from memory that may change before the backward sweep"};
    if (!worthwhile[value])
        return (Choice){SAVED, "that costs less than computing it again"};
    return (Choice){RECOMPUTED, "that costs less than saving it"};
}

// The expression that a user would know a value by. For one that control flow passes on, that is
// what was last assigned to it inside.
static const Location *origin_of(const Function *forward, Value value) {
    const Instruction *instruction = ir_at(forward, value);
    while (op_table[instruction->op].form == FORM_BOUND) {
        Value owner = ir_owner(forward, value);
        const Region *regions = ir_at(forward, owner)->control->regions;
        bool is_loop = ir_op(forward, owner) == OP_LOOP;
        uint32_t position = instruction->index + (is_loop && instruction->op == OP_RESULT);
        value = regions[0].yields.items[position];
        if (!is_loop && ir_at(forward, value)->region != &regions[0])
            value = regions[1].yields.items[position];
        if (value < owner || ir_is_leaf(forward, value) || ir_op(forward, value) == OP_ARGUMENT)
            break;
        instruction = ir_at(forward, value);
    }
    while (!instruction->location && instruction->region->owner)
        instruction = ir_at(forward, instruction->region->owner);
    return instruction->location;
}

static void note_choice(const Plan *plan, Value value, Value loop, Choice choice) {
    const char *name = choice.supply == RECOMPUTED ? "recomputed" : loop ? "saved" : "held";
    notes_add(plan->options.notes,
              (Note){"tape", name, choice.reason, origin_of(plan->forward, value)});
}

static void need_sources(Plan *plan, Value value) {
    const Instruction *instruction = ir_at(plan->forward, value);
    for (uint32_t i = 0; i < source_count(instruction); i++)
        plan->supply[instruction->operands.items[i]] = NEEDED;
}

// Uses come after definitions, so going backward settles each value after all that need it.
void choose_supply(Plan *plan) {
    const Function *forward = plan->forward;
    for (Value value = forward->values.count; --value > 0;)
        if (plan->supply[value] && need_to_recompute(plan, value))
            need_sources(plan, value);
    const bool *worthwhile = find_worthwhile(plan);
    for (Value value = forward->values.count; --value > 0;) {
        if (is_at_hand(forward, value))
            plan->supply[value] = UNNEEDED;
        if (!plan->supply[value])
            continue;
        const Instruction *instruction = ir_at(forward, value);
        Value loop = ir_loop_around(forward, instruction->region);
        Choice choice = choose(plan, worthwhile, value, loop);
        note_choice(plan, value, loop, choice);
        plan->supply[value] = choice.supply;
        if (choice.supply == RECOMPUTED)
            need_sources(plan, value);
    }
}
