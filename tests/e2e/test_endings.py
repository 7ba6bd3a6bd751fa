"""What an experiment's results say when a rule, a goal or a budget ends it or its trials."""

import pytest

from harness import GATE

MINIMIZE = {"minimize": "loss"}


def test_the_budget_holds_while_running_trials_finish_after_the_failure_limit(covey):
    command = f"[ {{x}} = 1 ] && exit 1; {GATE}"
    file = covey.sweep(command, count=2, failure_limit=1, time_budget=2)
    covey.run("run", file, "--cpus", 2, status=1)
    assert covey.trials("state")[0] == "failed"
    assert covey.results()["state"] == "failed"


def test_a_budget_that_is_spent_on_failures_alone_is_no_success(covey):
    command = f"[ {{x}} = 1 ] && exit 1; {GATE}"
    file = covey.sweep(command, count=2, objective=MINIMIZE, time_budget=2)
    assert "no trial succeeded" in covey.run("run", file, "--cpus", 2, status=1).err
    assert covey.results()["best"] is None


@pytest.mark.parametrize("epoch", [1, 3])
def test_a_stop_rule_keeps_the_objective_that_follows_its_line(covey, epoch):
    command = f"for e in 1 2 3 4; do echo epoch=$e; echo loss=$e{{x}}; done; {GATE}"
    covey.run("run", covey.sweep(command, objective=MINIMIZE, stop={"epoch": epoch}))
    assert covey.trials("metrics") == [{"epoch": epoch, "loss": 10 * epoch + 1}]


def test_paused_trials_keep_their_results_when_the_goal_is_reached(covey):
    # Trials 3 and 4 are paused at step 1 and wait for trial 5, while trial 6 reaches the goal.
    command = f"""
        case {{x}} in
          1|2) echo loss=9 ;;
          3|4) echo loss={{x}}; {GATE} ;;
          5) {GATE} ;;
          6) echo loss=0 ;;
        esac
    """
    rule = {"name": "hyperband", "max_time": 3}
    file = covey.sweep(command, count=6, objective=MINIMIZE | {"goal": 0}, early_stopping=rule)
    covey.run("run", file, "--cpus", 2)
    better, worse = covey.results()["trials"][2:4]
    for x, trial in (3, better), (4, worse):
        assert (trial["state"], trial["metrics"], trial["step"]) == ("stopped", {"loss": x}, 1)
        assert trial["reason"].startswith("was stopped")
    assert "goal" in better["reason"]


def test_a_commands_time_can_be_its_objective(covey):
    covey.run("run", covey.sweep("echo y={x}", objective={"minimize": "time_total_s"}))
    assert covey.results()["best"]["metrics"]["time_total_s"] > 0
