"""A table of measurements, each taken several times."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """A row of the table."""

    label: str
    unit: str
    decimals: int = 0


Samples = Iterator[tuple[Figure, float]]


def print_table(samples: dict[Figure, list[float]]) -> None:
    width = max(len(figure.label) for figure in samples)
    print(f"{'':{width}}  {'median':>9}  {'least':>9}  {'most':>9}")
    for figure, values in samples.items():
        summary = (statistics.median(values), min(values), max(values))
        cells = "  ".join(f"{value:9,.{figure.decimals}f}" for value in summary)
        print(f"{figure.label:{width}}  {cells}  {figure.unit}".rstrip())
