"""What tasks and actors have in common: their code, their parameters and their results."""

from __future__ import annotations

import functools
import pickle
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import cloudpickle

from covey import _native, _session
from covey._native import ObjectRef
from covey._options import Options
from covey._serialization import Step
from covey._streams import ObjectRefGenerator

# Each is a name, an inspect.Parameter's kind as a number, and whether it has a default.
Parameters = tuple[tuple[str, int, bool], ...]

_POSITIONAL_KINDS = (0, 1)
_VAR_POSITIONAL, _KEYWORD_ONLY, _VAR_KEYWORD = 2, 3, 4
ANY_PARAMETERS: Parameters = (("args", _VAR_POSITIONAL, False), ("kwargs", _VAR_KEYWORD, False))


def name_of(target: object) -> str:
    return getattr(target, "__name__", type(target).__name__)


class Code:
    """A function or a class. It is stored when it is first needed, once for each session."""

    def __init__(self, target: Any) -> None:
        self.target = target
        self._stored: tuple[_session.Session, ObjectRef[Code]] | None = None

    def stored(self) -> ObjectRef[Code] | None:
        return self._stored[1] if self._stored and self._stored[0] is _session.current else None

    def remember(self, ref: ObjectRef[Code]) -> None:
        self._stored = _session.require(), ref

    def store(self) -> ObjectRef[Code]:
        ref = self.stored()
        if ref is None:
            ref = _native.put(self, self, True)
            self.remember(ref)
        return ref

    def describe(self, value: object) -> tuple[str, Iterable[Step]]:
        kind = "class" if isinstance(self.target, type) else "function"
        return f"the {kind} {name_of(self.target)}", [("", self.target)]

    def __getstate__(self) -> tuple[Any, ObjectRef[Code] | None]:
        # With the reference, a process that gets this need not store it again.
        return self.target, self.stored() if _native.is_encoding() else None

    def __setstate__(self, state: tuple[Any, ObjectRef[Code] | None]) -> None:
        self.target, self._stored = state[0], None
        if state[1] is not None and _session.current is not None:
            self.remember(state[1])


def parameters_of(function: Callable[..., Any], takes_self: bool = False) -> Parameters:
    import inspect

    try:
        # A decorator may well take other arguments than what it wraps.
        found = inspect.signature(function, follow_wrapped=False).parameters.values()
    except (TypeError, ValueError):
        return ANY_PARAMETERS
    parameters = tuple((p.name, int(p.kind), p.default is not p.empty) for p in found)
    has_self = takes_self and parameters and parameters[0][1] in _POSITIONAL_KINDS
    return parameters[1:] if has_self else parameters


def is_generator(function: object) -> bool:
    import inspect

    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def is_async(function: object) -> bool:
    import inspect

    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


class Signature:
    """Refuses wrong arguments where they are given."""

    def __init__(self, name: str, parameters: Parameters) -> None:
        self._name = name
        self._parameters = parameters
        self._positional = [name for name, kind, _ in parameters if kind in _POSITIONAL_KINDS]
        required = [kind for _, kind, has_default in parameters if not has_default]

        # With no keywords, any number of arguments in this range is right.
        self.fewest = sum(kind in _POSITIONAL_KINDS for kind in required)
        self.most = sys.maxsize if _VAR_POSITIONAL in required else len(self._positional)
        if _KEYWORD_ONLY in required:
            self.fewest = sys.maxsize

    def check(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if complaint := _complaint(self._parameters, len(args), *kwargs):
            raise TypeError(f"{self._name}(): {complaint}")

    def describe(self, value: Any) -> tuple[str, Iterable[Step]]:
        args, kwargs = (value, {}) if isinstance(value, tuple) else value[:2]
        names = [*map(repr, self._positional), *range(len(self._positional), len(args))]
        named = [*zip(names, args, strict=False), *((repr(k), v) for k, v in kwargs.items())]
        return f"the arguments of {self._name}", [(f"argument {k}", v) for k, v in named]


@functools.lru_cache(maxsize=1024)
def _complaint(parameters: Parameters, count: int, *keywords: str) -> str:
    import inspect

    signature = inspect.Signature(
        [
            inspect.Parameter(name, kind, default=None if optional else inspect.Parameter.empty)  # type: ignore[arg-type]
            for name, kind, optional in parameters
        ]
    )
    try:
        signature.bind(*range(count), **dict.fromkeys(keywords))
    except TypeError as error:
        return str(error)
    return ""


class Outcome(NamedTuple):
    """What to do with a call's result or exception. It is Call.options, if not the default."""

    # As the option has it, or None for one result that is not taken from a generator.
    num_returns: int | str | None = None
    retry_exceptions: bool | tuple[type[BaseException], ...] = False

    @staticmethod
    def of(call: _native.Call) -> Outcome:
        options = call.options()
        return _load_outcome(options) if options else Outcome()


@functools.lru_cache(maxsize=64)
def _load_outcome(options: bytes) -> Outcome:
    return Outcome(*pickle.loads(options))


def result_arguments(options: Options, yields: bool) -> dict[str, Any]:
    """The arguments of a CallTemplate that say what its calls return."""
    returns = options.get("num_returns", "streaming" if yields else 1)
    retry = options.get("retry_exceptions", False)
    arguments: dict[str, Any] = {}
    if returns == "streaming":
        arguments = {"returns": 2, "streaming": True, "wrap": ObjectRefGenerator}
    elif returns == 0:
        arguments = {"wrap": lambda results: None}
    elif returns not in (1, "dynamic"):
        arguments = {"returns": int(returns), "wrap": list}
    if returns != 1 or yields or retry:
        outcome = Outcome(
            returns if returns != 1 or yields else None,
            retry if isinstance(retry, bool) else tuple(retry),
        )
        arguments["options"] = cloudpickle.dumps(tuple(outcome))
    return arguments
