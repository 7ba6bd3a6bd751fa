"""Values for the option `scheduling_strategy`."""

from __future__ import annotations

from typing import NoReturn

from covey import _unsupported
from covey._errors import public
from covey._ids import NodeID
from covey.util.placement_group import PlacementGroup


class PlacementGroupSchedulingStrategy:
    """Run in one of a placement group's bundles: a given one, or with -1 any."""

    @public
    def __init__(
        self,
        placement_group: PlacementGroup | None,
        placement_group_bundle_index: int = -1,
        placement_group_capture_child_tasks: bool | None = None,
    ) -> None:
        if not isinstance(placement_group, PlacementGroup | None):
            raise TypeError(f"expected a placement group, not {placement_group!r:.80}")
        self.placement_group = placement_group
        self.placement_group_bundle_index = placement_group_bundle_index
        self.placement_group_capture_child_tasks = placement_group_capture_child_tasks


class NodeAffinitySchedulingStrategy:
    """Run on one node or, with `soft`, on any other if that one is gone or too small."""

    @public
    def __init__(self, node_id: str | NodeID, soft: bool) -> None:
        text = node_id.hex() if isinstance(node_id, NodeID) else node_id
        if not isinstance(text, str) or not text or text.strip("0123456789abcdefABCDEF"):
            raise ValueError(f'node_id must be a "NodeID" of covey.nodes(), not {node_id!r:.80}')
        self.node_id = text
        self.soft = bool(soft)


@public
def NodeLabelSchedulingStrategy(*args: object, **kwargs: object) -> NoReturn:
    raise _unsupported.refusal("NodeLabelSchedulingStrategy; give nodes custom resources instead")


SchedulingStrategyT = str | PlacementGroupSchedulingStrategy | NodeAffinitySchedulingStrategy | None
