"""From the user's options to the head's description of an experiment."""

from __future__ import annotations

import math
import operator
import os
import re
import time
from typing import Any

from covey import _api, _calls, _environment, _native, _serialization, _session
from covey.tune import _wrappers
from covey.tune._attempt import TrialCode
from covey.tune._checkpoint import Checkpoint
from covey.tune._design import Design, objective
from covey.tune._space import Message, printable
from covey.tune.callback import Callback
from covey.tune.execution.placement_groups import resource_dict_to_pg_factory
from covey.tune.progress_reporter import ProgressReporter, Reporting
from covey.tune.result import DATE_FORMAT
from covey.tune.search.sample import seed_from
from covey.tune.stopper import Rules
from covey.tune.trainable import Trainable
from covey.tune.tune_config import (
    CheckpointConfig,
    FailureConfig,
    Options,
    local_path,
    seconds_in,
)

_LARGEST_COUNT = 2**31 - 1

# The head takes 100 bytes, and adds to some names.
_LONGEST_NAME = 80


class Plan:
    """Raises for options that cannot work, before anything has started."""

    def __init__(self, trainable: Any, options: Options, saves_at_end: bool) -> None:
        """`saves_at_end` is the default of checkpoint_at_end."""
        self.trainable = trainable
        self.options = options
        self.tune, self.run = options.tune_config, options.run_config
        self._checkpoints = self.run.checkpoint_config or CheckpointConfig()
        self.failures = self.run.failure_config or FailureConfig()
        self._saves_at_end = self._check_trainable() and saves_at_end
        self.trainable_name = name_of(trainable)
        self.name = self.run.name or f"{self.trainable_name}_{time.strftime(DATE_FORMAT)}"
        storage = self.run.storage_path
        self.folder = os.path.join(local_path(storage), self.name) if storage else None

        self.design = Design(options)
        self.rules = Rules.of(self.run.stop)
        self.callbacks = _callbacks(self.run.callbacks, self.run.progress_reporter)
        resources = _wrappers.resources_of(trainable)
        self.resources_for = resources if callable(resources) else None
        self._resources = resource_dict_to_pg_factory(None if callable(resources) else resources)
        self._log_files = _log_files(self.run.log_to_file)
        self.seed = self.design.search.seed if self.tune.seed is None else self.tune.seed
        self.experiment = self._experiment()

    def program(self) -> _native.TrialProgram:
        session = _session.require()
        for parameters in _wrappers.parameters_in(self.trainable):
            parameters.store()
        at_end = self._checkpoints.checkpoint_at_end
        first = self.options.first_checkpoint
        stays = os.environ.get("RAY_CHDIR_TO_TRIAL_DIR") == "0" or not self.tune.chdir_to_trial_dir
        code = TrialCode(
            trainable=self.trainable,
            skeleton=self.design.space.skeleton,
            experiment=self.name,
            checkpoint_frequency=self._checkpoints.checkpoint_frequency or 0,
            checkpoint_at_end=self._saves_at_end if at_end is None else at_end,
            first_checkpoint=Checkpoint(local_path(first)) if first else None,
            changes_directory=not stays,
            log_files=self._log_files,
            node_ips={node["NodeID"]: node["NodeManagerAddress"] for node in _api.nodes()},
        )
        stored = _native.put(code, code, True)
        settings = session.context(look_for_edits=True).settings
        modules = _serialization.modules_named_in(code, but=_wrappers.Parameters)
        settings = _environment.with_standard(settings, modules)
        environment = session.source.environment(settings, None)
        return _native.TrialProgram(self.trainable_name, stored, environment)

    def _check_trainable(self) -> bool:
        """Whether it is a class that can save itself."""
        wanted = self._checkpoints.checkpoint_frequency or self._checkpoints.checkpoint_at_end
        options = "checkpoint_frequency and checkpoint_at_end"
        if not _wrappers.is_class(self.trainable):
            _wrappers.check_function(self.trainable)
            if wanted:
                raise ValueError(f"{options} are for classes; a function passes tune.report one")
            return False
        can_save = self.trainable.save_checkpoint is not Trainable.save_checkpoint
        if wanted and not can_save:
            raise ValueError(f"{options} need {self.trainable.__name__} to define save_checkpoint")
        return can_save

    def _experiment(self) -> Message:
        tune, search = self.tune, self.design.search
        limits = [
            _count(name, limit, 1)
            for name, limit in [
                ("max_concurrent_trials", tune.max_concurrent_trials),
                ("max_concurrent", search.parallel),
            ]
            if limit
        ]
        budget = seconds_in("time_budget_s", tune.time_budget_s) or math.inf
        budget = min(budget, self.rules.time_budget)
        retries = _count("max_failures", self.failures.max_failures, -1)
        is_lax = os.environ.get("TUNE_DISABLE_STRICT_METRIC_CHECKING") == "1"
        return {
            "name": valid_name(self.name),
            "function": {
                "name": self.trainable_name,
                "key_prefix": os.urandom(3).hex()[:5],
                "reuses_processes": bool(tune.reuse_actors),
                "strict": not is_lax and getattr(self.design.scheduler, "require_attrs", True),
            },
            **self.design.fields(),
            **self._resources._fields(),
            "seed": seed_from(self.seed),
            "parallel": min(limits, default=None),
            "in_batches": search.in_batches,
            "timeout": seconds_in("trial_timeout_s", tune.trial_timeout_s),
            "time_budget": budget if budget < math.inf else None,
            "stop_at": self.rules.stop_at,
            "retries": _LARGEST_COUNT if retries < 0 else retries,
            "failure_limit": 1 if self.failures.fail_fast else None,
            "fails_fast": bool(self.failures.fail_fast),
            "waits_for_nodes": self.options.queue_trials,
            "checkpoints": self._checkpoint_rules(),
            "client": self._role(),
        }

    def _checkpoint_rules(self) -> Message | None:
        keep, score = self._checkpoints.num_to_keep, self._checkpoints.checkpoint_score_attribute
        if keep is None:
            return None
        rank_by = objective(score, self._checkpoints.checkpoint_score_order) if score else None
        return {"keep": _count("num_to_keep", keep, 1), "rank_by": rank_by}

    def _role(self) -> Message:
        """The driver stays off the path of trials and reports, unless it has work to do there."""
        creators = self.tune.trial_name_creator or self.tune.trial_dirname_creator
        return {
            "listens": bool(self.callbacks or self.design.search.client or self.rules.stoppers),
            "prepares": bool(creators or self.resources_for or self.design.needs_driver),
            "rules": bool(self.rules.stoppers),
        }


def name_of(trainable: Any) -> str:
    return valid_name(_calls.name_of(getattr(trainable, "func", trainable)).strip("<>"))


def valid_name(text: str) -> str:
    name = re.sub(r"^[.-]|[/:]", "_", printable(text))
    return name.encode()[:_LONGEST_NAME].decode(errors="ignore") or "trainable"


def _count(name: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return min(operator.index(value), _LARGEST_COUNT)


def _callbacks(given: Any, reporter: Any) -> list[Callback]:
    callbacks = [given] if isinstance(given, Callback) else list(given or [])
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise TypeError(f"callbacks must be instances of tune.Callback, not {callback!r:.80}")
    if reporter is not None and type(reporter).report is not ProgressReporter.report:
        callbacks.append(Reporting(reporter))
    return callbacks


def _log_files(given: Any) -> tuple[str, ...]:
    if not given:
        return ()
    names = ("stdout", "stderr") if given is True else (given,) * 2 if type(given) is str else given
    if not isinstance(names, list | tuple) or len(names) != 2:
        raise ValueError(f"log_to_file must be True, a file's name or two names, not {given!r}")
    return tuple(os.path.expanduser(name) for name in names)
