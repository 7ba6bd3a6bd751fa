"""What the tests of random faults share."""

import fcntl
import os

# COVEY_SEEDS="FIRST COUNT" runs those tests with other seeds.
_FIRST, _COUNT = map(int, os.environ.get("COVEY_SEEDS", "1 1").split())
SEEDS = range(_FIRST, _FIRST + _COUNT)


class Rounds:
    """Lets a sweep through `size` points at a time, so that it cannot end before its faults do."""

    def __init__(self, sandbox, size, count):
        self._gates = [(sandbox.shared / f"round-{n}").open("w") for n in range(count)]
        for gate in self._gates:
            fcntl.flock(gate, fcntl.LOCK_EX)
        # A piece of a shell line, in which $x is the point.
        self.wait = f'flock --shared "$SHARED/round-$(((x - 1) / {size}))" true'

    def open_next(self):
        self._gates.pop(0).close()

    def open_all(self):
        while self._gates:
            self.open_next()
