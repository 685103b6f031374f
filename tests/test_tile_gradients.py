"""What the derivatives of tiles cost, and where they are refused."""

import numpy as np
import pytest

import tile_cases
from harness import Kernel, command, fails, zeros
from language import kernel
from tile_cases import CASES, DEVICES, check_product, product

ARRAYS = "x: aj.types.NDArray[aj.f32, 1], y: aj.types.NDArray[aj.f32, 1]"


@pytest.mark.parametrize(
    ("device", "dtype", "transposed"),
    [("interp", "f64", "a"), ("interp", "bf16", "ab"), *((each, "f16", "") for each in DEVICES)],
)
def test_a_products_gradient_is_two_products_on_its_tactic(device, dtype, transposed):
    case = product(dtype, (16, 16, 16), stage=3, transposed=transposed)
    checked = check_product(case, (19, 17, 35), device, gradient=True)
    forward, backward = checked.explain(), checked.explain("--grad")
    assert [each["tactic"] for each in backward["matmul"]] == 2 * [forward["matmul"][0]["tactic"]]
    assert backward["pipeline"] == forward["pipeline"]
    assert (backward["tape"]["saved"], backward["tape"]["bytes"]) == (0, 0)


@pytest.mark.parametrize(
    ("dtype", "expected"), [("f16", [0, 4, np.inf]), ("bf16", [2.0**-25, 4, 2.0**16])]
)
def test_a_products_gradient_has_the_range_of_its_factors(dtype, expected):
    multiply = Kernel(product(dtype, (4, 4, 4)).source)
    a, b = (np.ones(shape, tile_cases.STORAGE[dtype]) for shape in ((3, 1), (1, 1)))
    seed = np.array([[2.0**-25], [4], [2.0**16]], "f4")
    result = multiply.grad("a", {"c": seed}, a=a, b=b, c=zeros(3, 1))
    assert result["a.grad"].ravel().tolist() == expected


def test_a_shallow_products_gradient_keeps_the_widest_tactic():
    checked = check_product(product("bf16", (64, 64, 32)), (65, 70, 40), "cuda", gradient=True)
    (forward,) = checked.explain()["matmul"]
    assert [each["tactic"] for each in checked.explain("--grad")["matmul"]] == 2 * [
        forward["tactic"]
    ]


@pytest.mark.parametrize("instruction_set", ["sse", "avx2", "avx512"])
@pytest.mark.parametrize(
    ("dtype", "tile", "transposed"),
    [("f32", (8, 32, 3), ""), ("f16", (7, 69, 12), "a"), ("f64", (10, 1, 48), "b")],
)
def test_the_cpu_multiplies_any_columns_in_vectors(instruction_set, dtype, tile, transposed):
    env = {"ADJOIN_CPU": instruction_set}
    if "this machine has only" in command("devices", env=env).stdout:
        pytest.skip(f"needs hardware: {instruction_set}")
    case = product(dtype, tile, transposed=transposed)
    checked = check_product(case, (11, 75, 23), "cpu", env, gradient=True)
    products = checked.explain()["matmul"] + checked.explain("--grad")["matmul"]
    assert [each["tactic"] for each in products] == 3 * ["simd"]


def test_a_loop_before_an_activation_saves_nothing():
    source = product("f32", (8, 8, 4)).source.replace("(i, j), acc", "(i, j), aj.tanh(acc)")
    report = Kernel(source).explain("--grad")
    assert (report["tape"]["saved"], report["tape"]["bytes"]) == (0, 0)
    assert [each["lowering"] for each in report["pipeline"]] == ["slots", "slots"]


@pytest.mark.parametrize("name", ["control flow", "stores feed loads"])
def test_saving_every_tile_gives_the_same_gradient(name):
    tile_cases.check_gradient(CASES[name], env={"ADJOIN_SAVE_EVERYTHING": 1})


@pytest.mark.parametrize("device", DEVICES)
def test_carried_tiles_outgrow_the_room_for_them(device):
    body = """
    for i in aj.tiles(9, 4):
        t = aj.tile.load(x, i, 4)
        for _ in range(20 * i):
            t = t + 0.01 * aj.sin(t)
        aj.tile.store(y, i, t)
    """
    case = tile_cases.Case({"x": ("f64", 9), "y": ("f64", 9)}, body, wrt="x")
    tile_cases.check_gradient(case, device)


def test_ties_share_and_detached_tiles_get_nothing():
    body = """
    for i in aj.tiles(4, 4):
        t = aj.tile.load(x, i, 4)
        y[0] = t.max() + 10 * t.min() + aj.detach(t).sum()
        aj.stop_grad(x)
        y[1] = aj.tile.load(x, i, 4).sum()
    """
    arguments = {"x": np.array([3, np.nan, 3, 1], "f4"), "y": zeros(2), "x.dual": [2, 4, 6, 8]}
    result = kernel(body, ARRAYS).grad("x", "y", **arguments)
    assert result["x.grad"].tolist() == [0.5, 0, 0.5, 10]
    assert result["y.dual"].tolist() == [4 + 80, 0]


def test_elements_beyond_the_edge_do_not_spoil_a_gradient():
    body = """
    for i in aj.tiles(3, 4):
        aj.tile.store(y, i, x[0] * aj.log(aj.tile.load(x, i, 4)))
    """
    result = kernel(body, ARRAYS).grad("x", "y", x=np.array([1, 2, 4], "f4"), y=zeros(3))
    np.testing.assert_allclose(result["x.grad"], [1 + np.log(8), 0.5, 0.25], rtol=1e-6)


@pytest.mark.parametrize(
    "statement",
    [
        "aj.tile.store(x, i, aj.tile.load(x, i - 1, 4) * 2)",
        "aj.tile.store(x, i, aj.tile.load(x, i, 5) * 2)",
        "aj.tile.store(x, i, aj.tile.load(x, i, 4) * x[i + 4])",
        "aj.tile.store(y, 0, aj.tile.load(x, i, 4))",
    ],
)
def test_tiles_that_race_have_no_gradient(statement):
    racing = kernel(f"for i in aj.tiles(8, 4):\n    {statement}", ARRAYS)
    with fails("cannot differentiate a race"):
        racing.grad("x", "y" if "(y" in statement else "x", x=np.ones(12, "f4"), y=zeros(12))
