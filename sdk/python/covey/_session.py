"""This process's session with its cluster, whether as a driver or to run calls."""

from __future__ import annotations

import contextvars
import functools
import os
import sys
from typing import TYPE_CHECKING, NamedTuple

from covey import _native
from covey._environment import Environment, Settings, Source
from covey.exceptions import RaySystemError

if TYPE_CHECKING:
    from covey._placement import Shape

# The call that this thread or coroutine is running.
current_call: contextvars.ContextVar[_native.Call | None] = contextvars.ContextVar(
    "covey_call", default=None
)


class Context(NamedTuple):
    """All that work takes from the process that submits it."""

    settings: Settings

    # The placement group that this process runs in, and whether its children go there too.
    group: tuple[str, bool] | None


class Session:
    def __init__(self, source: Source, is_driver: bool) -> None:
        self.source = source
        self.is_driver = is_driver
        self.actors_created = 0
        self._seen: object = None
        self._context: Context | None = None
        self._profiles: dict[tuple[Shape, Environment, int], int] = {}

    @functools.cached_property
    def facts(self) -> _native._Facts:
        return _native.describe()

    @functools.cached_property
    def process_id(self) -> str:
        return os.urandom(8).hex()

    def context(self, look_for_edits: bool = False) -> Context:
        """The same object for as long as nothing in it changes. It is asked for at every task."""
        try:
            directory = os.getcwd()
        except FileNotFoundError:
            directory = os.sep
        group = None if self.is_driver else _native.assigned_group()
        now = sys.path, len(sys.modules), directory, group
        if self._context is None or look_for_edits or now != self._seen:
            seen = list(sys.path), *now[1:]
            context = Context(self.source.settings(directory), group)
            if context != self._context:
                self._context = context
            self._seen = seen
        assert self._context is not None
        return self._context

    def profile(self, shape: Shape, environment: Environment, max_calls: int) -> int:
        key = shape, environment, max_calls
        if key not in self._profiles:
            self._profiles[key] = _native.define(*key)
        return self._profiles[key]


current: Session | None = None

# Why no session starts by itself, if that is so.
barrier: str | None = None


def require() -> Session:
    """The session, which is started if there is none."""
    if current is not None:
        return current
    if barrier is not None:
        raise absence()
    from covey._init import init

    init(ignore_reinit_error=True)
    return require()


def absence() -> Exception:
    if barrier is not None:
        return RuntimeError(barrier)
    return RaySystemError("Covey is not running; call covey.init() first")


def _forget_parents_session() -> None:
    global current, barrier
    if current is not None:
        _native.abandon()
        current = None
        barrier = (
            "Covey cannot be used in the child of a fork; call it in the parent, or start the"
            ' process with multiprocessing.get_context("spawn") and covey.init(address="auto")'
        )


os.register_at_fork(after_in_child=_forget_parents_session)
