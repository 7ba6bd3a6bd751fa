"""Searchers: the user's own, which run in the driver, and the head's."""

from __future__ import annotations

import pickle
from typing import Any, NamedTuple, NoReturn

from covey import _native, _serialization, _unsupported
from covey._errors import public


class Search(NamedTuple):
    """What a searcher asks of the head."""

    # As in covey.v1.Experiment.
    name: str
    options: dict[str, Any] = {}
    seed: int | None = None
    parallel: int | None = None
    in_batches: bool = False

    # Configs to run first, and domains to add to param_space.
    points: list[dict[str, Any]] = []
    space: dict[str, Any] = {}

    # For the search "client".
    client: Searcher | None = None


class Searcher:
    """Subclass it to choose the points yourself. It runs in the driver.

    It hears of every result and every end that came before it is asked for another point. Its
    `get_state` is pickled into the experiment's folder as it goes, for `Tuner.restore`.
    """

    FINISHED = "FINISHED"

    _metric: Any = None
    _mode: Any = None

    def __init__(
        self, metric: str | list[str] | None = None, mode: str | list[str] | None = None
    ) -> None:
        self._metric = metric
        self._mode = mode

    @property
    def metric(self) -> Any:
        return self._metric

    @property
    def mode(self) -> Any:
        return self._mode

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any
    ) -> bool:
        """Gets TuneConfig's metric and mode, and param_space. True if it will search that space."""
        return False

    def set_max_concurrency(self, max_concurrent: int) -> bool:
        """Tells of the limit on running trials, which is kept whatever this returns."""
        return False

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        """Values for a trial's config; None to be asked again later; or FINISHED."""
        raise NotImplementedError(f"{type(self).__name__} must define suggest()")

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """`result` is flat, with "a/b" for a nested key."""

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        """`result` is the last one. A trial that has failed has none."""

    def get_state(self) -> Any:
        """By default, all of its attributes."""
        return vars(self)

    def set_state(self, state: Any) -> None:
        vars(self).update(state)

    def save(self, checkpoint_path: str) -> None:
        with open(checkpoint_path, "wb") as file:
            file.write(_serialization.dumps(self.get_state()))

    def restore(self, checkpoint_path: str) -> None:
        with open(checkpoint_path, "rb") as file:
            self.set_state(pickle.load(file))

    def _search(self) -> Search:
        return Search("client", client=self)


class HeadsSearcher(Searcher):
    """Describes a searcher that runs in the head, so its methods are never called."""

    def __init_subclass__(cls) -> None:
        for name in "suggest", "on_trial_result", "on_trial_complete":
            if name in vars(cls):
                raise _unsupported.refusal(
                    f"overriding {name} of {cls.__bases__[0].__name__}, which runs in the head;"
                    " subclass Searcher instead"
                )

    @public
    def suggest(self, trial_id: str) -> NoReturn:
        raise _unsupported.refusal(f"calling {type(self).__name__}.suggest; it runs in the head")

    @public
    def save(self, checkpoint_path: str) -> None:
        raise _unsupported.refusal("saving a searcher by itself; Tuner.restore goes on with it")

    restore = restore_from_dir = save  # type: ignore[assignment]


class BuiltInSearch(HeadsSearcher):
    """One of Covey's searchers, with settings: `BuiltInSearch("tpe", startup_trials=20)`."""

    NAMES = ("auto", "tpe", "gp", "cmaes", "sobol")
    _SETTINGS = """startup_trials candidates multivariate good_fraction prior_weight sigma restarts
        acquisition"""

    @public
    def __init__(
        self,
        name: str = "auto",
        *,
        metric: str | list[str] | None = None,
        mode: str | list[str] | None = None,
        points_to_evaluate: list[dict[str, Any]] | None = None,
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(metric, mode)
        if name not in self.NAMES:
            raise ValueError(f"name must be one of {', '.join(self.NAMES)}, not {name!r}")
        for key in settings.keys() - self._SETTINGS.split():
            hint = _native.did_you_mean(key, self._SETTINGS.split())
            raise ValueError(f'"{key}" is not a setting of a searcher{hint}')
        options = {key: v.upper() if isinstance(v, str) else v for key, v in settings.items()}
        self._described = Search(name, options, seed, points=list(points_to_evaluate or []))

    def _search(self) -> Search:
        return self._described


class ConcurrencyLimiter(Searcher):
    """Runs at most `max_concurrent` trials at once. With `batch`, the next wait for all of them."""

    @public
    def __init__(self, searcher: Searcher, max_concurrent: int, batch: bool = False) -> None:
        if not isinstance(searcher, Searcher):
            raise TypeError(f"ConcurrencyLimiter takes a Searcher, not {searcher!r:.80}")
        if not max_concurrent >= 1:
            raise ValueError(f"max_concurrent must be 1 or more, not {max_concurrent!r}")
        super().__init__(searcher.metric, searcher.mode)
        self.searcher = searcher
        self.max_concurrent = max_concurrent
        self.batch = batch

    def _search(self) -> Search:
        inner = self.searcher._search()
        limit = min(int(self.max_concurrent), inner.parallel or int(self.max_concurrent))
        return inner._replace(parallel=limit, in_batches=self.batch or inner.in_batches)
