"""Ray's wrapper of Optuna, on Covey's own searchers. It never imports Optuna."""

from __future__ import annotations

import functools
from typing import Any

from covey import _unsupported
from covey._errors import public
from covey.tune import _nested
from covey.tune.search import sample
from covey.tune.search.searcher import HeadsSearcher, Search

_STARTUP = {"_n_startup_trials": "startup_trials"}

# By the class of Optuna's sampler: the searcher, and its settings by the sampler's attributes.
_SAMPLERS: dict[str, tuple[str, dict[str, str]]] = {
    "TPESampler": (
        "tpe",
        _STARTUP | {"_n_ei_candidates": "candidates", "_multivariate": "multivariate"},
    ),
    "GPSampler": ("gp", _STARTUP),
    "CmaEsSampler": ("cmaes", {"_sigma0": "sigma"}),
    "QMCSampler": ("sobol", {}),
    "RandomSampler": ("random", {}),
    "AutoSampler": ("auto", {}),
}


class OptunaSearch(HeadsSearcher):
    """Covey's "auto", or else its searcher of the same kind as `sampler`.

    `space` has Tune's domains or Optuna's distributions, and is added to param_space. With lists
    for `metric` and `mode` it searches for the Pareto front.
    """

    @public
    def __init__(
        self,
        space: dict[str, Any] | None = None,
        metric: str | list[str] | None = None,
        mode: str | list[str] | None = None,
        points_to_evaluate: list[dict[str, Any]] | None = None,
        sampler: Any = None,
        study_name: str | None = None,
        storage: Any = None,
        seed: int | None = None,
        evaluated_rewards: list[Any] | None = None,
    ) -> None:
        super().__init__(metric, mode)
        if callable(space):
            raise _unsupported.refusal(
                "a define-by-run function for space; for conditional parameters, put domains"
                " within the alternatives of tune.choice"
            )
        if storage is not None:
            raise _unsupported.refusal("the option storage; results are in the experiment's folder")
        if evaluated_rewards:
            raise _unsupported.refusal("the option evaluated_rewards; without it those points run")
        domains: dict[str, Any] = {}
        for key, value in (space or {}).items():
            _nested.replaced(domains, tuple(key.split("/")), _converted(value))
        search = Search("auto") if sampler is None else _search_like(sampler)
        self._described = search._replace(
            seed=search.seed if seed is None else seed,
            points=list(points_to_evaluate or []),
            space=domains,
        )

    def _search(self) -> Search:
        return self._described


def _search_like(sampler: Any) -> Search:
    kind = type(sampler).__name__
    if kind not in _SAMPLERS:
        raise _unsupported.refusal(
            f"the sampler {kind}; leave it out, or give one of {', '.join(_SAMPLERS)}"
        )
    name, settings = _SAMPLERS[kind]
    options = {ours: getattr(sampler, theirs, None) for theirs, ours in settings.items()}
    # A sampler keeps no seed, but only the generator that it made from one.
    paths = ("_rng", "rng"), ("_cma_rng", "rng"), ("_seed",)
    found = (functools.reduce(lambda at, key: getattr(at, key, None), p, sampler) for p in paths)
    state = next((state for state in found if state is not None), None)
    return Search(name, options, None if state is None else sample.seed_from(state))


def _converted(value: Any) -> Any:
    kind = type(value).__name__
    if kind == "CategoricalDistribution":
        return sample.choice(value.choices)
    if kind not in ("FloatDistribution", "IntDistribution"):
        return _nested.mapped(value, lambda key, child: _converted(child))
    low, high, step = value.low, value.high, value.step
    if kind == "IntDistribution" and step == 1:
        return sample.lograndint(low, high + 1) if value.log else sample.randint(low, high + 1)
    if step is None:
        return sample.loguniform(low, high) if value.log else sample.uniform(low, high)
    # Optuna's steps start at `low`, and Tune's at 0. An ordered choice is searched as a range is.
    values = [low + index * step for index in range(round((high - low) / step) + 1)]
    return sample.choice(v if isinstance(v, int) else float(f"{v:.15g}") for v in values)
