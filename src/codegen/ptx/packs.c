// Writes the wide loads and stores that codegen/packs.h plans.

#include <string.h>

#include "codegen/ptx/emitter.h"

const char *ptx_plan_packs(Emitter *emitter) {
    const Task *task = emitter->task;
    Packs *packs = NEW(emitter->arena, Packs);
    const char *reason = plan_packs(&emitter->survey, ALL_TYPES, packs);
    if (reason)
        return reason;
    emitter->packs = packs;
    emitter->moved =
        arena_allocate(emitter->arena, task->body->values.count, sizeof(*emitter->moved));
    emitter->entry->pack = packs->length;
    memcpy(emitter->entry->input_multiples, packs->input_multiples, task->inputs.count);
    memcpy(emitter->entry->address_multiples, packs->address_multiples, task->buffers.count);
    return NULL;
}

// `origin` is the address of position zero.
static void write_transfer(Emitter *emitter, const Family *family, Address origin,
                           Transfer transfer) {
    Type type = ir_type(emitter->function, family->memory);
    const Element *first = transfer.elements;
    bool is_load = ir_op(emitter->function, first->access) == OP_LOAD;
    Operand parts[LONGEST_VECTOR] = {0};
    for (const Element *element = first; element < first + transfer.count; element++) {
        Operand *operand = &emitter->moved[element->access][element->copy];
        Operand *part = &parts[element->position - first->position];
        if (!*part)
            *part = is_load ? ptx_register(emitter, type) : ptx_copy(emitter, type, *operand);
        *operand = *part;
    }
    const char *list = parts[0];
    const char *suffix = ptx_stored(type);
    for (uint32_t i = 1; i < transfer.length; i++)
        list = arena_format(emitter->arena, "%s, %s", list, parts[i]);
    if (transfer.length > 1) {
        list = arena_format(emitter->arena, "{%s}", list);
        suffix = arena_format(emitter->arena, "v%u.%s", transfer.length, suffix);
    }
    origin.displacement += first->position * type_size(type);
    if (is_load)
        ptx_emit(emitter, "ld.%s.%s %s, %s", ptx_load_space(emitter, family->memory), suffix, list,
                 ptx_spell(emitter, origin));
    else
        ptx_emit(emitter, "st.global.%s %s, %s", suffix, ptx_spell(emitter, origin), list);
}

void ptx_write_pack(Emitter *emitter) {
    const Function *function = emitter->function;
    const Packs *packs = emitter->packs;
    Address *origins = NEW_ARRAY(emitter->arena, Address, packs->families.count);
    ptx_forget(emitter);
    for (uint32_t i = 0; i < packs->families.count; i++) {
        const Family *family = &packs->families.items[i];
        Value anchor = family->members.items[0];
        Access access = ir_access(function, anchor);
        ptx_recompute(emitter, access.indices.items[0]);
        origins[i] = ptx_address(emitter, access);
        origins[i].displacement -=
            packs->constants[anchor] * type_size(ir_type(function, family->memory));
        for (uint32_t k = 0; k < family->loads.count; k++)
            write_transfer(emitter, family, origins[i], family->loads.items[k]);
    }
    Value counter = LAST(function->body.arguments);
    for (emitter->copy = 1; emitter->copy <= emitter->entry->pack; emitter->copy++) {
        if (emitter->copy > 1)
            emitter->names[counter] = ptx_binary(emitter, OP_ADD, ir_type(function, counter),
                                                 emitter->names[counter], "1");
        ptx_write_region(emitter, &function->body);
    }
    emitter->copy = 0;
    for (uint32_t i = 0; i < packs->families.count; i++) {
        const Family *family = &packs->families.items[i];
        for (uint32_t k = 0; k < family->stores.count; k++)
            write_transfer(emitter, family, origins[i], family->stores.items[k]);
    }
}

bool ptx_access_in_pack(Emitter *emitter, Value value) {
    if (!emitter->packs->is_member[value])
        return false;
    Operand *operand = &emitter->moved[value][emitter->copy - 1];
    if (ir_op(emitter->function, value) == OP_LOAD)
        emitter->names[value] = *operand;
    else
        *operand = emitter->names[ir_access(emitter->function, value).value];
    return true;
}
