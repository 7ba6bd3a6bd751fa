"""The work of the soak. Each chore checks its results, and says how much it has done.

What runs on the cluster is defined in the chore that uses it. It then travels by value, anew in
each round, and its processes need not import this file.
"""

import json
import os
import shutil
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import covey
import visitor
from covey import exceptions, serve, tune
from covey.tune.schedulers import ASHAScheduler
from covey.util import placement_group, remove_placement_group
from covey.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from deployments import fetch
from installation import Standing, expect, wait_for

# These workers last. The third is killed, so what may not run twice asks for one of the two.
PLACES = visitor.PLACES
MORTAL = "c"
STORE_BYTES = 32 << 20
WORKER_OPTIONS = ("--cpus=3", f"--object-store-memory={STORE_BYTES}")

remote: Any = covey.remote
get: Any = covey.get
Done = Counter[str]
Config = dict[str, Any]


class Round(NamedTuple):
    cluster: Standing
    number: int

    def run(self, *args: str) -> str:
        return self.cluster.installation.run(*args)

    def remove_experiment(self, name: str) -> None:
        shutil.rmtree(self.cluster.installation.home / "experiments" / name)


def at(index: int) -> Config:
    return {"num_cpus": 0, "resources": {PLACES[index % len(PLACES)]: 1}}


def expect_error(kinds: type[Exception] | tuple[type[Exception], ...], reference: object) -> None:
    try:
        value = get(reference)
    except kinds:
        return
    raise SystemExit(f"got {value!r}, and not {kinds}")


def command_sweep(this: Round) -> Done:
    """Some trials keep a file, some a checkpoint, and some fail twice."""
    name, count = f"commands-{this.number}", 150
    command = """case {x} in
        *0) echo broken >&2; exit 3;;
        *1) echo {x} > kept;;
        *2) echo {x} > state-$COVEY_ATTEMPT; echo y=0 covey-checkpoint=state-$COVEY_ATTEMPT;;
        esac; echo y=$(({x} + $(cat offset)))"""
    experiment = {
        "name": name,
        "command": command,
        "parameters": {"x": {"min": 1, "max": count, "step": 1}},
        "objective": {"maximize": "y"},
        "retries": 1,
        "parallel": 5,
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "offset").write_text(str(this.number))
        Path(folder, "sweep.yaml").write_text(json.dumps(experiment))
        this.run("run", f"{folder}/sweep.yaml")
    found = [(t["state"], t["metrics"]) for t in this.cluster.installation.trials(name)]
    right = [
        ("succeeded", {"y": x + this.number}) if x % 10 else ("failed", {})
        for x in range(1, count + 1)
    ]
    expect(found, right, name)
    expect(this.run("logs", name, "3").split()[-1], f"y={3 + this.number}", "a trial's log")
    this.remove_experiment(name)
    return Done({"command trials": count, "experiments": 1})


def function_sweep(this: Round) -> Done:
    """With checkpoints and early stopping. Some trials crash, and go on from their checkpoints."""
    name, count, steps = f"functions-{this.number}", 24, 4

    def train(config: Config) -> None:
        start = 0
        if checkpoint := tune.get_checkpoint():
            with checkpoint.as_directory() as folder:
                start = int(Path(folder, "step").read_text())
        for step in range(start + 1, steps + 1):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "step").write_text(str(step))
                report = {"step": step, "loss": config["x"] + 1 / step}
                tune.report(report, checkpoint=tune.Checkpoint.from_directory(folder))
            if config["x"] % 4 == 0 and step == 1:
                raise ValueError("it crashes once")

    results = tune.Tuner(
        train,
        param_space={"x": tune.grid_search(list(range(count)))},
        tune_config=tune.TuneConfig(
            metric="loss",
            mode="min",
            scheduler=ASHAScheduler(grace_period=2, max_t=steps),
            max_concurrent_trials=4,
            reuse_actors=this.number % 2 == 0,
        ),
        run_config=tune.RunConfig(
            name=name,
            verbose=0,
            failure_config=tune.FailureConfig(max_failures=1),
            checkpoint_config=tune.CheckpointConfig(num_to_keep=1),
        ),
    ).fit()
    last: list[Any] = [result.metrics for result in results]
    expect(results.errors, [], name)
    expect([m["loss"] for m in last], [x + 1 / m["step"] for x, m in enumerate(last)], name)
    expect({m["step"] for m in last}, {2, steps}, f"the steps at which {name} stopped trials")
    this.remove_experiment(name)
    return Done({"function trials": count, "experiments": 1})


def tasks(this: Round) -> Done:
    count, offset = 1000, this.number
    add = remote(lambda x: x + offset)

    def items(length: int) -> Iterator[int]:
        print("a task's output")
        yield from range(length)

    right = [x + offset for x in range(count)]
    expect(get([add.remote(x) for x in range(count)]), right, "tasks")
    nested = remote(lambda x: covey.get(add.remote(add.remote(x))))
    expect(get([nested.remote(x) for x in range(4)]), [x + offset for x in right[:4]], "nesting")
    expect_error(ZeroDivisionError, remote(lambda: 1 // 0).remote())
    crash = remote(lambda: os._exit(1)).options(max_retries=1, **at(offset))
    expect_error(exceptions.WorkerCrashedError, crash.remote())
    endless = remote(lambda: threading.Event().wait()).options(**at(offset)).remote()
    for index in range(len(PLACES)):
        generator = remote(items).options(**at(index))
        expect([get(item) for item in generator.remote(50)], list(range(50)), "a generator")
        expect(get(next(generator.remote(50))), 0, "a generator that is dropped")
    covey.cancel(endless, force=True)
    # Which it is depends on whether the task had started.
    expect_error((exceptions.TaskCancelledError, exceptions.WorkerCrashedError), endless)
    return Done({"tasks": count + 15 + 2 * len(PLACES)})


def actors(this: Round, families: int = 16) -> Done:
    """Parents end in every way, and their children with them."""

    class Child:
        def twice(self, x: int) -> int:
            return 2 * x

    child = remote(Child)
    places = [at(index) for index in range(4)]

    class Parent:
        def adopt(self, x: int) -> Any:
            self.children = [child.options(**place).remote() for place in places]
            return covey.get([each.twice.remote(x) for each in self.children])

        def crash(self) -> None:
            os._exit(1)

    parent, made = remote(Parent), 0
    for index in range(families):
        name = f"parent-{this.number}-{index}"
        kinds: list[Config] = [
            {},
            {"max_restarts": 1},
            {"name": name},
            {"name": name, "lifetime": "detached"},
        ]
        options = kinds[index % len(kinds)]
        is_named = "name" in options
        actor = parent.options(**at(index // len(kinds)), **options).remote()
        if is_named:
            actor = covey.get_actor(name)
        for life in range(1 + options.get("max_restarts", 0)):
            if life > 0:
                expect_error(exceptions.RayActorError, actor.crash.remote())
            expect(get(actor.adopt.remote(index)), [2 * index] * len(places), "an actor's children")
            made += 1 + len(places)
        if is_named:
            covey.kill(actor)
    return Done({"actors": made})


def groups(this: Round, count: int = 4) -> Done:
    class Member:
        def node(self) -> str:
            return covey.get_runtime_context().get_node_id()

    member = remote(Member)
    for index in range(count):
        bundles = [{place: 1.0} for place in PLACES]
        group = placement_group(bundles, "STRICT_SPREAD", name=f"group-{this.number}-{index}")
        inside = PlacementGroupSchedulingStrategy(group)
        members = [member.options(scheduling_strategy=inside, **at(n)).remote() for n in (0, 1)]
        expect(len(set(get([each.node.remote() for each in members]))), 2, "a group's nodes")
        remove_placement_group(group)
    return Done({"placement groups": count, "actors": 2 * count})


def make_large(size: int, place: Config) -> list[Any]:
    """Value n is the byte n, repeated."""
    make = remote(lambda n: bytes([n]) * size).options(**place)
    large = [make.remote(n) for n in range(20)]
    covey.wait(large, num_returns=len(large))
    return large


def objects(this: Round) -> Done:
    """More than a store holds is made on one node, and read on the other."""
    size, small = STORE_BYTES // 16, 100
    count = remote(lambda data, n: data.count(n)).options(**at(this.number + 1))
    large = make_large(size, at(this.number))
    for n, each in enumerate(large):
        expect(get(count.remote(each, n)), size, "the bytes of a large value")
    unpack = remote(lambda references: [covey.put(x) for x in covey.get(references)])
    for index in range(len(PLACES)):
        inner = get(unpack.options(**at(index)).remote([covey.put(x) for x in range(small)]))
        expect(get(inner), list(range(small)), "values within values")
    return Done({"large objects": len(large), "small objects": 2 * small * len(PLACES)})


def application(version: int, replicas: int) -> Any:
    """It answers x with [version, 2 * x]. Its argument is large enough for a file on the head."""

    class Model:
        def __init__(self, weights: bytes) -> None:
            print("a replica's output")

        async def __call__(self, x: int) -> list[int]:
            return [version, 2 * x]

    class Front:
        def __init__(self, model: Any) -> None:
            self.model = model

        async def __call__(self, request: Any) -> Any:
            return await self.model.remote(int(request.query_params["x"]))

        async def ask(self, x: int) -> Any:
            return await self.model.remote(x)

    model = serve.deployment(num_replicas=replicas, ray_actor_options=at(0))(Model)
    front = serve.deployment(ray_actor_options=at(1))(Front)
    return front.bind(model.bind(bytes([version % 256]) * 200_000))


def serving(this: Round) -> Done:
    """Under requests, one application is rolled out or scaled, and another comes and goes."""
    # Each version is deployed twice, the second time with more replicas.
    version, is_scaled = divmod(this.number, 2)
    finished = threading.Event()

    def ask(name: str, versions: tuple[int, ...], x: int) -> None:
        listeners = {each.node: each.address for each in serve.status().listeners}
        nodes = [node for node in covey.nodes() if node["Resources"].keys() & PLACES]
        handle = serve.get_app_handle(name)
        for node in nodes * 5:
            url = f"http://{listeners[node['NodeName']]}/{name}?x={x}"
            for answer in json.loads(fetch(url)), handle.ask.remote(x).result():
                expect((answer[0] in versions, answer[1]), (True, 2 * x), f"{name}'s {answer}")

    def keep_asking() -> int:
        asked = 0
        while not finished.wait(0.25):
            asked += 1
            ask("lasting", (version - 1, version), asked)
        return asked

    with ThreadPoolExecutor() as threads:
        asked = threads.submit(keep_asking)
        try:
            serve.run(application(version, 1 + is_scaled), name="lasting", route_prefix="/lasting")
            ask("lasting", (version,), 0)
            name = f"passing-{this.number}"
            serve.run(application(this.number, 1), name=name, route_prefix=f"/{name}")
            ask(name, (this.number,), 0)
            this.run("serve", "delete", name)
        finally:
            finished.set()
    requests = 5 * len(PLACES) * (asked.result() + 2)
    return Done({"deploys": 2, "HTTP requests": requests, "handle requests": requests})


def drivers(this: Round) -> Done:
    """One leaves or is killed. Every third is on a host of its own, and so starts a worker."""
    installation, name = this.cluster.installation, f"visitor-{this.number}"
    log, stays = installation.folder / "visitor.log", this.number % 2 == 0
    command = [sys.executable, visitor.__file__, str(this.number), *["--stay"] * stays]
    env = this.cluster.remote_host("visitor") if this.number % 3 == 0 else None
    with installation.start(log, *command, env=env) as driver:
        try:
            wait_for(
                lambda: driver.poll() is not None or visitor.READY in log.read_text(), name, 0.05
            )
            expect(driver.poll(), None if stays else 0, f"{name}, which said {log.read_text()}")
        finally:
            driver.kill()
    if stays:

        def has_stopped() -> bool:
            return bool(
                json.loads(this.run("results", name, "--format=json"))["state"] == "stopped"
            )

        wait_for(has_stopped, f"{name}'s end", 0.1)
        this.remove_experiment(name)
    return Done({"drivers": 1, "drivers killed": stays, "actors": len(PLACES)})


def commands(this: Round) -> Done:
    nodes = json.loads(this.run("status", "--json"))["nodes"]
    for place in PLACES:
        expect(sum(place in node["total"] for node in nodes), 1, f"the nodes that offer {place}")
    others = ("status", "resources", "actors --all", "serve status", "why lasting")
    for command in others:
        expect(bool(this.run(*command.split())), True, f"whether `covey {command}` printed")
    return Done({"inspections": 1 + len(others)})


# The chores of one lane run in turn, and the lanes side by side.
LANES: tuple[tuple[Callable[[Round], Done], ...], ...] = (
    (command_sweep, function_sweep, commands),
    (tasks, actors, groups, objects),
    (serving,),
    (drivers,),
)


def fill_histories(this: Round) -> Done:
    """Covey remembers 1,000 actors, 100 groups, and 16 MiB of the tasks that made large values."""
    made = sum(len(make_large(70_000, at(0))) for _ in range(1700))
    return actors(this, families=130) + groups(this, count=100) + Done({"large objects": made})
