"""Runs the compiler's prelude as Python, so that `math` and the cofactor formulas are written once.

The prelude's files are installed beside the extension. Here they get an `aj` of their own, in which
a scalar is a `Matrix` with no axes, since a kernel's scalars have a `dtype` that can be called.
"""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import _core, _functions, _scalar, _staging, types
from ._errors import AdjoinTypeError
from ._matrix import Matrix, unwrap, wrap


def _lift(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_lift, value))
    if type(value) is int and abs(value) < 2**31:  # so that it has as many bits as a literal
        value = _functions.cast(value, int)
    return wrap(np.asarray(value)) if isinstance(value, (int, float, np.generic)) else value


def _func(function: Callable[..., Any]) -> Callable[..., Any]:
    if function.__annotations__:  # template parameters stay as they are
        return function
    return lambda *arguments: _lift(function(*map(_lift, arguments)))


class _Matrix(Matrix):
    """Takes scalars with no axes as elements."""

    def __init__(self, rows: list[Any]) -> None:
        super().__init__(
            [list(map(unwrap, row)) if isinstance(row, list) else unwrap(row) for row in rows]
        )


def _static_assert(condition: bool, message: str) -> None:
    if not condition:
        raise AdjoinTypeError(message)


def _cast(value: Any, dtype: Any) -> Any:
    """A float that nobody has given a type keeps all its digits in Python."""
    return _lift(_functions.cast(value, types.f64 if dtype is float else dtype))


@cache
def _load(file: str) -> dict[str, Any]:
    aj = SimpleNamespace(**{**vars(_scalar), **vars(_functions), **vars(_staging)})
    vars(aj).update(types=types, template=types.template, Vector=_Matrix, Matrix=_Matrix)
    vars(aj).update(func=_func, static_assert=_static_assert, cast=_cast)
    names = {
        "__builtins__": {**vars(builtins), "__import__": lambda *_: aj, "max": _functions.max},
        "__rank": lambda x: np.ndim(unwrap(x)),
        "__is_float": types.is_real,
        "__width": lambda dtype: 8 * _scalar.scalar_type(dtype).numpy.itemsize,
    }
    path = os.path.join(os.path.dirname(_core.__file__), "prelude", f"{file}.py")
    with open(path, encoding="utf-8") as source:
        exec(compile(source.read(), path, "exec"), names)
    return names


def call(file: str, name: str, *arguments: Any) -> Any:
    """Calls a function of the prelude with Python's values, and gives one."""
    values = [Matrix(x) if isinstance(x, (list, tuple, np.ndarray)) else x for x in arguments]
    with np.errstate(all="ignore"):
        result = np.array(unwrap(_load(file)[name](*values)))
    return wrap(result) if result.ndim else result[()]
