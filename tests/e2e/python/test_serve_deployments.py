"""Binding and running applications, and telling which deployments have changed."""

import dataclasses
import json
import os
import signal

import numpy as np
import pytest
from helpers import in_task
from serving import SMALL, replicas, status_of, wait_for_replicas
from standing import run_driver, start_driver, start_python

import covey
from covey import serve
from covey.serve import _fingerprint
from covey.serve.config import AutoscalingConfig
from covey.serve.schema import ApplicationStatus, DeploymentStatus, ProxyStatus, ReplicaState
from processes import wait_for


@serve.deployment(**SMALL)
class Node:
    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs

    def __call__(self, request=None):
        context = serve.get_replica_context()
        return f"{context.app_name}/{context.deployment}"

    def apply(self, function):
        return function(*self.args, **self.kwargs)


@dataclasses.dataclass
class Box:
    content: object


def test_bound_deployments_arrive_as_handles_wherever_they_are(server):
    shared = Node.bind()
    root = serve.run(Node.bind([shared], {"k": Box(Node.bind(shared))}, again=shared), name="tree")

    def call_children(listed, keyed, again):
        sibling = serve.get_deployment_handle("Node_1")
        return [
            child.remote().result() for child in (listed[0], keyed["k"].content, again, sibling)
        ]

    names = ["tree/Node", "tree/Node_1", "tree/Node", "tree/Node_1"]
    assert root.apply.remote(call_children).result() == names
    assert server.request().text == "tree/Node_2"
    assert len(serve.status().applications["tree"].deployments) == 3


def test_a_replica_has_its_own_arrays_and_the_references_that_it_was_given(server):
    def change(weights, stored):
        weights += covey.get(stored)
        return weights.sum()

    def run():
        return serve.run(Node.bind(np.zeros(1 << 20), covey.put(2)))

    assert run().apply.remote(change).result() == 2 << 20
    pids = replicas("Node")
    assert run().apply.remote(change).result() == 4 << 20
    assert replicas("Node") == pids


def test_a_run_says_so_if_it_changes_nothing(server, capsys):
    def is_said(**options):
        serve.run(Node.options(**options).bind())
        return "nothing has changed" in capsys.readouterr().err

    assert [is_said(), is_said(), is_said(max_ongoing_requests=2)] == [False, True, False]


def test_a_task_that_holds_every_cpu_lends_them_to_what_it_deploys(server):
    def deploy():
        serve.run(Node.options(ray_actor_options={"num_cpus": 4}).bind())
        serve.delete("default")
        return serve.status().applications

    assert in_task(deploy, num_cpus=4) == {}


def test_status_has_rays_shapes_and_the_traffic(server):
    scaling = AutoscalingConfig(min_replicas=2, max_replicas=3, metrics_interval_s=1)
    serve.run(Node.options(autoscaling_config=scaling).bind(), route_prefix="/n")
    serve.start(detached=True)
    assert server.request("/n").text == "default/Node"
    wait_for(lambda: status_of("Node").counts.answered == 1, "the request to be counted")

    status = serve.status()
    assert list(status.proxies.values()) == [ProxyStatus.HEALTHY]
    application = status.applications["default"]
    assert application.status == ApplicationStatus.RUNNING == "RUNNING"
    assert (application.route_prefix, application.ingress) == ("/n", "Node")
    node = application.deployments["Node"]
    assert node.status is DeploymentStatus.HEALTHY
    assert node.replica_states == {ReplicaState.RUNNING: 2}
    assert node.last_change and node.queued == 0 and node.latency.p99_ms > 0
    assert "RUNNING" in json.dumps(dataclasses.asdict(status))


def test_a_deployment_can_be_started_alone_and_found_by_name(server):
    Node.options(name="alone", max_concurrent_queries=9).deploy(1, two=2)
    assert server.request("/alone").text == "alone/alone"
    found = serve.get_deployment("alone")
    assert list(serve.list_deployments()) == ["alone"]
    assert (found.max_ongoing_requests, found.route_prefix) == (9, "/alone")
    assert found.get_handle().apply.remote(lambda one, two: one + two).result() == 3
    found.delete()
    assert server.request("/alone").status == 404
    with pytest.raises(KeyError, match="alone"):
        serve.get_deployment("alone")


def test_ctrl_c_ends_the_wait_for_a_rollout_which_goes_on(standing, gate):
    source = """
        import sys
        from covey import serve
        from helpers import Gate

        @serve.deployment
        class Slow:
            def __init__(self, gate): gate.wait()

        try:
            serve.run(Slow.bind(Gate(sys.argv[1])), route_prefix=None)
        except KeyboardInterrupt:
            print(serve.status().applications["default"].status)
    """
    standing.add("a")
    driver = start_driver(standing.sandbox, source, gate.stem)
    pids = gate.wait_for_arrivals(1)
    driver.send(signal.SIGINT)
    assert driver.wait().out == "DEPLOYING\n"
    gate.open()
    assert wait_for_replicas("Slow", 1) == pids


def test_the_later_of_a_number_and_autoscaling_counts():
    auto = Node.options(num_replicas=3).options(num_replicas="auto")
    assert auto.num_replicas is None
    assert auto.options(autoscaling_config={"min_replicas": 100}).num_replicas is None
    assert auto.options(num_replicas=2).num_replicas == 2
    assert Node.options(num_replicas=2).options(autoscaling_config={}).num_replicas is None
    assert (Node.num_replicas, Node.max_ongoing_requests) == (1, 5)


PROGRAM = {
    "app.py": """
        import dataclasses, enum, threading
        import fastapi, pydantic
        import folder.inner, settings
        from covey import serve
        from tools import scale

        KINDS = {"a", "b", "c", "d"}
        LIMIT = 10
        LOCK = threading.Lock()
        api = fastapi.FastAPI()

        def clip(x):
            with LOCK:
                return min(x, LIMIT)

        def unused(): return "spare"

        class Colour(enum.Enum):
            RED, GREEN, BLUE = range(3)

        @dataclasses.dataclass
        class Base:
            def greet(self): return "hello", set(Colour), KINDS

        class Item(pydantic.BaseModel):
            size: int = 1

        @serve.deployment
        class First(Base):
            def __call__(self, x): return clip(x) + settings.OFFSET

        @serve.deployment
        def second(x):
            import late
            return scale(x) - late.SHIFT

        @serve.deployment
        @serve.ingress(api)
        class Web:
            @api.post("/items")
            def add(self, item: Item): return clip(item.size), folder.inner.name()
    """,
    "settings.py": "import os\nOFFSET = int(os.environ.get('OFFSET', 0))",
    "tools/__init__.py": "from .scaling import scale",
    "tools/scaling.py": "def scale(x): return 2 * x",
    "late.py": "SHIFT = 1",
    "folder/inner.py": "def name(): return 'inner'",
}

EDITS = [
    ("app.py", "KINDS = ", "# More lines.\n\n        KINDS = ", []),
    ("app.py", '"spare"', '"idle"', []),
    ("app.py", "clip(x) +", "clip(x) -", ["First"]),
    ("app.py", "scale(x) -", "scale(x) +", ["second"]),
    ("app.py", "min(x", "max(x", ["First", "Web"]),
    ("app.py", "LIMIT = 10", "LIMIT = 11", ["First", "Web"]),
    ("app.py", '"hello"', '"howdy"', ["First"]),
    ("app.py", '"/items"', '"/things"', ["Web"]),
    ("app.py", "size: int", "size: float", ["Web"]),
    ("settings.py", "import os", "import os; os.umask(0o22)", ["First"]),
    ("tools/scaling.py", "2 * x", "3 * x", ["second"]),
    ("late.py", "1", "2", ["second"]),
    ("folder/inner.py", "'inner'", "'outer'", ["Web"]),
]

# Each fork runs the program anew, as a script and as a module, in the folder of one edit.
PRINT_FINGERPRINTS = """
    import importlib, json, os, sys
    import fastapi
    from covey.serve import Deployment, _fingerprint

    def fingerprints(names):
        found = {k: v.func_or_class for k, v in names.items() if isinstance(v, Deployment)}
        return {k: _fingerprint.digest(v, sys.path[:1]).hex() for k, v in found.items()}

    for folder in sys.argv[1:]:
        if os.fork() == 0:
            sys.path.insert(0, os.path.abspath(folder))
            script = {"__name__": "__main__"}
            exec(open(f"{folder}/app.py").read().replace("threading.Lock()", "open"), script)
            both = [fingerprints(script), fingerprints(vars(importlib.import_module("app")))]
            print(json.dumps(both), flush=True)
            os._exit(0)
        os.wait()
"""


def test_a_fingerprint_changes_with_what_its_deployment_can_reach_and_nothing_else(sandbox):
    pytest.importorskip("fastapi")

    def fingerprints(*folders, **env):
        printed = run_driver(sandbox, PRINT_FINGERPRINTS, *folders, env=env).out
        return [json.loads(line) for line in printed.splitlines()]

    def changes(after):
        pairs = zip(before, after, strict=True)
        return [[name for name in old if old[name] != new[name]] for old, new in pairs]

    for index, (edited, old, new, _) in enumerate([*EDITS, ("", "", "", [])]):
        for name, text in PROGRAM.items():
            sandbox.write(f"{index}/{name}", text.replace(old, new) if name == edited else text)
    unedited = str(len(EDITS))
    [before] = fingerprints(unedited, PYTHONHASHSEED="1")
    edited = fingerprints(*map(str, range(len(EDITS))), PYTHONHASHSEED="2")
    assert list(map(changes, edited)) == [[expected] * 2 for *_, expected in EDITS]
    assert changes(*fingerprints(unedited, OFFSET="5")) == [["First"]] * 2


@pytest.mark.parametrize(
    ("body", "is_seen"),
    [
        ("return eval('hidden()')", True),
        ("return getattr(sys.modules[__name__], 'hidden')()", True),
        ("return Exception.__subclasses__()", True),
        ("sys.path.append('elsewhere'); import far", True),
        ("sys.path.append('elsewhere'); import json", False),
        ("return model.eval(), model.modules()", False),
    ],
)
def test_code_that_hides_what_it_uses_changes_with_any_edit(tmp_path, body, is_seen):
    scope = {"__name__": "__main__"}
    exec(f"def handler(model): {body}", scope)

    def fingerprint(source):
        (tmp_path / "module.py").write_text(source)
        return _fingerprint.digest(scope["handler"], [str(tmp_path)])

    assert (fingerprint("def hidden(): 1") != fingerprint("def hidden(): 22")) == is_seen


MODEL = """
    import os, pathlib
    from ray import serve

    @serve.deployment(ray_actor_options={"num_cpus": 0})
    class Model:
        def __call__(self):
            from words import first
            return first.WORD, first.beside(), pathlib.Path("data").read_text(), os.getpid()
"""

WORDS = """
    import pathlib
    WORD = "{}"
    def beside(): return pathlib.Path(__file__).with_name("beside").read_text()
"""

EDIT_AND_RELOAD = """
    import importlib, json, os, pathlib, signal, sys
    import ray
    from ray import serve
    from ray.serve.handle import DeploymentHandle
    import model
    from serving import wait_for, replicas

    def run():
        handle = serve.run(model.Model.bind(), route_prefix=None)
        assert isinstance(handle, DeploymentHandle)
        return handle

    def edit(name, old, new):
        pathlib.Path(name).write_text(pathlib.Path(name).read_text().replace(old, new))

    ray.init(runtime_env=json.loads(sys.argv[1]))
    handle = run()
    word, beside, data, pid = handle.remote().result()
    assert (word, beside, data) == ("one", "near", "old")
    assert run().remote().result()[3] == pid

    edit("words/first.py", "one", "two")
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: replicas("Model", "RUNNING") not in ([], [pid]), "another replica")
    assert handle.remote().result()[:2] == ("one", "near")

    if "working_dir" in sys.argv[1]:
        edit("words/first.py", "two", "one")
        edit("data", "old", "new")
        assert run().remote().result()[:3] == ("one", "near", "new")
    else:
        importlib.reload(model)
        assert run().remote().result()[:2] == ("two", "near")
"""


@pytest.mark.parametrize("runtime_env", [{}, {"working_dir": "."}])
def test_an_edit_reaches_replicas_with_the_next_run_and_not_before(sandbox, runtime_env):
    files = {"model.py": MODEL, "words/first.py": WORDS.format("one"), "main.py": EDIT_AND_RELOAD}
    for name, text in (files | {"words/beside": "near", "data": "old"}).items():
        sandbox.write(name, text)
    start_python(sandbox, "-m", "covey", "main.py", json.dumps(runtime_env)).wait()


def test_a_second_driver_restarts_only_what_it_changed_and_leaves_its_code(standing):
    source = """
        import sys
        from covey import serve
        from serving import SMALL
        import words

        @serve.deployment(**SMALL)
        def back(): return words.WORD

        @serve.deployment(**SMALL)
        class Front:
            def __init__(self, back): self.back = back
            async def __call__(self): return "{}", await self.back.remote()

        serve.run(Front.bind(back.bind()), route_prefix=None)
    """
    standing.add("a")
    standing.sandbox.write("words.py", "WORD = 'kept'")
    run_driver(standing.sandbox, source.format("first"))
    [pid] = replicas("back")
    run_driver(standing.sandbox, "\n\n" + source.format("second"), name="other.py")
    assert replicas("back") == [pid]

    standing.sandbox.write("words.py", "WORD = 'edited'")
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: wait_for_replicas("back", 1) != [pid], "another replica")
    assert serve.get_app_handle("default").remote().result() == ("second", "kept")

    shut_down = "import covey; covey.serve.shutdown(); assert not covey.is_initialized()"
    run_driver(standing.sandbox, shut_down)
    assert serve.status().applications == {}
