"""Ray's ways to show progress. Covey has one live view, for terminals, logs and notebooks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from covey.tune.callback import Callback

if TYPE_CHECKING:
    from covey.tune.experiment import Trial


class ProgressReporter:
    """A subclass that defines `report` is called beside the live view."""

    def setup(self, **kwargs: Any) -> None:
        pass

    def should_report(self, trials: list[Trial], done: bool = False) -> bool:
        return done

    def report(self, trials: list[Trial], done: bool, *sys_info: Any) -> None:
        pass


class CLIReporter(ProgressReporter):
    """Its options have nothing to change."""

    def __init__(self, **options: Any) -> None:
        pass

    def add_metric_column(self, metric: str, representation: str | None = None) -> None:
        pass

    def add_parameter_column(self, parameter: str, representation: str | None = None) -> None:
        pass


class JupyterNotebookReporter(CLIReporter):
    pass


class Reporting(Callback):
    """Drives a reporter of the user's own."""

    def __init__(self, reporter: ProgressReporter) -> None:
        self._reporter = reporter

    def setup(self, *args: Any, **info: Any) -> None:
        self._reporter.setup(total_samples=info["total_num_samples"])

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._report(trials, done=False)

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        self._report(trials, done=True)

    def _report(self, trials: list[Trial], done: bool) -> None:
        if self._reporter.should_report(trials, done=done):
            self._reporter.report(trials, done)
