"""The autoscaler with the provider of commands. Every node is this machine."""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest

from fleets import launches, scaling_head, wait_for_errors, wait_for_launches, wait_for_no_launches
from harness import GATE, NEVER, ROOT, START
from processes import descendants, wait_for

GATED = f"{START}; {GATE}; echo y={{x}}"


def plan(node=None, **keys):
    return {
        "provider": "commands",
        "start": 'echo start {name} {index} >> "$SHARED/calls"; sh',
        "stop": 'echo stop {name} {index} >> "$SHARED/calls"; sh',
        "worker": "covey worker --cpus 1",
        "idle_timeout": "200ms",
        "nodes": {"small": {"resources": {"cpu": 1}, "max": 2, **(node or {})}},
        **keys,
    }


def calls(covey, kind):
    file = covey.shared / "calls"
    lines = file.read_text().splitlines() if file.exists() else []
    return [line.split()[1] for line in lines if line.startswith(kind)]


@pytest.fixture(autouse=True)
def _end_the_workers(covey):
    """They outlast their head, as they should."""
    yield
    for process in covey.processes:
        process.kill()
    for file in covey.home.glob("launches/*.pid"):
        if (pid := int(file.read_text() or 0)) in descendants():
            os.kill(pid, signal.SIGKILL)


def test_it_grows_from_nothing_within_bounds_and_shrinks_when_idle(covey):
    head = scaling_head(covey, plan())
    assert launches(covey) == []
    run = covey.start("run", covey.sweep(GATED, count=5))
    covey.wait_for_starts(2)
    names = {launch["name"] for launch in wait_for_launches(covey, 2)}
    assert {node["launch"] for node in covey.status()["nodes"]} == names
    assert all(name in covey.run("status").out for name in names)
    covey.open_gate()
    run.wait()
    covey.assert_each_point_has_one_result(5)
    wait_for_no_launches(covey)
    assert sorted(calls(covey, "start")) == sorted(calls(covey, "stop")) == sorted(names)
    status = covey.run("status").out
    assert "has lately let go of 2 nodes" in status
    assert "lost" not in status
    wait_for(lambda: descendants() == {head.pid}, "the workers to go")


def test_a_trial_waits_and_says_so_while_its_node_is_on_its_way(covey):
    scaling_head(covey, plan(start=f'touch "$SHARED/asked"; {GATE}; sh'))
    run = covey.start("run", covey.sweep("echo y={x}", placement_timeout="1ms"))
    wait_for((covey.shared / "asked").exists, "the start command")
    run.wait_to_say("small")
    assert "small" in covey.run("why", "sweep").out
    covey.open_gate()
    run.wait()


def test_each_request_gets_a_type_that_fits(covey):
    nodes = plan()["nodes"] | {"special": {"resources": {"cpu": 1, "fpga": 2}, "max": 1}}
    scaling_head(covey, plan(nodes=nodes, idle_timeout=NEVER))
    covey.run("run", covey.sweep("echo y={x}", resources={"fpga": 2}))
    assert [launch["type"] for launch in launches(covey)] == ["special"]


def test_a_request_that_no_type_fits_fails_at_once(covey):
    scaling_head(covey, plan())
    sweep = covey.sweep("true", resources={"cpu": 2}, placement_timeout=NEVER)
    assert "2 CPU" in covey.run("run", sweep, status=1).err
    assert calls(covey, "start") == []


def test_a_node_that_dies_is_replaced_and_one_is_kept(covey):
    scaling_head(covey, plan({"min": 1}))
    (first,) = wait_for_launches(covey, 1)
    os.kill(covey.status()["nodes"][0]["pid"], signal.SIGKILL)
    wait_for(lambda: calls(covey, "stop") == [first["name"]], "its stop command")
    assert wait_for_launches(covey, 1)[0]["name"] != first["name"]


def test_failed_launches_back_off_show_their_error_and_recover(covey):
    start = 'test -e "$SHARED/mended" && exec sh; echo "no quota for $COVEY_TOKEN" >&2; exit 3'
    head = scaling_head(covey, plan(start=start))
    run = covey.start("run", covey.sweep("echo y={x}"))
    error = "the start command exited with status 3: no quota for (token)"
    assert error in wait_for_errors(covey)["small"]
    wait_for(lambda: covey.status()["autoscaler"]["types"][0]["retry_seconds"] > 0, "a pause")
    assert error in covey.run("status").out
    assert error in covey.run("why", "sweep").out
    (covey.shared / "mended").touch()
    run.wait()
    assert covey.status()["autoscaler"]["types"][0]["error"] is None
    assert error in head.err
    assert covey.token not in head.err + run.err


def test_what_keeps_a_worker_from_joining_is_shown(covey):
    one = {"resources": {"cpu": 1}, "min": 1, "max": 1}
    nodes = {
        "missing": one | {"worker": "no-such-covey worker"},
        "setup": one | {"setup": "cd /no/such/folder"},
        "option": one | {"worker": "covey worker --cpsu 1"},
        "lacking": one | {"resources": {"cpu": 1, "gpu": 1}},
    }
    head = scaling_head(covey, plan(nodes=nodes))
    errors = wait_for_errors(covey)
    assert "no-such-covey" in errors["missing"]
    assert "/no/such/folder" in errors["setup"]
    assert 'did you mean "--cpus"' in errors["option"]
    assert "GPU" in errors["lacking"]
    head.send(signal.SIGTERM)
    head.wait()


@pytest.mark.parametrize("start", ["exec sleep 1000", "true"], ids=["stuck", "no worker"])
def test_a_launch_has_only_so_long(covey, start):
    head = scaling_head(covey, plan({"min": 1}, start=start, launch_timeout="700ms"))
    assert "700 ms" in wait_for_errors(covey)["small"]
    head.send(signal.SIGTERM)
    head.wait()


def test_a_host_that_fails_is_passed_over(covey):
    node = {"hosts": ["down", "up"], "max": 1, "start": "test {host} = up && sh"}
    scaling_head(covey, plan(node, idle_timeout=NEVER))
    covey.run("run", covey.sweep("echo y={x}"))
    assert [launch["handle"] for launch in wait_for_launches(covey, 1)] == ["up"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=lambda each: each.name)
def test_a_restarted_head_finds_its_nodes(covey, ending):
    head = scaling_head(covey, plan())
    covey.run("run", covey.sweep(GATED, count=3), "--detach")
    covey.wait_for_starts(2)
    names = sorted(launch["name"] for launch in wait_for_launches(covey, 2))
    head.send(ending)
    wait_for(lambda: not head.running, "the head to end")
    scaling_head(covey, plan(), listen=covey.address)
    assert sorted(launch["name"] for launch in wait_for_launches(covey, 2)) == names
    covey.open_gate()
    covey.run("watch", "sweep")
    covey.assert_each_point_has_one_result(3)
    wait_for_no_launches(covey)
    assert covey.started_trials() == [1, 2, 3]
    assert sorted(calls(covey, "start")) == sorted(calls(covey, "stop")) == names


def test_a_start_that_a_stopping_head_cuts_short_is_taken_back_by_the_next(covey):
    head = scaling_head(covey, plan({"min": 1}, start=f'touch "$SHARED/asked"; {GATE}'))
    wait_for((covey.shared / "asked").exists, "the start command")
    (first,) = launches(covey)
    head.send(signal.SIGTERM)
    head.wait()
    wait_for(lambda: not descendants(), "the start command to go")
    scaling_head(covey, plan({"min": 1}))
    wait_for(lambda: first["name"] in calls(covey, "stop"), "its stop command")
    wait_for_launches(covey, 1)


def test_a_head_without_an_autoscaler_tells_of_the_nodes_that_it_will_not_give_back(covey):
    head = scaling_head(covey, plan({"min": 1}))
    wait_for_launches(covey, 1)
    head.kill()
    covey.head(listen=covey.address).wait_to_say("an earlier head launched 1 node")


def test_a_head_that_cannot_listen_says_only_that(covey):
    covey.head("--state-dir", "other")
    file = covey.write("nodes.yaml", json.dumps(plan({"min": 1})))
    head = covey.run("head", "--listen", covey.address, "--autoscaler", file, status=1)
    (line,) = head.err.splitlines()
    assert "the port is in use" in line


def test_the_cloud_example_gives_its_client_the_script_and_deletes_the_machine(covey):
    gcloud = """\
        #!/bin/sh
        machine="$SHARED/machine-$4"
        case $3 in
          create) cat /dev/stdin > "$machine"; sh "$machine" >/dev/null 2>&1 & ;;
          list) ls "$SHARED" | sed -n 's/^machine-//p' | grep -e "${5#name~}" || true ;;
          delete) rm "$machine" ;;
        esac
    """
    covey.write("../bin/gcloud", gcloud).chmod(0o755)
    text = (ROOT / "examples/autoscaler/cloud.yaml").read_text()
    text = text.replace("10m", "200ms").replace(", memory: 32GiB", "")
    covey.head("--autoscaler", covey.write("nodes.yaml", f"{text}worker: covey worker --cpus 8\n"))
    covey.run("run", covey.sweep('ls "$SHARED"; echo y={x}'))
    assert "machine-covey-" in covey.log()
    wait_for_no_launches(covey)
    assert list(covey.shared.glob("machine-*")) == []


def test_workers_end_if_no_head_returns(covey):
    head = scaling_head(covey, plan({"min": 1}, head_timeout="3s"))
    wait_for_launches(covey, 1)
    head.kill()
    wait_for(lambda: not descendants(), "the worker to go")


def test_a_stop_that_fails_is_shown_and_tried_again(covey):
    scaling_head(covey, plan(stop='ls "$SHARED/mended" && sh'))
    covey.run("run", covey.sweep("echo y={x}"))
    wait_for(lambda: "the stop command exited" in covey.run("status").out, "the error")
    (covey.shared / "mended").touch()
    wait_for_no_launches(covey)


def test_new_nodes_get_the_rotated_token_and_no_command_line_has_it(covey):
    head = scaling_head(covey, plan(idle_timeout=NEVER, setup="set -x"))
    covey.run("rotate-token")
    covey.run("run", covey.sweep("echo y={x}"))
    token = covey.token.rpartition("-")[2]
    for pid in descendants():
        with contextlib.suppress(OSError):
            assert token not in Path(f"/proc/{pid}/cmdline").read_text()
    assert token not in head.err + "".join(log.read_text() for log in covey.home.glob("logs/*"))


def test_a_wrong_file_gets_one_message(covey):
    covey.write("nodes.yaml", "provider: slurm\nnodes:\n  a: {resources: {cpu: 1}, mx: 2}\n")
    head = covey.run("head", "--autoscaler", "nodes.yaml", status=2)
    assert head.err == 'nodes.yaml:3: unknown key "mx"; did you mean "max"?\n'
    assert "none.yaml" in covey.run("head", "--autoscaler", "none.yaml", status=2).err
    assert not (covey.home / "head.db").exists()


@pytest.mark.parametrize("example", ["local", "slurm", "ssh", "cloud"])
def test_the_examples_load_and_slurm_needs_sbatch(covey, example):
    file = ROOT / f"examples/autoscaler/{example}.yaml"
    only_covey = covey.folder.parent / "bin"
    head = covey.spawn(
        *("env", f"PATH={only_covey}", "covey", "head"),
        *("--listen", "127.0.0.1:0", "--autoscaler", file),
    )
    if example == "slurm":
        (line,) = head.wait(1).err.splitlines()
        assert "needs Slurm's sbatch, which is not on PATH" in line
    else:
        head.wait_to_say("listens on")
