"""Ctrl-C, `covey stop`, and the end of a private cluster."""

from harness import GATE, NEVER, START
from processes import descendants, wait_for

# Trial 1 is quick. The others wait at the gate, where they ignore SIGTERM.
STUBBORN = f"trap '' TERM; {START}; [ {{x}} = 1 ] || {GATE}; echo y={{x}}"


def test_one_ctrl_c_lets_trials_save_and_prints_how_to_resume(covey):
    # Saving takes until the gate opens, which is only after the signal.
    covey.write(
        "train.sh",
        f"""
        trap 'trap "" TERM; echo saving; {GATE}; echo saved; exit' TERM
        {START}
        [ $1 = 1 ] || {{ {GATE} & wait; }}
        echo y=$1
        """,
    )
    file = covey.sweep(["sh", "train.sh", "{x}"], count=4, grace=NEVER)
    run = covey.start("run", file, "--cpus", 1)
    covey.wait_for_starts(2)
    run.ctrl_c()
    wait_for(lambda: "saving" in covey.log(2), "the trial to get SIGTERM")
    covey.open_gate()
    run.wait(130)
    assert descendants() == set()
    assert covey.log(2) == "saving\nsaved\n"
    assert covey.results()["state"] == "stopped"

    covey.run_resume_hint(run)
    covey.assert_each_point_has_one_result(4)
    assert covey.started_trials() == [1, 2, 2, 3, 4]


def test_a_second_ctrl_c_does_not_wait_for_the_grace_period(covey):
    run = covey.start("run", covey.sweep(STUBBORN, count=4, grace=NEVER), "--cpus", 2)
    covey.wait_for_starts(3)
    run.ctrl_c()
    run.wait_to_say("Ctrl-C again")
    run.ctrl_c()
    run.wait(130)
    wait_for(lambda: not descendants(), "every process to go")

    covey.open_gate()
    covey.run_resume_hint(run)
    covey.assert_each_point_has_one_result(4)


def test_killing_run_leaves_no_process_and_a_sweep_that_can_be_resumed(covey):
    run = covey.start("run", covey.sweep(STUBBORN, count=4, grace=NEVER), "--cpus", 2)
    covey.wait_for_starts(3)
    run.kill()
    wait_for(lambda: not descendants(), "every process to go")
    assert covey.results()["state"] == "stopped"
    assert covey.trials("state") == ["succeeded", "pending", "pending"]

    covey.open_gate()
    covey.run("resume", "sweep")
    covey.assert_each_point_has_one_result(4)
    assert covey.started_trials() == [1, 2, 2, 3, 3, 4]


def test_stopping_one_of_two_private_clusters_leaves_the_other_running(covey):
    doomed = covey.start(
        "run", covey.sweep(STUBBORN, name="doomed", count=2, grace=NEVER), "--cpus", 1
    )
    covey.wait_for_starts(2)
    spared = covey.start("run", covey.sweep(STUBBORN, name="spared", count=2), "--cpus", 1)
    covey.wait_for_starts(4)
    assert covey.run("status").out.count("private cluster at") == 2

    covey.run("stop", "doomed", "--force")
    doomed.wait(1)
    covey.open_gate()
    spared.wait()
    covey.assert_each_point_has_one_result(2, "spared")
    assert covey.trials("attempts", "spared") == [1, 1]
    assert covey.results("doomed")["state"] == "stopped"


def test_on_a_standing_cluster_a_sweep_outlives_its_clients_until_it_is_stopped(covey):
    covey.head()
    covey.worker(cpus=2)
    run = covey.start("run", covey.sweep(STUBBORN, count=4, grace=0.1))
    covey.wait_for_starts(3)
    run.kill()
    watch = covey.start("watch", "sweep")
    watch.wait_to_say("watching sweep/1")
    watch.ctrl_c()
    watch.wait(130)
    assert covey.results()["state"] == "running"

    stop = covey.run("stop", "sweep")
    assert descendants().isdisjoint(start.pid for start in covey.starts())
    covey.assert_all_is_free(cpus=2)
    covey.open_gate()
    covey.run_resume_hint(stop)
    covey.assert_each_point_has_one_result(4)
