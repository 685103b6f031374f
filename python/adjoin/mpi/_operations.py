"""The exchange and the sum, and their places on a tape.

Each packs cells into outgoing buffers, has MPI fill incoming ones, and unpacks those. To the tape,
what came in is a write by the host, so under a budget it keeps that and repeats no message. A
custom entry beside the write sends the gradients the other way. That runs exactly once, in the
same order on every rank, however each rank checkpoints.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

from .. import _core, _runtime
from .._allocation import Allocation, Shape
from .._cells import Cells
from .._errors import AdjoinBoundsError, AdjoinGradientError, AdjoinRuntimeError
from .._scalar import bf16, f16, f32, real_types, u1
from ..ad import Tape
from ._job import MPI
from ._loss import SharedLoss
from ._staging import Layers, Stage
from ._team import Team

# Buffers and views are made once, and die with their array.
_plans: WeakKeyDictionary[Allocation, dict[Hashable, Any]] = WeakKeyDictionary()
MOST_PLANS = 16  # for one array


class Round(NamedTuple):
    """What travels at once. Each outgoing stage has the incoming one at the same position."""

    doing: str
    ranks: list[int]
    outgoing: list[Stage]
    incoming: list[Stage]


class Operation:
    rounds: list[Round]

    def __init__(self, cells: Cells, team: Team) -> None:
        array = cells._core_array()
        self.team, self.dtype = team, cells.dtype
        self.has_grad, self.has_dual = bool(array.grad), bool(array.dual)

    @classmethod
    def find(cls, cells: Cells, team: Team, *options: Any) -> Self:
        array = cells._core_array()
        key = (cls, cells._part, not array.grad, not array.dual, team, *options)
        plans = _plans.setdefault(cells._allocation, {})
        if key not in plans:
            if len(plans) == MOST_PLANS:
                del plans[next(iter(plans))]
            plans[key] = cls(cells, team, *options)
        found: Self = plans[key]
        return found

    def shift(self, fixed: Mapping[int, int]) -> int:
        return 0

    def send(
        self, doing: str, ranks: list[int], pairs: list[tuple[Layers, Layers]], tangents: bool
    ) -> None:
        """Fills the second of each pair from the ranks' first. Both operations are symmetric
        matrices between the buffers, so this serves for their gradients too."""
        raise NotImplementedError


def _type_name(cells: Cells) -> str:
    shape = cells._element_shape
    return f"{cells.dtype.name}{list(shape) if shape else ''}"


class Sum(Operation):
    def __init__(self, cells: Cells, team: Team) -> None:
        super().__init__(cells, team)
        if cells.dtype is u1:
            raise TypeError("all_reduce cannot sum u1; use an integer type")
        dtype = f32 if cells.dtype in (f16, bf16) else cells.dtype
        stage = partial(Stage, cells, cells.shape + cells._element_shape, 0, dtype)
        outgoing = stage()
        incoming = stage() if self.has_grad else outgoing  # the write would zero its gradient
        doing = f"all_reduce of {_type_name(cells)} with shape {cells.shape}"
        self.rounds = [Round(doing, [], [outgoing], [incoming])]

    def send(
        self, doing: str, ranks: list[int], pairs: list[tuple[Layers, Layers]], tangents: bool
    ) -> None:
        [(source, target)] = pairs
        self.team.reduce(doing, source.read(tangents), target.on_host(tangents), MPI.SUM)
        target.write(tangents)


def _positions(axes: Sequence[int], shape: Shape) -> list[int]:
    for axis in axes:
        if not -len(shape) <= axis < len(shape):
            raise ValueError(f"an array of shape {shape} has no axis {axis}")
    return [axis % len(shape) for axis in axes]


class Exchange(Operation):
    """A round for each dimension. It takes in the halos of the others, and so fills corners."""

    def __init__(
        self,
        cells: Cells,
        team: Team,
        axes: Sequence[int] | None,
        widths: Shape,
        periods: tuple[bool, ...],
        fixed: Shape,
    ) -> None:
        super().__init__(cells, team)
        self.shape, self.origin = cells.shape, cells._allocation.origin
        self.strides = cells._core_array().strides
        held = _positions(fixed, self.shape)
        if axes is None:
            axes = [axis for axis in range(len(self.shape)) if axis not in held][: len(widths)]
        split = _positions(axes, self.shape)
        if len(split) != len(widths):
            raise ValueError(
                f"comm has {len(widths)} dimension(s), and each needs an axis of the array, whose "
                f"shape is {self.shape}; but the axes are {tuple(split)}"
            )
        if len({*split, *held}) != len(split) + len(held):
            raise ValueError(f"an axis is named twice, in the axes {split} and in at, with {held}")
        for axis, width in zip(split, widths):
            if not 0 <= 3 * width <= self.shape[axis]:
                raise ValueError(
                    f"axis {axis} has {self.shape[axis]} cells, so width can be from 0 to "
                    f"{self.shape[axis] // 3}, not {width}: a rank needs two halos, and as many "
                    "cells of its own as one halo has"
                )
        whole = [1 if axis in held else extent for axis, extent in enumerate(self.shape)]
        self.rounds = []
        for dimension, (axis, width, is_periodic) in enumerate(zip(split, widths, periods)):
            face = (*whole[:axis], width, *whole[axis + 1 :])
            doing = (
                f"{'a periodic ' * is_periodic}exchange_halo on axis {axis} of "
                f"{_type_name(cells)}, whose halo has shape {face}"
            )
            sides = team.sides(dimension, is_periodic)
            last = self.shape[axis] - width
            edges, halos = (
                [
                    Stage(
                        cells, face + cells._element_shape, start * self.strides[axis], self.dtype
                    )
                    for start in (starts[side] for side, _ in sides if 0 not in face)
                ]
                for starts in ((width, last - width), (0, last))
            )
            self.rounds.append(Round(doing, [rank for _, rank in sides], edges, halos))

    def shift(self, fixed: Mapping[int, int]) -> int:
        shift = 0
        for axis, index in fixed.items():
            first, extent = self.origin[axis], self.shape[axis]
            if not first <= index < first + extent:
                raise AdjoinBoundsError(
                    f"at has the index {index} for axis {axis}, which runs from {first} to "
                    f"{first + extent - 1}"
                )
            shift += (index - first) * self.strides[axis % len(self.shape)]
        return shift

    def send(
        self, doing: str, ranks: list[int], pairs: list[tuple[Layers, Layers]], tangents: bool
    ) -> None:
        data = [(source.read(tangents), target.on_host(tangents)) for source, target in pairs]
        data = data or [([], [])] * len(ranks)
        self.team.swap(doing, [(rank, *buffers) for rank, buffers in zip(ranks, data)])
        for _, target in pairs:
            target.write(tangents)


def _refuse_what_repeats(session: _runtime.Session) -> None:
    if session.graphed is not None:
        raise AdjoinRuntimeError(
            "a graph cannot record adjoin.mpi, since a replay would send no message; record a "
            "graph for the launches between two messages"
        )
    if session.is_recording:
        raise AdjoinGradientError(
            "an operation of adjoin.torch cannot use adjoin.mpi, since torch may run each rank's "
            "backward pass in another order, or skip it; use ad.Tape"
        )
    if Tape._open and Tape._open._check and session.taping:
        raise AdjoinGradientError(
            "grad_check cannot follow adjoin.mpi, since each rank would take steps of its own; "
            "compare with finite differences that all ranks take together"
        )


def _send_gradients(operation: Operation, round: Round, doing: str, tangents: bool) -> None:
    pairs = [(halo.gradients, edge.gradients) for edge, halo in zip(round.outgoing, round.incoming)]
    operation.send(f"the gradient of {doing}", round.ranks, pairs, tangents)


def deriving_tape() -> Tape | None:
    """The open tape, unless a custom gradient or its backward pass answers for what runs now."""
    tape = Tape._open
    return tape if tape and _runtime.session().taping and not tape._depth else None


def run(operations: Sequence[Operation], fixed: Mapping[int, int]) -> None:
    session = _runtime.session()
    _refuse_what_repeats(session)
    tape = deriving_tape()
    for operation, shift in [(each, each.shift(fixed)) for each in operations]:
        derives = tape is not None and operation.has_grad
        tangents = session.carries_tangents and operation.has_dual
        if (derives or tangents) and operation.dtype not in real_types:
            raise AdjoinGradientError(
                f"adjoin.mpi cannot pass the derivative of {operation.dtype} codes; send floats"
            )
        if tape and derives:
            SharedLoss.of(tape).note(operation.team, isinstance(operation, Sum))
        details = f", at {fixed}" * bool(fixed) + ", with tangents" * tangents
        details += ", with a gradient on a tape" * derives
        for round in operation.rounds:
            doing = round.doing + details
            for stage in round.outgoing:
                stage.pack(shift)
            pairs = [(out.values, into.values) for out, into in zip(round.outgoing, round.incoming)]
            operation.send(doing, round.ranks, pairs, tangents)
            if derives:
                backward = partial(_send_gradients, operation, round, doing, tangents)
                _core.custom_begin(session.context, backward)
                _core.custom_end(session.context)
            for stage in round.incoming:
                if derives:  # a backward pass that failed may have left something there
                    stage.gradients.clear()
                stage.unpack(shift)
