"""The object store: its size, spilling, and references that travel between nodes."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    MIB,
    STORE,
    Counter,
    at,
    available,
    echo,
    in_actor,
    in_task,
    run,
    stored_bytes,
    wait_until_all_is_free,
    wait_until_gone,
)

import covey
from covey.exceptions import ObjectStoreFullError
from processes import wait_for


def block(fill, mebibytes=8):
    return np.full(mebibytes * MIB, fill, np.uint8)


def fill_of(array):
    return (int(array.min()), int(array.max()))


def test_both_tables_count_small_and_large_values(sandbox):
    covey.init(object_store_memory=64 * MIB)
    assert covey.cluster_resources()[STORE] == available(STORE) == 64 * MIB
    refs = [covey.put(block(1))] + [covey.put(b"x" * 1024) for _ in range(1024)]
    wait_for(lambda: 9 * MIB <= stored_bytes() < 10 * MIB, "9 MiB to be counted")
    assert sandbox.resources()["available"][STORE] == available(STORE)
    del refs
    wait_until_all_is_free()


def test_a_full_store_spills_and_reads_everything_back(sandbox):
    covey.init(num_cpus=2, object_store_memory=40 * MIB)
    refs = [
        covey.put(block(n)) if n % 2 else run.remote(np.full, 8 * MIB, n, "u1") for n in range(16)
    ]
    expected = [(n, n) for n in range(16)]
    assert [fill_of(covey.get(ref)) for ref in refs] == expected
    assert covey.get([run.remote(lambda a: (a.min(), a.max()), ref) for ref in refs]) == expected
    wait_for(lambda: available(STORE) == 0, "the store to show as full, and not below")
    del refs
    wait_until_all_is_free()
    wait_for(lambda: not list(sandbox.home.rglob("spill/*")), "the spilled files to go")


def test_a_value_larger_than_the_store_is_a_typed_error(sandbox):
    covey.init(object_store_memory=32 * MIB)
    with pytest.raises(ObjectStoreFullError, match="object.store.memory"):
        covey.put(block(1, 40))
    with pytest.raises(ObjectStoreFullError):
        echo.remote(block(1, 40))
    with pytest.raises(ObjectStoreFullError):
        in_task(np.zeros, 40 * MIB, "u1")
    assert fill_of(covey.get(echo.remote(block(2)))) == (2, 2)


def test_a_store_full_of_arrays_in_use_is_a_typed_error_until_they_go(sandbox):
    covey.init(object_store_memory=32 * MIB)
    in_use = [covey.get(covey.put(block(n, 10))) for n in range(3)]
    with pytest.raises(ObjectStoreFullError):
        covey.put(block(3, 10))
    assert [fill_of(array) for array in in_use] == [(0, 0), (1, 1), (2, 2)]
    in_use.clear()
    assert fill_of(covey.get(covey.put(block(3, 30)))) == (3, 3)


def test_a_disk_that_takes_no_spill_is_a_typed_error_until_it_does(standing):
    work = standing.sandbox.shared / "work"
    standing.add("small", "--object-store-memory", "32MiB", "--work-dir", work)
    make = run.options(**at("small"))
    refs = [make.remote(np.full, 10 * MIB, n, "u1") for n in range(3)]
    covey.wait(refs, num_returns=3, fetch_local=False)
    [folder] = filter(Path.is_dir, work.iterdir())
    (folder / "spill").write_text("a file where the folder should be")

    with pytest.raises(ObjectStoreFullError, match="spill"):
        covey.get(make.remote(np.full, 10 * MIB, 3, "u1"))
    assert standing.sandbox.status()["nodes"]
    (folder / "spill").unlink()
    refs.append(make.remote(np.full, 10 * MIB, 3, "u1"))
    assert [fill_of(covey.get(ref)) for ref in refs] == [(n, n) for n in range(4)]


def free_memory():
    lines = Path("/proc/meminfo").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("MemAvailable"))


@pytest.mark.skipif(free_memory() < 4 << 30, reason="it needs 4 GiB of free memory")
def test_more_bytes_than_an_int_counts_pass_as_an_argument_and_as_a_result(sandbox):
    def make():
        array = np.zeros((2 << 30) + 16, np.uint8)
        array[[0, -1]] = 1, 2
        return array

    def sample(array):
        return array.size, array[0], array[1 << 30], array[-1]

    covey.init(object_store_memory=2100 * MIB)
    assert in_task(sample, make()) == sample(in_task(make)) == sample(make())


def test_large_values_cross_nodes_and_every_copy_is_freed(standing):
    for place in "ab":
        standing.add(place)
    data = np.random.default_rng(1).integers(0, 256, 40 * MIB + 3, np.uint8)
    there_and_back = echo.options(**at("b")).remote(echo.options(**at("a")).remote(data))
    readers = [run.options(**at(place)).remote(np.sum, there_and_back) for place in "abab"]
    assert np.array_equal(covey.get(there_and_back), data)
    assert covey.get(readers) == [data.sum()] * 4
    del there_and_back, readers
    wait_until_all_is_free()


@pytest.mark.parametrize("size", [10, 2 * MIB])
def test_a_reference_is_handed_from_node_to_node_while_each_holder_dies(standing, size):
    for place in "abc":
        standing.add(place)
    holder = Counter.options(**at("a")).remote()
    box = holder.run.remote(lambda: {"refs": [covey.put([covey.put(b"v" * size)])]})
    for place in "bcabc":
        heir = Counter.options(**at(place)).remote()
        covey.get(heir.keep.remote(box))
        del box
        pid = in_actor(holder, os.getpid)
        os.kill(pid, signal.SIGKILL)
        wait_until_gone(pid)
        holder, box = heir, heir.give.remote()

    assert in_actor(holder, lambda b: covey.get(covey.get(b["refs"][0])[0]), box) == b"v" * size
    del box, holder, heir
    wait_until_all_is_free()


def test_references_that_tasks_pass_on_and_drop_at_once_are_never_freed_early(standing):
    for place in "abc":
        standing.add(place)

    @covey.remote(num_cpus=0)
    def relay(box, route):
        if not route:
            return covey.get(box[0])
        return [relay.options(**at(route[0])).remote(box, route[1:])]

    def follow(ref):
        while isinstance(value := covey.get(ref), list):
            [ref] = value
        return value

    refs = [relay.remote([covey.put(n)], "abcacb") for n in range(40)]
    assert [follow(ref) for ref in refs] == list(range(40))
    del refs
    wait_until_all_is_free()


def test_decoding_references_and_handles_needs_no_answer_from_any_daemon(standing):
    standing.add("a")
    counter = Counter.remote()
    box = covey.put(in_task(lambda: [covey.put(1), counter]))
    covey.get(box)
    daemons = [standing.head.pid] + [node["pid"] for node in standing.sandbox.status()["nodes"]]
    for pid in daemons:
        os.kill(pid, signal.SIGSTOP)
    try:
        ref, handle = covey.get(box)
    finally:
        for pid in daemons:
            os.kill(pid, signal.SIGCONT)
    assert covey.get([ref, handle.add.remote()]) == [1, 1]
