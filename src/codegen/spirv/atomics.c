// Atomics, all relaxed and at the scope of the device.
//
// SPIR-V has compare-and-swap only on integers, and Vulkan only on those of 32 and 64 bits. So a
// float is swapped by its bits, and a narrow integer within the 32-bit word that holds it.

#include "codegen/spirv/shader.h"

typedef struct AtomicSpelling {
    SpvOp on_unsigned, on_signed, on_floats;
} AtomicSpelling;

static const AtomicSpelling spellings[OP_COUNT] = {
    [OP_ATOMIC_ADD] = {SpvOpAtomicIAdd, SpvOpAtomicIAdd, SpvOpAtomicFAddEXT},
    [OP_ATOMIC_MIN] = {SpvOpAtomicUMin, SpvOpAtomicSMin, SpvOpNop},
    [OP_ATOMIC_MAX] = {SpvOpAtomicUMax, SpvOpAtomicSMax, SpvOpNop},
    [OP_ATOMIC_AND] = {SpvOpAtomicAnd, SpvOpAtomicAnd, SpvOpNop},
    [OP_ATOMIC_OR] = {SpvOpAtomicOr, SpvOpAtomicOr, SpvOpNop},
    [OP_ATOMIC_XOR] = {SpvOpAtomicXor, SpvOpAtomicXor, SpvOpNop},
    [OP_ATOMIC_EXCHANGE] = {SpvOpAtomicExchange, SpvOpAtomicExchange, SpvOpAtomicExchange},
};

static void need_atomic_feature(SpirvModule *module, Op op, Type view) {
    bool is_add = op == OP_ATOMIC_ADD;
    if (view == AJ_U64)
        spirv_need(module, FEATURE_INT64_ATOMICS);
    else if (view == AJ_F32)
        spirv_need(module, is_add ? FEATURE_F32_ATOMIC_ADD : FEATURE_F32_EXCHANGE);
    else if (view == AJ_F64)
        spirv_need(module, is_add ? FEATURE_F64_ATOMIC_ADD : FEATURE_F64_EXCHANGE);
}

static Cell find_cell(Shader *shader, Op op, Access access) {
    Type view = shader_atomic_view(shader, op, ir_type(shader->function, access.memory));
    need_atomic_feature(shader->module, op, view);
    return shader_locate(shader, access, view);
}

// In Vulkan's memory model that scope needs a feature, and there is only one queue.
static Id scope_of(Shader *shader) {
    return shader_u32(shader, spirv_has_memory_model(shader->module) ? SpvScopeQueueFamily
                                                                     : SpvScopeDevice);
}

static Id relaxed(Shader *shader) { return shader_u32(shader, SpvMemorySemanticsMaskNone); }

// ---- Compare-and-swap

static Id load_cell(Shader *shader, const Cell *cell) {
    return shader_reach(shader, cell, SpvOpAtomicLoad, WORDS(scope_of(shader), relaxed(shader)));
}

Id shader_atomic_load(Shader *shader, Access access) {
    Cell cell = find_cell(shader, OP_ATOMIC_CAS, access);
    return shader_from_view(shader, &cell, load_cell(shader, &cell));
}

static Id swap_cell(Shader *shader, const Cell *cell, Id expected, Id desired) {
    Id semantics = relaxed(shader);
    return shader_reach(shader, cell, SpvOpAtomicCompareExchange,
                        WORDS(scope_of(shader), semantics, semantics, desired, expected));
}

// Tries again for as long as only the neighbours make the swap fail. Each such failure means that
// another lane has succeeded, so the loop cannot starve them all. With no `expected`, any will do.
static Id swap_within_word(Shader *shader, const Cell *cell, Id expected, Id desired) {
    Id ones = shader_u32(shader, ((uint32_t)1 << type_width(cell->type)) - 1);
    Id mask = shader_binary(shader, OP_SHL, AJ_U32, ones, cell->shift);
    Id others = shader_apply(shader, OP_NOT, AJ_U32, WORDS(mask));
    Id first_seen = load_cell(shader, cell);

    Repetition loop = shader_begin_loop(shader);
    Carried word = shader_carry(shader, &loop, AJ_U32, first_seen);
    Carried again = shader_carry(shader, &loop, AJ_U1, spirv_constant(shader->module, AJ_U1, 1));
    shader_while(shader, &loop, again.id);
    Id neighbours = shader_binary(shader, OP_AND, AJ_U32, word.id, others);
    Id before = expected ? shader_binary(shader, OP_OR, AJ_U32, neighbours, expected) : word.id;
    Id after = shader_binary(shader, OP_OR, AJ_U32, neighbours, desired);
    Id seen = swap_cell(shader, cell, before, after);
    Id failed = shader_binary(shader, OP_NE, AJ_U32, seen, before);
    if (expected) {
        Id element = shader_binary(shader, OP_AND, AJ_U32, seen, mask);
        Id matches = shader_binary(shader, OP_EQ, AJ_U32, element, expected);
        failed = shader_binary(shader, OP_AND, AJ_U1, failed, matches);
    }
    shader_update(shader, word, seen);
    shader_update(shader, again, failed);
    shader_end_loop(shader, &loop);
    return word.id;
}

// An `and` followed by an `or` would need no loop, but could mix the bits of two lanes' stores.
void shader_store_in_word(Shader *shader, const Cell *cell, Id element) {
    swap_within_word(shader, cell, 0, element);
}

static Id compare_and_swap(Shader *shader, Access access) {
    Cell cell = find_cell(shader, OP_ATOMIC_CAS, access);
    Id expected = shader_to_view(shader, &cell, shader->ids[access.expected]);
    if (shader->module->device->breaks_on_swaps && type_in(cell.type, FLOATS))
        expected = shader_conceal(shader, cell.view, expected);
    Id desired = shader_to_view(shader, &cell, shader->ids[access.value]);
    Id seen = cell.shift ? swap_within_word(shader, &cell, expected, desired)
                         : swap_cell(shader, &cell, expected, desired);
    return shader_from_view(shader, &cell, seen);
}

static Id add_by_swapping(Shader *shader, const Cell *cell, Id operand) {
    Id first_seen = load_cell(shader, cell);
    Repetition loop = shader_begin_loop(shader);
    Carried old = shader_carry(shader, &loop, cell->view, first_seen);
    Carried again = shader_carry(shader, &loop, AJ_U1, spirv_constant(shader->module, AJ_U1, 1));
    shader_while(shader, &loop, again.id);
    Id sum =
        shader_binary(shader, OP_ADD, cell->type, shader_from_view(shader, cell, old.id), operand);
    Id seen = swap_cell(shader, cell, old.id, shader_to_view(shader, cell, sum));
    shader_update(shader, again, shader_binary(shader, OP_NE, cell->view, seen, old.id));
    shader_update(shader, old, seen);
    shader_end_loop(shader, &loop);
    return shader_from_view(shader, cell, old.id);
}

// ---- The other atomics

Id shader_update_element(Shader *shader, Op op, Access access, Id operand) {
    Cell cell = find_cell(shader, op, access);
    if (op == OP_ATOMIC_ADD && spirv_add_lack(shader->module->device, cell.type))
        return add_by_swapping(shader, &cell, operand);
    SpvOp opcode = type_in(cell.type, UNSIGNED) ? spellings[op].on_unsigned
                   : type_in(cell.type, SIGNED) ? spellings[op].on_signed
                                                : spellings[op].on_floats;
    if (opcode == SpvOpNop || cell.shift)
        fail(shader->module->arena->environment, AJ_ERROR_INTERNAL, shader->module->location,
             "'%s' on %s was not lowered for SPIR-V", op_table[op].name, type_name(cell.type));
    Id viewed = shader_to_view(shader, &cell, operand);
    Id old = shader_reach(shader, &cell, opcode, WORDS(scope_of(shader), relaxed(shader), viewed));
    return shader_from_view(shader, &cell, old);
}

// Vulkan has no atomics on private memory, which needs none.
static Id private_atomic(Shader *shader, Op op, Access access) {
    Type type = ir_type(shader->function, access.memory);
    Id old = shader_load(shader, access);
    Id next = shader->ids[access.value];
    if (op == OP_ATOMIC_CAS) {
        Type bits = integer_type(type_width(type), false);
        Id old_bits = shader_bitcast(shader, bits, type, old);
        Id expected = shader_bitcast(shader, bits, type, shader->ids[access.expected]);
        Id matches = shader_binary(shader, OP_EQ, bits, old_bits, expected);
        next = shader_apply(shader, OP_SELECT, type, WORDS(matches, next, old));
    } else if (op != OP_ATOMIC_EXCHANGE) {
        next = shader_binary(shader, atomic_arithmetic(op), type, old, next);
    }
    shader_store(shader, access, next);
    return old;
}

Id shader_atomic(Shader *shader, Value value) {
    const Instruction *atomic = ir_at(shader->function, value);
    Access access = ir_access(shader->function, value);
    if (ir_op(shader->function, access.memory) == OP_COMMON)
        fail(shader->module->arena->environment, AJ_ERROR_INTERNAL, shader->module->location,
             "an atomic on a common array was not lowered for SPIR-V");
    if (!ir_array_of(shader->function, access.memory))
        return private_atomic(shader, atomic->op, access);
    if (shader_combine(shader, value))
        return 0;
    if (atomic->op == OP_ATOMIC_CAS)
        return compare_and_swap(shader, access);
    return shader_update_element(shader, atomic->op, access, shader->ids[access.value]);
}
