"""Actors: state, order, resources, names, ends and restarts."""

import atexit
import os
import pickle

import pytest
from helpers import (
    Counter,
    after,
    available,
    die,
    echo,
    in_actor,
    in_task,
    run,
    stored_bytes,
    wait_until_gone,
)

import covey
from covey.exceptions import ActorDiedError, RayActorError
from processes import wait_for

pytestmark = pytest.mark.usefixtures("cluster")


def assert_dead(actor):
    with pytest.raises(ActorDiedError):
        covey.get(actor.add.remote())


def test_calls_run_in_order_on_one_state():
    counter = Counter.remote(start=10)
    assert covey.get([counter.add.remote() for _ in range(3000)]) == list(range(11, 3011))


def test_an_unready_argument_holds_later_calls_back(gate):
    counter = Counter.remote()
    first = counter.add.remote(after.remote(gate, 10))
    second = counter.add.remote(1)
    gate.wait_for_arrivals(1)
    assert in_task(lambda: covey.get(counter.add.remote(100))) == 100
    gate.open()
    assert covey.get([first, second]) == [110, 111]


def test_creation_does_not_wait_for_the_constructor_or_its_arguments(gate):
    counter = Counter.remote(after.remote(gate, 5))
    ready, answer = counter.__ray_ready__.remote(), counter.add.remote()
    assert covey.wait([ready], timeout=0)[0] == []
    gate.open()
    assert covey.get([ready, answer]) == [True, 6]


def test_a_constructor_that_raises_fails_every_call_with_its_traceback():
    @covey.remote(max_restarts=-1)
    class Broken:
        def __init__(self):
            raise OSError("the weights are missing")

        def use(self): ...

    broken = Broken.remote()
    for _ in range(2):
        with pytest.raises(ActorDiedError, match="(?s)__init__.*OSError: the weights are missing"):
            covey.get(broken.use.remote())


def test_a_failed_argument_fails_one_call_or_else_the_constructor():
    failed = run.remote(divmod, 1, 0)
    counter = Counter.remote()
    with pytest.raises(ZeroDivisionError):
        covey.get(counter.add.remote(failed))
    assert covey.get(counter.add.remote()) == 1
    with pytest.raises(ActorDiedError, match="ZeroDivisionError"):
        covey.get(Counter.remote(failed).add.remote())


def test_an_exception_in_a_method_leaves_the_actor_alive():
    counter = Counter.remote(1)
    with pytest.raises(TypeError):
        covey.get(counter.add.remote("one"))
    assert covey.get(counter.add.remote()) == 2


def test_inherited_static_class_and_special_methods_can_be_called():
    class Base:
        def inherited(self):
            return "base"

    @covey.remote
    class Varied(Base):
        def inherited(self):
            return super().inherited() + " and more"

        @staticmethod
        def static(x):
            return x

        @classmethod
        def named(cls):
            return cls.__name__

        def __call__(self):
            return "called"

        @covey.method(num_returns=2)
        def pair(self):
            return 1, 2

    actor = Varied.remote()
    refs = [actor.inherited.remote(), actor.static.remote(3), actor.named.remote()]
    assert covey.get([*refs, actor.__call__.remote()]) == ["base and more", 3, "Varied", "called"]
    assert covey.get(actor.pair.remote()) == [1, 2]
    assert covey.get(actor.pair.options(num_returns=1).remote()) == (1, 2)


@pytest.mark.parametrize(
    ("options", "cpus"),
    [
        ({}, 0),
        ({"memory": 1 << 20}, 0),
        ({"num_cpus": 2}, 2),
        ({"num_gpus": 1}, 1),
        ({"resources": {"licence": 1}}, 1),
        ({"num_cpus": 0, "num_gpus": 1}, 0),
    ],
)
def test_the_cpus_that_an_actor_holds(options, cpus):
    counter = Counter.options(**options).remote()
    covey.get(counter.add.remote())
    assert available() == 4 - cpus


def test_an_actor_waits_for_room_and_starts_once_there_is_some():
    first = Counter.options(num_cpus=3).remote()
    covey.get(first.add.remote())
    second = Counter.options(num_cpus=3).remote()
    answer = second.add.remote()
    assert covey.get(echo.remote("a task still fits")) == "a task still fits"
    assert covey.wait([answer], timeout=0)[0] == []
    del first
    assert covey.get(answer) == 1


def test_an_actor_ends_with_its_last_handle_but_finishes_its_calls(gate):
    counter = Counter.options(num_cpus=1).remote()
    counter.run.remote(gate.wait)
    last = counter.add.remote()
    del counter
    [pid] = gate.wait_for_arrivals(1)
    gate.open()
    assert covey.get(last) == 1
    wait_until_gone(pid)


def test_a_handle_in_an_object_or_another_actor_keeps_it_alive():
    counter, keeper = Counter.remote(), Counter.remote()
    pid = in_actor(counter, os.getpid)
    box = covey.put({"handle": counter})
    del counter
    assert covey.get(covey.get(box)["handle"].add.remote()) == 1
    covey.get(keeper.keep.remote(covey.get(box)))
    del box
    assert covey.get(covey.get(keeper.give.remote())["handle"].add.remote()) == 2
    covey.kill(keeper)
    wait_until_gone(pid)


def test_handles_can_be_pickled_compared_and_hashed():
    counter = Counter.remote()
    copies = [pickle.loads(pickle.dumps(counter)), covey.get(echo.remote(counter))]
    assert [covey.get(copy.add.remote()) for copy in copies] == [1, 2]
    assert {counter, *copies} == {counter}
    assert counter != Counter.remote()
    covey.kill(counter)


def test_an_actor_that_a_task_made_outlives_that_task_and_its_process():
    pid, counter = in_task(lambda: (os.getpid(), Counter.remote(3)), max_calls=1)
    wait_until_gone(pid)
    assert covey.get(counter.add.remote()) == 4


def test_kill_fails_running_queued_and_later_calls_and_runs_no_clean_up(gate, tmp_path):
    counter = Counter.options(max_restarts=-1).remote()
    in_actor(counter, lambda: atexit.register((tmp_path / "cleaned").touch) and None)
    refs = [counter.run.remote(gate.wait), counter.add.remote()]
    [pid] = gate.wait_for_arrivals(1)
    covey.kill(counter)
    for ref in [*refs, counter.add.remote()]:
        with pytest.raises(ActorDiedError, match="kill"):
            covey.get(ref)
    wait_until_gone(pid)
    assert not (tmp_path / "cleaned").exists()
    covey.kill(counter)


def test_a_kill_that_races_with_the_start_leaves_nothing_held():
    for head_start in range(40):
        counter = Counter.options(num_cpus=3).remote()
        for _ in range(head_start):
            covey.available_resources()
        covey.kill(counter)
        assert_dead(counter)


@pytest.mark.parametrize(
    "leave",
    [
        lambda actor: actor.__ray_terminate__.remote(),
        lambda actor: actor.run.remote(covey.actor.exit_actor),
    ],
    ids=["terminate", "exit_actor"],
)
def test_an_orderly_exit_finishes_earlier_calls_cleans_up_and_is_final(tmp_path, leave):
    counter = Counter.options(max_restarts=-1).remote()
    in_actor(counter, lambda: atexit.register((tmp_path / "cleaned").touch) and None)
    earlier = counter.add.remote()
    leave(counter)
    assert_dead(counter)
    assert covey.get(earlier) == 1
    wait_for((tmp_path / "cleaned").exists, "the actor's exit handler")


def test_a_restart_runs_the_constructor_again_until_none_is_left():
    counter = Counter.options(max_restarts=2).remote(covey.put(10))
    restarted = lambda: covey.get_runtime_context().was_current_actor_reconstructed  # noqa: E731
    for life in range(3):
        assert covey.get(counter.add.remote()) == 11
        assert in_actor(counter, restarted) == (life > 0)
        with pytest.raises(RayActorError):
            in_actor(counter, die)
    assert_dead(counter)


def test_a_kill_may_allow_a_restart():
    counter = Counter.options(max_restarts=1, max_task_retries=-1).remote()
    pid = in_actor(counter, os.getpid)
    covey.kill(counter, no_restart=False)
    wait_until_gone(pid)
    assert in_actor(counter, os.getpid) != pid


def test_calls_are_retried_in_order_after_a_restart_if_asked(gate):
    counter = Counter.options(max_restarts=1, max_task_retries=1).remote()
    assert covey.get(counter.add.remote(100)) == 100
    crash_once = counter.run.remote(lambda: die() if gate.arrive() == 1 else "second life")
    later = [counter.add.remote() for _ in range(50)]
    assert covey.get([crash_once, *later]) == ["second life", *range(1, 51)]


def test_a_name_finds_the_actor_from_anywhere_and_is_free_after_its_end():
    counter = Counter.options(name="tally").remote()
    assert in_task(lambda: covey.get(covey.get_actor("tally").add.remote())) == 1
    with pytest.raises(ValueError, match="tally"):
        Counter.options(name="tally").remote()
    covey.kill(counter)
    with pytest.raises(ValueError, match="tally"):
        covey.get_actor("tally")
    assert covey.get(Counter.options(name="tally").remote(7).add.remote()) == 8


def test_namespaces_keep_names_apart():
    actors = [Counter.options(name="twin", namespace=space).remote(space) for space in "ab"]
    assert covey.get(covey.get_actor("twin", namespace="b").add.remote("!")) == "b!"
    assert covey.get_actor("twin", namespace="a") == actors[0]
    with pytest.raises(ValueError, match="twin"):
        covey.get_actor("twin")


def test_get_if_exists_makes_one_actor_however_many_race():
    find = lambda: Counter.options(name="only", get_if_exists=True).remote()  # noqa: E731
    handles = covey.get([run.remote(find) for _ in range(12)])
    assert sorted(covey.get([handle.add.remote() for handle in handles])) == list(range(1, 13))


def test_a_detached_actor_needs_no_handle():
    Counter.options(name="lasting", lifetime="detached").remote().add.remote()
    wait_for(lambda: covey.get(covey.get_actor("lasting").add.remote(0)) == 1, "the first call")
    covey.kill(covey.get_actor("lasting"))


def test_an_actor_knows_itself():
    def introduce():
        context = covey.get_runtime_context()
        return context.get_actor_id(), context.current_actor, context.get_assigned_resources()

    counter = Counter.options(num_cpus=0.5).remote()
    actor_id, handle, held = in_actor(counter, introduce)
    assert (handle, held) == (counter, {"CPU": 0.5})
    assert actor_id == counter._actor_id.hex()


def test_max_pending_calls_refuses_the_excess(gate):
    counter = Counter.options(max_pending_calls=2).remote()
    refs = [counter.run.remote(gate.wait), counter.add.remote()]
    with pytest.raises(covey.exceptions.PendingCallsLimitExceeded):
        counter.add.remote()
    gate.open()
    covey.get(refs)
    assert covey.get(counter.add.remote()) == 2


def test_a_hundred_actors_at_once():
    counters = [Counter.remote(n) for n in range(100)]
    pids = covey.get([counter.run.remote(os.getpid) for counter in counters])
    assert len(set(pids)) == 100
    assert covey.get([counter.add.remote(0) for counter in counters]) == list(range(100))
    del counters
    wait_until_gone(*pids)


def test_an_actor_that_cannot_restart_lets_go_of_its_constructors_arguments():
    @covey.remote
    class Forgetful:
        def __init__(self, handle, payload):
            self.size = len(payload)

        def read(self):
            return self.size

    other = Counter.options(num_cpus=1).remote()
    pid = in_actor(other, os.getpid)
    actor = Forgetful.remote(other, b"x" * 5_000_000)
    del other
    wait_until_gone(pid)
    wait_for(lambda: stored_bytes() == 0, "the argument to go")
    assert covey.get(actor.read.remote()) == 5_000_000


def test_calls_that_are_retried_keep_their_order():
    @covey.remote
    class Flaky:
        def __init__(self):
            self.failed, self.passed = set(), []

        @covey.method(max_task_retries=1, retry_exceptions=True)
        def attempt(self, n):
            if n not in self.failed:
                self.failed.add(n)
                raise OSError(n)
            self.passed.append(n)
            return len(self.passed)

    actor = Flaky.remote()
    assert covey.get([actor.attempt.remote(n) for n in range(50)]) == list(range(1, 51))
