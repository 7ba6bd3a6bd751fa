"""Gathers the calls of one batched function into batches, and runs those."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import dataclasses
import inspect
from collections.abc import AsyncIterator, Callable, Mapping, Set, Sized
from typing import Any

from covey._session import current_call
from covey.serve import _context
from covey.serve.exceptions import RayServeException

# A streaming batch waits for a reader who is this far behind.
_MOST_UNREAD_ITEMS = 1024

# Long enough for the loop to look for news, which merely yielding to it does not ensure.
_TURN_OF_THE_LOOP_S = 0.001

_END = object()


@dataclasses.dataclass
class Settings:
    """They may change at any time, and hold from the next batch on."""

    max_batch_size: int
    batch_wait_timeout_s: float
    max_concurrent_batches: int
    batch_size_fn: Callable[[list[Any]], float] | None


class Request:
    """One call of the batched function. To cancel its `outcome` withdraws it."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        loop = asyncio.get_running_loop()
        self.args = args
        self.kwargs = kwargs
        self.model_id = _context.model_id.get()
        # Only requests of one kind share a batch.
        self.kind = self.model_id, len(args), frozenset(kwargs)
        self.call = current_call.get()
        self.arrival = loop.time()
        self.outcome: asyncio.Future[Any] = loop.create_future()

    @property
    def first_argument(self) -> Any:
        return self.args[0] if self.args else next(iter(self.kwargs.values()))


class StreamRequest(Request):
    """One call of a batched generator. Its `outcome` is None, after the last item."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__(args, kwargs)
        self._items: asyncio.Queue[Any] = asyncio.Queue()
        self._moved = asyncio.Event()
        self.outcome.add_done_callback(self._end)

    async def give(self, item: Any) -> None:
        if self.outcome.done():
            return
        if item is StopIteration or item is StopAsyncIteration:
            self.outcome.set_result(None)
            return
        self._items.put_nowait(item)
        while self._items.qsize() >= _MOST_UNREAD_ITEMS and not self.outcome.done():
            self._moved.clear()
            await self._moved.wait()

    async def read(self) -> AsyncIterator[Any]:
        while (item := await self._items.get()) is not _END:
            self._moved.set()
            yield item
        self.outcome.result()

    def _end(self, outcome: object) -> None:
        self._items.put_nowait(_END)
        self._moved.set()


class BatchQueue:
    """For one loop. A batch is formed only when it can start, so it is as full as it can be."""

    def __init__(
        self, function: Callable[..., Any], settings: Settings, on_idle: Callable[[], object]
    ) -> None:
        self._function = function
        self._settings = settings
        self._on_idle = on_idle
        self._loop = asyncio.get_running_loop()
        # Oldest first, each with nothing.
        self._waiting: dict[Request, None] = {}
        self._changed = asyncio.Event()
        self._batches: set[asyncio.Task[None]] = set()
        # Neither it nor a batch is part of any one request, whose cancel would end its children.
        self._task = self._loop.create_task(self._work(), context=contextvars.Context())

    def add(self, request: Request) -> None:
        self._waiting[request] = None
        request.outcome.add_done_callback(lambda _: self._withdraw(request))
        self._changed.set()

    def reconsider(self) -> None:
        """The settings have changed. Any thread may call it."""
        self._loop.call_soon_threadsafe(self._changed.set, context=contextvars.Context())

    def _withdraw(self, request: Request) -> None:
        if request in self._waiting:
            del self._waiting[request]
            self._changed.set()

    async def _work(self) -> None:
        try:
            while self._waiting or self._batches:
                self._changed.clear()
                due = self._start_batches()
                timer = None if due is None else self._loop.call_at(due, self._changed.set)
                await self._changed.wait()
                if timer is not None:
                    timer.cancel()
        finally:
            self._on_idle()

    def _start_batches(self) -> float | None:
        """Returns when the next is due, unless it has to wait for something other than time."""
        if len(self._batches) >= self._settings.max_concurrent_batches:
            return None
        kinds: dict[object, list[Request]] = {}
        for request in self._waiting:
            if not request.outcome.done():
                kinds.setdefault(request.kind, []).append(request)
        for requests in kinds.values():
            try:
                count, is_full = self._measure(requests)
            except Exception as error:
                _fail(requests, error)
                continue
            if is_full or self._due(requests[0]) <= self._loop.time():
                self._start(requests[:count])
                return self._loop.time()
        return min((self._due(requests[0]) for requests in kinds.values()), default=None)

    def _due(self, request: Request) -> float:
        return request.arrival + self._settings.batch_wait_timeout_s

    def _measure(self, requests: list[Request]) -> tuple[int, bool]:
        """How many of them make a batch, which is at least one, and whether it is full."""
        most, size_of = self._settings.max_batch_size, self._settings.batch_size_fn
        if size_of is None:
            return min(len(requests), most), len(requests) >= most
        items = [request.first_argument for request in requests]
        if size_of(items) < most:
            return len(items), False
        count = 1
        while count < len(items) and size_of(items[: count + 1]) <= most:
            count += 1
        return count, True

    def _start(self, batch: list[Request]) -> None:
        for request in batch:
            del self._waiting[request]
        task = self._loop.create_task(self._run(batch))
        self._batches.add(task)
        task.add_done_callback(self._batches.discard)
        task.add_done_callback(lambda _: self._changed.set())
        left = {request.outcome for request in batch}

        # A batch that hangs would otherwise keep its place from all later ones.
        def leave(outcome: asyncio.Future[Any]) -> None:
            left.remove(outcome)
            if not left and outcome.cancelled():
                task.cancel()

        for request in batch:
            request.outcome.add_done_callback(leave)

    async def _run(self, batch: list[Request]) -> None:
        # A cancel that came while the loop was blocked has yet to reach its request's handler.
        if any(request.call is not None and request.call.is_cancelled() for request in batch):
            await asyncio.sleep(_TURN_OF_THE_LOOP_S)
        batch = [request for request in batch if not request.outcome.done()]
        if not batch:
            return
        _context.model_id.set(batch[0].model_id)
        args = [list(values) for values in zip(*(each.args for each in batch), strict=True)]
        kwargs = {name: [each.kwargs[name] for each in batch] for name in batch[0].kwargs}
        try:
            returned = self._function(*args, **kwargs)
            if inspect.isasyncgen(returned):
                async with contextlib.aclosing(returned):
                    await _share_items(batch, returned)
            else:
                _settle(batch, _one_each(batch, await returned))
        except Exception as error:
            _fail(batch, error)
        except BaseException as error:
            _fail(batch, RayServeException(f"the batch was ended by {type(error).__name__}"))
            raise


async def _share_items(batch: list[Any], rounds: AsyncIterator[Any]) -> None:
    async for items in rounds:
        if all(request.outcome.done() for request in batch):
            return
        for request, item in zip(batch, _one_each(batch, items), strict=True):
            await request.give(item)
        # The readers get their turn even if the generator never awaits.
        await asyncio.sleep(0)
    _settle(batch, [None] * len(batch))


def _one_each(batch: list[Request], results: Any) -> list[Any]:
    # A table has the length of its rows, but gives its columns.
    misleads = isinstance(results, str | bytes | Mapping | Set) or hasattr(results, "columns")
    if misleads or not isinstance(results, Sized):
        given = f"one {type(results).__name__}"
    elif len(results) != len(batch):
        given = str(len(results))
    else:
        return list(results)  # type: ignore[call-overload, no-any-return]
    raise RayServeException(
        f"a batched function must give a list with a result for each of its {len(batch)} requests,"
        f" but it gave {given}"
    )


def _settle(batch: list[Request], results: list[Any]) -> None:
    for request, result in zip(batch, results, strict=True):
        if not request.outcome.done():
            request.outcome.set_result(result)


def _fail(batch: list[Request], error: Exception) -> None:
    for request in batch:
        if not request.outcome.done():
            request.outcome.set_exception(error)
