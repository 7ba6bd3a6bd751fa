"""Nothing waits for ever: lent CPUs, deadlocks, and waits that only look like them."""

import asyncio
import os
import re
import threading

import pytest
from helpers import Counter, Gate, after, at, available, echo, in_actor, in_task, run

import covey
from covey import exceptions
from covey.exceptions import DeadlockError, GetTimeoutError
from covey.util import placement_group
from covey.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from processes import wait_for


@covey.remote
class Link:
    def forward(self, route, timeout=None):
        if not route:
            return "end"
        return covey.get(route[0].forward.remote(route[1:]), timeout=timeout)


def let_the_head_look_for_deadlocks():
    """By the time that it has found this one, it has seen all the waits that began earlier."""
    link = Link.remote()
    with pytest.raises(DeadlockError):
        covey.get(link.forward.remote([link]))


@pytest.mark.parametrize("block", [covey.get, covey.wait], ids=["get", "wait"])
def test_a_task_that_holds_every_cpu_can_wait_for_a_child(cluster, block):
    assert in_task(lambda: block([echo.options(num_cpus=4).remote(1)]), num_cpus=4)


def test_an_actor_lends_its_cpus_and_takes_them_back(cluster):
    owner = Counter.options(num_cpus=4).remote()
    assert in_actor(owner, lambda: sum(covey.get([echo.remote(n) for n in range(9)]))) == 36
    wait_for(lambda: available() == 0, "the loan to be repaid")


def test_a_waiting_task_lends_to_older_work_that_it_waits_for(cluster, gate):
    older = echo.remote(after.options(num_cpus=0).remote(gate, "older"))
    assert in_task(lambda box: gate.open() or covey.get(box[0]), [older], num_cpus=4) == "older"


def test_a_waiting_task_keeps_its_gpus(cluster, gate):
    child = after.options(num_cpus=0)
    parent = run.options(num_cpus=4, num_gpus=2).remote(lambda: covey.get(child.remote(gate)))
    wait_for(lambda: gate.arrivals() and available() == 4, "the CPUs to be lent")
    assert available("GPU") == 0
    gate.open()
    covey.get(parent)


def test_a_lender_resumes_at_once_and_available_never_goes_below_zero(cluster, gate):
    resumed = Gate(f"{gate.stem}-resumed")

    def lend():
        borrower = after.options(num_cpus=4).remote(gate)
        covey.get(run.options(num_cpus=0).remote(gate.wait_for_arrivals, 1))
        resumed.wait()
        return [borrower]

    lender = run.options(num_cpus=4).remote(lend)
    resumed.wait_for_arrivals(1)
    assert available() == 0
    resumed.open()
    gate.open()
    covey.get(covey.get(lender))


def test_recursion_deeper_and_wider_than_the_cluster(cluster):
    @covey.remote(num_cpus=2)
    def fibonacci(n):
        return n if n < 2 else sum(covey.get([fibonacci.remote(n - 1), fibonacci.remote(n - 2)]))

    @covey.remote(num_cpus=4)
    def depth(n):
        return n and 1 + covey.get(depth.remote(n - 1))

    assert covey.get(fibonacci.remote(10)) == 55
    assert covey.get(depth.remote(50)) == 50


def test_children_go_before_new_parents_so_few_processes_wait(cluster, tmp_path):
    waiting = tmp_path / "waiting"
    waiting.mkdir()

    @covey.remote(num_cpus=2)
    def parent(n):
        mark = waiting / str(os.getpid())
        mark.touch()
        total = sum(covey.get([echo.options(num_cpus=2).remote(n) for _ in range(10)]))
        crowd = len(list(waiting.iterdir()))
        mark.unlink()
        return total, crowd

    totals, crowds = zip(*covey.get([parent.remote(n) for n in range(500)]), strict=True)
    assert totals == tuple(range(0, 5000, 10))
    assert max(crowds) <= 32


def test_a_child_can_use_the_bundle_that_its_parent_fills(cluster):
    group = placement_group([{"CPU": 1}])
    inside = PlacementGroupSchedulingStrategy(group, placement_group_capture_child_tasks=True)
    assert (
        in_task(in_task, covey.util.get_current_placement_group, scheduling_strategy=inside)
        == group
    )
    covey.util.remove_placement_group(group)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"num_cpus": 5}, "5 CPU.*4"),
        ({"num_gpus": 3}, "3 GPU"),
        ({"resources": {"loom": 1}}, "loom"),
    ],
)
def test_what_fits_no_node_of_a_private_cluster_fails_alone(cluster, options, named):
    impossible, possible = echo.options(**options).remote(1), echo.remote(2)
    with pytest.raises(exceptions.TaskUnschedulableError, match=named):
        covey.get(impossible)
    with pytest.raises(exceptions.ActorUnschedulableError, match=named):
        covey.get(Counter.options(**options).remote().add.remote())
    assert covey.get(possible) == 2


def test_holders_of_every_gpu_that_each_wait_for_one_more_are_a_deadlock(cluster, gate):
    @covey.remote(num_gpus=1)
    def trainer():
        gate.wait()
        return covey.get(echo.options(num_gpus=1).remote("trained"))

    refs = [trainer.remote(), trainer.remote()]
    gate.wait_for_arrivals(2)
    gate.open()
    errors = [error for ref in refs if (error := ref.future().exception())]
    assert [isinstance(error, DeadlockError) for error in errors] == [True]
    assert "1 GPU" in str(errors[0])
    assert re.search("held by .*trainer.* and .*trainer", str(errors[0]))
    assert covey.get(trainer.remote()) == "trained"


def test_waiting_for_a_gpu_whose_holder_is_busy_is_no_deadlock(cluster, gate):
    busy = after.options(num_gpus=1).remote(gate)
    gate.wait_for_arrivals(1)
    needy = echo.options(num_gpus=1)
    parent = run.options(num_gpus=1).remote(lambda: gate.arrive() and covey.get(needy.remote(1)))
    gate.wait_for_arrivals(2)
    let_the_head_look_for_deadlocks()
    gate.open()
    assert covey.get([busy, parent]) == [None, 1]


@pytest.mark.parametrize("length", [1, 2, 5])
def test_a_ring_of_actors_is_a_deadlock_that_leaves_them_usable(cluster, length):
    first, *others = ring = [
        Link.options(name=f"link-{length}-{n}").remote() for n in range(length)
    ]
    with pytest.raises(DeadlockError) as caught:
        covey.get(first.forward.remote([*others, first]))
    for n in range(length):
        assert f"link-{length}-{n}" in str(caught.value)
    assert covey.get([link.forward.remote([]) for link in ring]) == ["end"] * length


def test_a_cycle_through_a_task_and_its_argument_is_a_deadlock(cluster):
    counter = Counter.remote()
    with pytest.raises(DeadlockError):
        in_actor(counter, lambda: covey.get(echo.remote(counter.add.remote())))
    with pytest.raises(DeadlockError):
        in_actor(counter, in_task, lambda: covey.get(counter.add.remote()))


def test_a_threaded_actor_is_stuck_only_once_all_its_threads_are(cluster):
    link = Link.options(max_concurrency=3).remote()
    assert covey.get(link.forward.remote([link] * 2)) == "end"
    with pytest.raises(DeadlockError):
        covey.get(link.forward.remote([link] * 3))


def test_an_async_actor_can_await_itself_but_not_block_on_itself(cluster):
    @covey.remote
    class Mirror:
        async def awaiting(self, me, depth):
            return depth and 1 + await me.awaiting.remote(me, depth - 1)

        async def blocking(self, me):
            await asyncio.sleep(0)
            return covey.get(me.awaiting.remote(me, 0))

    mirror = Mirror.remote()
    assert covey.get(mirror.awaiting.remote(mirror, 20)) == 20
    with pytest.raises(DeadlockError):
        covey.get(mirror.blocking.remote(mirror))


def test_waits_with_a_way_out_are_no_deadlock(cluster, gate):
    timed, either, threaded = Link.remote(), Counter.remote(), Counter.remote()
    with_a_timeout = timed.forward.remote([timed], 3600)
    open_ended = after.remote(gate, "other")
    with_an_alternative = either.run.remote(
        lambda box: covey.get(covey.wait([either.add.remote(), *box])[0]), [open_ended]
    )

    def wait_on_a_thread():
        thread = threading.Thread(target=lambda: covey.get(threaded.add.remote()))
        thread.start()
        gate.wait()

    on_a_thread = threaded.run.remote(wait_on_a_thread)
    gate.wait_for_arrivals(2)
    let_the_head_look_for_deadlocks()
    gate.open()
    assert covey.get([with_an_alternative, on_a_thread]) == [["other"], None]
    with pytest.raises(GetTimeoutError):
        covey.get(with_a_timeout, timeout=0)
    covey.kill(timed)


def test_a_ring_across_nodes_is_a_deadlock(standing):
    for place in "abc":
        standing.add(place)
    a, b, c = (Link.options(**at(place)).remote() for place in "abc")
    with pytest.raises(DeadlockError):
        covey.get(a.forward.remote([b, c, a]))
    assert covey.get(a.forward.remote([b, c])) == "end"


def test_on_a_standing_cluster_work_waits_for_a_node_that_fits(standing):
    standing.add("small")
    task = echo.options(num_cpus=3).remote("task")
    actor = Counter.options(**at("large")).remote().add.remote()
    assert covey.get(echo.remote("small")) == "small"
    standing.add("large", cpus=4)
    assert covey.get([task, actor]) == ["task", 1]


def test_but_only_until_the_placement_timeout(standing):
    standing.add("small")
    covey.shutdown()
    covey.init(placement_timeout_s=0.1)
    with pytest.raises(exceptions.TaskUnschedulableError, match="3 CPU.*largest.*2"):
        covey.get(echo.options(num_cpus=3).remote(1))
    with pytest.raises(exceptions.ActorUnschedulableError, match="loom"):
        covey.get(Counter.options(**at("loom")).remote().add.remote())
