"""Tunes a small neural network on handwritten digits. ASHA stops the poor settings early."""

from typing import Any

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from covey import tune
from covey.tune.schedulers import ASHAScheduler

EPOCHS = 27


def train(config: dict[str, Any], data: list[Any]) -> None:
    train_images, test_images, train_digits, test_digits = data
    model = MLPClassifier(random_state=0, **config)
    for _ in range(EPOCHS):
        model.partial_fit(train_images, train_digits, classes=range(10))
        tune.report({"accuracy": model.score(test_images, test_digits)})


def main() -> None:
    images, digits = load_digits(return_X_y=True)
    data = train_test_split(images / 16, digits, random_state=0)
    results = tune.Tuner(
        tune.with_parameters(train, data=data),
        param_space={
            "hidden_layer_sizes": tune.lograndint(8, 129),
            "activation": tune.choice(["relu", "tanh"]),
            "learning_rate_init": tune.loguniform(1e-4, 1e-1),
            "alpha": tune.loguniform(1e-6, 1),
        },
        tune_config=tune.TuneConfig(
            metric="accuracy",
            mode="max",
            search_alg="auto",
            scheduler=ASHAScheduler(max_t=EPOCHS, reduction_factor=3),
            num_samples=30,
            seed=1,
        ),
    ).fit()

    best = results.get_best_result()
    epochs = sum(result.metrics["training_iteration"] for result in results)
    print(f"accuracy {best.metrics['accuracy']:.3f} with {best.config}")
    print(f"trained for {epochs} of {EPOCHS * len(results)} epochs")


if __name__ == "__main__":
    main()
