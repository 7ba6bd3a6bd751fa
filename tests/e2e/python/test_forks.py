"""In a child that user code has forked, a call works or raises, and the parent is unharmed."""

import multiprocessing
import os

import numpy as np
import pytest
from helpers import MIB, Counter, die, echo, in_actor, in_task, wait_until_gone
from standing import run_driver

import covey


def make_every_call_in_a_child():
    """Returns the child's exit status, and what the parent can still read afterwards."""
    ref, counter = covey.put(np.ones(MIB)), Counter.remote()
    array, pending = covey.get(ref), echo.remote("pending")
    if (child := os.fork()) == 0:
        status = 1
        try:
            for call in (
                lambda: covey.get(ref),
                lambda: covey.wait([pending]),
                lambda: covey.put(np.zeros(MIB)),
                lambda: covey.get(echo.remote(1)),
                lambda: covey.get(counter.add.remote(0)),
                lambda: pending.future().result(),
                lambda: Counter.remote(),
                covey.available_resources,
                covey.shutdown,
            ):
                try:
                    call()
                except RuntimeError as error:
                    if "fork" not in str(error):
                        raise
            ref = counter = pending = None
            status = int(array.sum() != MIB)
        finally:
            os._exit(status)
    status = os.waitpid(child, 0)[1]
    return status, covey.get(ref).sum(), *covey.get([pending, counter.add.remote()])


@pytest.mark.parametrize("parent", ["driver", "task", "actor"])
def test_every_call_in_a_child_works_or_says_why_not(cluster, parent):
    run = {
        "driver": lambda function: function(),
        "task": in_task,
        "actor": lambda function: in_actor(Counter.remote(), function),
    }[parent]
    assert run(make_every_call_in_a_child) == (0, MIB, "pending", 1)


def test_a_task_can_use_a_pool_of_forks(cluster):
    def pooled():
        with multiprocessing.get_context("fork").Pool(2) as pool:
            return pool.map(abs, range(-3, 0))

    assert in_task(pooled) == [3, 2, 1]


def test_a_child_that_returns_from_its_task_gives_no_result_and_runs_no_other(cluster):
    def split():
        if (child := os.fork()) == 0:
            return "child"
        os.waitpid(child, 0)
        return "parent"

    counter = Counter.remote()
    assert covey.get([counter.run.remote(split), counter.add.remote()]) == ["parent", 1]
    assert in_task(split, max_retries=0) == "parent"


def test_a_live_child_does_not_hide_the_death_of_its_actor(cluster, gate):
    def fork_and_die():
        if os.fork() == 0:
            gate.wait()
        gate.wait_for_arrivals(1)
        die()

    with pytest.raises(covey.exceptions.ActorDiedError):
        in_actor(Counter.remote(), fork_and_die)
    wait_until_gone(*gate.arrivals())


def test_children_that_exit_normally_while_the_driver_is_busy_leave_it_its_cluster(sandbox):
    source = """
        import os, sys, threading
        import covey
        from helpers import Counter, echo

        counter = Counter.remote()
        calls = (covey.get(counter.add.remote()) for _ in range(3000))
        busy = threading.Thread(target=list, args=[calls])
        busy.start()
        for _ in range(20):
            if os.fork() == 0:
                try:
                    covey.get(echo.remote(1))
                except RuntimeError:
                    pass
                sys.exit(0)
            assert os.wait()[1] == 0
        busy.join()
        print(covey.get(counter.add.remote()))
    """
    driver = run_driver(sandbox, source)
    assert (driver.out, driver.err) == ("3001\n", "")
