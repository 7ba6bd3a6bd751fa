"""A digest of the user's modules that a replica would import, read without importing them.

A module counts as a whole, with all that it imports in turn. One that has deployments counts only
with the definitions that are used, so that its deployments can change one at a time.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import hashlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from covey import _environment, _errors, _shipping
from covey.serve.deployment import Application, Deployment

# In place of a name that is used of a module.
EVERYTHING = "*"
NOTHING = ""

# Code that has one of these names may run any module.
_DYNAMIC = {
    *("__import__", "import_module", "spec_from_file_location", "run_module", "run_path"),
    *("globals", "__subclasses__"),
}

# The same, but not as attributes: models have an `eval` too.
_DYNAMIC_VARIABLES = {"eval", "exec"}


class Import(NamedTuple):
    # With its leading dots.
    module: str
    name: str


class _Statement(NamedTuple):
    digest: bytes

    # None if it does more than to bind names.
    defines: frozenset[str] | None

    variables: frozenset[str] = frozenset()
    attributes: frozenset[str] = frozenset()
    imports: tuple[Import, ...] = ()
    is_function_or_class: bool = False


def is_users(file: object) -> bool:
    """Whether a module's `__file__` is neither an installed package's nor Covey's."""
    return isinstance(file, str) and _is_users_path(file)


@functools.lru_cache(maxsize=4096)
def _is_users_path(path: str) -> bool:
    return not _environment.is_installed(path) and not path.startswith(f"{_errors.PACKAGE_FOLDER}/")


def attributes_of(module: str) -> dict[str, Any]:
    """Empty unless it has been imported. It does not wake a lazy module."""
    with contextlib.suppress(KeyError, AttributeError):
        return object.__getattribute__(sys.modules[module], "__dict__")  # type: ignore[no-any-return]
    return {}


class Sources:
    def __init__(self, roots: list[str]) -> None:
        self._roots = roots
        self._wanted: list[Import] = []
        self._is_dynamic = False
        self._may_change_path = False

    def note_import(self, found: Import, package: str | None = None) -> None:
        with contextlib.suppress(ImportError):
            module = importlib.util.resolve_name(found.module, package)
            self._wanted.append(Import(module, found.name))

    def note_names(self, variables: Iterable[str], attributes: Iterable[str]) -> None:
        """Those in one function or statement."""
        names = {*variables, *attributes}
        self._is_dynamic |= not (
            _DYNAMIC.isdisjoint(names) and _DYNAMIC_VARIABLES.isdisjoint(variables)
        )
        self._is_dynamic |= {"sys", "modules"} <= names
        self._may_change_path |= {"sys", "path"} <= names

    def digest(self) -> bytes:
        """It leaves out the modules' own names."""
        used: dict[str, set[int]] = {}
        seen: set[Import] = set()
        read = functools.cache(self._read)
        while self._wanted:
            module, name = wanted = self._wanted.pop()
            if wanted in seen or module.partition(".")[0] in ("", "covey", "__main__"):
                continue
            seen.add(wanted)
            self._wanted.append(Import(module.rpartition(".")[0], NOTHING))
            if name.isidentifier() and self._file_of(f"{module}.{name}"):
                self._wanted.append(Import(f"{module}.{name}", EVERYTHING))
            statements, package = read(module)
            for index in _used(module, name, statements) - used.setdefault(module, set()):
                used[module].add(index)
                self._follow(statements[index], module, package)
        parts = [
            b"".join(read(module)[0][index].digest for index in sorted(indexes))
            for module, indexes in used.items()
            if indexes
        ]
        if self._is_dynamic:
            parts += map(_contents, _shipping.sources_in(self._roots))
        if self._may_change_path and not all(map(self._can_find, used)):
            # Only a replica will know where that module is, so nobody can tell if it has changed.
            parts.append(os.urandom(32))
        return _hash(b"".join(sorted(map(_hash, parts))))

    def _can_find(self, module: str) -> bool:
        top = module.partition(".")[0]
        return (
            top in sys.stdlib_module_names
            or top in sys.modules
            or importlib.machinery.PathFinder.find_spec(top, self._roots + sys.path) is not None
        )

    def _follow(self, statement: _Statement, module: str, package: str) -> None:
        # Of those that are in memory, the caller has seen which are used.
        if not statement.is_function_or_class or module not in sys.modules:
            self.note_names(statement.variables, statement.attributes)
        for found in statement.imports:
            self.note_import(found, package)
        if _has_deployments(module):
            # A variable may be a local one, and no function is likely to use an application.
            values = attributes_of(module)
            names = (n for n in statement.variables if type(values.get(n)) is not Application)
            self._wanted += (Import(module, name) for name in names)

    def _file_of(self, module: str) -> str | None:
        for root in self._roots:
            for ending in ("/__init__.py", ".py"):
                if os.path.isfile(path := f"{root}/{module.replace('.', '/')}{ending}"):
                    return path
        # A compiled extension, or a package that was installed as editable.
        file = attributes_of(module).get("__file__")
        return file if is_users(file) else None

    def _read(self, module: str) -> tuple[list[_Statement], str]:
        """Its statements, and the package from which its relative imports start."""
        path = self._file_of(module)
        if path is None:
            return [], ""
        package = module if path.endswith("/__init__.py") else module.rpartition(".")[0]
        source = _contents(path)
        if path.endswith(".py"):
            with contextlib.suppress(SyntaxError, ValueError, RecursionError):
                return _statements(source), package
        return [_Statement(_hash(source), None)], package


def _has_deployments(module: str) -> bool:
    return not {Deployment, Application}.isdisjoint(map(type, list(attributes_of(module).values())))


def _used(module: str, name: str, statements: list[_Statement]) -> set[int]:
    is_whole = name == EVERYTHING or not statements or not _has_deployments(module)
    return {
        index
        for index, statement in enumerate(statements)
        if is_whole or statement.defines is None or name in statement.defines
    }


def _contents(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


@functools.lru_cache(maxsize=4096)
def _statements(source: bytes) -> list[_Statement]:
    """Those at the top that run when it is imported. Comments and layout are no part of them."""
    return [_summary(part) for node in ast.parse(source).body for part in _parts(node)]


def _parts(node: ast.stmt) -> Iterator[ast.stmt]:
    match node:
        case ast.Import(names):
            yield from (ast.Import([alias]) for alias in names)
        case ast.ImportFrom(module, names, level):
            yield from (ast.ImportFrom(module, [alias], level) for alias in names)
        case ast.If(test, _, otherwise) if ast.unparse(test) == "__name__ == '__main__'":
            yield from otherwise
        case _:
            yield node


def _summary(statement: ast.stmt) -> _Statement:
    nodes = list(ast.walk(statement))
    return _Statement(
        _hash(ast.dump(statement).encode()),
        _defined_by(statement),
        variables=frozenset(node.id for node in nodes if isinstance(node, ast.Name)),
        attributes=frozenset(node.attr for node in nodes if isinstance(node, ast.Attribute)),
        imports=tuple(found for node in nodes for found in _imports(node)),
        is_function_or_class=hasattr(statement, "decorator_list"),
    )


def _defined_by(statement: ast.stmt) -> frozenset[str] | None:
    match statement:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return frozenset([name])
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return frozenset([name])
        case ast.Import([alias]) | ast.ImportFrom(names=[alias]) if alias.name != "*":
            return frozenset([alias.asname or alias.name.partition(".")[0]])
        case ast.Expr(ast.Constant()):
            return frozenset(["__doc__"])
    return None


def _imports(node: ast.AST) -> list[Import]:
    match node:
        case ast.Import(names):
            return [Import(alias.name, EVERYTHING) for alias in names]
        case ast.ImportFrom(module, names, level):
            return [Import("." * (level or 0) + (module or ""), alias.name) for alias in names]
    return []
