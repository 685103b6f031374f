#include "number.h"

#include <math.h>

// Twice the bounds of docs/functions.md and docs/vulkan.md, since steps halve below a power of two.
enum { ELEMENTARY_STEPS = 8, QUOTIENT_STEPS = 6 };

static Bits sign_bit(Type type) { return (Bits)1 << (type_width(type) - 1); }
static int64_t infinite_rank(Type type) { return (int64_t)bits_of_float(type, INFINITY); }

// Zero has the rank 0, and negative zero -1.
int64_t rank_of_bits(Type type, Bits bits) {
    if (!type_in(type, FLOATS))
        return type == AJ_U64 ? (int64_t)(bits ^ sign_bit(type)) : integer_of_bits(type, bits);
    int64_t size = (int64_t)(bits & ~sign_bit(type));
    if (size > infinite_rank(type))
        return (int64_t)bits_of_float(type, NAN);
    return bits & sign_bit(type) ? -1 - size : size;
}

Bits bits_of_rank(Type type, int64_t rank) {
    if (!type_in(type, FLOATS))
        return type == AJ_U64 ? (Bits)rank ^ sign_bit(type) : bits_of_integer(type, rank);
    return rank < 0 ? (Bits)(-1 - rank) | sign_bit(type) : (Bits)rank;
}

double real_of_rank(Type type, int64_t rank) {
    return float_of_bits(type, bits_of_rank(type, rank));
}

Number exact_number(Type type, Bits bits) {
    int64_t rank = rank_of_bits(type, bits);
    return (Number){.low = rank, .high = rank};
}

static bool is_nan(Type type, int64_t rank) {
    return type_in(type, FLOATS) && rank > infinite_rank(type);
}

static Number hull(Type type, Number a, Number b) {
    if (a.knowledge || b.knowledge || is_nan(type, a.low) != is_nan(type, b.low))
        return UNKNOWN_NUMBER;
    return (Number){.low = MIN(a.low, b.low), .high = MAX(a.high, b.high)};
}

Number widened(Type type, Number number, int64_t steps) {
    if (number.knowledge || is_nan(type, number.low))
        return number;
    number.low = MAX(number.low - steps, -1 - infinite_rank(type));
    number.high = MIN(number.high + steps, infinite_rank(type));
    return number;
}

Number with_either_zero(Number number) {
    number.low -= number.low == 0;
    number.high += number.high == -1;
    return number;
}

static int64_t least_normal_rank(Type type) { return infinite_rank(type) & -infinite_rank(type); }
double least_normal(Type type) { return real_of_rank(type, least_normal_rank(type)); }
double greatest_float(Type type) { return real_of_rank(type, infinite_rank(type) - 1); }
double unit_roundoff(Type type) { return 0.5 / (double)least_normal_rank(type); }

// An f16 is computed as an f32, and so is never subnormal there.
static Number flushed(Leeway leeway, Type type, Number number) {
    if (!leeway.flushes || !type_in(type, FLOATS) || type == AJ_F16 || number.knowledge)
        return number;
    int64_t least = least_normal_rank(type);
    if (number.low < least && number.high > 0)
        number.low = MIN(number.low, -1);
    if (number.high >= -least && number.low < -1)
        number.high = MAX(number.high, 0);
    return number;
}

// ---- Ops

static bool is_plain(double x) { return isfinite(x) && x != 0; }

// How many steps from the op table's value a device's may be. A fused product is not rounded at
// all, and lies within a step. So does a quotient by a power of two, which becomes a product.
static int64_t liberty(Leeway leeway, Op op, Type type, const Bits *operands, Bits result) {
    double x = float_of_bits(type, operands[0]), value = float_of_bits(type, result);
    double y = op_table[op].form == FORM_BINARY ? float_of_bits(type, operands[1]) : 1;
    if (!(is_plain(x) && is_plain(y)) && !is_plain(value))
        return 0;
    int64_t steps = op_is(op, ELEMENTARY) ? ELEMENTARY_STEPS : 0;
    if (leeway.approximates && (steps || op == OP_DIV || op == OP_SQRT))
        steps += QUOTIENT_STEPS;
    if (type_in(type, HALVES))
        return steps > 0;
    bool is_normal = isfinite(value) && fabs(value) > least_normal(type);
    if (op == OP_MUL)
        return !is_normal || fma(x, y, -value) != 0 || fabs(value) < 0x1p-900;
    return op == OP_DIV ? MAX(steps, !is_normal) : steps;
}

static Number apply_at(Leeway leeway, Op op, Type result, Type type, const int64_t *ranks) {
    Bits bits[] = {bits_of_rank(type, ranks[0]), bits_of_rank(type, ranks[1])};
    Bits value = evaluate_op(op, result, type, bits);
    if (op == OP_BITCAST && is_nan(type, ranks[0]))
        return UNKNOWN_NUMBER;
    if (!type_in(type, FLOATS) || result != type)
        return exact_number(result, value);
    return widened(type, exact_number(type, value), liberty(leeway, op, type, bits, value));
}

// Each op is monotonic in an operand on either side of zero, or else `refine` makes up for it. So
// its extremes are at these points.
static uint32_t list_corners(Type type, Number number, int64_t *ranks) {
    uint32_t count = 0;
    ranks[count++] = number.low;
    for (int64_t zero = -1; zero <= 0 && type_in(type, FLOATS); zero++)
        if (number.low < zero && zero < number.high)
            ranks[count++] = zero;
    if (number.high != number.low)
        ranks[count++] = number.high;
    return count;
}

// For an operand that is not exact.
static Number refine(Op op, Type type, const Number *operands, Number result) {
    double low = real_of_rank(type, operands[0].low), high = real_of_rank(type, operands[0].high);
    if (op == OP_EQ || op == OP_NE) {
        bool meet = operands[0].low <= operands[1].high && operands[1].low <= operands[0].high;
        return meet && result.low == (op == OP_NE) ? UNKNOWN_NUMBER : result;
    }
    // A power has special cases at the base one, and for a negative base at whole exponents.
    if (op == OP_POW &&
        (is_exact(operands[1]) ? !isfinite(real_of_rank(type, operands[1].low)) : low <= 0))
        return UNKNOWN_NUMBER;
    if (op == OP_BITCAST)
        return UNKNOWN_NUMBER;
    if ((op != OP_SIN && op != OP_COS && op != OP_TAN) || result.knowledge)
        return result;
    if (!(high - low < 0.1) || (op == OP_TAN && tan(low) > tan(high)))
        return UNKNOWN_NUMBER;
    bool turns = op == OP_SIN ? cos(low) * cos(high) <= 0 : sin(low) * sin(high) <= 0;
    if (op == OP_TAN || !turns)
        return result;
    Number peak = exact_number(type, bits_of_float(type, result.low < 0 ? -1 : 1));
    return hull(type, result, widened(type, peak, ELEMENTARY_STEPS));
}

// A device may compare subnormals as zeros, and yet give either as it was.
static Number with_ties_at_zero(Type type, const Number *operands, Number extreme) {
    int64_t least = least_normal_rank(type);
    if (MAX(operands[0].low, operands[1].low) > 0 || MIN(operands[0].high, operands[1].high) < -1)
        return extreme;
    Number tiny = {.low = MAX(MIN(operands[0].low, operands[1].low), -least),
                   .high = MIN(MAX(operands[0].high, operands[1].high), least - 1)};
    return hull(type, extreme, tiny);
}

static Number apply_to_bounds(Leeway leeway, Op op, Type result, Type type, const Number *given) {
    bool is_unary = op_table[op].form == FORM_UNARY || op_table[op].form == FORM_CONVERT;
    Number operands[] = {flushed(leeway, type, given[0]),
                         is_unary ? (Number){0} : flushed(leeway, type, given[1])};
    bool are_exact = is_exact(operands[0]) && is_exact(operands[1]);
    if (!are_exact && !type_in(type, FLOATS) && (op != OP_CAST || !type_in(result, FLOATS)))
        return UNKNOWN_NUMBER;
    int64_t xs[4], ys[4];
    uint32_t x_count = list_corners(type, operands[0], xs);
    uint32_t y_count = list_corners(type, operands[1], ys);
    Number all = {0};
    for (uint32_t i = 0; i < x_count * y_count; i++) {
        Number one =
            apply_at(leeway, op, result, type, (int64_t[]){xs[i / y_count], ys[i % y_count]});
        all = i ? hull(result, all, one) : one;
    }
    if (!are_exact && type_in(type, FLOATS))
        all = refine(op, type, operands, all);
    if ((op == OP_MIN || op == OP_MAX) && leeway.flushes && type_in(type, FLOATS) && !are_exact)
        all = with_ties_at_zero(type, operands, all);
    return op == OP_BITCAST ? all : flushed(leeway, result, all);
}

// A product that accumulates into `other` rounds it at every step.
static Number join_product(Op op, Type type, const Number *operands, Number plain) {
    Terms sum = NO_TERMS;
    for (int i = 0; i < 2; i++) {
        Terms terms = as_terms(type, operands[i]);
        if (op == OP_SUB && i == 1)
            terms = (Terms){-terms.high, -terms.low, terms.mass, terms.grain, 1};
        if (operands[i].terms) {
            terms.mass += operands[i].terms->mass;
            terms.grain = MIN(terms.grain, operands[i].terms->grain);
            terms.count += operands[i].terms->count;
        }
        add_terms(&sum, &terms);
    }
    return hull(type, plain, sum_of_terms(type, &sum));
}

// So its product with a random number might be subnormal.
static bool is_tiny(Type type, Number number) {
    double size =
        type_in(type, FLOATS) && !number.knowledge ? fabs(real_of_rank(type, number.low)) : 0;
    return size > 0 && size < 0x1p-40;
}

Number apply_op(Leeway leeway, Op op, Type result, Type type, const Number *operands) {
    if (op == OP_SELECT) {
        Number chosen = operands[operands[0].low ? 1 : 2];
        chosen.node = 0;
        return is_exact(operands[0]) ? chosen : hull(type, operands[1], operands[2]);
    }
    Form form = op_table[op].form;
    Number second = form == FORM_UNARY || form == FORM_CONVERT ? (Number){0} : operands[1];
    Knowledge knowledge = MAX(operands[0].knowledge, second.knowledge);
    if (knowledge) {
        bool is_alike = !type_in(type, FLOATS) || op == OP_CAST || op == OP_MUL;
        is_alike &= operands[0].low == operands[0].high && second.low == second.high;
        is_alike &= !(leeway.flushes && op == OP_MUL &&
                      (is_tiny(type, operands[0]) || is_tiny(type, second)));
        return (Number){.knowledge = is_alike ? knowledge : UNKNOWN};
    }
    Number number = apply_to_bounds(leeway, op, result, type, operands);
    const Terms *terms = operands[0].terms ? operands[0].terms : second.terms;
    if (terms && type_in(type, FLOATS & ~HALVES) && (op == OP_ADD || op == OP_SUB))
        return join_product(op, type, operands, number);
    number.terms = terms; // since folding may remove this op
    return number;
}

// ---- Sums

Terms as_terms(Type type, Number number) {
    if (number.knowledge)
        return (Terms){.mass = INFINITY, .count = 1};
    double low = real_of_rank(type, number.low), high = real_of_rank(type, number.high);
    Terms terms = {low, high, fmax(fabs(low), fabs(high)), NO_TERMS.grain, 1};
    if (is_exact(number) && !isfinite(low)) {
        terms.mass = 0;
    } else if (low != high) {
        terms.grain = 0;
    } else if (low != 0) {
        int exponent = 0;
        uint64_t digits = (uint64_t)ldexp(fabs(frexp(low, &exponent)), 53);
        terms.grain = ldexp(1, exponent - 53 + __builtin_ctzll(digits));
    }
    // It may be flushed, and a product would magnify that.
    if (terms.grain && terms.grain < least_normal(gradient_type(type)))
        terms = (Terms){low - least_normal(type), high + least_normal(type),
                        terms.mass + least_normal(type), 0, 1};
    return terms;
}

void add_terms(Terms *sum, const Terms *more) {
    *sum = (Terms){sum->low + more->low, sum->high + more->high, sum->mass + more->mass,
                   MIN(sum->grain, more->grain), sum->count + more->count};
}

void add_product(Terms *sum, const Terms *left, const Terms *right) {
    Terms product = {left->low * right->low, left->low * right->low, left->mass * right->mass,
                     left->grain && right->grain ? left->grain * right->grain : 0, 1};
    if (!left->grain || !right->grain) {
        long double corners[] = {left->low * right->high, left->high * right->low,
                                 left->high * right->high};
        for (size_t i = 0; i < COUNT_OF(corners); i++) {
            product.low = MIN(product.low, corners[i]);
            product.high = MAX(product.high, corners[i]);
        }
        if (!isfinite(product.mass + left->low + right->low))
            product.mass = INFINITY;
    }
    add_terms(sum, &product);
}

// Tensor cores truncate, and keep two bits fewer than a sum of f32 has.
Number sum_of_terms(Type type, const Terms *terms) {
    if (!(terms->mass < greatest_float(type) / 2))
        return UNKNOWN_NUMBER;
    double unit = 4 * unit_roundoff(type);
    bool rounds = terms->grain < least_normal(type) || terms->mass * unit > terms->grain;
    long double error = rounds ? terms->count * (terms->mass * unit + least_normal(type)) : 0;
    if (terms->count * unit > 1 && rounds)
        return UNKNOWN_NUMBER;
    return with_either_zero(
        hull(type, exact_number(type, bits_of_float(type, (double)(terms->low - error))),
             exact_number(type, bits_of_float(type, (double)(terms->high + error)))));
}
