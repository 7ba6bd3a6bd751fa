"""Functions and classes as trials: what they report, what they are given, and where they run."""

import functools
import os
import random
import socket
import threading
from pathlib import Path

import numpy as np
import pytest
from helpers import MIB, Counter, in_actor, in_task, wait_until_gone
from tuners import STEP, Climber, echo, fit, grid, history, last, nothing

import covey
from covey import air, train, tune
from covey.air import session

pytestmark = pytest.mark.usefixtures("cluster")


def test_each_report_is_a_step_and_finishing_adds_none():
    def count(config):
        for n in range(3):
            tune.report({"n": n})

    [result] = fit(count)
    assert history(result, "n") == [0, 1, 2]
    assert history(result) == [1, 2, 3]
    assert (result.metrics["n"], result.metrics["done"]) == (2, True)


def test_every_one_of_many_reports_is_kept_in_order():
    def count(config):
        for n in range(3000):
            tune.report({"n": n})

    assert [history(r, "n") for r in fit(count, num_samples=3)] == [list(range(3000))] * 3


def test_a_function_may_return_or_yield_a_dict_or_a_number():
    def generate(config):
        yield {"_metric": 1}
        yield 2

    results = fit(lambda config: config["x"], grid(x=[{"_metric": 3}, 0.0, -1.5]), mode="max")
    assert last(results, "_metric") == [3, 0.0, -1.5]
    assert results.get_best_result() == results[0]
    assert history(fit(generate)[0], "_metric") == [1, 2]


def test_a_function_that_reports_nothing_succeeds():
    [result] = fit(nothing, {"x": 1})
    assert (result.error, result.config, result.checkpoint) == (None, {"x": 1}, None)


@pytest.mark.parametrize("kind", ["function", "class"])
def test_the_usual_keys_are_added_to_each_result(kind):
    def describe():
        return {"own_pid": os.getpid(), "own_id": tune.get_context().get_trial_id()}

    class Described(tune.Trainable):
        def step(self):
            return describe()

    trainable = Described if kind == "class" else lambda config: (yield from iter(describe, None))
    [result] = fit(trainable, {"x": 1}, stop={STEP: 2})
    metrics = result.metrics
    expected = {
        STEP: 2,
        "iterations_since_restore": 2,
        "done": True,
        "trial_id": metrics["own_id"],
        "pid": metrics["own_pid"],
        "hostname": socket.gethostname(),
        "node_ip": covey.nodes()[0]["NodeManagerAddress"],
        "config": {"x": 1},
    }
    assert {key: metrics[key] for key in expected} == expected
    total = pytest.approx(sum(history(result, "time_this_iter_s")), abs=1e-6)
    assert metrics["time_total_s"] == metrics["time_since_restore"] == total
    assert metrics["timestamp"] > 1.7e9 and metrics["date"].startswith("20")
    assert history(result, "done") == [False, True]


def test_a_report_may_hold_anything_and_later_changes_do_not_reach_it():
    def report_and_change(config):
        metrics = {"text": "é\n", "list": [1], "set": {2}, "array": np.eye(2), "n": np.float32(0.5)}
        tune.report(metrics)
        metrics["list"].append(2)

    metrics = fit(report_and_change)[0].metrics
    assert [metrics[key] for key in ("text", "list", "set", "n")] == ["é\n", [1], {2}, 0.5]
    assert metrics["array"].tolist() == [[1, 0], [0, 1]]


def test_any_thread_of_a_trial_may_report():
    def report_from_threads(config):
        threads = [threading.Thread(target=tune.report, args=[{"n": n}]) for n in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    [result] = fit(report_from_threads)
    assert (sorted(history(result, "n")), history(result)) == (list(range(8)), list(range(1, 9)))


def test_a_class_steps_until_it_is_done_and_is_then_cleaned_up(diary):
    class Noted(tune.Trainable):
        def setup(self, config):
            diary.note(["setup", config])

        def step(self):
            diary.note(["step", self.iteration])
            own = [self.config, self.trial_id, self.trial_name, Path(self.logdir).samefile(".")]
            return {"own": own, "done": self.iteration == 1}

        def cleanup(self):
            diary.note(["cleanup"])

    [result] = fit(Noted, {"x": 1})
    assert diary.read() == [["setup", {"x": 1}], ["step", 0], ["step", 1], ["cleanup"]]
    key = result.metrics["trial_id"]
    assert result.metrics["own"] == [{"x": 1}, key, f"Noted_{key}", True]


def test_a_class_works_outside_an_experiment(tmp_path):
    first, second = Climber({"rate": 2}), Climber({"rate": 10})
    first.train()
    second.restore(first.save(tmp_path))
    result = second.train()
    assert (result["height"], result[STEP]) == (12, 2)


def test_large_parameters_are_stored_once_and_passed_by_name(diary):
    class Noted:
        def __reduce__(self):
            diary.note("pickled")
            return str, ("note",)

    def total(config, data, note):
        return {"total": int(data.sum()) * config["x"], "note": note}

    class Total(tune.Trainable):
        def setup(self, config, data):
            self.total = int(data.sum())

        def step(self):
            return {"total": self.total, "done": True}

    data = np.ones(MIB)
    results = fit(tune.with_parameters(total, data=data, note=Noted()), grid(x=[1, 2, 3]))
    assert last(results, "total") == [MIB, 2 * MIB, 3 * MIB]
    assert (last(results, "note"), diary.read()) == (["note"] * 3, ["pickled"])
    assert last(fit(tune.with_parameters(Total, data=data)), "total") == [MIB]


def test_wrappers_combine_in_any_order():
    def add(config, a, b):
        return {"sum": a + b, "cpus": tune.get_context().get_trial_resources().head_cpus}

    partial = functools.partial(add, b=2)
    for trainable in (
        tune.with_parameters(tune.with_resources(partial, {"cpu": 2}), a=1),
        tune.with_resources(tune.with_parameters(partial, a=1), {"cpu": 2}),
    ):
        [result] = fit(trainable)
        assert (result.metrics["sum"], result.metrics["cpus"]) == (3, 2)


def test_a_config_may_hold_handles_and_references():
    def use(config):
        return {"count": covey.get(config["counter"].add.remote(covey.get(config["amount"])))}

    space = {"counter": Counter.remote()} | grid(amount=[covey.put(1), covey.put(10)])
    assert last(fit(use, space, max_concurrent_trials=1), "count") == [1, 11]


def test_each_trial_has_a_fresh_process_with_fresh_random_numbers():
    def draw(config):
        return {"python": random.random(), "numpy": np.random.rand()}

    results = fit(draw, num_samples=6, max_concurrent_trials=1)
    assert [len(set(last(results, key))) for key in ("pid", "python", "numpy")] == [6, 6, 6]
    wait_until_gone(*last(results, "pid"))


def test_reused_processes_keep_trials_apart_and_end_with_the_experiment():
    def work(config):
        found = list(Path().iterdir())
        Path("mine").write_text(str(config["x"]))
        return {"found": found, "own_id": tune.get_context().get_trial_id()}

    results = fit(work, grid(x=range(5)), reuse_actors=True, max_concurrent_trials=1)
    assert len(set(last(results, "pid"))) == 1
    assert (last(results), last(results, "found")) == ([1] * 5, [[]] * 5)
    assert last(results, "own_id") == last(results, "trial_id")
    assert [Path(result.path, "mine").read_text() for result in results] == list("01234")
    wait_until_gone(*last(results, "pid"))


def test_a_reused_instance_is_reset_instead_of_set_up(diary):
    class Resettable(Climber):
        def setup(self, config):
            super().setup(config)
            diary.note(f"setup {config['rate']}")

        def reset_config(self, new_config):
            self.height = 0
            diary.note(f"reset {new_config['rate']}")
            return True

        def cleanup(self):
            diary.note("cleanup")

    options = {"reuse_actors": True, "max_concurrent_trials": 1, "stop": {STEP: 2}}
    results = fit(Resettable, grid(rate=[1, 2, 3]), **options)
    notes = diary.read()
    assert last(results, "height") == last(fit(Climber, grid(rate=[1, 2, 3]), **options), "height")
    assert (last(results, "height"), last(results)) == ([2, 4, 6], [2, 2, 2])
    assert notes == ["setup 1", "reset 2", "reset 3", "cleanup"]


def test_a_trial_knows_its_names_which_the_user_may_choose(tmp_path):
    def describe(config):
        context = tune.get_context()
        Path(context.get_trial_dir(), "kept.txt").write_text("kept")
        return {"names": [context.get_experiment_name(), context.get_trial_name()]}

    results = fit(
        describe,
        grid(x=[1, 2]),
        name="named",
        storage_path=tmp_path,
        trial_name_creator=lambda trial: f"x is {trial.config['x']}",
        trial_dirname_creator=lambda trial: f"at_{trial.config['x']}",
    )
    assert last(results, "names") == [["named", "x is 1"], ["named", "x is 2"]]
    assert [result.path for result in results] == [f"{tmp_path}/named/at_{x}" for x in (1, 2)]
    assert (tmp_path / "named/at_2/kept.txt").read_text() == "kept"


def test_a_trial_may_stay_in_the_directory_that_tasks_have(monkeypatch):
    def where(config):
        return {"cwd": str(Path.cwd())}

    usual = str(in_task(Path.cwd))
    assert last(fit(where), "cwd") != [usual]
    monkeypatch.setenv("RAY_CHDIR_TO_TRIAL_DIR", "0")
    assert last(fit(where), "cwd") == [usual]


def test_the_older_ways_to_report_and_configure_still_work():
    def older(config):
        tune.report(n=1)
        session.report({"n": 2})
        train.report({"n": 3, "own_id": train.get_context().get_trial_id()})

    for module in air, train:
        run_config = module.RunConfig(failure_config=module.FailureConfig(max_failures=1))
        [result] = tune.Tuner(older, run_config=run_config).fit()
        assert history(result, "n") == [1, 2, 3]
        assert result.metrics["own_id"] == result.metrics["trial_id"]


def test_an_experiment_may_run_in_a_task_an_actor_or_a_trial():
    def inner(config=None):
        return {"xs": last(fit(echo, grid(x=[1, 2])), "x")}

    assert in_task(inner, num_cpus=4) == in_actor(Counter.remote(), inner) == {"xs": [1, 2]}
    assert last(fit(tune.with_resources(inner, {"cpu": 4})), "xs") == [[1, 2]]
