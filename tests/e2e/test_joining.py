"""How workers and clients find a head."""

import contextlib
import select
import socket
import socketserver
import stat
import threading
from pathlib import Path


@contextlib.contextmanager
def forwarder(address):
    """Yields another loopback address that leads to `address`."""
    host, port = address.split(":")

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError), socket.create_connection((host, int(port))) as far:
                other = {self.request: far, far: self.request}
                while data := (source := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_the_head_says_how_to_join_and_keeps_its_token_private(covey):
    head = covey.head()
    assert f"covey worker --head {covey.address}" in head.err
    assert covey.token not in head.err
    assert stat.S_IMODE((covey.home / "token").stat().st_mode) == 0o600


def test_a_worker_waits_for_its_head(covey):
    covey.head().kill()
    worker = covey.start("worker", "--head", covey.address, "--cpus", 3)
    worker.wait_to_say("waiting for the head")
    covey.head(listen=covey.address)
    worker.wait_to_say("joined as n1")
    covey.assert_all_is_free(cpus=3)


def test_one_forwarded_port_and_the_token_are_all_that_others_need(covey):
    covey.head()
    covey.write("train.sh", "echo y=$1 | tee model")
    with forwarder(covey.address) as address:
        remote = {"COVEY_TOKEN": covey.token, "COVEY_ADDRESS": address}
        covey.worker(head=address, env=remote | {"COVEY_HOME": covey.shared / "worker"})
        client = remote | {"COVEY_HOME": covey.shared / "client"}
        covey.run("run", covey.sweep("sh train.sh {x}", count=3), env=client)
        assert covey.run("logs", "sweep", 3, env=client).out == "y=3\n"
    covey.assert_each_point_has_one_result(3)
    assert Path(covey.results()["folder"], "files/3/model").read_text() == "y=3\n"
