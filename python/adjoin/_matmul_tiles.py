"""The kernel of `matmul`, and the sizes of tile that are worth trying on each device."""

import functools
from typing import Any, NamedTuple

from . import tile
from ._kernel import func, kernel
from ._scalar import ScalarType, bf16, f16, f32, f64, i8, i32
from ._staging import pipeline, static, tiles
from .types import NdarrayType, Template

Array: Any = NdarrayType
Static: Any = Template
Sizes = tuple[int, int, int]  # M, N and K

THIN = 8  # rows or columns
SUMS = {f16: f32, bf16: f32, f32: f32, f64: f64, i8: i32}


class Tiling(NamedTuple):
    rows: int
    columns: int
    depth: int
    stages: int


class Menu(NamedTuple):
    small: Tiling  # for products that are not worth tuning; every tactic takes it
    least: Sizes  # to which a tile shrinks for a thin product
    trial: Sizes  # past these, a larger product favours the same tiles
    tilings: tuple[tuple[int, int, int, int], ...]


# A panel of the right factor fits the first cache. Larger tiles copy less, and share out worse.
_CPU = Menu(
    Tiling(48, 64, 64, 1),
    (8, 16, 16),
    (2048, 2048, 512),
    (
        (256, 256, 128, 1),
        (512, 256, 128, 1),
        (512, 512, 128, 1),
        (192, 192, 128, 1),
        (96, 128, 128, 1),
    ),
)
_CPU_DOUBLES = _CPU._replace(tilings=((256, 128, 128, 1), (256, 256, 64, 1), (96, 128, 128, 1)))
# A thin product takes about as long as reading its large factor, so its tiles have long lines.
_CPU_THIN = Menu(
    _CPU.small,
    (1, 1, 8),
    (2048, 2048, 2048),
    ((64, 8, 1024, 1), (8, 2048, 8, 1), (1024, 8, 16, 1), (256, 256, 128, 1)),
)
# The first two are for wgmma, and the third for mma.
_CUDA_UNITS = Menu(
    Tiling(64, 64, 32, 2),
    (64, 64, 32),
    (4096, 4096, 4096),
    ((128, 256, 64, 4), (128, 128, 64, 6), (128, 128, 32, 3), (64, 128, 64, 4), (64, 64, 64, 3)),
)
# With halves, each fits in 48 KiB.
_VULKAN_UNITS = _CUDA_UNITS._replace(
    tilings=(
        (128, 256, 48, 2),
        (128, 128, 32, 2),
        (128, 128, 64, 2),
        (64, 128, 32, 2),
        (64, 64, 32, 2),
    )
)
_SCALAR = Menu(
    Tiling(32, 32, 16, 2),
    (16, 16, 8),
    (2048, 2048, 1024),
    ((128, 128, 16, 2), (128, 128, 8, 2), (128, 64, 16, 2), (64, 64, 16, 2), (32, 32, 32, 2)),
)


def menu_for(device: str, dtype: ScalarType, is_thin: bool = False) -> Menu:
    if device == "cpu" and is_thin:
        return _CPU_THIN
    if device == "cpu":
        return _CPU_DOUBLES if dtype is f64 else _CPU
    units = {"cuda": _CUDA_UNITS, "vulkan": _VULKAN_UNITS}
    return _SCALAR if dtype in (f32, f64) else units.get(device.partition(":")[0], _SCALAR)


def candidates(menu: Menu, sizes: Sizes) -> list[Tiling]:
    """No tile is longer than the product, or than the menu's least."""
    m, n, k = (max(pair) for pair in zip(sizes, menu.least, strict=True))
    shrunk = [
        Tiling(min(rows, m), min(columns, n), min(depth, k), stages)
        for rows, columns, depth, stages in menu.tilings
    ]
    return list(dict.fromkeys(shrunk))


@func
def _load(array: Static, i: Any, j: Any, shape: Static, is_flipped: Static) -> Any:
    if static(is_flipped):
        return tile.load(array, (j, i), (shape[1], shape[0])).T
    return tile.load(array, (i, j), shape)


@functools.cache
def kernel_for(tiling: Tiling, total: ScalarType, flips_a: bool, flips_b: bool) -> Any:
    rows, columns, depth, stages = tiling

    def matmul(a: Array, b: Array, out: Array) -> None:
        for i, j in tiles(out.shape, (rows, columns)):
            acc = tile.zeros((rows, columns), total)
            for k in pipeline(0, a.shape[0 if flips_a else 1], depth, stage=stages):
                left = _load(a, i, k, (rows, depth), flips_a)
                acc += left @ _load(b, k, j, (depth, columns), flips_b)
            tile.store(out, (i, j), acc.cast(out.dtype))

    return kernel(matmul)
