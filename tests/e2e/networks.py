"""Hosts of a test's own: namespaces on one bridge, which reaches nothing else."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

from harness import ROOT, Sandbox
from processes import descendants, wait_for

NEEDS = "hosts of a test's own need root, and the programs unshare, ip and nft"

# Copies every frame of an interface to standard output.
_TAP = """
import socket, sys
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
wire.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
wire.bind(("wire", 0))
print("listening", file=sys.stderr, flush=True)
while True:
    sys.stdout.buffer.write(wire.recv(1 << 17))
    sys.stdout.buffer.flush()
"""

# Packets are dropped where they arrive. A sender's own filter would tell it so, unlike a wire.
_FILTER = "add table ip wire; add chain ip wire in { type filter hook input priority 0; }"

# Leaves in sight, of the folder $1, only its entry $2, and nothing of the folders that follow.
_HIDE = """
cd "$1/$2"; own="$1/$2"
mount -t tmpfs none "$1"; mkdir "$own"; mount --no-canonicalize --bind . "$own"
shift 2; for folder; do mount -t tmpfs none "$folder"; done
"""

_CLONE_NEWNET = 0x40000000


def can_make_hosts():
    wire = "ip link add name hub type bridge && ip link add name one type veth peer name two"
    trial = ["unshare", "--net", "--mount", "--uts", "sh", "-c", f"{wire} && nft '{_FILTER}'"]
    with contextlib.suppress(OSError):
        return subprocess.run(trial, capture_output=True, check=False).returncode == 0
    return False


def _hold(sandbox, *kinds):
    """The pid of a process in new namespaces, which last as long as the sandbox's processes."""
    holder = sandbox.spawn("unshare", *kinds, "sh", "-c", "echo made; exec sleep infinity")
    wait_for(lambda: holder.out, "a namespace")
    return holder.pid


def _enter(namespace):
    assert ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET) == 0


class Host(Sandbox):
    """Its sandbox as seen from one host, with a folder and a COVEY_HOME of its own."""

    def __init__(self, sandbox, name, ip):
        vars(self).update(vars(sandbox))
        self.name, self.ip = name, ip
        self.disk = sandbox.folder.parent / "hosts" / name
        self.folder, self.home = self.disk / "project", self.disk / "home"
        self.folder.mkdir(parents=True)
        self.pid = _hold(sandbox, "--net", "--mount", "--uts")

    def spawn(self, *args, env=None, **options):
        env = {"COVEY_HOME": self.home, "HOME": self.disk, "TMPDIR": self.disk} | (env or {})
        enter = ("nsenter", "-t", self.pid, "--net", "--mount", "--uts", "env", "-C", self.folder)
        return super().spawn(*enter, *args, env=env, **options)

    def covey(self, *args, token=None, **options):
        return self.start(*args, env=token and {"COVEY_TOKEN": token}, **options)

    def tap(self):
        """A process whose output is all that passes this host's end of the wire."""
        tap = self.spawn(sys.executable, "-c", _TAP)
        tap.wait_to_say("listening")
        return tap

    @contextlib.contextmanager
    def entered(self):
        """Puts this thread, and what it starts, on the host's network. It still sees all files."""
        with Path("/proc/thread-self/ns/net").open() as own:
            with Path(f"/proc/{self.pid}/ns/net").open() as namespace:
                _enter(namespace)
            try:
                yield
            finally:
                _enter(own)

    def pids(self):
        """Of all that runs here."""
        here = Path(f"/proc/{self.pid}/ns/net").readlink()
        pids = set()
        for pid in descendants() - {self.pid}:
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/ns/net").readlink() == here:
                    pids.add(pid)
        return pids

    def freeze(self):
        """Stops every process. The kernel still answers."""
        self._send_all(signal.SIGSTOP)

    def thaw(self):
        self._send_all(signal.SIGCONT)

    def kill_all(self):
        """As in a power cut, no process lives to see another's end."""
        self.freeze()
        self._send_all(signal.SIGKILL)

    def _send_all(self, number):
        told = set()
        while rest := self.pids() - told:
            for pid in rest:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
            told |= rest
            if number == signal.SIGCONT:
                return

    def drop(self, source, match=""):
        """From now on, loses the packets from `source` that fit the nftables expression."""
        self._nft(f"add rule ip wire in ip saddr {source.ip} {match} counter drop")

    def has_dropped(self):
        return "packets 0 " not in self._nft("list chain ip wire in")

    def drop_nothing(self):
        self._nft("flush chain ip wire in")

    def _nft(self, command):
        # A fault may strike every process of the host, so this one is not left to run beside it.
        args = ["nsenter", "-t", str(self.pid), "--net", "nft", command]
        return subprocess.run(args, capture_output=True, text=True, check=True).stdout


class Network:
    """Hosts from 10.0.0.1 on, which cannot see the tests, the sandbox's folder or each other's.

    All of them see `Sandbox.shared`, through which a test watches its own programs.
    """

    def __init__(self, sandbox, shares_files=False):
        self.hosts = []
        self._sandbox = sandbox
        self._shares_files = shares_files
        self._hub = _hold(sandbox, "--net")
        self._at_hub("ip link add name hub up type bridge")

    def add(self, name):
        sandbox, number = self._sandbox, len(self.hosts) + 1
        host = Host(sandbox, name, f"10.0.0.{number}")
        cable = f"name port{number} up master hub type veth peer name wire netns {host.pid}"
        self._at_hub(f"ip link add {cable}")
        set_up = f"""
            ip addr add {host.ip}/24 dev wire; ip link set wire up; ip link set lo up
            echo {name} > /proc/sys/kernel/hostname; nft '{_FILTER}'
        """
        if self._shares_files:
            host.folder = sandbox.folder
            host.spawn("sh", "-ec", set_up).wait()
        else:
            hidden = (sandbox.folder, ROOT / "tests/e2e", "/dev/shm")
            host.spawn("sh", "-ec", set_up + _HIDE, "sh", host.disk.parent, name, *hidden).wait()
        self.hosts.append(host)
        return host

    def cut(self, one, other):
        one.drop(other)
        other.drop(one)

    def cut_one_way(self, source, target):
        """No packet gets from `source` to `target`. Those in the other direction do."""
        target.drop(source)

    def isolate(self, host):
        for other in self.hosts:
            if other is not host:
                self.cut(host, other)

    def heal(self):
        for host in self.hosts:
            host.drop_nothing()

    def _at_hub(self, command):
        self._sandbox.spawn("nsenter", "-t", self._hub, "--net", *command.split()).wait()


def two_hosts(sandbox):
    network = Network(sandbox, shares_files=True)
    return network.add("main"), network.add("other")
