"""Whole kernels whose lanes each walk along a row, on the CPU.

ADJOIN_SEEDS asks for more random ones.
"""

import os
from random import Random

import numpy as np
import pytest

from cpu_tools import LANES, choices, reasons, whole_numbers, with_set
from harness import Kernel, zeros

SOURCE = """
    Floats = aj.types.NDArray[aj.f32, 1]
    Integers = aj.types.NDArray[aj.i32, 1]
    Grid = aj.types.NDArray[aj.f32, 2]
    Points = aj.types.NDArray[aj.types.vector(3, aj.f32), 1]

    @aj.kernel
    def apply(a: Grid, x: Floats, y: Floats):
        for i in y:
            total = 0.0
            for k in range(x.shape[0]):
                total += a[i, k] * x[k]
            y[i] = total

    @aj.kernel
    def scan(starts: Integers, x: Floats, y: Floats):
        for i in range(starts.shape[0] - 1):
            total = 0.0
            for k in range(starts[i], starts[i + 1]):
                total += x[k]
                y[k] = total

    @aj.kernel
    def search(a: Grid, y: Floats):
        for i in y:
            for k in range(a.shape[1]):
                if a[i, k] == 9:
                    break
                y[i] += 1.0

    @aj.kernel
    def shift(points: Points, moved: Points):
        for i in points:
            moved[i] = points[min(i + 1, points.shape[0] - 1)]
"""


@pytest.fixture(params=LANES, scope="module")
def env(request):
    return with_set(request.param)


def on_cpu(name, env):
    return Kernel(SOURCE, name, device="cpu", env=env, flags=["--unchecked"])


def test_a_row_and_its_gradient_go_through_strips(env):
    kernel = on_cpu("apply", env)
    a, x, seed = whole_numbers(77, 133), whole_numbers(133), whole_numbers(77)
    result = kernel.grad("a,x", {"y": seed}, a=a, x=x, y=zeros(77))
    np.testing.assert_array_equal(result["y"], a @ x)
    np.testing.assert_array_equal(result["a.grad"], np.outer(seed, x))
    np.testing.assert_array_equal(result["x.grad"], seed @ a)
    report, line = kernel.explain("--grad"), kernel.line_of("a[i, k] * x[k]")
    assert choices(report, "access", line) == {"strip", "scalar"}
    assert choices(report, "atomic", line) == {"reduce"}  # each lane owns its row of a.grad


def test_rows_of_unequal_lengths_go_through_strips(env):
    kernel = on_cpu("scan", env)
    starts = np.cumsum(
        [0, *np.random.default_rng(3).choice([0, 1, 6, 64, 65, 200], 41)], dtype="i4"
    )
    x = whole_numbers(starts[-1])
    expected = np.concatenate([np.cumsum(row) for row in np.split(x, starts[1:-1])])
    np.testing.assert_array_equal(kernel.run(starts=starts, x=x, y=zeros(len(x)))["y"], expected)
    report = kernel.explain()
    for text in "total += x[k]", "y[k] = total":
        assert choices(report, "access", kernel.line_of(text)) == {"strip"}


def test_a_loop_that_may_end_early_says_why_it_has_no_strip():
    assert "since the loop may end early" in reasons(on_cpu("search", {}).explain(), "access")


def test_vectors_at_a_clamped_index_move_together(env):
    kernel, points = on_cpu("shift", env), whole_numbers(83, 3)
    moved = kernel.run(points=points, moved=zeros(83, 3))["moved"]
    np.testing.assert_array_equal(moved, points[np.minimum(np.arange(83) + 1, 82)])
    assert "lanes move together, except near a clamp or a wrap" in reasons(
        kernel.explain(), "access"
    )


def random_walk(draw, dtype):
    """Loops along rows. Each iteration owns its rows of a, b and c, and adds to those of s."""
    lines = ["for i in range(a.shape[0]):", f" v = aj.{dtype}(1)"]

    def cell(name):
        row = "i % 3" if name == "s" else "i"
        return f"{name}[{row}, {draw.choice(['k', 'k', 'k', 'k + 1', '139 - k', 'k + i % 2'])}]"

    for _ in range(draw.randint(1, 2)):
        low = draw.choice(["0", "3", "ends[i, 0]"])
        high = draw.choice(["64", "131", "ends[i, 1]"])
        steps = draw.choice([f"{low}, {high}", f"{low}, {high}", f"{high}, {low}, -1"])
        lines += [f" if {draw.choice(['True', 'True', 'i % 5 != 1'])}:"]
        lines += [f"  for k in range({steps}):"]
        for _ in range(draw.randint(1, 4)):
            own, other = cell(draw.choice("abc")), cell(draw.choice("abc"))
            forms = [f"v = {own} - v", f"{own} = v", f"{own} += v", f"{own} = -{other}"]
            forms += [f"{cell('s')} += {own}", f"{cell('s')} -= v"]
            guard = draw.choice(["", "", "", "", "", "if (i + k) % 4: ", "if k % 3: "])
            lines += ["   " + guard + draw.choice(forms + ["continue", "break"] * bool(guard))]
            lines += ["   if abs(v) > 9: v = 2"]
    formals = ", ".join(f"{name}: aj.types.NDArray[aj.{dtype}, 2]" for name in "abcs")
    head = f"@aj.kernel\ndef walk({formals}, ends: aj.types.NDArray[aj.i32, 2]):\n "
    return head + "\n ".join(lines) + "\n"


@pytest.mark.parametrize("seed", range(int(os.environ.get("ADJOIN_SEEDS", "6"))))
def test_a_random_walk_along_rows_is_the_interpreters(seed):
    draw, rng = Random(seed), np.random.default_rng(seed)
    dtype = draw.choice(["f32", "f32", "f64", "i16", "i64"])
    kernel = Kernel(random_walk(draw, dtype), device="cpu", flags=["--unchecked"])
    while "strip" not in {each["choice"] for each in kernel.explain()["decisions"]}:
        kernel = Kernel(random_walk(draw, dtype), device="cpu", flags=["--unchecked"])
    rows = draw.choice([5, 27, 150])
    a, b, c, s, *seeds = rng.integers(-3, 4, (8, rows, 141)).astype(
        f"{dtype[0]}{int(dtype[1:]) // 8}"
    )
    given = {"a": a, "b": b, "c": c, "s": s, "ends": rng.integers(0, [70, 139], (rows, 2), "i4")}

    def results(each):
        if dtype[0] == "i":
            return each.run(**given).arrays
        return each.grad("a,b,c", dict(zip("abcs", seeds, strict=True)), **given).arrays

    expected, found = results(Kernel(kernel.source)), results(kernel)
    assert found.keys() == expected.keys() != set()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], f"{name} of\n{kernel.source}")
