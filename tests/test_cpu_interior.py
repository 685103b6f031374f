"""The second copy of a task, for vectors away from the edges of its grid.

ADJOIN_SEEDS asks for more random kernels.
"""

import os
import re
from random import Random

import numpy as np
import pytest

from cpu_tools import LANES, choices, reasons, whole_numbers
from harness import Kernel, zeros


def on_grid(*lines, axes="y", flags=("--unchecked",), env=None):
    source = f"""
        Grid = aj.types.NDArray[aj.f32, 2]

        @aj.kernel
        def stencil(x: Grid, y: Grid, a: aj.i32, b: aj.i64, held: aj.types.NDArray[aj.i32, 0]):
            for i, j in {axes}:
                n = x.shape[1]
    """.rstrip()
    return Kernel(
        source + "".join(f"\n{' ' * 16}{line}" for line in lines),
        device="cpu",
        flags=flags,
        env=env,
    )


def interior_of(kernel, *flags):
    text = kernel.explain_text(*flags, "--after", "lower")
    return re.search(r"= every_lane .*\n  if .*\n((?:    .*\n)*)  } else", text)[1]


@pytest.mark.parametrize(
    "line",
    [
        "y[i, j] = x[i, min(j + 1, n - 1)] + x[max(i - 1, 0), max(0, min(j - 2, held[None]))]",
        "y[i, j] = x[i, (j - 1) % n] + x[i, (j + n - 1) % n] + x[i, (j + 99) % 100]",
        "y[i, j] = x[i, (j + 1) & 127] + x[i, aj.u32(j - 1) % aj.u32(n)]",
        "if 0 < i and a < j < b - 1: y[i, j] = x[i - 1, j + 1]",
        "if not (j == 0 or j >= n - 1): y[i, j] = x[i, j - 1]",
    ],
)
def test_the_interior_has_no_test_clamp_or_wrap(line):
    kernel = on_grid(line)
    assert choices(kernel.explain(), "branch") == {"interior"}
    code = interior_of(kernel)
    assert "store @y" in code and not re.search(r"\b(if|min|max|rem|and|select|lt|eq)\b", code)


def test_nor_has_that_of_a_guarded_stencils_gradient():
    kernel = on_grid("if 0 < j < n - 1: y[i, j] = x[i, j - 1] + x[i, j + 1]")
    code = interior_of(kernel, "--grad")
    assert "store @x.grad" in code and not re.search(r"\b(if|select|atomic_add)\b", code)


CLAMPED = "x[i, max(j - 1, 0)] + x[i, max(j - 2, 0)]"


@pytest.mark.parametrize(
    ("reason", "lines", "options"),
    [
        ("has checks", [f"y[i, j] = {CLAMPED}"], {"flags": []}),
        ("rows are short", [f"y[i, j] = {CLAMPED}"], {"axes": "aj.ndrange(a, 11)"}),
        (
            "little of the task",
            [f"v = {CLAMPED}", "for _ in aj.static(range(400)): v = v * v + 1", "y[i, j] = v"],
            {},
        ),
    ],
    ids=["checks", "short", "long"],
)
def test_a_task_that_gets_none_says_why(reason, lines, options):
    report = on_grid(*lines, **options).explain()
    assert choices(report, "branch") == {"masked"} and reason in reasons(report, "branch")


def random_stencil(draw):
    """Each edge shows in a value, so the indices need not be those of an array."""

    def position():
        offset = draw.choice([*range(-9, 9, 2), 0, -2, -20, 99, "n - 1", "a", "k", "k", "j % 2"])
        counter = draw.choice(["j", "j", "j", "i", "aj.i64(j)", "aj.u32(j - 2)"])
        return f"({counter} + {offset})"

    def bound():
        return draw.choice(["0", "2", "100", "n", "n - 2", "a", "b", "held[None]", "aj.u32(a)"])

    def edge():
        p, q, limit = position(), draw.choice([position(), bound()]), bound()
        order = draw.choice(["<", "<=", ">", ">=", "==", "!="])
        forms = [f"{p} {order} {limit}", f"{limit} {order} {p}", f"min({p}, {limit})"]
        forms += [f"max({limit}, {p})", f"max({q}, min({p}, {limit}))", f"{p} & 127"]
        return draw.choice([*forms, f"{p} % max({limit}, 1)", f"{p} % n", f"{p} % ({limit} | 1)"])

    lines = [
        f"y[i, j + 4] = {CLAMPED}",
        "for k in range(-1, 9):" if draw.random() < 0.3 else "if 1:",
    ]
    lines += [f" y[i, j + 4] += {7**turn} * x[i, aj.i32(({edge()}) % 5)]" for turn in range(2)]
    lines += [f" y[i, j + 4] += aj.f32(aj.i32({edge()}) % 251)"]
    axes = draw.choice(["(0, 150)", "(-4, y.shape[1] - 4)", "y.shape[1] - 4"])
    # An edge shows only where a vector starts or ends, so the narrowest see most.
    env = {"ADJOIN_CPU": draw.choice([min(LANES, key=LANES.get)] * 3 + [""])}
    return on_grid("k = 0", *lines, axes=f"aj.ndrange(y.shape[0], {axes})", env=env)


@pytest.mark.parametrize("seed", range(int(os.environ.get("ADJOIN_SEEDS", "12"))))
def test_random_edges_give_the_interpreters_values(seed):
    draw = Random(seed)
    kernel = random_stencil(draw)
    assert "interior" in choices(kernel.explain(), "branch")
    bounds = [*draw.sample(range(150), 8), 0, 1000, -3, 2**31 - 1, -(2**31), 2**30 + 1]
    for _ in range(4):
        a, held = draw.choice(bounds), np.array(draw.choice(bounds), "i4")
        b = draw.choice([*bounds, 2**63 - 1, -(2**63), 2**32 + 70])
        given = {"x": whole_numbers(7, 154), "y": zeros(7, 154), "a": a, "b": b, "held": held}
        expected, found = (each.grad("x", "y", **given) for each in (Kernel(kernel.source), kernel))
        for name in "y", "x.grad":
            np.testing.assert_array_equal(found[name], expected[name], kernel.source)
