"""A cluster with work of every kind under way, for bench/failures.py to strike."""

import asyncio
import contextlib
import json
import os
import threading
import time
import urllib.error
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import covey
from covey import serve
from deployments import fetch
from installation import Installation, Standing, expect, wait_for

KINDS = ("trial", "task", "actor", "replica")

# Longer than any scene. Work ends with its worker.
WORK_SECONDS = 300
CLIENTS = 4
HANDLER_SECONDS = 0.02

# Two workers offer `work`. The victim has room for one of the two replicas.
WORK = {"num_cpus": 0, "resources": {"work": 1}}
REPLICA = {"num_cpus": 0, "resources": {"replica": 1}}
VICTIM = ("--cpus=2", "--resource=work=100", "--resource=replica=1")
SPARE = ("--cpus=2", "--resource=work=100", "--resource=replica=2")

remote: Any = covey.remote


class Start(NamedTuple):
    moment: float
    pid: int


class Request(NamedTuple):
    seconds: float
    has_failed: bool


class Scene:
    """This process is a driver on the worker "front", which takes HTTP and runs nothing."""

    def __init__(self, cluster: Standing) -> None:
        self.cluster = cluster
        self.installation = cluster.installation
        self._starts = self.installation.folder / "starts"
        self._starts.touch()
        starts = str(self._starts)

        def mark(kind: str) -> None:
            with open(starts, "a") as file:  # noqa: PTH123
                file.write(f"{kind} {time.time()} {os.getpid()}\n")

        # It travels by value and imports nothing, which would add to the time of each start.
        self.mark = mark

    def add_victim(self, *options: str) -> None:
        self.victim = self.cluster.add("victim", *VICTIM, *options, is_remote=True)

    def add_spare(self) -> None:
        self.cluster.add("spare", *SPARE, is_remote=True)

    def starts(self, kind: str) -> list[Start]:
        lines = [line.split() for line in self._starts.read_text().split("\n")[:-1]]
        return [Start(float(moment), int(pid)) for each, moment, pid in lines if each == kind]

    def wait_for_start(self, kind: str, index: int = 0) -> Start:
        return wait_for(lambda: self.starts(kind)[index:], f"a {kind} to start", 0.01)[0]

    def shell_mark(self, kind: str) -> str:
        return f"echo {kind} $(date +%s.%N) $$ >> {self._starts}"

    def submit(self, name: str, command: str, **keys: object) -> None:
        """Starts an experiment of one trial, unless `keys` say otherwise."""
        experiment = {"command": command, "points": [{"x": 1}], "resources": {"work": 1}} | keys
        file = self.installation.folder / name / f"{name}.yaml"
        file.parent.mkdir()
        file.write_text(json.dumps(experiment))
        self.installation.run("run", "--detach", str(file))

    def start_work(self) -> None:
        """One of each of KINDS on the victim, all free to run again, and a replica elsewhere."""
        mark, work_seconds, handler_seconds = self.mark, WORK_SECONDS, HANDLER_SECONDS

        def task() -> None:
            mark("task")
            time.sleep(work_seconds)

        class Actor:
            def __init__(self) -> None:
                mark("actor")

            def work(self) -> None:
                mark("call")
                time.sleep(work_seconds)

        class Replica:
            def __init__(self) -> None:
                mark("replica")

            async def __call__(self, request: object) -> str:
                await asyncio.sleep(handler_seconds)
                return "ok"

        self.add_victim()
        self.submit("work", f"{self.shell_mark('trial')}; exec sleep {WORK_SECONDS}", retries=1)
        self._task = remote(task).options(**WORK).remote()
        self.actor = remote(Actor).options(max_restarts=1, **WORK).remote()
        serve.start(http_options={"port": 0})
        deployment = serve.deployment(ray_actor_options=REPLICA)(Replica)
        serve.run(deployment.bind())
        for kind in KINDS:
            self.wait_for_start(kind)
        self.add_spare()
        serve.run(deployment.options(num_replicas=2).bind())
        self._first_starts = {kind: len(self.starts(kind)) for kind in KINDS}

    def wait_for_restart(self, kind: str) -> Start:
        return self.wait_for_start(kind, self._first_starts[kind])

    def count_restarts(self) -> int:
        return sum(len(self.starts(kind)) - first for kind, first in self._first_starts.items())

    @contextlib.contextmanager
    def requests(self) -> Iterator[list[Request]]:
        """Clients send requests to the front, each one after the other, until the block ends."""
        [address] = [each.address for each in serve.status().listeners if each.node == "n1"]
        requests: list[Request] = []
        finished = threading.Event()

        def ask() -> None:
            while not finished.is_set():
                began, has_failed = time.time(), False
                try:
                    expect(fetch(f"http://{address}/"), b"ok", "an answer")
                except urllib.error.URLError:
                    has_failed = True
                requests.append(Request(time.time() - began, has_failed))

        with ThreadPoolExecutor(CLIENTS) as threads:
            clients = [threads.submit(ask) for _ in range(CLIENTS)]
            try:
                wait_for(lambda: len(requests) > 10 * CLIENTS, "the first answers", 0.01)
                requests.clear()
                yield requests
            finally:
                finished.set()
            for client in clients:
                client.result()


@contextlib.contextmanager
def staged(binary: Path, folder: Path) -> Iterator[Scene]:
    installation = Installation(binary, folder)
    with installation.standing() as cluster:
        cluster.add("front", "--cpus=1")
        installation.enter()
        with covey.init(address="auto", log_to_driver=False):
            yield Scene(cluster)
