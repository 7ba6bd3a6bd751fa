"""The server's side of ASGI: one request, and an application's lifespan."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import sys
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from covey._native import Call
from covey.serve import _context, _replica
from covey.serve._bodies import Headers

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
App = Callable[
    [Scope, Callable[[], Awaitable[Message]], Callable[[Message], Awaitable[None]]], Awaitable[None]
]

# Proxies tend to drop a header whose name has underscores.
_MODEL_ID_HEADERS = frozenset([b"serve_multiplexed_model_id", b"serve-multiplexed-model-id"])

_STATUSES_WITHOUT_BODY = (204, 304)


def enter(call: Call) -> Scope:
    """The request's scope, rooted at its route prefix. Notes its model id in this context."""
    scope = call.http()
    assert scope is not None
    for name, value in scope["headers"]:
        if name in _MODEL_ID_HEADERS:
            _context.model_id.set(value.decode(errors="replace"))
    prefix, root = scope.pop("covey.route_prefix").rstrip("/"), scope["root_path"]
    if prefix or root:
        scope["root_path"] = root + prefix
        if _path_includes_root():
            scope["path"] = root + scope["path"]
        else:
            scope["path"] = scope["path"].removeprefix(prefix)
    return scope


@functools.cache
def _path_includes_root() -> bool:
    """ASGI says that it does, but Starlette expected only the rest until 0.33."""
    try:
        import starlette
    except ImportError:
        return True
    major, minor = starlette.__version__.split(".")[:2]
    return (int(major), int(minor)) >= (0, 33)


class Inbox:
    """What an application receives of a request: its body, and later that it is over."""

    __slots__ = ("_body", "_closing", "_is_closed")

    def __init__(self, body: bytes | None) -> None:
        """None if the body is another's to read."""
        self._body = body
        self._is_closed = False
        self._closing: asyncio.Event | None = None

    async def receive(self) -> Message:
        # The body stays readable after a cancel, since a batch may be reading it.
        if self._body is not None:
            body, self._body = self._body, None
            return {"type": "http.request", "body": body, "more_body": False}
        if not self._is_closed:
            self._closing = self._closing or asyncio.Event()
            await self._closing.wait()
        return {"type": "http.disconnect"}

    def close(self) -> None:
        self._is_closed = True
        if self._closing is not None:
            self._closing.set()


class _Reply:
    """Turns what an application sends into the parts of a response."""

    def __init__(self, call: Call, inbox: Inbox) -> None:
        self._call = call
        self._inbox = inbox
        # The type of the next message. None once the response is complete.
        self._awaited: str | None = "http.response.start"
        # The status, the headers and the length, until they are sent.
        self._head: tuple[int, Headers, int | None] = (0, (), None)

    async def send(self, message: Message) -> None:
        if self._awaited is not None and self._call.is_cancelled():
            raise asyncio.CancelledError
        if message["type"] != self._awaited:
            due = repr(self._awaited) if self._awaited else "nothing more"
            raise RuntimeError(f"the application sent {message['type']!r} where {due} was due")
        if self._awaited == "http.response.start":
            status, _, length = self._head = _head_of(message)
            self._awaited = "http.response.body"
            # Any other head travels with its body. A stream's first item may be long in coming.
            if length is None and status not in _STATUSES_WITHOUT_BODY:
                self._respond(b"", last=False)
        elif message.get("more_body"):
            self._respond(message.get("body", b""), last=False)
            await _replica.room(self._call)
        else:
            self._respond(message.get("body", b""), last=True)
            self._awaited = None
            self._inbox.close()

    def _respond(self, body: bytes | memoryview, last: bool) -> None:
        status, headers, length = self._head
        self._call.respond(status, headers, bytes(memoryview(body)), length, last)
        self._head = 0, (), None


def _head_of(message: Message) -> tuple[int, Headers, int | None]:
    status = int(message["status"])
    if not 200 <= status <= 599:
        raise ValueError(f"a response's status must be from 200 to 599, not {status}")
    headers, length = [], None
    for name, value in message.get("headers", ()):
        if name.lower() != b"content-length":
            headers.append((name, value))
        elif value.strip().isdigit():
            length = int(value)
        else:
            raise ValueError(f"a response's content-length must be a number, not {value!r}")
    return status, headers, length


async def run(app: App, call: Call, scope: Scope, body: bytes | None) -> None:
    """Has `app` answer the call. It may go on after that, with background tasks."""
    inbox = Inbox(body)
    try:
        await app(scope, inbox.receive, _Reply(call, inbox).send)
    finally:
        inbox.close()


class _NoLifespan(Exception):
    """The application took its lifespan for a request."""


class Lifespan:
    """Starts and stops an application, if it follows that part of ASGI."""

    def __init__(self, app: App) -> None:
        self._app = app
        # What the application keeps for its requests.
        self.state: dict[str, Any] = {}
        self._events: asyncio.Queue[Message] = asyncio.Queue()
        self._task: asyncio.Task[Exception | None] | None = None
        # Its answers, and None once it has ended.
        self._answers: asyncio.Queue[Message | None] = asyncio.Queue()

    async def start(self) -> None:
        # It outlives the constructor's call, so it is no part of that.
        self._task = asyncio.create_task(self._live(), context=contextvars.Context())
        await self._announce("startup")

    async def stop(self) -> None:
        if self._task is not None and not self._task.done():
            await self._announce("shutdown")

    async def _announce(self, event: str) -> None:
        assert self._task is not None
        self._events.put_nowait({"type": f"lifespan.{event}"})
        answer = await self._answers.get()
        if answer is not None and answer["type"] == f"lifespan.{event}.complete":
            return
        error = self._task.result() if self._task.done() else None
        if answer is not None:
            raise error or RuntimeError(
                f"the application's {event} failed: {answer.get('message')}"
            )
        # To raise before it has taken the event is how an application says that it has no lifespan.
        if error is not None and self._events.empty() and not isinstance(error, _NoLifespan):
            raise error

    async def _live(self) -> Exception | None:
        scope = {
            "type": "lifespan",
            "asgi": {"version": "3.0", "spec_version": "2.0"},
            "state": self.state,
        }
        try:
            await self._app(scope, self._events.get, self._hear)
        except Exception as error:
            return error
        finally:
            self._answers.put_nowait(None)
        return None

    async def _hear(self, message: Message) -> None:
        if not message["type"].startswith("lifespan."):
            raise _NoLifespan
        self._answers.put_nowait(message)


def is_starlette_response(value: object) -> bool:
    module = sys.modules.get("starlette.responses")
    return module is not None and isinstance(value, module.Response)
