#include "tile/fragments.h"

bool has_tensor_cores(const Target *target) { return target->nvidia.capability != 0; }

TileLayout fragment_layout(TileShape shape, uint32_t team, uint32_t down, uint32_t across) {
    uint32_t rows = shape.extents[ROWS] / down, columns = shape.extents[COLUMNS] / across;
    const Digit digits[] = {{true, COLUMNS, 4, 2},
                            {true, ROWS, 8, 1},
                            {false, COLUMNS, 2, 1},
                            {false, ROWS, 2, 8},
                            {false, COLUMNS, columns / 8, 8},
                            {true, ROWS, team, BAND_ROWS},
                            {true, ROWS, down, rows},
                            {true, COLUMNS, across, columns},
                            {false, ROWS, rows / (team * BAND_ROWS), team * BAND_ROWS}};
    TileLayout layout = {.shape = shape};
    for (size_t i = 0; i < COUNT_OF(digits); i++)
        layout_add(&layout, digits[i]);
    return layout;
}

uint32_t band_columns(const TileLayout *layout) {
    TileLayout smallest = fragment_layout(TILE_SHAPE(BAND_ROWS, 8), 1, 1, 1);
    TileLayout start = *layout;
    start.shape = smallest.shape;
    start.count = MIN(start.count, smallest.count);
    if (!layouts_equal(&start, &smallest))
        return 0;
    Digit next = layout->digits[smallest.count];
    return layout->count > smallest.count && !next.of_lane && next.axis == COLUMNS ? 8 * next.size
                                                                                   : 8;
}

Arrangement swizzled_arrangement(TileShape shape, Type type, TileAxis minor, uint32_t run) {
    uint32_t bytes = WIDEST_SWIZZLE;
    while (run * type_size(type) % bytes)
        bytes /= 2;
    uint32_t panel = bytes / type_size(type);
    return (Arrangement){shape, type,  minor,
                         panel, panel, (uint32_t)__builtin_ctz(bytes / COPY_BYTES)};
}

const char *decline_fragments(Arena *arena, const Product *product) {
    if (!type_in(product->factor, HALVES | TYPE_BIT(AJ_I8)))
        return arena_format(arena, "it takes f16, bf16 and i8, and %s is never narrowed",
                            type_name(product->factor));
    uint32_t step = STEP_BYTES / type_size(product->factor);
    if (product->size.depth % step)
        return arena_format(arena, "tile depth %u is not a multiple of %u", product->size.depth,
                            step);
    return NULL;
}

// Only halves can be transposed on their way to the tensor cores.
void arrange_factors(Product *product, TileShape own) {
    TileSize size = product->size;
    const TileShape shapes[] = {TILE_SHAPE(size.rows, size.depth),
                                TILE_SHAPE(size.depth, size.columns)};
    for (uint32_t side = 0; side < 2; side++) {
        TileAxis depth = side ? ROWS : COLUMNS;
        TileAxis minor = product->factor == AJ_I8 ? depth : product->natural[side];
        product->arrangements[side] = swizzled_arrangement(
            shapes[side], product->factor, minor, minor == depth ? size.depth : own.extents[minor]);
    }
    product->least_depth = product->insists ? STEP_BYTES / type_size(product->factor) : 0;
}

Value stepped_offset(Builder *builder, const Arrangement *arrangement, const Value places[2],
                     const uint32_t steps[2]) {
    TileAxis minor = arrangement->minor;
    uint32_t panel = arrangement->panel;
    Value near[] = {places[ROWS], places[COLUMNS]};
    near[minor] = ir_with(builder, OP_ADD, near[minor], steps[minor] % panel);
    uint32_t lines = steps[minor] / panel * arrangement->shape.extents[!minor] + steps[!minor];
    return ir_with(builder, OP_ADD, arranged_offset(builder, arrangement, near),
                   (int64_t)lines * arrangement->pitch);
}

// ---- Accumulators

Value declare_sums(Distributor *distributor, const Product *product) {
    return ir_emit(builder_of(distributor), OP_REGISTERS, product->sum,
                   layout_elements(&product->layout), NO_VALUES);
}

void fill_sums(Distributor *distributor, const Product *product, Value accumulator, Value from) {
    Builder *builder = builder_of(distributor);
    for (uint32_t i = 0; i < layout_elements(&product->layout); i++) {
        Value sum = from ? ir_load(builder, from, VALUES(small_integer(distributor, i)))
                         : ir_constant(builder, product->sum, 0);
        ir_emit(builder, OP_SET, AJ_NO_TYPE, i, VALUES(accumulator, sum));
    }
}

void drain_sums(Distributor *distributor, const Product *product, Value accumulator, Value to) {
    Builder *builder = builder_of(distributor);
    for (uint32_t i = 0; i < layout_elements(&product->layout); i++) {
        Value sum = ir_emit(builder, OP_GET, product->sum, i, VALUES(accumulator));
        ir_store(builder, to, VALUES(small_integer(distributor, i)), sum);
    }
}
