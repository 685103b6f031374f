// PTX's spelling of the strokes in codegen/pen.h.

#include "codegen/ptx/emitter.h"

static Term term(Operand operand) { return (Term){.operand = operand}; }

static Term name(void *writer, Value value) { return term(((Emitter *)writer)->names[value]); }

static Term constant(void *writer, Type type, Bits bits) {
    return term(ptx_constant(writer, type, bits));
}

static Term apply(void *writer, Op op, Type type, const Term terms[3]) {
    Operand operands[] = {terms[0].operand, terms[1].operand, terms[2].operand};
    return term(ptx_apply(writer, op, type, operands));
}

static Term estimate(void *writer, Term number, bool with_root) {
    return term(ptx_result(writer, AJ_F32, "%s.approx.ftz.f32 $, %s", with_root ? "rsqrt" : "rcp",
                           number.operand));
}

// ---- Control

typedef struct Construct {
    Operand head, end; // labels
    Operand index;
} Construct;

static void *begin_if(void *writer, Term condition) {
    Construct *branch = NEW(((Emitter *)writer)->arena, Construct);
    branch->end = ptx_unless(writer, condition.operand);
    return branch;
}

static void begin_else(void *writer, void *data) {
    Construct *branch = data;
    Operand otherwise = branch->end;
    branch->end = ptx_label(writer);
    ptx_emit(writer, "bra %s", branch->end);
    ptx_place(writer, otherwise);
}

static void end_if(void *writer, void *branch) { ptx_place(writer, ((Construct *)branch)->end); }

static Term thread(void *writer) { return term(ptx_copy(writer, AJ_I32, "%tid.x")); }

static void *begin_share(void *writer, uint32_t count, Term *index) {
    *index = thread(writer);
    Operand head = ptx_label(writer);
    ptx_place(writer, head);
    Operand is_below = ptx_binary(writer, OP_LT, AJ_I32, index->operand, ptx_number(writer, count));
    Construct *loop = begin_if(writer, term(is_below));
    loop->head = head;
    loop->index = index->operand;
    return loop;
}

static void end_share(void *writer, void *data) {
    Construct *loop = data;
    Operand threads = ptx_copy(writer, AJ_I32, "%ntid.x");
    ptx_emit(writer, "add.s32 %s, %s, %s", loop->index, loop->index, threads);
    ptx_emit(writer, "bra %s", loop->head);
    end_if(writer, loop);
}

// ---- Warps

static Term is_whole(void *writer, const Term *keys, uint32_t count) {
    Emitter *emitter = writer;
    Operand active = emitter->active = ptx_result(emitter, AJ_U32, "activemask.b32 $");
    Operand differs = ptx_binary(emitter, OP_NE, AJ_U32, active, PTX_WHOLE_WARP);
    Operand leader = count ? ptx_lowest_lane(emitter, active) : NULL;
    for (uint32_t i = 0; i < count; i++) {
        Operand own = ptx_copy(emitter, AJ_I32, keys[i].operand);
        Operand first = ptx_shuffle(emitter, "idx", AJ_I32, own, leader, active);
        differs = ptx_binary(emitter, OP_OR, AJ_U1, differs,
                             ptx_binary(emitter, OP_NE, AJ_I32, own, first));
    }
    differs = count ? ptx_any_lane(emitter, differs, active) : differs;
    return term(ptx_apply(emitter, OP_NOT, AJ_U1, (Operand[3]){differs}));
}

static Term swap(void *writer, Type type, Term value, uint32_t distance) {
    return term(ptx_shuffle(writer, "bfly", type, ptx_copy(writer, type, value.operand),
                            ptx_number(writer, distance), PTX_WHOLE_WARP));
}

static void barrier(void *writer, bool whole_block) {
    if (whole_block)
        ptx_emit(writer, "bar.sync 0");
    else
        ptx_emit(writer, "bar.warp.sync %s", ((Emitter *)writer)->active);
}

static Term meet(void *writer, Values adds, Term *terms) {
    Operand sums[MOST_BATCHED];
    for (uint32_t i = 0; i < adds.count; i++)
        terms[i].operand = sums[i] = ptx_copy(
            writer, ir_type(((Emitter *)writer)->function, adds.items[i]), terms[i].operand);
    return term(ptx_meet(writer, adds, sums));
}

// ---- Memory

static Operand shared_cell(Emitter *emitter, Type type, Term index) {
    Operand pool = ptx_copy(emitter, AJ_I32, pool_of(type) ? "pool1" : "pool0");
    return ptx_result(emitter, AJ_I32, "mad.lo.s32 $, %s, %u, %s", index.operand, type_size(type),
                      pool);
}

static Term load_shared(void *writer, Type type, Term index) {
    Operand cell = shared_cell(writer, type, index);
    return term(ptx_result(writer, type, "ld.shared.%s $, [%s]", ptx_stored(type), cell));
}

static void store_shared(void *writer, Type type, Term index, Term value) {
    Operand cell = shared_cell(writer, type, index);
    ptx_emit(writer, "st.shared.%s [%s], %s", ptx_stored(type), cell, value.operand);
}

static void add_shared(void *writer, Type type, Term index, Term value) {
    Operand cell = shared_cell(writer, type, index);
    Type spelled = type_in(type, FLOATS) ? type : integer_type(type_width(type), false);
    ptx_emit(writer, "red.shared.add.%s [%s], %s", ptx_type(spelled), cell,
             ptx_bitcast(writer, spelled, type, value.operand));
}

static void write_at(void *writer, Value write, Term offset, Term value) {
    Emitter *emitter = writer;
    const Function *function = emitter->function;
    Access access = ir_access(function, write);
    Type type = ir_type(function, access.indices.items[0]);
    // Its own offset may hold a constant, which neighbours then need not add to their addresses.
    Address address = offset.operand == emitter->names[access.indices.items[0]]
                          ? ptx_address(emitter, access)
                          : ptx_element(emitter, access.memory, type, offset.operand);
    if (ir_op(function, write) == OP_STORE)
        ptx_store_at(emitter, access.memory, address, value.operand);
    else
        ptx_atomic_at(emitter, write, address, value.operand);
}

Pen ptx_pen(Emitter *emitter) {
    static const Strokes strokes = {name,         constant,   apply,       estimate,  begin_if,
                                    begin_else,   end_if,     begin_share, end_share, thread,
                                    is_whole,     swap,       barrier,     meet,      load_shared,
                                    store_shared, add_shared, write_at};
    return (Pen){&strokes, emitter, emitter->function, &emitter->combining};
}
