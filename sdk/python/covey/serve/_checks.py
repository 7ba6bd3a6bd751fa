"""Refuses bad options. The limits and the defaults are those of common/serve_options.h."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from covey import _native, _options, _unsupported
from covey.serve.exceptions import BadOptionError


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


def logging_config(config: object) -> None:
    """Serving logs no requests and has no logger, so it can only be asked for less."""
    if config is not None:
        require(isinstance(config, dict), "logging_config", "a dict", config)
        lacking = {"enable_access_log": False, "encoding": "TEXT", "logs_dir": None}
        supported("logging_config", config, ["log_level"], lacking)  # type: ignore[arg-type]


def application_name(name: object) -> None:
    with refusing():
        _native.check_application_name(text("an application's name", name))


def route_prefix(prefix: object) -> None:
    if prefix is not None:
        with refusing():
            _native.check_route_prefix(text("route_prefix", prefix))
