"""What cannot work is refused, with its cause, and where possible before any trial starts."""

import importlib
import math
import threading
from pathlib import Path

import pytest
from tuners import STEP, echo, fit, grid, last, nothing

from covey import tune
from covey.tune import schedulers, search

pytestmark = pytest.mark.usefixtures("cluster")

GOAL = {"metric": "loss", "mode": "min"}


@pytest.fixture
def refused(gate):
    def check(words, make_space, **options):
        with pytest.raises((ValueError, TypeError), match=words):
            fit(lambda config: gate.arrive(), make_space(), **options)
        assert gate.arrivals() == []

    return check


@pytest.mark.parametrize(
    ("domain", "words"),
    [
        (lambda: tune.uniform(2, 1), "2.*1"),
        (lambda: tune.uniform(0, math.inf), "inf"),
        (lambda: tune.uniform("0", 1), "'0'"),
        (lambda: tune.randint(3, 3), "3"),
        (lambda: tune.loguniform(0, 1), "above 0"),
        (lambda: tune.quniform(0.15, 1, 0.1), "0.15.*0.1"),
        (lambda: tune.quniform(0, 1, 0), "q"),
        (lambda: tune.randn(0, -1), "-1"),
        (lambda: tune.choice([]), "'x'.* no values"),
        (lambda: tune.grid_search([]), "'x'.* no values"),
        (lambda: {"grid_search": 3}, "grid"),
        (lambda: tune.choice([tune.grid_search([1, 2]), 3]), "grid"),
        (lambda: tune.sample_from(3), "function"),
    ],
)
def test_a_bad_space(refused, domain, words):
    refused(words, lambda: {"x": domain()})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metric": "loss"}, "mode"),
        ({"metric": "loss", "mode": "minimum"}, '"min" or "max"'),
        ({"metric": ["a", "b"], "mode": "min"}, "each metric needs a mode"),
        ({"search_alg": "tpe"}, "metric"),
        ({"search_alg": search.OptunaSearch()}, "metric"),
        ({"search_alg": "tep", **GOAL}, '"tpe"'),
        ({"scheduler": schedulers.ASHAScheduler()}, "ASHAScheduler|AsyncHyperBand"),
        ({"num_samples": 0}, "num_samples"),
        ({"max_concurrent_trials": -1}, "max_concurrent_trials"),
        ({"time_budget_s": -1}, "time_budget_s"),
        ({"trial_timeout_s": "10m"}, "trial_timeout_s"),
        ({"stop": 3}, "stop"),
        ({"stop": {STEP: "many"}}, "many"),
        ({"callbacks": [print]}, "Callback"),
        ({"checkpoint_config": tune.CheckpointConfig(checkpoint_frequency=1)}, "classes"),
        ({"search_alg": search.BuiltInSearch("tpe", sigma=0.1), **GOAL}, "sigma"),
        ({"search_alg": search.BasicVariantGenerator([{"y": 1}])}, "y"),
    ],
)
def test_bad_options(refused, options, words):
    refused(words, lambda: {"x": tune.uniform(0, 1)}, **options)


@pytest.mark.parametrize("searcher", ["tpe", "cmaes", "gp", search.OptunaSearch()])
def test_a_searcher_that_cannot_take_a_grid_names_it(refused, searcher):
    refused("'depth'.*tune.choice", lambda: grid(depth=[1, 2]), search_alg=searcher, **GOAL)


def test_what_cannot_be_a_trainable():
    lock = threading.Lock()
    with pytest.raises((TypeError, ValueError), match="config"):
        fit(lambda: None)
    with pytest.raises(TypeError, match="Trainable"):
        fit(dict)
    with pytest.raises(TypeError, match="lock"):
        fit(lambda config: lock)
    with pytest.raises(ValueError, match="-1"):
        fit(tune.with_resources(nothing, {"cpu": -1}))
    with pytest.raises(TypeError, match='did you mean "num_samples"'):
        tune.run(nothing, num_sample=2)


def test_a_storage_path_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises((OSError, RuntimeError, ValueError), match=f"{tmp_path}/file"):
        fit(nothing, storage_path=tmp_path / "file")


def test_a_misspelt_metric_ends_the_experiment_with_a_suggestion(diary):
    def train(config):
        diary.note(config)
        return {"accuracy": 1}

    with pytest.raises(ValueError, match='"acuracy".*did you mean "accuracy"'):
        fit(train, metric="acuracy", mode="max", num_samples=50, max_concurrent_trials=1)
    assert len(diary.read()) == 1


def test_results_without_the_metric_can_be_allowed(monkeypatch):
    monkeypatch.setenv("TUNE_DISABLE_STRICT_METRIC_CHECKING", "1")
    results = fit(lambda config: config["x"], grid(x=[{"other": 1}, {"loss": 2}]), **GOAL)
    assert (results.num_errors, last(results, "loss")) == (0, [None, 2])
    assert results.get_best_result() == results[1]


def test_a_bad_report_fails_its_trial():
    assert "dict" in str(fit(lambda config: tune.report(0.5))[0].error)
    assert "dict" in str(fit(lambda config: "text")[0].error)


def test_a_function_that_draws_and_raises_ends_the_experiment():
    with pytest.raises(ZeroDivisionError):
        fit(echo, {"x": tune.sample_from(lambda: 1 / 0)})


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (lambda: tune.run_experiments, "run_experiments"),
        (lambda: tune.register_trainable, "register_trainable"),
        (lambda: schedulers.HyperBandForBOHB, "HyperBandForBOHB"),
        (lambda: schedulers.ResourceChangingScheduler, "ResourceChangingScheduler"),
        (lambda: importlib.import_module("covey.tune.schedulers.pb2"), "pb2"),
        (lambda: importlib.import_module("covey.tune.search.hyperopt"), "hyperopt"),
        (lambda: search.Repeater, "Repeater"),
        (lambda: search.OptunaSearch(evaluated_rewards=[1]), "evaluated_rewards"),
        (lambda: fit(nothing, storage_path="s3://bucket/folder"), "cloud storage"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(use, name):
    with pytest.raises((NotImplementedError, ImportError, AttributeError), match=name) as refusal:
        use()
    assert "not support" in str(refusal.value)


def test_a_trials_folder_overwrites_nothing(tmp_path):
    def paths(folder):
        options = {"trial_dirname_creator": lambda trial: folder, "storage_path": tmp_path}
        return [Path(result.path).name for result in fit(nothing, num_samples=2, **options)]

    assert paths("same") == ["same", "same_2"]
    for folder in "../outside", "logs":
        with pytest.raises(ValueError, match=folder):
            paths(folder)
