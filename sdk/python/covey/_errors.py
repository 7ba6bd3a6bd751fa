"""From exceptions to failures and back, with tracebacks that show the user's frames alone."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from covey import exceptions
from covey.exceptions import RayError, RayTaskError, _Portable

_P = ParamSpec("_P")
_R = TypeVar("_R")

PACKAGE_FOLDER = __file__.rpartition(os.sep)[0]
_OWN_FILES = PACKAGE_FOLDER + os.sep

# Any other exception that starts in Covey's code is a bug, and its frames help to find it.
_DELIBERATE = (RayError, TypeError, ValueError, RuntimeError, OSError, KeyboardInterrupt)

_LONGEST_REPORT = 32_000

# By Failure::Kind, or by status code.
_CLASSES: dict[str, type[Exception]] = {
    "WORKER_CRASHED": exceptions.WorkerCrashedError,
    "OUT_OF_MEMORY": exceptions.OutOfMemoryError,
    "NODE_DIED": exceptions.NodeDiedError,
    "ACTOR_DIED": exceptions.ActorDiedError,
    "ACTOR_UNAVAILABLE": exceptions.ActorUnavailableError,
    "CANCELLED": exceptions.TaskCancelledError,
    "OBJECT_LOST": exceptions.ObjectLostError,
    "OWNER_DIED": exceptions.OwnerDiedError,
    "STORE_FULL": exceptions.ObjectStoreFullError,
    "TASK_UNSCHEDULABLE": exceptions.TaskUnschedulableError,
    "ACTOR_UNSCHEDULABLE": exceptions.ActorUnschedulableError,
    "GROUP_REMOVED": exceptions.TaskPlacementGroupRemoved,
    "DEADLOCK": exceptions.DeadlockError,
    "ENVIRONMENT": exceptions.RuntimeEnvSetupError,
    "ALREADY_EXISTS": exceptions.ActorAlreadyExistsError,
    "NOT_FOUND": ValueError,
    "INVALID": ValueError,
    "INVALID_ARGUMENT": ValueError,
    "FAILED_PRECONDITION": RuntimeError,
    "TIMEOUT": exceptions.GetTimeoutError,
    "NO_CLUSTER": ConnectionError,
}

# The same, for the classes in covey.serve.exceptions.
_SERVING_CLASSES = {
    "BACK_PRESSURE": "BackPressureError",
    "DEPLOYMENT_UNAVAILABLE": "DeploymentUnavailableError",
    "EXPIRED": "RequestTimeoutError",
    "DEPLOY_FAILED": "DeployFailedError",
    "REQUEST_CANCELLED": "RequestCancelledError",
}

# What travels with a failure: the function's name, the pid and the exception.
Details = tuple[str, int, Any]


def error_for(kind: str, message: str, details: Details | None) -> BaseException:
    if kind == "NO_SESSION":
        from covey import _session

        return _session.absence()
    if kind == "RAISED":
        name, pid, cause = details or ("", None, RayError(message))
        return RayTaskError(name, message, cause, pid).as_instanceof_cause()
    error = _class_for(kind)(message)
    if isinstance(error, exceptions.ActorDiedError) and details is not None:
        name, pid, cause = details
        error.actor_init_failed = True
        error.cause = RayTaskError(name, message, cause, pid).as_instanceof_cause()
    return error


def _class_for(kind: str) -> type[Exception]:
    if kind not in _SERVING_CLASSES:
        return _CLASSES.get(kind, exceptions.RaySystemError)
    from covey.serve import exceptions as serving

    found: type[Exception] = getattr(serving, _SERVING_CLASSES[kind])
    return found


def details_of(name: str, error: BaseException) -> Iterator[Details]:
    """What could travel with the failure, best first, since any part may refuse to be pickled."""
    cause = root_cause(error)
    yield name, os.getpid(), _Portable(cause)
    yield name, os.getpid(), _Portable(cause, as_text=True)


def root_cause(error: BaseException) -> BaseException:
    """What was first raised, however many tasks it has passed through."""
    return error.cause if isinstance(error, RayTaskError) else error


def report(name: str, error: BaseException) -> str:
    """What the caller is told of `error`, which the function `name` raised in this process."""
    import traceback

    summary = traceback.TracebackException.from_exception(error)
    chain = [summary]
    for link in chain:
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(_OWN_FILES)]
        grouped = getattr(link, "exceptions", None) or []
        chain += filter(None, [link.__cause__, link.__context__, *grouped])
    text = "".join(summary.format()).rstrip()
    if len(text) > _LONGEST_REPORT:
        text = f"{text[: _LONGEST_REPORT // 2]}\n[...]\n{text[-_LONGEST_REPORT // 2 :]}"
    return f"{name}() failed (pid={os.getpid()}, host={os.uname().nodename})\n{text}"


def hide_frames(error: BaseException) -> None:
    """Takes Covey's frames out of the traceback. A bare `raise` puts none of them back."""
    if isinstance(error, _DELIBERATE):
        error.__traceback__ = users_frames(error.__traceback__)


def users_frames(trace: TracebackType | None) -> TracebackType | None:
    kept = []
    while trace is not None:
        if not trace.tb_frame.f_code.co_filename.startswith(_OWN_FILES):
            kept.append(trace)
        trace = trace.tb_next
    for entry in reversed(kept):
        entry.tb_next, trace = trace, entry
    return trace


def public(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Marks a function that users call: its errors seem to start at their call."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            hide_frames(error)
            raise

    return call
