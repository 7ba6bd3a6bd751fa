"""The user's options, pickled into the experiment's folder so that it can be restored."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import time
from collections.abc import Callable
from typing import Any

from covey import _native, _serialization
from covey.tune.tune_config import Options

# Each holds a dict of pickles by name, with None for what could not be pickled. The second has what
# changes as the experiment runs.
_OPTIONS_FILE = "tuner.pkl"
_STATE_FILE = "tuner_state.pkl"

_SECONDS_BETWEEN_SAVES = 1.0

# Saving the state may take this long at a time, and beyond that a tenth of the driver's time.
_FREE_SECONDS = 0.02


def has_experiment(folder: str) -> bool:
    return os.path.isfile(f"{folder}/experiment.db")


class Writer:
    """Does nothing if the folder is on another host, or cannot be written to."""

    def __init__(self, folder: str) -> None:
        self._folder = folder if has_experiment(folder) else None
        self._rested_at = time.monotonic()

    def save_options(self, options: Options) -> None:
        values = vars(options) | vars(options.tune_config) | vars(options.run_config)
        del values["tune_config"], values["run_config"]
        self._write(_OPTIONS_FILE, values)

    def save_state(self, state: Callable[[], dict[str, Any]]) -> None:
        start = time.monotonic()
        self._write(_STATE_FILE, state())
        self._rested_at = start + 10 * max(time.monotonic() - start - _FREE_SECONDS, 0)

    def save_state_now_and_then(self, state: Callable[[], dict[str, Any]], is_urgent: bool) -> None:
        if time.monotonic() >= self._rested_at + (0 if is_urgent else _SECONDS_BETWEEN_SAVES):
            self.save_state(state)

    def _write(self, name: str, values: dict[str, Any]) -> None:
        if self._folder is None:
            return
        path = f"{self._folder}/{name}"
        with contextlib.suppress(OSError):
            with open(f"{path}.tmp", "wb", opener=_open_privately) as file:
                pickle.dump({key: _pickled(value) for key, value in values.items()}, file)
            os.replace(f"{path}.tmp", path)


def _open_privately(path: str, flags: int) -> int:
    """The user may have made the folder, and left it open to others."""
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


class _LastingPickler(_serialization.Pickler):
    def reducer_override(self, obj: object) -> object:
        if isinstance(obj, _native.ObjectRef):
            raise pickle.PicklingError("a reference means nothing to another session")
        return super().reducer_override(obj)


def _pickled(value: object) -> bytes | None:
    buffer = io.BytesIO()
    try:
        _LastingPickler(buffer).dump(value)
    except Exception:
        return None
    return buffer.getvalue()


class Reader:
    """Unpickles only what it is asked for."""

    def __init__(self, folder: str) -> None:
        self._pickles: dict[str, bytes | None] = {}
        for name in _OPTIONS_FILE, _STATE_FILE:
            with contextlib.suppress(OSError, EOFError), open(f"{folder}/{name}", "rb") as file:
                self._pickles |= pickle.load(file)

    def load(self, name: str) -> Any:
        """Raises LookupError, with the reason, if the option is not to be had."""
        if name not in self._pickles:
            raise LookupError("its options were not saved, since its driver could not write there")
        pickled = self._pickles[name]
        if pickled is None:
            raise LookupError(f"its {name} could not be pickled, or held an ObjectRef")
        try:
            return pickle.loads(pickled)
        except Exception as error:
            raise LookupError(f"its {name} cannot be unpickled here ({error!r:.200})") from None

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self.load(name)
        except LookupError:
            return default
