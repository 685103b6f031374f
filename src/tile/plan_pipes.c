// Finds the loads that a loop can fetch ahead, and chooses its lowering and its stages.

#include <string.h>

#include "base/os.h"
#include "tile/distribute.h"
#include "tile/runs.h"

// The best first. The last takes anything.
static const Ring *const rings[] = {&box_ring, &copy_ring, &barrier_ring};

static const char *const lowering_names[] = {"plain", "slots", "replicated"};

static bool follows_counter(const Function *function, const Region *body, bool *is_known,
                            Value value) {
    const Instruction *instruction = ir_at(function, value);
    if (!instruction->region || !region_contains(body, instruction->region) ||
        value == body->arguments.items[0])
        return true;
    return is_known[value];
}

// Marks the body's values that the counter and the loop's surroundings decide.
static bool *find_foreseeable(const Function *function, const Region *body) {
    bool *is_known = NEW_ARRAY(function->arena, bool, function->values.count);
    for (uint32_t i = 0; i < body->body.count; i++) {
        Value value = body->body.items[i];
        const Instruction *instruction = ir_at(function, value);
        Op op = instruction->op;
        is_known[value] = op_is(op, PURE) || op == OP_SPAN || op == OP_AHEAD;
        for (uint32_t k = 0; k < instruction->operands.count; k++)
            is_known[value] &=
                follows_counter(function, body, is_known, instruction->operands.items[k]);
    }
    return is_known;
}

static bool is_written_within(const TilePlan *plan, Value loop, Value load) {
    const Function *function = plan->function;
    Values writes = plan->writes[ir_group_accessed(function, load)];
    Value end = ir_end_of(function, loop);
    for (uint32_t i = 0; i < writes.count; i++)
        if (loop < writes.items[i] && writes.items[i] < end)
            return true;
    return false;
}

// Why a load cannot run ahead, or NULL.
static const char *obstacle(const TilePlan *plan, const Pipe *pipe, bool *is_known, Value load) {
    const Function *function = plan->function;
    const Region *body = &ir_at(function, pipe->loop)->control->regions[0];
    const char *name = ir_array_accessed(function, load)->name;
    if (ir_at(function, load)->region != body)
        return arena_format(function->arena, "a load of '%s' is in a branch or an inner loop",
                            name);
    if (is_written_within(plan, pipe->loop, load))
        return arena_format(function->arena, "its stores may feed its load of '%s'", name);
    Values indices = ir_access(function, load).indices;
    for (uint32_t i = 0; i < indices.count; i++)
        if (!follows_counter(function, body, is_known, indices.items[i]))
            return arena_format(function->arena,
                                "an index of '%s' does not follow from the loop's variable", name);
    return plan->terms.no_slots;
}

static void list_recipe(const TilePlan *plan, Pipe *pipe) {
    const Function *function = plan->function;
    Values body = ir_at(function, pipe->loop)->control->regions[0].body;
    bool *is_needed = NEW_ARRAY(function->arena, bool, function->values.count);
    for (uint32_t i = body.count; i-- > 0;) {
        Values operands = ir_at(function, body.items[i])->operands;
        if (is_needed[body.items[i]] || plan->pipes[body.items[i]] == pipe)
            for (uint32_t k = 0; k < operands.count; k++)
                is_needed[operands.items[k]] = true;
    }
    for (uint32_t i = 0; i < body.count; i++)
        if (is_needed[body.items[i]] && tile_count(plan->shapes[body.items[i]]) == 1)
            PUSH(function->arena, &pipe->recipe, body.items[i]);
}

static void find_loads(TilePlan *plan, Pipe *pipe) {
    const Function *function = plan->function;
    if (ir_loop_exits_early(function, pipe->loop)) {
        pipe->reason = "it may stop early";
        return;
    }
    bool *is_known = find_foreseeable(function, &ir_at(function, pipe->loop)->control->regions[0]);
    for (Value load = pipe->loop, end = ir_end_of(function, pipe->loop); load < end; load++) {
        if (ir_op(function, load) != OP_LOAD || !ir_is_tiled_access(function, load) ||
            tile_count(plan->shapes[load]) == 1)
            continue;
        const char *reason = obstacle(plan, pipe, is_known, load);
        pipe->reason = pipe->reason ? pipe->reason : reason;
        if (!reason) {
            plan->pipes[load] = pipe;
            PUSH(function->arena, &pipe->loads, load);
        }
    }
    if (!pipe->loads.count && !pipe->reason)
        pipe->reason = "it loads no tile";
    list_recipe(plan, pipe);
}

// Until the pipe is settled, a lowering other than `plain` is one that is forced.
static void force_lowering(const TilePlan *plan, Pipe *pipe) {
    const char *name = os_variable("ADJOIN_PIPELINE");
    if (!name)
        return;
    while (strcmp(name, lowering_names[pipe->lowering]) != 0)
        if (++pipe->lowering > LOWERING_REPLICATED)
            fail(plan->function->arena->environment, AJ_ERROR_USAGE, NULL,
                 "ADJOIN_PIPELINE is '%s', and must be slots, replicated or plain", name);
    if (pipe->lowering == LOWERING_PLAIN)
        pipe->stages = 1;
    if (pipe->lowering != LOWERING_SLOTS && pipe->loads.count)
        pipe->reason = arena_format(plan->function->arena, "ADJOIN_PIPELINE is %s", name);
}

void find_pipes(TilePlan *plan) {
    const Function *function = plan->function;
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *request = ir_at(function, value);
        Value loop = request->op == OP_AHEAD ? ir_loop_around(function, request->region) : NO_VALUE;
        if (!loop || plan->pipes[loop])
            continue;
        Pipe *pipe = plan->pipes[loop] = NEW(function->arena, Pipe);
        *pipe = (Pipe){loop, value, .stages = request->index, .number = plan->all_pipes.count};
        PUSH(function->arena, &plan->all_pipes, pipe);
        find_loads(plan, pipe);
        force_lowering(plan, pipe);
    }
}

// A slot in scratch memory would gain a GPU nothing. Vulkan has only the barrier ring, and so
// little common memory that a second workgroup is worth more than a second slot.
static void fit_stages(const TilePlan *plan, Pipe *pipe, uint64_t *room) {
    uint64_t bytes = 0;
    uint64_t most = pipe->stages;
    for (uint32_t i = 0; !pipe->is_private && i < pipe->loads.count; i++) {
        const Shelf *shelf = plan->shelves[pipe->loads.items[i]];
        bytes += shelf->is_scratch ? 0 : shelf_bytes(shelf, 1);
        most = shelf->is_scratch && plan->unrolls ? 1 : most;
    }
    bool can_share = most > 1 && bytes && target_is_vulkan(plan->target);
    most = bytes ? MIN(most, MAX(1 + *room / bytes, 1U + can_share)) : most;
    if (most < pipe->stages)
        pipe->reason = arena_format(plan->function->arena,
                                    "%u slots do not fit in the %u bytes of shared memory",
                                    pipe->stages, plan->target->workgroups.common_bytes);
    pipe->stages = (uint32_t)most;
    pipe->shares_slot = can_share && most == 2;
    uint32_t slots = pipe->stages - pipe->shares_slot;
    *room -= (slots - 1) * bytes;
    for (uint32_t i = 0; !pipe->is_private && i < pipe->loads.count; i++)
        plan->shelves[pipe->loads.items[i]]->slots = slots;
}

// Returns false if there is no room for them.
static bool add_signals(TilePlan *plan, Pipe *pipe, uint32_t each, uint64_t *room) {
    uint32_t count = each * pipe->stages;
    uint64_t bytes =
        (count * sizeof(uint64_t) + COMMON_ALIGNMENT - 1) / COMMON_ALIGNMENT * COMMON_ALIGNMENT;
    if (!count || bytes > *room)
        return !count;
    *room -= bytes;
    pipe->signals = add_shelf(plan, plain_arrangement(TILE_SHAPE(1, count), AJ_U64, COLUMNS, 0));
    pipe->signals->stride = count;
    return true;
}

void settle_pipes(TilePlan *plan, uint64_t *room) {
    for (uint32_t i = 0; i < plan->all_pipes.count; i++) {
        Pipe *pipe = plan->all_pipes.items[i];
        pipe->stages = pipe->loads.count ? pipe->stages : 1;
        fit_stages(plan, pipe, room);
        pipe->overshoots = !pipe->is_private;
        for (uint32_t k = 0; pipe->overshoots && k < pipe->loads.count; k++)
            pipe->overshoots =
                !decline_runs(plan, pipe->loads.items[k], plan->shelves[pipe->loads.items[k]]);
        if (pipe->is_private && pipe->stages > 1 && !pipe->lowering)
            pipe->reason = "its tiles wait in registers, which cannot be indexed at run time";
        if (pipe->stages == 1)
            pipe->lowering = LOWERING_PLAIN;
        else if (!pipe->lowering)
            pipe->lowering = pipe->is_private ? LOWERING_REPLICATED : LOWERING_SLOTS;
        for (size_t k = 0; k < COUNT_OF(rings) && !pipe->ring; k++)
            if (rings[k]->suits(plan, pipe) && add_signals(plan, pipe, rings[k]->signals, room))
                pipe->ring = rings[k];
    }
}

static void note_pipe(Notes *notes, const Function *function, const Pipe *pipe) {
    const Location *location = ir_at(function, pipe->request)->location;
    notes_add(notes, (Note){"pipeline", lowering_names[pipe->lowering], pipe->reason, location});
    notes_add(notes,
              (Note){"stages", arena_format(function->arena, "%u", pipe->stages), NULL, location});
}

void note_pipes(const TilePlan *plan, Notes *notes) {
    for (uint32_t i = 0; i < plan->all_pipes.count; i++)
        note_pipe(notes, plan->function, plan->all_pipes.items[i]);
}

void note_idle_pipelines(const Function *body, Notes *notes) {
    for (Value value = 1; notes && value < body->values.count; value++)
        if (ir_op(body, value) == OP_AHEAD)
            note_pipe(notes, body,
                      &(Pipe){.request = value, .stages = 1, .reason = "it loads no tile"});
}
