"""A large grid of commands: running it, a restart of its head, and reading it in every way."""

import json
import statistics
import time
import urllib.request
from typing import Any

import grpc
from google.protobuf import empty_pb2, unknown_fields

import machine
from installation import Installation, Standing, end, expect, wait_for
from programs import CPUS
from timings import Timing, Timings, milliseconds, shell, time_line

TRIALS = 100_000
PATIENCE_SECONDS = 1800

# It is given a command, and writes its peak memory in KiB to the file `peak`.
METER = "/usr/bin/time --format=%M --output=peak"


def fetch(cluster: Standing, path: str) -> bytes:
    headers = {"Authorization": f"Bearer {cluster.token}"}
    request = urllib.request.Request(f"http://{cluster.address}{path}", headers=headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return bytes(response.read())


def succeeded(cluster: Standing) -> int:
    listed = json.loads(fetch(cluster, "/api/experiments"))["experiments"]
    return sum(int(each.get("counts", {}).get("succeeded", 0)) for each in listed)


def count_by_grpc(cluster: Standing) -> int:
    """With no generated code: the request has only a name, and a page only trials."""
    with grpc.insecure_channel(cluster.address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.unary_stream("/covey.v1.Experiments/ListTrials")
        pages = call(b"\n\x04grid", metadata=[("authorization", f"Bearer {cluster.token}")])
        parse = empty_pb2.Empty.FromString
        return sum(len(unknown_fields.UnknownFieldSet(parse(page))) for page in pages)


def count_as_dashboard(cluster: Standing) -> int:
    count = 0
    page: dict[str, Any] = {"cursor": "", "more": True}
    while page["more"]:
        page = json.loads(fetch(cluster, f"/api/trials?name=grid&cursor={page['cursor']}"))
        count += len(page["id"])
    return count


def peak(label: str, size: int) -> Timing:
    return Timing(f"{label}: peak memory", size / 1e6, unit="MB")


def run_all_but_one(cluster: Standing, count: int) -> Timings:
    """The last trial waits until there is a file `gate`, so the experiment has not ended."""
    installation = cluster.installation
    gate = installation.folder / "gate"
    line = f"until [ $COVEY_TRIAL != {count} -o -e {gate} ]; do sleep 0.01; done; echo y={{x}}"
    command = [str(installation.binary), "run", "--name=grid", "--maximize=y"]
    command += ["-p", "kind=a,b,c,d,e", "-p", f"x=1..{count // 5}", "--", line]
    began, asked = time.perf_counter(), []
    cluster.workers["run"] = run = installation.start(installation.folder / "run.log", *command)

    def has_come() -> bool:
        expect(run.poll(), None, "the end of `covey run`")
        asked.append(milliseconds(lambda: bool(installation.run("status")), True, "a status"))
        return succeeded(cluster) == count - 1

    wait_for(has_come, "the grid", 0.5, PATIENCE_SECONDS)
    yield Timing("`covey run` of 100,000 trials", 1000 * (time.perf_counter() - began))
    yield Timing("`covey status` meanwhile: median", statistics.median(asked))
    yield Timing("`covey status` meanwhile: slowest", max(asked))
    worker = cluster.workers["only"].pid
    launcher = machine.children(worker)[0]
    names = "the head", "the worker", "its launcher", "`covey run`"
    for name, pid in zip(names, (cluster.head.pid, worker, launcher, run.pid), strict=True):
        yield peak(name, machine.peak_memory_bytes(pid))
    end(run)


def restart_and_resume(cluster: Standing, count: int) -> Timings:
    def restart() -> int:
        cluster.start_head()
        return succeeded(cluster)

    installation = cluster.installation
    end(cluster.head)
    label = "a killed head's start, until it answers for that grid"
    yield Timing(label, milliseconds(restart, count - 1, label))
    yield peak("that head", machine.peak_memory_bytes(cluster.head.pid))
    installation.run("stop", "grid")
    (installation.folder / "gate").touch()
    yield time_line(installation, "`covey resume`, with one trial left", "covey resume grid >&2")
    expect(succeeded(cluster), count, "trials that succeeded")
    yield peak("the head, after that", machine.peak_memory_bytes(cluster.head.pid))


def read(cluster: Standing, count: int) -> Timings:
    installation = cluster.installation
    folder = installation.home / "experiments/grid/1"
    for form, lines in ("table", count + 1), ("json", count + 4), ("csv", count + 1):
        label = f"`covey results` as {form}"
        line = f"{METER} covey results grid --format={form} | wc -l"
        yield time_line(installation, label, line, lines)
        yield peak(label, 1024 * int(shell(installation, "cat peak")))
        line = f"sqlite3 -{form} {folder}/experiment.db 'SELECT * FROM reports' | grep -c '\\by\\b'"
        yield time_line(installation, label, line, count, "`sqlite3`, of the metrics alone")
    label = "`covey logs` of all"
    line = f"find {folder}/logs -type f -exec cat {{}} + | wc -l"
    shell(installation, line)  # So that neither is the first to bring them from the disk.
    yield time_line(installation, label, "covey logs grid | wc -l", count)
    yield time_line(installation, label, line, count, "`cat`")
    yield time_line(installation, "`covey logs` of one", "covey logs grid 7", "y=7")
    yield time_line(installation, "`covey list`", "covey list | grep -c grid", 1)
    for label, step in {
        "all trials by gRPC": lambda: count_by_grpc(cluster),
        "all trials as the dashboard fetches them": lambda: count_as_dashboard(cluster),
        "all trials by HTTP, as CSV": lambda: fetch(cluster, "/api/csv?name=grid").count(b"\n") - 1,
    }.items():
        yield Timing(label, milliseconds(step, count, label))
    yield peak("the head, after all those", machine.peak_memory_bytes(cluster.head.pid))


def grid(installation: Installation, share: float) -> Timings:
    count = 5 * max(2, round(TRIALS * share / 5))
    with installation.standing() as cluster:
        cluster.add("only", f"--cpus={CPUS}")
        yield from run_all_but_one(cluster, count)
        yield from restart_and_resume(cluster, count)
        yield from read(cluster, count)
