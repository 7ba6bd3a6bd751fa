"""The program that a worker starts, and forks for each process that runs calls.

All that can be done before the fork is done there, once.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import io
import json
import os
import pickle
import signal
import sys
import threading
from typing import NoReturn

import cloudpickle

from covey import _alias, _environment, _executor, _native, _session
from covey._environment import Settings

# Python specializes a function at its eighth run.
_REHEARSALS = 10

_POOL_MODULES = ("concurrent.futures.process", "joblib.externals.loky.process_executor")


def main() -> NoReturn:
    settings = Settings(*json.loads(os.environ.pop(_environment.SETTINGS_VARIABLE)))
    os.environ.pop("COVEY_TEMPLATE", None)
    sys.path[:] = _search_path(settings)
    for stream in sys.stdout, sys.stderr:
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if settings.aliases_ray:
        _alias.install()
    for name in settings.preloads:
        # A task that needs the package will meet the same error, and report it.
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    session = _session.Session(_environment.InheritedSource(settings), is_driver=False)
    usual_devices = os.environb.setdefault(b"CUDA_VISIBLE_DEVICES", b"")
    _rehearse()
    # The collector then leaves these objects alone, so that forks go on sharing their pages.
    gc.freeze()
    gc.enable()

    devices = _native.serve_as_template()
    if devices != usual_devices:
        os.environb[b"CUDA_VISIBLE_DEVICES"] = devices
    _reseed()
    _session.current = session
    _serve_and_exit()


def _search_path(settings: Settings) -> list[str]:
    files = os.environ.get("COVEY_FILES", "")
    is_drivers_host = settings.host == _environment.host()
    path = []
    if _environment.WORKING_DIRECTORY in settings.attachments:
        path.append(f"{files}/{_environment.WORKING_DIRECTORY}")
    chosen = settings.runtime_env.get("env_vars", {}).get("PYTHONPATH", "")
    path += (os.path.abspath(entry) for entry in chosen.split(os.pathsep) if entry)
    for entry in settings.path:
        if entry in settings.shipped:
            copy = f"{files}/{_environment.MODULES}/{settings.shipped.index(entry)}"
            copies = [copy] if os.path.exists(copy) else []
            path += [entry, *copies] if is_drivers_host else [*copies, entry]
        elif settings.python == sys.executable or not _environment.is_installed(entry):
            path.append(entry)
    return list(dict.fromkeys(path + sys.path))


def _rehearse() -> None:
    """Does once what each fork would otherwise find undone, such as cloudpickle's late imports.

    Python also rewrites code and fills caches in its first runs, and each page that a fork writes
    to is copied.
    """

    class Sample:
        def method(self) -> None:
            pass

    pickled = cloudpickle.dumps(Sample)
    for _ in range(_REHEARSALS):
        pickle.loads(pickled)
        threading._after_fork()  # type: ignore[attr-defined]
        signal.signal(_executor.CANCEL_SIGNAL, signal.SIG_DFL)


def _reseed() -> None:
    """Forks must not repeat each other's random numbers. `random` sees to that by itself."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _serve_and_exit() -> NoReturn:
    """Exits as Python would, but without waiting for threads or taking the interpreter apart."""
    executor = None
    status = 0
    try:
        if first := _native.next_call():
            executor = _executor.executor_for(first)
            executor.serve(first)
    except SystemExit as request:
        status = _status(request.code)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 1
    try:
        if executor is not None:
            executor.shut_down()
        _end_process_pools()
        atexit._run_exitfuncs()
        if executor is not None:
            executor.finalize()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


def _end_process_pools() -> None:
    """Python does so as it waits for threads. Or else multiprocessing would wait for ever."""
    for name in _POOL_MODULES:
        if end := getattr(sys.modules.get(name), "_python_exit", None):
            end()


def _status(code: object) -> int:
    if code is None or isinstance(code, int):
        return (code or 0) % 256
    print(code, file=sys.stderr)
    return 1
