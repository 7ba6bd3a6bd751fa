"""Rules that end trials, or the whole experiment."""

from __future__ import annotations

import collections
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from covey import _calls, _options, _unsupported
from covey.tune import _nested
from covey.tune.tune_config import seconds_in


class Stopper:
    """Subclass it for a rule of your own. It runs in the driver, and each report waits for it."""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Whether the trial is to end with this result."""
        return False

    def stop_all(self) -> bool:
        """Whether the experiment is to end."""
        return False


class NoopStopper(Stopper):
    pass


class FunctionStopper(Stopper):
    def __init__(self, function: Callable[[str, dict[str, Any]], bool]) -> None:
        self._function = function

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return self._function(trial_id, result)


class CombinedStopper(Stopper):
    """Stops when any of these would."""

    def __init__(self, *stoppers: Stopper) -> None:
        self._stoppers = stoppers

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return any(stopper(trial_id, result) for stopper in self._stoppers)

    def stop_all(self) -> bool:
        return any(stopper.stop_all() for stopper in self._stoppers)


class MaximumIterationStopper(Stopper):
    def __init__(self, max_iter: int) -> None:
        self._max_iter = max_iter

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return bool(result["training_iteration"] >= self._max_iter)


class TimeoutStopper(Stopper):
    """Ends the experiment after `timeout`, which is seconds or a timedelta."""

    def __init__(self, timeout: Any) -> None:
        self._seconds = seconds_in("timeout", timeout) or math.inf
        self._start: float | None = None

    def stop_all(self) -> bool:
        self._start = self._start or time.time()
        return time.time() - self._start >= self._seconds


class TrialPlateauStopper(Stopper):
    """Ends a trial whose last `num_results` values deviate by less than `std`.

    It must have made `grace_period` reports and, by `mode`, have reached any `metric_threshold`.
    """

    def __init__(
        self,
        metric: str,
        std: float = 0.01,
        num_results: int = 4,
        grace_period: int = 4,
        metric_threshold: float | None = None,
        mode: str | None = None,
    ) -> None:
        if metric_threshold is not None and mode not in ("min", "max"):
            raise ValueError('with metric_threshold, mode must be "min" or "max"')
        self._metric = metric
        self._std = std
        self._window = num_results
        self._fewest_reports = max(num_results, grace_period)
        self._threshold = metric_threshold
        self._sign = -1 if mode == "min" else 1
        self._latest: dict[str, collections.deque[float]] = {}
        self._reports: collections.Counter[str] = collections.Counter()

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        value = number_in(result, self._metric)
        latest = self._latest.setdefault(trial_id, collections.deque(maxlen=self._window))
        latest.append(value)
        self._reports[trial_id] += 1
        return (
            self._reports[trial_id] >= self._fewest_reports
            and (self._threshold is None or self._sign * (value - self._threshold) >= 0)
            and _deviation(latest) < self._std
        )


class ExperimentPlateauStopper(Stopper):
    """Ends the experiment once its `top` values deviate by at most `std` for `patience` results."""

    def __init__(
        self, metric: str, std: float = 0.001, top: int = 10, mode: str = "min", patience: int = 0
    ) -> None:
        if mode not in ("min", "max"):
            raise ValueError(f'mode must be "min" or "max", not {mode!r}')
        if top < 2:
            raise ValueError(f"top must be 2 or more, not {top!r}")
        self._metric = metric
        self._std = std
        self._top = top
        self._mode = mode
        self._patience = patience
        self._best: list[float] = []
        self._flat_results = 0

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        if math.isfinite(value := number_in(result, self._metric)):
            self._best = sorted([*self._best, value], reverse=self._mode == "max")[: self._top]
        self._flat_results = self._flat_results + 1 if self.has_plateaued() else 0
        return self.stop_all()

    def has_plateaued(self) -> bool:
        return len(self._best) == self._top and _deviation(self._best) <= self._std

    def stop_all(self) -> bool:
        return self.has_plateaued() and self._flat_results >= self._patience


def number_in(result: Mapping[str, Any], metric: str) -> float:
    """NaN if it is missing, or is no number."""
    value = result[metric] if metric in result else _nested.flattened(result).get(metric)
    try:
        return math.nan if isinstance(value, str) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _deviation(values: Collection[float]) -> float:
    mean = sum(values) / len(values)
    return math.hypot(*(value - mean for value in values)) / math.sqrt(len(values))


class Rules(NamedTuple):
    """RunConfig.stop, divided into what the head can enforce and what is left to the driver."""

    stop_at: dict[str, float]
    time_budget: float
    stoppers: list[Stopper]

    @staticmethod
    def of(stop: Any) -> Rules:
        stop_at: dict[str, float] = {}
        budget, stoppers = math.inf, []
        for part in _parts(stop):
            if isinstance(part, Mapping):
                for name, limit in _nested.flattened(part).items():
                    if not _options.is_number(limit) and limit is not True:
                        raise ValueError(f"stop[{name!r}] must be a number, not {limit!r:.80}")
                    stop_at[name] = min(float(limit), stop_at.get(name, math.inf))
            elif type(part) is TimeoutStopper:
                budget = min(budget, part._seconds)
            else:
                stoppers.append(part)
        return Rules(
            {k: limit for k, limit in stop_at.items() if limit < math.inf}, budget, stoppers
        )


def _parts(stop: Any) -> Iterator[Mapping[str, Any] | Stopper]:
    if type(stop) is CombinedStopper:
        yield from _parts(stop._stoppers)
    elif isinstance(stop, list | tuple):
        for part in stop:
            yield from _parts(part)
    elif type(stop) is MaximumIterationStopper:
        yield {"training_iteration": stop._max_iter}
    elif stop is None or type(stop) is NoopStopper:
        return
    elif isinstance(stop, Mapping | Stopper):
        yield stop
    elif callable(stop) and not isinstance(stop, type) and _takes_two(stop):
        yield FunctionStopper(stop)
    else:
        raise ValueError(
            "stop must be a dict, a function of trial_id and result, or a Stopper, not"
            f" {stop!r:.80}"
        )


def _takes_two(function: Callable[..., Any]) -> bool:
    signature = _calls.Signature("", _calls.parameters_of(function))
    return signature.fewest <= 2 <= signature.most


_PARTS = "experiment_plateau function_stopper maximum_iteration noop stopper timeout trial_plateau"
_unsupported.share_module(__name__, *(f"{__name__}.{part}" for part in _PARTS.split()))
