// Tiles in the IR.
//
// Any value may vary along the rows and the columns of a tile, and arithmetic works on each
// element. A value that does not vary along an axis stands for any extent of it, so a scalar is a
// tile of every shape, and broadcasting takes no op. Only TILED ops tell of sizes, and each carries
// the size to which it stretches its operands. So a pass may treat a tile as it treats a scalar,
// and may even replace it by one.
//
// An access with a span among its indices is *tiled*. Each span is directly an index, and no two
// run along the same axis. It covers a box of the array, and is clipped on every axis: outside, a
// load or an atomic gives zero, and nothing is written. Conditions and trips are never tiles.

#pragma once

#include "ir/build.h"

enum { LONGEST_TILE_AXIS = 4096, LARGEST_TILE = 1 << 18 }; // in elements

typedef enum TileAxis { ROWS, COLUMNS } TileAxis;

// The extents along which a value varies; one where it does not.
typedef struct TileShape {
    uint32_t extents[2];
} TileShape;

#define TILE_SHAPE(rows, columns) ((TileShape){{rows, columns}})

static inline uint32_t tile_count(TileShape shape) { return shape.extents[0] * shape.extents[1]; }

static inline bool tile_same(TileShape a, TileShape b) {
    return a.extents[ROWS] == b.extents[ROWS] && a.extents[COLUMNS] == b.extents[COLUMNS];
}

static inline TileShape tile_join(TileShape a, TileShape b) {
    return TILE_SHAPE(MAX(a.extents[ROWS], b.extents[ROWS]),
                      MAX(a.extents[COLUMNS], b.extents[COLUMNS]));
}

static inline TileShape tile_transposed(TileShape shape) {
    return TILE_SHAPE(shape.extents[COLUMNS], shape.extents[ROWS]);
}

// The rows and columns of an instruction's size.
static inline TileShape tile_size_of(const Instruction *instruction) {
    return TILE_SHAPE(instruction->tile.rows, instruction->tile.columns);
}

// The axis that a span, a sum or a greatest runs along.
static inline TileAxis tile_axis_of(const Instruction *instruction) {
    return instruction->tile.rows > 1 ? ROWS : COLUMNS;
}

// What the product of two tiles of this type has, or AJ_NO_TYPE if there is none.
Type product_type(Type factor);

// A span, a sum or a greatest.
Value ir_along(Builder *builder, Op op, Value a, TileAxis axis, uint32_t extent);
Value ir_product(Builder *builder, TileSize size, Value left, Value right, Value sum);

// Of an index. One that is not a span is its own start, and has the length one.
Value ir_span_start(const Function *function, Value index);
uint32_t ir_span_length(const Function *function, Value index);

bool ir_is_tiled_access(const Function *function, Value value);
bool ir_has_tiles(const Function *function);

enum { MOST_STAGES = 32 };

// What happens to a slot of a ring, in this order. It may be read any number of times.
typedef enum SlotEvent { SLOT_ACQUIRE, SLOT_COMMIT, SLOT_WAIT, SLOT_READ, SLOT_RELEASE } SlotEvent;
