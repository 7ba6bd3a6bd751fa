"""Requests to the controller, which is in the head."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from covey import _native, _session
from covey._native import ObjectRef
from covey.serve import _checks


def change(
    request: dict[str, Any], replicas: Sequence[tuple[bytes, ObjectRef[Any]]] = ()
) -> ObjectRef[None]:
    """Makes a ServeRequest. The result is ready once that has been carried out."""
    _session.require()
    with _checks.refusing():
        return _native.change_serving(request, list(replicas))


def wait_for(done: ObjectRef[None]) -> None:
    """It lends this process's CPUs meanwhile, which the replicas may need."""
    _native.get(done, None)


def status() -> dict[str, Any]:
    _session.require()
    return _native.serving_status()


def applications() -> dict[str, dict[str, Any]]:
    return {application["name"]: application for application in status()["applications"]}


def start(http_options: Mapping[str, Any]) -> None:
    wait_for(change({"start": dict(http_options)}))


def delete(name: str, blocking: bool) -> None:
    _checks.application_name(name)
    try:
        done = change({"remove": name})
        if blocking:
            wait_for(done)
    except ValueError as absence:
        # As in Ray, this is no error, so that clean-up code may run twice.
        warnings.warn(str(absence), stacklevel=4)
