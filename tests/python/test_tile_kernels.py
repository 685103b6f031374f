"""Tiles from Python: on fields, on a tape, with a required tactic, and in the attention example."""

import runpy

import numpy as np
import pytest

import adjoin as aj
from harness import ROOT
from torch_tools import torch

Matrix = aj.types.NDArray[aj.f32, 2]
SHAPE = (np.int64(4), 16)


def layer(t, weights):
    """Plain Python, which is inlined."""
    return aj.tanh(t @ weights)


@aj.kernel
def multiply(a: Matrix, b: Matrix, c: Matrix):
    for i, j in aj.tiles(c.shape, SHAPE):
        acc = aj.tile.zeros(SHAPE)
        for k in aj.pipeline(0, a.shape[1], 4, stage=3):
            acc += aj.tile.load(a, (i, k), (4, 4)) @ aj.tile.load(b, (k, j), SHAPE)
        aj.tile.store(c, (i, j), acc * np.float32(2))


def launch():
    a, c = np.arange(35, dtype="f4").reshape(5, 7), np.zeros((5, 5), "f4")
    multiply(a, a.T, c)
    np.testing.assert_array_equal(c, 2 * a @ a.T)


@pytest.mark.cpu_only("it names the CPU's tactic")
def test_a_required_tactic_is_taken_or_is_an_error():
    for tactic in ("simd", "scalar"):
        aj.init(aj.cpu, require_tactic=tactic)
        launch()
        assert [each["tactic"] for each in multiply.report()["matmul"]] == [tactic]
    assert multiply.report()["matmul"][0]["declined"] == [
        {"tactic": "simd", "reason": "the required tactic is scalar"}
    ]

    @aj.kernel
    def serial(a: Matrix):
        aj.loop_config(serialize=True)
        for i in aj.tiles(3, 3):
            t = aj.tile.load(a, (i, 0), (3, 3))
            aj.tile.store(a, (i, 0), t @ t)

    aj.init(aj.cpu, require_tactic="simd")
    with pytest.raises(aj.AdjoinCompilationError, match=r"would run on 'scalar': .* runs in order"):
        serial(np.ones((3, 3), "f4"))
    aj.init(aj.cpu, require_tactic="wgmma")
    with pytest.raises(aj.AdjoinCompilationError, match=r"'wgmma' is required.*not a tactic of"):
        launch()


def test_python_cannot_make_a_tile():
    with pytest.raises(aj.AdjoinSyntaxError, match="call it in a kernel"):
        aj.tile.zeros((2, 2))


def test_steps_through_time_copy_nothing_on_a_tape():
    aj.init(aj.cpu, default_fp=aj.f64)
    steps, rng = 3, np.random.default_rng(0)
    x = aj.field(float, (steps + 1, 5, 3), offset=(0, -2, 0), needs_grad=True)
    w = aj.field(float, (3, 3), needs_grad=True)
    loss = aj.field(float, (), needs_grad=True)

    @aj.kernel
    def advance(t: int):
        for i in aj.tiles(5, 4):
            state = aj.tile.load(x, (t, i - 2, 0), (4, 3))
            state = layer(state, aj.tile.load(w, (0, 0), w.shape))
            aj.tile.store(x, (t + 1, i - 2, 0), state)
            if t == steps - 1:
                loss[None] += state.sum()

    states, weights = rng.normal(size=x.shape), rng.normal(size=w.shape)
    x.from_numpy(states)
    w.from_numpy(weights)
    with aj.ad.Tape(loss) as tape:
        for t in range(steps):
            advance(t)
    assert tape.statistics.bytes_copied == 0

    for t in range(steps):
        states[t + 1] = np.tanh(states[t] @ weights)
    adjoint, expected = np.ones((5, 3)), 0
    for t in reversed(range(steps)):
        adjoint = adjoint * (1 - states[t + 1] ** 2)
        expected, adjoint = expected + states[t].T @ adjoint, adjoint @ weights.T
    np.testing.assert_allclose(w.grad.to_numpy(), expected, rtol=1e-12)
    np.testing.assert_allclose(x.grad.to_numpy()[0], adjoint, rtol=1e-12)


def test_an_overwritten_tile_needs_a_tape():
    x = aj.field(float, 7, needs_grad=True)
    x.from_numpy(np.arange(7, dtype="f4"))

    @aj.kernel
    def square():
        for i in aj.tiles(x.shape, 4):
            aj.tile.store(x, i, aj.tile.load(x, i, 4) ** 2)

    with aj.ad.Tape():
        square()
        x.grad.fill(1)
    assert x.grad.to_numpy().tolist() == list(range(0, 14, 2))
    with pytest.raises(RuntimeError, match=r"which line \d+ overwrote"):
        square.grad()


def test_a_bare_gradient_does_not_read_a_tile_back_clipped():
    x, y = (aj.field(float, size, needs_grad=True) for size in (4, 2))
    total = aj.field(float, (), needs_grad=True)

    @aj.kernel
    def spread():
        for i in aj.tiles(4, 4):
            t = aj.tile.load(x, i, 4) * 2
            aj.tile.store(y, i, t)
            total[None] += (t * t).sum()
        for i in range(4):
            x[i] = 0

    x.fill(1)
    spread()
    total.grad[None] = 1
    with pytest.raises(RuntimeError, match=r"needs this value of 'x', which line \d+ overwrote"):
        spread.grad()


@pytest.mark.filterwarnings("error::adjoin.AdjoinWarning")
def test_debug_mode_ignores_what_lies_beyond_an_edge():
    aj.init(aj.cpu, debug=True)

    @aj.kernel
    def invert(x: aj.types.NDArray[aj.i32, 1]):
        for i in aj.tiles(x.shape, 4):
            aj.tile.store(x, i, 12 // aj.tile.load(x, i, 4))

    x = np.array([1, 2, 3], "i4")
    invert(x)
    assert x.tolist() == [12, 6, 4]


def test_attention_matches_torch_in_linear_memory():
    aj.init(aj.cpu)
    generator = torch.Generator().manual_seed(0)
    example = runpy.run_path(str(ROOT / "examples/attention.py"))
    *inputs, seed = (torch.randn((3, 2, 150, 8), generator=generator) for _ in range(4))
    inputs = [each.requires_grad_() for each in inputs]
    lengths = torch.tensor([150, 70, 0], dtype=torch.int32)
    found, expected = (
        example["with_gradients"](example[name], inputs, lengths, seed)
        for name in ("attention", "reference")
    )
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)

    # For each tile of keys, a worker keeps only the running maximum of its queries.
    report = example["attend"].report(grad=True)
    assert report["tape"]["saved"] == 1
    assert report["tape"]["bytes"] == 4 * -(-example["QUERIES"] // report["tasks"][0]["lanes"])


def test_attention_in_bf16_is_as_near_as_its_rounding():
    aj.init(aj.cpu)
    generator = torch.Generator().manual_seed(0)
    example = runpy.run_path(str(ROOT / "examples/attention.py"))
    *inputs, seed = (torch.randn((2, 1, 70, 16), generator=generator).bfloat16() for _ in range(4))
    lengths = torch.tensor([70, 33], dtype=torch.int32)
    found, expected = (
        example["with_gradients"](
            example[name], [each.to(dtype).requires_grad_() for each in inputs], lengths, seed
        )
        for name, dtype in (("attention", torch.bfloat16), ("reference", torch.float64))
    )
    for ours, exact in zip(found, expected, strict=True):
        assert (ours - exact).abs().max() <= 2**-7 * exact.abs().max()
