"""The functions at the top of the package."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from covey import _errors, _native, _options, _session
from covey._errors import public
from covey._native import ObjectRef
from covey._streams import ObjectRefGenerator
from covey.actor import ActorClass, ActorHandle
from covey.remote_function import RemoteFunction

if TYPE_CHECKING:
    from covey.serve.handle import DeploymentResponse

_T = TypeVar("_T")
_Awaited = TypeVar(
    "_Awaited", bound="ObjectRef[Any] | ObjectRefGenerator[Any] | DeploymentResponse[Any]"
)


@overload
def remote(target: type[_T], /) -> ActorClass[_T]: ...  # type: ignore[misc]
@overload
def remote(target: Callable[..., _T], /) -> RemoteFunction[_T]: ...
@overload
def remote(**options: Any) -> Callable[[Any], Any]: ...
@public
def remote(*targets: Any, **options: Any) -> Any:
    """Makes a function run as tasks, or a class as actors: `@remote` or `@remote(num_cpus=2)`."""
    if not targets:
        return functools.partial(_make_remote, options=options)
    if len(targets) > 1 or options:
        raise TypeError("use @covey.remote alone, or with named options: @covey.remote(num_cpus=2)")
    return _make_remote(targets[0], {})


@public
def _make_remote(target: Any, options: dict[str, Any]) -> ActorClass[Any] | RemoteFunction[Any]:
    if isinstance(target, type):
        return ActorClass._of(target, options)
    if isinstance(target, ActorClass | RemoteFunction):
        raise TypeError(f"{target!r} is remote already; use its options() to change it")
    if not callable(target):
        raise TypeError(f"covey.remote takes a function or a class, not {target!r:.80}")
    return RemoteFunction._of(target, options)


@overload
def get(object_refs: ObjectRef[_T], *, timeout: float | None = None) -> _T: ...
@overload
def get(object_refs: list[ObjectRef[_T]], *, timeout: float | None = None) -> list[_T]: ...
@overload
def get(object_refs: DeploymentResponse[_T], *, timeout: float | None = None) -> _T: ...
@overload
def get(object_refs: list[DeploymentResponse[_T]], *, timeout: float | None = None) -> list[_T]: ...
def get(object_refs: Any, *, timeout: float | None = None) -> Any:
    """The value, or the values in order. It raises what the call that was to make one raised.

    Arrays are read-only views of shared memory. After `timeout` seconds it raises GetTimeoutError,
    and the work goes on. A task or an actor lends its CPUs while it waits here. A deployment's
    response counts as a reference, here and in `wait`.
    """
    try:
        return _native.get(
            object_refs, None if timeout is None else _options.seconds("timeout", timeout)
        )
    except BaseException as error:
        _errors.hide_frames(error)
        raise


@public
def put(value: _T) -> ObjectRef[_T]:
    """Stores a copy of the value, for as long as any reference to it lasts."""
    if isinstance(value, ObjectRef):
        raise TypeError("put takes a value, not an ObjectRef; to store a reference, use [ref]")
    _session.require()
    return _native.put(value, "the value given to put", False)


@public
def wait(
    ray_waitables: list[_Awaited],
    *,
    num_returns: int = 1,
    timeout: float | None = None,
    fetch_local: bool = True,
) -> tuple[list[_Awaited], list[_Awaited]]:
    """Waits until `num_returns` are ready, or for `timeout` seconds. Returns those, and the rest.

    Both lists keep the given order. A call that has failed is ready, and a generator is ready when
    its next item is. Values are fetched by `get`, whatever `fetch_local` says.
    """
    if not isinstance(ray_waitables, list):
        raise TypeError(f"wait takes a list of ObjectRefs, not {type(ray_waitables).__name__}")
    seconds = None if timeout is None else _options.seconds("timeout", timeout)
    if not ray_waitables:
        return [], []
    if num_returns not in range(1, len(ray_waitables) + 1):
        raise ValueError(f"num_returns must be 1 to {len(ray_waitables)}, not {num_returns!r}")
    return _native.wait(ray_waitables, int(num_returns), seconds)


@public
def cancel(
    ray_waitable: ObjectRef[Any] | ObjectRefGenerator[Any],
    *,
    force: bool = False,
    recursive: bool = True,
) -> None:
    """Cancels the call that is to make this result and, with `recursive`, those that it has made.

    A running task gets KeyboardInterrupt or, with `force`, is killed. A running coroutine of an
    actor is cancelled. Any other running method can ask `get_runtime_context().is_canceled()`.
    """
    if isinstance(ray_waitable, ObjectRefGenerator):
        ray_waitable = ray_waitable.completed()
    elif hasattr(type(ray_waitable), "_to_object_ref_sync"):
        ray_waitable = ray_waitable._to_object_ref_sync()  # type: ignore[attr-defined]
    if not isinstance(ray_waitable, ObjectRef):
        raise TypeError(f"cancel takes an ObjectRef, not {type(ray_waitable).__name__}")
    _native.cancel(ray_waitable, bool(force), bool(recursive))


@public
def kill(actor: ActorHandle[Any], *, no_restart: bool = True) -> None:
    """Ends an actor at once, and all that it owns. None of its clean-up code runs."""
    if not isinstance(actor, ActorHandle):
        raise ValueError(f"kill takes an actor's handle, not {type(actor).__name__}; see cancel")
    _native.kill_actor(actor._covey_actor, not no_restart)


@public
def cluster_resources() -> dict[str, float]:
    """What the live nodes offer."""
    return _native.resource_table(available=False)


@public
def available_resources() -> dict[str, float]:
    """What is free of that. A resource that is used up is listed as 0."""
    return _native.resource_table(available=True)


@public
def nodes() -> list[dict[str, Any]]:
    """The live nodes, and those that were lost in the last hour."""
    table = []
    for node in _native.nodes():
        ip, _, port = node["address"].rpartition(":")
        table.append(
            {
                "NodeID": node["id"],
                "NodeName": node["name"],
                "Alive": node["alive"],
                "alive": node["alive"],
                "DeathReasonMessage": "" if node["alive"] else node["reason"],
                "NodeManagerHostname": node["host"],
                "NodeManagerAddress": ip.strip("[]") or "127.0.0.1",
                "NodeManagerPort": int(port or 0),
                "Resources": node["total"] if node["alive"] else {},
                "Labels": {},
            }
        )
    return table
