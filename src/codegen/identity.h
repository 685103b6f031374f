// The operand with which add, min, max, and, or or xor leaves any value as it is. A minimum or a
// maximum ignores NaN.

#pragma once

#include <math.h>

#include "ir/ir.h"

static inline Bits op_identity(Op op, Type type) {
    if (type_in(type, FLOATS))
        return bits_of_float(type, op == OP_ADD ? -0.0 : NAN);
    if (op == OP_MIN || op == OP_MAX)
        return op == OP_MIN ? type_highest(type) : type_lowest(type);
    return bits_of_integer(type, op == OP_AND ? -1 : 0);
}

static inline Bits atomic_identity(const Instruction *atomic) {
    return op_identity(atomic_arithmetic(atomic->op), atomic->type);
}
