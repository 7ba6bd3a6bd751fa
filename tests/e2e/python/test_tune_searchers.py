"""The head's searchers, and the user's own."""

import math
import os
import statistics
import sys

import pytest
from tuners import STEP, echo, fail_if, fit, for_ever, in_background, last

from covey import tune
from covey.tune.schedulers import ASHAScheduler
from covey.tune.search import BasicVariantGenerator, BuiltInSearch, ConcurrencyLimiter, Searcher
from covey.tune.search.optuna import OptunaSearch

pytestmark = pytest.mark.usefixtures("cluster")

LEARNERS = ["tpe", "cmaes", "gp", "auto"]
IN_TURN = {"max_concurrent_trials": 1, "reuse_actors": True}


def minimize(loss, space, searcher, samples, **options):
    options = {"metric": "loss", "mode": "min", "seed": 1, **IN_TURN, **options}
    return fit(
        lambda c: {"loss": loss(c)}, space, search_alg=searcher, num_samples=samples, **options
    )


class Listed(Searcher):
    """Suggests these points, and notes all that it hears."""

    def __init__(self, points):
        super().__init__()
        self.points, self.heard, self.ids = list(points), [], []

    def suggest(self, trial_id):
        point = self.points.pop(0) if self.points else Searcher.FINISHED
        if isinstance(point, dict):
            self.ids.append(trial_id)
        return point

    def on_trial_result(self, trial_id, result):
        self.heard.append((self.ids.index(trial_id), result[STEP]))

    def on_trial_complete(self, trial_id, result=None, error=False):
        self.heard.append((self.ids.index(trial_id), "error" if error else result["config/x"]))


@pytest.mark.parametrize("searcher", LEARNERS)
def test_a_searcher_learns_in_a_mixed_space_despite_failures_and_outliers(searcher):
    def loss(config):
        fail_if(config["depth"] == 9)
        if config["rate"] > 0.3:
            return 1e30 if config["depth"] % 2 else math.nan
        wrong_kind = config["kind"] != "b"
        return (math.log10(config["rate"]) + 4) ** 2 + (config["depth"] - 3) ** 2 / 4 + wrong_kind

    space = {
        "rate": tune.loguniform(1e-6, 1),
        "depth": tune.randint(1, 10),
        "kind": tune.choice("abc"),
    }
    results = minimize(loss, space, searcher, 70)
    assert len(results) == 70
    assert results.get_best_result().metrics["loss"] < 0.5
    # The median of random points is about 7.
    late = [
        value if value is not None and value < 99 else 99 for value in last(results, "loss")[40:]
    ]
    assert statistics.median(late) < 3


@pytest.mark.parametrize("searcher", ["random", "sobol", *LEARNERS])
def test_a_seed_repeats_a_search(searcher):
    def points(seed):
        space = {"x": tune.uniform(-1, 1), "y": tune.uniform(-1, 1)}
        results = minimize(lambda c: c["x"] ** 2 + c["y"] ** 2, space, searcher, 14, seed=seed)
        return [result.config for result in results]

    assert points(5) == points(5) != points(6)


def test_sobol_spreads_its_points_evenly_and_needs_no_metric():
    results = fit(echo, {"x": tune.uniform(0, 16)}, search_alg="sobol", num_samples=16, **IN_TURN)
    assert sorted(map(int, last(results, "x"))) == list(range(16))


@pytest.mark.parametrize("searcher", LEARNERS)
def test_trials_that_run_side_by_side_get_different_points(searcher):
    space = {"x": tune.uniform(-1, 1), "y": tune.uniform(-1, 1)}
    results = minimize(lambda c: c["x"] ** 2, space, searcher, 24, max_concurrent_trials=4)
    assert len({tuple(result.config.values()) for result in results}) == 24


@pytest.mark.parametrize("searcher", ["sobol", *LEARNERS])
def test_every_searcher_takes_conditional_parameters(searcher):
    def loss(config):
        match config["model"]:
            case {"kind": "tree", "depth": depth, **rest} if not rest:
                return 1 + abs(depth - 4)
            case {"kind": "net", "rate": rate, **rest} if not rest:
                return abs(rate - 0.3)
        raise AssertionError(config)

    tree = {"kind": "tree", "depth": tune.randint(1, 9)}
    net = {"kind": "net", "rate": tune.uniform(0, 1)}
    results = minimize(loss, {"model": tune.choice([tree, net])}, searcher, 30)
    assert results.errors == []
    assert results.get_best_result().config["model"]["rate"] == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize("searcher", ["random", "tpe", "auto"])
def test_several_objectives_give_the_pareto_front(searcher):
    def train(config):
        return {"cost": config["x"] + config["waste"], "gain": math.sqrt(config["x"])}

    space = {"x": tune.uniform(0, 1), "waste": tune.uniform(0, 1)}
    goals = {"metric": ["cost", "gain"], "mode": ["min", "max"]}
    results = fit(train, space, search_alg=searcher, num_samples=25, seed=1, **goals, **IN_TURN)
    scores = {result: (result.metrics["cost"], -result.metrics["gain"]) for result in results}
    unbeaten = [
        result
        for result, own in scores.items()
        if not any(o != own and o[0] <= own[0] and o[1] <= own[1] for o in scores.values())
    ]
    assert 1 < len(unbeaten) < 25
    assert results.get_pareto_front() == unbeaten


def test_optunas_wrapper_needs_no_optuna_and_starts_with_the_given_points():
    searcher = OptunaSearch(
        {"x": tune.uniform(-5, 5)}, "loss", "max", points_to_evaluate=[{"x": -4.0}], seed=3
    )
    results = fit(
        lambda config: {"loss": -((config["x"] - config["aim"]) ** 2)},
        {"aim": 2},
        search_alg=searcher,
        num_samples=25,
        **IN_TURN,
    )
    assert (len(results), results[0].config) == (25, {"aim": 2, "x": -4.0})
    assert results.get_best_result("loss", "max").config["x"] == pytest.approx(2, abs=0.1)
    assert "optuna" not in sys.modules


@pytest.mark.parametrize("searcher", ["tpe", "auto"])
def test_a_searcher_that_has_tried_every_point_ends_early_and_says_so(searcher, capsys):
    results = minimize(lambda c: c["x"], {"x": tune.randint(0, 3)}, searcher, 10)
    assert sorted(last(results, "loss")) == [0, 1, 2]
    assert "num_samples is 10, but the space has only 3 points" in capsys.readouterr().err


def test_a_searcher_takes_settings():
    def points(**settings):
        searcher = BuiltInSearch("tpe", points_to_evaluate=[{"x": 1}], **settings)
        return last(minimize(lambda c: c["x"], {"x": tune.uniform(0, 1)}, searcher, 8), "loss")

    early, late = points(startup_trials=4), points(startup_trials=8)
    assert early[0] == 1
    assert early[:4] == late[:4] and early[4:] != late[4:]


@pytest.mark.parametrize(
    "limit",
    [
        {"max_concurrent_trials": 2},
        {"search_alg": BasicVariantGenerator(max_concurrent=2)},
        {"search_alg": ConcurrencyLimiter(OptunaSearch(), 2)},
    ],
)
def test_no_more_trials_run_at_once_than_allowed(limit, gate, diary):
    def train(config):
        diary.note(+1)
        gate.wait()
        diary.note(-1)
        return config["x"]

    fitting = in_background(
        fit, train, {"x": tune.uniform(0, 1)}, mode="min", num_samples=9, **limit
    )
    gate.wait_for_arrivals(2)
    gate.open()
    assert fitting.result().num_terminated == 9
    changes = diary.read()
    assert max(sum(changes[:count]) for count in range(len(changes))) == 2


def test_a_batch_ends_before_the_next_begins(diary):
    def train(config):
        index = int(tune.get_context().get_trial_id()[-5:])
        diary.note(index // 3)
        for _ in range(500 * (index % 3)):
            tune.report({})
        diary.note(index // 3)

    fit(train, search_alg=ConcurrencyLimiter(BasicVariantGenerator(), 3, batch=True), num_samples=8)
    assert diary.read() == [0] * 6 + [1] * 6 + [2] * 4


def test_the_users_searcher_hears_of_every_result_and_end_and_may_end_the_search():
    def train(config):
        tune.report({"sum": config["x"] + config["constant"]})
        tune.report({"sum": config["constant"] / config["x"]})

    searcher = Listed([{"x": 5}, None, {"x": 0}, {"x": 2}])
    results = fit(train, {"constant": 10}, search_alg=searcher, num_samples=99, **IN_TURN)
    assert (last(results, "sum"), last(results, "trial_id")) == ([2, 10, 5], searcher.ids)
    assert searcher.heard == [(0, 1), (0, 2), (0, 5), (1, 1), (1, "error"), (2, 1), (2, 2), (2, 2)]


def test_the_users_searcher_runs_in_the_driver_and_is_asked_no_more_than_needed():
    class Bisection(Searcher):
        low, high, asked, is_waiting = 0, 64, 0, False

        def set_search_properties(self, metric, mode, config, **spec):
            self.told = metric, mode, os.getpid()
            return True

        def suggest(self, trial_id):
            if self.is_waiting:
                return None
            self.asked, self.is_waiting = self.asked + 1, True
            return {"deep": {"x": (self.low + self.high) // 2}}

        def on_trial_complete(self, trial_id, result=None, error=False):
            setattr(self, "high" if result["off"] > 0 else "low", result["config/deep/x"])
            self.is_waiting = False

    searcher = Bisection()
    goal = {"metric": "off", "mode": "min"}
    results = fit(
        lambda c: {"off": c["deep"]["x"] - 21}, search_alg=searcher, num_samples=6, **goal
    )
    assert [result.config["deep"]["x"] for result in results] == [32, 16, 24, 20, 22, 21]
    assert (searcher.asked, searcher.told) == (6, ("off", "min", os.getpid()))


def test_the_users_searcher_works_with_a_scheduler_and_a_limiter():
    searcher = Listed({"x": x, "score": x} for x in (2, 1, 3))
    asha = ASHAScheduler(metric="score", mode="max", max_t=3)
    results = fit(
        for_ever, search_alg=ConcurrencyLimiter(searcher, 1), scheduler=asha, num_samples=-1
    )
    assert last(results) == [3, 1, 3]
    assert searcher.heard[4:6] == [(1, 1), (1, 1)]
