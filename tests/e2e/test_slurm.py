"""The autoscaler and its workers on real Slurm."""

import stat
import sys

import pytest

from fleets import launches, scaling_head, wait_for_errors, wait_for_launches, wait_for_no_launches
from harness import GATE, NEVER, PACKAGE, START
from processes import wait_for
from slurm import NEEDS, Slurm, can_run_slurm

# Slurm signals children first, so a shell may see its gate end before it is told itself.
GATED = f"{START}; {GATE} && echo y={{x}}"
ONE = {"resources": {"cpu": 1}, "min": 1, "max": 1}


@pytest.fixture
def slurm(covey):
    if not can_run_slurm():
        pytest.skip(NEEDS)
    cluster = Slurm(covey)
    yield cluster
    cluster.close()


def plan(nodes, **keys):
    return {"provider": "slurm", "time_limit": "10m", "nodes": nodes, **keys}


def test_a_sweep_brings_up_jobs_survives_scancel_and_leaves_the_queue_empty(slurm):
    covey = slurm.host
    nodes = {"cpu": {"resources": {"cpu": 2}, "max": 2}}
    scaling_head(covey, plan(nodes, idle_timeout="500ms"), listen="10.0.0.1:0")
    assert slurm.jobs() == []
    run = covey.start("run", covey.sweep(GATED, count=8))
    covey.wait_for_starts(4)
    victim, other = slurm.jobs()
    slurm.run("scancel", victim.id)
    covey.wait_for_starts(6)
    assert other in slurm.jobs("running")
    covey.open_gate()
    run.wait()
    covey.assert_each_point_has_one_result(8)
    assert len(covey.starts()) == 10
    wait_for_no_launches(covey)
    wait_for(lambda: not slurm.jobs(), "an empty queue")
    assert [log.name for log in covey.home.glob("slurm/*.log")] == ["last-cpu.log"]


def test_python_trials_get_scancels_sigterm_and_use_no_retry(slurm):
    covey = slurm.host
    scaling_head(covey, plan({"cpu": {"resources": {"cpu": 2}, "max": 1}}))
    program = """
        import fcntl, os, pathlib, signal
        from covey import tune

        def train(config):
            shared = pathlib.Path(os.environ["SHARED"])
            saves = config["saves"] and not (shared / "signalled").exists()
            if saves:
                signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            with (shared / "starts").open("a") as starts:
                print(0, os.getpid(), file=starts)
            if saves:
                signal.sigwait({signal.SIGTERM})
                (shared / "signalled").touch()
            fcntl.flock((shared / "gate").open(), fcntl.LOCK_SH)
            if saves:
                (shared / "saved").touch()
                os._exit(1)

        tune.run(train, config={"saves": tune.grid_search([False, True])}, max_failures=0)
    """
    driver = covey.spawn(sys.executable, covey.write("t.py", program), env={"PYTHONPATH": PACKAGE})
    covey.wait_for_starts(2)
    (log,) = covey.home.glob("logs/worker-*.log")
    slurm.run("scancel", slurm.jobs()[0].id)
    wait_for((covey.shared / "signalled").exists, "the trial's SIGTERM")
    wait_for(lambda: "shutting down" in log.read_text(), "the worker's SIGTERM")
    covey.open_gate()
    driver.wait()
    assert (covey.shared / "saved").exists()


def test_a_worker_offers_its_allocation_and_slurm_never_has_the_token(slurm):
    covey = slurm.host
    node = {"resources": {"cpu": 3, "gpu": 1, "memory": "1GiB", "licence": 5}, "max": 1}
    keys = {"partition": "long", "account": "lab", "sbatch_options": ["--comment=it's $mine"]}
    setup = ["set -x", "export FROM_SETUP=7"]
    folder = covey.shared / "100%j of it"
    token = "the-users-own-token"
    covey.export(COVEY_TOKEN=token, SQUEUE_PARTITION="short")
    scaling_head(covey, plan({"gpu": node}, setup=setup, shared_folder=str(folder), **keys))
    sweep = covey.sweep("echo y=$FROM_SETUP", resources={"gpu": 1}, timeout="5m")
    covey.run("run", sweep)
    assert covey.trials("metrics") == [{"y": 7}]

    (worker,) = covey.status()["nodes"]
    assert {name: worker["total"][name] for name in ("CPU", "GPU", "memory", "licence")} == {
        "CPU": 3,
        "GPU": 1,
        "memory": 2**30,
        "licence": 5,
    }
    assert 5 * 60 < worker["seconds_left"] <= 8 * 60
    job = slurm.run("scontrol", "show", "job", launches(covey)[0]["handle"])
    for field in ("Partition=long", "Account=lab", "TimeLimit=00:10:00", "Comment=it's $mine"):
        assert field in job

    (log,) = folder.glob("*.log")
    assert "joined as n1" in log.read_text()
    assert {stat.S_IMODE(file.stat().st_mode) for file in (log, *folder.glob(".keys/*"))} == {0o600}
    records = list(slurm.folder.glob("state/hash.*/job.*/*"))
    assert {file.name for file in records} == {"environment", "script"}
    assert [file for file in (log, *records) if token.encode() in file.read_bytes()] == []

    too_long = covey.sweep("true", name="long", timeout="9m", placement_timeout=NEVER)
    assert "timeout" in covey.run("run", too_long, status=1).err


def test_jobs_that_are_rejected_or_fail_say_why(slurm):
    covey = slurm.host
    nodes = {
        "rejected": ONE | {"partition": "nowhere"},
        "option": ONE | {"sbatch_options": ["--no-such-option"]},
        "endless": ONE | {"time_limit": "2h"},
        "setup": ONE | {"setup": "no-such-module load cuda"},
    }
    scaling_head(covey, plan(nodes))
    errors = wait_for_errors(covey)
    assert errors["rejected"] == (
        "sbatch exited with status 1: invalid partition specified: nowhere; "
        "Batch job submission failed: Invalid partition name specified"
    )
    assert "--no-such-option" in errors["option"]
    assert "can never start (PartitionTimeLimit)" in errors["endless"]
    assert "exited with status 127" in errors["setup"]
    assert "no-such-module: command not found" in errors["setup"]
    wait_for(lambda: slurm.jobs("cancelled"), "the job that cannot start to be cancelled")


def test_a_job_may_queue_through_a_restart_and_a_new_token(slurm):
    covey = slurm.host
    held = plan({"held": ONE | {"sbatch_options": ["--hold"]}})
    head = scaling_head(covey, held)
    (job,) = wait_for(slurm.jobs, "a job")
    head.kill()
    scaling_head(covey, held, listen=covey.address)
    covey.run("rotate-token")
    token = covey.token.rpartition("-")[2]
    (join,) = covey.home.glob("slurm/.keys/join-*")
    wait_for(lambda: token in join.read_text(), "the job's token to be replaced")
    wait_for(lambda: "is pending (JobHeldUser)" in covey.run("status").out, "Slurm's reason")
    slurm.run("scontrol", "release", job.id)
    assert [launch["handle"] for launch in wait_for_launches(covey, 1)] == [job.id]
    assert len(slurm.jobs("all")) == 1


def test_a_worker_drains_on_slurms_warning_and_its_trial_moves(slurm):
    covey = slurm.host
    scaling_head(covey, plan({"cpu": {"resources": {"cpu": 1}, "max": 1}}, drain_time="8m"))
    save = 'touch "$SHARED/saved"; exit'
    run = covey.start("run", covey.sweep(f"trap '{save}' TERM; {GATED}"))
    covey.wait_for_starts(1)
    (job,) = slurm.jobs()
    # The worker does not know of this. Slurm warns at its next look, up to 30 s from now.
    slurm.run("scontrol", "update", f"JobId={job.id}", "TimeLimit=3")
    covey.wait_for_starts(2)
    assert (covey.shared / "saved").exists()
    covey.open_gate()
    run.wait()
    covey.assert_each_point_has_one_result(1)


def test_a_job_of_the_users_own_drains_before_its_limit(slurm):
    covey = slurm.host
    covey.head()
    worker = "exec covey worker --drain-time 50s"
    slurm.run("sbatch", "--time=1", "--cpus-per-task=2", "--output=job.log", "--wrap", worker)
    wait_for(lambda: slurm.jobs("completed"), "the job to end by itself")
    log = (covey.folder / "job.log").read_text()
    assert "joined as n1 with 2 CPU, 1 GiB memory" in log
    assert "shutting down ahead of the time limit" in log


@pytest.mark.parametrize("gpus", ["--gpus=2", "--gpus-per-task=1"])
def test_workers_of_one_step_divide_the_node_and_share_no_gpu(slurm, gpus):
    covey = slurm.host
    covey.head()
    covey.spawn("srun", "--nodes=1", "--ntasks=2", gpus, "covey", "worker")
    wait_for(lambda: len(covey.status()["nodes"]) == 2, "both workers")
    totals = [node["total"] for node in covey.status()["nodes"]]
    assert [(total["CPU"], total["GPU"]) for total in totals] == [(1, 1), (1, 1)]
    command = f"{START}; {GATE}; echo y=$CUDA_VISIBLE_DEVICES"
    run = covey.start("run", covey.sweep(command, count=2, resources={"gpu": 1}))
    covey.wait_for_starts(2)
    covey.open_gate()
    run.wait()
    assert sorted(metrics["y"] for metrics in covey.trials("metrics")) == [0, 1]
