"""`covey serve`, and the same through covey.v1.Serve."""

import base64
import http.client
import io
import json
import os
import re
import signal
import sys
import tarfile
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import test_grpc
from harness import PACKAGE
from processes import wait_for
from test_grpc import FAILED_PRECONDITION, INVALID_ARGUMENT, NOT_FOUND, answer, call

MODEL = textwrap.dedent("""
    import fcntl, os
    from covey import serve

    @serve.deployment(max_ongoing_requests=1)
    class Greeter:
        def __init__(self, word):
            assert word != "broken", "the weights are missing"
            self.word = word

        def __call__(self, request):
            if "wait" in request.query_params:
                with open(os.environ["SHARED"] + "/gate") as gate:
                    fcntl.flock(gate, fcntl.LOCK_SH)
            return self.word

    app = Greeter.bind("hello")

    def build(arguments):
        replicas = int(arguments.get("replicas", 1))
        return Greeter.options(num_replicas=replicas).bind(arguments["word"])
    """)

RUN = ("serve", "run", "--python", sys.executable)


def status(covey, *name):
    return json.loads(covey.run("serve", "status", *name, "--json").out)


def greeter(covey, name="default"):
    return status(covey, name)["applications"][0]["deployments"][0]


def get(covey, path="/"):
    address = status(covey)["listeners"][0]["address"]
    return fetch(address, path)


def fetch(address, path="/"):
    with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_with_no_head_it_serves_on_a_private_cluster_until_ctrl_c(covey):
    covey.write("model.py", MODEL)
    run = covey.start(*RUN, "model:app", "--port", 0, "--cpus", 1)
    address = run.wait_to_say(r"http://([\d.]+:\d+)")[1]
    assert fetch(address) == (200, "hello")

    with ThreadPoolExecutor() as pool:
        try:
            waiting = [pool.submit(fetch, address, "/?wait=1") for _ in range(3)]
            wait_for(lambda: greeter(covey)["queued"] == 2, "two requests to queue")
            text = covey.run("serve", "status").out
        finally:
            covey.open_gate()
    assert [request.result() for request in waiting] == [(200, "hello")] * 3
    assert "application default at / is running" in text
    assert re.search(r"Greeter +healthy +1/1 +2 +1 +([\d.]+ m?s +){3}1 +0 +0 +0 +0\n", text)
    assert f"listens on http://{address}\n" in text
    wait_for(lambda: greeter(covey)["counts"]["answered"] == 4, "the counts to arrive")

    run.ctrl_c()
    run.wait()
    assert status(covey) == {"applications": [], "http": None, "listeners": []}


def test_an_application_outlives_its_command_and_a_failed_rollout(covey):
    covey.head()
    covey.worker(cpus=2)
    covey.write("model.py", MODEL)
    options = ("--name", "greet", "--route-prefix", "/greet", "--port", 0, "--non-blocking")
    covey.run(*RUN, "model:build", "word=a b", *options)
    assert get(covey, "/greet") == (200, "a b")

    failed = covey.run(*RUN, "model:build", *options, "word=broken", status=1)
    assert "the weights are missing" in failed.err
    assert get(covey, "/greet") == (200, "a b")
    assert status(covey, "greet")["applications"][0]["state"] == "deploy_failed"
    assert "the weights are missing" in covey.run("why", "greet").out
    assert 'did you mean "greet"' in covey.run("serve", "delete", "gret", status=2).err

    covey.run("serve", "delete", "greet")
    assert status(covey)["applications"] == []
    covey.assert_all_is_free(2)


def test_status_and_why_say_what_a_replica_waits_for(covey):
    covey.head()
    covey.worker(cpus=1)
    covey.write("model.py", MODEL)
    run = covey.start(*RUN, "model:build", "word=hi", "replicas=2", "--no-route", "--non-blocking")

    def states():
        found = status(covey)["applications"]
        return found and sorted(r["state"] for r in found[0]["deployments"][0]["replicas"])

    wait_for(lambda: states() == ["pending", "running"], "one replica to run and one to wait")
    for command in ("serve", "status"), ("why", "default"), ("why", "Greeter"):
        assert re.search(
            r"1/2(.|\n)*\nreplica Greeter#\d+ waits for 1 CPU", covey.run(*command).out
        )
    assert "Greeter" in covey.run("status").out
    covey.worker(cpus=1)
    run.wait()


def test_mistakes_on_the_command_line_are_named(covey):
    for args, advice in [
        (("serve",), "serve status"),
        (("serve", "stats"), 'did you mean "status"'),
        ((*RUN, "model:app", "--prot", "0"), 'did you mean "--port"'),
        ((*RUN, "model:app", "word"), "expected KEY=VALUE"),
        ((*RUN, "absent:app", "--no-route"), "absent"),
        (("serve", "run", "model:app", "--python", "./absent"), "name your Python with --python"),
        (("serve", "delete", "default"), "no cluster is running"),
    ]:
        assert advice in covey.run(*args, status=2).err


def archive(text):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        entry = tarfile.TarInfo("model.py")
        entry.size = len(text)
        tar.addfile(entry, io.BytesIO(text.encode()))
    return base64.b64encode(packed.getvalue()).decode()


@test_grpc.pytestmark
def test_a_grpc_client_ships_runs_and_deletes_an_application(covey):
    def request(word, **changes):
        return {
            "import_path": "model:build",
            "arguments": {"word": word},
            "archive": archive(MODEL),
            "python": sys.executable,
            "environment": {"PYTHONPATH": str(PACKAGE)},
            "http": {"port": 0, "max_body_bytes": 1000},
        } | changes

    run = "covey.v1.Serve/Run"
    covey.head()
    assert "no worker" in call(covey, run, FAILED_PRECONDITION, **request("hi")).err
    # As on another host, what this worker starts has no way to the token.
    elsewhere = {"COVEY_HOME": covey.shared / "home", "COVEY_TOKEN": covey.token}
    covey.worker(cpus=1, env=elsewhere)

    running = answer(covey, run, **request("{application}"))
    assert (running["name"], running["state"]) == ("default", "RUNNING")
    assert get(covey) == (200, "{application}")
    assert status(covey)["http"]["max_body_bytes"] == 1000
    assert len(answer(covey, "covey.v1.Serve/Status")["applications"]) == 1
    assert answer(covey, "covey.v1.Experiments/List") == {}

    broken = request("hi", archive=archive("import no_such_library"))
    assert "no_such_library" in call(covey, run, FAILED_PRECONDITION, **broken).err
    assert "no_such_library" in covey.log(name="serve-run")
    assert "route_prefix" in call(covey, run, INVALID_ARGUMENT, **request("", route_prefix="a")).err
    assert "no program" in call(covey, run, FAILED_PRECONDITION, **request("", python="pyhton")).err

    # A new replica finds its code, though the folder that it was imported from has gone.
    for source in covey.shared.glob("home/work/*/trial-*/model.py"):
        source.unlink()
    first = greeter(covey)["replicas"][0]["pid"]
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: first not in [r["pid"] for r in greeter(covey)["replicas"]], "it to be missed")
    assert get(covey) == (200, "{application}")

    call(covey, "covey.v1.Serve/Delete", name="default")
    call(covey, "covey.v1.Serve/Delete", NOT_FOUND, name="default")
    covey.assert_all_is_free(1)

    installed = {"PYTHONPATH": f"{PACKAGE}:{covey.write('model.py', MODEL).parent}"}
    answer(covey, run, **request("installed", archive="", environment=installed, route_prefix="/i"))
    assert get(covey, "/i") == (200, "installed")
