"""Tasks, actors and objects on a Covey cluster, with the names and defaults of Ray's core API."""

from __future__ import annotations

from typing import TYPE_CHECKING

from covey import _errors, _futures, _native, _serialization, _unsupported, actor, exceptions, util
from covey._api import (
    available_resources,
    cancel,
    cluster_resources,
    get,
    kill,
    nodes,
    put,
    remote,
    wait,
)
from covey._ids import ActorID, JobID, NodeID, PlacementGroupID, TaskID
from covey._init import init, is_initialized, shutdown
from covey._native import ObjectRef
from covey._streams import DynamicObjectRefGenerator, ObjectRefGenerator
from covey.actor import get_actor, method
from covey.runtime_context import get_gpu_ids, get_runtime_context

__all__ = [
    "ActorID",
    "DynamicObjectRefGenerator",
    "JobID",
    "NodeID",
    "ObjectRef",
    "ObjectRefGenerator",
    "PlacementGroupID",
    "TaskID",
    "actor",
    "available_resources",
    "cancel",
    "cluster_resources",
    "exceptions",
    "get",
    "get_actor",
    "get_gpu_ids",
    "get_runtime_context",
    "init",
    "is_initialized",
    "kill",
    "method",
    "nodes",
    "put",
    "remote",
    "shutdown",
    "util",
    "wait",
]
__version__ = _native.VERSION

_native.set_hooks(_serialization.pickle_value, _errors.error_for, _futures.future_of)
_unsupported.refuse_imports()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        submodules = ["air", "cloudpickle", "cluster_utils", "serve", "train", "tune", "types"]
        return _unsupported.attribute(__name__, name, submodules)
