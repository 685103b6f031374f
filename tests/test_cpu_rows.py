"""Whole kernels whose lanes each walk along a row, on the CPU."""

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
