"""How a replica's handlers share its one event loop."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

from covey._event_loop import waker
from covey._native import Call
from covey._session import current_call

_T = TypeVar("_T")

# A turn of the loop costs more than a small part of a stream, so quick parts share one.
_LONGEST_TURN_S = 0.0002

_in_sync_handler = False
_turn_ends = 0.0


def in_sync_handler() -> bool:
    """Whether the code that runs has the loop's thread to itself anyway, and so may block it."""
    return _in_sync_handler


def run_sync(function: Callable[..., _T], /, *args: Any, **kwargs: Any) -> _T:
    """Calls the user's function on the loop's thread. An `async def` merely gives its coroutine."""
    global _in_sync_handler
    outer, _in_sync_handler = _in_sync_handler, True
    try:
        return function(*args, **kwargs)
    finally:
        _in_sync_handler = outer


async def room(call: Call) -> None:
    """Waits until more of a response may be made. Other requests, and a cancel, get their turn."""
    global _turn_ends
    woken = asyncio.get_running_loop().create_future()
    if not call.has_room(waker(woken)):
        await woken
    elif time.monotonic() >= _turn_ends:
        await asyncio.sleep(0)
        _turn_ends = time.monotonic() + _LONGEST_TURN_S


def wait_for_threads(sparing: Callable[[Call], contextlib.AbstractContextManager[None]]) -> None:
    """Has a cancel wait for the sync routes that Starlette and FastAPI run on anyio's threads.

    anyio shields them from its own cancels, but not from asyncio's. Clients that hang up would
    then free slots whose work goes on, and a route that hangs would never be found stuck.
    """
    to_thread: Any = sys.modules.get("anyio.to_thread")
    if to_thread is None:
        return
    run_on_thread = to_thread.run_sync

    @functools.wraps(run_on_thread)
    async def run_to_the_end(*args: Any, **options: Any) -> Any:
        call = current_call.get()
        if call is None or options.get("abandon_on_cancel") or options.get("cancellable"):
            return await run_on_thread(*args, **options)
        with sparing(call):
            return await run_on_thread(*args, **options)

    to_thread.run_sync = run_to_the_end
