"""Remote functions: arguments, results, exceptions and retries."""

import functools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import Refusal, after, available, die, echo, in_task, run, wait_until_gone

import covey
from covey import exceptions

pytestmark = pytest.mark.usefixtures("cluster")


def test_a_task_runs_in_another_process():
    assert in_task(os.getpid) != os.getpid()


def test_arguments_arrive_as_the_signature_says():
    @covey.remote
    def show(a, /, b, c=3, *rest, d, **more):
        return a, b, c, rest, d, more

    assert covey.get(show.remote(1, b=2, d=4)) == (1, 2, 3, (), 4, {})
    assert covey.get(show.remote(1, 2, 5, 6, d=7, self=8)) == (1, 2, 5, (6,), 7, {"self": 8})


def test_lambdas_closures_partials_and_local_classes_travel():
    class Point:
        def __init__(self, x):
            self.x = x

    offset = 10
    moved = covey.get(covey.remote(lambda point: Point(point.x + offset)).remote(Point(1)))
    assert (type(moved), moved.x) == (Point, 11)
    assert in_task(functools.partial(pow, 2), 5) == 32


def test_a_function_keeps_the_values_that_it_saw_at_its_first_call():
    settings = {"rate": 1}
    rate = covey.remote(lambda: settings["rate"])
    settings["rate"] = 2
    assert covey.get(rate.remote()) == 2
    settings["rate"] = 3
    assert covey.get(rate.remote()) == 2


def test_an_argument_is_copied_at_the_call(gate):
    numbers = [1]
    ref = after.remote(gate, numbers)
    numbers.append(2)
    gate.open()
    assert covey.get(ref) == [1]


def test_options_apply_to_one_call_and_add_to_the_decorator():
    @covey.remote(num_cpus=2, resources={"licence": 0.5})
    def held():
        return covey.get_runtime_context().get_assigned_resources()

    assert covey.get(held.options(num_cpus=0.25).remote()) == {"CPU": 0.25, "licence": 0.5}
    assert covey.get(held.remote()) == {"CPU": 2, "licence": 0.5}


def test_a_task_holds_one_cpu_and_no_more_run_than_fit(gate):
    refs = [after.remote(gate, index) for index in range(9)]
    gate.wait_for_arrivals(4)
    assert available() == 0
    assert len(set(gate.arrivals())) == 4
    gate.open()
    assert covey.get(refs) == list(range(9))


def test_memory_and_the_smallest_fraction_are_counted(gate):
    total = covey.cluster_resources()
    ref = after.options(num_cpus=0.0001, memory=1 << 20).remote(gate)
    gate.wait_for_arrivals(1)
    assert (available(), available("memory")) == (3.9999, total["memory"] - (1 << 20))
    gate.open()
    covey.get(ref)


def test_a_slow_task_does_not_hold_up_quick_ones_that_follow(gate):
    covey.get([run.remote(int) for _ in range(500)])
    slow = run.remote(gate.wait)
    assert covey.get([run.remote(int, n) for n in range(500)]) == list(range(500))
    gate.open()
    covey.get(slow)


def test_num_returns_gives_that_many_references():
    first, second = echo.options(num_returns=2).remote(("a", "b"))
    assert covey.get([second, first]) == ["b", "a"]
    assert covey.get(echo.options(num_returns=3000).remote(range(3000))) == list(range(3000))


def test_a_task_with_no_returns_still_runs(gate):
    assert run.options(num_returns=0).remote(gate.arrive) is None
    gate.wait_for_arrivals(1)


def test_the_wrong_number_of_results_fails_them_all():
    for ref in echo.options(num_returns=2).remote((1, 2, 3)):
        with pytest.raises(ValueError, match="num_returns is 2"):
            covey.get(ref)


def test_a_task_runs_although_its_reference_is_dropped(gate):
    for _ in range(20):
        run.remote(gate.arrive)
    gate.wait_for_arrivals(20)


def test_only_references_at_the_top_of_the_arguments_are_resolved():
    ref = covey.put(5)
    show = covey.remote(lambda plain, boxed, keyword: (plain, boxed, keyword))
    assert covey.get(show.remote(ref, [ref], keyword=ref)) == (5, [ref], 5)


def test_a_returned_reference_stays_a_reference():
    inner = in_task(echo.remote, 7)
    assert isinstance(inner, covey.ObjectRef)
    assert covey.get(inner) == 7


def test_a_task_that_waits_for_its_argument_holds_nothing(gate):
    source = after.remote(gate, 1)
    waiting = [echo.remote(source) for _ in range(10)]
    gate.wait_for_arrivals(1)
    assert covey.get(echo.options(num_cpus=3).remote("room")) == "room"
    gate.open()
    assert covey.get(waiting) == [1] * 10


def test_a_long_chain_and_a_wide_fan_in(gate):
    increment = covey.remote(lambda x: x + 1)
    ref = after.remote(gate, 0)
    for _ in range(2000):
        ref = increment.remote(ref)
    gate.open()
    assert covey.get(ref) == 2000
    total = covey.remote(lambda *parts: sum(parts))
    assert covey.get(total.remote(*map(covey.put, range(10_000)))) == sum(range(10_000))


def test_many_threads_submit_and_get_at_once():
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda n: covey.get(echo.remote(n)), range(800))) == [*range(800)]


def test_an_exception_is_both_a_task_error_and_its_own_type():
    with pytest.raises(KeyError) as caught:
        in_task(lambda: {}["colour"])
    assert isinstance(caught.value, exceptions.RayTaskError)
    assert type(caught.value.cause) is KeyError
    assert caught.value.cause.args == ("colour",)


def test_an_exception_keeps_its_attributes():
    with pytest.raises(FileNotFoundError) as caught:
        in_task(open, "/no/such/file")
    assert (caught.value.errno, caught.value.filename) == (2, "/no/such/file")


def test_an_exception_that_cannot_be_rebuilt_still_tells_its_story():
    def refuse():
        raise Refusal(403, reason="no entry")

    with pytest.raises(exceptions.RayTaskError, match="Refusal: refused with 403: no entry"):
        in_task(refuse)


def test_an_exception_that_cannot_be_subclassed_is_a_plain_task_error():
    class Sealed(Exception):
        def __init_subclass__(cls):
            raise TypeError("no subclasses")

    def fail():
        raise Sealed("shut")

    with pytest.raises(exceptions.RayTaskError, match="shut") as caught:
        in_task(fail)
    assert isinstance(caught.value.cause, Sealed)


def test_an_exception_keeps_its_type_through_nested_tasks():
    with pytest.raises(ZeroDivisionError) as caught:
        in_task(in_task, in_task, divmod, 1, 0)
    assert type(caught.value.cause) is ZeroDivisionError


def test_an_exception_that_is_returned_is_a_value():
    assert in_task(ValueError, "just data").args == ("just data",)


def test_a_failed_argument_fails_the_task_without_running_it(gate):
    failed = run.remote(divmod, 1, 0)
    with pytest.raises(ZeroDivisionError):
        covey.get(echo.remote(run.remote(lambda _: gate.arrive(), failed)))
    assert gate.arrivals() == []


def test_a_crash_is_retried_three_times_by_default(gate):
    with pytest.raises(exceptions.WorkerCrashedError, match="SIGKILL"):
        in_task(lambda: (gate.arrive(), die()))
    assert len(gate.arrivals()) == 4


def test_retries_can_be_unlimited(gate):
    assert in_task(lambda: die() if gate.arrive() < 7 else "at last", max_retries=-1) == "at last"


@pytest.mark.parametrize("leave", [os._exit, sys.exit])
def test_a_task_that_exits_has_crashed(gate, leave):
    with pytest.raises(exceptions.WorkerCrashedError, match="status 3"):
        in_task(lambda: (gate.arrive(), leave(3)), max_retries=0)
    assert len(gate.arrivals()) == 1


def test_a_crash_costs_the_tasks_around_it_no_retry():
    once = covey.remote(max_retries=0)(lambda n: die() if n == 700 else n)
    refs = [once.remote(n) for n in range(1000)]
    with pytest.raises(exceptions.WorkerCrashedError):
        covey.get(refs.pop(700))
    assert covey.get(refs) == [n for n in range(1000) if n != 700]


@pytest.mark.parametrize(
    ("retry_exceptions", "runs"), [(False, 1), (True, 3), ([LookupError], 3), ([OSError], 1)]
)
def test_an_exception_is_retried_only_if_asked(gate, retry_exceptions, runs):
    with pytest.raises(KeyError):
        in_task(lambda: {}[gate.arrive()], max_retries=2, retry_exceptions=retry_exceptions)
    assert len(gate.arrivals()) == runs


def test_max_calls_retires_a_process():
    pid = covey.remote(max_calls=2)(lambda: os.getpid())
    pids = covey.get([pid.remote() for _ in range(12)])
    assert max(map(pids.count, pids)) <= 2
    wait_until_gone(*(pid for pid in pids if pids.count(pid) == 2))


def test_a_task_knows_where_it_runs():
    def context():
        here = covey.get_runtime_context()
        ids = here.get_job_id(), here.get_node_id(), here.namespace
        return ids, here.get_task_id(), here.get_actor_id()

    driver, first, second = context(), in_task(context), in_task(context)
    assert driver[0] == first[0] == second[0]
    assert len({first[1], second[1], None}) == 3
    assert (driver[1], driver[2], first[2]) == (None, None, None)


def test_the_tables_and_the_nodes_show_what_was_declared():
    total = covey.cluster_resources()
    assert (total["CPU"], total["GPU"], total["licence"]) == (4, 2, 1)
    assert {type(amount) for amount in total.values()} == {float}
    assert in_task(covey.cluster_resources) == total
    [node] = covey.nodes()
    assert node["NodeID"] == covey.get_runtime_context().get_node_id()
    assert (node["Alive"], node["Resources"]["CPU"]) == (True, 4)


def test_exceptions_have_the_family_tree_that_programs_catch_by():
    parents = {
        "ActorDiedError": exceptions.RayActorError,
        "ActorUnavailableError": exceptions.RayActorError,
        "GetTimeoutError": TimeoutError,
        "OwnerDiedError": exceptions.ObjectLostError,
    }
    others = """RayTaskError RayActorError WorkerCrashedError TaskCancelledError ObjectLostError
        OutOfMemoryError ObjectStoreFullError NodeDiedError RuntimeEnvSetupError RaySystemError
        TaskUnschedulableError ActorUnschedulableError"""
    for name in [*parents, *others.split()]:
        assert issubclass(getattr(exceptions, name), exceptions.RayError)
        assert issubclass(getattr(exceptions, name), parents.get(name, Exception))
