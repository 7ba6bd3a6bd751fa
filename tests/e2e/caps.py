"""Caps on memory and CPU time, so that a refusal which comes only after much work fails a test."""

import re
import resource
from pathlib import Path

from harness import SANITIZED

MIB = 1 << 20
CPU_SECONDS = 100 if SANITIZED else 10


def capped(memory=256 * MIB):
    """What to put before a command. A sanitizer's own memory would be past any cap."""
    return ["prlimit", f"--cpu={CPU_SECONDS}", *([] if SANITIZED else [f"--data={memory}"])]


def cap(daemon, descriptors=None):
    """A daemon reserves memory that it never touches, so `assert_stayed_within` checks that."""
    resource.prlimit(daemon.pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    if descriptors:
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (descriptors, descriptors))
    return daemon


def assert_stayed_within(daemon, memory=128 * MIB):
    """It lives, and has never had more resident."""
    assert daemon.running
    peak_kib = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[1]
    assert SANITIZED or int(peak_kib) * 1024 <= memory
