// Moves a bundle: each lane's few neighbouring elements at once, with a transposition in registers
// between those and one vector for each member.
//
// Each kind of bundle is a function that the module defines once, since a task may have hundreds.
// Only a dense one with no mask is written in place.

#include <string.h>

#include "codegen/llvm/lanes.h"
#include "codegen/llvm/quads.h"

// Between members and the vectors that lie one after another in memory. `to_members` says which
// way.
static void regroup(Writer *writer, Term *vectors, uint32_t count, bool to_members) {
    uint32_t lanes = vectors[0].lanes;
    Term results[QUAD];
    for (uint32_t made = 0; made < count; made++) {
        results[made] = (Term){vectors[0].type, lanes, "undef"};
        for (uint32_t given = 0; given < count; given++) {
            int sources[MAX_LANES];
            for (uint32_t i = 0; i < lanes; i++) {
                uint32_t element = to_members ? i * count + made : made * lanes + i;
                uint32_t vector = to_members ? element / lanes : element % count;
                uint32_t lane = to_members ? element % lanes : element / count;
                sources[i] = (int)(vector == given ? lanes + lane : i);
            }
            results[made] = shuffle(writer, results[made], vectors[given], sources, lanes);
        }
    }
    for (uint32_t i = 0; i < count; i++)
        vectors[i] = results[i];
}

// `members` gives the type, and for a write the values. An add is not atomic.
static void move_densely(Writer *writer, Op op, Term first, Term *members, uint32_t count) {
    Term like = members[0];
    if (op != OP_LOAD)
        regroup(writer, members, count, false);
    for (uint32_t i = 0; i < count; i++) {
        Term address = advanced(writer, like.type, first, (uint64_t)i * like.lanes);
        if (op == OP_ATOMIC_ADD)
            members[i] = apply(writer, OP_ADD, load_from(writer, like.type, like.lanes, address),
                               members[i]);
        if (op == OP_LOAD)
            members[i] = load_from(writer, like.type, like.lanes, address);
        else
            store_to(writer, address, members[i]);
    }
    if (op == OP_LOAD)
        regroup(writer, members, count, true);
}

// ---- Lane by lane

// An inactive lane loads what the first active one does.
static void load_apart(Writer *writer, Term offsets, Term *members, uint32_t count) {
    Term like = members[0], quads[MAX_LANES], all[QUAD];
    Term bits = apply(writer, OP_SHR, splat(writer, ACTIVE, like.lanes),
                      steps(writer, AJ_U32, like.lanes, 1));
    Term mask = apply_number(writer, OP_NE, apply_number(writer, OP_AND, bits, 1), 0);
    offsets = or_first_active(writer, offsets, mask, ACTIVE);
    for (uint32_t lane = 0; lane < like.lanes; lane++) {
        Term first = element_address(writer, like.type, BASE, lane_of(writer, offsets, lane));
        Term loaded = load_from(writer, like.type, count, first);
        quads[lane] = joined(writer, loaded, loaded, QUAD, count);
    }
    quads_to_members(writer, quads, like.lanes, all);
    for (uint32_t i = 0; i < count; i++)
        members[i] = all[i];
}

// ---- Adds to cells that all lanes share

Term sum_lanes(Writer *writer, const Term *members, uint32_t count) {
    if (count == 1)
        return reduce_lanes(writer, OP_ADD, members[0]);
    Term rows[QUAD], pairs[2];
    for (uint32_t i = 0; i < QUAD; i++)
        rows[i] = members[MIN(i, count - 1)];
    for (int i = 0; i < 2; i++) {
        Term low = zip(writer, rows[2 * i], rows[2 * i + 1], 1, 0);
        pairs[i] = apply(writer, OP_ADD, low, zip(writer, rows[2 * i], rows[2 * i + 1], 1, 1));
    }
    Term low = zip(writer, pairs[0], pairs[1], 2, 0);
    Term sums = apply(writer, OP_ADD, low, zip(writer, pairs[0], pairs[1], 2, 1));
    for (uint32_t half = sums.lanes / 2; half >= QUAD; half /= 2) {
        int upper[MAX_LANES];
        for (uint32_t i = 0; i < half; i++)
            upper[i] = (int)(half + i);
        low = joined(writer, sums, sums, half, half);
        sums = apply(writer, OP_ADD, low, shuffle(writer, sums, sums, upper, half));
    }
    return joined(writer, sums, sums, count, count);
}

static void reduce_bundle(Simd *simd, const Bundle *bundle, Term *members) {
    for (uint32_t i = 0; i < bundle->count; i++)
        members[i] = where_active(
            simd, members[i],
            constant_like(&simd->writer, members[i], op_identity(OP_ADD, members[i].type)));
    Value add = bundle->members[0];
    if (simd->plan.accesses[add].is_deferred) {
        defer_sums(simd, add, members);
        return;
    }
    Term first = element_address(&simd->writer, members[0].type,
                                 scalar_of(simd, ir_operand(simd->function, add, 0)),
                                 scalar_of(simd, ir_operand(simd->function, add, 1)));
    add_to_cells(&simd->writer, first, sum_lanes(&simd->writer, members, bundle->count),
                 simd->alone, simd->plan.accesses[add].ledger ? ledger_of(simd, add) : (Term){0});
}

// ---- Functions

typedef struct Mover {
    Op op;
    uint32_t count;
    bool is_dense, may_be_dense, has_ledger;
    Term offsets, members[QUAD]; // as the function's parameters
    const char *result;          // its type
} Mover;

static void finish_mover(Writer *writer, const Mover *mover, const Term *members) {
    const char *whole = "undef";
    for (uint32_t i = 0; mover->op == OP_LOAD && i < mover->count; i++)
        whole = assign(writer, members[i].type, 1, "insertvalue $s $s, $v, $u", mover->result,
                       whole, members[i], i)
                    .name;
    emit(writer, "ret $s $s", mover->result, mover->op == OP_LOAD ? whole : "");
}

// Opens an `if` in which the lanes' elements fill a run, and gives its address. Clamped indices
// often make one, as do those from a sorted list or a regular mesh.
static Label begin_run(Writer *writer, const Mover *mover, Term *first) {
    Term offsets = mover->offsets;
    Term offset = assign(writer, offsets.type, 1, "extractelement $v, i32 0", offsets);
    Term is_run = apply_number(writer, OP_EQ, ACTIVE, (1U << offsets.lanes) - 1);
    if (mover->may_be_dense) {
        Term expected = apply(writer, OP_ADD, splat(writer, offset, offsets.lanes),
                              steps(writer, offsets.type, offsets.lanes, mover->count));
        is_run = apply(writer, OP_AND, is_run,
                       reduce_mask(writer, "and", apply(writer, OP_EQ, offsets, expected)));
    }
    *first = element_address(writer, mover->members[0].type, BASE, offset);
    if (mover->op == OP_ATOMIC_ADD)
        is_run = find_own_run(writer, is_run, mover->has_ledger, first,
                              mover->count * offsets.lanes * type_size(mover->members[0].type));
    return begin_if(writer, is_run);
}

static void define_mover(LlvmText *module, const char *name, Mover mover, const char *parameters) {
    Writer function =
        begin_function(module, "internal fastcc $s @$s($s)", mover.result, name, parameters);
    Writer *writer = &function;
    Term like = mover.members[0], first;
    Variable results[QUAD];
    for (uint32_t i = 0; i < mover.count; i++)
        results[i] = new_variable(writer, like.type, like.lanes);
    bool may_run = mover.is_dense || mover.may_be_dense;
    Label open = may_run ? begin_run(writer, &mover, &first) : 0;
    for (int is_run = may_run; is_run >= 0; is_run--) {
        Term members[QUAD];
        for (uint32_t i = 0; i < QUAD; i++)
            members[i] = mover.members[i];
        if (is_run) {
            move_densely(writer, mover.op, first, members, mover.count);
        } else if (mover.op == OP_LOAD) {
            load_apart(writer, mover.offsets, members, mover.count);
        } else {
            Term element = {like.type, mover.count, NULL};
            write_lane_updates(writer, (Update){mover.op, element, .has_ledger = mover.has_ledger},
                               mover.offsets, lay_out_lanes(writer, members, mover.count), ACTIVE);
        }
        for (uint32_t i = 0; mover.op == OP_LOAD && i < mover.count; i++)
            set_variable(writer, results[i], members[i]);
        open = is_run ? begin_else(writer, open) : open;
    }
    if (may_run)
        end_if(writer, open);
    for (uint32_t i = 0; mover.op == OP_LOAD && i < mover.count; i++)
        mover.members[i] = read_variable(writer, results[i]);
    finish_mover(writer, &mover, mover.members);
    end_function(writer);
}

static void call_mover(Simd *simd, const Bundle *bundle, Term base, Term offsets, Term *members) {
    static const char *const names[QUAD] = {"%first", "%second", "%third", "%fourth"};
    Writer *writer = &simd->writer;
    Value leader = bundle->members[bundle->leader];
    Mover mover = {ir_op(simd->function, leader),
                   bundle->count,
                   bundle->is_dense,
                   bundle->may_be_dense,
                   simd->plan.accesses[leader].ledger,
                   {offsets.type, offsets.lanes, "%offsets"},
                   .result = "void"};
    Term given[5 + QUAD] = {base, offsets, active_bits(simd), simd->alone, ledger_of(simd, leader)};
    Term taken[5 + QUAD] = {BASE, mover.offsets, ACTIVE, ALONE, LEDGER};
    Text result = {.arena = writer->arena};
    for (uint32_t i = 0; i < mover.count; i++) {
        taken[5 + i] = mover.members[i] = (Term){members[0].type, simd->lanes, names[i]};
        given[5 + i] = members[i];
        const char *typed = list_terms(writer, &taken[5 + i], 1);
        text_format(&result, "%s%.*s", i ? ", " : "{", (int)(strlen(typed) - strlen(names[i])),
                    typed);
    }
    uint32_t count = mover.op == OP_LOAD ? 3 : 5 + mover.count;
    if (mover.op == OP_LOAD)
        mover.result = arena_format(writer->arena, "%s}", result.data);
    const char *name =
        arena_format(writer->arena, "bundle.%s.%s.%u.%s.%d%d%d", op_table[mover.op].name,
                     mangled(writer, members[0]), mover.count, type_name(offsets.type),
                     mover.is_dense, mover.may_be_dense, mover.has_ledger);
    if (claim_function(writer->module, name))
        define_mover(writer->module, name, mover, list_terms(writer, taken, count));
    const char *arguments = list_terms(writer, given, count);
    if (mover.op != OP_LOAD) {
        emit(writer, "call fastcc void @$s($s)", name, arguments);
        return;
    }
    Term whole = assign(writer, AJ_U8, 1, "call fastcc $s @$s($s)", mover.result, name, arguments);
    for (uint32_t i = 0; i < mover.count; i++)
        members[i] = assign(writer, members[i].type, simd->lanes, "extractvalue $s $n, $u",
                            mover.result, whole, i);
}

void write_bundle(Simd *simd, const Bundle *bundle) {
    Writer *writer = &simd->writer;
    Value leader = bundle->members[bundle->leader];
    Access access = ir_access(simd->function, leader);
    Op op = ir_op(simd->function, leader);
    Type type = ir_type(simd->function, access.memory);
    Term members[QUAD] = {0}, base = scalar_of(simd, access.memory);
    for (uint32_t i = 0; i < bundle->count; i++)
        members[i] = op == OP_LOAD
                         ? (Term){type, simd->lanes, NULL}
                         : vector_of(simd, ir_access(simd->function, bundle->members[i]).value);
    if (simd->plan.accesses[leader].atomic == ATOMIC_REDUCE) {
        reduce_bundle(simd, bundle, members);
        return;
    }
    bool is_in_place = bundle->is_dense && !simd->mask.name;
    Term offset = (is_in_place ? scalar_of : vector_of)(simd, access.indices.items[0]);
    offset = apply_number(writer, OP_SUB, offset, bundle->leader);
    if (is_in_place)
        move_densely(writer, op, element_address(writer, type, base, offset), members,
                     bundle->count);
    else
        call_mover(simd, bundle, base, offset, members);
    for (uint32_t i = 0; op == OP_LOAD && i < bundle->count; i++)
        define_value(simd, bundle->members[i], members[i]);
}
