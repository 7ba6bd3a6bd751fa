"""One version of an application takes the place of another, or fails to, under traffic."""

import os
import signal
import threading
import time

import pytest
from helpers import Gate, wait_until_gone
from serving import SMALL, Traffic, replicas, status_of, wait_for_replicas
from tuners import in_background

import covey
from covey import serve
from covey.serve.exceptions import DeployFailedError

PROBATION_S = 2


def model(label, load=None, gate=None, **options):
    """Answers with its label. Each replica calls `load` as it starts."""

    @serve.deployment(**options)
    class Model:
        def __init__(self, label):
            self.label = label
            if load:
                load()

        def reconfigure(self, config):
            self.label = config["label"]

        async def __call__(self, should_wait=False):
            if should_wait is True:
                await gate.wait_async()
            return self.label

    return Model.bind(label)


def front(label, child):
    @serve.deployment(**SMALL)
    class Front:
        def __init__(self, label, child):
            self.label, self.child = label, child

        async def __call__(self, _=None):
            return f"{self.label} {await self.child.remote()}"

    return Front.bind(label, child)


def raising():
    def load():
        raise OSError("the weights are missing")

    return load


def crashing_soon():
    return lambda: threading.Timer(0.1, os._exit, [7]).start()


def texts(server):
    return Traffic(lambda: server.request().text)


def in_turn(outcomes):
    """Without the repeats."""
    return [each for n, each in enumerate(outcomes) if n == 0 or each != outcomes[n - 1]]


def test_new_replicas_load_and_stay_up_before_the_old_ones_drain(server, marks, gate, tmp_path):
    loading = Gate(tmp_path / "loading")

    def load():
        if marks.add("loading") == 2:
            loading.wait()
        marks.add("loaded", time.monotonic())

    handle = serve.run(model("old", gate=gate, num_replicas=2, graceful_shutdown_timeout_s=3600))
    old = replicas("Model")
    unfinished = handle.remote(True)
    with Traffic(lambda: (server.request().text, time.monotonic())) as traffic:
        rollout = in_background(serve.run, model("new", load, num_replicas=2))
        loading.wait_for_arrivals(1)
        marks.wait_for("loaded")
        assert {label for label, _ in traffic.wait_for_more()} == {"old"}
        assert serve.status().applications["default"].status == "DEPLOYING"
        loading.open()
        rollout.result()
        assert handle.remote().result() == "new"
        traffic.wait_for_more()

    assert in_turn([label for label, _ in traffic.outcomes]) == ["old", "new"]
    switch = min(moment for label, moment in traffic.outcomes if label == "new")
    assert switch >= max(marks["loaded"]) + PROBATION_S
    gate.open()
    assert unfinished.result() == "old"
    wait_until_gone(*old)


def test_only_what_changed_is_restarted(server):
    def pids():
        return wait_for_replicas("Front", 1), wait_for_replicas("Model", 1)

    serve.run(front("a", model("b")))
    first = pids()
    serve.run(front("a", model("b")))
    serve.run(front("a", model("b", max_ongoing_requests=7)))
    assert pids() == first

    with texts(server) as traffic:
        serve.run(front("a", model("c")))
        assert server.request().text == "a c"
    assert set(traffic.outcomes) <= {"a b", "a c"}
    assert [now == then for now, then in zip(pids(), first, strict=True)] == [True, False]


def test_a_version_alone_says_whether_a_deployment_changed(server):
    handle = serve.run(model("first", version="1"))
    pids = replicas("Model")
    serve.run(model("second", version="1", num_replicas=2))
    assert set(pids) < set(replicas("Model"))
    serve.run(model("second", version="2"))
    assert handle.remote().result() == "second"
    wait_until_gone(*pids)
    assert [replica.version for replica in status_of("Model").replicas][-1] == "2"


def test_a_user_config_changes_in_place_and_a_bad_one_is_taken_back(server):
    def configured(config):
        return model("", user_config=config, num_replicas=2)

    def labels():
        return set(covey.get([handle.remote() for _ in range(20)]))

    handle = serve.run(configured({"label": "first"}))
    pids = replicas("Model")
    serve.run(configured({"label": "second"}))
    assert labels() == {"second"}
    with pytest.raises(DeployFailedError, match="KeyError: 'label'"):
        serve.run(configured({"lable": "third"}))
    assert labels() == {"second"}
    assert wait_for_replicas("Model", 2) == pids


@pytest.mark.parametrize(
    ("load", "options", "cause"),
    [
        (raising(), {}, "OSError: the weights are missing"),
        (raising(), {"autoscaling_config": {"min_replicas": 0}}, "the weights are missing"),
        (crashing_soon(), {}, "status 7"),
        (None, {"ray_actor_options": {"num_cpus": 5}}, "5 CPU"),
        (None, {"num_replicas": 5}, "CPU"),
    ],
    ids=[
        "raises",
        "raises though it may have no replica",
        "crashes after loading",
        "too large",
        "too many",
    ],
)
def test_a_rollout_that_fails_says_why_and_the_old_version_serves_throughout(
    server, load, options, cause
):
    serve.run(front("old", model("old")))
    pids = replicas("Front"), replicas("Model")
    with texts(server) as traffic:
        with pytest.raises(DeployFailedError, match=cause):
            serve.run(front("new", model("new", load, **options)))
        assert (wait_for_replicas("Front", 1), wait_for_replicas("Model", 1)) == pids
        traffic.wait_for_more()
    assert set(traffic.outcomes) == {"old old"}
    assert serve.status().applications["default"].status == "DEPLOY_FAILED"


def test_with_no_spare_cpu_old_replicas_make_room_and_no_request_is_lost(server):
    halves = {"num_replicas": 2, "ray_actor_options": {"num_cpus": 2}}
    serve.run(model("old", **halves))
    with texts(server) as traffic:
        with pytest.raises(DeployFailedError, match="the weights are missing"):
            serve.run(model("broken", raising(), **halves))
        old = wait_for_replicas("Model", 2)
        serve.run(model("new", **halves))
        traffic.wait_for_more()
    assert in_turn(traffic.outcomes) == ["old", "new"]
    assert set(wait_for_replicas("Model", 2)).isdisjoint(old)


def test_a_lone_replica_that_fills_the_cluster_is_replaced_while_requests_wait(server):
    whole = {"ray_actor_options": {"num_cpus": 4}}
    serve.run(model("old", **whole))
    with texts(server) as traffic:
        with pytest.raises(DeployFailedError, match="the weights are missing"):
            serve.run(model("broken", raising(), **whole))
        traffic.wait_for_more()
        serve.run(model("new", **whole))
        traffic.wait_for_more()
    assert in_turn(traffic.outcomes) == ["old", "new"]


def test_the_old_version_is_kept_up_beside_one_that_never_loads_until_another_comes(server, gate):
    handle = serve.run(model("old"))
    [killed] = replicas("Model")
    hanging = in_background(serve.run, model("hanging", gate.wait))
    loaders = gate.wait_for_arrivals(1)
    os.kill(killed, signal.SIGKILL)
    wait_until_gone(killed)
    assert handle.remote().result() == "old"
    pids = replicas("Model", "RUNNING")

    serve.run(model("old"))
    with pytest.raises(DeployFailedError, match="newer|superseded"):
        hanging.result()
    wait_until_gone(*loaders)
    assert (wait_for_replicas("Model", 1), handle.remote().result()) == (pids, "old")
