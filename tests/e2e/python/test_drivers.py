"""How a driver finds its cluster, and what its end takes with it."""

import os
import signal

import numpy as np
import pytest
from helpers import (
    Counter,
    Gate,
    available,
    echo,
    in_actor,
    wait_until_all_is_free,
    wait_until_gone,
)
from standing import Standing, run_driver, start_driver

import covey
from covey.exceptions import ActorDiedError, RayError
from covey.util import get_placement_group, placement_group_table, remove_placement_group
from processes import descendants, wait_for

# It has a running task, queued ones, an actor, a group and an object. Its forked child has a copy
# of every descriptor, is out of Ctrl-C's reach, and outlives it.
BUSY_DRIVER = """
    import os, sys, time
    import covey
    from helpers import Counter, Gate, after

    work, end = Gate(sys.argv[1]), Gate(sys.argv[1] + "-end")
    covey.init(**eval(sys.argv[2]))
    actor = Counter.options(num_cpus=1).remote()
    actor.run.remote(work.wait)
    group = covey.util.placement_group([{"CPU": 1}])
    group.wait()
    data = covey.put(b"x" * 4_000_000)
    tasks = [after.remote(work, data) for _ in range(20)]
    work.wait_for_arrivals(2)
    if os.fork() == 0:
        os.setsid()
        end.arrive()
        time.sleep(3600)
    if sys.argv[3] == "exit":
        end.wait()
    else:
        end.arrive()
        covey.get(tasks)
"""

STATUS_AFTER = {"exit": 0, "Ctrl-C": -signal.SIGINT, "SIGKILL": -signal.SIGKILL}


def end_a_busy_driver(sandbox, gate, options, ending):
    """Returns the pid of its forked child."""
    end = Gate(f"{gate.stem}-end")
    driver = start_driver(sandbox, BUSY_DRIVER, gate.stem, options, ending)
    [child] = set(end.wait_for_arrivals(2)) - {driver.pid}
    {"exit": end.open, "Ctrl-C": driver.ctrl_c, "SIGKILL": driver.kill}[ending]()
    driver.wait(STATUS_AFTER[ending])
    assert driver.err.splitlines()[-1:] == (["KeyboardInterrupt"] if ending == "Ctrl-C" else [])
    return child


@pytest.mark.parametrize("ending", STATUS_AFTER)
def test_a_private_cluster_ends_with_its_driver(sandbox, gate, ending):
    child = end_a_busy_driver(sandbox, gate, {"num_cpus": 3}, ending)
    wait_for(lambda: descendants() == {child}, "all but the forked child to end")
    os.kill(child, signal.SIGKILL)
    assert len(gate.arrivals()) == 2


@pytest.mark.parametrize("ending", STATUS_AFTER)
def test_on_a_standing_cluster_its_running_and_queued_work_ends(standing, gate, ending):
    standing.add("a", cpus=3)
    child = end_a_busy_driver(standing.sandbox, gate, {}, ending)
    wait_until_gone(*gate.arrivals())
    wait_until_all_is_free()
    assert len(gate.arrivals()) == 2
    wait_for(lambda: len(standing.sandbox.status()["owners"]) == 1, "its job to go")
    os.kill(child, signal.SIGKILL)


def test_a_driver_that_loses_its_worker_gets_an_error_and_its_work_ends(sandbox, gate):
    standing = Standing(sandbox)
    standing.add("home")
    source = """
        import sys
        import covey
        from helpers import Counter, Gate, at

        covey.init()
        print("joined", file=sys.stderr)
        try:
            covey.get(Counter.options(**at("far")).remote().run.remote(Gate(sys.argv[1]).wait))
        except covey.exceptions.RayError:
            sys.exit(7)
    """
    driver = start_driver(sandbox, source, gate.stem)
    driver.wait_to_say("joined")
    standing.add("far")
    pids = gate.wait_for_arrivals(1)
    standing.workers["home"].kill()
    driver.wait(7)
    wait_until_gone(*pids)
    wait_for(lambda: sandbox.status()["owners"] == [], "its job to go")
    sandbox.assert_all_is_free(cpus=2)


def test_ctrl_c_can_be_caught_and_the_work_goes_on(sandbox, gate):
    source = """
        import sys
        import covey
        from helpers import Gate, after

        gate = Gate(sys.argv[1])
        try:
            ref = after.remote(gate, "finished")
            gate.arrive()
            covey.get(ref)
        except KeyboardInterrupt:
            gate.open()
        print(covey.get(ref))
    """
    driver = start_driver(sandbox, source, gate.stem)
    gate.wait_for_arrivals(2)
    driver.ctrl_c()
    assert (driver.wait().out, driver.err) == ("finished\n", "")
    assert len(gate.arrivals()) == 2


def test_only_detached_things_stay_for_the_next_driver(standing):
    standing.add("a", cpus=4)
    source = """
        import covey
        from helpers import Counter

        covey.init(namespace="shop")
        covey.util.placement_group([{"CPU": 1}], name="shelf", lifetime="detached").wait()
        lasting = Counter.options(name="till", lifetime="detached", num_cpus=1).remote(5)
        passing = Counter.options(name="clerk", num_cpus=1).remote()
        covey.get([passing.add.remote(), lasting.keep.remote([covey.put(b"x" * 2_000_000)])])
    """
    run_driver(standing.sandbox, source)
    wait_for(lambda: available() == 2, "the actor that is not detached to end")
    with pytest.raises(ValueError, match="till"):
        covey.get_actor("till")

    covey.shutdown()
    covey.init(address="auto", namespace="shop")
    assert covey.util.list_named_actors() == ["till"]
    till, shelf = covey.get_actor("till"), get_placement_group("shelf")
    assert covey.get(till.add.remote()) == 6
    assert len(covey.get(covey.get(till.give.remote())[0])) == 2_000_000
    assert in_actor(till, lambda: covey.get(echo.remote("it can still run tasks")))
    assert placement_group_table(shelf)["state"] == "CREATED"
    covey.kill(till)
    remove_placement_group(shelf)
    wait_until_all_is_free()


def test_a_detached_actor_restarts_after_its_driver_and_its_sources_have_gone(standing):
    standing.add("a")
    module = standing.sandbox.write(
        "shop.py", "import os\nclass Till:\n    def pid(self): return os.getpid()"
    )
    source = """
        import covey, shop

        options = dict(name="till", namespace="shop", lifetime="detached")
        till = covey.remote(max_restarts=1, max_task_retries=1, **options)(shop.Till).remote()
        covey.get(till.pid.remote())
    """
    run_driver(standing.sandbox, source)
    module.unlink()
    till = covey.get_actor("till", namespace="shop")
    pid = covey.get(till.pid.remote())
    os.kill(pid, signal.SIGKILL)
    assert covey.get(till.pid.remote()) != pid


def test_a_second_driver_joins_a_private_cluster_and_leaves_it_running(sandbox):
    covey.init(num_cpus=3, namespace="both")
    counter = Counter.options(name="tally").remote()
    source = """
        import covey
        from helpers import Counter

        covey.init(address="auto", namespace="both")
        tally = covey.get_actor("tally")
        own = Counter.options(num_cpus=2).remote()
        covey.get([own.add.remote(), tally.keep.remote([own, covey.put("a gift")])])
        print(covey.cluster_resources()["CPU"], covey.get(tally.add.remote()))
    """
    assert run_driver(sandbox, source).out == "3.0 1\n"
    own, gift = covey.get(counter.give.remote())
    wait_for(lambda: available() == 3, "its actor to end")
    assert covey.get([counter.add.remote(), gift]) == [2, "a gift"]
    with pytest.raises(ActorDiedError):
        covey.get(own.add.remote())


def test_a_guest_gets_an_error_when_a_private_cluster_ends(sandbox, gate):
    covey.init()
    source = """
        import sys
        import covey
        from helpers import Gate, after

        covey.init(address="auto")
        try:
            covey.get(after.remote(Gate(sys.argv[1])))
        except covey.exceptions.RayError:
            sys.exit(7)
    """
    guest = start_driver(sandbox, source, gate.stem)
    gate.wait_for_arrivals(1)
    covey.shutdown()
    guest.wait(7)


def test_private_clusters_run_side_by_side(sandbox):
    covey.init(num_cpus=3)
    source = "import covey; covey.init(num_cpus=5); print(covey.cluster_resources()['CPU'])"
    assert run_driver(sandbox, source).out == "5.0\n"
    assert covey.get(echo.remote(covey.cluster_resources()["CPU"])) == 3


def test_init_prefers_the_address_then_the_variable_then_the_standing_head(sandbox, monkeypatch):
    def cpus(*address, **options):
        with covey.init(*address, **options):
            return covey.cluster_resources()["CPU"]

    standing = Standing(sandbox)
    standing.add("a", cpus=7)
    assert [cpus(), cpus("auto"), cpus("local", num_cpus=1)] == [7, 7, 1]
    with pytest.raises(ValueError, match="only for a new private cluster"):
        cpus(sandbox.address, num_cpus=1)

    monkeypatch.setenv("COVEY_TOKEN", sandbox.token)
    monkeypatch.setenv("COVEY_HOME", str(sandbox.shared / "other-home"))
    monkeypatch.setenv("COVEY_ADDRESS", sandbox.address)
    assert [cpus(), cpus("local", num_cpus=1)] == [7, 1]
    monkeypatch.setenv("COVEY_TOKEN", "wrong")
    with pytest.raises(ConnectionError, match="token"):
        cpus()


def test_auto_needs_a_cluster_and_an_address_needs_a_head(sandbox):
    with pytest.raises(ConnectionError):
        covey.init(address="auto")
    sandbox.head().kill()
    with pytest.raises(ConnectionError, match=sandbox.address):
        covey.init(address=sandbox.address)
    assert not covey.is_initialized()


def test_the_first_call_initialises_and_a_second_init_is_refused(sandbox):
    assert not covey.is_initialized()
    ref = echo.remote(1)
    assert covey.is_initialized()
    with pytest.raises(RuntimeError, match="ignore_reinit_error"):
        covey.init()
    covey.init(ignore_reinit_error=True)
    assert covey.get(ref) == 1


def test_a_process_can_have_one_cluster_after_another(sandbox):
    descriptors = []
    for _ in range(3):
        covey.init(num_cpus=1)
        assert covey.get(Counter.remote(echo.remote(1)).add.remote()) == 2
        covey.shutdown()
        assert descendants() == set()
        descriptors.append(len(os.listdir("/proc/self/fd")))  # noqa: PTH208
    assert len(set(descriptors)) == 1


def test_what_is_left_of_an_earlier_cluster_is_harmless(sandbox):
    ref, counter = covey.put(np.full(1 << 20, 7)), Counter.remote()
    array = covey.get(ref)
    covey.shutdown()
    covey.init()
    covey.get(covey.put(np.zeros(1 << 20)))
    assert (array == 7).all()
    for use in (lambda: ref, lambda: echo.remote(ref), counter.add.remote):
        with pytest.raises((RayError, ValueError, RuntimeError)):
            covey.get(use())


def test_a_driver_exits_cleanly_while_its_threads_are_inside_covey(sandbox, gate):
    source = """
        import sys, threading
        import covey
        from helpers import Gate, after, echo

        def spin():
            try:
                while True:
                    covey.get(echo.remote(1))
            except (covey.exceptions.RayError, RuntimeError):
                pass

        gate = Gate(sys.argv[1])
        covey.init(num_cpus=2)
        stuck = after.remote(gate)
        stuck.future()
        for _ in range(3):
            threading.Thread(target=spin, daemon=True).start()
        gate.wait_for_arrivals(1)
    """
    assert run_driver(sandbox, source, gate.stem).err == ""
