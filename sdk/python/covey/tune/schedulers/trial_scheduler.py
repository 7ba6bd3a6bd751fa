"""The schedulers that stop or pause trials."""

from __future__ import annotations

import math
from typing import Any

from covey import _unsupported
from covey._errors import public
from covey.tune._space import Message, Space

_DECISIONS = """on_trial_add on_trial_result on_trial_complete on_trial_error on_trial_remove
    choose_trial_to_run"""


class TrialScheduler:
    """`time_attr` is the metric that measures time. `metric` and `mode` default to TuneConfig's."""

    CONTINUE = "CONTINUE"
    PAUSE = "PAUSE"
    STOP = "STOP"

    def __init__(
        self, time_attr: str | None = None, metric: str | None = None, mode: str | None = None
    ) -> None:
        self.time_attr = time_attr
        self.metric = metric
        self.mode = mode

    def __init_subclass__(cls) -> None:
        for name in vars(cls).keys() & _DECISIONS.split():
            raise _unsupported.refusal(
                f"schedulers of your own ({cls.__name__}.{name}), since they run in the head; a"
                " Stopper can end trials by any rule"
            )

    def _kind(self, space: Space) -> Message:
        """Its member of covey.v1.Scheduler.kind. Empty for none."""
        return {}


def expect(name: str, value: Any, holds: bool, wanted: str) -> None:
    if not holds:
        raise ValueError(f"{name} must be {wanted}, not {value!r}")


class FIFOScheduler(TrialScheduler):
    """Lets every trial run to its end."""


class AsyncHyperBandScheduler(TrialScheduler):
    """Stops the trials that fall behind, at `grace_period` times each power of `reduction_factor`.

    Only the best 1 / `reduction_factor` go on from there, and none past `max_t`.
    """

    @public
    def __init__(
        self,
        time_attr: str = "training_iteration",
        metric: str | None = None,
        mode: str | None = None,
        max_t: float = 100,
        grace_period: float = 1,
        reduction_factor: float = 4,
        brackets: int = 1,
        stop_last_trials: bool = True,
    ) -> None:
        super().__init__(time_attr, metric, mode)
        expect("grace_period", grace_period, grace_period > 0, "above 0")
        expect("max_t", max_t, max_t >= grace_period, f"at least grace_period ({grace_period})")
        expect("reduction_factor", reduction_factor, reduction_factor > 1, "above 1")
        expect("brackets", brackets, brackets >= 1, "1 or more")
        self._settings = {
            "max_time": float(max_t) if math.isfinite(max_t) else None,
            "grace_period": float(grace_period),
            "reduction_factor": float(reduction_factor),
            "brackets": int(brackets),
            "finishes": not stop_last_trials,
        }

    def _kind(self, space: Space) -> Message:
        return {"asha": self._settings}


ASHAScheduler = AsyncHyperBandScheduler


class HyperBandScheduler(TrialScheduler):
    """Pauses the trials of a bracket until all have come as far, and resumes the best."""

    @public
    def __init__(
        self,
        time_attr: str = "training_iteration",
        metric: str | None = None,
        mode: str | None = None,
        max_t: float = 81,
        reduction_factor: float = 3,
        stop_last_trials: bool = True,
    ) -> None:
        super().__init__(time_attr, metric, mode)
        expect("max_t", max_t, max_t > 0, "above 0")
        expect("reduction_factor", reduction_factor, reduction_factor > 1, "above 1")
        self._settings = {
            "max_time": float(max_t),
            "reduction_factor": float(reduction_factor),
            "finishes": not stop_last_trials,
        }

    def _kind(self, space: Space) -> Message:
        return {"hyperband": self._settings}


class MedianStoppingRule(TrialScheduler):
    """Stops a trial whose best value is worse than the median of the others' means so far."""

    @public
    def __init__(
        self,
        time_attr: str = "time_total_s",
        metric: str | None = None,
        mode: str | None = None,
        grace_period: float = 60.0,
        min_samples_required: int = 3,
        min_time_slice: float = 0,
        hard_stop: bool = True,
    ) -> None:
        super().__init__(time_attr, metric, mode)
        expect("grace_period", grace_period, grace_period >= 0, "0 or more")
        expect("min_samples_required", min_samples_required, min_samples_required >= 1, "1 or more")
        expect("min_time_slice", min_time_slice, min_time_slice >= 0, "0 or more")
        self._settings = {
            "grace_period": float(grace_period),
            "min_trials": int(min_samples_required),
            "min_time_slice": float(min_time_slice),
            "pauses": not hard_stop,
        }

    def _kind(self, space: Space) -> Message:
        return {"median": self._settings}
