"""GPUs, placement groups and scheduling strategies."""

import os

import pytest
from helpers import (
    Counter,
    after,
    available,
    echo,
    in_actor,
    in_task,
    node_id,
    preferably_on,
    run,
    wait_until_gone,
)

import covey
from covey import exceptions
from covey.util import (
    get_current_placement_group,
    get_placement_group,
    placement_group,
    placement_group_table,
    remove_placement_group,
)
from covey.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)
from processes import descendants, wait_for


def inside(group, *args, **kwargs):
    return {"scheduling_strategy": PlacementGroupSchedulingStrategy(group, *args, **kwargs)}


@covey.remote(num_cpus=0)
class Device:
    def names(self):
        """As Covey, Python and a child process see them."""
        inherited = os.popen('printf %s "$CUDA_VISIBLE_DEVICES"').read()
        return covey.get_gpu_ids(), os.environ["CUDA_VISIBLE_DEVICES"], inherited


def test_fractions_share_a_device(cluster):
    actors = [Device.options(num_gpus=0.5).remote() for _ in range(4)]
    names = sorted(covey.get([actor.names.remote() for actor in actors]))
    assert names == [([0], "0", "0")] * 2 + [([1], "1", "1")] * 2
    assert available("GPU") == 0


def test_a_fraction_never_spans_two_devices(cluster):
    actors = [Device.options(num_gpus=0.6).remote() for _ in range(2)]
    first, _ = covey.get([actor.names.remote() for actor in actors])
    third = Device.options(num_gpus=0.6).remote().names.remote()
    assert covey.get(Device.options(num_gpus=0.4).remote().names.remote())
    assert covey.wait([third], timeout=0)[0] == []
    covey.kill(actors[0])
    assert covey.get(third) == first


def test_work_sees_all_of_its_gpus_and_no_others(cluster):
    assert covey.get(Device.options(num_gpus=2).remote().names.remote()) == ([0, 1], "0,1", "0,1")
    assert covey.get(Device.remote().names.remote()) == ([], "", "")
    assert in_task(covey.get_gpu_ids, num_gpus=2) == [0, 1]
    assert in_task(os.getenv, "CUDA_VISIBLE_DEVICES") == ""


def test_a_process_that_had_a_gpu_is_gone_before_the_next_gets_it(cluster, gate):
    pids = covey.get([run.options(num_gpus=2).remote(os.getpid) for _ in range(3)])
    assert len(set(pids)) == 3
    last = after.options(num_gpus=2).remote(gate)
    gate.wait_for_arrivals(1)
    assert descendants().isdisjoint(pids)
    gate.open()
    covey.get(last)


def test_a_group_reserves_its_bundles_until_it_is_removed(cluster):
    bundles = [{"CPU": 1, "GPU": 0.5}, {"CPU": 2}]
    group = placement_group(bundles, name="pair")
    assert covey.get(group.ready()) == get_placement_group("pair") == group
    assert (available(), available("GPU"), group.bundle_specs) == (1, 1.5, bundles)
    row = placement_group_table(group)
    assert (row["name"], row["state"], row["strategy"]) == ("pair", "CREATED", "PACK")
    assert row["bundles"] == dict(enumerate(bundles))
    assert row["bundles_to_node_id"] == {0: node_id(), 1: node_id()}
    assert placement_group_table()[group.id.hex()] == row
    with pytest.raises(ValueError, match="pair"):
        placement_group(bundles, name="pair")

    remove_placement_group(group)
    assert placement_group_table(group)["state"] == "REMOVED"
    with pytest.raises(ValueError, match="pair"):
        get_placement_group("pair")


def test_work_in_a_group_takes_only_from_its_bundles(cluster, gate):
    group = placement_group([{"CPU": 1}, {"CPU": 1, "GPU": 1}])
    refs = [after.options(**inside(group, 0)).remote(gate) for _ in range(3)]
    gate.wait_for_arrivals(1)
    assert in_task(covey.get_gpu_ids, num_gpus=1, **inside(group)) in ([0], [1])
    assert (len(gate.arrivals()), available(), available("GPU")) == (1, 2, 1)
    gate.open()
    covey.get(refs)
    remove_placement_group(group)


def test_children_join_the_group_only_if_it_captures_them(cluster):
    group = placement_group([{"CPU": 2}])
    capturing = inside(group, placement_group_capture_child_tasks=True)
    assert in_task(get_current_placement_group, **inside(group)) == group
    assert in_task(in_task, get_current_placement_group, **inside(group)) is None
    assert in_task(in_task, in_task, get_current_placement_group, **capturing) == group
    remove_placement_group(group)


def test_a_group_is_placed_whole_or_waits_holding_nothing(cluster):
    blocker = Counter.options(num_cpus=1).remote()
    covey.get(blocker.add.remote())
    group = placement_group([{"CPU": 2}, {"CPU": 2}])
    early = echo.options(**inside(group)).remote("early")
    assert not group.wait(timeout_seconds=0.01)
    assert (placement_group_table(group)["state"], available()) == ("PENDING", 3)
    covey.kill(blocker)
    assert group.wait()
    assert covey.get(early) == "early"
    remove_placement_group(group)


def test_removing_a_group_ends_all_that_is_in_it(cluster, gate):
    group = placement_group([{"CPU": 2}])
    actor = Counter.options(num_cpus=1, max_restarts=-1, **inside(group)).remote()
    pid = in_actor(actor, os.getpid)
    task = after.options(**inside(group))
    tasks = [task.remote(gate), task.remote(gate)]
    gate.wait_for_arrivals(1)
    remove_placement_group(group)
    wait_until_gone(pid, *gate.arrivals())
    with pytest.raises(exceptions.RayActorError, match="group"):
        covey.get(actor.add.remote())
    for ref in [*tasks, task.remote(gate)]:
        with pytest.raises(exceptions.TaskPlacementGroupRemoved):
            covey.get(ref)


def test_a_group_that_can_never_fit_fails(cluster):
    for group in placement_group([{"CPU": 5}]), placement_group([{"CPU": 1}] * 2, "STRICT_SPREAD"):
        with pytest.raises(exceptions.RayError, match="CPU|node"):
            covey.get(group.ready())


def test_work_that_fits_no_bundle_is_refused_at_the_call(cluster):
    group = placement_group([{"CPU": 1}, {"CPU": 1}])
    with pytest.raises(ValueError, match="bundle"):
        echo.options(num_cpus=2, **inside(group)).remote(1)
    with pytest.raises(ValueError, match="bundle_index"):
        echo.options(**inside(group, 2)).remote(1)
    remove_placement_group(group)


def test_each_strategy_lays_its_bundles_out_as_it_says(standing):
    for place in "abc":
        standing.add(place)
    for strategy, bundles, nodes in [
        ("PACK", 2, 1),
        ("PACK", 4, 2),
        ("STRICT_PACK", 2, 1),
        ("SPREAD", 4, 3),
        ("STRICT_SPREAD", 3, 3),
    ]:
        group = placement_group([{"CPU": 1}] * bundles, strategy)
        ran_on = {index: in_task(node_id, **inside(group, index)) for index in range(bundles)}
        assert placement_group_table(group)["bundles_to_node_id"] == ran_on
        assert len(set(ran_on.values())) == nodes, strategy
        remove_placement_group(group)
        wait_for(lambda: available() == 6, "the group's CPUs")


def test_spread_and_node_affinity(standing, gate):
    nodes = [standing.add(place, cpus=4) for place in "abc"]
    actors = [Counter.options(num_cpus=1, scheduling_strategy="SPREAD").remote() for _ in nodes]
    assert {in_actor(actor, node_id) for actor in actors} == set(nodes)
    spread = run.options(scheduling_strategy="SPREAD")
    tasks = [spread.remote(lambda: gate.wait() or node_id()) for _ in nodes]
    gate.wait_for_arrivals(3)
    gate.open()
    assert set(covey.get(tasks)) == set(nodes)

    pinned = [{"scheduling_strategy": NodeAffinitySchedulingStrategy(n, False)} for n in nodes]
    assert [in_task(node_id, **options) for options in pinned] == nodes
    standing.lose("a")
    assert in_task(node_id, **preferably_on(nodes[0])) in nodes[1:]
    with pytest.raises(exceptions.TaskUnschedulableError):
        in_task(node_id, **pinned[0])


def test_an_actor_that_asks_for_nothing_goes_to_a_node_with_cpus(standing):
    standing.add("bare", cpus=0)
    answer = Counter.remote().run.remote(node_id)
    assert standing.add("able") == covey.get(answer)


def test_devices_keep_the_names_that_their_worker_was_given(standing):
    standing.sandbox.worker("--gpus", 2, env={"CUDA_VISIBLE_DEVICES": "GPU-aaaa,GPU-bbbb"})
    actors = [Device.options(num_gpus=1).remote() for _ in range(2)]
    names = sorted(covey.get([actor.names.remote() for actor in actors]))
    assert names == [([name], name, name) for name in ("GPU-aaaa", "GPU-bbbb")]
