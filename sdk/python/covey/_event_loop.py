"""An asyncio loop that waits inside the client, and so gets calls and results with no other thread.

Only the main thread of an async actor or of a replica has one.
"""

from __future__ import annotations

import asyncio
import collections
import functools
import selectors
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from covey import _native
from covey._session import current_call


class Taker(Protocol):
    """What runs the calls. The loop uses it on its own thread."""

    def room(self) -> int:
        """How many more calls may start."""

    def take(self) -> Coroutine[Any, Any, None]:
        """Takes one call, if there still is one when it starts, and runs it."""

    def on_cancel(self) -> None: ...

    def on_stop(self) -> None:
        """No more calls will come."""


class CallLoop(asyncio.SelectorEventLoop):
    def __init__(self, taker: Taker) -> None:
        selector = _Selector(taker, self)
        super().__init__(selector)
        self.poller = selector.poller

    def until_ready(self, ref: _native.ObjectRef[Any]) -> asyncio.Future[None]:
        future = self.create_future()
        self.poller.when_ready(ref, waker(future))
        return future

    def time_turns(self) -> None:
        """Has each step tell the replica whose it is. Call it before anything is scheduled."""
        self._ready = _Turns()


def waker(future: asyncio.Future[None]) -> Callable[[], None]:
    return functools.partial(_wake, future)


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class _Selector(selectors.EpollSelector):
    def __init__(self, taker: Taker, loop: CallLoop) -> None:
        super().__init__()
        self._taker = taker
        self._loop = loop
        self.poller = _native.Poller(self.fileno(), taker.on_cancel, taker.on_stop)

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        taker = self._taker
        has_events, calls = self.poller.wait(timeout, taker.room())
        # These all have their first step before the loop comes here again.
        for _ in range(calls):
            self._loop.create_task(taker.take())
        return super().select(0) if has_events else []


class _Turns(collections.deque[asyncio.Handle]):
    """The loop's queue of steps: the one place that all of them pass, whoever scheduled them."""

    def popleft(self) -> asyncio.Handle:
        step = _pop(self)
        _native.begin_turn(step._context.get(current_call))  # type: ignore[attr-defined]
        return step


_pop: Callable[[_Turns], asyncio.Handle] = collections.deque.popleft
