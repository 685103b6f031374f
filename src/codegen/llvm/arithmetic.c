#include "codegen/llvm/arithmetic.h"

typedef struct Spelling {
    const char *on_signed, *on_unsigned, *on_floats;
} Spelling;

// The ops that are one instruction with two operands.
static const Spelling instructions[OP_COUNT] = {
    [OP_ADD] = {"add", "add", "fadd"},
    [OP_SUB] = {"sub", "sub", "fsub"},
    [OP_MUL] = {"mul", "mul", "fmul"},
    [OP_DIV] = {"sdiv", "udiv", "fdiv"},
    [OP_REM] = {"srem", "urem", NULL},
    [OP_AND] = {"and", "and", NULL},
    [OP_OR] = {"or", "or", NULL},
    [OP_XOR] = {"xor", "xor", NULL},
    [OP_SHL] = {"shl", "shl", NULL},
    [OP_SHR] = {"ashr", "lshr", NULL},
    [OP_EQ] = {"icmp eq", "icmp eq", "fcmp oeq"},
    [OP_NE] = {"icmp ne", "icmp ne", "fcmp une"},
    [OP_LT] = {"icmp slt", "icmp ult", "fcmp olt"},
    [OP_LE] = {"icmp sle", "icmp ule", "fcmp ole"},
};

static Term instruction(Writer *writer, Op op, Term a, Term b) {
    const Spelling *spelling = &instructions[op];
    const char *name = type_in(a.type, FLOATS)   ? spelling->on_floats
                       : type_in(a.type, SIGNED) ? spelling->on_signed
                                                 : spelling->on_unsigned;
    Type type = op_table[op].form == FORM_COMPARE ? AJ_U1 : a.type;
    return assign(writer, type, a.lanes, "$s $v, $n", name, a, b);
}

static Term intrinsic(Writer *writer, const char *name, const Term *operands, size_t count) {
    name = arena_format(writer->arena, "llvm.%s.%s", name, mangled(writer, operands[0]));
    return call_intrinsic(writer, operands[0], name, operands, count);
}

static Term float_like(Writer *writer, Term like, double number) {
    return constant_like(writer, like, bits_of_float(like.type, number));
}

// Not llvm.minnum, which leaves the sign of a zero open and differs between releases on NaNs.
static Term extreme(Writer *writer, Op op, Term a, Term b) {
    Term a_wins =
        op == OP_MIN ? instruction(writer, OP_LT, a, b) : instruction(writer, OP_LT, b, a);
    Term winner = choose(writer, a_wins, a, b);
    if (!type_in(a.type, FLOATS))
        return winner;
    return choose(writer, assign(writer, AJ_U1, b.lanes, "fcmp uno $v, $n", b, b), a, winner);
}

// Without the instruction, LLVM would call libm for each lane. Adding and subtracting the power of
// two from which all floats are whole rounds to the nearest integer, at most one from the answer.
static Term round_by_adding(Writer *writer, Op op, Term a) {
    Term whole_from = float_like(writer, a, a.type == AJ_F32 ? 0x1p23 : 0x1p52);
    Term size = intrinsic(writer, "fabs", TERMS(a));
    Term rounded = apply(writer, OP_SUB, apply(writer, OP_ADD, size, whole_from), whole_from);
    Term nearest = intrinsic(writer, "copysign", TERMS(rounded, a));
    Term overshot =
        op == OP_FLOOR ? apply(writer, OP_LT, a, nearest) : apply(writer, OP_LT, nearest, a);
    Term back = apply(writer, OP_ADD, nearest, float_like(writer, a, op == OP_FLOOR ? -1 : 1));
    Term result = intrinsic(writer, "copysign", TERMS(choose(writer, overshot, back, nearest), a));
    return choose(writer, apply(writer, OP_LT, size, whole_from), result, a);
}

static Term absolute(Writer *writer, Term a) {
    if (type_in(a.type, FLOATS))
        return intrinsic(writer, "fabs", TERMS(a));
    if (type_in(a.type, UNSIGNED))
        return a;
    Term negated = spell_op(writer, OP_NEG, a.type, &a);
    return choose(writer, apply_number(writer, OP_LT, a, 0), negated, a);
}

Term spell_op(Writer *writer, Op op, Type result, const Term *operands) {
    Term a = operands[0];
    switch (op) {
    case OP_NEG:
        if (type_in(a.type, FLOATS))
            return assign(writer, a.type, a.lanes, "fneg $v", a);
        return instruction(writer, OP_SUB, constant_like(writer, a, 0), a);
    case OP_ABS:
        return absolute(writer, a);
    case OP_NOT:
        return invert(writer, a);
    case OP_FLOOR:
    case OP_CEIL:
        if (!writer->module->has_rounding)
            return round_by_adding(writer, op, a);
        return intrinsic(writer, op_table[op].name, operands, 1);
    case OP_SQRT:
        return intrinsic(writer, "sqrt", operands, 1);
    case OP_FMA:
        if (writer->module->has_fma)
            return intrinsic(writer, "fma", operands, 3);
        return apply(writer, OP_ADD, apply(writer, OP_MUL, a, operands[1]), operands[2]);
    case OP_SELECT:
        return choose(writer, a, operands[1], operands[2]);
    case OP_CAST:
        return convert(writer, result, a);
    case OP_BITCAST:
        return reinterpret(writer, result, a);
    default:
        return apply(writer, op, a, operands[1]);
    }
}

Term apply(Writer *writer, Op op, Term a, Term b) {
    if (op == OP_MIN || op == OP_MAX)
        return extreme(writer, op, a, b);
    if (!instructions[op].on_signed)
        fail(writer->arena->environment, AJ_ERROR_INTERNAL, NULL,
             "'%s' should have been lowered before code generation", op_table[op].name);
    return instruction(writer, op, a, b);
}

Term apply_number(Writer *writer, Op op, Term a, uint64_t integer) {
    return apply(writer, op, a,
                 constant_like(writer, a, bits_of_integer(a.type, (int64_t)integer)));
}

// Where a target has a float minimum, LLVM takes a choice between two floats that were compared for
// one, though it orders the zeros and passes on a signalling NaN. A choice of their bits is safe.
Term choose(Writer *writer, Term condition, Term a, Term b) {
    if (writer->module->has_float_minimum && type_in(a.type, FLOATS))
        return reinterpret(writer, a.type,
                           choose(writer, condition, as_bits(writer, a), as_bits(writer, b)));
    return assign(writer, a.type, a.lanes, "select $v, $v, $v", condition, a, b);
}

Term invert(Writer *writer, Term a) { return apply_number(writer, OP_XOR, a, UINT64_MAX); }

static Term conversion(Writer *writer, const char *name, Type type, Term a) {
    return assign(writer, type, a.lanes, "$s $v to $t", name, a, (Term){type, a.lanes, NULL});
}

Term convert(Writer *writer, Type type, Term a) {
    bool from_float = type_in(a.type, FLOATS), to_float = type_in(type, FLOATS);
    if (from_float && !to_float)
        return conversion(writer, type_in(type, SIGNED) ? "fptosi" : "fptoui", type, a);
    if (to_float && !from_float)
        return conversion(writer, type_in(a.type, SIGNED) ? "sitofp" : "uitofp", type, a);
    if (type_width(type) == type_width(a.type))
        return (Term){type, a.lanes, a.name};
    if (type_width(type) < type_width(a.type))
        return conversion(writer, to_float ? "fptrunc" : "trunc", type, a);
    return conversion(writer,
                      to_float                  ? "fpext"
                      : type_in(a.type, SIGNED) ? "sext"
                                                : "zext",
                      type, a);
}

Term reinterpret(Writer *writer, Type type, Term a) {
    if (type_in(type, FLOATS) == type_in(a.type, FLOATS))
        return (Term){type, a.lanes, a.name};
    return conversion(writer, "bitcast", type, a);
}

Term as_bits(Writer *writer, Term a) {
    return reinterpret(writer, integer_type(type_width(a.type), false), a);
}

Term reduce_lanes(Writer *writer, Op op, Term vector) {
    int *lanes = NEW_ARRAY(writer->arena, int, vector.lanes);
    for (uint32_t lane = 0; lane < vector.lanes; lane++)
        lanes[lane] = (int)lane;
    while (vector.lanes > 2) {
        uint32_t half = vector.lanes / 2;
        Term low = shuffle(writer, vector, vector, lanes, half);
        vector = apply(writer, op, low, shuffle(writer, vector, vector, lanes + half, half));
    }
    Term first = assign(writer, vector.type, 1, "extractelement $v, i32 0", vector);
    Term second = assign(writer, vector.type, 1, "extractelement $v, i32 1", vector);
    return apply(writer, op, first, second);
}
