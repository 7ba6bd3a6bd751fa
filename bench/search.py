"""How near each searcher comes to a known optimum: python search.py [SEARCHER...].

Each figure is the median, over some seeds, of the best loss after 100 trials, run one at a time.
Every optimum is 0, and each seed moves it, so that no searcher gains by trying the middle.
"""

import argparse
import math
import random
import statistics
import tempfile
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

TRIALS = 100


class Problem(NamedTuple):
    # Of the offset from the optimum, and of the index of each choice, where 0 is the best.
    loss: Callable[[list[float], list[int]], float]
    half_widths: list[float]
    choices: tuple[int, ...] = ()


def valley(x: list[float], _: list[int]) -> float:
    """Rosenbrock's."""
    return sum(100 * (b + 1 - (a + 1) ** 2) ** 2 + a * a for a, b in pairwise(x))


def funnel(x: list[float], _: list[int]) -> float:
    """Ackley's."""
    waves = statistics.fmean(math.cos(math.tau * v) for v in x)
    return 20 * (1 - math.exp(-0.2 * math.hypot(*x) / math.sqrt(len(x)))) + math.e - math.exp(waves)


def ripples(x: list[float], _: list[int]) -> float:
    """Rastrigin's."""
    return sum(v * v + 10 * (1 - math.cos(math.tau * v)) for v in x)


def ridge(x: list[float], _: list[int]) -> float:
    """Schwefel's double sum, whose axes are not those of the space."""
    return sum(sum(x[: i + 1]) ** 2 for i in range(len(x)))


def mixed(x: list[float], picks: list[int]) -> float:
    """The best first number depends on the first choice."""
    rest = sum(math.pow(abs(v), 1.5) / 4 for v in x[1:])
    return math.log1p((x[0] - picks[0]) ** 2) + rest + 0.2 * picks[0] + 0.15 * picks[1]


PROBLEMS = {
    "valley, 4": Problem(valley, [4] * 4),
    "funnel, 6": Problem(funnel, [20] * 6),
    "ripples, 3": Problem(ripples, [5] * 3),
    "ridge, 10": Problem(ridge, [5] * 10),
    "mixed, 4+2": Problem(mixed, [3] * 4, (3, 5)),
}


class Instance:
    """A problem as one seed places it."""

    def __init__(self, problem: Problem, seed: int) -> None:
        draw = random.Random(seed)
        centres = [draw.uniform(-0.6, 0.6) * half for half in problem.half_widths]
        self.ranges = {
            f"x{i}": (centre - half, centre + half)
            for i, (centre, half) in enumerate(zip(centres, problem.half_widths, strict=True))
        }
        self.choices = {
            f"c{i}": [f"v{j}" for j in draw.sample(range(count), count)]
            for i, count in enumerate(problem.choices)
        }
        self.seed = seed
        self._loss = problem.loss

    def loss(self, config: dict[str, Any]) -> float:
        picks = [int(config[name][1:]) for name in self.choices]
        return self._loss([config[name] for name in self.ranges], picks)


def with_covey(searcher: str, instance: Instance) -> float:
    from covey import tune

    space: dict[str, Any] = {name: tune.uniform(*ends) for name, ends in instance.ranges.items()}
    space |= {name: tune.choice(values) for name, values in instance.choices.items()}
    options = tune.TuneConfig(
        metric="loss",
        mode="min",
        search_alg=searcher,
        seed=instance.seed,
        num_samples=TRIALS,
        max_concurrent_trials=1,
        reuse_actors=True,
    )
    with tempfile.TemporaryDirectory() as storage:
        results = tune.Tuner(
            lambda config: {"loss": instance.loss(config)},
            param_space=space,
            tune_config=options,
            run_config=tune.RunConfig(storage_path=storage, verbose=0),
        ).fit()
        return min(instance.loss(result.config) for result in results)


def with_optuna(sampler: str, instance: Instance) -> float:
    import optuna

    def objective(trial: Any) -> float:
        config = {name: trial.suggest_float(name, *ends) for name, ends in instance.ranges.items()}
        config |= {name: trial.suggest_categorical(name, v) for name, v in instance.choices.items()}
        return instance.loss(config)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=instance.seed))
    study.optimize(objective, TRIALS)
    return float(study.best_value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=11)
    parser.add_argument("searchers", nargs="*", help="Covey's, or Optuna's such as TPESampler")
    options = parser.parse_args()
    print(f"{'':12}", *(f"{name:>12}" for name in PROBLEMS))
    for searcher in options.searchers or ["random", "sobol", "tpe", "cmaes", "gp", "auto"]:
        run = with_optuna if searcher.endswith("Sampler") else with_covey
        medians = (
            statistics.median(
                run(searcher, Instance(problem, seed)) for seed in range(options.seeds)
            )
            for problem in PROBLEMS.values()
        )
        print(f"{searcher:12}", *(f"{median:12.3g}" for median in medians), flush=True)


if __name__ == "__main__":
    main()
