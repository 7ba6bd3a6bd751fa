"""Hosts of a test's own: network namespaces on one wire, which reaches nothing else."""

import subprocess
import sys

from processes import wait_for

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


def can_make_hosts():
    trial = "unshare --net ip link add name one type veth peer name two"
    return subprocess.run(trial, shell=True, capture_output=True, check=False).returncode == 0


class Host:
    """A namespace with a COVEY_HOME of its own. It ends with the sandbox's processes."""

    def __init__(self, sandbox, address):
        self.address = address
        self.home = sandbox.shared / address
        self._sandbox = sandbox
        holder = sandbox.spawn("unshare", "--net", "sh", "-c", "echo made; exec sleep infinity")
        wait_for(lambda: holder.out, "a network namespace")
        self.pid = holder.pid

    def spawn(self, *args, env=None, **options):
        env = {"COVEY_HOME": self.home} | (env or {})
        return self._sandbox.spawn("nsenter", "-t", self.pid, "--net", *args, env=env, **options)

    def covey(self, *args, token=None, **options):
        return self.spawn("covey", *args, env=token and {"COVEY_TOKEN": token}, **options)

    def tap(self):
        """A process whose output is all that passes this host's end of the wire."""
        tap = self.spawn(sys.executable, "-c", _TAP)
        tap.wait_to_say("listening")
        return tap


def two_hosts(sandbox):
    hosts = Host(sandbox, "10.0.0.1"), Host(sandbox, "10.0.0.2")
    cable = f"ip link add name wire type veth peer name wire netns {hosts[1].pid}"
    hosts[0].spawn(*cable.split()).wait()
    for host in hosts:
        set_up = f"ip addr add {host.address}/24 dev wire && ip link set wire up"
        host.spawn("sh", "-c", f"{set_up} && ip link set lo up").wait()
    return hosts
