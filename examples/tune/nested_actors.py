"""Each trial has two actors of its own, whose CPUs it reserves through `extra_cpu`.

The trials look for the stock level at which a shop earns most. No trial ends its actors: they go
when it does.
"""

import random
from typing import Any

import covey
from covey import tune

SIMULATORS = 2


class Simulator:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)

    def mean_profit(self, stock: int, days: int) -> float:
        """An item costs 1 and sells for 4. What is not sold by the evening is lost."""
        sold = sum(min(stock, self._random.randint(0, 100)) for _ in range(days))
        return 4 * sold / days - stock


def simulate(config: dict[str, Any]) -> dict[str, float]:
    remote: Any = covey.remote(num_cpus=1)(Simulator)
    simulators = [remote.remote(seed) for seed in range(SIMULATORS)]
    profits = covey.get([each.mean_profit.remote(config["stock"], 20_000) for each in simulators])
    return {"profit": sum(profits) / len(profits)}


def main() -> None:
    covey.init(address="local", num_cpus=2 * (1 + SIMULATORS))
    results = tune.Tuner(
        tune.with_resources(simulate, tune.Resources(cpu=1, extra_cpu=SIMULATORS)),
        param_space={"stock": tune.grid_search([15, 35, 55, 75, 95])},
        tune_config=tune.TuneConfig(metric="profit", mode="max"),
    ).fit()
    print(f"stock {results.get_best_result().config['stock']} earns most")
    free, total = covey.available_resources()["CPU"], covey.cluster_resources()["CPU"]
    print(f"{free:g} of {total:g} CPUs are free")


if __name__ == "__main__":
    main()
