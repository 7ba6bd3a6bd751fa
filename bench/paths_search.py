"""What a further trial costs with each searcher, after a long history."""

import importlib.util
import shutil
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

from installation import Installation, expect
from programs import CPUS
from timings import Timing, Timings, time_line

HISTORY = 10_000
MORE = 50
MORE_FOR_OPTUNA = 5
AXES = "abcd"

# Some with the sampler of Optuna that they are set beside.
SEARCHERS = {
    "random": "RandomSampler",
    "sobol": "QMCSampler",
    "tpe": "TPESampler",
    "cmaes": None,
    "gp": None,
    "auto": None,
}

SELF_CONTAINED = {
    "brackets": "--search=brackets,parameter=budget,max_budget=27 --parameter=budget=1..27",
    "generations": "--search=generations,population=20",
}


def by_optuna(sampler: str, history: list[dict[str, Any]]) -> float:
    """Milliseconds for a trial, with the study in memory and no process."""
    import optuna

    def objective(trial: Any) -> float:
        return float(sum(trial.suggest_int(axis, -1000, 1000) ** 2 for axis in AXES))

    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)())
    space = dict.fromkeys(AXES, optuna.distributions.IntDistribution(-1000, 1000))
    for trial in history:
        point, loss = trial["parameters"], trial["metrics"]["y"]
        study.add_trial(optuna.trial.create_trial(params=point, distributions=space, value=loss))
    study.optimize(objective, 1)
    began = time.perf_counter()
    study.optimize(objective, MORE_FOR_OPTUNA)
    return 1000 * (time.perf_counter() - began) / MORE_FOR_OPTUNA


def run_history(installation: Installation, name: str, count: int, *options: str) -> Path:
    squares = " + ".join(f"{{{axis}}} * {{{axis}}}" for axis in AXES)
    options += (f"--cpus={CPUS}", f"--name={name}", f"--trials={count}", "--minimize=y")
    options += tuple(f"--parameter={axis}=-1000..1000" for axis in AXES)
    installation.run("run", *options, "--", f"y=$(({squares})); echo y=$y z=$((y + 100 * {{a}}))")
    return installation.home / "experiments" / name / "1"


def go_on(installation: Installation, past: Path, count: int, what: str, options: str) -> Timing:
    """With a copy of `past`. The start of `covey resume` is timed too."""
    copy = Path(tempfile.mkdtemp(dir=installation.folder), "copy")
    shutil.copytree(past, copy, ignore=shutil.ignore_patterns("*.log"))
    label = f"a trial of {what}, after 10,000"
    line = f"covey resume {copy} {options} --trials={count + MORE} --parallel=1 >&2"
    timing = Timing(label, time_line(installation, label, line).value / MORE)
    states = [trial["state"] for trial in installation.trials(str(copy))]
    expect(states, ["succeeded"] * (count + MORE), label)
    return timing


def searchers(installation: Installation, share: float) -> Timings:
    """Those that can take over a random search do so."""
    count = round(HISTORY * share)
    past = run_history(installation, "random", count, "--search=random")
    history = installation.trials("random")
    for searcher, sampler in SEARCHERS.items():
        yield (timing := go_on(installation, past, count, f"`{searcher}`", f"--search={searcher}"))
        if sampler and importlib.util.find_spec("optuna"):
            yield Timing(timing.label, by_optuna(sampler, history), f"Optuna's `{sampler}`")
    past = run_history(installation, "two", count, "--search=random", "--minimize=z")
    for searcher in "tpe", "gp":
        what = f"`{searcher}` with two objectives"
        yield go_on(installation, past, count, what, f"--search={searcher}")
    for searcher, options in SELF_CONTAINED.items():
        past = run_history(installation, searcher, count, *options.split())
        yield go_on(installation, past, count, f"`{searcher}`", "")
