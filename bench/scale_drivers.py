"""The programs of scale.py, each in a process of its own: python scale_drivers.py NAME ARGUMENT...

Each checks its results. The first two print their figures on their last line.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import covey
import machine
from installation import expect
from programs import CPUS

# Creating an actor takes a round trip to the head.
CREATING_THREADS = 32


def await_file(path: str) -> None:
    Path(f"{path}.awaited.{os.getpid()}").touch()
    while not Path(path).exists():
        time.sleep(0.002)


def twice(x: int) -> int:
    return 2 * x


def close_gate(path: str, tasks: int, **options: Any) -> list[covey.ObjectRef[None]]:
    """Starts tasks that last until there is a file at `path`."""
    gate = covey.remote(await_file).options(**options)
    running = [gate.remote(path) for _ in range(tasks)]
    while len(list(Path(path).parent.glob(f"{Path(path).name}.awaited.*"))) < tasks:
        time.sleep(0.002)
    return running


def tasks(count: str) -> None:
    """Every CPU is taken until all the tasks are in the queue."""
    covey.init(address="local", num_cpus=CPUS)
    double = covey.remote(twice)
    gate = Path("gate").resolve()
    close_gate(str(gate), CPUS)
    began = time.perf_counter()
    results = [double.remote(x) for x in range(int(count))]
    # The worker answers this only once it has taken in all that came before.
    expect(covey.available_resources().get("CPU", 0), 0, "free CPUs")
    gate.touch()
    values = covey.get(results)
    seconds = time.perf_counter() - began
    pids = machine.process_tree(os.getpid())
    expect(all(value == 2 * x for x, value in enumerate(values)), True, "right results")
    print(seconds, machine.cpu_seconds(pids))


def trials(count: str, slots: str) -> None:
    import sweeps

    def train(config: dict[str, Any]) -> dict[str, Any]:
        began = time.perf_counter()
        is_fresh = "USED" not in os.environ
        os.environ["USED"] = "yes"
        time.sleep(1)
        return {"n": config["n"], "is_fresh": is_fresh, "used": time.perf_counter() - began}

    covey.init(address="local", num_cpus=int(slots))
    seconds, reports = sweeps.timed_sweep("covey", train, int(count))
    expect(all(report["is_fresh"] for report in reports), True, "fresh processes")
    print(seconds, sum(report["used"] for report in reports))


def own_actors(count: str, gate: str) -> None:
    """Its actors wait for an argument until there is a file at `gate`. It runs until killed."""

    class Idler:
        def __init__(self, argument: None) -> None:
            pass

    covey.init(address="auto")
    [argument] = close_gate(gate, 1, num_cpus=0, resources={"front": 1})
    idler: Any = covey.remote(num_cpus=1)(Idler)

    def create(numbers: range) -> list[object]:
        return [idler.remote(argument) for _ in numbers]

    with ThreadPoolExecutor(CREATING_THREADS) as threads:
        parts = [range(first, int(count), CREATING_THREADS) for first in range(CREATING_THREADS)]
        actors = list(threads.map(create, parts))
    print("created", sum(map(len, actors)), flush=True)
    time.sleep(3600)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
