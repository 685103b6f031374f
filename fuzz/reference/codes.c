// The conversions of docs/formatted-arrays.md. Both are monotonic, so an interval's ends suffice.

#include "machine.h"

#include <math.h>

// The code that stands for one in a normalised format.
static double code_of_one(TexelFormat format, uint32_t channel) {
    int sign = format_table[format].encoding == ENCODING_SNORM;
    return ldexp(1, (int)channel_width(format, channel) - sign) - 1;
}

static int64_t decode_rank(TexelFormat format, uint32_t channel, int64_t code) {
    double value = format_is_integer(format)
                       ? (double)code
                       : fmax((double)code / code_of_one(format, channel), -1);
    return rank_of_bits(AJ_F32, bits_of_float(AJ_F32, value));
}

Number decode_number(Machine *machine, TexelFormat format, uint32_t channel, Number code) {
    if (format_table[format].encoding == ENCODING_FLOAT)
        return convert_number(machine, AJ_F32, AJ_F16, code);
    code.low = decode_rank(format, channel, code.low);
    code.high = decode_rank(format, channel, code.high);
    return code;
}

static int64_t encode_rank(TexelFormat format, uint32_t channel, int64_t rank) {
    double value = real_of_rank(AJ_F32, rank);
    value = isnan(value) ? 0 : fmin(fmax(value, channel_lowest(format)), channel_highest(format));
    return (int64_t)(format_is_integer(format) ? value
                                               : round(value * code_of_one(format, channel)));
}

Number encode_number(Machine *machine, TexelFormat format, uint32_t channel, Number value) {
    if (format_table[format].encoding == ENCODING_FLOAT)
        return convert_number(machine, AJ_F16, AJ_F32, value);
    Number code = {encode_rank(format, channel, value.low),
                   encode_rank(format, channel, value.high), .knowledge = value.knowledge};
    if (format_is_integer(format))
        return code;
    // A device that flushes may compare a subnormal with zero either way.
    Number around =
        machine->leeway.flushes && value.low < 0 ? widened(AJ_F32, value, 1 << 23) : value;
    double low = real_of_rank(AJ_F32, value.low), high = real_of_rank(AJ_F32, value.high);
    double lowest = channel_lowest(format);
    bool is_inside = low >= lowest && high <= 1;
    bool is_clamped = isnan(low) || low > 1 || (high < lowest && (lowest < 0 || around.high < -1));
    if (value.knowledge || !is_clamped)
        trace_edge(&machine->trace, &code, value,
                   is_inside && !value.knowledge ? UNIT_SLOPE : DOUBTFUL_SLOPE, AJ_F32);
    return code;
}
