"""Tiles, their products and pipelined loops give what NumPy does.

ADJOIN_SEEDS asks for more random kernels on each device.
"""

import os
import re

import numpy as np
import pytest

import tile_cases
from harness import Kernel, zeros
from language import kernel, printed
from random_tiles import random_case
from tile_cases import BOUNDS, CASES, LOWERINGS, check, check_bounds, check_product, product

SEEDS = int(os.environ.get("ADJOIN_SEEDS", "14"))


@pytest.fixture(params=tile_cases.DEVICES)
def device(request):
    return request.param


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.wrt])
def test_a_case_matches_numpy(name, device):
    check(CASES[name], device)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.wrt])
def test_a_case_and_its_gradient_match_numpy(name, device):
    tile_cases.check_gradient(CASES[name], device, tangents=device == "interp")


@pytest.mark.parametrize("dtype", ["f32", "f64", "f16", "bf16", "i8"])
def test_a_product_has_any_size(dtype):
    sizes = [(1, 1, 1), (1, 9, 4), (7, 1, 13), (5, 6, 0), (12, 10, 8), (13, 11, 17)]
    check_product(product(dtype, (6, 5, 4), stage=3), sizes)


@pytest.mark.parametrize(
    ("dtype", "tile", "transposed"),
    [("f32", (16, 32, 8), ""), ("f16", (16, 16, 16), "b"), ("i8", (3, 7, 5), "a")],
)
def test_a_ragged_product(device, dtype, tile, transposed):
    check_product(product(dtype, tile, transposed=transposed), (19, 35, 41), device)


@pytest.mark.parametrize("lowering", LOWERINGS)
def test_a_pipeline_takes_any_bounds_at_run_time(device, lowering):
    check_bounds(BOUNDS, device, {"ADJOIN_PIPELINE": lowering})


@pytest.mark.parametrize("lowering", LOWERINGS)
def test_a_pipeline_takes_any_constant_bounds(lowering):
    checked = check_bounds(BOUNDS, env={"ADJOIN_PIPELINE": lowering}, constant=True)
    pipelines = checked.explain()["pipeline"]
    assert [each["lowering"] for each in pipelines] == [lowering] * (len(BOUNDS) - 1)


def test_the_lowerings_round_alike(device):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=shape).astype("f4") for shape in ((3, 29), (29, 16)))
    results = set()
    for lowering in LOWERINGS:
        source = product("f32", (4, 16, 4), stage=3).source
        multiply = Kernel(source, device=device, env={"ADJOIN_PIPELINE": lowering})
        assert [each["lowering"] for each in multiply.explain()["pipeline"]] == [lowering]
        results.add(multiply.run(a=a, b=b, c=zeros(3, 16))["c"].tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("capability", [80, 90])
def test_a_ring_of_copies_has_one_body_for_any_stages(capability):
    def lines(stage):
        source = product("f16", (64, 64, 32), stage).source
        multiply = Kernel(source, device="cuda", env={"ADJOIN_TEST_GPUS": capability})
        (pipeline,) = multiply.explain()["pipeline"]
        assert (pipeline["lowering"], pipeline["stages"]) == ("slots", stage)
        return multiply.explain_text("--after", "tiles").count("\n")

    assert lines(7) == lines(3)


def test_a_pipeline_without_tiles_is_a_serial_range(device):
    body = "\n".join(f"for k in aj.pipeline{each}:\n    print(k)" for each in [*BOUNDS, (3,)])
    body += "\nfor n, k in enumerate(reversed(aj.pipeline(1, 4, stage=4))):\n    print(10 * n + k)"
    expected = [k for each in [*BOUNDS, (3,)] for k in range(*each)] + [3, 12, 21]
    assert printed(body, device=device) == list(map(str, expected))


@pytest.mark.parametrize("seed", range(30))
def test_a_random_kernel_and_its_derivatives(seed):
    tile_cases.check_gradient(random_case(seed), tangents=True)


@pytest.mark.parametrize(
    "seed", [100, *(pytest.param(100 + n, marks=pytest.mark.slow) for n in range(1, SEEDS))]
)
def test_a_random_kernel_on_each_device(device, seed):
    tile_cases.check_gradient(random_case(seed), device)


def test_shapes_and_types_follow_the_rules():
    expected = {
        "h @ h.T": "(4, 4) f32",
        "h.cast(aj.bf16) @ h.T": "(4, 4) f32",
        "h.cast(aj.f64) @ h.T": "(4, 4) f64",
        "h.cast(aj.i8) @ h.T.cast(aj.i8)": "(4, 4) i32",
        "h @ h.sum(0)": "(4,) f32",
        "h * h": "(4, 8) f16",
        "h * 0.5": "(4, 8) f32",
        "h.max(axis=1, keepdims=True)": "(4, 1) f16",
        "(h > 0).sum(-2)[None]": "(1, 8) i32",
        "h[...]": "(4, 8) f16",
        "h.sum(0)[:, ...]": "(8,) f32",
        "h.sum(0)[..., None]": "(8, 1) f32",
        "h.sum(0)[:, None, ...]": "(8, 1) f32",
        "h.sum(0)[None, ...]": "(1, 8) f32",
        "h.sum(0)[..., None, :]": "(1, 8) f32",
        "aj.bit_cast(h, aj.u16)": "(4, 8) u16",
        "round(aj.one(h))": "(4, 8) i32",
        "aj.tile.arange(3)[:, None] + aj.tile.arange(2, dtype=aj.i64)": "(3, 2) i64",
    }
    body = "for _ in aj.tiles(1, 1):\n    h = aj.tile.zeros((4, 8), aj.f16)"
    body += "".join(f"\n    aj.static_print(({text}).shape, ({text}).dtype)" for text in expected)
    assert dict(zip(expected, printed(body), strict=True)) == expected


def test_f32_factors_keep_every_bit(device):
    a = np.full((16, 16), 1 + 2**-20, "f4")
    result = Kernel(product("f32", (16, 16, 16)).source, device=device).run(
        a=a, b=np.eye(16, dtype="f4"), c=zeros(16, 16)
    )
    np.testing.assert_array_equal(result["c"], a)


def test_a_huge_unsigned_index_is_outside(device):
    body = """
    for n in aj.tiles(at.shape[0], 1):
        aj.tile.store(seen, (n, 0), aj.tile.load(x, at[n], 4, fill=7))
        aj.tile.store(stored, at[n], aj.tile.full(4, 5))
        aj.tile.atomic_add(added, at[n], aj.tile.full(4, 5))
    """
    row = "aj.types.NDArray[aj.i32, 1]"
    parameters = f"x: {row}, stored: {row}, added: {row}, seen: aj.types.NDArray[aj.i32, 2]"
    result = kernel(body, parameters + ", at: aj.types.NDArray[aj.u64, 1]", device=device).run(
        at=np.array([2**64 - 1, 2**64 - 3, 2**63, 2**63 - 1, 2**32, 2], "u8"),
        x=np.arange(4),
        stored=zeros(4),
        added=zeros(4),
        seen=zeros(6, 4),
    )
    assert result["seen"].tolist() == 5 * [[7, 7, 7, 7]] + [[2, 3, 7, 7]]
    assert result["stored"].tolist() == result["added"].tolist() == [0, 0, 5, 5]


@pytest.mark.parametrize(
    "device", ["interp", "cpu", "cuda", "hip", pytest.param("vulkan", marks=pytest.mark.slow)]
)
def test_operators_that_loop_give_each_element_its_own_result(device):
    """The largest quotients take many rounds of long division, and their neighbours none."""
    body = """
    for i, j in aj.tiles((a.shape[0], b.shape[0]), (4, 8)):
        s, t = aj.tile.load(a, i, 4)[:, None], aj.tile.load(b, j, 8)
        aj.tile.store(y, (0, i, j), s % t)
        aj.tile.store(y, (1, i, j), s // t)
        aj.tile.store(y, (2, i, j), aj.raw_mod(s, t))
        aj.tile.store(y, (3, i, j), t ** (aj.tile.arange(4)[:, None] * 3 - i))
    """
    row = "aj.types.NDArray[aj.f32, 1]"
    a, b = np.array([7.5, -3e30, 1e9, 0.25, -6], "f4"), np.array([2, -0.3, 7e-4, 1, -4], "f4")
    program = kernel(body, f"a: {row}, b: {row}, y: aj.types.NDArray[aj.f32, 3]", device=device)
    y = program.run(a=a, b=b, y=zeros(4, 5, 5))["y"]
    np.testing.assert_array_equal(y[0], a[:, None] % b)
    np.testing.assert_allclose(y[1], a[:, None] // b, rtol=3e-7)
    np.testing.assert_array_equal(y[2], np.fmod(a[:, None], b))
    np.testing.assert_allclose(y[3], b ** np.array([0, 3, 6, 9, -4])[:, None], rtol=1e-6)


def test_operators_that_loop_have_derivatives():
    body = """
    for i in aj.tiles(y.shape, 4):
        s, t = aj.tile.load(a, i, 4), aj.tile.load(b, i, 4)
        aj.tile.store(y, i, s % t + t ** aj.tile.arange(4) + 2 ** (aj.tile.arange(4) - 1))
    """
    row = "aj.types.NDArray[aj.f64, 1]"
    a, b = np.array([7.5, 3e20, -1.0]), np.array([2, 0.3, 4])
    found = kernel(body, f"a: {row}, b: {row}, y: {row}").grad("a,b", "y", a=a, b=b, y=zeros(3))
    np.testing.assert_allclose(found["y"], a % b + b ** [0, 1, 2] + [0, 1, 2], rtol=1e-14)
    np.testing.assert_array_equal(found["a.grad"], [1, 1, 1])
    np.testing.assert_allclose(found["b.grad"], [0, 1, 8] - a // b, rtol=1e-14)


def test_scalar_effects_happen_once_for_each_tile(device):
    body = """
    for i in aj.tiles(x.shape[0], 16):
        total = aj.tile.load(x, i, 16).sum()
        count[0] += 1
        if i == 16:
            print(total)
    """
    parameters = "x: aj.types.NDArray[aj.i32, 1], count: aj.types.NDArray[aj.i32, 1]"
    result = kernel(body, parameters, device=device).run(x=np.arange(40), count=zeros(1))
    assert (result["count"][0], result.stdout) == (3, f"{sum(range(16, 32))}\n")


@pytest.mark.parametrize("update", ["acc += {}", "acc = acc + {}", "acc = {} + acc"])
def test_a_sum_joins_its_product(update):
    source = re.sub(r"acc \+= (.*)", lambda m: update.format(m[1]), product("i8", (4, 4, 4)).source)
    code = Kernel(source).explain_text("--after", "split")
    (carried,) = re.findall(r"= loop .*, (%\d+):i32\) {", code)
    assert re.findall(r"= product .*, (\S+)\n", code) == [carried]


def test_the_report_lists_products_and_pipelines():
    multiply = Kernel(product("f32", (8, 8, 8), stage=3).source)
    report = multiply.explain()
    assert report["matmul"] == [
        {"line": multiply.line_of(" @ "), "tactic": "scalar", "declined": []}
    ]
    line = multiply.line_of("aj.pipeline")
    assert report["pipeline"] == [{"line": line, "lowering": "slots", "stages": 3, "reason": None}]

    (feeding,) = Kernel(CASES["stores feed loads"].source).explain()["pipeline"]
    assert (feeding["lowering"], feeding["stages"]) == ("plain", 1)
    assert "'y'" in feeding["reason"]


def test_tiles_that_no_other_iteration_touches_need_no_atomics():
    def updates(step):
        body = f"for i in aj.tiles(99, {step}):\n    aj.tile.atomic_add(x, i, aj.tile.arange(8))"
        decisions = kernel(body, "x: aj.types.NDArray[aj.i32, 1]").explain()["decisions"]
        return [each["choice"] for each in decisions if each["topic"] == "update"]

    assert (updates(8), updates(7)) == (["plain"], ["atomic"])
