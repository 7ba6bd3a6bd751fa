"""Looking at jobs and actors, and ending actors, from the command line and over gRPC."""

import json
import os

import pytest
from helpers import Counter, after, at, echo, in_actor, wait_until_gone

import covey
import test_grpc
from covey.exceptions import ActorDiedError
from covey.util import placement_group
from processes import wait_for


@covey.remote(num_cpus=1)
class Trainer:
    def hire(self):
        self.sampler = Counter.options(name="sampler", num_cpus=0.5, num_gpus=1).remote()
        return os.getpid(), in_actor(self.sampler, os.getpid)


def tree(owner):
    held = {name: amount for name, amount in owner["held"].items() if name in ("CPU", "GPU")}
    return owner["kind"], owner["name"], held, sorted(map(tree, owner["children"]))


def test_status_shows_the_tree_of_a_private_cluster_and_what_each_holds(sandbox, gate):
    covey.init(num_cpus=4, num_gpus=1)
    trainer = Trainer.remote()
    covey.get(trainer.hire.remote())
    placement_group([{"CPU": 1}], name="reserve").wait()
    after.remote(gate)
    gate.wait_for_arrivals(1)

    [job] = sandbox.status()["owners"]
    assert job["id"] == covey.get_runtime_context().get_job_id()
    assert tree(job)[2:] == (
        {"CPU": 3.5, "GPU": 1},
        [
            (
                "actor",
                "Trainer",
                {"CPU": 1.5, "GPU": 1},
                [("actor", "sampler", {"CPU": 0.5, "GPU": 1}, [])],
            ),
            ("group", "reserve", {"CPU": 1}, []),
            ("tasks", "after", {"CPU": 1}, []),
        ],
    )
    text = sandbox.run("status").out
    assert "actor Trainer holds 1 CPU on n1" in text
    assert "actor sampler holds 0.5 CPU, 1 GPU on n1" in text


def test_why_names_who_holds_what_an_actor_or_a_task_waits_for(standing):
    standing.add("a")
    hog = Counter.options(name="hog", num_cpus=2).remote()
    covey.get(hog.add.remote())
    waiting = [Trainer.remote(), echo.remote(1), Counter.options(name="odd", **at("loom")).remote()]

    def why(name):
        return standing.sandbox.run("why", name).out

    wait_for(lambda: "echo" in standing.sandbox.run("status").out, "the task to be listed")
    for name in ("Trainer", waiting[0]._actor_id.hex(), "echo"):
        assert "1 CPU" in why(name)
        assert "hog" in why(name)
    assert "loom" in why("odd")
    assert 'did you mean "Trainer"' in standing.sandbox.run("why", "Traner", status=2).err


def test_actors_are_listed_and_killed_with_all_that_they_own(sandbox):
    covey.init(num_cpus=2, num_gpus=1, namespace="lab")
    trainer = Trainer.options(name="boss").remote()
    pids = covey.get(trainer.hire.remote())

    def listed(*flags):
        actors = json.loads(sandbox.run("actors", "--json", *flags).out)["actors"]
        return [(a["class_name"], a["name"], a["namespace"], a["state"]) for a in actors]

    assert listed() == [("Trainer", "boss", "lab", "alive"), ("Counter", "sampler", "lab", "alive")]
    assert trainer._actor_id.hex() in sandbox.run("actors").out
    assert "bos" in sandbox.run("kill", "bos", status=2).err
    sandbox.run("kill", "boss")
    wait_until_gone(*pids)
    with pytest.raises(ActorDiedError, match="kill"):
        covey.get(trainer.hire.remote())
    assert listed() == []
    assert [state for *_, state in listed("--all")] == ["dead", "dead"]


@test_grpc.pytestmark
def test_the_api_lists_kills_and_restarts_actors(standing):
    sandbox = standing.sandbox
    standing.add("a")
    options = {"name": "tally", "num_cpus": 1, "max_restarts": -1, "max_task_retries": -1}
    counter = Counter.options(**options).remote()
    first_pid = in_actor(counter, os.getpid)

    def listed(**request):
        return test_grpc.answer(sandbox, "covey.v1.Actors/List", **request).get("actors", [])

    [actor] = listed()
    assert (actor["id"], actor["class_name"]) == (counter._actor_id.hex(), "Counter")
    assert (actor["state"], actor["node"], actor["resources"]) == ("ALIVE", "n2", {"CPU": 1})

    test_grpc.call(sandbox, "covey.v1.Actors/Kill", actor="tally", may_restart=True)
    wait_until_gone(first_pid)
    second_pid = in_actor(counter, os.getpid)
    assert listed()[0]["restarts"] == 1

    test_grpc.call(sandbox, "covey.v1.Actors/Kill", actor=actor["id"])
    wait_until_gone(second_pid)
    assert listed() == []
    assert [actor["state"] for actor in listed(include_dead=True)] == ["DEAD"]
    test_grpc.call(sandbox, "covey.v1.Actors/Kill", test_grpc.NOT_FOUND, actor="nobody")
