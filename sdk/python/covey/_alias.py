"""Makes `ray` and its submodules mean Covey's, for `python -m covey`."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Aliases:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "ray":
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        importlib.import_module("covey" + module.__name__.removeprefix("ray"))
        _copy_names()


def _copy_names() -> None:
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "covey":
            sys.modules["ray" + name.removeprefix("covey")] = module


def install() -> None:
    sys.meta_path.insert(0, _Aliases())
    _copy_names()


def is_installed() -> bool:
    return sys.modules.get("ray") is sys.modules["covey"]
