"""Counts a loss once, though every rank holds it.

The ranks' tapes together are one tape, on which each rank's copy of a sum is a value of its own.
So a sum's gradient is the sum of its copies' gradients, and only one copy of the loss is seeded.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._cells import Cells
from .._errors import AdjoinGradientError
from .._scalar import ROUNDING, f32
from ..ad import Tape
from ._job import MPI
from ._team import Team


def _value_of(loss: Any) -> float:
    return float(
        Cells.to_numpy(loss, np.float64).item() if isinstance(loss, Cells) else loss.item()
    )


class SharedLoss:
    """The teams that a tape's derivatives pass through."""

    def __init__(self) -> None:
        self.teams: set[Team] = set()
        self.widest_sum: Team | None = None
        self.summed = 0.0  # the loss after its own last all_reduce

    @classmethod
    def of(cls, tape: Tape) -> SharedLoss:
        if not isinstance(tape._seeds_here, cls):
            tape._seeds_here = cls()
        return tape._seeds_here

    def note(self, team: Team, is_sum: bool) -> None:
        self.teams.add(team)
        if is_sum and (not self.widest_sum or len(team.members) > len(self.widest_sum.members)):
            self.widest_sum = team

    def note_sum_of_loss(self, loss: Cells) -> None:
        self.summed = _value_of(loss)

    def _agree(self, least: float, most: float, rounding: float) -> bool:
        """Parallel sums round differently, but only by a small part of what they add."""
        added = max(abs(least - self.summed), abs(most - self.summed))
        is_local = most - least > rounding**0.75 * abs(most) + rounding**0.25 * added
        return math.isclose(least, most, rel_tol=rounding**0.5) and not is_local

    def __call__(self, loss: Any) -> bool:
        """Whether this rank is the one that seeds the loss."""
        linked = {rank for team in self.teams for rank in team.members}
        if len(linked) == 1:
            return True
        team = self.widest_sum
        if not team or linked != set(team.members):
            raise AdjoinGradientError(
                f"derivatives pass between {len(linked)} ranks on this tape, but they share no "
                "loss; within the tape, all_reduce it on a communicator that has them all"
            )
        value = _value_of(loss)
        is_number = not np.isnan(value)
        own = np.array([value, -value, 0] if is_number else [-np.inf, -np.inf, 1])
        team.reduce("the end of a tape", [own], [ends := np.empty(3)], MPI.MAX)
        most, least, has_nan = float(ends[0]), -float(ends[1]), bool(ends[2])
        rounding = ROUNDING[loss.dtype if isinstance(loss, Cells) else f32]
        if least <= most and (has_nan or not self._agree(least, most, rounding)):
            raise AdjoinGradientError(
                f"the ranks' losses differ, from {least} to {most}{' and NaN' * has_nan}; add each "
                "rank's own terms before the loss's all_reduce, and after it only what all share"
            )
        return team.is_first
