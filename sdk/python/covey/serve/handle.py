"""Handles to deployments, and the responses to their calls."""

from __future__ import annotations

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Generator
from typing import Any, ClassVar, Generic, NoReturn, Self, TypeVar

from covey import _calls, _errors, _futures, _native, _options, _session
from covey._errors import public
from covey._native import ObjectRef
from covey._streams import ObjectRefGenerator
from covey.exceptions import RayError
from covey.serve import _checks, _context
from covey.serve.exceptions import RayServeException

_T = TypeVar("_T")

_Submit = Callable[[tuple[Any, ...], dict[str, Any]], Any]

_OPTIONS = ("method_name", "stream", "multiplexed_model_id")
_LACKING = {"use_new_handle_api": True, "_prefer_local_routing": False, "_by_reference": True}


class DeploymentHandle(Generic[_T]):
    """A deployment's name, through which it is called: `handle.remote(x)`, `handle.f.remote(x)`.

    It holds nothing else. So it can be pickled, kept and used anywhere, on any thread, and it
    reaches whatever has that name when it is called.
    """

    def __init__(
        self,
        deployment_name: str,
        app_name: str,
        method_name: str = "__call__",
        stream: bool = False,
        multiplexed_model_id: str = "",
    ) -> None:
        # With these names, they hide none of the deployment's methods.
        self._covey_identity = deployment_name, app_name, method_name, stream, multiplexed_model_id
        self._covey_submit: _Submit | None = None

    @property
    def deployment_name(self) -> str:
        return self._covey_identity[0]

    @property
    def app_name(self) -> str:
        return self._covey_identity[1]

    @property
    def deployment_id(self) -> _context.DeploymentID:
        return _context.DeploymentID(self.deployment_name, self.app_name)

    def remote(self, /, *args: Any, **kwargs: Any) -> Any:
        """Sends a request, and gives a DeploymentResponse or, with `stream`, a generator.

        An argument that is a response or an ObjectRef arrives as its value.
        """
        try:
            if _session.current is None:
                _session.require()
            if self._covey_submit is None:
                self._covey_submit = _submitter(*self._covey_identity)
            return self._covey_submit(args, kwargs)
        except BaseException as error:
            _errors.hide_frames(error)
            raise

    @public
    def options(self, **options: Any) -> DeploymentHandle[_T]:
        """The same handle, with another `method_name`, `stream` or `multiplexed_model_id`."""
        own: dict[str, Any] = dict(zip(_OPTIONS, self._covey_identity[2:], strict=True))
        merged = own | _checks.supported("handles", options, _OPTIONS, _LACKING)
        method, stream, model_id = merged.values()
        _checks.require(isinstance(method, str) and bool(method), "method_name", "a name", method)
        _checks.require(isinstance(stream, bool), "stream", "True or False", stream)
        _checks.require(isinstance(model_id, str), "multiplexed_model_id", "a string", model_id)
        return DeploymentHandle(self.deployment_name, self.app_name, method, stream, model_id)

    def __getattr__(self, name: str) -> DeploymentHandle[_T]:
        # Python's protocols ask for the first kind, and `get` and `wait` for the last.
        if name.startswith(("__", "_covey_")) and name != "__call__" or name == "_link":
            raise AttributeError(name)
        deployment, application, _, stream, model_id = self._covey_identity
        method: DeploymentHandle[_T] = DeploymentHandle(
            deployment, application, name, stream, model_id
        )
        vars(self)[name] = method
        return method

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeploymentHandle) and other._covey_identity == self._covey_identity

    def __hash__(self) -> int:
        return hash(self._covey_identity)

    def __reduce__(self) -> tuple[Any, ...]:
        return DeploymentHandle, self._covey_identity

    def __repr__(self) -> str:
        return f"DeploymentHandle(deployment={self.deployment_name!r}, app={self.app_name!r})"


@functools.lru_cache(maxsize=1024)
def _submitter(name: str, application: str, method: str, stream: bool, model_id: str) -> _Submit:
    if model_id:
        submit = _submitter(name, application, method, stream, "")
        return lambda args, kwargs: submit(args, kwargs | {_context.MODEL_ID_ARGUMENT: model_id})
    results = _calls.result_arguments({}, yields=stream)
    results["wrap"] = DeploymentResponseGenerator if stream else DeploymentResponse
    signature = _calls.Signature(f"{name}.{method}", _calls.ANY_PARAMETERS)
    key = f"{application}/{name}"
    return _native.CallTemplate(method, signature, deployment=key, **results).submit


def _refuse_to_block_a_loop(advice: str) -> None:
    asyncio = sys.modules.get("asyncio")
    # Another thread may be half way through importing it.
    if getattr(asyncio, "_get_running_loop", lambda: None)() is None:
        return
    if _context.replica is not None:
        from covey.serve._turns import in_sync_handler

        if in_sync_handler():
            return
    raise RuntimeError(
        f"sync methods should not be called from within an `asyncio` event loop; use `{advice}`"
    )


def _value_of(outcome: ObjectRef[_T]) -> _T:
    """With a request's errors. It holds no response, so that one which is dropped is seen to be."""
    value: _T = _native.get(DeploymentResponse([outcome]), None)
    return value


def _abandon(outcome: ObjectRef[Any]) -> None:
    # Its session may be over.
    with contextlib.suppress(RayError, RuntimeError, ValueError):
        _native.cancel(outcome, False, True)


class _Request:
    # What to do, since it cannot be pickled.
    _INSTEAD: ClassVar[str]

    # Ready once the request has ended.
    _outcome: ObjectRef[Any]
    _is_cancelled = False

    @property
    def request_id(self) -> str:
        return self._outcome.hex()

    @public
    def cancel(self) -> None:
        """Ends the request, and those that it has made. If it has not started, it never will.

        An async handler is cancelled, and a sync one runs to its end.
        """
        self._is_cancelled = True
        _native.cancel(self._outcome, False, True)

    def cancelled(self) -> bool:
        return self._is_cancelled

    def __reduce__(self) -> NoReturn:
        raise RayServeException(f"a {type(self).__name__} is not serializable: {self._INSTEAD}")


class DeploymentResponse(_Request, Generic[_T]):
    """The result of a request: await it, ask for `result()`, or pass it on to another call.

    `covey.get` and `covey.wait` take it as they do an ObjectRef.
    """

    _INSTEAD = (
        "it can be an argument of a call, but cannot be inside one, or be returned; await it, and"
        " send its value"
    )
    _is_handed_on = False
    _on_drop: weakref.finalize | None = None

    def __init__(self, results: list[ObjectRef[_T]]) -> None:
        (self._outcome,) = results

    def result(self, timeout_s: float | None = None, *, _skip_asyncio_check: bool = False) -> _T:
        """Waits for the value. After `timeout_s` it raises TimeoutError; the request goes on."""
        try:
            if not _skip_asyncio_check:
                _refuse_to_block_a_loop("await response")
            value: _T = _native.get(
                self, None if timeout_s is None else _options.seconds("timeout_s", timeout_s)
            )
        except BaseException as error:
            _errors.hide_frames(error)
            raise
        return value

    def __await__(self) -> Generator[Any, None, _T]:
        try:
            value: _T = yield from _futures.resolve(self._outcome, _value_of).__await__()
        except BaseException as error:
            # The wait was cancelled. The request goes on only while it could be awaited again.
            if not isinstance(error, Exception) and not self._is_handed_on and not self._on_drop:
                self._on_drop = weakref.finalize(self, _abandon, self._outcome)
                self._on_drop.atexit = False
            _errors.hide_frames(error)
            raise
        return value

    @property
    def _ref(self) -> ObjectRef[_T]:
        """For `get`, `wait` and other calls, which may need it after this has been dropped."""
        self._is_handed_on = True
        if self._on_drop is not None:
            self._on_drop.detach()
        return self._outcome

    async def _to_object_ref(self) -> ObjectRef[_T]:
        return self._ref

    def _to_object_ref_sync(
        self, _timeout_s: float | None = None, _allow_running_in_asyncio_loop: bool = False
    ) -> ObjectRef[_T]:
        return self._ref


class DeploymentResponseGenerator(_Request, Generic[_T]):
    """The values that a handler yields, each as soon as it has: use `for` or `async for`."""

    _INSTEAD = "iterate over it, and send or yield its values"

    def __init__(self, results: list[ObjectRef[Any]]) -> None:
        self._items: ObjectRefGenerator[_T] = ObjectRefGenerator(results)
        self._outcome = self._items.completed()

    def __iter__(self) -> Self:
        return self

    @public
    def __next__(self) -> _T:
        _refuse_to_block_a_loop("async for")
        return _value_of(next(self._items))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _T:
        value: _T = await _futures.resolve(await anext(self._items), _value_of)
        return value

    @public
    def result(self, timeout_s: float | None = None) -> NoReturn:
        raise TypeError("a DeploymentResponseGenerator has no one result; iterate over it")

    @public
    def __await__(self) -> NoReturn:
        raise TypeError("a DeploymentResponseGenerator cannot be awaited; use `async for`")

    async def _to_object_ref_gen(self) -> ObjectRefGenerator[_T]:
        return self._items

    def _to_object_ref_gen_sync(
        self, _timeout_s: float | None = None, _allow_running_in_asyncio_loop: bool = False
    ) -> ObjectRefGenerator[_T]:
        return self._items


# The names that older programs have in their annotations.
RayServeHandle = RayServeSyncHandle = DeploymentHandle

_native.set_response_type(DeploymentResponse)
