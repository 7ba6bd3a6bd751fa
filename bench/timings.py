"""What the measures of paths.py yield, and how they time a step."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from installation import Installation, expect

COVEY = "Covey"


class Timing(NamedTuple):
    """A label speaks of the whole size, and is the same for the tenth."""

    label: str
    value: float
    by: str = COVEY
    unit: str = "ms"


Timings = Iterator[Timing]


def milliseconds(step: Callable[[], object], right: object, what: str) -> float:
    began = time.perf_counter()
    found = step()
    taken = 1000 * (time.perf_counter() - began)
    expect(found, right, what)
    return taken


def shell(installation: Installation, line: str) -> str:
    """What it prints, where `covey` is the installation's."""
    path = f'PATH="{installation.binary.parent}:$PATH"'
    options = "-e", "-o", "pipefail", "-c"
    return installation.run_program("/bin/bash", *options, f"{path}; {line}").strip()


def time_line(
    installation: Installation, label: str, line: str, right: object = "", by: str = COVEY
) -> Timing:
    return Timing(label, milliseconds(lambda: shell(installation, line), str(right), line), by)
