"""HTTP's limits and flow control, from a client's socket all the way to a replica."""

import contextlib
import hashlib
import os
import socket

import pytest
from helpers import MIB, stored_bytes
from serving import Server
from starlette.responses import Response

from covey import serve
from processes import wait_for


@serve.deployment
async def echo(request):
    return Response(await request.body(), headers=dict(request.query_params))


def test_large_bodies_pass_both_ways_and_are_let_go(server):
    serve.run(echo.bind())
    stored = stored_bytes()
    body = os.urandom(30 * MIB + 1)
    in_chunks = (body[start : start + 99_999] for start in range(0, len(body), 99_999))
    with contextlib.closing(server.connect()) as connection:
        for sent in (body, in_chunks):
            connection.request("POST", "/", sent)
            response = connection.getresponse()
            assert response.headers["content-length"] == str(len(body))
            assert hashlib.sha256(response.read()).digest() == hashlib.sha256(body).digest()
    wait_for(lambda: stored_bytes() <= stored, "the bodies to be freed")


def test_limits_are_options_and_a_refusal_harms_no_other_request(server):
    serve.shutdown()
    server = Server.start(max_header_bytes=2048, max_body_bytes=1000, slow_client_timeout_s=2)
    serve.run(echo.bind())
    with contextlib.closing(server.connect()) as bystander:
        bystander.request("POST", "/", b"x" * 1000)
        assert bystander.getresponse().read() == b"x" * 1000

        stalled = server.send_half()
        too_long = server.request("/", b"x" * 10 * MIB)
        assert (too_long.status, "max_body_bytes" in too_long.text) == (413, True)
        assert server.request("/", iter([b"x" * 1000, b"x"])).status == 413
        assert server.request(headers={"Cookie": "x" * 2048}).status == 431
        assert server.send_raw(b"not HTTP\r\n").startswith(b"HTTP/1.1 400 ")
        injected = server.request("/?name=value%0D%0Aevil:%201")
        assert (injected.status, injected.headers["evil"]) == (500, None)
        assert stalled.answer().status == 408

        bystander.request("POST", "/", b"still here")
        assert bystander.getresponse().read() == b"still here"


def test_a_stream_goes_no_faster_than_its_client_reads(server, marks):
    @serve.deployment
    def endless(request):
        made = 0
        try:
            while True:
                made += MIB // 10
                yield b"x" * (MIB // 10)
        finally:
            marks.add("made", made)

    serve.shutdown()
    server = Server.start(slow_client_timeout_s=2)
    serve.run(endless.bind())
    with contextlib.closing(server.connect()) as connection:
        connection.connect()
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB // 4)
        connection.request("GET", "/")
        response = connection.getresponse()
        read = len(response.read(20 * MIB))
        assert read == 20 * MIB

        # It reads no more, and is cut off.
        (made,) = marks.wait_for("made")
        assert made < read + 4 * MIB
        with pytest.raises(ConnectionResetError):
            response.read()
