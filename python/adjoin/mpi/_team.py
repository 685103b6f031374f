"""The ranks of a communicator, and the messages between them.

Before any data is used, neighbours swap headers that say what each is doing. Every operation does
so with the same neighbours in the same order, so if any two ranks disagree, some pair finds out.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from types import TracebackType
from typing import Any

from numpy.typing import NDArray

from .._errors import AdjoinRuntimeError
from ._job import DATA_TAG, HEADER_SIZE, HEADER_TAG, MPI, state, text_of, wait, world

Buffers = Sequence[NDArray[Any]]
Link = tuple[int, Buffers, Buffers]  # a rank of the world, what to send it, and what to fill

_KEY = MPI.Comm.Create_keyval(delete_fn=lambda comm, key, team: setattr(team, "is_freed", True))


class _Traffic:
    """The requests in flight. After a failure they stay here, with the buffers that MPI may use."""

    def __init__(self) -> None:
        self.requests: list[MPI.Request] = []

    def __enter__(self) -> list[MPI.Request]:
        if state.failure:
            raise AdjoinRuntimeError(f"the ranks are out of step, after this: {state.failure}")
        return self.requests

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error:
            state.failure = state.failure or repr(error)
        else:
            self.requests.clear()


_traffic = _Traffic()


def _finish(requests: list[MPI.Request]) -> None:
    if not MPI.Request.Testall(requests):
        wait(lambda: MPI.Request.Testall(requests))


class Team:
    """Ranks are those of the world. `neighbours` has the lower and the upper for each dimension."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.comm = comm
        self.is_freed = False
        self.is_first = comm.rank == 0
        own, whole = comm.Get_group(), world.Get_group()
        self.members = ranks = tuple(MPI.Group.Translate_ranks(own, range(comm.size), whole))
        own.Free()
        whole.Free()
        if MPI.UNDEFINED in ranks:
            raise ValueError("comm has ranks that are not in MPI.COMM_WORLD")
        self.name = f"{comm.size} ranks"
        self.own_periods: tuple[bool, ...] | None = None
        extents, place = [comm.size], [comm.rank]
        if comm.Get_topology() == MPI.CART:
            extents, periods, place = MPI.Cartcomm(comm).Get_topo()
            self.own_periods = tuple(map(bool, periods))
            self.name = f"a grid of {' x '.join(map(str, extents))} ranks"
        if ranks != tuple(range(world.size)):
            self.name += f" (group {zlib.crc32(repr(ranks).encode()):08x})"
        self.neighbours: list[tuple[int, int]] = []
        self.is_at_end = [(at == 0, at == extent - 1) for at, extent in zip(place, extents)]
        stride = comm.size
        for at, extent in zip(place, extents):  # MPI numbers a grid's ranks row by row
            stride //= extent
            lower, upper = (comm.rank + ((at + step) % extent - at) * stride for step in (-1, 1))
            self.neighbours.append((ranks[lower], ranks[upper]))

    def periods(self, periodic: bool | None) -> tuple[bool, ...]:
        if self.own_periods is None:
            return (bool(periodic),)
        if periodic is not None:
            raise ValueError("a Cartesian communicator has its own periods; leave `periodic` out")
        return self.own_periods

    def sides(self, dimension: int, is_periodic: bool) -> list[tuple[int, int]]:
        """Each side that has a neighbour, 0 for the lower and 1 for the upper, with that rank."""
        both = enumerate(self.neighbours[dimension])
        return [pair for pair in both if is_periodic or not self.is_at_end[dimension][pair[0]]]

    def swap(self, doing: str, links: Sequence[Link]) -> None:
        """What goes down arrives from above. Hence the receives in reverse, for a ring so small
        that both neighbours are one rank."""
        header = f"{doing}, on {self.name}".encode().ljust(HEADER_SIZE, b"\0")[:HEADER_SIZE]
        with _traffic as requests:
            for rank, outgoing, _ in links:
                requests.append(world.Isend(header, rank, HEADER_TAG))
                requests += [world.Isend([each, MPI.BYTE], rank, DATA_TAG) for each in outgoing]
            for rank, _, incoming in reversed(links):
                requests.append(world.Irecv(theirs := bytearray(HEADER_SIZE), rank, HEADER_TAG))
                _finish(requests[-1:])
                if theirs != header:
                    raise AdjoinRuntimeError(
                        "the ranks disagree; each must make the same calls in the same order\n"
                        f"  rank {world.rank} is in {text_of(header)}\n"
                        f"  rank {rank} is in {text_of(theirs)}"
                    )
                requests += [world.Irecv([each, MPI.BYTE], rank, DATA_TAG) for each in incoming]
            _finish(requests)

    def agree(self, doing: str) -> None:
        for dimension in range(len(self.neighbours)):
            self.swap(doing, [(rank, (), ()) for _, rank in self.sides(dimension, False)])

    def reduce(self, doing: str, sources: Buffers, targets: Buffers, operator: MPI.Op) -> None:
        if self.is_freed:
            raise AdjoinRuntimeError("a communicator was freed before the end of its tape")
        self.agree(doing)
        with _traffic as requests:
            for source, target in zip(sources, targets):
                given = MPI.IN_PLACE if source is target else source
                requests.append(self.comm.Iallreduce(given, target, operator))
            _finish(requests)


def team_of(comm: Any) -> Team:
    """MPI keeps it with the communicator, until that is freed."""
    comm = MPI.COMM_WORLD if comm is None else comm
    if not isinstance(comm, MPI.Comm):
        raise TypeError(f"comm is a communicator of mpi4py, not {type(comm).__name__}")
    if MPI.Is_finalized():
        raise AdjoinRuntimeError("MPI has been finalised")
    if comm == MPI.COMM_NULL:
        raise ValueError("comm is MPI.COMM_NULL: it has been freed, or this rank is not in it")
    team: Any = comm.Get_attr(_KEY)
    if team is None:
        if comm.Is_inter():
            raise ValueError("comm must have one group of ranks, but is an intercommunicator")
        team = Team(MPI.Intracomm(comm))
        comm.Set_attr(_KEY, team)
    return team  # type: ignore[no-any-return]
