"""A trial that fails does so alone, says why, and runs again if it may."""

import os
import signal
import sys

import pytest
from helpers import Refusal, die, wait_until_gone
from tuners import Climber, fail_if, fit, grid, last

from covey import tune
from covey.exceptions import RayActorError, RayTaskError
from covey.tune import FailureConfig, TuneError

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.mark.parametrize("reuse", [False, True])
def test_an_exception_is_kept_and_spares_the_other_trials(reuse):
    def train(config):
        tune.report({"x": config["x"]})
        if config["x"] == 2:
            raise Refusal(7, reason="too even")

    results = fit(train, grid(x=[1, 2, 3]), reuse_actors=reuse, max_concurrent_trials=1)
    [error] = results.errors
    assert [result.error for result in results] == [None, error, None]
    assert isinstance(error, Refusal) and isinstance(error, RayTaskError)
    assert error.code == 7
    assert 'raise Refusal(7, reason="too even")' in str(error)
    assert last(results, "x") == [1, 2, 3]


@pytest.mark.parametrize("reuse", [False, True])
def test_a_process_that_dies_fails_its_trial_and_says_how(reuse):
    def train(config):
        tune.report({"n": 1})
        config["end"]()

    ends = [die, lambda: os._exit(3), lambda: os.kill(os.getpid(), signal.SIGTERM), lambda: None]
    results = fit(train, grid(end=ends), reuse_actors=reuse, max_concurrent_trials=1)
    for result, words in zip(results, ["SIGKILL", "status 3", "SIGTERM"], strict=False):
        assert isinstance(result.error, RayActorError)
        assert words in str(result.error)
    assert (results[3].error, last(results, "n")) == (None, [1] * 4)


def test_a_function_that_exits_has_failed_unless_its_status_is_zero():
    results = fit(lambda config: sys.exit(config["status"]), grid(status=[0, None, 2]))
    assert [result.error is None for result in results] == [True, True, False]


@pytest.mark.parametrize("method", ["setup", "step", "save_checkpoint"])
def test_any_method_of_a_class_may_fail_its_trial(method):
    broken = type("Broken", (Climber,), {method: lambda *_: 1 / 0})
    [result] = fit(broken, stop={"height": 1})
    assert isinstance(result.error, ZeroDivisionError)


def test_an_exception_that_cannot_be_pickled_keeps_its_traceback():
    def train(config):
        raise OSError("cannot read", (n for n in ()))

    assert "OSError: [Errno cannot read]" in str(fit(train)[0].error)


def test_retries_are_counted_for_each_trial(diary):
    def train(config):
        diary.note(config["needs"])
        fail_if(diary.read().count(config["needs"]) < config["needs"])
        return {"attempts": diary.read().count(config["needs"])}

    results = fit(train, grid(needs=[1, 2, 3, 4]), failure_config=FailureConfig(max_failures=2))
    assert last(results, "attempts") == [1, 2, 3, None]
    assert [result.error is None for result in results] == [True, True, True, False]
    assert diary.read().count(4) == 3
    unlimited = FailureConfig(max_failures=-1)
    assert last(fit(train, {"needs": 12}, failure_config=unlimited), "attempts") == [12]


def test_a_retry_that_fails_before_it_reports_leaves_the_earlier_result(gate):
    def train(config):
        if gate.arrive() == 1:
            tune.report({"score": 7})
        fail_if(True)

    [result] = fit(train, failure_config=FailureConfig(max_failures=1))
    assert (len(gate.arrivals()), result.metrics["score"]) == (2, 7)


def test_fit_does_not_raise_even_if_all_fail_but_run_raises_at_the_end(diary):
    def train(config):
        diary.note(config["x"])
        return 1 / config["x"]

    assert fit(train, {"x": 0}, num_samples=3).num_errors == 3
    with pytest.raises(TuneError, match=r"did not complete.*train_\w+_00000"):
        tune.run(train, config=grid(x=[0, 1, 2]), max_concurrent_trials=1)
    assert diary.read()[3:] == [0, 1, 2]
    analysis = tune.run(train, config=grid(x=[0, 1]), raise_on_failed_trial=False)
    assert [trial.status for trial in analysis.trials] == ["ERROR", "TERMINATED"]


@pytest.mark.parametrize("fail_fast", [True, "raise"])
def test_fail_fast_ends_the_running_trials_and_starts_no_more(fail_fast, gate, diary):
    def train(config):
        diary.note(config["x"])
        if config["x"] == 1:
            gate.wait()
        gate.wait_for_arrivals(1)
        raise Refusal(2, reason="first")

    options = {"max_concurrent_trials": 2, "failure_config": FailureConfig(fail_fast=fail_fast)}
    if fail_fast == "raise":
        with pytest.raises(Refusal, match="first"):
            fit(train, grid(x=range(1, 9)), **options)
    else:
        assert fit(train, grid(x=range(1, 9)), **options).num_errors == 1
    assert sorted(diary.read()) == [1, 2]
    wait_until_gone(*gate.arrivals())
