"""The C++ SDK, through the examples and the programs in programs/."""

import re
import shutil
import signal
import socket
import subprocess

import pytest

from harness import BINARY, ROOT, sanitizer_options
from processes import descendants, wait_for


def program(name):
    return BINARY.parent / name


def start_two_nodes(covey):
    """Drivers use the first, which is the older."""
    covey.head()
    near = covey.worker("--resource", "near=10", "--gpus", 2, cpus=4)
    wait_for(lambda: list(covey.home.glob("workers/[0-9]*")), "the worker to be listed")
    return near, covey.worker("--resource", "far=10", cpus=4)


def wait_until_all_is_free(covey):
    wait_for(lambda: (r := covey.resources())["available"] == r["cluster"], "all to be free")


def test_the_map_reduce_example_counts_words(covey):
    example = covey.spawn(program("map_reduce")).wait()
    assert example.out == "buzz 80000\nfizz 160000\nfizzbuzz 40000\nnumber 320000\n"
    assert example.err == ""
    assert not descendants()


def test_the_parameter_server_example_finds_the_line(covey):
    example = covey.spawn(program("parameter_server")).wait()
    slope, offset = map(float, re.fullmatch(r"slope (\S+), offset (\S+)\n", example.out).groups())
    assert (slope, offset) == pytest.approx((3, -2), abs=0.02)


def run_scenarios(covey, *args):
    scenarios = covey.spawn(program("scenarios"), *args)
    try:
        scenarios.wait()
    finally:
        print(scenarios.out)


def test_the_scenarios_on_a_private_cluster(covey):
    run_scenarios(covey, "private")


def test_the_scenarios_from_a_host_with_no_worker(covey, tmp_path):
    covey.head()
    elsewhere = {"COVEY_HOME": tmp_path / "elsewhere", "COVEY_TOKEN": covey.token}
    covey.worker("--gpus", 2, cpus=1, env=elsewhere)
    covey.worker(cpus=1, env=elsewhere)
    run_scenarios(covey)
    wait_until_all_is_free(covey)


def test_a_call_with_wrong_types_does_not_compile_and_says_why(covey):
    mistakes = {
        'covey::Run<Square>("seven")': "an argument does not fit its parameter",
        "covey::Run<Square>(covey::Put(1.5))": "an argument does not fit its parameter",
        "covey::Run<Square>(1, 2)": "give one argument for each parameter",
        "covey::Run<Change>(1)": "a parameter cannot be a non-const reference",
        "covey::Put(argv)": "values of this type cannot be sent to another process",
        "covey::Spawn<Cat>(1)": "the class has no constructor for these arguments",
        "covey::Spawn<Cat>().Call<&Dog::Bark>()": "this is not a method of the actor's class",
    }
    source = covey.write(
        "mistakes.cc",
        f"""
        #include <covey/covey.h>
        int Square(int);
        void Change(int&);
        struct Cat {{}};
        struct Dog {{ void Bark(); }};
        int main(int, char** argv) {{ {"; ".join(mistakes)}; }}
        """,
    )
    compiler = covey.spawn("c++", "-std=c++20", "-fsyntax-only", f"-I{ROOT}/sdk/cpp", source).wait(
        1
    )
    said = re.findall(r"error: .*covey: (.*?)(?:[.,]|$)", compiler.err, re.MULTILINE)
    assert sorted(said) == sorted(mistakes.values())


def test_what_a_task_prints_reaches_the_driver_even_just_before_it_dies(covey):
    driver = covey.spawn(program("driver"), "print").wait()
    assert re.fullmatch(r"\(Speak pid=\d+\) to stdout\n\(doomed pid=\d+\) last words\n", driver.out)
    assert re.match(r"\(Speak pid=\d+\) to stderr\n", driver.err)


@pytest.mark.parametrize("standing", [False, True], ids=["private", "standing"])
def test_a_program_whose_file_is_deleted_still_runs_nested_tasks(covey, standing):
    if standing:
        start_two_nodes(covey)
    copy = shutil.copy(program("driver"), covey.folder / "copy")
    assert covey.spawn(copy, "delete").wait().out == "3\n"
    assert not copy.exists()


def test_another_program_calls_and_restarts_a_detached_actor_whose_own_has_gone(covey):
    start_two_nodes(covey)
    copy = shutil.copy(program("driver"), covey.folder / "copy")
    covey.spawn(copy, "tally").wait()
    copy.unlink()

    before, unknown_method, after = covey.spawn(program("family"), "visit").wait().out.splitlines()
    assert (before, after) == ("2", "3")
    assert re.match("UNIMPLEMENTED: Reset: .*Actor::Export", unknown_method)


def test_a_program_can_init_again_but_not_use_its_old_refs(covey):
    refused, depth = covey.spawn(program("driver"), "again").wait().out.splitlines()
    assert "from before Shutdown" in refused
    assert depth == "3"


def test_a_second_driver_joins_a_private_cluster_which_ends_with_the_first(covey):
    first = covey.spawn(program("driver"), "stay")
    first.wait_to_say("CPUs")
    address = re.search(r"private cluster at (\S+)", covey.run("status").out)[1]
    for choice in ("auto", address):
        assert covey.spawn(program("driver"), "nest", choice).wait().out == "3\n"

    first.kill()
    wait_for(lambda: not descendants(), "the private cluster to end")
    assert "no cluster is running" in covey.spawn(program("driver"), "nest", "auto").wait(1).err


def test_a_head_that_is_gone_or_silent_or_refuses_the_token_is_an_error(covey):
    def error(address, **env):
        return covey.spawn(program("driver"), "nest", address, env=env).wait(1).err

    head = covey.head()
    covey.worker()
    assert re.match("UNAVAILABLE: .* refused the token", error(covey.address, COVEY_TOKEN="wrong"))
    assert error("a:b:c:").startswith("INVALID_ARGUMENT")
    assert "set COVEY_BINARY" in error("local", COVEY_BINARY=covey.folder / "missing")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "does not answer" in error(f"127.0.0.1:{silent.getsockname()[1]}")
    head.kill()
    assert "cannot reach the head" in error(covey.address)


def test_temporary_daemons_are_found_by_drivers_and_end_with_their_input(covey):
    def start(*args):
        env = {"COVEY_HOME": covey.home, "COVEY_TOKEN": "secret", "CUDA_VISIBLE_DEVICES": ""}
        env |= sanitizer_options()
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([BINARY, *args, "--temporary"], env=env, text=True, **pipes)

    with start("head", "--state-dir", covey.folder / "state") as head:
        address = head.stdout.readline().strip()
        with start("worker", "--head", address, "--cpus", "7") as worker:
            assert re.fullmatch("[0-9a-f]{16}\n", worker.stdout.readline())
            assert covey.resources()["cluster"]["CPU"] == 7
            for choice in ("auto", address):
                covey.spawn(program("driver"), "stay", choice).wait_to_say("has 7 CPUs")
            run = covey.run("run", "--detach", "-p", "x=1", "--", "echo {x}", status=2)
            assert "needs a standing head" in run.err
            assert worker.communicate() == ("", "")
        assert head.communicate() == ("", "")
    assert (head.returncode, worker.returncode) == (0, 0)
    assert "must be a pipe" in covey.run("head", "--temporary", status=2).err


ENDINGS = ["handle", "exit_actor", "constructor", "exception", "exit", "sigkill", "kill", "node"]


@pytest.mark.parametrize("holder", ["nobody", "thread", "actor"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_parents_end_is_the_end_of_its_family(covey, ending, holder):
    _, far = start_two_nodes(covey)
    driver = covey.spawn(program("family"), ending, holder)
    if ending == "node":
        driver.wait_to_say("the family is complete")
        far.kill()
    driver.wait()
    wait_until_all_is_free(covey)


@pytest.mark.parametrize("ending", ["driver_returns", "driver"])
def test_a_drivers_end_is_the_end_of_all_that_it_started(covey, ending):
    start_two_nodes(covey)
    daemons = descendants()
    driver = covey.spawn(program("family"), ending, "actor")
    if ending == "driver":
        driver.wait_to_say("the family is complete")
        assert covey.resources()["available"]["CPU"] == 1
        driver.send(signal.SIGKILL)
    driver.wait(-signal.SIGKILL if ending == "driver" else 0)
    wait_until_all_is_free(covey)
    wait_for(lambda: descendants() == daemons, "its processes to go")
