"""Describes an application to the head, which rolls it out."""

from __future__ import annotations

import contextlib
import json
import pickle
import sys
import types
from typing import Any

from covey import _calls, _native, _placement, _serialization, _session
from covey._native import ObjectRef
from covey._options import Options
from covey.runtime_env import RuntimeEnv
from covey.serve import _checks, _context, _control, _fingerprint, _logs, _settings
from covey.serve._snapshot import Snapshot, Surroundings
from covey.serve._spec import Blueprint
from covey.serve.deployment import Application, node_handles
from covey.serve.exceptions import BadOptionError
from covey.serve.handle import DeploymentHandle


def deploy(
    ingress: Application,
    name: str,
    route_prefix: str | None,
    blocking: bool,
    logging_config: object = None,
) -> DeploymentHandle[Any]:
    _checks.application_name(name)
    _checks.route_prefix(route_prefix)
    level = _logs.level_in(logging_config)
    _refuse_to_deploy_for_ever(name)
    nodes = _nodes_of(ingress)
    for node in nodes:
        _check(node, is_ingress=node is ingress)
    handles = _handles_for(nodes, name)
    snapshot = Snapshot(_session.require())
    token = node_handles.set(handles)
    try:
        described = [
            _describe(node, handles[node].deployment_name, snapshot, level) for node in nodes
        ]
    finally:
        node_handles.reset(token)
    specs = [spec for spec, _ in described]
    before = _outline(name)
    done = _control.change(
        {"deploy": {"name": name, "route_prefix": route_prefix, "deployments": specs}},
        [replica for _, replica in described],
    )
    if blocking:
        _control.wait_for(done)
        if before is not None and before == _outline(name):
            # Ray restarts them, and programs count on that to load a model's file again.
            print(
                f"covey: nothing has changed in the application {name}, so its replicas are kept;"
                " to restart those of a deployment, give it a new version",
                file=sys.stderr,
            )
    return handles[ingress]


def _refuse_to_deploy_for_ever(name: str) -> None:
    replica = _context.replica
    if replica is not None and replica.app_name == name and replica.servable_object is None:
        raise RuntimeError(
            f"a replica of the application {name} tried to deploy that again while it was starting;"
            ' if a module does so when it is imported, put that under `if __name__ == "__main__":`'
        )


def _outline(name: str) -> object:
    """All that a rollout may change of an application. None unless it has replicas to keep."""
    application = _control.applications().get(name)
    if application is None or not any(each["replicas"] for each in application["deployments"]):
        return None
    return application["route_prefix"], {
        each["name"]: (each.get("options"), {replica["actor"] for replica in each["replicas"]})
        for each in application["deployments"]
    }


def _nodes_of(ingress: Application) -> list[Application]:
    """Each once, and after those that it calls."""
    finished: list[Application] = []

    def visit(node: Application, above: list[Application]) -> None:
        if node in above:
            raise BadOptionError(f"{node._deployment.name} is among its own arguments")
        if node not in finished:
            for child in _children_of(node):
                visit(child, [*above, node])
            finished.append(node)

    visit(ingress, [])
    return finished


def _children_of(node: Application) -> list[Application]:
    """Pickling the arguments finds them wherever they are."""
    children = []

    class Finder(_serialization.Pickler):
        def reducer_override(self, obj: object) -> object:
            if type(obj) is Application:
                children.append(obj)
            if type(obj) in (Application, ObjectRef):
                return object, ()
            return super().reducer_override(obj)

    def skip(buffer: pickle.PickleBuffer) -> None:
        pass

    # What cannot be pickled is explained when the arguments are stored.
    with contextlib.suppress(Exception):
        Finder(types.SimpleNamespace(write=id), 5, skip).dump((node._args, node._kwargs))
    return children


def _check(node: Application, is_ingress: bool) -> None:
    deployment = node._deployment
    target = deployment.func_or_class
    with _checks.refusing():
        _native.check_deployment_name(deployment.name)
    if deployment.user_config is not None and not hasattr(target, "reconfigure"):
        raise BadOptionError(
            f"{deployment.name} has a user_config, so it must be a class with a method"
            " reconfigure(self, config)"
        )
    if deployment.route_prefix is not None and not is_ingress:
        raise BadOptionError(
            f"{deployment.name} has a route_prefix, but only the deployment that is given to"
            " serve.run takes HTTP requests; make it an application of its own"
        )


def _handles_for(nodes: list[Application], name: str) -> dict[Application, DeploymentHandle[Any]]:
    named: dict[str, Application] = {}
    for node in nodes:
        own = node._deployment.name
        candidates = (f"{own}_{count}" if count else own for count in range(len(nodes)))
        named[next(each for each in candidates if each not in named)] = node
    return {node: DeploymentHandle(each, name) for each, node in named.items()}


def _describe(
    node: Application, name: str, snapshot: Snapshot, level: _logs.Level | None
) -> tuple[dict[str, Any], tuple[bytes, ObjectRef[Any]]]:
    """Its DeploymentSpec, and the plan and the code of its replicas. `level` is a default."""
    options = node._deployment._options
    actor_options = _settings.actor_options(options)
    if (own_level := _logs.level_in(options.get("logging_config"))) is not None:
        level = own_level
    blueprint = Blueprint(node._deployment.func_or_class, node._args, node._kwargs, level)
    with _checks.refusing():
        surroundings = snapshot.surroundings(actor_options.get("runtime_env", RuntimeEnv()))
    # Before it is stored, since pickling leaves caches in some objects.
    fingerprint = _fingerprint_of(blueprint, options, surroundings)
    code = _native.put(_calls.Code(blueprint), f"the deployment {name}", True)
    plan = _native.plan_actor(
        shape=_placement.shape_of(actor_options, None, is_actor=True),
        environment=surroundings.environment,
        name="",
        namespace=_session.require().facts["namespace"],
        detached=True,
        max_restarts=0,
        max_concurrency=1,
        handle=b"",
        get_if_exists=False,
    )
    spec = {"name": name, "options": _settings.message(options), "fingerprint": fingerprint}
    return spec, (plan, code)


def _fingerprint_of(blueprint: Blueprint, options: Options, surroundings: Surroundings) -> bytes:
    if version := options.get("version"):
        # The head compares the resources itself.
        runtime_env = _settings.actor_options(options).get("runtime_env", {})
        settings = json.dumps(runtime_env, sort_keys=True), blueprint.log_level
        return _fingerprint.digest((version, settings), [])
    return _fingerprint.digest((*blueprint.fields(), surroundings.facts), surroundings.roots)
