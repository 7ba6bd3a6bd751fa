"""Which configs a param_space gives."""

import itertools
import random
import re
import statistics
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from tuners import echo, fit, grid, last, nothing

from covey import tune
from covey.tune.search import BasicVariantGenerator

pytestmark = pytest.mark.usefixtures("cluster")


def configs_of(space, **options):
    """As the trials got them, which must be as their results have them."""
    results = fit(lambda config: {"got": config}, space, reuse_actors=True, **options)
    assert last(results, "got") == [result.config for result in results]
    return last(results, "got")


def draws(space, count=300):
    configs = configs_of(space, num_samples=count, seed=1)
    return {name: [config[name] for config in configs] for name in space}


@pytest.mark.parametrize("limit", [1, 3, 7, 100])
def test_a_grid_runs_each_point_once_and_its_first_variable_changes_fastest(limit, diary):
    def train(config):
        diary.note([config["a"], config["b"]])

    small = tune.with_resources(train, {"cpu": 0.5})
    space = {"a": tune.grid_search(range(12)), "b": {"grid_search": list("vwxyz")}}
    results = fit(small, space, max_concurrent_trials=limit, reuse_actors=True)
    points = [[a, b] for b, a in itertools.product("vwxyz", range(12))]
    assert [[result.config["a"], result.config["b"]] for result in results] == points
    assert sorted(diary.read()) == sorted(points)
    assert (results.num_terminated, results.num_errors) == (60, 0)


def test_whole_numbers_leave_out_their_upper_bound_unless_they_are_rounded():
    drawn = draws(
        {
            "plain": tune.randint(-2, 2),
            "log": tune.lograndint(1, 5),
            "rounded": tune.qrandint(0, 10, 5),
            "by_one": tune.qrandint(1, 3),
            "log_rounded": tune.qlograndint(2, 8, 2),
        }
    )
    assert {name: set(values) for name, values in drawn.items()} == {
        "plain": {-2, -1, 0, 1},
        "log": {1, 2, 3, 4},
        "rounded": {0, 5, 10},
        "by_one": {1, 2, 3},
        "log_rounded": {2, 4, 6, 8},
    }
    assert {type(value) for values in drawn.values() for value in values} == {int}
    assert drawn["log"].count(1) > 2 * drawn["log"].count(4)


def test_fractions_follow_their_distributions():
    drawn = draws(
        {"flat": tune.uniform(2, 4), "log": tune.loguniform(1e-6, 1), "bell": tune.randn(10, 2)}
    )
    assert 2 <= min(drawn["flat"]) < 2.1 and 3.9 < max(drawn["flat"]) <= 4
    assert 1e-6 <= min(drawn["log"]) < 1e-5 and 0.1 < max(drawn["log"]) <= 1
    assert 2e-4 < statistics.median(drawn["log"]) < 5e-3
    assert statistics.mean(drawn["bell"]) == pytest.approx(10, abs=0.5)
    assert statistics.stdev(drawn["bell"]) == pytest.approx(2, abs=0.4)


def test_rounded_fractions_have_no_trailing_digits():
    drawn = draws(
        {
            "tenths": tune.quniform(0, 0.4, 0.1),
            "whole": tune.quniform(1, 3, 1),
            "log": tune.qloguniform(0.1, 0.3, 0.1),
            "bell": tune.qrandn(0, 1, 0.5),
        }
    )
    assert set(drawn["tenths"]) == {0, 0.1, 0.2, 0.3, 0.4}
    assert set(drawn["whole"]) == {1, 2, 3}
    assert set(drawn["log"]) == {0.1, 0.2, 0.3}
    assert {-1, -0.5, 0, 0.5, 1} < set(drawn["bell"]) < {half / 2 for half in range(-12, 13)}


def test_values_of_any_kind_arrive_as_they_were_given():
    values = [
        None,
        True,
        1,
        1.5,
        "1",
        "",
        2**70,
        (1, 2),
        [3],
        {"a": 1},
        Fraction(1, 3),
        len,
        b"\xff",
    ]
    got = [config["x"] for config in configs_of(grid(x=values))]
    assert [(type(x), x) for x in got] == [(type(x), x) for x in values]
    assert set(map(repr, draws({"x": tune.choice(values)})["x"])) == set(map(repr, values))


def test_numpys_scalars_arrive_as_pythons():
    configs = configs_of({"n": tune.grid_search(np.arange(2)), "x": tune.choice(np.ones(1))})
    assert repr(configs) == "[{'n': 0, 'x': 1.0}, {'n': 1, 'x': 1.0}]"


def test_domains_nest_in_dicts_and_lists_beside_constants():
    space = {
        "model": {"layers": [tune.grid_search([8, 16]), tune.randint(3, 4), 5], "act": "relu"},
        "a/b": tune.choice([7]),
        "empty": {},
    }
    assert configs_of(space) == [
        {"model": {"layers": [first, 3, 5], "act": "relu"}, "a/b": 7, "empty": {}}
        for first in (8, 16)
    ]


@pytest.mark.parametrize(("constant", "different"), [(False, 12), (True, 4)])
def test_each_sample_is_a_pass_over_the_grid(constant, different):
    searcher = BasicVariantGenerator(constant_grid_search=constant)
    space = grid(n=[1, 2, 3]) | {"x": tune.uniform(0, 1)}
    configs = configs_of(space, num_samples=4, search_alg=searcher)
    assert [config["n"] for config in configs] == [1, 2, 3] * 4
    assert len({config["x"] for config in configs}) == different


def test_samples_repeat_a_space_that_has_nothing_to_draw():
    assert configs_of({"x": 1}, num_samples=3) == [{"x": 1}] * 3
    assert configs_of(None, num_samples=2) == [{}] * 2
    assert configs_of(grid(x="ab"), num_samples=2) == [{"x": x} for x in "abab"]


def test_sample_from_takes_nothing_the_config_or_a_spec_in_any_order():
    space = {
        "sum": tune.sample_from(lambda config: config["square"] + config["one"]),
        "square": tune.sample_from(lambda spec: spec.config.inner.n**2),
        "one": tune.sample_from(lambda: 1),
        "inner": grid(n=[2, 3]),
    }
    assert [(c["square"], c["sum"]) for c in configs_of(space)] == [(4, 5), (9, 10)]


def test_a_seed_fixes_all_that_is_drawn():
    space = {
        "head": tune.uniform(0, 1),
        "python": tune.sample_from(random.random),
        "numpy": tune.sample_from(lambda: float(np.random.rand())),
    }
    first, again, other = (configs_of(space, num_samples=3, seed=seed) for seed in (7, 7, 8))
    assert first == again
    assert len({value for config in first + other for value in config.values()}) == 18


def test_a_random_state_fixes_the_points_and_none_does_not():
    def points(state):
        searcher = BasicVariantGenerator(random_state=state)
        return configs_of({"x": tune.uniform(0, 1)}, num_samples=2, search_alg=searcher)

    assert points(0) == points(0) != points(1)
    assert points(None) != points(None)


def test_given_points_come_first_and_count_as_samples():
    searcher = BasicVariantGenerator(points_to_evaluate=[{"n": 2, "x": 0.5}, {"x": 0.25}])
    space = grid(n=[1, 2]) | {"x": tune.uniform(0, 1)}
    configs = configs_of(space, num_samples=3, search_alg=searcher)
    assert configs[:3] == [{"n": 2, "x": 0.5}, {"n": 1, "x": 0.25}, {"n": 2, "x": 0.25}]
    assert [config["n"] for config in configs[3:]] == [1, 2]


def test_an_alternative_has_only_its_own_parameters():
    sgd = {"kind": "sgd", "momentum": tune.uniform(0, 1)}
    adam = {"kind": "adam", "decay": tune.choice([None, {"rate": tune.randint(5, 6)}])}
    drawn = draws({"optimizer": tune.choice([sgd, adam])}, 60)["optimizer"]
    assert Counter(tuple(each) for each in drawn).keys() == {
        ("kind", "momentum"),
        ("kind", "decay"),
    }
    assert {repr(each["decay"]) for each in drawn if "decay" in each} == {"None", "{'rate': 5}"}


def test_an_endless_search_runs_until_it_is_told_to_stop():
    class Enough(tune.Stopper):
        seen = 0

        def __call__(self, trial_id, result):
            self.seen += 1
            return False

        def stop_all(self):
            return self.seen >= 20

    results = fit(echo, {"x": tune.uniform(0, 1)}, num_samples=-1, stop=Enough(), reuse_actors=True)
    assert len(set(last(results, "x")) - {None}) >= 20
    assert results.num_terminated == len(results)


def test_trials_are_numbered_after_a_prefix_and_named_after_their_trainable():
    trials = tune.run(nothing, num_samples=2).trials
    prefix = re.fullmatch("([0-9a-f]{5})_00000", trials[0].trial_id)[1]
    assert [str(trial) for trial in trials] == [f"nothing_{prefix}_0000{n}" for n in (0, 1)]
    assert [trial.status for trial in trials] == ["TERMINATED"] * 2
