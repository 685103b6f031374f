"""What runs at compile time, against CPython; and source as editors save it."""

import contextlib
import io
import itertools
import math
import random

import pytest

from harness import Kernel, fails, zeros
from language import check_values, kernel, printed

EXPRESSIONS = r"""
7 // -2, -7 % 3, 7.5 // -2, -7.5 % 2, 2 ** -1, -2 ** 2, 2 ** 3 ** 2, 1 / 3, -0.0 % 5, 1.0 // 0.1
(1 << 64) - 1, 2**100 // 3**20, ~5 ^ 3 | 8 & 12, -9 >> 1, True + True, True & False, +True
0x_fF, 0o17, 0b101, 1_000, 00, 1., .5, 1e3, 1_0.2_5e-1, 1E+22, 1e-7, 123456789.125, 1e16, 1e999
1 < 2 < 2, 1 == 1.0, 2**53 + 1 > 2.0**53, (1, 2) < (1, 2, 0), 'a' < 'b', [1] == (1,), None == 0
0 or [], 1 and 'x', not (), 3 if '' else 4, None is None, 1 is not None, 2 not in (1, 3)
'b' in 'abc'
[1, 2] + [3], (0,) * 3, 2 * 'ab', [1] * -1, 'a' 'b' + "c", 'é\x41\101\n', r'\n', '''a'b'''
[1, 2, 3, 4][::-2], (1, 2, 3)[-1], 'héllo'[1:3], [1, 2, 3][5:], range(9, 0, -2)[1]
[*range(3), *'ab']
{'a': 1, 2: [3], (1, 2): None}, {1: 'a', 1.0: 'b', True: 'c'}, {**{'a': 1}, 'b': 2}
dict([(1, 2)], c=3)
[(i, j) for i in range(3) if i for j in range(i)], {k: v for k, v in zip('ab', (1, 2, 3))}
sum(i * i for i in range(5)), sum([[1], [2]], []), sum(()), min(3, 1.0, 1), max([1, -5], key=abs)
any([0, '']), all(()), len('é'), len(range(1, 10, 4)), list(enumerate('ab', 1))
tuple(reversed(range(3)))
sorted([3, 1, 2], reverse=True), sorted(['bb', 'a', 'cc'], key=len), list(map(pow, [2, 3], [2, 2]))
list(filter(None, [0, 1])), int(-2.7), int('12'), float(3), float('-inf'), bool([0]), abs(-3)
divmod(-7, 2)
round(2.5), round(-3.5), round(2.675, 2), round(1250, -2), str(1.0), repr('a')
isinstance(True, (str, int))
(lambda a, b=2, *c, d=4, **e: (a, b, c, d, e))(1, d=5, f=6), [1, 2, 1].count(1), (4, 5).index(5)
list({'a': 1}.items()), {'a': 1}.get('b', 2), ', '.join(['a', 'B'.lower()]), ' a  b'.split()
'a,'.split(',')
f'{1.5} {2:03d} {"a"!r:>5} {1e6:,.1f} {0.25:.0%} {255:#X} {1 / 3:^9.3}'
f'{-5:=+6} {1 + 1 = } {True} {[1.0]}'
'%5.1f|%-3d|%s|%r|%05d|%e' % (1.25, 2, 0.1, 'a', -3, 1e3), '{0}{0!r}{k:>3}{{'.format('a', k=1)
format(3, 'b'), format('ab', '05'), '%5s|%.2s|%8s' % (True, 1234, [1, 2])
int('-99999999999999999999'), int(' +1_000\n'), float('1_0.5e1'), float('-.5'), float(' Infinity ')
round(2**70 + 1, -1), round(25, -1), round(-35, -1), round(-26, -1), round(7, -99), round(True, -1)
math.pi, math.tau, math.e, math.inf, math.nan, math.floor(-1.5), math.ceil(2), math.trunc(1e20)
math.log(8, 2), math.log2(8), math.atan2(1, -1), math.hypot(3, 4), math.radians(90)
math.fmod(-7, 2)
math.factorial(20), math.comb(10, 3), math.perm(5, 2), math.gcd(12, -18), math.lcm(4, 6)
math.isqrt(99)
math.prod([2, 3]), math.fsum([0.1] * 10), math.dist((0, 0), (3, 4)), math.frexp(8), math.modf(-1.5)
math.isclose(1, 1.1, rel_tol=0.2), math.isnan(1), math.isinf(-math.inf), math.ldexp(1, 3)
math.gamma(5)
"""

STATEMENTS = """
def collatz(n):
    steps = []
    while True:
        if n == 1:
            break
        n = 3 * n + 1 if n % 2 else n // 2
        steps.append(n)
    return steps

def make(k):
    def inner(v):
        return v * k
    return inner

def fibonacci(n, known={}):
    if n not in known:
        known[n] = n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
    return known[n]

class Settings:
    size = 4
    area = size * size

table = [[0] * 2 for _ in range(2)]
alias = table
for i in range(10**12):
    if i == 2:
        break
    for j, letter in enumerate("ab"):
        if j > i:
            continue
        table[i][j] += i + 1
    else:
        table[i].insert(0, letter)
else:
    table = None
first, *middle, last = collatz(6)
middle.sort(); middle.pop(0); middle += (7,)
count: int = 3
count **= 2
assert count == 9, "unreachable"
print(alias, i, first, middle, last, make(3)(2), fibonacci(80), Settings.area, count, sep="; ")
"""


def check_top_level(source):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(source, {})
    assert printed("pass", source) == output.getvalue().splitlines()


def test_expressions_have_pythons_meaning():
    lines = EXPRESSIONS.strip().splitlines()
    check_top_level("import math\n" + "".join(f"print(({line}))\n" for line in lines))


def test_numbers_are_formatted_as_python_does():
    lines = []
    for parts in itertools.product(["", "#", "011", "*=+#12"], ["", "_"], ["", ".0", ".3"]):
        for type in ["", *"bodXefG%"]:
            for number in "-703710", "0.0", "100.0", "999999.5", "1e-5", "1e22", "1e999":
                field = f"format({number}, {''.join(parts) + type!r})"
                with contextlib.suppress(ValueError):
                    eval(field)
                    lines.append(f"print({field})\n")
    check_top_level("".join(lines))


def percent_lines(values, types):
    flags, sizes = ["", "-", "0", "+0", " #", "-#0"], ["", "9", ".", ".0", ".4", "9.4", "2.12"]
    specifications = map("".join, itertools.product(flags, sizes, types))
    return [
        f"print('{f'%{each}|' * len(values)}' % ({', '.join(values)},))" for each in specifications
    ]


def test_percent_formats_as_python_does():
    lines = percent_lines(["0", "5", "-42", "703710", "True", "2**70"], "diuxXoefgsr")
    lines += percent_lines(["2.75", "-0.5", "-1e22"], "defgsr") + percent_lines(["'abcde'"], "sr")
    check_top_level("\n".join(lines))


def test_percent_formats_run_time_numbers_as_python_does():
    values = {"z": 0, "k": -42, "n": 2**24 + 1, "d": -6e9 - 0.5}
    lines = percent_lines("zkn", "dXof") + percent_lines("d", "d")
    lines += ["print('%+s|%05s|%-#5r|%.5s|%7.5s' % (n, k, k, k, z))"]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec("\n".join(lines), dict(values))
    setup = "z, k, n, d = {z}, {k}, {n}, aj.f64({d})".format(**values)
    assert printed("\n".join([setup, *lines])) == output.getvalue().splitlines()


def test_a_precision_in_braces_pads_an_integer_as_in_taichi():
    assert printed("k = 5\nprint(f'{k:.3d}|{k:.3}|{-k:6.3d}|{5:.3d}')") == ["005|005|  -005|005"]


@pytest.mark.parametrize(
    "call", ["int('1.5')", "int('1__0')", "int('9' * 40)", "float('0x10')", "float('.')"]
)
def test_text_that_is_no_number_is_an_error(call):
    with fails("' is not (an integer|a float)"):
        printed("pass", f"n = {call}")


def test_statements_have_pythons_meaning():
    check_top_level(STATEMENTS)


def test_random_arithmetic_matches_python():
    generator = random.Random(1)
    operators = ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<", "==", ">=", "and", "or"]

    def expression(depth):
        if not depth:
            return generator.choice(["3", "-7", "12", "0", "0.3", "-2.5", "True", "1000003"])
        left, right = expression(depth - 1), expression(generator.randrange(depth))
        text = f"{left} {generator.choice(operators)} {right}"
        return generator.choice(["{}", "({})", "-({})", "(not {})"]).format(text)

    lines = []
    while len(lines) < 500:
        text = expression(3)
        with contextlib.suppress(TypeError, ZeroDivisionError):
            eval(text)
            lines.append(f"print({text})\n")
    check_top_level("".join(lines))


def test_constants_may_be_vectors_structs_and_typed_numbers():
    top = """
    import math
    GRAVITY = aj.Vector([0, -9.8]) * 2
    GRAVITY.x = 0.1
    DOWN = aj.Vector([0, -4]).normalized()
    TURN = aj.math.rotation2d(math.pi)
    SMALL = aj.u8(200) + aj.u8(100)
    Pair = aj.types.struct(a=int, b=float)
    PAIR = Pair(1, 2)
    PAIR.b = 2.5

    def weights(n):
        return [math.comb(n, k) / 2**n for k in range(n + 1)]
    """
    expected = {"(GRAVITY * d)[1]": -19.6, "GRAVITY.x": 0.1, "DOWN.y": -1, "TURN[k, k]": -1}
    expected |= {"SMALL": 44, "PAIR.b": 2.5, "weights(4)[2] * d": 0.375, "math.exp(1) * d": math.e}
    check_values(expected, "d = aj.f64(1)\nk = 1", top)


def test_static_unrolls_prunes_and_aliases():
    top = """
    OFFSETS = ((1, 10), (2, 20), (3, 30))
    DEBUG = False
    """
    body = """
    a, b = 1, 2
    n, alias = aj.static(len(OFFSETS), a)
    for k, (low, high) in aj.static(zip(reversed(range(n)), OFFSETS)):
        if aj.static(k == 1):
            continue
        alias += low * high
        if a > 0 and k > 5:
            a = OFFSETS[k + 5]
    for v in aj.static([a, b]):
        v *= 2
    for k in aj.static(range(10**9)):
        if aj.static(k == 2):
            break
        b += OFFSETS[k][0]
    if aj.static(DEBUG):
        undefined()
    for step in (1, 2):
        b *= step
    aj.static_assert(n == 3, "unreachable")
    aj.static_print("n is", n, a, 0.5)
    print(a, b)
    """
    assert printed(body, top) == ["n is 3 <i32> 0.5", "202 14"]


def test_names_resolve_through_locals_closure_globals_and_builtins():
    source = """
    k, scale, abs = 1, 2, lambda v: 1000

    def make(scale):
        @aj.kernel
        def scaled(k: int) -> int:
            return k * scale + abs(k) + max(k, LATER)
        return scaled

    tripled = make(3)
    LATER = 100
    """
    assert Kernel(source, "tripled").run(k=5)["return"] == 1115


@pytest.mark.parametrize(
    ("imports", "kernel_name", "expression"),
    [
        ("import adjoin", "adjoin.kernel", "adjoin.math.vec2(3, 4).norm()"),
        ("import adjoin.math, math as m", "adjoin.kernel", "adjoin.sqrt(m.pow(5, 2))"),
        (
            "import adjoin as ti\nimport adjoin.math as tm",
            "ti.kernel",
            "tm.max(tm.floor(5.5), tm.pi)",
        ),
        ("from adjoin import (kernel as k,\n    math,)", "k", "math.clamp(9, 0, 5)"),
        ("from adjoin import *\nfrom math import *", "kernel", "f32(hypot(3, 4))"),
        (
            "from adjoin import kernel\nfrom adjoin.math import *",
            "kernel",
            "length(vec2(sqrt(9), 4))",
        ),
    ],
)
def test_every_form_of_import(imports, kernel_name, expression):
    source = f"{imports}\n@{kernel_name}\ndef main() -> float:\n    return {expression}\n"
    assert Kernel(source, "main").run()["return"] == 5


def test_code_for_python_alone_is_parsed_and_skipped():
    source = '''
    """A docstring."""
    from __future__ import annotations
    import adjoin as aj

    @aj.kernel
    def double(x: Array, n: Later) -> None:
        """Another."""
        x[0] = n * 2
        ...

    def demo(path: pathlib.Path) -> None:
        global Array
        import numpy as np
        try:
            with open(path) as file, other():
                yield {b"a", 1j}
        except (OSError, ValueError) as error:
            raise SystemExit(f"{error!r}") from None
        finally:
            del path
        match np.zeros(3)[..., None]:
            case [1, *rest]: pass

    Array, Later = aj.types.ndarray(dtype=int, ndim=1, needs_grad=False), aj.i32
    if __name__ == "__main__":
        demo(double(1, 2))
    '''
    assert Kernel(source, "double").run(x=zeros(1), n=4)["x"].tolist() == [8]


def test_long_source_needs_no_deep_stack():
    body = "total = " + " + ".join(["k"] * 20000)
    body += "\nif k == 0: total = 0" + "".join(
        f"\nelif k == {i}: total += {i}" for i in range(1, 200)
    )
    body += "".join(f"\nv{i} = total + {i}" for i in range(5000)) + "\nreturn v4999"
    assert kernel(body, "k: int", returns="int").run(k=150)["return"] == 150 * 20001 + 4999
