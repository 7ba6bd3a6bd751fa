"""What Linux says of this machine and its processes."""

import os
import platform
from pathlib import Path


def read_field(path: Path, name: str) -> str:
    """The value on the first line of the form "NAME: value", or "" if there is none."""
    for line in path.read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return ""


def read_size(path: Path, name: str) -> int:
    """In bytes, a field that the kernel gives in KiB."""
    return int(read_field(path, name).split()[0]) * 1024


def describe_hardware(folder: Path) -> str:
    model = read_field(Path("/proc/cpuinfo"), "model name") or platform.machine()
    memory = read_size(Path("/proc/meminfo"), "MemTotal") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} CPUs of {model}, {memory:.0f} GiB, "
        f"Linux {platform.release()}, {file_system(folder)}"
    )


def file_system(folder: Path) -> str:
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    kinds = {Path(point): kind for _, point, kind, *_ in mounts}
    return next(kinds[path] for path in (folder, *folder.parents) if path in kinds)


def process_tree(pid: int) -> list[int]:
    """The process and all below it."""
    tree = [pid]
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            tree += process_tree(int(child))
    return tree


def memory_bytes(pids: list[int], kind: str) -> int:
    """The sum of "Pss", which counts a shared page once, or "Rss", which counts it for each."""
    return sum(read_size(Path(f"/proc/{pid}/smaps_rollup"), kind) for pid in pids)


def cpu_seconds(pids: list[int]) -> float:
    ticks = 0
    for pid in pids:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        ticks += int(fields[11]) + int(fields[12])  # utime and stime
    return ticks / os.sysconf("SC_CLK_TCK")
