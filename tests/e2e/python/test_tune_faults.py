"""Experiments on several workers, while those and the head are killed."""

import os
import random
import signal
import tempfile
import zlib
from pathlib import Path

import pytest
from helpers import MIB, Counter, in_actor, node_id, wait_until_all_is_free, wait_until_gone
from tuners import (
    STEP,
    Climber,
    Witness,
    fail_if,
    fit,
    grid,
    history,
    in_background,
    kept_checkpoints,
    last,
    report_and_save,
    state_in,
    steps_left,
)

import covey
from covey import tune
from covey.tune.schedulers import ASHAScheduler, HyperBandScheduler, PopulationBasedTraining
from processes import wait_for


def wait_for_metric(standing, name, values):
    def known():
        return [metrics.get(name) for metrics in standing.sandbox.trials("metrics")]

    wait_for(lambda: known()[: len(values)] == values, f"the head to know that {name} is {values}")


def test_a_checkpoint_follows_its_trial_from_a_lost_node_and_that_costs_no_retry(standing, gate):
    def train(config):
        if checkpoint := tune.get_checkpoint():
            weights = Path(checkpoint.path, "weights").read_bytes()
            return {"sum": zlib.crc32(weights), "node": node_id(), "from": checkpoint.path}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "weights").write_bytes(weights := random.randbytes(9 * MIB))
            metrics = {"sum": zlib.crc32(weights), "node": node_id(), "saved": 1}
            tune.report(metrics, checkpoint=tune.Checkpoint(folder))
        return gate.wait()

    doomed = standing.add("doomed")
    fitting = in_background(fit, train, name="sweep")
    gate.wait_for_arrivals(1)
    wait_for_metric(standing, "saved", [1])
    survivor = standing.add("survivor")
    standing.lose("doomed")

    [result] = fitting.result()
    assert (result.error, history(result), history(result, "node")) == (
        None,
        [1, 2],
        [doomed, survivor],
    )
    assert len(set(history(result, "sum"))) == 1
    assert not result.metrics["from"].startswith(result.path)
    wait_until_gone(*gate.arrivals())
    wait_until_all_is_free()


def test_a_class_saves_each_time_that_its_node_is_drained_and_repeats_no_step(standing, diary):
    class Traveller(Climber):
        def step(self):
            if self.iteration == 0 or node_id() not in diary.read():
                diary.note(node_id())
            return super().step() | {"done": len(diary.read()) == 4}

    nodes = [standing.add("0")]
    fitting = in_background(fit, Traveller)
    for count in 1, 2, 3:
        wait_for(lambda: diary.read() == nodes, "the trial to arrive")
        nodes.append(standing.add(str(count)))
        standing.workers[str(count - 1)].send(signal.SIGTERM)
    [result] = fitting.result()
    assert (result.error, diary.read()) == (None, nodes)
    assert history(result, "height") == list(range(1, result.metrics[STEP] + 1))


def test_draining_the_node_of_a_trials_children_does_not_fail_it(standing, gate):
    def train(config):
        child = Counter.options(num_cpus=1).remote()
        return {"node": in_actor(child, lambda: gate.wait() or node_id())}

    standing.add("own", cpus=1)
    standing.add("drained", cpus=1)
    bundles = tune.PlacementGroupFactory([{"CPU": 1, "own": 1}, {"CPU": 1}], "STRICT_SPREAD")
    fitting = in_background(fit, tune.with_resources(train, bundles))
    gate.wait_for_arrivals(1)
    spare = standing.add("spare", cpus=1)
    standing.workers["drained"].send(signal.SIGTERM)
    gate.wait_for_arrivals(2)
    gate.open()
    assert last(fitting.result(), "node") == [spare]


@pytest.mark.parametrize("victim", ["worker", "head"])
def test_with_one_checkpoint_kept_each_attempt_finds_a_whole_one(standing, diary, victim):
    def train(config):
        step, padding = state_in(tune.get_checkpoint(), (0, ""))
        fail_if(step and padding != str(step) * 50_000)
        while "enough" not in diary.read():
            step += 1
            report_and_save({"step": step}, (step, str(step) * 50_000))
            diary.note(step)
        report_and_save({"step": step + 1}, (step + 1, ""))

    standing.add("0")
    fitting = in_background(fit, train, checkpoint_config=tune.CheckpointConfig(num_to_keep=1))
    for count in 1, 2:
        goal = len(diary.read()) + 8
        wait_for(lambda goal=goal: len(diary.read()) >= goal, "more checkpoints")
        if victim == "head":
            standing.restart_head()
        else:
            standing.add(str(count))
            standing.lose(str(count - 1))
    diary.note("enough")
    [result] = fitting.result()
    steps = list(range(1, result.metrics["step"] + 1))
    assert (result.error, history(result, "step"), history(result)) == (None, steps, steps)
    assert kept_checkpoints(result) == [[steps[-1], ""]]


def test_the_head_is_killed_under_trials_with_actors_a_scheduler_and_a_callback(
    standing, gate, diary
):
    def train(config):
        diary.note(config["score"])
        child = Counter.options(num_cpus=1).remote()
        for step in steps_left(100):
            if step == 2 and config["score"] in (20, 30):
                gate.wait()
            count = covey.get(child.add.remote())
            metrics = {
                "score": config["score"],
                "count": count,
                "child": in_actor(child, os.getpid),
            }
            report_and_save(metrics, step)

    standing.add("a")
    witness = Witness()
    scores = [10, 20, 30, 5, 40]
    fitting = in_background(
        fit,
        tune.with_resources(train, tune.Resources(cpu=1, extra_cpu=1)),
        grid(score=scores),
        scheduler=ASHAScheduler(metric="score", mode="max", max_t=4),
        callbacks=[witness],
    )
    gate.wait_for_arrivals(1)
    standing.add("b")
    gate.wait_for_arrivals(2)
    standing.head.kill()
    gate.open()
    standing.start_head_again()

    results = fitting.result()
    assert sorted(diary.read()) == sorted(scores)
    assert last(results) == last(results, "count") == [4, 4, 4, 1, 4]
    assert [history(result) for result in results] == [[*range(1, n + 1)] for n in last(results)]
    assert witness.in_order() == [["start", *history(result), "complete"] for result in results]
    wait_until_gone(*last(results, "child"))
    wait_until_all_is_free()


def test_the_head_is_killed_while_the_driver_chooses_points_and_rules_on_reports(standing, diary):
    class Counting(tune.search.Searcher):
        count = 0
        ended = []

        def suggest(self, trial_id):
            self.count += 1
            if self.count == 5:
                standing.restart_head()
            return {"rate": self.count}

        def on_trial_complete(self, trial_id, result=None, error=False):
            self.ended.append(result["config/rate"])

    def is_done(trial_id, result):
        if (result["config"]["rate"], result[STEP]) == (8, 1):
            standing.restart_head()
        return result[STEP] == 3

    standing.add("a")
    searcher = Counting()
    results = fit(Climber, search_alg=searcher, stop=is_done, num_samples=10)
    assert [history(r, "height") for r in results] == [[n, 2 * n, 3 * n] for n in range(1, 11)]
    assert sorted(searcher.ended) == list(range(1, 11))
    wait_until_all_is_free()


@pytest.mark.parametrize("kind", ["hyperband", "pbt"])
def test_paused_trials_survive_the_loss_of_the_head_and_of_a_node(standing, gate, kind):
    class Delayed(Climber):
        def step(self):
            if self.config["rate"] == 8:
                gate.wait()
            return super().step()

    mutations = {"hyperparam_mutations": {"other": [1, 2]}, "perturbation_interval": 3}
    scheduler = {
        "hyperband": HyperBandScheduler(max_t=9),
        "pbt": PopulationBasedTraining(STEP, synch=True, **mutations),
    }[kind]
    standing.add("a")
    options = {"name": "sweep", "metric": "height", "mode": "max", "stop": {STEP: 9}}
    fitting = in_background(fit, Delayed, grid(rate=range(1, 10)), scheduler=scheduler, **options)
    gate.wait_for_arrivals(1)
    wait_for(lambda: "paused" in standing.sandbox.trials("state"), "a trial to be paused")
    standing.restart_head()
    standing.add("b")
    standing.lose("a")
    gate.open()

    results = fitting.result()
    assert results.num_terminated == 9
    assert results.get_best_result().metrics["height"] == 81
    assert [r.metrics["height"] for r in results] == [
        r.config["rate"] * r.metrics[STEP] for r in results
    ]
    wait_until_all_is_free()
