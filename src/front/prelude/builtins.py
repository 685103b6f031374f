"""Functions that are `aj.NAME`, and the scalar operators that take more than one op.

The front end calls the private functions that no other function here calls, by name. An operator's
scalars may stand for the elements of a tile, so it branches only on what holds `__anywhere` in it.
"""

import adjoin as aj

_INFINITY = 1e308 * 10
_TURN = 6.283185307179586

_PRECISION = {aj.f16: 11, aj.bf16: 8, aj.f32: 24, aj.f64: 53}  # significant bits
_BIAS = {aj.f32: 127, aj.f64: 1023}
_SIGNED = {aj.f32: aj.i32, aj.f64: aj.i64}


@aj.func
def _widen(x):
    """x as f32 or f64, the types whose bits the code here knows."""
    if aj.static(__is_float(x.dtype)):
        return aj.cast(x, aj.f64 if aj.static(x.dtype == aj.f64) else aj.f32)
    else:
        return aj.cast(x, float)


@aj.func
def rsqrt(x):
    if aj.static(isinstance(x, (int, float))):  # a literal is rounded only where it is used
        return 1.0 / aj.sqrt(x)
    reciprocal = 1.0 / aj.sqrt(_widen(x))
    return aj.cast(reciprocal, x.dtype) if aj.static(__is_float(x.dtype)) else reciprocal


@aj.func
def frexp(x):
    """(m, e) with x = m 2^e and 0.5 <= |m| < 1. Zeros, infinities and NaN give (x, 0)."""
    aj.static_assert(__is_float(x.dtype), "frexp needs a float")
    wide = _widen(x)
    T = aj.static(wide.dtype)
    fraction = aj.static(_PRECISION[T] - 1)
    subnormal = abs(wide) < 2.0 ** (1 - _BIAS[T])
    normal = aj.select(subnormal, wide * 2.0**fraction, wide)
    field = aj.bit_cast(abs(normal), _SIGNED[T]) >> fraction
    # 2^-e may be out of range, so it is applied as two factors.
    shift = 3 * _BIAS[T] - 1 - field
    first = aj.bit_cast((shift >> 1) << fraction, T)
    second = aj.bit_cast((shift - (shift >> 1)) << fraction, T)
    exponent = aj.cast(field, aj.i32) - (_BIAS[T] - 1) - aj.select(subnormal, fraction, 0)
    ordinary = (abs(wide) > 0.0) & (abs(wide) < _INFINITY)
    mantissa = aj.select(ordinary, normal * first * second, wide)
    return aj.cast(mantissa, x.dtype), aj.select(ordinary, exponent, 0)


@aj.func
def random(dtype=float):
    """Uniform on [0, 1), or over the whole of an integer type."""
    zero = dtype(0)
    aj.static_assert(__rank(zero) == 0, "random needs a scalar type")
    T = aj.static(zero.dtype)
    width = aj.static(64 if __width(T) == 64 else 32)
    bits = __random_bits(aj.u64 if aj.static(width == 64) else aj.u32)
    if aj.static(__is_float(T)):
        # Only as many bits as the type holds, since more could round up to 1.
        Wide = aj.static(aj.f64 if width == 64 else aj.f32)
        whole = aj.cast(bits >> (width - _PRECISION[T]), _SIGNED[Wide])
        return T(Wide(whole) * 0.5 ** _PRECISION[T])
    else:
        return T(bits >> (width - __width(T)))


@aj.func
def randn(dt=None):
    """Normal, with mean 0 and variance 1, by the Box-Muller transform."""
    zero = float(0) if aj.static(dt is None) else dt(0)
    aj.static_assert(__rank(zero) == 0 and __is_float(zero.dtype), "randn needs a float type")
    Wide = aj.static(aj.f64 if zero.dtype == aj.f64 else aj.f32)
    radius = aj.sqrt(-2.0 * aj.log(1.0 - random(Wide)))
    return zero.dtype(radius * aj.cos(_TURN * random(Wide)))


@aj.func
def _round(x):
    # Adding 0.5 first would round the float just below 0.5 up.
    whole = aj.floor(abs(x))
    whole = aj.select(abs(x) - whole >= 0.5, whole + 1, whole)
    return aj.select(x > 0, whole, aj.select(x < 0, -whole, 0 * aj.detach(x)))


@aj.func
def _round_to_even(x):
    """Python's round."""
    nearest = aj.round(x)
    return int(aj.select(abs(nearest - x) == 0.5, 2 * aj.round(0.5 * x), nearest))


@aj.func
def _short_remainder(a, b):
    """The exact remainder of a >= 0 by b > 0, if the quotient has under half the type's bits."""
    T = aj.static(a.dtype)
    # Such a quotient times either half of b is exact.
    high = aj.bit_cast(aj.bit_cast(b, _SIGNED[T]) & -(1 << (_PRECISION[T] // 2)), T)
    quotient = aj.floor(a / b)
    rest = (a - quotient * high) - quotient * (b - high)
    # The division may have rounded across an integer.
    return aj.select(rest < 0.0, rest + b, aj.select(rest >= b, rest - b, rest))


@aj.func
def _long_remainder(a, b, radix: aj.template()):
    """The same for any quotient, by long division."""
    rest = aj.detach(a)
    step = aj.detach(b)
    while __anywhere(step * radix <= rest):
        step = aj.select(step * radix <= rest, step * radix, step)
    while __anywhere(step >= b):
        rest = aj.select(step >= b, _short_remainder(rest, step), rest)
        step = step * (1 / radix)
    # The derivative is added as a zero, so that reverse mode has no loop to record.
    quotient = min(aj.detach((a - rest) / b), 2.0 ** _BIAS[a.dtype])
    return rest + (a - aj.detach(a)) - quotient * (b - aj.detach(b))


@aj.func
def _float_raw_mod(a, b):
    """C's fmod: exact, with the sign of a."""
    x = _widen(a)
    T = aj.static(x.dtype)
    radix = aj.static(2.0 ** (_PRECISION[T] // 2 - 1))
    negative = aj.bit_cast(x, _SIGNED[T]) < 0
    size = aj.select(negative, -x, x)  # abs has no slope at zero
    divisor = abs(_widen(b))
    finite = divisor != _INFINITY
    divisor = aj.select(finite, divisor, T(1.0))
    rest = _short_remainder(size, divisor)
    is_long = (size >= divisor * radix) & (size < _INFINITY) & (divisor * radix > 0.0)
    if __anywhere(is_long):
        dividend, step = aj.select(is_long, size, T(1.0)), aj.select(is_long, divisor, T(1.0))
        rest = aj.select(is_long, _long_remainder(dividend, step, radix), rest)
    rest = aj.select(finite | (size == _INFINITY), rest, size)
    return a.dtype(aj.select(negative, -rest, rest))


@aj.func
def _signs_differ(rest, b):
    return aj.select(b < 0.0, rest > 0.0, rest < 0.0)


@aj.func
def _float_mod(a, b):
    """Python's %: the sign is that of b, for a zero too."""
    rest = _float_raw_mod(a, b)
    # Adding 0 turns -0 into +0, and keeps the derivative.
    rest = rest + aj.select(_signs_differ(rest, b), b, b.dtype(0.0))
    return aj.select(b < 0.0, -(0 - rest), rest)


@aj.func
def _float_floordiv(a, b):
    """Python's //, which goes with _float_mod: 1.0 // 0.1 is 9, though 1.0 / 0.1 rounds to 10."""
    x = _widen(aj.detach(a))
    y = _widen(aj.detach(b))
    rest = _float_raw_mod(x, y)
    quotient = (x - rest) / y - x.dtype(_signs_differ(rest, y))
    whole = aj.floor(quotient)
    whole = aj.select(quotient - whole > 0.5, whole + 1.0, whole)
    # The plain quotient has the sign for a zero, and the value where there is no remainder.
    return a.dtype(aj.select(abs(whole) > 0.0, whole, aj.select(whole == 0.0, x / y * 0.0, x / y)))


@aj.func
def _integer_power(base, exponent):
    """By repeated squaring."""
    is_float = aj.static(__is_float(base.dtype))
    count = exponent + 0  # at least 32 bits
    if aj.static(not is_float and not __is_spread()):  # past an edge, a tile holds anything
        assert count >= 0, "an integer cannot be raised to a negative power"
    square = _widen(base) if aj.static(is_float) else base
    product = square.dtype(1)
    remaining = abs(count)
    while __anywhere(remaining != 0):
        product = aj.select((remaining & 1) != 0, product * square, product)
        remaining = aj.bit_shr(remaining, 1)
        square = square * square
    if aj.static(is_float):
        # The arm not taken must not divide by zero: its derivative would be NaN.
        reciprocal = 1.0 / aj.select(count < 0, product, product.dtype(1.0))
        return base.dtype(aj.select(count < 0, reciprocal, product))
    else:
        return aj.select((count < 0) & (abs(base + 0) != 1), base.dtype(0), product)


@aj.func
def _fill(x: aj.template(), value):
    for index in aj.grouped(x):
        x[index] = value
