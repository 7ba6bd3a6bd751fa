"""`serve.batch`, which runs concurrent calls of a function as one."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
import math
import numbers
import sys
import types
from collections.abc import AsyncIterator, Callable
from typing import Any

from covey import _options
from covey._errors import public
from covey.serve import _context
from covey.serve._batch_queue import BatchQueue, Request, Settings, StreamRequest

__all__ = ["batch"]


@public
def batch(
    _func: Callable[..., Any] | None = None,
    /,
    max_batch_size: int = 10,
    batch_wait_timeout_s: float = 0.01,
    max_concurrent_batches: int = 1,
    batch_size_fn: Callable[[list[Any]], float] | None = None,
) -> Any:
    """Decorates an `async def` function or method that takes a list for each parameter, and gives
    a list of results. Each caller passes one value for each, and gets one result.

    A batch starts once it is full, or its oldest call has waited for `batch_wait_timeout_s`.
    `batch_size_fn` measures a list of first arguments, where their number will not do.
    A generator yields a list at a time, in which StopIteration ends one caller's stream.

    The decorated function has `set_max_batch_size` and `set_batch_wait_timeout_s`.
    """
    size = _count("max_batch_size", max_batch_size)
    wait = _options.seconds("batch_wait_timeout_s", batch_wait_timeout_s)
    concurrency = _count("max_concurrent_batches", max_concurrent_batches)
    if batch_size_fn is not None and not callable(batch_size_fn):
        raise TypeError(f"batch_size_fn must be a function of a list, not {batch_size_fn!r}")

    @public
    def decorate(function: Callable[..., Any]) -> Any:
        if not (inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)):
            raise TypeError(
                f"serve.batch decorates an `async def` function or method, not {function!r}"
            )
        return _wrap(function, _Batcher(function, Settings(size, wait, concurrency, batch_size_fn)))

    return decorate if _func is None else decorate(_func)


def _wrap(function: Callable[..., Any], batcher: _Batcher) -> Any:
    async def call(*args: Any, **kwargs: Any) -> Any:
        return await batcher.submit(Request, args, kwargs).outcome

    async def stream(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        request = batcher.submit(StreamRequest, args, kwargs)
        try:
            async with contextlib.aclosing(request.read()) as items:
                async for item in items:
                    yield item
        finally:
            request.outcome.cancel()

    wrapper: Any = stream if inspect.isasyncgenfunction(function) else call
    functools.update_wrapper(wrapper, function)
    wrapper.set_max_batch_size = batcher.set_max_batch_size
    wrapper.set_batch_wait_timeout_s = batcher.set_batch_wait_timeout_s
    wrapper._get_max_batch_size = lambda: batcher.settings.max_batch_size
    wrapper._get_batch_wait_timeout_s = lambda: batcher.settings.batch_wait_timeout_s
    return wrapper


class _Batcher:
    """One decorated function. Its instances share the settings, and each has a queue."""

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        self.settings = settings
        self._function = function
        self._is_method = next(iter(inspect.signature(function).parameters), None) in (
            "self",
            "cls",
        )
        self._has_warned = False
        # By the ids of loop and instance. A queue holds both, and is here only while it has work.
        self._queues: dict[tuple[int, int], BatchQueue] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_queues": {}, "_has_warned": False}

    def set_max_batch_size(self, new_max_batch_size: int) -> None:
        self.settings.max_batch_size = _count("max_batch_size", new_max_batch_size)
        self._reconsider()

    def set_batch_wait_timeout_s(self, new_batch_wait_timeout_s: float) -> None:
        self.settings.batch_wait_timeout_s = _options.seconds(
            "batch_wait_timeout_s", new_batch_wait_timeout_s
        )
        self._reconsider()

    def _reconsider(self) -> None:
        for queue in list(self._queues.values()):
            queue.reconsider()

    def submit(self, kind: type[Request], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        instance = None
        if self._is_method:
            instance, args = args[0], args[1:]
        if not args and not kwargs:
            raise TypeError(f"{self._function.__name__} is batched, so it needs an argument")
        request = kind(args, kwargs)
        self._check_size(request)
        key = id(asyncio.get_running_loop()), id(instance)
        if key not in self._queues:
            self._warn_if_never_full()
            function = self._function
            if self._is_method:
                function = types.MethodType(function, instance)
            self._queues[key] = BatchQueue(function, self.settings, lambda: self._queues.pop(key))
        self._queues[key].add(request)
        return request

    def _check_size(self, request: Request) -> None:
        size_of, most = self.settings.batch_size_fn, self.settings.max_batch_size
        if size_of is not None and (size := size_of([request.first_argument])) > most:
            raise RuntimeError(
                f"batch_size_fn gives this one request a size of {size}, which is more than"
                f" max_batch_size ({most}); send less at a time, or raise that"
            )

    def _warn_if_never_full(self) -> None:
        replica, settings = _context.replica, self.settings
        # How many requests fill a batch is not known where they have sizes.
        if self._has_warned or replica is None or settings.batch_size_fn is not None:
            return
        needed = settings.max_batch_size * settings.max_concurrent_batches
        if replica.max_ongoing_requests is not None and replica.max_ongoing_requests < needed:
            self._has_warned = True
            print(
                f"{replica.deployment}: {self._function.__name__} needs {needed} requests at once"
                " to fill its batches (max_batch_size x max_concurrent_batches), but"
                f" max_ongoing_requests is {replica.max_ongoing_requests}; raise that to {needed}",
                file=sys.stderr,
                flush=True,
            )


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
    return math.floor(value)
