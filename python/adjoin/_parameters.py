"""A kernel's parameters and results: what each annotation accepts, and how it reaches the compiler.

A parameter is one leaf, or a leaf for each member if it is a plain dataclass. The launch path reads
leaves in order into slots, one for each parameter of the compiled kernel.
"""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Iterator, Mapping
from types import MethodType
from typing import Any

import numpy as np

from . import _core, _dlpack, _logging
from ._cells import Cells
from ._errors import AdjoinRuntimeTypeError, AdjoinSyntaxError
from ._host import PARAMETER, Host, Staged, Value
from ._matrix import Matrix, MatrixType
from ._ndarray import Ndarray
from ._scalar import BY_CODE, ScalarType, _resolve, f64, i64, real_types, scalar_type, u1, u64
from ._struct import Struct, StructType
from .types import FormattedType, NdarrayType, Template

# LeafKind in the extension.
INTEGER, REAL, VALUE, ARRAY, TEMPLATE = range(5)

HAS_GRAD, HAS_DUAL = 1, 2

Part = tuple[int, bytes]  # an aj_type of 64 bits, and numbers of that type


def _is_dataclass(annotation: Any) -> bool:
    return isinstance(annotation, type) and hasattr(annotation, "__dataclass_fields__")


def _members(dataclass: type) -> dict[str, Any]:
    import dataclasses
    import typing

    members = {field.name: field.type for field in dataclasses.fields(dataclass)}
    if any(isinstance(annotation, str) for annotation in members.values()):
        hints = typing.get_type_hints(dataclass)
        return {name: hints[name] for name in members}
    return members


def _width(dtype: ScalarType) -> int:
    return 1 if dtype is u1 else 8 * dtype.numpy.itemsize


def _element_shape(dtype: Any) -> tuple[int | None, ...]:
    return dtype.get_shape() if isinstance(dtype, MatrixType) else ()


def _slot_names(name: str, dtype: Any) -> Iterator[str]:
    if isinstance(dtype, StructType):
        for member, member_type in dtype._types.items():
            yield from _slot_names(f"{name}.{member}", member_type)
    else:
        yield name


def _template_key(subject: Any) -> Any:
    """The object itself if all of its type go by identity; otherwise a tuple of its value."""
    kind = type(subject)
    if isinstance(subject, (np.ndarray, np.generic)):
        is_plain = not subject.dtype.hasobject
        contents = subject.tobytes().hex() if is_plain else subject.tolist()
        return kind, subject.dtype.str, subject.shape, contents
    if isinstance(subject, (Matrix, Struct, MatrixType, NdarrayType)):
        return kind, type(subject).__adjoin__(subject)  # type: ignore[arg-type]
    if isinstance(subject, (MethodType, _core.Bound)):
        return kind, subject.__func__, subject.__self__
    if isinstance(subject, (tuple, list, set, frozenset)):
        return kind, *subject
    if isinstance(subject, dict):
        return kind, *subject.items()
    if isinstance(subject, (int, float, complex, str, bytes, range, slice)):
        return kind, repr(subject)
    return subject


class Leaf:
    def __init__(self, name: str, position: int, path: tuple[str, ...], annotation: Any) -> None:
        self.name, self.position, self.path = name, position, path
        self.annotation = annotation() if annotation in (Template, NdarrayType) else annotation

    def plan(self) -> tuple[int, int, tuple[str, ...], Callable[[Any], Any], int]:
        """The extension's Leaf."""
        dtype = _resolve(self.annotation)
        where = self.position, self.path
        if isinstance(dtype, Template):
            return TEMPLATE, *where, _template_key, 0
        if isinstance(dtype, NdarrayType):
            return ARRAY, *where, self._as_array, len(self._element_shape())
        if isinstance(dtype, ScalarType):
            is_signed = dtype.numpy.kind == "i"
            bits = 31 if self.annotation is int else _width(dtype) - is_signed
            return REAL if dtype in real_types else INTEGER, *where, self._as_parts, bits
        if isinstance(dtype, (MatrixType, StructType)):
            return VALUE, *where, self._as_parts, 0
        raise AdjoinSyntaxError(
            f"Invalid type annotation (argument {self.position}) of a kernel: '{self.name}' is "
            f"annotated with {dtype!r}; a kernel takes scalars, vectors, matrices, structs, "
            "ndarrays, templates and dataclasses of those"
        )

    def _mismatch(self, wanted: Any, given: str) -> AdjoinRuntimeTypeError:
        return AdjoinRuntimeTypeError(
            f"Argument {self.position} ('{self.name}', {given}) cannot be converted into required "
            f"type {wanted}"
        )

    # ---- Values

    def _as_parts(self, value: Any) -> list[Part | _core.Array]:
        """A torch operation's tensor stays on the device, and has its gradient."""
        if isinstance(value, Cells) and value._allocation.is_port:
            return [value._core_array()]
        return list(self._parts(_resolve(self.annotation), value))

    def _parts(self, dtype: Any, value: Any) -> Iterator[Part]:
        if isinstance(dtype, StructType):
            members = vars(value) if isinstance(value, Struct) else value
            if not isinstance(members, Mapping) or members.keys() != dtype._types.keys():
                raise self._mismatch(dtype, f"type={type(value)}")
            for name, member in dtype._types.items():
                yield from self._parts(_resolve(member), members[name])
        elif isinstance(dtype, MatrixType):
            given = np.array(value.tolist() if isinstance(value, Matrix) else value, object)
            shape = _element_shape(dtype)
            if given.shape not in (shape, (dtype.n * dtype.m,), (*shape, 1)):
                raise self._mismatch(dtype, f"type={type(value)}, shape={given.shape}")
            yield self._numbers(_resolve(dtype.dtype), given.ravel().tolist())
        else:
            yield self._numbers(dtype, [value])

    def _numbers(self, dtype: ScalarType, numbers: list[Any]) -> Part:
        is_real = dtype in real_types
        accepted = (int, np.integer, np.bool_, *((float, np.floating) if is_real else ()))
        for number in numbers:
            if not isinstance(number, accepted):
                raise self._mismatch(dtype, f"type={type(number)}")
        if not is_real:
            numbers = [self._wrapped(dtype, int(number)) for number in numbers]
        wide, letter = (f64, "d") if is_real else (u64, "Q") if min(numbers) >= 0 else (i64, "q")
        try:
            return wide.code, struct.pack(f"{len(numbers)}{letter}", *numbers)
        except (struct.error, OverflowError):
            raise self._mismatch(dtype, f"value={max(numbers, key=abs)}") from None

    def _wrapped(self, dtype: ScalarType, number: int) -> int:
        """As in Taichi, an integer wraps: with a warning, unless it is the type's bit pattern."""
        if dtype is u1:
            return int(number != 0)
        wrapped = int(dtype(number))
        if wrapped != number and not 0 <= number < 2 ** _width(dtype):
            _logging.warn(
                f"'{self.name}' is {dtype}, which cannot hold {number}; it wraps to {wrapped}"
            )
        return wrapped

    # ---- Arrays

    def _element_shape(self) -> tuple[int | None, ...]:
        return _element_shape(self.annotation.dtype) or (None,) * (self.annotation.element_dim or 0)

    def _as_array(self, value: Any) -> Any:
        if isinstance(value, (np.ndarray, memoryview, Ndarray)):
            return value
        if _dlpack.is_tensor(value):
            from . import _tensors  # noqa: F401
        if hasattr(value, "__dlpack__") and not hasattr(value, "_is_field"):
            return value
        hint = "; a field is passed as a template()" if hasattr(value, "_is_field") else ""
        raise self._mismatch(f"{self.annotation}{hint}", f"type={type(value)}")

    def _array_type(self, value: Any) -> NdarrayType:
        """The annotation, checked against an argument and completed from it."""
        wanted, wanted_shape = self.annotation, self._element_shape()
        if isinstance(wanted, FormattedType) and not getattr(value, "_members", None):
            return wanted._for_rank(len(value.shape) + getattr(value, "_element_rank", 0))
        if getattr(value, "_members", None):
            element, rank = value.dtype, len(value.shape)
            suits = wanted.dtype is None or repr(_types(wanted.dtype)) == repr(_types(element))
        else:
            is_ours = not isinstance(value, (np.ndarray, memoryview))
            if is_ours:
                scalar, shape = value.dtype, (*value.shape, *value.element_shape)
            else:
                scalar, shape = scalar_type(np.asarray(value).dtype.newbyteorder("=")), value.shape
            axes = value._element_rank if is_ours else 0
            is_open = wanted.dtype is None and wanted.element_dim is None
            suits = is_open or axes in (0, len(wanted_shape))
            axes = axes or min(len(wanted_shape), len(shape))
            rank = len(shape) - axes
            rows, columns, *_ = (*shape[rank:], 1, 1)
            element = MatrixType(rows, columns, axes, scalar) if axes else scalar
            wanted_scalar = (
                wanted.dtype.dtype if isinstance(wanted.dtype, MatrixType) else wanted.dtype
            )
            suits &= wanted_scalar is None or _resolve(wanted_scalar) is scalar
            suits &= len(wanted_shape) <= axes and all(
                size in (None, given)
                for size, given in zip(wanted_shape, shape[rank:], strict=False)
            )
        if not suits:
            raise ArrayMismatchError(
                f"Invalid value for argument {self.name} - required element type: "
                f"{_resolve(wanted.dtype) or wanted_shape}, but {element} is provided"
            )
        if wanted.ndim not in (None, rank):
            raise ArrayMismatchError(
                f"Invalid value for argument {self.name} - required ndim={wanted.ndim}, but "
                f"{rank}d array with shape {tuple(value.shape)} is provided"
            )
        if wanted.needs_grad and not _derivatives(value) & HAS_GRAD:
            raise ArrayMismatchError(
                f"Invalid value for argument {self.name} - required needs_grad=True, but it has "
                "no gradient"
            )
        return NdarrayType(element, rank, boundary=wanted.boundary)

    def stand_in(self, definition: Definition, value: Any) -> Any:
        """What the kernel's body sees for this argument. Adds its slots."""
        dtype = element = _resolve(self.annotation)
        if isinstance(dtype, Template):
            definition.follow(value, self)
            return value
        if isinstance(dtype, NdarrayType):
            if not isinstance(self._as_array(value), (np.ndarray, memoryview, Ndarray)):
                value = _Packed(value)
            dtype = self._array_type(value)
            element = dtype.dtype
        for name in _slot_names(self.name, element):
            definition.slots[name] = len(definition.slots)
        return Staged(
            Value(PARAMETER, None, self.name, _derivatives(value), (definition.describe(dtype),))
        )


class ArrayMismatchError(AdjoinRuntimeTypeError, ValueError):
    """An array does not suit its annotation. Taichi raises TypeError or ValueError, by the case."""


class _Packed:
    """What a definition asks of an ndarray, for an argument that comes by DLPack."""

    element_shape, _element_rank = (), 0

    def __init__(self, producer: Any) -> None:
        memory = _dlpack.memory_of(producer)
        self.dtype, self.shape, self.derivatives = BY_CODE[memory.code], memory.shape, 0
        if _dlpack.is_tensor(producer) and producer.requires_grad:
            from ._tensors import gradient_of

            self.derivatives = 0 if isinstance(gradient_of(producer), str) else HAS_GRAD


def _derivatives(value: Any) -> int:
    if isinstance(value, _Packed):
        return value.derivatives
    if not isinstance(value, Ndarray):
        return 0
    if members := getattr(value, "_members", None):
        return functools.reduce(operator.or_, map(_derivatives, members.values()))
    array = value._array  # type: ignore[attr-defined]
    return HAS_GRAD * (array.grad is not None) | HAS_DUAL * (array.dual is not None)


def _types(dtype: Any) -> Any:
    if isinstance(dtype, StructType):
        return {name: _types(member) for name, member in dtype._types.items()}
    return _resolve(dtype)


class Record:
    """A plain dataclass. The body sees a copy whose members stand for what each launch passes."""

    def __init__(self, name: str, position: int, path: tuple[str, ...], annotation: type) -> None:
        self.annotation = annotation
        self.members = {
            member: parameter(f"{name}.{member}", position, (*path, member), member_type)
            for member, member_type in _members(annotation).items()
        }

    def stand_in(self, definition: Definition, value: Any) -> Any:
        copy: Any = object.__new__(self.annotation)
        for name, member in self.members.items():
            object.__setattr__(copy, name, member.stand_in(definition, getattr(value, name)))
        return copy


class Definition(Host):
    """The host of one specialisation, with the slots of its parameters.

    An ndarray that the body reaches through attributes of a template argument becomes a parameter
    too, as in Quadrants, so that the attribute can be bound to another between launches. The
    compiler tells objects apart by identity alone, so one that the body reaches in two ways has its
    members read by the first. `pin_shared` keeps that true.
    """

    def __init__(self) -> None:
        super().__init__()
        self.slots: dict[str, int] = {}
        self.members: list[Leaf] = []
        self._stand_ins: dict[str, Any] = {}
        self._paths: dict[int, dict[str, Leaf]] = {}  # to each object, by name
        self._followed: Any = None  # what the attribute being described leads to
        self._strays: set[int] = set()  # objects reached by no path: a global, an item, a result

    def follow(self, subject: Any, leaf: Leaf) -> None:
        self._kept.append(subject)
        self._paths.setdefault(id(subject), {}).setdefault(leaf.name, leaf)

    def describe(self, subject: Any, depth: int = 0) -> Value:
        if subject is self._followed:
            self._followed = None
        else:
            self._strays.add(id(subject))
        return super().describe(subject, depth)

    def pin_shared(self) -> None:
        """Makes the paths to a shared object part of the key, so that rebinding one recompiles."""
        taken = {leaf.name for leaf in self.members}
        for identity, paths in self._paths.items():
            below = f"{next(iter(paths))}."
            is_shared = len(paths) > 1 or identity in self._strays
            if is_shared and any(name.startswith(below) for name in taken):
                self.members += [
                    Leaf(name, leaf.position, leaf.path, Template)
                    for name, leaf in paths.items()
                    if leaf.path and name not in taken
                ]

    def add_member(self, leaf: Leaf, value: Any) -> None:
        self.members.append(leaf)
        self._stand_ins[leaf.name] = leaf.stand_in(self, value)

    def found_attribute(self, subject: Any, name: str, found: Any) -> Any:
        if id(subject) not in self._paths:
            return found
        owner = next(iter(self._paths[id(subject)].values()))
        is_number = type(found) in (int, float, bool) and name in getattr(subject, "__dict__", ())
        is_live = is_number and not getattr(type(subject), "_template_primitives", True)
        annotation = NdarrayType if isinstance(found, Ndarray) else type(found) if is_live else None
        leaf = Leaf(f"{owner.name}.{name}", owner.position, (*owner.path, name), annotation)
        if not annotation:
            self.follow(found, leaf)
            self._followed = found.__self__ if isinstance(found, MethodType) else found
        elif leaf.name not in self._stand_ins:
            self.add_member(leaf, found)
        return self._stand_ins.get(leaf.name, found)


def parameter(name: str, position: int, path: tuple[str, ...], annotation: Any) -> Leaf | Record:
    return (Record if _is_dataclass(annotation) else Leaf)(name, position, path, annotation)


def leaves(parameters: list[Leaf | Record]) -> Iterator[Leaf]:
    for one in parameters:
        yield from leaves(list(one.members.values())) if isinstance(one, Record) else (one,)


def result(annotation: Any, numbers: Iterator[list[Any]]) -> Any:
    """The value of this type, from the numbers of each of the kernel's results."""
    if isinstance(annotation, tuple):
        return tuple([result(item, numbers) for item in annotation])
    if isinstance(annotation, StructType):
        members = annotation._types.items()
        return annotation(**{name: result(member, numbers) for name, member in members})
    return annotation(next(numbers)) if isinstance(annotation, MatrixType) else next(numbers)[0]
