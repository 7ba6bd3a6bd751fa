"""Searchers, schedulers and checkpoints, for commands."""

import json
from pathlib import Path

import pytest

from harness import GATE, START
from processes import wait_for

MINIMIZE = {"minimize": "loss"}
PLANE = {"a": {"min": -5.0, "max": 5.0}, "b": {"min": -5.0, "max": 5.0}}
BOWL = "awk -v a={a} -v b={b} 'BEGIN { print \"loss=\" (a - 1) ^ 2 + (b + 2) ^ 2 }'"

# `save STEP METRICS` reports with a checkpoint. $step is that of the one it started from, or 0.
SAVING = """
    save() {
      mkdir saved-$1; echo $1 > saved-$1/step; echo $COVEY_TRIAL > saved-$1/author
      echo "$2 covey-checkpoint=saved-$1"
    }
    step=$(cat "$COVEY_CHECKPOINT/step" 2>/dev/null || echo 0)
"""


@pytest.mark.parametrize("search", ["sobol", "tpe", "cmaes", "gp", "auto"])
def test_each_searcher_comes_near_the_bottom_of_a_bowl(covey, search):
    file = covey.sweep(BOWL, parameters=PLANE, objective=MINIMIZE, search=search, trials=40, seed=1)
    covey.run("run", file, "--cpus", 1)
    results = covey.results()
    assert len({json.dumps(trial["parameters"]) for trial in results["trials"]}) == 40
    # The mean over the plane is about 22.
    assert results["best"]["metrics"]["loss"] < 2


def test_a_grid_varies_a_parameter_only_where_it_applies(covey):
    momentum = {"values": [0.5, 0.9], "when": {"optimizer": "sgd"}, "otherwise": "none"}
    parameters = {"optimizer": ["adam", "sgd"], "momentum": momentum}
    covey.run("run", covey.sweep("echo {optimizer} {momentum}", parameters=parameters))
    assert covey.run("logs", "sweep").out == "[1] adam none\n[2] sgd 0.5\n[3] sgd 0.9\n"
    assert covey.trials("parameters")[0] == {"optimizer": "adam"}
    rows = covey.run("results", "sweep", "--format", "csv").out.splitlines()
    assert rows[1:3] == ["1,succeeded,adam,,1,", "2,succeeded,sgd,0.5,1,"]


def test_several_objectives_give_the_front(covey):
    points = [{"a": a, "s": s} for a, s in [(1, 1), (2, 5), (3, 4), (3, 6), (4, 9)]]
    file = covey.sweep("echo accuracy={a} size={s}", points=points)
    run = covey.run("run", file, "--minimize", "size", "--maximize", "accuracy")
    assert "trials 1, 3 and 5" in run.out
    results = covey.results()
    assert results["best"]["id"] == 1
    assert [trial["id"] for trial in results["pareto"]] == [1, 3, 5]
    table = covey.run("results", "sweep").out.splitlines()[1:]
    assert [row.split()[0] for row in table if "*" in row] == ["1", "3", "5"]


@pytest.mark.parametrize("rule", ["asha,reduction_factor=2", "median,min_trials=1"])
def test_early_stopping_ends_the_trials_that_fall_behind(covey, rule):
    # All but the first end only by being stopped.
    command = f"for step in 1 2 3; do echo loss={{x}}; done; [ {{x}} = 1 ] || {GATE}"
    file = covey.sweep(command, count=3, objective=MINIMIZE)
    covey.run("run", file, "--cpus", 1, "--early-stopping", rule)
    assert covey.trials("state") == ["succeeded", "stopped", "stopped"]
    assert covey.trials("reason")[1][:20] in covey.run("results", "sweep").out


def test_hyperband_resumes_the_best_of_a_rung_from_its_checkpoint(covey):
    # Trials 1 and 2 fill the first bracket, which has no rung. The next has one at step 1.
    command = f"""{SAVING}
        echo from $step
        if [ $step = 0 ]; then save 1 loss={{x}}; [ {{x}} -le 2 ] || {GATE}; fi
        echo loss={{x}}; echo loss=0
    """
    rule = {"name": "hyperband", "max_time": 3}
    file = covey.sweep(command, count=5, objective=MINIMIZE, early_stopping=rule)
    covey.run("run", file, "--cpus", 1)
    assert covey.trials("state") == ["succeeded"] * 3 + ["stopped"] * 2
    assert covey.trials("step") == [3, 3, 3, 1, 1]
    assert "from 1\n" in covey.log(3)


def test_a_pbt_clone_has_the_checkpoint_and_nearly_the_settings_of_its_donor(covey):
    command = f"""{SAVING}
        if [ $step != 0 ]; then echo $(cat "$COVEY_CHECKPOINT/author") {{x}} > "$SHARED/clone"; fi
        while step=$((step + 1)); save $step loss={{x}}; [ ! -e "$SHARED/clone" ]; do
          sleep 0.05
        done
    """
    file = covey.write(
        "sweep.yaml",
        json.dumps(
            {
                "command": command,
                "parameters": {"x": {"min": 1.0, "max": 100.0}},
                "points": [{"x": 10}, {"x": 90}],
                "trials": 2,
                "objective": MINIMIZE,
                "early_stopping": {"name": "pbt", "resample_probability": 0, "factors": [2]},
            }
        ),
    )
    covey.run("run", file, "--cpus", 2)
    assert (covey.shared / "clone").read_text() == "1 20.0\n"
    assert covey.trials("parameters") == [{"x": 10}, {"x": 20}]
    assert "trial 1" in covey.trials("reason")[1]


def test_a_failed_trial_that_runs_again_is_no_rival_of_its_former_self(covey):
    command = f"""{SAVING}
        if [ $COVEY_ATTEMPT = 1 ]; then save 1 loss=1; exit 1; fi
        for step in 2 3 4; do save $step loss=5; done
    """
    covey.run("run", covey.sweep(command, objective=MINIMIZE, early_stopping="pbt"), status=1)
    covey.run("resume", "sweep", "--retry-failed")
    [trial] = covey.results()["trials"]
    assert (trial["state"], trial["attempts"]) == ("succeeded", 2)


def test_median_stopping_restarts_no_command_to_make_room(covey):
    command = f"{SAVING}\nfor step in 1 2 3; do save $step loss=1; sleep 0.05; done"
    file = covey.sweep(command, count=4, objective=MINIMIZE, early_stopping="median")
    covey.run("run", file, "--cpus", 1)
    assert (covey.trials("attempts"), covey.trials("step")) == ([1] * 4, [3] * 4)


def test_a_checkpoint_follows_its_trial_to_another_worker(covey):
    command = f"{SAVING}\n[ $step = 1 ] || {{ save 1 loss=9; {GATE}; }}; echo loss=$step"
    covey.head()
    first = covey.worker("--work-dir", covey.shared / "first")
    run = covey.start("run", covey.sweep(command, objective=MINIMIZE))
    run.wait_to_say("started")
    wait_for(lambda: any(covey.trials("checkpoint")), "a checkpoint")
    first.ctrl_c()
    covey.worker("--work-dir", covey.shared / "second")
    run.wait()
    [trial] = covey.results()["trials"]
    assert (trial["metrics"], trial["attempts"], trial["step"]) == ({"loss": 1}, 2, 2)


def test_only_the_best_checkpoints_and_the_latest_are_kept(covey):
    command = f"{SAVING}\nfor loss in 5 1 4 2 3; do step=$((step + 1)); save $step loss=$loss; done"
    rules = {"keep": 2, **MINIMIZE}
    covey.run("run", covey.sweep(command, objective=MINIMIZE, checkpoints=rules, keep_files=False))
    [latest] = covey.trials("checkpoint")
    assert latest["step"] == 5
    kept = Path(latest["path"]).parent.glob("*/step")
    assert sorted(int(step.read_text()) for step in kept) == [2, 4, 5]


def test_an_interrupted_seeded_search_resumes_and_repeats_no_point(covey):
    command = f"{START}; [ $COVEY_TRIAL -le 10 ] || {GATE}; {BOWL}"
    file = covey.sweep(command, parameters=PLANE, objective=MINIMIZE, search="tpe", trials=30)
    run = covey.start("run", file, "--cpus", 1, "--seed", 7)
    covey.wait_for_starts(11)
    run.ctrl_c()
    run.wait(130)
    before = covey.trials("parameters")

    covey.open_gate()
    covey.run_resume_hint(run)
    points = covey.trials("parameters")
    assert points[: len(before)] == before
    assert len({json.dumps(point) for point in points}) == 30
    assert covey.started_trials() == sorted([*range(1, 31), 11])


def test_a_trial_succeeds_at_its_stop_rule_and_the_experiment_ends_at_its_budget(covey):
    covey.run("run", covey.sweep(f"echo epoch=1; echo epoch=2; {GATE}", stop={"epoch": 2}))
    assert covey.trials("state") == ["succeeded"]

    command = f"echo loss={{x}}; {GATE}"
    covey.run("run", covey.sweep(command, count=9, objective=MINIMIZE, parallel=1, time_budget=1))
    assert covey.trials("state")[0] == "stopped"
    assert covey.results()["best"]["id"] == 1


def test_metrics_can_come_from_a_file(covey):
    command = 'echo loss=99; echo loss={x} > "$COVEY_METRICS/log.txt"; echo loss=98'
    covey.run("run", covey.sweep(command, count=2, objective=MINIMIZE, metrics_file="log.txt"))
    assert covey.trials("metrics") == [{"loss": 1}, {"loss": 2}]


def test_results_of_a_running_experiment_are_current(covey):
    covey.start(
        "run", covey.sweep(f"{START}; echo loss=5; echo loss=4; {GATE}", objective=MINIMIZE)
    )
    covey.wait_for_starts(1)
    wait_for(lambda: covey.trials("metrics") == [{"loss": 4}], "the second report")
    results = covey.results()
    assert results["state"] == "running"
    assert [(trial["state"], trial["step"]) for trial in results["trials"]] == [("running", 2)]
