"""What a trial holds, what it reserves for its children, and what happens if it does not fit."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from helpers import (
    MIB,
    Counter,
    after,
    at,
    available,
    die,
    in_actor,
    in_task,
    node_id,
    wait_until_gone,
)
from tuners import Climber, echo, fit, grid, in_background, last, nothing

import covey
from covey import tune
from covey.exceptions import DeadlockError
from covey.tune.schedulers import ASHAScheduler
from covey.util import placement_group
from processes import wait_for


@pytest.mark.parametrize(
    ("asked", "held"),
    [
        (None, [1, 0, 0]),
        ({"cpu": 2, "memory": MIB}, [2, 0, 0]),
        ({"gpu": 1}, [0, 1, 0]),
        ({"CPU": 0.5, "GPU": 0.25, "licence": 1}, [0.5, 0.25, 1]),
        ({"cpu": 1, "extra_cpu": 2}, [3, 0, 0]),
        (tune.Resources(cpu=1, gpu=1, extra_cpu=1, extra_gpu=1), [2, 2, 0]),
        (tune.PlacementGroupFactory([{}, {"CPU": 2}, {"CPU": 1, "licence": 1}]), [3, 0, 1]),
        (lambda config: {"cpu": config["n"]}, [3, 0, 0]),
    ],
)
def test_a_trial_holds_what_it_asks_for(cluster, asked, held):
    def train(config):
        total = covey.cluster_resources()
        return {"held": [total[name] - available(name) for name in ("CPU", "GPU", "licence")]}

    trainable = train if asked is None else tune.with_resources(train, asked)
    assert last(fit(trainable, {"n": 3}), "held") == [held]
    [trial] = tune.run(train, config={"n": 3}, resources_per_trial=asked).trials
    assert trial.last_result["held"] == held
    assert available() == 4


def test_a_class_may_say_what_it_needs(cluster):
    class Sized(tune.Trainable):
        @classmethod
        def default_resource_request(cls, config):
            return tune.Resources(cpu=1, extra_cpu=config["workers"])

        def step(self):
            return {"free": available(), "done": True}

    assert last(fit(Sized, grid(workers=[0, 2]), max_concurrent_trials=1), "free") == [3, 1]


@pytest.mark.parametrize("reuse", [False, True])
def test_threads_and_devices_follow_the_grant(cluster, reuse):
    def train(config):
        return {"threads": os.environ["OMP_NUM_THREADS"], "gpus": len(covey.get_gpu_ids())}

    sized = tune.with_resources(train, lambda config: config["asked"])
    asked = [{"cpu": 0.5}, {"cpu": 4, "gpu": 2}, {"cpu": 1, "gpu": 0.5, "extra_cpu": 2}]
    results = fit(sized, grid(asked=asked), reuse_actors=reuse)
    assert (last(results, "threads"), last(results, "gpus")) == (["1", "4", "1"], [0, 2, 1])


def test_trials_side_by_side_have_different_gpus(cluster, gate):
    def train(config):
        gate.arrive()
        gate.wait_for_arrivals(2)
        return {"device": os.environ["CUDA_VISIBLE_DEVICES"]}

    results = fit(tune.with_resources(train, {"gpu": 1}), num_samples=2)
    assert sorted(last(results, "device")) == ["0", "1"]


def test_trials_that_fill_the_cluster_lend_their_cpus_to_their_tasks(cluster, gate):
    def train(config):
        gate.arrive()
        gate.wait_for_arrivals(4)
        return {"y": in_task(abs, config["x"])}

    assert last(fit(train, grid(x=range(0, -8, -1))), "y") == list(range(8))


def test_children_use_the_reservation_first_and_then_the_cluster(cluster):
    def train(config):
        children = []
        for free in 1, 1, 0:
            children.append(Counter.options(num_cpus=1).remote())
            covey.get(children[-1].add.remote())
            # The CPU that it lent while it waited comes back a moment later.
            wait_for(lambda free=free: available() == free, f"{free} CPUs to be free")

    reserved = tune.with_resources(train, tune.Resources(cpu=1, extra_cpu=2))
    assert fit(reserved).errors == []


def test_a_child_takes_the_reservation_even_while_its_trial_lends_its_cpu(cluster, gate):
    def hire():
        wait_for(lambda: available() == 2, "the trial to lend its CPU")
        child = Counter.options(num_cpus=1).remote()
        free = in_actor(child, available)
        gate.open()
        return {"free": free}

    def train(config):
        hiring = in_background(hire)
        covey.get(after.options(num_cpus=0).remote(gate))
        return hiring.result()

    assert last(fit(tune.with_resources(train, tune.Resources(cpu=1, extra_cpu=2))), "free") == [2]


@pytest.mark.parametrize(
    "need",
    [
        lambda: in_task(os.getpid, num_cpus=2),
        lambda: covey.get(placement_group([{"CPU": 1}] * 2).ready()),
    ],
    ids=["task", "group"],
)
def test_a_child_that_its_own_trials_reservation_starves_is_a_deadlock(cluster, need):
    bundles = tune.PlacementGroupFactory([{"CPU": 1}] * 4)
    [result] = fit(tune.with_resources(lambda config: need(), bundles))
    assert isinstance(result.error, DeadlockError)


@pytest.mark.parametrize("reuse", [False, True])
def test_however_a_trial_ends_all_that_it_started_is_gone_before_the_next(cluster, reuse, diary):
    def hire():
        hire.kept = Counter.options(num_cpus=1).remote()
        return os.getpid(), in_actor(hire.kept, os.getpid)

    def train(config):
        survivors = [pid for pid in diary.read() if Path(f"/proc/{pid}/cwd").exists()]
        child = Counter.options(num_cpus=1).remote()
        threading.Thread(
            target=lambda _: threading.Event().wait(), args=[child], daemon=True
        ).start()
        daemon = subprocess.Popen(["sleep", "3600"], start_new_session=True)
        orphan = subprocess.check_output("sleep 3600 >&- & echo $!", shell=True)
        for pid in *in_actor(child, hire), daemon.pid, int(orphan):
            diary.note(pid)
        tune.report({"survivors": survivors})
        config["end"]()

    ends = [
        lambda: None,
        lambda: tune.report({"survivors": [], "enough": 1}),
        lambda: 1 / 0,
        lambda: sys.exit(1),
        die,
        lambda: None,
    ]
    bundles = tune.PlacementGroupFactory([{"CPU": 2}, {"CPU": 1}, {"CPU": 1}])
    trainable = tune.with_resources(train, bundles)
    results = fit(trainable, grid(end=ends), stop={"enough": 1}, reuse_actors=reuse)
    assert [bool(result.error) for result in results] == [False, False, True, True, True, False]
    assert last(results, "survivors") == [[]] * 6
    assert len(diary.read()) == 24
    wait_until_gone(*diary.read())


def test_a_class_that_is_stopped_early_takes_its_actors_with_it(cluster):
    class Employer(Climber):
        def setup(self, config):
            super().setup(config)
            self.child = Counter.options(num_cpus=1).remote()

        def step(self):
            return super().step() | {"child": in_actor(self.child, os.getpid)}

    results = fit(
        tune.with_resources(Employer, tune.Resources(cpu=1, extra_cpu=3)),
        grid(rate=[2, 1, 3]),
        scheduler=ASHAScheduler(metric="height", mode="max", max_t=3),
        reuse_actors=True,
    )
    assert last(results) == [3, 1, 3]
    assert len(set(last(results, "child"))) == 3
    wait_until_gone(*last(results, "child"))


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"cpu": 5}, "5 CPU.*largest node.* 4"),
        ({"cpu": 1, "loom": 1}, "loom"),
        ({"cpu": 1, "extra_gpu": 3}, "3 GPU"),
        ({"cpu": 2, "extra_cpu": 3}, "CPU"),
    ],
)
def test_a_trial_that_fits_no_node_of_a_private_cluster_fails_alone(cluster, asked, words):
    sized = tune.with_resources(echo, lambda config: asked if config["n"] == 2 else {"cpu": 1})
    results = fit(sized, grid(n=[1, 2, 3]))
    assert last(results, "n") == [1, None, 3]
    with pytest.raises(tune.TuneError, match=words):
        raise results[1].error


def test_a_sweep_of_which_nothing_fits_ends_and_says_why_unasked(cluster, capsys):
    results = fit(tune.with_resources(nothing, {"cpu": 5}), num_samples=-1, verbose=0)
    assert (results.num_terminated, "5 CPU" in str(results.errors[0])) == (0, True)
    assert capsys.readouterr().err.count("5 CPU") == 1


def test_on_a_standing_cluster_a_trial_waits_for_a_node_only_for_so_long(standing):
    covey.shutdown()
    covey.init(address=standing.sandbox.address, placement_timeout_s=0.5)
    standing.add("a")
    standing.add("b")
    results = fit(tune.with_resources(echo, lambda config: config), grid(cpu=[3, 1]))
    assert last(results, "cpu") == [None, 1]
    assert "3 CPU" in str(results[0].error) and "largest node" in str(results[0].error)


def test_a_waiting_trial_says_why_holds_up_no_other_and_runs_when_a_node_joins(standing, capsys):
    said = []

    def has_said(words):
        said.append(capsys.readouterr().err)
        return words in "".join(said)

    standing.add("small")
    sized = tune.with_resources(lambda config: {"node": node_id()}, lambda config: config)
    fitting = in_background(fit, sized, grid(cpu=[3, 1]), name="sweep", verbose=0)
    wait_for(lambda: has_said("3 CPU"), "the reason to be given")
    wait_for(lambda: standing.sandbox.trials("state") == ["pending", "succeeded"], "the small one")
    assert "3 CPU" in standing.sandbox.run("why", "sweep").out
    large = standing.add("large", cpus=3)
    assert last(fitting.result(), "node")[0] == large


def test_queued_trials_outwait_the_placement_timeout(standing):
    covey.shutdown()
    covey.init(address=standing.sandbox.address, placement_timeout_s=0.2)
    standing.add("small")
    options = {"resources_per_trial": {"cpu": 3}, "name": "sweep"}
    queued = in_background(tune.run, nothing, queue_trials=True, **options)
    wait_for(lambda: "sweep" in standing.sandbox.run("status").out, "the experiment to begin")
    with pytest.raises(tune.TuneError):
        tune.run(nothing, resources_per_trial={"cpu": 3})
    assert standing.sandbox.results()["state"] == "running"
    standing.add("large", cpus=3)
    assert queued.result().trials[0].status == "TERMINATED"


def test_queued_trials_wait_on_a_private_cluster_too_until_they_are_stopped(sandbox):
    covey.init(num_cpus=1)
    options = {"resources_per_trial": {"cpu": 3}, "name": "sweep"}
    queued = in_background(tune.run, nothing, queue_trials=True, **options)
    wait_for(lambda: "3 CPU" in sandbox.run("status").out, "the reason to be given")
    sandbox.run("stop", "sweep")
    assert not any(trial.is_finished() for trial in queued.result().trials)


def test_bundles_may_lie_on_other_nodes(standing):
    def train(config):
        return {"nodes": [node_id(), in_task(node_id, **at("b"))]}

    nodes = [standing.add("a"), standing.add("b")]
    bundles = tune.PlacementGroupFactory([{"CPU": 2, "a": 1}, {"CPU": 2, "b": 1}])
    assert last(fit(tune.with_resources(train, bundles), num_samples=2), "nodes") == [nodes] * 2


def test_status_shows_each_trials_own_share_and_its_childrens_and_adds_up(sandbox, gate):
    def train(config):
        children = [Counter.options(num_cpus=1).remote() for _ in range(config["children"])]
        covey.get([child.add.remote() for child in children])
        gate.wait()

    def cpus(owner):
        """What its leases and those below it add up to, which must be what it is said to hold."""
        counted = [lease for lease in owner["leases"] if not lease["in_group"]]
        total = sum(lease["resources"]["CPU"] for lease in counted) + sum(
            map(cpus, owner["children"])
        )
        assert owner["held"].get("CPU", 0) == total
        return total

    covey.init(num_cpus=8)
    reserved = tune.with_resources(train, tune.Resources(cpu=1, extra_cpu=2))
    fitting = in_background(fit, reserved, grid(children=[1, 3]), name="sweep")
    gate.wait_for_arrivals(2)
    status = sandbox.status()
    [job] = status["owners"]
    [experiment] = job["children"]
    assert (status["available"]["CPU"], cpus(job)) == (1, 7)
    for trial, held, children in zip(experiment["children"], (3, 4), (1, 3), strict=True):
        shares = [(lease["reserved"], lease["resources"]["CPU"]) for lease in trial["leases"]]
        assert sorted(shares) == [(False, 1), (True, 2)]
        assert (cpus(trial), len(trial["children"])) == (held, children)
    gate.open()
    fitting.result()
    assert available() == 8
