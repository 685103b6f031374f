"""Each misuse of a tile gets a diagnostic that names the cause and the way out."""

import pytest

from harness import fails, zeros
from language import kernel

PARAMETERS = """
x: aj.types.NDArray[aj.f32, 2], v: aj.types.NDArray[aj.math.vec2, 1], n: int,
codes: aj.types.formatted("r8_unorm", aj.f32, ndim=1),
edge: aj.types.ndarray(aj.f32, 1, boundary="clamp")
"""
ARGUMENTS = {"x": zeros(4, 8), "v": zeros(4, 2), "n": 2, "codes": zeros(4), "edge": zeros(4)}

MISTAKES = {
    "t + aj.tile.arange(4)": r"shapes \(4, 8\) and \(4,\), which do not broadcast.*\[:, None\]",
    "aj.select(t.T > 0, t, 0)": r"select with tiles of shapes \(8, 4\) and \(4, 8\)",
    "t + v[0]": "a tile and a vector of 2; a tile combines with tiles and scalars",
    "t @ t": r"\(4, 8\) tile of f32 by a \(4, 8\) tile.*inner sizes",
    "t @ x": "by an array with '@', which takes two tiles; aj.tile.load",
    "t @ 2": r"takes two tiles; use '\*'",
    "t.cast(aj.i64) @ t.T.cast(aj.i64)": "tiles of i64; convert them",
    "if t > 0: pass": "tile of u1 is neither true nor false.*aj.select",
    "while t: pass": "neither true nor false",
    "0 < t < 1": "neither true nor false.*'&'",
    "assert t > 0": "neither true nor false",
    "for k in range(t): pass": r"must be an integer, not a \(4, 8\) tile",
    "for row in t: pass": "cannot iterate over a tile; reduce it",
    "print(f'{t}')": "cannot print a tile; store it",
    "t[0, 0]": "only ':', '...' and None as indices.*aj.select",
    "t[..., ...]": "only one '...'",
    "t[:, :, None]": "too many axes",
    "t[:, :] = t": "only a whole variable",
    "t.sum(axis=2)": "has no axis 2",
    "x[aj.tile.arange(4), 0]": "a tile cannot be an index; aj.tile.load",
    "x[0, 0] += t": "in one element of an array; use aj.tile.store",
    "t = t.T": r"cannot store a \(8, 4\) tile of f32 in a \(4, 8\) tile.*keeps the shape",
    "t = t.sum()": "cannot store an f32 in a .* keeps the shape",
    "s = 0.0; s += t": "tile of f32 in an f32.*start it with aj.tile.zeros",
    "t if n else t.T": "a run-time condition cannot choose between a .* tile",
    "aj.atomic_add(t, 1)": "cannot change a tile",
    "aj.tile.zeros((n, 4))": "the shape of a tile must be known at compile time",
    "aj.tile.zeros((2, 2, 2))": "one or two axes, not 3",
    "aj.tile.zeros(0)": "from 1 to 4096 elements, not 0",
    "aj.tile.arange(4097)": "from 1 to 4096 elements, not 4097",
    "aj.tile.arange(1024)[:, None] + aj.tile.arange(257)": "too large.*at most 262144",
    "aj.tile.load(x, (0,), 4)": "'x' has 2 dimensions but is indexed with 1",
    "aj.tile.load(x, (0, 0.5), 4)": "the index of a tile must be an integer",
    "aj.tile.load(x, (0, 0), 4, fill=t)": "filled with a scalar",
    "aj.tile.load(t, (0, 0), 4)": "needs an array, not a",
    "aj.tile.load(v, 0, 4)": "'v' holds vectors or matrices",
    "aj.tile.load(codes, 0, 4)": "formatted as r8_unorm; pass it as a plain array",
    "aj.tile.load(edge, 0, 4)": "clamped, since a tile is clipped",
    "aj.tile.store(x, (0, 0), 1.0)": "needs a tile, not a float; .*aj.tile.full",
    "for k in aj.pipeline(4, stage=0): pass": "from 1 to 32 stages, not 0",
    "for k in aj.pipeline(4, stage=n): pass": "'stage' must be known at compile time",
    "for k in aj.pipeline(0, 4, 0): pass": "step of a range cannot be zero",
    "for k in aj.tiles(8, (2, 2)): pass": "2 tile sizes for 1 dimension",
}


def in_loop(statement):
    body = f"for i in aj.tiles(4, 4):\n    t = aj.tile.load(x, (i, 0), (4, 8))\n    {statement}"
    return kernel(body, PARAMETERS)


@pytest.mark.parametrize("statement", MISTAKES)
def test_a_mistake_is_named_at_its_line(statement):
    mistaken = in_loop(statement)
    with fails(MISTAKES[statement]) as failure:
        mistaken.run(**ARGUMENTS)
    assert failure.stderr.startswith(f"kernel.py:{mistaken.source.count(chr(10))}:")


@pytest.mark.parametrize("place", ["", "for i in range(4): "])
def test_a_tile_needs_its_loop(place):
    with fails(r"only inside a loop over aj.tiles\(...\); put this in one"):
        kernel(f"{place}aj.tile.load(x, (0, 0), (4, 8))", PARAMETERS).run(**ARGUMENTS)


def test_a_tile_cannot_leave_its_loop():
    top = """
    @aj.func
    def first(x):
        for i in aj.tiles(4, 4):
            return aj.tile.load(x, (i, 0), (4, 8))
    """
    body = "t = first(x)\nfor i in aj.tiles(4, 4):\n    aj.tile.store(x, (i, 0), t)"
    with fails("has left the loop over aj.tiles.*store it in an array"):
        kernel(body, PARAMETERS, top).run(**ARGUMENTS)


@pytest.mark.parametrize(
    ("statement", "warning"),
    [
        ("t = t.cast(aj.bf16)", "the tile of bf16 becomes f32 again; use another name"),
        ("aj.tile.store(x, (0, 0), t.cast(aj.f64))", "storing f64 in f32 may lose precision"),
    ],
)
def test_a_silent_conversion_gets_a_warning(statement, warning):
    assert warning in in_loop(statement).run(**ARGUMENTS).warnings


def test_scalars_beside_tiles_are_still_checked():
    with fails("index 4 is out of bounds for axis 0 of 'x'"):
        in_loop("x[i + 4, 0] = t.sum()").run(**ARGUMENTS)
