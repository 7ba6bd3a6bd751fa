"""Deployments, and the applications that are bound from them."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, SupportsIndex, overload

from covey import _calls, _unsupported
from covey._errors import public
from covey._options import Options
from covey.actor import ActorClass
from covey.remote_function import RemoteFunction
from covey.serve import _control, _settings
from covey.serve.exceptions import BadOptionError
from covey.serve.handle import DeploymentHandle

# While an application is being deployed: what each of its nodes is pickled as.
node_handles: contextvars.ContextVar[Mapping[Application, DeploymentHandle[Any]]] = (
    contextvars.ContextVar("covey_node_handles")
)


class Application:
    """A deployment with its arguments. Among another's arguments, it arrives as a handle."""

    def __init__(self, bound: Deployment, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._deployment = bound
        self._args = args
        self._kwargs = kwargs

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        handle = node_handles.get({}).get(self)
        return super().__reduce_ex__(protocol) if handle is None else handle.__reduce__()

    def __repr__(self) -> str:
        return f"Application({self._deployment.name})"


def _option(name: str) -> Any:
    return property(lambda self: self._options.get(name))


def _completed_option(name: str) -> Any:
    return property(lambda self: _settings.message(self._options).get(name))


class Deployment:
    """What `serve.deployment` makes of a class or a function. It never changes."""

    def __init__(
        self, target: Callable[..., Any] | None, options: Options, application: str | None = None
    ) -> None:
        # One that was found by its name has no target, and knows its application.
        self._target = target
        self._options = options
        self._application = application

    version = _option("version")
    user_config = _option("user_config")
    route_prefix = _option("route_prefix")
    num_replicas = _completed_option("num_replicas")
    max_ongoing_requests = max_concurrent_queries = _completed_option("max_ongoing_requests")
    max_queued_requests = _completed_option("max_queued_requests")

    @property
    def name(self) -> str:
        return str(self._options.get("name") or _calls.name_of(self._target))

    @property
    def ray_actor_options(self) -> dict[str, Any]:
        return _settings.actor_options(self._options)

    @property
    def func_or_class(self) -> Callable[..., Any]:
        if self._target is None:
            raise _unsupported.refusal(
                f"deploying again what get_deployment found, which lacks the code of {self.name};"
                " deploy its class or function"
            )
        return self._target

    @public
    def options(
        self, func_or_class: Callable[..., Any] | None = None, **options: Any
    ) -> Deployment:
        """The same deployment, with these options in place of those that it has."""
        changed = _settings.merged({"name": self.name} | self._options, options)
        target = self._target if func_or_class is None else _checked_target(func_or_class)
        return Deployment(target, changed, self._application)

    @public
    def bind(self, /, *args: Any, **kwargs: Any) -> Application:
        """For `serve.run`, or another `bind`. Each replica's constructor gets the arguments."""
        args = args or tuple(self._options.get("init_args", ()))
        kwargs = kwargs or self._options.get("init_kwargs", {})
        if (args or kwargs) and not isinstance(self.func_or_class, type):
            raise BadOptionError(
                f"{self.name} is a function, so bind can give it no arguments; make it a class"
            )
        return Application(self, args, kwargs)

    @public
    def deploy(self, /, *args: Any, _blocking: bool = True, **kwargs: Any) -> None:
        """Runs it as an application of its own name, whose route is by default "/NAME"."""
        from covey.serve import _rollout

        prefix = self._options.get("route_prefix", f"/{self.name}")
        _rollout.deploy(self.bind(*args, **kwargs), self.name, prefix, _blocking)

    def get_handle(self, sync: bool | None = None) -> DeploymentHandle[Any]:
        """A handle to what `deploy` starts. Any handle suits both sync and async code."""
        return DeploymentHandle(self.name, self._application or self.name)

    @public
    def delete(self) -> None:
        """Deletes what `deploy` started."""
        if self._application not in (None, self.name):
            raise BadOptionError(
                f"{self.name} is part of the application {self._application}; delete that with"
                " serve.delete"
            )
        _control.delete(self.name, blocking=True)

    @public
    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(
            f"a deployment cannot be constructed or called directly; use serve.run({self.name}"
            ".bind()), which gives a handle"
        )

    @public
    def __mro_entries__(self, bases: object) -> NoReturn:
        raise TypeError(
            f"a class cannot inherit from the deployment {self.name}; inherit from a plain class,"
            " and apply serve.deployment to each"
        )

    def __repr__(self) -> str:
        return f"Deployment(name={self.name})"


@overload
def deployment(_func_or_class: Callable[..., Any], **options: Any) -> Deployment: ...
@overload
def deployment(**options: Any) -> Callable[[Callable[..., Any]], Deployment]: ...
@public
def deployment(_func_or_class: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Makes a class or a function a deployment: `@deployment` or `@deployment(num_replicas=2)`.

    Args:
        name: By default the class's or the function's.
        num_replicas: 1 by default, or "auto" for 1 to 100, as the requests need.
        autoscaling_config: An AutoscalingConfig or its dict, in place of a number of replicas.
        ray_actor_options: Each replica's `num_cpus` (1 by default), `num_gpus`, `memory`,
            `resources` and `runtime_env`.
        max_ongoing_requests: How many requests one replica has at once. By default 5.
        max_queued_requests: How many more wait at each worker. By default 10,000.
        request_timeout_s: Requests expire after this, and a handler that runs so long is stuck.
        user_config: JSON data for the method `reconfigure`. A change needs no restart.
        version: With one, replicas restart only when it or `ray_actor_options` changes. Without,
            they restart when their code, their arguments or their environment does.
        health_check_period_s, health_check_timeout_s: For `check_health`. By default 10 and 30.
        graceful_shutdown_timeout_s: How long a replica may take to drain. By default 20.
        max_constructor_retry_count: The most failed starts of a rollout. By default 20.
        logging_config: The `log_level` of the logger "covey.serve" or "ray.serve". By default INFO.
        route_prefix: For `deploy`. None for no route.
    """
    decorate = functools.partial(_make_deployment, options=_settings.merged({}, options))
    return decorate if _func_or_class is None else decorate(_func_or_class)


@public
def _make_deployment(target: object, options: Options) -> Deployment:
    return Deployment(_checked_target(target), options)


def _checked_target(target: object) -> Callable[..., Any]:
    if isinstance(target, Deployment):
        raise TypeError(f"{target.name} is a deployment already; use its options() to change it")
    if isinstance(target, ActorClass | RemoteFunction):
        raise TypeError(f"serve.deployment takes a plain class or function, not {target!r}")
    if not callable(target):
        raise TypeError(
            f"serve.deployment takes a class or a function, not {target!r:.80}; options need"
            " their names, as in @serve.deployment(name=...)"
        )
    return target
