"""Trainables with something added: values to pass, or resources to hold."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from covey import _calls, _native, _session
from covey._errors import public
from covey._serialization import Step
from covey.tune.execution.placement_groups import resource_dict_to_pg_factory
from covey.tune.trainable import Trainable


class Parameters:
    """The values of one `with_parameters`. Once they are stored, only their reference is sent."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.names = list(values)
        self._values: dict[str, Any] | None = values
        self._stored: tuple[object, _native.ObjectRef[Any]] | None = None

    def store(self) -> None:
        if self._values is not None and self._ref() is None:
            self._stored = _session.require(), _native.put(self._values, self, False)

    def load(self) -> dict[str, Any]:
        """Each trial gets its own copy, even in a process that is reused."""
        return dict(_native.get(self._ref(), None)) if self._values is None else self._values

    def describe(self, values: dict[str, Any]) -> tuple[str, Iterable[Step]]:
        return "the values of with_parameters", [(repr(k), value) for k, value in values.items()]

    def _ref(self) -> _native.ObjectRef[Any] | None:
        return self._stored[1] if self._stored and self._stored[0] is _session.current else None

    def __getstate__(self) -> tuple[list[str], Any]:
        return self.names, self._ref() if self._ref() and _native.is_encoding() else self.load()

    def __setstate__(self, state: tuple[list[str], Any]) -> None:
        self.names, held = state
        is_ref = isinstance(held, _native.ObjectRef)
        self._values, self._stored = (None, (_session.current, held)) if is_ref else (held, None)


class _Function:
    """Can still be called as the function that it wraps."""

    def __init__(self, function: Callable[..., Any], parameters: Parameters | None) -> None:
        self.__name__ = _calls.name_of(function)
        self._function = function
        self._parameters = parameters
        self._covey_parameters = parameters_in(function) + ([parameters] if parameters else [])
        self._covey_resources = getattr(function, "_covey_resources", None)

    def __call__(self, config: dict[str, Any], /, **named: Any) -> Any:
        return self._function(
            config, **(self._parameters.load() if self._parameters else {}) | named
        )


def parameters_in(trainable: Any) -> list[Parameters]:
    return list(getattr(trainable, "_covey_parameters", []))


def is_class(trainable: Any) -> bool:
    """Raises for what is neither a Trainable's class nor a function."""
    if isinstance(trainable, type) and issubclass(trainable, Trainable):
        return True
    if isinstance(trainable, str):
        raise TypeError(
            f"Covey does not support registered trainables such as {trainable!r}; pass the function"
            " or the class itself"
        )
    if isinstance(trainable, type) or not callable(trainable) or hasattr(trainable, "remote"):
        raise TypeError(
            "a trainable is a plain function of the config, or a subclass of tune.Trainable, not"
            f" {trainable!r:.80}"
        )
    return False


def check_function(trainable: Any) -> None:
    """Refuses a function that no trial could call."""
    keywords = {name: None for given in parameters_in(trainable) for name in given.names}
    while isinstance(trainable, _Function):
        trainable = trainable._function
    name = _calls.name_of(trainable)
    if _calls.is_async(trainable):
        raise ValueError(f"{name} is 'async def', which a trainable cannot be; use asyncio.run")
    try:
        _calls.Signature(name, _calls.parameters_of(trainable)).check(({},), keywords)
    except TypeError as error:
        raise ValueError(
            f"{error}; a trainable gets the config, and by name what with_parameters was given"
        ) from None


def resources_of(trainable: Any) -> Any:
    """None, a PlacementGroupFactory, or a function of the config."""
    if not is_class(trainable):
        return getattr(trainable, "_covey_resources", None)
    for base in trainable.__mro__:
        if "_covey_resources" in vars(base):
            return vars(base)["_covey_resources"]
        if "default_resource_request" in vars(base) and base is not Trainable:
            return trainable.default_resource_request
    return None


def _subclass(base: type, members: dict[str, Any]) -> type:
    return type(base)(base.__name__, (base,), {"__module__": base.__module__} | members)


@public
def with_parameters(trainable: Any, **kwargs: Any) -> Any:
    """The trainable, with these as further arguments of the function, or of the class's `setup`.

    They are stored once, when the experiment starts, so they may be large.
    """
    parameters = Parameters(kwargs)
    if not is_class(trainable):
        return _Function(trainable, parameters)
    members = {
        "setup": functools.partialmethod(_set_up, trainable, parameters),
        "_covey_parameters": [*parameters_in(trainable), parameters],
    }
    return _subclass(trainable, members)


def _set_up(self: Any, base: Any, parameters: Parameters, config: Any, /, **named: Any) -> None:
    base.setup(self, config, **parameters.load() | named)


@public
def with_resources(trainable: Any, resources: Any) -> Any:
    """The trainable, whose trials each hold `resources`.

    That is a dict such as `{"cpu": 2, "gpu": 0.5}`, a Resources, a PlacementGroupFactory, or a
    function that returns one of those for a config.
    """
    request = resources if callable(resources) else resource_dict_to_pg_factory(resources)
    if not is_class(trainable):
        wrapper = _Function(trainable, None)
        wrapper._covey_resources = request
        return wrapper
    answer: Any = request if callable(request) else lambda config: request
    members = {"_covey_resources": request, "default_resource_request": staticmethod(answer)}
    return _subclass(trainable, members)
