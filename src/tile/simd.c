// The CPU's tactic. A block of the sum stays in vector registers through the whole depth, and each
// step loads a few vectors of the right factor and broadcasts a few elements of the left.

#include "tile/distributor.h"

enum { BLOCK_ROWS = 6, MOST_VECTORS = 4, LONGEST_STRETCH = 32 };
enum { FIRST_CACHE = 32 << 10, SHARE_OF_SECOND_CACHE = 128 << 10 };

static bool applies(const Target *target) { return target->lockstep; }

// Six rows of these, the vectors of the right factor and one broadcast fill the registers: 32 where
// a vector has 16 lanes, and otherwise 16.
static uint32_t vectors_in_block(const Product *product, uint32_t lanes) {
    uint32_t vectors = lanes >= 16 ? MOST_VECTORS : MOST_VECTORS / 2;
    return vectors * sizeof(uint32_t) / type_size(product->sum);
}

// The right factor lies in panels as wide as a block, which a block reads from start to end. The
// left one is read an element at a time, so it runs as its source does, in lines that are padded
// lest they share sets of the cache. A row of the sum takes whole vectors, so the last may
// overhang.
static const char *plan(Arena *arena, Product *product, const Target *target, uint32_t lanes) {
    (void)arena, (void)target;
    TileSize size = product->size;
    if (lanes == 1)
        return "the loop runs in order";
    uint32_t across = divide_up(size.columns, lanes);
    product->layout = plain_layout(TILE_SHAPE(size.rows, across * lanes), lanes, lanes);
    product->layout.shape.extents[COLUMNS] = size.columns;
    product->arrangements[0] =
        plain_arrangement(TILE_SHAPE(size.rows, size.depth), product->sum, product->natural[0],
                          CPU_CACHE_LINE / type_size(product->sum));
    Arrangement *right = &product->arrangements[1];
    *right = plain_arrangement(TILE_SHAPE(size.depth, size.columns), product->sum, COLUMNS, 0);
    right->panel = right->pitch = MIN(across, vectors_in_block(product, lanes)) * lanes;
    if (size.columns == 1)
        plan_dots(product, lanes);
    return NULL;
}

typedef struct Blocker {
    Distributor *distributor;
    const Product *product;
    const Factor *factors;
    Value accumulator;
    uint32_t lanes;
    uint32_t stretch; // of the depth, between prefetches
    Prefetcher prefetcher;
} Blocker;

typedef struct Block {
    Value band, panel; // its numbers down the rows and across the columns
    Value number;      // in the order that blocks run
    uint32_t rows, columns;
} Block;

static Value load_at(Builder *builder, Value memory, Value start, uint32_t more) {
    Value offset = ir_with(builder, OP_ADD, start, more);
    return ir_load(builder, memory, VALUES(offset));
}

// Offsets as wide as addresses let the constants among them fold into the loads.
static Value wide_sum(Builder *builder, Value sum, Value number, uint32_t factor) {
    return add_multiple(builder, ir_cast(builder, AJ_I64, sum), ir_cast(builder, AJ_I64, number),
                        factor);
}

// `sums` starts with a loop's flag, and is updated in place.
static void add_step(const Blocker *blocker, Block block, Value step, Value *sums) {
    Builder *builder = builder_of(blocker->distributor);
    const Product *product = blocker->product;
    const Factor *factors = blocker->factors;
    uint32_t width = product->arrangements[1].pitch;
    uint32_t strides[2] = {1, 1};
    strides[!product->arrangements[0].minor] = product->arrangements[0].pitch;
    Value left = wide_sum(builder, factors[0].start, block.band, BLOCK_ROWS * strides[ROWS]);
    left = wide_sum(builder, left, step, strides[COLUMNS]);
    Value right = wide_sum(builder, factors[1].start, block.panel, width * product->size.depth);
    right = wide_sum(builder, wide_sum(builder, right, blocker->distributor->lane, 1), step, width);
    Value vectors[MOST_VECTORS];
    uint32_t count = divide_up(block.columns, blocker->lanes);
    for (uint32_t vector = 0; vector < count; vector++) {
        uint32_t column = vector * blocker->lanes;
        vectors[vector] = load_at(builder, factors[1].memory, right, column);
        // A panel's padding holds anything, and subnormal numbers would slow every lane.
        if (column + blocker->lanes > block.columns)
            vectors[vector] = ir_select(
                builder,
                ir_with(builder, OP_LT, blocker->distributor->lane, block.columns - column),
                vectors[vector], ir_constant(builder, product->sum, 0));
    }
    for (uint32_t row = 0, i = 1; row < block.rows; row++) {
        Value element = load_at(builder, factors[0].memory, left, row * strides[ROWS]);
        for (uint32_t vector = 0; vector < count; vector++, i++)
            sums[i] = multiply_and_add(builder, element, vectors[vector], sums[i]);
    }
}

// Opens a loop that carries the sums, and returns its counter.
static Value begin_summing(Builder *builder, uint32_t trips, Values sums) {
    ir_begin_loop(builder, ir_integer(builder, AJ_I64, trips), sums.items[0],
                  (Values){.items = sums.items + 1, .count = sums.count - 1});
    for (uint32_t i = 1; i < sums.count; i++)
        sums.items[i] = builder->region->arguments.items[i];
    return builder->region->arguments.items[0];
}

static void end_summing(Builder *builder, Values sums) {
    Values results = ir_end(builder, sums);
    for (uint32_t i = 1; i < sums.count; i++)
        sums.items[i] = results.items[i - 1];
}

static void multiply_block(const Blocker *blocker, Block block) {
    Builder *builder = builder_of(blocker->distributor);
    TileSize size = blocker->product->size;
    uint32_t across = divide_up(size.columns, blocker->lanes);
    uint32_t vectors = divide_up(block.columns, blocker->lanes), count = block.rows * vectors;
    Value corner =
        add_multiple(builder, ir_with(builder, OP_MUL, block.band, (int64_t)BLOCK_ROWS * across),
                     block.panel, blocker->product->arrangements[1].pitch / blocker->lanes);
    Value elements[BLOCK_ROWS * MOST_VECTORS];
    Value held[1 + BLOCK_ROWS * MOST_VECTORS] = {ir_boolean(builder, true)};
    Values sums = {.items = held, .count = 1 + count};
    for (uint32_t i = 0; i < count; i++) {
        elements[i] = ir_with(builder, OP_ADD, corner, i / vectors * across + i % vectors);
        held[1 + i] = ir_load(builder, blocker->accumulator, VALUES(elements[i]));
    }

    uint32_t stretches = size.depth / blocker->stretch;
    Value stretch = begin_summing(builder, stretches, sums);
    prefetch_some(blocker->distributor, &blocker->prefetcher,
                  wide_sum(builder, stretch, block.number, stretches));
    Value step = begin_summing(builder, blocker->stretch, sums);
    add_step(blocker, block, wide_sum(builder, step, stretch, blocker->stretch), held);
    end_summing(builder, sums);
    end_summing(builder, sums);

    for (uint32_t i = 0; i < count; i++)
        ir_store(builder, blocker->accumulator, VALUES(elements[i]), held[1 + i]);
}

// `first` has the first panel of `count`.
static void multiply_band(const Blocker *blocker, Block first, uint32_t count) {
    Distributor *distributor = blocker->distributor;
    Builder *builder = builder_of(distributor);
    uint32_t bands = divide_up(blocker->product->size.rows, BLOCK_ROWS);
    Value panel = begin_counting(distributor, small_integer(distributor, count));
    Block block = first;
    block.panel = ir_binary(builder, OP_ADD, first.panel, panel);
    block.number =
        wide_sum(builder, wide_sum(builder, panel, first.band, count), first.panel, bands);
    multiply_block(blocker, block);
    end_counting(distributor);
}

// These panels stay in a cache while the rows pass by.
static void multiply_panels(const Blocker *blocker, Value first, uint32_t count, uint32_t columns) {
    Distributor *distributor = blocker->distributor;
    uint32_t rows = blocker->product->size.rows;
    Value bands = small_integer(distributor, rows / BLOCK_ROWS);
    Value band = begin_counting(distributor, bands);
    multiply_band(blocker, (Block){band, first, .rows = BLOCK_ROWS, columns}, count);
    end_counting(distributor);
    if (rows % BLOCK_ROWS)
        multiply_band(blocker, (Block){bands, first, .rows = rows % BLOCK_ROWS, columns}, count);
}

// The more panels go together, the longer the runs in which the sums are read. The second cache
// keeps up with a line for each step, and wider panels need the first.
static uint32_t panels_in_cache(const Product *product) {
    uint32_t step = product->arrangements[1].panel * type_size(product->sum);
    return (step <= CPU_CACHE_LINE ? SHARE_OF_SECOND_CACHE : FIRST_CACHE) /
           (step * product->size.depth);
}

static void multiply(Distributor *distributor, const Product *product, Value accumulator,
                     const Factor factors[2]) {
    if (product->passage.type) {
        multiply_dots(distributor, product, accumulator, factors);
        return;
    }
    TileSize size = product->size;
    uint32_t lanes = distributor->plan->lanes, width = product->arrangements[1].panel;
    uint32_t stretch = greatest_divisor(size.depth, LONGEST_STRETCH);
    stretch = stretch > LONGEST_STRETCH / 4 ? stretch : size.depth;
    uint32_t blocks = divide_up(size.rows, BLOCK_ROWS) * divide_up(size.columns, width);
    Blocker blocker = {
        distributor,
        product,
        factors,
        accumulator,
        lanes,
        stretch,
        claim_prefetches(distributor, product->value, blocks * (size.depth / stretch))};
    uint32_t panels = size.columns / width, rest = size.columns % width;
    uint32_t together = greatest_divisor(panels, panels_in_cache(product));
    Value group = begin_counting(distributor, small_integer(distributor, panels / together));
    multiply_panels(&blocker, ir_with(builder_of(distributor), OP_MUL, group, together), together,
                    width);
    end_counting(distributor);
    if (rest)
        multiply_panels(&blocker, small_integer(distributor, panels), 1, rest);
}

const Tactic simd_tactic = {.name = "simd", .applies = applies, .plan = plan, .multiply = multiply};
