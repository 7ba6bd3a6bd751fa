"""The environment that tasks and actors run in."""

from __future__ import annotations

import os
from typing import Any

from covey import _native, _unsupported

_KEYS = ("env_vars", "working_dir", "excludes")
_UNSUPPORTED = """conda config container image_uri java_jars mpi nsight pip py_executable py_modules
    rocprof_sys uv worker_process_setup_hook"""


class RuntimeEnv(dict[str, Any]):
    """A `runtime_env` that has been checked.

    Args:
        env_vars: Variables to set, over those of the job and of the parent.
        working_dir: A folder of which processes get a copy, to start in and to import from.
        excludes: What to leave out of that copy, as in .gitignore, which counts too.
    """

    def __init__(self, **given: Any) -> None:
        super().__init__({key: value for key, value in given.items() if value is not None})
        for key in self.keys() - _KEYS:
            if key in _UNSUPPORTED.split():
                raise _unsupported.refusal(f'runtime_env\'s "{key}"; it has {", ".join(_KEYS)}')
            raise ValueError(f'runtime_env has no key "{key}"{_native.did_you_mean(key, _KEYS)}')
        if "env_vars" in self:
            self["env_vars"] = _checked_variables(self["env_vars"])
        if "working_dir" in self:
            self["working_dir"] = _checked_folder(self["working_dir"])
        excludes = self.get("excludes", [])
        if not isinstance(excludes, list) or not all(isinstance(item, str) for item in excludes):
            raise TypeError(f"excludes must be a list of patterns, not {excludes!r:.80}")

    def env_vars(self) -> dict[str, str]:
        return dict(self.get("env_vars", {}))

    def working_dir(self) -> str:
        return str(self.get("working_dir", ""))

    def to_dict(self) -> dict[str, Any]:
        return dict(self)


def _checked_variables(variables: object) -> dict[str, str]:
    if not isinstance(variables, dict):
        raise TypeError(f"env_vars must be a dict of strings, not {variables!r:.80}")
    for name, value in variables.items():
        if not isinstance(name, str) or not isinstance(value, str):
            raise TypeError(f"env_vars must be a dict of strings, but has {name!r}: {value!r:.80}")
        if not name or "=" in name or "\0" in name + value:
            raise ValueError(f"env_vars has {name!r}: {value!r:.80}, which no process can be given")
    return dict(variables)


def _checked_folder(folder: object) -> str:
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(f"working_dir must be a folder's path, not {folder!r:.80}")
    path = os.fsdecode(folder)
    if "://" in path or path.endswith(".zip"):
        raise _unsupported.refusal(f'a URI or an archive as working_dir ("{path}"); give a folder')
    return path
