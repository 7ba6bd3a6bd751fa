"""Runs a replica: an async actor whose calls are requests, through handles or over HTTP."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import json
import pickle
import sys
import types
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from covey import _errors
from covey._async_executor import AsyncActor, construct
from covey._executor import load, send_failure
from covey._native import Call
from covey.serve import _context, _http, _logs, _replica_chores, _turns, exceptions
from covey.serve._turns import run_sync

_GENERATORS = (types.GeneratorType, types.AsyncGeneratorType)

# Errors from other deployments that give an HTTP request a status of their own, and no traceback.
_PASSED_ON = {
    exceptions.BackPressureError: "BACK_PRESSURE",
    exceptions.DeploymentUnavailableError: "DEPLOYMENT_UNAVAILABLE",
    exceptions.RequestTimeoutError: "EXPIRED",
}


class Replica(AsyncActor):
    """Its host limits the requests that it has, and they keep no order."""

    def __init__(self, concurrency: int, brief: tuple[str, str, str, int, str]) -> None:
        application, deployment, name, max_ongoing_requests, self._first_config = brief
        super().__init__(deployment, concurrency)
        self._context = _context.set_replica(application, deployment, name)
        self._context.max_ongoing_requests = max_ongoing_requests
        self._is_function = False
        self._responder: _http.Responder | None = None
        self._loop.time_turns()

    def room(self) -> int:
        return sys.maxsize

    async def _start(self, call: Call) -> None:
        blueprint = load(call)[0].target
        _logs.start(blueprint.log_level)
        target = blueprint.target
        self._is_function = not isinstance(target, type)
        instance = target
        if not self._is_function:
            instance = await construct(target, blueprint.args, blueprint.kwargs, run_sync)
        self._instance = self._context.servable_object = instance
        responder = _http.responder_for(instance)
        await responder.start()
        self._responder = responder
        _turns.wait_for_threads(self._sparing)

        await self._reconfigure(self._first_config)
        check = getattr(instance, "check_health", None)
        await _replica_chores.start(self._class_name, check, self._reconfigure)

    async def _reconfigure(self, user_config: str) -> None:
        if not user_config:
            return
        if not hasattr(self._instance, "reconfigure"):
            raise exceptions.RayServeException(
                f"the deployment {self._class_name} has a user_config but no reconfigure method;"
                " give its class `def reconfigure(self, config)`, or leave out the user_config"
            )
        await _awaited(run_sync(self._instance.reconfigure, json.loads(user_config)))

    async def _stop(self) -> None:
        if self._responder is not None:
            await self._try_last("lifespan", self._responder.stop)
        if hasattr(type(self._instance), "__del__"):
            await self._try_last("__del__", self._instance.__del__)

    async def _try_last(self, name: str, function: Callable[[], Any]) -> None:
        try:
            await _awaited(run_sync(function))
        except Exception as error:
            print(_errors.report(f"{self._class_name}.{name}", error), file=sys.stderr)

    def finalize(self) -> None:
        """The instance is kept to the end, or Python would call its `__del__` a second time."""

    async def _answer(self, call: Call) -> None:
        if call.is_http():
            answering = run_sync(self._responder, call)  # type: ignore[arg-type]
            if answering is not None:
                await answering
            if not call.is_finished():
                raise RuntimeError("the application returned before the end of its response")
            return

        # A Python handle has no options but for a stream, and those are a pickle.
        options = call.options()
        if options and not options.startswith(pickle.PROTO):
            raise TypeError(
                f"{self._class_name} is written in Python; call it with a Python handle"
            )
        args, kwargs = call.arguments()
        if _context.MODEL_ID_ARGUMENT in kwargs:
            _context.model_id.set(kwargs.pop(_context.MODEL_ID_ARGUMENT))
        returned = run_sync(self._method(call.name()), *args, **kwargs)
        if isinstance(returned, types.CoroutineType):
            returned = await returned
        is_generator = isinstance(returned, _GENERATORS)
        if is_generator != bool(options):
            raise TypeError(
                f"{self.title(call)} is a generator; call it with handle.options(stream=True)"
                if is_generator
                else f"{self.title(call)} is no generator; call it without stream=True"
            )
        if is_generator:
            await _stream(call, returned)
        else:
            call.finish(returned)

    def _method(self, name: str) -> Any:
        instance = self._instance
        if self._is_function and name == "__call__":
            return instance
        method = None if self._is_function else getattr(instance, name, None)
        if callable(method):
            return method
        names = ["__call__"] if self._is_function else _methods_of(type(instance))
        raise exceptions.RayServeException(
            f"the deployment {self._class_name} has no method {name!r};"
            f" it has {', '.join(names) or 'none'}"
        )

    def title(self, call: Call) -> str:
        # A constructor's call has more to it than `__init__`.
        is_request = call in self._running and not self._is_function
        return f"{self._class_name}.{call.name()}" if is_request else self._class_name

    def fail(self, call: Call, error: BaseException) -> None:
        if isinstance(error, SystemExit):
            super().fail(call, error)
        elif call.is_cancelled():
            # Whatever it raised may come of that, and nobody waits to hear of it.
            send_failure(call, "CANCELLED", f"{self.title(call)} was cancelled")
        elif not call.is_http():
            super().fail(call, error)
        elif kind := _PASSED_ON.get(type(_errors.root_cause(error))):  # type: ignore[arg-type]
            send_failure(call, kind, str(error))
        else:
            report = _errors.report(self.title(call), error)
            # A stream that the user has closed must not keep the request from ending.
            with contextlib.suppress(OSError, ValueError):
                print(report, file=sys.stderr, flush=True)
            send_failure(call, "RAISED", report)


async def _awaited(returned: Any) -> None:
    if inspect.isawaitable(returned):
        await returned


def _methods_of(cls: type) -> list[str]:
    return [
        name
        for name, _ in inspect.getmembers(cls, inspect.isroutine)
        if name == "__call__" or not name.startswith("_")
    ]


async def _stream(call: Call, items: Generator[Any, Any, Any] | AsyncGenerator[Any, Any]) -> None:
    """Other requests, and a cancel, get their turn after each item."""
    if isinstance(items, AsyncGenerator):
        async with contextlib.aclosing(items):
            async for item in items:
                call.send_item(item)
                await asyncio.sleep(0)
    else:
        end = object()
        try:
            while (item := run_sync(next, items, end)) is not end:
                call.send_item(item)
                await asyncio.sleep(0)
        finally:
            run_sync(items.close)
    call.finish_with_all([])
