"""`matmul`: checks its arrays, chooses its tiles, and launches one kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from . import _dlpack, _runtime, _tuning
from ._errors import AdjoinRuntimeError, AdjoinRuntimeTypeError, AdjoinSyntaxError
from ._matmul_tiles import SUMS, THIN, Tiling, candidates, kernel_for, menu_for
from ._ndarray import ScalarNdarray
from ._parameters import ArrayMismatchError
from ._scalar import BY_CODE, ScalarType, real_types, scalar_type

LEAST_TUNED = 1 << 25  # multiplications, counting those of whole small tiles
ROW_ALIGNMENT = 16  # in elements; rows of another length cannot be copied in bulk


class Operand(NamedTuple):
    array: Any
    dtype: ScalarType
    shape: tuple[int, ...]  # as it takes part in the product
    is_flipped: bool  # the array is the transpose of that
    memory: Any  # a NumPy array, a Memory, or None if no other array can reach it

    def transposed(self) -> Operand:
        return self._replace(shape=self.shape[::-1], is_flipped=not self.is_flipped)


def _operand(name: str, array: Any, is_transposed: bool) -> Operand:
    memory: Any
    if isinstance(array, ScalarNdarray):
        dtype, memory = array.dtype, array._allocation.exposed.get(array._part)
    elif isinstance(array, np.ndarray):
        dtype, memory = scalar_type(array.dtype.newbyteorder("=")), array
    elif hasattr(array, "__dlpack__") and not hasattr(array, "_allocation"):
        memory = _dlpack.memory_of(array)
        dtype = BY_CODE[memory.code]
    else:
        raise AdjoinRuntimeTypeError(
            f"matmul() takes ndarrays of scalars, NumPy's arrays and tensors, but '{name}' is "
            f"{type(array).__name__}"
        )
    shape = tuple(array.shape)
    if len(shape) != 2:
        raise ArrayMismatchError(f"matmul() takes matrices, but '{name}' has the shape {shape}")
    # A view would not have the tensor's gradient.
    can_flip = memory is array or (_dlpack.is_tensor(array) and not array.requires_grad)
    flips = can_flip and min(shape) > 1 and abs(memory.strides[0]) < abs(memory.strides[1])
    operand = Operand(array.T if flips else array, dtype, shape, flips, memory)
    return operand.transposed() if is_transposed else operand


def _addresses(memory: Any) -> Any:
    """An array that must not be read, since it may be on another device."""
    return memory if isinstance(memory, np.ndarray) else _dlpack.as_numpy(memory)


def _overlap(first: Operand, second: Operand) -> bool:
    if first.memory is None or second.memory is None:
        return first.array is second.array
    return bool(np.shares_memory(_addresses(first.memory), _addresses(second.memory)))


def _check(a: Operand, b: Operand, out: Operand) -> None:
    if a.dtype is not b.dtype or a.dtype not in SUMS:
        raise ArrayMismatchError(
            f"matmul() takes two factors of one type among f16, bf16, f32, f64 and i8, not "
            f"{a.dtype} and {b.dtype}"
        )
    if a.dtype in real_types and out.dtype not in real_types:
        raise ArrayMismatchError(
            f"a product of {a.dtype} needs an 'out' of floats, not {out.dtype}"
        )
    if a.shape[1] != b.shape[0] or out.shape != (a.shape[0], b.shape[1]):
        raise ArrayMismatchError(
            f"matmul() needs the shapes (M, K), (K, N) and (M, N), after any transposes, not "
            f"{a.shape}, {b.shape} and {out.shape}"
        )
    if _overlap(a, out) or _overlap(b, out):
        raise ArrayMismatchError("matmul() cannot write over a factor; give it another 'out'")


def _kernel(tiling: Tiling, a: Operand, b: Operand) -> Any:
    return kernel_for(tiling, SUMS[a.dtype], a.is_flipped, b.is_flipped)


def _trials(
    tilings: Sequence[Tiling], sizes: Sequence[int], a: Operand, b: Operand, out: Operand
) -> list[_tuning.Launch]:
    m, n, k = sizes
    arrays = [
        ScalarNdarray(each.dtype, shape[::-1] if each.is_flipped else shape)
        for each, shape in ((a, (m, k)), (b, (k, n)), (out, (m, n)))
    ]
    return [functools.partial(_kernel(each, a, b), *arrays) for each in tilings]


def _choose_tiling(a: Operand, b: Operand, out: Operand) -> tuple[Tiling, str]:
    """A class of shapes has the same power of two above each size, and rows as well aligned."""
    session = _runtime.session()
    menu = menu_for(session.device, a.dtype, min(out.shape) <= THIN)
    sizes = (*out.shape, a.shape[1])
    if math.prod(size + -size % step for size, step in zip(sizes, menu.small)) < LEAST_TUNED:
        return menu.small, "small"
    powers: Any = tuple(
        min(1 << (size - 1).bit_length(), most) for size, most in zip(sizes, menu.trial)
    )
    tilings = candidates(menu, powers)
    kinds = [
        (each.dtype.name, each.is_flipped, each.array.shape[1] % ROW_ALIGNMENT == 0)
        for each in (a, b, out)
    ]
    trial = [min(size, most + size % ROW_ALIGNMENT) for size, most in zip(sizes, menu.trial)]
    choice = _tuning.choose(
        session, f"matmul {powers} {kinds} {tilings}", lambda: _trials(tilings, trial, a, b, out)
    )
    return tilings[choice.number], choice.source


class Matmul:
    """`matmul(a, b, out)` sets `out` to the product of two matrices, and is differentiable.

    The first large product of each class of shapes tries a few sizes of tile, on arrays of its own.
    """

    def __init__(self) -> None:
        self._last: tuple[Any, Tiling, str] | None = None

    def __call__(
        self, a: Any, b: Any, out: Any, *, transpose_a: bool = False, transpose_b: bool = False
    ) -> None:
        left, right = _operand("a", a, transpose_a), _operand("b", b, transpose_b)
        result = _operand("out", out, False)
        _check(left, right, result)
        if result.is_flipped:
            left, right, result = right.transposed(), left.transposed(), result.transposed()
        tiling, source = _choose_tiling(left, right, result)
        launch = _kernel(tiling, left, right)
        launch(left.array, right.array, result.array)
        self._last = launch, tiling, source

    def __adjoin__(self) -> NoReturn:
        raise AdjoinSyntaxError(
            "aj.matmul() launches a kernel, so call it from Python; in a kernel, use 'a @ b' on "
            "tiles or matrices"
        )

    def report(self, grad: bool = False) -> dict[str, Any]:
        """The report of the last call's kernel, and under "tuning" its tile and the source."""
        if not self._last:
            raise AdjoinRuntimeError("matmul() has no launch to report on")
        launch, tiling, source = self._last
        tuning = {"tile": list(tiling[:3]), "stages": tiling.stages, "source": source}
        return {**launch.report(grad), "tuning": tuning}


matmul = Matmul()
