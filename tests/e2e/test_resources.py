"""What nodes offer, what trials hold, and why they wait."""

import os
import re

import pytest

from harness import GATE, START


def test_a_worker_offers_only_what_it_is_allowed(covey):
    covey.head()
    one_cpu = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    devices = {"CUDA_VISIBLE_DEVICES": "GPU-5ca1ab1e,GPU-0ddba11"}
    worker = covey.spawn(*one_cpu, "covey", "worker", "--head", covey.address, env=devices)
    worker.wait_to_say("joined as")
    total = covey.resources()["cluster"]
    assert (total["CPU"], total["GPU"]) == (1, 2)

    command = f"echo $CUDA_VISIBLE_DEVICES; {START}; {GATE}"
    run = covey.start("run", covey.sweep(command, count=2, resources={"cpu": 0.5, "gpu": 1}))
    covey.wait_for_starts(2)
    covey.open_gate()
    run.wait()
    assert {covey.log(1), covey.log(2)} == {"GPU-5ca1ab1e\n", "GPU-0ddba11\n"}


@pytest.mark.parametrize(
    ("gpu", "seen"), [(0, ["", "", "", ""]), (0.5, ["0", "0", "1", "1"]), (2, ["0,1"])]
)
def test_a_trial_sees_its_own_gpus_and_no_others(covey, gpu, seen):
    command = f'echo "$CUDA_VISIBLE_DEVICES" >> "$SHARED/gpus"; {START}; {GATE}'
    file = covey.sweep(command, count=4, resources={"gpu": gpu})
    covey.start("run", file, "--cpus", 4, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    covey.wait_for_starts(len(seen))
    assert sorted((covey.shared / "gpus").read_text().splitlines()) == seen


@pytest.mark.parametrize(
    ("cpu", "env", "threads"),
    [(0.5, {}, "1 1"), (1, {}, "1 1"), (4, {}, "4 4"), (4, {"MKL_NUM_THREADS": 3}, "4 3")],
)
def test_thread_counts_follow_the_grant_unless_the_user_sets_them(covey, cpu, env, threads):
    file = covey.sweep("echo $OMP_NUM_THREADS $MKL_NUM_THREADS", resources={"cpu": cpu}, env=env)
    covey.run("run", file, "--cpus", 4)
    assert covey.log() == f"{threads}\n"


def test_a_trial_that_no_node_can_hold_fails_at_once_on_a_private_cluster(covey):
    file = covey.sweep(f"{START}; echo y={{x}}", count=2, resources={"cpu": 3})
    run = covey.run("run", file, "--cpus", 2, status=1)
    assert run.err.count("trial 1 needs 3 CPU, but the largest node (n1) has 2") == 1
    assert covey.starts() == []

    covey.run("resume", "sweep", "--cpus", 3)
    covey.assert_each_point_has_one_result(2)


def test_on_a_standing_cluster_it_waits_for_a_larger_worker_and_blocks_nobody(covey):
    covey.head()
    covey.worker(cpus=2)
    covey.worker(cpus=2)
    large = covey.sweep("echo y={x}", name="large", resources={"cpu": 3})
    assert covey.run("run", large, "--detach").out == "large/1\n"
    assert re.search(
        r"needs 3 CPU, but the largest node \(n[12]\) has 2", covey.run("why", "large").out
    )
    covey.run("run", covey.sweep("echo y={x}", name="small"))

    impatient = covey.run("run", large, "--name", "brief", "--placement-timeout", 0.1, status=1)
    assert "add a larger worker" in impatient.err

    covey.worker(cpus=3)
    covey.run("watch", "large")
    covey.assert_each_point_has_one_result(1, "large")


def test_resources_status_and_why_name_who_holds_what(covey):
    covey.head()
    sizes = ["--memory", "4GiB", "--object-store-memory", "1GiB"]
    worker = covey.worker(*sizes, "--resource", "licence=2", cpus=4)
    request = {"cpu": 1.5, "memory": "1GiB", "licence": 1}
    holder = covey.start("run", covey.sweep(f"{START}; {GATE}", count=2, resources=request))
    covey.wait_for_starts(2)
    waiter = covey.start("run", covey.sweep("true", name="next", resources={"licence": 1}))
    waiter.wait_to_say("started next/1")

    assert covey.resources() == {
        "cluster": {"CPU": 4, "memory": 4 << 30, "object_store_memory": 1 << 30, "licence": 2},
        "available": {"CPU": 1, "memory": 2 << 30, "object_store_memory": 1 << 30, "licence": 0},
    }
    assert ["CPU", "1", "4"] in map(str.split, covey.run("resources").out.splitlines())

    reason = (
        "trial 1 waits for 1 licence: both are held by experiment sweep/1 (trial 1 and trial 2)"
    )
    assert covey.run("why", "next").out == f"{reason}\n"
    assert "running on n1" in covey.run("why", "sweep", 2).out

    status = covey.status()
    assert [(node["state"], node["pid"]) for node in status["nodes"]] == [("ready", worker.pid)]
    holds, waits = status["owners"]
    assert (holds["name"], waits["name"], waits["wait_reason"]) == ("sweep/1", "next/1", reason)
    held = {"CPU": 1.5, "memory": 1 << 30, "licence": 1}
    assert {trial["name"]: trial["held"] for trial in holds["children"]} == {"1": held, "2": held}
    text = covey.run("status").out
    assert "experiment sweep/1 holds 3 CPU" in text
    assert "  trial 2 holds 1.5 CPU" in text
    assert reason in text

    covey.open_gate()
    holder.wait()
    waiter.wait()
    covey.assert_all_is_free(cpus=4)


def test_run_says_why_nothing_runs_unasked_and_again_only_when_that_changes(covey):
    covey.head()
    run = covey.start("run", covey.sweep("echo y={x}", resources={"cpu": 2}))
    run.wait_to_say("the cluster has no workers")
    covey.worker(cpus=1)
    run.wait_to_say("the largest node")
    covey.worker(cpus=2)
    run.wait()
    assert run.err.count("the cluster has no workers") == 1
    assert run.err.count("the largest node") == 1
