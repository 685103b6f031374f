// SPIR-V's spelling of the strokes in codegen/pen.h. A subgroup is a warp, and a workgroup a block.

#include "codegen/spirv/shader.h"

static Term term(Id id) { return (Term){.id = id}; }

static Term name(void *writer, Value value) { return term(((Shader *)writer)->ids[value]); }

static Term constant(void *writer, Type type, Bits bits) {
    return term(shader_constant(writer, type, bits));
}

static Term apply(void *writer, Op op, Type type, const Term terms[3]) {
    Words operands = WORDS(terms[0].id, terms[1].id, terms[2].id);
    operands.count = 1 + (terms[1].id != 0) + (terms[2].id != 0);
    return term(shader_apply(writer, op, type, operands));
}

static Term estimate(void *writer, Term number, bool with_root) {
    return term(
        (with_root ? shader_estimate_inverse_root : shader_estimate_inverse)(writer, number.id));
}

// ---- Control

static void *begin_if(void *writer, Term condition) {
    Selection *selection = NEW(((Shader *)writer)->module->arena, Selection);
    *selection = shader_begin_if(writer, condition.id);
    return selection;
}

static void begin_else(void *writer, void *selection) { shader_begin_else(writer, selection); }
static void end_if(void *writer, void *selection) { shader_end_if(writer, selection); }
static Term thread(void *writer) { return term(((Shader *)writer)->grid.lane); }

typedef struct Share {
    Repetition loop;
    Carried index;
} Share;

static void *begin_share(void *writer, uint32_t count, Term *index) {
    Shader *shader = writer;
    Share *share = NEW(shader->module->arena, Share);
    share->loop = shader_begin_loop(shader);
    share->index = shader_carry(shader, &share->loop, AJ_U32, shader->grid.lane);
    *index = term(share->index.id);
    shader_while(shader, &share->loop,
                 shader_binary(shader, OP_LT, AJ_U32, index->id, shader_u32(shader, count)));
    return share;
}

static void end_share(void *writer, void *data) {
    Shader *shader = writer;
    Share *share = data;
    Id lanes = shader_u32(shader, shader->task->lanes);
    shader_update(shader, share->index,
                  shader_binary(shader, OP_ADD, AJ_U32, share->index.id, lanes));
    shader_end_loop(shader, &share->loop);
}

// ---- Subgroups

static Id subgroup(Shader *shader) { return shader_scope(shader, SCOPE_SUBGROUP); }

static Id and_equal(Shader *shader, Id condition, Id a, Id b) {
    Id is_equal = shader_binary(shader, OP_EQ, AJ_U32, a, b);
    return condition ? shader_binary(shader, OP_AND, AJ_U1, condition, is_equal) : is_equal;
}

static Id first_lanes(Shader *shader, Id key) {
    return shader_op(shader, SpvOpGroupNonUniformBroadcastFirst, AJ_U32,
                     WORDS(subgroup(shader), key));
}

// Vulkan promises neither that a subgroup has the size that the device lists, nor that its lanes
// are neighbours in the workgroup. So each looks for itself.
void shader_find_warp(Shader *shader) {
    uint32_t width = shader->combining.facilities.width;
    spirv_need(shader->module, FEATURE_SUBGROUP_BASIC);
    spirv_need(shader->module, FEATURE_SUBGROUP_BALLOT);
    Id lane =
        shader_binary(shader, OP_AND, AJ_U32, shader->grid.lane, shader_u32(shader, width - 1));
    Id first = shader_binary(shader, OP_SUB, AJ_U32, shader->grid.lane, lane);
    Id is_tidy = and_equal(shader, 0, shader->subgroup_size, shader_u32(shader, width));
    is_tidy = and_equal(shader, is_tidy, lane,
                        shader_built_in(shader, SpvBuiltInSubgroupLocalInvocationId));
    shader->is_in_warp = and_equal(shader, is_tidy, first, first_lanes(shader, first));
}

static Term is_whole(void *writer, const Term *keys, uint32_t count) {
    Shader *shader = writer;
    Id agrees = shader->is_in_warp;
    for (uint32_t i = 0; i < count; i++)
        agrees = and_equal(shader, agrees, keys[i].id, first_lanes(shader, keys[i].id));
    Id words = spirv_shared_type(shader->module, SpvOpTypeVector,
                                 WORDS(spirv_type(shader->module, AJ_U32), 4));
    Id ballot =
        shader_result(shader, SpvOpGroupNonUniformBallot, words, WORDS(subgroup(shader), agrees));
    Id votes = shader_op(shader, SpvOpGroupNonUniformBallotBitCount, AJ_U32,
                         WORDS(subgroup(shader), SpvGroupOperationReduce, ballot));
    return term(
        and_equal(shader, 0, votes, shader_u32(shader, shader->combining.facilities.width)));
}

static Term swap(void *writer, Type type, Term value, uint32_t distance) {
    Shader *shader = writer;
    spirv_need(shader->module, FEATURE_SUBGROUP_SHUFFLE);
    return term(shader_op(shader, SpvOpGroupNonUniformShuffleXor, type,
                          WORDS(subgroup(shader), value.id, shader_u32(shader, distance))));
}

static void barrier(void *writer, bool whole_block) {
    Shader *shader = writer;
    if (whole_block || !shader->module->device->breaks_on_lone_barriers)
        shader_barrier(shader, whole_block ? SCOPE_WORKER : SCOPE_SUBGROUP, false);
}

static Term meet(void *writer, Values adds, Term *terms) {
    Id sums[MOST_BATCHED];
    for (uint32_t i = 0; i < adds.count; i++)
        sums[i] = terms[i].id;
    Id must_add = shader_meet(writer, adds, sums);
    for (uint32_t i = 0; i < adds.count; i++)
        terms[i] = term(sums[i]);
    return term(must_add);
}

// ---- Memory

static Type word_of(Type type) { return integer_type(type_width(type), false); }

static Id shared_cell(Shader *shader, Type type, Term index) {
    Id *pool = &shader->pools[pool_of(type)];
    if (!*pool)
        *pool = shader_board(shader, word_of(type), shader->combining.pool_sizes[pool_of(type)]);
    return shader_place_on(shader, *pool, word_of(type), index.id);
}

static Term load_shared(void *writer, Type type, Term index) {
    Id bits = shader_load_shared(writer, word_of(type), shared_cell(writer, type, index));
    return term(shader_bitcast(writer, type, word_of(type), bits));
}

static void store_shared(void *writer, Type type, Term index, Term value) {
    Id cell = shared_cell(writer, type, index);
    shader_store_shared(writer, cell, shader_bitcast(writer, word_of(type), type, value.id));
}

// A float is added by swapping its bits, which needs no feature.
static void add_shared(void *writer, Type type, Term index, Term value) {
    Shader *shader = writer;
    Id cell = shared_cell(shader, type, index);
    Id scope = shader_scope(shader, SCOPE_WORKER);
    Id relaxed = shader_u32(shader, SpvMemorySemanticsMaskNone);
    if (type != AJ_F32) {
        shader_op(shader, SpvOpAtomicIAdd, AJ_U32, WORDS(cell, scope, relaxed, value.id));
        return;
    }
    Id first_seen = shader_op(shader, SpvOpAtomicLoad, AJ_U32, WORDS(cell, scope, relaxed));
    Repetition loop = shader_begin_loop(shader);
    Carried old = shader_carry(shader, &loop, AJ_U32, first_seen);
    Carried again = shader_carry(shader, &loop, AJ_U1, spirv_constant(shader->module, AJ_U1, 1));
    shader_while(shader, &loop, again.id);
    Id sum =
        shader_binary(shader, OP_ADD, type, shader_bitcast(shader, type, AJ_U32, old.id), value.id);
    Id seen = shader_op(
        shader, SpvOpAtomicCompareExchange, AJ_U32,
        WORDS(cell, scope, relaxed, relaxed, shader_bitcast(shader, AJ_U32, type, sum), old.id));
    shader_update(shader, again, shader_binary(shader, OP_NE, AJ_U32, seen, old.id));
    shader_update(shader, old, seen);
    shader_end_loop(shader, &loop);
}

static void write_at(void *writer, Value write, Term offset, Term value) {
    Shader *shader = writer;
    Access access = ir_access(shader->function, write);
    Id *slot = &shader->ids[access.indices.items[0]];
    Id own = *slot;
    *slot = offset.id;
    if (ir_op(shader->function, write) == OP_STORE)
        shader_store(shader, access, value.id);
    else
        shader_update_element(shader, OP_ATOMIC_ADD, access, value.id);
    *slot = own;
}

Pen shader_pen(Shader *shader) {
    static const Strokes strokes = {name,         constant,   apply,       estimate,  begin_if,
                                    begin_else,   end_if,     begin_share, end_share, thread,
                                    is_whole,     swap,       barrier,     meet,      load_shared,
                                    store_shared, add_shared, write_at};
    return (Pen){&strokes, shader, shader->function, &shader->combining};
}
