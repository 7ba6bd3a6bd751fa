"""What the tests of covey.tune share. Trials import this, so it stays light."""

import dataclasses
import json
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path

from covey import tune

STEP = "training_iteration"


def configs(**options):
    """Divides options between a TuneConfig and a RunConfig, as the arguments of a Tuner."""
    of_run = {field.name for field in dataclasses.fields(tune.RunConfig)}
    return {
        "tune_config": tune.TuneConfig(**{k: v for k, v in options.items() if k not in of_run}),
        "run_config": tune.RunConfig(**{k: v for k, v in options.items() if k in of_run}),
    }


def fit(trainable, space=None, **options):
    return tune.Tuner(trainable, param_space=space, **configs(**options)).fit()


def in_background(function, *args, **options):
    """A future. Unlike a pool's, its thread keeps no failed test waiting."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def grid(**values):
    return {name: tune.grid_search(list(listed)) for name, listed in values.items()}


def last(results, metric=STEP):
    """Each trial's last value."""
    return [result.metrics.get(metric) for result in results]


def history(result, metric=STEP):
    """All of one trial's values, from its folder."""
    lines = Path(result.path, "result.json").read_text().splitlines()
    return [json.loads(line)[metric] for line in lines]


def kept_checkpoints(result):
    return [state_in(tune.Checkpoint(path)) for path in sorted(Path(result.path).glob("check*"))]


def report_and_save(metrics, state):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "state").write_text(json.dumps(state))
        tune.report(metrics, checkpoint=tune.Checkpoint.from_directory(folder))


def state_in(checkpoint, default=None):
    if checkpoint is None:
        return default
    with checkpoint.as_directory() as folder:
        return json.loads(Path(folder, "state").read_text())


def steps_left(last_step):
    """For a function whose checkpoints hold the number of their step."""
    return range(state_in(tune.get_checkpoint(), 0) + 1, last_step + 1)


def fail_if(condition):
    """For trials, since one that has an `assert` would import pytest."""
    if condition:
        raise AssertionError("the trial fails")


def nothing(config):
    pass


def echo(config):
    return dict(config)


def for_ever(config):
    while True:
        tune.report({"score": config.get("score", 0)})


class Climber(tune.Trainable):
    """Its height, which it can save, grows by its `rate` at each step."""

    def setup(self, config):
        self.height = 0

    def step(self):
        self.height += self.config.get("rate", 1)
        return {"height": self.height}

    def save_checkpoint(self, checkpoint_dir):
        Path(checkpoint_dir, "state").write_text(json.dumps(self.height))

    def load_checkpoint(self, checkpoint):
        self.height = json.loads(Path(checkpoint, "state").read_text())


class Diary:
    """Notes that any process on this host can add to."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()

    def note(self, entry):
        with self.path.open("a") as file:
            file.write(f"{json.dumps(entry)}\n")

    def read(self):
        return [json.loads(line) for line in self.path.read_text().split("\n")[:-1]]


class Witness(tune.Callback):
    """Notes what becomes of each trial, by its id."""

    def __init__(self):
        self.stories = {}

    def _note(self, trial, event):
        self.stories.setdefault(trial.trial_id, []).append(event)

    def on_trial_start(self, iteration, trials, trial, **info):
        self._note(trial, "start")

    def on_trial_restore(self, iteration, trials, trial, **info):
        self._note(trial, "restore")

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self._note(trial, result[STEP])

    def on_trial_recover(self, iteration, trials, trial, **info):
        self._note(trial, "recover")

    def on_trial_complete(self, iteration, trials, trial, **info):
        self._note(trial, "complete")

    def on_trial_error(self, iteration, trials, trial, **info):
        self._note(trial, "error")

    def in_order(self):
        return [self.stories[key] for key in sorted(self.stories)]
