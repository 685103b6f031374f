"""A halo exchange and an all-reduce over MPI, which a tape and forward mode differentiate.

Every rank imports this module, before `init`. From then on the ranks on one machine share its
cores, and a rank that fails ends the job.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from .._cells import Cells, Container
from .._layout import integers
from .._staging import refuse_in_kernel
from ._job import MPI
from ._loss import SharedLoss
from ._operations import Exchange, Sum, deriving_tape, run
from ._team import team_of

__all__ = ["all_reduce", "exchange_halo"]


def _leaves(array: Any, name: str) -> list[Cells]:
    refuse_in_kernel()
    if not isinstance(array, Container):
        raise TypeError(f"{name} takes a field or an ndarray of Adjoin, not {type(array)}")
    return array._leaves()


def _for_each(value: Any, count: int, role: str) -> tuple[int, ...]:
    values = integers(value, role)
    if len(values) not in (1, count):
        raise ValueError(f"{role} is one number, or one for each of the {count} axes, not {value}")
    return values if len(values) == count else values * count


def exchange_halo(
    array: Any,
    axis: int | Sequence[int] | None = None,
    width: int | Sequence[int] = 1,
    *,
    periodic: bool | None = None,
    at: Mapping[int, int] | None = None,
    comm: MPI.Intracomm | None = None,
) -> None:
    """Fills the `width` cells at each end of an axis with the neighbours' nearest own cells.

    The ranks of `comm`, by default all, lie in order along `axis`, and form a ring if `periodic`.
    A Cartesian communicator takes an axis for each of its dimensions, and has its own periods. The
    axes are by default the first. `at={0: t}` exchanges only the slice with index `t` on axis 0.
    """
    leaves = _leaves(array, "exchange_halo")
    team = team_of(comm)
    if not isinstance(at, Mapping | None):
        raise TypeError(f"at is a dictionary from axes to indices, such as {{0: t}}, not {at!r}")
    fixed = {operator.index(each): operator.index(index) for each, index in (at or {}).items()}
    axes = None if axis is None else integers(axis, "axis")
    widths = _for_each(width, len(team.neighbours), "width")
    periods = team.periods(periodic)
    run([Exchange.find(leaf, team, axes, widths, periods, tuple(fixed)) for leaf in leaves], fixed)


def all_reduce(array: Any, *, comm: MPI.Intracomm | None = None) -> None:
    """Replaces each number by its sum over the ranks of `comm`, by default all.

    On a tape, the gradients are summed likewise, and a loss that the ranks share counts once.
    """
    leaves = _leaves(array, "all_reduce")
    team = team_of(comm)
    run([Sum.find(leaf, team) for leaf in leaves], {})
    if (tape := deriving_tape()) and array is tape.loss:
        SharedLoss.of(tape).note_sum_of_loss(array)
