// The values that a right device may give.
//
// Devices differ within documented bounds: a product may be fused with a sum, sums come in any
// order, and elementary functions are a few ULP out. So the reference computes with intervals,
// which are single values until one of those liberties matters. Their ends come from the op table.

#pragma once

#include "base/arena.h"
#include "ir/op.h"

// What one device may do that not all may.
typedef struct Leeway {
    bool flushes;      // subnormals, to zero
    bool approximates; // quotients and square roots
} Leeway;

typedef enum Knowledge {
    BOUNDED,
    DRAWN, // it follows exactly from `random`, and so is the same on every device
    UNKNOWN,
} Knowledge;

// A sum whose terms may be added in any order.
typedef struct Terms {
    long double low, high;
    long double mass; // of the finite terms' magnitudes
    double grain;     // a power of two that divides every term; zero unless all are exact
    uint32_t count;
} Terms;

#define NO_TERMS ((Terms){.grain = 0x1p1000})

typedef struct Number {
    int64_t low, high; // as ranks, which count a type's values in order; all NaNs have one rank
    Knowledge knowledge;
    uint32_t node;      // in the trace; zero for a constant
    const Terms *terms; // of a tile's product, which a later sum may join
} Number;

#define UNKNOWN_NUMBER ((Number){.knowledge = UNKNOWN})

int64_t rank_of_bits(Type type, Bits bits);
Bits bits_of_rank(Type type, int64_t rank);
double real_of_rank(Type type, int64_t rank);

Number exact_number(Type type, Bits bits);
static inline bool is_exact(Number number) {
    return number.knowledge == BOUNDED && number.low == number.high;
}

// The value of a pure op, as evaluate_op takes it. The result has no node.
Number apply_op(Leeway leeway, Op op, Type result, Type type, const Number *operands);

// The floats up to so many steps further out.
Number widened(Type type, Number number, int64_t steps);

// For a float whose sign, if it is zero, depends on the order of operands.
Number with_either_zero(Number number);

// A float as a sum of one term.
Terms as_terms(Type type, Number number);
void add_terms(Terms *sum, const Terms *more);
void add_product(Terms *sum, const Terms *left, const Terms *right);
Number sum_of_terms(Type type, const Terms *terms);

// Half the distance from one to the next float, and the least and the greatest normal float.
double unit_roundoff(Type type);
double least_normal(Type type);
double greatest_float(Type type);
