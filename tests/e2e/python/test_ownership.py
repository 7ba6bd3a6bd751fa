"""However a parent ends, its children and grandchildren on both nodes end with it."""

import json
import os
import signal
import sys
import threading

import pytest
from family import MEMBERS, raise_family
from helpers import (
    Counter,
    after,
    at,
    available,
    die,
    in_actor,
    wait_until_all_is_free,
    wait_until_gone,
)
from standing import start_driver

import covey
from covey.exceptions import ActorDiedError, RayError
from covey.util import placement_group, placement_group_table
from processes import descendants, wait_for


class Scene:
    """The node "near" is the parent's, and "far" has the outside actor."""

    def __init__(self, standing, gate, record):
        standing.add("near", cpus=4)
        standing.add("far", cpus=4)
        outside = Counter.options(name="outsider", namespace="all", num_cpus=0, **at("far"))
        self._outsider = outside.remote()
        self._sandbox = standing.sandbox
        self._gate = gate
        self.record = record

    def wait_for_the_family(self, parent_cpus):
        """Returns the parent's pid."""
        self._gate.wait_for_arrivals(1)
        self._pids = json.loads(self.record.read_text())
        assert len(descendants().intersection(self._pids)) == 1 + 2 * MEMBERS
        wait_for(lambda: " lent)" not in self._sandbox.run("status").out, "loans to be repaid")
        assert available() == 8 - parent_cpus - MEMBERS
        return self._pids[0]

    def assert_the_family_ends(self, is_held):
        wait_until_gone(*self._pids)
        if is_held:
            handles = covey.get(self._outsider.give.remote())
            assert len(handles) == MEMBERS
            for handle in handles:
                with pytest.raises(ActorDiedError):
                    covey.get(handle.grow.remote([]))
        covey.kill(self._outsider)
        wait_until_all_is_free()


@pytest.fixture
def scene(standing, gate, tmp_path):
    return Scene(standing, gate, tmp_path / "pids")


@pytest.mark.parametrize("is_held", [False, True], ids=["alone", "held"])
@pytest.mark.parametrize(
    "ending", ["no handle", "exit_actor", "exception", "sys.exit", "SIGKILL", "kill", "node loss"]
)
def test_the_parent_is_an_actor(standing, scene, gate, ending, is_held):
    record = scene.record

    @covey.remote(num_cpus=1, **at("near"))
    class Parent:
        def __init__(self):
            self.children = raise_family(record, is_held)
            gate.wait()
            if ending == "exception":
                raise RuntimeError("the parent gives up")

        def run(self, function):
            function()

    parent = Parent.remote()
    pid = scene.wait_for_the_family(parent_cpus=1)
    gate.open()
    if ending == "no handle":
        del parent
    elif ending == "exit_actor":
        parent.run.remote(covey.actor.exit_actor)
    elif ending == "sys.exit":
        parent.run.remote(sys.exit)
    elif ending == "SIGKILL":
        os.kill(pid, signal.SIGKILL)
    elif ending == "kill":
        covey.kill(parent)
    elif ending == "node loss":
        standing.lose("near")
    scene.assert_the_family_ends(is_held)


DRIVER = """
    import pathlib, sys
    import covey
    from family import raise_family
    from helpers import Gate

    ending, record, gate = sys.argv[1:]
    covey.init()
    children = raise_family(pathlib.Path(record), is_held=True)
    Gate(gate).wait()
    if ending == "exception":
        raise RuntimeError("the parent gives up")
    if ending == "sys.exit":
        sys.exit(3)
"""


@pytest.mark.parametrize("ending", ["return", "exception", "sys.exit", "SIGKILL"])
def test_the_parent_is_a_driver(standing, scene, gate, ending):
    driver = start_driver(standing.sandbox, DRIVER, ending, scene.record, gate.stem)
    scene.wait_for_the_family(parent_cpus=0)
    if ending == "SIGKILL":
        driver.kill()
    gate.open()
    driver.wait({"return": 0, "exception": 1, "sys.exit": 3, "SIGKILL": -signal.SIGKILL}[ending])
    scene.assert_the_family_ends(is_held=True)


def test_a_thread_that_never_ends_does_not_keep_an_actor_that_has_exited(cluster):
    def start_child():
        child = Counter.options(num_cpus=1).remote()
        threading.Thread(target=lambda _: threading.Event().wait(), args=[child]).start()
        return os.getpid(), in_actor(child, os.getpid)

    parent = Counter.options(num_cpus=1).remote()
    pids = in_actor(parent, start_child)
    parent.run.remote(covey.actor.exit_actor)
    wait_until_gone(*pids)


def test_tasks_groups_and_what_tasks_made_end_with_their_owner(cluster, gate):
    def start_work():
        group = placement_group([{"CPU": 1}])
        group.wait()
        made_by_a_task = covey.get(covey.remote(lambda: Counter.remote()).remote())
        tasks = [after.options(num_cpus=3).remote(gate) for _ in range(5)]
        return group, made_by_a_task, tasks

    parent = Counter.remote()
    group, made_by_a_task, tasks = in_actor(parent, start_work)
    pids = [in_actor(made_by_a_task, os.getpid), *gate.wait_for_arrivals(1)]
    covey.kill(parent)
    wait_until_gone(*pids)
    for task in tasks:
        with pytest.raises(RayError):
            covey.get(task)
    assert placement_group_table(group)["state"] == "REMOVED"
    assert len(gate.arrivals()) == 1


def test_children_belong_to_one_life_of_their_parent(cluster):
    parent = Counter.options(max_restarts=1).remote()
    child = in_actor(parent, lambda: Counter.options(max_restarts=-1).remote())
    pid = in_actor(child, os.getpid)
    covey.wait([parent.run.remote(die)])
    wait_until_gone(pid)
    assert covey.get(parent.add.remote()) == 1
    with pytest.raises(ActorDiedError):
        covey.get(child.add.remote())


def test_a_detached_child_survives_with_its_own_children(cluster):
    parent = Counter.remote()
    child = in_actor(parent, lambda: Counter.options(lifetime="detached").remote())
    grandchild = in_actor(child, lambda: Counter.remote())
    pid = in_actor(parent, os.getpid)
    covey.kill(parent)
    wait_until_gone(pid)
    assert covey.get([child.add.remote(), grandchild.add.remote()]) == [1, 1]
    pid = in_actor(grandchild, os.getpid)
    covey.kill(child)
    wait_until_gone(pid)


def test_a_chain_of_sixty_generations_ends_with_its_first(cluster):
    chain = [Counter.remote()]
    for _ in range(60):
        chain.append(in_actor(chain[-1], lambda: Counter.remote()))
    pids = covey.get([actor.run.remote(os.getpid) for actor in chain])
    assert covey.nodes()
    covey.kill(chain[0])
    wait_until_gone(*pids)


@pytest.mark.parametrize("kind", ["task", "actor"])
def test_resources_come_back_only_once_every_process_below_has_gone(cluster, kind):
    def scatter():
        script = "sleep 3600 >&- & echo $!; setsid sleep 3600 >&- & echo $!"
        return [int(pid) for pid in os.popen(script).read().split()]

    licensed = {"resources": {"licence": 1}}
    if kind == "task":
        pids = covey.get(covey.remote(**licensed)(scatter).remote())
    else:
        pids = in_actor(Counter.options(**licensed).remote(), scatter)
    assert covey.get(Counter.options(**licensed).remote().add.remote()) == 1
    assert descendants().isdisjoint(pids)
