"""A deployment's options: as the user gives them, and as the head takes them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from covey import _native, _options
from covey._options import Options
from covey.serve import _checks, _logs
from covey.serve.config import AutoscalingConfig
from covey.serve.exceptions import BadOptionError

# Each is a field of DeploymentOptions too.
_FIELDS = (
    *("version", "max_ongoing_requests", "max_queued_requests", "max_constructor_retry_count"),
    *("health_check_period_s", "health_check_timeout_s", "graceful_shutdown_timeout_s"),
    "request_timeout_s",
)
_KNOWN = (
    *_FIELDS,
    *("name", "num_replicas", "autoscaling_config", "user_config", "ray_actor_options"),
    *("graceful_shutdown_wait_loop_s", "logging_config"),
    *("max_concurrent_queries", "route_prefix", "init_args", "init_kwargs"),
)
_LACKING = dict.fromkeys(
    [
        *("placement_group_bundles", "placement_group_strategy", "max_replicas_per_node"),
        *("placement_group_bundle_label_selector", "request_router_config"),
    ]
)

_ACTOR_RULES = {
    name: _options.FOR_ACTORS[name]
    for name in ("num_cpus", "num_gpus", "memory", "resources", "runtime_env")
}
_ACTORS_LACKING = dict.fromkeys(
    ["accelerator_type", "fallback_strategy", "label_selector", "object_store_memory"]
)


def merged(base: Options, changes: Mapping[str, Any]) -> Options:
    """`base` with `changes`, checked. None stands for a default, except as `route_prefix`."""
    given = _checks.supported("deployments", changes, _KNOWN, _LACKING)
    if "max_concurrent_queries" in given:
        given.setdefault("max_ongoing_requests", given.pop("max_concurrent_queries"))
    options = base | given
    # A number of replicas and autoscaling exclude each other, and the later one counts.
    if options.get("num_replicas") not in (None, "auto"):
        if "num_replicas" not in given and given.get("autoscaling_config") is not None:
            del options["num_replicas"]
        elif "autoscaling_config" not in given:
            options.pop("autoscaling_config", None)
    options = {k: v for k, v in options.items() if v is not None or k == "route_prefix"}
    with _checks.refusing():
        _check(options)
    return options


def _check(options: Options) -> None:
    if "name" in options:
        _native.check_deployment_name(_checks.text("name", options["name"]))
    _checks.route_prefix(options.get("route_prefix"))
    _checks.seconds("graceful_shutdown_wait_loop_s", options.get("graceful_shutdown_wait_loop_s"))
    _logs.level_in(options.get("logging_config"))
    args, kwargs = options.get("init_args", ()), options.get("init_kwargs", {})
    _checks.require(isinstance(args, tuple | list), "init_args", "a tuple", args)
    _checks.require(isinstance(kwargs, dict), "init_kwargs", "a dict", kwargs)
    actor_options(options)
    message(options)


def actor_options(options: Options) -> Options:
    given = options.get("ray_actor_options", {})
    _checks.require(isinstance(given, dict), "ray_actor_options", "a dict", given)
    known = _checks.supported("ray_actor_options", given, _ACTOR_RULES, _ACTORS_LACKING)
    return {"num_cpus": 1} | _options.check("ray_actor_options", _ACTOR_RULES, known)


def autoscaling(options: Options) -> AutoscalingConfig | None:
    is_auto = options.get("num_replicas") == "auto"
    if not is_auto and "autoscaling_config" not in options:
        return None
    defaults = AutoscalingConfig.default()._given if is_auto else {}
    return AutoscalingConfig._of(options.get("autoscaling_config"), defaults)


def message(options: Options) -> dict[str, Any]:
    """The DeploymentOptions, with the defaults filled in."""
    fields = {name: options.get(name) for name in _FIELDS}
    count = options.get("num_replicas")
    if count != "auto":
        is_count = not isinstance(count, str | bool)
        _checks.require(is_count, "num_replicas", 'a whole number or "auto"', count)
        fields["num_replicas"] = count
    if (scaling := autoscaling(options)) is not None:
        fields["autoscaling"] = scaling._values
    if "user_config" in options:
        fields["user_config"] = _as_json(options["user_config"])
    return _native.complete_deployment_options(fields)


def from_message(name: str, fields: Mapping[str, Any]) -> Options:
    options = {field: fields.get(field) for field in (*_FIELDS, "num_replicas")}
    return merged(
        {"name": name},
        options
        | {
            "version": fields["version"] or None,
            "autoscaling_config": fields.get("autoscaling"),
            "user_config": json.loads(fields["user_config"] or "null"),
        },
    )


def _as_json(config: object) -> str:
    try:
        return json.dumps(config)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadOptionError(
            f"user_config must be JSON-serializable ({error}); give other values to bind"
        ) from None
