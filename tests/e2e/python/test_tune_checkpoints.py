"""Checkpoints are saved whole, given back to later attempts, and pruned by the user's rule."""

import math
import os
import random
from pathlib import Path

import pytest
from helpers import MIB, die
from tuners import (
    STEP,
    Climber,
    fit,
    history,
    kept_checkpoints,
    report_and_save,
    state_in,
    steps_left,
)

from covey import tune
from covey.tune import CheckpointConfig, FailureConfig

pytestmark = pytest.mark.usefixtures("cluster")


def files_in(folder):
    paths = Path(folder).rglob("*")
    return {str(p.relative_to(folder)): p.read_bytes() if p.is_file() else None for p in paths}


def test_a_checkpoint_is_copied_whole_before_report_returns(tmp_path):
    weights = random.randbytes(5 * MIB)

    def train(config):
        folder = tmp_path / "scratch"
        (folder / "deep/empty").mkdir(parents=True)
        (folder / "deep/weights").write_bytes(weights)
        (folder / ".é name").touch()
        tune.report({"fresh": tune.get_checkpoint() is None}, checkpoint=tune.Checkpoint(folder))
        (folder / "deep/weights").write_bytes(b"changed")

    [result] = fit(train)
    files = {"deep": None, "deep/empty": None, "deep/weights": weights, ".é name": b""}
    assert result.metrics["fresh"] is True
    assert result.checkpoint.path == f"{result.path}/checkpoint_000000"
    assert files_in(result.checkpoint.path) == files
    assert files_in(result.checkpoint.to_directory(tmp_path / "copy")) == files


@pytest.mark.parametrize("fail", [lambda: 1 / 0, die], ids=["raises", "is killed"])
def test_a_retried_function_starts_from_its_latest_checkpoint(fail):
    def train(config):
        first = steps_left(5).start
        for step in steps_left(5):
            report_and_save({"step": step, "first": first}, step)
            if step in (2, 4):
                fail()

    [result] = fit(train, failure_config=FailureConfig(max_failures=2))
    assert result.error is None
    assert history(result, "step") == history(result) == [1, 2, 3, 4, 5]
    assert history(result, "first") == [1, 1, 3, 3, 5]
    assert history(result, "iterations_since_restore") == [1, 2, 1, 2, 1]
    assert sorted(times := history(result, "time_total_s")) == times
    assert kept_checkpoints(result) == [1, 2, 3, 4, 5]


def test_steps_after_the_checkpoint_are_counted_again(gate):
    def train(config):
        for step in steps_left(4):
            report_and_save({"step": step}, step) if step == 1 else tune.report({"step": step})
            if step == 3 and gate.arrive() == 1:
                die()

    [result] = fit(train, failure_config=FailureConfig(max_failures=1))
    assert history(result) == history(result, "step") == [1, 2, 3, 2, 3, 4]


@pytest.mark.parametrize("returned", ["dict", "folder", "nothing"])
def test_a_class_is_restored_after_setup_with_its_count_of_steps(returned, gate, diary):
    class Fragile(Climber):
        def setup(self, config):
            super().setup(config)
            diary.note("setup")

        def step(self):
            if self.iteration == 2 and gate.arrive() == 1:
                os._exit(1)
            return super().step()

        def save_checkpoint(self, checkpoint_dir):
            if returned == "dict":
                return {"height": self.height}
            super().save_checkpoint(checkpoint_dir)
            return checkpoint_dir if returned == "folder" else None

        def load_checkpoint(self, checkpoint):
            if returned == "dict":
                self.height = checkpoint["height"]
            else:
                super().load_checkpoint(checkpoint)
            diary.note([self.iteration, self.height])

    [result] = fit(
        Fragile,
        {"rate": 10},
        stop={STEP: 4},
        checkpoint_config=CheckpointConfig(checkpoint_frequency=2),
        failure_config=FailureConfig(max_failures=1),
    )
    assert diary.read() == ["setup", "setup", [2, 20]]
    assert (history(result), history(result, "height")) == ([1, 2, 3, 4], [10, 20, 30, 40])


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [5]),
        ({"checkpoint_at_end": False}, []),
        ({"checkpoint_frequency": 2}, [2, 4, 5]),
        ({"checkpoint_frequency": 2, "checkpoint_at_end": False}, [2, 4]),
        ({"checkpoint_frequency": 5}, [5]),
        ({"checkpoint_frequency": 1, "num_to_keep": 2}, [4, 5]),
    ],
)
def test_a_class_is_saved_as_often_as_asked_and_by_default_at_its_end(options, kept):
    [result] = fit(Climber, stop={STEP: 5}, checkpoint_config=CheckpointConfig(**options))
    assert kept_checkpoints(result) == kept
    assert [metrics["height"] for _, metrics in result.best_checkpoints] == kept
    assert history(result) == [1, 2, 3, 4, 5]


def test_run_saves_a_class_only_if_asked():
    def kept(**options):
        return kept_checkpoints(tune.run(Climber, stop={STEP: 5}, **options).trials[0])

    assert kept() == []
    assert kept(checkpoint_at_end=True) == [5]
    assert kept(checkpoint_freq=1, keep_checkpoints_num=2) == [4, 5]
    lowest = {"keep_checkpoints_num": 1, "checkpoint_score_attr": "min-height"}
    assert kept(checkpoint_freq=1, **lowest) == [1, 5]


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ((None,), [1, 2, 3, 4, 5, 6]),
        ((1,), [6]),
        ((3,), [4, 5, 6]),
        ((2, "score"), [2, 5, 6]),
        ((1, "score", "min"), [4, 6]),
        ((3, "score", "min"), [1, 4, 6]),
    ],
)
def test_the_latest_or_the_best_are_kept_and_the_very_latest_too(rule, kept):
    def train(config):
        for step, score in enumerate([2, 9, math.nan, 1, 8, 3], 1):
            report_and_save({"score": score}, step)

    [result] = fit(train, checkpoint_config=CheckpointConfig(*rule))
    assert kept_checkpoints(result) == kept
    saved = [(state_in(checkpoint), row[STEP]) for checkpoint, row in result.best_checkpoints]
    assert saved == [(step, step) for step in kept]
    assert state_in(result.checkpoint) == 6


def test_the_best_checkpoint_need_not_be_the_latest():
    def train(config):
        for step, score in enumerate([math.nan, 5, 1, 3], 1):
            report_and_save({"score": score}, step)
        tune.report({"score": 100})

    [result] = fit(train)
    assert state_in(result.get_best_checkpoint("score", "max")) == 2
    assert state_in(result.get_best_checkpoint("score", "min")) == 3
    assert state_in(result.checkpoint) == 4


def test_trials_can_start_from_the_checkpoint_of_another_experiment():
    [earlier] = fit(Climber, {"rate": 100}, stop={STEP: 2})
    [later] = tune.run(Climber, restore=earlier.checkpoint.path, stop={STEP: 5}).trials
    assert (history(later), history(later, "height")) == ([3, 4, 5], [201, 202, 203])


def test_a_checkpoint_that_is_not_there_fails_its_report(tmp_path):
    def train(config):
        report_and_save({}, 1)
        tune.report({}, checkpoint=tune.Checkpoint.from_directory(tmp_path / "absent"))

    [result] = fit(train)
    assert "absent" in str(result.error)
    assert (history(result), kept_checkpoints(result)) == ([1], [1])
