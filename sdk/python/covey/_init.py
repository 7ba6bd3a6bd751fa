"""The start and the end of a driver's session."""

from __future__ import annotations

import atexit
import contextlib
import math
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from covey import _errors, _native, _options, _session, _unsupported
from covey._environment import DriverSource
from covey._errors import public
from covey.runtime_env import RuntimeEnv

# Covey writes no log of its own, so these have nothing to change.
_LOGGING_OPTIONS = ("configure_logging", "logging_level", "logging_format")

# Each is refused unless it is None or False.
_UNSUPPORTED_OPTIONS = """include_dashboard dashboard_host dashboard_port local_mode labels
    job_config logging_config enable_resource_isolation cgroup_path system_reserved_cpu
    system_reserved_memory object_spilling_directory storage _node_ip_address _plasma_directory
    _redis_password _system_config _temp_dir"""

_lock = threading.RLock()
_printer: threading.Thread | None = None


class Context(Mapping[str, Any]):
    """What `init` returns. As a context manager, it shuts Covey down at the end."""

    dashboard_url = None

    def __init__(self, session: _session.Session) -> None:
        address = session.facts["address"]
        self.address_info = {
            "address": address,
            "gcs_address": address,
            "node_id": session.facts["node"],
        }

    def __getitem__(self, key: str) -> Any:
        return self.address_info[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.address_info)

    def __len__(self) -> int:
        return len(self.address_info)

    def __repr__(self) -> str:
        return f"Covey {_native.VERSION} at {self['address']}"

    def __enter__(self) -> Context:
        return self

    def __exit__(self, *exception: object) -> None:
        shutdown()

    def disconnect(self) -> None:
        shutdown()


@public
def init(
    address: str | None = None,
    *,
    num_cpus: float | None = None,
    num_gpus: float | None = None,
    resources: dict[str, float] | None = None,
    object_store_memory: float | None = None,
    namespace: str | None = None,
    runtime_env: dict[str, Any] | None = None,
    log_to_driver: bool | None = None,
    ignore_reinit_error: bool = False,
    placement_timeout_s: float | None = None,
    **others: Any,
) -> Context:
    """Joins a cluster, or starts a private one that ends with this process.

    Args:
        address: A head's address; "auto" for a cluster that is running; "local" for a new private
            one. By default it is COVEY_ADDRESS, else the standing head, else a private cluster.
        num_cpus, num_gpus, resources: What a private cluster offers. By default, the machine's.
        object_store_memory: The bytes of shared memory that a private cluster keeps values in.
        namespace: Where the names of actors and placement groups live. By default, a new one.
        runtime_env: `env_vars`, `working_dir` and `excludes`, for all tasks and actors.
        log_to_driver: False to leave out what tasks and actors print.
        ignore_reinit_error: Do nothing, rather than raise, if Covey is running already.
        placement_timeout_s: How long work that fits no node of a standing cluster waits for one.
    """
    global _printer
    with _lock:
        if _session.current is not None:
            if ignore_reinit_error:
                return Context(_session.current)
            raise RuntimeError(
                "covey.init() was called twice; call covey.shutdown() first, or pass"
                " ignore_reinit_error=True"
            )
        given = _options.check(
            "init",
            _options.FOR_INIT,
            {
                "address": address,
                "num_cpus": num_cpus,
                "num_gpus": num_gpus,
                "resources": resources,
                "object_store_memory": object_store_memory,
                "namespace": namespace,
                "runtime_env": runtime_env,
                "log_to_driver": log_to_driver,
                "ignore_reinit_error": bool(ignore_reinit_error),
                "placement_timeout_s": placement_timeout_s,
                **{name: value for name, value in others.items() if matters(name, value)},
            },
        )
        _join(given)
        try:
            source = DriverSource(_native.describe()["is_private"], RuntimeEnv(**runtime_env or {}))
        except BaseException:
            _native.close()
            raise
        reader = _native.OutputReader()
        _printer = threading.Thread(target=_print, args=[reader], name="covey-output", daemon=True)
        _printer.start()
        _session.current = _session.Session(source, is_driver=True)
        return Context(_session.current)


def matters(name: str, value: object) -> bool:
    """False for an option that changes nothing. Raises for one that is not supported."""
    if name not in _UNSUPPORTED_OPTIONS.split():
        return name not in _LOGGING_OPTIONS
    if value is not None and value is not False:
        raise _unsupported.refusal(f"the option {name}")
    return False


def _join(options: _options.Options) -> None:
    address = options.get("address", "")
    if address.startswith("ray://"):
        raise _unsupported.refusal("ray:// addresses; give the head's HOST:PORT")
    timeout_s = options.get("placement_timeout_s")
    script = sys.argv[0] if sys.argv and sys.argv[0] not in ("", "-c") else "python"
    _native.join(
        address=address,
        resources=_options.amounts(options),
        store_bytes=int(options.get("object_store_memory", 0)),
        program=program(),
        name=os.fsencode(script.rpartition(os.sep)[2]),
        namespace=options.get("namespace", ""),
        wants_output=options.get("log_to_driver", True),
        placement_timeout_ms=None if timeout_s is None else math.ceil(min(timeout_s, 1e9) * 1000),
    )


def program() -> str:
    """The covey program that was built or installed with this package."""
    if given := os.environ.get("COVEY_BINARY"):
        return given
    # The package is at most as deep as PREFIX/lib/python3/site-packages/covey.
    prefix = os.path.realpath(_errors.PACKAGE_FOLDER)
    for _ in range(4):
        prefix = os.path.dirname(prefix)
        if os.path.isfile(own := os.path.join(prefix, "bin/covey")):
            return own
    return "covey"


def _print(reader: _native.OutputReader) -> None:
    while pieces := reader.take():
        for is_for_errors, lines in pieces:
            # A notebook replaces the streams. One that is closed or missing loses its lines.
            stream = sys.stderr if is_for_errors else sys.stdout
            with contextlib.suppress(Exception):
                encoding = getattr(stream, "encoding", None) or "utf-8"
                text = lines.decode(errors="replace").encode(encoding, "backslashreplace")
                stream.write(text.decode(encoding))
                stream.flush()


def is_initialized() -> bool:
    return _session.current is not None


@public
def shutdown() -> None:
    """Ends this driver's work, but for what is detached, and a private cluster that it started."""
    with _lock:
        if _session.current is None or not _session.current.is_driver:
            return
        _session.current = None
        _native.close()
        assert _printer is not None
        _printer.join()


@atexit.register
def _shut_down_for_good() -> None:
    _session.barrier = _session.barrier or "Covey cannot be used while Python exits"
    shutdown()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
