"""Resources that are reserved together: all of the bundles, or none."""

from __future__ import annotations

from typing import Any

from covey import _native, _session, _unsupported
from covey._errors import public
from covey._ids import PlacementGroupID
from covey._native import ObjectRef
from covey.exceptions import RayError

Bundle = dict[str, float]

_STRATEGIES = ("PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD")


class PlacementGroup:
    """A name for a group. The group lasts until it is removed, or its owner ends."""

    def __init__(self, id: PlacementGroupID, bundle_cache: list[Bundle] | None = None) -> None:
        self.id = id
        self._bundles = bundle_cache
        self._ready: ObjectRef[PlacementGroup] | None = None

    @staticmethod
    def empty() -> PlacementGroup:
        return PlacementGroup(PlacementGroupID.nil(), [])

    @property
    def is_empty(self) -> bool:
        return self.id.is_nil()

    @property
    def bundle_specs(self) -> list[Bundle]:
        if self._bundles is None:
            self._bundles = _native.describe_group(self.id.hex())[0]["bundles"]
        return self._bundles

    @property
    def bundle_count(self) -> int:
        return len(self.bundle_specs)

    @public
    def ready(self) -> ObjectRef[PlacementGroup]:
        """Has the group as its value once that is placed, and fails if it never will be."""
        _session.require()
        if self._ready is None:
            self._ready = ObjectRef(self.id.binary())
        return self._ready

    @public
    def wait(self, timeout_seconds: float | None = 30) -> bool:
        """Whether the group is placed within that time."""
        try:
            _native.get(self.ready(), timeout_seconds)
        except RayError:
            return False
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlacementGroup) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __reduce__(self) -> tuple[Any, ...]:
        return PlacementGroup, (self.id, self._bundles)

    def __repr__(self) -> str:
        return f"PlacementGroup({self.id.hex()})"


@public
def placement_group(
    bundles: list[Bundle],
    strategy: str = "PACK",
    name: str = "",
    lifetime: str | None = None,
    bundle_label_selector: None = None,
) -> PlacementGroup:
    """Asks for a group, and returns without waiting for it.

    Args:
        bundles: Amounts, such as {"CPU": 2, "GPU": 1}. Each bundle lies on one node.
        strategy: PACK or SPREAD for few or many nodes. STRICT_PACK for one node, and STRICT_SPREAD
            for one node each.
        name: For `get_placement_group`.
        lifetime: "detached" for a group that outlasts its creator.
    """
    if bundle_label_selector is not None:
        raise _unsupported.refusal("bundle_label_selector")
    if not isinstance(bundles, list) or not bundles:
        raise ValueError(f"bundles must be a list of one or more dicts, not {bundles!r:.80}")
    checked = list(map(_checked, bundles))
    if strategy not in _STRATEGIES:
        hint = _native.did_you_mean(str(strategy).upper(), _STRATEGIES)
        raise ValueError(
            f"strategy must be one of {', '.join(_STRATEGIES)}, not {strategy!r}{hint}"
        )
    if lifetime not in (None, "detached"):
        raise ValueError(f'lifetime must be None or "detached", not {lifetime!r}')
    if not isinstance(name, str | None):
        raise TypeError(f"name must be a string, not {name!r:.80}")
    namespace = _session.require().facts["namespace"]
    ready = _native.new_ref()
    group = PlacementGroup(PlacementGroupID(ready.binary()), checked)
    group._ready = ready
    _native.create_group(ready, group, checked, strategy, name or "", namespace, bool(lifetime))
    return group


def _checked(bundle: object) -> Bundle:
    if not isinstance(bundle, dict) or not all(
        isinstance(name, str) and hasattr(amount, "__float__") for name, amount in bundle.items()
    ):
        raise ValueError(f'a bundle must be a dict such as {{"CPU": 1}}, not {bundle!r:.80}')
    amounts = _native.check_resources({name: float(amount) for name, amount in bundle.items()})
    if not amounts:
        raise ValueError(f"a bundle must have more than 0 of something, unlike {bundle}")
    return amounts


@public
def remove_placement_group(placement_group: PlacementGroup) -> None:
    """Frees the group's resources, and ends the tasks and actors in it."""
    _native.remove_group(_id_of(placement_group))


def _id_of(group: object) -> str:
    if not isinstance(group, PlacementGroup):
        raise TypeError(f"expected a placement group, not {group!r:.80}")
    return group.id.hex()


@public
def get_placement_group(placement_group_name: str) -> PlacementGroup:
    """The group with this name. ValueError if there is none."""
    if not isinstance(placement_group_name, str) or not placement_group_name:
        raise ValueError(f"expected a placement group's name, not {placement_group_name!r:.80}")
    (found,) = _native.find_group(placement_group_name, _session.require().facts["namespace"])
    return PlacementGroup(PlacementGroupID.from_hex(found["id"]), found["bundles"])


def get_current_placement_group() -> PlacementGroup | None:
    """The group that this task or actor runs in."""
    assigned = _native.assigned_group()
    return assigned and PlacementGroup(PlacementGroupID.from_hex(assigned[0]))


@public
def placement_group_table(placement_group: PlacementGroup | None = None) -> dict[str, Any]:
    """The state of one group, which is empty if that is long gone, or else of all by their ids."""
    _session.require()
    if placement_group is None:
        return {group["id"]: _row(group) for group in _native.list_groups()}
    try:
        return _row(_native.describe_group(_id_of(placement_group))[0])
    except ValueError:
        return {}


def _row(group: dict[str, Any]) -> dict[str, Any]:
    nodes = group["nodes"] or [""] * len(group["bundles"])
    return {
        "placement_group_id": group["id"],
        "name": group["name"],
        "strategy": group["strategy"],
        "state": group["state"],
        "reason": group["reason"],
        "bundles": dict(enumerate(group["bundles"])),
        "bundles_to_node_id": dict(enumerate(nodes)),
    }
