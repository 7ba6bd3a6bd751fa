"""Which trials get more time. These classes describe schedulers, which run in the head."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from covey import _native, _unsupported
from covey._errors import public
from covey.tune.schedulers.pbt import PopulationBasedTraining
from covey.tune.schedulers.trial_scheduler import (
    ASHAScheduler,
    AsyncHyperBandScheduler,
    FIFOScheduler,
    HyperBandScheduler,
    MedianStoppingRule,
    TrialScheduler,
)

__all__ = [
    "ASHAScheduler",
    "AsyncHyperBandScheduler",
    "FIFOScheduler",
    "HyperBandScheduler",
    "MedianStoppingRule",
    "PopulationBasedTraining",
    "TrialScheduler",
    "create_scheduler",
]

_BY_NAME: dict[str, type[TrialScheduler]] = {
    "fifo": FIFOScheduler,
    "asha": ASHAScheduler,
    "async_hyperband": ASHAScheduler,
    "asynchyperband": ASHAScheduler,
    "hyperband": HyperBandScheduler,
    "median_stopping_rule": MedianStoppingRule,
    "medianstopping": MedianStoppingRule,
    "pbt": PopulationBasedTraining,
}


@public
def create_scheduler(scheduler: str, **kwargs: Any) -> TrialScheduler:
    name = scheduler.lower()
    if name in _BY_NAME:
        return _BY_NAME[name](**kwargs)
    if name in ("hb_bohb", "pb2", "pbt_replay", "resource_changing"):
        raise _unsupported.refusal(f'the scheduler "{name}"')
    hint = _native.did_you_mean(name, list(_BY_NAME)) or f"; there are {', '.join(_BY_NAME)}"
    raise ValueError(f'there is no scheduler "{scheduler}"{hint}')


_unsupported.share_module(
    f"{__name__}.trial_scheduler",
    f"{__name__}.async_hyperband",
    f"{__name__}.hyperband",
    f"{__name__}.median_stopping_rule",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return _unsupported.attribute(__name__, name, [])
