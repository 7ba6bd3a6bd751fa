"""Submits or resumes an experiment, and follows it to its end."""

from __future__ import annotations

import contextlib
import re
import signal
import sys
import threading
import time
from collections.abc import Callable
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


def run(
    plan: Plan, resumption: Resumption | None, how_to_restore: Callable[[str], str]
) -> tuple[ExperimentAnalysis, bool]:
    """The results, and whether it was stopped. Whatever it raises, no trial is left running.

    `how_to_restore` gives a line of code for the experiment's folder.
    """
    program = plan.program()
    _steering.introduce(plan)
    if resumption is not None:
        before = _stopped_experiment(resumption.folder)
    with _Interrupts() as interrupts:
        if resumption is None:
            request = {"experiment": plan.experiment, "folder": plan.folder}
            started = _start({"submit": request}, program, None)
            folder = started["folder"]
            _note_small_space(plan, started["counts"].get("planned"))
        else:
            folder = resumption.folder
        advice = f"restore it with: {how_to_restore(folder)}"
        follower = _Follower(plan, folder, Display(plan.run.verbose, bool(resumption), advice))
        if resumption is not None:
            follower.resume(resumption, before, program)
        status = follower.see_through(interrupts)
    analysis = ExperimentAnalysis._of(follower.archive, status, follower.steering.trials)
    for callback in plan.callbacks:
        callback.on_experiment_end(trials=analysis.trials)
    _raise_if_asked(plan, status, analysis.trials)
    return analysis, status["state"] == "STOPPED"


class _Interrupts:
    """Notes the first Ctrl-C, and lets any other raise. The user's own handler is left alone."""

    def __init__(self) -> None:
        self.has_come = False
        self._is_ours = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )

    def __enter__(self) -> _Interrupts:
        if self._is_ours:
            signal.signal(signal.SIGINT, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _note(self, number: int, frame: object) -> None:
        if self.has_come:
            raise KeyboardInterrupt
        self.has_come = True


class _Follower:
    def __init__(self, plan: Plan, folder: str, display: Display) -> None:
        self._plan = plan
        self._folder = folder
        self._display = display
        self._role = plan.experiment["client"]
        self._cursor = 0
        # The view gets its first status at once.
        self._wait_ms = 0
        self._is_stopping = False
        self.archive = Archive(folder, plan.trainable_name, plan.design.space.skeleton)
        self.steering = _steering.Steering(plan, self.archive)

    def resume(self, how: Resumption, before: Message, program: _native.TrialProgram) -> None:
        """`before` is the description that it had."""
        if self._role["listens"]:
            self.steering.catch_up(_manifest.Reader(self._folder))
        self._cursor = _native.follow({"name": self._folder, "cursor": -1}, None)[0]["cursor"]
        experiment = self._plan.experiment | {"name": before["name"], "seed": before["seed"]}
        names = {key: before["function"][key] for key in ("name", "key_prefix")}
        request = {
            "name": self._folder,
            "failed": how.failed,
            "drop_unfinished": how.drop_unfinished,
            "experiment": experiment | {"function": experiment["function"] | names},
        }
        _start({"resume": request}, program, self._display.view)

    def see_through(self, interrupts: _Interrupts) -> Message:
        """The last status."""
        manifest = _manifest.Writer(self._folder)
        with self._display.sharing_terminal():
            try:
                manifest.save_options(self._plan.options)
                return self._follow(interrupts, manifest)
            except BaseException as error:
                with contextlib.suppress(Exception):
                    self._abandon(force=not isinstance(error, Exception))
                raise
            finally:
                manifest.save_state(self.steering.state)

    def _follow(self, interrupts: _Interrupts, manifest: _manifest.Writer) -> Message:
        while True:
            if interrupts.has_come and not self._is_stopping:
                self._display.say("stopping; trials may save, unless you press Ctrl-C again")
                self._stop(force=False)
            response, has_ended = self._next_response()
            if self._role["listens"] or self._role["prepares"]:
                request = self.steering.answer(response)
                # Saved before it is sent, a point is not repeated by a restored searcher.
                if self._role["listens"] and (response["events"] or request):
                    is_urgent = "preparations" in request and self._plan.design.search.client
                    manifest.save_state_now_and_then(self.steering.state, bool(is_urgent))
                if request and not has_ended:
                    _native.call_experiments({"steer": request | {"name": self._folder}})
            self._display.draw(at_once=has_ended)
            if has_ended:
                return dict(response["status"])

    def _next_response(self) -> tuple[Message, bool]:
        request = {
            "name": self._folder,
            "cursor": self._cursor,
            "wait_ms": self._wait_ms,
            "known_proposals": self.steering.deferred,
        }
        response, has_ended = _native.follow(request, self._display.view)
        self._cursor, self._wait_ms = response["cursor"], int(1000 * self._display.period_s)
        return response, has_ended

    def _stop(self, force: bool) -> None:
        self._is_stopping = True
        self._display.view.expect_stop()
        _native.call_experiments({"stop": {"name": self._folder, "force": force}})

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


def _start(call: Message, program: _native.TrialProgram, view: _native.LiveView | None) -> Message:
    """The status. A refusal loses the paths of the message's fields, which the user never saw."""
    try:
        return dict(_native.call_experiments(call, program, view)["status"])
    except ValueError as error:
        raise ValueError(re.sub(r"(?m)^experiment\.[\w.\[\]]+: ", "", str(error))) from None


def _note_small_space(plan: Plan, planned: int | None) -> None:
    if planned and planned < (plan.experiment["trials"] or 0) and plan.run.verbose != 0:
        print(
            f"num_samples is {plan.tune.num_samples}, but the space has only {planned}"
            f" point{'s' * (planned > 1)}, and this searcher repeats none",
            file=sys.stderr,
        )


def _stopped_experiment(folder: str) -> Message:
    """Its description, once it can be resumed."""
    deadline = time.monotonic() + _LONGEST_WAIT_TO_RESUME_S
    while (described := _restore.describe(folder))["status"]["state"] in ("RUNNING", "STOPPING"):
        if time.monotonic() > deadline:
            raise RuntimeError(f"the experiment in {folder} is running; stop it with `covey stop`")
        time.sleep(0.05)
    if not described["status"]["runs_function"]:
        raise ValueError(f"the experiment in {folder} ran a command; use `covey resume`")
    return dict(described["experiment"])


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
