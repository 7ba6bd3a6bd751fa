"""What `Tuner.fit` returns. Nothing in it is decoded or fetched until it is asked for."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, overload

from covey._errors import public
from covey.tune import analysis
from covey.tune._checkpoint import Checkpoint
from covey.tune.analysis import ExperimentAnalysis
from covey.tune.experiment import Trial
from covey.tune.result import AUTO_RESULT_KEYS

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_SHOWN = 20


class Result:
    """The outcome of one trial."""

    filesystem = None

    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    @staticmethod
    @public
    def from_path(path: str | os.PathLike[str]) -> Result:
        """The result of the trial that has this folder."""
        experiment, name = os.path.split(os.path.abspath(os.path.expanduser(path)))
        for trial in ExperimentAnalysis(experiment).trials:
            if os.path.basename(trial.path) == name:
                return Result(trial)
        raise ValueError(f"the experiment in {experiment} has no trial with the folder {name!r}")

    @property
    def metrics(self) -> dict[str, Any]:
        """Its last result."""
        return self._trial.last_result

    @property
    def config(self) -> dict[str, Any]:
        return self._trial.config

    @property
    def error(self) -> Exception | None:
        return self._trial.error

    @property
    def path(self) -> str:
        """Its folder, on the head's host."""
        return self._trial.path

    @property
    def checkpoint(self) -> Checkpoint | None:
        """The latest."""
        return self._trial.checkpoint

    @property
    def best_checkpoints(self) -> list[tuple[Checkpoint, dict[str, Any]]]:
        """Those that are kept, oldest first, each with the result that it was saved with."""
        return self._trial._checkpoints()

    @functools.cached_property
    def metrics_dataframe(self) -> DataFrame:
        """A row for each of its results."""
        return analysis.frame_of(self._trial._history)

    @public
    def get_best_checkpoint(self, metric: str, mode: str) -> Checkpoint:
        if mode not in ("min", "max"):
            raise ValueError(f'mode must be "min" or "max", not {mode!r}')
        if self.checkpoint is None:
            raise RuntimeError(f"trial {self._trial} has no checkpoint")
        if best := analysis.best_checkpoint(self.best_checkpoints, metric, mode):
            return best
        raise RuntimeError(f"no checkpoint of trial {self._trial} has a number for {metric!r}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and other.path == self.path

    def __hash__(self) -> int:
        return hash(self.path)

    def __repr__(self) -> str:
        shown = {"error": type(self.error).__name__} if self.error else {}
        own = {key: value for key, value in self.metrics.items() if key not in AUTO_RESULT_KEYS}
        fields = {**shown, "metrics": own, "path": self.path, "checkpoint": self.checkpoint}
        lines = ",\n".join(f"  {name}={value!r}" for name, value in fields.items())
        return f"Result(\n{lines}\n)"


class ResultGrid:
    """The results of all trials, in the order in which they were made."""

    filesystem = None

    def __init__(self, experiment_analysis: ExperimentAnalysis) -> None:
        self._experiment_analysis = experiment_analysis
        self._results = [Result(trial) for trial in experiment_analysis.trials]

    @property
    def experiment_path(self) -> str:
        """What `Tuner.restore` and `covey results` take."""
        return self._experiment_analysis.experiment_path

    @public
    def get_best_result(
        self,
        metric: str | None = None,
        mode: str | None = None,
        scope: str = "last",
        filter_nan_and_inf: bool = True,
    ) -> Result:
        """See ExperimentAnalysis.get_best_trial. Raises RuntimeError if there is none."""
        best = self._experiment_analysis._best(metric, mode, scope, filter_nan_and_inf)
        return next(result for result in self._results if result._trial is best)

    @public
    def get_pareto_front(self) -> list[Result]:
        """With several metrics: the results that no other beats in all of them."""
        front = self._experiment_analysis._front
        if front is None:
            raise ValueError("a Pareto front needs lists for TuneConfig's metric and mode")
        return [result for result in self._results if result._trial._record["id"] in front]

    @public
    def get_dataframe(
        self, filter_metric: str | None = None, filter_mode: str | None = None
    ) -> DataFrame:
        """A row for each trial that has reported: its last result, or by the filter its best."""
        return self._experiment_analysis.dataframe(filter_metric, filter_mode)

    @property
    def errors(self) -> list[Exception]:
        return [result.error for result in self._results if result.error is not None]

    @property
    def num_errors(self) -> int:
        return sum(result._trial.status == Trial.ERROR for result in self._results)

    @property
    def num_terminated(self) -> int:
        return sum(result._trial.status == Trial.TERMINATED for result in self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __iter__(self) -> Iterator[Result]:
        return iter(self._results)

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> list[Result]: ...
    def __getitem__(self, index: int | slice) -> Result | list[Result]:
        return self._results[index]

    def __repr__(self) -> str:
        parts = [repr(result) for result in self._results[:_MOST_SHOWN]]
        if len(self) > _MOST_SHOWN:
            parts.append(f"and {len(self) - _MOST_SHOWN:,} more")
        lines = ",\n".join(parts).replace("\n", "\n  ")
        return f"ResultGrid<[\n  {lines}\n]>"
