"""What a task or an actor holds, and where it goes."""

from __future__ import annotations

from typing import NamedTuple

from covey import _options
from covey._options import Options
from covey.util.placement_group import PlacementGroup
from covey.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)


class Shape(NamedTuple):
    """As in work.proto."""

    amounts: tuple[tuple[str, float], ...]
    needs_cpu_node: bool = False
    spread: bool = False
    node: int | None = None
    soft: bool = False
    group: str | None = None
    bundle: int = -1
    captures_children: bool = False


def shape_of(options: Options, parents_group: tuple[str, bool] | None, is_actor: bool) -> Shape:
    amounts = _options.amounts(options)
    # An actor that asks for nothing holds nothing, but goes only where there are CPUs.
    holds_no_cpu = is_actor and amounts.keys() <= {"memory"}
    if not holds_no_cpu:
        amounts.setdefault("CPU", 1)
    shape = Shape(tuple(sorted(amounts.items())), needs_cpu_node=holds_no_cpu)
    strategy = options.get("scheduling_strategy")
    if isinstance(group := options.get("placement_group"), PlacementGroup):
        if strategy is not None:
            raise ValueError("give either placement_group or scheduling_strategy, not both")
        strategy = PlacementGroupSchedulingStrategy(
            group,
            options.get("placement_group_bundle_index", -1),
            options.get("placement_group_capture_child_tasks"),
        )

    captor = parents_group[0] if parents_group and parents_group[1] else None
    if strategy is None and captor:
        return shape._replace(needs_cpu_node=False, group=captor, captures_children=True)
    if isinstance(strategy, PlacementGroupSchedulingStrategy):
        return _in_group(shape, strategy, captures_by_default=captor is not None)
    if isinstance(strategy, NodeAffinitySchedulingStrategy):
        return shape._replace(node=int(strategy.node_id, 16) % 2**64, soft=strategy.soft)
    return shape._replace(spread=strategy == "SPREAD")


def _in_group(
    shape: Shape, strategy: PlacementGroupSchedulingStrategy, captures_by_default: bool
) -> Shape:
    group, index = strategy.placement_group, strategy.placement_group_bundle_index
    if group is None or group.is_empty:
        return shape
    bundles = group.bundle_specs
    if not -1 <= index < len(bundles):
        raise ValueError(
            f"placement_group_bundle_index is {index}, but must be -1 for any bundle, or else"
            f" 0 to {len(bundles) - 1}"
        )
    candidates = bundles if index == -1 else [bundles[index]]
    if not any(all(b.get(name, 0) >= amount for name, amount in shape.amounts) for b in candidates):
        raise ValueError(
            f"the request {dict(shape.amounts)} cannot fit into any of these bundles of its"
            f" placement group: {candidates!s:.300}"
        )
    captures = strategy.placement_group_capture_child_tasks
    return shape._replace(
        needs_cpu_node=False,
        group=group.id.hex(),
        bundle=index,
        captures_children=captures_by_default if captures is None else captures,
    )
