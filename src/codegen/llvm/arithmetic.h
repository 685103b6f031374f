// The pure ops of lowered IR in LLVM's spelling, on scalars and vectors alike.
//
// No instruction carries a flag such as `nsw` or `fast`. So every float op rounds as written, and
// whatever an inactive lane holds, the result is a value and never poison.

#pragma once

#include "codegen/identity.h"
#include "codegen/llvm/writer.h"
#include "ir/op.h"

// The operands have the same number of lanes, except that a select's condition may be a scalar.
Term spell_op(Writer *writer, Op op, Type result, const Term *operands);

// Shorthands for it.
Term apply(Writer *writer, Op op, Term a, Term b);
Term apply_number(Writer *writer, Op op, Term a, uint64_t integer);
Term choose(Writer *writer, Term condition, Term a, Term b);
Term invert(Writer *writer, Term a);
Term convert(Writer *writer, Type type, Term a);
Term reinterpret(Writer *writer, Type type, Term a);

// The same bits as an unsigned integer.
Term as_bits(Writer *writer, Term a);

// An add, min, max, and, or or xor, applied across the lanes of a vector.
Term reduce_lanes(Writer *writer, Op op, Term vector);
