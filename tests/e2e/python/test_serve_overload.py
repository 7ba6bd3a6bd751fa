"""More requests than a deployment can take, and callers that do not wait for their answers."""

import asyncio
import os
import time

import numpy as np
import pytest
from helpers import MIB, at, in_task, stored_bytes
from serving import Server, Traffic, replicas, servers, status_of, wait_for_load

import covey
from covey import serve
from covey.serve.exceptions import BackPressureError, RequestCancelledError, RequestTimeoutError
from processes import wait_for


def turnstile(gate, marks, *, is_async=False, **options):
    """Notes the name of each request that runs, and holds it at the gate. Over HTTP it is ?NAME."""

    def enter(request):
        name = request if isinstance(request, str) else request.url.query
        marks.add("ran", name)
        return name

    def blocking(request, *_):
        name = enter(request)
        gate.wait()
        return name

    async def yielding(request, *_):
        name = enter(request)
        await gate.wait_async()
        return name

    options = {"name": "Turnstile", "max_ongoing_requests": 1, **options}
    return serve.deployment(**options)(yielding if is_async else blocking).bind()


def counts():
    return status_of("Turnstile").counts


def test_the_excess_is_refused_while_those_who_came_first_still_wait(server, gate, marks):
    handle = serve.run(turnstile(gate, marks, max_queued_requests=2))
    first = server.send("/?first")
    gate.wait_for_arrivals(1)
    second = handle.remote("second")
    wait_for_load("Turnstile", queued=1, ongoing=1)
    third = server.send("/?third")
    wait_for_load("Turnstile", queued=2, ongoing=1)

    assert [server.request("/?late").status for _ in range(5)] == [503] * 5
    with pytest.raises(BackPressureError, match="max_queued_requests"):
        handle.remote("late").result()
    gate.open()
    answers = [first.answer().text, second.result(), third.answer().text]
    assert answers == marks["ran"] == ["first", "second", "third"]
    wait_for(lambda: (counts().answered, counts().refused) == (3, 6), "the status to count them")
    assert server.request("/?next").text == "next"


def test_by_default_a_queue_takes_a_thousand_requests_but_not_any_number(server, gate):
    @serve.deployment
    def slow_to_start(n):
        return gate.wait() if n == 0 else n

    handle = serve.run(slow_to_start.bind())
    responses = [handle.remote(n) for n in range(12_000)]
    with pytest.raises(BackPressureError):
        responses[-1].result()
    gate.open()
    assert covey.get(responses[1:1005]) == list(range(1, 1005))


def test_requests_that_expire_in_the_queue_never_run(server, gate, marks):
    @serve.deployment(request_timeout_s=0.5, autoscaling_config={"min_replicas": 0})
    class SlowToLoad:
        def __init__(self):
            gate.wait()

        def __call__(self, request):
            marks.add("ran", request if isinstance(request, str) else request.url.query)

    handle = serve.run(SlowToLoad.bind())
    late = handle.remote("late")
    assert server.request("/?late").status == 408
    with pytest.raises(RequestTimeoutError, match="request_timeout_s"):
        late.result()
    gate.open()
    wait_for(lambda: server.request("/?next").status == 200, "an answer")
    assert set(marks["ran"]) == {"next"}


def test_a_queue_that_is_longer_than_its_callers_wait_still_yields_answers(server):
    @serve.deployment(request_timeout_s=0.5, max_ongoing_requests=1)
    async def model():
        await asyncio.sleep(0.1)

    def answered():
        return status_of("model").counts.answered

    handle = serve.run(model.bind())
    # Served in turn, each of these would start with a small part of the time that it needs.
    with Traffic(handle.remote, clients=2):
        wait_for(lambda: status_of("model").counts.expired > 50, "the queue to be too long")
        before = answered()
        wait_for(lambda: answered() >= before + 10, "more answers")


@pytest.mark.parametrize("ongoing", [1, 3], ids=["in the queue", "in the replica"])
def test_requests_whose_callers_left_before_their_turn_never_run(server, gate, marks, ongoing):
    handle = serve.run(turnstile(gate, marks, max_ongoing_requests=ongoing))
    first = server.send("/?first")
    gate.wait_for_arrivals(1)
    exchange, response = server.send("/?hung-up"), handle.remote("cancelled")
    wait_for_load("Turnstile", queued=3 - ongoing, ongoing=ongoing)

    exchange.hang_up()
    response.cancel()
    with pytest.raises(RequestCancelledError):
        response.result()
    wait_for(lambda: counts().cancelled == 2, "both to be counted")
    gate.open()
    assert [first.answer().text, server.request("/?next").text] == marks["ran"] == ["first", "next"]


def test_a_client_that_stops_in_mid_body_takes_no_slot_and_runs_nothing(server, gate, marks):
    serve.run(turnstile(gate, marks, max_queued_requests=1))
    gate.open()
    halves = [server.send_half("/?half") for _ in range(5)]
    assert server.request("/?beside").text == "beside"
    for half in halves:
        half.hang_up()
    assert server.request("/?after").text == "after"
    assert marks["ran"] == ["beside", "after"]


def test_a_hang_up_frees_the_slots_of_a_running_request_and_its_child(server, gate, marks, capfd):
    @serve.deployment(max_ongoing_requests=1)
    class Front:
        def __init__(self, child):
            self.child = child

        async def __call__(self, request):
            return await self.child.remote(request.url.query)

    serve.run(Front.bind(turnstile(gate, marks, is_async=True)))
    pids = replicas("Front") + replicas("Turnstile")
    for count in (1, 2, 3):
        exchange = server.send("/?gone")
        gate.wait_for_arrivals(count)
        exchange.hang_up()
    wait_for_load("Turnstile", queued=0, ongoing=0)
    gate.open()
    assert server.request("/?next").text == "next"
    assert replicas("Front") + replicas("Turnstile") == pids
    assert (status_of("Front").counts.failed, counts().failed) == (0, 0)
    assert "Traceback" not in capfd.readouterr().err


def test_a_hang_up_ends_an_endless_stream(server, marks):
    @serve.deployment(max_ongoing_requests=1)
    def endless(request):
        from starlette.responses import StreamingResponse

        async def parts():
            try:
                while True:
                    yield b"x" * 1000
                    await asyncio.sleep(0)
            finally:
                marks.add("ended")

        return StreamingResponse(parts())

    serve.run(endless.bind())
    for count in (1, 2):
        connection = server.connect()
        connection.request("GET", "/")
        with connection.getresponse() as response:
            assert response.read(5000) == b"x" * 5000
        connection.close()
        marks.wait_for("ended", count)


def test_a_request_that_leaves_is_left_out_of_its_batch(server, gate, marks):
    @serve.deployment(max_ongoing_requests=10)
    class Batcher:
        @serve.batch(max_batch_size=2, batch_wait_timeout_s=3600)
        async def together(self, names):
            marks.add("batch", sorted(names))
            await gate.wait_async()
            return names

        async def __call__(self, request):
            marks.add("came")
            try:
                return await self.together(request.url.query)
            finally:
                marks.add("left")

    serve.run(Batcher.bind())
    before_its_batch = server.send("/?early")
    marks.wait_for("came")
    before_its_batch.hang_up()
    marks.wait_for("left")

    within_its_batch, patient = server.send("/?midway"), server.send("/?patient")
    gate.wait_for_arrivals(1)
    within_its_batch.hang_up()
    wait_for_load("Batcher", queued=0, ongoing=1)
    gate.open()
    assert patient.answer().text == "patient"
    assert marks["batch"] == [["midway", "patient"]]


def test_a_storm_with_hang_ups_adds_replicas_and_replaces_none(server, marks):
    scaling = {"max_replicas": 3, "upscale_delay_s": 0.1, "look_back_period_s": 0.5}

    @serve.deployment(autoscaling_config=scaling, max_ongoing_requests=2, max_queued_requests=4)
    class Model:
        def __init__(self):
            marks.add("started")

        def check_health(self):
            pass

        async def __call__(self, request):
            await request.body()
            time.sleep(0.03)
            return str(os.getpid())

    def leave():
        exchanges = [server.send_half(), server.send(body=b"whole")]
        time.sleep(0.02)
        for exchange in exchanges:
            exchange.hang_up()

    def served_by():
        return {int(answer.text) for answer in storm.outcomes if answer.status == 200}

    serve.run(Model.options(health_check_period_s=0.05).bind())
    with Traffic(lambda: server.request(body=b"whole"), 20) as storm, Traffic(leave, 4) as leavers:
        wait_for(lambda: len(served_by()) == 3, "three replicas to serve")
        leavers.wait_for_more(50)
    assert {answer.status for answer in storm.outcomes} == {200, 503}
    wait_for_load("Model", queued=0, ongoing=0)
    assert replicas("Model") == sorted(marks["started"]) == sorted(served_by())
    assert status_of("Model").counts.failed == 0
    assert server.request(body=b"whole").status == 200


def test_values_are_let_go_however_their_requests_end(server, gate):
    @serve.deployment(max_ongoing_requests=1, max_queued_requests=2)
    def total(value, boxed):
        gate.wait()
        if not boxed:
            raise ValueError("the box is empty")
        return [covey.put(value + covey.get(boxed[0]))]

    handle = serve.run(total.bind())
    answered = handle.remote(np.ones(MIB), [covey.put(np.ones(MIB))])
    gate.wait_for_arrivals(1)
    failed = handle.remote(covey.put(np.ones(MIB)), [])
    cancelled = handle.remote(np.ones(MIB), [covey.put(np.ones(MIB))])
    wait_for_load("total", queued=2, ongoing=1)
    refused = handle.remote(np.ones(MIB), [covey.put(np.ones(MIB))])
    covey.wait([refused])
    assert server.request(body=b"x" * 8 * MIB).status == 503
    cancelled.cancel()
    wait_for(lambda: stored_bytes() >= 24 * MIB, "the store to show the values")

    gate.open()
    assert covey.get(answered.result()[0]).sum() == 2 * MIB
    covey.wait([failed, cancelled], num_returns=2)
    del answered, failed, cancelled, refused
    wait_for(lambda: stored_bytes() < MIB, "the values to go while the deployment stays")


def test_a_replicas_limit_holds_for_all_workers_together(standing, gate, marks):
    standing.add("a")
    standing.add("b")
    Server.start()

    @serve.deployment(max_ongoing_requests=2)
    class Narrow:
        present = 0

        async def __call__(self, _):
            self.present += 1
            marks.add("present", self.present)
            await gate.wait_async()
            await asyncio.sleep(0.01)
            self.present -= 1
            return "through"

    handle = serve.run(Narrow.bind())
    exchanges = [server.send() for server in servers().values() for _ in range(4)]
    responses = [handle.remote(n) for n in range(4)]
    wait_for(lambda: (s := status_of("Narrow")).queued + s.ongoing == 12, "all to be there")
    gate.wait_for_arrivals(2)
    gate.open()
    assert [each.answer().text for each in exchanges] + covey.get(responses) == ["through"] * 12
    assert in_task(lambda: handle.remote(0).result(), **at("b")) == "through"
    assert max(marks["present"]) == 2


def test_a_request_does_not_wait_at_a_replica_that_another_worker_has_filled(standing, gate, marks):
    standing.add("a")
    server = Server.start()
    handle = serve.run(turnstile(gate, marks, num_replicas=2))
    response = handle.remote("first")
    gate.wait_for_arrivals(1)
    exchange = server.send("/?second")
    assert sorted(gate.wait_for_arrivals(2)) == replicas("Turnstile")
    gate.open()
    assert (response.result(), exchange.answer().text) == ("first", "second")
