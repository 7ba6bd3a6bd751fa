"""What tasks and actors print reaches their own driver, and Covey adds nothing to it."""

import re

import pytest
from standing import run_driver, start_driver


@pytest.fixture(params=["private", "standing"])
def anywhere(request, sandbox):
    """On the standing cluster, work runs on another node than the driver's."""
    if request.param == "standing":
        sandbox.head()
        elsewhere = {"COVEY_HOME": sandbox.shared / "elsewhere", "COVEY_TOKEN": sandbox.token}
        sandbox.worker(cpus=2, env=elsewhere)
    return sandbox


def without_pids(text):
    return re.sub(r"pid=\d+", "pid=N", text).splitlines()


def test_covey_is_silent_when_all_is_well(anywhere):
    source = """
        import covey, numpy
        from helpers import Counter, echo, in_task

        covey.init()
        killed, left = Counter.remote(), Counter.remote()
        covey.get([killed.add.remote(), left.add.remote(), echo.remote(numpy.ones(1 << 20))])
        covey.kill(killed)
        in_task(in_task, int)
        covey.util.placement_group([{"CPU": 1}]).wait()
    """
    driver = run_driver(anywhere, source)
    assert (driver.out, driver.err) == ("", "")


def test_each_stream_arrives_with_the_name_and_the_pid(anywhere):
    source = """
        import ctypes, logging, os, sys
        import covey

        @covey.remote
        def speak():
            print("from Python")
            print("to errors", file=sys.stderr)
            logging.warning("logged")
            os.system("echo from a child")
            ctypes.CDLL(None).printf(b"from C\\n")
            return os.getpid()

        @covey.remote
        class Parrot:
            def talk(self):
                print("no newline", end="")
                return os.getpid()

        parrot = Parrot.remote()
        pids = covey.get(speak.remote()), covey.get(parrot.talk.remote())
        open("pids", "w").write("%d %d" % pids)
    """
    driver = run_driver(anywhere, source)
    task, actor = (anywhere.folder / "pids").read_text().split()
    lines = driver.out.splitlines()
    lines.remove(f"(Parrot pid={actor}) no newline")
    assert lines == [f"(speak pid={task}) from {who}" for who in ("Python", "a child", "C")]
    errors = ["to errors", "WARNING:root:logged"]
    assert driver.err.splitlines() == [f"(speak pid={task}) {line}" for line in errors]


def test_last_words_arrive_unflushed_from_a_process_that_crashes(anywhere):
    source = """
        import ctypes, os, resource, signal
        import covey

        @covey.remote(max_retries=0)
        def crash(number):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            print("Python,", end=" ")
            ctypes.CDLL(None).printf(b"C and %s", number.name.encode())
            os.kill(os.getpid(), number)

        for number in signal.SIGSEGV, signal.SIGKILL:
            covey.wait([crash.remote(number)])
    """
    assert without_pids(run_driver(anywhere, source).out) == [
        "(crash pid=N) Python, C and SIGSEGV",
        "(crash pid=N) Python, C and SIGKILL",
    ]


def test_tasks_that_share_a_process_each_print_under_their_own_name(sandbox):
    source = """
        import covey
        from helpers import run

        covey.init(num_cpus=1)
        for name in ["ping", "pong"] * 20:
            covey.get(run.options(name=name).remote(print, name))
    """
    lines = without_pids(run_driver(sandbox, source).out)
    assert lines == ["(ping pid=N) ping", "(pong pid=N) pong"] * 20


def test_lines_from_many_processes_stay_whole_and_in_order(anywhere):
    source = """
        import covey
        from helpers import Counter

        def count(name):
            for n in range(3000):
                print(name, n)

        covey.get([Counter.remote().run.remote(count, name) for name in "abc"])
    """
    lines = without_pids(run_driver(anywhere, source).out)
    for name in "abc":
        start = f"(Counter pid=N) {name} "
        assert [line for line in lines if start in line] == [f"{start}{n}" for n in range(3000)]
    assert len(lines) == 9000


def test_output_comes_while_the_task_runs_and_the_driver_does_other_things(sandbox, gate):
    source = """
        import os, sys
        from helpers import Gate, run

        gate = Gate(sys.argv[1])
        run.remote(lambda: os.write(2, b"caf\\xc3\\xa9 \\xff alive\\n") and gate.wait())
        gate.wait()
    """
    driver = start_driver(sandbox, source, gate.stem)
    driver.wait_to_say(r"\(run pid=\d+\) café . alive\n")
    gate.open()
    driver.wait()


def test_a_driver_gets_only_its_own_output_and_none_if_it_asks(standing, capfd):
    standing.add("a")
    source = """
        import sys
        import covey
        from helpers import in_task

        covey.init(log_to_driver=sys.argv[1] == "loud")
        in_task(in_task, print, sys.argv[1])
    """
    outputs = [run_driver(standing.sandbox, source, mood).out for mood in ("loud", "quiet")]
    assert list(map(without_pids, outputs)) == [["(run pid=N) loud"], []]
    assert capfd.readouterr() == ("", "")
