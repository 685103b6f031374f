// The one place that knows how an element of an array is reached: by address or by descriptor,
// and through one window or several.
//
// An address is computed as a 64-bit integer and then made a pointer. Vulkan lets a driver compute
// an access chain in 32 bits, which would break large and negative offsets. Since no such pointer
// is indexed, none has an ArrayStride.
//
// A descriptor begins at or before the array's lowest element, so an offset is added to the
// array's origin, which is how many elements further on its element zero lies.

#include "codegen/spirv/shader.h"

static Id with_u32(Shader *shader, Op op, Id value, uint32_t number) {
    return shader_binary(shader, op, AJ_U32, value, shader_u32(shader, number));
}

static uint32_t log2_of(uint32_t power) { return (uint32_t)__builtin_ctz(power); }

static Id stored_type(Shader *shader, Type view) {
    SpirvModule *module = shader->module;
    if (type_width(view) < 32)
        spirv_need(module, type_width(view) == 8 ? FEATURE_STORAGE8 : FEATURE_STORAGE16);
    return spirv_type(module, view);
}

Id shader_cell_type(Shader *shader, const Cell *cell) {
    Id element = stored_type(shader, cell->view);
    shader->types |= TYPE_BIT(cell->view);
    return cell->length > 1
               ? spirv_shared_type(shader->module, SpvOpTypeVector, WORDS(element, cell->length))
               : element;
}

static Id pointer_type(Shader *shader, SpvStorageClass storage, const Cell *cell) {
    return spirv_pointer_type(shader->module, storage, shader_cell_type(shader, cell));
}

static bool is_within_word(const Cell *cell) {
    return cell->length == 1 && type_size(cell->type) < type_size(cell->view);
}

Id shader_offset(Shader *shader, Type type, Access access) {
    Value offset = access.indices.items[0];
    return shader_cast(shader, type, ir_type(shader->function, offset), shader->ids[offset]);
}

void shader_note_split(Shader *shader, Value sum, Id id) {
    Arena *arena = shader->module->arena;
    Offset offset = split_offset(shader->function, (Access){.indices = VALUES(sum)});
    if (offset.constant)
        map_insert(arena, &shader->splits, &id, sizeof(id))->pointer =
            arena_copy(arena, &(Split){shader->ids[offset.value], offset.constant}, sizeof(Split));
}

// A constant is added after the widening, so that a GPU can share an address among neighbours.
static Id offset_ahead(Shader *shader, Type type, Access access, int64_t ahead) {
    const Id *whole = &shader->ids[access.indices.items[0]];
    const Word *word = type == AJ_I64 ? map_find(&shader->splits, whole, sizeof(Id)) : NULL;
    const Split *split = word ? word->pointer : NULL;
    Id offset = split ? shader_cast(shader, type, AJ_I32, split->rest)
                      : shader_offset(shader, type, access);
    ahead += split ? split->constant : 0;
    if (!ahead)
        return offset;
    Id distance = spirv_constant(shader->module, type, bits_of_integer(type, ahead));
    return shader_binary(shader, OP_ADD, type, offset, distance);
}

// ---- By address

Id shader_pointer_at(Shader *shader, Type view, Id address) {
    Id type = spirv_pointer_type(shader->module, SpvStorageClassPhysicalStorageBuffer,
                                 stored_type(shader, view));
    return shader_result(shader, SpvOpConvertUToPtr, type, WORDS(address));
}

static Id address_of(Shader *shader, Access access, int64_t ahead, Type type) {
    SpirvModule *module = shader->module;
    const ArrayViews *views = shader_views(shader, access.memory);
    const Id *addresses = shader->addresses + views->route.first;
    Id position = offset_ahead(shader, AJ_I64, access, ahead);
    if (views->route.windows > 1)
        position = shader_binary(shader, OP_ADD, AJ_I64, views->origin, position);
    Id size = spirv_constant(module, AJ_I64, type_size(type));
    Id bytes = shader_binary(shader, OP_MUL, AJ_I64, position, size);
    Id base = addresses[0];
    for (uint32_t window = 1; window < views->route.windows; window++) {
        Id start = spirv_constant(module, AJ_U64, (uint64_t)window << module->device->window_bits);
        Id is_before = shader_binary(shader, OP_LT, AJ_U64, bytes, start);
        base = shader_apply(shader, OP_SELECT, AJ_U64, WORDS(is_before, base, addresses[window]));
    }
    return shader_binary(shader, OP_ADD, AJ_U64, base, bytes);
}

// A pointer is aliased if it comes from a variable decorated AliasedPointer.
static Id alias(Shader *shader, const Cell *cell, Id type) {
    Id *holder = &cell->views->holders[cell->view][cell->length > 1];
    if (!*holder) {
        *holder = shader_variable(shader, type);
        spirv_decorate(shader->module, WORDS(*holder, SpvDecorationAliasedPointer));
    }
    shader_emit(shader, SpvOpStore, WORDS(*holder, cell->pointer));
    return shader_result(shader, SpvOpLoad, type, WORDS(*holder));
}

static void locate_by_address(Shader *shader, Access access, int64_t ahead, Cell *cell) {
    Id address = address_of(shader, access, ahead, cell->type);
    if (is_within_word(cell)) {
        Id byte = with_u32(shader, OP_AND, shader_cast(shader, AJ_U32, AJ_U64, address), 3);
        Id back = shader_cast(shader, AJ_U64, AJ_U32, byte);
        address = shader_binary(shader, OP_SUB, AJ_U64, address, back);
        cell->shift = with_u32(shader, OP_MUL, byte, 8);
    }
    Id type = pointer_type(shader, SpvStorageClassPhysicalStorageBuffer, cell);
    cell->pointer = shader_result(shader, SpvOpConvertUToPtr, type, WORDS(address));
    if (cell->views->is_aliased)
        cell->pointer = alias(shader, cell, type);
}

// ---- By descriptor

// A block whose one member is an array of any length.
static Id buffer_type(Shader *shader, const Cell *cell) {
    SpirvModule *module = shader->module;
    Id element = shader_cell_type(shader, cell);
    Id last_known = module->last_id;
    Id elements = spirv_shared_type(module, SpvOpTypeRuntimeArray, WORDS(element));
    Id block = spirv_shared_type(module, SpvOpTypeStruct, WORDS(elements));
    if (block > last_known) {
        spirv_decorate(module, WORDS(elements, SpvDecorationArrayStride,
                                     cell->length * type_size(cell->view)));
        spirv_decorate(module, WORDS(block, SpvDecorationBlock));
        spirv_emit(module, &module->decorations, SpvOpMemberDecorate,
                   WORDS(block, 0, SpvDecorationOffset, 0));
    }
    return block;
}

static Id pointer_in_window(Shader *shader, const Cell *cell, uint32_t window) {
    SpirvModule *module = shader->module;
    uint32_t binding = cell->views->route.first + window;
    Id *variable = &shader->buffers[binding][cell->view][cell->length > 1];
    if (!*variable) {
        *variable = shader_global(shader, SpvStorageClassStorageBuffer, buffer_type(shader, cell));
        shader_bind(shader, *variable, (Descriptor){.binding = binding});
        if (cell->views->is_aliased)
            spirv_decorate(module, WORDS(*variable, SpvDecorationAliased));
        if (shader->orders_arrays && !spirv_has_memory_model(module))
            spirv_decorate(module, WORDS(*variable, SpvDecorationCoherent));
    }
    Id type = pointer_type(shader, SpvStorageClassStorageBuffer, cell);
    return shader_result(shader, SpvOpAccessChain, type,
                         WORDS(*variable, shader_u32(shader, 0), cell->index));
}

static void locate_by_descriptor(Shader *shader, Access access, int64_t ahead, Cell *cell) {
    const SpirvDevice *device = shader->module->device;
    Type type = spirv_origin_type(device, cell->views->route);
    Id position = shader_binary(shader, OP_ADD, type, cell->views->origin,
                                offset_ahead(shader, type, access, ahead));
    cell->index = shader_cast(shader, AJ_U32, type, position);
    if (cell->views->route.windows > 1) {
        uint32_t bits = device->window_bits - log2_of(type_size(cell->type));
        Id count = spirv_constant(shader->module, type, bits);
        Id window = shader_binary(shader, OP_SHR, type, position, count);
        cell->window = shader_cast(shader, AJ_U32, type, window);
        cell->index = with_u32(shader, OP_AND, cell->index, ((uint32_t)1 << bits) - 1);
    }
    uint32_t in_cell = cell->length * type_size(cell->view) / type_size(cell->type);
    if (is_within_word(cell)) {
        Id place = with_u32(shader, OP_AND, cell->index, in_cell - 1);
        cell->shift = with_u32(shader, OP_MUL, place, type_width(cell->type));
    }
    if (in_cell > 1)
        cell->index = with_u32(shader, OP_SHR, cell->index, log2_of(in_cell));
    if (!cell->window)
        cell->pointer = pointer_in_window(shader, cell, 0);
}

// ---- Cells

static Cell locate(Shader *shader, Access access, int64_t ahead, Type view, uint32_t length) {
    Cell cell = {shader_views(shader, access.memory), ir_type(shader->function, access.memory),
                 .view = view, .length = length};
    if (spirv_addresses_lack(shader->module->device))
        locate_by_descriptor(shader, access, ahead, &cell);
    else
        locate_by_address(shader, access, ahead, &cell);
    return cell;
}

Cell shader_locate(Shader *shader, Access access, Type view) {
    return locate(shader, access, 0, view, 1);
}

Cell shader_locate_run(Shader *shader, Access access, int64_t ahead, uint32_t length) {
    return locate(shader, access, ahead, shader_views(shader, access.memory)->plain, length);
}

Cell shader_locate_words(Shader *shader, Access access) {
    return locate(shader, access, 0, AJ_U32, RUN_BYTES / type_size(AJ_U32));
}

static Id apply_at(Shader *shader, const Cell *cell, Id pointer, SpvOp op, Words rest) {
    Words operands = {0};
    PUSH(shader->module->arena, &operands, pointer);
    spirv_append(shader->module, &operands, rest);
    if (op != SpvOpStore)
        return shader_result(shader, op, shader_cell_type(shader, cell), operands);
    shader_emit(shader, op, operands);
    return 0;
}

// Vulkan need not let a lane choose among descriptors, so each has a branch of its own.
static Id apply_among(Shader *shader, const Cell *cell, Route part, SpvOp op, Words rest) {
    if (part.windows == 1)
        return apply_at(shader, cell, pointer_in_window(shader, cell, part.first), op, rest);
    Route low = {part.first, part.windows / 2};
    Route high = {low.first + low.windows, part.windows - low.windows};
    Selection half = shader_begin_if(shader, with_u32(shader, OP_LT, cell->window, high.first));
    Id from_low = apply_among(shader, cell, low, op, rest);
    shader_begin_else(shader, &half);
    Id from_high = apply_among(shader, cell, high, op, rest);
    shader_end_if(shader, &half);
    if (op == SpvOpStore)
        return 0;
    return shader_result(shader, SpvOpPhi, shader_cell_type(shader, cell),
                         WORDS(from_low, half.ends[0], from_high, half.ends[1]));
}

Id shader_reach(Shader *shader, const Cell *cell, SpvOp op, Words rest) {
    if (cell->pointer)
        return apply_at(shader, cell, cell->pointer, op, rest);
    return apply_among(shader, cell, (Route){0, cell->views->route.windows}, op, rest);
}

Id shader_to_view(Shader *shader, const Cell *cell, Id element) {
    if (!cell->shift)
        return shader_bitcast(shader, cell->view, cell->type, element);
    Id word = shader_cast(shader, AJ_U32, integer_type(type_width(cell->type), false), element);
    return shader_binary(shader, OP_SHL, AJ_U32, word, cell->shift);
}

Id shader_from_view(Shader *shader, const Cell *cell, Id word) {
    if (!cell->shift)
        return shader_bitcast(shader, cell->type, cell->view, word);
    Id lowered = shader_binary(shader, OP_SHR, AJ_U32, word, cell->shift);
    return shader_cast(shader, cell->type, AJ_U32, lowered);
}
