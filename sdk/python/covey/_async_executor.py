"""Runs an actor that has `async def` methods: all on one event loop, on the main thread."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import operator
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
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
        self._fetches = 0
        # Calls whose cancel has to wait, once for each reason, and those that have had theirs.
        self._spared: list[Call] = []
        self._cancelled: set[Call] = set()
        self._stopped = asyncio.Event()
        self._loop = CallLoop(self)

    def serve(self, first: Call) -> None:
        asyncio.set_event_loop(self._loop)
        _native.run_calls_on_this_thread(current_call, self._concurrency)
        try:
            # anyio keeps its threads for as long as a task that is run in this way.
            self._loop.run_until_complete(self._live(first))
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
        while not self._stopped.is_set():
            # Some programs cancel all tasks, thinking them their own.
            with contextlib.suppress(asyncio.CancelledError):
                await self._stopped.wait()
        if self._running:
            await asyncio.wait(self._running.values())
        await self._stop()

    def on_stop(self) -> None:
        self._stopped.set()

    async def _start(self, call: Call) -> None:
        self._instance = await construct(load(call)[0].target, *call.arguments())

    async def _stop(self) -> None:
        """After the last call."""

    def room(self) -> int:
        return 0 if self._fetches else self._concurrency - len(self._running)

    async def take(self) -> None:
        if self._fetches and not self.room():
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
        self._fetches += 1
        try:
            with self._sparing(call):
                await self._loop.run_in_executor(_futures.readers(), call.fetch)
        finally:
            self._fetches -= 1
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
        for call in self._running:
            self._pass_on_cancel(call)

    def _pass_on_cancel(self, call: Call) -> None:
        if call.is_cancelled() and call not in self._cancelled and call not in self._spared:
            self._cancelled.add(call)
            self._running[call].cancel()

    @contextlib.contextmanager
    def _sparing(self, call: Call) -> Iterator[None]:
        """A cancel that comes meanwhile reaches the call's task afterwards."""
        self._spared.append(call)
        try:
            yield
        finally:
            self._spared.remove(call)
            if call in self._running:
                self._pass_on_cancel(call)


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
