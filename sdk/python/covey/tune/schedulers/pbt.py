"""Population based training."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from covey._errors import public
from covey.tune import _nested
from covey.tune._nested import Path
from covey.tune._space import Message, Space
from covey.tune.schedulers.trial_scheduler import TrialScheduler, expect
from covey.tune.search.sample import Categorical, Domain, Function


class PopulationBasedTraining(TrialScheduler):
    """At each interval, a poor trial takes a good one's checkpoint and config, and changes that.

    Args:
        hyperparam_mutations: For each key to change: a list, a domain or a function of nothing. A
            listed value moves to a neighbour and a number is multiplied by one of
            `perturbation_factors`, unless it is drawn anew. A key that param_space lacks is drawn.
        custom_explore_fn: Runs in the driver after that. It gets the config, and returns one.
        log_config: Changes nothing, since each result has its config.
        require_attrs: False to put up with results that lack the metric or `time_attr`.
        synch: Trials wait for each other at each interval.
    """

    @public
    def __init__(
        self,
        time_attr: str = "time_total_s",
        metric: str | None = None,
        mode: str | None = None,
        perturbation_interval: float = 60.0,
        burn_in_period: float = 0.0,
        hyperparam_mutations: dict[str, Any] | None = None,
        quantile_fraction: float = 0.25,
        resample_probability: float = 0.25,
        perturbation_factors: Sequence[float] = (1.2, 0.8),
        custom_explore_fn: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
        log_config: bool = True,
        require_attrs: bool = True,
        synch: bool = False,
    ) -> None:
        super().__init__(time_attr, metric, mode)
        if not hyperparam_mutations and not custom_explore_fn:
            raise ValueError("give hyperparam_mutations or custom_explore_fn, or both")
        interval, quantile, chance = perturbation_interval, quantile_fraction, resample_probability
        expect("perturbation_interval", interval, interval > 0, "above 0")
        expect("burn_in_period", burn_in_period, burn_in_period >= 0, "0 or more")
        expect("quantile_fraction", quantile, 0 <= quantile <= 0.5, "from 0 to 0.5")
        expect("resample_probability", chance, 0 <= chance <= 1, "from 0 to 1")
        given = _nested.entries(hyperparam_mutations or {})
        self.mutations = {path: _domain(path, source) for path, source in given}
        self.custom_explore_fn = custom_explore_fn
        self.require_attrs = require_attrs
        self._settings = {
            "interval": float(interval),
            "burn_in": float(burn_in_period),
            "quantile": float(quantile),
            "resample_probability": float(chance),
            "factors": [float(factor) for factor in perturbation_factors],
            "synchronous": bool(synch),
        }

    def _kind(self, space: Space) -> Message:
        mutations = [space.mutation(path, domain) for path, domain in self.mutations.items()]
        return {"population": self._settings | {"mutations": mutations}}


def _domain(path: Path, source: Any) -> Domain:
    if isinstance(source, Domain):
        return source
    if isinstance(source, list | tuple):
        return Categorical(source)
    if callable(source):
        return Function(lambda: source())
    raise TypeError(
        f"hyperparam_mutations has {source!r:.80} for {_nested.joined(path)!r}; give a list, a"
        " domain, a function or a dict of those"
    )
