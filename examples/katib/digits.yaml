# The sweep of examples/digits as a Katib experiment. Covey runs no image, so say where the image's
# /opt/digits is on this machine:
#
#   covey run examples/katib/digits.yaml --map-path /opt/digits=examples/digits

apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata:
  name: digits-katib
spec:
  objective:
    type: maximize
    objectiveMetricName: accuracy
    additionalMetricNames: [spread]
  algorithm:
    algorithmName: random
    algorithmSettings:
      - {name: random_state, value: "7"}
  maxTrialCount: 24
  parallelTrialCount: 4
  parameters:
    - name: c
      parameterType: double
      feasibleSpace: {min: "0.1", max: "100", distribution: logUniform}
    - name: gamma
      parameterType: double
      feasibleSpace: {min: "1e-5", max: "1e-2", distribution: logUniform}
  trialTemplate:
    primaryContainerName: train
    trialParameters:
      - {name: c, reference: c}
      - {name: gamma, reference: gamma}
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: train
                image: example.org/digits:1
                command:
                  - /usr/bin/python3
                  - /opt/digits/train.py
                  - --c=${trialParameters.c}
                  - --gamma=${trialParameters.gamma}
