"""`copy_from`. Being a launch, a copy converts, runs in parallel, and carries derivatives."""

import itertools
import math
from typing import Any

from . import _core, _runtime
from ._allocation import VALUES, Allocation, Shape
from ._cells import Cells
from ._functions import cast
from ._kernel import kernel
from ._ndarray import ScalarNdarray
from ._scalar import ScalarType
from ._staging import grouped
from .types import NdarrayType, Template


def copy_from(target: NdarrayType, source: NdarrayType, dtype: Template) -> None:
    for i in grouped(source):
        target[i] = cast(source[i], dtype)  # type: ignore[index]


_launch = kernel(copy_from)


def as_argument(array: _core.Array, dtype: ScalarType, shape: Shape) -> ScalarNdarray:
    """It is not among the live allocations, which a tape would clear."""
    allocation = Allocation(dtype, ())
    allocation.shape, allocation.arrays[VALUES] = shape, array
    return ScalarNdarray._over(allocation)


def _view(cells: Cells, shape: Shape, strides: Shape) -> ScalarNdarray:
    return as_argument(cells._core_array().view(0, shape, strides), cells.dtype, shape)


def _axes(cells: Cells) -> list[tuple[int, int]]:
    """The extent and the stride of each axis that has more than one index."""
    shape = cells.shape + cells._element_shape
    return [axis for axis in zip(shape, cells._core_array().strides) if axis[0] != 1]


def _is_line(axes: list[tuple[int, int]]) -> bool:
    return all(outer[1] == inner[0] * inner[1] for outer, inner in itertools.pairwise(axes))


def _flat(cells: Cells) -> ScalarNdarray:
    """All the scalars along one axis, so that one compiled kernel serves every shape."""
    axes = _axes(cells) or [(1, 1)]
    return _view(cells, (math.prod(extent for extent, _ in axes),), (axes[-1][1],))


def copy(target: Cells, source: Cells) -> None:
    if inspector := _runtime.session().inspector:
        inspector.note_copy(target, source)
    both = (target, source)
    if all(_is_line(_axes(each)) for each in both if each._allocation.is_borrowed):
        _launch(_flat(target), _flat(source), target.dtype)
    else:
        _launch(*[_view(each, *zip(*_axes(each))) for each in both], target.dtype)


def spread(target: Cells, number: Any) -> None:
    """Copies one number to every element."""
    source = ScalarNdarray(target.dtype, ())
    source.fill(number)
    _launch(_flat(target), _view(source, (math.prod(target.shape),), (0,)), target.dtype)
