"""Handles and responses: they work wherever they are sent, and say how a request ended."""

import asyncio
import contextlib
import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import MIB, SHARED_CLUSTER, Counter, Refusal, echo, in_actor, in_task, stored_bytes
from serving import SMALL, status_of, wait_for_load
from tuners import fit, grid, last

import covey
from covey import serve, tune
from covey.serve.exceptions import (
    BackPressureError,
    DeploymentUnavailableError,
    RayServeException,
    RequestCancelledError,
)
from processes import wait_for

pytestmark = pytest.mark.usefixtures("server")


@serve.deployment(**SMALL)
class Model:
    def __init__(self, factor=2):
        self.factor = factor

    def __call__(self, x):
        return self.factor * x

    async def after(self, gate, value=None):
        await gate.wait_async()
        return value

    def run(self, function, *args):
        return function(*args)

    async def count(self, stop, gate=None):
        for number in range(stop):
            yield number
        if gate:
            await gate.wait_async()
        raise Refusal(stop, reason="no more")


@serve.deployment(**SMALL)
class Relay:
    def __init__(self, model):
        self.model = model

    async def __call__(self, *args):
        return await self.model.after.remote(*args)


def call(model, x):
    return model.remote(x).result()


async def awaited(response):
    return await response


READERS = [lambda each: each.result(), lambda each: asyncio.run(awaited(each)), covey.get]


def test_a_handle_serves_a_sweep():
    def trial(config, model):
        x = config["x"]
        tune.report({"y": call(model, x), "z": covey.get(config["model"].remote(x))})

    model = serve.run(Model.bind())
    space = grid(x=range(50)) | {"model": model}
    results = fit(tune.with_parameters(trial, model=model), space, reuse_actors=True)
    assert last(results, "y") == last(results, "z") == [2 * x for x in range(50)]


def test_a_handle_is_a_name_that_can_be_stored_nested_and_shared():
    model = serve.run(Model.bind())
    stored = covey.put({"models": [model]})
    assert [call(covey.get(stored)["models"][0], x) for x in range(3)] == [0, 2, 4]
    assert call(covey.get(echo.remote(model)), 3) == in_task(call, model, 3) == 6
    assert model.run.remote(lambda own: own, model).result() == model
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(call, [model] * 200, range(200))) == list(range(0, 400, 2))

    same = [
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        serve.get_app_handle("default"),
    ]
    assert {model, serve.get_deployment_handle("Model", "default"), *same} == {model}
    assert model != model.run == model.options(method_name="run")


def test_a_handle_outlasts_its_session():
    model = serve.run(Model.bind(), route_prefix=None)
    assert call(model, 1) == 2
    covey.shutdown()
    revived = pickle.loads(pickle.dumps(model))
    assert not covey.is_initialized()

    covey.init(**SHARED_CLUSTER)
    serve.run(Model.bind(3), route_prefix=None)
    assert call(model, 1) == call(revived, 1) == 3


def test_an_actor_deploys_a_model_and_passes_its_handle_on_again_and_again():
    @covey.remote
    class Owner:
        def __init__(self):
            serve.start(detached=True)
            deployment = Model.options(name="m", route_prefix=None)
            deployment.deploy(5)
            self.model, self.caller = deployment.get_handle(), Counter.remote()

        def ask(self, x):
            return in_actor(self.caller, lambda model: covey.get(model.remote(x)), self.model)

    owner = Owner.remote()
    assert [covey.get(owner.ask.remote(x)) for x in range(3)] == [0, 5, 10]
    covey.kill(owner)
    assert call(serve.get_deployment("m").get_handle(), 3) == 15


def test_a_response_stands_for_a_reference(gate):
    model = serve.run(Model.bind())
    slow, quick = model.after.remote(gate, 5), model.remote(1)
    doubled, echoed = model.remote(x=slow), echo.remote(slow)
    assert covey.wait([slow, quick]) == ([quick], [slow])
    with pytest.raises(TimeoutError):
        slow.result(timeout_s=0.01)
    gate.open()
    assert covey.get([slow, doubled, echoed]) == [5, 10, 5]
    assert covey.get([asyncio.run(slow._to_object_ref()), slow._to_object_ref_sync()]) == [5, 5]

    with pytest.raises(RayServeException, match="not serializable"):
        model.remote([slow])

    async def blocks_the_loop():
        return slow.result()

    with pytest.raises(RuntimeError, match="await response"):
        asyncio.run(blocks_the_loop())


@pytest.mark.parametrize("place", ["driver", "replica"])
def test_a_wait_that_is_given_up_ends_its_request_unless_that_is_still_wanted(gate, place):
    async def give_up(model):
        dropped, kept, passed = (model.after.remote(gate, n) for n in range(3))
        echoed = echo.remote(passed)
        for response in (dropped, kept, passed):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(response, 0.01)
        del dropped, passed, response
        while status_of("Model").counts.cancelled < 1:
            await asyncio.sleep(0.01)
        gate.open()
        return await kept, await echoed

    model = serve.run(Model.bind())
    if place == "driver":
        assert asyncio.run(give_up(model)) == (1, 2)
    else:
        assert model.run.remote(give_up, model).result() == (1, 2)


def test_references_that_pass_through_a_handle_are_released():
    # Earlier tests' tracebacks keep their responses alive in cycles.
    gc.collect()
    model = serve.run(Model.bind())
    value = covey.put(b"x" * MIB)
    inside = model.run.remote(lambda refs: [covey.put(covey.get(refs[0]))], [value])
    assert covey.get(inside.result()) == [model.run.remote(bytes, value).result()]
    assert model.remote(b"y" * MIB).result() == b"yy" * MIB
    wait_for(lambda: stored_bytes() >= 2 * MIB, "the values to be counted")
    del value, inside
    wait_for(lambda: stored_bytes() == 0, "the store to be empty")


def test_a_stream_gives_values_and_then_its_error(gate):
    count = serve.run(Model.bind()).options(stream=True).count
    stream = count.remote(2)
    assert [next(stream), next(stream)] == [0, 1]
    with pytest.raises(Refusal, match="no more"):
        next(stream)
    assert list(stream) == []

    async def cancel_half_way():
        stream = count.remote(1, gate)
        assert await anext(stream) == 0
        stream.cancel()
        await anext(stream)

    with pytest.raises(RequestCancelledError):
        asyncio.run(cancel_half_way())


def test_each_way_to_read_a_response_gives_the_same_error(gate):
    narrow = Model.options(max_ongoing_requests=1, max_queued_requests=1)
    hasty = Model.options(name="Hasty", request_timeout_s=0.2)
    relay = serve.run(Relay.bind(narrow.bind()))
    model = serve.get_deployment_handle("Model", "default")
    running = model.after.remote(gate, "done")
    gate.wait_for_arrivals(1)
    queued = model.after.remote(gate)
    wait_for_load("Model", queued=1, ongoing=1)
    failures = [
        (model.remote(1), BackPressureError),
        (relay.remote(gate), BackPressureError),
        (hasty.get_handle().remote(1), DeploymentUnavailableError),
    ]
    covey.wait([response for response, _ in failures], num_returns=len(failures))
    queued.cancel()
    hasty.deploy()
    failures += [
        (queued, RequestCancelledError),
        (hasty.get_handle().after.remote(gate), TimeoutError),
    ]
    for response, error in failures:
        for read in READERS:
            with pytest.raises(error):
                read(response)
    gate.open()
    assert [read(running) for read in READERS] == ["done"] * 3


def test_a_stream_that_is_dropped_frees_its_slot():
    @serve.deployment(max_ongoing_requests=1, **SMALL)
    async def endless():
        while True:
            yield 1
            await asyncio.sleep(0.01)

    handle = serve.run(endless.bind(), route_prefix=None).options(stream=True)
    assert [next(handle.remote()) for _ in range(3)] == [1, 1, 1]


def test_a_replica_that_waits_for_its_own_slot_is_told():
    @serve.deployment(max_ongoing_requests=1, **SMALL)
    def itself(handle):
        return handle.remote(None).result()

    handle = serve.run(itself.bind(), route_prefix=None)
    with pytest.raises(covey.exceptions.DeadlockError):
        handle.remote(handle).result()
