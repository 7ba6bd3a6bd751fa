"""Processes that print without end, and disks that are full, under tasks, actors and replicas."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from helpers import MIB, Counter, at, run
from serving import on_another_host
from standing import Standing, start_driver
from tuners import in_background

import covey
from covey import serve
from covey.exceptions import ObjectStoreFullError
from disks import Disk
from harness import SANITIZED
from processes import wait_for


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def assert_memory_stayed_below(bound, *pids):
    # A sanitizer keeps what is freed.
    assert SANITIZED or max(map(peak_memory, pids)) < bound


# The driver stops itself. Once the gate opens, its work prints 160 MiB, or as much as it may.
FLOOD = """
    import fcntl, os, pathlib, signal, sys
    import covey
    from helpers import Counter, Gate, after, run

    def flood(blocks, _):
        fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1 << 20)
        for _ in range(blocks):
            os.write(1, (b"x" * 1023 + b"\\n") * 32)

    covey.init(address=sys.argv[1])
    gate, kind, done = Gate(sys.argv[2]), sys.argv[3], pathlib.Path(sys.argv[4])
    opened = after.options(num_cpus=0).remote(gate)
    if kind == "short processes":
        calls = [covey.remote(max_calls=1)(flood).remote(32, opened) for _ in range(160)]
    else:
        calls = [(run if kind == "task" else Counter.remote().run).remote(flood, 5120, opened)]
    last = run.remote(lambda _: done.touch(), calls[-1])
    gate.wait_for_arrivals(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.kill(os.getpid(), signal.SIGSTOP)
    covey.get(last)
"""


def watch_for_a_flood_to_stop(pids):
    """A condition: the processes have read much, and then next to nothing for 25 looks in a row."""
    seen = []

    def is_still():
        counts = [Path(f"/proc/{pid}/io").read_text() for pid in pids]
        seen.append(sum(int(re.search(r"rchar: (\d+)", text)[1]) for text in counts))
        return len(seen) > 25 and seen[-1] - seen[0] > 2 * MIB and seen[-1] - seen[-25] < MIB // 4

    return is_still


@pytest.mark.parametrize(
    ("kind", "place"),
    [("task", "beside"), ("actor", "away"), ("short processes", "away")],
)
def test_a_flood_for_a_stopped_driver_takes_little_memory(sandbox, gate, kind, place):
    sandbox.head()
    sandbox.worker()
    env = on_another_host(sandbox) if place == "away" else None
    done = sandbox.shared / "done"
    driver = start_driver(sandbox, FLOOD, sandbox.address, gate.stem, kind, done, env=env)
    wait_for(lambda: ") T " in Path(f"/proc/{driver.pid}/stat").read_text(), "the driver to stop")
    workers = [node["pid"] for node in sandbox.status()["nodes"]]
    has_stopped = watch_for_a_flood_to_stop(workers)
    assert not has_stopped()
    gate.open()
    # What a process has printed when it ends is taken from it, so nothing holds these up.
    if kind == "short processes":
        wait_for(done.exists, "the tasks to end")
    else:
        wait_for(has_stopped, "the flood to stop")
        assert not done.exists()
    assert_memory_stayed_below(150 * MIB, *workers)
    driver.send(signal.SIGCONT)
    driver.wait()
    assert kind != "short processes" or "output was dropped here" in driver.err


@serve.deployment
class Talker:
    def __call__(self, text, times=1):
        for _ in range(times):
            os.write(1, text.encode())
        return os.getpid()


def deploy_talker(sandbox):
    """From a driver that then leaves, so that the replica prints to its worker's log."""
    covey.init(address=sandbox.address)
    serve.run(Talker.bind(), route_prefix=None)
    covey.shutdown()
    covey.init(address=sandbox.address)
    return serve.get_app_handle("default")


def say_until_it_is_logged(talker, text, log):
    wait_for(lambda: talker.remote(text).result() and text in log(), "the line to be logged")


def test_a_replicas_flood_takes_little_of_its_workers_log_and_memory(sandbox):
    sandbox.head()
    worker = sandbox.worker()
    talker = deploy_talker(sandbox)
    talker.remote("line\n" * 5000).result()
    wait_for(lambda: worker.err.count(") line\n") == 5000, "a burst to be logged whole")

    talker.remote(("x" * 1023 + "\n") * 32, 8192).result()
    say_until_it_is_logged(talker, "still here\n", lambda: worker.err)
    assert "of replicas' output was dropped" in worker.err
    assert len(worker.err) < 32 * MIB
    assert_memory_stayed_below(150 * MIB, worker.pid)


def test_a_replica_serves_while_its_workers_log_has_no_room(sandbox):
    disk = Disk(sandbox, sandbox.shared / "logs", size="1m")
    sandbox.head()
    worker = f'exec covey worker --cpus 1 --head {sandbox.address} 2>>"$0"'
    sandbox.spawn("sh", "-c", worker, disk.path / "log")
    wait_for(lambda: sandbox.status()["nodes"], "the worker")
    talker = deploy_talker(sandbox)
    disk.fill()
    assert len({talker.remote("lost\n" * 1000).result() for _ in range(10)}) == 1
    disk.make_room()
    say_until_it_is_logged(talker, "there is room\n", (disk.view / "log").read_text)


def test_a_full_disk_takes_no_spill_and_loses_no_value(sandbox):
    disk = Disk(sandbox, sandbox.shared / "work", size="64m")
    standing = Standing(sandbox)
    covey.init(address=sandbox.address)
    standing.add("small", "--object-store-memory", "32MiB", "--work-dir", disk.path)
    make = run.options(**at("small"), max_retries=0)
    refs = [make.remote(np.full, 10 * MIB, n, "u1") for n in range(4)]
    covey.wait(refs, num_returns=4, fetch_local=False)
    disk.fill()
    with pytest.raises(ObjectStoreFullError, match="cannot spill: .* has 0 B free"):
        covey.get(make.remote(np.full, 10 * MIB, 4, "u1"))
    assert {node["state"] for node in sandbox.status()["nodes"]} == {"ready"}
    disk.make_room()
    refs.append(make.remote(np.full, 10 * MIB, 4, "u1"))
    assert [set(covey.get(ref)[:: MIB // 8]) for ref in refs] == [{n} for n in range(5)]


def test_actors_answer_while_the_heads_disk_is_full_and_a_new_one_waits(sandbox):
    disk = Disk(sandbox, sandbox.shared / "state")
    head = sandbox.head("--state-dir", disk.path)
    sandbox.worker(cpus=2)
    covey.init(address=sandbox.address, namespace="kept")
    first = Counter.options(name="first", lifetime="detached").remote()
    assert covey.get(first.add.remote()) == 1
    disk.fill()
    # Its row is larger than what is left of the log's last block.
    second = Counter.options(name="second", lifetime="detached")
    creating = in_background(lambda: covey.get(second.remote(np.ones(2000)).run.remote(int)))
    assert "full" in wait_for(lambda: sandbox.status()["storage_error"], "the head to say so")
    assert covey.get(first.add.remote()) == 2
    disk.make_room()
    assert creating.result() == 0

    head.kill()
    sandbox.head("--state-dir", disk.path, listen=sandbox.address)
    assert covey.get(covey.get_actor("first").add.remote()) == 3
    assert covey.get(covey.get_actor("second").run.remote(int)) == 0
