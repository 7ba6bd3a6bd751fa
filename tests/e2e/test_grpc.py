"""The API, through a client that has no .proto file."""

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
