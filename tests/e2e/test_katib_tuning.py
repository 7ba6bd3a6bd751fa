"""Katib's algorithms, collectors and early stopping, on a real trainer."""

import json
import sys
from pathlib import Path

import pytest

from harness import GATE

LR = {"parameterType": "double", "feasibleSpace": {"min": "0.01", "max": "0.5"}}
MOMENTUM = {"parameterType": "categorical", "feasibleSpace": {"list": ["0", "0.1", "0.2"]}}


def algorithm(name, **settings):
    pairs = [{"name": key, "value": str(value)} for key, value in settings.items()]
    return {"algorithmName": name, "algorithmSettings": pairs}


def file_collector(path, file_format="TEXT", **source):
    file = {"path": path, "kind": "File", "format": file_format}
    return {"collector": {"kind": "File"}, "source": {"fileSystemPath": file, **source}}


def run(covey, *words, parameters=None, env=(), references=(), status=0, **spec):
    """Runs the trainer with an option for each parameter, and then `words`."""
    parameters = parameters or {"lr": LR, "momentum": MOMENTUM}
    command = [sys.executable, "-S", "/opt/fit/trainer.py"]
    command += [f"--{name}=${{trialParameters.{name}}}" for name in parameters]
    container = {"name": "fit", "image": "fit:1", "command": [*command, *words], "env": [*env]}
    template = {
        "primaryContainerName": "fit",
        "trialParameters": [{"name": name, "reference": name} for name in parameters]
        + [*references],
        "trialSpec": {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"labels": {"team": "red"}},
            "spec": {"template": {"spec": {"containers": [container]}}},
        },
    }
    spec = {
        "objective": {
            "type": "minimize",
            "objectiveMetricName": "loss",
            "additionalMetricNames": ["epoch"],
            "metricStrategies": [{"name": "epoch", "value": "latest"}],
        },
        "algorithm": algorithm("random", random_state=1),
        "maxTrialCount": 4,
        "parallelTrialCount": 2,
        "parameters": [{"name": name, **rest} for name, rest in parameters.items()],
        "trialTemplate": template,
        **spec,
    }
    head = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Experiment"}
    file = covey.write("sweep.yaml", json.dumps({**head, "spec": spec}, indent=1))
    paths = f"/opt/fit={Path(__file__).parent}"
    return covey.run("run", file, "--cpus", 2, "--map-path", paths, status=status)


def assert_all_have_learnt(covey, count):
    untrained_loss = 4.3
    trials = covey.results()["trials"]
    assert [trial["state"] for trial in trials] == ["succeeded"] * count
    assert all(0 <= trial["metrics"]["loss"] < untrained_loss for trial in trials)
    assert all(trial["metrics"]["epoch"] == 3 for trial in trials)
    assert len({trial["metrics"]["loss"] for trial in trials}) == count


@pytest.mark.parametrize(
    "chosen",
    [
        algorithm("tpe", n_startup_trials=2, gamma=0.3),
        algorithm("multivariate-tpe", n_startup_trials=2),
        algorithm("bayesianoptimization", n_initial_points=2, acq_func="PI"),
        algorithm("cmaes", restart_strategy="ipop"),
        algorithm("sobol"),
    ],
    ids=lambda chosen: chosen["algorithmName"],
)
def test_each_algorithm_searches(covey, chosen):
    run(covey, algorithm=chosen)
    assert_all_have_learnt(covey, 4)


def test_distributions_keep_to_their_bounds_and_steps(covey):
    normal = {"min": "0.1", "max": "0.5", "step": "0.1", "distribution": "normal"}
    log_normal = {"min": "2", "max": "9", "distribution": "logNormal"}
    parameters = {
        "lr": {"parameterType": "double", "feasibleSpace": normal},
        "epochs": {"parameterType": "int", "feasibleSpace": log_normal},
    }
    run(covey, parameters=parameters, maxTrialCount=6)
    for trial in covey.results()["trials"]:
        assert trial["parameters"]["lr"] in (0.1, 0.2, 0.3, 0.4, 0.5)
        assert 2 <= trial["parameters"]["epochs"] == trial["metrics"]["epoch"] <= 9


def test_hyperband_runs_the_best_point_again_with_a_larger_budget(covey):
    epochs = {"parameterType": "int", "feasibleSpace": {"min": "1", "max": "1"}}
    chosen = algorithm("hyperband", resource_name="epochs", r_l=2, eta=2)
    run(covey, parameters={"lr": LR, "epochs": epochs}, algorithm=chosen, maxTrialCount=3)
    *rung, promoted = covey.results()["trials"]
    assert [trial["parameters"]["epochs"] for trial in rung] == [1, 1]
    best = min(rung, key=lambda trial: trial["metrics"]["loss"])
    assert promoted["parameters"] == {"lr": best["parameters"]["lr"], "epochs": 2}


def test_pbt_goes_on_from_the_folders_of_the_last_generation(covey):
    chosen = algorithm(
        "pbt", suggestion_trial_dir="/var/saved/", n_population=5, truncation_threshold=0.2
    )
    run(covey, "--checkpoint=/var/saved/", algorithm=chosen, maxTrialCount=10)
    assert [metrics["epoch"] for metrics in covey.trials("metrics")] == [3] * 5 + [6] * 5


def test_the_file_collector_reads_text_through_a_filter(covey):
    formats = {"metricsFormat": [r"{name: (\w+), value: ((-?\d+)(\.\d+)?)}"]}
    collector = file_collector("/out/fit.log", filter=formats)
    run(covey, "--style=braces", "--log=/out/fit.log", metricsCollectorSpec=collector)
    assert_all_have_learnt(covey, 4)


def test_a_program_that_writes_its_metrics_elsewhere_is_told_where_they_go(covey):
    collector = file_collector("/out/fit.log")
    process = run(covey, metricsCollectorSpec=collector, maxTrialCount=1, status=1)
    assert 'do not name "/out/fit.log"' in process.err
    assert "$COVEY_METRICS/fit.log" in covey.trials("error")[0]


def test_medianstop_ends_a_poor_trial_by_its_json_file(covey):
    rates = {"parameterType": "discrete", "feasibleSpace": {"list": ["0.3", "0.01", "0.5"]}}
    # The poor one ends only by being stopped.
    linger = f"; [ ${{trialParameters.lr}} != 0.01 ] || {GATE}"
    run(
        covey,
        *("--style=json", "--log=/out/fit.json", linger),
        parameters={"lr": rates},
        algorithm=algorithm("grid"),
        earlyStopping=algorithm("medianstop", min_trials_required=1, start_step=2),
        metricsCollectorSpec=file_collector("/out/fit.json", "JSON"),
        parallelTrialCount=1,
        maxTrialCount=3,
    )
    assert covey.trials("state") == ["succeeded", "stopped", "succeeded"]
    assert covey.results()["best"]["id"] == 3


def test_a_trials_metadata_reaches_it_through_its_environment(covey):
    references = [
        {"name": "name", "reference": "${trialSpec.Name}"},
        {"name": "team", "reference": "${trialSpec.Labels[team]}"},
    ]
    env = [{"name": "WHO", "value": "${trialParameters.name} of ${trialParameters.team}"}]
    run(covey, '; echo "I am $WHO"', env=env, references=references, maxTrialCount=1)
    assert "I am sweep-1 of red\n" in covey.log()
