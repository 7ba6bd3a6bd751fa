"""Real daemons for a test to kill, and drivers other than the test itself."""

import sys
from pathlib import Path

import covey
from harness import NEVER, PACKAGE, ROOT
from processes import wait_for

IMPORT_PATH = f"{PACKAGE}:{Path(__file__).parent}:{ROOT / 'tests/e2e'}"


def start_python(sandbox, *args, env=None):
    """Its program can import covey and helpers."""
    return sandbox.spawn(sys.executable, *args, env={"PYTHONPATH": IMPORT_PATH} | (env or {}))


def start_driver(sandbox, source, *args, name="main.py", env=None):
    sandbox.write(name, source)
    return start_python(sandbox, name, *args, env=env)


def run_driver(sandbox, source, *args, status=0, **options):
    return start_driver(sandbox, source, *args, **options).wait(status)


class Standing:
    """A head, and workers that a test knows by the names of places."""

    def __init__(self, sandbox, node_timeout=NEVER):
        self.sandbox = sandbox
        self._options = ("--node-timeout", node_timeout)
        self.head = sandbox.head(*self._options)
        self.workers = {}

    def add(self, place, *args, cpus=2):
        """Starts a worker that offers plenty of the resource `place`, and returns its node's id."""
        worker = self.sandbox.worker("--resource", f"{place}=100", *args, cpus=cpus)
        self.workers[place] = worker
        [node] = [node for node in self.sandbox.status()["nodes"] if node["pid"] == worker.pid]
        return node["id"]

    def lose(self, place):
        self.workers.pop(place).kill()
        wait_for(lambda: place not in covey.cluster_resources(), f"{place} to be lost")

    def start_head_again(self):
        self.head = self.sandbox.head(*self._options, listen=self.sandbox.address)

    def restart_head(self):
        self.head.kill()
        self.start_head_again()
