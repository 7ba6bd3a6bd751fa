"""The options of an experiment."""

from __future__ import annotations

import dataclasses
import enum
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from covey import _unsupported

if TYPE_CHECKING:
    import datetime

    from covey.tune.callback import Callback
    from covey.tune.experiment import Trial
    from covey.tune.progress_reporter import ProgressReporter
    from covey.tune.schedulers import TrialScheduler
    from covey.tune.search import Searcher
    from covey.tune.stopper import Stopper


@dataclasses.dataclass
class TuneConfig:
    """What to search for, and how.

    Attributes:
        mode: "min" or "max". A list, if `metric` is one.
        metric: What ranks trials. With a list, the search is for the Pareto front.
        search_alg: A Searcher, or "random", "sobol", "tpe", "cmaes", "gp" or "auto".
        num_samples: How many trials to run for each point of the grid, or -1 for no limit.
        time_budget_s: After this long, running trials are stopped and the experiment ends.
        reuse_actors: A process may run one trial after another.
        seed: Seeds the searcher, the scheduler, and the global generators while the driver draws.
        trial_timeout_s: An attempt that runs for longer is ended, and has failed.
    """

    mode: str | list[str] | None = None
    metric: str | list[str] | None = None
    search_alg: Searcher | str | None = None
    scheduler: TrialScheduler | str | None = None
    num_samples: int = 1
    max_concurrent_trials: int | None = None
    time_budget_s: float | datetime.timedelta | None = None
    reuse_actors: bool = False
    trial_name_creator: Callable[[Trial], str] | None = None
    trial_dirname_creator: Callable[[Trial], str] | None = None
    chdir_to_trial_dir: bool = True
    seed: int | None = None
    trial_timeout_s: float | datetime.timedelta | None = None


@dataclasses.dataclass
class FailureConfig:
    """What follows when a trial fails.

    Attributes:
        max_failures: How often each trial runs again, from its checkpoint. -1 for no limit.
        fail_fast: True to stop the experiment at the first failure, and "raise" to raise it too.
    """

    max_failures: int = 0
    fail_fast: bool | str = False

    def __post_init__(self) -> None:
        if str(self.fail_fast).lower() not in ("true", "false", "raise"):
            raise ValueError(f'fail_fast must be True, False or "raise", not {self.fail_fast!r}')
        if self.fail_fast and self.max_failures:
            raise ValueError("with fail_fast, max_failures must be 0")


@dataclasses.dataclass
class CheckpointConfig:
    """Which checkpoints are made and kept.

    Attributes:
        num_to_keep: How many each trial keeps: its latest, or its best by the score. The very
            latest is kept too.
        checkpoint_frequency: For a class: save after each so many steps.
        checkpoint_at_end: For a class: save when the trial ends. Under Tuner it does by default.
    """

    num_to_keep: int | None = None
    checkpoint_score_attribute: str | None = None
    checkpoint_score_order: str = "max"
    checkpoint_frequency: int = 0
    checkpoint_at_end: bool | None = None

    def __post_init__(self) -> None:
        if self.num_to_keep is not None and self.num_to_keep < 1:
            raise ValueError(f"num_to_keep must be 1 or more, or None, not {self.num_to_keep}")
        if (order := self.checkpoint_score_order) not in ("max", "min"):
            raise ValueError(f'checkpoint_score_order must be "max" or "min", not {order!r}')


@dataclasses.dataclass
class SyncConfig:
    """Has nothing to change: a trial's files always reach its folder, when the trial ends."""

    sync_period: int = 300
    sync_timeout: int = 1800
    sync_artifacts: bool = False
    sync_artifacts_on_checkpoint: bool = True


@dataclasses.dataclass
class RunConfig:
    """Where an experiment is kept, and what happens while it runs.

    Attributes:
        name: By default, the trainable's name and the date.
        storage_path: A folder on the head's host. By default, the head's state directory.
        verbose: 0 to print only errors, and why nothing can start.
        stop: Ends a trial: metrics with the value that any must reach, a function of the trial's
            id and its result, or a Stopper.
        log_to_file: Also write a trial's output to "stdout" and "stderr" in its folder, or to the
            one or two files named here.
    """

    name: str | None = None
    storage_path: str | os.PathLike[str] | None = None
    storage_filesystem: None = None
    failure_config: FailureConfig | None = None
    checkpoint_config: CheckpointConfig | None = None
    sync_config: SyncConfig | None = None
    verbose: int | None = None
    stop: Mapping[str, Any] | Stopper | Callable[[str, dict[str, Any]], bool] | None = None
    callbacks: Sequence[Callback] | None = None
    progress_reporter: ProgressReporter | None = None
    log_to_file: bool | str | Sequence[str] = False
    local_dir: str | None = None

    def __post_init__(self) -> None:
        refuse_filesystem(self.storage_filesystem)
        self.storage_path = self.storage_path or self.local_dir
        self.failure_config = self.failure_config or FailureConfig()
        self.checkpoint_config = self.checkpoint_config or CheckpointConfig()


@dataclasses.dataclass
class ResumeConfig:
    """What `tune.run(resume_config=)` does with the trials of each kind."""

    class ResumeType(enum.Enum):
        RESUME = "resume"
        RESTART = "restart"
        SKIP = "skip"

    finished: ResumeType = ResumeType.SKIP
    unfinished: ResumeType = ResumeType.RESUME
    errored: ResumeType = ResumeType.SKIP


@dataclasses.dataclass
class Options:
    """All that describes an experiment, but for its trainable."""

    param_space: Any
    tune_config: TuneConfig
    run_config: RunConfig

    # Those that only `tune.run` has.
    queue_trials: bool = False
    first_checkpoint: str | None = None


def refuse_filesystem(filesystem: object) -> None:
    if filesystem is not None and type(filesystem).__name__ != "LocalFileSystem":
        raise _unsupported.refusal("other file systems; Covey moves files between nodes by itself")


def local_path(path: str | os.PathLike[str]) -> str:
    """As an absolute path."""
    text = os.fsdecode(path).removeprefix("file://")
    if "://" in text:
        raise _unsupported.refusal(f"cloud storage ({text}); give a folder on the head's host")
    return os.path.abspath(os.path.expanduser(text))


def seconds_in(name: str, duration: Any) -> float | None:
    if duration is None:
        return None
    seconds = duration.total_seconds() if hasattr(duration, "total_seconds") else duration
    if isinstance(seconds, str) or not seconds > 0:
        raise ValueError(f"{name} must be a number of seconds above 0, not {duration!r}")
    return None if seconds == float("inf") else float(seconds)
