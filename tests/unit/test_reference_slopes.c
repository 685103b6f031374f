// The fuzzer's reference takes a slope at the corners of its operands' intervals. Its bound must
// hold for the values between them too, where the slope may turn.

#include <math.h>

#include "reference/trace.h"
#include "support.h"

// Other slopes, the exponent's among them, come from the rounded result.
static const struct {
    Op op;
    double (*unary)(double), (*binary)(double, double);
} functions[] = {{OP_SIN, .unary = sin},      {OP_COS, .unary = cos},   {OP_ASIN, .unary = asin},
                 {OP_ACOS, .unary = acos},    {OP_TANH, .unary = tanh}, {OP_LOG, .unary = log},
                 {OP_ATAN2, .binary = atan2}, {OP_POW, .binary = pow}};

static double by_differences(uint32_t function, uint32_t position, double x, double y) {
    double step = 0x1p-20, sides[2];
    for (int side = 0; side < 2; side++) {
        double at[] = {x, y};
        at[position] += side ? step : -step;
        sides[side] = functions[function].unary ? functions[function].unary(at[0])
                                                : functions[function].binary(at[0], at[1]);
    }
    return (sides[1] - sides[0]) / (2 * step);
}

// From one to nine values of bf16, whose steps are the widest.
static Number interval_near(double middle, uint64_t *random) {
    Number number = exact_number(AJ_BF16, bits_of_float(AJ_BF16, middle));
    return widened(AJ_BF16, number, random_below(random, 2) ? random_below(random, 5) : 0);
}

ARENA_TEST(a_slope_is_bounded_throughout_its_operands_intervals) {
    uint64_t random = 1;
    uint32_t bounded = 0, rounds = 20000;
    for (uint32_t round = 0; round < rounds; round++) {
        uint32_t function = random_below(&random, COUNT_OF(functions));
        Op op = functions[function].op;
        uint32_t position = op == OP_ATAN2 ? random_below(&random, 2) : 0;
        double x = (1 + random_below(&random, 256)) / 64.0;
        // Where the slopes of atan2 and pow turn, and elsewhere.
        double places[] = {x, -x, -1 / log(x + 0x1p-8), random_below(&random, 256) / 64.0 - 2.01};
        Number operands[] = {interval_near(x, &random),
                             interval_near(places[random_below(&random, 4)], &random)};
        operands[position].node = 1;
        Number value = apply_op((Leeway){0}, op, AJ_BF16, AJ_BF16, operands);
        Trace trace = {arena, .last_node = 1};
        trace_op(&trace, op, AJ_BF16, AJ_BF16, operands, &value);
        Ball ball = trace.edges.items[0].slope;
        if (isinf(ball.radius))
            continue;
        bounded++;
        for (int64_t i = operands[0].low; i <= operands[0].high; i++)
            for (int64_t k = operands[1].low; k <= operands[1].high; k++) {
                double a = real_of_rank(AJ_BF16, i), b = real_of_rank(AJ_BF16, k);
                double slope = by_differences(function, position, a, b);
                if (!(fabs(slope - ball.middle) <= ball.radius + 1e-8))
                    fail_msg("slope %u of %s is %.9g at %g, %g, and not %.9g within %g", position,
                             op_table[op].name, slope, a, b, ball.middle, ball.radius);
            }
    }
    assert_true(bounded > rounds / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slope_is_bounded_throughout_its_operands_intervals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
