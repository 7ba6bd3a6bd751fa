"""Sends files to other hosts: the driver's own modules, and a working_dir."""

from __future__ import annotations

import collections
import contextlib
import io
import os
import re
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from covey import _errors, _native
from covey.exceptions import RuntimeEnvSetupError

# Modules past these limits stay behind: those that were not imported, and are deepest, first.
_MOST_MODULES = 2_000
_MOST_MODULE_BYTES = 32 << 20
_MOST_ENTRIES_SCANNED = 20_000
_LONGEST_SCAN_S = 1.0

# A working_dir past these is refused.
_MOST_FILES = 100_000
_MOST_FOLDER_BYTES = 256 << 20


class _File(NamedTuple):
    name: str
    path: str
    size: int
    modified_ns: int


def _store(files: Sequence[_File]) -> _native.ObjectRef[Any]:
    import tarfile

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for file in files:
            entry = tarfile.TarInfo(file.name)
            entry.mtime = max(0, file.modified_ns // 10**9)
            # One that has gone or cannot be read is missed by whoever needs it.
            with contextlib.suppress(OSError):
                if os.path.isdir(file.path):
                    entry.type, entry.mode, content = tarfile.DIRTYPE, 0o755, b""
                else:
                    with open(file.path, "rb") as source:
                        content = source.read(file.size)
                        entry.mode = os.fstat(source.fileno()).st_mode & 0o777
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return _native.put_files(buffer.getbuffer())


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        yield from entries


class Modules:
    """The Python sources that can be imported from some entries of sys.path."""

    def __init__(self) -> None:
        self._roots: list[str] = []
        self._imported: list[tuple[int, str]] = []
        self._files: list[_File] = []
        self._archive: _native.ObjectRef[Any] | None = None
        self._next_look = 0.0

    def snapshot(
        self, roots: list[str], must_look: bool = False
    ) -> tuple[list[str], _native.ObjectRef[Any] | None]:
        """`roots`, and an archive with each one's sources under its index, unless none has any."""
        start = time.monotonic()
        imported = _imported(roots)
        is_due = must_look or start >= self._next_look
        if is_due or (roots, imported) != (self._roots, self._imported):
            files = _within_limits(roots, [*imported, *_importable(roots)])
            # Looking for edits takes at most a tenth of the driver's time.
            self._next_look = start + 10 * (time.monotonic() - start)
            if files != self._files:
                self._archive = _store(files) if files else None
            self._roots, self._imported, self._files = roots, imported, files
        return self._roots, self._archive


def _imported(roots: list[str]) -> list[tuple[int, str]]:
    """The sources of the modules that have been imported, each with the index of its root."""
    indexes = {root: index for index, root in enumerate(roots)}
    found = []
    for name, module in list(sys.modules.items()):
        # Not getattr, which would load a lazy module.
        path = (
            object.__getattribute__(module, "__dict__").get("__file__") if _is_module(module) else 0
        )
        if isinstance(path, str) and path.endswith(".py") and name.partition(".")[0] != "covey":
            levels = name.count(".") + 1 + path.endswith("/__init__.py")
            root = path.rsplit(os.sep, levels)[0]
            if root in indexes:
                found.append((indexes[root], path))
    return sorted(found)


def _is_module(module: object) -> bool:
    return issubclass(type(module), type(sys))


def _importable(roots: list[str]) -> Iterator[tuple[int, str]]:
    """The sources below `roots` whose paths could be modules' names, nearest first."""
    yield from ((index, root) for index, root in enumerate(roots) if os.path.isfile(root))
    folders = collections.deque(enumerate(roots))
    seen = {os.path.realpath(_errors.PACKAGE_FOLDER)}
    scanned, deadline = 0, time.monotonic() + _LONGEST_SCAN_S
    while folders:
        index, folder = folders.popleft()
        for entry in _entries(folder):
            scanned += 1
            if scanned > _MOST_ENTRIES_SCANNED or time.monotonic() > deadline:
                return
            if entry.name.endswith(".py"):
                yield index, entry.path
            elif _could_be_package(entry):
                # A link may lead in a circle.
                real = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
                if real not in seen:
                    seen.add(real)
                    folders.append((index, entry.path))


def _could_be_package(entry: os.DirEntry[str]) -> bool:
    return (
        entry.name.isidentifier()
        and entry.name not in ("__pycache__", "node_modules")
        and os.path.isdir(entry)
        and not any(os.path.exists(f"{entry.path}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))
    )


def _within_limits(roots: list[str], sources: list[tuple[int, str]]) -> list[_File]:
    files, room = [], _MOST_MODULE_BYTES
    for index, path in list(dict.fromkeys(sources))[:_MOST_MODULES]:
        with contextlib.suppress(OSError):
            facts = os.stat(path)
            if stat.S_ISREG(facts.st_mode) and facts.st_size <= room:
                room -= facts.st_size
                name = f"{index}{path.removeprefix(roots[index].rstrip(os.sep))}"
                # Unlike the time of modification, this one moves with every edit.
                files.append(_File(name, path, facts.st_size, facts.st_ctime_ns))
    return sorted(files)


class _Pattern(NamedTuple):
    """A line of a .gitignore. It is matched against whole paths, a folder's with its slash."""

    regex: re.Pattern[str]
    keeps: bool


_WILDCARDS = {"**/": "(?:.*/)?", "**": ".+", "*": "[^/]*", "?": "[^/]"}


def _translate(token: str) -> str:
    if len(token) > 2 and token.startswith("["):
        return "[^" + token[2:] if token[1] == "!" else token
    return _WILDCARDS.get(token) or re.escape(token[-1])


def _patterns(lines: Sequence[str], folder: str) -> Iterator[_Pattern]:
    for line in map(str.rstrip, lines):
        if not line or line.startswith("#"):
            continue
        glob = line.removeprefix("!").removesuffix("/")
        tokens = re.findall(r"\*\*/|\*\*|\\.|\[[^\]]+\]|.", glob.removeprefix("/"))
        start = re.escape(folder) + ("" if "/" in glob else "(?:.*/)?")
        end = "/" if line.endswith("/") else "/?"
        with contextlib.suppress(re.error):
            regex = re.compile(start + "".join(map(_translate, tokens)) + end)
            yield _Pattern(regex, keeps=line.startswith("!"))


def _is_left_out(name: str, patterns: list[_Pattern]) -> bool:
    return next((not p.keeps for p in reversed(patterns) if p.regex.fullmatch(name)), False)


def _holds_a_token(entry: os.DirEntry[str]) -> bool:
    paths = [entry.path]
    if entry.is_symlink():
        target = os.path.realpath(entry)
        paths += [target, os.path.dirname(target)]
    return any(_native.holds_secrets(os.fsencode(path)) for path in paths)


def _walk(root: str, excludes: Sequence[str]) -> Iterator[_File]:
    """Follows links, but not in a circle."""
    excluded = list(_patterns([".git", "__pycache__", *excludes], ""))
    folders: list[tuple[str, list[_Pattern], set[str]]] = [("", [], set())]
    while folders:
        folder, ignored, above = folders.pop()
        above = above | {os.path.realpath(f"{root}/{folder}")}
        with contextlib.suppress(OSError), open(f"{root}/{folder}.gitignore", "rb") as lines:
            ignored = [*ignored, *_patterns([os.fsdecode(line) for line in lines], folder)]
        for entry in _entries(f"{root}/{folder}"):
            is_folder = os.path.isdir(entry)
            name = folder + entry.name + "/" * is_folder
            if _is_left_out(name, ignored + excluded) or _holds_a_token(entry):
                continue
            if is_folder and os.path.realpath(entry) not in above:
                folders.append((name, ignored, above))
                yield _File(name, entry.path, 0, 0)
            elif os.path.isfile(entry):
                yield _File(name, entry.path, entry.stat().st_size, entry.stat().st_mtime_ns)


def files_in(root: str, excludes: Sequence[str]) -> list[str]:
    """The names of those that `store_folder` takes, in order."""
    return sorted(file.name for file in _walk(root, excludes) if not file.name.endswith("/"))


def sources_in(roots: list[str]) -> list[str]:
    """The paths of the modules that a snapshot of `roots` would have."""
    return [file.path for file in _within_limits(roots, list(_importable(roots)))]


def store_folder(root: str, excludes: Sequence[str]) -> _native.ObjectRef[Any]:
    if not os.path.isdir(root):
        raise ValueError(f"working_dir must be a folder, and there is none at {root}")
    files, size = [], 0
    for file in _walk(root, excludes):
        files.append(file)
        size += file.size
        if size > _MOST_FOLDER_BYTES or len(files) > _MOST_FILES:
            largest = max(files, key=lambda found: found.size)
            raise RuntimeEnvSetupError(
                f"working_dir {root} has more than {_MOST_FOLDER_BYTES >> 20} MiB or"
                f" {_MOST_FILES:,} files (the largest so far is {largest.name}); name what is not"
                ' needed in runtime_env\'s "excludes"'
            )
    return _store(files)
