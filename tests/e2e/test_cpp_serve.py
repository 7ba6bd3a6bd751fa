"""Deployments of C++ classes, through the example and programs/serving.cc."""

import contextlib
import http.client
import os
import re
import shutil
import signal
import sys

import pytest

from harness import BINARY, PACKAGE, ROOT
from processes import DEADLINE_SECONDS, descendants, wait_for

PROGRAM = BINARY.parent / "serving"
SOURCE = ROOT / "tests/e2e/programs/serving.cc"
STORIES = re.findall(r"TEST_F\(Serve, (\w+)\)", SOURCE.read_text())


@contextlib.contextmanager
def opened(address, path, method="GET", **options):
    """The response, of which only the head has been read. Then it hangs up."""
    with contextlib.closing(http.client.HTTPConnection(address, timeout=DEADLINE_SECONDS)) as link:
        link.request(method, path, **options)
        with link.getresponse() as response:
            yield response


def fetch(address, path):
    with opened(address, path) as response:
        return response.status, response.read().decode()


def deploy(covey, what, program=PROGRAM):
    """Returns the worker and the address, once the program that deployed has gone."""
    covey.head()
    worker = covey.worker(cpus=6)
    return worker, covey.spawn(program, what).wait().out


@pytest.mark.parametrize("story", STORIES)
def test_the_story(covey, story):
    program = covey.spawn(PROGRAM, f"--gtest_filter=Serve.{story}")
    try:
        program.wait()
    finally:
        print(program.out)
    assert "[  PASSED  ] 1 test." in program.out
    assert not descendants()


def test_the_example_serves_its_line_until_it_is_interrupted(covey):
    example = covey.spawn(BINARY.parent / "serve_model", 0)
    address, path = example.wait_to_say(r"try http://(\S+?)(/\S+)\n").groups()
    assert example.out == "at 5 the line is at 13\n"
    assert fetch(address, path) == (200, "28\n")
    assert fetch(address, "/line?x=ten")[0] == 400
    example.send(signal.SIGTERM)
    wait_for(lambda: not descendants(), "the private cluster to end")


def test_a_handler_sees_the_request_and_its_errors_go_only_to_the_log(covey):
    worker, address = deploy(covey, "site")
    body = bytes(range(256)) * 10_000
    given = {"body": body, "headers": {"x-given": "yes"}}
    with opened(address, "/a%20b?p=1&q=c+d%26%zz", "PUT", **given) as response:
        assert response.status == 201
        assert response.headers["x-seen"] == "PUT /a b c d&%zz yes"
        assert response.headers["content-type"] == "text/plain; charset=utf-8"
        assert response.read() == body

    for path, expected, logged in [
        ("/throw", 500, "UNKNOWN: threw std::runtime_error: a secret"),
        ("/error", 500, "NOT_FOUND: another secret"),
        ("/status", 500, "INVALID_ARGUMENT: the response's status is 7"),
        ("/gone", 503, "UNAVAILABLE"),
    ]:
        status, text = fetch(address, path)
        assert status == expected
        assert "secret" not in text
        worker.wait_to_say(f"GET {path} failed: {logged}")


def test_a_stream_waits_for_its_client_and_ends_when_that_leaves(covey):
    worker, address = deploy(covey, "feeds")
    for feed in ("/alone", "/turns"):
        with opened(address, feed) as response:
            assert (response.status, response.headers["content-type"]) == (202, "text/event-stream")
            assert response.read(10 << 20) == b"x" * (10 << 20)
            if feed == "/turns":
                # The endless handler gives up its turn only to wait for room.
                assert fetch(address, "/turns/hang-ups") == (200, "0")
        wait_for(lambda feed=feed: fetch(address, f"{feed}/hang-ups") == (200, "1"), "the hang-up")

    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        fetch(address, "/alone/broken")
    worker.wait_to_say("the feed broke")
    assert worker.err.count(" failed: ") == 1


def test_a_replica_gets_its_arguments_after_the_driver_has_gone(covey):
    _, address = deploy(covey, "site")
    assert fetch(address, "/crash")[0] == 500
    assert fetch(address, "/stored") == (200, "s" * 100_000)


def test_replicas_run_the_program_that_was_deployed_until_another_is(covey):
    copy = shutil.copy(PROGRAM, covey.folder / "copy")
    _, address = deploy(covey, "feeds", copy)
    pid = fetch(address, "/alone/pid")[1]
    address = covey.spawn(copy, "feeds").wait().out
    assert fetch(address, "/alone/pid") == (200, pid)

    copy.write_bytes(copy.read_bytes().replace(b"deployed\0", b"replaced\0"))
    os.kill(int(pid), signal.SIGKILL)
    wait_for(lambda: int(pid) not in descendants(), "the replica to die")
    assert fetch(address, "/alone/word") == (200, "deployed")
    address = covey.spawn(copy, "feeds").wait().out
    assert fetch(address, "/alone/word") == (200, "replaced")


def test_a_handle_of_the_other_language_gets_an_error_that_says_so(covey):
    deploy(covey, "site")
    script = """
        import covey
        from covey import serve

        @serve.deployment
        class Scaler:
            def Scale(self, x):
                return x

        covey.init()
        serve.run(Scaler.bind(), name="python", route_prefix=None)
        serve.get_app_handle("Site").Word.remote().result()
        """
    python = covey.spawn(
        sys.executable, covey.write("call.py", script), env={"PYTHONPATH": PACKAGE}
    )
    assert 'the deployment "Site" is written in C++' in python.wait(1).err
    assert "Scaler is written in Python" in covey.spawn(PROGRAM, "call", "python").wait(1).err


def test_a_hook_of_the_wrong_type_does_not_compile_and_says_why(covey):
    mistakes = {
        "void CheckHealth(int)": "CheckHealth takes no arguments",
        "bool CheckHealth()": "CheckHealth, Reconfigure and a HandleHttp that streams return void",
        "void Reconfigure(int)": "Reconfigure takes a string",
        "int HandleHttp(const covey::serve::Request&)": "HandleHttp takes a const Request&",
    }
    uses = (
        f"struct C{i} {{ {method}; }}; auto h{i} = covey::serve::Deploy<C{i}>({{}});"
        for i, method in enumerate(mistakes)
    )
    source = covey.write("mistakes.cc", "\n".join(["#include <covey/serve.h>", *uses]))
    compiler = covey.spawn("c++", "-std=c++20", "-fsyntax-only", f"-I{ROOT}/sdk/cpp", source)
    said = compiler.wait(1).err
    assert [words for words in mistakes.values() if f"covey: {words}" not in said] == []
