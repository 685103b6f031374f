#!/usr/bin/env python3
"""Derives the constants at the top of src/front/prelude/elementary.py, and prints them.

Each polynomial is a weighted minimax fit by Remez's exchange. Its coefficients are rounded one at
a time, lowest first, and the rest are fitted again, so that they make up for the rounding.
Needs mpmath, and takes about half a minute.
"""

import argparse
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby

import mpmath as mp  # type: ignore
from mpmath import mpf

Curve = Callable[[mpf], mpf]


@dataclass(frozen=True)
class Format:
    name: str
    width: int
    precision: int  # significant bits
    exponent_bits: int
    # Of the parts of pi/2. The first three times any count up to _NEAR must be exact, and the
    # second must end no lower than the last bit of a number just below 1.
    turn_bits: tuple[int, ...]
    far_digits: int  # _FAR_DIGITS


FORMATS = (
    Format("f32", 32, 24, 8, (11, 11, 11, 24), 10),
    Format("f64", 64, 53, 11, (29, 24, 29, 53), 22),
)


@dataclass(frozen=True)
class Fit:
    """function(x) = leading(x) + factor(x) * P(x ** power), for x from low to high."""

    name: str
    formula: str
    function: Curve
    leading: Curve
    factor: Curve
    power: int
    low: mpf
    high: mpf
    terms: tuple[int, int]  # for each format


def fits() -> list[Fit]:
    # A rounded product may pick the neighbouring multiple, so reduced arguments overshoot a little.
    eighth_turn = mp.pi / 4 + 0.002
    half_ln2 = mp.ln2 / 2 + 0.0002
    root2 = mp.sqrt(2)
    ratio = (root2 - 1) / (root2 + 1) + 0.0001
    zero = mpf(0)

    def odd(name: str, function: Curve, high: mpf, terms: tuple[int, int]) -> Fit:
        formula = f"{name.lower()}(x) = x + x^3 P(x^2)"
        return Fit(name, formula, function, lambda x: x, lambda x: x**3, 2, zero, high, terms)

    # fmt: off
    return [
        odd("SIN", mp.sin, eighth_turn, (3, 6)),
        Fit("COS", "cos(x) = 1 + x^2 P(x^2)", mp.cos, lambda x: 1, lambda x: x**2,
            2, zero, eighth_turn, (4, 7)),
        odd("TAN", mp.tan, eighth_turn, (6, 14)),
        odd("ASIN", mp.asin, mpf(0.5), (5, 12)),
        odd("ATAN", mp.atan, mpf(1), (8, 20)),
        Fit("EXPM1", "exp(x) - 1 = x + x^2 P(x)", mp.expm1, lambda x: x, lambda x: x**2,
            1, -half_ln2, half_ln2, (5, 10)),
        Fit("LOG1P", "log(1 + x) = x + x^2 P(x)", mp.log1p, lambda x: x, lambda x: x**2,
            1, 1 / root2 - 1, root2 - 1, (8, 20)),
        Fit("ATANH", "3 atanh(x) = 3 x + x^3 + x^5 P(x^2)", lambda x: 3 * mp.atanh(x),
            lambda x: 3 * x + x**3, lambda x: x**5, 2, zero, ratio, (3, 7)),
    ]
    # fmt: on


def rounded(value: mpf, bits: int) -> mpf:
    with mp.workprec(bits):
        return +value


@dataclass(frozen=True)
class Sample:
    """The relative error at one point is the sum of coefficient * basis, less the target."""

    basis: list[mpf]
    target: mpf

    def error(self, coefficients: list[mpf]) -> mpf:
        return mp.fdot(self.basis, coefficients) - self.target

    def after(self, fixed: list[mpf]) -> "Sample":
        """The problem for the other coefficients, signed so that its best error alternates."""
        sign = mp.sign(self.basis[len(fixed)])
        return Sample([sign * b for b in self.basis[len(fixed) :]], -sign * self.error(fixed))


def sample(fit: Fit, terms: int) -> list[Sample]:
    count = 20 * terms
    samples = []
    for i in range(count + 1):
        along = (1 - mp.cospi(mpf(i) / count)) / 2
        variable = fit.low**fit.power + along * (fit.high**fit.power - fit.low**fit.power)
        x = mp.sqrt(variable) if fit.power == 2 else variable
        if abs(x) > 1e-9:
            value = fit.function(x)
            basis = [fit.factor(x) * variable**k / value for k in range(terms)]
            samples.append(Sample(basis, 1 - fit.leading(x) / value))
    return samples


def peaks(errors: list[mpf], count: int) -> list[int]:
    """The places of the `count` largest errors that alternate in sign."""
    places = list(range(len(errors)))
    while True:
        runs = groupby(places, lambda i: errors[i] < 0)
        places = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
        if len(places) <= count:
            return places
        # Dropping an inner peak merges its neighbours, which loses two.
        spare = places if len(places) > count + 1 else [places[0], places[-1]]
        places.remove(min(spare, key=lambda i: abs(errors[i])))


def remez(samples: list[Sample]) -> list[mpf]:
    """The coefficients whose largest error is least."""
    count = len(samples[0].basis) + 1
    places = [(len(samples) - 1) * (i + 1) // count for i in range(count)]
    while True:
        rows = [[*samples[place].basis, (-1) ** i] for i, place in enumerate(places)]
        *coefficients, level = mp.lu_solve(rows, [samples[place].target for place in places])
        errors = [s.error(coefficients) for s in samples]
        if max(map(abs, errors)) <= 1.001 * abs(level):
            return list(coefficients)
        places = peaks(errors, count)


def polynomial(fit: Fit, terms: int, bits: int) -> tuple[list[mpf], mpf]:
    """Coefficients of `bits` bits, lowest first, and their largest relative error."""
    samples = sample(fit, terms)
    fixed: list[mpf] = []
    while len(fixed) < terms:
        fixed.append(rounded(remez([s.after(fixed) for s in samples])[0], bits))
    return fixed, max(abs(s.error(fixed)) for s in samples)


def parts(value: mpf, widths: Iterable[int]) -> list[mpf]:
    """Numbers of these many bits whose sum is nearest to the value."""
    result: list[mpf] = []
    for bits in widths:
        result.append(rounded(value - sum(result), bits))
    return result


def log_parts(value: mpf, form: Format) -> list[mpf]:
    return parts(value, (form.precision - form.exponent_bits - 1, form.precision))


def two_over_pi_words(form: Format) -> list[str]:
    """Words that overlap by 7 bits, so that any 8 bits in a row lie within one of them.

    The first word starts `stride` bits before the binary point.
    """
    stride = form.width - 8
    last_bit = 2 ** (form.exponent_bits - 1) - form.precision + 8 * form.far_digits
    with mp.workprec(last_bit + 4 * form.width):
        words = [
            int(mp.ldexp(2 / mp.pi, stride * k + 7)) % 2 ** (form.width - 1)
            for k in range((last_bit - 8) // stride + 2)
        ]
    return [f"0x{word:0{form.width // 4}X}" for word in words]


def literals(values: list[mpf], form: Format) -> list[str]:
    return [f"{float(v):.9g}" if form.width == 32 else repr(float(v)) for v in values]


def print_table(name: str, comment: str, rows: list[list[str]]) -> None:
    print(f"# {comment}\n_{name} = {{")
    for form, row in zip(FORMATS, rows, strict=True):
        start = f"    aj.{form.name}: ("
        text = ", ".join(row) + "),"
        print(textwrap.fill(text, 100, initial_indent=start, subsequent_indent=" " * len(start)))
    print("}")


def main() -> None:
    mp.mp.prec = 320
    names = [fit.name for fit in fits()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="these polynomials")
    wanted = parser.parse_args().only
    for fit in (each for each in fits() if each.name in wanted):
        rows, errors = [], []
        for form, terms in zip(FORMATS, fit.terms, strict=True):
            coefficients, error = polynomial(fit, terms, form.precision)
            rows.append(literals(coefficients, form))
            errors.append(f"2^{float(mp.log(error, 2)):.1f}")
        print_table(fit.name, f"{fit.formula}, to relative errors of {' and '.join(errors)}.", rows)
    sums: list[tuple[str, str, Callable[[Format], list[mpf]]]] = [
        ("QUARTER_TURN", "pi / 2", lambda form: parts(mp.pi / 2, form.turn_bits)),
        ("LN2", "log(2)", lambda form: log_parts(+mp.ln2, form)),
        ("THREE_HALVES_LN2", "1.5 log(2)", lambda form: log_parts(1.5 * mp.ln2, form)),
    ]
    for name, value, split in sums:
        comment = f"{value} as a sum. All parts but the last are short, so multiples are exact."
        print_table(name, comment, [literals(split(form), form) for form in FORMATS])
    comment = "The bits of 2 / pi, in words that overlap so that any 8 in a row lie within one."
    print_table("TWO_OVER_PI", comment, [two_over_pi_words(form) for form in FORMATS])


if __name__ == "__main__":
    main()
