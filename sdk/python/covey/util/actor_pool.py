"""Shares work among a fixed set of actors."""

from __future__ import annotations

import collections
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from covey import _native
from covey._errors import public
from covey._native import ObjectRef

_V = TypeVar("_V")
_Submit = Callable[[Any, _V], Any]


class ActorPool:
    """Gives each value to an actor that is idle: `pool.map(lambda a, v: a.f.remote(v), values)`."""

    def __init__(self, actors: Iterable[Any]) -> None:
        self._idle = collections.deque(actors)
        self._backlog: collections.deque[tuple[_Submit[Any], Any]] = collections.deque()

        # The calls whose results have not been taken, oldest first, and of those the ones whose
        # actors still count as busy.
        self._results: collections.OrderedDict[ObjectRef[Any], Any] = collections.OrderedDict()
        self._busy: dict[ObjectRef[Any], Any] = {}

    @public
    def map(self, fn: _Submit[_V], values: Iterable[_V]) -> Iterator[Any]:
        """The results in the order of `values`. Results of earlier calls are dropped."""
        return self._map(fn, values, self.get_next)

    @public
    def map_unordered(self, fn: _Submit[_V], values: Iterable[_V]) -> Iterator[Any]:
        """The results as they come."""
        return self._map(fn, values, self.get_next_unordered)

    def _map(self, fn: _Submit[_V], values: Iterable[_V], take: Callable[[], Any]) -> Iterator[Any]:
        while self._results:
            self._forget(next(iter(self._results)))
        for value in values:
            self.submit(fn, value)

        def results() -> Iterator[Any]:
            while self.has_next():
                yield take()

        return results()

    @public
    def submit(self, fn: _Submit[_V], value: _V) -> None:
        """Calls `fn(actor, value)`, which returns a reference, as soon as an actor is idle."""
        self._backlog.append((fn, value))
        self._start_calls()

    def _start_calls(self) -> None:
        while self._idle and self._backlog:
            fn, value = self._backlog.popleft()
            result = fn(self._idle[0], value)
            ref = result[0] if isinstance(result, list) else result
            self._results[ref] = result
            self._busy[ref] = self._idle.popleft()

    def has_next(self) -> bool:
        return bool(self._results)

    @public
    def get_next(self, timeout: float | None = None, ignore_if_timedout: bool = False) -> Any:
        """The oldest call's result. After TimeoutError it is kept, unless `ignore_if_timedout`."""
        oldest = self._oldest()
        deadline = time.monotonic() + (timeout or 0)

        def left() -> float | None:
            return None if timeout is None else max(0, deadline - time.monotonic())

        # Actors that finish meanwhile get more work.
        while self._backlog and oldest in self._busy:
            if not (ready := _native.wait(list(self._busy), 1, left())[0]):
                break
            self._free(ready[0])
        return self._take([oldest], left(), ignore_if_timedout)

    @public
    def get_next_unordered(
        self, timeout: float | None = None, ignore_if_timedout: bool = False
    ) -> Any:
        """The result of any call that has finished."""
        self._oldest()
        return self._take(list(self._results), timeout, ignore_if_timedout)

    def _oldest(self) -> ObjectRef[Any]:
        if not self._results:
            raise StopIteration("the pool has no more results")
        return next(iter(self._results))

    def _take(self, refs: list[ObjectRef[Any]], timeout: float | None, give_up: bool) -> Any:
        if ready := _native.wait(refs, 1, timeout)[0]:
            return _native.get(self._forget(ready[0]), None)
        if give_up:
            self._forget(refs[0])
        raise TimeoutError("no result came in time")

    def _forget(self, ref: ObjectRef[Any]) -> Any:
        result = self._results.pop(ref)
        self._free(ref)
        return result

    def _free(self, ref: ObjectRef[Any]) -> None:
        if ref in self._busy:
            self._idle.append(self._busy.pop(ref))
            self._start_calls()

    def has_free(self) -> bool:
        return bool(self._idle)

    def pop_idle(self) -> Any:
        """Takes an idle actor out of the pool. None if all are busy."""
        return self._idle.pop() if self._idle else None

    @public
    def push(self, actor: Any) -> None:
        """Adds an actor."""
        if actor in self._idle or actor in self._busy.values():
            raise ValueError(f"{actor!r} is in the pool already")
        self._idle.append(actor)
        self._start_calls()
