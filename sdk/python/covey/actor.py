"""Classes that run as actors, and the handles through which they are called."""

from __future__ import annotations

import functools
import pickle
import threading
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

import cloudpickle

from covey import _calls, _errors, _native, _options, _placement, _session, _unsupported
from covey._errors import public
from covey._ids import ActorID
from covey._native import ObjectRef
from covey._options import Options
from covey.exceptions import PendingCallsLimitExceeded

_T = TypeVar("_T")
_F = TypeVar("_F", bound=Callable[..., Any])

_ASYNC_CONCURRENCY = 1000

# A method's parameters, whether it yields, and its options.
_Method = tuple[_calls.Parameters, bool, Options]

# Every actor has these. See _executor.py.
_BUILT_IN_METHODS: dict[str, _Method] = {
    "__ray_ready__": ((), False, {}),
    "__ray_terminate__": ((), False, {"max_task_retries": 0}),
    "__ray_call__": (_calls.ANY_PARAMETERS, False, {}),
}


class _Interface(NamedTuple):
    """All that a handle knows of its actor, but for the id. It is pickled as a plain tuple."""

    class_name: str
    methods: dict[str, _Method]
    is_async: bool
    max_task_retries: int
    max_pending_calls: int


@functools.lru_cache(maxsize=256)
def _load_interface(pickled: bytes) -> _Interface:
    return _Interface(*pickle.loads(pickled))


@functools.lru_cache(maxsize=1024)
def _signature(name: str, parameters: _calls.Parameters) -> _calls.Signature:
    return _calls.Signature(name, parameters)


class _Definition:
    """What an actor class shares with those that its `options` makes."""

    def __init__(self, cls: type) -> None:
        self.code = _calls.Code(cls)
        self.name = cls.__name__
        self.methods: dict[str, _Method] = {}
        self.is_async = False
        members = {name: m for base in reversed(cls.__mro__) for name, m in vars(base).items()}
        for name, member in members.items():
            is_bound = isinstance(member, staticmethod | classmethod)
            function = getattr(cls, name) if is_bound else member
            inner = getattr(function, "__wrapped__", function) if callable(function) else None
            if hasattr(inner, "__code__"):
                parameters = _calls.parameters_of(function, takes_self=not is_bound)
                options = getattr(function, "__covey_options__", {})
                self.methods[name] = parameters, _calls.is_generator(function), options
                self.is_async |= _calls.is_async(function)
        self.constructor = _calls.Signature(self.name, self._constructor_parameters(cls))

    def _constructor_parameters(self, cls: Any) -> _calls.Parameters:
        if "__init__" in self.methods:
            return self.methods.pop("__init__")[0]
        is_bare = cls.__init__ is object.__init__ and cls.__new__ is object.__new__
        return () if is_bare else _calls.ANY_PARAMETERS


class ActorClass(Generic[_T]):
    """What `covey.remote` makes of a class. The class's own attributes can be read through it."""

    # How to create an actor, for as long as the context stays the same.
    _prepared: tuple[_session.Context, _native.CallTemplate, bytes] | None = None

    def __init__(self, definition: _Definition, options: Options) -> None:
        self._definition = definition
        self._options = options

    @staticmethod
    def _of(cls: type[_T], options: dict[str, Any]) -> ActorClass[_T]:
        checked = _options.check("actors", _options.FOR_ACTORS, options)
        remote: ActorClass[_T] = ActorClass(_Definition(cls), checked)
        functools.update_wrapper(remote, cls, updated=())
        return remote

    @public
    def remote(self, /, *args: Any, **kwargs: Any) -> ActorHandle[_T]:
        """Creates an actor, and returns without waiting for its constructor."""
        session = _session.require()
        session.actors_created += 1
        context = session.context()
        prepared = self._prepared
        if prepared is None or prepared[0] is not context:
            prepared = self._prepared = self._prepare()
        return ActorHandle(*prepared[1].create_actor(args, kwargs, prepared[2]))

    def _prepare(self) -> tuple[_session.Context, _native.CallTemplate, bytes]:
        session, definition, options = _session.require(), self._definition, self._options
        if options.get("get_if_exists") and "name" not in options:
            raise ValueError("get_if_exists needs a name to look for")
        is_new = definition.code.stored() is None
        code = definition.code.store()
        context = session.context(look_for_edits=is_new)
        interface = _Interface(
            definition.name,
            definition.methods,
            definition.is_async,
            int(options.get("max_task_retries", 0)),
            int(options.get("max_pending_calls", -1)),
        )
        default_concurrency = _ASYNC_CONCURRENCY if definition.is_async else 1
        plan = _native.plan_actor(
            shape=_placement.shape_of(options, context.group, is_actor=True),
            environment=session.source.environment(context.settings, options.get("runtime_env")),
            name=options.get("name", ""),
            namespace=options.get("namespace", session.facts["namespace"]),
            detached=options.get("lifetime") == "detached",
            max_restarts=int(options.get("max_restarts", 0)),
            max_concurrency=int(options.get("max_concurrency", default_concurrency)),
            handle=cloudpickle.dumps(tuple(interface)),
            get_if_exists=options.get("get_if_exists", False),
        )
        constructor = _native.CallTemplate(definition.name, definition.constructor, code=code)
        return context, constructor, plan

    @public
    def options(self, **options: Any) -> ActorClass[_T]:
        """The same class, with these options in place of those that it has."""
        merged = _options.check("actors", _options.FOR_ACTORS, options, self._options)
        return ActorClass(self._definition, merged)

    @property
    def __ray_actor_class__(self) -> type[_T]:
        return self._definition.code.target  # type: ignore[no-any-return]

    @public
    def bind(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _unsupported.refusal("bind and DAGs")

    @public
    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        name = self._definition.name
        raise TypeError(f"an actor class cannot be instantiated directly; use {name}.remote()")

    @public
    def __mro_entries__(self, bases: object) -> NoReturn:
        raise TypeError(
            f"a class cannot inherit from the actor class {self._definition.name}; inherit from a"
            " plain class, and apply covey.remote to each"
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_definition":
            raise AttributeError(name)
        return getattr(self._definition.code.target, name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_prepared"}

    def __repr__(self) -> str:
        return f"ActorClass({self._definition.name})"


class _PendingCalls:
    """Holds one handle to `max_pending_calls`."""

    def __init__(self, class_name: str, limit: int) -> None:
        self._class_name = class_name
        self._limit = limit
        self._lock = threading.RLock()
        self._results: list[ObjectRef[Any]] = []

    def limited(self, submit: Callable[..., Any]) -> Callable[..., Any]:
        def submit_within_limit(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            with self._lock:
                if len(self._results) >= self._limit:
                    self._results = _native.wait(self._results, len(self._results), 0)[1]
                if len(self._results) >= self._limit:
                    raise PendingCallsLimitExceeded(
                        f"{self._limit} calls to {self._class_name} are pending, which is its"
                        " max_pending_calls; wait for one of them first"
                    )
                results: list[ObjectRef[Any]] = submit(args, kwargs)
                self._results.append(results[-1])
                return results

        return submit_within_limit


class ActorMethod:
    """A method of one actor. It keeps the actor alive, as a handle does."""

    def __init__(
        self,
        actor: ObjectRef[Any],
        interface: bytes,
        name: str,
        options: Options,
        pending: _PendingCalls | None = None,
    ) -> None:
        self._identity = actor, interface, name
        self._options = options
        self._pending = pending
        self._submit: Callable[[tuple[Any, ...], dict[str, Any]], Any] | None = None

    def remote(self, /, *args: Any, **kwargs: Any) -> Any:
        """Calls the method. Calls from one process start in the order in which they are made."""
        try:
            return (self._submit or self._prepare())(args, kwargs)
        except BaseException as error:
            _errors.hide_frames(error)
            raise

    def _prepare(self) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
        actor, pickled, name = self._identity
        interface = _load_interface(pickled)
        parameters, yields, _ = interface.methods.get(name) or _BUILT_IN_METHODS[name]
        arguments = _calls.result_arguments(self._options, yields)
        template = functools.partial(
            _native.CallTemplate,
            name,
            _signature(f"{interface.class_name}.{name}", parameters),
            actor=actor,
            max_retries=int(self._options.get("max_task_retries", interface.max_task_retries)),
        )
        if self._pending is None:
            self._submit = template(**arguments).submit
        else:
            wrap = arguments.pop("wrap", lambda results: results[0])
            submit = self._pending.limited(template(**arguments, wrap=list).submit)
            self._submit = lambda args, kwargs: wrap(submit(args, kwargs))
        return self._submit

    @public
    def options(self, **options: Any) -> ActorMethod:
        """The same method, with these options in place of those that it has."""
        merged = _options.check("methods", _options.FOR_METHODS, options, self._options)
        return ActorMethod(*self._identity, merged, self._pending)

    @public
    def bind(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _unsupported.refusal("bind and DAGs")

    @public
    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        name = self._identity[2]
        raise TypeError(f"an actor's method cannot be called directly; use {name}.remote()")

    def __reduce__(self) -> tuple[Any, ...]:
        return ActorMethod, (*self._identity, self._options)


class ActorHandle(Generic[_T]):
    """An actor's methods. The actor ends once its last handle has gone, or its owner has."""

    def __init__(self, actor: ObjectRef[Any], interface: bytes) -> None:
        # With these names, they hide none of the actor's methods.
        self._covey_actor = actor
        self._covey_interface = interface

    @functools.cached_property
    def _covey_pending(self) -> _PendingCalls | None:
        interface = _load_interface(self._covey_interface)
        limit = interface.max_pending_calls
        return _PendingCalls(interface.class_name, limit) if limit > 0 else None

    @property
    def _actor_id(self) -> ActorID:
        return ActorID(self._covey_actor.binary())

    def __getattr__(self, name: str) -> ActorMethod:
        interface = _load_interface(self._covey_interface)
        found = interface.methods.get(name) or _BUILT_IN_METHODS.get(name)
        if found is None:
            hint = _native.did_you_mean(name, list(interface.methods))
            raise AttributeError(f"the actor {interface.class_name} has no method {name!r}{hint}")
        # The method does not refer to the handle, so no cycle delays the actor's end.
        bound = vars(self)[name] = ActorMethod(
            self._covey_actor, self._covey_interface, name, found[2], self._covey_pending
        )
        return bound

    def __dir__(self) -> list[str]:
        return [*_load_interface(self._covey_interface).methods, *_BUILT_IN_METHODS]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ActorHandle) and other._covey_actor == self._covey_actor

    def __hash__(self) -> int:
        return hash(self._covey_actor)

    def __reduce__(self) -> tuple[Any, ...]:
        return ActorHandle, (self._covey_actor, self._covey_interface)

    def __deepcopy__(self, memo: object) -> ActorHandle[_T]:
        return self

    def __repr__(self) -> str:
        name = _load_interface(self._covey_interface).class_name
        return f"Actor({name}, {self._covey_actor.hex()})"


ActorProxy = ActorHandle


@public
def method(function: _F | None = None, /, **options: Any) -> Any:
    """Gives a method of an actor class `num_returns`, `max_task_retries` or `retry_exceptions`."""
    checked = _options.check("methods", _options.FOR_METHODS, options)

    def mark(target: _F) -> _F:
        vars(getattr(target, "__func__", target))["__covey_options__"] = checked
        return target

    return mark if function is None else mark(function)


@public
def get_actor(name: str, namespace: str | None = None) -> ActorHandle[Any]:
    """The actor with this name. ValueError if there is none."""
    given = {"name": "" if name is None else name, "namespace": namespace}
    _options.check("get_actor", _options.FOR_ACTORS, given)
    own_namespace = _session.require().facts["namespace"]
    return ActorHandle(*_native.find_actor(name, namespace or own_namespace))


class _Exit(SystemExit):
    """Unwinds the call in which an actor has chosen to exit."""

    def __init__(self, waits_for_others: bool) -> None:
        super().__init__(0)
        self.waits_for_others = waits_for_others


@public
def exit_actor() -> NoReturn:
    """Ends this actor for good, after its `atexit` handlers. Its unfinished calls fail."""
    if _native.assigned_actor() is None:
        raise TypeError("exit_actor can only be called inside an actor")
    _native.leave()
    raise _Exit(waits_for_others=False)
