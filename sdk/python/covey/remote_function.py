"""Functions that run as tasks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar

from covey import _calls, _errors, _native, _options, _placement, _session, _unsupported
from covey._errors import public
from covey._native import ObjectRef

_R = TypeVar("_R")


class _Definition:
    """What a remote function shares with those that its `options` makes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.code = _calls.Code(function)
        self.name = _calls.name_of(function)
        self.signature = _calls.Signature(self.name, _calls.parameters_of(function))
        self.yields = _calls.is_generator(function)


class RemoteFunction(Generic[_R]):
    """What `covey.remote` makes of a function."""

    # How to submit a task, for as long as the context stays the same.
    _prepared: tuple[_session.Context, _native.CallTemplate] | None = None

    def __init__(self, definition: _Definition, options: _options.Options) -> None:
        self._definition = definition
        self._options = options

    @staticmethod
    def _of(function: Callable[..., _R], options: dict[str, Any]) -> RemoteFunction[_R]:
        if _calls.is_async(function):
            raise ValueError(
                f"{_calls.name_of(function)} is 'async def', which a task cannot be; use an actor,"
                " or a plain function that calls asyncio.run"
            )
        checked = _options.check("tasks", _options.FOR_TASKS, options)
        remote: RemoteFunction[_R] = RemoteFunction(_Definition(function), checked)
        functools.update_wrapper(remote, function, updated=())
        return remote

    def remote(self, /, *args: Any, **kwargs: Any) -> ObjectRef[_R]:
        """Submits a task. An argument that is a reference arrives as its value.

        With `num_returns` it gives a list of references, and for a generator a stream of them.
        """
        try:
            context = (_session.current or _session.require()).context()
            prepared = self._prepared
            if prepared is None or prepared[0] is not context:
                prepared = self._prepared = self._prepare()
            return prepared[1].submit(args, kwargs)  # type: ignore[no-any-return]
        except BaseException as error:
            _errors.hide_frames(error)
            raise

    def _prepare(self) -> tuple[_session.Context, _native.CallTemplate]:
        session, definition, options = _session.require(), self._definition, self._options
        is_new = definition.code.stored() is None
        code = definition.code.store()
        context = session.context(look_for_edits=is_new)
        profile = session.profile(
            _placement.shape_of(options, context.group, is_actor=False),
            session.source.environment(context.settings, options.get("runtime_env")),
            # Only a process's end gives its GPU memory back.
            int(options.get("max_calls", 1 if options.get("num_gpus") else 0)),
        )
        return context, _native.CallTemplate(
            options.get("name") or definition.name,
            definition.signature,
            code=code,
            profile=profile,
            max_retries=int(options.get("max_retries", 3)),
            **_calls.result_arguments(options, definition.yields),
        )

    @public
    def options(self, **options: Any) -> RemoteFunction[_R]:
        """The same function, with these options in place of those that it has."""
        merged = _options.check("tasks", _options.FOR_TASKS, options, self._options)
        return RemoteFunction(self._definition, merged)

    @property
    def _function(self) -> Callable[..., _R]:
        return self._definition.code.target  # type: ignore[no-any-return]

    @public
    def bind(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _unsupported.refusal("bind and DAGs; pass one task's reference to the next")

    @public
    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        name = self._definition.name
        raise TypeError(f"a remote function cannot be called directly; use {name}.remote()")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_prepared"}

    def __repr__(self) -> str:
        return f"RemoteFunction({self._definition.name})"
