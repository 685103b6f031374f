"""The types of scalars, vectors, matrices and structs, and those of a kernel's parameters."""

from __future__ import annotations

from functools import partial
from typing import Any

from ._matrix import MatrixType
from ._missing import find as _find_missing
from ._scalar import (
    ScalarType,
    all_types,
    bf16,
    bfloat16,
    f16,
    f32,
    f64,
    float16,
    float32,
    float64,
    i8,
    i16,
    i32,
    i64,
    int8,
    int16,
    int32,
    int64,
    integer_types,
    real_types,
    u1,
    u8,
    u16,
    u32,
    u64,
    uint1,
    uint8,
    uint16,
    uint32,
    uint64,
)
from ._scalar import _resolve as _resolve
from ._scalar import builtin as _builtin
from ._struct import StructType

__adjoin_builtin__ = "aj.types"

# fmt: off
__all__ = [
    "FormattedType", "MatrixType", "NDArray", "NdarrayType", "ScalarType", "StructType", "Template",
    "all_types", "bf16", "bfloat16", "f16", "f32", "f64", "float16", "float32", "float64",
    "formatted", "i8", "i16", "i32", "i64",
    "int8", "int16", "int32", "int64", "integer_types", "is_integral", "is_real",
    "is_signed", "is_tensor", "matrix", "ndarray", "real_types", "ref", "struct", "template",
    "u1", "u8", "u16", "u32", "u64", "uint1", "uint8", "uint16", "uint32", "uint64", "vector",
]
# fmt: on


@partial(_builtin, module="aj.types")
def vector(n: int | None = None, dtype: Any = None, unpacked: bool = False) -> MatrixType:
    """The type of vectors of n elements. `unpacked` is a hint on storage, which changes nothing."""
    return MatrixType(n, 1, 1, dtype)


@partial(_builtin, module="aj.types")
def matrix(n: int | None = None, m: int | None = None, dtype: Any = None) -> MatrixType:
    """The type of matrices of n rows and m columns."""
    return MatrixType(n, m, 2, dtype)


@partial(_builtin, module="aj.types")
def struct(**members: Any) -> StructType:
    """The type of structs with these members: `struct(mass=f32, at=vec3)`."""
    return StructType(members)


class NdarrayType:
    """Annotates a parameter that takes an ndarray or a NumPy array; also `NDArray[dtype, ndim]`.

    What is left out is taken from the argument. `ndim` does not count the axes of an element, of
    which there are `element_dim`. With `boundary="clamp"`, an index outside the array means the
    nearest one inside.
    """

    __adjoin_builtin__ = "aj.types.ndarray"

    def __init__(
        self,
        dtype: Any = None,
        ndim: int | None = None,
        element_dim: int | None = None,
        element_shape: tuple[int, ...] | None = None,
        field_dim: None = None,
        needs_grad: bool | None = None,
        boundary: str = "unsafe",
    ) -> None:
        if field_dim is not None:
            raise ValueError("The field_dim argument for ndarray type is deprecated; use ndim")
        if boundary not in ("unsafe", "clamp"):
            raise ValueError(f"Invalid boundary argument: {boundary}. Use 'unsafe' or 'clamp'")
        if isinstance(dtype, MatrixType) and (element_dim is not None or element_shape is not None):
            raise TypeError(f"Cannot specify {dtype} and an element shape or dim at the same time")
        if element_shape is not None:
            if element_dim not in (None, len(element_shape)):
                raise ValueError(f"element_shape={element_shape} has not {element_dim} axes")
            element_dim = len(element_shape)
        if element_dim not in (None, 0, 1, 2):
            raise ValueError("Only scalars, vectors, and matrices are allowed as elements")
        if element_shape:
            n, m, *_ = (*element_shape, 1)
            dtype, element_dim = MatrixType(n, m, len(element_shape), dtype), None
        self.dtype = dtype
        self.ndim = ndim
        self.element_dim = element_dim
        self.needs_grad = needs_grad
        self.boundary = boundary

    def __class_getitem__(cls, arguments: Any) -> NdarrayType:
        return cls(*arguments) if isinstance(arguments, tuple) else cls(arguments)

    def __repr__(self) -> str:
        return f"NdarrayType(dtype={self.dtype}, ndim={self.ndim}, needs_grad={self.needs_grad})"

    def __adjoin__(self) -> tuple[Any, ...]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        return "aj.types.ndarray", (), given


class FormattedType(NdarrayType):
    """Annotates a parameter that takes an array of codes, with channels last; also `formatted`.

    A load decodes by the format, such as "rgba8_unorm", and converts to the scalar type `dtype`.
    A store does the reverse. One channel gives a scalar, and more give a vector.
    """

    __adjoin_builtin__ = "aj.types.formatted"

    def __init__(
        self, format: str, dtype: Any, ndim: int | None = None, boundary: str = "unsafe"
    ) -> None:
        super().__init__(dtype, ndim, boundary=boundary)
        self.format = format

    def __repr__(self) -> str:
        return f"formatted({self.format!r}, {self.dtype}, ndim={self.ndim})"

    def __adjoin__(self) -> tuple[Any, ...]:
        return "aj.types.formatted", *super().__adjoin__()[1:]

    def _for_rank(self, rank: int) -> FormattedType:
        """Completed for an argument with so many axes in all. A launch checks the rest."""
        has_channel_axis = str(self.format).startswith(("rg8", "rg16", "rgba"))
        ndim = max(rank - has_channel_axis, 0) if self.ndim is None else self.ndim
        return FormattedType(self.format, self.dtype, ndim, self.boundary)


class Template:
    """Annotates a parameter that is known when the kernel compiles: a field, or any value."""

    __adjoin_builtin__ = "aj.template"

    def __init__(self, *hints: Any, **named_hints: Any) -> None:
        """The arguments, such as an element type and a rank, are only for the reader."""

    def __class_getitem__(cls, hints: Any) -> Template:
        return cls()

    def __repr__(self) -> str:
        return "template()"

    def __adjoin__(self) -> tuple[Any, ...]:
        return "aj.template", (), {}


ndarray = NDArray = NdarrayType
formatted = FormattedType
template = Template


@_builtin
def ref(dtype: Any) -> Template:
    """Annotates a parameter of a function that is the caller's own variable."""
    return Template(dtype)


def is_integral(dt: Any) -> bool:
    """Whether this is an integer type, which `u1` is."""
    return _resolve(dt) in integer_types


def is_real(dt: Any) -> bool:
    """Whether this is a floating-point type."""
    return _resolve(dt) in real_types


def is_signed(dt: Any) -> bool:
    """Whether this type has negative values."""
    return _resolve(dt) in (i8, i16, i32, i64, *real_types)


def is_tensor(dt: Any) -> bool:
    """Whether this is a vector or matrix type."""
    return isinstance(dt, MatrixType)


def __getattr__(name: str) -> Any:
    return _find_missing(globals(), name)
