"""Answers a replica's HTTP requests, with its handler or its ASGI application."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator
from typing import TYPE_CHECKING, Any

from covey._native import Call
from covey.serve import _asgi, _bodies, _ingress, _turns

if TYPE_CHECKING:
    from covey.serve._request import Request

_END = object()


class Responder:
    """What it raises, at once or when awaited, is for the replica to report."""

    async def start(self) -> None:
        """Before the first request."""

    async def stop(self) -> None:
        """After the last."""

    def __call__(self, call: Call) -> Awaitable[None] | None:
        """None if it has answered already. What it returns must be awaited in the same context."""
        raise NotImplementedError


def responder_for(servable: Any) -> Responder:
    """For a deployment's instance, or its function."""
    if (app := _ingress.app_of(servable)) is not None:
        return _Application(app)
    if not callable(servable):
        return _Unable(
            f"{type(servable).__name__} cannot answer HTTP requests: give it a __call__ method,"
            " or an application with serve.ingress"
        )
    return _Handler(servable if inspect.isroutine(servable) else servable.__call__)


class _Unable(Responder):
    """Answers 500, and says why once."""

    def __init__(self, reason: str) -> None:
        self._reason: str | None = reason

    def __call__(self, call: Call) -> None:
        if self._reason is not None:
            print(self._reason, file=sys.stderr, flush=True)
            self._reason = None
        call.respond(500, _bodies.TEXT, b"Internal Server Error", None, True)


class _Application(Responder):
    def __init__(self, app: _asgi.App) -> None:
        self._app = app
        self._lifespan = _asgi.Lifespan(app)

    async def start(self) -> None:
        await self._lifespan.start()

    async def stop(self) -> None:
        await self._lifespan.stop()

    async def __call__(self, call: Call) -> None:
        scope = _asgi.enter(call)
        scope["state"] = dict(self._lifespan.state)
        await _asgi.run(self._app, call, scope, call.body())


class _Handler(Responder):
    """A function of a Starlette request, or of nothing."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        self._handler = handler
        self._is_async = inspect.iscoroutinefunction(handler)
        self._takes_request = bool(inspect.signature(handler).parameters)
        # Neither is set until the first request, since calls through handles need no Starlette.
        self._request_class: type[Request] | None = None
        self._stand_in: Responder | None = None

    def __call__(self, call: Call) -> Awaitable[None] | None:
        scope = _asgi.enter(call)
        request = None
        if self._takes_request:
            if (request_class := self._request_class or self._load_starlette()) is None:
                assert self._stand_in is not None
                return self._stand_in(call)
            request = request_class(scope, call.body(), call)
        if self._is_async:
            return self._answer(call, scope, request)
        return _deliver(call, scope, self._handler() if request is None else self._handler(request))

    async def _answer(self, call: Call, scope: _asgi.Scope, request: Request | None) -> None:
        try:
            result = await (self._handler() if request is None else self._handler(request))
            if (rest := _deliver(call, scope, result)) is not None:
                await rest
        finally:
            if request is not None:
                request.inbox.close()

    def _load_starlette(self) -> type[Request] | None:
        if self._stand_in is None:
            try:
                from covey.serve._request import Request
            except ImportError as error:
                self._stand_in = _Unable(
                    f"a handler needs Starlette to be given HTTP requests ({error}); install"
                    f" starlette for {sys.executable}, and deploy again"
                )
            else:
                self._request_class = Request
        return self._request_class


def _deliver(call: Call, scope: _asgi.Scope, result: Any) -> Awaitable[None] | None:
    """Answers with what a handler returned: at once, or else by the awaitable."""
    if not isinstance(result, (str, dict, list, bytes)):
        if _asgi.is_starlette_response(result):
            return _asgi.run(result, call, scope, None)
        # A handle's stream is both kinds of iterator, and must not block the loop.
        if isinstance(result, AsyncIterator):
            return _stream(call, result)
        if isinstance(result, Generator):
            return _stream(call, _unblocked(result))
        if inspect.isawaitable(result):
            return _deliver_later(call, scope, result)
    headers, body = _bodies.encode(result)
    call.respond(200, headers, body, None, True)
    return None


async def _deliver_later(call: Call, scope: _asgi.Scope, result: Awaitable[Any]) -> None:
    if (rest := _deliver(call, scope, await result)) is not None:
        await rest


async def _stream(call: Call, items: AsyncIterator[Any]) -> None:
    """The head waits for the first item, which decides its content type."""
    status = 200
    try:
        async for item in items:
            headers, body = _bodies.encode_item(item)
            call.respond(status, headers if status else (), body, None, False)
            status = 0
            await _turns.room(call)
    finally:
        if isinstance(items, AsyncGenerator):
            await items.aclose()
    call.respond(status, _bodies.TEXT if status else (), b"", None, True)


async def _unblocked(items: Generator[Any, Any, Any]) -> AsyncIterator[Any]:
    with contextlib.closing(items):
        while (item := _turns.run_sync(next, items, _END)) is not _END:
            yield item
