"""Runs the trials that this process is given: one or, if it is reused, one after another."""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import sys
from typing import Any, NoReturn

from covey import _errors, _executor, _native, _session
from covey._native import Call
from covey.tune import context
from covey.tune._attempt import Attempt, FunctionAttempt, TrialCode
from covey.tune.trainable import Trainable


class Trials(_executor.Executor):
    def __init__(self) -> None:
        self._code: tuple[bytes, TrialCode] | None = None
        # An instance that has finished its trial, and can be reset for the next.
        self._kept: Trainable | None = None

    def serve(self, first: Call) -> None:
        signal.signal(_executor.CANCEL_SIGNAL, _interrupt)
        _native.signal_on_cancel(_executor.CANCEL_SIGNAL)
        call: Call | None = first
        while call is not None:
            self._serve_one(call)
            call = _native.next_call()

    def shut_down(self) -> None:
        try:
            self._drop_kept()
        except Exception as error:
            print(_errors.report("cleanup", error), file=sys.stderr)

    def _serve_one(self, call: Call) -> None:
        _session.current_call.set(call)
        trial = _native.assigned_trial()
        assert trial is not None
        brief = trial.brief()
        try:
            self._run(call, trial, brief)
        except BaseException as error:
            _wind_up(for_good=True)
            _executor.send_exception(call, call.name(), error)
        else:
            _wind_up(for_good=not brief["may_be_reused"])
            call.finish_empty()

    def _run(self, call: Call, trial: _native.Trial, brief: dict[str, Any]) -> None:
        if self._code is None or self._code[0] != call.code():
            self._drop_kept()
            self._code = call.code(), _native.get(_native.ObjectRef(call.code()), None)
        code = self._code[1]
        if isinstance(code.trainable, type):
            attempt = Attempt(trial, brief, code)
            with attempt.surroundings():
                self._run_class(call, attempt)
        else:
            attempt = FunctionAttempt(trial, brief, code)
            with attempt.surroundings():
                attempt.run(_leave)

    def _run_class(self, call: Call, attempt: Attempt) -> None:
        session = _session.require()
        actors_before = session.actors_created
        if self._kept is not None and not self._kept.reset(attempt.config):
            self._drop_kept()
        instance, self._kept = self._kept, None
        if instance is None:
            instance = attempt.code.trainable(attempt.config)
        try:
            _Stepper(attempt, instance).run(call)
        except BaseException:
            # The first error is the one that counts.
            with contextlib.suppress(Exception):
                instance.stop()
            raise
        # Its actors end with this trial, so the next could not use them.
        is_whole = session.actors_created == actors_before
        if attempt.brief["may_be_reused"] and is_whole and _overrides(instance, "reset_config"):
            self._kept = instance
        else:
            instance.stop()

    def _drop_kept(self) -> None:
        kept, self._kept = self._kept, None
        if kept is not None:
            kept.stop()


class _Stepper:
    """Steps an instance until its trial is to stop, and saves it when that is due."""

    def __init__(self, attempt: Attempt, instance: Trainable) -> None:
        self._attempt = attempt
        self._instance = instance
        self._can_save = _overrides(instance, "save_checkpoint")
        self._folder = os.path.join(attempt.directory, ".checkpoint")
        self._has_news = False

    def run(self, call: Call) -> None:
        attempt, trial = self._attempt, self._attempt.trial
        if attempt.checkpoint is not None:
            self._instance.restore(attempt.checkpoint)
        try:
            while not trial.is_stopping():
                self._step(call)
            # A checkpoint that is wanted for a pause has come with the report.
            if self._can_save and self._has_news and self._saves_at_end(call):
                trial.save(self._save())
        finally:
            self._clear()

    def _step(self, call: Call) -> None:
        instance, trial = self._instance, self._attempt.trial
        result = instance.train()
        self._has_news = True
        added = instance._added
        own = {key: value for key, value in result.items() if added.get(key, added) is not value}
        if instance.iteration != trial.step() + 1:
            own["training_iteration"] = result["training_iteration"]
        frequency = self._attempt.code.checkpoint_frequency
        is_due = (
            own.get("should_checkpoint")
            or (frequency and instance.iteration % frequency == 0)
            or ((own.get("done") or trial.is_stopping()) and self._saves_at_end(call))
        )
        if not self._can_save:
            trial.report(own, None)
        else:
            trial.report(own, self._save() if is_due else self._save)

    def _saves_at_end(self, call: Call) -> bool:
        return self._attempt.code.checkpoint_at_end or call.is_cancelled()

    def _save(self) -> bytes:
        self._clear()
        self._instance.save(self._folder)
        self._has_news = False
        return os.fsencode(self._folder)

    def _clear(self) -> None:
        if os.path.exists(self._folder):
            # Its compression libraries would make every fork of the template slower.
            import shutil

            shutil.rmtree(self._folder)


def _overrides(instance: Trainable, method: str) -> bool:
    return getattr(type(instance), method) is not getattr(Trainable, method)


def _interrupt(number: int, frame: object) -> None:
    if context.running is not None:
        context.running.interrupt()


def _wind_up(for_good: bool) -> None:
    """Once its call has finished, a process that is not reused is killed without notice."""
    if for_good:
        atexit._run_exitfuncs()
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(Exception):
            stream.flush()


def _leave() -> NoReturn:
    _wind_up(for_good=True)
    os._exit(0)
