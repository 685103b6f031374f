// How each value of a lowered task differs between lanes that run in lockstep.
//
// A claim covers only the lanes that are active where the value is defined. So the counter of a
// loop that lanes leave at different times is uniform, while that loop's results are varying.

#pragma once

#include "ir/kernel.h"

// Which iterations share a vector.
typedef enum LaneLayout {
    LAYOUT_SCALAR, // there is one lane
    LAYOUT_ROWS,   // neighbours along the last axis, within one row
    LAYOUT_FLAT,   // neighbours in row-major order, across the ends of rows
    LAYOUT_WORKER, // the whole last axis, whose counter has a limit: the lanes cooperate
} LaneLayout;

// From the most known to the least.
typedef enum Variation {
    UNIFORM,
    AFFINE,       // lane k holds what lane zero would, plus k strides, wrapped to the type
    OFTEN_AFFINE, // the same, except near a clamp or a wrap: a guess, to be checked at run time
    VARYING,
} Variation;

typedef struct Shape {
    Variation variation;
    int64_t stride; // zero if uniform or varying
    bool invariant; // the same in all of a worker's iterations, and safe to compute before them
} Shape;

// A shape for each value. That of a control op is uniform if all lanes go the same way through it.
const Shape *analyse_uniformity(Arena *arena, const Function *body, LaneLayout layout);

// Whether lane zero's value determines the others.
static inline bool shape_is_regular(Shape shape) { return shape.variation <= AFFINE; }
