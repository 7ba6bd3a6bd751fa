"""The functions at the top of the package."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

from covey import _init, _native, _session
from covey._errors import public
from covey._native import ObjectRef
from covey.serve import _checks, _context, _control, _logs, _settings, schema
from covey.serve.config import HTTPOptions, ProxyLocation
from covey.serve.deployment import Application, Deployment
from covey.serve.exceptions import RayServeException
from covey.serve.handle import DeploymentHandle


class _RootPrefix(str):
    """The "/" that stands where no prefix was given."""


_ROOT = _RootPrefix("/")


@public
def start(
    proxy_location: str | ProxyLocation | None = None,
    http_options: Mapping[str, Any] | HTTPOptions | None = None,
    **others: Any,
) -> None:
    """Has the workers take HTTP requests, as the first application with a route would.

    Options replace those that were there. Without any, a second start changes nothing.
    """
    lacking = {"detached": True, "dedicated_cpu": False, "grpc_options": None}
    known = ["proxy_location", "http_options", "logging_config"]
    # It is for Ray's own processes, of which there are none.
    _logs.level_in(_checks.supported("serve.start", others, known, lacking).get("logging_config"))
    options = HTTPOptions._of(http_options, {})
    if proxy_location is not None:
        options.location = proxy_location
    if options._given or "http" not in _control.status():
        _control.start(options._message())


@public
def run(
    target: Application,
    blocking: bool = False,
    name: str = "default",
    route_prefix: str | None = _ROOT,
    logging_config: Mapping[str, Any] | None = None,
    **others: Any,
) -> DeploymentHandle[Any]:
    """Deploys an application, and returns a handle to its ingress once it runs.

    It replaces any application with this name, of which only the deployments that have changed are
    restarted. If that fails, this raises with the cause, and the old version goes on serving.

    Args:
        target: What `bind` has returned.
        blocking: Then wait for Ctrl-C.
        route_prefix: Where it takes HTTP requests, or None for nowhere.
        logging_config: For its deployments that have none.
    """
    from covey.serve import _rollout

    known = ["blocking", "name", "route_prefix", "logging_config"]
    lacking = {"_local_testing_mode": False, "external_scaler_enabled": False}
    _checks.supported("serve.run", others, known, lacking)
    if not isinstance(target, Application):
        advice = f"; use {target.name}.bind()" if isinstance(target, Deployment) else ""
        raise TypeError(
            f"serve.run takes an Application, which bind returns, not {target!r:.80}{advice}"
        )
    if route_prefix is _ROOT:
        route_prefix = target._deployment._options.get("route_prefix", "/")
    handle = _rollout.deploy(
        target, name, route_prefix, blocking=True, logging_config=logging_config
    )
    while blocking:
        time.sleep(3600)
    return handle


@public
def delete(name: str, _blocking: bool = True) -> None:
    """Deletes an application, once its replicas have finished their requests."""
    _control.delete(name, _blocking)


@public
def shutdown() -> None:
    """Deletes every application, and ends HTTP."""
    with _shutting_down() as done:
        if done is not None:
            _control.wait_for(done)


async def shutdown_async() -> None:
    with _shutting_down() as done:
        if done is not None:
            await done


@contextlib.contextmanager
def _shutting_down() -> Iterator[ObjectRef[None] | None]:
    """Without a session it has one for the purpose, since a standing cluster may be serving."""
    if _session.current is None and _session.barrier is not None:
        yield None
        return
    with contextlib.ExitStack() as stack:
        if _session.current is None:
            stack.enter_context(_init.init())
        yield _control.change({"shut_down": True})


@public
def status() -> schema.ServeStatus:
    """The applications, their replicas and their traffic, and where HTTP listens."""
    return schema.ServeStatus._of(_control.status())


@public
def get_app_handle(name: str) -> DeploymentHandle[Any]:
    """A handle to the ingress of an application. RayServeException if there is none."""
    applications = _control.applications()
    if _checks.text("name", name) not in applications:
        hint = _native.did_you_mean(name, list(applications))
        raise RayServeException(f"the application {name!r} does not exist{hint}")
    if not applications[name]["ingress"]:
        raise RayServeException(
            f"the application {name!r} is not running: {applications[name]['reason']}"
        )
    return DeploymentHandle(applications[name]["ingress"], name)


@public
def get_deployment_handle(
    deployment_name: str, app_name: str | None = None, _check_exists: bool = True
) -> DeploymentHandle[Any]:
    """KeyError if there is no such deployment. In a replica, the application may be its own."""
    if app_name is None:
        if _context.replica is None:
            raise RayServeException(
                "outside a deployment, get_deployment_handle needs an application name, such as"
                ' app_name="default"'
            )
        app_name = _context.replica.app_name
    _checks.text("deployment_name", deployment_name)
    _checks.application_name(app_name)
    if _check_exists:
        listed = _control.applications().get(app_name, {}).get("deployments", [])
        names = [each["name"] for each in listed]
        if deployment_name not in names:
            hint = _native.did_you_mean(deployment_name, names)
            raise KeyError(
                f"the deployment {deployment_name} of the application {app_name} does not"
                f" exist{hint}"
            )
    return DeploymentHandle(deployment_name, app_name)


@public
def list_deployments() -> dict[str, Deployment]:
    """Those of all applications, by name. Of two with one name, that which `deploy` started."""
    found: dict[str, Deployment] = {}
    for name, application in _control.applications().items():
        for each in application["deployments"]:
            # One whose only rollout has failed has no options.
            if "options" in each and (each["name"] == name or each["name"] not in found):
                is_routed = each["name"] == application["ingress"] and application["route_prefix"]
                options = _settings.from_message(each["name"], each["options"])
                options["route_prefix"] = application["route_prefix"] if is_routed else None
                found[each["name"]] = Deployment(None, options, name)
    return found


@public
def get_deployment(name: str) -> Deployment:
    """One of `list_deployments`, for its options, its handle or to delete it. Else KeyError."""
    found = list_deployments()
    if _checks.text("name", name) not in found:
        hint = _native.did_you_mean(name, list(found))
        raise KeyError(f"the deployment {name} does not exist{hint}")
    return found[name]
