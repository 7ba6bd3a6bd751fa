"""Serves models, with the names and defaults of Ray Serve.

Replicas, scaling and rollouts are the head's, and routing and HTTP are each worker's. This package
describes an application to them, and runs the user's code.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from covey import _unsupported
from covey.serve._context import get_replica_context
from covey.serve.api import (
    delete,
    get_app_handle,
    get_deployment,
    get_deployment_handle,
    list_deployments,
    run,
    shutdown,
    shutdown_async,
    start,
    status,
)
from covey.serve.config import HTTPOptions
from covey.serve.deployment import Application, Deployment, deployment

__all__ = [
    "Application",
    "Deployment",
    "HTTPOptions",
    "batch",
    "delete",
    "deployment",
    "get_app_handle",
    "get_deployment",
    "get_deployment_handle",
    "get_multiplexed_model_id",
    "get_replica_context",
    "ingress",
    "list_deployments",
    "multiplexed",
    "run",
    "shutdown",
    "shutdown_async",
    "start",
    "status",
]

_unsupported.share_module("covey.serve._context", "covey.serve.context")

# A process that only calls a handle needs none of these modules, nor the asyncio that they import.
_LOADED_ON_USE = {
    "batch": "batching",
    "get_multiplexed_model_id": "multiplex",
    "ingress": "_ingress",
    "multiplexed": "multiplex",
}

if TYPE_CHECKING:
    from covey.serve._ingress import ingress
    from covey.serve.batching import batch
    from covey.serve.multiplex import get_multiplexed_model_id, multiplexed
else:

    def __getattr__(name: str) -> object:
        if name not in _LOADED_ON_USE:
            return _unsupported.attribute(__name__, name, ["batching", "multiplex"])
        module = importlib.import_module(f"{__name__}.{_LOADED_ON_USE[name]}")
        found = globals()[name] = getattr(module, name)
        return found
