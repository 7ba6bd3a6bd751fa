"""Starts, watches and ends the processes of a test."""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import time
from collections import defaultdict
from pathlib import Path

# Only a test that fails waits this long.
DEADLINE_SECONDS = 60


def wait_for(condition, what):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def adopt_orphans():
    """From now on, whatever a test starts stays below this process, even as a daemon."""
    set_child_subreaper = 36
    assert ctypes.CDLL(None).prctl(set_child_subreaper, ctypes.c_ulong(1)) == 0


def descendants():
    """The pids of the live processes below this one."""
    children = defaultdict(list)
    zombies = set()
    for pid in (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()):
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            state, parent, threads = fields[0], fields[1], fields[17]
            children[int(parent)].append(pid)
            # The state is that of the first thread, and the last one closes the files.
            if state == b"Z" and int(threads) <= 1:
                zombies.add(pid)
    below = list(children[os.getpid()])
    for pid in below:
        below.extend(children[pid])
    return set(below) - zombies


def kill_descendants():
    while pids := descendants():
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


class Process:
    """A program in a session of its own, which dies if the tests do. Its output goes to files."""

    def __init__(self, args, *, cwd, env, stem, terminal=None):
        """With the descriptor of a `terminal`, that is its standard input and error instead."""
        self.args = [str(arg) for arg in args]
        self._out = stem.with_suffix(".out")
        self._err = stem.with_suffix(".err")
        session = ["setsid", "--ctty"] if terminal else ["setsid"]
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self._popen = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *session, *self.args],
                cwd=cwd,
                env=env,
                stdin=terminal or subprocess.DEVNULL,
                stdout=out,
                stderr=terminal or err,
            )
        self.pid = self._popen.pid

    @property
    def out(self):
        return self._out.read_bytes().decode(errors="surrogateescape")

    @property
    def err(self):
        return self._err.read_bytes().decode(errors="backslashreplace")

    @property
    def running(self):
        return self._popen.poll() is None

    @property
    def crashed(self):
        """Whether a signal that no test sends ended it, or a sanitizer spoke up."""
        fatal = {-signal.SIGABRT, -signal.SIGBUS, -signal.SIGILL, -signal.SIGSEGV}
        return self._popen.poll() in fatal or bool(re.search("Sanitizer|runtime error", self.err))

    def wait(self, status=0):
        """Waits for its end, and checks its exit status."""
        ended_with = self._popen.wait(DEADLINE_SECONDS)
        assert ended_with == status, f"{self.args}:\n{self.err}"
        return self

    def wait_to_say(self, pattern):
        """Waits for a match of `pattern` on its standard error, and returns the match."""
        wait_for(lambda: not self.running or re.search(pattern, self.err), repr(pattern))
        match = re.search(pattern, self.err)
        assert match, f"{self.args} ended without saying {pattern!r}:\n{self.err}"
        return match

    def send(self, number):
        self._popen.send_signal(number)

    def ctrl_c(self):
        """As a terminal does it: to the whole process group."""
        os.killpg(self.pid, signal.SIGINT)

    def kill(self):
        self._popen.kill()
        self._popen.wait()
