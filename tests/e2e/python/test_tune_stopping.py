"""Stop rules, stoppers and time limits."""

import contextlib
import datetime
import itertools
import signal
import time

import pytest
from helpers import Gate, wait_until_gone
from tuners import (
    STEP,
    Climber,
    fit,
    for_ever,
    grid,
    history,
    in_background,
    kept_checkpoints,
    last,
    nothing,
    report_and_save,
)

from covey import tune
from covey.tune import stopper
from covey.tune.schedulers import ASHAScheduler

pytestmark = pytest.mark.usefixtures("cluster")


def test_a_trial_stops_when_any_metric_reaches_its_value_whatever_the_mode():
    def train(config):
        for step in itertools.count(1):
            tune.report({"deep": {"loss": step * config["rate"]}})

    rule = {"deep/loss": 6, STEP: 4, "never_reported": 0}
    results = fit(train, grid(rate=[1, 2, 7]), stop=rule, metric="deep/loss", mode="min")
    assert (last(results), last(results, "done")) == ([4, 3, 1], [True] * 3)
    assert results.num_terminated == 3


@pytest.mark.parametrize(
    "options",
    [
        {"stop": {STEP: 2}},
        {"stop": lambda trial_id, result: result[STEP] == 2},
        {"stop": stopper.MaximumIterationStopper(2)},
        {"scheduler": ASHAScheduler(metric="step", mode="max", max_t=2)},
    ],
)
def test_a_stop_raises_from_that_very_report_and_finally_blocks_run(options, diary):
    def train(config):
        try:
            for step in itertools.count(1):
                diary.note(step)
                tune.report({"step": step})
        except SystemExit:
            diary.note("SystemExit")
            raise
        finally:
            diary.note("finally")

    [result] = fit(train, **options)
    assert diary.read() == [1, 2, "SystemExit", "finally"]
    assert (history(result), result.error) == ([1, 2], None)


def test_a_function_that_swallows_its_stop_is_ended_all_the_same():
    def train(config):
        while True:
            with contextlib.suppress(BaseException):
                tune.report({})

    [result] = fit(train, stop={STEP: 2})
    assert (history(result), result.error) == ([1, 2], None)


def test_a_stopped_function_may_save_a_last_checkpoint():
    def train(config):
        try:
            for_ever(config)
        except SystemExit:
            report_and_save({"score": 0}, "last words")

    [result] = fit(train, stop={STEP: 2})
    assert (kept_checkpoints(result), result.error) == (["last words"], None)


def test_a_function_that_reports_done_is_stopped():
    def train(config):
        for step in itertools.count(1):
            tune.report({"done": step == 3})

    assert history(fit(train)[0]) == [1, 2, 3]


def test_a_stop_function_runs_in_the_driver_and_sees_every_result():
    seen = []

    def is_high(trial_id, result):
        seen.append((trial_id, result["height"]))
        return result["height"] >= 6

    results = fit(Climber, grid(rate=[2, 3]), stop=is_high)
    first, second = last(results, "trial_id")
    assert sorted(seen) == [(first, 2), (first, 4), (first, 6), (second, 3), (second, 6)]
    assert [kept_checkpoints(result) for result in results] == [[6], [6]]


def test_stoppers_combine_and_a_plateau_is_noticed():
    def train(config):
        for step in itertools.count(1):
            tune.report({"score": min(step, config["ceiling"])})

    either = stopper.CombinedStopper(
        stopper.TrialPlateauStopper("score"), stopper.MaximumIterationStopper(9)
    )
    assert last(fit(train, grid(ceiling=[1, 3, 100]), stop=either)) == [4, 6, 9]


def test_a_stopper_can_end_the_whole_experiment(gate):
    class FirstWins(tune.Stopper):
        has_won = False

        def __call__(self, trial_id, result):
            self.has_won = True
            return False

        def stop_all(self):
            return self.has_won

    def train(config):
        if config["x"] == 2:
            gate.wait_for_arrivals(1)
            tune.report({})
        gate.wait()

    results = fit(train, grid(x=range(1, 50)), stop=FirstWins(), max_concurrent_trials=2)
    assert results.num_errors == 0
    assert len(gate.arrivals()) <= 2
    wait_until_gone(*gate.arrivals())


def test_time_limits_end_trials_that_never_report_even_if_they_resist(tmp_path):
    def sweep(name, **limit):
        gate = Gate(tmp_path / name)

        def train(config):
            if config["resists"]:
                signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            try:
                gate.wait()
            finally:
                (tmp_path / f"{name} unwound").touch()

        small = tune.with_resources(train, {"cpu": 0.5})
        return gate, in_background(fit, small, grid(resists=[True, False]), **limit)

    # All at once, since each must wait out the grace period. The template is ready by then.
    fit(nothing)
    sweeps = {
        "total": sweep("total", stop={"time_total_s": 2}),
        "budget": sweep("budget", time_budget_s=datetime.timedelta(seconds=3)),
        "stopper": sweep("stopper", stop=stopper.TimeoutStopper(3)),
        "timeout": sweep("timeout", trial_timeout_s=2, max_concurrent_trials=1),
    }
    for name, (gate, fitting) in sweeps.items():
        results = fitting.result()
        assert len(gate.arrivals()) == 2
        wait_until_gone(*gate.arrivals())
        assert (tmp_path / f"{name} unwound").exists()
        if name == "timeout":
            assert ["timed out" in str(error) for error in results.errors] == [True, True]
        else:
            assert results.num_terminated == 2


def test_a_budget_starts_no_more_trials_and_a_class_finishes_its_step_and_saves():
    class Slow(Climber):
        def step(self):
            time.sleep(0.01)
            return super().step()

    fit(nothing)
    results = fit(Slow, num_samples=-1, max_concurrent_trials=1, time_budget_s=1.5)
    [result] = [result for result in results if result.metrics]
    assert kept_checkpoints(result) == [result.metrics["height"]]
    assert results.num_errors == 0
