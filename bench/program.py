"""One Python benchmark, in a process of its own: python program.py MODULE NAME.

MODULE is covey, or another package with the same interface. It prints one number, on its last line.
"""

import importlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import machine
import sweeps
from programs import CPUS, PROGRAMS, rate

BEGAN = time.perf_counter()
runtime: Any = importlib.import_module(sys.argv[1])

BATCH = 2000
ARRAY_BYTES = 100_000_000


def twice(x: int) -> int:
    return 2 * x


double = runtime.remote(twice)


@runtime.remote(num_cpus=0)
class Doubler:
    def double(self, x: int) -> int:
        return 2 * x

    def adopt(self, count: int) -> int:
        self.children = [doubler(num_cpus=0.25) for _ in range(count)]
        return sum(runtime.get([child.double.remote(1) for child in self.children]))


def doubler(**options: object) -> Any:
    return Doubler.options(**options).remote()  # type: ignore[attr-defined]


def singly(function: Any) -> float:
    return rate(lambda: runtime.get(function.remote(21)), 42)


def batched(function: Any) -> float:
    right = [2 * x for x in range(BATCH)]
    return rate(lambda: runtime.get([function.remote(x) for x in range(BATCH)]), right, BATCH)


def arrays(**options: object) -> float:
    import numpy

    array = numpy.ones(ARRAY_BYTES // 8)
    ends = runtime.remote(lambda a: float(a[0] + a[-1])).options(**options)
    return rate(lambda: runtime.get(ends.remote(runtime.put(array))), 2, ARRAY_BYTES / 1e9)


def start() -> float:
    runtime.get(double.remote(1))
    return 1000 * (time.perf_counter() - BEGAN)


def memory() -> float:
    runtime.get(double.remote(1))
    time.sleep(2)
    return machine.memory_bytes(machine.process_tree(os.getpid()), "Pss") / 1e6


def chain() -> float:
    def step() -> object:
        ref = 0
        for _ in range(300):
            ref = double.remote(ref)
        return runtime.get(ref)

    return rate(step, 0, 300)


def nested() -> float:
    parent = runtime.remote(lambda: sum(runtime.get([double.remote(1) for _ in range(30)])))
    return rate(lambda: runtime.get([parent.remote() for _ in range(6)]), [60] * 6, 6 * 31)


def async_calls() -> float:
    class AsyncDoubler:
        async def double(self, x: int) -> int:
            return 2 * x

    return batched(runtime.remote(AsyncDoubler).remote().double)


def stream() -> float:
    def count() -> Iterator[int]:
        yield from (x for x in range(BATCH))

    task = runtime.remote(count)
    return rate(lambda: [runtime.get(ref) for ref in task.remote()], list(range(BATCH)), BATCH)


def actors() -> float:
    def step() -> object:
        made = [doubler() for _ in range(4)]
        results = runtime.get([actor.double.remote(1) for actor in made])
        for actor in made:
            runtime.kill(actor)
        return results

    return rate(step, [2] * 4, 4)


def reclaim() -> float:
    def once() -> float:
        parent = doubler(num_cpus=0.25)
        runtime.get(parent.adopt.remote(4))
        began = time.perf_counter()
        runtime.kill(parent)
        while runtime.available_resources().get("CPU", 0) < CPUS:
            time.sleep(0.0005)
        return 1000 * (time.perf_counter() - began)

    return sorted(once() for _ in range(5))[2]


MEASURES: dict[str, Callable[[], float]] = {
    "start": start,
    "memory": memory,
    "task": lambda: singly(double),
    "tasks": lambda: batched(double),
    "chain": chain,
    "nested": nested,
    "stream": stream,
    "call": lambda: singly(doubler().double),
    "calls": lambda: batched(doubler().double),
    "async-calls": async_calls,
    "actors": actors,
    "reclaim": reclaim,
    "objects": lambda: rate(lambda: runtime.get(runtime.put({"a": 1})), {"a": 1}),
    "arrays": arrays,
    "far-call": lambda: singly(doubler(resources={"far": 1}).double),
    "far-calls": lambda: batched(doubler(resources={"far": 1}).double),
    "far-arrays": lambda: arrays(resources={"far": 1}),
    "trials": lambda: sweeps.trials(sys.argv[1], 30),
    "reused-trials": lambda: sweeps.trials(sys.argv[1], 600, reuse_actors=True),
    "reports": lambda: sweeps.reports(sys.argv[1]),
    "watched-reports": lambda: sweeps.reports(sys.argv[1], with_callback=True),
    "checkpoints": lambda: sweeps.checkpoints(sys.argv[1]),
    "halving": lambda: sweeps.halving(sys.argv[1]),
    "svm-sweep": lambda: sweeps.svm(sys.argv[1]),
}


def serving() -> float:
    # What this imports would count towards the memory, and not towards the start.
    import deployments

    return deployments.MEASURES[sys.argv[2]](sys.argv[1])


def main() -> None:
    name = sys.argv[2]
    if PROGRAMS[name].on_two_nodes:
        cluster = importlib.import_module(f"{sys.argv[1]}.cluster_utils").Cluster()
        cluster.add_node(num_cpus=1, include_dashboard=False)
        cluster.add_node(num_cpus=1, resources={"far": 1})
        runtime.init(address=cluster.address)
    else:
        runtime.init(address="local", num_cpus=CPUS, include_dashboard=False)
    figure = MEASURES.get(name, serving)()
    runtime.shutdown()
    print(figure)


if __name__ == "__main__":
    main()
