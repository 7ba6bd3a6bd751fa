"""Callbacks that write results somewhere."""

from __future__ import annotations

import pprint
from typing import TYPE_CHECKING, Any

from covey import _unsupported
from covey.tune.callback import Callback
from covey.tune.experiment import Trial

__all__ = ["CSVLoggerCallback", "JsonLoggerCallback", "LoggerCallback", "pretty_print"]


class LoggerCallback(Callback):
    """A callback with fewer arguments. Override the `log_` methods."""

    def log_trial_start(self, trial: Trial) -> None:
        pass

    def log_trial_restore(self, trial: Trial) -> None:
        pass

    def log_trial_save(self, trial: Trial) -> None:
        pass

    def log_trial_result(self, iteration: int, trial: Trial, result: dict[str, Any]) -> None:
        pass

    def log_trial_end(self, trial: Trial, failed: bool = False) -> None:
        pass

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self.log_trial_start(trial)

    def on_trial_restore(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self.log_trial_restore(trial)

    def on_trial_save(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self.log_trial_save(trial)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        self.log_trial_result(iteration, trial, result)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self.log_trial_end(trial, failed=False)

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self.log_trial_end(trial, failed=True)


class JsonLoggerCallback(LoggerCallback):
    """Has nothing to do: the head writes each trial's params.json and result.json."""


class CSVLoggerCallback(LoggerCallback):
    """Has nothing to do: the head writes each trial's progress.csv."""


def pretty_print(result: dict[str, Any], exclude: Any = ()) -> str:
    left_out = {"config", *(exclude or ())}
    return pprint.pformat({key: value for key, value in result.items() if key not in left_out})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return _unsupported.attribute(__name__, name, [])
