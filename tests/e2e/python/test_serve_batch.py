"""serve.batch and serve.multiplexed: their rules on a bare loop, and then inside a replica."""

import asyncio
import itertools

import pytest
from serving import SMALL, wait_for_load

from covey import _session, serve
from covey.serve.exceptions import RayServeException
from processes import wait_for

FOREVER = 1000


def together(*calls):
    async def gather():
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(gather())


async def until(condition):
    while not condition():
        await asyncio.sleep(0)


def test_calls_are_gathered_until_a_batch_is_full_or_has_waited_enough():
    class Model:
        @serve.batch(max_batch_size=3, batch_wait_timeout_s=0)
        async def show(self, xs, ys=None):
            return [(self, xs, ys)] * len(xs)

    one, other = Model(), Model()
    assert together(*map(one.show, range(4)), one.show(4, ys="a"), other.show(5)) == [
        *[(one, [0, 1, 2], None)] * 3,
        (one, [3], None),
        (one, [4], ["a"]),
        (other, [5], None),
    ]

    one.show.set_max_batch_size(2)
    one.show.set_batch_wait_timeout_s(FOREVER)
    assert [xs for _, xs, _ in together(*map(one.show, "abcd"))[::2]] == [["a", "b"], ["c", "d"]]


def test_a_batch_can_be_measured_by_its_contents():
    @serve.batch(max_batch_size=5, batch_size_fn=lambda words: sum(map(len, words)))
    async def join(words):
        return ["+".join(words)] * len(words)

    *joined, too_long = together(*map(join, ["aa", "bb", "cc", "ddd", "e", "ffffff"]))
    assert joined == ["aa+bb", "aa+bb", "cc+ddd", "cc+ddd", "e"]
    assert "a size of 6" in str(too_long)


def test_a_bad_batch_fails_only_its_own_requests():
    @serve.batch(max_batch_size=2, batch_wait_timeout_s=FOREVER)
    async def invert(xs):
        return [1 / x for x in xs if x is not None]

    outcomes = together(*map(invert, [0, 1, None, 1, 2, 4]))
    assert [type(each) for each in outcomes[:4]] == [ZeroDivisionError] * 2 + [
        RayServeException
    ] * 2
    assert "each of its 2 requests, but it gave 1" in str(outcomes[2])
    assert outcomes[4:] == [0.5, 0.25]


@pytest.mark.parametrize("kind", ["str", "set", "table"])
def test_what_has_the_right_length_but_no_result_for_each_is_refused(kind):
    class Table(list):
        columns = ["a", "b"]

    @serve.batch(max_batch_size=2, batch_wait_timeout_s=FOREVER)
    async def misleads(xs):
        return {"str": "ab", "set": set(xs), "table": Table(Table.columns)}[kind]

    assert all("but it gave one" in str(each) for each in together(misleads(1), misleads(2)))


def test_batches_run_side_by_side_up_to_a_limit_and_end_when_nobody_waits():
    running = set()

    @serve.batch(max_batch_size=1, max_concurrent_batches=2)
    async def hang(xs):
        running.add(xs[0])
        try:
            await asyncio.Event().wait()
        finally:
            running.remove(xs[0])

    async def story():
        calls = [asyncio.create_task(hang(x)) for x in range(4)]
        await until(lambda: running == {0, 1})
        calls[0].cancel()
        await until(lambda: 2 in running)
        assert running == {1, 2}

    asyncio.run(story())


def test_batches_that_a_replica_can_never_fill_draw_one_warning(monkeypatch, capsys):
    replica = serve.context.ReplicaContext("default", "Model", "Model#1", max_ongoing_requests=5)
    monkeypatch.setattr(serve.context, "replica", replica)

    @serve.batch(max_batch_size=3, batch_wait_timeout_s=0, max_concurrent_batches=2)
    async def same(xs):
        return xs

    assert together(same(1)) + together(same(2)) == [1, 2]
    assert capsys.readouterr().err.count("max_ongoing_requests is 5; raise that to 6") == 1


def test_a_generator_streams_to_each_caller_until_it_stops_or_leaves():
    closed = []

    @serve.batch(max_batch_size=3, batch_wait_timeout_s=FOREVER)
    async def count(limits):
        try:
            for n in itertools.count():
                yield [n if n < limit else StopIteration for limit in limits]
        finally:
            closed.append(limits)

    async def story():
        async def read(limit):
            return [n async for n in count(limit)]

        lazy = count(float("inf"))
        short, long = asyncio.create_task(read(2)), asyncio.create_task(read(3000))
        assert (await anext(lazy), await short) == (0, [0, 1])
        await lazy.aclose()
        assert await long == list(range(3000))
        await until(lambda: closed)

    asyncio.run(story())


@pytest.mark.parametrize(
    ("decorate", "error", "message"),
    [
        (lambda: serve.batch(lambda xs: xs), TypeError, "`async def`"),
        (lambda: serve.batch(max_batch_size=0), ValueError, "max_batch_size must be at least 1"),
        (lambda: serve.batch(max_concurrent_batches=1.5), TypeError, "a whole number"),
        (lambda: serve.batch(batch_wait_timeout_s=float("nan")), ValueError, "0 or more"),
        (lambda: serve.multiplexed(lambda model_id: 1), TypeError, "`async def`"),
        (lambda: serve.multiplexed(max_num_models_per_replica=0), ValueError, "at least 1, or -1"),
    ],
)
def test_a_bad_option_is_refused(decorate, error, message):
    with pytest.raises(error, match=message):
        decorate()


def test_a_model_loads_once_and_the_least_recently_used_makes_room():
    events = []

    class Model:
        def __init__(self, name):
            self.name = name
            events.append(f"+{name}")

        def __del__(self):
            events.append(f"-{self.name}")

    @serve.multiplexed(max_num_models_per_replica=2)
    async def load(model_id):
        await asyncio.sleep(0)
        return Model(model_id)

    async def name_of(model_id):
        return (await load(model_id)).name

    async def story():
        first, *others = [asyncio.create_task(name_of(name)) for name in "aaab"]
        await asyncio.sleep(0)
        first.cancel()
        assert await asyncio.gather(*others) == list("aab")
        assert [await name_of(name) for name in "aca"] == list("aca")
        assert events == ["+a", "+b", "-b", "+c"]
        with pytest.raises(ValueError, match="serve_multiplexed_model_id"):
            await load("")

    asyncio.run(story())


def test_a_cancel_takes_a_request_out_of_its_batch_and_disturbs_no_other(server, gate, marks):
    @serve.deployment(**SMALL)
    class Child:
        async def __call__(self, xs):
            await gate.wait_async()
            return xs

    @serve.deployment(max_ongoing_requests=8, **SMALL)
    class Parent:
        def __init__(self, child):
            self.child = child

        @serve.batch(max_batch_size=2, batch_wait_timeout_s=FOREVER)
        async def __call__(self, xs):
            marks.add("batches", xs)
            return await self.child.remote(xs)

    handle = serve.run(Parent.bind(Child.bind()))
    responses = [handle.remote(x) for x in range(5)]
    gate.wait_for_arrivals(1)
    wait_for_load("Parent", queued=0, ongoing=5)
    responses[0].cancel()
    responses[2].cancel()
    wait_for_load("Parent", queued=0, ongoing=3)
    gate.open()
    assert [responses[x].result() for x in (1, 3, 4)] == [1, 3, 4]
    assert marks["batches"] == [[0, 1], [3, 4]]


def test_a_request_cancelled_while_a_batch_blocks_the_loop_never_runs(server, marks):
    @serve.deployment(max_ongoing_requests=8, **SMALL)
    class Model:
        calls = []

        @serve.batch(max_batch_size=8, batch_wait_timeout_s=FOREVER)
        async def block(self, xs):
            marks.add("ran", xs)
            if xs == [0]:
                wait_for(self.calls[1].is_cancelled, "the cancel")
            return xs

        async def __call__(self, x):
            self.calls.append(_session.current_call.get())
            if len(self.calls) == 3:
                self.block.set_max_batch_size(1)
            return await self.block(x)

    handle = serve.run(Model.bind())
    responses = [handle.remote(x) for x in range(3)]
    marks.wait_for("ran")
    responses[1].cancel()
    assert [responses[x].result() for x in (0, 2)] == [0, 2]
    assert marks["ran"] == [[0], [2]]


def test_a_batch_has_one_model_whether_named_by_handle_or_by_header(server):
    @serve.deployment(max_ongoing_requests=8, **SMALL)
    class Models:
        @serve.multiplexed
        async def load(self, model_id):
            return model_id.upper()

        @serve.batch(max_batch_size=2, batch_wait_timeout_s=FOREVER)
        async def predict(self, xs):
            model = await self.load(serve.get_multiplexed_model_id())
            return [[model, sorted(xs)]] * len(xs)

        async def __call__(self, request):
            return await self.predict(request.query_params["x"])

    handle = serve.run(Models.bind())
    calls = [handle.options(multiplexed_model_id=m).predict.remote(f"{m}1") for m in "ab"]
    sent = [server.send(f"/?x={m}2", headers={"serve_multiplexed_model_id": m}) for m in "ab"]
    expected = [["A", ["a1", "a2"]], ["B", ["b1", "b2"]]]
    assert [call.result() for call in calls] == expected
    assert [each.answer().json() for each in sent] == expected
