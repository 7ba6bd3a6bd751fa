"""Bad input: each mistake is refused where it is made, in words that show the way out."""

import importlib
import os
import re
import signal
import sys
import threading
import traceback

import pytest
from helpers import Counter, echo, in_actor, in_task, wait_until_gone, write_garbage_to_the_session
from standing import run_driver

import covey
from covey import exceptions
from covey.util import placement_group
from harness import PACKAGE


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: echo.options(num_cpu=1), ValueError, 'num_cpu.*did you mean "num_cpus"'),
        (lambda: covey.remote(max_retry=1)(len), ValueError, 'did you mean "max_retries"'),
        (lambda: echo.options(max_restarts=1), ValueError, "max_restarts.*for actors"),
        (lambda: Counter.options(max_retries=1), ValueError, "max_retries.*for tasks"),
        (lambda: covey.method(num_return=2), ValueError, 'did you mean "num_returns"'),
        (lambda: covey.init(num_cpu=1), ValueError, 'did you mean "num_cpus"'),
        (lambda: echo.options(runtime_env={"env_var": {}}), ValueError, 'mean "env_vars"'),
        (lambda: echo.options(runtime_env={"env_vars": {"N": 1}}), TypeError, "strings"),
        (lambda: echo.options(num_cpus=-1), ValueError, "num_cpus"),
        (lambda: echo.options(num_cpus=float("nan")), ValueError, "num_cpus"),
        (lambda: echo.options(num_cpus=float("inf")), ValueError, "(?i)cpu"),
        (lambda: echo.options(num_cpus=0.00001), ValueError, "0.0001"),
        (lambda: echo.options(num_cpus="2"), TypeError, "num_cpus"),
        (lambda: echo.options(num_gpus=1.5), ValueError, "whole"),
        (lambda: echo.options(resources={"GPU": 1}), ValueError, "num_gpus"),
        (lambda: echo.options(num_returns=10**9), ValueError, "num_returns"),
        (lambda: echo.options(retry_exceptions=[1]), TypeError, "exception classes"),
        (lambda: echo.options(scheduling_strategy="spread"), ValueError, "SPREAD"),
        (lambda: Counter.options(lifetime="forever"), ValueError, "detached"),
        (lambda: Counter.options(max_concurrency=0), ValueError, "max_concurrency"),
        (lambda: placement_group([]), ValueError, "bundles"),
        (lambda: placement_group([{"CPU": 0}]), ValueError, "bundle"),
        (lambda: placement_group([{"CPU": 1}], "SPRED"), ValueError, 'mean "SPREAD"'),
        (lambda: covey.remote(3), TypeError, "function or a class"),
        (lambda: echo(1), TypeError, r"echo\.remote\("),
        (lambda: Counter(), TypeError, r"Counter\.remote\("),
        # What Ray has and Covey lacks.
        (lambda: covey.init(local_mode=True), ValueError, "not support.*local_mode"),
        (lambda: covey.init("ray://127.0.0.1:1"), ValueError, "not support.*ray://"),
        (lambda: echo.options(runtime_env={"pip": ["x"]}), ValueError, "not support.*pip"),
        (lambda: echo.options(label_selector={"a": "b"}), ValueError, "support.*label_selector"),
        (lambda: Counter.options(concurrency_groups={"a": 1}), ValueError, "concurrency_groups"),
        (lambda: echo.bind(1), ValueError, "not support.*DAG"),
        (lambda: covey.timeline, AttributeError, "not support.*timeline"),
        (lambda: importlib.import_module("covey.data"), ImportError, "not support.*data"),
    ],
)
def test_a_wrong_option_is_refused_with_no_cluster_started(module_home, mistake, error, words):
    covey.shutdown()
    with pytest.raises(error, match=words):
        mistake()
    assert not covey.is_initialized()


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda ref: covey.get((ref,)), ValueError, "tuple"),
        (lambda ref: covey.get([ref, 3]), TypeError, "int"),
        (lambda ref: covey.get(None), ValueError, "None"),
        (lambda ref: covey.get(ref, timeout=-1), ValueError, "timeout"),
        (lambda ref: covey.put(ref), TypeError, "ObjectRef"),
        (lambda ref: covey.wait(ref), TypeError, "list"),
        (lambda ref: covey.wait([ref, 3]), TypeError, "int"),
        (lambda ref: covey.wait([ref, ref]), ValueError, "unique|twice|once"),
        (lambda ref: covey.wait([ref], num_returns=0), ValueError, "num_returns"),
        (lambda ref: covey.wait([ref], num_returns=2), ValueError, "num_returns"),
        (lambda ref: covey.kill(ref), ValueError, "cancel"),
        (lambda ref: covey.cancel(3), TypeError, "ObjectRef"),
        (lambda ref: covey.actor.exit_actor(), TypeError, "inside an actor"),
        (lambda ref: echo.remote(), TypeError, "missing.*value"),
        (lambda ref: echo.remote(1, colour=2), TypeError, "colour"),
        (lambda ref: Counter.remote(1, 2), TypeError, "too many"),
        (lambda ref: Counter.remote().add(1), TypeError, r"add\.remote\("),
        (lambda ref: Counter.remote().keeep, AttributeError, 'did you mean "keep"'),
        (lambda ref: Counter.options(get_if_exists=True).remote(), ValueError, "name"),
        (lambda ref: in_task(int, runtime_env={"working_dir": "/no/such"}), ValueError, "/no/such"),
    ],
)
def test_a_wrong_call_is_refused_at_once(cluster, mistake, error, words):
    with pytest.raises(error, match=words):
        mistake(covey.put(1))


def complaint_of(mistake):
    with pytest.raises(TypeError, match="cannot pickle.*lock") as caught:
        mistake()
    return str(caught.value)


def test_a_value_that_cannot_be_pickled_is_named_with_the_variable_that_holds_it(cluster):
    guard = threading.Lock()

    class Guarded:
        def enter(self):
            guard.acquire()

    holder = type("Holder", (), {})()
    holder.parts = {"mutex": guard}
    for mistake, names in [
        (lambda: covey.remote(lambda: guard.locked()).remote(), ["guard"]),
        (lambda: covey.remote(Guarded).remote(), ["Guarded", "enter", "guard"]),
        (lambda: echo.remote(holder), ["echo", "value", "parts", "mutex"]),
        (lambda: Counter.remote(start=[guard]), ["Counter", "start"]),
        (lambda: covey.put({"settings": holder}), ["settings", "parts", "mutex"]),
    ]:
        complaint = complaint_of(mistake)
        assert re.search(".*".join(names), complaint, re.DOTALL), complaint
        assert len(complaint.splitlines()) <= 4


def test_a_result_or_an_exception_that_cannot_be_pickled_fails_only_its_call(cluster):
    def fail():
        raise LookupError("locked out", threading.Lock())

    counter = Counter.remote()
    assert "mutex" in complaint_of(lambda: in_actor(counter, lambda: {"mutex": threading.Lock()}))
    with pytest.raises(LookupError, match="locked out"):
        in_actor(counter, fail)
    assert covey.get(counter.add.remote()) == 1


def test_a_value_that_cannot_be_unpickled_fails_only_its_reader(cluster):
    class Poison:
        def __reduce__(self):
            return int, ("not a number",)

    counter = Counter.remote()
    for ref in covey.put(Poison()), echo.remote(Poison()), counter.keep.remote(Poison()):
        with pytest.raises(ValueError, match="not a number"):
            covey.get(ref)
    assert covey.get(counter.add.remote()) == 1


@pytest.mark.parametrize(
    ("end", "how"),
    [
        (lambda: os._exit(42), "status 42"),
        (lambda: sys.exit(42), "status 42"),
        (lambda: signal.raise_signal(signal.SIGTERM), "SIGTERM"),
    ],
)
def test_the_error_of_a_dead_actor_tells_the_whole_story(cluster, end, how):
    @covey.remote
    class Learner:
        def train(self):
            print("loss is nan", end="")
            end()

        def evaluate(self): ...

    learner = Learner.remote()
    [node] = covey.nodes()
    for method in ("train", "evaluate"):
        with pytest.raises(exceptions.ActorDiedError) as caught:
            covey.get(getattr(learner, method).remote())
        for fact in ("Learner", method, "train", node["NodeName"], how, "loss is nan"):
            assert fact in str(caught.value)


def test_a_traceback_shows_the_frames_of_the_user_and_none_of_covey(cluster):
    def innermost():
        try:
            return {}["first"]
        except KeyError as error:
            raise ValueError("second") from error

    def middle():
        return in_task(innermost)

    with pytest.raises(ValueError, match="second") as caught:
        in_actor(Counter.remote(), middle)
    text = "".join(traceback.format_exception(caught.value))
    for part in ("in middle", "in innermost", 'return {}["first"]', "KeyError: 'first'"):
        assert part in text
    assert str(PACKAGE) not in text


@pytest.mark.parametrize("garbage", [b"\xff" * 8, b"\x05\0\0\0hello"], ids=["length", "body"])
def test_a_malformed_frame_ends_its_sender_alone(cluster, gate, garbage):
    bystander, offender = Counter.remote(), Counter.options(num_cpus=1).remote()
    assert covey.get(bystander.add.remote()) == 1
    pid = in_actor(offender, os.getpid)
    with pytest.raises(exceptions.ActorDiedError, match="malformed"):
        in_actor(offender, lambda: write_garbage_to_the_session(garbage) or gate.wait())
    wait_until_gone(pid)
    with pytest.raises(exceptions.WorkerCrashedError, match="malformed"):
        in_task(lambda: write_garbage_to_the_session(garbage) or gate.wait(), max_retries=0)
    assert covey.get(bystander.add.remote(echo.remote(1))) == 2


def test_a_malformed_frame_from_a_driver_ends_its_job_alone(sandbox, gate):
    covey.init(num_cpus=2)
    source = """
        import sys
        import covey
        from helpers import Counter, Gate, write_garbage_to_the_session

        gate = Gate(sys.argv[1])
        covey.init(address="auto")
        ref = Counter.options(num_cpus=2).remote().run.remote(gate.wait)
        gate.wait_for_arrivals(1)
        write_garbage_to_the_session(b"\\xff" * 8)
        try:
            covey.get(ref)
        except covey.exceptions.RayError as error:
            print(error)
    """
    assert "malformed" in run_driver(sandbox, source, gate.stem).out
    wait_until_gone(*gate.arrivals())
    assert covey.get(echo.options(num_cpus=2).remote("unharmed")) == "unharmed"
