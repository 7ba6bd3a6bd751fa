"""`covey drain`: a worker hands its work on, and leaves."""

import signal
import socket
import sys

import pytest
from helpers import MIB, Counter, at, in_actor, node_id, preferably_on, run
from serving import Server, servers

import covey
from covey import exceptions, serve
from harness import GATE, NEVER, START
from processes import wait_for

# Leads from a port of its own to the head's, and breaks all connections at SIGUSR1.
RELAY = """
import asyncio, signal, sys
writers = []

async def copy(reader, writer):
    writers.append(writer)
    while data := await reader.read(1 << 16):
        writer.write(data)
    writer.close()

async def relay(reader, writer):
    far_reader, far_writer = await asyncio.open_connection(*sys.argv[1].split(":"))
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

async def main():
    cut = lambda: [writer.close() for writer in writers]
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, cut)
    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    print("at 127.0.0.1:%d." % server.sockets[0].getsockname()[1], file=sys.stderr, flush=True)
    await server.serve_forever()

asyncio.run(main())
"""


def test_a_trial_has_time_to_save_and_uses_no_retry_however_often_it_is_asked(sandbox):
    sandbox.head()
    worker = sandbox.worker()
    save = f"trap 'echo saving; {GATE}; echo saved; exit' TERM"
    command = f'{save}; {START}; [ -e "$SHARED/moved" ] || {{ sleep 60 & wait; }}; echo y={{x}}'
    sweep = sandbox.start("run", sandbox.sweep(command, retries=0, grace=NEVER))
    sandbox.wait_for_starts(1)
    (sandbox.shared / "moved").touch()

    drain = sandbox.start("drain", "n1")
    wait_for(lambda: "saving" in sandbox.log(), "the trial to get SIGTERM")
    sandbox.run("drain", socket.gethostname(), "--no-wait")
    assert sandbox.status()["nodes"][0]["state_reason"] == "is shutting down"
    assert drain.running
    sandbox.open_gate()
    assert "n1 has left the cluster: it has shut down" in drain.wait().err
    worker.wait()
    assert "n1 has left" in sandbox.run("drain", "n1").err

    sandbox.worker()
    sweep.wait()
    sandbox.assert_each_point_has_one_result(1)
    assert "saved" in sandbox.run("logs", "sweep").out


def test_a_link_that_breaks_meanwhile_does_not_cut_the_grace_period_short(sandbox):
    sandbox.head("--node-timeout", "50s")
    relay = sandbox.spawn(sys.executable, "-c", RELAY, sandbox.address)
    worker = sandbox.worker(head=relay.wait_to_say(r"at (\S+:\d+)\.")[1])
    command = (
        f"trap 'echo saving; {GATE}; echo saved; exit' TERM; {START}; sleep 60 & wait; : {{x}}"
    )
    sandbox.start("run", sandbox.sweep(command, grace=NEVER))
    sandbox.wait_for_starts(1)
    drain = sandbox.start("drain", "n1")
    wait_for(lambda: "saving" in sandbox.log(), "the trial to get SIGTERM")

    relay.send(signal.SIGUSR1)
    worker.wait_to_say("(?s)joined as.*joined as")
    assert drain.running
    sandbox.open_gate()
    assert "n1 has left the cluster: it has shut down" in drain.wait().err
    assert "saved" in sandbox.log()


def test_it_is_acknowledged_only_once_a_new_head_could_not_forget_it(sandbox):
    head = sandbox.head("--node-timeout", NEVER)
    worker = sandbox.worker()
    worker.send(signal.SIGSTOP)
    head.kill()
    head = sandbox.head("--node-timeout", NEVER, listen=sandbox.address)
    drain = sandbox.start("drain", "n1", "--no-wait")
    wait_for(
        lambda: sandbox.status()["nodes"][0]["state_reason"] == "is shutting down", "the order"
    )
    head.kill()
    drain.wait(1)

    head = sandbox.head("--node-timeout", NEVER, listen=sandbox.address)
    drain = sandbox.start("drain", "n1", "--no-wait")
    worker.send(signal.SIGCONT)
    drain.wait()
    head.kill()
    worker.wait()


def test_a_node_that_was_lost_before_it_heard_is_reported_as_such(sandbox):
    sandbox.head("--node-timeout", "1s")
    worker = sandbox.worker()
    worker.send(signal.SIGSTOP)
    assert "it never confirmed the order" in sandbox.run("drain", "n1").err
    worker.send(signal.SIGCONT)
    worker.wait()


def test_what_cannot_be_drained_is_refused(sandbox, request):
    assert "no standing head" in sandbox.run("drain", "n1", status=2).err
    standing = request.getfixturevalue("standing")
    standing.add("a")
    standing.add("b")
    assert "serves a driver" in sandbox.run("drain", "n1", status=1).err
    assert "the cluster has n2 and n3" in sandbox.run("drain", "n9", status=2).err
    assert "name one of them" in sandbox.run("drain", socket.gethostname(), status=2).err
    assert [node["state"] for node in sandbox.status()["nodes"]] == ["ready"] * 3


def test_actors_move_and_large_values_are_made_again_or_lost(standing):
    leaving = standing.add("leaving")
    there = preferably_on(leaving)
    actor = Counter.options(max_restarts=1, **there).remote()
    made = run.options(**there).remote(lambda: bytes(MIB))
    [stored, small] = covey.get(
        run.options(**there).remote(lambda: [covey.put(bytes(MIB)), covey.put("small")])
    )
    covey.wait([made], fetch_local=False)
    assert in_actor(actor, node_id) == leaving
    staying = standing.add("staying")

    standing.sandbox.run("drain", leaving)
    assert in_actor(actor, node_id) == staying
    assert covey.get([made, small]) == [bytes(MIB), "small"]
    with pytest.raises(exceptions.ObjectLostError):
        covey.get(stored)


def test_its_http_port_is_free_at_once_and_its_requests_are_answered(standing, gate):
    standing.add("door")
    standing.add("replicas")

    @serve.deployment(ray_actor_options=at("replicas"))
    def slow(request):
        gate.wait()
        return "done"

    Server.start()
    serve.run(slow.bind())
    door = servers()["n2"]
    exchange = door.send()
    gate.wait_for_arrivals(1)

    def is_refused():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", door.port)) != 0

    drain = standing.sandbox.start("drain", "n2")
    wait_for(is_refused, "the port to be free")
    assert drain.running
    gate.open()
    assert exchange.answer().text == "done"
    drain.wait()
    standing.workers["door"].wait()
