#include "trace.h"

#include <math.h>

#define UNKNOWN_BALL ((Ball){0, INFINITY})

static void add_edge(Trace *trace, Number *to, Edge edge) {
    edge.to = to->node = to->node ? to->node : ++trace->last_node;
    PUSH(trace->arena, &trace->edges, edge);
}

void trace_edge(Trace *trace, Number *to, Number from, Ball slope, Type type) {
    if (from.node)
        add_edge(trace, to, (Edge){from.node, 0, slope, gradient_type(type), AJ_NO_TYPE});
}

// Here a zero does not absorb an infinity, so even a constant may need an edge.
void trace_factor(Trace *trace, Number *to, Number from, const Terms *other, Type factor) {
    Ball slope = {(double)(other->low + other->high) / 2, (double)(other->high - other->low) / 2};
    if (!isfinite(slope.middle + slope.radius + (double)other->mass))
        slope = UNKNOWN_BALL;
    if (from.node || isinf(slope.radius))
        add_edge(trace, to, (Edge){from.node, 0, slope, gradient_type(factor), factor});
}

// ---- Slopes

// At operands x and y, where the op gave r. A device takes some slopes from r as it was rounded.
static double slope_at(Op op, uint32_t position, double x, double y, double r) {
    switch (op) {
    case OP_MUL:
        return position ? x : y;
    case OP_ABS:
        return (x > 0) - (x < 0);
    case OP_DIV:
        return position ? -r / y : 1 / y;
    case OP_SQRT:
        return 0.5 / r;
    case OP_SIN:
        return cos(x);
    case OP_COS:
        return -sin(x);
    case OP_TAN:
        return 1 + r * r;
    case OP_ASIN:
    case OP_ACOS:
        return (op == OP_ASIN ? 1 : -1) / sqrt((1 - x) * (1 + x));
    case OP_TANH:
        return 1 / (cosh(x) * cosh(x));
    case OP_EXP:
        return r;
    case OP_LOG:
        return 1 / x;
    case OP_ATAN2:
        return (position ? -x : y) / (x * x + y * y);
    case OP_POW:
        return position ? r * log(x) : y * pow(x, y - 1);
    default:
        return NAN;
    }
}

// Beyond these a slope's own arithmetic may overflow, or lose its digits.
static bool is_tame(Op op, double x, double y) {
    if (op == OP_MUL)
        return true;
    if (op == OP_ABS) // a device may take a subnormal for zero
        return x == 0 || fabs(x) >= 0x1p-126;
    double limit = op == OP_POW ? 0x1p6 : 0x1p50;
    bool is_small = fabs(x) < 1 / limit || fabs(y) < 1 / limit;
    bool divides = op == OP_POW || op == OP_ATAN2 || op == OP_LOG || op == OP_SQRT;
    return fabs(x) < limit && fabs(y) < (op == OP_POW ? 8 : limit) && fabs(y) > 1 / limit &&
           !(divides && is_small);
}

static Ball smooth_slope(Op op, Type type, uint32_t position, const Number *operands,
                         Number value) {
    bool is_binary = op_table[op].form == FORM_BINARY;
    Number x = operands[0],
           y = is_binary ? operands[1] : exact_number(type, bits_of_float(type, 1));
    if (op == OP_MUL) // whose slope does not depend on the operand itself
        x = y = value = operands[1 - position];
    if (x.knowledge || y.knowledge || value.knowledge)
        return UNKNOWN_BALL;
    double least = INFINITY, most = -INFINITY;
    int corners = is_exact(x) && is_exact(y) && is_exact(value) ? 1 : 8;
    for (int corner = 0; corner < corners; corner++) {
        double a = real_of_rank(type, corner & 1 ? x.high : x.low);
        double b = real_of_rank(type, corner & 2 ? y.high : y.low);
        double slope =
            slope_at(op, position, a, b, real_of_rank(type, corner & 4 ? value.high : value.low));
        if (!isfinite(slope) || !is_tame(op, a, b))
            return UNKNOWN_BALL;
        least = MIN(least, slope);
        most = MAX(most, slope);
    }
    Ball ball = {least / 2 + most / 2, most / 2 - least / 2};
    if (op == OP_MUL || op == OP_ABS)
        return ball;
    // Between the corners a slope may turn, but not far if they are close.
    double width = real_of_rank(type, x.high) - real_of_rank(type, x.low);
    double height = real_of_rank(type, y.high) - real_of_rank(type, y.low);
    bool is_wave = op == OP_SIN || op == OP_COS;
    double scale =
        is_wave ? 1 : MAX(fabs(real_of_rank(type, x.low)), op == OP_EXP || op == OP_TANH);
    double across = width ? width / scale : 0, up = height / fabs(real_of_rank(type, y.low));
    if (MAX(across, up) > 0.125)
        return UNKNOWN_BALL;
    double turn = 4 * (across * across + up * up);
    double rounding = 128 * unit_roundoff(gradient_type(type));
    ball.radius = 2 * ball.radius + (rounding + turn) * fabs(ball.middle) + (is_wave ? turn : 0);
    return ball;
}

// Whether `min` or `max` gives its first operand, which at a tie it does not.
static Number first_wins(Op op, Type type, const Number *operands) {
    Number ordered[] = {operands[op == OP_MAX], operands[op != OP_MAX]};
    Leeway leeway = {.flushes = true};
    Number tests[] = {apply_op(leeway, OP_LT, AJ_U1, type, ordered),
                      {.low = isnan(real_of_rank(type, operands[1].low))}};
    tests[1].high = tests[1].low;
    return operands[1].knowledge ? UNKNOWN_NUMBER : apply_op(leeway, OP_OR, AJ_U1, AJ_U1, tests);
}

static void trace_choice(Trace *trace, Type type, Number takes_first, const Number *arms,
                         Number *value) {
    if (is_exact(takes_first)) {
        value->node = arms[!takes_first.low].node;
        return;
    }
    trace_edge(trace, value, arms[0], DOUBTFUL_SLOPE, type);
    trace_edge(trace, value, arms[1], DOUBTFUL_SLOPE, type);
}

void trace_op(Trace *trace, Op op, Type result, Type type, const Number *operands, Number *value) {
    if (!type_in(result, FLOATS) || !type_in(type, FLOATS) || op == OP_FLOOR || op == OP_CEIL ||
        op == OP_DETACH || op == OP_BITCAST)
        return;
    if (op == OP_SELECT) {
        trace_choice(trace, type, operands[0], operands + 1, value);
    } else if (op == OP_MIN || op == OP_MAX) {
        trace_choice(trace, type, first_wins(op, type, operands), operands, value);
    } else if (op == OP_CAST) {
        trace_edge(trace, value, operands[0], UNIT_SLOPE, result == AJ_F64 ? type : result);
    } else {
        for (uint32_t i = 0; i < (op_table[op].form == FORM_BINARY ? 2 : 1); i++) {
            Ball slope = {op == OP_NEG || (op == OP_SUB && i) ? -1 : 1, 0};
            if (operands[i].node && op != OP_NEG && op != OP_ADD && op != OP_SUB)
                slope = smooth_slope(op, type, i, operands, *value);
            trace_edge(trace, value, operands[i], slope, type);
        }
    }
}

// ---- Sweeps

// The compiler merges equal values, and so moves sums upstream or down. Wherever a sum is taken, it
// has at most `count` terms and rounds no worse than `unit`.
static Ball settled(const Derivative *derivative) {
    Ball ball = derivative->sum;
    ball.radius += 2 * (derivative->count + 2) * derivative->unit * derivative->mass;
    return ball.radius < INFINITY ? ball : UNKNOWN_BALL;
}

static void add_term(Derivative *derivative, Ball term, double unit) {
    derivative->sum.middle += term.middle;
    derivative->sum.radius += term.radius;
    derivative->mass += fabs(term.middle) + term.radius;
    derivative->unit = MAX(derivative->unit, unit);
    derivative->count++;
}

// As it may be once it is rounded to `type`, in which it may underflow or overflow.
static Ball confined(Ball ball, Type type, double unit) {
    ball.radius += unit * fabs(ball.middle) + least_normal(type);
    return fabs(ball.middle) + ball.radius < greatest_float(type) / 1024 ? ball : UNKNOWN_BALL;
}

void seed_derivative(Derivative *derivatives, uint32_t node, double seed, Type type) {
    if (node && seed != 0)
        add_term(&derivatives[node], (Ball){seed, 0}, unit_roundoff(type));
}

void sweep_trace(const Trace *trace, Derivative *derivatives, Modes mode) {
    bool is_forward = mode == FORWARD_MODE;
    for (uint32_t i = 0; i < trace->edges.count; i++) {
        const Edge *edge = &trace->edges.items[is_forward ? i : trace->edges.count - 1 - i];
        const Derivative *source = &derivatives[is_forward ? edge->from : edge->to];
        uint32_t target = is_forward ? edge->to : edge->from;
        if (!target || (!source->count && !(edge->factor && isinf(edge->slope.radius))))
            continue;
        Ball seed = confined(settled(source), edge->type, 0);
        if (type_in(edge->factor, HALVES))
            seed = confined(seed, edge->factor, 2 * unit_roundoff(edge->factor));
        Ball slope = confined(edge->slope, edge->type, 0);
        Ball term = {seed.middle * slope.middle, (fabs(seed.middle) + seed.radius) * slope.radius +
                                                     seed.radius * fabs(slope.middle)};
        add_term(&derivatives[target], confined(term, edge->type, 0),
                 MAX(source->unit, unit_roundoff(edge->type)));
    }
}

Ball derivative_at(const Derivative *derivatives, uint32_t node) {
    return node ? settled(&derivatives[node]) : (Ball){0, 0};
}
