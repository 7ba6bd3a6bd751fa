"""Callbacks run in the driver, and hear of everything in order."""

import pytest
from helpers import Refusal, wait_until_gone
from tuners import (
    STEP,
    Witness,
    echo,
    fail_if,
    fit,
    grid,
    last,
    report_and_save,
    state_in,
    steps_left,
)

from covey import tune
from covey.tune.logger import LoggerCallback

pytestmark = pytest.mark.usefixtures("cluster")


def test_each_trials_story_is_told_in_order():
    def train(config):
        for step in steps_left(2):
            report_and_save({}, step)
            fail_if(step in config["fails_after"])

    witness = Witness()
    retry = tune.FailureConfig(max_failures=1)
    fit(train, grid(fails_after=[[], [1], [1, 2]]), callbacks=[witness], failure_config=retry)
    assert witness.in_order() == [
        ["start", 1, 2, "complete"],
        ["start", 1, "recover", "start", "restore", 2, "complete"],
        ["start", 1, "recover", "start", "restore", 2, "error"],
    ]


def test_a_slow_callback_misses_nothing(gate):
    class Late(Witness):
        def on_trial_result(self, **arguments):
            gate.wait_for_arrivals(3)
            super().on_trial_result(**arguments)

    def train(config):
        for _ in range(1000):
            tune.report({})
        gate.arrive()

    witness = Late()
    fit(train, num_samples=3, callbacks=[witness])
    assert witness.in_order() == [["start", *range(1, 1001), "complete"]] * 3


def test_a_callback_sees_trials_as_they_are_at_that_moment():
    heard = []

    class Looking(tune.Callback):
        def setup(self, **info):
            heard.append(info["total_num_samples"])

        def on_trial_start(self, iteration, trials, trial, **info):
            heard.append((trial.status, trial.config, trial in trials))

        def on_trial_result(self, iteration, trials, trial, result, **info):
            heard.append((result["y"], result["config"], result["trial_id"] == trial.trial_id))

        def on_checkpoint(self, iteration, trials, trial, checkpoint, **info):
            heard.append(state_in(checkpoint))

        def on_trial_complete(self, iteration, trials, trial, **info):
            heard.append((trial.status, trial.last_result["y"]))

        def on_experiment_end(self, trials, **info):
            heard.append([trial.status for trial in trials])

    fit(lambda config: report_and_save({"y": 5}, "saved"), grid(x=[1]), callbacks=[Looking()])
    assert heard == [
        1,
        ("RUNNING", {"x": 1}, True),
        (5, {"x": 1}, True),
        "saved",
        ("TERMINATED", 5),
        ["TERMINATED"],
    ]


def test_loggers_and_reporters_are_called():
    heard = []

    class Logger(LoggerCallback):
        def log_trial_result(self, iteration, trial, result):
            heard.append(result[STEP])

        def log_trial_end(self, trial, failed=False):
            heard.append(failed)

    class Reporter(tune.CLIReporter):
        def report(self, trials, done, *sys_info):
            heard.append((len(trials), done))

    fit(echo, {"x": 1}, callbacks=[Logger()], progress_reporter=Reporter(metric_columns=["x"]))
    assert heard == [1, False, (1, True)]


def test_a_callback_that_raises_stops_the_experiment_which_can_be_restored(gate, tmp_path):
    class Picky(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            gate.wait_for_arrivals(1)
            raise Refusal(1, reason="not that")

    def train(config):
        tune.report({"x": config["x"]})
        gate.wait()

    place = {"name": "picky", "storage_path": tmp_path}
    with pytest.raises(Refusal, match="not that"):
        fit(train, grid(x=[1, 2]), callbacks=[Picky()], **place)
    wait_until_gone(*gate.arrivals())
    gate.open()
    results = tune.Tuner.restore(tmp_path / "picky", train, run_config=tune.RunConfig()).fit()
    assert (last(results, "x"), results.num_terminated) == ([1, 2], 2)
