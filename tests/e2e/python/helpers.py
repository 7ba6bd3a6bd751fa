"""What tests, their tasks and their scripts share. Tasks import this, so it stays light."""

import asyncio
import fcntl
import gc
import os
import signal
import time
from pathlib import Path

import covey
from covey.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from processes import descendants, wait_for

MIB = 1 << 20
STORE = "object_store_memory"

# The amounts are only declared: the tests need no GPU, and no more than one core.
SHARED_CLUSTER = {"num_cpus": 4, "num_gpus": 2, "resources": {"licence": 1}, STORE: 256 * MIB}


def add_line(path, line):
    """Returns its number, from 1, which no other line gets, however many are added at once."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(line, file=file, flush=True)
        return len(path.read_text().splitlines())


class Gate:
    """Holds back any process on this host until a test opens it, and notes who has come."""

    def __init__(self, stem):
        self.stem = stem
        self._open = Path(f"{stem}.open")
        self._arrivals = Path(f"{stem}.arrivals")
        self._arrivals.touch()

    def arrive(self):
        """Returns how many have come, with this one."""
        return add_line(self._arrivals, os.getpid())

    def wait(self):
        self.arrive()
        while not self._open.exists():
            time.sleep(0.005)

    async def wait_async(self):
        self.arrive()
        while not self._open.exists():
            await asyncio.sleep(0.005)

    def open(self):
        self._open.touch()

    def arrivals(self):
        """Their pids, in order."""
        return [int(line) for line in self._arrivals.read_text().splitlines()]

    def wait_for_arrivals(self, count):
        wait_for(lambda: len(self.arrivals()) >= count, f"{count} to come to the gate")
        return self.arrivals()


class Refusal(Exception):
    """A user's own exception, whose constructor does not take its `args`."""

    def __init__(self, code, *, reason):
        super().__init__(f"refused with {code}: {reason}")
        self.code = code


@covey.remote
def echo(value):
    return value


@covey.remote
def after(gate, value=None):
    gate.wait()
    return value


@covey.remote
def run(function, *args):
    return function(*args)


@covey.remote
class Counter:
    def __init__(self, start=0):
        self.count = start

    def add(self, amount=1):
        self.count += amount
        return self.count

    def run(self, function, *args):
        return function(*args)

    def keep(self, anything):
        self.kept = anything

    def give(self):
        return self.kept


def in_task(function, *args, **options):
    return covey.get(run.options(**options).remote(function, *args))


def in_actor(actor, function, *args):
    return covey.get(actor.run.remote(function, *args))


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def write_garbage_to_the_session(garbage):
    """For a process whose only socket is the one to its worker."""
    for entry in list(Path("/proc/self/fd").iterdir()):
        if entry.is_socket():
            os.write(int(entry.name), garbage)


def node_id():
    return covey.get_runtime_context().get_node_id()


def at(place):
    """Options for work on the node that offers the resource `place`: see Standing.add."""
    return {"resources": {place: 1}}


def preferably_on(node):
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=True)}


def available(name="CPU"):
    return covey.available_resources().get(name, 0)


def stored_bytes():
    return covey.cluster_resources()[STORE] - available(STORE)


def wait_until_gone(*pids):
    wait_for(lambda: descendants().isdisjoint(pids), f"the processes {pids} to end")


def wait_until_all_is_free(but=None):
    """Available equals total, which includes an empty object store."""

    def taken():
        free, total = covey.available_resources(), covey.cluster_resources()
        return {name: total[name] - free.get(name, 0) for name in total if name != but}

    if any(taken().values()):
        # An exception's traceback keeps a test's variables alive in a cycle.
        gc.collect()
    try:
        wait_for(lambda: not any(taken().values()), "all to be free")
    except AssertionError as error:
        error.add_note(f"still taken: {taken()}")
        raise
