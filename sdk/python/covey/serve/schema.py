"""What `serve.status` returns: Ray's fields, and after them those of serve.proto."""

from __future__ import annotations

import collections
import enum
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from covey import _unsupported

__all__ = [
    "ApplicationStatus",
    "ApplicationStatusOverview",
    "DeploymentStatus",
    "DeploymentStatusOverview",
    "DeploymentStatusTrigger",
    "Latency",
    "Listener",
    "ProxyStatus",
    "ReplicaDetails",
    "ReplicaState",
    "RequestCounts",
    "ServeStatus",
]


class ApplicationStatus(enum.StrEnum):
    NOT_STARTED = "NOT_STARTED"
    DEPLOYING = "DEPLOYING"
    DEPLOY_FAILED = "DEPLOY_FAILED"
    RUNNING = "RUNNING"
    UNHEALTHY = "UNHEALTHY"
    DELETING = "DELETING"


class DeploymentStatus(enum.StrEnum):
    UPDATING = "UPDATING"
    HEALTHY = "HEALTHY"
    UNHEALTHY = "UNHEALTHY"
    DEPLOY_FAILED = "DEPLOY_FAILED"
    UPSCALING = "UPSCALING"
    DOWNSCALING = "DOWNSCALING"


class DeploymentStatusTrigger(enum.StrEnum):
    UNSPECIFIED = "UNSPECIFIED"
    CONFIG_UPDATE_STARTED = "CONFIG_UPDATE_STARTED"
    CONFIG_UPDATE_COMPLETED = "CONFIG_UPDATE_COMPLETED"
    UPSCALE_COMPLETED = "UPSCALE_COMPLETED"
    DOWNSCALE_COMPLETED = "DOWNSCALE_COMPLETED"
    AUTOSCALING = "AUTOSCALING"
    REPLICA_STARTUP_FAILED = "REPLICA_STARTUP_FAILED"
    HEALTH_CHECK_FAILED = "HEALTH_CHECK_FAILED"
    INTERNAL_ERROR = "INTERNAL_ERROR"
    DELETING = "DELETING"


class ReplicaState(enum.StrEnum):
    STARTING = "STARTING"
    UPDATING = "UPDATING"
    RECOVERING = "RECOVERING"
    RUNNING = "RUNNING"
    STOPPING = "STOPPING"
    PENDING_MIGRATION = "PENDING_MIGRATION"


class ProxyStatus(enum.StrEnum):
    STARTING = "STARTING"
    HEALTHY = "HEALTHY"
    UNHEALTHY = "UNHEALTHY"
    DRAINING = "DRAINING"
    DRAINED = "DRAINED"


# The head gives its reasons in words, so the trigger follows from the state alone.
_TRIGGERS = {
    "UPDATING": DeploymentStatusTrigger.CONFIG_UPDATE_STARTED,
    "HEALTHY": DeploymentStatusTrigger.CONFIG_UPDATE_COMPLETED,
    "UNHEALTHY": DeploymentStatusTrigger.HEALTH_CHECK_FAILED,
    "DEPLOY_FAILED": DeploymentStatusTrigger.REPLICA_STARTUP_FAILED,
    "UPSCALING": DeploymentStatusTrigger.AUTOSCALING,
    "DOWNSCALING": DeploymentStatusTrigger.AUTOSCALING,
}

# Under which of Ray's states a replica is counted, where Ray lacks its own.
_COUNTED_AS = {"PENDING": "STARTING", "UNHEALTHY": "RUNNING"}


@dataclass
class ReplicaDetails:
    name: str

    # "PENDING", "STARTING", "RUNNING", "UNHEALTHY" or "STOPPING", and why.
    state: str
    reason: str

    version: str
    actor: str
    node: str
    pid: int


@dataclass
class Latency:
    """Over the last minute."""

    p50_ms: float
    p90_ms: float
    p99_ms: float


@dataclass
class RequestCounts:
    """How requests have ended, since the head started."""

    answered: int = 0
    failed: int = 0
    refused: int = 0
    expired: int = 0
    cancelled: int = 0


@dataclass
class DeploymentStatusOverview:
    status: DeploymentStatus
    status_trigger: DeploymentStatusTrigger
    replica_states: dict[ReplicaState, int]

    # As `last_change`, but empty while it is healthy.
    message: str

    last_change: str
    changed_at: float
    target_replicas: int
    replicas: list[ReplicaDetails]

    # Requests that wait for a replica, and that have one.
    queued: int
    ongoing: int

    latency: Latency | None
    counts: RequestCounts

    @staticmethod
    def _of(fields: dict[str, Any]) -> DeploymentStatusOverview:
        replicas = [ReplicaDetails(**replica) for replica in fields["replicas"]]
        states = (ReplicaState(_COUNTED_AS.get(each.state, each.state)) for each in replicas)
        return DeploymentStatusOverview(
            status=DeploymentStatus(fields["state"]),
            status_trigger=_TRIGGERS[fields["state"]],
            replica_states=dict(collections.Counter(states)),
            message="" if fields["state"] == "HEALTHY" else fields["last_change"],
            last_change=fields["last_change"],
            changed_at=fields["changed_at"],
            target_replicas=fields["target_replicas"],
            replicas=replicas,
            queued=fields["queued"],
            ongoing=fields["ongoing"],
            latency=Latency(**fields["latency"]) if "latency" in fields else None,
            counts=RequestCounts(**fields.get("counts", {})),
        )


@dataclass
class ApplicationStatusOverview:
    status: ApplicationStatus
    message: str
    last_deployed_time_s: float
    deployments: dict[str, DeploymentStatusOverview]

    route_prefix: str | None
    ingress: str

    @staticmethod
    def _of(fields: dict[str, Any]) -> ApplicationStatusOverview:
        deployments = fields["deployments"]
        return ApplicationStatusOverview(
            status=ApplicationStatus(fields["state"]),
            message=fields["reason"],
            last_deployed_time_s=fields["deployed_at"],
            deployments={each["name"]: DeploymentStatusOverview._of(each) for each in deployments},
            route_prefix=fields["route_prefix"] or None,
            ingress=fields["ingress"],
        )


@dataclass
class Listener:
    """A worker that has been told to take HTTP requests."""

    node: str

    # HOST:PORT, or else why it does not listen.
    address: str
    error: str

    def _status(self) -> ProxyStatus:
        if self.address:
            return ProxyStatus.HEALTHY
        return ProxyStatus.UNHEALTHY if self.error else ProxyStatus.STARTING


@dataclass
class ServeStatus:
    # By node.
    proxies: dict[str, ProxyStatus] = field(default_factory=dict)
    applications: dict[str, ApplicationStatusOverview] = field(default_factory=dict)
    target_capacity: float | None = None

    listeners: list[Listener] = field(default_factory=list)

    @staticmethod
    def _of(fields: dict[str, Any]) -> ServeStatus:
        listeners = [Listener(**listener) for listener in fields["listeners"]]
        listed = fields["applications"]
        return ServeStatus(
            proxies={listener.node: listener._status() for listener in listeners},
            applications={each["name"]: ApplicationStatusOverview._of(each) for each in listed},
            listeners=listeners,
        )


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return _unsupported.attribute(__name__, name, [])
