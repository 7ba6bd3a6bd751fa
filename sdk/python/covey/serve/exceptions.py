"""The errors of serving, under Ray's names."""

from __future__ import annotations

from covey.exceptions import RayError, TaskCancelledError


class RayServeException(RayError):
    """The base of them all."""

    @property
    def message(self) -> str:
        return str(self)


class BackPressureError(RayServeException):
    """The deployment's queue is full, and the request was refused."""


class RequestCancelledError(RayServeException, TaskCancelledError):
    """The request was cancelled."""


class DeploymentUnavailableError(RayServeException):
    """There is no such deployment, or it can be given no replica."""


class RequestTimeoutError(RayServeException, TimeoutError):
    """The request has outlasted its `request_timeout_s`, and has ended."""


class DeployFailedError(RayServeException, RuntimeError):
    """A rollout failed, for the reason in the message. Any earlier version goes on serving."""


class BadOptionError(RayServeException, ValueError, TypeError):
    """An option or an application was refused, and nothing changed.

    Ray raises one or another of the three bases, depending on the mistake.
    """
