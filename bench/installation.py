"""Runs Covey apart from any cluster or results that the user has."""

import contextlib
import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import machine

DEADLINE_SECONDS = 60

T = TypeVar("T")
Process = subprocess.Popen[bytes]


def wait_for(
    condition: Callable[[], T | None],
    what: str,
    pause: float = 0.001,
    patience: float = DEADLINE_SECONDS,
) -> T:
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting for {what}")
        time.sleep(pause)
    return value


def expect(found: object, right: object, what: str) -> None:
    if found != right:
        raise SystemExit(f"{what}: got {found!r:.1000}, and not {right!r:.1000}")


def end(daemon: Process) -> None:
    """Kills it, and waits until its launcher has ended its work and cleared its folder."""
    launchers = machine.children(daemon.pid) if daemon.poll() is None else []
    daemon.kill()
    daemon.wait()
    wait_for(lambda: not any(map(machine.is_running, launchers)), "a launcher to end")


class Installation:
    """A binary, with an empty working directory and a new COVEY_HOME, both below `folder`."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary = binary
        self.folder = folder
        self.home = folder / "home"
        self.project = folder / "project"
        self.project.mkdir()
        self._env = {key: text for key, text in os.environ.items() if not key.startswith("COVEY_")}
        self._env["COVEY_HOME"] = str(self.home)
        self._env["COVEY_BINARY"] = str(binary)
        self._env["PYTHONPATH"] = str(binary.parent.parent / "python")

    def enter(self) -> None:
        """From now on, `covey.init` in this process finds this installation and no other."""
        os.environ.clear()
        os.environ.update(self._env)

    def run(self, *args: str) -> str:
        """Returns the command's standard output."""
        return self.run_program(self.binary.name, *args)

    def run_program(self, program: str, *args: str) -> str:
        """The same for a program beside the binary, or one with an absolute path."""
        command = [str(self.binary.parent / program), *args]
        done = subprocess.run(
            command, cwd=self.project, env=self._env, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
        return done.stdout

    def start(self, log: Path, *command: str, env: Mapping[str, str] | None = None) -> Process:
        """Starts a program that prints to `log`, and is killed if the calling thread ends."""
        variables = {**self._env, **(env or {})}
        # That is for the program, and not for setpriv.
        preload = f"LD_PRELOAD={variables.pop('LD_PRELOAD', '')}"
        with log.open("w") as output:
            return subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", "env", preload, *command],
                cwd=self.project,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def trials(self, experiment: str) -> list[dict[str, Any]]:
        return list(json.loads(self.run("results", experiment, "--format=json"))["trials"])

    @contextlib.contextmanager
    def standing(
        self, env: Mapping[str, str] | None = None, host: str = "127.0.0.1"
    ) -> Iterator["Standing"]:
        """A standing head on a free port, with no worker yet. All its daemons get `env`."""
        cluster = Standing(self, env or {}, host)
        try:
            yield cluster
        finally:
            for daemon in (*cluster.workers.values(), cluster.head):
                end(daemon)

    @contextlib.contextmanager
    def cluster(self) -> Iterator[tuple[int, int]]:
        """A standing head and one worker. Yields their pids."""
        with self.standing() as cluster:
            yield cluster.head.pid, cluster.add("only").pid


class Standing:
    """Daemons on this machine. Each worker is known by a place, of which it offers 100."""

    def __init__(self, installation: Installation, env: Mapping[str, str], host: str) -> None:
        self.installation = installation
        self._env = env
        self.workers: dict[str, Process] = {}
        self.address = f"{host}:0"
        self.start_head()

    def start_head(self) -> None:
        """A later head has the address and the state of the first."""
        self.head, said = self._start(
            "head", r"listens on (\S+) ", "head", "--listen", self.address
        )
        self.address = said[1]

    def add(self, place: str, *options: str, is_remote: bool = False) -> Process:
        """Starts a worker, and waits until it has joined. No driver finds one that `is_remote`."""
        options += ("--head", self.address, f"--resource={place}=100")
        options += ("--work-dir", str(self.work_folder(place)))
        env = self.remote_host(place) if is_remote else {}
        self.workers[place], _ = self._start(place, "joined as", "worker", *options, **env)
        return self.workers[place]

    def work_folder(self, place: str) -> Path:
        return self.installation.folder / place / "work"

    def remote_host(self, place: str) -> dict[str, str]:
        """The variables of a program that joins as if from a host of its own."""
        return {
            "COVEY_HOME": str(self.work_folder(place).parent),
            "COVEY_ADDRESS": self.address,
            "COVEY_TOKEN": self.token,
        }

    @property
    def token(self) -> str:
        return (self.installation.home / "token").read_text().strip()

    def _start(self, name: str, says: str, *args: str, **env: str) -> tuple[Process, re.Match[str]]:
        log = self.installation.folder / f"{name}.log"
        binary = str(self.installation.binary)
        daemon = self.installation.start(log, binary, *args, env={**self._env, **env})

        def has_started() -> re.Match[str] | None:
            if daemon.poll() is not None:
                raise SystemExit(f"covey {args[0]} has ended:\n{log.read_text()}")
            return re.search(says, log.read_text())

        return daemon, wait_for(has_started, f"covey {args[0]} to start")
