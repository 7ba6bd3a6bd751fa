"""The resources of a trial, and of the tasks and actors that it starts."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from covey import _native, _options
from covey._errors import public

_STRATEGIES = ("PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD")
_STANDARD = {"cpu": "CPU", "gpu": "GPU", "memory": "memory"}


class PlacementGroupFactory:
    """The first bundle is the trial's own. The rest are reserved for what it starts."""

    @public
    def __init__(self, bundles: Sequence[Mapping[str, float]], strategy: str = "PACK") -> None:
        if not isinstance(bundles, list | tuple) or not bundles:
            raise ValueError(f"bundles must be a list of one dict or more, not {bundles!r:.80}")
        if strategy not in _STRATEGIES:
            raise ValueError(f"strategy must be one of {', '.join(_STRATEGIES)}, not {strategy!r}")
        self._own, *others = map(_checked, bundles)
        self._reserved = [bundle for bundle in others if bundle]
        self.strategy = strategy

    @property
    def head_bundle_is_empty(self) -> bool:
        return not self._own

    @property
    def head_cpus(self) -> float:
        return self._own.get("CPU", 0.0)

    @property
    def bundles(self) -> list[dict[str, float]]:
        """Those that are not empty."""
        return [dict(bundle) for bundle in (self._own, *self._reserved) if bundle]

    @property
    def required_resources(self) -> dict[str, float]:
        total: dict[str, float] = collections.defaultdict(float)
        for bundle in self.bundles:
            for name, amount in bundle.items():
                total[name] += amount
        return dict(total)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlacementGroupFactory) and self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(frozenset(self._own.items()))

    def __repr__(self) -> str:
        return f"PlacementGroupFactory({[self._own, *self._reserved]}, {self.strategy!r})"

    def _fields(self) -> dict[str, Any]:
        """As covey.v1.Experiment and covey.v1.Preparation have them."""
        bundles = [{"resources": bundle} for bundle in self._reserved]
        return {
            "resources": {"CPU": 0.0} | self._own,
            "children": {"bundles": bundles, "strategy": self.strategy} if bundles else None,
        }


class Resources(PlacementGroupFactory):
    """A trial's own share and, as `extra_`, one bundle for all that it starts."""

    @public
    def __init__(
        self,
        cpu: float = 1,
        gpu: float = 0,
        memory: float = 0,
        *,
        extra_cpu: float = 0,
        extra_gpu: float = 0,
        extra_memory: float = 0,
        custom_resources: Mapping[str, float] | None = None,
        extra_custom_resources: Mapping[str, float] | None = None,
    ) -> None:
        own = {"CPU": cpu, "GPU": gpu, "memory": memory, **(custom_resources or {})}
        extra = {"CPU": extra_cpu, "GPU": extra_gpu, "memory": extra_memory}
        super().__init__([own, {**extra, **(extra_custom_resources or {})}])
        self.cpu, self.gpu, self.memory = cpu, gpu, memory
        self.extra_cpu, self.extra_gpu, self.extra_memory = extra_cpu, extra_gpu, extra_memory


def _checked(bundle: Mapping[str, float]) -> dict[str, float]:
    if not isinstance(bundle, Mapping) or not all(
        isinstance(name, str) and _options.is_number(amount) for name, amount in bundle.items()
    ):
        raise TypeError(f"resources must be a dict of amounts by name, not {bundle!r:.80}")
    return _native.check_resources({_STANDARD.get(k, k): float(v) for k, v in bundle.items()})


def resource_dict_to_pg_factory(spec: Any = None) -> PlacementGroupFactory:
    """1 CPU if nothing is asked for. Otherwise what is left out is 0."""
    if isinstance(spec, PlacementGroupFactory):
        return spec
    if spec is not None and not isinstance(spec, Mapping):
        raise TypeError(
            "resources must be a dict, a tune.Resources or a tune.PlacementGroupFactory, not"
            f" {spec!r:.80}"
        )
    own: dict[str, float] = {}
    extra: dict[str, float] = {}
    for key, amount in (spec or {"CPU": 1}).items():
        name = str(key).removeprefix("extra_")
        bundle = own if name == key else extra
        bundle.update(amount or {} if name == "custom_resources" else {name: amount})
    return PlacementGroupFactory([own, extra])
