"""The way to run an experiment."""

from __future__ import annotations

import os
from typing import Any

from covey._errors import public
from covey.tune import _driver, _plan, _restore, _wrappers
from covey.tune._driver import Resumption
from covey.tune.analysis import ExperimentAnalysis
from covey.tune.result_grid import ResultGrid
from covey.tune.tune_config import Options, RunConfig, TuneConfig, refuse_filesystem


class Tuner:
    """Runs a trainable at the points of a search.

    Args:
        trainable: A function of the config, or a subclass of Trainable.
        param_space: The config, with domains such as `tune.uniform(0, 1)` for what is to vary.
    """

    @public
    def __init__(
        self,
        trainable: Any,
        *,
        param_space: dict[str, Any] | None = None,
        tune_config: TuneConfig | None = None,
        run_config: RunConfig | None = None,
    ) -> None:
        _wrappers.is_class(trainable)
        for given, kind in (tune_config, TuneConfig), (run_config, RunConfig):
            if given is not None and not isinstance(given, kind):
                raise TypeError(f"expected a tune.{kind.__name__}, not {given!r:.80}")
        self._trainable = trainable
        self._options = Options(param_space, tune_config or TuneConfig(), run_config or RunConfig())
        self._resumption: Resumption | None = None
        self._results: ResultGrid | None = None

    @classmethod
    @public
    def restore(
        cls,
        path: str | os.PathLike[str],
        trainable: Any,
        resume_unfinished: bool = True,
        resume_errored: bool = False,
        restart_errored: bool = False,
        param_space: dict[str, Any] | None = None,
        storage_filesystem: None = None,
        *,
        tune_config: TuneConfig | None = None,
        run_config: RunConfig | None = None,
    ) -> Tuner:
        """A Tuner whose `fit` goes on with an experiment. Finished trials do not run again.

        Args:
            path: The experiment's folder, or the name of one that had no storage_path.
            resume_unfinished: False to leave the interrupted trials where they are.
            resume_errored: Run the failed trials again, from their checkpoints.
            restart_errored: Run them again from the start.
            param_space, tune_config, run_config: In place of those that were saved. They may have
                more values in a grid, or more samples.
        """
        refuse_filesystem(storage_filesystem)
        if resume_errored and restart_errored:
            raise ValueError("give resume_errored or restart_errored, not both")
        folder = _restore.require(path)
        tuner = cls(trainable)
        tuner._options = _restore.options_of(folder, param_space, tune_config, run_config)
        failed = "GO_ON" if resume_errored else "START_AGAIN" if restart_errored else "STAY_FAILED"
        tuner._resumption = Resumption(folder, failed, drop_unfinished=not resume_unfinished)
        return tuner

    @classmethod
    @public
    def can_restore(cls, path: str | os.PathLike[str], storage_filesystem: None = None) -> bool:
        """Whether there is an experiment. One on another host is found only after `covey.init`."""
        refuse_filesystem(storage_filesystem)
        return _restore.find(path) is not None

    @public
    def fit(self) -> ResultGrid:
        """Runs the experiment. A trial's error is in its result, and is not raised.

        Ctrl-C stops the experiment, which can be restored, and returns the results so far.
        """
        plan = _plan.Plan(self._trainable, self._options, saves_at_end=True)
        advice = "Tuner.restore({!r}, trainable=...).fit()".format
        self._results = ResultGrid(_driver.run(plan, self._resumption, advice)[0])
        return self._results

    @public
    def get_results(self) -> ResultGrid:
        """Those of the last `fit`, or else those that a restored experiment has so far."""
        if self._results is not None:
            return self._results
        if self._resumption is None:
            raise RuntimeError("there are no results yet; call fit(), or use Tuner.restore")
        return ResultGrid(ExperimentAnalysis(self._resumption.folder))
