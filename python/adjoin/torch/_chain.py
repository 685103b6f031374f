"""Tells torch which calls depend on which, through fields that it cannot see.

The library carries the derivatives of fields, and only needs each call to run backward before its
sources. So each call has a *token*, an extra output that the calls after it take as an input.

A compiled graph has its inputs before its calls have run. It takes the *link*, one token that
depends on all current calls, and its own calls update that in place. The link's value is a serial
number, by which those calls find it again.
"""

from __future__ import annotations

import itertools
import os
import weakref
from _thread import RLock
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]

from .. import _core, _runtime
from .._tensors import Tensor


class Join(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """Makes a link depend on tokens. It runs no operator, so it works even while torch traces."""

    @staticmethod
    def forward(ctx: Any, link: Tensor, *tokens: Tensor) -> Tensor:
        ctx.mark_dirty(link)
        ctx.set_materialize_grads(False)
        return link

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[None, ...]:
        return (None,) * len(ctx.needs_input_grad)


class Chain:
    def __init__(self) -> None:
        self.tokens: dict[int, Tensor] = {}  # of the current recordings, by key
        self.links: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._serials = itertools.count()
        self._lock = RLock()
        self._depth = 0
        # Torch keeps a change to a graph's input differentiable only if that requires a gradient.
        with torch.inference_mode(False):
            self.root = torch.zeros((), device="cpu", requires_grad=True)
        self.renew_link()

    def recover_from_fork(self) -> None:
        """A thread that held the lock does not exist in the child."""
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock, self._depth = RLock(), 0

    def _join(self, link: Tensor) -> None:
        with torch.inference_mode(False), torch.enable_grad():
            self.link = Join.apply(link.detach_(), self.root, *self.tokens.values())
        self.is_linked = bool(self.tokens)

    def renew_link(self) -> None:
        serial = next(self._serials)
        # The compiler would take an input with no axes for a Python float, and drop changes to it.
        with torch.inference_mode(False):
            self._join(torch.full((1,), serial, dtype=torch.float64, device="cpu"))
        self.links[serial] = self.link

    def prune(self) -> None:
        """Lets go of the calls that no field depends on any more."""
        session = _runtime.state.session
        current = _core.current_recordings(session.context) if session else []
        self.tokens = {key: self.tokens[key] for key in current if key in self.tokens}

    def notice_change(self) -> None:
        """This runs anywhere, even while torch traces, so it makes no tensor."""
        if self._depth:
            return
        self.prune()
        if self.is_linked and not self.tokens:
            self._join(self.link)

    @contextmanager
    def held(self) -> Iterator[None]:
        """For the length of a call or of its backward pass, during which no token is dropped."""
        with self._lock:
            _core.watch_recordings(_runtime.context(), self.notice_change)
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1
                if not self._depth:
                    self.prune()


chain = Chain()
os.register_at_fork(after_in_child=chain.recover_from_fork)
