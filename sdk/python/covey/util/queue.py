"""A queue that tasks, actors and drivers can share."""

from __future__ import annotations

import asyncio
import queue
from collections.abc import Iterable
from typing import Any

import covey
from covey._errors import public

# Each blocked `put` and `get` is a running call, and they must never crowd out the others.
_MOST_WAITERS = 1_000_000


class Empty(queue.Empty):
    pass


class Full(queue.Full):
    pass


class _Keeper:
    """The actor that has the items."""

    def __init__(self, maxsize: int) -> None:
        self._items: asyncio.Queue[Any] = asyncio.Queue(maxsize)

    def size(self) -> int:
        return self._items.qsize()

    async def put(self, item: Any, timeout: float | None) -> bool:
        try:
            async with asyncio.timeout(timeout):
                await self._items.put(item)
        except TimeoutError:
            return False
        return True

    async def get(self, timeout: float | None) -> list[Any]:
        try:
            async with asyncio.timeout(timeout):
                return [await self._items.get()]
        except TimeoutError:
            return []

    def put_all(self, items: list[Any]) -> bool:
        if 0 < self._items.maxsize < self._items.qsize() + len(items):
            return False
        for item in items:
            self._items.put_nowait(item)
        return True

    def get_all(self, count: int) -> list[Any]:
        if count > self._items.qsize():
            return []
        return [self._items.get_nowait() for _ in range(count)]


_KeeperActor = covey.remote(_Keeper)


class Queue:
    """First in, first out, as `queue.Queue` is. Pass it to whoever is to use it.

    An actor keeps the items, with `actor_options`. With a `maxsize` of 0 there is no limit.
    """

    @public
    def __init__(self, maxsize: int = 0, actor_options: dict[str, Any] | None = None) -> None:
        self.maxsize = maxsize
        options = {"max_concurrency": _MOST_WAITERS, **(actor_options or {})}
        self.actor: Any = _KeeperActor.options(**options).remote(maxsize)

    @public
    def qsize(self) -> int:
        size: int = covey.get(self.actor.size.remote())
        return size

    size = __len__ = qsize

    def empty(self) -> bool:
        return self.qsize() == 0

    def full(self) -> bool:
        return 0 < self.maxsize <= self.qsize()

    @public
    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        """Raises Full if there is no room in time."""
        if not covey.get(self.actor.put.remote(item, _patience(block, timeout))):
            raise Full

    async def put_async(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        if not await self.actor.put.remote(item, _patience(block, timeout)):
            raise Full

    @public
    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        """Raises Empty if no item comes in time."""
        return _only(covey.get(self.actor.get.remote(_patience(block, timeout))))

    async def get_async(self, block: bool = True, timeout: float | None = None) -> Any:
        return _only(await self.actor.get.remote(_patience(block, timeout)))

    def put_nowait(self, item: Any) -> None:
        self.put(item, block=False)

    def get_nowait(self) -> Any:
        return self.get(block=False)

    @public
    def put_nowait_batch(self, items: Iterable[Any]) -> None:
        """Adds all of the items, or none."""
        batch = list(items)
        if not covey.get(self.actor.put_all.remote(batch)):
            raise Full(f"a queue of at most {self.maxsize} has no room for {len(batch)} more")

    @public
    def get_nowait_batch(self, num_items: int) -> list[Any]:
        """Takes that many items, or none."""
        if not isinstance(num_items, int):
            raise TypeError(f"num_items must be a whole number, not {num_items!r:.80}")
        if num_items < 0:
            raise ValueError(f"num_items must be 0 or more, not {num_items}")
        items: list[Any] = covey.get(self.actor.get_all.remote(num_items))
        if len(items) < num_items:
            raise Empty(f"the queue has fewer than {num_items} items")
        return items

    @public
    def shutdown(self, force: bool = False, grace_period_s: float = 5) -> None:
        """Ends the actor: at once with `force`, and otherwise after the calls that it has."""
        if self.actor is None:
            return
        if not force:
            self.actor.__ray_terminate__.remote()
            # Only the actor's end answers this call.
            covey.wait([self.actor.__ray_ready__.remote()], timeout=grace_period_s)
        covey.kill(self.actor)
        self.actor = None


def _patience(block: bool, timeout: float | None) -> float | None:
    if block and timeout is not None and timeout < 0:
        raise ValueError(f"timeout must be 0 or more, not {timeout}")
    return timeout if block else 0


def _only(items: list[Any]) -> Any:
    if not items:
        raise Empty
    return items[0]
