"""Moves a box of an array to the host and back, through a buffer on the device.

The copies between the array and the buffer are launches. So a tape, and forward mode, know which
cells were read and written, and only the buffer's derivatives are left to be sent.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core, _runtime
from .._allocation import Shape
from .._cells import Cells
from .._copy import _launch, as_argument
from .._ndarray import ScalarNdarray
from .._scalar import ScalarType, f32, f64


def _fewest_axes(shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
    """So that few kernels serve all boxes. The order of the cells stays."""
    axes: list[tuple[int, int]] = []
    for extent, stride in zip(shape, strides):
        if axes and axes[-1][1] == extent * stride:
            axes[-1] = (axes[-1][0] * extent, stride)
        elif extent != 1:
            axes.append((extent, stride))
    extents, steps = zip(*axes or [(1, 1)])
    return extents, steps


class Layers:
    """An array on the device, its dual if it has one, and room for each on the host."""

    def __init__(self, array: _core.Array, size: int, types: tuple[ScalarType, ScalarType]) -> None:
        self.arrays = [array, array.dual] if array.dual else [array]
        self.buffers = [np.empty(size, dtype.numpy) for dtype in types[: len(self.arrays)]]

    def on_host(self, has_tangents: bool) -> list[NDArray[Any]]:
        return self.buffers[: 1 + has_tangents]

    def read(self, has_tangents: bool) -> list[NDArray[Any]]:
        for array, buffer in zip(self.arrays, buffers := self.on_host(has_tangents)):
            array.read(buffer)
        return buffers

    def write(self, has_tangents: bool) -> None:
        """Values come before their dual, which a write in forward mode zeroes."""
        for array, buffer in zip(self.arrays, self.on_host(has_tangents)):
            array.write(buffer)

    def clear(self) -> None:
        for array, buffer in zip(self.arrays, self.buffers):
            array.fill(bytes(buffer.itemsize))


class Stage:
    """A box of an array, and a buffer for it that has the same derivatives.

    `shape` has the elements' axes too. The box's `offset`, and any `shift` of it, count scalars.
    """

    def __init__(self, cells: Cells, shape: Shape, offset: int, dtype: ScalarType) -> None:
        self.array, self.array_type = cells._core_array(), cells.dtype
        self.shape, self.strides = _fewest_axes(shape, self.array.strides)
        self.offset = offset
        self._last_box: tuple[int, ScalarNdarray] | None = None
        buffer = _core.Array(_runtime.context(), dtype.code, self.shape)
        size, wide = math.prod(shape), f64 if dtype is f64 else f32
        if self.array.dual:
            buffer.require_dual()
        if self.array.grad:
            buffer.require_grad()
        if gradient := buffer.grad:
            self.gradients = Layers(gradient, size, (wide, wide))
        self.values = Layers(buffer, size, (dtype, wide))
        self.buffer = as_argument(buffer, dtype, self.shape)

    def _box(self, shift: int) -> ScalarNdarray:
        if not self._last_box or self._last_box[0] != shift:
            view = self.array.view(self.offset + shift, self.shape, self.strides)
            self._last_box = shift, as_argument(view, self.array_type, self.shape)
        return self._last_box[1]

    def pack(self, shift: int) -> None:
        _launch(self.buffer, self._box(shift), self.buffer.dtype)

    def unpack(self, shift: int) -> None:
        _launch(self._box(shift), self.buffer, self.array_type)
