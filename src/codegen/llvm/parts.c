// Writes a large task as many small functions.
//
// LLVM's time grows faster than the size of a function, or of a basic block. So runs of a large
// task's instructions become functions of their own, its parts, and the task's function keeps only
// the control flow that is too large for one part. A value that is used outside the function that
// makes it is parked: stored in scratch memory where it is made, and loaded for each such use.

#include "codegen/llvm/lanes.h"

// In values of our IR. A smaller run than the least is not worth a call.
enum { LEAST_PART = 32, MOST_PART = 1024 };

// To allocate registers takes time with the square of the depth of control flow, and to schedule a
// block with the square, or more, of the loads and stores between its fences.
enum { DEEPEST_PART = 8, VALUES_BETWEEN_FENCES = 32 };

// ---- Parking

Cell reserve_cell(Simd *simd, Term like) {
    // A mask may be held in 32-bit lanes.
    uint64_t size = like.lanes == 1 ? sizeof(Bits) : like.lanes * MAX(type_size(like.type), 4UL);
    uint64_t offset = (simd->parking_size + size - 1) / size * size;
    simd->parking_size = offset + size;
    return (Cell){like.type, like.lanes, offset};
}

Variable open_cell(Simd *simd, Cell cell) {
    return (Variable){cell.type, cell.lanes, byte_address(&simd->writer, PARKING, cell.offset)};
}

Cell park(Simd *simd, Slot *slot) {
    Writer *writer = &simd->writer;
    if (!slot->cell.lanes) {
        Term term = slot->scalar.name ? slot->scalar : slot->vector;
        slot->cell = reserve_cell(simd, term);
        Text *here = writer->out;
        writer->out = slot->gap;
        set_variable(writer, open_cell(simd, slot->cell), term);
        writer->out = here;
    }
    return slot->cell;
}

Term unpark(Simd *simd, Slot *slot) {
    return read_variable(&simd->writer, open_cell(simd, park(simd, slot)));
}

void define_parked(Simd *simd, Value value, Cell cell) {
    Term scalar = {cell.type, 1, cell.lanes == 1 ? "parked" : NULL};
    simd->slots[value] = (Slot){.scalar = scalar, .part = NO_PART, .cell = cell};
}

// This kind of fence is no instruction: it only binds the compiler.
void pace_definitions(Simd *simd) {
    if (simd->plan.has_parts && ++simd->defined % VALUES_BETWEEN_FENCES == 0)
        emit(&simd->writer, "fence syncscope(\"singlethread\") acq_rel");
}

// ---- Parts

static void write_each(Simd *simd, const Value *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        write_instruction(simd, values[i]);
}

// A part's parameters have the names of its arguments, so the terms in `simd` hold inside it too.
void write_part(Simd *simd, uint32_t size, void (*write)(Simd *simd, void *data), void *data) {
    Writer outer = simd->writer;
    uint32_t outer_part = simd->part;
    bool outer_fits = simd->part_fits;
    Term shared[] = {PARKING, SCRATCH, simd->alone, simd->streaming, simd->mask};
    const char *list = list_terms(&outer, shared + 1, COUNT_OF(shared) - 1 - !simd->mask.name);
    simd->part = ++simd->parts_begun;
    simd->part_fits = size <= MOST_PART;
    emit(&outer, "call fastcc void @$s.part$u($v, $s)", simd->name, simd->part, PARKING, list);
    simd->writer =
        begin_function(outer.module, "internal fastcc void @$s.part$u(ptr noalias $n, $s)",
                       simd->name, simd->part, PARKING, list);
    // Lines may be added to any part later, so all draw their names from one count.
    simd->writer.names = outer.names;
    write(simd, data);
    emit(&simd->writer, "ret void");
    outer.names = simd->writer.names;
    PUSH(outer.arena, &simd->parts, simd->writer);
    simd->writer = outer;
    simd->part = outer_part;
    simd->part_fits = outer_fits;
}

static void write_run(Simd *simd, void *run) {
    write_each(simd, ((Values *)run)->items, ((Values *)run)->count);
}

static uint32_t size_of(const Function *function, Value value) {
    return op_region_count(ir_op(function, value)) ? ir_end_of(function, value) - value : 1;
}

static bool is_too_deep(const Function *function, Value value) {
    uint32_t depth = 0;
    for (const Region *region = ir_at(function, value)->region; region->owner;
         region = region->parent)
        depth++;
    return depth && depth % DEEPEST_PART == 0 && op_region_count(ir_op(function, value));
}

void write_instructions(Simd *simd, Values values) {
    const Function *function = simd->function;
    if (!simd->plan.has_parts) {
        write_each(simd, values.items, values.count);
        return;
    }
    for (uint32_t first = 0, end = 0; first < values.count; first = end) {
        bool is_deep = is_too_deep(function, values.items[end]);
        uint32_t size = size_of(function, values.items[end++]);
        while (end < values.count && size + size_of(function, values.items[end]) <= MOST_PART) {
            is_deep = is_deep || is_too_deep(function, values.items[end]);
            size += size_of(function, values.items[end++]);
        }
        if (size >= LEAST_PART && (is_deep || (!simd->part_fits && size <= MOST_PART)))
            write_part(simd, size, write_run, &(Values){values.items + first, end - first, 0});
        else
            write_each(simd, values.items + first, end - first);
    }
}

// Parked values go after the private arrays, whose size is known only now.
void finish_parts(Simd *simd, Text *start) {
    Writer *writer = &simd->writer;
    uint64_t *size = &simd->plan.needs.scratch_size;
    Text *here = writer->out;
    writer->out = start;
    emit(writer, "$n = getelementptr i8, $v, $v", PARKING, SCRATCH,
         constant(writer, AJ_I64, 1, *size));
    writer->out = here;
    *size += (simd->parking_size + SCRATCH_ALIGNMENT - 1) / SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT;
    for (uint32_t i = 0; i < simd->parts.count; i++)
        end_function(&simd->parts.items[i]);
}
