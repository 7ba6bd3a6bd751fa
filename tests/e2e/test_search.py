"""Which points run, and when an experiment ends."""

from pathlib import Path

import pytest

from harness import GATE, START


@pytest.mark.parametrize("parallel", [1, 3, 7, 100])
def test_a_grid_runs_each_point_once(covey, parallel):
    file = covey.sweep(f"{START}; echo y={{x}}", count=60, parallel=parallel)
    covey.run("run", file, "--cpus", 100)
    covey.assert_each_point_has_one_result(60)
    assert covey.started_trials() == list(range(1, 61))


def test_a_sweep_needs_no_file(covey):
    flags = ["--name", "sum", "-p", "a=0.1,0.01", "-p", "b=1..2", "--minimize", "y"]
    run = covey.run("run", *flags, "--", "echo", "y={b}{a}")
    results = covey.results("sum")
    assert [trial["metrics"]["y"] for trial in results["trials"]] == [10.1, 20.1, 10.01, 20.01]
    assert results["best"]["parameters"] == {"a": 0.01, "b": 1}
    assert "a=0.01 b=1" in run.out
    assert "y=10.01" in run.out


def test_steps_are_exact_decimals(covey):
    parameters = {"x": {"min": 0.1, "max": 0.3, "step": 0.1}}
    covey.run("run", covey.sweep("echo {x}", parameters=parameters))
    assert covey.run("logs", "sweep").out == "[1] 0.1\n[2] 0.2\n[3] 0.3\n"


def test_a_grid_too_large_for_any_memory_starts(covey):
    parameters = dict.fromkeys("abc", {"min": 1, "max": 1_000_000})
    covey.run("run", covey.sweep("echo {a} {b} {c}", parameters=parameters, trials=2))
    assert covey.trials("parameters") == [{"a": 1, "b": 1, "c": 1}, {"a": 1, "b": 1, "c": 2}]


def test_explicit_points_run_in_order(covey):
    points = [{"c": 0.5, "kernel": "rbf"}, {"c": 8, "kernel": "linear"}]
    covey.run("run", covey.sweep("echo {c} {kernel}", points=points))
    assert covey.trials("parameters") == points


def test_a_seed_gives_the_same_points_across_runs_and_across_a_stop(covey):
    command = f"{START}; [ $COVEY_TRIAL -le 10 ] || {GATE}; echo y={{x}}"
    parameters = {"x": {"min": 1e-3, "max": 1e3, "log": True}}
    file = covey.sweep(command, parameters=parameters, search="random", trials=30, seed=7)
    run = covey.start("run", file, "--cpus", 1)
    covey.wait_for_starts(11)
    covey.run("stop", "sweep")
    run.wait(1)
    assert covey.trials("state").count("succeeded") == 10

    covey.open_gate()
    covey.run("resume", "sweep")
    covey.run("run", file, "--cpus", 5)
    covey.run("run", file, "--seed", 8)
    interrupted, straight, other = (
        [point["x"] for point in covey.trials("parameters", f"sweep/{run}")] for run in (1, 2, 3)
    )
    assert interrupted == straight
    assert len({*straight, *other}) == 60
    assert all(1e-3 <= x <= 1e3 for x in straight)


def test_reaching_the_goal_stops_the_other_trials(covey):
    command = f"[ {{x}} != 1 ] || {GATE}; echo y={{x}}"
    file = covey.sweep(command, count=50, objective={"maximize": "y", "goal": 3}, grace=1)
    run = covey.run("run", file, "--cpus", 2)
    assert "trial 3 reached the goal of 3" in run.err
    assert covey.trials("state") == ["stopped", "succeeded", "succeeded"]
    assert covey.results()["best"]["id"] == 3


def test_the_failure_limit_ends_a_sweep_that_can_be_resumed(covey):
    command = '[ -e "$SHARED/mended" ] && echo y={x}'
    run = covey.run("run", covey.sweep(command, count=5, failure_limit=2), "--cpus", 1, status=1)
    assert "failure limit of 2" in run.err
    assert covey.results()["state"] == "failed"

    (covey.shared / "mended").touch()
    covey.run_resume_hint(run)
    assert covey.trials("state") == ["failed"] * 2 + ["succeeded"] * 3


def test_a_moved_folder_can_be_read_and_resumed(covey):
    covey.write("train.sh", f"{START}; [ $1 = 1 ] || {GATE}; echo y=$1")
    run = covey.start("run", covey.sweep("sh train.sh {x}", count=3), "--cpus", 1)
    covey.wait_for_starts(2)
    run.ctrl_c()
    run.wait(130)

    moved = Path(covey.results()["folder"]).rename(covey.shared / "moved here")
    (covey.folder / "train.sh").unlink()
    covey.home.rename(covey.shared / "old home")
    assert covey.trials("state", moved) == ["succeeded", "pending"]
    assert covey.log(1, moved) == "y=1\n"

    covey.open_gate()
    covey.run("resume", moved)
    covey.assert_each_point_has_one_result(3, moved)
    assert covey.started_trials() == [1, 2, 2, 3]
