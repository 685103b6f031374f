// Loads and stores for a vector of iterations.
//
// Lanes whose elements are close together form a run, which is moved in whole vectors. The rest
// gather and scatter. No inactive lane touches an array: where the machine has no masked
// instruction, a run is taken only if every lane is active, and an inactive lane of a gather or a
// scatter is pointed at a spare cell. That costs one branch, where LLVM would spend one on each
// lane.
//
// Private arrays live in the worker's scratch memory, so that no size can overflow a stack. Their
// lanes are interleaved: element i of lane k is at i * lanes + k. Common arrays live there too.

#include <stdlib.h>

#include "codegen/llvm/lanes.h"

// What an access touches.
typedef struct Place {
    Term base;
    Type type;
    Value offset;
    Shape shape; // of the offset
    bool is_private;
    bool is_own_row; // a whole vector that no other worker touches, so it needs no mask
    AccessPlan plan;
} Place;

static Place place_of(Simd *simd, Value value) {
    Access access = ir_access(simd->function, value);
    Value offset = access.indices.items[0];
    Place place = {.base = scalar_of(simd, access.memory),
                   .type = ir_type(simd->function, access.memory),
                   .offset = offset,
                   .shape = simd->plan.shapes[offset],
                   .is_private = ir_op(simd->function, access.memory) == OP_LOCAL,
                   .plan = simd->plan.accesses[value]};
    // A gradient's records are in rows of one word for each lane of a worker. Outside loops a row
    // stays in the cache, so there a large task blends, and saves LLVM a branch for each store.
    // A load keeps its mask, since it may run with no lane active.
    bool blends = access.value && simd->plan.has_parts && !simd->set->has_mask_registers &&
                  !ir_loop_around(simd->function, ir_at(simd->function, value)->region);
    const Array *array = ir_array_of(simd->function, access.memory);
    bool is_saved = array && array->role == ARRAY_SAVED && place.shape.variation == AFFINE &&
                    (!takes_type(simd->set->masked_from, place.type) || blends);
    place.is_own_row = place.plan.reach == REACH_VECTOR && (place.is_private || is_saved);
    return place;
}

// The address of lane zero's element at this index of a private array. An index is in bounds, so a
// small constant in it has not wrapped, and may be added last. Neighbours then share one register.
static Term private_row(Simd *simd, Type type, Term base, Value index) {
    Writer *writer = &simd->writer;
    const Function *function = simd->function;
    const Instruction *sum = ir_at(function, index);
    const Instruction *term = sum->op == OP_ADD ? ir_at(function, LAST(sum->operands)) : NULL;
    if (term && term->op == OP_CONSTANT && term->bits <= UINT16_MAX)
        return element_address(writer, type, private_row(simd, type, base, sum->operands.items[0]),
                               constant(writer, AJ_I64, 1, term->bits * simd->lanes));
    Term row = convert(writer, AJ_I64, scalar_of(simd, index));
    return element_address(writer, type, base, apply_number(writer, OP_MUL, row, simd->lanes));
}

// Gives an array room for so many copies of its elements. Returns how many lines that takes.
static uint64_t reserve_scratch(Simd *simd, Value array, uint32_t copies) {
    Writer *writer = &simd->writer;
    const Instruction *instruction = ir_at(simd->function, array);
    uint64_t size = (uint64_t)instruction->index * copies * type_size(instruction->type);
    uint64_t lines = size / SCRATCH_ALIGNMENT + (size % SCRATCH_ALIGNMENT != 0 || size == 0);
    uint64_t start = take_scratch(simd, lines * SCRATCH_ALIGNMENT);
    define_value(simd, array, byte_address(writer, SCRATCH, start));
    simd->slots[array].start = start;
    return lines;
}

void write_common(Simd *simd, Value common) { reserve_scratch(simd, common, 1); }

void write_local(Simd *simd, Value local) {
    Writer *writer = &simd->writer;
    uint64_t lines = reserve_scratch(simd, local, simd->lanes);
    Term base = scalar_of(simd, local);
    Variable cleared = variable_from(writer, constant(writer, AJ_U64, 1, 0));
    Label top = begin_do(writer);
    Term offset = read_variable(writer, cleared);
    store_to(writer, element_address(writer, AJ_U8, base, offset),
             constant(writer, AJ_U32, SCRATCH_ALIGNMENT / sizeof(uint32_t), 0));
    offset = apply_number(writer, OP_ADD, offset, SCRATCH_ALIGNMENT);
    set_variable(writer, cleared, offset);
    end_do_while(writer, top, apply_number(writer, OP_LT, offset, lines * SCRATCH_ALIGNMENT));
}

// ---- Masked instructions. Newer releases of LLVM drop the alignment operand as they parse.

Term masked_load(Writer *writer, const char *kind, Type type, Term address, Term mask) {
    Term zeros = constant(writer, type, mask.lanes, 0);
    const char *name = arena_format(writer->arena, "llvm.masked.%s.%s.%s", kind,
                                    mangled(writer, zeros), mangled(writer, address));
    Term alignment = constant(writer, AJ_I32, 1, type_size(type));
    return call_intrinsic(writer, zeros, name, TERMS(address, alignment, mask, zeros));
}

static void masked_store(Simd *simd, const char *kind, Term address, Term value, Term mask) {
    Writer *writer = &simd->writer;
    const char *name = arena_format(writer->arena, "llvm.masked.%s.%s.%s", kind,
                                    mangled(writer, value), mangled(writer, address));
    Term alignment = constant(writer, AJ_I32, 1, type_size(value.type));
    call_intrinsic(writer, (Term){0}, name, TERMS(value, address, alignment, mask));
}

// ---- Gathers and scatters

// Each lane's address, and in `mask` the lanes that are to use theirs.
static Term lane_addresses(Simd *simd, const Place *place, uint32_t native_from, Term *mask) {
    Writer *writer = &simd->writer;
    Term offsets = vector_of(simd, place->offset);
    if (place->is_private) {
        // Scratch memory past 2 GiB may need 64-bit offsets.
        offsets = convert(writer, simd->scratch_used > INT32_MAX ? AJ_I64 : AJ_I32, offsets);
        offsets = apply(writer, OP_ADD, apply_number(writer, OP_MUL, offsets, simd->lanes),
                        steps(writer, offsets.type, simd->lanes, 1));
    }
    Term addresses = element_address(writer, place->type, place->base, offsets);
    if (!simd->mask.name || takes_type(native_from, place->type)) {
        *mask = mask_vector(simd, simd->mask);
        return addresses;
    }
    *mask = mask_vector(simd, FULL_MASK);
    return where_active(simd, addresses, splat(writer, SCRATCH, simd->lanes));
}

static Term gather(Simd *simd, const Place *place) {
    Term mask, addresses = lane_addresses(simd, place, simd->set->gather_from, &mask);
    return masked_load(&simd->writer, "gather", place->type, addresses, mask);
}

static void scatter(Simd *simd, const Place *place, Term value) {
    Term mask, addresses = lane_addresses(simd, place, simd->set->scatter_from, &mask);
    masked_store(simd, "scatter", addresses, value, mask);
}

// ---- Runs

typedef struct Run {
    Term first;     // the address of lane zero's element
    Term mask;      // for the run's own instructions
    Term condition; // if present, the lanes must go apart unless it holds
} Run;

static Run start_run(Simd *simd, const Place *place) {
    Writer *writer = &simd->writer;
    Run run = {.mask = simd->mask};
    Term offset = scalar_of(simd, place->offset), fit = FULL_MASK;
    if (!shape_is_regular(place->shape)) {
        Term offsets = vector_of(simd, place->offset);
        offset = assign(writer, offsets.type, 1, "extractelement $v, i32 0", offsets);
        Term expected = apply(writer, OP_ADD, splat(writer, offset, simd->lanes),
                              steps(writer, offsets.type, simd->lanes, place->shape.stride));
        fit = apply(writer, OP_EQ, offsets, expected);
    }
    if (!takes_type(simd->set->masked_from, place->type)) {
        fit = fit.name ? narrowed(simd, fit) : simd->mask;
        run.mask = FULL_MASK;
    } else if (fit.name && simd->mask.name) {
        fit = apply(writer, OP_OR, fit, invert(writer, simd->mask));
    }
    if (fit.name)
        run.condition = every_lane(simd, fit);
    run.first = element_address(writer, place->type, place->base, offset);
    return run;
}

// One vector's worth of the memory that a run spans. The last piece overlaps the one before, so
// that none reaches past the run's end.
typedef struct RunPiece {
    Term address;
    Term mask;               // of the elements that belong to active lanes
    int lanes[MAX_LANES];    // for each element, the lane that it belongs to, or -1
    int elements[MAX_LANES]; // for each lane, its element if that is in this piece, or -1
} RunPiece;

static uint32_t piece_count(const Place *place) { return (uint32_t)llabs(place->shape.stride); }

static RunPiece run_piece(Simd *simd, const Place *place, const Run *run, uint32_t number) {
    Writer *writer = &simd->writer;
    int width = (int)simd->lanes, stride = (int)place->shape.stride;
    int lowest = MIN(0, stride * (width - 1)), highest = MAX(0, stride * (width - 1));
    int owned_from = lowest + (int)number * width, start = MIN(owned_from, highest + 1 - width);
    Term distance = constant(writer, AJ_I32, 1, bits_of_integer(AJ_I32, start));
    RunPiece piece = {.address = element_address(writer, place->type, run->first, distance)};
    int mask_lanes[MAX_LANES];
    for (int i = 0; i < width; i++) {
        int position = start + i;
        bool is_owned = position >= owned_from && position % stride == 0;
        piece.lanes[i] = is_owned ? position / stride : -1;
        mask_lanes[i] = is_owned ? position / stride : width;
        bool is_here = i * stride >= owned_from && i * stride < start + width;
        piece.elements[i] = is_here ? i * stride - start : -1;
    }
    piece.mask = shuffle(writer, mask_vector(simd, run->mask), constant(writer, AJ_U1, width, 0),
                         mask_lanes, simd->lanes);
    return piece;
}

static void prefetch(Writer *writer, Term address) {
    enum { FOR_READING = 0, INTO_SECOND_LEVEL = 2, AS_DATA = 1 };
    call_intrinsic(writer, (Term){0}, "llvm.prefetch.p0",
                   TERMS(address, constant(writer, AJ_I32, 1, FOR_READING),
                         constant(writer, AJ_I32, 1, INTO_SECOND_LEVEL),
                         constant(writer, AJ_I32, 1, AS_DATA)));
}

// A scalar that passed through a private array is not known to be uniform, and gets no hint.
void write_prefetch(Simd *simd, Value hint) {
    Value array = ir_operand(simd->function, hint, 0), offset = ir_operand(simd->function, hint, 1);
    if (shape_is_regular(simd->plan.shapes[offset]))
        prefetch(&simd->writer, element_address(&simd->writer, ir_type(simd->function, array),
                                                scalar_of(simd, array), scalar_of(simd, offset)));
}

// The hardware's own prefetch stops at each page, which leaves one core short of its bandwidth.
static void prefetch_ahead(Simd *simd, Term address) {
    enum { DISTANCE = 4096 };
    Writer *writer = &simd->writer;
    Label skip = begin_if(writer, simd->streaming);
    prefetch(writer, byte_address(writer, address, DISTANCE));
    end_if(writer, skip);
}

// When every lane is active the gaps are read too: they lie between elements of the same array.
static Term load_run(Simd *simd, const Place *place, const Run *run) {
    Writer *writer = &simd->writer;
    if (place->plan.reach == REACH_VECTOR && !run->mask.name && simd->plan.needs.streamed_size)
        prefetch_ahead(simd, run->first);
    if (place->plan.reach == REACH_VECTOR)
        return run->mask.name ? masked_load(writer, "load", place->type, run->first, run->mask)
                              : load_from(writer, place->type, simd->lanes, run->first);
    Term result = {place->type, simd->lanes, "undef"};
    for (uint32_t number = 0; number < piece_count(place); number++) {
        RunPiece piece = run_piece(simd, place, run, number);
        Term loaded = run->mask.name
                          ? masked_load(writer, "load", place->type, piece.address, piece.mask)
                          : load_from(writer, place->type, simd->lanes, piece.address);
        int sources[MAX_LANES];
        for (int lane = 0; lane < (int)simd->lanes; lane++)
            sources[lane] =
                piece.elements[lane] < 0 ? lane : (int)simd->lanes + piece.elements[lane];
        result = shuffle(writer, result, loaded, sources, simd->lanes);
    }
    return result;
}

// Streaming stores need 16-byte alignment, which every allocator gives; LLVM splits a wider vector.
static void store_streaming(Simd *simd, Term address, Term value) {
    Writer *writer = &simd->writer;
    Term number = assign(writer, AJ_U64, 1, "ptrtoint $v to i64", address);
    Term aligned = apply_number(writer, OP_EQ, apply_number(writer, OP_AND, number, 15), 0);
    Label open = begin_if(writer, apply(writer, OP_AND, simd->streaming, aligned));
    emit(writer, "store $v, $v, align 16, !nontemporal !{i32 1}", value, address);
    open = begin_else(writer, open);
    store_to(writer, address, value);
    end_if(writer, open);
}

// Without mask registers a masked store may take ten times as long as a plain one, as on AMD's.
static void store_under_mask(Simd *simd, Term address, Term value, Term mask) {
    Writer *writer = &simd->writer;
    if (simd->set->has_mask_registers) {
        masked_store(simd, "store", address, value, mask);
        return;
    }
    Label open = begin_if(writer, every_lane(simd, mask));
    store_to(writer, address, value);
    open = begin_else(writer, open);
    masked_store(simd, "store", address, value, mask);
    end_if(writer, open);
}

static void store_run(Simd *simd, const Place *place, const Run *run, Term value) {
    Writer *writer = &simd->writer;
    if (place->plan.reach == REACH_VECTOR) {
        if (run->mask.name)
            store_under_mask(simd, run->first, value, run->mask);
        else if (place->plan.streams && !simd->mask.name)
            store_streaming(simd, run->first, value);
        else
            store_to(writer, run->first, value);
        return;
    }
    for (uint32_t number = 0; number < piece_count(place); number++) {
        RunPiece piece = run_piece(simd, place, run, number);
        Term spread = shuffle(writer, value, value, piece.lanes, simd->lanes);
        if (run->mask.name || piece_count(place) > 1)
            masked_store(simd, "store", piece.address, spread, piece.mask);
        else
            store_to(writer, piece.address, spread);
    }
}

// ---- Any access

static Term scalar_address(Simd *simd, const Place *place) {
    if (place->is_private)
        return private_row(simd, place->type, place->base, place->offset);
    return element_address(&simd->writer, place->type, place->base, scalar_of(simd, place->offset));
}

Term load_lanes(Simd *simd, Value access) {
    Writer *writer = &simd->writer;
    Place place = place_of(simd, access);
    if (place.plan.reach == REACH_APART)
        return gather(simd, &place);
    if (place.plan.reach == REACH_SCALAR || place.is_own_row)
        return load_from(writer, place.type, place.is_own_row ? simd->lanes : 1,
                         scalar_address(simd, &place));
    Run run = start_run(simd, &place);
    if (!run.condition.name)
        return load_run(simd, &place, &run);
    Variable result = new_variable(writer, place.type, simd->lanes);
    Label open = begin_if(writer, run.condition);
    set_variable(writer, result, load_run(simd, &place, &run));
    open = begin_else(writer, open);
    set_variable(writer, result, gather(simd, &place));
    end_if(writer, open);
    return read_variable(writer, result);
}

// Of several stores to one cell the last wins, as it would in a serial loop.
static Term last_active_value(Simd *simd, Term values) {
    Writer *writer = &simd->writer;
    Term bits = active_bits(simd);
    Term above =
        call_intrinsic(writer, bits, "llvm.ctlz.i32", TERMS(bits, constant(writer, AJ_U1, 1, 1)));
    Term lane = apply(writer, OP_SUB, constant_like(writer, above, 31), above);
    return assign(writer, values.type, 1, "extractelement $v, $v", values, lane);
}

void store_lanes(Simd *simd, Value access, Term value) {
    Writer *writer = &simd->writer;
    Place place = place_of(simd, access);
    if (place.plan.reach == REACH_APART) {
        scatter(simd, &place, value);
    } else if (place.plan.reach == REACH_SCALAR) {
        store_to(writer, scalar_address(simd, &place),
                 value.lanes == 1 ? value : last_active_value(simd, value));
    } else if (place.is_own_row) {
        Term row = scalar_address(simd, &place);
        Term old = load_from(writer, place.type, simd->lanes, row);
        store_to(writer, row, where_active(simd, value, old));
    } else {
        Run run = start_run(simd, &place);
        if (!run.condition.name) {
            store_run(simd, &place, &run, value);
            return;
        }
        Label open = begin_if(writer, run.condition);
        store_run(simd, &place, &run, value);
        open = begin_else(writer, open);
        scatter(simd, &place, value);
        end_if(writer, open);
    }
}
