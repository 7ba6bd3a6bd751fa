"""Runs an actor that has `async def` methods: all on one event loop, on the main thread."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from covey import _native
from covey._calls import Outcome
from covey._executor import CANCEL_SIGNAL, Actor, load, results_of
from covey._native import Call
from covey._session import current_call

_Arguments = tuple[Any, dict[str, Any]]


class AsyncActor(Actor):
    def __init__(self, class_name: str, concurrency: int) -> None:
        super().__init__(class_name)
        self._concurrency = concurrency
        self._slots = threading.Semaphore(concurrency)
        self._loop = asyncio.new_event_loop()
        # The loop itself holds its tasks only weakly.
        self._tasks: set[asyncio.Task[None]] = set()
        self._cancellable: dict[Call, asyncio.Task[Any]] = {}

    def serve(self, first: Call) -> None:
        asyncio.set_event_loop(self._loop)
        self._loop.add_signal_handler(CANCEL_SIGNAL, self._cancel_calls)
        _native.signal_on_cancel(CANCEL_SIGNAL)
        _native.run_calls_on_this_thread(current_call, self._concurrency)
        self._spawn(self._start, first)
        try:
            self._loop.run_forever()
        finally:
            # That the exit cuts tasks short is no news.
            self._loop.set_exception_handler(lambda loop, context: None)

    def _spawn(self, function: Callable[..., Coroutine[Any, Any, None]], *args: Any) -> None:
        task = self._loop.create_task(function(*args))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _start(self, call: Call) -> None:
        current_call.set(call)
        try:
            cls = load(call)[0].target
            args, kwargs = call.arguments()
            if inspect.iscoroutinefunction(cls.__init__):
                instance = cls.__new__(cls)
                await instance.__init__(*args, **kwargs)
                self._instance = instance
            else:
                self._instance = cls(*args, **kwargs)
        except BaseException as error:
            self.fail(call, error)
        else:
            call.finish_empty()
        threading.Thread(target=self._feed, name="covey-calls", daemon=True).start()

    def _feed(self) -> None:
        """Takes the calls and fetches their arguments, which would block the loop."""
        while self._slots.acquire() and (call := _native.next_call()):
            self._loop.call_soon_threadsafe(self._spawn, self._answer, call, _fetch(call))
        self._loop.call_soon_threadsafe(self._spawn, self._drain)

    async def _answer(self, call: Call, arguments: _Arguments | BaseException) -> None:
        current_call.set(call)
        task = asyncio.current_task()
        assert task is not None
        self._cancellable[call] = task
        try:
            if call.is_cancelled():
                raise asyncio.CancelledError
            if isinstance(arguments, BaseException):
                raise arguments
            returned = self._method(call.name())(*arguments[0], **arguments[1])
            if inspect.iscoroutine(returned):
                returned = await returned
            if inspect.isasyncgen(returned):
                returned = await _unroll(call, returned)
            call.finish_with_all(results_of(call, returned))
        except BaseException as error:
            self.fail(call, error)
        finally:
            self._cancellable.pop(call, None)
            self._slots.release()

    def _cancel_calls(self) -> None:
        for call in [call for call in self._cancellable if call.is_cancelled()]:
            self._cancellable.pop(call).cancel()

    async def _drain(self) -> None:
        if others := self._tasks - {asyncio.current_task()}:
            await asyncio.wait(others)
        self._loop.stop()


def _fetch(call: Call) -> _Arguments | BaseException:
    try:
        return call.arguments()
    except BaseException as error:
        return error


async def _unroll(call: Call, items: AsyncIterator[Any]) -> list[Any]:
    """What is left of the items to deliver: none, for a stream."""
    if Outcome.of(call).num_returns != "streaming":
        return [item async for item in items]
    async for item in items:
        call.send_item(item)
    return []
