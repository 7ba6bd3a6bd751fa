"""Times the dashboard and a report of a large experiment, in headless Chromium with no GPU."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import machine
from figures import Figure, Samples, print_table
from installation import Installation, expect
from programs import CPUS

sys.path.append(str(Path(__file__).parents[1] / "tests/e2e/dashboard"))

from chromium import start_chromium  # noqa: E402

ROUNDS = 5

SWEEP = {
    "command": "for step in 1 2 3; do echo loss={rate}$step depth={depth}; done; : {decay} {kind}",
    "parameters": {
        "rate": {"min": 0.001, "max": 0.9, "log": True},
        "decay": {"min": 0, "max": 0.5},
        "depth": {"min": 1, "max": 12},
        "kind": ["dense", "sparse", "mixed"],
    },
    "objective": {"minimize": "loss"},
    "search": "random",
}

PRELUDE = """
    const [turn, done] = arguments;
    const all = (selector) => document.querySelectorAll(selector);
    const frame = () => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
"""

# From the start of the page's loading.
OPENED = """
    while (!all('[role=grid]')[0]) await frame();
    for (let i = 0; i < 4; i++) await frame();
    done([performance.now(), all('output')[0].textContent]);
"""

# The charts are drawn up to three frames after the table.
TIMED = """
    const start = performance.now();
    %s;
    await frame();
    const first = performance.now() - start;
    for (let i = 0; i < 3; i++) await frame();
    done([first, performance.now() - start]);
"""

ACTIONS = {
    "sorted by a column": "all('[role=columnheader] button')[3 + (turn & 1)].click()",
    "scrolled": "all('[role=grid]')[0].scrollTop = (turn + 1) * 100000",
    "a trial opened": "all('[aria-selected]')[turn].click()",
    "filtered": """const [field] = all('input[type=search]');
        field.value = `trial>${turn + 1}`; field.dispatchEvent(new Event('input'))""",
}


def opened(browser: Any, label: str, url: str, trials: int) -> Samples:
    browser.get("about:blank")
    browser.get(url)
    milliseconds, shown = browser.execute_async_script(PRELUDE + OPENED, 0)
    expect(shown, f"{trials:,} trials", label)
    yield Figure(f"{label} opened and drawn", "ms"), milliseconds


def one_round(installation: Installation, browser: Any, trials: int) -> Samples:
    began = time.perf_counter()
    report = installation.folder / "report.html"
    installation.run("report", "large", "--output", str(report))
    yield Figure("a report written", "ms"), 1000 * (time.perf_counter() - began)
    yield Figure("its size", "MB", 1), report.stat().st_size / 1e6
    yield from opened(browser, "the report", report.as_uri(), trials)

    link = installation.run("dashboard", "large", "--no-open").strip()
    yield from opened(browser, "the dashboard", link, trials)
    for name, action in ACTIONS.items():
        for turn in range(3):
            first, settled = browser.execute_async_script(PRELUDE + TIMED % action, turn)
            yield Figure(f"{name}: the next frame", "ms"), first
            yield Figure(f"{name}: and three more, with the charts", "ms"), settled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", type=Path, required=True, help="the binary to measure")
    parser.add_argument("--trials", type=int, default=100_000, help="default: 100,000")
    options = parser.parse_args()
    if options.trials < 100:
        parser.error("--trials must be at least 100")

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CPUS])
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="covey-bench-", dir="/var/tmp") as scratch:
        print(machine.describe_hardware(Path(scratch)), flush=True)
        installation = Installation(options.covey.resolve(), Path(scratch))
        sweep = installation.folder / "project/large.yaml"
        sweep.write_text(json.dumps(SWEEP | {"trials": options.trials}))
        with installation.cluster():
            installation.run("run", sweep.name)
            with start_chromium(installation.folder) as browser:
                for _ in range(ROUNDS):
                    for figure, value in one_round(installation, browser, options.trials):
                        samples[figure].append(value)
    print_table(samples)


if __name__ == "__main__":
    main()
