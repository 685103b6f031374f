"""The CUDA device through the command: its report, its cache, its absence, and its declarations."""

import re
import subprocess

import numpy as np
import pytest

import cuda_tools
from harness import ROOT, Kernel, command, fails, zeros

needs_wheels = pytest.mark.skipif(not cuda_tools.PTXAS, reason="needs NVIDIA's wheels")
STAND_IN = {"ADJOIN_CUDA": cuda_tools.STAND_IN}

SOURCE = """
    Array = aj.types.ndarray(aj.f32, 1)

    @aj.kernel
    def axpy(a: aj.f32, x: Array, y: Array):
        for i in x:
            y[i] += a * x[i]

    @aj.kernel
    def total(x: Array) -> aj.f32:
        result = 0.0
        for i in x:
            result += x[i]
        return result

    @aj.kernel
    def splat(x: Array, y: aj.types.ndarray(aj.math.vec3, 1)):
        for i in x:
            y[int(x[i])] += aj.math.vec3(1, x[i], 2)

    @aj.kernel
    def spread(x: Array, y: aj.types.ndarray(aj.f32, 2)):
        for i in x:
            row, column = int(x[i]) // 7, int(x[i]) % 7
            for a, b in aj.static(aj.ndrange(3, 3)):
                y[row + a, column + b] += 1 + a
            y[column, row] += 100
            y[6 - row, column] += 1000
            y[2 * row, column] += 10000

    @aj.kernel
    def smooth(x: aj.types.ndarray(aj.f32, 2), y: aj.types.ndarray(aj.f32, 2)):
        for i, j in aj.ndrange(x.shape[0] - 1, y.shape[1]):
            y[i, j] = x[i, j] + x[i + 1, j] + x[i, j + 1]
"""


def kernel(name, **options):
    return Kernel(SOURCE, name, device="cuda", flags=["--unchecked"], **options)


def decisions(name):
    notes = kernel(name).explain()["decisions"]
    return {(note["topic"], note["choice"]) for note in notes}


# ---- Paths


def test_streams_are_wide_and_sums_are_combined_over_a_block():
    x = np.arange(5003, dtype="f4") % 11
    assert (kernel("axpy").run(a=2, x=x, y=x + 1)["y"] == 3 * x + 1).all()
    assert kernel("total").run(x=x)["return"] == x.sum()
    assert decisions("axpy") >= {("accesses", "wide"), ("load", "read_only"), ("block", "256")}
    assert decisions("total") >= {("accesses", "wide"), ("atomic", "block")}


def test_a_vectors_components_find_their_peers_together():
    x = np.sort(np.random.default_rng(0).integers(0, 40, 1000)).astype("f4")
    counts = np.bincount(x.astype(int))
    expected = np.stack([counts, counts * np.arange(40), 2 * counts], 1)
    assert (kernel("splat").run(x=x, y=zeros(40, 3))["y"] == expected).all()
    assert ("atomic", "warp") in decisions("splat")
    assert kernel("splat").explain_text("--after", "codegen").count("match.any") == 1


def test_a_stencil_of_adds_shares_one_search_and_other_adds_do_not():
    x = np.sort(np.random.default_rng(0).integers(0, 42, 500))
    row, column, expected = x // 7, x % 7, np.zeros((11, 9))
    for a, b in np.ndindex(3, 3):
        np.add.at(expected, (row + a, column + b), 1 + a)
    for cells, amount in [((column, row), 100), ((6 - row, column), 1e3), ((2 * row, column), 1e4)]:
        np.add.at(expected, cells, amount)
    assert (kernel("spread").run(x=x.astype("f4"), y=zeros(11, 9))["y"] == expected).all()
    assert kernel("spread").explain_text("--after", "codegen").count("match.any") == 4


@pytest.mark.parametrize("width", [16, 15])
def test_a_stencil_is_right_whether_or_not_its_rows_are_aligned(width):
    x = np.random.default_rng(0).integers(0, 99, (9, width + 4)).astype("f4")
    expected = x[:-1, :width] + x[1:, :width] + x[:-1, 1 : width + 1]
    assert (kernel("smooth").run(x=x, y=zeros(8, width))["y"] == expected).all()
    assert ("accesses", "wide") in decisions("smooth")


def test_machine_code_comes_from_the_disk_cache_for_the_same_kind_of_gpu(tmp_path):
    def outcome(**env):
        return kernel("total", env={"ADJOIN_CACHE": tmp_path} | env).explain()["cache"]["result"]

    assert [outcome(), outcome()] == ["miss", "hit"]
    assert kernel("total", env={"ADJOIN_CACHE": tmp_path}).run(x=np.ones(9, "f4"))["return"] == 9
    assert outcome(ADJOIN_TEST_GPUS="87", **STAND_IN) == "miss"
    refusal = {"ADJOIN_TEST_FAULT": "cuModuleLoadData:1:200"}
    assert outcome(ADJOIN_TEST_GPUS="87", **STAND_IN, **refusal) == "miss"


# ---- Failures


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"ADJOIN_CUDA": "/absent.so"}, "ADJOIN_CUDA names '/absent.so'"),
        ({"ADJOIN_CUDA": "libm.so.6"}, r"libm.so.6 lacks cu\w+; install a driver"),
        ({"ADJOIN_TEST_GPUS": "none"}, "found no GPU"),
        ({"ADJOIN_TEST_GPUS": "61"}, "sm_75 is the oldest"),
        ({"ADJOIN_TEST_FAULT": "cuInit:1:34"}, "the toolkit's stub; install NVIDIA's driver"),
        ({"ADJOIN_TEST_FAULT": "cuInit:1:803"}, "did not start"),
    ],
)
def test_a_machine_that_cannot_use_it_is_told_why(env, reason):
    listing = command("devices", env=STAND_IN | env).stdout
    assert re.search(rf"cuda\S* +not available: .*{reason}", listing)
    with fails(reason):
        kernel("total", env=STAND_IN | env).run(x=zeros(1))


def test_a_missing_library_or_compiler_names_what_to_install():
    listing = command("devices", env={"ADJOIN_CUDA": ""}).stdout
    assert re.search(r"cuda:0|cuda +not available: .*(install NVIDIA's|no GPU|nvidia-smi)", listing)
    with fails("install libnvidia-ptxjitcompiler1"):
        env = STAND_IN | {"ADJOIN_TEST_FAULT": "cuLinkAddData:1:221"}
        kernel("total", env=env).run(x=zeros(1))


def test_an_unchecked_access_out_of_bounds_loses_the_device():
    with fails("cuda:0 was lost.*out of bounds without checks"):
        kernel("axpy", env=STAND_IN).run(a=1, x=zeros(5000), y=zeros(4))


# ---- NVIDIA's own tools


@needs_wheels
def test_a_module_assembles_as_it_is_and_a_broken_one_is_noticed(tmp_path):
    for capability, target in [(75, "sm_75"), (86, "sm_80"), (90, "sm_90"), (120, "sm_90")]:
        env = STAND_IN | {"ADJOIN_TEST_GPUS": capability}
        text = kernel("total", env=env).explain_text("--after", "codegen")
        assert text.startswith(f".version {cuda_tools.TARGETS[target]}\n.target {target}\n")
        (tmp_path / "module.ptx").write_text(text)
        words = [cuda_tools.PTXAS, f"--gpu-name=sm_{capability}", "module.ptx"]
        subprocess.run(words, cwd=tmp_path, check=True)
    broken = text.split("\n", 3)[3].replace("red.global.add.f32", "red.global.add.s64")
    assert "red.global.add.s64" in cuda_tools.assemble(broken, "sm_90")


@needs_wheels
def test_a_clamp_is_hidden_in_a_way_that_the_optimising_assembler_survives():
    source = """
        @aj.kernel
        def k(x: aj.types.NDArray[aj.f32, 1], n: aj.i32):
            aj.loop_config(serialize=True)
            for i in range(n):
                x[0] += aj.Vector([1, 2, 3])[max(0, min(i - 2, 2))]
    """
    hidden = Kernel(source, device="cuda", flags=["--unchecked"], env=STAND_IN)
    text = hidden.explain_text("--after", "codegen")
    copies = re.findall(r"(?:min|max)\.s32 (%r\d+),.*\n\s*prmt\.b32 %r\d+, \1,", text)
    assert len(copies) == len(re.findall(r"(?:min|max)\.s32", text)) >= 3
    assert not cuda_tools.assemble(text, "sm_90", "-O3")


DECLARATIONS = r"""
#include <string.h>
#include <stdio.h>
#include <cuda.h>
#include "device/cuda/driver.h"

#define X(ours, theirs, value) _Static_assert((int)ours == (int)theirs, #theirs);
CUDA_CONSTANTS(X)
#undef X
#define X(name, version, parameters) \
    _Static_assert( \
        __builtin_types_compatible_p(__typeof__(cu##name), CudaResult parameters), #name);
CUDA_FUNCTIONS(X)
#undef X

#define SAME(ours, theirs) \
    _Static_assert(offsetof(CudaRows, ours) == offsetof(CUDA_MEMCPY2D, theirs), #theirs);
#define END(ours, theirs) \
    SAME(ours.memory_type, theirs##MemoryType) SAME(ours.address, theirs##Device) \
    SAME(ours.stride, theirs##Pitch)
END(source, src) END(target, dst) SAME(size, WidthInBytes) SAME(count, Height)
_Static_assert(sizeof(CudaRows) == sizeof(CUDA_MEMCPY2D), "size");

#define QUOTE(symbol) #symbol
#define SYMBOL(name) QUOTE(name)
int main(void) {
#define X(name, version, parameters) \
    if (strcmp(SYMBOL(cu##name), "cu" #name #version)) puts(SYMBOL(cu##name));
    CUDA_FUNCTIONS(X)
}
"""


@needs_wheels
def test_our_declarations_are_those_of_the_toolkits_header(tmp_path):
    headers = cuda_tools.wheel_file("include/cuda.h").parent
    words = ["cc", "-I", headers, "-I", ROOT / "src", "-xc", "-", "-o", tmp_path / "check"]
    subprocess.run(words, input=DECLARATIONS, text=True, check=True)
    # This one came with CUDA 12.8. Drivers keep the first version, which has the same type.
    assert subprocess.check_output(tmp_path / "check", text=True) == "cuEventElapsedTime_v2\n"
