"""How the points of a search are chosen."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from covey import _native, _unsupported
from covey._errors import public
from covey.tune.search.basic_variant import BasicVariantGenerator
from covey.tune.search.optuna import OptunaSearch
from covey.tune.search.sample import grid_search
from covey.tune.search.searcher import BuiltInSearch, ConcurrencyLimiter, Searcher

__all__ = [
    "BasicVariantGenerator",
    "BuiltInSearch",
    "ConcurrencyLimiter",
    "OptunaSearch",
    "Searcher",
    "create_searcher",
    "grid_search",
]

_BY_NAME: dict[str, type[Searcher]] = {
    "random": BasicVariantGenerator,
    "variant_generator": BasicVariantGenerator,
    "optuna": OptunaSearch,
}


@public
def create_searcher(search_alg: str, **kwargs: Any) -> Searcher:
    """The searcher that has this name: one of Ray's, or "sobol", "tpe", "cmaes", "gp" or "auto"."""
    name = search_alg.lower()
    if name in _BY_NAME:
        return _BY_NAME[name](**kwargs)
    if name in BuiltInSearch.NAMES:
        return BuiltInSearch(name, **kwargs)
    known = [*_BY_NAME, *BuiltInSearch.NAMES]
    if _unsupported.is_missing(__name__, name):
        raise _unsupported.refusal(f'the searcher "{name}"; "auto" chooses one of its own')
    hint = _native.did_you_mean(name, known) or f"; there are {', '.join(known)}"
    raise ValueError(f'there is no searcher "{search_alg}"{hint}')


_unsupported.share_module("covey.tune.search.searcher", "covey.tune.search.concurrency_limiter")
_unsupported.share_module("covey.tune.search.sample", "covey.tune.search.variant_generator")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return _unsupported.attribute(__name__, name, [])
