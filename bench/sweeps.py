"""The tuning measures of program.py. Each times a whole `fit`, and then reading its results."""

import importlib
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Config = dict[str, Any]


def timed_sweep(
    package: str,
    train: Callable[[Config], object],
    count: int,
    run: Config | None = None,
    **options: object,
) -> tuple[float, list[Config]]:
    """The seconds for a grid of `count` values of "n", and each trial's last report."""
    tune = importlib.import_module(f"{package}.tune")
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as storage:
        began = time.perf_counter()
        results = tune.Tuner(
            train,
            param_space={"n": tune.grid_search(list(range(count)))},
            tune_config=tune.TuneConfig(**options),
            run_config=tune.RunConfig(storage_path=storage, verbose=0, **(run or {})),
        ).fit()
        last = [result.metrics for result in results]
        seconds = time.perf_counter() - began
    if results.errors or sorted(report["n"] for report in last) != list(range(count)):
        raise SystemExit("a result is missing or wrong")
    return seconds, last


def trials(package: str, count: int, **options: Any) -> float:
    return count / timed_sweep(package, lambda config: {"n": config["n"]}, count, **options)[0]


def reports(package: str, with_callback: bool = False) -> float:
    tune: Any = importlib.import_module(f"{package}.tune")
    count, steps = 2, 2500
    seen = []

    def train(config: Config) -> None:
        for step in range(steps):
            tune.report({"n": config["n"], "loss": 1 / (1 + step)})

    class Watcher(tune.Callback):  # type: ignore[misc]
        def on_trial_result(self, result: Config, **_: object) -> None:
            seen.append(result["loss"])

    run = {"callbacks": [Watcher()]} if with_callback else {}
    seconds, last = timed_sweep(package, train, count, run)
    if {r["training_iteration"] for r in last} != {steps} or len(seen) not in (0, count * steps):
        raise SystemExit("a report is missing")
    return count * steps / seconds


def checkpoints(package: str) -> float:
    tune: Any = importlib.import_module(f"{package}.tune")
    count, steps = 2, 100

    def train(config: Config) -> None:
        weights = os.urandom(1_000_000)
        for _ in range(steps):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "weights").write_bytes(weights)
                tune.report({"n": config["n"]}, checkpoint=tune.Checkpoint.from_directory(folder))

    run = {"checkpoint_config": tune.CheckpointConfig(num_to_keep=2)}
    return count * steps / timed_sweep(package, train, count, run)[0]


def halving(package: str) -> float:
    tune: Any = importlib.import_module(f"{package}.tune")
    schedulers = importlib.import_module(f"{package}.tune.schedulers")
    count = 200

    def train(config: Config) -> None:
        for step in range(1, 65):
            tune.report({"n": config["n"], "loss": config["n"] * 37 % count + 1 / step})

    scheduler = schedulers.ASHAScheduler(metric="loss", mode="min", max_t=64)
    return count / timed_sweep(package, train, count, scheduler=scheduler, reuse_actors=True)[0]


def svm(package: str) -> float:
    from sklearn import datasets, model_selection, svm

    def train(config: Config) -> Config:
        images, digits = datasets.load_digits(return_X_y=True)
        model = svm.SVC(C=0.1 * 1.5 ** config["n"], gamma=1e-3)
        scores = model_selection.cross_val_score(model, images, digits, cv=3)
        return {"n": config["n"], "accuracy": scores.mean()}

    return 1000 * timed_sweep(package, train, 20)[0]
