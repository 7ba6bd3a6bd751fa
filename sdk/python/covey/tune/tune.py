"""The older way to run an experiment."""

from __future__ import annotations

import dataclasses
import os
from typing import Any

from covey import _calls, _native, _session, _unsupported
from covey._errors import public
from covey.tune import _driver, _plan, _restore, _wrappers
from covey.tune._driver import Resumption
from covey.tune.analysis import ExperimentAnalysis
from covey.tune.error import TuneError
from covey.tune.experiment import Trial
from covey.tune.tune_config import (
    CheckpointConfig,
    FailureConfig,
    Options,
    ResumeConfig,
    RunConfig,
    TuneConfig,
    local_path,
)

_MOST_TRIALS_NAMED = 20

# By what follows the "+" in `resume`: what becomes of failed trials, and whether to drop others.
_RESUME_MODES = {
    "": ("STAY_FAILED", False),
    "ERRORED": ("GO_ON", False),
    "RESTART_ERRORED": ("START_AGAIN", False),
    "ERRORED_ONLY": ("GO_ON", True),
    "RESTART_ERRORED_ONLY": ("START_AGAIN", True),
}


@public
def run(
    run_or_experiment: Any,
    *,
    config: dict[str, Any] | None = None,
    resources_per_trial: Any = None,
    max_failures: int = 0,
    fail_fast: bool | str = False,
    raise_on_failed_trial: bool = True,
    checkpoint_freq: int = 0,
    checkpoint_at_end: bool = False,
    keep_checkpoints_num: int | None = None,
    checkpoint_score_attr: str | None = None,
    restore: str | None = None,
    resume: bool | str | None = None,
    resume_config: ResumeConfig | None = None,
    queue_trials: bool = False,
    **options: Any,
) -> ExperimentAnalysis:
    """Runs an experiment. At its end it raises TuneError if a trial has not completed.

    Args:
        config: As Tuner's param_space.
        resources_per_trial: As for `with_resources`.
        checkpoint_score_attr: A metric, or "min-" and a metric.
        restore: A checkpoint's folder, which every node can read, for trials to start from.
        resume: True to go on with the experiment of this `name`, or "AUTO" to do so if there is
            one. "AUTO+ERRORED" runs its failed trials again, and "AUTO+RESTART_ERRORED" does so
            from their start. With "_ONLY" after those, interrupted trials stay where they are.
        queue_trials: Wait without limit for a node that is large enough.
        options: The fields of TuneConfig and of RunConfig, such as `metric` and `stop`.
    """
    tune_config, run_config = _configs(options)
    if max_failures or fail_fast:
        run_config.failure_config = FailureConfig(max_failures, fail_fast)
    score = checkpoint_score_attr
    older = {
        "checkpoint_frequency": checkpoint_freq,
        "checkpoint_at_end": checkpoint_at_end,
        "num_to_keep": keep_checkpoints_num,
        "checkpoint_score_attribute": score and score.removeprefix("min-"),
        "checkpoint_score_order": score and ("min" if score.startswith("min-") else "max"),
    }
    run_config.checkpoint_config = dataclasses.replace(
        run_config.checkpoint_config or CheckpointConfig(),
        **{name: value for name, value in older.items() if value},
    )
    trainable = run_or_experiment
    if resources_per_trial is not None:
        trainable = _wrappers.with_resources(trainable, resources_per_trial)

    resumption = _resumption(run_config, resume, resume_config)
    given = Options(config, tune_config, run_config, bool(queue_trials), restore)
    plan = _plan.Plan(trainable, given, saves_at_end=False)
    advice = f"tune.run(..., name={plan.name!r}, resume=True)"
    analysis, was_stopped = _driver.run(plan, resumption, lambda folder: advice)
    unfinished = [trial for trial in analysis.trials if trial.status != Trial.TERMINATED]
    if unfinished and raise_on_failed_trial and not was_stopped:
        raise TuneError("Trials did not complete", unfinished[:_MOST_TRIALS_NAMED])
    return analysis


def _configs(options: dict[str, Any]) -> tuple[TuneConfig, RunConfig]:
    if options.pop("export_formats", None):
        raise _unsupported.refusal("the option export_formats")
    of_tune, of_run = ([f.name for f in dataclasses.fields(c)] for c in (TuneConfig, RunConfig))
    for name in options.keys() - {*of_tune, *of_run}:
        own = [parameter[0] for parameter in _calls.parameters_of(vars(run)["__wrapped__"])]
        hint = _native.did_you_mean(name, of_tune + of_run + own)
        raise TypeError(f'"{name}" is not an option of tune.run{hint}')
    return (
        TuneConfig(**{name: value for name, value in options.items() if name in of_tune}),
        RunConfig(**{name: value for name, value in options.items() if name in of_run}),
    )


def _resumption(run_config: RunConfig, resume: Any, how: ResumeConfig | None) -> Resumption | None:
    if not resume and how is None:
        return None
    when, _, which = ("AUTO" if how else "REQUIRED" if resume is True else resume).partition("+")
    if when not in ("AUTO", "REQUIRED") or which not in _RESUME_MODES:
        modes = ", ".join(f'"AUTO+{mode}"' for mode in _RESUME_MODES if mode)
        raise ValueError(f'resume must be True, "AUTO" or one of {modes}, not {resume!r}')
    name, storage = run_config.name, run_config.storage_path
    if not name:
        raise ValueError("to resume an experiment, give its name")
    _session.require()
    path = os.path.join(local_path(storage or "~/ray_results"), name)
    folder = _restore.find(path) if when == "AUTO" else _restore.require(path)
    return Resumption(folder, *_mode_of(how) if how else _RESUME_MODES[which]) if folder else None


def _mode_of(how: ResumeConfig) -> tuple[str, bool]:
    kinds = ResumeConfig.ResumeType
    if how.finished != kinds.SKIP or how.unfinished == kinds.RESTART:
        raise _unsupported.refusal("running finished trials again, or restarting unfinished ones")
    failed = {kinds.SKIP: "STAY_FAILED", kinds.RESUME: "GO_ON", kinds.RESTART: "START_AGAIN"}
    return failed[how.errored], how.unfinished == kinds.SKIP
