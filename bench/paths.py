"""Times the dull paths on two CPUs, each beside a tenth of itself and beside a plain baseline.

Ten times the work should take at most twelve times as long. Every result is checked.
"""

import argparse
import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import machine
import paths_files
import paths_grid
import paths_search
from installation import Installation
from programs import CPUS
from timings import COVEY, Timing, Timings

DRIVER = str(Path(__file__).resolve().with_name("paths_driver.py"))

# An address that is not a loopback one, in a network that is made for the purpose.
FAR_HOST = "10.0.0.1"
OWN_NETWORK = f'ip link set lo up; ip address add {FAR_HOST} dev lo; exec "$@"'

Measure = Callable[[Installation, float], Timings]

# By label and unit, by who was timed, and by share.
Table = dict[tuple[str, str], dict[str, dict[float, float]]]


def timings_in(output: str, by: str = COVEY) -> Timings:
    for line in output.splitlines():
        if line.startswith('["'):
            label, value = json.loads(line)
            yield Timing(label, value, by)


def python(name: str, installation: Installation, share: float, package: str = "covey") -> Timings:
    output = installation.run_program(sys.executable, DRIVER, package, name, str(share))
    return timings_in(output, package.title())


def cpp(installation: Installation, share: float) -> Timings:
    return timings_in(installation.run_program("bench_paths", str(share)))


def tls(installation: Installation, share: float) -> Timings:
    for by, host in (COVEY, FAR_HOST), ("plaintext", "127.0.0.1"):
        command = [f"HOST={host}", "unshare", "--net", "--map-root-user", "sh", "-ec", OWN_NETWORK]
        command += ["sh", sys.executable, DRIVER, "covey", "far_calls", str(share)]
        yield from timings_in(installation.run_program("/usr/bin/env", *command), by)


# Those that another package can run too, and their functions in paths_driver.py.
PROGRAMS = {
    "runtime": "runtime_paths",
    "working-dir": "working_dir",
    "large-trials": "large_trials",
}

MEASURES: dict[str, Measure] = {
    "grid": paths_grid.grid,
    "snapshot": paths_files.snapshot,
    "checkpoint": paths_files.checkpoint,
    "output": paths_files.output,
    "searchers": paths_search.searchers,
    "results": functools.partial(python, "results"),
    **{name: functools.partial(python, function) for name, function in PROGRAMS.items()},
    "cpp": cpp,
    "tls": tls,
}


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="covey-bench-", dir="/var/tmp") as scratch:
        yield Path(scratch)
        # A disk that trims takes a millisecond to delete a file, but can do many at once.
        line = "find . -type f -print0 | xargs -0 -r -n 200 -P 16 rm"
        subprocess.run(line, shell=True, cwd=scratch, check=False)


def print_rows(table: Table, shares: tuple[float, float]) -> None:
    def cells(values: dict[float, float], unit: str) -> list[str]:
        found = [values.get(share) for share in shares]
        return ["" if x is None else f"{x:,.{int(x < 10)}f} {unit}" for x in found]

    for (label, unit), columns in table.items():
        ours = columns.pop(COVEY)
        other = next(iter(columns), "")
        theirs = columns.get(other, {})
        growth = f"{ours[shares[1]] / ours[shares[0]]:.1f}"
        row = label, *cells(ours, unit), growth, other, *cells(theirs, unit)
        print("|", " | ".join(row), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", type=Path, required=True, help="the binary to measure")
    parser.add_argument("--share", type=float, default=1, help="of each size, such as 0.1")
    parser.add_argument("--beside", metavar="PACKAGE", help="such as ray, which runs the tenths")
    parser.add_argument("names", nargs="*", metavar="PATH", help="default: all")
    options = parser.parse_args()
    if not set(options.names) <= set(MEASURES):
        parser.error(f"the paths are {', '.join(MEASURES)}")
    if not 0.1 <= options.share <= 1:
        parser.error("--share must be from 0.1 to 1")

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CPUS])
    binary, shares = options.covey.resolve(), (options.share / 10, options.share)
    print(machine.describe_hardware(Path("/var/tmp")), end="\n\n")
    if options.share < 1:
        print(f"The whole is {options.share:g} of the size that a row names.", end="\n\n")
    print("| Path | A tenth | The whole | Growth | Beside | A tenth | The whole |")
    print("|---" * 7 + "|", flush=True)
    for name in options.names or MEASURES:
        runs = [(MEASURES[name], share) for share in shares]
        if options.beside and name in PROGRAMS:
            runs += [(functools.partial(python, PROGRAMS[name], package=options.beside), shares[0])]
        table: Table = defaultdict(lambda: defaultdict(dict))
        for measure, share in runs:
            with scratch_folder() as scratch:
                for label, value, by, unit in measure(Installation(binary, scratch), share):
                    table[label, unit][by][share] = value
        print_rows(table, shares)


if __name__ == "__main__":
    main()
