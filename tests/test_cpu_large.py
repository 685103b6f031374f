"""What keeps large kernels quick to compile on the CPU changes none of their results."""

import re

import numpy as np
import pytest

from cpu_tools import choices
from harness import Kernel, zeros
from test_cpu import env  # noqa: F401

SOURCE = """
    Line = aj.types.NDArray[aj.{type}, 1]
    Table = aj.types.NDArray[aj.{type}, 2]

    @aj.func
    def each(x, y):
        return aj.Vector([
            aj.sin(x), aj.cos(x), aj.tan(x), aj.asin(x), aj.acos(x), aj.tanh(x), aj.exp(x),
            aj.log(x), aj.atan2(x, y), x ** y, x ** 1.7,
            1.7 ** x,
        ])

    @aj.kernel
    def table(x: Line, y: Line, out: Table, padding: Line):
        for i in x:
            row = each(x[i], y[i])
            if i % 3 == 0:
                row = each(x[10], y[0])  # the same in all lanes
            for k in aj.static(range(12)):
                out[i, k] = row[k]
            v = padding[i]
            for _ in aj.static(range({padding})):
                v = aj.sin(v)
            padding[i] = v
"""


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_a_call_gives_the_bits_of_the_inlined_code(env, dtype):  # noqa: F811
    rng = np.random.default_rng(3)
    x = rng.choice([-1, 1], 1003) * 2 ** rng.uniform(-10, 40, 1003)
    x[500:] = rng.uniform(-1, 3, 503)  # so that some vectors have no large angle
    x[[1, 2, 4, 5, 10]] = [np.nan, np.inf, 0, -0.0, 1e9]
    x, y = (each.astype(dtype.replace("f", "float")) for each in (x, rng.uniform(-3, 3, 1003)))
    results = []
    for padding, choice in [(0, "inline"), (20, "call")]:
        source = SOURCE.format(type=dtype, padding=padding)
        kernel = Kernel(source, device="cpu", env=env, flags=["--unchecked"])
        report = kernel.explain()
        assert choices(report, "function", kernel.line_of("aj.sin(x)")) == {choice}
        assert choices(report, "function", kernel.line_of("1.7 ** x")) == {"inline"}
        out = kernel.run(x=x, y=y, out=zeros(1003, 12), padding=zeros(1003))["out"]
        results.append(np.where(np.isnan(out), np.nan, out))
    assert results[0].tobytes() == results[1].tobytes()
    x[::3] = x[10]
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(results[1][:, 0], np.sin(x), rtol=1e-6)


@pytest.mark.parametrize("uses", [3, 300])
def test_the_reduction_of_large_angles_is_compiled_once(uses):
    source = f"""
        @aj.kernel
        def sines(x: aj.types.NDArray[aj.f32, 1]):
            for i in x:
                for _ in aj.static(range({uses})):
                    x[i] = aj.sin(x[i])
    """
    kernel = Kernel(source, device="cpu", flags=["--unchecked"])
    assert " loop " not in kernel.explain_text("--after", "lower")
    code = kernel.explain_text("--after", "codegen")
    assert code.count("define internal") == 1
    assert code.count("call fastcc") == uses
    assert code.count(" cold\n") == (uses if uses == 3 else 0)


LARGE = """
    Line = aj.types.NDArray[aj.f64, 1]

    @aj.kernel
    def large(x: Line, w: Line, y: Line, total: Line):
        for i in y:
            v, is_odd, tag = x[i], i % 2 == 1, aj.i8(i)
            kept = aj.Vector([v, 2 * v, w[1]])
            for k in range(i % 3):
                if v > 0.2:
                    for j in aj.static(range({steps})):
                        if v > 0.5:
                            v = v * x[i + j] + 0.1 * kept[(i + j) % 3]
                        total[0] += v * w[j % 4]
                        v += 0.3 * w[2] + k * 0.01
                    kept[k] = v
            y[i] = (v if is_odd else kept[i % 3]) + tag
"""


def test_a_task_in_parts_gives_the_interpreters_values_and_gradients(env):  # noqa: F811
    rng = np.random.default_rng(4)
    arguments = {"x": rng.random(200), "w": rng.random(4), "y": zeros(131), "total": zeros(1)}
    seeds = {"y": rng.random(131), "total": np.ones(1)}
    source = LARGE.format(steps=60)
    kernel = Kernel(source, device="cpu", env=env)
    found = kernel.grad("x,w", seeds, **arguments)
    for name, expected in Kernel(source).grad("x,w", seeds, **arguments).arrays.items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-11, err_msg=name)
    report = kernel.explain()
    assert choices(report, "code") == {"parts"}
    assert choices(report, "atomic", kernel.line_of("total[0]")) == {"accumulate"}


def test_only_a_large_task_is_cut_and_its_functions_do_not_grow_with_it():
    def longest_function(steps):
        kernel = Kernel(LARGE.format(steps=steps), device="cpu")
        code = kernel.explain_text("--after", "codegen")
        return max(body.count("\n") for body in re.split(r"\ndefine ", code))

    assert longest_function(200) < 1.5 * longest_function(60)
    assert not choices(Kernel(LARGE.format(steps=2), device="cpu").explain(), "code")


CARRIED = """
    Line = aj.types.NDArray[aj.f32, 1]

    @aj.kernel
    def carried(x: Line, y: aj.types.NDArray[aj.f32, 2], m: int):
        for i in x:
            zeros, ones = aj.Vector([0.0] * 20), aj.Vector([aj.f64(1)] * 20)
            numbers = aj.Vector([k + 0.5 for k in range(20)])
            spread = aj.Vector([m * (k + 2) for k in range(20)])
            stepped = aj.Vector([i + k for k in range(20)])
            counts = aj.Vector([aj.i8(m + k) for k in range(20)])
            flags = aj.Vector([i > k for k in range(20)])
            a = x[i]
            for j in range(i % m):
                for k in aj.static(range(20)):
                    zeros[k] += a * k
                    ones[k] += a + k
                    numbers[k] *= a
                    spread[k] += i
                    stepped[k] += i % (k + 2)
                    counts[k] += aj.i8(k + 1)
                    flags[k] = flags[k] != (a * 9 > j + k)
                for k in aj.static(range(2100)):
                    a = aj.min(a + 0.001, 2 - a)
            for k in aj.static(range(20)):
                y[i, k] = zeros[k] + aj.f32(ones[k]) + numbers[k]
                y[i, 20 + k] = spread[k] + 100 * stepped[k] + counts[k] + 0.5 * flags[k]
"""


def test_many_variables_of_each_kind_are_moved_by_tables(env):  # noqa: F811
    arguments = {"x": np.linspace(0, 1, 21, dtype=np.float32), "m": 3}
    arguments["y"] = np.zeros((21, 40), np.float32)
    kernel = Kernel(CARRIED, device="cpu", env=env, flags=["--unchecked"])
    expected = Kernel(CARRIED).run(**arguments)["y"]
    np.testing.assert_allclose(kernel.run(**arguments)["y"], expected, rtol=1e-6)
    assert kernel.explain_text("--after", "codegen").count("private constant") >= 18


def test_a_large_nest_of_branches_saves_its_values_without_more_branches():
    levels = [f"if a < {1 + k / 9}:\n{'    ' * (k + 3)}a = a * x[i] + 0.2" for k in range(40)]
    nest = "".join(f"{'    ' * (k + 2)}{level}\n" for k, level in enumerate(levels))
    source = (
        "@aj.kernel\ndef nests(x: aj.types.NDArray[aj.f64, 1], y: aj.types.NDArray[aj.f64, 1]):\n"
        "    for i in x:\n" + f"        a = x[i]\n{nest}        y[i] += a\n" * 3
    )
    arguments = {"x": np.random.default_rng(5).uniform(0.9, 1.3, 45), "y": zeros(45)}
    kernel = Kernel(source, device="cpu", flags=["--unchecked"])
    expected = Kernel(source).grad("x", "y", **arguments)["x.grad"]
    np.testing.assert_allclose(kernel.grad("x", "y", **arguments)["x.grad"], expected, rtol=1e-11)
    code = kernel.explain_text("--grad", "--after", "codegen")
    assert ".part1(" in code
    assert code.count("@llvm.vector.reduce.and") < 20
