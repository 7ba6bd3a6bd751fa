"""What a replica knows of itself, and of the request that it runs."""

from __future__ import annotations

import contextvars
import dataclasses
from typing import Any, NamedTuple

from covey._errors import public
from covey.serve.exceptions import RayServeException

# The keyword argument in which a handle sends its multiplexed model id.
MODEL_ID_ARGUMENT = "_covey_model_id"

# Of the request that this thread or coroutine is running.
model_id: contextvars.ContextVar[str] = contextvars.ContextVar("covey_model_id", default="")


class DeploymentID(NamedTuple):
    name: str
    app_name: str


class ReplicaID(NamedTuple):
    unique_id: str
    deployment_id: DeploymentID


@dataclasses.dataclass
class ReplicaContext:
    app_name: str
    deployment: str

    # As the status has it, such as "Model#7".
    replica_tag: str

    # The instance or the function. None while the constructor runs.
    servable_object: Any = None

    # As of the replica's start.
    max_ongoing_requests: int | None = None

    @property
    def replica_id(self) -> ReplicaID:
        return ReplicaID(self.replica_tag, DeploymentID(self.deployment, self.app_name))


# None unless this process is a replica.
replica: ReplicaContext | None = None


def set_replica(application: str, deployment: str, name: str) -> ReplicaContext:
    global replica
    replica = ReplicaContext(application, deployment, name)
    return replica


@public
def get_replica_context() -> ReplicaContext:
    """The application, the deployment and the replica in which this code runs."""
    if replica is None:
        raise RayServeException("get_replica_context can only be called inside a deployment")
    return replica
