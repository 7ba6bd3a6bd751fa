"""ASHA, median stopping and HyperBand. With one trial at a time, their decisions are known."""

import itertools
import math

import pytest
from tuners import (
    STEP,
    Climber,
    fail_if,
    fit,
    for_ever,
    grid,
    history,
    last,
    report_and_save,
    steps_left,
)

from covey import tune
from covey.tune.schedulers import (
    ASHAScheduler,
    AsyncHyperBandScheduler,
    FIFOScheduler,
    HyperBandScheduler,
    MedianStoppingRule,
)

pytestmark = pytest.mark.usefixtures("cluster")


def steps_given(scheduler, scores, mode="max", trainable=for_ever, **options):
    """How far each trial comes, if it always reports the same score."""
    options |= {"metric": "score", "mode": mode, "max_concurrent_trials": 1}
    results = fit(trainable, grid(score=scores), scheduler=scheduler, **options)
    assert results.num_terminated == len(scores)
    return last(results)


def test_by_default_every_trial_runs_to_its_end():
    assert steps_given(FIFOScheduler(), [3, 2, 1], stop={STEP: 5}) == [5, 5, 5]


@pytest.mark.parametrize(("mode", "sign"), [("max", 1), ("min", -1)])
def test_asha_stops_what_is_strictly_worse_than_the_cutoff_of_earlier_trials(mode, sign):
    scores = [sign * score for score in (50, 30, 70, 50.0, 55)]
    assert steps_given(ASHAScheduler(max_t=8, reduction_factor=2), scores, mode) == [8, 1, 8, 2, 4]


def test_asha_has_rays_defaults():
    assert AsyncHyperBandScheduler is ASHAScheduler
    # The cutoffs are 75% of the way from 0 to 100, and then from those of 0, 74 and 100.
    assert steps_given(ASHAScheduler(), [0, 100, 74, 88]) == [100, 100, 1, 100]


def test_asha_judges_nothing_within_the_grace_period():
    assert steps_given(ASHAScheduler(max_t=20, grace_period=5), [2, 1]) == [20, 5]


def test_asha_may_let_the_last_trials_finish():
    asha = ASHAScheduler(max_t=4, stop_last_trials=False)
    assert steps_given(asha, [2, 1], stop={STEP: 9}) == [9, 1]


@pytest.mark.parametrize(("mode", "sign"), [("max", 1), ("min", -1)])
def test_what_is_no_finite_number_ranks_last_and_spoils_no_cutoff(mode, sign):
    scores = [sign * math.inf, sign * 5, math.nan, sign * 3, None, -sign * math.inf, sign * 7]
    asha = ASHAScheduler(max_t=4, reduction_factor=2)
    assert steps_given(asha, scores, mode)[1:] == [4, 1, 1, 1, 1, 4]


def test_a_scheduler_may_have_its_own_goal_and_clock():
    def train(config):
        for epoch in itertools.count(3, 3):
            tune.report({"epoch": epoch, "loss": config["loss"]})

    asha = ASHAScheduler("epoch", "loss", "min", max_t=20, grace_period=5)
    results = fit(train, grid(loss=[2, 3, 1]), scheduler=asha, max_concurrent_trials=1)
    assert last(results, "epoch") == [21, 6, 21]


def test_median_stopping_waits_for_enough_trials_and_for_the_grace_period():
    median = MedianStoppingRule(STEP, grace_period=2)
    assert steps_given(median, [9, 5, 1, 4, 6, math.nan], stop={STEP: 6}) == [6, 6, 6, 2, 6, 2]


def test_median_stopping_compares_a_trials_best_with_the_means_of_the_others():
    def train(config):
        for score in config["score"]:
            tune.report({"score": score})

    # The means of the first are 0, 5, 10 and 15.
    curves = [[0, 10, 20, 30], [7, 0, 0, 0]]
    median = MedianStoppingRule(STEP, grace_period=1, min_samples_required=1)
    assert steps_given(median, curves, trainable=train) == [4, 3]


def test_a_soft_stop_lets_the_others_go_first_and_leaves_nothing_paused(diary):
    def train(config):
        for step in steps_left(3):
            diary.note(config["score"])
            report_and_save({"score": config["score"]}, step)

    options = {"grace_period": 1, "min_samples_required": 1, "min_time_slice": 100}
    median = MedianStoppingRule(STEP, hard_stop=False, **options)
    assert steps_given(median, [5, 1, 9], trainable=train) == [3, 3, 3]
    assert diary.read() == [5, 5, 5, 1, 9, 9, 9, 1, 1]


@pytest.mark.parametrize(("kind", "slots"), [("function", 1), ("class", 1), ("class", 4)])
def test_hyperband_resumes_the_best_and_leaves_nothing_paused(kind, slots):
    def function(config):
        for step in steps_left(1000):
            fail_if(config["rate"] == 6)
            report_and_save({"height": step * config["rate"]}, step)

    class Class(Climber):
        def step(self):
            fail_if(self.config["rate"] == 6)
            return super().step()

    # Too few to fill the last bracket.
    rates = [3, 12, 7, 1, 13, 6, 9, 2, 11, 4, 10, 5, 8]
    results = fit(
        function if kind == "function" else Class,
        grid(rate=rates),
        metric="height",
        mode="max",
        scheduler=HyperBandScheduler(max_t=9),
        max_concurrent_trials=slots,
    )
    assert (results.num_terminated, results.num_errors) == (12, 1)
    steps = dict(zip(rates, last(results), strict=True))
    assert steps[13] == 9
    assert sum(count < 9 for count in steps.values() if count) >= 6
    resumed = [
        r for r in results if r.metrics.get("iterations_since_restore") != r.metrics.get(STEP)
    ]
    assert resumed
    for result in resumed:
        rate = result.config["rate"]
        assert history(result, "height") == [rate * step for step in range(1, steps[rate] + 1)]


def test_hyperband_ends_even_if_no_trial_saves_a_checkpoint():
    steps = steps_given(HyperBandScheduler(max_t=9), range(8))
    assert (steps[-1], min(steps)) == (9, 3)
