"""A sandbox in which a test uses Covey as a person would."""

import fcntl
import json
import os
import re
import textwrap
from pathlib import Path
from typing import NamedTuple

from processes import Process, descendants, wait_for

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("COVEY_BINARY", ROOT / "build/bin/covey")).resolve()
PRESET = BINARY.parents[1].name
SANITIZED = PRESET in ("asan", "tsan")
# The folder from which the Python package is imported.
PACKAGE = ROOT / "build/python"

# Pieces of a trial's shell line. START adds an entry to `Sandbox.starts`, and GATE blocks until
# `Sandbox.open_gate`. The gate is a lock that the test holds, so a waiting trial uses no CPU.
START = 'echo $COVEY_TRIAL $$ >> "$SHARED/starts"'
GATE = 'flock --shared "$SHARED/gate" true'

# Longer than any deadline, for a limit that must play no part in a test.
NEVER = "1h"


def sanitizer_options():
    return {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}


class Start(NamedTuple):
    trial: int
    pid: int


class Sandbox:
    """A folder to work in and a COVEY_HOME, both empty, with no GPUs and a closed gate."""

    def __init__(self, base):
        self.folder = base / "project"
        self.home = base / "home"
        # Trials find this as $SHARED.
        self.shared = base / "shared"
        self.processes = []
        # Of the latest head.
        self.address = None
        self._output = base / "output"
        programs = base / "bin"
        for folder in (self.folder, self.shared, self._output, programs):
            folder.mkdir()
        (programs / "covey").symlink_to(BINARY)
        self._env = {
            **sanitizer_options(),
            "PATH": f"{programs}:{os.environ['PATH']}",
            "HOME": base,
            "COVEY_HOME": self.home,
            "COVEY_BINARY": BINARY,
            "CUDA_VISIBLE_DEVICES": "",
            "SHARED": self.shared,
        }
        (self.shared / "starts").touch()
        self._gate = (self.shared / "gate").open("w")
        fcntl.flock(self._gate, fcntl.LOCK_EX)

    def close(self):
        """Kills what the test left running. Covey must take all that it started with it."""
        with self._gate:
            for process in self.processes:
                process.kill()
            wait_for(lambda: not descendants(), "the last process to go")
        assert [process.args for process in self.processes if process.crashed] == []

    # Files.

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def sweep(self, command, *, name="sweep", points=None, count=1, **keys):
        """Writes an experiment file. Unless told otherwise, x runs from 1 to `count`."""
        grid = {"x": {"min": 1, "max": count, "step": 1}}
        space = {"points": points} if points else {"parameters": grid}
        return self.write(f"{name}.yaml", json.dumps({"command": command, **space, **keys}))

    # Commands.

    def export(self, **variables):
        """Adds to the environment of all that it starts from now on."""
        self._env = self._env | variables

    def spawn(self, *args, env=None, terminal=None):
        """Starts any program. `env` adds to its environment."""
        stem = self._output / str(len(self.processes))
        env = self._env | (env or {})
        self.processes.append(Process(args, cwd=self.folder, env=env, stem=stem, terminal=terminal))
        return self.processes[-1]

    def start(self, *args, **options):
        return self.spawn("covey", *args, **options)

    def run(self, *args, status=0, **options):
        return self.start(*args, **options).wait(status)

    def run_resume_hint(self, process):
        """Pastes into a shell the command that `process` printed for resuming."""
        return self.spawn("sh", "-c", re.search("resume it with: (.*)", process.err)[1]).wait()

    def results(self, name="sweep"):
        return json.loads(self.run("results", name, "--format", "json").out)

    def trials(self, field, name="sweep"):
        """One field of every trial, by id."""
        return [trial[field] for trial in self.results(name)["trials"]]

    def log(self, trial=1, name="sweep"):
        return self.run("logs", name, trial).out

    def resources(self):
        return json.loads(self.run("resources", "--json").out)

    def status(self):
        return json.loads(self.run("status", "--json").out)

    # Daemons.

    def head(self, *args, listen="127.0.0.1:0", **options):
        head = self.start("head", "--listen", listen, *args, **options)
        self.address = head.wait_to_say(r"listens on (\S+) ")[1]
        return head

    def worker(self, *args, cpus=1, head=None, **options):
        """Starts a worker, and waits until it has joined."""
        args = ("--head", head or self.address, "--cpus", cpus, *args)
        worker = self.start("worker", *args, **options)
        worker.wait_to_say("joined as")
        return worker

    @property
    def token(self):
        return (self.home / "token").read_text().strip()

    # Trials.

    def open_gate(self):
        fcntl.flock(self._gate, fcntl.LOCK_UN)

    def starts(self):
        lines = (self.shared / "starts").read_text().splitlines()
        return [Start(*map(int, line.split())) for line in lines]

    def started_trials(self):
        """The id of each trial, as often as it has started, in ascending order."""
        return sorted(start.trial for start in self.starts())

    def wait_for_starts(self, count):
        wait_for(lambda: len(self.starts()) >= count, f"{count} trials to start")
        return self.starts()

    def assert_each_point_has_one_result(self, count, name="sweep"):
        """For a sweep that prints y={x}."""
        results = self.results(name)
        assert results["state"] == "succeeded"
        assert [(t["state"], t["parameters"], t["metrics"]) for t in results["trials"]] == [
            ("succeeded", {"x": x}, {"y": x}) for x in range(1, count + 1)
        ]

    def assert_all_is_free(self, cpus):
        resources = self.resources()
        assert resources["available"] == resources["cluster"]
        assert resources["cluster"]["CPU"] == cpus
