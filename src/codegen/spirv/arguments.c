// Both ends of the way that arguments reach a shader: the code that reads them, and the packing
// on the host.
//
// Each argument takes the next slot of 32 or 64 bits, so that narrow inputs need no feature of
// their own. Slots are push constants until those run out, and then lie in a spill buffer.

#include "codegen/spirv/shader.h"

// Consecutive slots, as the members of a struct.
typedef struct SlotBlock {
    SpvStorageClass storage;
    Id variable;
    Words members; // the type of each
} SlotBlock;

typedef struct Reader {
    Shader *shader;
    EntryPoint *entry;
    SlotBlock pushed, spilled; // the second is for descriptors
    bool spills;
    Id spill; // the spill buffer's address
} Reader;

// ---- Slots

static uint32_t next_offset(const EntryPoint *entry, Type type) {
    uint32_t size = type_size(type);
    return (entry->size + size - 1) / size * size;
}

static uint32_t add_slot(Reader *reader, SlotKind kind, uint32_t index, Type type) {
    uint32_t offset = next_offset(reader->entry, type);
    PUSH(reader->shader->lasting, &reader->entry->slots,
         (Slot){kind, index, offset, type, .multiple = 1});
    reader->entry->size = offset + type_size(type);
    return offset;
}

static Id read_member(Reader *reader, SlotBlock *block, SlotKind kind, uint32_t index, Type type) {
    Shader *shader = reader->shader;
    SpirvModule *module = shader->module;
    add_slot(reader, kind, index, type);
    if (block == &reader->pushed)
        reader->entry->pushed = reader->entry->size;
    if (!block->variable)
        block->variable = spirv_new_id(module);

    Id type_id = spirv_type(module, type);
    Id member = shader_u32(shader, block->members.count);
    PUSH(module->arena, &block->members, type_id);
    Id pointer_type = spirv_pointer_type(module, block->storage, type_id);
    Id pointer =
        shader_result(shader, SpvOpAccessChain, pointer_type, WORDS(block->variable, member));
    return shader_op(shader, SpvOpLoad, type, WORDS(pointer));
}

static Id read_at_spill(Reader *reader, SlotKind kind, uint32_t index, Type type) {
    Shader *shader = reader->shader;
    Id offset = spirv_constant(shader->module, AJ_U64, add_slot(reader, kind, index, type));
    Id address = shader_binary(shader, OP_ADD, AJ_U64, reader->spill, offset);
    Id pointer = shader_pointer_at(shader, type, address);
    return shader_op(shader, SpvOpLoad, type,
                     WORDS(pointer, SpvMemoryAccessAlignedMask, type_size(type)));
}

// The value of a new slot, as `type`. The last push constant is kept for the spill's address.
static Id read_slot(Reader *reader, SlotKind kind, uint32_t index, Type type) {
    Shader *shader = reader->shader;
    const SpirvDevice *device = shader->module->device;
    bool has_addresses = !spirv_addresses_lack(device);
    Type stored = type_width(type) == 64 ? AJ_U64 : AJ_U32;
    uint32_t end = next_offset(reader->entry, stored) + type_size(stored);
    reader->spills |= end + (has_addresses ? sizeof(uint64_t) : 0) > device->push_limit;
    if (reader->spills && has_addresses && !reader->spill)
        reader->spill = read_member(reader, &reader->pushed, SLOT_SPILL, 0, AJ_U64);

    SlotBlock *block = reader->spills ? &reader->spilled : &reader->pushed;
    Id bits = reader->spill ? read_at_spill(reader, kind, index, stored)
                            : read_member(reader, block, kind, index, stored);
    return type_in(type, FLOATS) ? shader_bitcast(shader, type, stored, bits)
                                 : shader_cast(shader, type, stored, bits);
}

static void declare_block(Shader *shader, const SlotBlock *block, const Slot *slots) {
    SpirvModule *module = shader->module;
    Id type = spirv_new_id(module);
    Words operands = {0};
    PUSH(module->arena, &operands, type);
    spirv_append(module, &operands, block->members);
    spirv_emit(module, &module->globals, SpvOpTypeStruct, operands);
    spirv_decorate(module, WORDS(type, SpvDecorationBlock));
    for (uint32_t i = 0; i < block->members.count; i++)
        spirv_emit(module, &module->decorations, SpvOpMemberDecorate,
                   WORDS(type, i, SpvDecorationOffset, slots[i].offset));

    Id pointer_type = spirv_pointer_type(module, block->storage, type);
    spirv_emit(module, &module->globals, SpvOpVariable,
               WORDS(pointer_type, block->variable, block->storage));
    PUSH(module->arena, &shader->interface, block->variable);
}

// ---- Counters

static void read_axis(Reader *reader, uint32_t axis, Type type) {
    AxisIds *ids = &reader->shader->grid.axes[axis];
    ids->start = read_slot(reader, SLOT_AXIS_START, axis, type);
    if (axis == 0)
        return;
    ids->room = read_slot(reader, SLOT_AXIS_ROOM, axis, AJ_U32);
    ids->period = read_slot(reader, SLOT_AXIS_PERIOD, axis, AJ_U32);
    ids->multiplier = read_slot(reader, SLOT_AXIS_MULTIPLIER, axis, AJ_U32);
    ids->shift = read_slot(reader, SLOT_AXIS_SHIFT, axis, AJ_U32);
}

static Id divide_by_period(Shader *shader, const AxisIds *ids, Id dividend) {
    Id word = spirv_type(shader->module, AJ_U32);
    Id pair = spirv_shared_type(shader->module, SpvOpTypeStruct, WORDS(word, word));
    Id product = shader_result(shader, SpvOpUMulExtended, pair, WORDS(dividend, ids->multiplier));
    Id high = shader_op(shader, SpvOpCompositeExtract, AJ_U32, WORDS(product, 1));
    Id sum = shader_binary(shader, OP_ADD, AJ_U32, high, dividend);
    return shader_binary(shader, OP_SHR, AJ_U32, sum, ids->shift);
}

// The counter of an axis after `*steps`, which becomes the carry into the axis before it.
static Id advance_counter(Shader *shader, uint32_t axis, Type type, Id *steps) {
    const AxisIds *ids = &shader->grid.axes[axis];
    Id ahead =
        shader_binary(shader, OP_ADD, type, ids->start, shader_cast(shader, type, AJ_U32, *steps));
    if (axis == 0)
        return ahead;

    Id fits = shader_binary(shader, OP_LT, AJ_U32, *steps, ids->room);
    Id excess = shader_binary(shader, OP_SUB, AJ_U32, *steps, ids->room);
    Id periods = divide_by_period(shader, ids, excess);
    Id whole = shader_binary(shader, OP_MUL, AJ_U32, periods, ids->period);
    Id rest =
        shader_cast(shader, type, AJ_U32, shader_binary(shader, OP_SUB, AJ_U32, excess, whole));
    Id wraps = shader_binary(shader, OP_ADD, AJ_U32, periods, shader_u32(shader, 1));
    *steps = shader_apply(shader, OP_SELECT, AJ_U32, WORDS(fits, shader_u32(shader, 0), wraps));
    return shader_apply(shader, OP_SELECT, type, WORDS(fits, ahead, rest));
}

void shader_find_iteration(Shader *shader, Id steps) {
    const Function *function = shader->function;
    const Grid *grid = &shader->grid;
    for (Value value = 1; value < function->values.count; value++) {
        if (ir_op(function, value) != OP_WORKER || !shader->uses[value])
            continue;
        Type type = ir_type(function, value);
        Id lanes = shader_u32(shader, shader->task->lanes);
        Id ahead = shader->entry->strides || grid->turn
                       ? shader_binary(shader, OP_DIV, AJ_U32, steps, lanes)
                       : grid->workgroup;
        shader->ids[value] = shader_binary(shader, OP_ADD, type, grid->first_workers[value],
                                           shader_cast(shader, type, AJ_U32, ahead));
    }
    Values counters = function->body.arguments;
    for (uint32_t axis = counters.count; axis-- > 0;) {
        Value counter = counters.items[axis];
        shader->ids[counter] = advance_counter(shader, axis, ir_type(function, counter), &steps);
    }
}

// ---- Leaves

// A driver that ignores the mask on shared addresses would load out of bounds in a branch not
// taken, or after a loop's last iteration. So it gets addresses that seem to differ between lanes.
static Id read_base(Reader *reader, SlotKind kind, uint32_t index, Type type, uint32_t multiple) {
    Shader *shader = reader->shader;
    Id base = read_slot(reader, kind, index, type);
    LAST(reader->entry->slots).multiple = multiple;
    if (!shader->module->device->unmasked_loads)
        return base;
    Id nothing = shader_binary(shader, OP_AND, AJ_U32, shader->grid.lane, shader->zero);
    return shader_binary(shader, OP_ADD, type, base, shader_cast(shader, type, AJ_U32, nothing));
}

static void define_arrays(Reader *reader) {
    Shader *shader = reader->shader;
    const SpirvDevice *device = shader->module->device;
    for (uint32_t i = 0; i < shader->task->buffers.count; i++) {
        Value array = shader->task->buffers.items[i];
        bool has_addresses =
            !spirv_addresses_lack(device) && !ir_is_texel_buffer(shader->function, array);
        ArrayViews *views = shader_views(shader, array);
        Route route = views->route;
        uint32_t bytes = shader->packs ? shader->packs->address_multiples[i] : 1;
        uint32_t elements = MAX(bytes / type_size(ir_type(shader->function, array)), 1);
        for (uint32_t k = route.first; has_addresses && k < route.first + route.windows; k++)
            shader->addresses[k] = read_base(reader, SLOT_ADDRESS, k, AJ_U64, bytes);
        if (!has_addresses || route.windows > 1)
            views->origin =
                read_base(reader, SLOT_ORIGIN, i, spirv_origin_type(device, route), elements);
    }
}

static void define_leaves(Reader *reader) {
    Shader *shader = reader->shader;
    const Task *task = shader->task;
    for (uint32_t i = 0; i < task->inputs.count; i++) {
        Value input = task->inputs.items[i];
        shader->ids[input] = read_slot(reader, SLOT_INPUT, i, ir_type(shader->function, input));
        if (shader->packs)
            LAST(reader->entry->slots).multiple = shader->packs->input_multiples[i];
    }
    for (Value value = 1; value < shader->function->values.count; value++) {
        const Instruction *leaf = ir_at(shader->function, value);
        if (!shader->uses[value] || leaf->region)
            continue;
        shader->uniform[value] =
            leaf->op != OP_LANE && !(leaf->op == OP_WORKER && reader->entry->strides);
        if (leaf->op == OP_CONSTANT) {
            shader->ids[value] = shader_constant(shader, leaf->type, leaf->bits);
        } else if (leaf->op == OP_LANE) {
            shader->ids[value] = shader_cast(shader, leaf->type, AJ_U32, shader->grid.lane);
        } else if (leaf->op == OP_WORKER) {
            shader->grid.first_workers[value] = read_slot(reader, SLOT_FIRST_WORKER, 0, leaf->type);
        }
    }
}

// Vulkan does not say which invocations make a subgroup.
static Id find_lane(Shader *shader) {
    if (!shader->entry->subgroup_size)
        return shader_built_in(shader, SpvBuiltInLocalInvocationId);
    spirv_need(shader->module, FEATURE_SUBGROUP_BASIC);
    Id subgroup = shader_built_in(shader, SpvBuiltInSubgroupId);
    Id size = shader_u32(shader, shader->entry->subgroup_size);
    Id first = shader_binary(shader, OP_MUL, AJ_U32, subgroup, size);
    return shader_binary(shader, OP_ADD, AJ_U32, first,
                         shader_built_in(shader, SpvBuiltInSubgroupLocalInvocationId));
}

void shader_read_arguments(Shader *shader) {
    EntryPoint *entry = shader->entry;
    Reader reader = {shader, entry, .pushed.storage = SpvStorageClassPushConstant,
                     .spilled.storage = SpvStorageClassStorageBuffer};
    Grid *grid = &shader->grid;
    grid->first_workers = NEW_ARRAY(shader->module->arena, Id, shader->function->values.count);
    grid->workgroup = shader_built_in(shader, SpvBuiltInWorkgroupId);
    grid->lane = find_lane(shader);
    grid->invocation = shader_built_in(shader, SpvBuiltInGlobalInvocationId);
    grid->count = read_slot(&reader, SLOT_COUNT, 0, AJ_U32);
    shader->zero = read_slot(&reader, SLOT_ZERO, 0, AJ_U32);
    if (shader->packs)
        grid->packs = read_slot(&reader, SLOT_PACKS, 0, AJ_U32);
    if (entry->alternates)
        grid->turn = read_slot(&reader, SLOT_TURN, entry->alternates, AJ_U32);

    Values counters = shader->function->body.arguments;
    entry->axes = counters.count;
    for (uint32_t axis = counters.count; axis-- > 0;)
        read_axis(&reader, axis, ir_type(shader->function, counters.items[axis]));
    define_arrays(&reader);
    define_leaves(&reader);
    declare_block(shader, &reader.pushed, entry->slots.items);
    if (reader.spilled.variable) {
        declare_block(shader, &reader.spilled, entry->slots.items + reader.pushed.members.count);
        shader_bind(shader, reader.spilled.variable, (Descriptor){.binding = entry->windows});
    }
}

// ---- The host's end

static Bits slot_value(Slot slot, const Dispatch *dispatch, const Axis *axes) {
    switch (slot.kind) {
    case SLOT_COUNT:
        return dispatch->count;
    case SLOT_FIRST_WORKER:
        return dispatch->first_worker;
    case SLOT_INPUT:
        return dispatch->inputs[slot.index];
    case SLOT_ADDRESS:
        return dispatch->addresses[slot.index];
    case SLOT_ORIGIN:
        return dispatch->origins[slot.index];
    case SLOT_SPILL:
        return dispatch->spill;
    case SLOT_TURN:
        return dispatch->goes_backward ? 0 - slot.index : 0;
    case SLOT_ZERO:
    case SLOT_PACKS: // which depends on all the others
        return 0;
    case SLOT_AXIS_START:
        return axes[slot.index].start;
    case SLOT_AXIS_ROOM:
        return axes[slot.index].room;
    case SLOT_AXIS_PERIOD:
        return axes[slot.index].period;
    case SLOT_AXIS_MULTIPLIER:
        return axes[slot.index].multiplier;
    case SLOT_AXIS_SHIFT:
        return axes[slot.index].shift;
    }
    return 0;
}

uint32_t spirv_pack_arguments(const EntryPoint *entry, const Dispatch *dispatch, char *bytes) {
    Axis axes[AJ_MAX_RANK];
    describe_axes(axes, entry->axes, dispatch->trips, dispatch->first);
    const Slot *packs_slot = NULL;
    Bits remainders = 0;
    for (uint32_t i = 0; i < entry->slots.count; i++) {
        const Slot *slot = &entry->slots.items[i];
        Bits value = slot_value(*slot, dispatch, axes);
        store_bits(slot->type, bytes + slot->offset, value);
        remainders |= value & (slot->multiple - 1);
        packs_slot = slot->kind == SLOT_PACKS ? slot : packs_slot;
    }
    if (!packs_slot || remainders ||
        !rows_hold_packs(entry->pack, entry->axes, dispatch->trips, dispatch->first))
        return dispatch->count;
    uint32_t packs = dispatch->count / entry->pack;
    store_bits(packs_slot->type, bytes + packs_slot->offset, packs);
    return MAX(packs, dispatch->count % entry->pack);
}
