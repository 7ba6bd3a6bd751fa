"""Async and threaded actors, `await` and futures."""

import asyncio
import concurrent.futures
import threading

import pytest
from helpers import Counter, after, echo, run

import covey
from covey.exceptions import ActorDiedError

pytestmark = pytest.mark.usefixtures("cluster")


@covey.remote
class Latch:
    def __init__(self):
        self.event = asyncio.Event()
        self.waiting = self.most_waiting = 0

    async def wait(self, gate=None):
        self.waiting += 1
        self.most_waiting = max(self.most_waiting, self.waiting)
        await (gate.wait_async() if gate else self.event.wait())
        self.waiting -= 1
        return self.most_waiting

    def release(self):
        self.event.set()

    async def unwrap(self, box):
        return await box[0]

    async def leave(self):
        covey.actor.exit_actor()


def test_an_async_actor_runs_a_thousand_calls_at_once():
    latch = Latch.remote()
    waiting = [latch.wait.remote() for _ in range(999)]
    latch.release.remote()
    assert covey.get(waiting) == [999] * 999


def test_max_concurrency_limits_an_async_actor(gate):
    latch = Latch.options(max_concurrency=3).remote()
    refs = [latch.wait.remote(gate) for _ in range(10)]
    gate.wait_for_arrivals(3)
    gate.open()
    assert covey.get(refs) == [3] * 10


def test_an_async_actor_answers_while_it_awaits_a_reference(gate):
    latch = Latch.remote()
    slow = latch.unwrap.remote([after.remote(gate, "slow")])
    assert covey.get(latch.unwrap.remote([echo.remote("quick")])) == "quick"
    with pytest.raises(ZeroDivisionError):
        covey.get(latch.unwrap.remote([run.remote(divmod, 1, 0)]))
    gate.open()
    assert covey.get(slow) == "slow"


def test_a_constructor_can_start_a_background_coroutine(gate):
    @covey.remote
    class Ticker:
        def __init__(self):
            self.ticking = asyncio.get_event_loop().create_task(gate.wait_async())

        async def join(self):
            await self.ticking

    ticker = Ticker.remote()
    gate.wait_for_arrivals(1)
    gate.open()
    covey.get(ticker.join.remote())


def test_an_async_actor_can_exit():
    latch = Latch.remote()
    for call in (latch.leave, latch.release):
        with pytest.raises(ActorDiedError):
            covey.get(call.remote())


def test_a_threaded_actor_runs_as_many_calls_at_once_as_it_may():
    @covey.remote(max_concurrency=4)
    class Meeting:
        def __init__(self):
            self.barrier = threading.Barrier(4)

        def attend(self):
            self.barrier.wait()
            return threading.get_ident(), covey.get_runtime_context().get_task_id()

    meeting = Meeting.remote()
    threads, tasks = zip(*covey.get([meeting.attend.remote() for _ in range(12)]), strict=True)
    assert (len(set(threads)), len(set(tasks))) == (4, 12)


def test_a_serial_actor_runs_on_its_main_thread():
    is_main = Counter.remote().run.remote(
        lambda: threading.current_thread() is threading.main_thread()
    )
    assert covey.get(is_main)


def test_an_actor_can_use_covey_from_a_thread_of_its_own_while_idle(gate):
    def background():
        gate.wait()
        covey.get(run.remote(gate.arrive))

    counter = Counter.remote()
    covey.get(counter.run.remote(lambda: threading.Thread(target=background).start()))
    gate.open()
    gate.wait_for_arrivals(2)


def test_references_work_with_asyncio(gate):
    async def main():
        slow = after.remote(gate, "slow")
        assert await asyncio.gather(echo.remote(1), covey.put(2)) == [1, 2]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(slow, timeout=0.01)
        gate.open()
        return await slow

    assert asyncio.run(main()) == "slow"


def test_awaiting_a_task_that_raised_stop_iteration_is_an_error_and_no_value():
    async def main():
        return await run.remote(next, iter([]))

    with pytest.raises(covey.exceptions.RayTaskError, match="StopIteration"):
        asyncio.run(main())


def test_a_reference_gives_a_future(gate):
    slow, failed = after.remote(gate, "slow").future(), run.remote(divmod, 1, 0).future()
    assert next(concurrent.futures.as_completed([slow, failed])) is failed
    assert isinstance(failed.exception(), ZeroDivisionError)
    gate.open()
    assert slow.result() == "slow"


def test_a_callback_of_a_future_can_call_get(gate):
    second = concurrent.futures.Future()
    first = after.remote(gate, 1).future()
    first.add_done_callback(lambda done: second.set_result(covey.get(echo.remote(done.result()))))
    gate.open()
    assert second.result() == 1
