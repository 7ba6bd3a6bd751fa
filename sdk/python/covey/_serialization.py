"""Pickles the values that are more than plain data, and says why one cannot be."""

from __future__ import annotations

import collections
import functools
import io
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import cloudpickle

from covey import _native
from covey.exceptions import RayError

# A step from an object to one that it holds. The step has no name if it is Covey's own doing.
Step = tuple[str, object]

_MOST_OBJECTS_SEARCHED = 1_000_000
_MOST_STEPS_SHOWN = 12

_DATACLASS_MARKERS = ("_FIELD_BASE", "_MISSING_TYPE")


def _reduce_cached(function: Any) -> str | tuple[Any, ...]:
    """Its own pickle is only a name, which finds nothing in a script or a deployment's class."""
    found = None if function.__module__ == "__main__" else sys.modules.get(function.__module__)
    name: str = getattr(function, "__qualname__", "")
    for part in name.split("."):
        found = getattr(found, part, None)
    if found is function:
        return name
    return _cached, (function.__wrapped__, function.cache_parameters())


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


_reducers: dict[type, Callable[[Any], str | tuple[Any, ...]]] = {
    type(functools.cache(len)): _reduce_cached
}


class Subject(Protocol):
    def describe(self, value: Any) -> tuple[str, Iterable[Step]]:
        """What to call `value` in an error, and the parts of it that the user knows."""


class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    dispatch_table = collections.ChainMap(_reducers, cloudpickle.CloudPickler.dispatch_table)

    # Older versions rebuild a class with NamedTuple for its base, which then refuses its members.
    # They also copy the markers by which a dataclass knows its fields.
    if int(cloudpickle.__version__.partition(".")[0]) < 3:

        def reducer_override(self, obj: Any) -> Any:
            kind = type(obj)
            if kind.__name__ in _DATACLASS_MARKERS and kind.__module__ == "dataclasses":
                return getattr, (sys.modules["dataclasses"], getattr(obj, "name", "MISSING"))
            reduced = super().reducer_override(obj)
            is_class = reduced is not NotImplemented and isinstance(obj, type)
            if not is_class or NamedTuple not in getattr(obj, "__orig_bases__", ()):
                return reduced
            rebuild, (kind, name, _, *arguments), *rest = reduced
            return rebuild, (kind, name, obj.__bases__, *arguments), *rest


def dumps(value: object) -> bytes:
    """A plain pickle, for what is kept outside the object store."""
    buffer = io.BytesIO()
    Pickler(buffer).dump(value)
    return buffer.getvalue()


def pickle_value(
    value: object, subject: Subject | str | None
) -> tuple[list[bytes], list[pickle.PickleBuffer]]:
    """The pickle and its buffers. It is in chunks, so that large bytes are not copied into it."""
    chunks: list[bytes] = []
    buffers: list[pickle.PickleBuffer] = []
    try:
        Pickler(types.SimpleNamespace(write=chunks.append), 5, buffers.append).dump(value)
    except (RayError, MemoryError):
        raise
    except Exception as error:
        reason = str(error) or type(error).__name__
    else:
        return chunks, buffers
    raise TypeError(_explain(value, subject or "the result", reason))


def register_serializer(
    cls: type, *, serializer: Callable[[Any], Any], deserializer: Callable[[Any], Any]
) -> None:
    """Has this process send instances of `cls` as `serializer` gives them."""
    _reducers[cls] = lambda instance: (deserializer, (serializer(instance),))


def deregister_serializer(cls: type) -> None:
    _reducers.pop(cls, None)


def modules_named_in(value: object, but: type) -> set[str]:
    """Those that unpickling `value` would import, apart from references and instances of `but`."""
    names: set[str] = set()

    class Lister(Pickler):
        def reducer_override(self, obj: object) -> object:
            if isinstance(obj, (_native.ObjectRef, but)):
                return object, ()
            if isinstance(obj, types.ModuleType):
                names.add(obj.__name__)
            elif isinstance(obj, type | types.FunctionType):
                names.add(obj.__module__)
            return super().reducer_override(obj)

    Lister(types.SimpleNamespace(write=id), 5, lambda buffer: None).dump(value)
    return names


class _Tracer(Pickler):
    """Learns at which object pickling fails, and which functions and classes go by value."""

    def __init__(self) -> None:
        super().__init__(types.SimpleNamespace(write=id), 5, lambda buffer: None)
        self.latest: object = None
        self.by_value: set[int] = set()

    def reducer_override(self, obj: object) -> object:
        self.latest = obj
        reduced = super().reducer_override(obj)
        if reduced is not NotImplemented:
            self.by_value.add(id(obj))
        return reduced


def _explain(value: object, subject: Subject | str, reason: str) -> str:
    title, roots = (subject, [("", value)]) if isinstance(subject, str) else subject.describe(value)
    lines = [f"cannot serialize {title}: {reason:.300}"]
    tracer = _Tracer()
    try:
        tracer.dump(value)
    except Exception:
        path = _path_to(tracer.latest, roots, tracer.by_value)
        if len(path) > _MOST_STEPS_SHOWN:
            path[_MOST_STEPS_SHOWN // 2 : -_MOST_STEPS_SHOWN // 2] = ["..."]
        if path:
            lines.append(f"The {type(tracer.latest).__name__} is in {' -> '.join(path)}.")
    lines.append("Create it in the task or the actor that uses it, or send what it is made from.")
    return "\n".join(lines)


def _path_to(culprit: object, roots: Iterable[Step], by_value: set[int]) -> list[str]:
    """The names on a shortest way to `culprit`, or none if it is made only while pickling."""
    # Each object that was found, the step to it and the index of its holder.
    found = [(held, name, -1) for name, held in roots]
    seen = {id(held) for held, _, _ in found}
    for index, (holder, _, _) in enumerate(found):
        if holder is culprit:
            path = []
            while index >= 0:
                _, name, index = found[index]
                path.append(name)
            return [name for name in reversed(path) if name]
        for name, held in _parts(holder, by_value):
            if len(found) > _MOST_OBJECTS_SEARCHED:
                break
            if type(held) not in (int, float, str, bytes) and id(held) not in seen:
                seen.add(id(held))
                found.append((held, name, index))
    return []


def _parts(holder: object, by_value: set[int]) -> Iterator[Step]:
    if isinstance(holder, dict):
        yield from ((f"item {key!r:.40}", item) for key, item in holder.items())
        yield from (("a key", key) for key in holder)
    elif isinstance(holder, list | tuple | set | frozenset | collections.deque):
        yield from ((f"item {index}", item) for index, item in enumerate(holder))
    elif isinstance(holder, types.MethodType):
        yield f"the object of the method {holder.__name__}", holder.__self__
    elif isinstance(holder, functools.partial):
        yield from [("", holder.func), ("bound args", holder.args), ("bound", holder.keywords)]
    elif isinstance(holder, staticmethod | classmethod):
        yield "", holder.__func__
    if isinstance(holder, types.FunctionType | type | types.ModuleType):
        if id(holder) not in by_value:
            return
    else:
        yield f"class {type(holder).__name__}", type(holder)
    if isinstance(holder, types.FunctionType):
        yield from _captured(holder)
    yield from _attributes(holder)


def _attributes(holder: object) -> Iterator[Step]:
    if isinstance(holder, type):
        yield from ((f"base class {base.__name__}", base) for base in holder.__bases__)
        groups = [vars(holder)]
    else:
        # A dict, or that and another for the slots.
        state = object.__getstate__(holder) if _has_state(holder) else None  # type: ignore[attr-defined]
        groups = list(state) if isinstance(state, tuple) else [state]
    is_ours = type(holder).__module__.startswith("covey.")
    for name, held in (item for group in groups if group for item in group.items()):
        kind = "method" if isinstance(held, types.FunctionType) and isinstance(holder, type) else ""
        yield "" if is_ours else f"{kind or 'attribute'} {name!r}", held


def _has_state(holder: object) -> bool:
    return hasattr(type(holder), "__slots__") or type(holder).__dictoffset__ != 0


def _captured(function: types.FunctionType) -> Iterator[Step]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield f"closure variable {name!r}", cell.cell_contents
        except ValueError:  # It has not been assigned yet.
            continue
    codes = [function.__code__]
    for code in codes:
        codes += (inner for inner in code.co_consts if isinstance(inner, types.CodeType))
        for name in code.co_names:
            if name in function.__globals__:
                yield f"global {name!r}", function.__globals__[name]
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    yield from (("a default argument", default) for default in defaults)
