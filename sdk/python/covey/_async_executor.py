"""Runs an actor that has `async def` methods: all on one event loop, on the main thread."""

from __future__ import annotations

import asyncio
import inspect
import operator
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from covey import _futures, _native
from covey._calls import Outcome
from covey._event_loop import CallLoop
from covey._executor import Actor, load, results_of
from covey._native import Call
from covey._session import current_call


class AsyncActor(Actor):
    """Each call has a task, and so a context, of its own. Calls start in their order."""

    def __init__(self, class_name: str, concurrency: int) -> None:
        super().__init__(class_name)
        self._concurrency = concurrency
        # The loop itself holds its tasks only weakly.
        self._running: dict[Call, asyncio.Task[Any]] = {}
        self._fetching: set[Call] = set()
        self._cancelled: set[Call] = set()
        self._loop = CallLoop(self)

    def serve(self, first: Call) -> None:
        asyncio.set_event_loop(self._loop)
        _native.run_calls_on_this_thread(current_call, self._concurrency)
        self._life = self._loop.create_task(self._live(first))
        try:
            self._loop.run_forever()
        finally:
            # That the exit cuts tasks short is no news.
            self._loop.set_exception_handler(lambda loop, context: None)

    async def _live(self, constructor: Call) -> None:
        current_call.set(constructor)
        try:
            await self._start(constructor)
        except BaseException as error:
            self.fail(constructor, error)
        else:
            constructor.finish_empty()

    def on_stop(self) -> None:
        self._ending = self._loop.create_task(self._end())

    async def _end(self) -> None:
        try:
            await asyncio.wait([self._life, *self._running.values()])
            await self._stop()
        finally:
            self._loop.stop()

    async def _start(self, call: Call) -> None:
        self._instance = await construct(load(call)[0].target, *call.arguments())

    async def _stop(self) -> None:
        """After the last call."""

    def room(self) -> int:
        return 0 if self._fetching else self._concurrency - len(self._running)

    async def take(self) -> None:
        if self._fetching and not self.room():
            return
        call = self._loop.poller.take()
        if call is None:
            return
        current_call.set(call)
        self._running[call] = asyncio.current_task(self._loop)  # type: ignore[assignment]
        try:
            if call.must_fetch():
                await self._fetch(call)
            await self._answer(call)
        except BaseException as error:
            self.fail(call, error)
        finally:
            del self._running[call]
            self._cancelled.discard(call)

    async def _fetch(self, call: Call) -> None:
        """A cancel waits for this, since the arguments are held only until the call ends."""
        self._fetching.add(call)
        try:
            await self._loop.run_in_executor(_futures.readers(), call.fetch)
        finally:
            self._fetching.remove(call)
        if call.is_cancelled():
            raise asyncio.CancelledError

    async def _answer(self, call: Call) -> None:
        args, kwargs = call.arguments()
        returned = self._method(call.name())(*args, **kwargs)
        if inspect.iscoroutine(returned):
            returned = await returned
        if inspect.isasyncgen(returned):
            returned = await _unroll(call, returned)
        if call.options():
            call.finish_with_all(results_of(call, returned))
        else:
            call.finish(returned)

    def on_cancel(self) -> None:
        for call, task in self._running.items():
            if call.is_cancelled() and call not in self._cancelled and call not in self._fetching:
                self._cancelled.add(call)
                task.cancel()


async def construct(
    cls: Any, args: Sequence[Any], kwargs: dict[str, Any], run: Callable[..., Any] = operator.call
) -> Any:
    """An instance. `run` is for a constructor that is not async."""
    if not inspect.iscoroutinefunction(cls.__init__):
        return run(cls, *args, **kwargs)
    instance = cls.__new__(cls)
    await instance.__init__(*args, **kwargs)
    return instance


async def _unroll(call: Call, items: AsyncIterator[Any]) -> list[Any]:
    """What is left of the items to deliver: none, for a stream."""
    if Outcome.of(call).num_returns != "streaming":
        return [item async for item in items]
    async for item in items:
        call.send_item(item)
    return []
