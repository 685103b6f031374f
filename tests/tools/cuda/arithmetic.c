// The value of each instruction that computes, after chapter 9 of the PTX ISA.

#include <math.h>
#include <string.h>

#include "machine.h"

static uint64_t low_bits(unsigned count) {
    return count < 64 ? ((uint64_t)1 << count) - 1 : UINT64_MAX;
}

uint64_t extend(DataType type, uint64_t bits) {
    uint64_t sign = type.kind == 's' ? (uint64_t)1 << (type.width - 1) : 0;
    return ((bits & low_bits(type.width)) ^ sign) - sign;
}

static double to_real(DataType type, uint64_t bits) {
    uint32_t word = (uint32_t)bits;
    float single = 0;
    double real = 0;
    memcpy(&single, &word, sizeof(single));
    memcpy(&real, &bits, sizeof(real));
    return type.width == 32 ? single : real;
}

// The hardware gives one NaN in single precision, whatever went in.
static uint64_t from_single(float single) {
    uint32_t word = INT32_MAX;
    if (!isnan(single))
        memcpy(&word, &single, sizeof(word));
    return word;
}

static uint64_t from_real(DataType type, double real) {
    uint64_t bits = 0;
    memcpy(&bits, &real, sizeof(bits));
    return type.width == 32 ? from_single((float)real) : bits;
}

static double extreme(bool is_least, double x, double y) {
    if (x == y)
        return (signbit(x) != 0) == is_least ? x : y;
    return is_least ? fmin(x, y) : fmax(x, y);
}

static double flushed(double x) {
    return fpclassify((float)x) == FP_SUBNORMAL ? copysign(0, x) : x;
}

// Rounding to double first does no harm, but for the fused multiply-add.
static uint64_t on_floats(const Statement *statement, Opcode opcode, const uint64_t *inputs) {
    DataType type = statement->type;
    double x = to_real(type, inputs[0]);
    double y = to_real(type, inputs[1]);
    double z = to_real(type, inputs[2]);
    switch (opcode) {
    case NEG:
        return from_real(type, -x);
    case ABS:
        return from_real(type, fabs(x));
    case SQRT:
        return from_real(type, sqrt(x));
    case RCP: // which may be any close value
        return from_real(type, flushed(1 / flushed(x)));
    case RSQRT: // likewise
        return from_real(type, 1 / sqrt(flushed(x)));
    case ADD:
        if (statement->space == GLOBAL && type.width == 32) // an atomic
            return from_real(type, flushed(flushed(x) + flushed(y)));
        return from_real(type, x + y);
    case SUB:
        return from_real(type, x - y);
    case MUL:
        return from_real(type, x * y);
    case DIV:
        return from_real(type, x / y);
    case MAD:
        return type.width == 32 ? from_single(fmaf((float)x, (float)y, (float)z))
                                : from_real(type, fma(x, y, z));
    case MIN:
    case MAX:
        return from_real(type, extreme(opcode == MIN, x, y));
    case EQ:
        return x == y;
    case NE: // the unordered one
        return x != y;
    case LT:
        return x < y;
    case LE:
        return x <= y;
    default:
        complain("line %u has no meaning on floats", statement->line);
    }
}

static uint64_t convert(const Statement *statement, uint64_t bits) {
    DataType to = statement->type;
    DataType from = statement->source;
    if (from.kind != 'f') {
        bits = extend(from, bits);
        if (to.kind != 'f')
            return bits;
        if (to.width == 32)
            return from_single(from.kind == 's' ? (float)(int64_t)bits : (float)bits);
        return from_real(to, from.kind == 's' ? (double)(int64_t)bits : (double)bits);
    }
    double x = to_real(from, bits);
    x = statement->opcode == CVT_FLOOR ? floor(x) : statement->opcode == CVT_CEIL ? ceil(x) : x;
    if (to.kind == 'f')
        return from_real(to, x);
    unsigned magnitude = to.width - (to.kind == 's');
    double beyond = ldexp(1, (int)magnitude);
    if (isnan(x))
        return to.width == 64 || from.width == 64 ? (uint64_t)1 << (to.width - 1) : 0;
    if (x >= beyond)
        return low_bits(magnitude);
    return x < 0 ? (uint64_t)(int64_t)fmax(x, to.kind == 's' ? -beyond : 0) : (uint64_t)x;
}

float widen(DataType type, uint32_t bits) {
    if (type.kind == 's')
        return (float)(int64_t)extend(type, bits);
    if (type.kind == 'B')
        return (float)to_real((DataType){'f', 32}, bits << 16);
    int exponent = (int)(bits >> 10 & 31);
    float fraction = (float)(bits & 1023);
    float size = exponent == 31 ? (fraction != 0 ? NAN : INFINITY)
                 : exponent     ? ldexpf(1024 + fraction, exponent - 25)
                                : ldexpf(fraction, -24);
    return bits & 0x8000 ? -size : size;
}

static uint64_t narrow(DataType type, uint64_t bits) {
    double x = to_real((DataType){'f', 32}, bits);
    int digits = type.kind == 'B' ? 7 : 10;
    int bias = type.kind == 'B' ? 127 : 15;
    if (isnan(x))
        return 0x7fff;
    int exponent = (int)fmin(fmax(logb(x), 1 - bias), bias + 1);
    double code = ldexp(exponent + bias - 1, digits) + rint(ldexp(fabs(x), digits - exponent));
    return (uint64_t)fmin(code, ldexp(2 * bias + 1, digits)) | (signbit(x) ? 0x8000 : 0);
}

static uint64_t divide(Opcode opcode, DataType type, uint64_t a, uint64_t b, const char **fault) {
    bool is_signed = type.kind == 's';
    if (!b || (is_signed && b == UINT64_MAX && a == ~low_bits(type.width - 1U))) {
        *fault = "a division has no defined result";
        return 0;
    }
    uint64_t quotient = is_signed ? (uint64_t)((int64_t)a / (int64_t)b) : a / b;
    return opcode == DIV ? quotient : a - quotient * b;
}

static uint64_t on_bits(Opcode opcode, DataType type, const uint64_t *inputs) {
    uint32_t word = (uint32_t)inputs[0];
    uint64_t result = 0;
    if (opcode == BFE)
        return extend((DataType){type.kind, (uint8_t)inputs[2]}, word >> inputs[1]);
    if (opcode == CLZ)
        return word ? (uint64_t)__builtin_clz(word) : 32;
    if (opcode == BFI) {
        uint64_t field = low_bits((unsigned)inputs[3]) << inputs[2];
        return (inputs[1] & ~field) | (inputs[0] << inputs[2] & field);
    }
    for (int byte = 0; opcode == PRMT && byte < 4; byte++) {
        uint64_t selector = inputs[2] >> 4 * byte;
        uint8_t chosen = (uint8_t)((inputs[1] << 32 | word) >> 8 * (selector & 7));
        result |= (uint64_t)(selector & 8 ? (chosen >> 7) * 255 : chosen) << 8 * byte;
    }
    for (int bit = 0; opcode == BREV && bit < 32; bit++)
        result = result << 1 | (word >> bit & 1);
    return result;
}

static uint64_t on_integers(DataType type, Opcode opcode, const uint64_t *inputs,
                            const char **fault) {
    uint64_t a = extend(type, inputs[0]);
    uint64_t b = extend(type, inputs[1]);
    bool is_less = type.kind == 's' ? (int64_t)a < (int64_t)b : a < b;
    uint64_t fill = type.kind == 's' && (int64_t)a < 0 ? UINT64_MAX : 0;
    uint32_t count = (uint32_t)inputs[1];
    switch (opcode) {
    case NEG:
        return 0 - a;
    case ABS:
        return (a ^ fill) - fill;
    case NOT:
        return ~a;
    case ADD:
        return a + b;
    case SUB:
        return a - b;
    case MUL:
        return a * b;
    case DIV:
    case REM:
        return divide(opcode, type, a, b, fault);
    case MIN:
    case MAX:
        return is_less == (opcode == MIN) ? a : b;
    case AND:
        return a & b;
    case OR:
        return a | b;
    case XOR:
        return a ^ b;
    case SHL:
        return count < type.width ? a << count : 0;
    case SHR:
        return count < type.width ? ((a ^ fill) >> count) ^ fill : fill;
    case MAD:
        return a * b + inputs[2];
    case MAD_HIGH:
        return (a * b >> 32) + inputs[2];
    case EQ:
    case NE:
        return (a == b) == (opcode == EQ);
    case LT:
    case LE:
        return is_less || (opcode == LE && a == b);
    case EXCH:
        return b;
    case CAS:
        return a == b ? inputs[2] : a;
    default:
        return on_bits(opcode, type, inputs);
    }
}

uint64_t compute(const Statement *statement, Opcode opcode, const uint64_t *inputs,
                 const char **fault) {
    if (opcode == MOV || opcode == SELP)
        return opcode == MOV || inputs[2] ? inputs[0] : inputs[1];
    if (opcode == CVT_PAIR)
        return narrow(statement->type, inputs[0]) << 16 | narrow(statement->type, inputs[1]);
    if (opcode >= CVT && opcode <= CVT_CEIL)
        return convert(statement, inputs[0]);
    return statement->type.kind == 'f' ? on_floats(statement, opcode, inputs)
                                       : on_integers(statement->type, opcode, inputs, fault);
}
