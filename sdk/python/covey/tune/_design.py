"""The search itself: its space, its objectives, its searcher and its scheduler."""

from __future__ import annotations

import math
from typing import Any

from covey.tune import _nested
from covey.tune._space import Message, Space
from covey.tune.result import DEFAULT_METRIC
from covey.tune.schedulers import PopulationBasedTraining, TrialScheduler, create_scheduler
from covey.tune.search import Searcher, create_searcher
from covey.tune.search.sample import Categorical, Float, Integer
from covey.tune.tune_config import Options

# The searchers that need no objective.
_BLIND = ("random", "sobol", "auto", "client")


class Design:
    def __init__(self, options: Options) -> None:
        tune = self._tune = options.tune_config
        searcher = _searcher(tune.search_alg)
        self.search = searcher._search()
        self.scheduler = _scheduler(tune.scheduler)
        self.pbt = self.scheduler if isinstance(self.scheduler, PopulationBasedTraining) else None
        if self.pbt and self.search.client:
            raise ValueError(
                "PopulationBasedTraining changes configs, so it cannot have a Searcher"
            )
        self.goals = _goals(tune, searcher, self.scheduler)
        self.param_space = _as_dict(options.param_space)
        mutations = self.pbt.mutations if self.pbt else {}
        whole = _nested.copied(self.param_space)
        for path, domain in _nested.entries(self.search.space):
            whole = _nested.replaced(whole, path, domain)
        for path, domain in mutations.items():
            if _lacks(whole, path):
                whole = _nested.replaced(whole, path, domain)
        self.space = Space(whole, mutations, driver_draws_all=self.search.client is not None)
        # This labels the mutations' values, so it is needed to read results too.
        self._kind = self.scheduler._kind(self.space)
        self._wants_objective = self.search.name not in _BLIND or (
            self.search.name == "auto" and type(searcher).__name__ == "OptunaSearch"
        )

    @property
    def needs_driver(self) -> bool:
        """Whether the driver has a part in making configs."""
        sources = self.pbt.mutations.values() if self.pbt else ()
        return bool(
            self.space.has_draws
            or self.search.client is not None
            or (self.pbt and self.pbt.custom_explore_fn)
            or not all(isinstance(source, Categorical | Float | Integer) for source in sources)
        )

    def fields(self) -> Message:
        """Of a covey.v1.Experiment."""
        search, parameters = self.search, self.space.parameters()
        grids = [parameter["name"] for parameter in parameters if parameter["grid"]]
        if grids and search.name != "random":
            who = type(search.client).__name__ if search.client else f'the searcher "{search.name}"'
            raise ValueError(
                f"{who} cannot search a grid, but {grids[0]!r} is a grid_search; use tune.choice"
            )
        if self._wants_objective and not self.goals:
            raise ValueError(
                "this searcher learns from results, so TuneConfig needs a metric and a mode"
            )
        if not parameters and search.name not in ("random", "client"):
            raise ValueError(
                f'the searcher "{search.name}" has nothing to search; put domains such as'
                " tune.uniform in param_space"
            )
        points = self.space.points(search.points)
        samples = self._samples()
        trials = len(points) + max(samples - len(search.points), 0) * self.space.grid_size
        name, options = search.name, search.options
        # As a grid, it can be restored with more values, and then runs only the new points.
        if samples == 1 and not points and grids and len(grids) == len(parameters):
            name, options, parameters = "grid", {}, [p | {"grid": False} for p in parameters]
        objectives = [objective(*goal) for goal in self.goals]
        return {
            "parameters": parameters,
            "points": points,
            "search": name,
            "search_options": options if options and (grids or name != "random") else None,
            "trials": None if samples < 0 else min(trials, 2**63 - 1),
            "endless": samples < 0,
            "objective": objectives[0] if objectives else None,
            "more_objectives": objectives[1:],
            "scheduler": self._scheduler(),
        }

    def _samples(self) -> int:
        samples: Any = self._tune.num_samples
        if samples in (-1, math.inf):
            return -1
        if not hasattr(samples, "__index__") or samples < 1:
            raise ValueError(f"num_samples must be 1 or more, or -1 for no limit, not {samples!r}")
        return int(samples)

    def _scheduler(self) -> Message | None:
        scheduler = self.scheduler
        if not self._kind:
            return None
        if not self.goals:
            raise ValueError(
                f"{type(scheduler).__name__} ranks trials, so it needs a metric and a mode; give"
                " them to it, or to TuneConfig"
            )
        own = None
        if scheduler.metric or scheduler.mode:
            metric, mode = self.goals[0]
            own = objective(scheduler.metric or metric, scheduler.mode or mode)
        return self._kind | {"clock": scheduler.time_attr, "objective": own}


def objective(metric: Any, mode: Any) -> Message:
    if not isinstance(metric, str):
        raise ValueError(f"a metric is the name of what trials report, not {metric!r}")
    if mode is None:
        raise ValueError(f'the metric {metric!r} has no mode; add mode="min" or mode="max"')
    if mode not in ("min", "max"):
        raise ValueError(f'mode must be "min" or "max", not {mode!r}')
    return {"minimize" if mode == "min" else "maximize": metric}


def _goals(tune: Any, searcher: Searcher, scheduler: TrialScheduler) -> list[tuple[Any, Any]]:
    """The metrics with their modes. What TuneConfig lacks comes from the searcher or scheduler."""
    metric = tune.metric or searcher.metric or scheduler.metric
    mode = tune.mode or searcher.mode or scheduler.mode
    if searcher.metric and searcher.mode and searcher._search().client is None:
        own = list(zip(*map(_listed, (searcher.metric, searcher.mode)), strict=False))
        if len(own) > 1 and not isinstance(tune.metric, list):
            # TuneConfig's may be the one of them that ranks trials.
            return sorted(own, key=lambda goal: bool(goal[0] != tune.metric))
        if own != list(zip(_listed(metric), _listed(mode), strict=False)):
            raise ValueError(
                f"TuneConfig has the metric {metric!r} and the mode {mode!r}, but its searcher has"
                f" {searcher.metric!r} and {searcher.mode!r}; give them in one place"
            )
    if not metric and not mode:
        return []
    metrics, modes = _listed(metric or DEFAULT_METRIC), _listed(mode)
    if mode is not None and len(metrics) != len(modes):
        raise ValueError(f"each metric needs a mode, but there are {metrics} and {modes}")
    return list(zip(metrics, modes, strict=False))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _searcher(given: Any) -> Searcher:
    if given is None or isinstance(given, str):
        return create_searcher(given or "random")
    if not isinstance(given, Searcher):
        raise TypeError(f"search_alg must be a name or an instance of Searcher, not {given!r:.80}")
    return given


def _scheduler(given: Any) -> TrialScheduler:
    if given is None or isinstance(given, str):
        return create_scheduler(given or "fifo")
    if not isinstance(given, TrialScheduler):
        raise TypeError(
            f"scheduler must be an instance of one in tune.schedulers, not {given!r:.80}"
        )
    return given


def _as_dict(param_space: Any) -> dict[Any, Any]:
    if hasattr(param_space, "to_dict"):
        param_space = param_space.to_dict()
    if param_space is not None and not isinstance(param_space, dict):
        raise TypeError(f"param_space must be a dict, not {param_space!r:.80}")
    return param_space or {}


def _lacks(holder: Any, path: _nested.Path) -> bool:
    """Whether dicts lead up to a key of the path that is not there."""
    if not path or not isinstance(holder, dict) or holder.keys() == {"grid_search"}:
        return False
    return path[0] not in holder or _lacks(holder[path[0]], path[1:])
