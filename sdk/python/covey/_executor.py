"""Runs the calls that this process is given: tasks, one actor's, or trials."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import itertools
import signal
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from covey import _errors, _native, actor
from covey._calls import Code, Outcome
from covey._native import Call
from covey._session import current_call
from covey._streams import DynamicObjectRefGenerator
from covey.exceptions import TaskCancelledError

# Tells the main thread that a call has been cancelled. SIGINT stays the user's.
CANCEL_SIGNAL = signal.SIGRTMIN + 1

_MOST_CACHED_FUNCTIONS = 256
_MOST_CACHED_BYTES = 256 << 20


def executor_for(first: Call) -> Executor:
    if _native.assigned_trial() is not None:
        from covey.tune._executor import Trials

        return Trials()
    assignment = _native.assigned_actor()
    if assignment is None:
        return Tasks()
    _, _, interface, concurrency, _ = assignment
    if (brief := _native.assigned_replica()) is not None:
        from covey.serve._replica import Replica

        return Replica(concurrency, brief)
    if actor._load_interface(interface).is_async:
        from covey._async_executor import AsyncActor

        return AsyncActor(first.name(), concurrency)
    return Actor(first.name()) if concurrency == 1 else ThreadedActor(first.name(), concurrency)


def load(call: Call) -> tuple[Code, int]:
    """The call's code, and its size."""
    ref: _native.ObjectRef[Code] = _native.ObjectRef(call.code())
    code, size = _native.get_with_size(ref)
    # A function that calls itself finds that it is stored already.
    code.remember(ref)
    return code, size


def results_of(call: Call, returned: Any) -> list[Any]:
    """The results of a call that has options. A stream's items are sent as they come."""
    count = Outcome.of(call).num_returns
    if count is None:
        return [returned]
    if count == 0:
        return [None]
    try:
        items = iter(returned)
    except TypeError:
        kind = type(returned).__name__
        raise TypeError(f"num_returns is {count!r}, but it returned one {kind}") from None
    if count == "streaming":
        for item in items:
            call.send_item(item)
        return []
    if isinstance(count, str):
        return [DynamicObjectRefGenerator([_native.put(item, None, False) for item in items])]
    results = list(itertools.islice(items, count + 1))
    if len(results) != count:
        given = len(results) if len(results) < count else "more"
        raise ValueError(f"num_returns is {count}, but it gave {given} values")
    return results


class Executor:
    def serve(self, first: Call) -> None:
        """Returns, or raises SystemExit, when the process is to exit."""
        raise NotImplementedError

    def shut_down(self) -> None:
        """Before the `atexit` handlers."""

    def finalize(self) -> None:
        """After them."""

    def title(self, call: Call) -> str:
        return call.name()

    def fail(self, call: Call, error: BaseException) -> None:
        """Ends the call that raised `error`. Raises SystemExit if that is to end the process."""
        title = self.title(call)
        if isinstance(error, actor._Exit):
            send_failure(call, "ACTOR_DIED", f"the actor exited on purpose, in {title}")
            if not error.waits_for_others:
                raise SystemExit(0)
        elif isinstance(error, SystemExit):
            raise SystemExit(error.code)
        elif call.is_cancelled() and _is_cancellation(error):
            send_failure(call, "CANCELLED", f"{title} was cancelled")
        else:
            send_exception(call, title, error)


def send_exception(call: Call, title: str, error: BaseException) -> None:
    message, retry = _errors.report(title, error), _may_retry(call, error)
    for details in _errors.details_of(title, error):
        with contextlib.suppress(Exception):
            send_failure(call, "RAISED", message, details, retry)
            return
    send_failure(call, "RAISED", message, None, retry)


def send_failure(
    call: Call, kind: str, message: str, details: object = None, retry: bool = False
) -> None:
    call.fail(kind, message.encode(errors="backslashreplace"), details, retry)


def _is_cancellation(error: BaseException) -> bool:
    """KeyboardInterrupt, asyncio's CancelledError, or the end of a child that was cancelled too."""
    return not isinstance(error, Exception) or isinstance(error, TaskCancelledError)


def _may_retry(call: Call, error: BaseException) -> bool:
    try:
        wanted = Outcome.of(call).retry_exceptions
    except Exception:  # Its classes cannot be loaded here, so `error` is not one of them.
        return False
    if isinstance(wanted, bool):
        return wanted
    return isinstance(error, wanted) or isinstance(_errors.root_cause(error), wanted)


class Tasks(Executor):
    def __init__(self) -> None:
        # The task whose own code is running, and may be interrupted.
        self._exposed: Call | None = None
        # The latest functions and their sizes, oldest first.
        self._cache: collections.OrderedDict[bytes, tuple[Code, int]] = collections.OrderedDict()

    def _interrupt(self, number: int, frame: object) -> None:
        call = self._exposed
        if call is not None and call.is_cancelled():
            self._exposed = None
            raise KeyboardInterrupt

    def serve(self, first: Call) -> None:
        signal.signal(CANCEL_SIGNAL, self._interrupt)
        _native.signal_on_cancel(CANCEL_SIGNAL)
        call: Call | None = first
        while call is not None:
            self._run(call)
            call = _native.next_call()

    def _run(self, call: Call) -> None:
        current_call.set(call)
        try:
            try:
                self._exposed = call
                if call.is_cancelled():
                    raise KeyboardInterrupt
                function = (self._cache.get(call.code()) or self._load(call))[0].target
                args, kwargs = call.arguments()
                returned = function(*args, **kwargs)
                results = results_of(call, returned) if call.options() else None
            finally:
                self._exposed = None
            if results is None:
                call.finish(returned)
            else:
                call.finish_with_all(results)
        except BaseException as error:
            self.fail(call, error)

    def _load(self, call: Call) -> tuple[Code, int]:
        cache = self._cache
        loaded = load(call)
        room = _MOST_CACHED_BYTES - loaded[1] - sum(size for _, size in cache.values())
        while cache and (room < 0 or len(cache) >= _MOST_CACHED_FUNCTIONS):
            room += cache.popitem(last=False)[1][1]
        cache[call.code()] = loaded
        return loaded


def _terminate(instance: object) -> NoReturn:
    _native.leave()
    raise actor._Exit(waits_for_others=True)


_BUILT_IN_METHODS: dict[str, Callable[..., Any]] = {
    "__ray_ready__": lambda instance: True,
    "__ray_terminate__": _terminate,
    "__ray_call__": lambda instance, fn, /, *args, **kwargs: fn(instance, *args, **kwargs),
}


class Actor(Executor):
    """Runs one call at a time, on the main thread."""

    def __init__(self, class_name: str) -> None:
        self._class_name = class_name
        self._instance: Any = None

    def serve(self, first: Call) -> None:
        _native.signal_on_cancel(0)
        self._construct(first)
        self._run_calls()

    def _construct(self, call: Call) -> None:
        current_call.set(call)
        try:
            cls = load(call)[0].target
            args, kwargs = call.arguments()
            self._instance = cls(*args, **kwargs)
        except BaseException as error:
            self.fail(call, error)
        else:
            call.finish_empty()

    def _run_calls(self) -> None:
        while call := _native.next_call():
            self._run(call)

    def _run(self, call: Call) -> None:
        current_call.set(call)
        try:
            args, kwargs = call.arguments()
            returned = self._method(call.name())(*args, **kwargs)
            if call.options():
                call.finish_with_all(results_of(call, returned))
            else:
                call.finish(returned)
        except BaseException as error:
            self.fail(call, error)

    def _method(self, name: str) -> Any:
        if name in _BUILT_IN_METHODS and not hasattr(type(self._instance), name):
            return functools.partial(_BUILT_IN_METHODS[name], self._instance)
        return getattr(self._instance, name)

    def title(self, call: Call) -> str:
        return f"{self._class_name}.{'__init__' if self._instance is None else call.name()}"

    def shut_down(self) -> None:
        if hasattr(type(self._instance), "__ray_shutdown__"):
            try:
                self._instance.__ray_shutdown__()
            except Exception as error:
                print(
                    _errors.report(f"{self._class_name}.__ray_shutdown__", error), file=sys.stderr
                )

    def finalize(self) -> None:
        """Has the instance's `__del__` run, even if a stray thread still holds it."""
        has_finalizer = hasattr(type(self._instance), "__del__")
        can_watch = has_finalizer and type(self._instance).__weakrefoffset__ != 0
        watch = weakref.ref(self._instance) if can_watch else None
        self._instance = None
        gc.collect()
        if watch is not None and (survivor := watch()) is not None:
            survivor.__del__()


class ThreadedActor(Actor):
    """Runs calls on threads, of which there is one more than are busy, up to the limit."""

    def __init__(self, class_name: str, concurrency: int) -> None:
        super().__init__(class_name)
        self._concurrency = concurrency
        self._changed = threading.Condition()
        self._threads = 0
        self._busy = 0
        self._exit: SystemExit | None = None

    def _run_calls(self) -> None:
        with self._changed:
            self._add_thread()
            self._changed.wait_for(lambda: self._exit is not None or self._threads == 0)
        if self._exit is not None:
            raise self._exit

    def _add_thread(self) -> None:
        # Those that are there carry on if the system has no more.
        with contextlib.suppress(RuntimeError):
            threading.Thread(target=self._work, name="covey-call", daemon=True).start()
            self._threads += 1

    def _work(self) -> None:
        try:
            while call := _native.next_call():
                with self._changed:
                    self._busy += 1
                    if self._busy == self._threads < self._concurrency:
                        self._add_thread()
                self._run(call)
                with self._changed:
                    self._busy -= 1
        except SystemExit as request:
            self._exit = SystemExit(request.code)
        finally:
            with self._changed:
                self._threads -= 1
                self._changed.notify()
