"""An experiment goes on where it was interrupted, or with more points, and repeats none."""

import json
import re
import signal

import pytest
from helpers import wait_until_gone
from standing import run_driver, start_driver
from tuners import (
    Climber,
    configs,
    echo,
    fail_if,
    fit,
    grid,
    history,
    in_background,
    last,
    report_and_save,
    steps_left,
)

import covey
from covey import tune
from covey.tune.search import BuiltInSearch
from processes import descendants, wait_for

# Trials 4 and 5 wait at the gate after their second step.
SEARCH = """
    import json, sys
    from helpers import Gate
    from tuners import *
    import covey
    from covey import tune

    gate, diary, searcher = Gate(sys.argv[1]), Diary(sys.argv[2]), sys.argv[3]

    class Counting(tune.search.Searcher):
        count = 0

        def suggest(self, trial_id):
            self.count += 1
            return {"x": self.count}

    def train(config):
        for step in steps_left(3):
            if step == 3 and tune.get_context().get_trial_id()[-1] in "34":
                gate.wait()
            diary.note([config["x"], step])
            report_and_save({"loss": config["x"] / step, "reached": step}, step)

    covey.init(num_cpus=None if "standing" in sys.argv else 2)
    if tune.Tuner.can_restore("sweep"):
        results = tune.Tuner.restore("sweep", train).fit()
    else:
        space = {"x": tune.uniform(0, 1)}
        space, searcher = ({}, Counting()) if searcher == "own" else (space, searcher)
        goal = {"metric": "loss", "mode": "min", "num_samples": 12}
        results = fit(train, space, name="sweep", search_alg=searcher, **goal)
    print(json.dumps([r.config["x"] for r in results if r.metrics.get("done")]))
"""


def test_failed_trials_stay_failed_or_go_on_or_start_again(cluster, tmp_path, diary):
    def train(config):
        for step in steps_left(3):
            diary.note([config["x"], step])
            report_and_save({}, step)
            fail_if(step == config["x"] and not (tmp_path / "mended").exists())

    def steps_after_restoring(name, **how):
        (tmp_path / "mended").unlink(missing_ok=True)
        path = fit(train, grid(x=[0, 2]), name=name, storage_path=tmp_path).experiment_path
        (tmp_path / "mended").touch()
        before = len(diary.read())
        errors = tune.Tuner.restore(path, train, **how).fit().num_errors
        return diary.read()[before:], errors

    assert steps_after_restoring("a") == ([], 1)
    assert steps_after_restoring("b", resume_errored=True) == ([[2, 3]], 0)
    assert steps_after_restoring("c", restart_errored=True) == ([[2, 1], [2, 2], [2, 3]], 0)


def test_a_grid_with_more_values_runs_only_its_new_points(cluster, diary):
    def train(config):
        diary.note([config["n"], config["act"].__name__])
        return {"y": config["act"](-config["n"])}

    path = fit(train, grid(n=[1, 2], act=[abs])).experiment_path
    larger = grid(n=[1, 3, 2], act=[float, abs])
    results = tune.Tuner.restore(path, train, param_space=larger).fit()
    assert sorted(diary.read()) == [[n, act] for n in (1, 2, 3) for act in ("abs", "float")]
    assert [r.config["act"](-r.config["n"]) for r in results] == last(results, "y")


@pytest.mark.parametrize("searcher", ["random", "sobol", BuiltInSearch("tpe", startup_trials=5)])
def test_a_search_that_is_extended_is_the_one_that_would_have_run(cluster, searcher):
    space = {"x": tune.uniform(0, 1)}
    options = {"metric": "x", "mode": "max", "search_alg": searcher, "seed": 3}
    options |= {"max_concurrent_trials": 1, "reuse_actors": True}
    first = fit(echo, space, num_samples=12, **options)
    more = configs(num_samples=20, **options)["tune_config"]
    results = tune.Tuner.restore(first.experiment_path, echo, tune_config=more).fit()
    assert last(results, "pid")[:12] == last(first, "pid")
    assert last(results, "x") == last(fit(echo, space, num_samples=20, **options), "x")


def test_points_that_a_budget_left_unrun_do_run_with_a_larger_one(cluster, gate):
    def train(config):
        gate.wait()
        return config

    space = grid(x=range(6)) | {"drawn": tune.sample_from(lambda: 1)}
    path = fit(train, space, time_budget_s=0.5, max_concurrent_trials=1).experiment_path
    gate.open()
    results = tune.Tuner.restore(path, train, tune_config=tune.TuneConfig(time_budget_s=600)).fit()
    assert last(results, "x")[1:] == [1, 2, 3, 4, 5]


def test_early_stopping_remembers_the_trials_from_before(cluster):
    asha = tune.schedulers.ASHAScheduler(metric="height", mode="max", max_t=4)
    path = fit(Climber, grid(rate=[5]), scheduler=asha).experiment_path
    results = tune.Tuner.restore(path, Climber, param_space=grid(rate=[5, 1])).fit()
    assert last(results) == [4, 1]


def test_run_resumes_by_name(cluster, tmp_path, gate):
    def train(config):
        fail_if(gate.arrive() == 1)

    options = {"name": "again", "storage_path": tmp_path, "raise_on_failed_trial": False}
    for resume, status in ("AUTO", "ERROR"), (True, "ERROR"), ("AUTO+ERRORED", "TERMINATED"):
        assert [t.status for t in tune.run(train, resume=resume, **options).trials] == [status]
    assert len(gate.arrivals()) == 2


def test_what_is_not_there_or_was_not_saved_is_named(cluster, tmp_path):
    assert not tune.Tuner.can_restore(tmp_path)
    with pytest.raises(RuntimeError, match=str(tmp_path)):
        tune.Tuner.restore(tmp_path, echo)

    def train(config):
        return {"y": covey.get(config["data"])}

    path = fit(train, {"data": covey.put(1)}).experiment_path
    assert tune.Tuner.can_restore(path)
    with pytest.raises(ValueError, match="param_space"):
        tune.Tuner.restore(path, train)
    restored = tune.Tuner.restore(path, train, param_space={"data": covey.put(1)})
    assert last(restored.get_results(), "y") == [1]


@pytest.mark.parametrize(
    ("end", "searcher", "place"),
    [
        ("kill", "tpe", "private"),
        ("kill", "own", "standing"),
        ("ctrl_c", "random", "standing"),
        ("ctrl_c", "own", "private"),
    ],
)
def test_an_interrupted_search_resumes_from_its_checkpoints_and_repeats_no_point(
    sandbox, gate, diary, end, searcher, place
):
    if place == "standing":
        sandbox.head()
        sandbox.worker(cpus=2)
    args = gate.stem, diary.path, searcher, place
    first = start_driver(sandbox, SEARCH, *args)
    pids = gate.wait_for_arrivals(2)
    wait_for(lambda: [m.get("reached") for m in sandbox.trials("metrics")[3:5]] == [2, 2], "saves")
    getattr(first, end)()
    if end == "ctrl_c":
        assert len(json.loads(first.wait().out)) == 3
        assert re.search(r"Tuner.restore\('(.*?)'", first.err)[1].endswith("sweep/1")
    wait_until_gone(*pids)
    if place == "private":
        wait_for(lambda: not descendants(), "the private cluster to end")

    gate.open()
    points = json.loads(run_driver(sandbox, SEARCH, *args).out)
    assert len(set(points)) == 12
    assert sorted(diary.read()) == [[x, step] for x in sorted(points) for step in (1, 2, 3)]
    assert sandbox.trials("state") == ["succeeded"] * 12
    if searcher == "own":
        assert points == list(range(1, 13))


def test_a_trial_that_did_not_fit_runs_on_a_larger_cluster(sandbox):
    sized = tune.with_resources(echo, lambda config: config)
    covey.init(num_cpus=1)
    assert last(fit(sized, grid(cpu=[1, 3]), name="sweep"), "cpu") == [1, None]
    covey.shutdown()
    covey.init(num_cpus=3)
    assert last(tune.Tuner.restore("sweep", sized).fit(), "cpu") == [1, 3]


def test_after_covey_stop_the_interrupted_trials_may_be_left_where_they_are(sandbox, gate):
    def train(config):
        if config["x"] == 2:
            gate.wait()
        return config

    covey.init(num_cpus=1)
    fitting = in_background(fit, train, grid(x=[1, 2, 3]), name="sweep")
    gate.wait_for_arrivals(1)
    sandbox.run("stop", "sweep")
    assert fitting.result().num_terminated == 1
    assert "Tuner.restore" in sandbox.run("resume", "sweep", status=1).err
    results = tune.Tuner.restore("~/ray_results/sweep", train, resume_unfinished=False).fit()
    assert (last(results, "x"), len(gate.arrivals())) == ([1, None, 3], 1)


def test_at_ctrl_c_a_class_saves_and_a_second_one_kills_what_resists(sandbox, gate):
    source = """
        import sys, time
        from helpers import Gate
        from tuners import *
        import covey

        gate = Gate(sys.argv[1])

        class Busy(Climber):
            def step(self):
                if self.iteration == 2:
                    gate.wait() if self.config["resists"] else gate.arrive()
                time.sleep(0.01)
                return super().step()

        covey.init(num_cpus=2)
        fit(Busy, grid(resists=[False, True]), name="sweep")
    """
    driver = start_driver(sandbox, source, gate.stem)
    pids = set(gate.wait_for_arrivals(2))
    driver.ctrl_c()
    driver.wait_to_say("Ctrl-C again")
    wait_for(lambda: not pids <= descendants(), "the willing trial to end")
    driver.ctrl_c()
    assert "KeyboardInterrupt" in driver.wait(-signal.SIGINT).err
    wait_for(lambda: not descendants(), "all to end")

    stop = tune.RunConfig(stop={"iterations_since_restore": 1})
    willing, resisting = tune.Tuner.restore("sweep", Climber, run_config=stop).fit()
    assert history(willing, "height") == list(range(1, willing.metrics["height"] + 1))
    assert willing.metrics["height"] > 3
    assert history(resisting, "height") == [1, 2, 1]
