"""A param_space with markers in place of its domains, and the config that it gives at a point."""

from __future__ import annotations

import pickle
from typing import Any

from covey.tune import _nested
from covey.tune._nested import Path
from covey.tune.search.sample import Domain

Scalar = str | int | float | bool

# The values of the head's parameters, by name.
Point = dict[str, Scalar]

# What the driver has put in a trial's config, in order. Pickled, this is the trial's payload.
Overrides = dict[Path, Any]


class Slot:
    """Stands for the value of a parameter."""

    def __init__(self, name: str) -> None:
        self.name = name
        # The choices that the head knows only by a label. Each is a skeleton itself.
        self.labelled: dict[Scalar | None, Any] = {}


class Drawn:
    """Stands for a value that the driver draws. Its domain stays there."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain

    def __reduce__(self) -> tuple[Any, ...]:
        return Drawn, (None,)


def filled(skeleton: Any, point: Point) -> Any:
    """Its containers are new. It still has the markers of what is `Drawn`."""
    if isinstance(skeleton, Slot):
        value = point.get(skeleton.name)
        return filled(skeleton.labelled[value], point) if value in skeleton.labelled else value
    return _nested.mapped(skeleton, lambda key, child: filled(child, point))


def overrides_in(payload: bytes) -> Overrides:
    return dict(pickle.loads(payload)) if payload else {}


def config_of(skeleton: Any, point: Point, overrides: Overrides) -> dict[str, Any]:
    config: dict[str, Any] = filled(skeleton, point)
    for path, value in overrides.items():
        config = _nested.replaced(config, path, _nested.copied(value))
    return config
