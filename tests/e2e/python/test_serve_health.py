"""Which replicas are replaced and which are kept: the busy, the stuck, the frozen and the sick."""

import asyncio
import ctypes
import os
import signal
import time

import pytest
from helpers import Gate, wait_until_gone
from serving import SMALL, Server, Traffic, replicas, status_of, wait_for_replicas

import covey
from covey import serve
from covey.serve.exceptions import RequestTimeoutError
from processes import wait_for

CHECK_TIMEOUT_S = 0.5
QUICK_CHECKS = {"health_check_period_s": 0.05, "health_check_timeout_s": CHECK_TIMEOUT_S}


def bundle(deployments):
    """Runs them side by side, and returns their handles by name."""

    @serve.deployment(**SMALL)
    class Front:
        def __init__(self, *children):
            pass

    serve.run(Front.bind(*[each.bind() for each in deployments]))
    return {each.name: serve.get_deployment_handle(each.name, "default") for each in deployments}


def test_a_replica_that_is_busy_for_ten_timeouts_is_kept(server):
    seconds = int(10 * CHECK_TIMEOUT_S)

    class Sleeps:
        def __call__(self):
            time.sleep(seconds)
            return os.getpid()

    class BlocksItsLoop:
        async def __call__(self):
            time.sleep(seconds)
            return os.getpid()

    class HoldsTheGil:
        def __call__(self):
            ctypes.PyDLL(None).sleep(seconds)
            return os.getpid()

    async def async_check(self):
        pass

    checks = {
        "": {},
        "Checked": {"check_health": lambda self: None},
        "CheckedInItsLoop": {"check_health": async_check},
    }
    deployment = serve.deployment(max_ongoing_requests=1, **QUICK_CHECKS, **SMALL)
    handles = bundle(
        [
            deployment(type(base.__name__ + suffix, (base,), check))
            for base in (Sleeps, BlocksItsLoop, HoldsTheGil)
            for suffix, check in checks.items()
        ]
    )
    before = {name: status_of(name).replicas for name in handles}
    responses = {name: handle.remote() for name, handle in handles.items()}
    for name, response in responses.items():
        assert response.result() == before[name][0].pid
    assert {name: status_of(name).replicas for name in handles} == before


def test_a_handler_that_outruns_the_request_timeout_costs_its_replica(server):
    def sleeps(should_hang):
        return time.sleep(3600) if should_hang else os.getpid()

    def holds_the_gil(should_hang):
        return ctypes.PyDLL(None).sleep(3600) if should_hang else os.getpid()

    async def blocks_its_loop(should_hang):
        return time.sleep(3600) if should_hang else os.getpid()

    deployment = serve.deployment(request_timeout_s=1, health_check_period_s=0.1, **SMALL)
    handles = bundle([deployment(each) for each in (sleeps, holds_the_gil, blocks_its_loop)])
    stuck = {name: replicas(name)[0] for name in handles}
    for response in [handle.remote(True) for handle in handles.values()]:
        with pytest.raises(RequestTimeoutError):
            response.result()

    wait_until_gone(*stuck.values())
    for name, handle in handles.items():
        [fresh] = wait_for_replicas(name, 1)
        assert handle.remote(False).result() == fresh != stuck[name]
        assert "stuck" in status_of(name).last_change


def test_a_stuck_replica_gets_no_more_traffic_though_it_has_free_slots(cluster, marks):
    @serve.deployment(num_replicas=2, max_ongoing_requests=100)
    def model(request):
        if request.url.query == "hang":
            marks.add("stuck")
            time.sleep(3600)
        return str(os.getpid())

    server = Server.start(request_timeout_s=2)
    serve.run(model.bind())
    assert server.request("/?hang").status == 408
    [stuck] = marks["stuck"]
    wait_for(lambda: stuck not in replicas("model", "RUNNING"), "it to be found out")
    assert {exchange.answer().status for exchange in [server.send() for _ in range(20)]} == {200}
    assert stuck not in wait_for_replicas("model", 2)
    serve.shutdown()


def test_time_spent_behind_other_requests_does_not_make_a_replica_stuck(server):
    def in_turn(_):
        time.sleep(0.1)

    async def after_a_pause(_):
        await asyncio.sleep(0)
        time.sleep(0.1)

    class Batched:
        @serve.batch(max_batch_size=1)
        async def __call__(self, items):
            await asyncio.sleep(0.1)
            return items

    options = {"max_ongoing_requests": 100, "request_timeout_s": 1.5, "health_check_period_s": 0.05}
    deployment = serve.deployment(**options, **SMALL)
    handles = bundle([deployment(each) for each in (in_turn, after_a_pause, Batched)])
    before = {name: status_of(name).replicas for name in handles}
    for _ in range(2):
        responses = [handle.remote(n) for n in range(40) for handle in handles.values()]
        covey.wait(responses, num_returns=len(responses))
    wait_for(lambda: all(status_of(name).counts.expired for name in handles), "expiries")
    assert {name: status_of(name).replicas for name in handles} == before


def test_a_frozen_replica_is_replaced_and_its_requests_go_to_another(server):
    @serve.deployment(num_replicas=2, **QUICK_CHECKS)
    def model():
        return os.getpid()

    handle = serve.run(model.bind())
    frozen, sound = replicas("model")
    os.kill(frozen, signal.SIGSTOP)
    assert frozen not in covey.get([handle.remote() for _ in range(20)])
    wait_until_gone(frozen)
    assert sound in wait_for_replicas("model", 2)


def patient(marks, gate, loading, **options):
    """Fails its check while its pid is marked "sick". Replacements wait at the gate `loading`."""
    count = options.setdefault("num_replicas", 2)

    @serve.deployment(health_check_period_s=0.05, **options)
    class Patient:
        def __init__(self):
            if marks.add("started") > count:
                loading.wait()

        def check_health(self):
            if os.getpid() in marks["sick"]:
                marks.add(f"failed-{os.getpid()}")
                raise RuntimeError("the database is away")

        async def __call__(self, should_wait=False):
            if should_wait:
                await gate.wait_async()
            return os.getpid()

    return serve.run(Patient.bind())


@pytest.fixture
def loading(tmp_path):
    return Gate(tmp_path / "loading")


def sicken(marks, *pids):
    for pid in pids:
        marks.add("sick", pid)


def answerers(handle):
    return set(covey.get([handle.remote() for _ in range(30)]))


def test_a_sick_replica_gets_no_traffic_and_goes_once_another_is_ready(server, marks, loading):
    handle = patient(marks, None, loading)
    sick, sound = replicas("Patient")
    sicken(marks, sick)
    loading.wait_for_arrivals(1)
    wait_for(lambda: answerers(handle) == {sound}, "the sick one to be left out")
    [status] = [replica for replica in status_of("Patient").replicas if replica.pid == sick]
    assert status.state == "UNHEALTHY"
    assert "the database is away" in status.reason

    loading.open()
    wait_until_gone(sick)
    assert wait_for_replicas("Patient", 2) == sorted([sound, *loading.arrivals()])


def test_a_sick_replica_finishes_its_requests_before_it_goes(server, marks, gate, loading):
    handle = patient(marks, gate, loading, num_replicas=1, graceful_shutdown_timeout_s=0.1)
    response = handle.remote(should_wait=True)
    [sick] = gate.wait_for_arrivals(1)
    loading.open()
    sicken(marks, sick)
    wait_for(lambda: answerers(handle) == set(loading.arrivals()), "another to take over")
    marks.wait_for(f"failed-{sick}", len(marks[f"failed-{sick}"]) + 10)
    gate.open()
    assert response.result() == sick
    wait_until_gone(sick)


def test_when_all_fail_their_checks_all_keep_serving_and_stay_if_they_recover(
    server, marks, loading
):
    handle = patient(marks, None, loading, num_replicas=3, **SMALL)
    pids = replicas("Patient")
    with Traffic(lambda: handle.remote().result(), clients=3) as traffic:
        sicken(marks, *pids)
        wait_for(lambda: replicas("Patient", "UNHEALTHY") == pids, "all to be unhealthy")
        wait_for(lambda: answerers(handle) == set(pids), "all to serve")
        loading.wait_for_arrivals(1)
        traffic.wait_for_more(30)
        assert len(loading.arrivals()) == 1
        marks.clear("sick")
        assert wait_for_replicas("Patient", 3) == pids
    assert set(traffic.outcomes) <= set(pids)


def test_with_no_spare_cpu_sick_replicas_are_replaced_in_turn(server, marks, loading):
    handle = patient(marks, None, loading, ray_actor_options={"num_cpus": 2})
    pids = replicas("Patient")
    sicken(marks, *pids)
    loading.wait_for_arrivals(1)
    [last] = answerers(handle)
    assert last in pids
    with Traffic(lambda: handle.remote().result()) as traffic:
        loading.open()
        wait_until_gone(*pids)
        fresh = wait_for_replicas("Patient", 2)
    assert set(traffic.outcomes) <= {last, *fresh}


def test_a_check_that_hangs_in_an_idle_replica_counts_as_failing(server, marks):
    @serve.deployment(**QUICK_CHECKS)
    class Hangs:
        def check_health(self):
            if os.getpid() in marks["sick"]:
                time.sleep(3600)

    serve.run(Hangs.options(graceful_shutdown_timeout_s=1).bind())
    [sick] = replicas("Hangs")
    sicken(marks, sick)
    wait_until_gone(sick)
    assert wait_for_replicas("Hangs", 1) != [sick]
