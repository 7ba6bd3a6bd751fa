"""Tasks and methods that yield."""

import asyncio

import numpy as np
import pytest
from helpers import MIB, die, echo

import covey
from covey.exceptions import TaskCancelledError, WorkerCrashedError

pytestmark = pytest.mark.usefixtures("cluster")


@covey.remote
def count_to(limit):
    yield from range(limit)


@pytest.mark.parametrize("limit", [0, 1, 3000])
def test_iterating_gives_a_reference_for_each_item(limit):
    assert covey.get(list(count_to.remote(limit))) == list(range(limit))


def test_an_item_arrives_while_its_task_still_runs(gate):
    @covey.remote
    def halting():
        yield "first"
        gate.wait()
        yield "second"

    stream = halting.remote()
    assert covey.get(echo.remote(next(stream))) == "first"
    assert covey.wait([stream], timeout=0) == ([], [stream])
    gate.open()
    assert covey.wait([stream]) == ([stream], [])
    assert [covey.get(ref) for ref in stream] == ["second"]


def test_an_exception_comes_after_the_items_before_it():
    @covey.remote
    def reciprocals():
        for n in (2, 1, 0, -1):
            yield 1 / n

    first, second, third = reciprocals.remote()
    assert covey.get([first, second]) == [0.5, 1]
    with pytest.raises(ZeroDivisionError):
        covey.get(third)


def test_a_retry_repeats_no_item(gate):
    @covey.remote
    def shaky():
        attempt = gate.arrive()
        for n in range(5):
            if n == attempt + 1 and attempt < 3:
                die()
            yield n

    assert [covey.get(ref) for ref in shaky.remote()] == [0, 1, 2, 3, 4]
    assert len(gate.arrivals()) == 3


def test_a_crash_with_no_retry_is_the_last_item():
    @covey.remote(max_retries=0)
    def doomed():
        yield "sent"
        die()

    sent, crash = doomed.remote()
    assert covey.get(sent) == "sent"
    with pytest.raises(WorkerCrashedError):
        covey.get(crash)


def test_a_stream_can_be_cancelled(gate):
    @covey.remote
    def endless():
        yield 1
        gate.wait()

    stream = endless.remote()
    assert covey.get(next(stream)) == 1
    covey.cancel(stream)
    with pytest.raises(TaskCancelledError):
        covey.get(next(stream))


def test_the_items_of_an_abandoned_stream_are_freed():
    @covey.remote
    def blocks():
        for n in range(8):
            yield np.full(MIB, n, np.uint8)

    stream = blocks.remote()
    assert covey.get(next(stream)).sum() == 0
    covey.get(stream.completed())


@pytest.mark.parametrize("sizes", [[1] * 500, [60_000] * 50, [1, MIB, 60_000] * 10])
def test_a_reader_who_is_behind_gets_every_item_and_can_pass_it_on(sizes):
    @covey.remote
    def blocks():
        for n, size in enumerate(sizes):
            yield n, bytes(size)
        raise KeyError("the end")

    stream = blocks.remote()
    covey.wait([stream.completed()])
    items = []
    while stream.next_ready():
        items.append(next(stream))
    assert stream.is_finished()
    with pytest.raises(KeyError, match="the end"):
        covey.get(items.pop(), timeout=0)
    del stream
    right = [(n, bytes(size)) for n, size in enumerate(sizes)]
    assert covey.get([echo.remote(item) for item in items]) == right
    assert covey.get(items) == right


def test_items_that_came_ahead_are_freed_with_their_stream():
    stream = count_to.remote(500)
    covey.get(stream.completed())
    assert [covey.get(next(stream)) for _ in range(3)] == [0, 1, 2]


def test_a_generator_can_fill_a_fixed_number_of_results():
    assert covey.get(count_to.options(num_returns=3).remote(3)) == [0, 1, 2]


def test_a_task_can_read_a_stream_that_needs_its_cpus():
    @covey.remote(num_cpus=4)
    def total():
        return sum(covey.get(ref) for ref in count_to.remote(5))

    assert covey.get(total.remote()) == 10


def test_methods_can_yield_and_streams_can_be_read_with_async_for():
    @covey.remote
    class Plain:
        def spell(self, word):
            yield from word

    @covey.remote
    class Async:
        async def spell(self, word):
            for letter in word:
                await asyncio.sleep(0)
                yield letter

    async def read(actor):
        return [await ref async for ref in actor.spell.remote("abc")]

    assert asyncio.run(read(Plain.remote())) == ["a", "b", "c"]
    assert asyncio.run(read(Async.remote())) == ["a", "b", "c"]
