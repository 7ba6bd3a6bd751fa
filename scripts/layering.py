"""Usage: python3 scripts/layering.py [ROOT]

Checks the product's includes against its layers, which are the DEPENDS in its CMake files:

- A folder includes only from the libraries that it depends on, directly or through others.
- No library depends on what KEPT_APART forbids it.
- The cores read no clock, and include nothing that does I/O, even through other headers.
"""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import NamedTuple

PRODUCT = ("cli", "common", "head", "proto", "sdk", "worker")

# What is in or below the first folder may not depend on what is in or below the others.
KEPT_APART = {
    "proto": ("common", "head", "worker", "sdk", "cli"),
    "common": ("head", "worker", "sdk", "cli"),
    "head": ("worker", "sdk", "cli"),
    "worker": ("head", "sdk", "cli"),
    "sdk": ("head", "worker", "cli"),
    "head/cluster": ("head/tune", "head/serve"),
}

# The cores are these libraries, and those of head/ and worker/ on which they depend.
CORES = ("head_core", "worker_runtime")

# The target that gives a header that is not among the sources. The first match counts.
OUTSIDE_HEADERS = {
    "*.grpc.pb.h": "proto_grpc",
    "covey/*.pb.h": "proto",
    "grpc*/*": "google_grpc",
    "sqlite3.h": "SQLite::SQLite3",
}

IO_HEADERS = (
    *("*.grpc.pb.h", "grpc*/*", "sqlite3.h", "archive.h", "openssl/*", "spdlog/*"),
    *("boost/asio*", "boost/beast*", "boost/fiber*", "absl/time/clock.h", "absl/random/random.h"),
    *("cstdio", "stdio.h", "fstream", "iostream", "thread", "future"),
    *("unistd.h", "fcntl.h", "dirent.h", "netdb.h", "poll.h", "spawn.h", "sys/*", "netinet/*"),
)

# These come in headers that the cores need for types.
IO_CALL = re.compile(r"filesystem::(?!path\b)\w+|[cC]lock::now|absl::Now")

# Where an include is looked for, after its file's own folder.
INCLUDE_FOLDERS = (".", "sdk/cpp")

CALL = re.compile(r"^\s*(covey_library|target_link_libraries)\(([^)]*)\)", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


class Include(NamedTuple):
    place: str
    header: str


def reach(starts: Iterable[str], step: Callable[[str], Iterable[str]]) -> list[str]:
    found = list(starts)
    for item in found:
        found.extend(other for other in step(item) if other not in found)
    return found


def is_below(folder: str, tops: Iterable[str]) -> bool:
    return any(Path(folder).is_relative_to(top) for top in tops)


class Tree:
    """The product's targets and sources. Paths are relative to the root."""

    def __init__(self, root: Path) -> None:
        self.depends: dict[str, list[str]] = defaultdict(list)
        self.folders: dict[str, str] = {}
        self.lines: dict[str, list[str]] = {}
        self._libraries: dict[str, str] = {}
        self._programs: dict[str, str] = {}
        for path in sorted(path for top in PRODUCT for path in (root / top).rglob("*")):
            name = path.relative_to(root)
            if path.name == "CMakeLists.txt":
                self._read_targets(name.parent, path.read_text())
            elif path.suffix in (".cc", ".h"):
                self.lines[str(name)] = re.sub("//.*", "", path.read_text()).split("\n")
        self.includes = {file: list(self._read_includes(file)) for file in self.lines}
        self.below = cache(lambda target: reach([target], lambda t: self.depends.get(t, ())))

    def _read_targets(self, folder: Path, text: str) -> None:
        for command, arguments in CALL.findall(re.sub("#.*", "", text)):
            target, *words = arguments.split()
            self.depends[target] += words
            if command == "covey_library":
                self.folders[target] = str(folder / words[0])
                self._libraries[self.folders[target]] = target
            elif target not in self.folders:
                self.folders[target] = str(folder)
                if str(folder) not in self._libraries:
                    self._programs.setdefault(str(folder), target)

    def _read_includes(self, file: str) -> Iterator[Include]:
        for number, line in enumerate(self.lines[file], 1):
            if match := INCLUDE.match(line):
                folders = (str(Path(file).parent), *INCLUDE_FOLDERS)
                paths = (os.path.normpath(Path(folder, match[1])) for folder in folders)
                header = next((path for path in paths if path in self.lines), match[1])
                yield Include(f"{file}:{number}", header)

    def target_of(self, header: str) -> str | None:
        """A source in no library's folder is the first other target's of the CMake file above."""
        if header not in self.includes:
            return next((t for p, t in OUTSIDE_HEADERS.items() if fnmatch(header, p)), None)
        folders = [str(folder) for folder in Path(header).parents]
        programs = (self._programs[folder] for folder in folders if folder in self._programs)
        return self._libraries.get(folders[0]) or next(programs, None)


def check_dependencies(tree: Tree) -> Iterator[str]:
    for target, folder in tree.folders.items():
        for top, others in KEPT_APART.items():
            for needed in tree.below(target) if is_below(folder, [top]) else ():
                if is_below(tree.folders.get(needed, ""), others):
                    yield f"{target} depends on {needed}, which nothing in {top}/ may know"


def check_includes(tree: Tree) -> Iterator[str]:
    for file, includes in tree.includes.items():
        if not (target := tree.target_of(file)):
            yield f"{file}: its folder is no covey_library"
            continue
        for place, header in includes:
            if Path(header).parts[0] in ("bench", "examples", "tests"):
                yield f"{place}: {header} is no part of the product"
            elif (needed := tree.target_of(header)) and needed not in tree.below(target):
                yield f"{place}: {header} is of {needed}, on which {target} does not depend"


def find_io_header(tree: Tree, header: str) -> str | None:
    headers = reach([header], lambda file: [each.header for each in tree.includes.get(file, ())])
    return next((h for h in headers if any(fnmatch(h, pattern) for pattern in IO_HEADERS)), None)


def check_cores(tree: Tree) -> Iterator[str]:
    yield from (f"there is no core {core}" for core in CORES if core not in tree.folders)
    needed = {target for core in CORES for target in tree.below(core)}
    cores = {t for t in needed if is_below(tree.folders.get(t, ""), ["head", "worker"])}
    for file in (file for file in tree.lines if tree.target_of(file) in cores):
        for place, header in tree.includes[file]:
            if tree.target_of(header) not in cores and (io := find_io_header(tree, header)):
                how = f"includes {io}" if io == header else f"gets {io} through {header}"
                yield f"{place}: a core does no I/O, and this {how}"
        for number, line in enumerate(tree.lines[file], 1):
            if call := IO_CALL.search(line):
                yield f"{file}:{number}: a core does no I/O, and this calls {call[0]}"


def main() -> int:
    tree = Tree(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1])
    faults = [*check_dependencies(tree), *check_includes(tree), *check_cores(tree)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
