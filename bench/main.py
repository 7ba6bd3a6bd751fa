"""Measures what Covey itself costs, on two CPUs. Each figure is the median of several rounds."""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import machine
from figures import Figure, Samples, print_table
from installation import Installation
from programs import CPUS, PROGRAMS

IDLE_SECONDS = 10
STARTUPS_PER_ROUND = 5


def seconds_for(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def sweep(covey: Installation, trials: int) -> None:
    options = [f"--cpus={CPUS}", "--name=echo", f"--parameter=x=1..{trials}", "--maximize=y"]
    covey.run("run", *options, "--", "echo y={x}")


def xargs(trials: int) -> None:
    points = "".join(f"{x}\n" for x in range(1, trials + 1))
    command = ["xargs", f"-P{CPUS}", "-n1", "sh", "-c", "echo y=$0"]
    subprocess.run(command, input=points, text=True, stdout=subprocess.DEVNULL, check=True)


def check_all_was_kept(covey: Installation, trials: int) -> None:
    points = range(1, trials + 1)
    results = covey.trials("echo")
    if [(t["state"], t["metrics"]) for t in results] != [("succeeded", {"y": x}) for x in points]:
        raise SystemExit("a result is missing or wrong")
    if covey.run("logs", "echo").splitlines() != [f"[{x}] y={x}" for x in points]:
        raise SystemExit("a log is missing or wrong")


def throughput(covey: Installation, trials: int) -> Samples:
    """Whole commands, one after the other, so that both meet the machine in the same state."""
    theirs = trials / seconds_for(lambda: xargs(trials))
    ours = trials / seconds_for(lambda: sweep(covey, trials))
    check_all_was_kept(covey, trials)
    yield Figure(f"covey run, {trials:,} trials, all kept", "trials/s"), ours
    yield Figure(f"xargs -P{CPUS} -n1 sh -c, nothing kept", "trials/s"), theirs
    yield Figure("Covey's rate as a share of that", "%"), 100 * ours / theirs


def startup(covey: Installation) -> Samples:
    for _ in range(STARTUPS_PER_ROUND):
        yield Figure("covey run, one trial", "ms"), 1000 * seconds_for(lambda: sweep(covey, 1))


def idle(covey: Installation) -> Samples:
    with covey.cluster() as (head, worker):
        pids = machine.process_tree(head) + machine.process_tree(worker)
        before = machine.cpu_seconds(pids)
        time.sleep(IDLE_SECONDS)
        share = (machine.cpu_seconds(pids) - before) / IDLE_SECONDS
        label = "idle head, worker and launcher"
        yield Figure(f"{label}, PSS", "MB", 1), machine.memory_bytes(pids, "Pss") / 1e6
        yield Figure(f"{label}, RSS", "MB", 1), machine.memory_bytes(pids, "Rss") / 1e6
        yield Figure(f"{label}, CPU over {IDLE_SECONDS} s", "% of one", 1), 100 * share


def python(name: str, other: str | None, covey: Installation) -> Samples:
    """With `other`, the same program then runs on that package."""

    def measure(module: str) -> float:
        script = str(Path(__file__).resolve().with_name("program.py"))
        return float(covey.run_program(sys.executable, script, module, name).split()[-1])

    label, unit, decimals, _ = PROGRAMS[name]
    ours = measure("covey")
    yield Figure(label, unit, decimals), ours
    if other:
        theirs = measure(other)
        yield Figure(f"{label}: {other}", unit, decimals), theirs
        gain = theirs / ours if unit in ("ms", "MB") else ours / theirs
        yield Figure(f"{label}: better by", "times", 1), gain


def cpp(covey: Installation) -> Samples:
    for line in covey.run_program("bench_calls").splitlines():
        label, figure, _ = line.rsplit(maxsplit=2)
        yield Figure(f"from C++, {label}", "a second"), float(figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", type=Path, required=True, help="the binary to measure")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--trials", type=int, default=5000, help="for throughput")
    parser.add_argument("--beside", metavar="PACKAGE", help="such as ray, for the Python ones")
    parser.add_argument("names", nargs="*", metavar="BENCHMARK", help="default: all")
    options = parser.parse_args()
    benchmarks: dict[str, Callable[[Installation], Samples]] = {
        "throughput": lambda covey: throughput(covey, options.trials),
        "startup": startup,
        "idle": idle,
        "cpp": cpp,
        **{name: functools.partial(python, name, options.beside) for name in PROGRAMS},
    }
    if not set(options.names) <= set(benchmarks):
        parser.error(f"the benchmarks are {', '.join(benchmarks)}")
    if min(options.rounds, options.trials) < 1:
        parser.error("--rounds and --trials must be at least 1")

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CPUS])
    binary = options.covey.resolve()
    samples: dict[Figure, list[float]] = defaultdict(list)
    # /tmp may be in memory, which would flatter a program that keeps its results.
    with tempfile.TemporaryDirectory(prefix="covey-bench-", dir="/var/tmp") as scratch:
        for number in range(1, options.rounds + 1):
            print(f"round {number} of {options.rounds}", file=sys.stderr)
            for name in options.names or benchmarks:
                covey = Installation(binary, Path(tempfile.mkdtemp(dir=scratch)))
                for figure, value in benchmarks[name](covey):
                    samples[figure].append(value)
        print(machine.describe_hardware(Path(scratch)))
    print_table(samples)


if __name__ == "__main__":
    main()
