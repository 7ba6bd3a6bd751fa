"""What the processes that run calls take from the one that submits them.

A worker starts a template (_template.py) for each distinct Environment, and forks it for each
process. So a change here costs the start of an interpreter, and is made only where it must be.
"""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import cloudpickle

from covey import _alias, _errors, _native
from covey.runtime_env import RuntimeEnv

if TYPE_CHECKING:
    from covey._shipping import Modules

SETTINGS_VARIABLE = "COVEY_PYTHON"

# The names of attachments.
MODULES = "modules"
WORKING_DIRECTORY = "working_dir"

# Known to work after a fork, and to leave CUDA alone when imported. The second kind have public
# submodules of which the same is true.
_FORK_SAFE = ("torch", "torchvision")
_FORK_SAFE_THROUGHOUT = ("numpy", "scipy", "pandas", "sklearn")

# Worth having in a template, but not worth a new one.
_STANDARD_PRELOADS = ("asyncio",)

# Each takes longer to import than a trial takes to start, so it is worth a new template.
_SLOW_STANDARD = {
    *("argparse", "asyncio", "csv", "ctypes", "datetime", "decimal", "fractions", "gzip"),
    *("hashlib", "pathlib", "random", "socket", "sqlite3", "statistics", "subprocess"),
    *("tarfile", "tempfile", "urllib.request", "uuid", "zipfile"),
}

_TRIALS_PRELOAD = "covey.tune._executor"
_REPLICAS_PRELOAD = "covey.serve._replica"
_WEB_PRELOADS = ("starlette.requests", "starlette.responses", "fastapi")


class Settings(NamedTuple):
    """What a template is told, as JSON."""

    # The driver's.
    python: str
    host: str
    directory: str
    path: list[str]
    aliases_ray: bool

    # What the template imports before it forks.
    preloads: list[str]

    # The entries of `path` whose sources are in MODULES, each under its index here.
    shipped: list[str]

    runtime_env: dict[str, Any]

    # The id of each attachment, by its name.
    attachments: dict[str, str]

    # Import from MODULES even on the driver's host: see _pinning.py.
    pins_modules: bool = False


class Attachment(NamedTuple):
    archive: _native.ObjectRef[Any]
    name: str
    is_working_directory: bool


class Environment(NamedTuple):
    """As in work.proto."""

    args: tuple[str, ...]
    env: tuple[bytes, ...]
    directory: str
    attachments: tuple[Attachment, ...]


class Source:
    """Gives the settings that this process passes on."""

    def __init__(self) -> None:
        self._folders: dict[tuple[str, ...], _native.ObjectRef[Any]] = {}
        self._latest: tuple[Settings, RuntimeEnv | None, Environment] | None = None

        # The `working_dir` and `excludes` given to init, if that was in this process.
        self.own_folder: dict[str, Any] = {}

    @functools.cached_property
    def pinned_modules(self) -> Modules:
        """For the processes whose code must not change under them."""
        from covey import _shipping

        return _shipping.Modules()

    def settings(self, directory: str) -> Settings:
        raise NotImplementedError

    def environment(self, settings: Settings, own: RuntimeEnv | None) -> Environment:
        latest = self._latest
        if latest is None or latest[0] is not settings or latest[1] != own:
            merged = self._with(settings, own) if own else settings
            latest = self._latest = settings, own, _environment_for(merged)
        return latest[2]

    def _with(self, settings: Settings, own: RuntimeEnv) -> Settings:
        runtime_env = settings.runtime_env | own
        if "env_vars" in own:
            variables = {name: _expanded(value) for name, value in own.env_vars().items()}
            runtime_env["env_vars"] = settings.runtime_env.get("env_vars", {}) | variables
        attachments = dict(settings.attachments)
        if "working_dir" in own:
            attachments[WORKING_DIRECTORY] = self._folder(own).hex()
        return settings._replace(runtime_env=runtime_env, attachments=attachments)

    def _folder(self, runtime_env: RuntimeEnv) -> _native.ObjectRef[Any]:
        """The folder as it was when this session first asked for it."""
        from covey import _shipping

        key = os.path.realpath(runtime_env["working_dir"]), *runtime_env.get("excludes", ())
        if key not in self._folders:
            self._folders[key] = _shipping.store_folder(key[0], excludes=key[1:])
        return self._folders[key]


class DriverSource(Source):
    def __init__(self, is_private: bool, runtime_env: RuntimeEnv) -> None:
        super().__init__()
        self._modules: Modules | None = None
        if not is_private:
            from covey import _shipping

            self._modules = _shipping.Modules()
        self._packages: list[str] | None = None
        self._preloads: list[str] = []
        empty = Settings(sys.executable, host(), "", [], False, [], [], {}, {})
        self._base = self._with(empty, runtime_env)
        if "working_dir" in runtime_env:
            self.own_folder = {
                "working_dir": os.path.realpath(runtime_env["working_dir"]),
                "excludes": runtime_env.get("excludes", []),
            }

    def settings(self, directory: str) -> Settings:
        settings = self._base._replace(
            directory=directory,
            path=_absolute(sys.path, directory),
            aliases_ray=_alias.is_installed(),
            preloads=_with_trials(self._current_preloads()),
        )
        if self._modules is None:
            return settings
        shipped, archive = self._modules.snapshot([e for e in settings.path if not is_installed(e)])
        attachments = settings.attachments | ({MODULES: archive.hex()} if archive else {})
        return settings._replace(shipped=shipped, attachments=attachments)

    def _current_preloads(self) -> list[str]:
        """They change only with a whole package, since packages import their parts as they go."""
        packages = _installed(_FORK_SAFE_THROUGHOUT + _FORK_SAFE)
        if packages != self._packages:
            parts = [
                name
                for name in list(sys.modules)
                if name.count(".") == 1
                and "._" not in name
                and name.partition(".")[0] in set(packages) - set(_FORK_SAFE)
            ]
            standard = [name for name in _STANDARD_PRELOADS if name in sys.modules]
            self._preloads = packages + sorted(parts) + standard
            self._packages = packages
        return self._preloads


class InheritedSource(Source):
    """In a process that runs calls: its own settings, and what it has added to sys.path."""

    def __init__(self, inherited: Settings) -> None:
        super().__init__()
        self._inherited = inherited
        self._first_path = list(sys.path)

    def settings(self, directory: str) -> Settings:
        added = [entry for entry in _absolute(sys.path, directory) if entry not in self._first_path]
        return self._inherited._replace(
            path=added + self._inherited.path, preloads=_with_trials(self._inherited.preloads)
        )


def _installed(names: Sequence[str]) -> list[str]:
    """Those that have been imported, unless a module of the user's own has taken the name."""
    files = (getattr(sys.modules.get(name), "__file__", None) or "" for name in names)
    return [name for name, file in zip(names, files, strict=True) if is_installed(file)]


def with_standard(settings: Settings, modules: set[str]) -> Settings:
    """For processes that will each import `modules`."""
    added = _installed(sorted(modules & _SLOW_STANDARD - set(settings.preloads)))
    return settings._replace(preloads=settings.preloads + added) if added else settings


def with_replicas(settings: Settings) -> Settings:
    wanted = [_REPLICAS_PRELOAD, *_installed(_WEB_PRELOADS)]
    return settings._replace(preloads=list(dict.fromkeys(settings.preloads + wanted)))


def _with_trials(preloads: list[str]) -> list[str]:
    """A program that tunes has one template for its trials and its tasks."""
    is_wanted = "covey.tune" in sys.modules and _TRIALS_PRELOAD not in preloads
    return [*preloads, _TRIALS_PRELOAD] if is_wanted else preloads


def modules_copy(index: int) -> str:
    """In a process that runs calls: where the sources of one of Settings.shipped are."""
    return f"{os.environ.get('COVEY_FILES', '')}/{MODULES}/{index}"


def host() -> str:
    with open("/proc/sys/kernel/random/boot_id") as boot:
        return f"{os.uname().nodename} {boot.read().strip()}"


def is_installed(path: str) -> bool:
    """Whether it lies in the standard library, or among the installed packages."""
    standard = os.path.dirname(os.__file__)
    zipped = f"python{sys.version_info.major}{sys.version_info.minor}.zip"
    parts = path.split(os.sep)
    return f"{path}/".startswith(f"{standard}/") or any(
        name in parts for name in ("site-packages", "dist-packages", zipped)
    )


def _absolute(entries: list[str], directory: str) -> list[str]:
    texts = (os.fspath(entry) for entry in entries if isinstance(entry, str | os.PathLike))
    return list(dict.fromkeys(os.path.normpath(os.path.join(directory, text)) for text in texts))


def _expanded(value: str) -> str:
    """With this process's variables for "${NAME}", as in "${PATH}:/opt/bin"."""
    import re

    return re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], ""), value)


def _environment_for(settings: Settings) -> Environment:
    # The template must import the driver's Covey and cloudpickle, wherever the driver found them.
    folders = [_errors.PACKAGE_FOLDER, *cloudpickle.__path__]
    homes = [os.path.dirname(folder) for folder in folders if not is_installed(folder)]
    # An installed one may still be out of the worker's sight, as with pip's --user.
    spares = [os.path.dirname(folder) for folder in folders if is_installed(folder)]
    is_pinned = settings.pins_modules and MODULES in settings.attachments
    pin = f" from covey._pinning import pin; pin({settings.shipped!a});" if is_pinned else ""
    # Imports leave little garbage, so looking for it would only slow the start.
    start = (
        f"import gc, sys; gc.disable(); sys.path = {homes!a} + sys.path + {spares!a};{pin}"
        " from covey._template import main; main()"
    )
    variables = settings.runtime_env.get("env_vars", {}) | {
        SETTINGS_VARIABLE: json.dumps(settings, sort_keys=True)
    }
    return Environment(
        args=(settings.python, "-P", "-u", "-c", start),
        env=tuple(os.fsencode(f"{name}={value}") for name, value in sorted(variables.items())),
        directory=os.fsencode(settings.directory).decode(errors="replace"),
        attachments=tuple(
            Attachment(_native.ObjectRef(bytes.fromhex(id_)), name, name == WORKING_DIRECTORY)
            for name, id_ in sorted(settings.attachments.items())
        ),
    )
