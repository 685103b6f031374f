"""`Tape(grad_check=...)`: compares a tape's gradients with finite differences.

A `with` block cannot be run again, so its launches and writes are logged, and replayed from a copy
of all memory. Each input moves along a few random directions, by smaller and smaller steps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _runtime
from ._allocation import WHOLES, Allocation, Part, live_allocations
from ._cells import Cells, Container
from ._dlpack import is_tensor
from ._errors import AdjoinAssertionError, AdjoinGradientError, AdjoinRuntimeError
from ._logging import info, warn
from ._matrix import Matrix, wrap
from ._scalar import ROUNDING

DIRECTIONS = 3
STEPS = 10

Snapshot = dict[tuple[Allocation, Part], NDArray[Any]]


def _parts() -> Iterator[tuple[Allocation, Part]]:
    """Values come before their duals, which a write in forward mode zeroes."""
    for allocation in live_allocations():
        if not allocation.obstacle:
            yield from ((allocation, part) for part in WHOLES if allocation.has(part))


def _take_snapshot() -> Snapshot:
    return {(allocation, part): allocation.read(part) for allocation, part in _parts()}


def _restore(snapshot: Snapshot) -> None:
    """What was made after the snapshot began as zeros."""
    for allocation, part in _parts():
        if (allocation, part) in snapshot:
            allocation.array(part).write(snapshot[allocation, part])
        else:
            allocation.clear(*part.path)


def _values(cells: Any) -> NDArray[Any]:
    return Cells.to_numpy(cells, np.float64)


def _duplicate(array: Any) -> Any:
    return array.detach().clone() if is_tensor(array) else array.copy()


def _put_back(array: Any, contents: Any) -> None:
    if not is_tensor(array):
        array[...] = contents
    elif not array.equal(contents):  # an expanded one can only be read
        array.detach().copy_(contents)


class GradCheck:
    def __init__(self, session: _runtime.Session, loss: Cells, inputs: list[Container]) -> None:
        if not all(each.has_grad() for each in inputs):
            raise AdjoinRuntimeError("what grad_check lists needs gradients; use needs_grad=True")
        self.session, self.loss = session, loss
        self.inputs: list[tuple[int, Any, NDArray[Any], NDArray[Any]]] = [
            (number, leaf, _values(leaf), _values(leaf._derivative("grad")))
            for number, each in enumerate(inputs)
            for leaf in each._leaves()
            if leaf.has_grad()
        ]
        if any(leaf.dtype not in ROUNDING for _, leaf, _, _ in self.inputs):
            raise AdjoinRuntimeError("grad_check cannot take small steps in a format's codes")
        self.start = _take_snapshot()
        self.log: list[tuple[Callable[..., Any], list[Any], dict[str, Any]]] = []
        self.borrowed: dict[int, tuple[Any, Any]] = {}
        session.checks += 1
        self.seed = hash((session.config.random_seed, session.checks))
        self._reseed()

    def _reseed(self) -> None:
        """Every run draws the same random numbers."""
        self.session.context.set_option(_core.AJ_OPTION_SEED, self.seed)

    def _kept(self, value: Any) -> Any:
        """An argument as it is now. Arrays and tensors are noted, since launches change them."""
        for name in getattr(type(value), "__dataclass_fields__", ()):
            self._kept(getattr(value, name, None))
        if is_tensor(value) or (isinstance(value, np.ndarray) and value.flags.writeable):
            if id(value) not in self.borrowed:
                self.borrowed[id(value)] = value, _duplicate(value)
            return value
        return wrap(value.to_numpy()) if isinstance(value, Matrix) else value

    def record(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> None:
        kept = {name: self._kept(value) for name, value in named.items()}
        self.log.append((function, [self._kept(value) for value in arguments], kept))

    def _replay(self, moved: Any = None, values: NDArray[Any] | None = None) -> float:
        _restore(self.start)
        for array, contents in reversed(self.borrowed.values()):
            _put_back(array, contents)
        if moved is not None:
            moved.from_numpy(values)
        self._reseed()
        for function, arguments, named in self.log:
            function(*arguments, **named)
        return float(_values(self.loss).item())

    def run(self) -> None:
        """Leaves all memory as the backward pass did."""
        loss = float(_values(self.loss).item())
        gradients = [_values(leaf.grad) - before for _, leaf, _, before in self.inputs]
        end, borrowed = _take_snapshot(), [(a, _duplicate(a)) for a, _ in self.borrowed.values()]
        _runtime.state.muted = True
        try:
            again = self._replay()
            rounding = ROUNDING[self.loss.dtype]
            if not abs(again - loss) <= rounding**0.5 * max(abs(loss), 1):
                raise AdjoinGradientError(
                    f"grad_check cannot repeat this tape: the loss was {loss} and then {again}; "
                    "it must be finite, and NumPy arguments must change only in kernels"
                )
            noise = 2 * rounding * abs(loss) + abs(again - loss)
            for (number, leaf, values, _), gradient in zip(self.inputs, gradients):
                self._check(number, leaf, values, gradient, noise)
        finally:
            _runtime.state.muted = False
            _restore(end)
            for array, contents in borrowed:
                _put_back(array, contents)

    def _check(
        self, number: int, leaf: Any, values: NDArray[Any], gradient: NDArray[Any], noise: float
    ) -> None:
        rounding = max(ROUNDING[leaf.dtype], ROUNDING[self.loss.dtype])
        tolerance = max(4 * rounding**0.5, 1e-5)
        sizes = np.abs(values) + (np.abs(values).mean() or 1)
        generator = np.random.default_rng(number)
        for _ in range(DIRECTIONS):
            direction = sizes * generator.standard_normal(values.shape)
            slope = float(np.sum(gradient * direction))
            allowed = tolerance * float(np.linalg.norm(np.ravel(gradient * direction)))
            step = 4 * rounding ** (1 / 3)
            estimate, doubt, last = np.nan, np.inf, np.nan
            for _ in range(STEPS):
                ends = [self._replay(leaf, values + sign * step * direction) for sign in (1, -1)]
                present = (ends[0] - ends[1]) / (2 * step)
                error = abs(present - last) + noise / step
                if error < doubt:
                    estimate, doubt = present, error
                if abs(estimate - slope) < allowed:
                    break
                step, last = step / 2, present
            if not abs(estimate - slope) <= allowed + 2 * doubt:
                raise AdjoinAssertionError(
                    f"Grad check failed for variable {number}: along a random direction its "
                    f"gradient gives {slope:.6g}, and finite differences {estimate:.6g}"
                )
            if abs(estimate - slope) > 0.05 * allowed / tolerance > 0:
                warn(f"grad_check cannot judge variable {number}: the loss is too noisy; use f64")
                return
        info(f"variable {number} passes grad check")
