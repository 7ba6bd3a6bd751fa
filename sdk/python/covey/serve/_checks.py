"""Refuses bad options. The limits and the defaults are those of common/serve_options.h."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from covey import _native, _options, _unsupported
from covey.serve.exceptions import BadOptionError

# Where options belong that are often given elsewhere, or were in older versions of Ray.
_PLACES = {
    (owner, name): place
    for owner, names, place in [
        ("deployments", "num_cpus num_gpus memory resources runtime_env", "ray_actor_options"),
        ("deployments", "min_replicas max_replicas", "autoscaling_config"),
        ("serve.run", "host port", "serve.start(http_options=...)"),
        ("serve.start", "host port", "http_options"),
    ]
    for name in names.split()
}


def supported(
    owner: str,
    given: Mapping[str, Any],
    known: Collection[str],
    lacking: Mapping[str, object],
) -> dict[str, Any]:
    """Those that are `known`. One that Covey is `lacking` may be only None, or as it is there."""
    for name, value in given.items():
        if name in lacking:
            if value is not None and value != lacking[name]:
                raise _unsupported.refusal(f"the option {name} of {owner}")
        elif name not in known:
            hint = _native.did_you_mean(str(name), list(known))
            if place := _PLACES.get((owner, name)):
                hint = f"; give it in {place}"
            raise BadOptionError(f'"{name}" is not an option of {owner}{hint}')
    return {name: value for name, value in given.items() if name in known}


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """Turns the errors of the checks that run inside into serving's own."""
    try:
        yield
    except (BadOptionError, _unsupported.UnsupportedError):
        raise
    except (TypeError, ValueError) as error:
        raise BadOptionError(str(error)) from None


def require(is_good: bool, name: str, wanted: str, value: object) -> None:
    if not is_good:
        raise BadOptionError(f"{name} must be {wanted}, not {value!r:.80}")


def text(name: str, value: object) -> str:
    require(isinstance(value, str), name, "a string", value)
    return str(value)


def seconds(name: str, value: Any) -> None:
    """For a time that means nothing to Covey."""
    is_good = value is None or (_options.is_number(value) and value >= 0)
    require(is_good, name, "a number of seconds, 0 or more", value)


def application_name(name: object) -> None:
    with refusing():
        _native.check_application_name(text("an application's name", name))


def route_prefix(prefix: object) -> None:
    if prefix is not None:
        with refusing():
            _native.check_route_prefix(text("route_prefix", prefix))
