// Combines atomics before they reach memory.
//
// On a GPU, codegen/combining.h plans totals over a workgroup, and meetings within a subgroup. An
// add that has neither is still summed over its subgroup if all lanes are known to share its cell.

#include "codegen/spirv/shader.h"

enum {
    FAN_IN = 16,           // how many totals a lane gathers between two barriers
    MOST_MEETINGS = 4,     // in one subgroup, since each costs a sum over all of its lanes
    POOL_BYTES = 32 << 10, // leaves room for several workgroups on a multiprocessor
};

// ---- Subgroups

// Why a subgroup cannot reduce a type, or NULL.
static const char *decline_reducing(const Shader *shader, Type type) {
    const SpirvDevice *device = shader->module->device;
    if (!spirv_has(device, FEATURE_SUBGROUP_BASIC) ||
        !spirv_has(device, FEATURE_SUBGROUP_ARITHMETIC))
        return "the device lacks subgroup arithmetic";
    if ((type == AJ_I64 || type == AJ_U64) && !spirv_has(device, FEATURE_SUBGROUP_INT64))
        return "the device lacks shaderSubgroupExtendedTypes";
    return NULL;
}

static Id reduce(Shader *shader, SpvOp opcode, Type type, Id value) {
    spirv_need(shader->module, FEATURE_SUBGROUP_BASIC);
    spirv_need(shader->module, FEATURE_SUBGROUP_ARITHMETIC);
    return shader_op(shader, opcode, type,
                     WORDS(shader_u32(shader, SpvScopeSubgroup), SpvGroupOperationReduce, value));
}

static Id sum_of(Shader *shader, Type type, Id value) {
    return reduce(shader,
                  type_in(type, FLOATS) ? SpvOpGroupNonUniformFAdd : SpvOpGroupNonUniformIAdd, type,
                  value);
}

// Whether this lane is a candidate, and no candidate has a lower key.
static Id is_lowest(Shader *shader, Id is_candidate, Type type, Id key) {
    Id highest = shader_constant(shader, type, type_highest(type));
    Id lowest = reduce(shader, SpvOpGroupNonUniformUMin, type,
                       shader_select(shader, type, is_candidate, key, highest));
    return shader_binary(shader, OP_AND, AJ_U1, is_candidate,
                         shader_binary(shader, OP_EQ, type, key, lowest));
}

static Id identity_of(Shader *shader, Value atomic) {
    const Instruction *instruction = ir_at(shader->function, atomic);
    return shader_constant(shader, instruction->type, atomic_identity(instruction));
}

// ---- The plan

static const char *decline_exchange(const Shader *shader) {
    const SpirvDevice *device = shader->module->device;
    if (!device->subgroup_size)
        return "a module that is built ahead does not know the size of a subgroup";
    if (!spirv_has(device, FEATURE_SUBGROUP_BASIC) || !spirv_has(device, FEATURE_SUBGROUP_BALLOT) ||
        !spirv_has(device, FEATURE_SUBGROUP_SHUFFLE))
        return "the device lacks subgroup ballots or shuffles";
    bool fits = device->subgroup_size > 1 && device->subgroup_size <= WIDEST_WARP &&
                shader->task->lanes % device->subgroup_size == 0;
    return fits ? NULL : "the size of a subgroup does not suit";
}

static Facilities find_facilities(const Shader *shader) {
    const SpirvDevice *device = shader->module->device;
    // Totals have a board for each type of 32 or 64 bits.
    uint32_t for_totals = shader->task->lanes * 3 * (4 + 8);
    Facilities facilities = {
        .no_meeting = decline_reducing(shader, AJ_I64),
        .copy_types = TYPE_BIT(AJ_I32) | TYPE_BIT(AJ_U32) | TYPE_BIT(AJ_F32),
        .threads = shader->task->lanes,
        .shared_bytes =
            MIN(device->common_bytes - MIN(device->common_bytes, for_totals), POOL_BYTES),
        .no_exchange = decline_exchange(shader),
        .has_packs = shader->packs != NULL};
    facilities.width = facilities.no_exchange ? 0 : device->subgroup_size;
    for (Type type = 0; type < (Type)TYPE_COUNT; type++)
        facilities.meeting_types |= decline_reducing(shader, type) ? 0 : TYPE_BIT(type);
    return facilities;
}

void shader_plan_writes(Shader *shader) {
    Combining *plan = &shader->combining;
    *plan = plan_combining(&shader->survey, find_facilities(shader));
    note_writes(plan, shader->function, shader->notes);
    shader->entry->strides = plan->totals.count || plan->copies.count;
    bool has_meetings = false;
    for (uint32_t i = 0; i < plan->atomics.count; i++)
        has_meetings |= plan->combinations[plan->atomics.items[i]].meets;
    if (has_meetings || plan->exchanges)
        shader->subgroup_size = shader_built_in(shader, SpvBuiltInSubgroupSize);
}

Id shader_board(Shader *shader, Type type, uint32_t count) {
    SpirvModule *module = shader->module;
    Id elements = spirv_shared_type(module, SpvOpTypeArray,
                                    WORDS(spirv_type(module, type), shader_u32(shader, count)));
    shader->entry->common_bytes += (count * type_size(type) + 7) / 8 * 8;
    return shader_global(shader, SpvStorageClassWorkgroup, elements);
}

// ---- Totals over a workgroup

void shader_start_totals(Shader *shader) {
    Values atomics = shader->combining.totals;
    for (uint32_t i = 0; i < atomics.count; i++) {
        Id type = spirv_type(shader->module, ir_type(shader->function, atomics.items[i]));
        shader->totals[i] = shader_variable(shader, type);
        shader_emit(shader, SpvOpStore,
                    WORDS(shader->totals[i], identity_of(shader, atomics.items[i])));
    }
}

static void accumulate(Shader *shader, Value atomic, Id variable, Id operand) {
    const Instruction *instruction = ir_at(shader->function, atomic);
    Id total = shader_op(shader, SpvOpLoad, instruction->type, WORDS(variable));
    total = shader_binary(shader, atomic_arithmetic(instruction->op), instruction->type, total,
                          operand);
    shader_emit(shader, SpvOpStore, WORDS(variable, total));
}

static Id is_below(Shader *shader, Id index, uint32_t end) {
    return shader_binary(shader, OP_LT, AJ_U32, index, shader_u32(shader, end));
}

Id shader_place_on(Shader *shader, Id board, Type type, Id index) {
    Id pointer = spirv_pointer_type(shader->module, SpvStorageClassWorkgroup,
                                    spirv_type(shader->module, type));
    return shader_result(shader, SpvOpAccessChain, pointer, WORDS(board, index));
}

// Leaves the whole in lane zero's variable. In each round fewer lanes gather what the rest posted.
// It takes no subgroup operation, and so suits any device.
static void gather_total(Shader *shader, Value atomic, Id variable, Id board) {
    Type type = ir_type(shader->function, atomic);
    Id lane = shader->grid.lane;
    for (uint32_t posted = shader->task->lanes; posted > 1;) {
        uint32_t gatherers = (posted - 1) / FAN_IN + 1;
        Id own = shader_op(shader, SpvOpLoad, type, WORDS(variable));
        Selection posts = shader_begin_if(shader, is_below(shader, lane, posted));
        shader_store_shared(shader, shader_place_on(shader, board, type, lane), own);
        shader_end_if(shader, &posts);
        shader_barrier(shader, SCOPE_WORKER, false);
        Selection gathers = shader_begin_if(shader, is_below(shader, lane, gatherers));
        for (uint32_t ahead = gatherers; ahead < posted; ahead += gatherers) {
            bool is_ragged = ahead + gatherers > posted;
            Id other = shader_binary(shader, OP_ADD, AJ_U32, lane, shader_u32(shader, ahead));
            Selection exists = is_ragged ? shader_begin_if(shader, is_below(shader, other, posted))
                                         : (Selection){0};
            accumulate(
                shader, atomic, variable,
                shader_load_shared(shader, type, shader_place_on(shader, board, type, other)));
            if (is_ragged)
                shader_end_if(shader, &exists);
        }
        shader_end_if(shader, &gathers);
        posted = gatherers;
    }
}

// A total that no iteration added to has an address that may be out of bounds. It is left out with
// the others that would change nothing.
static void deliver_total(Shader *shader, Value atomic, Id variable) {
    const Instruction *instruction = ir_at(shader->function, atomic);
    Access access = ir_access(shader->function, atomic);
    Type type = instruction->type;
    Type bits = integer_type(type_width(type), false);
    Id total = shader_op(shader, SpvOpLoad, type, WORDS(variable));
    Id nothing = shader_constant(shader, bits, atomic_identity(instruction));
    Selection matters =
        shader_begin_if(shader, shader_binary(shader, OP_NE, bits,
                                              shader_bitcast(shader, bits, type, total), nothing));
    shader_forget(shader);
    shader_recompute(shader, access.indices.items[0]);
    shader->module->location = instruction->location;
    shader_update_element(shader, instruction->op, access, total);
    shader_end_if(shader, &matters);
}

void shader_flush_totals(Shader *shader) {
    Values atomics = shader->combining.totals;
    if (!atomics.count)
        return;
    Id boards[TYPE_COUNT] = {0};
    for (uint32_t i = 0; i < atomics.count; i++) {
        Type type = ir_type(shader->function, atomics.items[i]);
        if (boards[type])
            shader_barrier(shader, SCOPE_WORKER,
                           false); // until the last total has been read from it
        else
            boards[type] = shader_board(shader, type, shader->task->lanes);
        gather_total(shader, atomics.items[i], shader->totals[i], boards[type]);
    }
    Selection first = shader_begin_if(shader, is_below(shader, shader->grid.lane, 1));
    for (uint32_t i = 0; i < atomics.count; i++)
        deliver_total(shader, atomics.items[i], shader->totals[i]);
    shader_end_if(shader, &first);
}

// ---- Adds that meet in a subgroup

// Whether enough lanes share a cell to repay a sum over the subgroup.
static Id is_crowded(Shader *shader, Id is_here) {
    Id one = shader_u32(shader, 1);
    Id peers =
        sum_of(shader, AJ_U32, shader_select(shader, AJ_U32, is_here, one, shader_u32(shader, 0)));
    Id share = shader_binary(shader, OP_DIV, AJ_U32, shader->subgroup_size,
                             shader_u32(shader, MOST_MEETINGS));
    Id fewest = shader_binary(shader, OP_MAX, AJ_U32, share, shader_u32(shader, 2));
    return shader_binary(shader, OP_LE, AJ_U32, fewest, peers);
}

static Id and_not(Shader *shader, Id a, Id b) {
    return shader_binary(shader, OP_AND, AJ_U1, a, shader_apply(shader, OP_NOT, AJ_U1, WORDS(b)));
}

// Cells are taken from the lowest up, for as long as they are crowded. Their first lane adds for
// all, and each lane that is left adds for itself. Every lane takes part in every round.
Id shader_meet(Shader *shader, Values adds, Id *values) {
    const Function *function = shader->function;
    Type type = ir_type(function, adds.items[0]);
    Value offset = ir_access(function, adds.items[0]).indices.items[0];
    Type key_type = integer_type(type_width(ir_type(function, offset)), false);
    Id nothing = identity_of(shader, adds.items[0]);
    Id yes = spirv_constant(shader->module, AJ_U1, 1);

    Repetition loop = shader_begin_loop(shader);
    Carried waits = shader_carry(shader, &loop, AJ_U1, yes);
    Carried must_add = shader_carry(shader, &loop, AJ_U1, yes);
    Carried sums[MOST_BATCHED];
    for (uint32_t i = 0; i < adds.count; i++)
        sums[i] = shader_carry(shader, &loop, type, values[i]);
    Id is_here = is_lowest(shader, waits.id, key_type, shader->ids[offset]);
    shader_while(shader, &loop, is_crowded(shader, is_here));
    for (uint32_t i = 0; i < adds.count; i++) {
        Id sum = sum_of(shader, type, shader_select(shader, type, is_here, sums[i].id, nothing));
        shader_update(shader, sums[i], shader_select(shader, type, is_here, sum, sums[i].id));
    }
    Id is_relieved =
        and_not(shader, is_here, is_lowest(shader, is_here, AJ_U32, shader->grid.lane));
    shader_update(shader, must_add, and_not(shader, must_add.id, is_relieved));
    shader_update(shader, waits, and_not(shader, waits.id, is_here));
    shader_end_loop(shader, &loop);
    for (uint32_t i = 0; i < adds.count; i++)
        values[i] = sums[i].id;
    return must_add.id;
}

// ---- Adds to a cell that all lanes share

static bool may_be_same_cell(const Function *function, Access a, Access b) {
    if (a.memory != b.memory)
        return ir_array_of(function, a.memory)->group == ir_array_of(function, b.memory)->group;
    const Instruction *first = ir_at(function, a.indices.items[0]);
    const Instruction *second = ir_at(function, b.indices.items[0]);
    return first->op != OP_CONSTANT || second->op != OP_CONSTANT ||
           integer_of_bits(first->type, first->bits) == integer_of_bits(second->type, second->bits);
}

// A lane that leaves its add to another loses the order between that add and its own atomics.
static bool order_matters(const Shader *shader, Access access) {
    for (uint32_t i = 0; i < shader->atomics.count; i++) {
        Value other = shader->atomics.items[i];
        bool commutes = ir_op(shader->function, other) == OP_ATOMIC_ADD && !shader->uses[other];
        if (!commutes &&
            may_be_same_cell(shader->function, access, ir_access(shader->function, other)))
            return true;
    }
    return false;
}

// Why each lane must add for itself, or NULL.
static const char *decline_subgroup_sum(const Shader *shader, Value add, Access access) {
    if (shader->task->lanes == 1)
        return "the task is serial";
    if (shader->uses[add])
        return "the old value is used";
    if (!shader->uniform[access.indices.items[0]])
        return "the address may differ between lanes";
    if (order_matters(shader, access))
        return "another kind of atomic may reach the same element";
    return decline_reducing(shader, ir_type(shader->function, add));
}

static void add_subgroup_sum(Shader *shader, Access access) {
    Id sum = sum_of(shader, ir_type(shader->function, access.memory), shader->ids[access.value]);
    Id is_chosen = shader_op(shader, SpvOpGroupNonUniformElect, AJ_U1,
                             WORDS(shader_u32(shader, SpvScopeSubgroup)));
    Selection chosen = shader_begin_if(shader, is_chosen);
    shader_update_element(shader, OP_ATOMIC_ADD, access, sum);
    shader_end_if(shader, &chosen);
}

// ---- The choice

bool shader_combine(Shader *shader, Value atomic) {
    const Instruction *instruction = ir_at(shader->function, atomic);
    Access access = ir_access(shader->function, atomic);
    const char *unplanned = shader_decline_plans(shader);
    Combination plan = unplanned ? (Combination){0} : shader->combining.combinations[atomic];
    Note note = {"atomic", "subgroup", plan.reason, instruction->location};
    const char *obstacle = NULL;
    if (plan.total) {
        note.choice = "block";
        accumulate(shader, atomic, shader->totals[plan.total - 1], shader->ids[access.value]);
    } else if (plan.round) {
        Pen pen = shader_pen(shader);
        pen_write_in_round(&pen, atomic);
        note.choice = plan.meets ? "subgroup" : "per_lane";
    } else if (instruction->op != OP_ATOMIC_ADD) {
        if (!plan.reason)
            return false;
        bool is_emulated = instruction->op == OP_ATOMIC_CAS && instruction->index;
        obstacle = note.reason = is_emulated ? "it is a compare-and-swap loop" : plan.reason;
    } else {
        obstacle = decline_subgroup_sum(shader, atomic, access);
        if (!obstacle)
            add_subgroup_sum(shader, access);
        if (!note.reason)
            note.reason = obstacle ? obstacle : unplanned;
    }
    if (!shader->copy)
        notes_add(shader->notes,
                  obstacle ? (Note){"atomic", "per_lane", note.reason, note.location} : note);
    return !obstacle;
}
