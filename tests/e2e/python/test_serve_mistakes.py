"""Bad input to covey.serve: each mistake is refused where it is made, and shows the way out."""

import importlib
import threading

import pytest
from helpers import Counter
from serving import SMALL
from standing import start_python

import covey
from covey import serve
from covey.serve.config import AutoscalingConfig, HTTPOptions
from covey.serve.exceptions import RayServeException


@serve.deployment(**SMALL)
class Model:
    def __init__(self, *args):
        pass

    def __call__(self, request):
        return "ok"


def run(*args, **options):
    return serve.run(Model.options(**options).bind(*args))


def run_a_circle():
    arguments = []
    arguments.append(Model.bind(arguments))
    serve.run(arguments[0])


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: serve.deployment(num_replica=2), TypeError, 'did you mean "num_replicas"'),
        (lambda: run(autoscaling_config={"max_replica": 2}), ValueError, 'mean "max_replicas"'),
        (lambda: run(ray_actor_options={"num_cpu": 1}), ValueError, 'did you mean "num_cpus"'),
        (lambda: serve.start(http_options={"prot": 0}), ValueError, 'did you mean "port"'),
        (lambda: serve.run(Model.bind(), route_prefx="/"), TypeError, 'mean "route_prefix"'),
        (lambda: Model.get_handle().options(steam=True), TypeError, 'did you mean "stream"'),
        (lambda: serve.deployment(num_gpus=1), TypeError, "give it in ray_actor_options"),
        (lambda: serve.run(Model.bind(), port=80), TypeError, "give it in serve.start"),
        (lambda: run(logging_config={"log_level": "LOUD"}), ValueError, "log_level must be"),
        (lambda: run(num_replicas=0), ValueError, "num_replicas must be at least 1"),
        (lambda: run(num_replicas="many"), ValueError, 'whole number or "auto"'),
        (lambda: run(num_replicas=2, autoscaling_config={}), ValueError, "autoscaling_config"),
        (lambda: run(max_ongoing_requests=1.5), ValueError, "max_ongoing_requests must be an int"),
        (lambda: run(request_timeout_s=float("nan")), ValueError, "request_timeout_s"),
        (lambda: run(graceful_shutdown_wait_loop_s=-1), ValueError, "wait_loop_s"),
        (lambda: run(ray_actor_options={"num_gpus": 1.5}), ValueError, "whole"),
        (lambda: run(user_config={"a": {1}}), ValueError, "JSON"),
        (lambda: run(user_config={}), ValueError, "reconfigure"),
        (lambda: run(version=2), TypeError, "version must be a str"),
        (lambda: run(Model.options(route_prefix="/a").bind()), ValueError, "route_prefix"),
        (lambda: AutoscalingConfig(min_replicas=2), ValueError, "max_replicas"),
        (lambda: AutoscalingConfig(metrics_interval_s="1"), ValueError, "metrics_interval_s"),
        (lambda: setattr(HTTPOptions(), "port", 1 << 16), ValueError, "port"),
        (lambda: serve.start("Everywhere"), ValueError, "EveryNode"),
        (lambda: serve.run(Model.bind(), route_prefix="a/"), ValueError, 'start with "/"'),
        (lambda: serve.run(Model.bind(), name=""), RayServeException, "empty"),
        (lambda: serve.run(Model), TypeError, r"Model\.bind\(\)"),
        (lambda: serve.deployment("name"), TypeError, "a class or a function"),
        (lambda: serve.deployment(Counter), TypeError, "plain class"),
        (lambda: serve.deployment(len).bind(1), ValueError, "is a function"),
        (lambda: Model(), RuntimeError, r"Model\.bind\(\)"),
        (run_a_circle, ValueError, "its own arguments"),
        (serve.get_replica_context, RayServeException, "inside a deployment"),
        (lambda: serve.get_deployment_handle("Model"), RayServeException, "app_name"),
        # What Ray has and Covey lacks.
        (lambda: run(max_replicas_per_node=1), ValueError, "not support.*max_replicas_per_node"),
        (lambda: AutoscalingConfig(policy={}), ValueError, "not support.*policy"),
        (lambda: HTTPOptions(ssl_certfile="a"), ValueError, "not support.*ssl_certfile"),
        (lambda: serve.start(grpc_options={}), ValueError, "not support.*grpc_options"),
        (lambda: run(logging_config={"encoding": "JSON"}), ValueError, "not support.*encoding"),
        (lambda: serve.run_many, AttributeError, "not support.*run_many"),
        (lambda: serve.config.gRPCOptions, AttributeError, "not support.*gRPCOptions"),
        (lambda: importlib.import_module("covey.serve.llm"), ImportError, "not support.*llm"),
    ],
)
def test_a_wrong_option_is_refused_with_no_cluster_started(module_home, mistake, error, words):
    covey.shutdown()
    with pytest.raises(error, match=words):
        mistake()
    assert not covey.is_initialized()


def test_an_application_that_is_refused_changes_nothing(server):
    run()
    with pytest.raises(RayServeException, match="default"):
        serve.run(Model.bind(), name="rival")
    with pytest.raises(TypeError, match="(?s)deployment Model.*in argument 1 -> item 'lock'"):
        run(0, {"lock": threading.Lock()})
    with pytest.raises(ValueError, match="working_dir must be a folder"):
        run(ray_actor_options={"runtime_env": {"working_dir": "absent"}})
    assert list(serve.status().applications) == ["default"]
    assert server.request().text == "ok"

    with pytest.raises(RayServeException, match='did you mean "default"'):
        serve.get_app_handle("defualt")
    with pytest.raises(KeyError, match='did you mean "Model"'):
        serve.get_deployment_handle("model", "default")
    with pytest.raises(ValueError, match="lacks the code"):
        serve.get_deployment("Model").deploy()
    with pytest.warns(UserWarning, match="rival"):
        serve.delete("rival")


def test_an_application_that_never_ran_has_no_handle_and_can_be_mended(server):
    with pytest.raises(RuntimeError, match="99 CPU"):
        run(ray_actor_options={"num_cpus": 99})
    assert serve.list_deployments() == {}
    with pytest.raises(RayServeException, match="not running.*99 CPU"):
        serve.get_app_handle("default")
    run()
    assert server.request().text == "ok"


def test_the_module_says_why_it_cannot_run_an_application(sandbox):
    sandbox.write("broken.py", "import absent_library")
    source = """
        from covey import serve

        @serve.deployment
        class Model:
            def __init__(self): raise OSError("no weights")

        app = Model.bind()
    """
    sandbox.write("model.py", source)
    again = """
        from covey import serve
        def helper(): pass
        app = serve.deployment(lambda: helper(), name="f").bind()
        serve.run(app, route_prefix=None)
    """
    sandbox.write("again.py", again)
    for args, status, words in [
        (["model.py"], 2, "MODULE:ATTRIBUTE"),
        (["config.yaml"], 2, "not support Serve's YAML"),
        (["model:ap"], 2, 'did you mean "app"'),
        (["model:Model"], 2, "bind()"),
        (["broken:app"], 2, "absent_library"),
        (["model:app", "--port=70000"], 2, "port"),
        (["model:app", "--non-blocking"], 2, "standing cluster"),
        (["model:app", "--no-route"], 1, "no weights"),
        (["again:app"], 2, 'if __name__ == "__main__"'),
    ]:
        process = start_python(sandbox, "-m", "covey.serve", *args).wait(status)
        assert words in process.err.strip().splitlines()[-1]
        assert "importlib" not in process.err and "covey/serve/" not in process.err
