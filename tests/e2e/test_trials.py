"""One trial: what it gets, what it reports, and how it ends."""

import os
import signal
from pathlib import Path

from harness import GATE, START
from processes import descendants

MAXIMIZE_Y = {"maximize": "y"}

# Leaves a child, an orphan and a daemon in a new session, all deaf to SIGTERM. The lock is held for
# as long as any process of the trial lives.
SCATTER = f"""\
    exec 9> "$SHARED/alive"
    flock --nonblock 9 || exit 9
    trap '' TERM HUP
    {GATE} &
    ({GATE} &)
    setsid --fork {GATE} > /dev/null 2>&1
    """


def test_without_covey_those_processes_live_on_and_are_seen(covey):
    script = covey.write("scatter.sh", SCATTER)
    covey.spawn("sh", script).wait()
    assert len(descendants()) >= 3
    covey.spawn("sh", script).wait(9)
    covey.open_gate()


def test_a_daemonised_grandchild_is_gone_before_the_next_trial_gets_its_cpu(covey):
    covey.write("scatter.sh", SCATTER)
    covey.run("run", covey.sweep("sh scatter.sh && echo y={x}", count=10), "--cpus", 1)
    covey.assert_each_point_has_one_result(10)
    assert descendants() == set()


def test_a_killed_trial_fails_and_leaves_nothing_behind(covey):
    covey.write("scatter.sh", SCATTER)
    file = covey.sweep(f". ./scatter.sh; {START}; [ {{x}} = 2 ] || {GATE}", count=2)
    run = covey.start("run", file, "--cpus", 1)
    os.kill(covey.wait_for_starts(1)[0].pid, signal.SIGKILL)
    run.wait()
    assert covey.trials("error") == ["was killed by SIGKILL", None]
    assert covey.trials("attempts") == [1, 1]


def test_a_trial_that_ignores_sigterm_is_killed_after_its_timeout(covey):
    command = f"trap '' TERM; [ {{x}} = 2 ] || {GATE}"
    covey.run("run", covey.sweep(command, count=2, timeout="2s", grace=0.2), "--cpus", 1)
    assert covey.trials("error") == ["timed out after 2 s", None]


def test_only_the_last_attempt_counts(covey):
    command = "echo y=$COVEY_ATTEMPT only$COVEY_ATTEMPT=1; [ $COVEY_ATTEMPT = {x} ]"
    covey.run("run", covey.sweep(command, count=3, retries=1, objective=MAXIMIZE_Y))
    assert covey.trials("state") == ["succeeded", "succeeded", "failed"]
    assert covey.trials("attempts") == [1, 2, 2]
    assert covey.trials("metrics")[1] == {"y": 2, "only2": 1}


def test_a_value_reaches_the_program_as_literal_text(covey):
    value = """it's "$(touch made)" `id` * ; {x} \\ é"""
    file = covey.sweep("""printf '%s\\n' {x} "{x}" '{x}'""", points=[{"x": value}])
    covey.run("run", file)
    assert covey.log().splitlines() == [value] * 3


def test_metrics_are_read_in_any_form_from_either_stream(covey):
    covey.write(
        "report.sh",
        r"""
        printf 'epoch 3: a = -2.5'; printf 'e-06, b=.5\n'
        echo '{"c": 417.25}' >&2
        yes | head -n 100000 | tr '\n' '\r'
        printf '\033[32md=3E2\033[0m e=+4'
        """,
    )
    covey.run("run", covey.sweep("sh report.sh {x}"))
    assert covey.trials("metrics") == [{"a": -2.5e-6, "b": 0.5, "c": 417.25, "d": 300, "e": 4}]


def test_a_value_that_is_no_finite_number_cannot_win(covey):
    points = [{"x": text} for text in ("nan", "inf", "", "0.25")]
    covey.run("run", covey.sweep("echo y={x}", points=points, objective=MAXIMIZE_Y))
    assert covey.trials("state") == ["failed", "failed", "failed", "succeeded"]
    assert covey.results()["best"]["metrics"] == {"y": 0.25}


def test_a_log_stays_within_its_limit_and_no_metric_is_lost(covey):
    noise = "yes noise | head -n 100000"
    command = f"echo first={{x}}; {noise}; echo middle=2; {noise}; echo last=3"
    covey.run("run", covey.sweep(command, log_limit=10_000))
    results = covey.results()
    assert results["trials"][0]["metrics"] == {"first": 1, "middle": 2, "last": 3}
    assert Path(results["folder"], "logs/1.log").stat().st_size <= 10_000
    log = covey.log()
    assert log.startswith("first=1\n")
    assert "bytes are left out here" in log
    assert log.endswith("last=3\n")


def test_a_trial_does_not_get_the_token(covey):
    covey.head(env={"COVEY_TOKEN": "sesame"})
    covey.worker(env={"COVEY_TOKEN": "sesame"})
    covey.run("run", covey.sweep('env > "$SHARED/env{x}"'), env={"COVEY_TOKEN": "sesame"})
    assert "sesame" not in (covey.shared / "env1").read_text()
