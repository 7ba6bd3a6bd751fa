"""Drivers, actors and objects carry on while the head is killed and started again."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import (
    MIB,
    Counter,
    after,
    at,
    available,
    echo,
    in_actor,
    in_task,
    run,
    wait_until_all_is_free,
    wait_until_gone,
)
from standing import run_driver, start_driver

import covey
from covey.exceptions import ActorDiedError
from covey.util import get_placement_group, placement_group, placement_group_table
from covey.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from processes import wait_for


@pytest.fixture(autouse=True)
def two_nodes(standing):
    standing.add("a")
    standing.add("b")


def test_running_and_queued_tasks_run_exactly_once(standing, gate):
    refs = [after.options(max_retries=0).remote(gate, n) for n in range(12)]
    gate.wait_for_arrivals(4)
    standing.restart_head()
    assert available() == 0
    gate.open()
    assert covey.get(refs) == list(range(12))
    assert len(gate.arrivals()) == 12
    del refs
    wait_until_all_is_free()


def test_results_and_actor_calls_flow_while_there_is_no_head(standing, gate):
    counter = Counter.options(**at("a")).remote()
    assert covey.get(counter.add.remote()) == 1
    running = after.remote(gate, "done")
    gate.wait_for_arrivals(1)
    standing.head.kill()
    gate.open()
    assert covey.get([running, counter.add.remote(covey.put(1))]) == ["done", 2]
    assert covey.get(counter.run.remote(np.ones, MIB)).sum() == MIB

    needs_a_head = echo.options(num_cpus=1.5).remote("later")
    standing.start_head_again()
    assert covey.get(needs_a_head) == "later"


def test_a_request_made_while_there_is_no_head_is_answered_by_the_next(standing):
    standing.head.kill()
    with ThreadPoolExecutor() as threads:
        created = threads.submit(Counter.options(name="late").remote, 1)
        standing.start_head_again()
        assert covey.get(created.result().add.remote()) == 2


def test_actors_keep_their_state_names_resources_and_owners(standing):
    parent = Counter.options(name="parent", **at("a")).remote(10)
    child = in_actor(parent, lambda: Counter.options(**at("b")).remote(20))
    pids = covey.get([actor.run.remote(os.getpid) for actor in (parent, child)])
    standing.restart_head()

    assert covey.get([covey.get_actor("parent").add.remote(), child.add.remote()]) == [11, 21]
    assert available() == 2
    assert in_task(lambda: covey.get(child.add.remote()), **at("a")) == 22
    with pytest.raises(ValueError, match="parent"):
        Counter.options(name="parent").remote()
    del parent
    wait_until_gone(*pids)
    wait_until_all_is_free()


def test_an_actor_that_waited_for_room_starts_with_its_arguments(standing):
    blocker = Counter.options(num_cpus=2, **at("a")).remote()
    covey.get(blocker.add.remote())
    answer = Counter.options(**at("a")).remote(covey.put(41)).add.remote()
    standing.restart_head()
    covey.kill(blocker)
    assert covey.get(answer) == 42


def test_deaths_while_there_is_no_head_are_acted_on_by_the_next(standing):
    phoenix = Counter.options(max_restarts=1, max_task_retries=1, **at("a")).remote(covey.put(5))
    parent = Counter.options(**at("a")).remote()
    child = in_actor(parent, lambda: Counter.options(**at("b")).remote())
    *doomed, orphan = covey.get([a.run.remote(os.getpid) for a in (phoenix, parent, child)])
    standing.head.kill()
    for pid in doomed:
        os.kill(pid, signal.SIGKILL)
    wait_until_gone(*doomed)
    standing.start_head_again()

    assert covey.get(phoenix.add.remote()) == 6
    wait_until_gone(orphan)
    with pytest.raises(ActorDiedError):
        covey.get(child.add.remote())


def test_a_killed_actor_stays_dead(standing):
    counter = Counter.options(name="gone", max_restarts=-1).remote()
    pid = in_actor(counter, os.getpid)
    covey.kill(counter)
    standing.restart_head()
    wait_until_gone(pid)
    with pytest.raises(ValueError, match="gone"):
        covey.get_actor("gone")
    with pytest.raises(ActorDiedError):
        in_task(lambda: covey.get(counter.add.remote()), **at("b"))


def test_a_driver_that_dies_while_there_is_no_head_still_takes_its_actors(standing, gate):
    source = """
        import sys
        import covey
        from helpers import Counter, Gate, at

        actors = [Counter.options(**at(place)).remote() for place in "ab"]
        covey.get([actor.run.remote(Gate(sys.argv[1]).wait) for actor in actors])
    """
    driver = start_driver(standing.sandbox, source, gate.stem)
    pids = gate.wait_for_arrivals(2)
    standing.head.kill()
    driver.kill()
    standing.start_head_again()
    wait_until_gone(*pids)
    wait_until_all_is_free()


def test_a_detached_actor_restarts_under_a_head_that_never_saw_its_driver(standing):
    source = """
        import os
        import covey
        from helpers import Counter, in_actor

        options = dict(name="till", namespace="shop", lifetime="detached", max_task_retries=1)
        print(in_actor(Counter.options(max_restarts=1, **options).remote(covey.put(5)), os.getpid))
    """
    pid = int(run_driver(standing.sandbox, source).out)
    standing.restart_head()
    os.kill(pid, signal.SIGKILL)
    assert covey.get(covey.get_actor("till", namespace="shop").add.remote()) == 6


def test_groups_keep_their_places_and_their_turn(standing):
    placed = placement_group([{"CPU": 2}] * 2, "STRICT_SPREAD", name="placed")
    assert placed.wait()
    waiting = placement_group([{"CPU": 1}])
    table = placement_group_table(placed)
    standing.restart_head()

    assert placement_group_table(get_placement_group("placed")) == table
    assert (available(), placement_group_table(waiting)["state"]) == (0, "PENDING")
    inside = PlacementGroupSchedulingStrategy(placed, 1)
    assert covey.get(echo.options(scheduling_strategy=inside).remote(placed.ready())) == placed
    covey.util.remove_placement_group(placed)
    assert covey.get(waiting.ready()) == waiting


def test_objects_stay_readable_everywhere_and_are_freed_later(standing):
    maker = Counter.options(**at("a")).remote()
    small, large, nested = in_actor(
        maker, lambda: [covey.put(1), covey.put(np.ones(MIB)), covey.put([covey.put(3)])]
    )
    pid = in_actor(maker, os.getpid)
    covey.kill(maker)
    wait_until_gone(pid)
    standing.restart_head()
    standing.restart_head()

    read = run.options(**at("b")).remote
    total = read(lambda a, b, c: a + b.sum() + covey.get(c[0]), small, large, nested)
    assert covey.get(total) == 1 + MIB + 3
    del small, large, nested, total
    wait_until_all_is_free()


def test_steady_work_sees_nothing_of_a_head_that_is_killed_again_and_again(standing):
    counter = Counter.options(num_cpus=0, **at("a")).remote()
    rounds, is_over = [], False

    def work():
        while not is_over:
            fresh = Counter.options(num_cpus=0, **at("b")).remote(covey.put(1))
            boxed = run.options(max_retries=0).remote(lambda x: [covey.put(x)], fresh.add.remote())
            rounds.append(covey.get(counter.add.remote(covey.get(boxed)[0])))

    with ThreadPoolExecutor() as threads:
        working = threads.submit(work)
        try:
            for goal in (10, 20, 30, 40):
                wait_for(lambda goal=goal: len(rounds) >= goal or working.done(), "some rounds")
                standing.restart_head()
        finally:
            is_over = True
        working.result()
    assert rounds == [2 * n for n in range(1, len(rounds) + 1)]
    covey.kill(counter)
    wait_until_all_is_free()
