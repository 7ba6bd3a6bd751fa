"""Cancelling calls at each stage of their lives."""

import asyncio
import contextlib
import signal
import time

import pytest
from helpers import Counter, after, echo, run, wait_until_gone

import covey
from covey.exceptions import TaskCancelledError, WorkerCrashedError

pytestmark = pytest.mark.usefixtures("cluster")


def assert_cancelled(ref):
    with pytest.raises(TaskCancelledError):
        covey.get(ref)


def test_a_queued_task_never_runs(gate):
    whole = after.options(num_cpus=4)
    running = whole.remote(gate)
    gate.wait_for_arrivals(1)
    queued = whole.remote(gate)
    covey.cancel(queued)
    assert_cancelled(queued)
    gate.open()
    covey.get([running, whole.remote(gate)])
    assert len(gate.arrivals()) == 2


def test_a_task_far_back_in_a_long_queue_is_cancelled_alone(gate):
    running = after.options(num_cpus=4).remote(gate)
    gate.wait_for_arrivals(1)
    add = covey.remote(lambda x, y, inside: x + y + len(inside))
    queued = [add.remote(x, covey.put(x), [running]) for x in range(6000)]
    cancelled = queued.pop(5000)
    covey.cancel(cancelled)
    assert_cancelled(cancelled)
    gate.open()
    assert covey.get(queued) == [2 * x + 1 for x in range(6000) if x != 5000]


def test_a_task_that_waits_for_an_argument_is_cancelled_with_those_that_need_it(gate):
    source = after.remote(gate, "kept")
    waiting = echo.remote(source)
    dependent = echo.remote(waiting)
    covey.cancel(waiting)
    assert_cancelled(waiting)
    assert_cancelled(dependent)
    gate.open()
    assert covey.get(source) == "kept"


def test_a_running_task_is_interrupted_and_not_retried(gate, tmp_path):
    @covey.remote(retry_exceptions=True)
    def tidy():
        try:
            gate.wait()
        except KeyboardInterrupt:
            (tmp_path / "tidied").touch()
            raise

    ref = tidy.remote()
    gate.wait_for_arrivals(1)
    covey.cancel(ref)
    assert_cancelled(ref)
    assert (tmp_path / "tidied").exists()
    assert len(gate.arrivals()) == 1


def test_a_task_in_a_long_system_call_is_interrupted(gate):
    ref = run.remote(lambda: (gate.arrive(), time.sleep(3600)))
    gate.wait_for_arrivals(1)
    covey.cancel(ref)
    assert_cancelled(ref)


def test_force_kills_a_task_that_ignores_interrupts(gate):
    @covey.remote
    def stubborn():
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            with contextlib.suppress(KeyboardInterrupt):
                gate.wait()

    ref = stubborn.remote()
    [pid] = gate.wait_for_arrivals(1)
    covey.cancel(ref, force=True)
    with pytest.raises(WorkerCrashedError):
        covey.get(ref)
    wait_until_gone(pid)
    assert gate.arrivals() == [pid]


def test_cancelling_a_finished_task_changes_nothing():
    ref = echo.remote(1)
    covey.wait([ref])
    covey.cancel(ref)
    covey.cancel(ref, force=True)
    assert covey.get(ref) == 1


@pytest.mark.parametrize("recursive", [True, False])
def test_children_are_cancelled_only_if_it_is_recursive(gate, recursive):
    keeper = Counter.remote()

    @covey.remote
    def parent(keeper):
        child = after.remote(gate, "finished")
        covey.get(keeper.keep.remote([child]))
        gate.arrive()
        covey.get(child)

    ref = parent.remote(keeper)
    gate.wait_for_arrivals(2)
    [child] = covey.get(keeper.give.remote())
    covey.cancel(ref, recursive=recursive)
    assert_cancelled(ref)
    if recursive:
        assert_cancelled(child)
    else:
        gate.open()
        assert covey.get(child) == "finished"


@pytest.mark.parametrize("force", [False, True])
def test_a_cancel_that_races_with_the_start_leaves_nothing_held(gate, force):
    for head_start in range(40):
        ref = after.remote(gate)
        for _ in range(head_start):
            covey.available_resources()
        covey.cancel(ref, force=force)
        with pytest.raises((TaskCancelledError, WorkerCrashedError)):
            covey.get(ref)
        assert 0 <= covey.available_resources().get("CPU", 0) <= 4


def test_a_cancel_never_hits_the_next_task():
    for round_ in range(200):
        doomed, bystander = echo.remote("doomed"), echo.remote(round_)
        covey.cancel(doomed)
        assert covey.get(bystander) == round_


def test_a_queued_actor_call_is_skipped_and_later_ones_run(gate):
    counter = Counter.remote()
    counter.run.remote(gate.wait)
    skipped, later = counter.add.remote(100), counter.add.remote(1)
    gate.wait_for_arrivals(1)
    covey.cancel(skipped)
    assert_cancelled(skipped)
    gate.open()
    assert covey.get(later) == 1


def test_an_actor_call_cannot_be_cancelled_by_force(gate):
    counter = Counter.remote()
    ref = counter.run.remote(gate.wait)
    with pytest.raises(ValueError, match="force"):
        covey.cancel(ref, force=True)
    gate.open()
    covey.get(ref)


def test_a_running_coroutine_is_cancelled_and_its_actor_lives_on(gate):
    @covey.remote
    class Sleeper:
        was_cancelled = False

        async def sleep(self, gate):
            try:
                await gate.wait_async()
            except asyncio.CancelledError:
                self.was_cancelled = True
                raise

        async def noticed(self):
            return self.was_cancelled

    sleeper = Sleeper.remote()
    ref = sleeper.sleep.remote(gate)
    gate.wait_for_arrivals(1)
    covey.cancel(ref)
    assert_cancelled(ref)
    assert covey.get(sleeper.noticed.remote())
