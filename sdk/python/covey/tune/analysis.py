"""The trials of an experiment, ranked and as tables. `tune.run` returns this."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

from covey import _native, _unsupported
from covey._errors import public
from covey.tune import _nested
from covey.tune._archive import Archive
from covey.tune._checkpoint import Checkpoint
from covey.tune.experiment import Trial
from covey.tune.result import DEFAULT_METRIC, TRAINING_ITERATION
from covey.tune.stopper import number_in

if TYPE_CHECKING:
    from pandas import DataFrame

_SCOPES = ("last", "all", "avg", "last-5-avg", "last-10-avg")


class ExperimentAnalysis:
    """Given an experiment's folder, it reads the trials that are there."""

    default_metric: str | None
    default_mode: str | None

    @public
    def __init__(
        self,
        experiment_checkpoint_path: str | os.PathLike[str],
        *,
        default_metric: str | None = None,
        default_mode: str | None = None,
    ) -> None:
        from covey.tune import _restore

        self._read(*_restore.archive_of(experiment_checkpoint_path))
        self.default_mode = default_mode or self.default_mode
        self.default_metric = default_metric or self.default_metric
        if self.default_mode and not self.default_metric:
            self.default_metric = DEFAULT_METRIC

    @classmethod
    def _of(cls, archive: Archive, status: dict[str, Any], known: Sequence[Trial]) -> Self:
        """`known` are the trials that callbacks have seen, which stay the same objects."""
        analysis = cls.__new__(cls)
        analysis._read(archive, status, known)
        return analysis

    def _read(self, archive: Archive, status: dict[str, Any], known: Sequence[Trial] = ()) -> None:
        self.experiment_path = archive.folder
        seen = {trial._record["id"]: trial for trial in known}
        self.trials: list[Trial] = []
        for record in archive.records():
            if trial := seen.get(record["id"]):
                trial._update(record)
            self.trials.append(trial or Trial(archive, record))
        objective = status.get("objective", {})
        self.default_metric = objective.get("maximize", objective.get("minimize"))
        self.default_mode = self.default_metric and ("max" if "maximize" in objective else "min")
        self._front = set(status["front"]) if status["more_objectives"] else None

    @public
    def get_best_trial(
        self,
        metric: str | None = None,
        mode: str | None = None,
        scope: str = "last",
        filter_nan_and_inf: bool = True,
    ) -> Trial | None:
        """The first of equals. None if no trial has a value for the metric.

        `scope` says which of a trial's values counts: its "last", the best of "all", or the mean
        ("avg", "last-5-avg" or "last-10-avg").
        """
        if len(self.trials) == 1:
            return self.trials[0]
        name, mode = self._goal(metric, mode)
        if scope not in _SCOPES:
            raise ValueError(f"scope must be one of {', '.join(_SCOPES)}, not {scope!r}")
        figure = mode if scope == "all" else scope

        def score(trial: Trial) -> float | None:
            if scope == "last":
                return trial._last_value(name)
            return trial.metric_analysis.get(name, {}).get(figure)

        scored = [(trial, value) for trial in self.trials if (value := score(trial)) is not None]
        if filter_nan_and_inf:
            scored = [(trial, value) for trial, value in scored if math.isfinite(value)]
        return best_of(scored, mode)  # type: ignore[no-any-return]

    @public
    def get_best_config(
        self, metric: str | None = None, mode: str | None = None, scope: str = "last"
    ) -> dict[str, Any] | None:
        trial = self.get_best_trial(metric, mode, scope)
        return trial.config if trial else None

    @public
    def get_best_checkpoint(
        self, trial: Trial, metric: str | None = None, mode: str | None = None
    ) -> Checkpoint | None:
        metric, mode = self._goal(metric or self.default_metric or TRAINING_ITERATION, mode)
        return best_checkpoint(trial._checkpoints(), metric, mode)

    @public
    def get_last_checkpoint(
        self, trial: Trial | None = None, metric: str = TRAINING_ITERATION, mode: str = "max"
    ) -> Checkpoint | None:
        trial = trial or self.get_best_trial(metric, mode)
        return trial.checkpoint if trial else None

    def get_all_configs(self, prefix: bool = False) -> dict[str, dict[str, Any]]:
        return {
            trial.trial_id: _nested.flattened({"config": trial.config}) if prefix else trial.config
            for trial in self.trials
        }

    @property
    def best_trial(self) -> Trial | None:
        return self.get_best_trial(*self._goal(None, None))

    @property
    def best_config(self) -> dict[str, Any] | None:
        return self.get_best_config(*self._goal(None, None))

    @property
    def best_result(self) -> dict[str, Any]:
        return self._best(*self._goal(None, None)).last_result

    @property
    def best_checkpoint(self) -> Checkpoint | None:
        return self.get_best_checkpoint(self._best(*self._goal(None, None)))

    @property
    def best_path(self) -> str:
        return self._best(*self._goal(None, None)).path

    @property
    def best_dataframe(self) -> DataFrame:
        return frame_of(self._best(*self._goal(None, None))._history)

    @property
    def best_result_df(self) -> DataFrame:
        return frame_of([self.best_result]).set_index("trial_id")

    @property
    def results(self) -> dict[str, dict[str, Any]]:
        """Each trial's last result, by its id."""
        return {trial.trial_id: trial.last_result for trial in self.trials}

    @property
    def results_df(self) -> DataFrame:
        rows = [{"trial_id": t.trial_id, "config": t.config} | t.last_result for t in self.trials]
        return frame_of(rows).set_index("trial_id") if rows else frame_of([])

    @property
    def trial_dataframes(self) -> dict[str, DataFrame]:
        """Each trial's results, by its id."""
        return {trial.trial_id: frame_of(trial._history) for trial in self.trials}

    @public
    def dataframe(self, metric: str | None = None, mode: str | None = None) -> DataFrame:
        """A row for each trial that has reported: its last result, or with `mode` its best."""
        if mode is not None:
            if metric is None:
                raise ValueError("with a mode, give the metric too")
            self._goal(metric, mode)

        def row(trial: Trial) -> dict[str, Any]:
            chosen = trial.last_result
            if metric and mode:
                scored = ((result, number_in(result, metric)) for result in trial._history)
                numbers = [pair for pair in scored if not math.isnan(pair[1])]
                chosen = best_of(numbers, mode) or chosen
            return chosen | {"config": trial.config, "logdir": trial.trial_id}

        return frame_of(row(trial) for trial in self.trials if trial.last_result)

    def _goal(self, metric: str | None, mode: str | None) -> tuple[str, str]:
        metric, mode = metric or self.default_metric, mode or self.default_mode
        if not metric:
            raise ValueError("no metric ranks the trials; give one here, or to the experiment")
        if mode not in ("min", "max"):
            raise ValueError(f'to rank by {metric!r}, mode must be "min" or "max", not {mode!r}')
        return metric, mode

    def _best(self, metric: str | None, mode: str | None, *how: Any) -> Trial:
        if trial := self.get_best_trial(metric, mode, *how):
            return trial
        metric = self._goal(metric, mode)[0]
        known = sorted({name for trial in self.trials for name in trial._record["metrics"]})
        hint = "" if metric in known else _native.did_you_mean(metric, known)
        raise RuntimeError(f'no trial has a finite value for the metric "{metric}"{hint}')


def best_of(scored: Iterable[tuple[Any, float]], mode: str) -> Any:
    """The first of equals, with NaN last. None if there is none."""
    sign = 1 if mode == "min" else -1
    best = min(scored, key=lambda pair: (math.isnan(pair[1]), sign * pair[1]), default=None)
    return best and best[0]


def best_checkpoint(
    checkpoints: Iterable[tuple[Checkpoint, dict[str, Any]]], metric: str, mode: str
) -> Checkpoint | None:
    scored = ((checkpoint, number_in(result, metric)) for checkpoint, result in checkpoints)
    return best_of((pair for pair in scored if not math.isnan(pair[1])), mode)  # type: ignore[no-any-return]


def frame_of(results: Iterable[dict[str, Any]]) -> DataFrame:
    import pandas

    return pandas.DataFrame([_nested.flattened(result) for result in results])


_unsupported.share_module(__name__, f"{__name__}.experiment_analysis")
