"""The limits of docs/limits.md on what a driver sends, and on HTTP."""

import contextlib
import mmap
import os
import re
import socket
import struct
import sys
from pathlib import Path

import pytest
from helpers import MIB, Counter, echo, in_task
from serving import Server, wait_for_load
from standing import IMPORT_PATH, run_driver

import covey
from caps import assert_stayed_within, cap, capped
from covey import serve
from covey.util import placement_group
from processes import DEADLINE_SECONDS, wait_for


@pytest.fixture
def worker(sandbox):
    """This process is a driver there. Neither daemon may be burdened by the test."""
    head = cap(sandbox.head())
    worker = cap(sandbox.worker("--object-store-memory", "300MiB", cpus=2))
    covey.init(address=sandbox.address)
    yield worker
    assert covey.get(echo.remote("still here")) == "still here"
    assert_stayed_within(head)
    assert_stayed_within(worker, 640 * MIB)


def test_names_amounts_and_requests(worker, sandbox):
    longest, too_long = "n" * 1000, "n" * 1001
    actor = Counter.options(name=longest, namespace=longest).remote()
    assert covey.get_actor(longest, namespace=longest) == actor
    many = {f"r{number}": 1 for number in range(65)}
    refusals = {
        "a name may have at most 1000 bytes": [
            lambda: Counter.options(name=too_long).remote(),
            lambda: placement_group([{"CPU": 1}], name=too_long),
        ],
        "a namespace may have at most 1000 bytes": [
            lambda: Counter.options(name="a", namespace=too_long).remote()
        ],
        "over 64 custom resources": [lambda: covey.get(echo.options(resources=many).remote(1))],
        "1 to 4096 bundles": [lambda: placement_group([{"CPU": 1}] * 4097)],
        "0 to 100,000": [lambda: echo.options(num_returns=100_001)],
        "over the limit of 48 MiB": [lambda: covey.get_actor("n" * 48 * MIB)],
        "at most 200 bytes": [lambda: serve.run(serve.deployment(len).bind(), name="n" * 201)],
    }
    for words, attempts in refusals.items():
        for attempt in attempts:
            with pytest.raises(Exception, match=words):
                attempt()
    script = f"import covey; covey.init(address='auto', namespace='{too_long}')"
    assert "a namespace may have at most 1000 bytes" in run_driver(sandbox, script, status=1).err


@pytest.mark.parametrize("size", [256 * MIB + 1, 1 << 40])
def test_too_large_a_working_dir(sandbox, size):
    sandbox.head()
    sandbox.worker()
    os.truncate(sandbox.write("data/weights.bin", ""), size)
    script = """if True:
        import covey
        covey.init(address="auto", runtime_env={"working_dir": "data"})
        covey.get(covey.remote(lambda: 1).remote())"""
    command = [*capped(), sys.executable, "-c", script]
    driver = sandbox.spawn(*command, env={"PYTHONPATH": IMPORT_PATH}).wait(status=1)
    assert re.search("RuntimeEnvSetupError: .* more than 256 MiB .* weights.bin", driver.err)


# The worker's socket.


def knock(sandbox):
    (listing,) = (sandbox.home / "workers").iterdir()
    link = socket.socket(socket.AF_UNIX)
    link.settimeout(DEADLINE_SECONDS)
    link.connect(b"\0" + re.search(rb"covey-[0-9a-f]{16}", listing.read_bytes())[0])
    return link


def test_too_large_a_frame_ends_its_session_before_any_of_it_has_come(worker, sandbox):
    with knock(sandbox) as link:
        _, (outbox,), _, _ = socket.recv_fds(link, 4, 1)
        with mmap.mmap(outbox, 0) as memory:
            # Its ring is its last 256 KiB, and its first word counts the bytes written.
            struct.pack_into("<I", memory, len(memory) - 256 * 1024, 64 * MIB + 1)
            struct.pack_into("=Q", memory, 0, 4)
        os.close(outbox)
        link.sendall(b"\0")
        with link.makefile("rb") as received:
            assert b"a message is over the limit of 64 MiB" in received.read()


def test_a_worker_with_too_many_drivers_says_so_and_serves_those_it_has(worker, sandbox):
    cap(worker, descriptors=256)
    script = "import covey; covey.init(address='auto')"
    words = "it takes no connection while it has 192 connections and files open"
    with contextlib.ExitStack() as crowd:
        links = [crowd.enter_context(knock(sandbox)) for _ in range(300)]
        assert words.encode() in links[-1].recv(1000)
        assert words in run_driver(sandbox, script, status=1).err
        # That takes a new process, and so descriptors.
        assert in_task(os.getppid) != os.getpid()
    descriptors = Path(f"/proc/{worker.pid}/fd")
    wait_for(lambda: len(list(descriptors.iterdir())) < 128, "the crowd to leave")
    run_driver(sandbox, script)


# HTTP.


def start_scale(gate=None):
    @serve.deployment(name="Scale", max_ongoing_requests=1)
    async def scale(request):
        if gate:
            await gate.wait_async()
        return len(await request.body())

    server = Server.start()
    serve.run(scale.bind())
    return server


def test_the_limits_of_one_request(worker):
    def answer_to(headers):
        return server.send_raw(b"POST / HTTP/1.1\r\nHost: h\r\nConnection: close\r\n" + headers)

    server = start_scale()
    # No more is sent, so the answers cannot have waited for the rest.
    for headers, pattern in [
        (b"Cookie: " + b"x" * 64 * 1024, "431 .* max_header_bytes, which is 64 KiB"),
        (b"a: b\r\n" * 999 + b"\r\n", "431 .* 1,?000 headers"),
        (b"Content-Length: %d\r\n\r\n" % (100 * MIB + 1), "413 .* which is 100 MiB"),
        (b"Transfer-Encoding: chunked\r\n\r\nffffffffff\r\n", "413 .* which is 100 MiB"),
        (b"a: b\r\n" * 998 + b"\r\n", "200 "),
    ]:
        assert re.match(f"HTTP/1.1 {pattern}", answer_to(headers).decode(), re.DOTALL)
    assert_stayed_within(worker)
    assert server.request("/", bytes(100 * MIB)).json() == 100 * MIB


def test_the_bodies_that_wait_take_no_more_than_the_store(worker, gate):
    server = start_scale(gate)
    body = bytes(30 * MIB)
    waiting = [server.send("/", body) for _ in range(10)]
    wait_for_load("Scale", queued=9, ongoing=1)
    declared = server.send("/", b"", headers={"Content-Length": str(MIB)})
    in_chunks = server.send("/", iter([bytes(MIB)]))
    for refused in (declared.answer(), in_chunks.answer()):
        assert (refused.status, "may take 300 MiB in all" in refused.text) == (503, True)
    small = server.send("/", b"small")
    wait_for_load("Scale", queued=10, ongoing=1)

    waiting.pop().hang_up()
    wait_for_load("Scale", queued=9, ongoing=1)
    waiting.append(server.send("/", bytes(MIB)))
    gate.open()
    assert [exchange.answer().json() for exchange in waiting] == [len(body)] * 9 + [MIB]
    assert small.answer().json() == 5
