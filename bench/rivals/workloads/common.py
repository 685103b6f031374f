"""The little that the workloads share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

TILE = 2048  # floats that one of Warp's blocks adds up


def uniform(random: np.random.Generator, low: float, high: float, *shape: int) -> NDArray[Any]:
    return low + (high - low) * random.random(shape, np.float32)


def indexer(ti: Any, has_time_axis: bool) -> Any:
    """`x[at(t, i)]` is `x[t, i]` with a time axis, and `x[i]` without."""

    def timed(t, i):
        return ti.Vector([t, i])

    def in_place(t, i):
        return i

    return ti.func(timed if has_time_axis else in_place)


def frames(wp: Any, count: int, shape: Any, dtype: Any, are_distinct: bool = True) -> list[Any]:
    """An array of Warp's for each step, or one array that many times."""
    made = [
        wp.zeros(shape, dtype=dtype, requires_grad=True)
        for _ in range(count if are_distinct else 1)
    ]
    return made if are_distinct else made * count


def summer(wp: Any, module: str, squares_errors: bool) -> Callable[[Any, Any, Any], None]:
    """Adds to a total the squared differences of two arrays, or else their products.

    It is for Warp, which on a GPU needs tiles so that its threads do not all add to one cell.
    The kernel joins the caller's module, since Warp pays for each module that it compiles.
    """
    floats = wp.array[float]
    is_tiled = wp.get_device().is_cuda

    @wp.func
    def term(a: float, b: float):
        if wp.static(squares_errors):
            return (a - b) * (a - b)
        else:
            return a * b

    def by_tiles(a: floats, b: floats, total: floats):
        start = wp.tid() * TILE
        terms = wp.tile_map(term, wp.tile_load(a, TILE, start), wp.tile_load(b, TILE, start))
        wp.tile_atomic_add(total, wp.tile_sum(terms))

    def by_elements(a: floats, b: floats, total: floats):
        i = wp.tid()
        wp.atomic_add(total, 0, term(a[i], b[i]))

    kernel = wp.kernel(by_tiles if is_tiled else by_elements, module=module)

    def add_up(a: Any, b: Any, total: Any) -> None:
        a, b = (each.view(wp.float32).flatten() for each in (a, b))
        if is_tiled:
            wp.launch_tiled(kernel, dim=[-(-a.size // TILE)], inputs=[a, b, total], block_dim=256)
        else:
            wp.launch(kernel, a.size, [a, b, total])

    return add_up
