"""The API, through a client that has no .proto file."""

import base64
import json
import os
import shutil

import pytest

from harness import GATE, START

pytestmark = pytest.mark.skipif(
    not shutil.which("grpcurl") and not os.environ.get("COVEY_REQUIRE_GRPCURL"),
    reason="grpcurl is not on PATH",
)

# grpcurl exits with 64 plus the call's status code.
INVALID_ARGUMENT = 64 + 3
NOT_FOUND = 64 + 5
FAILED_PRECONDITION = 64 + 9
UNAUTHENTICATED = 64 + 16

EXPERIMENT = {
    "name": "sweep",
    "command": {"shell": f"{START}; {GATE}; echo y={{x}}"},
    "parameters": [{"name": "x", "range": {"min": 1, "max": 3, "integer": True}}],
    "objective": {"maximize": "y"},
    "parallel": 1,
}


def grpcurl(covey, token, *args, status=0):
    header = ["-H", f"authorization: Bearer {token}"] if token else []
    return covey.spawn("grpcurl", "-plaintext", *header, *args).wait(status)


def call(covey, method, status=0, **request):
    return grpcurl(
        covey, covey.token, "-d", json.dumps(request), covey.address, method, status=status
    )


def answer(covey, method, **request):
    return json.loads(call(covey, method, **request).out)


def ask(covey, method, **request):
    return answer(covey, f"covey.v1.Experiments/{method}", **request)


def follow_to_end(covey, name):
    while True:
        status = ask(covey, "Follow", name=name, cursor=-1, wait_ms=10_000)["status"]
        if status["state"] not in ("RUNNING", "STOPPING"):
            return status


def test_submit_an_experiment_and_read_both_tables(covey):
    covey.head()
    covey.worker("--memory", "1GiB", "--object-store-memory", "1MiB", cpus=4)
    sizes = {"memory": 1 << 30, "object_store_memory": 1 << 20}
    assert answer(covey, "covey.v1.Experiments/Submit", experiment=EXPERIMENT)["id"] == "sweep/1"
    covey.wait_for_starts(1)
    total = answer(covey, "covey.v1.Cluster/ClusterResources")
    assert total == {"resources": {"CPU": 4, **sizes}}
    available = answer(covey, "covey.v1.Cluster/AvailableResources")
    assert available == {"resources": {"CPU": 3, **sizes}}

    covey.open_gate()
    assert "SUCCEEDED" in call(covey, "covey.v1.Experiments/Watch", name="sweep").out
    status = answer(covey, "covey.v1.Experiments/Get", name="sweep")["status"]
    assert (status["state"], status["best"]["metrics"]) == ("SUCCEEDED", {"y": 3})
    assert answer(covey, "covey.v1.Cluster/AvailableResources") == total
    covey.assert_each_point_has_one_result(3)


def test_a_repeated_submit_makes_one_experiment_even_across_a_restart(covey):
    def submit(key):
        method = "covey.v1.Experiments/Submit"
        return answer(covey, method, experiment=EXPERIMENT, idempotency_key=key)["id"]

    head = covey.head()
    assert [submit("a"), submit("a"), submit("b")] == ["sweep/1", "sweep/1", "sweep/2"]
    head.kill()
    covey.head()
    assert submit("a") == "sweep/1"
    assert len(answer(covey, "covey.v1.Experiments/List")["experiments"]) == 2


def test_bad_requests_get_their_status_codes(covey):
    covey.head()
    bad = EXPERIMENT | {"retries": -1}
    refusal = call(covey, "covey.v1.Experiments/Submit", INVALID_ARGUMENT, experiment=bad)
    assert "experiment.retries" in refusal.err
    call(covey, "covey.v1.Experiments/Get", NOT_FOUND, name="sweep")
    function = {"function": {"name": "f"}}
    refusal = call(covey, "covey.v1.Experiments/Submit", INVALID_ARGUMENT, experiment=function)
    assert "only the Python and C++ SDKs" in refusal.err


def test_a_client_is_the_searcher_even_across_a_restart_of_the_head(covey):
    """It bisects for the root of 49, so each point needs the result of the last."""
    head = covey.head()
    covey.worker()
    experiment = {
        "name": "root",
        "command": {"shell": "echo y=$(( {x} * {x} ))"},
        "parameters": [{"name": "x", "range": {"min": 0, "max": 16, "integer": True}}],
        "search": "client",
        "client": {"listens": True},
        "parallel": 1,
        "endless": True,
    }
    ask(covey, "Submit", experiment=experiment)
    low, high, cursor, results, finished = 0, 16, 0, [], []
    proposals = []
    while True:
        known = [proposal["trial"] for proposal in proposals]
        news = ask(
            covey, "Follow", name="root", cursor=cursor, wait_ms=10_000, known_proposals=known
        )
        cursor, proposals = news.get("cursor", 0), news.get("proposals", [])
        for event in news.get("events", []):
            if "report" in event:
                results.append(event["report"]["metrics"][0]["value"])
                middle = (low + high) // 2
                low, high = (middle, high) if results[-1] < 49 else (low, middle)
            elif event["changed"]["state"] == "SUCCEEDED":
                finished.append(int(event["trial"]))
        if news["status"]["state"] == "SUCCEEDED":
            break
        if not proposals or int(proposals[0]["trial"]) != len(finished) + 1:
            continue
        if len(finished) == 2:
            head.kill()
            head = covey.head(listen=covey.address)
        point = {"values": [{"name": "x", "value": {"integer": (low + high) // 2}}]}
        choice = {"exhausted": True} if 49 in results else {"parameters": point}
        ask(
            covey,
            "Steer",
            name="root",
            preparations=[{"trial": proposals.pop()["trial"], **choice}],
        )
    assert (results, finished) == ([64, 16, 36, 49], [1, 2, 3, 4])


def test_a_checkpoint_goes_to_the_head_to_the_next_attempt_and_to_a_client(covey):
    covey.head()
    covey.worker()
    shell = """
        if [ -e "$COVEY_CHECKPOINT/weights" ]; then
            cmp "$COVEY_CHECKPOINT/weights" "$SHARED/weights" && echo y=2
        else
            cp "$SHARED/weights" . && echo y=1 && echo covey-checkpoint=weights && exit 1
        fi"""
    weights = os.urandom(2_500_000)
    (covey.shared / "weights").write_bytes(weights)
    ask(covey, "Submit", experiment=EXPERIMENT | {"command": {"shell": shell}, "trials": 1})
    assert follow_to_end(covey, "sweep")["state"] == "FAILED"
    ask(covey, "Resume", name="sweep", failed="GO_ON")
    assert follow_to_end(covey, "sweep")["best"]["metrics"] == {"y": 2}

    first, second = ask(covey, "ListReports", name="sweep", trial=1)["reports"]
    assert [(r["attempt"], r["step"]) for r in (first, second)] == [(1, "1"), (2, "2")]
    fetched, page = b"", {}
    while not fetched or "cursor" in page:
        cursor = page.get("cursor", "")
        page = ask(covey, "ReadFiles", name="sweep", path=first["checkpoint"], cursor=cursor)
        fetched += b"".join(base64.b64decode(piece["data"]) for piece in page["pieces"])
    assert fetched == weights
    call(covey, "covey.v1.Experiments/ReadFiles", INVALID_ARGUMENT, name="sweep", path="..")


def test_an_experiment_can_live_in_a_folder_of_the_clients_choice(covey):
    covey.head()
    covey.worker()
    folder = covey.write("results/notes", "mine").parent.resolve()
    assert ask(covey, "Submit", experiment=EXPERIMENT, folder=str(folder))["id"] == str(folder)
    covey.wait_for_starts(1)
    call(covey, "covey.v1.Experiments/Resume", FAILED_PRECONDITION, name="sweep", trials=2)
    ask(covey, "Stop", name="sweep", force=True)
    assert follow_to_end(covey, str(folder))["state"] == "STOPPED"

    second = ask(covey, "Submit", experiment=EXPERIMENT, folder=str(folder))["id"]
    assert second == str(folder / "run-2")
    covey.run("stop", "sweep")
    covey.open_gate()
    assert ask(covey, "Resume", name=str(folder))["id"] == second
    assert follow_to_end(covey, second)["state"] == "SUCCEEDED"
    assert ask(covey, "Get", name=str(folder))["status"]["state"] == "STOPPED"
    assert (folder / "notes").read_text() == "mine"


@pytest.mark.parametrize("daemon", ["head", "worker"])
def test_every_method_needs_the_token(covey, daemon):
    covey.head()
    covey.worker()
    address = covey.address if daemon == "head" else covey.status()["nodes"][0]["address"]
    health = grpcurl(covey, covey.token, address, "grpc.health.v1.Health/Check")
    assert json.loads(health.out) == {"status": "SERVING"}

    # With the descriptors at hand, a call reaches its method and not just reflection.
    protoset = covey.shared / "api.protoset"
    grpcurl(covey, covey.token, "-protoset-out", protoset, address, "describe")
    methods = [
        method
        for service in grpcurl(covey, covey.token, address, "list").out.split()
        for method in grpcurl(covey, None, "-protoset", protoset, "list", service).out.split()
    ]
    assert "grpc.reflection.v1alpha.ServerReflection.ServerReflectionInfo" in methods
    assert ("covey.v1.Experiments.Submit" in methods) == (daemon == "head")

    for method in methods:
        request = json.dumps({"experiment": EXPERIMENT} if method.endswith(".Submit") else {})
        for token in (None, "wrong"):
            args = ["-protoset", protoset, "-d", request, address, method]
            grpcurl(covey, token, *args, status=UNAUTHENTICATED)
    assert answer(covey, "covey.v1.Experiments/List") == {}
