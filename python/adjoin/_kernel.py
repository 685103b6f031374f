"""The decorators: `kernel`, `func` and their kin.

A kernel is defined anew for each combination of template arguments and array types. The extension
keys that specialisation, and finds it again without running any Python code.
"""

from __future__ import annotations

import functools
import sys
import weakref
from _thread import get_ident
from collections.abc import Callable
from typing import Any

from . import _core, _parameters
from ._errors import AdjoinRuntimeError, AdjoinSyntaxError, not_yet
from ._host import CALL, Value, plain_annotation
from ._matrix import MatrixType
from ._runtime import context
from ._scalar import builtin
from ._source import Inlined, Source
from ._struct import StructType
from .types import Template

__all__ = ["data_oriented", "func", "kernel", "pure", "pyfunc", "real_func"]

# The flags of a code object, with what it then takes.
STARRED = {0x04: "arguments (i.e., *args)", 0x08: "keyword arguments (i.e., **kwargs)"}

_kernels: weakref.WeakSet[Kernel] = weakref.WeakSet()  # that have compiled


class Kernel(_core.Launcher):
    """A function that compiles at its first call, and runs on the device."""

    def __init__(self, function: Callable[..., Any]) -> None:
        source = Source(function, is_fresh=True)
        functools.update_wrapper(self, function)
        self._source = source
        code = source.function.__code__
        for flag, kind in STARRED.items():
            if code.co_flags & flag:
                raise AdjoinSyntaxError(f"kernels do not support variable {kind}")
        self._names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self._defaults = source.defaults()
        self._parameters: list[_parameters.Leaf | _parameters.Record] | None = None
        self._members: list[_parameters.Leaf] = []  # of template arguments, read at each launch
        self._handed: dict[int, _core.Specialisation] = {}  # for each thread's next call
        self._watchers: dict[bytes, list[Any]] = {}
        self._context: _core.Context | None = None
        # An annotation that is still text may name what is defined further down.
        if not any(isinstance(value, Exception) for value in source.annotations().values()):
            self._read_annotations()

    def _read_annotations(self) -> None:
        annotations = self._source.annotations()
        for annotation in annotations.values():
            if isinstance(annotation, Exception):
                raise annotation
        scope = self._source.function.__code__.co_qualname.split(".")[-2:-1]
        if self._names and scope not in ([], ["<locals>"]):
            annotations.setdefault(self._names[0], Template)
        for name in self._names:
            if name not in annotations:
                raise AdjoinSyntaxError(
                    f"kernels parameters must be type annotated, but '{name}' of "
                    f"{self._source.function.__name__}() is not"
                )
        parameters = [
            _parameters.parameter(name, position, (), annotations[name])
            for position, name in enumerate(self._names)
        ]
        plan = tuple(leaf.plan() for leaf in _parameters.leaves(parameters))
        self._returns = plain_annotation(annotations.get("return"))
        self._parameters = parameters
        has_keyword_only = self._source.function.__code__.co_kwonlyargcount
        self._prepare(-1 if has_keyword_only else len(parameters), plan)

    def _bind(
        self, owner: tuple[Any, ...], given: tuple[Any, ...], named: dict[str, Any] | None
    ) -> tuple[Any, ...]:
        """One argument for each parameter."""
        if self._parameters is None:
            self._read_annotations()
        code = self._source.function.__code__
        positional = owner + given
        if len(positional) > code.co_argcount:
            raise CallError(
                f"Too many arguments: {code.co_name}() takes {code.co_argcount}, but is "
                f"given {len(positional)}"
            )
        rest = self._names[len(positional) :]
        for name in named or ():
            if name not in rest:
                problem = (
                    "Multiple values for argument" if name in self._names else "Unexpected argument"
                )
                raise CallError(f"{problem} '{name}' of {code.co_name}()")
        values = self._defaults | named if named else self._defaults
        for name in rest:
            if name not in values:
                raise CallError(f"Parameter `{name}` missing in the call of {code.co_name}()")
        return positional + tuple([values[name] for name in rest])

    def _specialise(self, *arguments: Any) -> Any:
        return _untraced(self._add_specialisation)(*arguments)

    def _add_specialisation(
        self, key: bytes, identities: list[Any], owner: tuple[Any, ...], given: tuple[Any, ...]
    ) -> _core.Specialisation | Kernel:
        cache, watchers = self._cache, self._watchers
        if self._context is not context():
            self._forget()
            self._context = context()
            _kernels.add(self)
        found = self._handed.pop(get_ident(), None) or self._define(owner + given)

        def forget(_: Any) -> None:
            cache.pop(key, None)
            watchers.pop(key, None)

        # The key holds addresses, so it must go before any of them is used again.
        watchers[key] = [_watch(subject, forget) for subject in identities]
        cache[key] = found
        return found

    def _forget(self) -> None:
        self._cache.clear()
        self._watchers.clear()

    def _extended(self, members: list[_parameters.Leaf], first: _core.Specialisation) -> Kernel:
        """The kernel that also reads these members at each launch, and keys on their types."""
        kernel = Kernel.__new__(Kernel)
        vars(kernel).update(vars(self), _members=members, _watchers={})
        kernel._handed = {get_ident(): first}
        leaves = [*_parameters.leaves(self._parameters or []), *members]
        kernel._prepare(-1, tuple(leaf.plan() for leaf in leaves))
        return kernel

    def _define(self, arguments: tuple[Any, ...]) -> _core.Specialisation | Kernel:
        host = _parameters.Definition()
        values = [
            host.argument(name, parameter.stand_in(host, argument))
            for name, parameter, argument in zip(
                self._names, self._parameters or (), arguments, strict=True
            )
        ]
        for leaf in self._members:
            host.add_member(leaf, functools.reduce(getattr, leaf.path, arguments[leaf.position]))
        call = Value(CALL, items=(host.function(self._source.function, self._source), *values))
        returns = self._returns
        is_compound = isinstance(returns, (tuple, MatrixType, StructType))
        finish = (
            (lambda numbers: _parameters.result(returns, iter(numbers))) if is_compound else None
        )
        try:
            made = _core.Specialisation(host.ask, call, host.slots, finish)
        except Exception as error:
            error.__cause__, host.failure = host.failure, None
            raise
        host.pin_shared()
        return made if host.members == self._members else self._extended(host.members, made)

    def report(self, grad: bool = False) -> dict[str, Any]:
        """How the last launch was compiled, or its gradient: the tasks and the paths taken."""
        import json

        specialisation = self._cache.get(self._last_key)
        if specialisation is None:
            raise AdjoinRuntimeError(
                f"{self._source.function.__name__}() has no launch to report on: it has not run, "
                "or its template arguments are gone"
            )
        if isinstance(specialisation, Kernel):
            return specialisation.report(grad)
        report: dict[str, Any] = json.loads(specialisation.explain(grad))
        return report

    def __repr__(self) -> str:
        return f"<kernel {self._source.function.__qualname__}>"

    def __reduce__(self) -> str:
        return self._source.function.__qualname__


class CallError(AdjoinSyntaxError, TypeError):
    """A kernel is given the wrong number of arguments, or the wrong names."""


def forget_compiled() -> None:
    """Lets go of all that kernels have captured. They compile again at their next call."""
    for one in list(_kernels):
        one._forget()


def _untraced(function: Callable[..., Any]) -> Any:
    """Within torch.compile, every frame that holds a tensor would be traced, ours too."""
    is_traced = hasattr(sys.modules.get("torch._dynamo"), "disable")
    return sys.modules["torch"].compiler.disable(function) if is_traced else function


def _watch(subject: Any, forget: Callable[[Any], None]) -> Any:
    try:
        return weakref.ref(subject, forget)
    except TypeError:
        return subject


@builtin
def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    fastcache: bool = False,
    pure: bool | None = None,
    graph: bool = False,
    checkpoints: bool = False,
) -> Any:
    """Makes a kernel of a function. Quadrants' `fastcache` and `pure` only tune its own cache."""
    if graph or checkpoints:
        raise not_yet("graph")
    return Kernel if function is None else Kernel(function)


def pure(function: Any) -> Any:
    """Quadrants' promise that a kernel captures nothing, which changes no result."""
    return function


@builtin
def func(
    function: Callable[..., Any] | None = None, is_real_function: bool = False, **hints: Any
) -> Any:
    """Makes a function that kernels can call, and that is inlined there."""
    return Inlined if function is None else Inlined(function)


@builtin
def pyfunc(function: Callable[..., Any]) -> Any:
    """Makes a function that both kernels and Python can call."""
    return Inlined(function, runs_in_python=True)


@builtin
def real_func(function: Callable[..., Any]) -> Any:
    """As `func`. It cannot call itself at run time."""
    return Inlined(function, is_real=True)


def data_oriented(
    cls: Any = None, *, stable_members: bool = False, template_primitives: bool = True
) -> Any:
    """Marks a class whose methods are kernels. Their `self` is a template argument.

    With `template_primitives=False`, an instance's numbers are read at each launch, not frozen.
    """
    if cls is None:
        return functools.partial(data_oriented, template_primitives=template_primitives)
    cls._data_oriented = True
    cls._template_primitives = template_primitives
    return cls
