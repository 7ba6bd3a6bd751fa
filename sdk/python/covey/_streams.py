"""What a call to a generator returns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Generic, NoReturn, TypeVar

from covey import _futures, _native
from covey._errors import public
from covey._native import ObjectRef

_T = TypeVar("_T")


class ObjectRefGenerator(Generic[_T]):
    """References to what a remote generator yields, each as soon as it has been yielded.

    If the generator fails, the last reference raises its error.
    """

    def __init__(self, results: list[ObjectRef[Any]]) -> None:
        # `wait` waits for the link, which is ready once the next item is, or the end.
        self._link, self._completed = results
        self._ended = False

    def __iter__(self) -> ObjectRefGenerator[_T]:
        return self

    @public
    def __next__(self) -> ObjectRef[_T]:
        while not self._ended:
            link = self._link
            if item := self._advance(link, *_native.follow_link(link)):
                return item
        raise StopIteration

    def __aiter__(self) -> ObjectRefGenerator[_T]:
        return self

    async def __anext__(self) -> ObjectRef[_T]:
        while not self._ended:
            link = self._link
            followed = await _futures.resolve(link, _native.follow_link)
            if item := self._advance(link, *followed):
                return item
        raise StopAsyncIteration

    def _advance(
        self, link: ObjectRef[Any], item: ObjectRef[_T] | None, rest: ObjectRef[Any] | None
    ) -> ObjectRef[_T] | None:
        if self._ended or self._link is not link:
            return None  # Another reader was quicker.
        if rest is None:
            self._ended = True
        else:
            self._link = rest
        return item

    def completed(self) -> ObjectRef[None]:
        """Ready once the generator has ended. It raises if the generator did."""
        return self._completed

    def next_ready(self) -> bool:
        """Whether `next` would give an item without waiting."""
        return self._is_link_ready() and not self.is_finished()

    def is_finished(self) -> bool:
        """Whether the generator has ended, and all of its items have been taken."""
        return self._ended or (self._is_link_ready() and not _native.follow_link(self._link)[0])

    def _is_link_ready(self) -> bool:
        return bool(_native.wait([self._link], 1, 0)[0])

    def __reduce__(self) -> NoReturn:
        raise TypeError("an ObjectRefGenerator cannot leave its process; pass its references")


class DynamicObjectRefGenerator(Generic[_T]):
    """The value of a call with num_returns="dynamic": references to all that it yielded."""

    def __init__(self, refs: list[ObjectRef[_T]]) -> None:
        self._refs = refs

    def __iter__(self) -> Iterator[ObjectRef[_T]]:
        return iter(self._refs)

    def __len__(self) -> int:
        return len(self._refs)
