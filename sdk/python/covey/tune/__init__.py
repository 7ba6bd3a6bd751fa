"""Hyperparameter search, with the names and defaults of Ray Tune.

Searching, scheduling, retries and time limits are the head's. This package describes an experiment
to it, runs the user's code, and presents the results.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from covey import _unsupported
from covey.tune import schedulers, search
from covey.tune._checkpoint import Checkpoint
from covey.tune._wrappers import with_parameters, with_resources
from covey.tune.analysis import ExperimentAnalysis
from covey.tune.callback import Callback
from covey.tune.context import TuneContext, get_checkpoint, get_context, report
from covey.tune.error import TuneError
from covey.tune.execution.placement_groups import PlacementGroupFactory, Resources
from covey.tune.progress_reporter import CLIReporter, JupyterNotebookReporter, ProgressReporter
from covey.tune.result_grid import Result, ResultGrid
from covey.tune.schedulers import create_scheduler
from covey.tune.search import create_searcher
from covey.tune.search.sample import (
    choice,
    grid_search,
    lograndint,
    loguniform,
    qlograndint,
    qloguniform,
    qrandint,
    qrandn,
    quniform,
    randint,
    randn,
    sample_from,
    uniform,
)
from covey.tune.stopper import Stopper
from covey.tune.trainable import Trainable
from covey.tune.tune import run
from covey.tune.tune_config import (
    CheckpointConfig,
    FailureConfig,
    ResumeConfig,
    RunConfig,
    SyncConfig,
    TuneConfig,
)
from covey.tune.tuner import Tuner

__all__ = [
    "CLIReporter",
    "Callback",
    "Checkpoint",
    "CheckpointConfig",
    "ExperimentAnalysis",
    "FailureConfig",
    "JupyterNotebookReporter",
    "PlacementGroupFactory",
    "ProgressReporter",
    "Resources",
    "Result",
    "ResultGrid",
    "ResumeConfig",
    "RunConfig",
    "Stopper",
    "SyncConfig",
    "Trainable",
    "TuneConfig",
    "TuneContext",
    "TuneError",
    "Tuner",
    "choice",
    "create_scheduler",
    "create_searcher",
    "get_checkpoint",
    "get_context",
    "grid_search",
    "lograndint",
    "loguniform",
    "qlograndint",
    "qloguniform",
    "qrandint",
    "qrandn",
    "quniform",
    "randint",
    "randn",
    "report",
    "run",
    "sample_from",
    "schedulers",
    "search",
    "uniform",
    "with_parameters",
    "with_resources",
]

_unsupported.share_module("covey.tune.execution.placement_groups", "covey.tune.resources")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return _unsupported.attribute(__name__, name, ["logger", "result"])
