// Combines writes as codegen/combining.h plans: totals over a block, and adds within a warp.

#include "codegen/ptx/emitter.h"

enum {
    WARPS = PTX_LARGEST_BLOCK / PTX_WARP,
    POOL_BYTES = 32 << 10, // leaves room for totals, and for several blocks on a multiprocessor
};

// ---- The plan

static void note_atomic(const Emitter *emitter, Value atomic) {
    const Instruction *instruction = ir_at(emitter->function, atomic);
    const Combination *combination = &emitter->combining.combinations[atomic];
    const char *choice = combination->total ? "block" : combination->meets ? "warp" : "per_lane";
    notes_add(emitter->notes, (Note){"atomic", choice, combination->reason, instruction->location});
    if (ptx_has_atomic(instruction->op, instruction->type))
        return;
    Op op = instruction->op == OP_ATOMIC_CAS && instruction->index ? (Op)instruction->index
                                                                   : instruction->op;
    const char *reason = arena_format(emitter->arena, "there is no %s on %u-bit %s",
                                      op_table[op].name, type_width(instruction->type),
                                      type_in(instruction->type, FLOATS) ? "floats" : "types");
    notes_add(emitter->notes, (Note){"emulated", "atomic", reason, instruction->location});
}

void ptx_plan_writes(Emitter *emitter) {
    Combining *plan = &emitter->combining;
    *plan = plan_combining(&emitter->survey, (Facilities){.meeting_types = ALL_TYPES,
                                                          .copy_types = ALL_TYPES,
                                                          .threads = PTX_LARGEST_BLOCK,
                                                          .shared_bytes = POOL_BYTES,
                                                          .width = PTX_WARP,
                                                          .orders_arrays = true,
                                                          .has_packs = emitter->packs != NULL});
    for (uint32_t i = 0; i < plan->atomics.count; i++)
        note_atomic(emitter, plan->atomics.items[i]);
    note_writes(plan, emitter->function, emitter->notes);
    emitter->entry->strides = plan->totals.count || plan->copies.count;
    for (uint32_t pool = 0; pool < POOLS; pool++)
        if (plan->pool_sizes[pool])
            text_format(&emitter->declarations, "    .shared .align 8 .b8 pool%u[%u];\n", pool,
                        plan->pool_sizes[pool] << (2 + pool));
}

// ---- Shuffles

Operand ptx_shuffle(Emitter *emitter, const char *mode, Type type, Operand value, Operand lane,
                    Operand mask) {
    if (type_width(type) < 64)
        return ptx_result(emitter, type, "shfl.sync.%s.b32 $, %s, %s, 31, %s", mode, value, lane,
                          mask);
    Operand low = ptx_register(emitter, AJ_U32);
    Operand high = ptx_register(emitter, AJ_U32);
    ptx_emit(emitter, "mov.b64 {%s, %s}, %s", low, high, value);
    low = ptx_shuffle(emitter, mode, AJ_U32, low, lane, mask);
    high = ptx_shuffle(emitter, mode, AJ_U32, high, lane, mask);
    return ptx_result(emitter, type, "mov.b64 $, {%s, %s}", low, high);
}

// ---- Totals over a block

static Operand identity_of(Emitter *emitter, const Instruction *atomic) {
    return ptx_copy(emitter, atomic->type,
                    ptx_constant(emitter, atomic->type, atomic_identity(atomic)));
}

void ptx_start_accumulators(Emitter *emitter) {
    Values atomics = emitter->combining.totals;
    for (uint32_t i = 0; i < atomics.count; i++)
        emitter->totals[i] = identity_of(emitter, ir_at(emitter->function, atomics.items[i]));
}

// Over each group of `lanes` lanes in a whole warp.
static Operand reduce(Emitter *emitter, const Instruction *atomic, Operand value, int lanes) {
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
        Operand other = ptx_shuffle(emitter, "bfly", atomic->type, value,
                                    ptx_number(emitter, distance), PTX_WHOLE_WARP);
        value = ptx_binary(emitter, atomic_arithmetic(atomic->op), atomic->type, value, other);
    }
    return value;
}

// A total that no iteration added to has an address that may be out of bounds. It is left out with
// the others that would change nothing.
static void deliver_total(Emitter *emitter, Value atomic, Operand total, Operand is_first) {
    const Instruction *instruction = ir_at(emitter->function, atomic);
    Operand identity = identity_of(emitter, instruction);
    Operand matters = NULL;
    if (type_in(instruction->type, FLOATS) && instruction->op != OP_ATOMIC_ADD)
        matters = ptx_binary(emitter, OP_EQ, instruction->type, total, total);
    else
        matters = ptx_result(emitter, AJ_U1, "setp.ne.%s $, %s, %s", ptx_bits(instruction->type),
                             total, identity);
    Operand end = ptx_unless(emitter, ptx_binary(emitter, OP_AND, AJ_U1, is_first, matters));
    ptx_forget(emitter);
    ptx_recompute(emitter, ir_access(emitter->function, atomic).indices.items[0]);
    ptx_atomic(emitter, atomic, total);
    ptx_place(emitter, end);
}

// Each warp leaves its totals in shared memory, where the first warp collects them.
void ptx_flush_accumulators(Emitter *emitter) {
    const Value *atomics = emitter->combining.totals.items;
    uint32_t count = emitter->combining.totals.count;
    if (!count)
        return;
    text_format(&emitter->declarations, "    .shared .align 8 .b8 totals[%u];\n",
                count * WARPS * 8);
    Operand totals = ptx_copy(emitter, AJ_U32, "totals");
    Operand thread = ptx_copy(emitter, AJ_U32, "%tid.x");
    Operand lane = ptx_binary(emitter, OP_AND, AJ_U32, thread, "31");
    Operand warp = ptx_binary(emitter, OP_SHR, AJ_U32, thread, "5");
    Operand is_first = ptx_binary(emitter, OP_EQ, AJ_U32, lane, "0");
    Operand slot = ptx_result(emitter, AJ_U32, "mad.lo.u32 $, %s, 8, %s", warp, totals);
    for (uint32_t i = 0; i < count; i++) {
        const Instruction *atomic = ir_at(emitter->function, atomics[i]);
        Operand total = reduce(emitter, atomic, emitter->totals[i], PTX_WARP);
        ptx_emit(emitter, "@%s st.shared.%s [%s+%u], %s", is_first, ptx_bits(atomic->type), slot,
                 i * WARPS * 8, total);
    }
    ptx_emit(emitter, "bar.sync 0");

    Operand end = ptx_unless(emitter, ptx_binary(emitter, OP_EQ, AJ_U32, warp, "0"));
    Operand warps = ptx_binary(emitter, OP_SHR, AJ_U32, ptx_copy(emitter, AJ_U32, "%ntid.x"), "5");
    Operand is_filled = ptx_binary(emitter, OP_LT, AJ_U32, lane, warps);
    slot = ptx_result(emitter, AJ_U32, "mad.lo.u32 $, %s, 8, %s", lane, totals);
    Operand *reduced = NEW_ARRAY(emitter->arena, Operand, count);
    for (uint32_t i = 0; i < count; i++) {
        const Instruction *atomic = ir_at(emitter->function, atomics[i]);
        Operand total = identity_of(emitter, atomic);
        ptx_emit(emitter, "@%s ld.shared.%s %s, [%s+%u]", is_filled, ptx_bits(atomic->type), total,
                 slot, i * WARPS * 8);
        reduced[i] = reduce(emitter, atomic, total, WARPS);
    }
    for (uint32_t i = 0; i < count; i++)
        deliver_total(emitter, atomics[i], reduced[i], is_first);
    ptx_place(emitter, end);
}

// ---- Adds that meet in a warp

// The lowest lane of a set, or if that is empty, this one.
typedef struct Successor {
    Operand exists, lane;
} Successor;

Operand ptx_lowest_lane(Emitter *emitter, Operand lanes) {
    Operand reversed = ptx_result(emitter, AJ_U32, "brev.b32 $, %s", lanes);
    return ptx_result(emitter, AJ_U32, "clz.b32 $, %s", reversed);
}

static Successor first_of(Emitter *emitter, Operand lanes) {
    Operand exists = ptx_binary(emitter, OP_NE, AJ_U32, lanes, "0");
    Operand lowest = ptx_lowest_lane(emitter, lanes);
    Operand own = ptx_copy(emitter, AJ_U32, "%laneid");
    return (Successor){exists, ptx_select(emitter, AJ_U32, exists, lowest, own)};
}

static Operand lanes_within(Emitter *emitter, Operand lanes, const char *special) {
    return ptx_binary(emitter, OP_AND, AJ_U32, lanes, ptx_copy(emitter, AJ_U32, special));
}

Operand ptx_any_lane(Emitter *emitter, Operand condition, Operand active) {
    return ptx_result(emitter, AJ_U1, "vote.sync.any.pred $, %s, %s", condition, active);
}

// A search for peers is slow when there are none, so it is made only if two neighbours are peers.
static Operand neighbours_meet(Emitter *emitter, Type type, Operand key, Operand active) {
    Successor next = first_of(emitter, lanes_within(emitter, active, "%lanemask_gt"));
    Operand low = ptx_cast(emitter, AJ_U32, type, key);
    Operand other = ptx_shuffle(emitter, "idx", AJ_U32, low, next.lane, active);
    Operand is_same = ptx_binary(emitter, OP_EQ, AJ_U32, low, other);
    return ptx_any_lane(emitter, ptx_binary(emitter, OP_AND, AJ_U1, is_same, next.exists), active);
}

// Peers form a list in the order of their lanes. In each round a lane takes over the sums and the
// successor of its successor, so the first has it all after at most five.
Operand ptx_meet(Emitter *emitter, Values adds, const Operand *sums) {
    const Function *function = emitter->function;
    Type type = ir_type(function, adds.items[0]);
    Value offset = ir_access(function, adds.items[0]).indices.items[0];
    Type key_type = ir_type(function, offset);
    Operand key = ptx_copy(emitter, key_type, emitter->names[offset]);
    Operand active = ptx_result(emitter, AJ_U32, "activemask.b32 $");
    Operand must_add = ptx_constant(emitter, AJ_U1, 1);
    Operand end = ptx_unless(emitter, neighbours_meet(emitter, key_type, key, active));
    Operand peers =
        ptx_result(emitter, AJ_U32, "match.any.sync.%s $, %s, %s", ptx_bits(key_type), key, active);
    Operand above = lanes_within(emitter, peers, "%lanemask_gt");
    Operand round = ptx_label(emitter);
    ptx_place(emitter, round);
    Successor next = first_of(emitter, above);
    for (uint32_t i = 0; i < adds.count; i++) {
        Operand other = ptx_shuffle(emitter, "idx", type, sums[i], next.lane, active);
        Operand sum = ptx_binary(emitter, OP_ADD, type, sums[i], other);
        ptx_emit(emitter, "@%s mov.%s %s, %s", next.exists, ptx_type(type), sums[i], sum);
    }
    ptx_move(emitter, AJ_U32, above, ptx_shuffle(emitter, "idx", AJ_U32, above, next.lane, active));
    Operand again = ptx_any_lane(emitter, ptx_binary(emitter, OP_NE, AJ_U32, above, "0"), active);
    ptx_emit(emitter, "@%s bra %s", again, round);
    Operand below = lanes_within(emitter, peers, "%lanemask_lt");
    ptx_move(emitter, AJ_U1, must_add, ptx_binary(emitter, OP_EQ, AJ_U32, below, "0"));
    ptx_place(emitter, end);
    return must_add;
}

bool ptx_combine(Emitter *emitter, Value write) {
    const Combination *combination = &emitter->combining.combinations[write];
    Pen pen = ptx_pen(emitter);
    if (!combination->total)
        return pen_write_in_round(&pen, write);
    const Instruction *instruction = ir_at(emitter->function, write);
    Operand total = emitter->totals[combination->total - 1];
    Operand operand = emitter->names[ir_access(emitter->function, write).value];
    ptx_move(
        emitter, instruction->type, total,
        ptx_binary(emitter, atomic_arithmetic(instruction->op), instruction->type, total, operand));
    return true;
}
