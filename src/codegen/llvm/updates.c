#include "codegen/llvm/updates.h"

#include <stddef.h>

#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/plan.h"

Term updated(Writer *writer, Update update, Term old) {
    if (update.op == OP_ATOMIC_EXCHANGE)
        return update.value;
    if (update.op != OP_ATOMIC_CAS)
        return apply(writer, atomic_arithmetic(update.op), old, update.value);
    Term matches = apply(writer, OP_EQ, as_bits(writer, old), as_bits(writer, update.expected));
    return choose(writer, matches, update.value, old);
}

// ---- One cell, or a bundle's few. Each of these returns the old value of one cell.

static Term update_by_swapping(Writer *writer, Update update, Term address) {
    Type type = update.value.type;
    Term like = {integer_type(type_width(type), false), 1, NULL};
    Variable seen =
        variable_from(writer, assign(writer, like.type, 1, "load atomic $t, $v monotonic, align $u",
                                     like, address, type_size(type)));
    Variable again = new_variable(writer, AJ_U1, 1);
    Label top = begin_do(writer);
    Term old = read_variable(writer, seen);
    Term new = as_bits(writer, updated(writer, update, reinterpret(writer, type, old)));
    set_variable(writer, again, constant(writer, AJ_U1, 1, false));
    // An update that changes nothing, as most of a minimum's do, need not take the cache line.
    Label unchanged = begin_if(writer, apply(writer, OP_NE, new, old));
    Term pair =
        assign(writer, like.type, 1, "cmpxchg $v, $v, $v monotonic monotonic", address, old, new);
    Term found = assign(writer, like.type, 1, "extractvalue {$t, i1} $n, 0", like, pair);
    set_variable(writer, seen, found);
    set_variable(writer, again, apply(writer, OP_NE, found, old));
    end_if(writer, unchanged);
    end_do_while(writer, top, read_variable(writer, again));
    return reinterpret(writer, type, old);
}

static Term update_atomically(Writer *writer, Update update, Term address) {
    Type type = update.value.type;
    for (uint32_t i = 0; update.value.lanes > 1 && i < update.value.lanes; i++) {
        Update one = {update.op, .value = assign(writer, type, 1, "extractelement $v, i32 $u",
                                                 update.value, i)};
        update_atomically(writer, one,
                          element_address(writer, type, address, constant(writer, AJ_I64, 1, i)));
    }
    if (update.value.lanes > 1)
        return update.value;
    if (update.op == OP_ATOMIC_ADD && type_in(type, INTEGERS))
        return assign(writer, type, 1, "atomicrmw add $v, $v monotonic", address, update.value);
    return update_by_swapping(writer, update, address);
}

static Term update_alone(Writer *writer, Update update, Term address) {
    Term old = load_from(writer, update.value.type, update.value.lanes, address);
    store_to(writer, address, updated(writer, update, old));
    return old;
}

// ---- Ledgers

static Term ledger_member(Writer *writer, Type type, size_t offset) {
    return load_from(writer, type, 1, byte_address(writer, LEDGER, offset));
}

static Term is_address(Writer *writer, Term pointer) {
    return assign(writer, AJ_U1, 1, "icmp ne $v, null", pointer);
}

static void read_ledger(Writer *writer, Update *update) {
    update->pages = ledger_member(writer, POINTER, offsetof(Ledger, pages));
    update->first_page = ledger_member(writer, AJ_U64, offsetof(Ledger, first));
    update->page_count = ledger_member(writer, AJ_U64, offsetof(Ledger, count));
}

// The worker's page for an address, which is NULL if it has none yet.
static Term find_page(Writer *writer, Update update, Term address, Term *index, Term *within) {
    Term number = assign(writer, AJ_U64, 1, "ptrtoint $v to i64", address);
    *index = apply(writer, OP_SUB, apply_number(writer, OP_SHR, number, LEDGER_PAGE_BITS),
                   update.first_page);
    *index = apply(writer, OP_MIN, *index, update.page_count);
    *within = apply_number(writer, OP_AND, number, (1 << LEDGER_PAGE_BITS) - 1);
    return load_from(writer, POINTER, 1, element_address(writer, AJ_U64, update.pages, *index));
}

Term find_own_run(Writer *writer, Term wanted, bool has_ledger, Term *address, uint32_t size) {
    Variable is_own = variable_from(writer, apply(writer, OP_AND, wanted, ALONE));
    if (!has_ledger)
        return read_variable(writer, is_own);
    Variable place = variable_from(writer, *address);
    wanted = apply(writer, OP_AND, wanted, invert(writer, ALONE));
    Label shared = begin_if(writer, apply(writer, OP_AND, wanted, is_address(writer, LEDGER)));
    Update update = {0};
    read_ledger(writer, &update);
    Term index, within, page = find_page(writer, update, *address, &index, &within);
    Term fits =
        apply_number(writer, OP_LE, within, (1 << LEDGER_PAGE_BITS) + LEDGER_OVERHANG - size);
    set_variable(writer, is_own, apply(writer, OP_AND, fits, is_address(writer, page)));
    set_variable(writer, place, element_address(writer, AJ_U8, page, within));
    end_if(writer, shared);
    *address = read_variable(writer, place);
    return read_variable(writer, is_own);
}

// Nothing may use the result.
static Term update_in_ledger(Writer *writer, Update update, Term address) {
    Term index, within;
    Variable page = variable_from(writer, find_page(writer, update, address, &index, &within));
    Label known = begin_if(writer, invert(writer, is_address(writer, read_variable(writer, page))));
    Term opener = ledger_member(writer, POINTER, offsetof(Ledger, open));
    set_variable(writer, page,
                 assign(writer, POINTER, 1, "call ptr $n($v, $v) cold", opener, LEDGER, index));
    end_if(writer, known);

    Term start = read_variable(writer, page);
    Label open = begin_if(writer, is_address(writer, start));
    update_alone(writer, update, element_address(writer, AJ_U8, start, within));
    open = begin_else(writer, open);
    update_atomically(writer, update, address);
    end_if(writer, open);
    return update.value;
}

typedef Term CellUpdate(Writer *writer, Update update, Term address);
typedef void Updates(Writer *writer, Update update, CellUpdate *each, void *data);

// Writes `updates` once for each way that a block may have to reach its cells, in a function that
// has the parameters ALONE and LEDGER.
static void write_each_way(Writer *writer, Update update, Updates *updates, void *data) {
    Label alone = begin_if(writer, ALONE);
    updates(writer, update, update_alone, data);
    alone = begin_else(writer, alone);
    Label private = 0;
    if (update.has_ledger) {
        private = begin_if(writer, is_address(writer, LEDGER));
        read_ledger(writer, &update);
        updates(writer, update, update_in_ledger, data);
        private = begin_else(writer, private);
    }
    updates(writer, update, update_atomically, data);
    if (update.has_ledger)
        end_if(writer, private);
    end_if(writer, alone);
}

// ---- Across the lanes

static void update_one(Writer *writer, Update update, CellUpdate *each, void *address) {
    each(writer, update, *(Term *)address);
}

// The cell is not touched if there is nothing to apply: its address may then be out of bounds.
const char *need_reducer(LlvmText *module, Update update) {
    Term like = update.value;
    const char *name =
        arena_format(module->text.arena, "reduce.%s.%u.%s.%d", op_table[update.op].name, like.lanes,
                     type_name(like.type), update.has_ledger);
    if (!claim_function(module, name))
        return name;
    Term cell = {POINTER, 1, "%cell"}, values = {like.type, like.lanes, "%values"};
    Writer writer = begin_function(module, "internal void @$s($v, $v, $v, $v)", name, cell, values,
                                   ALONE, LEDGER);
    Op op = atomic_arithmetic(update.op);
    Term total = reduce_lanes(&writer, op, values);
    Term bits = as_bits(&writer, total);
    Label skip = begin_if(&writer, apply_number(&writer, OP_NE, bits, op_identity(op, like.type)));
    update.value = total;
    write_each_way(&writer, update, update_one, &cell);
    end_if(&writer, skip);
    emit(&writer, "ret void");
    end_function(&writer);
    return name;
}

void add_to_cells(Writer *writer, Term first, Term sums, Term alone, Term ledger) {
    Update update = {OP_ATOMIC_ADD, {sums.type, sums.lanes, "%sums"}, .has_ledger = ledger.name};
    const char *name =
        arena_format(writer->arena, "cells.%s.%d", mangled(writer, sums), update.has_ledger);
    if (claim_function(writer->module, name)) {
        Term cell = BASE;
        Writer inner = begin_function(writer->module, "internal fastcc void @$s($v, $v, $v, $v)",
                                      name, cell, update.value, ALONE, LEDGER);
        write_each_way(&inner, update, update_one, &cell);
        emit(&inner, "ret void");
        end_function(&inner);
    }
    emit(writer, "call fastcc void @$s($v, $v, $v, $v)", name, first, sums, alone,
         update.has_ledger ? ledger : NO_ADDRESS);
}

// ---- Lane by lane

static Term read_lane(Writer *writer, Variable vector, Term lane) {
    return load_from(writer, vector.type, 1,
                     element_address(writer, vector.type, vector.address, lane));
}

typedef struct LaneLoop {
    Variable offsets, expected;
    Term values; // their address
    Term active;
    bool gives_old; // in the place of the values
} LaneLoop;

static void write_lane_loop(Writer *writer, Update update, CellUpdate *each, void *data) {
    const LaneLoop *loop = data;
    Type type = update.value.type;
    Variable waiting = variable_from(writer, loop->active);
    Label top = begin_do(writer);
    Term bits = read_variable(writer, waiting);
    Term lane =
        call_intrinsic(writer, bits, "llvm.cttz.i32", TERMS(bits, constant(writer, AJ_U1, 1, 1)));
    Term cell = element_address(writer, type, BASE, read_lane(writer, loop->offsets, lane));
    Term place = element_address(
        writer, type, loop->values,
        apply_number(writer, OP_MUL, lane, update.value.lanes > 1 ? LONGEST_BUNDLE : 1));
    update.value = load_from(writer, type, update.value.lanes, place);
    if (update.op == OP_ATOMIC_CAS)
        update.expected = read_lane(writer, loop->expected, lane);
    Term old = each(writer, update, cell);
    if (loop->gives_old)
        store_to(writer, place, old);
    bits = apply(writer, OP_AND, bits, apply_number(writer, OP_SUB, bits, 1));
    set_variable(writer, waiting, bits);
    end_do_while(writer, top, apply_number(writer, OP_NE, bits, 0));
}

static Term overwrite(Writer *writer, Update update, Term address) {
    store_to(writer, address, update.value);
    return update.value;
}

void write_lane_updates(Writer *writer, Update update, Term offsets, Term values, Term active) {
    LaneLoop loop = {variable_from(writer, offsets), .values = values, .active = active};
    if (update.op == OP_STORE)
        write_lane_loop(writer, update, overwrite, &loop);
    else
        write_each_way(writer, update, write_lane_loop, &loop);
}

const char *need_lane_loop(LlvmText *module, Update update, Type offset) {
    Term like = update.value;
    const char *name =
        arena_format(module->text.arena, "lanes.%s.%u.%s.%s.%d", op_table[update.op].name,
                     like.lanes, type_name(like.type), type_name(offset), update.has_ledger);
    if (!claim_function(module, name))
        return name;
    Term vectors[] = {{offset, like.lanes, "%offsets"},
                      {like.type, like.lanes, "%values"},
                      {like.type, like.lanes, "%expected"}};
    Writer writer =
        begin_function(module, "internal $t @$s($v, $v, $v, $v, $v, $v, $v)", like, name, BASE,
                       vectors[0], vectors[1], vectors[2], ACTIVE, ALONE, LEDGER);
    Variable values = variable_from(&writer, vectors[1]);
    LaneLoop loop = {variable_from(&writer, vectors[0]), .values = values.address, .active = ACTIVE,
                     .gives_old = !update.has_ledger};
    if (update.op == OP_ATOMIC_CAS)
        loop.expected = variable_from(&writer, vectors[2]);
    update.value.lanes = 1;
    write_each_way(&writer, update, write_lane_loop, &loop);
    emit(&writer, "ret $v", read_variable(&writer, values));
    end_function(&writer);
    return name;
}
