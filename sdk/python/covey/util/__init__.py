"""Placement groups, pools of actors, queues and other helpers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from covey import _native, _session, _unsupported
from covey._errors import public
from covey._serialization import deregister_serializer, register_serializer
from covey.util.actor_pool import ActorPool
from covey.util.placement_group import (
    get_current_placement_group,
    get_placement_group,
    placement_group,
    placement_group_table,
    remove_placement_group,
)

__all__ = [
    "ActorPool",
    "deregister_serializer",
    "get_current_placement_group",
    "get_node_ip_address",
    "get_placement_group",
    "list_named_actors",
    "placement_group",
    "placement_group_table",
    "register_serializer",
    "remove_placement_group",
]


@public
def list_named_actors(all_namespaces: bool = False) -> list[Any]:
    """The live actors' names in this namespace, or else dicts with "name" and "namespace"."""
    own = _session.require().facts["namespace"]
    names = _native.actor_names()
    if all_namespaces:
        return [{"name": name, "namespace": namespace} for namespace, name in names]
    return [name for namespace, name in names if namespace == own]


@public
def get_node_ip_address() -> str:
    """Where other nodes reach this one."""
    from covey._api import nodes

    own = _session.current and _session.current.facts["node"]
    addresses = (n["NodeManagerAddress"] for n in (nodes() if own else []) if n["NodeID"] == own)
    return next(addresses, "127.0.0.1")


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return _unsupported.attribute(__name__, name, ["queue"])
