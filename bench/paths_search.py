"""What a further trial costs with each searcher, after a long history."""

import importlib.util
import shutil
import time
from typing import Any

from installation import Installation, expect
from programs import CPUS
from timings import Timing, Timings, time_line

HISTORY = 10_000
MORE = 50
MORE_FOR_OPTUNA = 5
AXES = "abcd"

# Each with Optuna's sampler. Its Gaussian processes take all of the history, and would not finish.
SEARCHERS = {
    "random": "RandomSampler",
    "sobol": "QMCSampler",
    "tpe": "TPESampler",
    "cmaes": "CmaEsSampler",
    "gp": None,
    "auto": None,
}


def by_optuna(sampler: str, history: list[dict[str, Any]]) -> float:
    """Milliseconds for a trial, with the study in memory and no process."""
    import optuna

    def objective(trial: Any) -> float:
        return float(sum(trial.suggest_int(axis, -1000, 1000) ** 2 for axis in AXES))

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


def searchers(installation: Installation, share: float) -> Timings:
    """Each takes over a copy of one random search. The start of `covey resume` is timed too."""
    count = round(HISTORY * share)
    options = [f"--cpus={CPUS}", "--name=past", "--search=random", f"--trials={count}"]
    options += ["--minimize=y", *(f"--parameter={axis}=-1000..1000" for axis in AXES)]
    squares = " + ".join(f"{{{axis}}} * {{{axis}}}" for axis in AXES)
    installation.run("run", *options, "--", f"echo y=$(({squares}))")
    history = installation.trials("past")
    for searcher, sampler in SEARCHERS.items():
        copy = shutil.copytree(
            installation.home / "experiments/past/1",
            installation.folder / searcher,
            ignore=shutil.ignore_patterns("*.log"),
        )
        label = f"a trial of `{searcher}`, after 10,000"
        line = f"covey resume {copy} --search={searcher} --trials={count + MORE} --parallel=1 >&2"
        yield Timing(label, time_line(installation, label, line).value / MORE)
        states = [trial["state"] for trial in installation.trials(str(copy))]
        expect(states, ["succeeded"] * (count + MORE), label)
        if sampler and importlib.util.find_spec("optuna"):
            yield Timing(label, by_optuna(sampler, history), f"Optuna's `{sampler}`")
