"""What a resume can add to an experiment that has ended."""

import re
import sys

import pytest

from harness import GATE, PACKAGE, START
from processes import wait_for


@pytest.mark.parametrize(("flag", "found"), [("--retry-failed", 1), ("--restart-failed", 0)])
def test_only_the_failed_trials_run_again(covey, flag, found):
    command = f"""{START}
        echo found=$(ls "$COVEY_CHECKPOINT/weights" 2>/dev/null | wc -l)
        touch weights; echo covey-checkpoint=weights
        [ {{x}} != 2 ] || [ -e "$SHARED/mended" ]
    """
    assert "--retry-failed" in covey.run("run", covey.sweep(command, count=3)).err
    (covey.shared / "mended").touch()
    assert "1 failed trial to run" in covey.run("resume", "sweep", flag).err
    assert covey.trials("state") == ["succeeded"] * 3
    assert covey.trials("metrics")[1] == {"found": found}
    assert covey.started_trials() == [1, 2, 2, 3]


def test_a_resume_may_give_failed_trials_other_settings(covey):
    covey.run("run", covey.sweep('[ -n "$KEY" ] && echo y={x}', count=2), status=1)
    covey.run("resume", "sweep", "--retry-failed", "--env", "KEY=1")
    covey.assert_each_point_has_one_result(2)


def test_more_trials_extend_a_finished_search(covey):
    parameters = {"x": {"min": 0.0, "max": 1.0}}
    keys = {"parameters": parameters, "objective": {"minimize": "y"}, "trials": 3}
    covey.run("run", covey.sweep(f"{START}; echo y={{x}}", **keys))
    assert "4 new points to run" in covey.run("resume", "sweep", "--trials", 7).err
    assert len({point["x"] for point in covey.trials("parameters")}) == 7
    assert covey.started_trials() == list(range(1, 8))
    assert "7 or more" in covey.run("resume", "sweep", "--trials", 5, status=2).err


@pytest.mark.parametrize("words", ["sweep.yaml", "sweep/1 sweep.yaml", "sweep -p x=1..5"])
def test_a_wider_grid_runs_only_its_new_points(covey, words):
    command = f"{START}; echo y={{x}}"
    covey.run("run", covey.sweep(command, count=3))
    covey.sweep(command, count=5)
    assert "2 new points to run" in covey.run("resume", *words.split()).err
    covey.assert_each_point_has_one_result(5)
    assert covey.started_trials() == [1, 2, 3, 4, 5]


def test_running_a_wider_grid_anew_gives_the_command_for_only_its_new_points(covey):
    covey.run("run", covey.sweep("echo y={x}", count=2))
    run = covey.run("run", "sweep.yaml", "-p", "x=1..3")
    hint = re.search("adds 1 point to sweep/1; .*?: (.*)", run.err)[1]
    covey.spawn("sh", "-c", hint).wait()
    covey.assert_each_point_has_one_result(3, "sweep/1")
    assert "adds" not in covey.run("run", "sweep.yaml", "-p", "x=2..9").err


def test_a_resume_with_nothing_to_do_says_what_would_run_more(covey):
    covey.run("run", covey.sweep(START, count=2))
    for words in ([], ["-p", "x=1"], ["--retry-failed"]):
        resume = covey.run("resume", "sweep", *words)
        assert "nothing left to run" in resume.err
        assert "covey resume sweep/1 --trials N" in resume.err
    assert covey.started_trials() == [1, 2]


def test_a_further_goal_or_more_time_lets_it_go_on(covey):
    objective = {"maximize": "y", "goal": 1}
    covey.run("run", covey.sweep("echo y={x}", count=3, parallel=1, objective=objective))
    assert "--goal NUMBER" in covey.run("resume", "sweep").err
    covey.run("resume", "sweep", "--goal", 9)
    covey.assert_each_point_has_one_result(3)

    covey.run("run", covey.sweep(GATE, count=3, parallel=1, time_budget=1))
    covey.open_gate()
    covey.run("resume", "sweep", "--time-budget", "1h")
    assert covey.trials("state")[-1] == "succeeded"


def test_a_change_that_makes_another_experiment_is_refused(covey):
    covey.run("run", covey.sweep("echo y={x}"))
    assert "new experiment" in covey.run("resume", "sweep", "-p", "z=1,2", status=2).err
    covey.sweep("echo y={x}", paralel=2)
    assert covey.run("resume", "sweep.yaml", status=2).err.startswith("sweep.yaml:1: ")
    covey.assert_each_point_has_one_result(1)


def test_a_functions_experiment_can_be_read_and_stopped_but_not_resumed(covey):
    program = """
        import os, signal
        from covey import tune

        def train(config):
            tune.report({"y": config["x"]})
            open(os.environ["SHARED"] + "/reported", "w").close()
            signal.pause()

        where = tune.RunConfig(name="fit", storage_path=os.environ["SHARED"])
        tune.Tuner(train, param_space={"x": tune.choice([7])}, run_config=where).fit()
    """
    driver = covey.spawn(
        sys.executable, covey.write("fit.py", program), env={"PYTHONPATH": PACKAGE}
    )
    wait_for((covey.shared / "reported").exists, "the trial to report")
    wait_for(lambda: covey.trials("metrics", "fit") == [{"y": 7}], "the report to arrive")
    assert "only its own program" in covey.run("resume", "fit", status=1).err

    assert "Tuner.restore" in covey.run("stop", "fit", "--force").err
    driver.wait()
    [trial] = covey.results(covey.shared / "fit")["trials"]
    assert (trial["parameters"], trial["metrics"]) == ({"x": 7}, {"y": 7})
    assert trial["folder"] == str(covey.shared / "fit" / trial["name"])
    assert "only its own program" in covey.run("resume", covey.shared / "fit", status=1).err
