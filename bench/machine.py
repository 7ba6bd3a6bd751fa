"""What Linux says of this machine and its processes."""

import contextlib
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


def read_stat(pid: int) -> list[str]:
    """The fields from its state on, or none if it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return []


def is_running(pid: int) -> bool:
    return read_stat(pid)[:1] not in ([], ["Z"])


def children(pid: int) -> list[int]:
    found: list[int] = []
    # The process, or one of its threads, may end meanwhile.
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                found += map(int, (thread / "children").read_text().split())
    return found


def process_tree(pid: int) -> list[int]:
    """The process and all below it."""
    return [pid, *(below for child in children(pid) for below in process_tree(child))]


def memory_bytes(pids: list[int], kind: str) -> int:
    """The sum of "Pss", which counts a shared page once, or "Rss", which counts it for each."""
    return sum(read_size(Path(f"/proc/{pid}/smaps_rollup"), kind) for pid in pids)


def resident_bytes(pid: int) -> int:
    """Quick enough to sample. 0 if it is gone."""
    return sum(map(int, read_stat(pid)[21:22])) * os.sysconf("SC_PAGE_SIZE")


def peak_memory_bytes(pid: int) -> int:
    """The most that it has had resident."""
    return read_size(Path(f"/proc/{pid}/status"), "VmHWM")


def cpu_seconds(pids: list[int]) -> float:
    """With that of the children that they have waited for."""
    # utime, stime, cutime and cstime
    ticks = sum(int(field) for pid in pids for field in read_stat(pid)[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")
