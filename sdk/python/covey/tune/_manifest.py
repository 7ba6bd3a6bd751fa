"""The user's options, pickled into the experiment's folder so that it can be restored."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import time
from typing import Any

import cloudpickle

from covey import _native
from covey.tune.tune_config import Options

# Each holds a dict of pickles by option. One that could not be pickled is None.
_OPTIONS_FILE = "tuner.pkl"
_STATE_FILE = "tuner_state.pkl"

# The options that change as the experiment runs, and are in the second file.
_STATEFUL = ("search_alg", "stop", "callbacks")

SUGGESTED = "suggested"

# Saving the state may take this long at a time, and beyond that a tenth of the driver's time.
_FREE_SECONDS = 0.02


def has_experiment(folder: str) -> bool:
    return os.path.isfile(f"{folder}/experiment.db")


class Writer:
    """Does nothing if the folder is on another host, or cannot be written to."""

    def __init__(self, folder: str, options: Options, suggested: dict[str, Any]) -> None:
        self._folder = folder if has_experiment(folder) else None
        values = vars(options) | vars(options.tune_config) | vars(options.run_config)
        del values["tune_config"], values["run_config"]
        self._state = {name: values.pop(name) for name in _STATEFUL} | {SUGGESTED: suggested}
        self._next_save = 0.0
        self.save_state()
        self._write(_OPTIONS_FILE, values)

    def save_state(self, if_cheap: bool = False) -> None:
        start = time.monotonic()
        if not if_cheap or start >= self._next_save:
            self._write(_STATE_FILE, self._state)
            self._next_save = start + 10 * (time.monotonic() - start - _FREE_SECONDS)

    def _write(self, name: str, values: dict[str, Any]) -> None:
        if self._folder is None:
            return
        path = f"{self._folder}/{name}"
        with contextlib.suppress(OSError):
            with open(f"{path}.tmp", "wb") as file:
                pickle.dump({key: _pickled(value) for key, value in values.items()}, file)
            os.replace(f"{path}.tmp", path)


class _LastingPickler(cloudpickle.CloudPickler):  # type: ignore[misc]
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
