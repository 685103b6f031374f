// Puts off the sum across lanes for an add whose cell all lanes share, since a loop over weights or
// bodies meets the same cells in every vector. Until the worker's last block ends, each cell has a
// vector of sums in scratch memory.
//
// Each such add, or bundle of them, has a table of its own. Its entries stand in the order of their
// first use, and are found by a guess: the entry last made for an offset with the same low bits. A
// guess is checked against the count and the entry's offset, so a table needs no clearing.
//
// A loop mostly meets its cells in the same order each time. So an add in one first tries the entry
// after the one that it used last. After the last entry stands an offset that no cell has.

#include "codegen/llvm/lanes.h"

enum {
    ALL_TABLES = 4 << 20, // bytes of sums; only those in use are touched
    FEWEST_ENTRIES = 16,
    MOST_ENTRIES = 1 << 14,
    GUESSES_EACH = LONGEST_BUNDLE,
};

#define NO_OFFSET ((Bits)1 << 63)

// Addresses in scratch memory, but for `base`, which is the array's.
typedef struct Table {
    Term base, count, guesses, offsets, sums;
} Table;

static uint32_t members_of(const Simd *simd, Value add) {
    const Bundle *bundle = simd->plan.accesses[add].bundle;
    return bundle ? bundle->count : 1;
}

static bool has_table(const Simd *simd, Value add) {
    const AccessPlan *plan = &simd->plan.accesses[add];
    return plan->is_deferred && (!plan->bundle || plan->bundle->members[0] == add);
}

static uint64_t entry_size(const Simd *simd, Value add) {
    return (uint64_t)members_of(simd, add) * simd->lanes * type_size(ir_type(simd->function, add));
}

static uint64_t offsets_size(const Simd *simd) {
    return sizeof(int64_t) * simd->entries + SCRATCH_ALIGNMENT;
}

static Table table_of(Simd *simd, Value add) {
    Writer *writer = &simd->writer;
    uint64_t sizes[] = {SCRATCH_ALIGNMENT, sizeof(uint16_t) * GUESSES_EACH * simd->entries,
                        offsets_size(simd), 0};
    Term parts[COUNT_OF(sizes)];
    for (uint64_t i = 0, at = simd->slots[add].start; i < COUNT_OF(sizes); at += sizes[i++])
        parts[i] = byte_address(writer, SCRATCH, at);
    return (Table){scalar_of(simd, ir_operand(simd->function, add, 0)), parts[0], parts[1],
                   parts[2], parts[3]};
}

static Term vector_at(Writer *writer, Term like, Term sums, Term entry, uint32_t members,
                      uint32_t member) {
    Term vector =
        apply_number(writer, OP_ADD, apply_number(writer, OP_MUL, entry, members), member);
    return element_address(writer, like.type, sums,
                           apply_number(writer, OP_MUL, vector, like.lanes));
}

static Term offset_address(Writer *writer, Table table, Term entry) {
    return element_address(writer, AJ_I64, table.offsets, entry);
}

static void set_count(Writer *writer, Table table, Term count) {
    store_to(writer, table.count, count);
    store_to(writer, offset_address(writer, table, count), constant(writer, AJ_I64, 1, NO_OFFSET));
}

void start_deferred_sums(Simd *simd, Term held) {
    Writer *writer = &simd->writer;
    uint64_t size = 0;
    for (Value add = 1; add < simd->function->values.count; add++)
        size += has_table(simd, add) ? entry_size(simd, add) : 0;
    simd->entries = MOST_ENTRIES;
    while (simd->entries > FEWEST_ENTRIES && simd->entries * size > ALL_TABLES)
        simd->entries /= 2;
    for (Value add = 1; add < simd->function->values.count; add++) {
        if (!has_table(simd, add))
            continue;
        uint64_t each = sizeof(uint16_t) * GUESSES_EACH + entry_size(simd, add);
        simd->slots[add].start =
            take_scratch(simd, SCRATCH_ALIGNMENT + offsets_size(simd) + simd->entries * each);
        simd->plan.needs.defers = true;
        Term zero = constant(writer, AJ_U64, 1, 0);
        Label is_held = begin_if(writer, apply(writer, OP_EQ, held, zero));
        set_count(writer, table_of(simd, add), zero);
        end_if(writer, is_held);
        simd->slots[add].next_entry = variable_from(writer, zero);
    }
}

// The function applies the entries from `%kept` on, and drops them.
static void define_flush(LlvmText *module, const char *name, Term like, uint32_t members,
                         bool has_ledger) {
    Table table = {BASE,
                   {POINTER, 1, "%count"},
                   .offsets = {POINTER, 1, "%offsets"},
                   .sums = {POINTER, 1, "%sums"}};
    Term kept = {AJ_U64, 1, "%kept"};
    Writer function =
        begin_function(module, "internal void @$s($v, $v, $v, $v, $v, $v, $v)", name, table.base,
                       table.count, table.offsets, table.sums, kept, ALONE, LEDGER);
    Writer *writer = &function;
    Term count = load_from(writer, AJ_U64, 1, table.count);
    Variable next = variable_from(writer, kept);
    Label skip = begin_if(writer, apply(writer, OP_LT, kept, count));
    Label top = begin_do(writer);
    Term entry = read_variable(writer, next), vectors[LONGEST_BUNDLE];
    for (uint32_t i = 0; i < members; i++)
        vectors[i] = load_from(writer, like.type, like.lanes,
                               vector_at(writer, like, table.sums, entry, members, i));
    Term offset = load_from(writer, AJ_I64, 1, offset_address(writer, table, entry));
    add_to_cells(writer, element_address(writer, like.type, table.base, offset),
                 sum_lanes(writer, vectors, members), ALONE, has_ledger ? LEDGER : (Term){0});
    entry = apply_number(writer, OP_ADD, entry, 1);
    set_variable(writer, next, entry);
    end_do_while(writer, top, apply(writer, OP_LT, entry, count));
    store_to(writer, table.count, kept);
    end_if(writer, skip);
    emit(writer, "ret void");
    end_function(writer);
}

static void flush_table(Simd *simd, Value add, uint32_t kept) {
    Writer *writer = &simd->writer;
    Term like = {ir_type(simd->function, add), simd->lanes, NULL};
    uint32_t members = members_of(simd, add);
    bool has_ledger = simd->plan.accesses[add].ledger;
    const char *name =
        arena_format(writer->arena, "flush.%s.%u.%d", mangled(writer, like), members, has_ledger);
    if (claim_function(writer->module, name))
        define_flush(writer->module, name, like, members, has_ledger);
    Table table = table_of(simd, add);
    emit(writer, "call void @$s($v, $v, $v, $v, $v, $v, $v)$s", name, table.base, table.count,
         table.offsets, table.sums, constant(writer, AJ_U64, 1, kept), simd->alone,
         ledger_of(simd, add), kept ? " cold" : "");
}

// A full table keeps most of its entries, so a loop over more cells than that still finds those.
static Term add_entry(Simd *simd, Value add, Term guess, Term offset, Term like) {
    Writer *writer = &simd->writer;
    Table table = table_of(simd, add);
    Label roomy =
        begin_if(writer, apply_number(writer, OP_EQ, load_from(writer, AJ_U64, 1, table.count),
                                      simd->entries));
    flush_table(simd, add, simd->entries - FEWEST_ENTRIES / 2);
    end_if(writer, roomy);
    Term entry = load_from(writer, AJ_U64, 1, table.count);
    set_count(writer, table, apply_number(writer, OP_ADD, entry, 1));
    store_to(writer, guess, convert(writer, AJ_U16, entry));
    store_to(writer, offset_address(writer, table, entry), offset);
    for (uint32_t i = 0, members = members_of(simd, add); i < members; i++)
        store_to(writer, vector_at(writer, like, table.sums, entry, members, i),
                 constant_like(writer, like, op_identity(OP_ADD, like.type)));
    return entry;
}

static Term find_entry(Simd *simd, Value add, Term offset, Term like) {
    Writer *writer = &simd->writer;
    Table table = table_of(simd, add);
    Term guess = element_address(
        writer, AJ_U16, table.guesses,
        apply_number(writer, OP_AND, offset, (uint64_t)GUESSES_EACH * simd->entries - 1));
    Term entry =
        apply_number(writer, OP_AND, convert(writer, AJ_U64, load_from(writer, AJ_U16, 1, guess)),
                     simd->entries - 1);
    Term held = load_from(writer, AJ_I64, 1, offset_address(writer, table, entry));
    Term is_made = apply(writer, OP_LT, entry, load_from(writer, AJ_U64, 1, table.count));
    Term is_found = apply(writer, OP_AND, is_made, apply(writer, OP_EQ, held, offset));
    Variable found = variable_from(writer, entry);
    Label known = begin_unlikely(writer, invert(writer, is_found));
    set_variable(writer, found, add_entry(simd, add, guess, offset, like));
    end_if(writer, known);
    return read_variable(writer, found);
}

static Term find_next_entry(Simd *simd, Value add, Term offset, Term like) {
    Writer *writer = &simd->writer;
    Variable next = simd->slots[add].next_entry;
    Term held = load_from(writer, AJ_I64, 1,
                          offset_address(writer, table_of(simd, add), read_variable(writer, next)));
    Label is_next = begin_unlikely(writer, apply(writer, OP_NE, held, offset));
    set_variable(writer, next, find_entry(simd, add, offset, like));
    end_if(writer, is_next);
    Term entry = read_variable(writer, next);
    set_variable(writer, next, apply_number(writer, OP_ADD, entry, 1));
    return entry;
}

void defer_sums(Simd *simd, Value add, const Term *vectors) {
    Writer *writer = &simd->writer;
    Table table = table_of(simd, add);
    Term offset = convert(writer, AJ_I64, scalar_of(simd, ir_operand(simd->function, add, 1)));
    bool is_in_loop = ir_loop_around(simd->function, ir_at(simd->function, add)->region);
    Term entry = (is_in_loop ? find_next_entry : find_entry)(simd, add, offset, vectors[0]);
    for (uint32_t i = 0, members = members_of(simd, add); i < members; i++) {
        Term address = vector_at(writer, vectors[i], table.sums, entry, members, i);
        Term old = load_from(writer, vectors[i].type, simd->lanes, address);
        store_to(writer, address, apply(writer, OP_ADD, old, vectors[i]));
    }
}

void finish_deferred_sums(Simd *simd, Term holds) {
    if (!simd->plan.needs.defers)
        return;
    Label skip = begin_if(&simd->writer, apply_number(&simd->writer, OP_EQ, holds, 0));
    for (Value add = 1; add < simd->function->values.count; add++)
        if (has_table(simd, add))
            flush_table(simd, add, 0);
    end_if(&simd->writer, skip);
}
