"""The paths that Vulkan takes on a GPU, from the language down; unit/ has their edge cases."""

import numpy as np
import pytest

from harness import Kernel, zeros
from spirv_rules import Module
from vulkan_tools import as_gpu, has, masked

pytestmark = pytest.mark.recent_vulkan

SOURCE = """
    Array = aj.types.ndarray(aj.f32, 1)

    @aj.kernel
    def axpy(a: aj.f32, x: Array, y: Array):
        for i in x:
            y[i] += a * x[i]

    @aj.kernel
    def energy(k: aj.f32, x: Array, total: Array):
        for i in x:
            total[0] += k * x[i] * x[i]

    @aj.kernel
    def row_sums(x: aj.types.ndarray(aj.f32, 2), y: Array):
        for i, j in x:
            y[i] += x[i, j]
"""
X = np.arange(5003, dtype="f4") % 11


def kernel(name, mask, is_gpu=True):
    env = masked(mask) | as_gpu(is_gpu)
    return Kernel(SOURCE, name, device="vulkan", flags=["--unchecked"], env=env)


def decisions(kernel):
    return {(n["topic"], n["choice"]): n["reason"] for n in kernel.explain()["decisions"]}


def test_a_stream_has_a_vector_view_and_a_scalar_one_and_both_are_aliased(reach):
    axpy = kernel("axpy", reach)
    result = axpy.run(a=2, x=X, y=X + 1)
    np.testing.assert_array_equal(result["y"], 3 * X + 1)
    assert ("accesses", "wide") in decisions(axpy)
    memories = Module(result.modules[0]).memories()
    found = [{(access.length, access.is_aliased) for access in memory} for memory in memories]
    assert found == 2 * [{(1, True), (4, True)}]


def test_a_sum_and_a_scalars_gradient_are_totals(reach):
    energy = kernel("energy", reach)
    result = energy.grad("x,k", "total", k=2, x=X, total=zeros(1))
    assert (result["total"], result["k.grad"]) == (2 * X @ X, X @ X)
    np.testing.assert_array_equal(result["x.grad"], 4 * X)
    assert decisions(energy).keys() >= {("accesses", "wide"), ("atomic", "block")}


def test_the_lanes_of_a_row_meet_at_its_cell():
    sums = kernel("row_sums", "")
    for width in (100, 37):
        x = X[: 9 * width].reshape(9, width)
        np.testing.assert_array_equal(sums.run(x=x, y=zeros(9))["y"], x.sum(1))
    assert ("atomic", "subgroup" if has("subgroupArithmetic") else "per_lane") in decisions(sums)


@pytest.mark.parametrize("mask", ["", "subgroupArithmetic"])
def test_ones_survive_beside_a_large_sum_just_if_their_lanes_meet(mask):
    sums = np.full(4097, 2**24, "f4")  # too many for a workgroup to have a copy
    y = kernel("row_sums", mask).run(x=np.ones((2, 257), "f4"), y=sums)["y"]
    assert (y[:2] > 2**24).tolist() == 2 * [has("subgroupArithmetic", mask)]


def test_a_device_that_is_no_gpu_says_so():
    found = decisions(kernel("axpy", "", is_gpu=False))
    assert found["accesses", "single"] == "the device is not treated as a GPU"
