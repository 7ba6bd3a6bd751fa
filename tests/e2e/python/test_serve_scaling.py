"""The number of replicas follows the load, down to none and back."""

import os
import time

import pytest
from helpers import Gate, available, run, wait_until_gone
from serving import on_another_host, replicas, status_of, wait_for_load, wait_for_replicas
from standing import start_driver

import covey
from covey import serve
from covey.exceptions import RayActorError
from processes import wait_for

QUICKLY = {"upscale_delay_s": 0.1, "downscale_delay_s": 0.1, "look_back_period_s": 0.3}


def model(marks, gate, loading=None, **options):
    """Requests that ask to wait do so at the gate, and replicas after the first at `loading`."""

    @serve.deployment(**options)
    class Model:
        def __init__(self):
            if marks.add("started") > 1 and loading:
                loading.wait()

        async def __call__(self, should_wait=False):
            if should_wait is True:
                await gate.wait_async()
            return os.getpid()

        def __del__(self):
            marks.add("ended")

    return Model.bind()


def scaled(**scaling):
    return {"autoscaling_config": QUICKLY | scaling}


def test_replicas_are_added_for_the_load_and_go_with_it(server, marks, gate):
    handle = serve.run(model(marks, gate, max_ongoing_requests=2, **scaled(max_replicas=3)))
    responses = [handle.remote(True) for _ in range(3)]
    wait_for_replicas("Model", 2)
    assert status_of("Model").target_replicas == 2

    responses += [handle.remote(True) for _ in range(20)]
    pids = wait_for_replicas("Model", 3)
    wait_for_load("Model", queued=17, ongoing=6)
    reason_to_grow = status_of("Model").last_change
    gate.open()
    assert set(covey.get(responses)) == set(pids)

    [kept] = wait_for_replicas("Model", 1)
    assert sorted(marks["started"]) == sorted([kept, *marks["ended"]]) == pids
    assert "requests" in reason_to_grow != status_of("Model").last_change
    wait_for(lambda: available() == 3, "their CPUs to be free")


def test_a_spike_that_is_shorter_than_the_delay_adds_nothing(server, marks, gate):
    options = scaled(max_replicas=3, upscale_delay_s=3600)
    handle = serve.run(model(marks, gate, **options))
    responses = [handle.remote(True) for _ in range(20)]
    wait_for_load("Model", queued=15, ongoing=5)
    gate.open()
    assert len(set(covey.get(responses))) == 1
    wait_for_load("Model", queued=0, ongoing=0)
    assert status_of("Model").target_replicas == len(marks["started"]) == 1


def test_it_scales_to_zero_and_wakes_without_delay_for_either_kind_of_request(server, marks):
    handle = serve.run(model(marks, None, **scaled(min_replicas=0, upscale_delay_s=3600)))
    assert (replicas("Model"), available()) == ([], 4)
    answers = []
    for request in (lambda: handle.remote().result(), lambda: server.request().json()):
        answers.append(request())
        wait_for_replicas("Model", 0)
        wait_for(lambda: available() == 4, "its CPU to be free")
    assert answers == marks["started"] == marks["ended"]


def test_a_deployment_inherits_no_load_from_one_that_had_its_name(server, marks):
    sleepy = model(marks, None, autoscaling_config={"min_replicas": 0})
    serve.run(sleepy).remote().result()
    serve.delete("default")
    handle = serve.run(sleepy)
    assert replicas("Model") == []
    covey.get([handle.remote(), handle.remote()])
    wait_for(lambda: status_of("Model").counts.answered >= 2, "its own requests to be counted")
    assert status_of("Model").counts.answered == 2


def test_tasks_that_hold_every_cpu_can_wake_a_deployment(server, marks, gate):
    handle = serve.run(model(marks, None, **scaled(min_replicas=0, downscale_delay_s=3600)))
    refs = [run.remote(lambda: gate.wait() or handle.remote().result()) for _ in range(8)]
    gate.wait_for_arrivals(4)
    gate.open()
    assert covey.get(refs) == marks["started"] * 8


def test_a_replica_that_loads_gets_no_traffic_and_is_the_first_to_go(server, marks, gate, tmp_path):
    loading = Gate(tmp_path / "loading")
    options = scaled(max_replicas=3) | {"graceful_shutdown_timeout_s": 3600}
    handle = serve.run(model(marks, gate, loading, **options))
    [first] = replicas("Model")
    responses = [handle.remote(True) for _ in range(20)]
    loaders = loading.wait_for_arrivals(2)
    assert status_of("Model").status == "UPSCALING"
    gate.open()
    assert covey.get(responses) == [first] * 20
    wait_until_gone(*loaders)
    assert wait_for_replicas("Model", 1) == [first]


def test_a_replica_that_is_to_go_finishes_its_requests_and_gets_no_more(server, marks, gate):
    options = {"max_ongoing_requests": 2, "graceful_shutdown_timeout_s": 3600}
    options |= scaled(max_replicas=2, initial_replicas=2, target_ongoing_requests=100)
    slowly = {**options, "autoscaling_config": options["autoscaling_config"] | {"min_replicas": 2}}
    handle = serve.run(model(marks, gate, version="1", **slowly))
    responses = [handle.remote(True) for _ in range(2)]
    pids = gate.wait_for_arrivals(2)
    assert sorted(pids) == replicas("Model")

    serve.run(model(marks, gate, version="1", **options))
    [leaving] = wait_for(lambda: replicas("Model", "STOPPING"), "one to drain")
    [staying] = set(pids) - {leaving}
    assert set(covey.get([handle.remote() for _ in range(20)])) == {staying}
    gate.open()
    assert sorted(covey.get(responses)) == sorted(pids)
    assert wait_for_replicas("Model", 1) == [staying]
    assert marks["ended"] == [leaving]


def test_draining_ends_at_the_graceful_shutdown_timeout(server, marks, gate):
    handle = serve.run(model(marks, gate, graceful_shutdown_timeout_s=0.2))
    response = handle.remote(True)
    pids = gate.wait_for_arrivals(1)
    serve.delete("default")
    with pytest.raises(RayActorError, match="graceful_shutdown_timeout_s"):
        response.result()
    wait_until_gone(*pids)


def test_replicas_that_find_no_room_say_so_and_hold_up_nothing(server, marks, gate):
    options = scaled(max_replicas=3) | {"ray_actor_options": {"num_cpus": 3}}
    handle = serve.run(model(marks, gate, **options))
    pids = replicas("Model")
    responses = [handle.remote(True) for _ in range(20)]

    def reasons():
        return [each.reason for each in status_of("Model").replicas if each.state == "PENDING"]

    wait_for(lambda: any("CPU" in reason for reason in reasons()), "a reason")
    gate.open()
    assert covey.get(responses) == pids * 20
    assert wait_for_replicas("Model", 1) == pids


@pytest.mark.parametrize("shares_a_worker", [True, False], ids=["shared worker", "own worker"])
def test_a_killed_clients_requests_keep_no_replica_awake(standing, marks, gate, shares_a_worker):
    source = """
        import sys
        import covey
        from covey import serve

        covey.init(address=sys.argv[1])
        handle = serve.get_app_handle("default")
        covey.get([handle.remote(True) for _ in range(10)])
    """
    sandbox = standing.sandbox
    standing.add("a")
    options = scaled(min_replicas=0) | {"max_ongoing_requests": 1}
    handle = serve.run(model(marks, gate, **options), route_prefix=None)
    env = None if shares_a_worker else on_another_host(sandbox)
    client = start_driver(sandbox, source, sandbox.address, env=env)
    gate.wait_for_arrivals(1)
    wait_for_load("Model", queued=9, ongoing=1)

    client.kill()
    wait_for_replicas("Model", 0)
    # Only time can show that nothing happens. This is several turns of the autoscaler.
    time.sleep(3 * QUICKLY["look_back_period_s"])
    assert (replicas("Model"), len(marks["started"])) == ([], 1)
    assert [handle.remote().result()] == marks["started"][1:]
    assert len(gate.arrivals()) == 1
