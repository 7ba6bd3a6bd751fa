"""Measures how soon each kind of failure is noticed, and what it costs, with default settings."""

import argparse
import functools
import os
import re
import signal
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import covey
import machine
from covey import exceptions
from figures import Figure, Samples, print_table
from installation import expect, wait_for
from programs import CPUS
from scene import CLIENTS, KINDS, WORK, WORK_SECONDS, Request, Scene, remote, staged

HEAD_DOWN_SECONDS = 2
# Longer than the time after which a silent node is lost.
HEAD_FROZEN_SECONDS = 12
# For whatever would wrongly start again to do so.
AFTERMATH_SECONDS = 1
OBJECT_BYTES = 100_000_000
MEMORY_LIMIT_MIB = 512

# It eats as fast as it can, stops by itself at twice the limit, and leaves the time of each bite.
EATER = f"""
import os, sys, time
eaten = []
for _ in range({2 * MEMORY_LIMIT_MIB}):
    eaten.append(b"x" * 2**20)
    now = time.time()
    os.utime(sys.argv[1], (now, now))
time.sleep({WORK_SECONDS})
"""

DRIVER = f"""
import covey, os, time

@covey.remote(**{WORK})
class Actor:
    def pid(self):
        return os.getpid()

actors = [Actor.remote() for _ in range(4)]
print("pids", *covey.get([actor.pid.remote() for actor in actors]), "end", flush=True)
time.sleep({WORK_SECONDS})
"""


def after(label: str, struck: float, moment: float | None = None) -> tuple[Figure, float]:
    """Until `moment`, or now."""
    return Figure(label, "ms"), 1000 * ((moment or time.time()) - struck)


def strike(pid: int, number: int = signal.SIGKILL) -> float:
    struck = time.time()
    os.kill(pid, number)
    return struck


def count_lost_nodes() -> int:
    return sum(not node["Alive"] for node in covey.nodes())


def costs(scene: Scene, requests: list[Request]) -> Samples:
    yield Figure("trials, tasks, actors and replicas started again", ""), scene.count_restarts()
    failed = sum(request.has_failed for request in requests)
    yield Figure(f"HTTP requests that failed, of {CLIENTS} clients", ""), failed
    yield Figure("the longest request", "ms"), 1000 * max(each.seconds for each in requests)


def lose_worker(number: int, scene: Scene) -> Samples:
    scene.start_work()
    with scene.requests() as requests:
        struck = strike(scene.victim.pid, number)
        wait_for(count_lost_nodes, "the node's loss")
        yield after("it has left the cluster", struck)
        for kind in KINDS:
            yield after(f"its {kind} runs elsewhere", struck, scene.wait_for_restart(kind).moment)
        time.sleep(AFTERMATH_SECONDS)
    yield from costs(scene, requests)


def head_is_back(scene: Scene, since: str, moment: float) -> Samples:
    class Probe:
        def answer(self) -> int:
            return 42

    wait_for(lambda: covey.cluster_resources().get("spare"), "the head to answer")
    yield after(f"from {since} until it answers a driver", moment)
    probe = remote(Probe).options(**WORK).remote()
    expect(covey.get(probe.answer.remote()), 42, "a new actor's answer")
    yield after(f"from {since} until a new actor has run", moment)
    time.sleep(AFTERMATH_SECONDS)
    yield Figure("nodes lost", ""), count_lost_nodes()


def kill_head(scene: Scene) -> Samples:
    scene.start_work()
    with scene.requests() as requests:
        strike(scene.cluster.head.pid)
        scene.cluster.head.wait()
        time.sleep(HEAD_DOWN_SECONDS)
        started = time.time()
        scene.cluster.start_head()
        yield after("from its start until it listens", started)
        yield from head_is_back(scene, "its start", started)
    yield from costs(scene, requests)


def freeze_head(scene: Scene) -> Samples:
    scene.start_work()
    with scene.requests() as requests:
        strike(scene.cluster.head.pid, signal.SIGSTOP)
        time.sleep(HEAD_FROZEN_SECONDS)
        yield from head_is_back(scene, "its thaw", strike(scene.cluster.head.pid, signal.SIGCONT))
    yield from costs(scene, requests)


def kill_process(kind: str, scene: Scene) -> Samples:
    scene.start_work()
    call = scene.actor.work.remote()
    scene.wait_for_start("call")
    with scene.requests() as requests:
        struck = strike(scene.wait_for_start(kind).pid)
        if kind == "actor":
            yield until_error("its call fails", exceptions.RayActorError, call, struck)
        yield after("it runs again", struck, scene.wait_for_restart(kind).moment)
        time.sleep(AFTERMATH_SECONDS)
    yield from costs(scene, requests)


def until_error(
    label: str, kind: type[Exception], reference: "covey.ObjectRef[object]", struck: float
) -> tuple[Figure, float]:
    try:
        covey.get(reference)
    except kind:
        return after(label, struck)
    raise SystemExit(f"there was no {kind.__name__}")


def kill_driver(scene: Scene) -> Samples:
    scene.add_victim()
    log = scene.installation.folder / "driver.log"
    with scene.installation.start(log, sys.executable, "-c", DRIVER) as driver:
        try:
            said = wait_for(lambda: re.search("pids (.*) end", log.read_text()), "its actors")
        finally:
            struck = strike(driver.pid)
    wait_for(lambda: covey.available_resources()["work"] == 100, "its resources")
    yield after("the resources of its four actors are free", struck)
    left = sum(machine.is_running(int(pid)) for pid in said[1].split())
    yield Figure("their processes that are left then", ""), left


def eat_memory(scene: Scene) -> Samples:
    scene.add_victim(f"--memory-limit={MEMORY_LIMIT_MIB}MiB")
    scene.submit("neighbour", f"{scene.shell_mark('neighbour')}; exec sleep {WORK_SECONDS}")
    neighbour = scene.wait_for_start("neighbour")
    eater = scene.installation.folder / "eater.py"
    eater.write_text(EATER)
    command = f"[ {{x}} = 2 ] || exec {sys.executable} {eater} {eater}; {scene.shell_mark('trial')}"
    scene.submit("eater", command, points=[{"x": 1}, {"x": 2}], parallel=1)
    successor = scene.wait_for_start("trial")
    error = scene.installation.trials("eater")[0]["error"]
    if not (numbers := re.search(r"ran out of memory.* had ([\d.]+) MiB of its limit", error)):
        raise SystemExit(f"the trial failed in another way: {error}")
    share = 100 * float(numbers[1]) / MEMORY_LIMIT_MIB
    yield Figure("in use when that is noticed, of the limit", "%"), share
    last_bite = eater.stat().st_mtime
    yield after("from its last allocation until the next trial runs", last_bite, successor.moment)
    yield Figure("other trials ended", ""), not machine.is_running(neighbour.pid)


def lose_object(scene: Scene) -> Samples:
    mark, size = scene.mark, OBJECT_BYTES

    def make() -> bytes:
        mark("maker")
        return b"x" * size

    scene.add_victim()
    made = remote(make).options(**WORK).remote()
    stored = covey.get(remote(lambda: covey.put(b"x" * size)).options(**WORK).remote())
    covey.wait([made])
    scene.add_spare()
    struck = strike(scene.victim.pid)
    yield until_error("`get` of one from `put` fails", exceptions.ObjectLostError, stored, struck)
    value = covey.get(made)
    yield after("`get` of one that a task made has it again", struck)
    yield after("that task runs again", struck, scene.wait_for_start("maker", 1).moment)
    expect(value.count(b"x"), size, "the bytes of a rebuilt value")
    yield Figure("tasks run again", ""), len(scene.starts("maker")) - 1


FAILURES: dict[str, tuple[str, Callable[[Scene], Samples]]] = {
    "killed-worker": ("a killed worker", functools.partial(lose_worker, signal.SIGKILL)),
    "frozen-worker": ("a frozen worker", functools.partial(lose_worker, signal.SIGSTOP)),
    "drained-worker": ("a drained worker", functools.partial(lose_worker, signal.SIGTERM)),
    "killed-head": (f"a head down for {HEAD_DOWN_SECONDS} s", kill_head),
    "frozen-head": (f"a head frozen for {HEAD_FROZEN_SECONDS} s", freeze_head),
    **{f"killed-{k}": (f"a killed {k}", functools.partial(kill_process, k)) for k in KINDS},
    "killed-driver": ("a killed driver", kill_driver),
    "memory": (f"a trial that eats {MEMORY_LIMIT_MIB} MiB", eat_memory),
    "lost-object": (f"a lost object of {OBJECT_BYTES // 10**6} MB", lose_object),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", type=Path, required=True, help="the binary to measure")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("names", nargs="*", metavar="FAILURE", help="default: all")
    options = parser.parse_args()
    if not set(options.names) <= set(FAILURES):
        parser.error(f"the failures are {', '.join(FAILURES)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CPUS])
    binary = options.covey.resolve()
    samples: dict[Figure, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="covey-bench-", dir="/var/tmp") as scratch:
        for name in options.names or FAILURES:
            title, measure = FAILURES[name]
            print(title, file=sys.stderr)
            for _ in range(options.rounds):
                with staged(binary, Path(tempfile.mkdtemp(dir=scratch))) as scene:
                    for figure, value in measure(scene):
                        samples[Figure(f"{title}: {figure.label}", figure.unit)].append(value)
        print(machine.describe_hardware(Path(scratch)))
    print_table(samples)


if __name__ == "__main__":
    main()
