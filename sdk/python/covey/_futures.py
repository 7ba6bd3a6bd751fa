"""References as futures, and awaited. One thread, started at the first need, completes futures."""

from __future__ import annotations

import functools
import itertools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from covey import _errors, _native
from covey.exceptions import RayTaskError

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

    _Read = Callable[[_native.ObjectRef[Any]], Any]

_READERS = 8


@functools.cache
def readers() -> Executor:
    """The threads that read values which are in shared memory or on another node."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_READERS, "covey-reader")


class _Resolver:
    def __init__(self) -> None:
        self._ready = _native.ReadyQueue()
        self._tokens = itertools.count()
        self._waiting: dict[int, tuple[_native.ObjectRef[Any], _Read, Future[Any]]] = {}
        threading.Thread(target=self._run, name="covey-futures", daemon=True).start()

    def watch(self, ref: _native.ObjectRef[Any], read: _Read) -> Future[Any]:
        from concurrent.futures import Future

        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        token = next(self._tokens)
        self._waiting[token] = ref, read, future
        try:
            self._ready.watch(ref, token)
        except BaseException:
            self._waiting.pop(token, None)
            raise
        return future

    def _run(self) -> None:
        while True:
            for token in self._ready.take():
                if token in self._waiting:
                    self._dispatch(*self._waiting.pop(token))

    def _dispatch(self, ref: _native.ObjectRef[Any], read: _Read, future: Future[Any]) -> None:
        try:
            if _native.is_at_hand(ref):
                _complete(ref, read, future)
            else:
                readers().submit(_complete, ref, read, future)
        except Exception as error:
            future.set_exception(error.with_traceback(None))


def _complete(ref: _native.ObjectRef[Any], read: _Read, future: Future[Any]) -> None:
    try:
        value = read(ref)
    except BaseException as error:
        _errors.hide_frames(error)
        future.set_exception(_for_a_future(error))
    else:
        future.set_result(value)


def _for_a_future(error: BaseException) -> BaseException:
    """`await` would take a StopIteration for the result."""
    if isinstance(error, RayTaskError) and isinstance(error, StopIteration):
        return RayTaskError(error.function_name, error.traceback_str, error.cause, error.pid)
    return error


_resolver = functools.cache(_Resolver)
os.register_at_fork(after_in_child=_resolver.cache_clear)
os.register_at_fork(after_in_child=readers.cache_clear)


def _value(ref: _native.ObjectRef[Any]) -> Any:
    return _native.get(ref, None)


@_errors.public
def future_of(ref: _native.ObjectRef[Any], read: _Read = _value) -> Future[Any]:
    """A future for `read(ref)`, which is called once the object is ready."""
    return _resolver().watch(ref, read)


async def resolve(ref: _native.ObjectRef[Any], read: _Read = _value) -> Any:
    """Awaits `read(ref)`. A small value needs no thread if it is here, or on Covey's own loop."""
    import asyncio

    try:
        loop = asyncio.get_running_loop()
        if hasattr(loop, "until_ready"):
            await loop.until_ready(ref)
        if _native.is_at_hand(ref):
            return read(ref)
        return await asyncio.wrap_future(future_of(ref, read))
    except StopIteration as error:
        raise _for_a_future(error) from None
    except BaseException as error:
        _errors.hide_frames(error)
        raise
