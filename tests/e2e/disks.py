"""Disks of a test's own, in a mount namespace that ends with the sandbox's processes."""

import contextlib
import errno
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from processes import wait_for

# Covers a folder with a file system whose server never answers, until it gets SIGTERM.
_HANG = """
import ctypes, os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
libc, folder = ctypes.CDLL(None), sys.argv[1].encode()
options = f"fd={os.open('/dev/fuse', os.O_RDWR)},rootmode=40000,user_id=0,group_id=0"
assert libc.mount(b"hung", folder, b"fuse", ctypes.c_ulong(0), options.encode()) == 0
print("hanging", file=sys.stderr, flush=True)
signal.sigwait([signal.SIGTERM])
detach = 2
assert libc.umount2(folder, detach) == 0
"""


class Disk:
    """A small disk at `path`, for all that the sandbox starts from now on. Or else it skips."""

    def __init__(self, sandbox, path, size="16m"):
        path.mkdir(exist_ok=True)
        mount = f'mount -t tmpfs -o size={size},mode=700 disk "$0"'
        probe = ["unshare", "--mount", "sh", "-c", mount, path]
        if subprocess.run(probe, capture_output=True, check=False).returncode != 0:
            pytest.skip("it needs to make a mount namespace, as root can")
        holder = sandbox.spawn(*probe[:4], f"{mount} && echo made && exec sleep infinity", path)
        wait_for(lambda: holder.out, "a mount namespace")
        self.path = path
        # The same folder, as the test itself can reach it.
        self.view = Path(f"/proc/{holder.pid}/root{path}")
        self._sandbox = sandbox
        spawn = sandbox.spawn
        enter = ("nsenter", "-t", holder.pid, "--mount", "env", "-C", sandbox.folder)
        sandbox.spawn = lambda *args, **options: spawn(*enter, *args, **options)

    def fill(self):
        is_full = pytest.raises(OSError, match=rf"Errno {errno.ENOSPC}\b")
        with (self.view / "ballast").open("ab", buffering=0) as ballast, is_full:
            while True:
                ballast.write(bytes(1 << 20))

    def make_room(self):
        (self.view / "ballast").unlink()

    @contextlib.contextmanager
    def hanging(self):
        """Meanwhile every call that names a path on it blocks, and at the end those fail."""
        if not Path("/dev/fuse").exists():
            pytest.skip("it needs /dev/fuse")
        server = self._sandbox.spawn(sys.executable, "-c", _HANG, self.path)
        server.wait_to_say("hanging")
        try:
            yield
        finally:
            server.send(signal.SIGTERM)
        server.wait()
