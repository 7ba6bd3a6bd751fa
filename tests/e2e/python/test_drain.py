"""`covey drain`: a worker hands its work on, and leaves."""

import socket

import pytest
from helpers import MIB, Counter, at, in_actor, node_id, preferably_on, run
from serving import Server, servers

import covey
from covey import exceptions, serve
from harness import GATE, NEVER, START
from processes import wait_for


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
