"""A driver that joins the soak's cluster for a moment: python visitor.py NUMBER [--stay].

It ships a folder of its own, and leaves without ending anything that it has started. With --stay it
waits to be killed, with a sweep and calls under way.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import covey
from covey import tune
from covey.util import placement_group
from installation import DEADLINE_SECONDS, expect

PLACES = ("a", "b")
READY = "the visitor is at work"


class Reader:
    def read(self) -> bytes:
        return Path("data").read_bytes()

    def sleep(self) -> None:
        time.sleep(DEADLINE_SECONDS)


def train(config: dict[str, Any]) -> None:
    tune.report({"x": config["x"]})
    time.sleep(DEADLINE_SECONDS)


class Announcer(tune.Callback):
    def on_trial_result(self, *args: Any, **info: Any) -> None:
        print(READY, flush=True)


def main() -> None:
    name, data = f"visitor-{sys.argv[1]}", os.urandom(100_000)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data").write_bytes(data)
        covey.init(address="auto", runtime_env={"working_dir": folder})
        reader: Any = covey.remote(Reader)
        readers = [reader.options(name=at, resources={at: 1}).remote() for at in PLACES]
        held = [each.read.remote() for each in readers]
        expect(covey.get(held), [data] * len(PLACES), "a shipped file")
    covey.get(placement_group([{at: 1} for at in PLACES], name=name).ready())
    held += [each.sleep.remote() for each in readers]
    if "--stay" in sys.argv:
        tune.Tuner(
            tune.with_resources(train, {"cpu": 0.25, "a": 1}),
            param_space={"x": tune.grid_search([1, 2])},
            run_config=tune.RunConfig(name=name, verbose=0, callbacks=[Announcer()]),
        ).fit()


if __name__ == "__main__":
    main()
