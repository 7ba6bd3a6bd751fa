"""Submits or resumes an experiment, and follows it to its end."""

from __future__ import annotations

import contextlib
import re
import signal
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from covey import _native
from covey.tune import _manifest, _restore, _steering
from covey.tune._archive import Archive
from covey.tune._display import Display
from covey.tune._plan import Plan
from covey.tune._space import Message
from covey.tune.analysis import ExperimentAnalysis
from covey.tune.experiment import Trial

# After its driver was killed, an experiment takes its trials' grace period to stop.
_LONGEST_WAIT_TO_RESUME_S = 15


class Resumption(NamedTuple):
    folder: str

    # As in covey.v1.ResumeRequest.
    failed: str = "STAY_FAILED"
    drop_unfinished: bool = False


class Driver:
    """`restore_advice` says how to go on after an interruption. It has "{folder!r}" in it."""

    def __init__(self, plan: Plan, resumption: Resumption | None, restore_advice: str) -> None:
        self._plan = plan
        self._resumption = resumption
        self._restore_advice = restore_advice
        self._cursor = 0
        # The view gets its first status at once.
        self._wait_ms = 0
        self._interrupts = 0
        self.was_interrupted = False

    def run(self) -> ExperimentAnalysis:
        """Whatever it raises, no trial is left running."""
        plan = self._plan
        program = plan.program()
        _steering.introduce(plan)
        with self._counting_interrupts():
            if self._resumption is None:
                self._submit(program)
            else:
                self._resume(self._resumption, program)
            with self._display.sharing_terminal():
                status = self._see_through()
        analysis = ExperimentAnalysis._of(self._archive, status, self._steering.trials)
        for callback in plan.callbacks:
            callback.on_experiment_end(trials=analysis.trials)
        _raise_if_asked(plan, status, analysis.trials)
        return analysis

    def _attach(self, folder: str, suggested: _steering.Suggested) -> None:
        plan = self._plan
        self._suggested = suggested
        self._archive = Archive(folder, plan.trainable_name, plan.design.space.skeleton)
        self._steering = _steering.Steering(plan, self._archive, suggested)
        advice = "restore it with: " + self._restore_advice.replace("{folder!r}", repr(folder))
        self._display = Display(plan.run.verbose, self._resumption is not None, advice)

    def _submit(self, program: _native.TrialProgram) -> None:
        request = {"experiment": self._plan.experiment, "folder": self._plan.folder}
        self._attach(_start({"submit": request}, program, None)["folder"], {})

    def _resume(self, resumption: Resumption, program: _native.TrialProgram) -> None:
        folder = resumption.folder
        old = _wait_until_stopped(folder)["experiment"]
        if "function" not in old:
            raise ValueError(f"{old['name']} ran a command; go on with `covey resume {folder}`")
        self._attach(folder, _manifest.Reader(folder).get(_manifest.SUGGESTED, {}))
        experiment = self._plan.experiment | {"name": old["name"], "seed": old["seed"]}
        same = {key: old["function"][key] for key in ("name", "key_prefix")}
        experiment["function"] = experiment["function"] | same
        if experiment["client"]["listens"]:
            self._steering.catch_up()
        self._cursor = _native.follow({"name": folder, "cursor": -1}, None)[0]["cursor"]
        request = {
            "name": folder,
            "failed": resumption.failed,
            "drop_unfinished": resumption.drop_unfinished,
            "experiment": experiment,
        }
        _start({"resume": request}, program, self._display.view)

    def _see_through(self) -> Message:
        """The last status."""
        manifest = None
        try:
            manifest = _manifest.Writer(self._archive.folder, self._plan.options, self._suggested)
            status = self._follow(manifest)
        except BaseException as error:
            with contextlib.suppress(Exception):
                self._abandon(force=not isinstance(error, Exception))
            raise
        finally:
            if manifest is not None and self._plan.experiment["client"]["listens"]:
                manifest.save_state()
        self.was_interrupted = status["state"] == "STOPPED"
        return status

    def _follow(self, manifest: _manifest.Writer) -> Message:
        role = self._plan.experiment["client"]
        while True:
            if self._interrupts and not self.was_interrupted:
                self._display.say(
                    "stopping; trials get time to save, unless you press Ctrl-C again"
                )
                self._stop(force=False)
            response, has_ended = self._next_response()
            if role["listens"] or role["prepares"]:
                request = self._steering.answer(response)
                # Saved before it is sent, a point is not repeated by a restored searcher.
                if "preparations" in request and self._plan.design.search.client:
                    manifest.save_state(if_cheap=True)
                if request and not has_ended:
                    _native.call_experiments({"steer": request | {"name": self._archive.folder}})
            self._display.draw(at_once=has_ended)
            if has_ended:
                return dict(response["status"])

    def _next_response(self) -> tuple[Message, bool]:
        request = {
            "name": self._archive.folder,
            "cursor": self._cursor,
            "wait_ms": self._wait_ms,
            "known_proposals": self._steering.deferred,
        }
        response, has_ended = _native.follow(request, self._display.view)
        self._cursor, self._wait_ms = response["cursor"], int(1000 * self._display.period_s)
        return response, has_ended

    def _stop(self, force: bool) -> None:
        self.was_interrupted = True
        self._display.view.expect_stop()
        _native.call_experiments({"stop": {"name": self._archive.folder, "force": force}})

    def _abandon(self, force: bool) -> None:
        """Stops the experiment, and waits for its end without running more of the user's code."""
        self._stop(force)
        try:
            while not self._next_response()[1]:
                self._display.draw()
        except KeyboardInterrupt:
            if force:
                raise
            self._abandon(force=True)
        self._display.draw(at_once=True)

    @contextlib.contextmanager
    def _counting_interrupts(self) -> Iterator[None]:
        """The first Ctrl-C is noted, and any other raises. The user's own handler is left alone."""

        def note(number: int, frame: object) -> None:
            self._interrupts += 1
            if self._interrupts > 1:
                raise KeyboardInterrupt

        is_ours = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if is_ours:
            signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            if is_ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)


def _start(call: Message, program: _native.TrialProgram, view: _native.LiveView | None) -> Message:
    """The status. A refusal loses the paths of the message's fields, which the user never saw."""
    try:
        return dict(_native.call_experiments(call, program, view)["status"])
    except ValueError as error:
        raise ValueError(re.sub(r"(?m)^experiment\.[\w.\[\]]+: ", "", str(error))) from None


def _wait_until_stopped(folder: str) -> Message:
    """Its GetResponse."""
    deadline = time.monotonic() + _LONGEST_WAIT_TO_RESUME_S
    while (described := _restore.describe(folder))["status"]["state"] in ("RUNNING", "STOPPING"):
        if time.monotonic() > deadline:
            raise RuntimeError(f"the experiment in {folder} is running; stop it with `covey stop`")
        time.sleep(0.05)
    return described


def _raise_if_asked(plan: Plan, status: Message, trials: list[Trial]) -> None:
    if status["state"] != "FAILED":
        return
    if any(group["first"]["error"]["kind"] == "NO_METRIC" for group in status["failures"]):
        reason = status["state_reason"]
        raise ValueError(f"{reason} (TUNE_DISABLE_STRICT_METRIC_CHECKING=1 allows such results)")
    if str(plan.failures.fail_fast).lower() == "raise":
        for trial in trials:
            if trial.error is not None:
                raise trial.error
