// The reference's derivatives, which share nothing with src/autodiff.
//
// A run leaves a graph with a node for each value that depends on an input, and an edge for each
// slope. One sweep over the edges gives tangents, and one back gives gradients. Each carries a
// bound on its error, which covers the slopes' own intervals and every order of summation.

#pragma once

#include "base/vector.h"
#include "number.h"

// An infinite radius means that nothing is known.
typedef struct Ball {
    double middle, radius;
} Ball;

typedef struct Edge {
    uint32_t from, to;
    Ball slope;
    Type type;   // of the derivatives that it passes on
    Type factor; // if it is a tile product's: the type to which they are rounded first
} Edge;

typedef struct Trace {
    Arena *arena;
    uint32_t last_node;
    VECTOR(Edge) edges; // each after all that lead to its start
} Trace;

// Makes `to` depend on `from`, and gives it a node if need be.
void trace_edge(Trace *trace, Number *to, Number from, Ball slope, Type type);

// Likewise for one factor of a tile's product, whose partner is `other`.
void trace_factor(Trace *trace, Number *to, Number from, const Terms *other, Type factor);

// Gives the result of a pure op its edges. `type` is that of the last operand.
void trace_op(Trace *trace, Op op, Type result, Type type, const Number *operands, Number *value);

#define UNIT_SLOPE ((Ball){1, 0})
#define DOUBTFUL_SLOPE ((Ball){0.5, 0.5}) // of a choice that devices may make either way

typedef struct Derivative {
    Ball sum;
    double mass;    // of its terms
    double unit;    // the coarsest roundoff that it has met
    uint32_t count; // of its terms; with none it is exactly zero
} Derivative;

// `derivatives` has one for each node.
void seed_derivative(Derivative *derivatives, uint32_t node, double seed, Type type);
void sweep_trace(const Trace *trace, Derivative *derivatives, Modes mode);
Ball derivative_at(const Derivative *derivatives, uint32_t node);
