"""Population based training: poor trials take the weights and the settings of good ones.

Every trial starts with a learning rate that is far too low, and the population climbs from there.
"""

import random
from typing import Any

from covey import tune
from covey.tune.schedulers import PopulationBasedTraining

TRUE_SLOPE = 3.0


class Regression(tune.Trainable):
    """Learns the slope of a noisy line by stochastic gradient descent."""

    def setup(self, config: dict[str, Any]) -> None:
        self.slope = 0.0

    def step(self) -> dict[str, Any]:
        for _ in range(50):
            x = random.uniform(-1, 1)
            y = TRUE_SLOPE * x + random.gauss(0, 0.1)
            self.slope -= self.config["rate"] * (self.slope * x - y) * x
        return {"error": abs(self.slope - TRUE_SLOPE)}

    def save_checkpoint(self, checkpoint_dir: str) -> dict[str, Any]:
        return {"slope": self.slope}

    def load_checkpoint(self, checkpoint: Any) -> None:
        self.slope = checkpoint["slope"]


def main() -> None:
    results = tune.Tuner(
        Regression,
        param_space={"rate": tune.loguniform(1e-5, 1e-4)},
        tune_config=tune.TuneConfig(
            metric="error",
            mode="min",
            num_samples=8,
            scheduler=PopulationBasedTraining(
                time_attr="training_iteration",
                perturbation_interval=3,
                hyperparam_mutations={"rate": tune.loguniform(1e-5, 1e-1)},
                perturbation_factors=(3, 0.5),
                synch=True,
            ),
            seed=1,
        ),
        run_config=tune.RunConfig(
            stop={"training_iteration": 45},
            checkpoint_config=tune.CheckpointConfig(num_to_keep=1),
        ),
    ).fit()

    best = results.get_best_result()
    print(f"error {best.metrics['error']:.4f} with a rate of {best.config['rate']:.2g}")


if __name__ == "__main__":
    main()
