"""A cluster of several nodes on this machine, for tests: real daemons on loopback."""

from __future__ import annotations

import atexit
import os
import secrets
import select
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from covey import _api, _init, _options, _session
from covey._errors import public

_START_TIMEOUT_S = 60
_STOP_TIMEOUT_S = 30

_NODE_OPTIONS = {
    name: _options.FOR_ACTORS.get(name) or _options.FOR_INIT[name]
    for name in ("num_cpus", "num_gpus", "memory", "resources", "object_store_memory")
}

# The write ends of the daemons' standard inputs. A daemon ends when its own is closed.
_lifelines: set[int] = set()


def _drop_lifelines() -> None:
    """Otherwise a forked child would keep the daemons alive."""
    while _lifelines:
        os.close(_lifelines.pop())


os.register_at_fork(after_in_child=_drop_lifelines)


class _Daemon:
    def __init__(self, args: list[str], token: str, log: Path) -> None:
        self._log = log
        self._greeting: str | None = None
        read_end, self._lifeline = os.pipe()
        _lifelines.add(self._lifeline)
        with os.fdopen(read_end, "rb") as stdin, log.open("wb") as stderr:
            self.process = subprocess.Popen(
                [_init.program(), *args, "--temporary"],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                env=os.environ | {"COVEY_TOKEN": token},
                start_new_session=True,
            )

    def greeting(self, timeout: float = _START_TIMEOUT_S) -> str:
        """The line that it prints once it is ready."""
        if self._greeting is None:
            assert self.process.stdout is not None
            poller = select.poll()
            poller.register(self.process.stdout, select.POLLIN)
            if not poller.poll(max(0, timeout) * 1000):
                raise TimeoutError(f"a daemon is not ready in time: {self._complaint()}")
            self._greeting = self.process.stdout.readline().decode().strip()
        if not self._greeting:
            raise RuntimeError(f"a daemon did not start: {self._complaint()}")
        return self._greeting

    def _complaint(self) -> str:
        return self._log.read_text(errors="replace").strip()[-1000:]

    def ask_to_stop(self) -> None:
        if self._lifeline in _lifelines:
            _lifelines.remove(self._lifeline)
            os.close(self._lifeline)
        self._lifeline = -1

    def stop(self, gracefully: bool) -> None:
        if not gracefully:
            self.process.kill()
        self.ask_to_stop()
        try:
            self.process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        assert self.process.stdout is not None
        self.process.stdout.close()


class Node:
    """One worker daemon."""

    def __init__(self, daemon: _Daemon, address: str) -> None:
        self._daemon = daemon
        self.address = self.gcs_address = address
        self.node_ip_address = "127.0.0.1"
        self.pid = daemon.process.pid

    @property
    def node_id(self) -> str:
        return self._daemon.greeting()

    unique_id = node_id

    def any_processes_alive(self) -> bool:
        return self._daemon.process.poll() is None

    remaining_processes_alive = any_processes_alive


class Cluster:
    """The first node is `head_node`: the head starts with it, and drivers attach to it.

    The daemons end with `shutdown`, or else with this process, however that ends.
    """

    @public
    def __init__(
        self,
        initialize_head: bool = False,
        connect: bool = False,
        head_node_args: dict[str, Any] | None = None,
        shutdown_at_exit: bool = True,
    ) -> None:
        if connect and not initialize_head:
            raise RuntimeError("connect=True needs initialize_head=True")
        self.head_node: Node | None = None
        self.worker_nodes: set[Node] = set()
        self._head: _Daemon | None = None
        self._folder: Path | None = None
        self._token = secrets.token_hex(16)
        self._creator = os.getpid()
        self._started = 0
        if shutdown_at_exit:
            atexit.register(self.shutdown)
        if initialize_head:
            self.add_node(**head_node_args or {})
        if connect:
            self.connect()

    @property
    def address(self) -> str | None:
        return self._head.greeting() if self._head else None

    gcs_address = address

    @public
    def connect(self, namespace: str | None = None) -> None:
        if self.address is None:
            raise RuntimeError("the cluster has no node yet; call add_node first")
        _init.init(self.address, namespace=namespace, ignore_reinit_error=True)

    @public
    def add_node(self, wait: bool = True, **node_args: Any) -> Node:
        """Starts a worker that offers `num_cpus` (1), `num_gpus` (0), `memory` and `resources`."""
        given = {name: value for name, value in node_args.items() if _init.matters(name, value)}
        options = _options.check("add_node", _NODE_OPTIONS, given, {"num_cpus": 1, "num_gpus": 0})
        if self._head is None:
            self._folder = Path(tempfile.mkdtemp(prefix="covey-cluster-"))
            state = self._folder / "head"
            self._head = self._start("head", "--listen", "127.0.0.1:0", "--state-dir", str(state))
        address = self._head.greeting()
        args = ["worker", "--head", address]
        for name, amount in _options.amounts(options).items():
            flag = {"CPU": "--cpus=", "GPU": "--gpus="}.get(name, f"--resource={name}=")
            args.append(f"{flag}{int(amount) if amount.is_integer() else amount}")
        if "object_store_memory" in options:
            args.append(f"--object-store-memory={int(options['object_store_memory'])}")
        node = Node(self._start(*args), address)
        try:
            if wait or self.head_node is None:
                node._daemon.greeting()
        except BaseException:
            node._daemon.stop(gracefully=False)
            raise
        if self.head_node is None:
            self.head_node = node
        else:
            self.worker_nodes.add(node)
        return node

    def _start(self, *args: str) -> _Daemon:
        assert self._folder is not None
        self._started += 1
        return _Daemon(list(args), self._token, self._folder / f"{self._started}.log")

    @public
    def remove_node(self, node: Node, allow_graceful: bool = True) -> None:
        """Stops a worker, or without `allow_graceful` kills it. The head runs on."""
        if node not in self.list_all_nodes():
            raise ValueError("that node is not in this cluster")
        node_id = node.node_id
        session = self._own_session()
        if session is not None and session.facts["node"] == node_id:
            raise ValueError("this driver is attached to that node; call covey.shutdown() first")
        node._daemon.stop(allow_graceful)
        self.worker_nodes.discard(node)
        if node is self.head_node:
            self.head_node = None
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        while session and any(n["NodeID"] == node_id and n["Alive"] for n in _api.nodes()):
            if time.monotonic() > deadline:
                raise TimeoutError("the head has not noticed that the node is gone")
            time.sleep(0.01)

    def _own_session(self) -> _session.Session | None:
        """This process's, if it is with this cluster."""
        session = _session.current
        is_ours = session and self._head and session.facts["address"] == self._head._greeting
        return session if is_ours else None

    @public
    def wait_for_nodes(self, timeout: float = 30) -> None:
        """Waits until every node has joined."""
        deadline = time.monotonic() + timeout
        for node in self.list_all_nodes():
            node._daemon.greeting(deadline - time.monotonic())

    def list_all_nodes(self) -> list[Node]:
        workers = sorted(self.worker_nodes, key=lambda node: node.pid)
        return [self.head_node, *workers] if self.head_node else workers

    def remaining_processes_alive(self) -> bool:
        return all(node.any_processes_alive() for node in self.list_all_nodes())

    @public
    def shutdown(self) -> None:
        """Ends the daemons, and first this process's session with them."""
        if self._head is None or self._folder is None or os.getpid() != self._creator:
            return
        if self._own_session() is not None:
            _init.shutdown()
        workers = [node._daemon for node in self.list_all_nodes()]
        for worker in workers:
            worker.ask_to_stop()
        for daemon in [*workers, self._head]:
            daemon.stop(gracefully=True)
        shutil.rmtree(self._folder, ignore_errors=True)
        self._head = self.head_node = None
        self.worker_nodes.clear()
