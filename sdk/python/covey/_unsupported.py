"""Refuses by name the parts of Ray's API that Covey lacks."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence

from covey import _native

_MISSING = {
    "covey": """ClientBuilder Language LoggingConfig _private autoscaler client cpp_function dag
        dashboard data experimental internal java_actor_class java_function job_config
        job_submission llm rllib state timeline widgets workflow""",
    "covey.util": """accelerators client collective connect dask disconnect inspect_serializability
        iter joblib metrics multiprocessing pdb spark state tracing""",
    "covey.serve": """PredictorDeployment RunTarget _private air_integrations autoscaling_policy
        build connect create_backend create_endpoint dag deployment_graph drivers
        gradio_integrations grpc_util http_adapters llm metrics request_router run_many scripts
        task_consumer task_processor""",
    "covey.serve.config": """AggregationFunction AutoscalingContext AutoscalingPolicy
        RequestRouterConfig gRPCOptions""",
    "covey.serve.schema": """DeploymentSchema LoggingConfig ServeApplicationSchema ServeDeploySchema
        ServeInstanceDetails""",
    "covey.air": "AcquiredResources ResourceRequest ScalingConfig callbacks integrations",
    "covey.train": """BackendConfig DataConfig ScalingConfig get_dataset_shard horovod huggingface
        lightgbm lightning tensorflow torch v2 xgboost""",
    "covey.tune": """Experiment examples integration register_env register_trainable registry
        run_experiments sklearn suggest syncer utils""",
    "covey.tune.schedulers": """HyperBandForBOHB PopulationBasedTrainingReplay
        ResourceChangingScheduler hb_bohb pb2 resource_changing_scheduler""",
    "covey.tune.search": """Repeater SearchAlgorithm SearchGenerator ax bayesopt bohb hebo hyperopt
        nevergrad repeater search_algorithm search_generator zoopt""",
    "covey.tune.logger": "TBXLoggerCallback UnifiedLogger aim comet mlflow tensorboardx wandb",
}


class UnsupportedError(NotImplementedError, ValueError):
    """An option that Ray has and Covey lacks."""


def refusal(what: str) -> UnsupportedError:
    return UnsupportedError(f"Covey does not support {what}")


def is_missing(package: str, name: str) -> bool:
    return package in _MISSING and name in _MISSING[package].split()


def attribute(package: str, name: str, submodules: Sequence[str]) -> object:
    """A package's __getattr__: one of the submodules that are loaded on use, or else an error."""
    if name in submodules:
        return importlib.import_module(f"{package}.{name}")
    if is_missing(package, name):
        raise AttributeError(f"Covey does not support {package}.{name}")
    hint = _native.did_you_mean(name, sys.modules[package].__all__)
    raise AttributeError(f"module {package!r} has no attribute {name!r}{hint}")


def share_module(module: str, *others: str) -> None:
    """Has other paths lead to `module`, where Ray spreads its names over several."""
    for other in others:
        sys.modules[other] = sys.modules[module]
        package, _, name = other.rpartition(".")
        setattr(sys.modules[package], name, sys.modules[module])


class _Refuser:
    @staticmethod
    def find_spec(fullname: str, path: object = None, target: object = None) -> None:
        package, _, name = fullname.rpartition(".")
        if is_missing(package, name):
            raise ImportError(f"Covey does not support {fullname}", name=fullname)


def refuse_imports() -> None:
    sys.meta_path.append(_Refuser())
