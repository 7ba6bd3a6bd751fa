"""Katib files, run as they are."""

import pytest

SPEC = """\
kind: Experiment
metadata: {name: depths, namespace: lab}
spec:
  objective: {type: maximize, objectiveMetricName: score}
  algorithm: {algorithmName: grid}
  maxTrialCount: 15
  parallelTrialCount: PARALLEL
  parameters:
    - name: depth
      parameterType: int
      feasibleSpace: {min: "0", max: "15"}
  trialTemplate:
"""

TEMPLATES = {
    "v1beta1": """\
    primaryContainerName: fit
    trialParameters:
      - {name: depth, reference: depth}
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: fit
                image: example.org/trees:1
                command: [sh, /opt/trees/fit.sh, "${trialParameters.depth}"]
""",
    "v1alpha3": """\
    goTemplate:
      rawTemplate: |-
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: {{.Trial}}
          namespace: {{.NameSpace}}
        spec:
          template:
            spec:
              restartPolicy: Never
              containers:
              - name: {{.Trial}}
                image: example.org/trees:1
                command:
                - sh
                - /opt/trees/fit.sh
                {{- with .HyperParameters}}
                {{- range .}}
                - "{{.Value}}"
                {{- end}}
                {{- end}}
""",
}


def katib_file(version, parallel):
    spec = SPEC.replace("PARALLEL", str(parallel))
    return f"apiVersion: kubeflow.org/{version}\n{spec}{TEMPLATES[version]}"


@pytest.mark.parametrize("parallel", [1, 3, 5, 15])
@pytest.mark.parametrize("version", TEMPLATES)
def test_a_grid_from_0_to_15_with_15_trials_runs_0_to_14_once_each(covey, version, parallel):
    # The best report counts, not the last.
    covey.write("trees/fit.sh", 'echo $1 >> "$SHARED/depths"; echo score=$1; echo score=-1')
    file = covey.write("depths.yaml", katib_file(version, parallel))
    run = covey.run("run", file, "--cpus", 15, "--map-path", "/opt/trees=trees")

    assert sorted(map(int, (covey.shared / "depths").read_text().split())) == list(range(15))
    results = covey.results("depths")
    assert results["state"] == "succeeded"
    assert [(trial["parameters"], trial["metrics"]) for trial in results["trials"]] == [
        ({"depth": depth}, {"score": depth}) for depth in range(15)
    ]
    assert len([line for line in run.err.splitlines() if "image" in line]) == 1


def test_what_is_not_supported_is_refused_by_name(covey):
    covey.write("depths.yaml", katib_file("v1beta1", 3).replace("grid", "darts"))
    run = covey.run("run", "depths.yaml", status=2)
    assert run.err.startswith("depths.yaml:6: ")
    assert "darts" in run.err
