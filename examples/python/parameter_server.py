"""Fits a linear model by gradient descent: workers have the data, and a server has the weights."""

from __future__ import annotations

import random

import covey

TRUE_WEIGHTS = [2.0, -3.0, 0.5]
WORKERS = 4
STEPS = 100


def predict(weights: list[float], features: list[float]) -> float:
    return sum(weight * feature for weight, feature in zip(weights, features, strict=True))


class ParameterServer:
    def __init__(self, size: int, rate: float) -> None:
        self.weights = [0.0] * size
        self.rate = rate

    def step(self, *gradients: list[float]) -> list[float]:
        for gradient in gradients:
            for index, slope in enumerate(gradient):
                self.weights[index] -= self.rate * slope / len(gradients)
        return self.weights


class Worker:
    def __init__(self, seed: int) -> None:
        noise = random.Random(seed)
        self.inputs = [[noise.gauss(0, 1) for _ in TRUE_WEIGHTS] for _ in range(200)]
        self.targets = [predict(TRUE_WEIGHTS, row) + noise.gauss(0, 0.1) for row in self.inputs]

    def gradient(self, weights: list[float]) -> list[float]:
        total = [0.0] * len(weights)
        for row, target in zip(self.inputs, self.targets, strict=True):
            error = predict(weights, row) - target
            for index, feature in enumerate(row):
                total[index] += error * feature / len(self.inputs)
        return total


def main() -> None:
    server = covey.remote(ParameterServer).remote(len(TRUE_WEIGHTS), rate=0.2)
    workers = [covey.remote(Worker).remote(seed) for seed in range(WORKERS)]

    # Only references pass through here: the values go straight from one actor to the next.
    weights = server.step.remote()
    for _ in range(STEPS):
        weights = server.step.remote(*[worker.gradient.remote(weights) for worker in workers])

    fitted = covey.get(weights)
    print("weights:", " ".join(f"{weight:.2f}" for weight in fitted))
    assert all(abs(got - want) < 0.05 for got, want in zip(fitted, TRUE_WEIGHTS, strict=True))


if __name__ == "__main__":
    main()
