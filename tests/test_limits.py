"""Kernels far larger than people write: they compile within docs/limits.md, or are refused."""

import re
import resource

import numpy as np
import pytest

from harness import Kernel, command, fails, zeros
from language import kernel

ROWS = "x: aj.types.NDArray[aj.f64, 1], y: aj.types.NDArray[aj.f64, 1], m: int"
TABLES = "x: aj.types.NDArray[aj.f32, 2], y: aj.types.NDArray[aj.f32, 2]"


def test_source_may_have_64_mib_and_no_more(tmp_path):
    path = tmp_path / "large.py"
    path.write_text(kernel("return 3", returns="int").source + "#")
    words = ["run", path, "main", "--device", "interp"]
    with path.open("ab") as file:
        file.truncate(64 << 20)
        assert command(*words).stdout.split()[-1] == "3"
        file.truncate((64 << 20) + 1)
    with fails("large.py' is too large: source has at most 64 MiB"):
        command(*words)


def test_a_file_with_no_end_is_refused():
    with fails("too large"):
        command("run", "/dev/zero", "main")


def test_a_line_far_into_a_file_is_counted_rightly():
    lines = "".join(f"# {'-' * (k % 150)}{end}" for k, end in enumerate(["\n", "\r\n", "\r"] * 999))
    program = kernel("pass")
    program.source = lines + "absent\n"
    with fails("kernel.py:2998:1: error"):
        program.run()


def with_small_stack(program, tmp_path, *words):
    """To recurse along a chain would take several times this."""

    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (256 << 10, 256 << 10))

    (tmp_path / "k.py").write_text(program.source)
    words = [words[0], "k.py", "main", *words[1:]]
    return command(*words, cwd=tmp_path, preexec_fn=limit, env={"ADJOIN_VERIFY": ""})


CHAIN = """
    j = aj.u32(m)
    for k in aj.static(range(3000)):
        j = j * aj.u32(3) + aj.u32(k)
    for i in y:
        y[i] = x[i] * x[j % aj.u32(3)]
"""


def test_a_long_chain_of_index_arithmetic_needs_no_deep_stack(tmp_path):
    j = 5
    for k in range(3000):
        j = (j * 3 + k) % 2**32
    words = ["x=2,3,7", "y=zeros:3", "m=5", "--loss=y", "--wrt=x", "--device=interp", "--out=."]
    with_small_stack(kernel(CHAIN, ROWS), tmp_path, "grad", *words)
    expected = [2, 3, 7][j % 3] + 12 * np.eye(3)[j % 3]
    np.testing.assert_array_equal(np.load(tmp_path / "x.grad.npy"), expected)


@pytest.mark.parametrize("target", ["spirv", "ptx:sm_80"])
def test_nor_does_it_for_a_gpu(target, tmp_path):
    with_small_stack(
        kernel(CHAIN, ROWS), tmp_path, "build", "--target", target, "--grad", "-o", "m"
    )
    assert (tmp_path / "m").stat().st_size > 3000 * 16


def test_nor_does_a_long_chain_of_tiles(tmp_path):
    body = """
        for i, j in aj.tiles(y.shape, (4, 4)):
            t = aj.tile.load(x, (i, j), (4, 4))
            for k in aj.static(range(3001)):
                t = k - t
            aj.tile.store(y, (i, j), t)
    """
    np.save(tmp_path / "x.npy", x := np.arange(30, dtype="f4").reshape(5, 6))
    words = ["x=x.npy", "y=zeros:5x6", "--device=interp", "--out=."]
    with_small_stack(kernel(body, TABLES), tmp_path, "run", *words)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 1500 - x)


def test_deep_control_flow_is_cut_into_functions_that_give_the_interpreters_values():
    def nests(depth):
        heads = ["if a > 0.01 * {0}:", "for j{0} in range(1 + (i + m == {0})):"]
        lines = [(heads[k % 2].format(k), "    a = a * 0.9 + x[i] * 0.1") for k in range(depth)]
        nest = "".join(f"\n    {'    ' * k}{line}" for k in range(depth) for line in lines[k])
        return kernel(
            f"for i in y:\n    a = x[i]{nest * (240 // depth)}\n    y[i] = a", ROWS
        ).source

    arguments = {"x": np.linspace(0, 1, 21), "y": zeros(21), "m": 1}
    program = Kernel(nests(40), device="cpu", flags=["--unchecked"])
    expected = Kernel(nests(40)).run(**arguments)["y"]
    np.testing.assert_allclose(program.run(**arguments)["y"], expected, rtol=1e-12)
    functions = re.split(r"\ndefine ", program.explain_text("--after", "codegen"))[1:]
    assert sum(f.startswith("internal") and ".part" in f.partition("\n")[2] for f in functions) > 6


@pytest.mark.parametrize(("trips", "test"), [("m", "j != 1"), ("i % 4", "v[0] > 0.3")])
def test_many_variables_around_parts_have_the_interpreters_values(trips, test):
    body = f"""
        for i in y:
            v = aj.Vector([x[i] + k / 99 for k in range(70)])
            count, flag, other = 0, i > 3, i % 2 == 0
            for j in range({trips}):
                v[0], v[1], flag, other = v[1], v[0], other, flag
                if {test}:
                    for k in aj.static(range(2, 70 * 30)):
                        v[2 + k % 68] = v[2 + k % 68] * 0.5 - v[k % 70] * 0.25 + 0.1
                else:
                    for k in aj.static(range(2, 70)):
                        v[k] += x[k % 5]
                count += 1
            y[i] = v.dot(aj.Vector([k + 1.0 for k in range(70)])) + count + 10 * flag
    """
    arguments = {"x": np.linspace(0, 1, 21), "y": zeros(21), "m": 3}
    program = kernel(body, ROWS, device="cpu", flags=["--unchecked"])
    expected = kernel(body, ROWS).run(**arguments)["y"]
    np.testing.assert_allclose(program.run(**arguments)["y"], expected, rtol=1e-12)
    assert program.explain_text("--after", "codegen").count("alloca") < 70


def test_a_race_is_refused_among_any_number_of_accesses():
    body = """
        for i in range(m):
            for k in aj.static(range(520)):
                y[i + 4 * k] = y[i + 4 * k] * x[i] + x[i]
    """
    program, arguments = kernel(body, ROWS), {"x": np.ones(5), "y": zeros(3000)}
    assert program.grad("x", "y", m=4, **arguments)["x.grad"].tolist() == [520] * 4 + [0]
    with fails("a race: .* read a cell of 'y' that another writes"):
        program.grad("x", "y", m=5, **arguments)


def test_a_gradient_is_refused_where_races_are_too_many_to_rule_out():
    """Reads and writes meet 2,000 - d columns apart at a distance of d rows, for d below 1,000."""
    rows = np.random.default_rng(0).permutation(1000)
    lines = (f"    y[i + {k}, j + {k}] = y[i + {k}, j + {k + 2000}] + x[i, j]" for k in rows)
    program = kernel("\n".join(["for i, j in x:", *lines]), TABLES)

    def gradient(columns):
        x, y = np.ones((1, columns), np.float32), np.zeros((1000, 4500), np.float32)
        return program.grad("x", "y", x=x, y=y)["x.grad"]

    assert gradient(3).tolist() == [[1000] * 3]
    with fails("what may be a race: .* too many reads and writes of 'y' to compare"):
        gradient(1500)


def test_tiles_that_meet_only_within_their_iteration_are_no_race_however_many():
    body = """
        for b in aj.tiles(x.shape[0], 1):
            for k in aj.static(range(600)):
                aj.tile.store(x, (b, k, 0), aj.tile.load(x, (b, k, 0), (1, 600)) * 2)
            for k in aj.static(range(600)):
                aj.tile.store(x, (b, 0, k), aj.tile.load(x, (b, 0, k), (600, 1)) * 3)
    """
    program = kernel(body, "x: aj.types.NDArray[aj.f32, 3]")
    assert (program.grad("x", "x", x=zeros(2, 3, 3))["x.grad"] == 6).all()


BRANCH, LOOP = "if a > -{0}:", "for j{0} in range(1 + ((i + m) % 3 == {0} % 5)):"


def nest(heads, statement):
    """Has the statement at each level. Some loops run twice."""
    return "".join(
        f"\n    {'    ' * k}{line}"
        for k, head in enumerate(heads)
        for line in (head.format(k), f"    {statement}")
    )


def scalar_nest(heads):
    return "for i in y:\n    a = x[i]" + nest(heads, "a = a * x[i]") + "\n    y[i] = a"


def tiled_nest(heads):
    start = "for i in aj.tiles(y.shape, 1):\n    a, u = 1.0, aj.tile.load(x, i, 2)\n    t = u"
    return start + nest(heads, "t = t * u") + "\n    aj.tile.store(y, i, t.max(keepdims=True))"


@pytest.mark.parametrize("make", [scalar_nest, tiled_nest])
@pytest.mark.parametrize(
    "device", ["interp", "cpu", "cuda", "hip", pytest.param("vulkan", marks=pytest.mark.slow)]
)
def test_the_gradient_of_a_deep_nest_is_that_of_its_polynomial(make, device):
    heads = [BRANCH] * 12 + [LOOP, BRANCH, LOOP]
    x, names = np.linspace(1.01, 1, 7), {"powers": np.zeros(7), "m": 1}
    exec("for i in range(7):\n    a = 1" + nest(heads, "a += 1") + "\n    powers[i] = a", names)
    found = kernel(make(heads), ROWS, device=device).grad("x", "y", x=x, y=zeros(7), m=1)["x.grad"]
    np.testing.assert_allclose(found, names["powers"] * x ** (names["powers"] - 1), rtol=1e-12)


@pytest.mark.parametrize("head", [BRANCH, LOOP], ids=["branches", "loops"])
def test_the_gradient_of_a_nest_grows_as_its_depth_does(head):
    def size(depth):
        program = kernel(scalar_nest([head] * depth), ROWS)
        return program.explain_text("--grad", "--after=lower").count("%")

    assert size(120) < 7 * size(20)
