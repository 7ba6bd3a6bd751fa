"""Reads an experiment's trials and reports from the head, or after shutdown from its folder."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from covey import _native, _session
from covey.tune._checkpoint import Checkpoint
from covey.tune.result import CHECKPOINT_DIR_NAME, DATE_FORMAT

# A covey.v1.Trial, as the native module gives it.
Record = dict[str, Any]


class Archive(NamedTuple):
    # On the head's host.
    folder: str
    trainable_name: str

    # None if param_space is not known, so that configs are only what JSON has kept of them.
    skeleton: Any

    def records(self) -> Iterator[Record]:
        request = {"name": self.folder, "first": 1}
        while page := _native.call_experiments({"list_trials": request})["trials"]:
            yield from page
            request["first"] = page[-1]["id"] + 1

    def history(self, record: Record) -> list[dict[str, Any]]:
        """Every result of a trial, over all of its attempts."""
        if _session.current is not None:
            # The head of a later session may not know the folder.
            with contextlib.suppress(ValueError):
                return list(self._results(record["id"]))
        return results_in(record["folder"]) if "last_report" in record else []

    def checkpoint(self, record: Record, name: str) -> Checkpoint:
        checkpoint = Checkpoint(os.path.join(record["folder"], os.path.basename(name)))
        checkpoint._experiment = self.folder
        return checkpoint

    def _results(self, trial: int) -> Iterator[dict[str, Any]]:
        request: dict[str, Any] = {"name": self.folder, "trial": trial}
        constants: dict[str, Any] = {}
        while request.get("cursor") != b"":
            page = _native.call_experiments({"list_reports": request})["reports"]
            for report in page["reports"]:
                constants = constants_of(report) or constants
                yield result_of(report, constants)
            request["cursor"] = page["cursor"]


def constants_of(report: _native.Report) -> dict[str, Any]:
    return json.loads(report.constants or "{}")  # type: ignore[no-any-return]


def result_of(report: _native.Report, constants: dict[str, Any]) -> dict[str, Any]:
    """What the trial reported, and then the keys that are added to it."""
    reported = _reported(report)
    added = report.own_fields() | {
        "date": time.strftime(DATE_FORMAT, time.localtime(report.date)),
        CHECKPOINT_DIR_NAME: os.path.basename(report.checkpoint) or None,
    }
    return reported | added | reported | constants


def _reported(report: _native.Report) -> dict[str, Any]:
    if details := report.details:
        # It may hold a class that only the trial can import.
        with contextlib.suppress(Exception):
            return dict(_native.decode(details))
    return json.loads(report.json or "{}")  # type: ignore[no-any-return]


def results_in(trial_folder: str) -> list[dict[str, Any]]:
    """From result.json. A checkpoint that has been pruned is not named."""
    try:
        with open(f"{trial_folder}/result.json", encoding="utf-8") as lines:
            results = [json.loads(line) for line in lines if line.endswith("\n")]
    except FileNotFoundError:
        raise FileNotFoundError(
            f"there is no result.json in {trial_folder}; if that is on the head's host, read the"
            " results before covey.shutdown()"
        ) from None
    kept = set(os.listdir(trial_folder))
    for result in results:
        if result.get(CHECKPOINT_DIR_NAME) not in kept:
            result[CHECKPOINT_DIR_NAME] = None
    return results
