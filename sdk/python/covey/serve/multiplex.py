"""`serve.multiplexed`, which lets a replica serve many models and keep the latest few."""

from __future__ import annotations

import asyncio
import collections
import contextvars
import functools
import gc
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from covey._errors import public
from covey.serve import _context

__all__ = ["get_multiplexed_model_id", "multiplexed"]

_NO_LIMIT = -1


@public
def multiplexed(func: Callable[..., Any] | None = None, max_num_models_per_replica: int = 3) -> Any:
    """Decorates an `async def` function or method that loads a model by its id, and keeps those
    that were used last; -1 keeps all. Requests go to any replica, whichever models it has.

    Models load one at a time, each once for all who wait. One that makes room is dropped first,
    and its `__del__` runs as soon as no request uses it.
    """
    most = max_num_models_per_replica
    if isinstance(most, bool) or not isinstance(most, int):
        raise TypeError(f"max_num_models_per_replica must be a whole number, not {most!r}")
    if most < 1 and most != _NO_LIMIT:
        raise ValueError(f"max_num_models_per_replica must be at least 1, or -1, not {most}")

    @public
    def decorate(load: Callable[..., Any]) -> Any:
        if not inspect.iscoroutinefunction(load):
            raise TypeError(
                f"serve.multiplexed decorates an `async def` function or method, not {load!r}"
            )
        signature = inspect.signature(load)
        if len(signature.parameters) not in (1, 2):
            raise TypeError(f"{load.__name__} is multiplexed, so it must take a model id alone")
        attribute = f"_covey_models of {load.__qualname__}"

        @functools.wraps(load)
        async def get(*args: Any, **kwargs: Any) -> Any:
            *instance, model_id = signature.bind(*args, **kwargs).args
            members = vars(instance[0] if instance else get)
            if attribute not in members:
                members[attribute] = _Models(most)
            return await members[attribute].get(model_id, functools.partial(load, *instance))

        return get

    return decorate if func is None else decorate(func)


def get_multiplexed_model_id() -> str:
    """The request's, or "". It comes from `handle.options(multiplexed_model_id=...)`, or from the
    HTTP header `serve_multiplexed_model_id`. All the requests of a batch have the same."""
    return _context.model_id.get()


class _Models:
    def __init__(self, most: int) -> None:
        self._most = most
        # The last to be used comes last.
        self._loaded: collections.OrderedDict[str, Any] = collections.OrderedDict()
        self._loading: tuple[str, asyncio.Task[Any]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Models, (self._most,)

    async def get(self, model_id: str, load: Callable[[str], Awaitable[Any]]) -> Any:
        if not isinstance(model_id, str):
            raise TypeError(f"a model id must be a string, not {model_id!r:.100}")
        if not model_id:
            raise ValueError(
                "the model id is empty; send one with handle.options(multiplexed_model_id=...), or"
                " in the HTTP header serve_multiplexed_model_id"
            )
        while model_id not in self._loaded:
            if self._loading is None:
                # Others may come to wait for it, so it is no part of this request.
                work = self._load(model_id, load)
                self._loading = model_id, asyncio.create_task(work, context=contextvars.Context())
            if self._loading[0] == model_id:
                return await asyncio.shield(self._loading[1])
            await asyncio.wait([self._loading[1]])
        self._loaded.move_to_end(model_id)
        return self._loaded[model_id]

    async def _load(self, model_id: str, load: Callable[[str], Awaitable[Any]]) -> Any:
        _context.model_id.set(model_id)
        try:
            if len(self._loaded) == self._most:
                await self._drop_oldest()
            self._loaded[model_id] = await load(model_id)
            return self._loaded[model_id]
        finally:
            self._loading = None

    async def _drop_oldest(self) -> None:
        _, model = self._loaded.popitem(last=False)
        finalizer = getattr(type(model), "__del__", None)
        if inspect.iscoroutinefunction(finalizer):
            await finalizer(model)
        elif finalizer is not None:
            # It may be part of a cycle, and hold memory that the next one needs.
            del model
            gc.collect()
