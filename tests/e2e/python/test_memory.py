"""Work that eats memory, under a small real limit."""

import os
import re
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import MIB, Counter, at, node_id, run
from standing import Standing, run_driver

import covey
from covey import exceptions, serve
from harness import GATE, SANITIZED, START
from processes import wait_for

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitizer's own memory would fill the limit")

LIMIT = ("--memory-limit", "160MiB")
NUMBERS = r"ran out of memory.* held [\d.]+ MiB.* of its limit of 160 MiB in use"

# It stops by itself, well past the limit.
EAT = """
import time
eaten = [b"x" * 2**20 for _ in range(256)]
time.sleep(60)
"""


def test_the_trial_that_eats_memory_is_killed_alone_with_the_numbers(sandbox):
    sandbox.head()
    sandbox.worker(*LIMIT, cpus=2)
    sandbox.write("eat.py", EAT)
    # Trial 1 has more than it asked for and fills the page cache, neither of which is an offence.
    modest = f'head -c 200M /dev/zero > "$SHARED/cached"; {START}; {GATE}; rm "$SHARED/cached"'
    after_it = 'until [ -s "$SHARED/starts" ]; do sleep 0.02; done'
    glutton = f"{after_it}; {sys.executable} eat.py & wait"
    command = f"if [ {{x}} = 1 ]; then {modest}; else {glutton}; fi; echo y={{x}}"
    sweep = sandbox.start("run", sandbox.sweep(command, count=3, resources={"memory": "1KiB"}))
    sandbox.wait_for_starts(1)
    wait_for(lambda: sandbox.trials("state") == ["running", "failed", "failed"], "two kills")
    sandbox.open_gate()
    sweep.wait()

    assert sandbox.trials("state") == ["succeeded", "failed", "failed"]
    assert re.search(NUMBERS, sandbox.trials("error")[1])
    assert "had asked for 1 KiB" in sandbox.log(2)
    assert re.search("trials 2 and 3.* ran out of memory", sweep.err)
    sandbox.assert_all_is_free(cpus=2)


def test_tasks_and_actors_fail_with_the_numbers_and_their_neighbours_live(standing):
    standing.add("small", *LIMIT)
    neighbour = Counter.remote()
    assert covey.get(neighbour.add.remote()) == 1
    with pytest.raises(exceptions.OutOfMemoryError, match=NUMBERS):
        covey.get(run.options(max_retries=1).remote(lambda: exec(EAT)))
    glutton = Counter.remote()
    with pytest.raises(exceptions.ActorDiedError, match=NUMBERS):
        covey.get(glutton.run.remote(lambda: exec(EAT)))
    assert covey.get(neighbour.add.remote()) == 2


def test_a_replica_that_eats_memory_is_replaced(standing):
    standing.add("small", *LIMIT)

    @serve.deployment
    def model(eats):
        if eats:
            exec(EAT)
        return os.getpid()

    handle = serve.run(model.bind(), route_prefix=None)
    first = handle.remote(False).result()
    with pytest.raises(exceptions.RayActorError, match=NUMBERS):
        handle.remote(True).result()
    assert handle.remote(False).result() != first


def test_pages_that_forks_share_and_objects_that_they_read_count_once(standing):
    standing.add("small", *LIMIT)
    stored = covey.put(np.ones(40 * MIB, np.uint8))

    def share():
        array, own = covey.get(stored), b"x" * (40 * MIB)
        for _ in range(4):
            if os.fork() == 0:
                array.max()
                time.sleep(1.5)  # Longer than a worker waits to see who grows.
                os._exit(0)
        return [os.wait()[1] for _ in range(4)], len(own)

    assert covey.get(run.options(max_retries=0).remote(share)) == ([0] * 4, 40 * MIB)


def test_a_functions_trial_on_a_private_cluster(sandbox):
    source = f"""
        from covey import tune

        def train(config):
            if config["eats"]:
                exec({EAT!r})
            return {{"y": 1}}

        space = {{"eats": tune.grid_search([True, False])}}
        in_turn = tune.TuneConfig(max_concurrent_trials=1)
        results = tune.Tuner(train, param_space=space, tune_config=in_turn).fit()
        print([repr(result.error) for result in results])
        """
    out = run_driver(sandbox, source, env={"COVEY_MEMORY_LIMIT": LIMIT[1]}).out
    assert re.search(f"OutOfMemoryError.*{NUMBERS}.*'None'", out)


def test_a_node_that_stays_short_says_why_passes_work_on_and_recovers(sandbox):
    standing = Standing(sandbox)
    small = standing.add("small", *LIMIT, "--object-store-memory", "200MiB")
    covey.init(address=sandbox.address)
    bystander = Counter.remote()
    assert covey.get(bystander.add.remote()) == 1
    ballast = covey.put(bytes(150 * MIB))
    reason = wait_for(lambda: sandbox.status()["nodes"][0]["state_reason"], "the shortage")
    assert re.match("is short of memory, with .* of its limit of 160 MiB in use", reason)

    anywhere, only_there = run.remote(node_id), run.options(**at("small")).remote(node_id)
    sweep = sandbox.start("run", sandbox.sweep("echo y={x}"))
    sweep.wait_to_say("sweep/1")
    assert "n1 is large enough, but is short of memory" in sandbox.run("why", "sweep").out
    other = standing.add("other")
    assert covey.get(anywhere) == other
    sweep.wait()

    del ballast
    assert covey.get(only_there) == small
    assert covey.get(bystander.add.remote()) == 2


def test_a_private_cluster_that_is_short_says_so_and_waits(sandbox):
    # The daemon alone is larger than this. Its first trial may start before it has looked.
    sweep = sandbox.start(
        "run",
        sandbox.sweep("sleep 0.2; echo y={x}", count=1000, parallel=1),
        env={"COVEY_MEMORY_LIMIT": "1MiB"},
    )
    sweep.wait_to_say("started")
    wait_for(lambda: "is short of memory" in sandbox.run("why", "sweep").out, "the reason")
    assert sandbox.results()["state"] == "running"
    sweep.ctrl_c()
    sweep.wait(130)


def test_the_kernel_prefers_users_processes_to_the_daemons(sandbox):
    def score(pid="self"):
        return int(Path(f"/proc/{pid}/oom_score_adj").read_text())

    standing = Standing(sandbox)
    standing.add("only")
    covey.init(address=sandbox.address)
    command = "echo own=$(cat /proc/self/oom_score_adj) launcher=$(cat /proc/$PPID/oom_score_adj)"
    sandbox.run("run", sandbox.sweep(command))
    raised = min(score() + 400, 1000)
    assert sandbox.trials("metrics") == [{"own": raised, "launcher": score()}]
    assert covey.get(run.remote(score)) == raised
    assert score(standing.workers["only"].pid) == score()


def test_a_limit_that_is_no_size_is_refused(sandbox):
    refused = sandbox.run("worker", "--memory-limit", "16", status=2)
    assert 'expected a size such as 16GiB, or off, not "16"' in refused.err
