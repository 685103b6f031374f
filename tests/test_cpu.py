"""The paths that whole kernels take on the CPU, with each instruction set and each libLLVM."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import vulkan_tools
from cpu_tools import LANES, choices, whole_numbers, with_set
from harness import Kernel, command, fails, zeros

LIBRARIES = sorted(
    {
        str(path.resolve())
        for folder in [*Path("/usr/lib").glob("*-linux-gnu"), vulkan_tools.FOLDER / "lib"]
        for path in folder.glob("libLLVM*")
        if (version := re.match(r"libLLVM(?:-|\.so\.)(\d+)", path.name)) and int(version[1]) >= 15
    }
)
COUNT = 1003  # leaves a tail at every width

SOURCE = """
    Floats = aj.types.NDArray[aj.f32, 1]
    Grid = aj.types.NDArray[aj.f32, 2]
    Points = aj.types.NDArray[aj.types.vector(3, aj.f32), 1]

    @aj.kernel
    def read(x: Floats, points: Points, order: aj.types.NDArray[aj.i32, 1], y: Floats):
        for i in y:
            total = x[0]
            total += x[x.shape[0] - 1 - i]
            total += x[min(i + 1, x.shape[0] - 1)]
            total += x[(i + 7) % x.shape[0]]
            total += points[i].y
            y[i] = total
        for i in y:
            k = order[i]
            y[k] = y[k] + 1.0

    @aj.kernel
    def fit(x: Floats, weights: Floats, loss: Floats):
        for i in x:
            loss[0] += (weights[0] * x[i] + weights[1]) ** 2

    @aj.kernel
    def square_past_ten(x: Floats, y: Floats):
        for i in x:
            v = x[i]
            while v < 10.0:
                v = v * v
            y[i] = v

    @aj.kernel
    def label(x: Grid, y: Grid):
        for i, j in x:
            y[i, j] = x[i, j] + 1000 * i + j

    @aj.kernel
    def label_pairs(y: Grid):
        for i, j in aj.ndrange(y.shape[0], 2):
            y[i, j] = 1000 * i + j

    @aj.kernel
    def tally(x: Floats, rows: aj.types.NDArray[aj.i32, 1], points: Points, y: Floats):
        for i in x:
            for k in range(rows.shape[0]):
                if x[i] != k % 5:
                    points[rows[k]] += aj.Vector([x[i], 1, k % 3])
                y[rows[k]] += x[i]

    @aj.kernel
    def pull(order: aj.types.NDArray[aj.i32, 1], points: Points, sums: Points, copies: Points):
        for i in order:
            point = points[order[i]]
            sums[order[i]] += point * (i % 3)
            copies[order[i]] = point

    @aj.kernel
    def blur(x: Grid, y: Grid):
        for i, j in x:
            if 0 < i < x.shape[0] - 1 and j > 0 and j < x.shape[1] - 2:
                y[i, j] = x[i - 1, j] + 2 * x[i + 1, j - 1] + 3 * x[i, j + 2]
            else:
                y[i, j] = -x[i, j]
"""


@pytest.fixture(params=LANES, scope="module")
def env(request):
    return with_set(request.param)


def on_cpu(name, env, flags=("--unchecked",)):
    return Kernel(SOURCE, name, device="cpu", env=env, flags=flags)


@pytest.mark.parametrize("flags", [["--unchecked"], []])
def test_each_kind_of_index_takes_its_own_path(env, flags):
    kernel = on_cpu("read", env, flags)
    x, points = whole_numbers(COUNT), whole_numbers(COUNT, 3)
    order = np.random.default_rng(2).permutation(COUNT).astype("i4")
    y = kernel.run(x=x, points=points, order=order, y=zeros(COUNT))["y"]
    clamped = np.append(x[1:], x[-1])
    np.testing.assert_array_equal(y, x[0] + x[::-1] + clamped + np.roll(x, -7) + points[:, 1] + 1)

    report = kernel.explain()
    vectors = 2 if env["ADJOIN_CPU"] == "avx2" and flags else 1
    assert [task["lanes"] for task in report["tasks"]] == [vectors * LANES[env["ADJOIN_CPU"]]] * 2
    for text, paths in {
        "total = x[0]": {"scalar"},
        "- 1 - i": {"strided"},
        "min(i + 1": {"vector"},
        "(i + 7) %": {"vector"},
        "points[i].y": {"strided"},
        "y[i] = total": {"vector"},
        "y[k] =": {"gather", "scatter"},
    }.items():
        assert choices(report, "access", kernel.line_of(text)) == paths, text


def test_a_loss_and_the_gradients_of_shared_weights_accumulate_in_registers(env):
    kernel = on_cpu("fit", env)
    x = whole_numbers(COUNT)
    arguments = {"x": x, "weights": np.array([2, -1], "f4"), "loss": zeros(1)}
    result = kernel.grad("weights", "loss", **arguments)
    residual = 2 * x - 1
    assert result["loss"] == residual @ residual
    np.testing.assert_array_equal(result["weights.grad"], [2 * residual @ x, 2 * residual.sum()])
    assert choices(kernel.explain(), "atomic") == {"accumulate"}
    assert choices(kernel.explain("--grad"), "atomic") == {"accumulate"}


@pytest.mark.parametrize("cells", [7, 140_000], ids=["few", "more_than_a_table_holds"])
def test_adds_to_cells_that_the_lanes_share_are_summed_across_them_late(env, cells):
    kernel, x = on_cpu("tally", env), whole_numbers(83)
    rows = np.random.default_rng(2).integers(0, cells, max(cells // 5, 50)).astype("i4")
    result = kernel.run(x=x, rows=rows, points=zeros(cells, 3), y=zeros(cells))
    k = np.arange(len(rows))
    taken = x != k[:, None] % 5
    terms = [taken @ x, taken.sum(1), taken.sum(1) * (k % 3)]
    expected = np.stack([np.bincount(rows, term, cells) for term in terms], 1)
    np.testing.assert_array_equal(result["points"], expected)
    np.testing.assert_array_equal(result["y"], np.bincount(rows, minlength=cells) * x.sum())
    assert choices(kernel.explain(), "reduction") == {"deferred"}


def test_vectors_at_listed_indices_are_right_in_runs_and_out_of_them(env):
    kernel, points = on_cpu("pull", env), whole_numbers(COUNT, 3)
    rng = np.random.default_rng(2)
    runs = [np.arange(start, COUNT)[: rng.integers(70)] for start in rng.integers(0, COUNT, 9000)]
    order = np.concatenate(runs).astype("i4")
    result = kernel.run(order=order, points=points, sums=points, copies=zeros(COUNT, 3))
    weights = np.bincount(order, np.arange(len(order)) % 3, COUNT)
    np.testing.assert_array_equal(result["sums"], points * (1 + weights[:, None]))
    np.testing.assert_array_equal(result["copies"][order], points[order])
    bundles = [each for each in kernel.explain()["decisions"] if each["choice"] == "bundle"]
    assert {each["topic"] for each in bundles} == {"access", "atomic"}
    assert all("lanes move together" in each["reason"] for each in bundles)


def test_the_interior_of_a_grid_needs_no_mask(env):
    kernel, x = on_cpu("blur", env), whole_numbers(5, 83)
    expected = -x
    expected[1:-1, 1:-2] = x[:-2, 1:-2] + 2 * x[2:, :-3] + 3 * x[1:-1, 3:]
    np.testing.assert_array_equal(kernel.run(x=x, y=zeros(5, 83))["y"], expected)
    assert choices(kernel.explain(), "branch") == {"interior"}


def check_squaring(kernel):
    x = np.linspace(1.01, 12, COUNT, dtype="f4")
    power = 2 ** np.ceil(np.log2(np.log(10) / np.log(x, dtype="f8"))).clip(0)
    slopes = kernel.grad("x", "y", x=x, y=zeros(COUNT))["x.grad"]
    np.testing.assert_allclose(slopes, power * x ** (power - 1), rtol=1e-4)


def test_the_records_of_a_divergent_loop_need_no_gather(env):
    kernel = on_cpu("square_past_ten", env)
    check_squaring(kernel)
    assert choices(kernel.explain("--grad"), "access") == {"vector"}


@pytest.mark.parametrize("shape", [(COUNT, 1), (COUNT, 3), (40, 37)])
def test_a_last_axis_of_any_length_is_labelled_in_order(env, shape):
    x = whole_numbers(*shape)
    rows, columns = np.indices(shape)
    y = on_cpu("label", env).run(x=x, y=zeros(*shape))["y"]
    np.testing.assert_array_equal(y, x + 1000 * rows + columns)


def test_only_a_last_axis_known_to_be_short_is_flattened_at_once(env):
    assert choices(on_cpu("label_pairs", env).explain(), "lanes") == {"flat"}
    assert choices(on_cpu("label", env).explain(), "lanes") == {"rows"}


@pytest.mark.parametrize("library", LIBRARIES, ids=lambda path: Path(path).name)
def test_each_installed_llvm_gives_the_same_gradient(library):
    kernel = on_cpu("square_past_ten", {"ADJOIN_LLVM": library})
    version = re.search(r"\d+", Path(library).name)[0]
    assert f"LLVM {version})" in kernel.explain_text()
    check_squaring(kernel)


FAULTY_LLVM = """
    #include <string.h>
    void LLVMGetVersion(unsigned *major, unsigned *minor, unsigned *patch) { *major = 26; }
    int LLVMGetTargetFromTriple(const char *triple, void **target, char **message) {
        *message = strdup("No such target");
        return 1;
    }
"""


def faulty_llvm(folder, real):
    """A release 26 that is `real`, except that it does not know this machine."""
    path = folder / "libLLVM.so.26.1"
    build = ["cc", "-shared", "-fPIC", "-o", path, real, "-x", "c", "-"]
    linking = ["-Wl,--no-as-needed", f"-Wl,-rpath,{Path(real).parent}"]
    subprocess.run([build[0], *linking, *build[1:]], input=FAULTY_LLVM, text=True, check=True)
    return str(path)


def test_an_llvm_that_cannot_start_gives_way_to_the_next(tmp_path):
    broken = faulty_llvm(tmp_path, LIBRARIES[0])
    devices = command("devices", env={"ADJOIN_LLVM": broken}).stdout
    assert "cannot start: No such target" in devices
    kernel = on_cpu("square_past_ten", {"LD_LIBRARY_PATH": str(tmp_path), "ADJOIN_LLVM": ""})
    assert int(re.search(r"LLVM (\d+)\)", kernel.explain_text())[1]) < 26
    check_squaring(kernel)


@pytest.mark.parametrize(
    ("library", "cause"),
    [
        ("none", "ADJOIN_LLVM=none"),
        ("libLLVM-missing.so", "'libLLVM-missing.so', which cannot be opened"),
        ("libm.so.6", "is not libLLVM 15 or later"),
    ],
)
def test_without_llvm_the_interpreter_runs_with_one_warning(library, cause):
    result = on_cpu("label_pairs", {"ADJOIN_LLVM": library}).run(y=zeros(2, 2))
    np.testing.assert_array_equal(result["y"], [[0, 1], [1000, 1001]])
    (warning,) = result.stderr.splitlines()
    assert warning.startswith("warning: ")
    assert cause in warning
    assert "libllvm15" in warning


def test_an_instruction_set_of_another_machine_is_an_error():
    foreign = "avx2" if "neon" in LANES else "neon"
    with fails(f"ADJOIN_CPU asks for '{foreign}', but this machine has only"):
        on_cpu("label_pairs", {"ADJOIN_CPU": foreign}).run(y=zeros(2, 2))
