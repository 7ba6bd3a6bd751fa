"""The settings of autoscaling and of HTTP."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from covey import _native, _unsupported
from covey._errors import public
from covey.serve import _checks

__all__ = ["AutoscalingConfig", "DeploymentMode", "HTTPOptions", "ProxyLocation"]


class ProxyLocation(enum.StrEnum):
    """Which workers take HTTP requests. A head takes none, so HeadOnly is the oldest worker."""

    Disabled = "Disabled"
    HeadOnly = "HeadOnly"
    EveryNode = "EveryNode"


class DeploymentMode(enum.StrEnum):
    NoServer = "NoServer"
    HeadOnly = "HeadOnly"
    EveryNode = "EveryNode"


class _Config:
    """Options that have been checked. One that was not given reads as its default."""

    _NAME: ClassVar[str]
    _KNOWN: ClassVar[tuple[str, ...]]
    _LACKING: ClassVar[Mapping[str, object]]

    _given: Mapping[str, Any]
    _values: Mapping[str, Any]

    @public
    def __init__(self, **options: Any) -> None:
        given = _checks.supported(self._NAME, options, self._KNOWN, self._LACKING)
        with _checks.refusing():
            vars(self).update(_values=self._complete(given), _given=given)

    @classmethod
    def _of(cls, given: object, defaults: Mapping[str, Any]) -> Self:
        """From an instance, a dict or None."""
        options: Any = given._given if isinstance(given, cls) else {} if given is None else given
        wanted = f"a dict or an {cls.__name__}"
        _checks.require(isinstance(options, Mapping), cls._NAME, wanted, given)
        return cls(**{**defaults, **options})

    def _complete(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name not in self._KNOWN:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return self._values.get(name, self._given.get(name))

    def __setattr__(self, name: str, value: object) -> None:
        _Config.__init__(self, **{**self._given, name: value})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._values == other._values

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self._given.items())
        return f"{type(self).__name__}({given})"

    def model_dump(self) -> Mapping[str, Any]:
        return {name: getattr(self, name) for name in self._KNOWN}

    dict = model_dump


# The older names of options, of which the first that is given counts.
_OLDER_NAMES = {
    "target_ongoing_requests": ["target_num_ongoing_requests_per_replica"],
    "upscaling_factor": ["upscale_smoothing_factor", "smoothing_factor"],
    "downscaling_factor": ["downscale_smoothing_factor", "smoothing_factor"],
}
_SCALING_FIELDS = (
    *("min_replicas", "max_replicas", "initial_replicas", "look_back_period_s"),
    *("upscale_delay_s", "downscale_delay_s", "downscale_to_zero_delay_s", *_OLDER_NAMES),
)


class AutoscalingConfig(_Config):
    """Has the number of replicas follow the requests that are queued or running.

    Args:
        min_replicas, max_replicas, initial_replicas: By default 1, 1 and `min_replicas`.
        target_ongoing_requests: For each replica. By default 2.
        look_back_period_s: The requests are averaged over this. By default 30.
        upscale_delay_s, downscale_delay_s, downscale_to_zero_delay_s: How long the need must last.
            By default 30, 600 and `downscale_delay_s`. The first replica starts at once.
        upscaling_factor, downscaling_factor: The share of the way that one step goes.
        metrics_interval_s: Has no effect: workers report several times a second.
    """

    _NAME = "autoscaling_config"
    _KNOWN = (
        *_SCALING_FIELDS,
        *dict.fromkeys(name for names in _OLDER_NAMES.values() for name in names),
        "metrics_interval_s",
    )
    _LACKING = {"aggregation_function": "mean", "policy": None}

    @classmethod
    def default(cls) -> AutoscalingConfig:
        """What num_replicas="auto" stands for."""
        return cls(max_replicas=100)

    def _complete(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        _checks.seconds("metrics_interval_s", given.get("metrics_interval_s"))
        fields = {}
        for field in _SCALING_FIELDS:
            values = map(given.get, [field, *_OLDER_NAMES.get(field, ())])
            fields[field] = next((value for value in values if value is not None), None)
        completed: Mapping[str, Any] = _native.complete_deployment_options({"autoscaling": fields})
        return dict(completed["autoscaling"])


_LOCATIONS = {
    "EveryNode": "EVERY_NODE",
    "HeadOnly": "ONE_NODE",
    "NoServer": "DISABLED",
    "Disabled": "DISABLED",
}


class HTTPOptions(_Config):
    """How workers take HTTP requests.

    Args:
        host, port: By default 127.0.0.1 and 8000. With port 0, `serve.status` says which it is.
        location: A ProxyLocation. By default every node; with this or `host` None, none.
        root_path: What a proxy in front has taken off each path.
        request_timeout_s: A request with no answer by then gets 408. By default there is no limit.
        keep_alive_timeout_s: How long a connection may lie idle. By default 90.
        slow_client_timeout_s: For a header, and for each 64 KiB of a body. By default 30.
        max_header_bytes, max_body_bytes: By default 64 KiB and 100 MiB.
    """

    _NAME = "http_options"
    _KNOWN = (
        *("host", "port", "location", "root_path", "request_timeout_s", "keep_alive_timeout_s"),
        *("slow_client_timeout_s", "max_header_bytes", "max_body_bytes"),
    )
    _LACKING = {"middlewares": [], "num_cpus": 0, "root_url": ""} | dict.fromkeys(
        ["ssl_keyfile", "ssl_certfile", "ssl_keyfile_password", "ssl_ca_certs"]
    )

    def _complete(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        location = given.get("location", "EveryNode")
        if location is None or given.get("host", "") is None:
            location = "NoServer"
        wanted = '"EveryNode", "HeadOnly" or "Disabled"'
        _checks.require(location in list(_LOCATIONS), "the location", wanted, location)
        completed = _native.complete_http_options({**given, "location": _LOCATIONS[location]})
        return completed | {"location": DeploymentMode(location.replace("Disabled", "NoServer"))}

    def _message(self) -> Mapping[str, Any]:
        return {**self._values, "location": _LOCATIONS[self.location]}


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return _unsupported.attribute(__name__, name, [])
