"""What a replica's host asks for besides requests: the user's check, and a new `user_config`.

Each kind has a thread, so that a sync check waits for no handler.
"""

from __future__ import annotations

import asyncio
import inspect
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from covey import _errors, _native

_LONGEST_SICKNESS = 1000


async def start(
    deployment: str,
    check: Callable[[], Any] | None,
    reconfigure: Callable[[str], Awaitable[None]],
) -> None:
    """Raises what the first check does."""
    loop = asyncio.get_running_loop()
    if check is not None and (error := await asyncio.to_thread(_attempt, loop, check)) is not None:
        raise error

    def spawn(function: Callable[..., None], *args: Any) -> None:
        threading.Thread(target=function, args=args, name="covey-chores", daemon=True).start()

    spawn(_reconfigure_when_asked, loop, f"{deployment}.reconfigure", reconfigure)
    if check is None:
        _native.pass_checks()
    else:
        spawn(_check_when_asked, loop, f"{deployment}.check_health", check)


def _check_when_asked(
    loop: asyncio.AbstractEventLoop, title: str, check: Callable[[], Any]
) -> None:
    sickness = ""
    while _native.next_chore("check") is not None:
        error = _attempt(loop, check)
        before, sickness = sickness, "" if error is None else _summary(error)
        _native.end_chore("check", sickness.encode(errors="backslashreplace"))
        if error is not None and sickness != before:
            print(_errors.report(title, error), file=sys.stderr)


def _reconfigure_when_asked(
    loop: asyncio.AbstractEventLoop, title: str, reconfigure: Callable[[str], Awaitable[None]]
) -> None:
    while (user_config := _native.next_chore("reconfigure")) is not None:
        error = _attempt(loop, reconfigure, user_config)
        report = "" if error is None else _errors.report(title, error)
        _native.end_chore("reconfigure", report.encode(errors="backslashreplace"))


def _attempt(
    loop: asyncio.AbstractEventLoop, function: Callable[..., Any], *args: Any
) -> BaseException | None:
    """Calls `function` here, awaits what it returns on the loop, and gives what either raised."""
    try:
        returned = function(*args)
        if inspect.isawaitable(returned):
            return asyncio.run_coroutine_threadsafe(_error_of(returned), loop).result()
    except BaseException as error:
        return error
    return None


async def _error_of(awaitable: Awaitable[Any]) -> BaseException | None:
    try:
        await awaitable
    except BaseException as error:
        return error
    return None


def _summary(error: BaseException) -> str:
    cause = _errors.root_cause(error)
    lines = traceback.format_exception_only(type(cause), cause)
    return " ".join("".join(lines).split())[:_LONGEST_SICKNESS]
