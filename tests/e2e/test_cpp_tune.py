"""Experiments of C++ functions, through the example and programs/tuning.cc."""

import contextlib
import os
import re

import pytest

from harness import BINARY, ROOT
from processes import descendants, wait_for

STORIES = re.findall(r"TEST\(Tune, (\w+)\)", (ROOT / "tests/e2e/programs/tuning.cc").read_text())


def start(covey, story, **options):
    return covey.spawn(BINARY.parent / "tuning", f"--gtest_filter={story}", **options)


def run(covey, story):
    program = start(covey, story)
    try:
        program.wait()
    finally:
        print(program.out)
    assert "[  PASSED  ] 1 test." in program.out
    return program


@pytest.mark.parametrize("story", STORIES)
def test_the_story(covey, story):
    run(covey, f"Tune.{story}")
    assert not descendants()


@pytest.mark.parametrize("standing", [False, True], ids=["private", "standing"])
def test_the_example_finds_the_line(covey, standing):
    if standing:
        covey.head()
        covey.worker(cpus=1)
        covey.worker(cpus=1)
    example = covey.spawn(BINARY.parent / "tune_line").wait()
    slope, offset = map(float, re.fullmatch(r"slope (\S+), offset (\S+)\n", example.out).groups())
    assert (slope, offset) == pytest.approx((3, -2), abs=0.05)
    assert "results are in" in example.err
    assert len(example.err.splitlines()) < 24
    assert len(covey.results("Fit")["trials"]) == 30


def test_an_exception_is_shown_once(covey):
    assert run(covey, "Tune.AnErrorFailsThatTrialAlone").err.count("bad luck") == 1


def test_an_experiment_whose_program_was_killed_goes_on_from_its_folder(covey):
    first = start(covey, "Interrupted.Starts")
    covey.wait_for_starts(2)
    first.kill()
    wait_for(lambda: not descendants(), "the private cluster to end")
    covey.open_gate()
    run(covey, "Interrupted.Resumes")
    assert covey.started_trials() == [1, 2, 2, 3, 4]


def test_a_terminal_shows_the_running_trial_and_then_the_summary(covey):
    screen, terminal = os.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(pattern):
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(screen, 1 << 16))
        return re.search(pattern, shown.decode(errors="replace"))

    program = start(covey, "Interrupted.Starts", terminal=terminal, env={"TERM": "xterm"})
    wait_for(lambda: shows(r"1/3 trials"), "the bar")
    covey.open_gate()
    wait_for(lambda: shows(r"\x1b\[\d+A(?s:.*)results are in"), "the summary, over the bar")
    program.wait()
    os.close(terminal)
    os.close(screen)
