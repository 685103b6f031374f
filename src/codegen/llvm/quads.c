#include "codegen/llvm/quads.h"

#include "codegen/llvm/arithmetic.h"

Term zip(Writer *writer, Term a, Term b, int length, int half) {
    int sources[MAX_LANES];
    for (int i = 0; i < (int)a.lanes; i++) {
        int run = i % QUAD / length;
        sources[i] =
            i / QUAD * QUAD + 2 * half + run / 2 * length + i % length + run % 2 * (int)a.lanes;
    }
    return shuffle(writer, a, b, sources, a.lanes);
}

// Of the 4x4 blocks that stand side by side in four vectors. It is its own inverse.
static void transpose(Writer *writer, Term *rows) {
    Term pairs[QUAD];
    for (int i = 0; i < QUAD; i++)
        pairs[i] = zip(writer, rows[i & 2], rows[(i & 2) + 1], 1, i & 1);
    for (int i = 0; i < QUAD; i++)
        rows[i] = zip(writer, pairs[i / 2], pairs[i / 2 + 2], 2, i & 1);
}

Term joined(Writer *writer, Term a, Term b, uint32_t count, uint32_t defined) {
    int sources[MAX_LANES];
    for (uint32_t i = 0; i < count; i++)
        sources[i] = i < defined ? (int)i : -1;
    return shuffle(writer, a, b, sources, count);
}

void quads_to_members(Writer *writer, const Term *quads, uint32_t lanes, Term members[QUAD]) {
    for (uint32_t row = 0; row < QUAD; row++) {
        Term pieces[MAX_LANES / QUAD] = {0};
        for (uint32_t i = 0; i < lanes / QUAD; i++)
            pieces[i] = quads[i * QUAD + row];
        for (uint32_t width = 2 * QUAD; width <= lanes; width *= 2)
            for (uint32_t i = 0; i < lanes / width; i++)
                pieces[i] = joined(writer, pieces[2 * i], pieces[2 * i + 1], width, width);
        members[row] = pieces[0];
    }
    transpose(writer, members);
}

void members_to_quads(Writer *writer, const Term *members, uint32_t count, Term *quads) {
    Term rows[QUAD];
    for (uint32_t i = 0; i < QUAD; i++)
        rows[i] = members[MIN(i, count - 1)];
    transpose(writer, rows);
    for (uint32_t lane = 0; lane < members[0].lanes; lane++) {
        int start = (int)(lane / QUAD * QUAD), sources[] = {start, start + 1, start + 2, start + 3};
        quads[lane] = shuffle(writer, rows[lane % QUAD], rows[lane % QUAD], sources, QUAD);
    }
}

Term lay_out_lanes(Writer *writer, const Term *members, uint32_t count) {
    Term like = members[0], quads[MAX_LANES];
    members_to_quads(writer, members, count, quads);
    Term first = reserve_stack(writer, like.type, like.lanes, QUAD);
    for (uint32_t lane = 0; lane < like.lanes; lane++)
        store_to(writer, advanced(writer, like.type, first, (uint64_t)lane * QUAD), quads[lane]);
    return first;
}

Term lane_of(Writer *writer, Term vector, uint32_t lane) {
    return assign(writer, vector.type, 1, "extractelement $v, i32 $u", vector, lane);
}

Term advanced(Writer *writer, Type type, Term address, uint64_t elements) {
    return element_address(writer, type, address, constant(writer, AJ_I64, 1, elements));
}

Term or_first_active(Writer *writer, Term vector, Term mask, Term bits) {
    Term lane =
        call_intrinsic(writer, bits, "llvm.cttz.i32", TERMS(bits, constant(writer, AJ_U1, 1, 1)));
    Term first = assign(writer, vector.type, 1, "extractelement $v, $v", vector, lane);
    return choose(writer, mask, vector, splat(writer, first, vector.lanes));
}
