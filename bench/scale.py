"""Measures large loads on two CPUs, each beside a tenth of itself.

Ten times the work should take at most twelve times as long. Every result is checked.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import covey
import machine
from figures import Figure, Samples
from installation import Installation, Process, Standing, end, expect, wait_for
from programs import CPUS

DRIVERS = str(Path(__file__).resolve().with_name("scale_drivers.py"))
SLOTS = 16
TRIALS_FOR_A_WORKER = 10
# Longer than the time after which a silent node is lost.
BUSY_SECONDS = 12
CPUS_OF_A_STAND_IN = 20
IDLE_SECONDS = 5
SAMPLE_SECONDS = 0.02
PATIENCE_SECONDS = 600


def drive(installation: Installation, *args: object) -> list[float]:
    output = installation.run_program(sys.executable, DRIVERS, *map(str, args))
    return [float(word) for word in output.splitlines()[-1].split()]


@contextmanager
def timed(label: str, head: Process, into: dict[Figure, float]) -> Iterator[None]:
    began, before = time.perf_counter(), machine.cpu_seconds([head.pid])
    yield
    into[Figure(label, "s", 2)] = time.perf_counter() - began
    into[Figure(f"{label}: the head's CPU", "s", 2)] = machine.cpu_seconds([head.pid]) - before


def sweep(cluster: Standing, name: str, trials: int, command: str) -> None:
    options = ["--head", cluster.address, f"--name={name}", f"--parameter=x=1..{trials}"]
    cluster.installation.run("run", *options, "--", command)


def check_sweep(cluster: Standing, name: str, metrics: list[dict[str, int]]) -> None:
    found = [(trial["state"], trial["metrics"]) for trial in cluster.installation.trials(name)]
    expect(found, [("succeeded", each) for each in metrics], f"the results of {name}")


def check_none_was_lost(cluster: Standing) -> None:
    log = (cluster.installation.folder / "head.log").read_text()
    expect([line for line in log.splitlines() if " is lost: " in line], [], "lost nodes")


def tasks(installation: Installation, count: int) -> Samples:
    with ThreadPoolExecutor(1) as thread:
        driven = thread.submit(drive, installation, "tasks", count)
        peak = 0
        while not wait([driven], SAMPLE_SECONDS).done:
            peak = max(
                peak, sum(map(machine.resident_bytes, machine.process_tree(os.getpid())[1:]))
            )
    seconds, cpu = driven.result()
    yield Figure("all queued, and then all done", "s", 2), seconds
    yield Figure("CPU of all processes", "s", 2), cpu
    yield Figure("peak of all processes' resident memory", "MB"), peak / 1e6


def trials(installation: Installation, count: int) -> Samples:
    # Slots that stand empty in the last second are not Covey's doing.
    count += -count % SLOTS
    seconds, used = drive(installation, "trials", count, SLOTS)
    yield Figure("a whole `fit`", "s", 1), seconds
    yield Figure("slot time lost for a trial", "ms", 1), 1000 * (SLOTS * seconds - used) / count


def workers(installation: Installation, count: int) -> Samples:
    figures: dict[Figure, float] = {}
    with installation.standing() as cluster:
        with timed("all started at once, and joined", cluster.head, figures):
            for place in map(str, range(count)):
                command = [str(installation.binary), "worker", "--head", cluster.address]
                command += ["--cpus=1", "--work-dir", str(cluster.work_folder(place))]
                log = installation.folder / f"{place}.log"
                cluster.workers[place] = installation.start(log, *command)
            log = installation.folder / "head.log"
            wait_for(lambda: log.read_text().count(" joined from ") == count, "workers", 0.01)

        points = range(1, TRIALS_FOR_A_WORKER * count + 1)
        with timed(f"a sweep of {TRIALS_FOR_A_WORKER} trials for each", cluster.head, figures):
            sweep(cluster, "echo", len(points), "echo y={x}")
        check_sweep(cluster, "echo", [{"y": x} for x in points])

        spin = f"timeout {BUSY_SECONDS} sh -c 'while :; do :; done'; echo y={{x}}"
        with timed(f"a trial on each that spins for {BUSY_SECONDS} s", cluster.head, figures):
            sweep(cluster, "spin", count, spin)
        check_sweep(cluster, "spin", [{"y": x} for x in points[:count]])
        check_none_was_lost(cluster)
        cluster.head.kill()
    yield from figures.items()


class StandIns:
    """Workers with no processes, which speak the real protocol to a real head: see stand_ins.cc."""

    def __init__(self, cluster: Standing, count: int) -> None:
        self._count = count
        self._log = cluster.installation.folder / "stand-ins.log"
        program = str(cluster.installation.binary.with_name("bench_stand_ins"))
        arguments = cluster.address, str(count), str(CPUS_OF_A_STAND_IN)
        self._process = cluster.installation.start(
            self._log, program, *arguments, env=cluster.remote_host("stand-ins")
        )
        cluster.workers["stand-ins"] = self._process

    def wait_until_hosting(self, actors: int) -> None:
        """And until all have joined."""

        def has_come() -> bool:
            lines = self._log.read_text().splitlines()
            expect(self._process.poll(), None, f"the stand-ins' end, after {lines[-3:]}")
            return lines[-1:] == [f"{self._count} {actors}"]

        wait_for(has_come, f"stand-ins with {actors} actors", 0.01, PATIENCE_SECONDS)


def idle_share(head: Process) -> float:
    # Acknowledgements of what came before take two seconds to die down.
    time.sleep(2)
    before = machine.cpu_seconds([head.pid])
    time.sleep(IDLE_SECONDS)
    return 100 * (machine.cpu_seconds([head.pid]) - before) / IDLE_SECONDS


def own_actors(cluster: Standing, crowd: StandIns, count: int) -> Samples:
    """They fill the cluster."""
    figures: dict[Figure, float] = {}
    head, folder = cluster.head, cluster.installation.folder
    log, gate = folder / "owner.log", folder / "gate"
    command = sys.executable, DRIVERS, "own_actors", str(count), str(gate)

    def has_created() -> bool:
        expect(owner.poll(), None, f"the owner's end, after {log.read_text()}")
        return f"created {count}\n" in log.read_text()

    with timed(f"{CPUS_OF_A_STAND_IN} actors for each, created from Python", head, figures):
        cluster.workers["owner"] = owner = cluster.installation.start(log, *command)
        wait_for(has_created, "actors to be created", 0.01, PATIENCE_SECONDS)
    with timed("all placed and started", head, figures):
        gate.touch()
        crowd.wait_until_hosting(count)
    yield from figures.items()
    yield (
        Figure("placements", "a second"),
        count / figures[Figure("all placed and started", "s", 2)],
    )
    expect(covey.available_resources().get("CPU", 0), 0, "free CPUs")
    yield Figure("idle head, with the actors", "% of a CPU", 1), idle_share(head)

    figures.clear()
    with timed("their owner killed, and all reclaimed", head, figures):
        end(owner)
        crowd.wait_until_hosting(0)
        wait_for(lambda: covey.available_resources().get("CPU") == count, "free CPUs", 0.01)
    yield from figures.items()


def stand_ins(installation: Installation, count: int) -> Samples:
    figures: dict[Figure, float] = {}
    with installation.standing() as cluster:
        cluster.add("front", "--cpus=0")
        with timed("all started at once, and joined", cluster.head, figures):
            crowd = StandIns(cluster, count)
            crowd.wait_until_hosting(0)
        yield from figures.items()
        yield Figure("idle head", "% of a CPU", 1), idle_share(cluster.head)
        installation.enter()
        with covey.init(address="auto"):
            yield from own_actors(cluster, crowd, CPUS_OF_A_STAND_IN * count)
        yield (
            Figure("the head's peak memory", "MB"),
            machine.peak_memory_bytes(cluster.head.pid) / 1e6,
        )
        check_none_was_lost(cluster)
        cluster.head.kill()


# What is counted, how many, and the measure.
LOADS: dict[str, tuple[str, int, Callable[[Installation, int], Samples]]] = {
    "tasks": ("queued tasks from Python", 1_000_000, tasks),
    "trials": (f"Python trials of 1 s on {SLOTS} slots, each in a new process", 10_000, trials),
    "workers": ("real workers on loopback", 200, workers),
    "stand-ins": ("stand-ins for workers, which start no process", 5000, stand_ins),
}


def print_load(title: str, runs: dict[int, dict[Figure, float]]) -> None:
    """A column for each size, and the largest's figure over the smallest's."""
    width = max(len(title), *(len(figure.label) + 2 for figure in runs[max(runs)]))
    print(f"\n{title:{width}}", *(f"{size:9,}" for size in runs), f"{'growth':>7}", sep="  ")
    for figure, largest in runs[max(runs)].items():
        cells = [f"{run[figure]:9,.{figure.decimals}f}" for run in runs.values()]
        smallest = runs[min(runs)][figure]
        growth = f"{largest / smallest:7.1f}" if smallest and len(runs) > 1 else " " * 7
        print(f"  {figure.label:{width - 2}}", *cells, growth, figure.unit, sep="  ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", type=Path, required=True, help="the binary to measure")
    parser.add_argument("--share", type=float, default=1, help="of each load's size, such as 0.1")
    parser.add_argument("--alone", action="store_true", help="without the tenth beside it")
    parser.add_argument("names", nargs="*", metavar="LOAD", help="default: all")
    options = parser.parse_args()
    if not set(options.names) <= set(LOADS):
        parser.error(f"the loads are {', '.join(LOADS)}")
    if not 0 < options.share <= 10:
        parser.error("--share must be above 0, and at most 10")

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CPUS])
    binary = options.covey.resolve()
    shares = [options.share] if options.alone else [options.share / 10, options.share]
    with tempfile.TemporaryDirectory(prefix="covey-bench-", dir="/var/tmp") as scratch:
        print(machine.describe_hardware(Path(scratch)), flush=True)
        for name in options.names or LOADS:
            title, size, measure = LOADS[name]
            runs = {}
            for count in (max(1, round(size * share)) for share in shares):
                installation = Installation(binary, Path(tempfile.mkdtemp(dir=scratch)))
                runs[count] = dict(measure(installation, count))
            print_load(title, runs)


if __name__ == "__main__":
    main()
