// One thread's atomics, all relaxed and at the scope of the device, which is PTX's default.
//
// What the hardware lacks is built here, and not by lowering, so that warps.c sees it whole.

#include <string.h>

#include "codegen/ptx/emitter.h"

static const char *const opcodes[OP_COUNT] = {
    [OP_ATOMIC_ADD] = "add", [OP_ATOMIC_MIN] = "min",       [OP_ATOMIC_MAX] = "max",
    [OP_ATOMIC_AND] = "and", [OP_ATOMIC_OR] = "or",         [OP_ATOMIC_XOR] = "xor",
    [OP_ATOMIC_CAS] = "cas", [OP_ATOMIC_EXCHANGE] = "exch",
};

bool ptx_has_atomic(Op op, Type type) {
    bool is_extreme = op == OP_ATOMIC_MIN || op == OP_ATOMIC_MAX;
    return opcodes[op] && type_width(type) >= 32 && !(is_extreme && type_in(type, FLOATS));
}

typedef struct Update {
    Op op;
    Type type;
    Type word; // the unsigned type of its register
    Operand expected, operand;
    const char *space;
} Update;

// What the cell holds afterwards.
static Operand updated(Emitter *emitter, const Update *update, Operand old) {
    if (update->op == OP_ATOMIC_EXCHANGE)
        return update->operand;
    if (update->op != OP_ATOMIC_CAS)
        return ptx_binary(emitter, atomic_arithmetic(update->op), update->type, old,
                          update->operand);
    Operand matches = ptx_binary(emitter, OP_EQ, update->word, old, update->expected);
    return ptx_select(emitter, update->type, matches, update->operand, old);
}

// Swaps the word that holds the element. A swap fails only if another thread's has succeeded, and
// none is made if it would change nothing, which is the usual end of a minimum or a maximum.
static Operand swap_until_done(Emitter *emitter, const Update *update, Address address) {
    uint32_t width = type_width(update->type);
    const char *bits = ptx_bits(update->type);
    Operand shift = NULL;
    if (width < 32) {
        Type pointer = !strcmp(update->space, "shared") ? AJ_U32 : AJ_U64;
        Operand whole = ptx_binary(emitter, OP_ADD, pointer, address.base,
                                   ptx_number(emitter, address.displacement));
        Operand low = ptx_cast(emitter, AJ_U32, pointer, whole);
        shift =
            ptx_binary(emitter, OP_SHL, AJ_U32, ptx_binary(emitter, OP_AND, AJ_U32, low, "3"), "3");
        address = (Address){ptx_binary(emitter, OP_AND, pointer, whole, "-4"), 0};
    }
    Operand cell = ptx_spell(emitter, address);
    Operand seen =
        ptx_result(emitter, update->word, "ld.relaxed.gpu.%s.%s $, %s", update->space, bits, cell);
    Operand head = ptx_label(emitter);
    ptx_place(emitter, head);
    Operand before = ptx_copy(emitter, update->word, seen);
    Operand old = shift ? ptx_result(emitter, update->type, "bfe.%s $, %s, %s, %u",
                                     ptx_type(update->type), before, shift, width)
                        : before;
    Operand after = updated(emitter, update, old);
    if (shift)
        after =
            ptx_result(emitter, AJ_U32, "bfi.b32 $, %s, %s, %s, %u", after, before, shift, width);
    Operand end = ptx_unless(emitter, ptx_binary(emitter, OP_NE, update->word, after, before));
    ptx_emit(emitter, "atom.%s.cas.%s %s, %s, %s, %s", update->space, bits, seen, cell, before,
             after);
    ptx_emit(emitter, "@%s bra %s", ptx_binary(emitter, OP_NE, update->word, seen, before), head);
    ptx_place(emitter, end);
    return old;
}

static Operand native_atomic(Emitter *emitter, const Update *update, Operand cell, bool is_used) {
    Op op = update->op;
    const char *suffix = ptx_bits(update->type);
    if (op == OP_ATOMIC_ADD) // which has no s64
        suffix = ptx_type(type_in(update->type, FLOATS) ? update->type : update->word);
    if (op == OP_ATOMIC_MIN || op == OP_ATOMIC_MAX)
        suffix = ptx_type(update->type);
    if (op == OP_ATOMIC_CAS)
        return ptx_result(emitter, update->type, "atom.%s.cas.%s $, %s, %s, %s", update->space,
                          suffix, cell, update->expected, update->operand);
    if (is_used || op == OP_ATOMIC_EXCHANGE)
        return ptx_result(emitter, update->type, "atom.%s.%s.%s $, %s, %s", update->space,
                          opcodes[op], suffix, cell, update->operand);
    ptx_emit(emitter, "red.%s.%s.%s %s, %s", update->space, opcodes[op], suffix, cell,
             update->operand);
    return NULL;
}

Operand ptx_atomic_at(Emitter *emitter, Value atomic, Address address, Operand operand) {
    const Function *function = emitter->function;
    Access access = ir_access(function, atomic);
    Type type = ir_type(function, atomic);
    Update update = {.op = ir_op(function, atomic),
                     .type = type,
                     .word = integer_type(MAX(type_width(type), 32), false),
                     .space = ptx_space(emitter, access.memory)};
    update.operand = ptx_bitcast(emitter, update.word, type, operand);
    if (update.op == OP_ATOMIC_CAS)
        update.expected = ptx_bitcast(emitter, update.word, type, emitter->names[access.expected]);

    if (ir_op(function, access.memory) == OP_LOCAL) {
        Operand old = ptx_load(emitter, access);
        ptx_store(emitter, access, updated(emitter, &update, old));
        return old;
    }
    return ptx_has_atomic(update.op, type)
               ? native_atomic(emitter, &update, ptx_spell(emitter, address), emitter->uses[atomic])
               : swap_until_done(emitter, &update, address);
}

Operand ptx_atomic(Emitter *emitter, Value atomic, Operand operand) {
    Address address = ptx_address(emitter, ir_access(emitter->function, atomic));
    return ptx_atomic_at(emitter, atomic, address, operand);
}
