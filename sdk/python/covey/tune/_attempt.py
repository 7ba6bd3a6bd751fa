"""One attempt of a trial, in its own process: its surroundings, and a function's reports."""

from __future__ import annotations

import contextlib
import copy
import numbers
import os
import signal
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, NoReturn, TextIO

from covey import _calls, _native, _session, util
from covey._executor import CANCEL_SIGNAL
from covey._serialization import Step
from covey.tune import _nested, _skeleton, context
from covey.tune._checkpoint import Checkpoint
from covey.tune.result import DEFAULT_METRIC

_MOST_ITEMS_RECORDED = 10_000


class TrialCode(NamedTuple):
    """What all trials of an experiment share. It is the object of their call's code."""

    trainable: Any
    skeleton: Any
    experiment: str
    checkpoint_frequency: int
    checkpoint_at_end: bool
    first_checkpoint: Checkpoint | None
    changes_directory: bool

    # For standard output and standard error, or empty.
    log_files: tuple[str, ...]

    # By the ids of the nodes that there were at the start, so that trials need not ask the head.
    node_ips: dict[str, str]

    def describe(self, value: object) -> tuple[str, Iterable[Step]]:
        parts = [("", self.trainable), ("param_space", self.skeleton)]
        return f"the trainable {_calls.name_of(self.trainable)}", parts


class Attempt:
    def __init__(self, trial: _native.Trial, brief: dict[str, Any], code: TrialCode) -> None:
        self.trial = trial
        self.brief = brief
        self.code = code
        self.directory = os.fsdecode(brief["directory"])
        folder = brief["checkpoint"]
        self.checkpoint = Checkpoint(os.fsdecode(folder)) if folder else code.first_checkpoint
        node = _session.require().facts["node"]
        self.node_ip = code.node_ips.get(node) or util.get_node_ip_address()

        overrides = _skeleton.overrides_in(brief["payload"])
        self.config = _skeleton.config_of(code.skeleton, brief.get("parameters", {}), overrides)
        if brief["may_be_reused"]:
            self.config = copy.deepcopy(self.config)
        trial.set_constants(
            {
                "trial_id": brief["key"],
                "pid": os.getpid(),
                "hostname": os.uname().nodename,
                "node_ip": self.node_ip,
                "config": _abridged(self.config),
            }
        )

    def report(self, metrics: dict[str, Any], checkpoint: Checkpoint | None) -> None:
        raise RuntimeError("a Trainable reports by returning from step(), not with tune.report")

    def interrupt(self) -> None:
        """On the main thread, when the trial may have been told to stop."""

    @contextlib.contextmanager
    def surroundings(self) -> Iterator[None]:
        streams, start = (sys.stdout, sys.stderr), os.getcwd()
        with contextlib.ExitStack() as files:
            if self.code.log_files:
                paths = [os.path.join(self.directory, name) for name in self.code.log_files]
                # Whole lines, since both streams may go to one file.
                out, err = (files.enter_context(open(p, "a", 1, "utf-8", "replace")) for p in paths)
                sys.stdout, sys.stderr = _Tee(sys.stdout, out), _Tee(sys.stderr, err)  # type: ignore[assignment]
            if self.code.changes_directory:
                os.environ["TUNE_ORIG_WORKING_DIR"] = start
                os.chdir(self.directory)
            context.running = self
            try:
                yield
            finally:
                context.running = None
                sys.stdout, sys.stderr = streams
                os.chdir(start)


def _abridged(config: dict[str, Any]) -> Any:
    """Each line of result.json has the config, so data that is in it is only described."""
    room = _MOST_ITEMS_RECORDED

    def part(key: object, value: Any) -> Any:
        nonlocal room
        if isinstance(value, str | bytes):
            return value[:_MOST_ITEMS_RECORDED]
        if isinstance(value, dict | list | tuple | set):
            if len(value) > room:
                return f"<{type(value).__name__} of {len(value)} items>"
            room -= len(value)
        return _nested.mapped(value, part)

    return _nested.mapped(config, part)


class _Tee:
    def __init__(self, stream: TextIO, file: TextIO) -> None:
        self._stream = stream
        self._file = file

    def write(self, text: str) -> int:
        # A logging handler may keep this stream after the trial has ended.
        if not self._file.closed:
            self._file.write(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Stop(SystemExit):
    """Unwinds a function whose trial is to stop."""


class FunctionAttempt(Attempt):
    """`leave` ends the process, for a function that will not stop."""

    # Whether the function is running, and whether it has had its SystemExit.
    _is_exposed = False
    _was_stopped = False

    def run(self, leave: Callable[[], NoReturn]) -> None:
        self._leave = leave
        try:
            try:
                self._is_exposed = True
                self.interrupt()
                returned = self.code.trainable(self.config)
                if isinstance(returned, types.GeneratorType):
                    with contextlib.closing(returned):
                        for output in returned:
                            self._report_output(output)
                else:
                    self._report_output(returned)
            finally:
                self._is_exposed = False
        except SystemExit as request:
            if request.code not in (None, 0) and not self._was_stopped:
                raise

    def report(self, metrics: dict[str, Any], checkpoint: Checkpoint | None) -> None:
        if self._was_stopped:
            self._report_after_stop(checkpoint)
        if checkpoint is None:
            stops = self.trial.report(metrics, None)
        else:
            with checkpoint.as_directory() as folder:
                stops = self.trial.report(metrics, os.fsencode(os.path.abspath(folder)))
        if stops:
            if _is_main_thread():
                self._was_stopped = True
            else:
                signal.pthread_kill(threading.main_thread().ident or 0, CANCEL_SIGNAL)
            raise _Stop(0)

    def interrupt(self) -> None:
        if self._is_exposed and not self._was_stopped and self.trial.is_stopping():
            self._was_stopped = True
            raise _Stop(0)

    def _report_output(self, output: Any) -> None:
        if self._was_stopped:
            raise _Stop(0)
        if isinstance(output, numbers.Number):
            output = {DEFAULT_METRIC: output}
        if output is not None and not isinstance(output, dict):
            raise ValueError(
                f"a trainable returns or yields a dict of metrics or a number, not {output!r:.80}"
            )
        if output:
            self.report(output, None)

    def _report_after_stop(self, checkpoint: Checkpoint | None) -> NoReturn:
        """While it unwinds, a function may still save. One that has carried on is ended."""
        if _is_main_thread():
            handled: BaseException | None = sys.exception()
            while handled is not None and not isinstance(handled, _Stop):
                handled = handled.__context__
            if handled is None:
                self._leave()
            if checkpoint is not None:
                with checkpoint.as_directory() as folder:
                    self.trial.save(os.fsencode(os.path.abspath(folder)))
        raise _Stop(0)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
