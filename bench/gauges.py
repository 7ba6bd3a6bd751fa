"""What the soak measures of processes and folders, and how much each measure may grow."""

import contextlib
import os
import sqlite3
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import machine

KB, MB = 1000, 1_000_000

HEAP_METER_TAG = b"live heap bytes\0"

# A worker keeps an unused snapshot or template for a minute, so younger files come and go.
OLD_SECONDS = 75


class Gauge(NamedTuple):
    name: str
    # From the early window to the late one, whatever the length of the run.
    most_growth: int
    is_in_bytes: bool = False


# Only this is exact enough to show a small leak.
HEAP = Gauge("heap in small blocks", 300 * KB, True)
# Tables, and buffers that follow the traffic.
LARGE_BLOCKS = Gauge("heap in large blocks", 1500 * KB, True)
# It also has what the allocator holds back.
MEMORY = Gauge("resident memory", 12 * MB, True)
# A template has one thread, and nothing that it keeps between forks.
TEMPLATE_MEMORY = Gauge("resident memory", 100 * KB, True)
DESCRIPTORS = Gauge("descriptors", 4)
# Pools start threads as they need them, and keep some stacks of fibers.
THREADS = Gauge("threads", 8)
MAPPINGS = Gauge("mappings", 50)
PROCESSES = Gauge("processes", 3)
SHARED_MEMORY = Gauge("shared memory", 2 * MB, True)
DISK = Gauge("disk", 2 * MB, True)
# Working directories are reused, so there are as many old ones as ever ran at once.
OLD_FILES = Gauge(f"files older than {OLD_SECONDS} s", 15)
ROWS = Gauge("rows in head.db", 8)

Readings = Iterator[tuple[Gauge, int]]


def preload(meter: Path) -> dict[str, str]:
    """The variables with which a daemon has a heap meter."""
    return {"LD_PRELOAD": f"{meter} libstdc++.so.6 libc.so.6"}


def read_heap(pid: int, meter: Path) -> tuple[int, ...]:
    """The bytes in use, in small blocks and in large ones."""
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if line.endswith(meter.name) and " rw-p " in line:
                start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
                data = os.pread(memory.fileno(), end - start, start)
                if after := data.partition(HEAP_METER_TAG)[2]:
                    return struct.unpack_from("qq", after)
    raise SystemExit(f"process {pid} has not loaded {meter}")


def read_process(pid: int, memory: Gauge) -> Readings:
    folder = Path(f"/proc/{pid}")
    yield memory, machine.read_size(folder / "smaps_rollup", "Anonymous")
    yield DESCRIPTORS, len(list((folder / "fd").iterdir()))
    yield THREADS, int(machine.read_field(folder / "status", "Threads"))
    yield MAPPINGS, len((folder / "maps").read_text().splitlines())


def read_daemon(pid: int, meter: Path) -> Readings:
    yield from zip((HEAP, LARGE_BLOCKS), read_heap(pid, meter), strict=True)
    yield from read_process(pid, MEMORY)


def read_worker(pid: int) -> Readings:
    """What is below it, and the pages of the store and of each process's outbox."""
    yield PROCESSES, len(machine.process_tree(pid))
    blocks = {}
    for link in (*Path(f"/proc/{pid}/fd").iterdir(), *Path(f"/proc/{pid}/map_files").iterdir()):
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if str(link.readlink()).startswith("/memfd:"):
                status = link.stat()
                blocks[status.st_ino] = status.st_blocks
    yield SHARED_MEMORY, 512 * sum(blocks.values())


def read_folder(folder: Path) -> Readings:
    found = []
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            with contextlib.suppress(FileNotFoundError):
                found.append(Path(parent, name).lstat())
    yield DISK, sum(512 * status.st_blocks for status in found)
    yield OLD_FILES, sum(status.st_ctime < time.time() - OLD_SECONDS for status in found)


def read_database(path: Path) -> Readings:
    with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        counts = [database.execute(f"SELECT count(*) FROM {name}").fetchone() for (name,) in tables]
    yield ROWS, sum(count for (count,) in counts)


class Verdict(NamedTuple):
    early: int
    late: int
    is_flat: bool


def judge(gauge: Gauge, early: list[int], late: list[int]) -> Verdict:
    # Buffers only ever add to a size, so a leak is what raises its floor. A count also dips, when a
    # slow round lets idle templates end.
    floors = min(early), min(late)
    before, after = floors if gauge.is_in_bytes else (median_low(early), median_low(late))
    return Verdict(before, after, after - before <= gauge.most_growth)
