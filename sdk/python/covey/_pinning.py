"""Has a process run the user's modules as they were shipped, although their files are at hand.

A replica may start long after its deployment, when those have been edited or removed. Only the code
comes from the copies: a module keeps its `__file__`, and so finds the data and the compiled
extensions that lie beside it.
"""

from __future__ import annotations

import os
import sys
from importlib import machinery
from types import ModuleType
from typing import Any

from covey._environment import modules_copy
from covey._errors import PACKAGE_FOLDER


class _CopyLoader(machinery.SourceFileLoader):
    original = ""

    def get_resource_reader(self, module: Any) -> Any:
        loader: Any = machinery.SourceFileLoader(self.name, self.original)
        return loader.get_resource_reader(module)


class _Finder(machinery.FileFinder):
    """For one folder, of which there is a copy."""

    def __init__(self, folder: str, copy: str) -> None:
        super().__init__(
            folder,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )
        self._copies = machinery.FileFinder(copy, (_CopyLoader, machinery.SOURCE_SUFFIXES))

    def find_spec(self, name: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        present = super().find_spec(name, target)
        spec = self._copies.find_spec(name, target)
        if spec is None or present and isinstance(present.loader, machinery.ExtensionFileLoader):
            return present
        if isinstance(spec.loader, _CopyLoader):
            spec.origin = spec.loader.original = self._original(spec.loader.path)
        if folders := spec.submodule_search_locations:
            spec.submodule_search_locations = [self._original(folder) for folder in folders]
        return spec

    def _original(self, copied: str) -> str:
        return self.path + copied.removeprefix(self._copies.path)


def pin(roots: list[str]) -> None:
    """`roots` are as in Settings.shipped."""

    def finder_for(folder: str) -> _Finder:
        # Its modules must match its extension, and tracebacks know them by their folder.
        if f"{folder}/".startswith(f"{PACKAGE_FOLDER}/"):
            raise ImportError(f"{folder} is Covey's own")
        # One root may lie in another, and then the inner has the fuller copy.
        for index, root in sorted(enumerate(roots), key=lambda each: -len(each[1])):
            if f"{folder}/".startswith(f"{root.rstrip('/')}/"):
                copy = modules_copy(index) + folder.removeprefix(root.rstrip("/"))
                if os.path.isdir(copy):
                    return _Finder(folder, copy)
        raise ImportError(f"{folder} was not shipped")

    sys.path_hooks.insert(0, finder_for)
    sys.path_importer_cache.clear()
