"""Where this code is running, and as what."""

from __future__ import annotations

import json
from typing import Any

from covey import _native, _session
from covey._errors import public
from covey._ids import ActorID, JobID, NodeID, PlacementGroupID, TaskID
from covey.actor import ActorHandle
from covey.runtime_env import RuntimeEnv


class RuntimeContext:
    """Ids are hexadecimal text, or None where there is no such thing, as for a driver's task."""

    def get_job_id(self) -> str:
        return _session.require().facts["job"]

    def get_node_id(self) -> str:
        return _session.require().facts["node"]

    def get_worker_id(self) -> str:
        """Of this process."""
        return self.get_node_id() + _session.require().process_id

    def get_task_id(self) -> str | None:
        call = _session.current_call.get()
        return call.id() if call else None

    def get_task_name(self) -> str | None:
        call = _session.current_call.get()
        return call.name() if call else None

    def get_actor_id(self) -> str | None:
        actor = _native.assigned_actor()
        return actor and actor[0].hex()

    def get_actor_name(self) -> str | None:
        actor = _native.assigned_actor()
        return actor and actor[1]

    def get_placement_group_id(self) -> str | None:
        group = _native.assigned_group()
        return group and group[0]

    def get_assigned_resources(self) -> dict[str, float]:
        return _native.assigned_amounts()

    def get_accelerator_ids(self) -> dict[str, list[str]]:
        return {"GPU": _native.assigned_gpus()}

    def get_runtime_env_string(self) -> str:
        return json.dumps(self.runtime_env)

    def is_canceled(self) -> bool:
        """Whether the call that is running here has been cancelled."""
        call = _session.current_call.get()
        return call is not None and call.is_cancelled()

    @property
    def namespace(self) -> str:
        return _session.require().facts["namespace"]

    @property
    def gcs_address(self) -> str:
        """The head's address, in a driver."""
        return _session.require().facts["address"]

    @property
    def runtime_env(self) -> RuntimeEnv:
        return RuntimeEnv(**_session.require().context().settings.runtime_env)

    @property
    def current_actor(self) -> ActorHandle[Any]:
        actor = _native.assigned_actor()
        if actor is None:
            raise RuntimeError("current_actor is only available inside an actor")
        return ActorHandle(_native.ObjectRef(actor[0]), actor[2])

    @property
    def was_current_actor_reconstructed(self) -> bool:
        actor = _native.assigned_actor()
        return actor is not None and actor[4] > 0

    @property
    def should_capture_child_tasks_in_placement_group(self) -> bool:
        group = _native.assigned_group()
        return group is not None and group[1]

    @property
    def job_id(self) -> JobID:
        return JobID.from_hex(self.get_job_id())

    @property
    def node_id(self) -> NodeID:
        return NodeID.from_hex(self.get_node_id())

    @property
    def task_id(self) -> TaskID | None:
        return TaskID.from_hex(text) if (text := self.get_task_id()) else None

    @property
    def actor_id(self) -> ActorID | None:
        return ActorID.from_hex(text) if (text := self.get_actor_id()) else None

    @property
    def current_placement_group_id(self) -> PlacementGroupID:
        text = self.get_placement_group_id()
        return PlacementGroupID.from_hex(text) if text else PlacementGroupID.nil()


@public
def get_runtime_context() -> RuntimeContext:
    _session.require()
    return RuntimeContext()


@public
def get_gpu_ids() -> list[int | str]:
    """This process's GPUs, as its CUDA_VISIBLE_DEVICES names them."""
    _session.require()
    return [int(name) if name.isdigit() else name for name in _native.assigned_gpus()]
