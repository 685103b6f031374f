#include "codegen/llvm/lanes.h"

void define_value(Simd *simd, Value value, Term term) {
    pace_definitions(simd);
    Slot *slot = &simd->slots[value];
    *slot = (Slot){.gap = leave_gap(&simd->writer), .part = simd->part};
    if (term.lanes == 1)
        slot->scalar = term;
    if (term.lanes == simd->lanes)
        slot->vector = term;
}

Term scalar_of(Simd *simd, Value value) {
    Slot *slot = &simd->slots[value];
    Op op = ir_op(simd->function, value);
    if (slot->part == simd->part || !slot->scalar.name || op == OP_CONSTANT)
        return slot->scalar;
    // Of a parked address, LLVM could not tell that it is the same from one use to the next.
    if (op == OP_LOCAL || op == OP_COMMON)
        return byte_address(&simd->writer, SCRATCH, slot->start);
    return unpark(simd, slot);
}

static Term spread(Simd *simd, Value value) {
    Writer *writer = &simd->writer;
    Term vector = splat(writer, scalar_of(simd, value), simd->lanes);
    int64_t stride = simd->plan.shapes[value].stride;
    if (stride == 0)
        return vector;
    return apply(writer, OP_ADD, vector, steps(writer, vector.type, simd->lanes, stride));
}

// The vector is made beside the scalar, so it serves every later use and stays out of inner loops.
Term vector_of(Simd *simd, Value value) {
    Slot *slot = &simd->slots[value];
    if (slot->part != simd->part)
        return slot->scalar.name ? spread(simd, value) : unpark(simd, slot);
    if (!slot->vector.name) {
        Text *here = simd->writer.out;
        simd->writer.out = slot->gap;
        slot->vector = spread(simd, value);
        simd->writer.out = here;
    }
    return slot->vector;
}

Term narrowed(Simd *simd, Term condition) {
    return simd->mask.name ? apply(&simd->writer, OP_AND, simd->mask, condition) : condition;
}

Term where_active(Simd *simd, Term value, Term otherwise) {
    return simd->mask.name ? choose(&simd->writer, simd->mask, value, otherwise) : value;
}

Term mask_vector(Simd *simd, Term mask) {
    if (mask.name)
        return mask;
    // Spelled out, since whether a gather needs branches is decided from the literal.
    Text text = {.arena = simd->writer.arena};
    for (uint32_t lane = 0; lane < simd->lanes; lane++)
        text_add(&text, lane ? ", i1 1" : "<i1 1");
    text_add(&text, ">");
    return (Term){AJ_U1, simd->lanes, text.data};
}

Term reduce_mask(Writer *writer, const char *op, Term mask) {
    const char *name =
        arena_format(writer->arena, "llvm.vector.reduce.%s.%s", op, mangled(writer, mask));
    return call_intrinsic(writer, constant(writer, AJ_U1, 1, 0), name, TERMS(mask));
}

Term any_lane(Simd *simd, Term mask) { return reduce_mask(&simd->writer, "or", mask); }
Term every_lane(Simd *simd, Term mask) { return reduce_mask(&simd->writer, "and", mask); }

Term mask_bits(Writer *writer, Term mask) {
    Term packed = assign(writer, AJ_U32, 1, "bitcast $v to i$u", mask, mask.lanes);
    return assign(writer, AJ_U32, 1, "zext i$u $n to i32", mask.lanes, packed);
}

Term active_bits(Simd *simd) {
    return simd->mask.name ? mask_bits(&simd->writer, simd->mask)
                           : constant(&simd->writer, AJ_U32, 1, (1U << simd->lanes) - 1);
}

uint64_t take_scratch(Simd *simd, uint64_t size) {
    uint64_t start = simd->scratch_used;
    simd->scratch_used += size;
    simd->plan.needs.scratch_size = MAX(simd->plan.needs.scratch_size, simd->scratch_used);
    return start;
}
