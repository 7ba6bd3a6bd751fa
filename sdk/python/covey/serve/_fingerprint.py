"""A digest of all that a replica is made from, by which the head tells whether to restart it.

It follows the objects that a pickle would have, and goes on into the user's own modules, where a
pickle has just a name. It leaves out what differs between runs of one program: line numbers, file
names, addresses and the order of sets. Where it cannot tell, the digest differs, since a needless
restart is a smaller fault than stale code.
"""

from __future__ import annotations

import collections
import contextlib
import dis
import functools
import hashlib
import marshal
import os
import pickle
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from covey import _native, _serialization
from covey._native import ObjectRef
from covey.actor import ActorHandle, ActorMethod
from covey.serve._sources import EVERYTHING, Import, Sources, attributes_of, is_users

# What stands for an object. The walk goes on with each.
_Parts = tuple[Any, ...]

_MOST_STEPS = 10_000_000

# The members of a set are put in the order of a digest of so many steps.
_STEPS_TO_SORT = 50

_SCALARS = frozenset([type(None), type(...), bool, int, float, complex, str, bytes])

# The last whose output does not depend on which objects are shared or interned.
_MARSHAL_VERSION = 2

# They say where a class was written, or are derived from the rest of it and have addresses.
_IGNORED_MEMBERS = {
    *("__dict__", "__weakref__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl"),
    *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__"),
    *("__pydantic_parent_namespace__", "__signature__", "__schema_cache__"),
}

# Objects that had no value when they were first met, and so count by their ids from then on.
_unready: set[bytes] = set()


def digest(value: object, roots: list[str]) -> bytes:
    """`roots` are the folders of the user's modules."""
    sources = Sources(roots)
    walk = _Walk(sources)
    # Users' objects may raise anything when they are looked at, or change meanwhile.
    with contextlib.suppress(Exception):
        if walk.run(value, _MOST_STEPS):
            return walk.digest() + sources.digest()
    return os.urandom(64)


class _Walk:
    """Without `sources`, it takes functions, classes and modules by their names."""

    def __init__(self, sources: Sources | None) -> None:
        self._sources = sources
        self._hash = hashlib.sha256()
        self.digest = self._hash.digest

        # By id: the order in which it was met, and the object, lest its id be used again.
        self._met: dict[int, tuple[int, object]] = {}

    def run(self, root: object, steps: int) -> bool:
        """False if there was more to it than `steps`."""
        stack, write = [root], self._hash.update
        for _ in range(steps):
            value: Any = stack.pop()
            kind = type(value)
            if kind in (bytes, bytearray, pickle.PickleBuffer):
                memory = pickle.PickleBuffer(value).raw()
                write(b"<%d>" % memory.nbytes)
                write(memory)
            elif kind in _SCALARS or kind is tuple and _are_small_scalars(value):
                write(marshal.dumps(value, _MARSHAL_VERSION))
            elif kind is tuple:
                write(b"{%d}" % len(value))
                stack += reversed(value)
            elif id(value) in self._met:
                write(b"@%d;" % self._met[id(value)][0])
            else:
                self._met[id(value)] = len(self._met), value
                write(b"=")
                stack.append(self._parts(value))
            if not stack:
                return True
        return False

    def _parts(self, value: Any) -> _Parts:
        kind = type(value)
        if kind is list:
            return "list", tuple(value)
        if kind is dict:
            return "dict", tuple(value), tuple(value.values())
        if issubclass(kind, set | frozenset | weakref.WeakSet):
            members = tuple(sorted(value, key=_sorting_key))
            return kind, members, vars(value) if isinstance(value, set) and kind is not set else 0
        if issubclass(kind, types.ModuleType | types.FunctionType | type):
            return self._definition(value)
        return _special_parts(value) or self._reduced(value)

    def _definition(self, value: Any) -> _Parts:
        if self._sources is None:
            return (value.__name__,)
        if isinstance(value, types.ModuleType):
            if value.__name__ not in sys.modules:
                return "module", {k: v for k, v in vars(value).items() if k != "__builtins__"}
            return self._import(value.__name__, EVERYTHING) or ("module", value.__name__)
        if _is_importable(value) and (named := self._import(value.__module__, value.__qualname__)):
            return named
        if isinstance(value, type):
            # Python adds empty annotations when somebody asks for them.
            members: dict[str, Any] = {"__annotations__": {}} | dict(vars(value))
            kept = {name: members[name] for name in sorted(members.keys() - _IGNORED_MEMBERS)}
            return "class", value.__qualname__, type(value), value.__bases__, kept
        return self._function(value, self._sources)

    def _import(self, module: str, name: str) -> _Parts:
        """For what a replica imports. Empty if it is the user's, so that its name is not enough."""
        if self._sources is not None:
            self._sources.note_import(Import(module, name.partition(".")[0]))
        scope = attributes_of(module)
        return () if is_users(scope.get("__file__")) else (module, name, _installation_of(scope))

    def _function(self, function: types.FunctionType, sources: Sources) -> _Parts:
        scope, uses = function.__globals__, _uses_of(function.__code__)
        # A library's closure has what the user gave it, but the library's globals are its own.
        if "__file__" in scope and not is_users(scope["__file__"]):
            values: dict[str, Any] = {"": _installation_of(scope)}
        else:
            values = {name: scope[name] for name in uses.variables if name in scope}
            sources.note_names(uses.variables, uses.names)
            for found in uses.imports:
                sources.note_import(found, scope.get("__package__"))
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):  # It has not been assigned yet.
                values[f"cell {name}"] = cell.cell_contents
        return (
            *("function", function.__qualname__, function.__doc__, function.__code__),
            *(function.__defaults__, function.__kwdefaults__, function.__annotations__),
            *(vars(function), values, tuple(_members_used(list(values.values()), uses.names))),
        )

    def _reduced(self, value: Any) -> _Parts:
        kind = type(value)
        try:
            reducer = _serialization.Pickler.dispatch_table.get(kind)
            reduced = reducer(value) if reducer else value.__reduce_ex__(5)
            if isinstance(reduced, str):
                module = pickle.whichmodule(value, reduced)  # type: ignore[attr-defined]
                return self._import(module, reduced) or (kind, getattr(value, "__dict__", None))
            items = [tuple(each or ()) for each in reduced[3:5]]
        except Exception:
            # It is in a module, then, and a replica makes its own when it imports that.
            return (kind,)
        return *reduced[:3], *items


def _are_small_scalars(values: tuple[Any, ...]) -> bool:
    kinds = set(map(type, values))
    return kinds <= _SCALARS and bytes not in kinds


def _sorting_key(member: object) -> bytes:
    if type(member) in _SCALARS:
        return marshal.dumps(member, _MARSHAL_VERSION)  # type: ignore[arg-type]
    walk = _Walk(None)
    walk.run(member, _STEPS_TO_SORT)
    return walk.digest()


def _installation_of(scope: dict[str, Any]) -> _Parts:
    """For a module's globals. It changes when the package is installed again."""
    package = attributes_of(str(scope.get("__name__")).partition(".")[0])
    try:
        facts = os.stat(scope["__file__"])
    except (KeyError, TypeError, OSError):
        return ()
    return str(package.get("__version__")), facts.st_size, facts.st_mtime_ns


def _is_importable(definition: Any) -> bool:
    module = definition.__module__
    if module == "__main__" or not isinstance(module, str):
        return False
    first, *rest = definition.__qualname__.split(".")
    found = attributes_of(module).get(first)
    for name in rest:
        found = getattr(found, name, None)
    # Many built-in types, such as that of functions, are under no name in their module.
    return found is definition or module == "builtins" and isinstance(definition, type)


def _special_parts(value: Any) -> _Parts:
    """For those whose pickles have ids, or that have none. Empty for any other."""
    kind = type(value)
    if kind is types.CodeType:
        return (
            *(value.co_code, value.co_exceptiontable, value.co_consts, value.co_flags),
            *(value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars),
            *(value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount),
        )
    if kind is TypeVar:
        return kind, value.__name__, value.__bound__, value.__constraints__
    if kind is weakref.ref:
        return kind, value()
    if kind is ActorHandle:
        return kind, value._covey_actor.binary()
    if kind is ActorMethod:
        return kind, value._identity[0].binary(), value._identity[2], value._options
    if kind is ObjectRef:
        return kind, _value_of(value)
    return _pydantic_parts(value) if str(kind.__module__).startswith("pydantic.") else ()


def _pydantic_parts(value: Any) -> _Parts:
    """Pydantic 2 names a class by its address, in the schemas that it derives."""
    kind = type(value)
    if kind.__name__ == "TypeAdapter":
        return kind, getattr(value, "_type", value.core_schema), getattr(value, "_config", None)
    if kind.__name__ == "Decorator":
        return kind, value.cls_var_name, value.func, value.info
    return ()


def _value_of(ref: ObjectRef[Any]) -> _Parts:
    if ref.binary() not in _unready:
        with contextlib.suppress(Exception):
            if _native.wait([ref], 1, 0)[0]:
                return "value", _native.get(ref, None)
        _unready.add(ref.binary())
    return "id", ref.binary()


class _Uses(NamedTuple):
    """Of a function and those inside it."""

    # The globals that it reads, and those with every attribute that it names.
    variables: tuple[str, ...]
    names: tuple[str, ...]

    imports: tuple[Import, ...]


@functools.lru_cache(maxsize=4096)
def _uses_of(outermost: types.CodeType) -> _Uses:
    variables: set[str] = set()
    names: set[str] = set()
    imports: list[Import] = []
    codes = [outermost]
    for code in codes:
        codes += (inner for inner in code.co_consts if isinstance(inner, types.CodeType))
        names.update(code.co_names)
        # An import takes its level and its names from the last two constants.
        constants: collections.deque[Any] = collections.deque(maxlen=2)
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                variables.add(instruction.argval)
            elif instruction.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
                constants.append(instruction.argval)
            elif instruction.opname == "IMPORT_NAME":
                module = "." * constants[0] + instruction.argval
                imports += (Import(module, name) for name in constants[1] or [EVERYTHING])
    return _Uses(tuple(sorted(variables)), tuple(sorted(names)), tuple(imports))


def _members_used(values: list[Any], names: tuple[str, ...]) -> Iterator[Any]:
    """What `config.LIMIT` and the like give, which a module's source does not always tell."""
    seen = set()
    for value in values:
        if type(value) is types.ModuleType and value not in seen:
            seen.add(value)
            members = vars(value)
            file = members.get("__file__")
            # A folder with no __init__.py is a package with no file.
            if is_users(file) or file is None and "__path__" in members:
                used = [members[name] for name in names if name in members]
                values += used
                yield from used
