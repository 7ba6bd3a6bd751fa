"""The logger that deployments write to. Serving itself logs nothing there, not even requests."""

from __future__ import annotations

import logging
from typing import Any

from covey.serve import _checks

# A program names it in a string, which stays as it is when its imports change.
_NAMES = ("ray.serve", "covey.serve")

_LEVELS = ("NOTSET", "DEBUG", "INFO", "WARN", "WARNING", "ERROR", "FATAL", "CRITICAL")
_LACKING = {"enable_access_log": False, "encoding": "TEXT", "logs_dir": None}

Level = int | str


def level_in(config: Any) -> Level | None:
    """Checks a `logging_config`."""
    if config is None:
        return None
    _checks.require(isinstance(config, dict), "logging_config", "a dict", config)
    given = _checks.supported("logging_config", config, ["log_level"], _LACKING)
    level: Level | None = given.get("log_level")
    is_good = level is None or type(level) is int or level in _LEVELS
    _checks.require(is_good, "log_level", 'a level such as "DEBUG"', level)
    return level


def start(level: Level | None) -> None:
    """In a replica. The lines go where all else goes that it prints."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
    for logger in map(logging.getLogger, _NAMES):
        logger.addHandler(handler)
        # A module may have set one as it was imported.
        logger.setLevel((logger.level or logging.INFO) if level is None else level)
        logger.propagate = False
