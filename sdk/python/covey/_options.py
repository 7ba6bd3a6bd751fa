"""Which options there are, and what each may be."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from covey import _native, _unsupported
from covey.runtime_env import RuntimeEnv
from covey.util.placement_group import PlacementGroup
from covey.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

# Options that have been checked. None of them is None.
Options = dict[str, Any]

_MOST_RETURNS = 100_000
_LARGEST_COUNT = 2**31 - 1


class Rule(NamedTuple):
    wanted: str
    has_type: Callable[[Any], bool]
    allows: Callable[[Any], object] = lambda value: True


def _instance(*classes: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, classes)


def _is_whole(value: object) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, bool)


def is_number(value: object) -> bool:
    return hasattr(value, "__float__") and not isinstance(value, bool | str)


def seconds(name: str, value: Any) -> float:
    if not is_number(value):
        raise TypeError(f"{name} must be a number of seconds, not {value!r:.80}")
    if not value >= 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
    return float(value)


def _count(least: int, wanted: str) -> Rule:
    return Rule(wanted, _is_whole, lambda value: least <= value <= _LARGEST_COUNT)


def _are_amounts(value: object) -> bool:
    return isinstance(value, dict) and all(
        isinstance(name, str) and is_number(amount) for name, amount in value.items()
    )


_FLAG = Rule("True or False", _instance(bool))
_TEXT = Rule("a string", _instance(str))
_NAME = Rule("a string that is not empty", _instance(str), bool)
_AMOUNT = Rule("a number, 0 or more", is_number, lambda value: value >= 0)
_LIMIT = _count(-1, "a whole number, or -1 for no limit")
_CUSTOM = Rule(
    "a dict of custom resources' amounts (for others, use num_cpus, num_gpus and memory)",
    _are_amounts,
    lambda value: not any(name.lower() in ("cpu", "gpu", "memory") for name in value),
)
_RETURNS = Rule(
    f'0 to {_MOST_RETURNS:,}, "streaming" or "dynamic"',
    lambda value: _is_whole(value) or isinstance(value, str),
    lambda value: value in ("streaming", "dynamic") or value in range(_MOST_RETURNS + 1),
)
_RETRY_EXCEPTIONS = Rule(
    "True, False or a list of exception classes",
    lambda value: (
        isinstance(value, bool)
        or isinstance(value, list | tuple)
        and all(isinstance(item, type) and issubclass(item, BaseException) for item in value)
    ),
)

_SIZED = {
    "num_cpus": _AMOUNT,
    "num_gpus": _AMOUNT,
    "resources": _CUSTOM,
    "runtime_env": Rule("a dict", _instance(dict)),
}
_PLACED = _SIZED | {
    "memory": _AMOUNT,
    "name": _TEXT,
    "scheduling_strategy": Rule(
        '"DEFAULT", "SPREAD" or one of covey.util.scheduling_strategies',
        _instance(str, NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy),
        lambda value: not isinstance(value, str) or value in ("DEFAULT", "SPREAD"),
    ),
    "placement_group": Rule(
        'a placement group or "default"',
        _instance(PlacementGroup, str),
        lambda value: not isinstance(value, str) or value == "default",
    ),
    "placement_group_bundle_index": _count(-1, "a bundle's index, or -1 for any"),
    "placement_group_capture_child_tasks": _FLAG,
    # Covey keeps no events.
    "enable_task_events": _FLAG,
}

FOR_INIT = _SIZED | {
    "address": _TEXT,
    "object_store_memory": Rule("a number of bytes", is_number, lambda value: 1 <= value < 2**62),
    "namespace": _NAME,
    "log_to_driver": _FLAG,
    "ignore_reinit_error": _FLAG,
    "placement_timeout_s": _AMOUNT,
}
FOR_TASKS = _PLACED | {
    "num_returns": _RETURNS,
    "max_retries": _LIMIT,
    "retry_exceptions": _RETRY_EXCEPTIONS,
    "max_calls": _count(0, "a whole number, or 0 for no limit"),
}
FOR_ACTORS = _PLACED | {
    "name": _NAME,
    "namespace": _NAME,
    "lifetime": Rule(
        '"detached" or "non_detached"',
        _instance(str),
        lambda value: value in ("detached", "non_detached"),
    ),
    "get_if_exists": _FLAG,
    "max_restarts": _LIMIT,
    "max_task_retries": _LIMIT,
    "max_pending_calls": _LIMIT,
    "max_concurrency": _count(1, "a whole number, 1 or more"),
    "allow_out_of_order_execution": Rule(
        "False, since Covey starts an actor's calls in order", _instance(bool), operator.not_
    ),
}
FOR_METHODS = {
    "num_returns": _RETURNS,
    "max_task_retries": _LIMIT,
    "retry_exceptions": _RETRY_EXCEPTIONS,
    "name": _TEXT,
    "enable_task_events": _FLAG,
}

_UNSUPPORTED = (
    "_generator_backpressure_num_objects",
    "_labels",
    "accelerator_type",
    "concurrency_group",
    "concurrency_groups",
    "enable_tensor_transport",
    "fallback_strategy",
    "label_selector",
    "object_store_memory",
    "tensor_transport",
)
_OWNERS = {"tasks": FOR_TASKS, "actors": FOR_ACTORS, "methods": FOR_METHODS}


def check(
    owner: str, rules: Mapping[str, Rule], given: Mapping[str, Any], base: Options | None = None
) -> Options:
    """`base` with what is `given` in its place. None stands for an option's default."""
    options = dict(base or {})
    for name, value in given.items():
        if name not in rules and (name not in _UNSUPPORTED or value is not None):
            raise _unknown(owner, rules, name)
        if value is None:
            options.pop(name, None)
            continue
        rule = rules[name]
        if not rule.has_type(value):
            raise TypeError(f"{name} must be {rule.wanted}, not {value!r:.80}")
        if not rule.allows(value):
            raise ValueError(f"{name} must be {rule.wanted}, not {value!r:.80}")
        options[name] = RuntimeEnv(**value) if name == "runtime_env" else value
    if requested := amounts(options):
        _native.check_resources(requested)
    return options


def _unknown(owner: str, rules: Mapping[str, Rule], name: str) -> ValueError:
    if name in _UNSUPPORTED:
        return _unsupported.refusal(f"the option {name}")
    hint = _native.did_you_mean(name, list(rules))
    if others := [other for other, theirs in _OWNERS.items() if name in theirs]:
        hint = f" (it is for {' and '.join(others)}){hint}"
    return ValueError(f'"{name}" is not an option of {owner}{hint}')


def amounts(options: Options) -> dict[str, float]:
    """The resources that the options name."""
    standard = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}
    named = {name: options[option] for name, option in standard.items() if option in options}
    return {name: float(amount) for name, amount in (named | options.get("resources", {})).items()}
