"""The memory behind a field or an ndarray, with its gradient, its dual and its components.

Fields, their gradients and their components are all thin handles on one allocation. It refers to
none of them, so the memory is freed as soon as the last of them dies.
"""

from __future__ import annotations

import itertools
import math
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core, _runtime
from ._errors import AdjoinRuntimeError
from ._scalar import ScalarType, bf16, f16, f32, i8, i16, real_types, u8, u16, u32

if TYPE_CHECKING:
    from ._dlpack import Memory
    from ._layout import SNode

Shape = tuple[int, ...]


class Part(NamedTuple):
    """Which of an allocation's arrays: `x.grad.dual` has the path ("grad", "dual")."""

    path: tuple[str, ...] = ()
    component: int | None = None


CODE_TYPES = (u8, i8, u16, i16, u32)

VALUES = Part()
WHOLES = (VALUES, Part(("grad",)), Part(("dual",)), Part(("grad", "dual")))

_live: weakref.WeakValueDictionary[int, Allocation] = weakref.WeakValueDictionary()
_keyed: weakref.WeakValueDictionary[str, Allocation] = weakref.WeakValueDictionary()
_numbers = itertools.count()


def live_allocations() -> list[Allocation]:
    """Those that have memory in the open session, oldest first."""
    found = (reference() for reference in _live.valuerefs())
    return [each for each in found if each and each.is_current() and each.arrays]


def find_allocation(key: str) -> Allocation:
    if key not in _keyed:
        raise AdjoinRuntimeError("the field or ndarray has been freed")
    return _keyed[key]


class Allocation:
    def __init__(self, dtype: ScalarType, element_shape: Shape, name: str = "") -> None:
        self.dtype = dtype
        self.element_shape = element_shape
        self.name = name
        self.shape: Shape | None = None
        self.origin: Shape = ()  # the first index of each axis
        self.node: SNode | None = None  # where a field was placed; an ndarray has none
        self.is_ndarray = False
        self.is_borrowed = False  # and then it may have any strides
        self.is_port = False  # it stands for a tensor in a torch operation
        self.key = ""  # text, which torch.compile never takes for a variable
        self.session: _runtime.Session | None = None
        self.derivatives: set[str] = set()
        self.placed: set[Part] = set()  # each has a component
        self.arrays: dict[Part, _core.Array] = {}
        self.exposed: dict[Part, Memory] = {}  # where each lies that another library has seen
        self.obstacle: str | None = None  # why it cannot be used, though it is placed

    def __str__(self) -> str:
        return f"the field '{self.name}'" if self.name else "this field"

    def is_current(self) -> bool:
        """Whether it has not been freed by `init` or `reset`."""
        return self.session in (None, _runtime.state.session)

    def dtype_of(self, part: Part) -> ScalarType:
        return f32 if part.path and self.dtype in (f16, bf16, *CODE_TYPES) else self.dtype

    def element_shape_of(self, part: Part) -> Shape:
        """The derivative of a u32 has the four channels that the code packs."""
        shape = self.element_shape if part.component is None else ()
        return (*shape, 4) if part.path and self.dtype is u32 else shape

    def is_real(self) -> bool:
        """Whether it can have derivatives: it holds floats, or may be passed as formatted."""
        return self.dtype in real_types or (
            self.is_ndarray and self.dtype in CODE_TYPES and len(self.element_shape) < 2
        )

    def place(self, part: Part, node: SNode, origin: Shape) -> None:
        """Memory comes once every component of the values has its place."""
        every = range(math.prod(self.element_shape))
        parts = {Part(part.path, i) for i in every if part.component in (None, i)}
        if parts & self.placed:
            raise AdjoinRuntimeError(f"{self} has been placed already")
        if self.shape not in (None, node.shape):
            raise AdjoinRuntimeError(
                f"the components and derivatives of {self} have different shapes: "
                f"{self.shape} and {node.shape}"
            )
        if not part.path:
            if self.node and origin != self.origin:
                raise AdjoinRuntimeError(f"the components of {self} have different offsets")
            self.node, self.origin = self.node or node, origin
        self.shape = node.shape
        placed = self.placed | parts
        self.require(*part.path)
        if not self.session and all(Part((), i) in placed for i in every):
            self.allocate(node.shape)
        self.placed = placed

    def allocate(self, shape: Shape) -> None:
        session = _runtime.session()
        array = _core.Array(session.context, self.dtype.code, shape + self.element_shape)
        self._attach(array, session, self.derivatives)
        self.session, self.shape, self.arrays[VALUES] = session, shape, array
        self.enlist()

    def _attach(self, values: _core.Array, session: _runtime.Session, wanted: set[str]) -> None:
        """A derivative counts only once it has memory, since that may run out."""
        if "grad" in wanted:
            values.require_grad()
            self.derivatives.add("grad")
        if "dual" in wanted or (wanted and session.pairs_duals):
            values.require_dual()
            self.derivatives.add("dual")

    def enlist(self, is_writable: bool = True) -> None:
        number = next(_numbers)
        self.key = str(number)
        _keyed[self.key] = self
        if is_writable:
            _live[number] = self

    def require(self, *derivatives: str) -> None:
        """Each is "grad" or "dual"."""
        if derivatives and not self.is_real():
            raise AdjoinRuntimeError(
                f"{self.dtype} is not supported with needs_grad=True or needs_dual=True; "
                "only floats, and ndarrays of a format's codes, have derivatives"
            )
        wanted, values = self.derivatives.union(derivatives), self.arrays.get(VALUES)
        if not values or not self.session or not wanted:
            self.derivatives = wanted
            return
        self._attach(values, self.session, wanted)
        for part, view in list(self.arrays.items()):
            if part.component is not None and not part.path:
                view.update_view(values)

    def has(self, part: Part) -> bool:
        return self.derivatives.issuperset(part.path)

    def array(self, part: Part) -> _core.Array:
        if self.obstacle:
            raise AdjoinRuntimeError(self.obstacle)
        found = self.arrays.get(part)
        if found is None:
            found = self.arrays[part] = self._derive(part)
        return found

    def _derive(self, part: Part) -> _core.Array:
        if self.shape is None or VALUES not in self.arrays:
            absent = f"some components of {self} are" if self.node else f"{self} is"
            raise AdjoinRuntimeError(
                f"{absent} not placed; give it a shape, or place it under root or a FieldsBuilder"
            )
        if not part.path:
            size = math.prod(self.element_shape)
            strides = tuple(size * math.prod(self.shape[i + 1 :]) for i in range(len(self.shape)))
            return self.arrays[VALUES].view(part.component or 0, self.shape, strides)
        name = part.path[-1]
        found: _core.Array | None = getattr(self.array(Part(part.path[:-1], part.component)), name)
        if found is None:
            raise AdjoinRuntimeError(
                f"the {name} of {self} is not placed; "
                f"use needs_{name}=True, or call root.lazy_{name}()"
            )
        return found

    def read(self, part: Part) -> NDArray[Any]:
        """A copy on the host, in which bf16 is its bits."""
        array, shape = self.array(part), (self.shape or ()) + self.element_shape_of(part)
        array.read(values := np.empty(shape, self.dtype_of(part).numpy))
        return values

    def clear(self, *path: str) -> None:
        """Zeroes a derivative, if it has that."""
        if self.has(Part(path)) and not self.obstacle:
            self.array(Part(path)).fill(bytes(self.dtype_of(Part(path)).numpy.itemsize))

    def destroy(self) -> None:
        self.obstacle = f"{self} was destroyed, with its FieldsBuilder's tree"
        self.arrays.clear()
