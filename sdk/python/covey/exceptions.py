"""The errors that Covey raises, under Ray's names."""

from __future__ import annotations

import contextlib
import functools
import types
from typing import Any


class RayError(Exception):
    """The base of them all."""


class RayTaskError(RayError):
    """A task or a method raised `cause`.

    Where Python allows it, the error is also an instance of the cause's class, with its attributes.
    """

    def __init__(
        self, function_name: str, traceback_str: str, cause: BaseException, pid: int | None = None
    ) -> None:
        super().__init__(traceback_str)
        self.function_name = function_name
        self.traceback_str = traceback_str
        self.cause = cause
        self.pid = pid

    def __str__(self) -> str:
        return self.traceback_str

    def __reduce__(self) -> tuple[Any, ...]:
        cause = _Portable(self.cause)
        return _task_error, (self.function_name, self.traceback_str, cause, self.pid)

    def as_instanceof_cause(self) -> RayTaskError:
        """The same error as an instance of its cause's class too, or else this one."""
        cause = self.cause
        # An error that is also a KeyboardInterrupt or the like would end its caller.
        if isinstance(self, type(cause)) or not isinstance(cause, Exception):
            return self
        cause_class: type = type(cause)
        try:
            both: RayTaskError = _copy_as(_dual_class(cause_class), cause.args, _fields(cause))
        except Exception:
            return self
        vars(both).update(vars(self) | vars(both), cause=cause, traceback_str=self.traceback_str)
        # They are in the traceback already.
        vars(both).pop("__notes__", None)
        return both


def _task_error(name: str, text: str, cause: BaseException, pid: int | None) -> RayTaskError:
    return RayTaskError(name, text, cause, pid).as_instanceof_cause()


@functools.lru_cache(maxsize=256)
def _dual_class(cause_class: type) -> type:
    name = f"RayTaskError({cause_class.__name__})"
    return type(name, (RayTaskError, cause_class), {"__module__": __name__})


def _fields(error: BaseException) -> dict[str, Any]:
    """Its attributes, with those in slots, such as an OSError's errno."""
    slots = {
        name: getattr(error, name, None)
        for base in type(error).__mro__
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType) and not name.startswith("__")
    }
    return {name: value for name, value in slots.items() if value is not None} | vars(error)


def _copy_as(error_class: type, args: tuple[Any, ...], fields: dict[str, Any]) -> Any:
    """An exception made without its class's constructor, whose parameters may be anything."""
    builtin: Any = next(base for base in error_class.__mro__ if base.__module__ == "builtins")
    error = builtin.__new__(error_class, *args)
    # Only the constructor fills this slot, and the interpreter reads it unchecked.
    needed: dict[str, Any] = {"value": None} if issubclass(error_class, StopIteration) else {}
    for name, value in {"args": args, **needed, **fields}.items():
        with contextlib.suppress(AttributeError):
            object.__setattr__(error, name, value)
    return error


class _Portable:
    """Unpickles as the exception, even if calling its class with its `args` would not rebuild it.

    With `as_text`, arguments and attributes other than numbers and strings become their repr.
    """

    def __init__(self, error: BaseException, as_text: bool = False) -> None:
        self._error = error
        self._as_text = as_text

    def __reduce__(self) -> tuple[Any, ...]:
        error = self._error
        args, fields = error.args, _fields(error)
        if self._as_text:
            args = tuple(map(_simplified, args))
            fields = {name: _simplified(value) for name, value in fields.items()}
        elif self._survives_pickling():
            return _identity, (error,)
        return _copy_as, (type(error), args, fields)

    def _survives_pickling(self) -> bool:
        import copy

        try:
            twin = copy.copy(self._error)
            return type(twin) is type(self._error) and str(twin) == str(self._error)
        except Exception:
            return False


def _identity(value: object) -> object:
    return value


def _simplified(value: object) -> object:
    return value if value is None or type(value) in (bool, int, float, str, bytes) else repr(value)


class RayActorError(RayError):
    """A call failed because of what happened to its actor."""

    actor_init_failed = False
    preempted = False

    @property
    def error_msg(self) -> str:
        return str(self)


class ActorDiedError(RayActorError):
    """The actor has ended for good. If its constructor raised, `cause` is that error."""

    cause: RayTaskError | None = None


class ActorUnavailableError(RayActorError):
    """The actor may live on or start again, but the call's fate is unknown."""


class WorkerCrashedError(RayError):
    """The process that ran the task died, and no retry is left."""


class NodeDiedError(RayError):
    """The node that ran the task was lost, and no retry is left."""


class TaskCancelledError(RayError):
    """The call was cancelled."""


class GetTimeoutError(RayError, TimeoutError):
    """`get` ran out of time. The work goes on."""


class DeadlockError(RayError):
    """The wait could never end. The message spells out the cycle."""


class ObjectLostError(RayError):
    """The value is gone, and cannot be computed again."""


class OwnerDiedError(ObjectLostError):
    """What was to make the value has ended."""


class ObjectStoreFullError(RayError):
    """There is no room for the value, in memory or on disk."""


class RuntimeEnvSetupError(RayError):
    """No process could be started in the environment that was asked for."""


class TaskUnschedulableError(RayError):
    """No node can run the task."""


class ActorUnschedulableError(RayError):
    """No node can run the actor."""


class TaskPlacementGroupRemoved(RayError):
    """The placement group was removed before the work in it was done."""


class PendingCallsLimitExceeded(RayError):
    """The handle has `max_pending_calls` calls outstanding."""


class ActorAlreadyExistsError(ValueError, RayError):
    """The name is taken."""


class RaySystemError(RayError):
    """Covey is not running, or has failed."""


# Covey raises none of the rest. They are here for the programs that catch them.


class ActorPlacementGroupRemoved(RayError):
    pass


class LocalRayletDiedError(RayError):
    pass


class OutOfDiskError(RayError):
    pass


class OutOfMemoryError(RayError):
    pass


class ObjectFetchTimedOutError(ObjectLostError):
    pass


class ObjectReconstructionFailedError(ObjectLostError):
    pass
