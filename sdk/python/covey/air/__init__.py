"""Where older Ray programs find parts of `tune`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from covey import _unsupported
from covey.air import session
from covey.tune import Checkpoint, CheckpointConfig, FailureConfig, Result, RunConfig

__all__ = ["Checkpoint", "CheckpointConfig", "FailureConfig", "Result", "RunConfig", "session"]

_unsupported.share_module(__name__, "covey.air.checkpoint", "covey.air.config", "covey.air.result")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return _unsupported.attribute(__name__, name, [])
