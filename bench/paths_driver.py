"""The Python programs of paths.py: python paths_driver.py MODULE NAME SHARE.

MODULE is covey, or another package with the same interface. Each timing is a line of JSON.
"""

import asyncio
import importlib
import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Any

import numpy
import pandas

import paths_files
from installation import Installation, expect
from programs import CPUS
from timings import milliseconds

PACKAGE, NAME, SHARE = sys.argv[1], sys.argv[2], float(sys.argv[3])
runtime: Any = importlib.import_module(PACKAGE)
get, put, remote = runtime.get, runtime.put, runtime.remote

Config = dict[str, Any]


def share_of(whole: int) -> int:
    return max(1, round(whole * SHARE))


def report(label: str, step: Callable[[], object], right: object) -> None:
    print(json.dumps([label, milliseconds(step, right, label)]), flush=True)


def start(**options: object) -> None:
    runtime.init(address="local", num_cpus=CPUS, include_dashboard=False, **options)


def waits() -> None:
    def drain(rest: list[object]) -> int:
        rounds = 0
        while rest:
            _, rest = runtime.wait(rest, num_returns=min(len(rest), count // 100))
            rounds += 1
        return rounds

    count, same = share_of(100_000), remote(lambda x: x)
    gate = remote(num_cpus=0)(lambda: asyncio.run(asyncio.Event().wait())).remote()
    blocked = [same.remote(gate) for _ in range(count)]
    # The first is also the wait for them all to be submitted.
    runtime.wait(blocked, timeout=0)
    label = "10 times `wait` on 100,000 references, with none ready"
    report(label, lambda: [runtime.wait(blocked, timeout=0)[0] for _ in range(10)], [[]] * 10)
    label = "100,000 tasks, and `wait` for each hundredth"
    report(label, lambda: drain([same.remote(x) for x in range(count)]), 100)


def arguments() -> None:
    count = share_of(10_000)
    total, right = remote(lambda *numbers: sum(numbers)), sum(range(count))
    listed = remote(lambda references: sum(runtime.get(references)))
    spread = remote(lambda: tuple(range(count))).options(num_returns=count)
    stored = [put(x) for x in range(count)]
    get([total.remote() for _ in range(CPUS)])
    report("a task with 10,000 numbers", lambda: get(total.remote(*range(count))), right)
    report("a task with 10,000 references", lambda: get(total.remote(*stored)), right)
    report("the same in a list, which it gets", lambda: get(listed.remote(stored)), right)
    report("a task with 10,000 results", lambda: sum(get(spread.remote())), right)
    label = "10,000 tasks, and one that takes their results"
    report(label, lambda: get(total.remote(*map(total.remote, range(count)))), right)


def frames() -> None:
    rows = share_of(1_000_000)
    numbers = pandas.DataFrame(numpy.ones((rows, 12)))
    texts = pandas.DataFrame({"n": range(rows), "name": [f"name {n}" for n in range(rows)]})
    small, same = texts.head(100).copy(), remote(lambda frame: frame)
    get([same.remote(small) for _ in range(2 * CPUS)])
    label = "a frame of 1,000,000 rows of 12 numbers, to a task and back"
    report(label, lambda: get(same.remote(numbers)).shape, numbers.shape)
    report("the same with a column of text", lambda: get(same.remote(texts)).shape, texts.shape)
    count = share_of(2000)
    label = "2,000 frames of 100 rows, each to a task and back"
    report(
        label, lambda: sum(map(len, get([same.remote(small) for _ in range(count)]))), 100 * count
    )


def async_actors() -> None:
    class Meeting:
        def __init__(self) -> None:
            self.arrived, self.is_full = 0, asyncio.Event()

        async def same(self, x: int) -> int:
            return x

        async def attend(self, guests: int) -> int:
            self.arrived += 1
            if self.arrived == guests:
                self.is_full.set()
            await self.is_full.wait()
            return 1

        async def relay(self, other: Any, count: int) -> int:
            return sum(await asyncio.gather(*(other.same.remote(1) for _ in range(count))))

    count = share_of(20_000)
    one, other = (remote(max_concurrency=count + 1)(Meeting).remote() for _ in range(2))
    get([one.same.remote(0), other.same.remote(0)])
    label = "20,000 calls to an async actor, all in it at once"
    report(label, lambda: sum(get([one.attend.remote(count) for _ in range(count)])), count)
    label = "an async actor awaits 20,000 calls to another"
    report(label, lambda: get(one.relay.remote(other, count)), count)


def generators() -> None:
    def items(count: int, size: int) -> Iterator[bytes]:
        for _ in range(count):
            yield b"x" * size

    class Source:
        async def items(self, count: int) -> AsyncIterator[bytes]:
            for _ in range(count):
                yield b"x"

    def read(generator: Any) -> int:
        return sum(len(get(item)) for item in generator)

    async def read_async(generator: Any) -> int:
        sizes: list[int] = [len(await item) async for item in generator]
        return sum(sizes)

    task, source = remote(items), remote(Source).remote()
    expect(read(task.remote(1, 1)) + read(source.items.remote(1)), 2, "the first items")
    count, large = share_of(50_000), share_of(1000)
    report("a generator of 50,000 items", lambda: read(task.remote(count, 1)), count)
    label = "the same from an async actor, with `async for`"
    report(label, lambda: asyncio.run(read_async(source.items.remote(count))), count)
    label = "a generator of 1,000 items of 1 MB"
    report(label, lambda: read(task.remote(large, 10**6)), large * 10**6)


def groups() -> None:
    util: Any = importlib.import_module(f"{PACKAGE}.util")

    def hold(count: int, bundles: int) -> int:
        made = [util.placement_group([{"seat": 1}] * bundles) for _ in range(count)]
        ready: int = sum(group.wait(600) for group in made)
        for group in made:
            util.remove_placement_group(group)
        return ready

    count = share_of(2000)
    report("2,000 placement groups, made and removed", lambda: hold(count, 1), count)
    report("one of 2,000 bundles", lambda: hold(1, count), 1)


def runtime_paths() -> None:
    start(resources={"seat": 10_000})
    for measure in arguments, frames, async_actors, generators, groups, waits:
        measure()


def working_dir() -> None:
    def count_files() -> object:
        start(runtime_env={"working_dir": "tree"})
        return get(remote(lambda: len(list(Path().rglob("module*.py")))).remote())

    count = share_of(paths_files.FILES)
    if not Path("tree").exists():
        paths_files.write_project(Path("tree"), count)
    report("from `init` to a task, with a `working_dir` of 20,000 files", count_files, count)


def fit(train: Callable[[Config], object], count: int = 1, **run: object) -> Any:
    tune: Any = importlib.import_module(f"{PACKAGE}.tune")
    return tune.Tuner(
        train,
        param_space={"n": tune.grid_search(list(range(count)))},
        tune_config=tune.TuneConfig(metric="y", mode="max", reuse_actors=True),
        run_config=tune.RunConfig(storage_path=tempfile.mkdtemp(dir=Path.cwd()), verbose=0, **run),
    ).fit()


def large_trials() -> None:
    tune: Any = importlib.import_module(f"{PACKAGE}.tune")
    size, weights = 100 * share_of(paths_files.GIGABYTE // 100), Path("weights").resolve()
    block = paths_files.LINE * 1000

    def save(config: Config) -> None:
        with tempfile.TemporaryDirectory(dir=weights.parent) as folder:
            os.link(weights, f"{folder}/weights")
            tune.report({"y": 1}, checkpoint=tune.Checkpoint.from_directory(folder))

    def saved_size() -> int:
        return Path(fit(save)[0].checkpoint.path, "weights").stat().st_size

    def flood(config: Config) -> Config:
        for _ in range(size // len(block)):
            print(block, end="")
        return {"y": 1}

    paths_files.write_weights(weights, size)
    start(log_to_driver=False)
    fit(lambda config: {"y": 1})
    report("a function saves a checkpoint of 1 GB", saved_size, size)
    report("a function prints 1 GB", lambda: fit(flood)[0].metrics["y"], 1)


def results() -> None:
    def train(config: Config) -> Config:
        return {"y": config["n"]}

    def run() -> int:
        grids.append(fit(train, count))
        return len(grids[0])

    def restore() -> int:
        return len(tune.Tuner.restore(grids[0].experiment_path, train).fit())

    tune: Any = importlib.import_module(f"{PACKAGE}.tune")
    count = share_of(10_000)
    grids: list[Any] = []
    start()
    report("`fit` of 10,000 trials in reused processes", run, count)
    report("their `get_best_result`", lambda: grids[0].get_best_result().metrics["y"], count - 1)
    report("their `get_dataframe`", lambda: len(grids[0].get_dataframe()), count)
    report("their `Tuner.restore` and `fit`, with none left", restore, count)


def far_calls() -> None:
    """Between two workers of a head at $HOST. They use TLS unless that is a loopback address."""

    class Far:
        def same(self, x: int) -> int:
            return x

        def ones(self, size: int) -> object:
            return numpy.ones(size, numpy.uint8)

    installation = Installation(
        Path(os.environ["COVEY_BINARY"]), Path(tempfile.mkdtemp(dir=Path.cwd()))
    )
    with installation.standing(host=os.environ["HOST"]) as cluster:
        cluster.add("near")
        cluster.add("far", is_remote=True)
        installation.enter()
        with runtime.init(address="auto"):
            far = remote(resources={"far": 1})(Far).remote()
            same, ones = far.same.remote, far.ones.remote
            get(ones(10**6))
            few, many, arrays = share_of(5000), share_of(100_000), share_of(100)
            label = "5,000 calls to another node over TLS, one by one"
            report(label, lambda: sum(get(same(1)) for _ in range(few)), few)
            label = "100,000 of them, batched"
            report(label, lambda: sum(get([same(1) for _ in range(many)])), many)
            label = "100 arrays of 10 MB from there"
            report(label, lambda: sum(get(ones(10**7))[-1] for _ in range(arrays)), arrays)


if __name__ == "__main__":
    globals()[NAME]()
    runtime.shutdown()
