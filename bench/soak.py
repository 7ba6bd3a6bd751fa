"""Keeps a cluster at a steady mix of work, and fails if a result is wrong or anything grows."""

import argparse
import csv
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import chores
import covey
import gauges
import machine
from chores import MORTAL, PLACES, WORKER_OPTIONS, Done, Round
from covey import serve
from gauges import Gauge, Readings
from installation import Installation, Standing, expect, wait_for

# Of one CPU, for the cluster and this program together.
LOAD = 0.5
ROUNDS_BETWEEN_KILLS = 5

# A home keeps the logs of so many workers that have ended.
KEPT_LOGS = 20

# The first fifth of a run is its warm-up. The second is compared with the last.
WINDOWS = 5
FEWEST_SAMPLES = 3

# By part of the cluster, and gauge.
Values = dict[tuple[str, Gauge], int]


class Sample(NamedTuple):
    seconds: float
    # Actors and trials so far.
    work: int
    values: Values


class Resident:
    """An actor that lasts, and so keeps the template from which the chores' processes come."""

    def template(self) -> int:
        return os.getppid()


def read_parts(
    cluster: Standing, templates: dict[str, int], meter: Path
) -> Iterator[tuple[str, Readings]]:
    home = cluster.installation.home
    yield "head", gauges.read_daemon(cluster.head.pid, meter)
    yield "head", gauges.read_folder(home)
    yield "head", gauges.read_database(home / "head.db")
    for place in PLACES:
        worker = cluster.workers[place].pid
        [launcher] = machine.children(worker)
        yield f"worker {place}", gauges.read_daemon(worker, meter)
        yield f"worker {place}", gauges.read_worker(worker)
        yield f"worker {place}", gauges.read_folder(cluster.work_folder(place))
        yield f"launcher {place}", gauges.read_daemon(launcher, meter)
        yield f"template {place}", gauges.read_process(templates[place], gauges.TEMPLATE_MEMORY)
    yield "driver", gauges.read_process(os.getpid(), gauges.MEMORY)
    yield "killed workers", gauges.read_folder(cluster.work_folder(MORTAL).parent)
    yield "drivers' workers", gauges.read_folder(cluster.work_folder("visitor").parent)


def replace_worker(cluster: Standing, patience: float = 2) -> Done:
    """It is killed with work on it, if any comes within `patience` seconds."""
    worker = cluster.workers[MORTAL]
    deadline = time.monotonic() + patience
    while len(machine.process_tree(worker.pid)) < 4 and time.monotonic() < deadline:
        time.sleep(0.01)
    worker.kill()
    worker.wait()
    cluster.add(MORTAL, *WORKER_OPTIONS, is_remote=True)
    return Done({"workers killed": 1})


def run_round(this: Round) -> Done:
    def run_lane(lane: tuple[Callable[[Round], Done], ...]) -> Done:
        return sum((chore(this) for chore in lane), Done())

    with ThreadPoolExecutor(len(chores.LANES)) as threads:
        lanes = threads.map(run_lane, chores.LANES)
        done = Done() if this.number % ROUNDS_BETWEEN_KILLS else replace_worker(this.cluster)
        return sum(lanes, done + Done({"rounds": 1}))


def wait_until_at_rest(number: int) -> None:
    """Only the residents and the lasting application may hold anything."""

    def held() -> dict[str, float]:
        total, free = covey.cluster_resources(), covey.available_resources()
        return {name: total[name] - free[name] for name in ("CPU", *PLACES)}

    right = {"CPU": 0, PLACES[0]: 2 + number % 2, PLACES[1]: 2}
    wait_for(lambda: held() == right, "a round's work to give its resources back", 0.05)


def soak(cluster: Standing, options: argparse.Namespace) -> tuple[Done, list[Sample], float]:
    """Also returns the share of a CPU that it took."""
    began = time.monotonic()
    resident: Any = covey.remote(Resident)
    residents = {at: resident.options(**chores.at(n)).remote() for n, at in enumerate(PLACES)}
    templates = {at: covey.get(actor.template.remote()) for at, actor in residents.items()}
    serve.start(http_options={"port": 0})
    serve.run(chores.application(0, 1), name="lasting", route_prefix="/lasting")
    done = chores.fill_histories(Round(cluster, 0))
    for _ in range(KEPT_LOGS):
        done += replace_worker(cluster, patience=0)
    samples: list[Sample] = []

    def cpu_seconds() -> float:
        return machine.cpu_seconds(machine.process_tree(os.getpid()))

    while time.monotonic() - began < 60 * options.minutes:
        number, started, cpu_before = len(samples) + 1, time.monotonic(), cpu_seconds()
        done += run_round(Round(cluster, number))
        wait_until_at_rest(number)
        # Spare processes end after a second.
        time.sleep(max(1.5, started + (cpu_seconds() - cpu_before) / LOAD - time.monotonic()))
        for name, daemon in {"head": cluster.head, **cluster.workers}.items():
            expect(daemon.poll(), None, f"the exit status of daemon {name}")
        parts = read_parts(cluster, templates, options.meter)
        values = {(part, gauge): value for part, readings in parts for gauge, value in readings}
        work = done["actors"] + done["command trials"] + done["function trials"]
        samples.append(Sample(time.monotonic() - began, work, values))
        print(f"round {number} ended after {samples[-1].seconds:.0f} s", file=sys.stderr)
        if options.csv:
            write_samples(options.csv, samples)
    return done, samples, cpu_seconds() / (time.monotonic() - began)


def write_samples(path: Path, samples: list[Sample]) -> None:
    with path.open("w", newline="") as file:
        names = [f"{part}: {gauge.name}" for part, gauge in samples[0].values]
        rows = [[round(each.seconds), each.work, *each.values.values()] for each in samples]
        csv.writer(file).writerows([["seconds", "actors and trials", *names], *rows])


def report(samples: list[Sample]) -> bool:
    """Prints a table, and returns whether all was flat."""
    windows = defaultdict(list)
    for each in samples:
        windows[min(WINDOWS - 1, int(WINDOWS * each.seconds / samples[-1].seconds))].append(each)
    early, late = windows[1], windows[WINDOWS - 1]
    if min(len(early), len(late)) < FEWEST_SAMPLES:
        raise SystemExit("too few rounds have ended to tell what grows; give more --minutes")
    print(
        f"{'least size, median count':42}{'second fifth':>14}{'last fifth':>14}{'may grow by':>14}"
    )
    is_flat = True
    for key in samples[0].values:
        part, gauge = key
        verdict = gauges.judge(gauge, [s.values[key] for s in early], [s.values[key] for s in late])
        cells = [
            f"{value / gauges.KB:,.0f} kB" if gauge.is_in_bytes else f"{value:,}   "
            for value in (verdict.early, verdict.late, gauge.most_growth)
        ]
        row = f"{f'{part}: {gauge.name}':42}{''.join(f'{cell:>14}' for cell in cells)}"
        print(row.rstrip() if verdict.is_flat else f"{row}  GREW")
        is_flat &= verdict.is_flat
    between = late[len(late) // 2].work - early[len(early) // 2].work
    print(
        f"{between:,} actors and trials ran between the two, so small blocks may grow by "
        f"{gauges.HEAP.most_growth / between:,.0f} bytes for each"
    )
    return is_flat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", type=Path, required=True, help="the binary to measure")
    parser.add_argument("--meter", type=Path, required=True, help="heap_meter.cc, as a library")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--csv", type=Path, help="a file for every sample")
    options = parser.parse_args()
    if not options.minutes >= 10:
        parser.error("--minutes must be at least 10, for a warm-up that fills the caches")

    with tempfile.TemporaryDirectory(prefix="covey-bench-", dir="/var/tmp") as scratch:
        print(machine.describe_hardware(Path(scratch)))
        installation = Installation(options.covey.resolve(), Path(scratch))
        with installation.standing(gauges.preload(options.meter.resolve())) as cluster:
            for place in (*PLACES, MORTAL):
                cluster.add(place, *WORKER_OPTIONS, is_remote=place == MORTAL)
            installation.enter()
            with covey.init(address="auto", log_to_driver=False):
                done, samples, load = soak(cluster, options)

    print(f"in {options.minutes:g} minutes, at {load:.2f} of a CPU, with every result right:")
    for what, count in sorted(done.items()):
        print(f"{count:12,}  {what}")
    sys.exit(not report(samples))


if __name__ == "__main__":
    main()
