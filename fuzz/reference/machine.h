// The state of the reference as it runs.

#pragma once

#include "ir/tile.h"
#include "reference.h"

// A scalar is a tile of one element. A tile stretches along an axis of extent one.
typedef struct Tile {
    TileShape shape;
    Number *items;
    uint32_t capacity;
} Tile;

typedef struct Cell {
    Number number;
    // What the present parallel loop has done to it.
    uint32_t loop, iteration;
    bool is_shared, is_read, is_written;
    Op update; // its one kind of atomic; zero if it has had none
    Op last_write;
    Terms *terms; // of the floats that atomics of that kind have added or multiplied in a row
} Cell;

// What an array or a local names.
typedef struct Place {
    Cell *cells;
    Window window; // in cells
    Type type;     // of the cells
    TexelFormat format;
    bool is_private;  // a local of the running iteration
    bool is_constant; // to differentiation
    Tile tile;        // a variable's, if `holds_tile`
    bool holds_tile;
} Place;

typedef struct Machine {
    Arena *arena;
    const Function *function;
    Leeway leeway;
    Expectation *expectation;
    Trace trace;
    Tile *values;
    Place *places;            // for each value that names memory
    const uint32_t *uses;     // of each value
    const TileShape *shapes;  // likewise
    uint32_t loop, iteration; // of the parallel loop; `loop` is zero in serial code
    uint32_t loops;
    uint64_t work;
    const Instruction *at;
} Machine;

// machine.c
_Noreturn void give_up(const Machine *machine, aj_status status, const char *reason);
void resize_tile(Machine *machine, Tile *tile, TileShape shape);
void assign_tile(Machine *machine, Tile *to, const Tile *from);

static inline Number element_at(const Tile *tile, uint32_t row, uint32_t column) {
    const uint32_t *extents = tile->shape.extents;
    return tile->items[(extents[ROWS] > 1 ? row * extents[COLUMNS] : 0) +
                       (extents[COLUMNS] > 1 ? column : 0)];
}

// A pure op, with its edges in the trace.
Number compute(Machine *machine, Op op, Type result, Type type, const Number *operands);
Number convert_number(Machine *machine, Type to, Type from, Number number);

// `what` says what the number decides, in case it is not exact.
int64_t decided_integer(const Machine *machine, Type type, Number number, const char *what);

// memory.c
void run_local(Machine *machine, Value value);
void run_access(Machine *machine, Value value);

// codes.c: between the codes of a formatted array and f32.
Number decode_number(Machine *machine, TexelFormat format, uint32_t channel, Number code);
Number encode_number(Machine *machine, TexelFormat format, uint32_t channel, Number value);

// tiles.c: the TILED ops.
void run_tiled(Machine *machine, Value value);
