// The ways to multiply tiles.

#pragma once

#include "base/notes.h"
#include "ir/target.h"
#include "tile/layout.h"

typedef struct Distributor Distributor;
typedef struct Tactic Tactic;

// One product of a task. Its factors pass through common memory.
typedef struct Product {
    Value value;
    TileSize size; // with any padding
    Type factor, sum;
    // For each factor, the axis along which its source runs in memory. An arrangement with the same
    // minor axis can be filled by plain copies.
    TileAxis natural[2];
    // The tactic is to take it at any cost in speed: with lanes left idle, or sums that spill.
    bool insists;

    // Set by the tactic's `plan`. The layout is all zeros beforehand, unless tiles of this shape
    // have one already, which the tactic must then keep or decline.
    const Tactic *tactic;
    TileLayout layout;
    Arrangement arrangements[2]; // of rows by depth, and of depth by columns
    Arrangement passage;         // of a shelf for the tactic's own use, unless it is all zeros
    uint32_t reserved_bytes;     // of common memory, which the driver takes once for the task
    uint32_t least_depth; // unless it is zero, `multiply` takes a slice of any multiple of this
    Note remark;          // for the report, if it has a topic
} Product;

// A factor, from element `start` of a common array, as its arrangement has it.
typedef struct Factor {
    Value memory, start;
} Factor;

struct Tactic {
    const char *name;
    bool needs_common; // and cannot use the scratch memory that stands in where that is full

    // Whether it is for this kind of target at all. Only then does it count as declined.
    bool (*applies)(const Target *target);
    // The lanes that it would choose. Lanes in lockstep are not its choice.
    uint32_t (*lanes)(const Product *product, const Target *target);
    // Fills in the product for so many lanes, or returns why not.
    const char *(*plan)(Arena *arena, Product *product, const Target *target, uint32_t lanes);

    // The sum is kept in an accumulator, through a whole loop if nothing else looks at it. Without
    // these three, that is a private array with the elements of the product's layout. `fill` and
    // `drain` copy from and to such an array; NO_VALUE fills with zeros.
    Value (*declare)(Distributor *distributor, const Product *product);
    void (*fill)(Distributor *distributor, const Product *product, Value accumulator, Value from);
    void (*drain)(Distributor *distributor, const Product *product, Value accumulator, Value to);

    void (*multiply)(Distributor *distributor, const Product *product, Value accumulator,
                     const Factor factors[2]);
};

extern const Tactic scalar_tactic, simd_tactic, coopmat_tactic, coopmat2_tactic, mma_tactic,
    wgmma_tactic;

// How many lanes suit ordinary arithmetic on tiles of this shape.
uint32_t lanes_for_shape(TileShape shape, const Target *target);
