"""Finds an experiment that has run before, and the options that it had."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
from typing import Any

from covey import _native, _session
from covey.tune import _manifest
from covey.tune._archive import Archive
from covey.tune._design import Design
from covey.tune._plan import valid_name
from covey.tune.tune_config import Options, RunConfig, TuneConfig, local_path

_StrPath = str | os.PathLike[str]


def find(path: _StrPath) -> str | None:
    """The folder of the latest run at `path`. It starts no session.

    A bare name, or one below ~/ray_results, may also be that of an experiment with no storage_path.
    """
    folder = local_path(path)
    if _manifest.has_experiment(folder):
        return _latest(folder, r"run-(\d+)") or folder
    parent, name = os.path.dirname(folder), valid_name(os.path.basename(folder))
    is_name = os.sep not in os.fspath(path) or parent == local_path("~/ray_results")
    if _session.current is None:
        home = os.fsdecode(_native.home_folder())
        return _latest(f"{home}/experiments/{name}", r"(\d+)") if is_name else None
    for asked in [folder, name] if is_name else [folder]:
        with contextlib.suppress(ValueError):
            return str(describe(asked)["status"]["folder"])
    return None


def require(path: _StrPath) -> str:
    folder = find(path)
    if folder is None and _session.current is None:
        _session.require()
        folder = find(path)
    if folder is None:
        raise RuntimeError(f"there is no experiment at {os.fspath(path)}")
    return folder


def _latest(folder: str, pattern: str) -> str | None:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    runs = [(int(found[1]), f"{folder}/{n}") for n in names if (found := re.fullmatch(pattern, n))]
    return max((run for run in runs if _manifest.has_experiment(run[1])), default=(0, None))[1]


def describe(name: str) -> dict[str, Any]:
    """A GetResponse."""
    _session.require()
    return dict(_native.call_experiments({"get": {"name": name}})["get"])


def options_of(
    folder: str, param_space: Any, tune_config: TuneConfig | None, run_config: RunConfig | None
) -> Options:
    """What is given, and for the rest what was saved. Raises ValueError if that is not enough."""
    saved = _manifest.Reader(folder)
    missing: dict[str, str] = {}

    def load(argument: str, kind: Any = None) -> Any:
        try:
            if kind is None:
                return saved.load(argument)
            return kind(**{f.name: saved.load(f.name) for f in dataclasses.fields(kind)})
        except LookupError as reason:
            missing[argument] = str(reason)
            return None

    options = Options(
        load("param_space") if param_space is None else param_space,
        tune_config or load("tune_config", TuneConfig),
        run_config or load("run_config", RunConfig),
        saved.get("queue_trials", False),
        saved.get("first_checkpoint"),
    )
    if missing:
        raise ValueError(
            f"to restore the experiment in {folder}, pass {' and '.join(missing)} to Tuner.restore"
            f" again: {'; '.join(dict.fromkeys(missing.values()))}"
        )
    return options


def archive_of(path: _StrPath) -> tuple[Archive, dict[str, Any]]:
    """For reading alone, with the experiment's status."""
    folder = local_path(path)
    described = describe(folder if _manifest.has_experiment(folder) else require(path))
    status, name = described["status"], described["experiment"].get("function", {}).get("name")
    if name is None:
        raise ValueError(f"{status['name']} ran a command; read it with `covey results`")
    saved, skeleton = _manifest.Reader(status["folder"]), None
    with contextlib.suppress(LookupError):
        tune = {name: saved.load(name) for name in ("search_alg", "scheduler")}
        options = Options(saved.load("param_space"), TuneConfig(**tune), RunConfig())
        skeleton = Design(options).space.skeleton
    return Archive(status["folder"], name, skeleton), status
