"""Workers that have only so long, or that must not outlast their head."""

import signal

from harness import GATE, NEVER, START
from processes import wait_for


def test_a_worker_drains_ahead_of_its_time_limit(covey):
    covey.head()
    covey.sweep(f"{START}; {GATE}; echo y={{x}}")
    run = covey.start("run", "sweep.yaml")
    worker = covey.start("worker", "--time-limit", "3602s", "--drain-time", "1h").wait()
    assert "shutting down ahead of the time limit" in worker.err
    covey.open_gate()
    covey.worker()
    run.wait()
    covey.assert_each_point_has_one_result(1)


def test_a_trial_goes_only_where_its_timeout_fits(covey):
    covey.head()
    covey.worker("--time-limit", "30m", env={"WHERE": "1"})
    assert 0 < covey.status()["nodes"][0]["seconds_left"] <= 28 * 60
    assert "time left" in covey.run("status").out
    covey.run("run", covey.sweep("echo y=$WHERE", name="short", timeout="20m"))
    run = covey.start("run", covey.sweep("echo y=$WHERE", name="long", timeout=NEVER))
    run.wait_to_say("time limit")
    covey.worker(env={"WHERE": "2"})
    run.wait()
    assert covey.trials("metrics", "short") + covey.trials("metrics", "long") == [
        {"y": 1},
        {"y": 2},
    ]


def test_a_warning_does_not_cut_short_a_drain_that_has_begun(covey):
    covey.head()
    worker = covey.worker()
    save = f'touch "$SHARED/saving"; {GATE}; touch "$SHARED/saved"; exit'
    covey.sweep(f"trap '{save}' TERM; {START}; sleep 1000 & wait", grace=NEVER)
    covey.run("run", "sweep.yaml", "--detach")
    covey.wait_for_starts(1)
    covey.run("drain", "n1", "--no-wait")
    wait_for((covey.shared / "saving").exists, "the trial's SIGTERM")
    worker.send(signal.SIGUSR1)
    assert covey.status()["nodes"][0]["state"] != "lost"
    covey.open_gate()
    worker.wait()
    assert (covey.shared / "saved").exists()


def test_a_drain_time_that_leaves_no_time_is_refused(covey):
    worker = covey.run("worker", "--time-limit", "1m", "--drain-time", "2m", status=2)
    assert "this worker has only 1 min" in worker.err


def test_a_worker_ends_once_its_head_has_been_away_too_long(covey):
    head = covey.head()
    worker = covey.worker("--head-timeout", "3s")
    covey.run("run", covey.sweep(f"{START}; {GATE}"), "--detach")
    covey.wait_for_starts(1)
    head.kill()
    assert f"has had no head for 3 s: nothing answers at {covey.address}" in worker.wait(1).err


def test_a_worker_offers_what_its_slurm_job_grants(covey):
    covey.head()
    job = {
        "SLURMD_NODENAME": "a",
        "SLURM_CPUS_ON_NODE": "6",
        "SLURM_MEM_PER_CPU": "128",
        "SLURM_JOB_END_TIME": "4000000000",
        "CUDA_VISIBLE_DEVICES": "2,3",
    }
    covey.start("worker", env=job).wait_to_say("joined as n1 with 6 CPU, 2 GPU, 768 MiB memory")
    wait_for(lambda: covey.status()["nodes"][0]["seconds_left"], "its time limit")
