"""What the code of a trial calls."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from covey import _errors
from covey.tune._checkpoint import Checkpoint
from covey.tune.execution.placement_groups import PlacementGroupFactory

if TYPE_CHECKING:
    from covey.tune._attempt import Attempt

# The attempt that this process is running, for all of its threads.
running: Attempt | None = None


def report(
    metrics: dict[str, Any] | None = None, *, checkpoint: Checkpoint | None = None, **named: Any
) -> None:
    """Records one step of a function's trial. Raises SystemExit if the trial is to stop there.

    The checkpoint's folder may be deleted as soon as this returns. Metrics may also be given by
    name, as in `report(loss=0.1)`. Outside a trial it only warns, so a trainable can be called.
    """
    try:
        if not isinstance(metrics, dict) and (metrics is not None or not named):
            raise TypeError(f"report takes a dict of metrics, not {metrics!r:.80}")
        if checkpoint is not None and not isinstance(checkpoint, Checkpoint):
            raise TypeError(
                f"checkpoint must be tune.Checkpoint.from_directory(path), not {checkpoint!r:.80}"
            )
        attempt = running
        if attempt is None:
            warnings.warn("tune.report does nothing outside a trial's own process", stacklevel=2)
        else:
            attempt.report({**(metrics or {}), **named} if named else metrics or {}, checkpoint)
    except BaseException as error:
        _errors.hide_frames(error)
        raise


def get_checkpoint() -> Checkpoint | None:
    """The checkpoint from which this attempt is to go on. None at a fresh start."""
    return running.checkpoint if running else None


class TuneContext:
    """The trial that this process runs. Outside one, each method returns None."""

    def get_experiment_name(self) -> Any:
        return running and running.code.experiment

    def get_trial_id(self) -> Any:
        return running and running.brief["key"]

    def get_trial_name(self) -> Any:
        return running and running.brief["name"]

    def get_trial_dir(self) -> Any:
        """A folder on this host, whose files reach the trial's folder when the attempt ends."""
        return running and running.directory

    def get_trial_resources(self) -> Any:
        return running and PlacementGroupFactory(running.brief["bundles"])


def get_context() -> TuneContext:
    return TuneContext()
