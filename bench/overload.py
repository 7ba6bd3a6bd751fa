"""Offers a deployment five times its capacity while it scales up, and fails if it misses a goal."""

import argparse
import asyncio
import os
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import clients
import covey
import machine
from covey import serve
from installation import Installation
from programs import CPUS

# A handler sleeps, so that capacity does not depend on what the clients leave of the CPUs. It is
# counted as if a request cost nothing besides.
WORK_SECONDS = 0.02
LOAD_SECONDS = 2
MOST_REPLICAS = 4
ONGOING = 5
CAPACITY = MOST_REPLICAS / WORK_SECONDS
OVERLOAD = 5

USEFUL_SHARE = 0.9
# Memory is flat if the last quarter of the run has no more than this over the second quarter.
GROWTH_SHARE = 0.03
SAMPLE_SECONDS = 0.25
PARTS = ("head", "worker", "replicas")


class Sample(NamedTuple):
    moment: float
    ready: int
    queued: int
    replicas: frozenset[str]
    # Resident bytes, by part.
    memory: dict[str, int]


class Check(NamedTuple):
    label: str
    figure: str
    goal: str = ""
    is_met: bool = True


class Model:
    def __init__(self) -> None:
        time.sleep(LOAD_SECONDS)

    def check_health(self) -> None:
        pass

    async def __call__(self, request: Any) -> str:
        await request.body()
        time.sleep(WORK_SECONDS)
        return "ok"


def deploy(queue: int, timeout: float) -> int:
    """Returns the port."""
    serve.start(http_options={"port": 0, "request_timeout_s": timeout})
    deployment = serve.deployment(
        autoscaling_config={
            "max_replicas": MOST_REPLICAS,
            "upscale_delay_s": 0.5,
            "look_back_period_s": 2,
        },
        max_ongoing_requests=ONGOING,
        max_queued_requests=queue,
        health_check_period_s=0.5,
        health_check_timeout_s=1,
        ray_actor_options={"num_cpus": CPUS / MOST_REPLICAS / 2},
    )
    serve.run(deployment(Model).bind())
    return int(serve.status().listeners[0].address.rpartition(":")[2])


def sample(head: int, worker: int, began: float) -> Sample:
    status = serve.status().applications["default"].deployments["Model"]
    ready = [replica.pid for replica in status.replicas if replica.state == "RUNNING"]
    pids = dict(zip(PARTS, ([head], [worker], ready), strict=True))
    return Sample(
        moment=time.monotonic() - began,
        ready=len(ready),
        queued=status.queued,
        replicas=frozenset(replica.name for replica in status.replicas),
        memory={part: machine.memory_bytes(pids[part], "Rss") for part in PARTS},
    )


def run(head: int, worker: int, options: argparse.Namespace) -> tuple[clients.Tally, list[Sample]]:
    port = deploy(options.queue, options.timeout)
    rate = OVERLOAD * CAPACITY
    inside = min(options.queue + MOST_REPLICAS * ONGOING, round(rate * options.timeout))
    samples, began = [], time.monotonic()
    with ThreadPoolExecutor() as threads:
        storm = clients.storm(port, rate, options.seconds, inside)
        tally = threads.submit(lambda: asyncio.run(storm))
        while time.monotonic() - began < options.seconds:
            samples.append(sample(head, worker, began))
            time.sleep(SAMPLE_SECONDS)
    return tally.result(), samples


def check_memory(samples: list[Sample], part: str) -> Check:
    sizes, quarter = [each.memory[part] for each in samples], len(samples) // 4
    early, late = statistics.mean(sizes[quarter : 2 * quarter]), statistics.mean(sizes[-quarter:])
    return Check(
        f"memory of the {part}, second and last quarter",
        f"{early / 1e6:.1f} and {late / 1e6:.1f} MB",
        f"grows by {GROWTH_SHARE:.0%} at most",
        late <= early * (1 + GROWTH_SHARE),
    )


def check_share(label: str, useful: float, capacity: float) -> Check:
    share = useful / capacity
    return Check(label, f"{share:.1%}", f"over {USEFUL_SHARE:.0%}", share > USEFUL_SHARE)


def describe_times(seconds: list[float]) -> str:
    if not seconds:
        return "none was timed"
    median, tail = statistics.median(seconds), sorted(seconds)[len(seconds) * 99 // 100]
    return f"{1000 * median:.1f} ms at the median, and {1000 * tail:.1f} ms at the 99th percentile"


def judge(tally: clients.Tally, samples: list[Sample]) -> list[Check]:
    offered = tally.sent / tally.seconds
    useful = tally.answered / tally.seconds
    ready = statistics.mean(each.ready for each in samples)
    replaced = len(frozenset().union(*(each.replicas for each in samples)) - samples[-1].replicas)
    leavers = tally.hang_ups / (tally.hang_ups + tally.sent)
    # The clients may fall a little behind, but a test that offered much less has shown nothing.
    return [
        Check(
            "whole requests offered",
            f"{offered:,.0f} a second, {offered / CAPACITY:.2f} times the final capacity",
            f"{OVERLOAD} times",
            offered > 0.98 * OVERLOAD * CAPACITY,
        ),
        Check("clients that hung up in mid-body", f"{leavers:.1%}", "a fifth", leavers > 0.195),
        Check(
            "answered, refused and expired",
            f"{tally.answered:,}, {tally.refused:,} and {tally.expired:,}",
        ),
        Check("requests that failed otherwise", f"{tally.broken:,}", "0", tally.broken == 0),
        Check("replicas replaced", str(replaced), "0", replaced == 0),
        check_share(
            "useful throughput, of the ready replicas' capacity", useful, ready / WORK_SECONDS
        ),
        check_share("useful throughput, of the final capacity", useful, CAPACITY),
        Check("a refusal, with its connection", describe_times(tally.refusal_seconds)),
        *(check_memory(samples, part) for part in PARTS),
    ]


def print_course(samples: list[Sample]) -> None:
    print("second  ready  queued", *(f"{f'{part}, MB':>13}" for part in PARTS))
    for each in [*samples[: -1 : max(1, len(samples) // 12)], samples[-1]]:
        sizes = (f"{each.memory[part] / 1e6:13.1f}" for part in PARTS)
        print(f"{each.moment:6.0f}  {each.ready:5}  {each.queued:6}", *sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", type=Path, required=True, help="the binary to measure")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--queue", type=int, default=100, help="max_queued_requests")
    parser.add_argument("--timeout", type=float, default=5, help="request_timeout_s")
    options = parser.parse_args()
    if options.seconds < 5 or options.queue < 1 or options.timeout <= 0:
        parser.error("--seconds must be at least 5, and --queue and --timeout above 0")

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CPUS])
    # wrk needs a descriptor for each request that waits.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory(prefix="covey-bench-", dir="/var/tmp") as scratch:
        print(machine.describe_hardware(Path(scratch)))
        installation = Installation(options.covey.resolve(), Path(scratch))
        with installation.cluster() as (head, worker):
            installation.enter()
            covey.init(address="auto")
            try:
                tally, samples = run(head, worker, options)
            finally:
                serve.shutdown()
                covey.shutdown()

    print_course(samples)
    checks = judge(tally, samples)
    for label, figure, goal, is_met in checks:
        print(f"{label}: {figure}{f' (goal: {goal})' if goal else ''}{'' if is_met else ' MISSED'}")
    sys.exit(not all(check.is_met for check in checks))


if __name__ == "__main__":
    main()
