"""Tiles that are too large for a GPU's shared memory, and the CPU's blocks and panels."""

import re

import pytest

from tile_cases import Case, check


def product(tile, sizes, dtype="f32", flips=(False, False)):
    (rows, columns, depth), (m, n, k) = tile, sizes
    a = f"(k, i), {depth, rows}).T" if flips[0] else f"(i, k), {rows, depth})"
    b = f"(j, k), {columns, depth}).T" if flips[1] else f"(k, j), {depth, columns})"
    return Case(
        {
            "a": (dtype, *((k, m) if flips[0] else (m, k))),
            "b": (dtype, *((n, k) if flips[1] else (k, n))),
            "c": (dtype, m, n),
        },
        f"""
        for i, j in aj.tiles(c.shape, {rows, columns}):
            acc = aj.tile.zeros({rows, columns}, aj.{dtype})
            for k in aj.pipeline(0, {k}, {depth}, stage=3):
                acc += aj.tile.load(a, {a} @ aj.tile.load(b, {b}
            aj.tile.store(c, (i, j), acc)
        """,
        exact=True,
    )


@pytest.mark.recent_vulkan
@pytest.mark.parametrize(
    ("device", "depth"), [pytest.param("vulkan", 1024, marks=pytest.mark.slow), ("cuda", 4096)]
)
def test_factors_in_scratch_memory_give_the_same_product(device, depth):
    report = check(product((8, 8, depth), (9, 7, depth + 3)), device).explain_text()
    assert "tiles scratch" in report
    assert re.search("pipeline plain.*3 slots do not fit", report)


@pytest.mark.parametrize("instruction_set", ["", "sse"])
@pytest.mark.parametrize(
    ("dtype", "flips"), [("f32", (False, False)), ("f32", (True, True)), ("f64", (True, False))]
)
def test_the_cpu_has_blocks_and_panels_left_over(instruction_set, dtype, flips):
    case = product((16, 144, 32), (35, 150, 100), dtype, flips)
    kernel = check(case, "cpu", {"ADJOIN_CPU": instruction_set})
    report = kernel.explain_text()
    assert set(re.findall(r"prefetch @(\w+)", kernel.explain_text("--after", "lower"))) == {
        "a",
        "b",
    }
    assert "matmul simd" in report
    assert "checked at run time" not in report
    assert ("scatter" in report) == flips[1]
    assert "gather" not in report


@pytest.mark.parametrize(
    ("depth", "flips", "path"),
    [(32, False, "dots"), (30, False, "blocks.*not a multiple"), (32, True, "blocks.*transposed")],
)
def test_the_cpu_multiplies_by_a_column_along_the_depth(depth, flips, path):
    kernel = check(product((12, 1, depth), (13, 1, 70), flips=(flips, False)), "cpu")
    assert re.search(f"column {path}", kernel.explain_text())


def test_the_cpu_clips_a_large_tile_at_every_edge():
    body = """
        for i, j in aj.tiles((4, 4), (1, 1)):
            t = aj.tile.load(a, (i - 1, j - 1), (32, 32))
            aj.tile.store(c, (32 * i, 32 * j), t @ t)
            aj.tile.store(d, (i, j, i - 1, j - 1), aj.tile.load(a, (j - 1, i - 1), (32, 32)))
            aj.tile.atomic_add(e, (i - 1, j - 1), t)
    """
    arrays = {"a": (33, 33), "c": (128, 128), "d": (4, 4, 33, 33), "e": (33, 33)}
    parameters = {name: ("f32", *shape) for name, shape in arrays.items()}
    check(Case(parameters, body, exact=True), "cpu")
