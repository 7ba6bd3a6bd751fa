"""A trial, as callbacks and results see it."""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any

from covey import _errors, _native, _unsupported, exceptions
from covey.tune import _archive, _nested, _skeleton
from covey.tune._archive import Archive, Record
from covey.tune._checkpoint import Checkpoint
from covey.tune.error import TuneError
from covey.tune.result import CHECKPOINT_DIR_NAME
from covey.tune.stopper import number_in

_STATUSES = {"SUCCEEDED": "TERMINATED", "STOPPED": "TERMINATED", "FAILED": "ERROR"}


class Trial:
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    PAUSED = "PAUSED"
    TERMINATED = "TERMINATED"
    ERROR = "ERROR"

    def __init__(self, archive: Archive, record: Record) -> None:
        self._archive = archive
        self._record = record

    @property
    def trial_id(self) -> str:
        return str(self._record["key"])

    @property
    def trainable_name(self) -> str:
        return self._archive.trainable_name

    @property
    def status(self) -> str:
        state: str = self._record["state"]
        return _STATUSES.get(state, state)

    def is_finished(self) -> bool:
        return self._record["state"] in _STATUSES

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        if self._archive.skeleton is None:
            report = self._record.get("last_report")
            constants = _archive.constants_of(report) if report else {}
            return dict(constants.get("config", self.evaluated_params))
        overrides = _skeleton.overrides_in(self._record["payload"])
        return _skeleton.config_of(self._archive.skeleton, self.evaluated_params, overrides)

    @property
    def evaluated_params(self) -> dict[str, Any]:
        """The values that were searched for, flat. One that is no number or text has a label."""
        return dict(self._record.get("parameters", {}))

    @property
    def experiment_tag(self) -> str:
        """Such as "3_depth=4,lr=0.01"."""
        values = (
            f"{name.replace('/', '_')}={format(value, '.4g' if isinstance(value, float) else '')}"
            for name, value in sorted(self.evaluated_params.items())
        )
        return f"{self._record['id'] - 1}_{','.join(values)}".removesuffix("_").replace("/", "_")

    @property
    def path(self) -> str:
        """Its folder, on the head's host."""
        return str(self._record["folder"])

    local_path = logdir = path

    @functools.cached_property
    def last_result(self) -> dict[str, Any]:
        """Empty if it has not reported."""
        report = self._record.get("last_report")
        if report is None:
            return {}
        result = self._result_of(report, _archive.constants_of(report))
        result["done"] = result["done"] or self.status == Trial.TERMINATED
        return result

    @property
    def checkpoint(self) -> Checkpoint | None:
        """The latest."""
        report = self._record.get("checkpoint")
        return report and self._archive.checkpoint(self._record, report.checkpoint)

    @functools.cached_property
    def error(self) -> Exception | None:
        """What it raised is an instance of both RayTaskError and its own class, as a task's is."""
        if self.status != Trial.ERROR:
            return None
        failure = self._record["error"]
        if failure["kind"] == "RAISED":
            details = None
            with contextlib.suppress(Exception):
                details = _native.decode(failure["exception"])
            return _errors.error_for("RAISED", failure["last_output"], details)  # type: ignore[return-value]
        has_died = failure["kind"] in ("CRASHED", "NODES_LOST")
        text = f"trial {self} {failure['message']}\n{failure['last_output']}".rstrip()
        if failure["kind"] == "OUT_OF_MEMORY":
            return exceptions.OutOfMemoryError(text)
        return exceptions.ActorDiedError(text) if has_died else TuneError(text)

    def get_error(self) -> Exception | None:
        return self.error

    @property
    def error_file(self) -> str | None:
        return f"{self.path}/error.txt" if self.status == Trial.ERROR else None

    @functools.cached_property
    def metric_analysis(self) -> dict[str, dict[str, float]]:
        """For each metric that is a number: its "min", "max", "avg", "last" and so on."""
        series: dict[str, list[float]] = {}
        for result in self._history:
            for name, value in _nested.flattened(result).items():
                if hasattr(value, "__float__"):
                    series.setdefault(name, []).append(number_in({name: value}, name))
        return {name: _analysis(values) for name, values in series.items()}

    def __repr__(self) -> str:
        return self._record["name"] or f"{self.trainable_name}_{self.trial_id}"

    def _update(self, record: Record) -> None:
        self._record = record
        self._forget("config", "last_result", "error")

    def _forget(self, *derived: str) -> None:
        """Its history, and these, are worked out again when they are next asked for."""
        for name in "_history", "metric_analysis", *derived:
            vars(self).pop(name, None)

    def _result_of(self, report: _native.Report, constants: dict[str, Any]) -> dict[str, Any]:
        own = {"config": self.config, "experiment_tag": self.experiment_tag}
        return _archive.result_of(report, constants) | own

    def _last_value(self, metric: str) -> float | None:
        """From the last report that had it. It decodes nothing."""
        report = self._record.get("last_report")
        value = report and report.find(metric)
        return self._record["metrics"].get(metric) if value is None else value  # type: ignore[no-any-return]

    @functools.cached_property
    def _history(self) -> list[dict[str, Any]]:
        return self._archive.history(self._record)

    def _checkpoints(self) -> list[tuple[Checkpoint, dict[str, Any]]]:
        """Those that are kept, oldest first, each with the result that it was saved with."""
        latest = self._record.get("checkpoint")
        if latest is None:
            return []
        results = {result.get(CHECKPOINT_DIR_NAME): result for result in self._history}
        results.pop(None, None)
        # A clone's may have come with no report of its own.
        last = self._result_of(latest, {})
        same_step = (r for r in reversed(self._history) if r["training_iteration"] == latest.step)
        results.setdefault(last[CHECKPOINT_DIR_NAME], next(same_step, last))
        return [(self._archive.checkpoint(self._record, str(n)), r) for n, r in results.items()]


def _analysis(values: list[float]) -> dict[str, float]:
    numbers = [value for value in values if not math.isnan(value)] or values
    means = {"avg": values, "last-5-avg": values[-5:], "last-10-avg": values[-10:]}
    return {"min": min(numbers), "max": max(numbers), "last": values[-1]} | {
        scope: sum(part) / len(part) for scope, part in means.items()
    }


_unsupported.share_module(__name__, f"{__name__}.trial")
