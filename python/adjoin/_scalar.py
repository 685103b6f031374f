"""The scalar types, and what `int` and `float` stand for.

A type is one object for good, so types compare by identity. Calling one converts as a kernel does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._errors import AdjoinTypeError

# fmt: off
__all__ = [
    "bf16", "bfloat16", "f16", "f32", "f64", "float16", "float32", "float64", "i8", "i16", "i32",
    "i64", "int8", "int16", "int32", "int64", "u1", "u8", "u16", "u32", "u64", "uint1", "uint8",
    "uint16", "uint32", "uint64",
]
# fmt: on

_Marked = TypeVar("_Marked", bound=Callable[..., Any])


def builtin(value: _Marked, module: str = "aj") -> _Marked:
    """Tells the compiler to use its own version of a function or class."""
    value.__adjoin_builtin__ = f"{module}.{value.__name__}"  # type: ignore[attr-defined]
    return value


class ScalarType:
    """A type of number, such as `f32`. Calling it converts a number, a vector or a matrix."""

    def __init__(self, name: str, code: int, storage: str) -> None:
        self.name = name
        self.code = code  # its aj_type
        self.numpy: np.dtype[Any] = np.dtype(storage)

    def __call__(self, value: Any) -> Any:
        if hasattr(value, "entries"):
            return value.cast(self)
        if isinstance(value, int) and self.numpy.kind in "iu" and self is not bf16:
            value = np.uint64(value % 2**64)
        return self._convert(np.asarray(value))[()]

    def _convert(self, values: NDArray[Any]) -> NDArray[Any]:
        """Integers wrap, and a float truncates and saturates. bf16 values are held in f32."""
        if values.dtype.kind not in "biuf":
            shown = repr(values.tolist()) if values.size < 17 else f"an array of {values.dtype}"
            raise AdjoinTypeError(f"cannot convert {shown} to {self}")
        if self is u1 or self is f64 or (values.dtype.kind != "f" and self not in real_types):
            return values.astype(self.numpy)
        with np.errstate(over="ignore", invalid="ignore"):
            if self in real_types:
                return _round_to_bf16(values) if self is bf16 else values.astype(self.numpy)
            limits, wide = np.iinfo(self.numpy), values.astype(np.float64)
            result = np.array(wide, self.numpy)
        result[wide >= limits.max] = limits.max
        result[wide <= limits.min] = limits.min
        result[np.isnan(wide)] = 0
        return result

    def shape(self) -> list[int]:
        """A scalar has no axes."""
        return []

    def element_type(self) -> ScalarType:
        """A scalar is its own element."""
        return self

    def to_string(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name

    def __adjoin__(self) -> str:
        return f"aj.{self.name}"


def _round_to_bf16(values: NDArray[Any]) -> NDArray[Any]:
    """To 8 significant bits, and to no finer step than the subnormals have."""
    wide = values.astype(np.float64)
    step = np.ldexp(1.0, np.maximum(np.frexp(wide)[1] - 8, -133))
    return np.array(np.rint(wide / step) * step, np.float32)


u1 = uint1 = ScalarType("u1", 1, "bool")
i8 = int8 = ScalarType("i8", 2, "int8")
i16 = int16 = ScalarType("i16", 3, "int16")
i32 = int32 = ScalarType("i32", 4, "int32")
i64 = int64 = ScalarType("i64", 5, "int64")
u8 = uint8 = ScalarType("u8", 6, "uint8")
u16 = uint16 = ScalarType("u16", 7, "uint16")
u32 = uint32 = ScalarType("u32", 8, "uint32")
u64 = uint64 = ScalarType("u64", 9, "uint64")
f16 = float16 = ScalarType("f16", 10, "float16")
bf16 = bfloat16 = ScalarType("bf16", 11, "uint16")
f32 = float32 = ScalarType("f32", 12, "float32")
f64 = float64 = ScalarType("f64", 13, "float64")

integer_types = [u1, i8, i16, i32, i64, u8, u16, u32, u64]
real_types = [f16, bf16, f32, f64]
all_types = integer_types + real_types

ROUNDING = {f16: 2.0**-11, bf16: 2.0**-8, f32: 2.0**-24, f64: 2.0**-53}  # relative, at most
BY_CODE = {scalar.code: scalar for scalar in all_types}
# NumPy crashes if memory runs out as it hashes a dtype, so the keys are text.
_BY_NUMPY = {scalar.numpy.str: scalar for scalar in all_types if scalar is not bf16}


class _Defaults:
    fp = f32
    ip = i32


_defaults = _Defaults()


def _resolve(dtype: Any) -> Any:
    """Turns `float`, `int`, `bool` and NumPy's types into ours, and passes the rest through."""
    if dtype is float:
        return _defaults.fp
    if dtype is int:
        return _defaults.ip
    if dtype is bool:
        return u1
    if isinstance(dtype, np.dtype) or (isinstance(dtype, type) and issubclass(dtype, np.generic)):
        return _BY_NUMPY.get(np.dtype(dtype).str, dtype)
    return dtype


def scalar_type(dtype: Any) -> ScalarType:
    resolved = _resolve(dtype)
    if not isinstance(resolved, ScalarType):
        raise AdjoinTypeError(f"expected a scalar type such as f32, not {dtype!r}")
    return resolved
