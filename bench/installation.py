"""Runs Covey apart from any cluster or results that the user has."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

DEADLINE_SECONDS = 60


def wait_for(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting for {what}")
        time.sleep(0.001)


class Installation:
    """A binary, with an empty working directory and a new COVEY_HOME, both below `folder`."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self._binary = binary
        self._head_log = folder / "head.log"
        self._cwd = folder / "project"
        self._cwd.mkdir()
        self._env = {key: text for key, text in os.environ.items() if not key.startswith("COVEY_")}
        self._env["COVEY_HOME"] = str(folder / "home")
        self._env["PYTHONPATH"] = str(binary.parent.parent / "python")

    def enter(self) -> None:
        """From now on, `covey.init` in this process finds this installation and no other."""
        os.environ.clear()
        os.environ.update(self._env, COVEY_BINARY=str(self._binary))

    def run(self, *args: str) -> str:
        """Returns the command's standard output."""
        return self.run_program(self._binary.name, *args)

    def run_program(self, program: str, *args: str) -> str:
        """The same for a program beside the binary, or one with an absolute path."""
        command = [str(self._binary.parent / program), *args]
        done = subprocess.run(command, cwd=self._cwd, env=self._env, capture_output=True, text=True)
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
        return done.stdout

    def total_cpus(self) -> float:
        return float(json.loads(self.run("resources", "--json"))["cluster"]["CPU"])

    @contextlib.contextmanager
    def cluster(self) -> Iterator[tuple[int, int]]:
        """A standing head on a free port, and one worker. Yields their pids."""
        with self._daemon(self._head_log, "head", "--listen", "127.0.0.1:0") as head:
            wait_for(lambda: "listens on" in self._head_log.read_text(), "the head to listen")
            with self._daemon(Path(os.devnull), "worker") as worker:
                wait_for(lambda: self.total_cpus() > 0, "the worker to join")
                yield head, worker

    @contextlib.contextmanager
    def _daemon(self, log: Path, *args: str) -> Iterator[int]:
        with (
            log.open("w") as errors,
            subprocess.Popen([self._binary, *args], env=self._env, stderr=errors) as daemon,
        ):
            try:
                yield daemon.pid
            finally:
                daemon.terminate()
