"""What the Python benchmarks of program.py measure, and how they time a rate."""

import time
from collections.abc import Callable
from typing import NamedTuple

CPUS = 2
SECONDS = 1.5


def rate(step: Callable[[], object], right: object, units: float = 1) -> float:
    """Units a second. The first step is not timed, and every step's result is checked."""

    def checked() -> None:
        if step() != right:
            raise SystemExit("a result is wrong")

    checked()
    steps, start = 0, time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        checked()
        steps += 1
    return steps * units / (time.perf_counter() - start)


class Program(NamedTuple):
    label: str
    unit: str = "a second"
    decimals: int = 0
    on_two_nodes: bool = False


PROGRAMS = {
    "start": Program("from import to a first result", "ms"),
    "memory": Program("idle after one task, PSS", "MB"),
    "task": Program("tasks, one by one"),
    "tasks": Program("tasks, batched"),
    "chain": Program("tasks, each on the last one's result"),
    "nested": Program("tasks that wait for tasks"),
    "stream": Program("items of a generator"),
    "call": Program("actor calls, one by one"),
    "calls": Program("actor calls, batched"),
    "async-calls": Program("calls to an async actor, batched"),
    "actors": Program("actors started, called and killed", decimals=1),
    "reclaim": Program("a killed parent's CPUs are free", "ms", 1),
    "objects": Program("small objects put and got"),
    "arrays": Program("arrays put, and read by a task", "GB/s", 1),
    "far-call": Program("calls to another node, one by one", on_two_nodes=True),
    "far-calls": Program("calls to another node, batched", on_two_nodes=True),
    "far-arrays": Program("arrays read on another node", "GB/s", 1, on_two_nodes=True),
    "trials": Program("trials, each in a new process", decimals=1),
    "reused-trials": Program("trials in reused processes"),
    "reports": Program("reports"),
    "watched-reports": Program("reports that a callback sees"),
    "checkpoints": Program("reports with a 1 MB checkpoint"),
    "halving": Program("trials under ASHA, in reused processes", decimals=1),
    "svm-sweep": Program("a sweep of 20 support vector machines", "ms"),
    "deploy": Program("a first serve.run, until its first answer", "ms"),
    "handle-call": Program("calls through a handle, one by one"),
    "handle-calls": Program("calls through a handle, batched"),
    "composed-call": Program("calls through two deployments, one by one"),
    "http": Program("HTTP requests"),
    "http-fastapi": Program("HTTP requests through FastAPI"),
    "http-large": Program("HTTP requests with a 1 MB body"),
    "http-stream": Program("parts of a streamed HTTP response"),
}
