"""What the commands print."""

import contextlib
import csv
import io
import os
import re
import termios
from pathlib import Path

import pytest

from harness import GATE, START
from processes import wait_for

COMMANDS = "run watch stop resume results logs why list head worker status resources"


def test_every_command_has_help_with_an_example(covey):
    overview = covey.run("--help").out
    for command in COMMANDS.split():
        assert re.search(rf"^ +{command} ", overview, re.MULTILINE)
        assert f"Examples:\n  covey {command}" in covey.run(command, "--help").out


def test_results_as_a_table_json_and_csv(covey):
    points = [{"c": 0.5, "note": "a, b"}, {"c": 2, "note": "=1+1"}, {"c": -1, "note": "bad"}]
    command = "[ {note} != bad ] && echo accuracy={c}"
    covey.run("run", covey.sweep(command, points=points, objective={"maximize": "accuracy"}))

    table = covey.run("results", "sweep").out.splitlines()
    assert [re.split(" {2,}", line.strip()) for line in table] == [
        ["trial", "state", "accuracy", "c", "note", "error"],
        ["2", "succeeded", "2", "2", "=1+1"],
        ["1", "succeeded", "0.5", "0.5", "a, b"],
        ["3", "failed", "-1", "bad", "exited with status 1"],
    ]

    results = covey.results()
    assert (results["name"], results["state"]) == ("sweep", "succeeded")
    assert results["best"] == results["trials"][1]
    assert results["trials"][0] == {
        "id": 1,
        "state": "succeeded",
        "parameters": {"c": 0.5, "note": "a, b"},
        "metrics": {"accuracy": 0.5},
        "attempts": 1,
        "error": None,
        "reason": None,
        "step": 1,
        "checkpoint": None,
    }

    assert list(csv.reader(io.StringIO(covey.run("results", "sweep", "--format", "csv").out))) == [
        ["id", "state", "c", "note", "accuracy", "attempts", "error"],
        ["1", "succeeded", "0.5", "a, b", "0.5", "1", ""],
        ["2", "succeeded", "2", "'=1+1", "2", "1", ""],
        ["3", "failed", "-1", "bad", "", "1", "exited with status 1"],
    ]


def test_a_name_means_its_latest_run_and_list_shows_all(covey):
    covey.run("run", covey.sweep("echo old {x}"))
    covey.run("run", covey.sweep("echo new {x}; false"), status=1)
    assert (covey.log(1, "sweep"), covey.log(1, "sweep/1")) == ("new 1\n", "old 1\n")
    rows = [line.split()[:2] for line in covey.run("list").out.splitlines()[1:]]
    assert rows == [["sweep/1", "succeeded"], ["sweep/2", "failed"]]


def test_the_log_of_one_trial_is_byte_for_byte(covey):
    covey.run("run", covey.sweep(r"echo out {x}; printf 'err\r\377' >&2", count=2))
    assert covey.log(2).encode(errors="surrogateescape") == b"out 2\nerr\r\xff"


@pytest.mark.parametrize("standing", [False, True], ids=["private", "standing"])
def test_following_a_log_shows_output_while_the_trial_runs(covey, standing):
    if standing:
        covey.head()
        covey.worker()
    run = covey.start("run", covey.sweep(f"echo before {{x}}; {START}; {GATE}; echo after"))
    covey.wait_for_starts(1)
    logs = covey.start("logs", "sweep", "--follow")
    wait_for(lambda: logs.out == "[1] before 1\n", "the first line")
    covey.open_gate()
    run.wait()
    assert logs.wait().out == "[1] before 1\n[1] after\n"


def test_a_failure_shows_at_once_and_equal_ones_are_grouped(covey):
    command = f"if [ {{x}} -le 3 ]; then echo no data in shard {{x}}; exit 3; fi; {GATE}"
    run = covey.start("run", covey.sweep(command, count=4), "--cpus", 1)
    log = run.wait_to_say(r"log: (.*)\n")[1]
    assert "trial 1 exited with status 3" in run.err
    assert "| no data in shard 1" in run.err
    assert Path(log).read_text() == "no data in shard 1\n"

    covey.open_gate()
    run.wait()
    assert run.err.count("log: ") == 1
    assert "trials 1, 2 and 3 exited with status 3" in run.err


def test_through_a_pipe_run_prints_a_few_plain_lines(covey):
    run = covey.run("run", covey.sweep("echo y={x}", count=200, objective={"maximize": "y"}))
    assert "\x1b" not in run.err + run.out
    assert len(run.err.splitlines()) < 10
    assert "200/200 trials done" in run.err
    assert run.out.split() == ["best", "trial", "200", "parameters", "x=200", "metrics", "y=200"]


def test_on_a_terminal_run_redraws_one_view(covey):
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(pattern):
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(screen, 1 << 16))
        return re.search(pattern, shown.decode(errors="replace"))

    # Trial 1 waits on a FIFO until it shows an age, which gives the view a time to estimate from.
    first = covey.shared / "first"
    os.mkfifo(first)
    command = f"if [ {{x}} = 1 ]; then cat {first}; else {GATE}; fi; echo y={{x}}"
    file = covey.sweep(command, count=1000, objective={"maximize": "y"}, grace=1)
    run = covey.start("run", file, "--cpus", 1, terminal=terminal, env={"TERM": "xterm"})
    wait_for(lambda: shows(r"trial 1 +n1 +[1-9]\d* s +x=1"), "a running trial, with its age")
    first.write_text("")
    wait_for(lambda: shows(r"\[=*> +\] 1/1000 trials .* left"), "the bar, and the time left")
    wait_for(lambda: shows(r"best: y=1 in trial 1"), "the best so far")
    assert shows(r"\x1b\[\d+A"), "it never moved the cursor up"

    os.write(screen, b"\x03")
    wait_for(lambda: shows("resume it with: covey resume sweep/1"), "the way to resume")
    run.wait(130)
    os.close(terminal)
    os.close(screen)
