"""put, get and wait; arrays in shared memory; and how long an object lives."""

import collections
import copy
import dataclasses
import enum
import functools
import os
import typing

import numpy as np
import pytest
from helpers import (
    MIB,
    Counter,
    after,
    echo,
    in_actor,
    in_task,
    run,
    stored_bytes,
    wait_until_all_is_free,
    wait_until_gone,
)

import covey
from covey.exceptions import GetTimeoutError
from processes import wait_for

pytestmark = pytest.mark.usefixtures("cluster")


def test_values_come_back_equal_and_of_the_same_type():
    pair = collections.namedtuple("Pair", "left right")
    level = enum.IntEnum("Level", "LOW HIGH")
    values = [None, True, -(1 << 63), 1 << 200, -0.0, float("inf"), 2j, "", "é\0\udc80", b""]
    values += [bytearray(b"x"), (), {1}, {"a": [(1,)]}, pair(1, 2), level.HIGH, np.float32(1.5)]
    values += ["é" * MIB, b"\0" * MIB, bytearray(MIB)]
    for refs in ([covey.put(value) for value in values], [echo.remote(value) for value in values]):
        assert [(type(got), repr(got)) for got in covey.get(refs)] == [
            (type(value), repr(value)) for value in values
        ]


def test_a_typed_named_tuple_travels_with_its_class():
    class Pair(typing.NamedTuple):
        left: int
        right: int = 2

    class Summed(Pair):
        def total(self):
            return self.left + self.right

    task = covey.remote(lambda pair: (pair.total(), Pair(5)))
    assert covey.get(task.remote(Summed(1))) == (3, Pair(5, 2))


def test_a_dataclass_that_travels_with_its_class_keeps_its_fields():
    @dataclasses.dataclass
    class Point:
        x: int
        y: int = 2

    task = covey.remote(lambda point: dataclasses.asdict(dataclasses.replace(point, y=3)))
    assert covey.get(task.remote(Point(1))) == {"x": 1, "y": 3}


def test_a_cached_function_travels_without_its_cache():
    @functools.lru_cache(maxsize=7)
    def total(n):
        return n and n + total(n - 1)

    assert total(2) == 3
    assert in_task(lambda: (total(3), tuple(total.cache_info()))) == (6, (0, 4, 7, 4))


def test_values_of_every_size_near_a_power_of_two_pass():
    sizes = [(1 << power) + step for power in range(6, 22) for step in (-40, -1, 0, 1)]
    values = [os.urandom(size) for size in sizes]
    assert covey.get([echo.remote(value) for value in values]) == values


def test_shared_and_cyclic_structure_is_kept():
    loop = []
    loop.append(loop)
    first, second = covey.get(echo.remote([loop, loop]))
    assert first is second is first[0]
    assert in_task(lambda a, b: a is b, loop, loop)


def test_a_stored_value_never_changes():
    original = [np.zeros(MIB), [1]]
    ref = covey.put(original)
    original[0][0] = 9
    covey.get(ref)[1].append(2)
    array, numbers = covey.get(ref)
    assert (array[0], numbers) == (0, [1])


def test_get_keeps_the_order_and_the_repeats_of_a_list():
    a, b = covey.put("a"), echo.remote("b")
    assert covey.get([b, a, b]) == ["b", "a", "b"]
    assert covey.get([]) == []


@pytest.mark.parametrize("timeout", [0, 0.01])
def test_a_timeout_leaves_the_task_running(gate, timeout):
    ref = after.remote(gate, "late")
    with pytest.raises(GetTimeoutError):
        covey.get([covey.put(1), ref], timeout=timeout)
    gate.open()
    assert covey.get(ref) == "late"
    assert covey.get(ref, timeout=0) == "late"


def test_wait_gives_at_most_num_returns_in_the_order_given(gate):
    slow, failed = after.remote(gate), run.remote(divmod, 1, 0)
    refs = [slow, failed, echo.remote(1), covey.put(2)]
    assert covey.wait(refs, num_returns=3) == (refs[1:], [slow])
    assert covey.wait(refs, num_returns=2) == (refs[1:3], [slow, refs[3]])
    assert covey.wait(refs, num_returns=4, timeout=0.01, fetch_local=False) == (refs[1:], [slow])
    assert covey.wait([]) == ([], [])
    gate.open()
    assert covey.wait(refs, num_returns=4) == (refs, [])


def test_polling_sees_a_reference_that_another_process_made_become_ready():
    ref = in_task(echo.remote, 1)
    wait_for(lambda: covey.wait([ref], timeout=0)[0], "the result")


def test_a_loop_of_waits_takes_each_result_once():
    pending, seen = [echo.remote(n) for n in range(500)], []
    while pending:
        [ready], pending = covey.wait(pending)
        seen.append(covey.get(ready))
    assert sorted(seen) == list(range(500))


def test_references_compare_hash_and_copy_by_their_object():
    ref = covey.put(1)
    [travelled] = covey.get(echo.remote([ref]))
    assert {ref, travelled, copy.copy(ref), copy.deepcopy(ref)} == {ref}
    assert ref != covey.put(1)
    assert ref.hex() in repr(travelled)


def is_in_shared_memory(array):
    address = array.__array_interface__["data"][0]
    with open("/proc/self/maps") as maps:  # noqa: PTH123
        for span, mode, *_ in map(str.split, maps):
            start, end = (int(bound, 16) for bound in span.split("-"))
            if start <= address < end:
                return mode.endswith("s")
    return False


def test_large_arrays_are_read_from_shared_memory_without_a_copy():
    inspect = covey.remote(lambda array: (array.flags.writeable, array.flags.owndata, array[-1]))
    ref = covey.put({"weights": np.arange(MIB)})
    first, second = covey.get(ref)["weights"], covey.get(ref)["weights"]
    assert np.shares_memory(first, second)
    assert is_in_shared_memory(first)
    assert is_in_shared_memory(in_task(np.arange, MIB))
    assert in_task(is_in_shared_memory, np.arange(MIB))
    assert covey.get(inspect.remote(first)) == (False, False, MIB - 1)


@pytest.mark.parametrize("size", [4, MIB])
def test_arrays_are_read_only_and_aligned(size):
    _, array = covey.get(covey.put([np.zeros(3, np.uint8), np.zeros(size)]))
    assert array.flags.aligned
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 1


def test_arrays_of_every_layout_pass():
    grid = np.arange(600 * 600).reshape(600, 600)
    records = np.array([(1, 2.5)], dtype=[("n", "i2"), ("x", ">f8")])
    arrays = [grid.T, grid[::2, ::-3], np.empty((0, 3)), np.array(7), records]
    arrays += [np.array(["a", None], object), np.array(["2020-01-01"], "datetime64[D]")]
    for got, array in zip(covey.get(echo.remote(arrays)), arrays, strict=True):
        assert got.dtype == array.dtype
        assert np.array_equal(got, array)


def test_an_array_stays_valid_after_its_reference_has_gone():
    view = covey.get(covey.put(np.full(8 * MIB, 7, np.uint8)))[100:]
    for _ in range(40):
        covey.put(np.zeros(8 * MIB, np.uint8))
    assert (view == 7).all()


def test_an_actor_can_keep_an_array_that_it_was_given():
    keeper = Counter.remote()
    covey.get(keeper.keep.remote(np.full(8 * MIB, 7, np.uint8)))
    for _ in range(40):
        covey.put(np.zeros(8 * MIB, np.uint8))
    assert (covey.get(keeper.give.remote()) == 7).all()


class Fetched:
    """Unpickles as the value of a reference, by calling get."""

    def __init__(self, ref):
        self.ref = ref

    def __reduce__(self):
        return covey.get, (self.ref,)


def test_get_works_inside_unpickling_at_any_depth(gate):
    ref = after.remote(gate, "core")
    for _ in range(30):
        ref = covey.put([Fetched(ref)])
    in_a_task = run.options(num_cpus=3).remote(repr, Fetched(ref))
    in_a_method = Counter.remote().run.remote(repr, ref)
    gate.open()
    expected = "[" * 30 + "'core'" + "]" * 30
    assert repr(covey.get(ref)) == expected
    assert covey.get([in_a_task, in_a_method]) == [expected] * 2


def test_put_and_remote_work_inside_pickling():
    class Deferred:
        def __reduce__(self):
            return covey.get, ([covey.put("stored"), echo.remote("computed")],)

    before, after_ = covey.put("before"), covey.put("after")
    first, middle, last = covey.get(covey.put([before, Deferred(), after_]))
    assert (first, middle, last) == (before, ["stored", "computed"], after_)


@pytest.mark.parametrize("size", [10, 2 * MIB])
def test_an_object_outlives_the_actor_that_stored_it(size):
    maker = Counter.remote()
    pid, ref = in_actor(maker, lambda: (os.getpid(), covey.put([covey.put(b"x" * size)])))
    covey.kill(maker)
    wait_until_gone(pid)
    assert in_task(lambda box: len(covey.get(box[0])), ref) == size


def test_a_container_keeps_what_it_refers_to_and_frees_it_when_it_goes():
    ref = covey.put(b"x" * 4 * MIB)
    for _ in range(3000):
        ref = covey.put([ref])
    wait_for(lambda: stored_bytes() >= 4 * MIB, "the store to count it")
    inner = ref
    for _ in range(3000):
        [inner] = covey.get(inner)
    assert len(covey.get(inner)) == 4 * MIB
    del ref, inner
    wait_until_all_is_free()


def test_a_queued_task_keeps_the_references_in_its_arguments(gate):
    read = covey.remote(lambda _, box: covey.get(box[0]))
    result = read.remote(after.remote(gate), [covey.put("kept")])
    gate.open()
    assert covey.get(result) == "kept"


def test_a_reference_in_an_exception_can_be_read():
    def fail():
        raise LookupError(covey.put("evidence"))

    with pytest.raises(LookupError) as caught:
        in_task(fail, max_calls=1)
    assert covey.get(caught.value.cause.args[0]) == "evidence"


def test_what_a_killed_actor_held_is_freed():
    keeper = Counter.remote()
    covey.get(keeper.keep.remote([covey.put(b"x" * 4 * MIB), np.ones(MIB)]))
    wait_for(lambda: stored_bytes() >= 12 * MIB, "the store to count both")
    covey.kill(keeper)
    wait_until_all_is_free()
