"""What an experiment returns, and what it leaves in its folder."""

import csv
import json
import math
import sys
from pathlib import Path

import pytest
from standing import run_driver
from tuners import STEP, echo, fail_if, fit, grid, in_background, last, report_and_save, state_in

import covey
from covey import tune
from processes import wait_for

# Each is the best, when the highest wins, in the scope that it is named after.
CURVES = {
    "last": [0] * 11 + [9],
    "all": [0, 50] + [0] * 10,
    "avg": [30, 30] + [0] * 10,
    "last-5-avg": [0] * 7 + [7] * 5,
    "last-10-avg": [0, 0] + [4] * 10,
}


def follow(curves):
    def train(config):
        for score in curves[config["curve"]]:
            tune.report({"score": score, "nested": {"loss": -score}})

    return train


def test_the_best_is_chosen_by_the_last_report_unless_a_scope_is_given(cluster):
    results = fit(follow(CURVES), grid(curve=CURVES), metric="score", mode="max")
    assert results.get_best_result().config == {"curve": "last"}
    for scope in CURVES:
        assert results.get_best_result(scope=scope).config == {"curve": scope}
        assert results.get_best_result("nested/loss", "min", scope).config == {"curve": scope}
    assert results.get_best_result(mode="min").config == {"curve": "all"}


def test_the_first_of_equals_wins_even_if_it_failed_afterwards(cluster):
    def train(config):
        tune.report({"score": config["score"]})
        fail_if(config["score"] == 5)

    results = fit(train, grid(score=[1, 5, 5.0, 2]), metric="score", mode="max")
    assert results.get_best_result() == results[1]
    assert (len(results), results.num_terminated, results.num_errors) == (4, 2, 2)
    assert results.errors == [results[1].error, results[-2].error]


@pytest.mark.parametrize(("mode", "best"), [("min", 2), ("max", 3)])
def test_what_is_no_finite_number_never_wins_and_stops_nothing(cluster, mode, best):
    losses = [math.nan, math.inf, -math.inf, None, 3, 2, "", math.nan]
    results = fit(echo, grid(loss=losses), metric="loss", mode=mode)
    assert repr(last(results, "loss")) == repr(losses)
    assert results.num_errors == 0
    assert results.get_best_result().metrics["loss"] == best
    assert math.isinf(results.get_best_result(filter_nan_and_inf=False).metrics["loss"])


def test_there_is_no_best_without_a_goal_or_a_candidate_but_for_a_lone_trial(cluster):
    results = fit(echo, grid(n=[1, 2]) | {"loss": math.nan, "accuracy": 1})
    with pytest.raises(ValueError, match="metric"):
        results.get_best_result()
    with pytest.raises(ValueError, match="mode"):
        results.get_best_result("n")
    with pytest.raises(RuntimeError, match="loss"):
        results.get_best_result("loss", "min")
    with pytest.raises(RuntimeError, match='did you mean "accuracy"'):
        results.get_best_result("acuracy", "max")
    assert fit(echo, {"n": 1}).get_best_result().config == {"n": 1}


def test_run_returns_an_analysis(cluster):
    def train(config):
        for step, score in enumerate([1, 3, 2], 1):
            report_and_save({"score": score * config["x"]}, [config["x"], step])

    analysis = tune.run(train, config=grid(x=[1, 5, 2]), metric="score", mode="max")
    assert analysis.best_trial is analysis.trials[1]
    assert (analysis.best_config, analysis.best_result["score"]) == ({"x": 5}, 10)
    assert state_in(analysis.best_checkpoint) == [5, 2]
    assert state_in(analysis.get_last_checkpoint(analysis.trials[2])) == [2, 3]
    assert analysis.get_best_config("score", "min", scope="all") == {"x": 1}
    assert analysis.get_best_trial("other", "max") is None
    assert tune.ExperimentAnalysis(analysis.experiment_path).best_config == {"x": 5}


def test_a_trials_folder_has_its_config_its_results_and_its_error(cluster, tmp_path):
    def train(config):
        report_and_save({"score": 0.5, "nested": {"text": 'a,"b"\n'}}, 1)
        tune.report({"score": math.inf, "nested": {"text": ""}})
        raise KeyError("the reason")

    space = {"inner": grid(x=[1]), "text": "é"}
    results = fit(train, space, name="files", storage_path=tmp_path)
    folder = Path(results[0].path)
    assert results.experiment_path == str(folder.parent) == str(tmp_path / "files")
    assert json.loads((folder / "params.json").read_text()) == {"inner": {"x": 1}, "text": "é"}
    rows = [json.loads(line) for line in (folder / "result.json").read_text().splitlines()]
    assert [(row["score"], row["config"]["text"]) for row in rows] == [(0.5, "é"), (math.inf, "é")]
    with (folder / "progress.csv").open(newline="") as file:
        rows = [(float(r["score"]), r["nested/text"], r[STEP]) for r in csv.DictReader(file)]
    assert rows == [(0.5, 'a,"b"\n', "1"), (math.inf, "", "2")]
    assert 'raise KeyError("the reason")' in (folder / "error.txt").read_text()
    assert (folder / "checkpoint_000000/state").read_text() == "1"


def test_a_name_that_is_used_again_overwrites_nothing(cluster, tmp_path):
    first, second = (fit(echo, {"x": x}, name="same", storage_path=tmp_path) for x in (1, 2))
    assert second.experiment_path == f"{first.experiment_path}/run-2"
    assert tune.Result.from_path(second[0].path).metrics["x"] == 2
    assert tune.Result.from_path(first[0].path).metrics["x"] == 1


@pytest.mark.parametrize(
    ("option", "files"),
    [
        (True, {"stdout": "said\n", "stderr": "warned\n"}),
        ("all.log", {"all.log": "said\nwarned\n"}),
    ],
)
def test_output_can_be_written_to_files(cluster, option, files):
    def talk(config):
        print("said", flush=True)
        print("warned", file=sys.stderr)

    [result] = fit(talk, log_to_file=option)
    assert {name: Path(result.path, name).read_text() for name in files} == files


def test_results_outlive_their_cluster(sandbox):
    def train(config):
        for step in 1, 2:
            report_and_save({"score": config["x"] / step}, step)
        fail_if(config["x"] == 1)

    results = fit(train, grid(x=[1, 4]), metric="score", mode="max")
    covey.shutdown()
    best = results.get_best_result(scope="all")
    assert (best.config, best.metrics["score"], state_in(best.checkpoint)) == ({"x": 4}, 2, 2)
    assert state_in(best.get_best_checkpoint("score", "max")) == 1
    assert isinstance(results[0].error, AssertionError)
    assert not covey.is_initialized()


def test_the_command_line_sees_an_experiment_as_it_runs_and_afterwards(sandbox, gate):
    def train(config):
        print("working on", config["x"], flush=True)
        tune.report({"y": config["x"]})
        if config["x"] == 2:
            gate.wait()
        tune.report({"y": 10 * config["x"]})

    def rows():
        trials = sandbox.results()["trials"]
        return [(t["state"], t["parameters"], t["metrics"].get("y")) for t in trials]

    covey.init(num_cpus=1)
    fitting = in_background(fit, train, grid(x=[1, 2, 3]), name="sweep", metric="y", mode="max")
    gate.wait_for_arrivals(1)
    now = [("succeeded", {"x": 1}, 10), ("running", {"x": 2}, 2)]
    wait_for(lambda: rows()[:2] == now, "the latest report to be shown")
    assert "trial 2" in sandbox.run("why", "sweep").out
    wait_for(lambda: sandbox.log(2) == "working on 2\n", "the running trial's output")

    gate.open()
    fitting.result()
    covey.shutdown()
    assert rows() == [("succeeded", {"x": x}, 10 * x) for x in (1, 2, 3)]
    assert sandbox.results()["best"]["id"] == 3


def test_results_are_data_frames_when_asked(sandbox):
    # In a driver of its own, since all later templates of this one would load pandas.
    source = """
        import json, sys
        from covey import tune

        def train(config):
            for score in 1, 3, 2:
                tune.report({"score": score * config["in"]["x"], "deep": {"er": score}})

        options = {"in": {"x": tune.grid_search([1, 10])}}
        results = tune.Tuner(train, param_space=options).fit()
        analysis = tune.run(train, config=options, metric="score", mode="max")
        assert "pandas" not in sys.modules
        frames = {
            "last": results.get_dataframe(),
            "best": results.get_dataframe(filter_metric="score", filter_mode="max"),
            "history": results[1].metrics_dataframe,
            "results_df": analysis.results_df,
            "dataframe": analysis.dataframe(),
            "worst": analysis.dataframe("score", "min"),
            "trial": analysis.trial_dataframes[analysis.best_trial.trial_id],
        }
        assert list(analysis.results_df.index) == [trial.trial_id for trial in analysis.trials]
        columns = ["config/in/x", "training_iteration", "score", "deep/er"]
        print(json.dumps({name: frame[columns].values.tolist() for name, frame in frames.items()}))
    """
    latest = [[1, 3, 2, 2], [10, 3, 20, 2]]
    whole = [[10, 1, 10, 1], [10, 2, 30, 3], [10, 3, 20, 2]]
    assert json.loads(run_driver(sandbox, source).out) == {
        "last": latest,
        "best": [[1, 2, 3, 3], [10, 2, 30, 3]],
        "history": whole,
        "results_df": latest,
        "dataframe": latest,
        "worst": [[1, 1, 1, 1], [10, 1, 10, 1]],
        "trial": whole,
    }
