"""A cluster with default options, on hosts of a test's own."""

import contextlib
import http.client
import signal

import covey
from covey import serve
from harness import NEVER
from processes import DEADLINE_SECONDS, wait_for

# Short, yet a busy machine does not keep a worker silent for this long.
NODE_TIMEOUT_SECONDS = 3

HTTP_PORT = 8000


class Site:
    """A head on the host "main", and this process as a driver on "desk", which has no worker."""

    def __init__(self, network, node_timeout=NEVER):
        self.network = network
        self.main, self.desk = network.add("main"), network.add("desk")
        self.address = f"{self.main.ip}:7450"
        # Every head that there has been, and the latest worker of each host.
        self.heads = []
        self.workers = {}
        self._node_timeout = node_timeout
        self.start_head()
        self._join = (self.main.home / ".keys/join").read_text().strip()
        self._remote = {"COVEY_TOKEN": self._join, "COVEY_ADDRESS": self.address}

    @contextlib.contextmanager
    def driven(self, monkeypatch):
        monkeypatch.setenv("COVEY_HOME", str(self.desk.home))
        monkeypatch.setenv("COVEY_TOKEN", self._join)
        with self.desk.entered():
            covey.init(address=self.address)
            try:
                yield
            finally:
                covey.shutdown()

    # Daemons.

    @property
    def head(self):
        return self.heads[-1]

    def start_head(self):
        options = ("--node-timeout", self._node_timeout)
        self.heads.append(self.main.head(*options, listen="0.0.0.0:7450"))

    def add(self, name, cpus=2):
        """Returns a host whose worker offers plenty of the resource `name`."""
        host = self.main if name == "main" else self.network.add(name)
        self.start_worker(host, cpus).wait_to_say("joined as")
        return host

    def start_worker(self, host, cpus=2):
        """That of the head's host finds it by itself, over loopback."""
        env = {} if host is self.main else self._remote
        offer = ("--cpus", cpus, "--resource", f"{host.name}=100")
        self.workers[host] = host.start("worker", *offer, env=env)
        return self.workers[host]

    def node(self, host):
        """What the head says of the host's latest worker, if it has heard of it."""
        pid = self.workers[host].pid
        return next((node for node in self.main.status()["nodes"] if node["pid"] == pid), None)

    def wait_until(self, host, state):
        def has_come():
            return (node := self.node(host)) and node["state"] == state

        wait_for(has_come, f"the worker of {host.name} to be {state}")

    # Work.

    def run_sweep(self, command, **keys):
        """Starts `covey run` at the desk."""
        return self.desk.start("run", self.desk.sweep(command, **keys), env=self._remote)

    def start_serving(self):
        serve.start(http_options={"host": "0.0.0.0", "port": HTTP_PORT})

    def wait_for_listeners(self):
        def listening():
            return sum(bool(each.address) for each in serve.status().listeners)

        wait_for(lambda: listening() >= len(self.workers), "every worker to take HTTP")

    def request(self, host, path="/", timeout=DEADLINE_SECONDS):
        """Returns the status and the text of the answer."""
        connection = http.client.HTTPConnection(host.ip, HTTP_PORT, timeout=timeout)
        with contextlib.closing(connection):
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    @contextlib.contextmanager
    def explained(self):
        """Adds the cluster's status to a failure."""
        try:
            yield
        except BaseException as error:
            if self.head.running:
                self.head.send(signal.SIGCONT)
                error.add_note(self.main.run("status").out)
            raise

    def assert_nothing_is_left(self):
        """Ends the driver's job. Then only the daemons may run, and they may hold nothing."""
        covey.shutdown()

        def left():
            status = self.main.status()
            free, total = status["available"], status["cluster"]
            held = {name: total[name] - free.get(name, 0) for name in total}
            strays = set().union(*(host.pids() for host in self.workers)) - {self.head.pid}
            # Each worker has its launcher.
            extra = len(strays) - 2 * len(self.workers)
            found = {"owners": status["owners"], "processes": extra, **held}
            return {kind: what for kind, what in found.items() if what}

        try:
            wait_for(lambda: not left(), "all to be let go")
        except AssertionError as error:
            error.add_note(f"left: {left()}")
            raise
