"""What the tests of covey.serve share. Replicas import this, so it stays light."""

import contextlib
import http.client
import json
import os
import socket
import threading
from pathlib import Path
from typing import NamedTuple

from helpers import add_line

from covey import serve
from processes import wait_for

# Replicas that take so little can be many on the shared cluster.
SMALL = {"ray_actor_options": {"num_cpus": 0.25}}


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


class Exchange:
    """A request that has been sent, on a connection of its own."""

    def __init__(self, connection):
        self._connection = connection

    def answer(self):
        with contextlib.closing(self._connection):
            response = self._connection.getresponse()
            return Answer(response.status, response.read(), response.headers)

    def hang_up(self):
        self._connection.close()


class Server:
    """An HTTP client for one port of this host."""

    def __init__(self, port):
        self.port = port

    @classmethod
    def start(cls, **http_options):
        """Starts serving, by default on a free port, and finds the first worker that listens."""
        serve.start(http_options={"port": 0, **http_options})
        return next(iter(servers().values()))

    def connect(self):
        """For several requests on one connection, or an answer that is read bit by bit."""
        return http.client.HTTPConnection("127.0.0.1", self.port)

    def send(self, path="/", body=None, method=None, headers=None):
        """A GET, or with a body a POST. It does not wait for the answer."""
        connection = self.connect()
        try:
            method = method or ("GET" if body is None else "POST")
            connection.request(method, path, body, headers or {})
        except BaseException:
            connection.close()
            raise
        return Exchange(connection)

    def request(self, *args, **options):
        return self.send(*args, **options).answer()

    def send_half(self, path="/"):
        """A POST that stops in the middle of its body."""
        return self.send(path, b"x" * 50, headers={"Content-Length": "100"})

    def send_raw(self, data):
        """Returns all that comes back until the server closes the connection."""
        with socket.create_connection(("127.0.0.1", self.port)) as link:
            link.sendall(data)
            with link.makefile("rb") as received:
                return received.read()


def servers():
    """By the name of the node, for the workers that listen."""
    listeners = [each for each in serve.status().listeners if each.address]
    return {each.node: Server(int(each.address.rpartition(":")[2])) for each in listeners}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def on_another_host(sandbox):
    """The environment of a driver that finds no worker beside it, and so starts one for itself."""
    return {"COVEY_HOME": sandbox.shared / "another-home", "COVEY_TOKEN": sandbox.token}


def status_of(deployment, application="default"):
    return serve.status().applications[application].deployments[deployment]


def replicas(deployment, state=None, application="default"):
    """The pids of its replicas, or of those in one state. One that has not loaded has none."""
    listed = status_of(deployment, application).replicas
    return sorted(replica.pid or 0 for replica in listed if state in (None, replica.state))


def wait_for_replicas(deployment, count, application="default"):
    """Waits until it has so many running, and no others. Returns their pids."""

    def settled():
        listed = status_of(deployment, application).replicas
        is_settled = [replica.state for replica in listed] == ["RUNNING"] * count
        return is_settled and [sorted(replica.pid for replica in listed)]

    return wait_for(settled, f"{deployment} to have {count} replicas")[0]


def wait_for_load(deployment, *, queued, ongoing, application="default"):
    def load():
        status = status_of(deployment, application)
        return status.queued, status.ongoing

    wait_for(lambda: load() == (queued, ongoing), f"{queued} queued and {ongoing} ongoing")


class Marks:
    """Notes that any process on this host can leave for a test, and flags that a test can raise."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._folder.mkdir(exist_ok=True)

    def add(self, kind, value=None):
        """The value is JSON, by default this process's pid. Returns its place, from 1."""
        return add_line(self._folder / kind, json.dumps(os.getpid() if value is None else value))

    def __getitem__(self, kind):
        """In order. With none it is empty, and so false."""
        try:
            return [json.loads(line) for line in (self._folder / kind).read_text().splitlines()]
        except FileNotFoundError:
            return []

    def clear(self, kind):
        (self._folder / kind).unlink()

    def wait_for(self, kind, count=1):
        wait_for(lambda: len(self[kind]) >= count, f"{count} of {kind!r}")
        return self[kind]


class Traffic:
    """Repeats `request` on several threads, for as long as a `with` block lasts."""

    def __init__(self, request, clients=1):
        # What each request returned or raised, in the order in which they ended.
        self.outcomes = []
        self._request = request
        self._is_over = threading.Event()
        self._threads = [threading.Thread(target=self._repeat, daemon=True) for _ in range(clients)]

    def _repeat(self):
        while not self._is_over.wait(0.01):
            try:
                self.outcomes.append(self._request())
            except Exception as error:
                self.outcomes.append(error.with_traceback(None))

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, failure, *_):
        self._is_over.set()
        if not failure:
            for thread in self._threads:
                thread.join()

    def wait_for_more(self, count=10):
        """Returns the outcomes that came meanwhile."""
        start = len(self.outcomes)
        wait_for(lambda: len(self.outcomes) >= start + count, f"{count} more requests to end")
        return self.outcomes[start:]
