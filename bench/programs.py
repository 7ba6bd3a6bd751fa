"""What the Python benchmarks of program.py measure."""

from typing import NamedTuple

CPUS = 2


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
}
