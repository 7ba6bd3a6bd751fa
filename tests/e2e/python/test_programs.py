"""Whole programs: the examples, an unchanged Ray script, a console, and other libraries."""

import pytest
from standing import run_driver, start_python

from harness import ROOT

EXAMPLES = sorted((ROOT / "examples/python").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_runs(sandbox, example):
    program = start_python(sandbox, example).wait()
    assert program.out
    assert program.err == ""


def test_a_ray_program_runs_unchanged(sandbox):
    sandbox.write("library.py", "import ray\ndef stored(x): return ray.get(ray.put(x))")
    source = """
        import sys
        import library, ray
        from ray.exceptions import RayTaskError
        from ray.util.queue import Queue

        @ray.remote
        def invert(x):
            return 1 / library.stored(x)

        if __name__ == "__main__":
            results = Queue()
            results.put(ray.get(invert.remote(int(sys.argv[1]))))
            try:
                ray.get(invert.remote(0))
            except RayTaskError as error:
                print(results.get(), type(error.cause).__name__)
    """
    program = start_python(sandbox, "-m", "covey", sandbox.write("old.py", source), 4).wait()
    assert (program.out, program.err) == ("0.25 ZeroDivisionError\n", "")


def test_a_console_can_redefine_its_functions_and_survives_errors(sandbox):
    cells = [
        "import covey",
        "class Point: x = 1\n",
        "@covey.remote\ndef read(point): return point.x\n",
        "covey.get(read.remote(Point()))",
        "covey.get(read.remote(None))",
        "class Point: x = 2\n",
        "@covey.remote\ndef read(point): return -point.x\n",
        "covey.get(read.remote(Point()))",
    ]
    source = f"""
        import code

        console = code.InteractiveConsole({{"__name__": "__main__"}})
        for cell in {cells!r}:
            console.runsource(cell)
    """
    program = run_driver(sandbox, source)
    assert program.out == "1\n-2\n"
    assert "AttributeError: 'NoneType' object has no attribute 'x'" in program.err


@pytest.mark.parametrize("imports", ["grpc, google.protobuf.empty_pb2, covey", "covey, grpc"])
def test_it_shares_a_process_with_grpcio(sandbox, imports):
    sandbox.head()
    sandbox.worker()
    source = f"""
        import sys
        import {imports}

        def ask_the_head(address, token):
            from google.protobuf.empty_pb2 import Empty

            with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
                call = channel.unary_unary("/covey.v1.Cluster/ClusterResources")
                header = [("authorization", "Bearer " + token)]
                return b"CPU" in call(Empty().SerializeToString(), metadata=header)

        here = ask_the_head(*sys.argv[1:])
        print(here, covey.get(covey.remote(ask_the_head).remote(*sys.argv[1:])))
    """
    assert run_driver(sandbox, source, sandbox.address, sandbox.token).out == "True True\n"


def test_import_needs_only_cloudpickle_and_starts_nothing(sandbox):
    source = """
        import os, sys
        import cloudpickle

        before = set(sys.modules)
        import covey

        added = {name.partition(".")[0] for name in sys.modules.keys() - before}
        print(*sorted(added - sys.stdlib_module_names), len(os.listdir("/proc/self/task")))
    """
    assert run_driver(sandbox, source).out == "covey 1\n"
