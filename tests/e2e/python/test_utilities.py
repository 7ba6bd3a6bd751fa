"""ActorPool, Queue and cluster_utils."""

import asyncio
import queue

import pytest
from helpers import Counter, at, in_task, node_id, run
from standing import start_driver

import covey
from covey.cluster_utils import Cluster
from covey.util import ActorPool
from covey.util.queue import Empty, Full, Queue
from processes import descendants, wait_for


def square(actor, x):
    return actor.run.remote(pow, x, 2)


def test_a_pool_maps_more_values_than_it_has_actors(cluster):
    pool = ActorPool([Counter.remote() for _ in range(3)])
    assert list(pool.map(square, range(20))) == [x * x for x in range(20)]
    assert sorted(pool.map_unordered(square, range(20))) == [x * x for x in range(20)]
    assert not pool.has_next()


def test_a_pool_gives_results_in_order_or_as_they_come(cluster, gate):
    pool = ActorPool([Counter.remote(), Counter.remote()])
    pool.submit(lambda actor, _: actor.run.remote(gate.wait), None)
    pool.submit(square, 3)
    with pytest.raises(TimeoutError):
        pool.get_next(timeout=0.01)
    assert pool.get_next_unordered() == 9
    assert pool.has_next()
    gate.open()
    assert pool.get_next_unordered() is None
    with pytest.raises(StopIteration):
        pool.get_next()


def test_a_call_that_fails_gives_its_actor_back_to_the_pool(cluster):
    pool = ActorPool([Counter.remote()])
    pool.submit(square, "two")
    pool.submit(square, 2)
    with pytest.raises(TypeError):
        pool.get_next()
    assert pool.get_next() == 4


def test_a_bounded_queue_joins_producers_and_consumers(cluster):
    items = Queue(maxsize=2)
    producers = [run.remote(lambda: [items.put(n) for n in range(50)]) for _ in range(2)]
    consumers = [run.remote(lambda: [items.get() for _ in range(25)]) for _ in range(4)]
    assert sorted(sum(covey.get(consumers), [])) == sorted([*range(50)] * 2)
    covey.get(producers)


def test_a_queue_says_when_it_is_full_or_empty(cluster):
    items = Queue(maxsize=2)
    items.put_nowait_batch(["a", "b"])
    assert (items.qsize(), items.full(), items.empty()) == (2, True, False)
    for put in (items.put_nowait, lambda item: items.put(item, timeout=0.01)):
        with pytest.raises(Full):
            put("c")
    assert [items.get_nowait(), asyncio.run(items.get_async())] == ["a", "b"]
    for get in (items.get_nowait, lambda: items.get(timeout=0.01)):
        with pytest.raises(Empty):
            get()
    assert issubclass(Empty, queue.Empty)
    items.shutdown()


def test_a_test_cluster_gains_and_loses_nodes(sandbox):
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1})
    try:
        covey.init(address=cluster.address)
        assert node_id() == cluster.head_node.node_id
        for is_graceful in (True, False):
            node = cluster.add_node(num_cpus=2, num_gpus=1, resources={"far": 1})
            cluster.wait_for_nodes()
            assert covey.cluster_resources()["CPU"] == 3
            assert in_task(node_id, num_gpus=1, **at("far")) == node.node_id
            cluster.remove_node(node, allow_graceful=is_graceful)
            assert covey.cluster_resources()["CPU"] == 1
    finally:
        cluster.shutdown()
    wait_for(lambda: not descendants(), "the daemons to end")


def test_a_test_cluster_ends_with_a_process_that_is_killed(sandbox, gate):
    source = """
        import sys
        import covey
        from covey.cluster_utils import Cluster
        from helpers import Gate, after

        Cluster(initialize_head=True, connect=True).add_node()
        covey.get([after.remote(Gate(sys.argv[1])) for _ in range(2)])
    """
    driver = start_driver(sandbox, source, gate.stem, env={"TMPDIR": sandbox.shared})
    gate.wait_for_arrivals(2)
    driver.kill()
    wait_for(lambda: not descendants(), "the daemons to end")
