"""Inside a replica: its life, the kinds of handler, cancellation, and whose time is whose."""

import asyncio
import concurrent.futures
import contextvars
import ctypes
import logging
import os
import sys
import threading
import time

import pytest
from helpers import MIB, Refusal, echo, wait_until_gone
from serving import SMALL, replicas, status_of

import covey
from covey import serve
from covey.exceptions import ActorDiedError, RayTaskError
from covey.serve.exceptions import RayServeException, RequestCancelledError, RequestTimeoutError
from processes import wait_for

pytestmark = pytest.mark.usefixtures("server")


@serve.deployment(**SMALL)
class Runner:
    """Runs the test's own function as its handler."""

    def __call__(self, function, *args):
        return function(*args)


def on_main_thread():
    return threading.current_thread() is threading.main_thread()


def wait_for_replacement(pid):
    wait_for(lambda: replicas("Runner", "RUNNING") not in ([], [pid]), "another replica")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_replicas_life_from_its_constructor_to_its_finalizer(marks, is_async):
    def step(name):
        def plain(self, *args):
            marks.add("checks" if name == "check" else "life", [name, on_main_thread(), *args])

        async def awaited(self, *args):
            await asyncio.sleep(0)
            plain(self, *args)

        return awaited if is_async else plain

    @serve.deployment(user_config={"k": 1}, health_check_period_s=0.05, **SMALL)
    class Model:
        __init__ = step("init")
        reconfigure = step("reconfigure")
        check_health = step("check")
        __call__ = step("call")
        __del__ = step("del")

    serve.run(Model.bind("weights")).remote().result()
    serve.run(Model.options(user_config={"k": 2}).bind("weights"))
    assert marks.wait_for("checks", 3)[:3] == [["check", is_async]] * 3
    serve.delete("default")
    assert marks["life"] == [
        ["init", True, "weights"],
        ["reconfigure", True, {"k": 1}],
        ["call", True],
        ["reconfigure", True, {"k": 2}],
        ["del", True],
    ]


def test_mistakes_reach_the_caller_and_harm_no_replica():
    def refuse():
        raise Refusal(7, reason="no")

    handle = serve.run(Runner.bind())
    pid = handle.remote(os.getpid).result()
    with pytest.raises(Refusal, match=r"(?s)Runner.__call__.*in refuse") as caught:
        handle.remote(refuse).result()
    assert isinstance(caught.value, RayTaskError) and caught.value.cause.code == 7
    with pytest.raises(RayServeException, match="no method 'predict'; it has __call__"):
        handle.predict.remote().result()
    with pytest.raises(TypeError, match="is a generator; call it with"):
        handle.remote(lambda: (n for n in range(2))).result()
    with pytest.raises(TypeError, match="is no generator"):
        list(handle.options(stream=True).remote(os.getpid))
    with pytest.raises(TypeError, match="lock"):
        handle.remote(threading.Lock).result()
    assert handle.remote(os.getpid).result() == pid


def test_an_http_handlers_exception_is_printed_once(server, capfd):
    @serve.deployment(**SMALL)
    def divide(request):
        divisor = int(request.query_params["by"])
        print("the end", 1 / divisor, file=sys.stderr)

    def printed():
        pieces.append(capfd.readouterr().err)
        return "the end" in "".join(pieces)

    pieces = []
    serve.run(divide.bind())
    assert [server.request(f"/?by={n}").status for n in (0, 1)] == [500, 200]
    wait_for(printed, "the replica's output")
    assert "".join(pieces).count("ZeroDivisionError") == "".join(pieces).count("1 / divisor") == 1


def test_a_deployments_logger_prints_from_its_level_on(server, capfd):
    def log(word):
        logging.getLogger("ray.serve").debug("debug %s", word)
        logging.getLogger("covey.serve").info("info %s", word)

    def printed():
        pieces.append(capfd.readouterr().err)
        return all(f"INFO info {word}" in "".join(pieces) for word in ("plain", "loud"))

    pieces = []
    for name, config in {"plain": None, "loud": {"log_level": "DEBUG"}}.items():
        app = serve.deployment(log, **SMALL).bind()
        serve.run(app, name=name, route_prefix=None, logging_config=config).remote(name).result()
    wait_for(printed, "the replicas' output")
    assert "debug loud" in "".join(pieces) and "debug plain" not in "".join(pieces)


def test_a_pool_of_processes_does_not_hold_up_a_replicas_exit():
    @serve.deployment(graceful_shutdown_timeout_s=3600, **SMALL)
    class Pooled:
        def __init__(self):
            self.pool = concurrent.futures.ProcessPoolExecutor(1)

        def __call__(self):
            return self.pool.submit(os.getpid).result()

    child = serve.run(Pooled.bind()).remote().result()
    serve.delete("default")
    wait_until_gone(child)


@pytest.mark.parametrize("leave", [sys.exit, os._exit])
def test_a_handler_that_exits_is_a_crash(leave):
    handle = serve.run(Runner.bind())
    pid = handle.remote(os.getpid).result()
    with pytest.raises(ActorDiedError):
        handle.remote(leave, 0).result()
    assert handle.remote(os.getpid).result() != pid


def test_large_arguments_references_and_bodies_arrive_whole(server):
    @serve.deployment(**SMALL)
    class Sizes:
        def of(self, *values):
            return [len(value) for value in values]

        async def __call__(self, request):
            return await request.body()

    handle = serve.run(Sizes.bind())
    large = os.urandom(3 * MIB)
    sizes = handle.of.remote(large, covey.put(large), echo.remote("four")).result()
    assert sizes == [3 * MIB, 3 * MIB, 4]
    assert server.request(body=large).body == large


def test_each_request_has_a_task_and_a_context_of_its_own(gate):
    import anyio

    async def keep(value):
        variable = sys.__dict__.setdefault("variable", contextvars.ContextVar("variable"))
        before = variable.get(None)
        variable.set(value)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.001):
                await asyncio.Event().wait()
        async with anyio.create_task_group() as group:
            group.start_soon(anyio.sleep_forever)
            await anyio.to_thread.run_sync(gate.wait)
            group.cancel_scope.cancel()
        return before, variable.get(), asyncio.current_task().get_name()

    handle = serve.run(Runner.bind())
    responses = [handle.remote(keep, n) for n in range(3)]
    gate.wait_for_arrivals(3)
    gate.open()
    responses.append(handle.remote(keep, 3))
    before, after, tasks = zip(*(response.result() for response in responses), strict=True)
    assert (before, after, len(set(tasks))) == ((None,) * 4, (0, 1, 2, 3), 4)


def test_a_cancelled_sync_handler_runs_to_its_end_and_the_one_behind_it_never_starts(gate, marks):
    handle = serve.run(Runner.bind())
    running = handle.remote(lambda: (gate.wait(), marks.add("ran", "first")))
    gate.wait_for_arrivals(1)
    waiting = handle.remote(marks.add, "ran", "second")
    last = handle.remote(marks.add, "ran", "third")
    for response in running, waiting:
        response.cancel()
        with pytest.raises(RequestCancelledError):
            response.result()
    # By the time of another answer from the worker, the replica has been told.
    covey.get(echo.remote(None))
    gate.open()
    last.result()
    assert marks["ran"] == ["first", "third"]


def test_a_cancel_reaches_an_async_handler_and_its_own_child_alone(gate, marks):
    @serve.deployment(**SMALL)
    class Link:
        def __init__(self, child=None):
            self.child = child
            self.both = asyncio.Barrier(2)

        async def __call__(self, name):
            try:
                if self.child is None:
                    return await gate.wait_async() or name
                # The other request runs in between.
                await self.both.wait()
                return await asyncio.shield(self.child.remote(name))
            except asyncio.CancelledError:
                marks.add("cancelled", [name, self.child is None])
                raise

    handle = serve.run(Link.bind(Link.bind()))
    doomed, spared = handle.remote("doomed"), handle.remote("spared")
    gate.wait_for_arrivals(2)
    doomed.cancel()
    marks.wait_for("cancelled", 2)
    gate.open()
    assert spared.result() == "spared"
    assert sorted(marks["cancelled"]) == [["doomed", False], ["doomed", True]]


@pytest.mark.parametrize("is_async", [False, True])
def test_an_endless_generator_leaves_room_for_others_and_is_closed(marks, is_async):
    def plain():
        try:
            while True:
                time.sleep(0.001)
                yield "more"
        finally:
            marks.add("closed")

    async def awaited():
        try:
            while True:
                time.sleep(0.001)
                yield "more"
        finally:
            await asyncio.sleep(0)
            marks.add("closed")

    handle = serve.run(Runner.bind())
    stream = handle.options(stream=True).remote(awaited if is_async else plain)
    assert next(stream) == "more"
    pid = handle.remote(os.getpid).result()
    stream.cancel()
    assert marks.wait_for("closed") == [pid]


def test_a_sync_route_on_a_thread_keeps_its_slot_after_a_hang_up(server, gate, marks):
    import fastapi

    app = fastapi.FastAPI()

    @serve.deployment(max_ongoing_requests=1, **SMALL)
    @serve.ingress(app)
    class Routes:
        @app.get("/{name}")
        def work(self, name: str):
            marks.add("steps", [f"{name} begins", threading.get_native_id()])
            gate.wait()
            marks.add("steps", [f"{name} ends", threading.get_native_id()])

    serve.run(Routes.bind())
    first = server.send("/first")
    gate.wait_for_arrivals(1)
    first.hang_up()
    wait_for(lambda: status_of("Routes").counts.cancelled, "the cancel")
    second = server.send("/second")
    wait_for(lambda: status_of("Routes").queued, "the second request to queue")
    gate.open()
    assert second.answer().status == 200
    steps, threads = zip(*marks["steps"], strict=True)
    assert steps == ("first begins", "first ends", "second begins", "second ends")
    assert len(set(threads)) == 1


def test_a_handler_that_holds_the_interpreter_lock_is_only_busy():
    def hold():
        ctypes.PyDLL(None).sleep(2)
        return os.getpid()

    quick = Runner.options(health_check_period_s=0.05, health_check_timeout_s=0.5)
    handle = serve.run(quick.bind())
    assert handle.remote(hold).result() == handle.remote(os.getpid).result()


def test_a_handler_that_goes_on_after_its_cancel_is_stuck():
    async def stubborn():
        while True:
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                continue

    handle = serve.run(Runner.options(request_timeout_s=0.5).bind())
    (pid,) = replicas("Runner")
    with pytest.raises(RequestTimeoutError):
        handle.remote(stubborn).result()
    wait_for_replacement(pid)


def test_a_background_step_that_blocks_the_loop_for_good_is_stuck():
    def start():
        asyncio.get_running_loop().call_soon(threading.Event().wait, context=contextvars.Context())
        return os.getpid()

    handle = serve.run(Runner.options(request_timeout_s=0.5, health_check_period_s=0.1).bind())
    wait_for_replacement(handle.remote(start).result())
