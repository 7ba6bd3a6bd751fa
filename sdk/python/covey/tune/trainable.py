"""A trial as a class, which Covey steps, saves and restores."""

from __future__ import annotations

import json
import os
import pickle
import time
from typing import Any, NamedTuple

from covey import _serialization, util
from covey.tune import _nested, context
from covey.tune._checkpoint import Checkpoint
from covey.tune.result import DATE_FORMAT

# In a checkpoint: the dict that `save_checkpoint` returned, and the counters.
_DICT_FILE = "_dict_checkpoint.pkl"
_PROGRESS_FILE = ".trainable.json"


class Saved(NamedTuple):
    checkpoint: Checkpoint
    metrics: dict[str, Any]


class Trainable:
    """Override `setup` and `step`, and for checkpoints `save_checkpoint` and `load_checkpoint`.

    A trial calls `step` until a result has `done=True`, or a stop rule or the scheduler ends it.
    An instance also works by itself, through `train`, `save`, `restore` and `stop`.
    """

    _iteration: int
    _time_total: float
    _logdir: str | None = None

    # Such as "timesteps_total", the sum of each step's "timesteps_this_iter".
    _totals: dict[str, float]

    # The last result, and the part of it that a trial's report gets anyway.
    _last_result: dict[str, Any]
    _added: dict[str, Any]

    def __init__(self, config: dict[str, Any] | None = None, logger_creator: None = None) -> None:
        self.config = config or {}
        self._start_over()
        self.setup(_nested.copied(self.config))

    # To override.

    def setup(self, config: dict[str, Any]) -> None:
        """Once in each attempt, before any checkpoint is loaded."""

    def step(self) -> dict[str, Any]:
        """Trains for a while, and returns the metrics."""
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def save_checkpoint(self, checkpoint_dir: str) -> dict[str, Any] | str | None:
        """Writes files in the folder, or returns a dict."""
        raise NotImplementedError(f"{type(self).__name__} must define save_checkpoint()")

    def load_checkpoint(self, checkpoint: Any) -> None:
        """Gets the dict that `save_checkpoint` returned, or else the folder."""
        raise NotImplementedError(f"{type(self).__name__} must define load_checkpoint()")

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """With `reuse_actors`: True if this instance is now ready to run another trial."""
        return False

    def log_result(self, result: dict[str, Any]) -> None:
        """After each step. What it adds to `result` is reported too."""

    def cleanup(self) -> None:
        """When the instance is no longer needed."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        """What a trial with this config holds. It runs in the driver. None for 1 CPU."""
        return None

    # To use.

    @property
    def iteration(self) -> int:
        """How many steps have finished, with those before its checkpoint."""
        return self._iteration

    @property
    def training_iteration(self) -> int:
        return self._iteration

    @property
    def trial_id(self) -> str:
        return context.get_context().get_trial_id() or "default"

    @property
    def trial_name(self) -> str:
        return context.get_context().get_trial_name() or "default"

    @property
    def trial_resources(self) -> Any:
        return context.get_context().get_trial_resources()

    @property
    def logdir(self) -> str:
        """The trial's directory, or outside a trial a temporary one."""
        if self._logdir is None:
            self._logdir = context.get_context().get_trial_dir() or _temporary_folder()
        return self._logdir

    def get_config(self) -> dict[str, Any]:
        return self.config

    def train(self) -> dict[str, Any]:
        """Runs one step, and returns its result with the usual keys added."""
        start = time.monotonic()
        stepped = self.step()
        if not isinstance(stepped, dict):
            raise TypeError(f"step() must return a dict, not {stepped!r:.80}")
        result = self._counted(stepped, time.monotonic() - start)
        self.log_result(result)
        self._last_result = result
        return result

    def save(self, checkpoint_dir: str | os.PathLike[str] | None = None) -> Saved:
        folder = _temporary_folder() if checkpoint_dir is None else os.fsdecode(checkpoint_dir)
        os.makedirs(folder, exist_ok=True)
        state = self.save_checkpoint(folder)
        if isinstance(state, dict):
            with open(f"{folder}/{_DICT_FILE}", "wb") as file:
                _serialization.Pickler(file).dump(state)
        elif state is not None and os.path.abspath(state) != os.path.abspath(folder):
            raise ValueError(
                "save_checkpoint() must return a dict, None or the folder that it was given, not"
                f" {state!r:.200}"
            )
        with open(f"{folder}/{_PROGRESS_FILE}", "w") as progress:
            json.dump([self._iteration, self._time_total, self._totals], progress, default=float)
        return Saved(Checkpoint(folder), dict(self._last_result))

    def restore(self, checkpoint_path: Saved | Checkpoint | str | os.PathLike[str]) -> None:
        """Loads a checkpoint, and goes on counting from where that was saved."""
        given = getattr(checkpoint_path, "checkpoint", checkpoint_path)
        checkpoint = given if isinstance(given, Checkpoint) else Checkpoint(given)  # type: ignore[arg-type]
        with checkpoint.as_directory() as folder:
            self._start_over()
            if os.path.exists(f"{folder}/{_PROGRESS_FILE}"):
                with open(f"{folder}/{_PROGRESS_FILE}") as progress:
                    self._iteration, self._time_total, self._totals = json.load(progress)
            if os.path.exists(f"{folder}/{_DICT_FILE}"):
                with open(f"{folder}/{_DICT_FILE}", "rb") as file:
                    self.load_checkpoint(pickle.load(file))
            else:
                self.load_checkpoint(folder)

    def reset(self, new_config: dict[str, Any]) -> bool:
        """Whether `reset_config` has made it ready to start again with this config."""
        self.config = new_config
        self._logdir = None
        if not self.reset_config(new_config):
            return False
        self._start_over()
        return True

    def stop(self) -> None:
        self.cleanup()

    def _start_over(self) -> None:
        self._iteration = self._iterations_since_restore = 0
        self._time_total = self._time_since_restore = 0.0
        self._totals, self._last_result, self._added = {}, {}, {}

    def _counted(self, stepped: dict[str, Any], seconds: float) -> dict[str, Any]:
        own_seconds = stepped.get("time_this_iter_s")
        seconds = seconds if own_seconds is None else own_seconds
        self._iteration += 1
        self._iterations_since_restore += 1
        self._time_total += seconds
        self._time_since_restore += seconds
        for kind in "timesteps", "episodes":
            if (count := stepped.get(f"{kind}_this_iter")) is not None:
                self._totals[f"{kind}_total"] = self._totals.get(f"{kind}_total", 0) + count
        times = {
            "time_this_iter_s": seconds,
            "time_total_s": self._time_total,
            "time_since_restore": self._time_since_restore,
        }
        attempt = context.running
        self._added = (times if own_seconds is None else {}) | {
            "done": False,
            "training_iteration": self._iteration,
            "iterations_since_restore": self._iterations_since_restore,
            "trial_id": self.trial_id,
            "date": time.strftime(DATE_FORMAT),
            "timestamp": int(time.time()),
            "pid": os.getpid(),
            "hostname": os.uname().nodename,
            "node_ip": attempt.node_ip if attempt else util.get_node_ip_address(),
            "config": self.config,
        }
        return {**stepped, **times, **self._added, **self._totals, **stepped}


def _temporary_folder() -> str:
    import tempfile

    return tempfile.mkdtemp(prefix="trainable_")
