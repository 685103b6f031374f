"""Answers the compiler's questions with live Python objects, while one kernel is defined.

An object that the compiler has its own version of says so. A function, class or module has that
version's dotted name as `__adjoin_builtin__`. An instance has `__adjoin__()`, which returns a
dotted name, or `(callee, arguments, named)` to mean what that call gives in a kernel.
"""

from __future__ import annotations

import builtins
import functools
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from types import BuiltinFunctionType, FunctionType, GenericAlias, MethodType, ModuleType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from . import _core
from ._diagnostics import cause_of
from ._scalar import _resolve
from ._source import Inlined, Source
from ._staging import KernelOnlyError
from ._struct import StructType

# aj_value_kind, and one more for an answer that is an error.
# fmt: off
(
    FAILURE, MISSING, NONE, BOOLEAN, INTEGER, FLOAT, STRING, TUPLE, LIST, DICT, SLICE, BUILTIN,
    CALL, METHOD, FUNCTION, ARRAY, STRUCT_ARRAY, PARAMETER, OPAQUE, LENT,
) = range(-1, 19)
# fmt: on

# A larger container stays here, and the compiler asks for the items that it needs.
MOST_ITEMS = 4096
MOST_ELEMENTS = 65536  # of a matrix
DEEPEST = 32

# A class from anywhere else may hold run-time values, as a named tuple does.
_COMPUTING = ("builtins", "numpy", "adjoin")


class Value(NamedTuple):
    """An aj_value."""

    kind: int
    handle: Any = None
    text: str | None = None
    integer: int = 0
    items: tuple[Value, ...] = ()
    name: str | None = None
    carry: int = 0
    real: float = 0.0
    array: _core.Array | None = None


class Staged:
    """Stands for what exists only in the kernel, so a function that uses one must be inlined."""

    __slots__ = ("_value",)

    def __init__(self, value: Value) -> None:
        self._value = value

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise KernelOnlyError("this value exists only while the kernel runs")

    __getattr__ = __getitem__ = __setitem__ = __call__ = __bool__ = __len__ = _refuse
    __int__ = __float__ = __index__ = __neg__ = __pos__ = __abs__ = __invert__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _refuse
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __matmul__ = __rmatmul__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __format__ = _refuse
    __hash__ = object.__hash__


UNARY: dict[str, Callable[..., Any]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "not": operator.not_,
    "abs": abs,
}

# fmt: off
BINARY: dict[str, Callable[..., Any]] = {
    "|": operator.or_, "^": operator.xor, "&": operator.and_, "<<": operator.lshift,
    ">>": operator.rshift, "+": operator.add, "-": operator.sub, "*": operator.mul,
    "/": operator.truediv, "//": operator.floordiv, "%": operator.mod, "@": operator.matmul,
    "**": operator.pow, "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
    ">": operator.gt, ">=": operator.ge, "in": lambda item, whole: item in whole,
    "min": min, "max": max,
}
# fmt: on


def _builtin_name(subject: Any) -> str | None:
    if subject is ...:
        return "Ellipsis"
    own = subject.__name__ if isinstance(subject, (type, BuiltinFunctionType)) else None
    if own and getattr(builtins, own, None) is subject:
        return own
    if isinstance(subject, (type, FunctionType, ModuleType)):
        name: str | None = vars(subject).get("__adjoin_builtin__")
        # functools.wraps copies the mark to a user's wrapper.
        is_copied = name == getattr(vars(subject).get("__wrapped__"), "__adjoin_builtin__", None)
        return None if is_copied else name
    return None


def _named(path: str) -> Any:
    first, *rest = path.split(".")
    root = sys.modules["adjoin"] if first == "aj" else getattr(builtins, first)
    return functools.reduce(getattr, rest, root)


def _phrase(subject: Any) -> str:
    for kind, word in (ModuleType, "module"), (type, "class"):
        if isinstance(subject, kind):
            return f"the {word} '{subject.__name__}'"
    if isinstance(subject, (FunctionType, BuiltinFunctionType, MethodType, np.ufunc)):
        return f"the function '{getattr(subject, '__name__', '')}'"
    return f"an object of the class '{type(subject).__name__}'"


def _text(text: str) -> str:
    """As a C string can hold it."""
    return text.encode(errors="replace").decode().replace("\0", "\\0")


def _is_plain_key(key: Any) -> bool:
    return type(key) in (int, float, bool) or (type(key) is str and _text(key) == key)


def _integer(number: int, handle: Any) -> Value:
    low = (number + 2**63) % 2**64 - 2**63
    return Value(INTEGER, handle, None, low, carry=(number - low) >> 64)


def _dict(pairs: Iterable[tuple[Value, Value]]) -> Value:
    return Value(DICT, items=tuple(part for pair in pairs for part in pair))


def _live(value: tuple[Any, ...]) -> Any:
    """The object for one of the compiler's values."""
    kind, handle, text, number, parts, _ = value
    if kind in (OPAQUE, NONE):
        return handle
    if kind in (INTEGER, FLOAT, BOOLEAN):
        return bool(number) if kind == BOOLEAN else number
    if kind in (STRING, BUILTIN):
        return text if kind == STRING else _named(text)
    if kind == LENT:
        return Staged(Value(LENT, integer=number))
    if kind == CALL:
        return _apply(parts)
    items = [_live(part) for part in parts]
    if kind == DICT:
        return dict(zip(items[::2], items[1::2], strict=True))
    return items if kind == LIST else tuple(items) if kind == TUPLE else slice(*items)


def _apply(values: tuple[Any, ...]) -> Any:
    callee, *positional = (_live(value) for value in values if value[-1] is None)
    return callee(*positional, **{value[-1]: _live(value) for value in values if value[-1]})


def _class_attribute(subject: Any, name: str) -> Any:
    return next((vars(base)[name] for base in type(subject).__mro__ if name in vars(base)), None)


def plain_annotation(annotation: Any) -> Any:
    """`tuple[f32, i32]` is a tuple of types."""
    if type(annotation) in (tuple, list):
        return tuple(map(plain_annotation, annotation))
    is_generic = isinstance(annotation, GenericAlias) or type(annotation).__module__ == "typing"
    if is_generic and getattr(annotation, "__origin__", None) is tuple:
        return None if ... in annotation.__args__ else plain_annotation(annotation.__args__)
    return _resolve(annotation)


class Host:
    def __init__(self) -> None:
        self.failure: Exception | None = None
        self._kept: list[Any] = []  # every handle, so that no address is used twice
        self._functions: dict[Any, Value] = {}
        self._sources: dict[Any, Source] = {}
        self._room = MOST_ITEMS

    # ---- Describing objects

    def describe(self, subject: Any, depth: int = 0) -> Value:
        if not depth:
            self._room = MOST_ITEMS
        kind = type(subject)
        if kind is Staged:
            return subject._value  # type: ignore[no-any-return]
        if subject is None:
            return Value(NONE)
        handle = None if kind in (bool, int, float, str) else subject
        self._kept.append(handle)
        if isinstance(subject, (bool, np.bool_)):
            return Value(BOOLEAN, handle, None, int(subject))
        if isinstance(subject, (int, np.integer)) and abs(int(subject)) < 2**125:
            return _integer(int(subject), handle)
        if isinstance(subject, (float, np.floating)):
            return Value(FLOAT, handle, real=float(subject))
        if isinstance(subject, str) and _text(subject) == subject:  # Any other stays with Python.
            return Value(STRING, handle, _text(subject))
        self._kept.append(subject)
        described = self._describe_object(subject, depth + 1) if depth < DEEPEST else None
        return (described or Value(OPAQUE, text=_phrase(subject)))._replace(handle=subject)

    def _describe_object(self, subject: Any, depth: int) -> Value | None:
        if name := _builtin_name(subject):
            return Value(BUILTIN, text=name)
        if hasattr(type(subject), "__adjoin__"):
            return self._describe_own(subject, depth)
        if isinstance(subject, Inlined):
            function = Staged(self.function(subject, subject._source))
            return self._call(
                "aj.real_func" if subject._is_real else "aj.func", (function,), {}, depth
            )
        if isinstance(subject, (staticmethod, _core.Bound)):
            return self.describe(subject.__func__, depth)
        if isinstance(subject, _core.Launcher):
            return self._call(
                "aj.kernel",
                (Staged(self.function(subject._source.function, subject._source)),),
                {},
                depth,
            )
        if isinstance(subject, MethodType) and isinstance(subject.__func__, Inlined):
            return Value(METHOD, items=self._all((subject.__func__, subject.__self__), depth))
        if isinstance(subject, (slice, range)):
            bounds = subject.start, subject.stop, subject.step
            if isinstance(subject, range):
                return self._call("range", bounds, {}, depth)
            return Value(SLICE, items=self._all(bounds, depth))
        if isinstance(subject, (tuple, list)) or type(subject) is dict:
            return self._describe_container(subject, depth)
        return None

    def _describe_container(self, subject: Any, depth: int) -> Value | None:
        if len(subject) > self._room:
            return None
        self._room -= len(subject)
        if isinstance(subject, tuple) and hasattr(subject, "_fields"):
            named = zip(subject._fields, subject, strict=True)
            items = (self._item(item, depth)._replace(name=name) for name, item in named)
            return Value(TUPLE, items=tuple(items))
        if not isinstance(subject, dict):
            kind = TUPLE if isinstance(subject, tuple) else LIST
            return Value(kind, items=tuple(self._item(item, depth) for item in subject))
        if not all(map(_is_plain_key, subject)):
            return None
        return _dict(
            (self.describe(key, depth), self._item(subject[key], depth)) for key in subject
        )

    def _item(self, item: Any, depth: int) -> Value:
        """The kernel may never use it, so a field that is not placed yet is no error."""
        try:
            return self.describe(item, depth)
        except MemoryError:
            raise
        except Exception as error:
            return Value(OPAQUE, item, _text(f"{_phrase(item)} that cannot be used ({error})"))

    def _describe_own(self, subject: Any, depth: int) -> Value:
        description = type(subject).__adjoin__(subject)
        self._kept.append(description)
        if isinstance(description, str):
            return Value(BUILTIN, text=description)
        callee, arguments, named = description
        if callee == "aj.__field":
            return self._array(*arguments)
        room, self._room = self._room, sys.maxsize
        try:
            if callee == "aj.__struct_field":
                return Value(STRUCT_ARRAY, items=self._all((arguments[0], *arguments[1]), depth))
            if not isinstance(subject, StructType):
                return self._call(callee, arguments, named, depth)
            defaults = {name: subject._body[name] for name in named if name in subject._body}
            name = None if subject.__name__ == "struct" else subject.__name__
            return self._call(callee, (defaults,), named, depth)._replace(text=name)
        finally:
            self._room = room

    def _array(self, array: _core.Array, element_rank: int, offsets: Any) -> Value:
        return Value(ARRAY, integer=element_rank, items=self._all(offsets or (), 1), array=array)

    def _all(self, subjects: Iterable[Any], depth: int) -> tuple[Value, ...]:
        return tuple(self.describe(subject, depth) for subject in subjects)

    def _call(self, callee: Any, arguments: Any, named: Mapping[str, Any], depth: int) -> Value:
        function = Staged(Value(BUILTIN, text=callee)) if isinstance(callee, str) else callee
        keywords = (self.describe(value, depth)._replace(name=key) for key, value in named.items())
        return Value(CALL, items=(*self._all((function, *arguments), depth), *keywords))

    def argument(self, name: str, subject: Any) -> Value:
        """Describes a kernel's argument. A field takes the parameter's name."""
        value = self.describe(subject)
        return value._replace(text=name) if value.kind == ARRAY else value

    def function(self, handle: Any, source: Source) -> Value:
        """A function to inline, whose names the compiler will ask for under `handle`."""
        if handle not in self._functions:
            self._sources[handle] = source
            # A default may lead back to the function.
            self._functions[handle] = Value(OPAQUE, handle, _phrase(handle))
            first, text = source.text()
            annotations = {
                key: plain_annotation(value) for key, value in source.annotations().items()
            }
            parts = [
                _dict(
                    (Value(STRING, text=key), self._item(value, 1)) for key, value in pairs.items()
                )
                for pairs in (annotations, source.defaults())
            ]
            file = Value(STRING, text=_text(source.function.__code__.co_filename))
            self._functions[handle] = Value(FUNCTION, handle, text, first, (file, *parts))
        return self._functions[handle]

    def _inlined(self, callee: Any) -> Value | None:
        if isinstance(callee, FunctionType):
            return self.function(callee, self._sources.get(callee) or Source(callee))
        if isinstance(callee, Inlined):
            return self.describe(callee)
        if isinstance(callee, functools.partial):
            return self.describe(_forward(callee.func, callee.args, callee.keywords))
        if isinstance(callee, MethodType):
            function, owner = callee.__func__, callee.__self__
        else:
            function, owner = _class_attribute(callee, "__call__"), callee
        inlined = self._inlined(function) if isinstance(function, (FunctionType, Inlined)) else None
        return inlined and Value(METHOD, items=(inlined, self.describe(owner)))

    # ---- The questions, in the order of aj_question

    def _name(self, name: str, handle: Any) -> Value | None:
        function = self._sources[handle].function
        if name in function.__code__.co_freevars:
            cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
            try:
                found = cell.cell_contents
            except ValueError:
                return None
            return self.describe(found)
        for scope in function.__globals__, vars(builtins):
            if name in scope:
                return self.describe(scope[name])
        return None

    def _import(self, name: str) -> Value:
        return self.describe(__import__(name))

    def _attribute(self, name: str, subject: Any) -> Value | None:
        spellings = [name]
        if name.startswith("__") and not name.endswith("__"):
            spellings += [f"_{base.__name__.lstrip('_')}{name}" for base in type(subject).__mro__]
        for spelling in spellings:
            try:
                found = getattr(subject, spelling)
            except KernelOnlyError:
                getter = getattr(_class_attribute(subject, spelling), "fget", None)
                inlined = getter and self._inlined(getter)
                if not inlined:
                    raise
                return Value(CALL, items=(inlined, self.describe(subject)))
            except AttributeError:
                if isinstance(_class_attribute(subject, spelling), property):
                    raise
            else:
                return self.describe(self.found_attribute(subject, spelling, found))
        return None

    def found_attribute(self, subject: Any, name: str, found: Any) -> Any:
        """What the kernel is to see in place of an attribute."""
        return found

    def _member(self, name: str, struct_type: StructType, struct: Staged) -> Value | None:
        if name not in struct_type._body:
            return None
        found = struct_type._body[name]
        if not isinstance(found, (property, FunctionType, Inlined)):
            return self.describe(getattr(struct_type, name))
        inlined = self._inlined(found.fget if isinstance(found, property) else found)
        kind = CALL if isinstance(found, property) else METHOD
        return inlined and Value(kind, items=(inlined, struct._value))

    def _subscript(self, _: str, subject: Any, index: Any) -> Value | None:
        try:
            return self.describe(subject[index])
        except KernelOnlyError:
            return None

    def _definition(self, _: str, callee: Any) -> Value | None:
        if isinstance(callee, type) and callee.__module__.partition(".")[0] not in _COMPUTING:
            return Value(NONE)
        if isinstance(callee, BuiltinFunctionType):
            from ._standard import EQUIVALENTS

            callee = EQUIVALENTS.get(callee)
        return self._inlined(callee)

    def _operator(self, spelling: str, *operands: Any) -> Value | None:
        function = (UNARY if len(operands) == 1 else BINARY).get(spelling)
        try:
            return None if function is None else self.describe(function(*operands))
        except KernelOnlyError:
            return None

    def _items(self, _: str, subject: Any) -> Value:
        items = []
        for item in subject:
            items.append(self.describe(item))
            if len(items) > 16 * MOST_ELEMENTS:
                raise ValueError(f"{_phrase(subject)} has too many items to unroll")
        return Value(LIST, items=tuple(items))

    def _value(self, _: str, subject: Any) -> Value | None:
        if isinstance(subject, np.ndarray):
            subject = subject.tolist() if subject.size <= MOST_ELEMENTS else None
        elif isinstance(subject, (type, np.dtype)):
            subject = _resolve(subject)
        elif not isinstance(subject, (list, tuple)):
            methods = [name for name in ("__index__", "__float__") if hasattr(type(subject), name)]
            is_huge = isinstance(subject, int)
            subject = getattr(subject, methods[-is_huge])() if methods else None
        self._room = 2 * MOST_ELEMENTS
        return None if subject is None else self.describe(subject, 1)

    def _format(self, specification: str, subject: Any) -> Value:
        text = repr(subject) if specification == "!r" else format(subject, specification)
        return Value(STRING, text=_text(text))

    def _run(self, operands: tuple[Any, ...]) -> Value | None:
        try:
            return self.describe(_apply(operands))
        except KernelOnlyError:
            return None

    _answers: tuple[Callable[..., Value | None] | None, ...] = (
        *(_name, _import, _attribute, _member, _subscript, None, _definition, _operator, _items),
        *(_value, _format),
    )

    def ask(self, question: int, name: str, operands: tuple[Any, ...]) -> Value:
        try:
            answer = self._answers[question]
            found = answer(self, name, *map(_live, operands)) if answer else self._run(operands)
        except MemoryError:
            raise
        except Exception as error:
            self.failure = error
            is_ours = type(error).__module__.startswith("adjoin.")
            text = str(error) if is_ours else f"{type(error).__name__}: {error}"
            return Value(FAILURE, text=_text(text), integer=cause_of(error))
        return found or Value(MISSING)


def _forward(function: Any, first: tuple[Any, ...], given: dict[str, Any]) -> Inlined:
    def partial(*rest: Any, **named: Any) -> Any:
        return function(*first, *rest, **{**given, **named})

    return Inlined(partial)
