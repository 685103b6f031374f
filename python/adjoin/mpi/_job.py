"""Joins the MPI job: shares this machine's cores, and sees that no rank waits for one that is gone.

Left to itself, a rank that fails waits in MPI_Finalize for the others, which wait for its messages.
"""

from __future__ import annotations

import atexit
import fcntl
import os
import sys
import termios
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from types import TracebackType
from typing import Any, NoReturn

from .. import _runtime
from .._config import Config
from .._logging import warn

try:
    from mpi4py import MPI as MPI
except (ImportError, RuntimeError) as error:  # the second if it finds no library
    raise ImportError(
        "adjoin.mpi needs mpi4py and an MPI library: pip install 'adjoin[mpi]', and the system's "
        f"MPI or pip install mpich ({error})",
        name="mpi4py",
    ) from error

if not MPI.Is_initialized() or MPI.Is_finalized():
    raise ImportError("adjoin.mpi must be imported after MPI is initialised, and before it ends")

# Each operation opens with a header of this size and tag, which says in words what it is.
HEADER_SIZE, HEADER_TAG, DATA_TAG = 512, 0, 1

# In seconds: how long a wait polls before it sleeps, if the rank has a core to itself.
PATIENCE = 2e-3
LONGEST_SLEEP = 2e-3

# Messages between two ranks all go through this one, so that they keep their order whichever of
# the user's communicators they are for, and meet none of the user's messages.
world = MPI.COMM_WORLD.Dup()
world.Set_errhandler(MPI.ERRORS_RETURN)
_process = os.getpid()


class _State:
    failure: str | None = None  # of an operation, which has left the ranks out of step
    has_left = False
    patience = PATIENCE


state = _State()


def wait(is_done: Callable[[], bool]) -> None:
    """MPI's own waits spin, and so keep a core from the rank that they wait for."""
    start = time.monotonic()
    while not is_done():
        waited = time.monotonic() - start
        if waited < state.patience:
            os.sched_yield()
        else:
            time.sleep(min(waited / 32, LONGEST_SLEEP))


def text_of(header: bytes | bytearray) -> str:
    return header.rstrip(b"\0").decode(errors="replace")


# ---- Cores


def _share_cores() -> None:
    """Each core is divided among the ranks that may run on it."""
    own = os.sched_getaffinity(0)
    machine = world.Split_type(MPI.COMM_TYPE_SHARED)
    users = Counter(core for cores in machine.allgather(own) for core in cores)
    machine.Free()
    share = int(sum(Fraction(1, users[core]) for core in own))
    if not share:
        share, state.patience = 1, 0
    if share == len(own):
        return
    session = _runtime.state.session
    if session and session.device == "cpu" and not session.config.cpu_max_num_threads:
        warn("each rank has a thread for every core; to share them, import adjoin.mpi before init")
    if session:
        vars(session.config).setdefault("cpu_max_num_threads", 0)
    Config.cpu_max_num_threads = share


# ---- Failure


def _is_in_job() -> bool:
    return os.getpid() == _process and not state.has_left and not MPI.Is_finalized()


def _drain(descriptor: int) -> None:
    """mpiexec drops what it has not read from a rank by the time that the job is aborted."""
    deadline = time.monotonic() + 2
    while any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4))) and time.monotonic() < deadline:
        time.sleep(0.005)


def _abort(cause: str, status: int = 1) -> NoReturn:
    with suppress(Exception):  # a stream may be closed
        sys.stdout.flush()
    with suppress(Exception):
        sys.stderr.write(f"[Adjoin] Rank {world.rank} of {world.size} ends the job: {cause}\n")
        sys.stderr.flush()
        _drain(2)
    MPI.COMM_WORLD.Abort(status % 256 or 1)


def _abort_if_failed(code: object, stack: traceback.StackSummary) -> None:
    """For a SystemExit that is about to end this process."""
    if code in (None, 0) or not _is_in_job():
        return
    with suppress(Exception):
        lines = ["Traceback (most recent call last):\n", *stack.format(), f"SystemExit: {code}\n"]
        sys.stderr.write("".join(lines))
    _abort(f"SystemExit: {code}", code if isinstance(code, int) else 1)


class _Exit(SystemExit):
    """No hook is told of a SystemExit that nothing has caught. But the interpreter then asks it
    for its code, and is the only one to do so from outside any Python function."""

    stack = traceback.StackSummary()

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if name == "code" and not sys._getframe().f_back:
            _abort_if_failed(value, self.stack)
        return value


def _exit(status: Any = None, /) -> NoReturn:
    """Exits the interpreter by raising SystemExit. A failure ends the whole MPI job."""
    error = _Exit() if status is None else _Exit(status)
    error.stack = traceback.extract_stack(sys._getframe().f_back)
    raise error


def _watch_exceptions() -> None:
    former = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        try:
            former(kind, error, trace)
        finally:
            if _is_in_job():
                _abort(f"{kind.__name__}: {error}".partition("\n")[0])

    sys.excepthook = hook
    sys.exit = _exit
    # `python -m mpi4py` sees every SystemExit, but would abort only after `_leave` has waited.
    if runner := sys.modules.get("mpi4py.run"):
        note = runner.set_abort_status

        def set_abort_status(status: Any) -> None:
            if isinstance(status, SystemExit):
                _abort_if_failed(status.code, traceback.extract_tb(status.__traceback__))
            note(status)

        vars(runner)["set_abort_status"] = set_abort_status


def _leave(*unused: object) -> None:
    """Waits for the others to end. A header that comes meanwhile will never have its answer."""
    if not _is_in_job():
        return
    trace = getattr(sys, "last_traceback", None)
    if trace and not trace.tb_frame.f_back:  # the program has set a hook of its own
        _abort(repr(sys.last_value))
    if state.failure:
        _abort(state.failure)
    barrier, status = world.Ibarrier(), MPI.Status()

    def have_all_ended() -> bool:
        if world.Iprobe(MPI.ANY_SOURCE, HEADER_TAG, status):
            header = bytearray(HEADER_SIZE)
            world.Recv(header, status.source, HEADER_TAG)
            _abort(f"it has exited, while rank {status.source} waits for it in {text_of(header)}")
        return barrier.Test()

    wait(have_all_ended)
    state.has_left = True


if world.size > 1:
    _watch_exceptions()
    atexit.register(_leave)
    # MPI_Finalize begins by deleting this, if the program calls it.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=_leave), True)
    _share_cores()
