// The tactic for NVIDIA's tensor cores from Turing on. Each warp takes a block of the sums that is
// as square as may be, and loads its fragments of the factors with ldmatrix.

#include "tile/fragments.h"

enum { MOST_SUMS = 128, MOST_WARPS = 8, SUMS_EACH = 32 };

// How many warps divide the rows, or zero if so many cannot share the tile.
static uint32_t warps_down(TileSize size, uint32_t warps) {
    uint32_t best = 0, least = UINT32_MAX;
    for (uint32_t down = 1; down <= warps; down++) {
        uint32_t across = warps / down;
        uint32_t loads = size.rows / down + size.columns / across;
        if (warps % down || size.rows % (BAND_ROWS * down) || size.columns % (8 * across) ||
            loads > least)
            continue;
        best = down;
        least = loads;
    }
    return best;
}

// As many as can share the tile, if it insists. The others repeat their work, and keep none of it.
static uint32_t warps_in_use(const Product *product, uint32_t lanes) {
    uint32_t warps = lanes / NVIDIA_WARP;
    while (product->insists && warps > 1 && !warps_down(product->size, warps))
        warps--;
    return warps;
}

static uint32_t choose_lanes(const Product *product, const Target *target) {
    (void)target;
    uint32_t warps = MOST_WARPS;
    while (warps > 1 &&
           (!warps_down(product->size, warps) ||
            product->size.rows * product->size.columns < warps * NVIDIA_WARP * SUMS_EACH))
        warps /= 2;
    return warps * NVIDIA_WARP;
}

static const char *plan(Arena *arena, Product *product, const Target *target, uint32_t lanes) {
    TileSize size = product->size;
    const char *reason = decline_fragments(arena, product);
    if (reason)
        return reason;
    if (product->factor == AJ_BF16 && target->nvidia.capability < 80)
        return "tensor cores take bf16 from sm_80 on";
    uint32_t warps = warps_in_use(product, lanes);
    uint32_t down = lanes % NVIDIA_WARP ? 0 : warps_down(size, warps);
    if (!down)
        return arena_format(arena, "%u lanes cannot share a tile of %u by %u in blocks of 16 by 8",
                            lanes, size.rows, size.columns);
    if (size.rows * size.columns > MOST_SUMS * lanes && !product->insists)
        return arena_format(arena, "the sums of a tile of %u by %u do not fit in registers",
                            size.rows, size.columns);
    product->layout = fragment_layout(TILE_SHAPE(size.rows, size.columns), 1, down, warps / down);
    // With panels as wide as the tile allows, a factor and its transpose share a shelf.
    TileShape own = TILE_SHAPE(size.rows / down, size.columns / (warps / down));
    arrange_factors(product, product->insists ? product->layout.shape : own);
    return NULL;
}

// A warp's part of one factor: `lines` of its rows, or of its columns, from `first` on.
typedef struct Part {
    Value first;
    uint32_t lines;
    Value fragments;
} Part;

// Each eight lanes address a matrix. A left fragment has its matrices down the rows first, and a
// right one along the depth.
static void load_part(Distributor *distributor, const Product *product, Factor factor,
                      uint32_t side, const Part *part, uint32_t depth) {
    Builder *builder = builder_of(distributor);
    const Arrangement *arrangement = &product->arrangements[side];
    TileAxis across = side ? COLUMNS : ROWS;
    Value bits[] = {remainder_by(builder, divide_by(builder, distributor->lane, 8), 2),
                    remainder_by(builder, divide_by(builder, distributor->lane, 16), 2)};
    Value places[2];
    places[across] = add_multiple(builder, part->first, bits[side], 8);
    places[!across] =
        ir_with(builder, OP_MUL, bits[!side], COPY_BYTES / type_size(product->factor));
    places[!arrangement->minor] = ir_binary(builder, OP_ADD, places[!arrangement->minor],
                                            remainder_by(builder, distributor->lane, 8));
    for (uint32_t line = 0; line < part->lines; line += BAND_ROWS) {
        uint32_t steps[2];
        steps[across] = line;
        steps[!across] = depth;
        Value offset = stepped_offset(builder, arrangement, places, steps);
        ir_emit(builder, OP_LOAD_MATRICES, AJ_NO_TYPE, line / 4,
                VALUES(part->fragments,
                       small_integer(distributor, MIN(part->lines - line, BAND_ROWS) / 4),
                       small_integer(distributor, arrangement->minor == across), factor.memory,
                       ir_binary(builder, OP_ADD, factor.start, offset)));
    }
}

static void multiply(Distributor *distributor, const Product *product, Value accumulator,
                     const Factor factors[2]) {
    Builder *builder = builder_of(distributor);
    TileSize size = product->size;
    uint32_t warps = warps_in_use(product, distributor->plan->lanes);
    uint32_t down = MAX(warps_down(size, warps), 1);
    Value warp = divide_by(builder, distributor->lane, NVIDIA_WARP);
    if (warps * NVIDIA_WARP < distributor->plan->lanes)
        warp = remainder_by(builder, warp, warps);
    Part parts[] = {{.first = remainder_by(builder, warp, down), size.rows / down},
                    {.first = divide_by(builder, warp, down), size.columns / (warps / down)}};
    for (Part *part = parts; part < parts + 2; part++) {
        part->first = ir_with(builder, OP_MUL, part->first, part->lines);
        part->fragments = ir_emit(builder, OP_REGISTERS, AJ_U32, part->lines / 4, NO_VALUES);
    }
    for (uint32_t depth = 0; depth < size.depth; depth += STEP_BYTES / type_size(product->factor)) {
        for (uint32_t side = 0; side < 2; side++)
            load_part(distributor, product, factors[side], side, &parts[side], depth);
        uint32_t sum = 0;
        for (uint32_t row = 0; row < parts[0].lines; row += BAND_ROWS)
            for (uint32_t column = 0; column < parts[1].lines; column += 8, sum += 4)
                ir_emit(builder, OP_WARP_PRODUCT, AJ_NO_TYPE, product->factor,
                        VALUES(accumulator, small_integer(distributor, sum), parts[0].fragments,
                               small_integer(distributor, row / 4), parts[1].fragments,
                               small_integer(distributor, column / 4)));
    }
}

const Tactic mma_tactic = {.name = "mma",
                           .needs_common = true,
                           .applies = has_tensor_cores,
                           .lanes = choose_lanes,
                           .plan = plan,
                           .declare = declare_sums,
                           .fill = fill_sums,
                           .drain = drain_sums,
                           .multiply = multiply};
