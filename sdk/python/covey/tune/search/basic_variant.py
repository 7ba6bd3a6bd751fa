"""The default searcher."""

from __future__ import annotations

from typing import Any

from covey.tune.search.sample import seed_from
from covey.tune.search.searcher import HeadsSearcher, Search


class BasicVariantGenerator(HeadsSearcher):
    """Passes over all grids `num_samples` times, and draws the other parameters at random.

    Args:
        points_to_evaluate: Configs, or parts of them, to run first. Each counts as one sample.
        max_concurrent: The most trials to run at once, or 0 for no limit.
        constant_grid_search: Draw once for each pass, instead of at each point of the grid.
        random_state: A seed, or a NumPy generator to take one from.
    """

    def __init__(
        self,
        points_to_evaluate: list[dict[str, Any]] | None = None,
        max_concurrent: int = 0,
        constant_grid_search: bool = False,
        random_state: Any = None,
    ) -> None:
        super().__init__()
        self.max_concurrent = max_concurrent
        self._points = list(points_to_evaluate or [])
        self._options = {"constant_grid": True} if constant_grid_search else {}
        self._seed = None if random_state is None else seed_from(random_state)

    def _search(self) -> Search:
        parallel = self.max_concurrent or None
        return Search("random", self._options, self._seed, parallel, points=self._points)
