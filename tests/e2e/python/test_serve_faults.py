"""Applications carry on when replicas, nodes, the head and their drivers die."""

import os
import signal

import pytest
from helpers import MIB, wait_until_all_is_free, wait_until_gone
from serving import (
    Server,
    Traffic,
    free_port,
    on_another_host,
    replicas,
    servers,
    status_of,
    wait_for_load,
    wait_for_replicas,
)
from standing import Standing, run_driver, start_driver
from tuners import in_background

import covey
from covey import serve
from covey.exceptions import ActorDiedError, RayActorError
from processes import wait_for


def model(gate=None, label="", load=None, **options):
    """Answers with its label and pid, after the gate if it is asked to wait. Over HTTP: ?wait."""

    @serve.deployment(**options)
    class Model:
        def __init__(self):
            if load:
                load()

        def __call__(self, request=""):
            if (request if isinstance(request, str) else request.url.query) == "wait":
                gate.wait()
            return [label, os.getpid()]

    return Model.bind()


def test_a_killed_replica_takes_only_the_request_that_it_had_started(server, gate):
    handle = serve.run(model(gate, max_ongoing_requests=3))
    started = handle.remote("wait")
    [pid] = gate.wait_for_arrivals(1)
    exchanges, responses = [server.send() for _ in range(3)], [handle.remote() for _ in range(3)]
    wait_for_load("Model", queued=4, ongoing=3)

    os.kill(pid, signal.SIGKILL)
    with pytest.raises(ActorDiedError, match="Model.*SIGKILL"):
        started.result()
    answers = [exchange.answer().json() for exchange in exchanges] + covey.get(responses)
    assert answers == [["", *wait_for_replicas("Model", 1)]] * 6
    assert "SIGKILL" in status_of("Model").last_change

    exchange = server.send("/?wait")
    os.kill(gate.wait_for_arrivals(2)[1], signal.SIGKILL)
    assert exchange.answer().status == 500
    assert server.request().status == 200


def test_a_replacement_that_cannot_load_is_tried_until_it_can(server, marks):
    def load():
        if 1 < marks.add("started") < 4:
            raise OSError("the disk is away")

    handle = serve.run(model(load=load))
    os.kill(*replicas("Model"), signal.SIGKILL)
    marks.wait_for("started", 4)
    assert wait_for_replicas("Model", 1) == marks["started"][3:] == handle.remote().result()[1:]


def test_a_lost_nodes_replicas_start_again_elsewhere(standing, gate):
    standing.add("doomed")
    Server.start()
    [doomed] = servers()
    handle = serve.run(model(gate, max_ongoing_requests=1))
    standing.add("survivor")
    [server] = wait_for(lambda: [s for n, s in servers().items() if n != doomed], "it to listen")
    started = server.send("/?wait")
    gate.wait_for_arrivals(1)
    sent, queued, queued_over_http = handle.remote(), handle.remote(), server.send()
    wait_for_load("Model", queued=2, ongoing=2)

    standing.lose("doomed")
    assert started.answer().status == 500
    with pytest.raises(RayActorError, match=doomed):
        sent.result()
    fresh = wait_for_replicas("Model", 1)
    assert queued.result()[1:] == queued_over_http.answer().json()[1:] == fresh
    assert doomed not in servers()


def test_a_node_that_is_asked_to_leave_costs_no_request(standing, gate):
    standing.add("leaving")
    handle = serve.run(model(gate), route_prefix=None)
    started = handle.remote("wait")
    [old] = gate.wait_for_arrivals(1)
    standing.add("staying")
    with Traffic(lambda: handle.remote().result()[1], clients=2) as traffic:
        standing.workers["leaving"].send(signal.SIGTERM)
        wait_for(lambda: set(replicas("Model", "RUNNING")) - {old}, "another to start")
        gate.open()
        assert started.result()[1] == old
        standing.workers["leaving"].wait()
        traffic.wait_for_more()
    assert set(traffic.outcomes) - {old} == set(wait_for_replicas("Model", 1))


def test_requests_get_past_a_frozen_node(sandbox):
    standing = Standing(sandbox, node_timeout=2)
    covey.init()
    standing.add("frozen", cpus=1)
    handle = serve.run(model(), route_prefix=None)
    [_, old] = handle.remote().result()
    standing.add("survivor", cpus=1)

    standing.workers["frozen"].send(signal.SIGSTOP)
    responses = [handle.remote() for _ in range(20)]
    assert responses[-1].result()[1] != old
    covey.wait(responses, num_returns=len(responses))
    standing.workers["frozen"].send(signal.SIGCONT)
    wait_until_gone(old)
    assert wait_for_replicas("Model", 1) == responses[-1].result()[1:]


def test_workers_on_one_host_take_the_port_over_from_each_other(standing):
    def add(place):
        standing.add(place)
        return {standing.sandbox.status()["nodes"][-1]["name"]: place}

    places = add("a") | add("b")
    server = Server.start(port=free_port())
    serve.run(model(num_replicas=2, ray_actor_options={"num_cpus": 0.5}))
    for successor in "cd":
        [listener] = servers()
        standing.lose(places.pop(listener))
        wait_for(lambda: list(servers()) == list(places), "the other to listen")
        wait_for_replicas("Model", 2)
        assert server.request().status == 200
        places.update(add(successor))


def test_traffic_sees_nothing_of_a_head_that_is_killed_again_and_again(standing):
    standing.add("a", cpus=1)
    standing.add("b", cpus=1)
    server = Server.start()
    handle = serve.run(model(num_replicas=2))
    pids = replicas("Model")
    with (
        Traffic(lambda: server.request().json()[1], clients=2) as over_http,
        Traffic(lambda: handle.remote().result()[1], clients=2) as by_handle,
    ):
        for _ in range(3):
            standing.head.kill()
            over_http.wait_for_more()
            by_handle.wait_for_more()
            standing.start_head_again()
            assert wait_for_replicas("Model", 2) == pids
            over_http.wait_for_more()
    assert set(over_http.outcomes + by_handle.outcomes) == set(pids)
    serve.shutdown()
    wait_until_gone(*pids)
    wait_until_all_is_free()


def test_a_replica_that_dies_while_there_is_no_head_is_replaced_by_the_next(standing):
    standing.add("a")
    handle = serve.run(model(num_replicas=2), route_prefix=None)
    killed, kept = replicas("Model")
    standing.head.kill()
    os.kill(killed, signal.SIGKILL)
    wait_until_gone(killed)
    assert covey.get([handle.remote() for _ in range(20)]) == [["", kept]] * 20
    standing.start_head_again()
    wait_for(lambda: killed not in replicas("Model"), "the head to hear of it")
    assert kept in wait_for_replicas("Model", 2)


@pytest.mark.parametrize("can_load", [True, False], ids=["good", "bad"])
def test_a_rollout_goes_on_under_the_next_head(standing, gate, can_load):
    def load():
        gate.wait()
        if not can_load:
            raise OSError("the weights are missing")

    standing.add("a")
    server = Server.start()
    serve.run(model(label="old"))
    old = replicas("Model")
    with Traffic(lambda: server.request().json()[0]) as traffic:
        rollout = in_background(serve.run, model(label="new", load=load))
        loaders = gate.wait_for_arrivals(1)
        standing.restart_head()
        assert set(traffic.wait_for_more()) == {"old"}
        gate.open()
        assert can_load or "the weights are missing" in str(rollout.exception())
        assert not can_load or rollout.result().remote().result()[0] == "new"
        assert wait_for_replicas("Model", 1) == (loaders if can_load else old)
        traffic.wait_for_more()
    assert set(traffic.outcomes) == ({"old", "new"} if can_load else {"old"})


def test_an_application_outlives_its_driver_and_needs_none_of_its_files(standing, gate):
    standing.sandbox.write("greetings.py", "def greet(name): return f'hello, {name}'")
    source = """
        import sys
        import greetings
        from covey import serve
        from helpers import Gate

        @serve.deployment
        def greeter(request):
            return greetings.greet(request.query_params["name"])

        serve.run(greeter.bind())
        Gate(sys.argv[1]).wait()
    """
    standing.add("a")
    server = Server.start()
    driver = start_driver(standing.sandbox, source, gate.stem)
    gate.wait_for_arrivals(1)
    [pid] = replicas("greeter")
    driver.kill()
    (standing.sandbox.folder / "greetings.py").unlink()
    assert server.request("/?name=Ada").text == "hello, Ada"
    assert replicas("greeter") == [pid]

    os.kill(pid, signal.SIGKILL)
    wait_until_gone(pid)
    assert server.request("/?name=Grace").text == "hello, Grace"
    serve.delete("default")
    wait_until_all_is_free()


def test_an_idle_application_outlives_the_only_host_that_had_its_weights(standing):
    source = f"""
        import sys
        import numpy
        import covey
        from covey import serve

        @serve.deployment(autoscaling_config=dict(min_replicas=0))
        class Model:
            def __init__(self, weights, stored):
                self.total = weights.sum() + covey.get(stored).sum()

            def __call__(self):
                return self.total

        covey.init(address=sys.argv[1])
        serve.run(Model.bind(numpy.ones({MIB}), covey.put(numpy.ones({MIB}))), route_prefix=None)
    """
    sandbox = standing.sandbox
    standing.add("a")
    run_driver(sandbox, source, sandbox.address, env=on_another_host(sandbox))
    wait_until_gone(*[node["pid"] for node in sandbox.status()["nodes"][2:]])
    standing.restart_head()
    assert replicas("Model") == []
    assert serve.get_app_handle("default").remote().result() == 2 * MIB
    serve.delete("default")
    wait_until_all_is_free()
