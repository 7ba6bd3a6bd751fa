"""The server's side of ASGI: one request, and an application's lifespan."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import gc
import math
import sys
import time
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from covey._native import Call
from covey.serve import _context, _turns
from covey.serve._bodies import Headers

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
App = Callable[
    [Scope, Callable[[], Awaitable[Message]], Callable[[Message], Awaitable[None]]], Awaitable[None]
]

# Proxies tend to drop a header whose name has underscores.
_MODEL_ID_HEADERS = frozenset([b"serve_multiplexed_model_id", b"serve-multiplexed-model-id"])

_STATUSES_WITHOUT_BODY = (204, 304)

# However many streams are interrupted, collecting after them takes at most this much of the time.
_COLLECTING_SHARE = 0.02
_SHORTEST_PAUSE_S = 0.05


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
        # Of the body, if its length was declared.
        self._bytes_left: float = math.inf

    @property
    def is_midway(self) -> bool:
        return self._awaited == "http.response.body"

    async def send(self, message: Message) -> None:
        if self._awaited is not None and self._call.is_cancelled():
            raise asyncio.CancelledError
        if message["type"] != self._awaited:
            due = repr(self._awaited) if self._awaited else "nothing more"
            raise RuntimeError(f"the application sent {message['type']!r} where {due} was due")
        if self._awaited == "http.response.start":
            self._begin(*_head_of(message))
            return
        has_more = message.get("more_body", False)
        body = bytes(memoryview(message.get("body", b"")))
        if not self._call.is_finished():
            self._bytes_left -= len(body)
            # A client that has the whole body may leave, which must not cancel background tasks.
            self._respond(body, last=not has_more or self._bytes_left <= 0)
        elif body:
            raise RuntimeError("the application sent more than its response's content-length")
        if not has_more:
            self._awaited = None
            self._inbox.close()
        elif not self._call.is_finished():
            await _turns.room(self._call)

    def _begin(self, status: int, headers: Headers, length: int | None) -> None:
        """The head travels with the body, unless that is a stream, which may be long in coming."""
        self._head = status, headers, length
        self._awaited = "http.response.body"
        if length is not None:
            self._bytes_left = length
        elif status not in _STATUSES_WITHOUT_BODY:
            self._respond(b"", last=False)

    def _respond(self, body: bytes, last: bool) -> None:
        status, headers, length = self._head
        self._call.respond(status, headers, body, length, last)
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
    reply = _Reply(call, inbox)
    try:
        await app(scope, inbox.receive, reply.send)
    finally:
        inbox.close()
        if reply.is_midway:
            _collector.run_soon()


class _Collector:
    """Starlette leaves the generator of an interrupted stream open, in a cycle. Its `finally` waits
    for a collection of garbage, which an idle replica would never have."""

    def __init__(self) -> None:
        self._is_due = False
        self._pause_s = _SHORTEST_PAUSE_S

    def run_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            loop = asyncio.get_running_loop()
            loop.call_later(self._pause_s, self._run, context=contextvars.Context())

    def _run(self) -> None:
        self._is_due = False
        start = time.thread_time()
        gc.collect()
        self._pause_s = max(_SHORTEST_PAUSE_S, (time.thread_time() - start) / _COLLECTING_SHARE)


_collector = _Collector()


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
