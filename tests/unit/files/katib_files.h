// Katib files of both versions, for tests to edit.

#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

namespace covey::cli {

using Edits = std::vector<std::pair<absl::string_view, absl::string_view>>;

// A comment such as #spec marks a place for tests to add a line.
inline constexpr const char* kStart = R"(kind: Experiment
metadata: {name: depths, namespace: lab, labels: {team: a}}
spec:
  objective: {type: maximize, objectiveMetricName: score}
  algorithm: {algorithmName: grid}
  maxTrialCount: 15
  #spec
  parameters:
    - name: depth
      parameterType: int
      feasibleSpace: {min: "0", max: "15"}
    #parameter
  trialTemplate:
)";

inline constexpr const char* kBetaTemplate = R"(    primaryContainerName: main
    #template
    trialParameters:
      - {name: d, reference: depth, description: How deep}
      #reference
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      metadata: {labels: {stage: two}}
      spec:
        #job
        template:
          spec:
            restartPolicy: Never
            #pod
            containers:
              - name: main
                image: example.org/trees:1
                command: [python3, /opt/fit.py]
                args: ["--depth=${trialParameters.d}"]
                #container
)";

inline constexpr const char* kAlphaTemplate = R"(    goTemplate:
      rawTemplate: |-
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: {{.Trial}}
          namespace: {{.NameSpace}}
        spec:
          template:
            spec:
              containers:
              - name: {{.Trial}}
                image: example.org/trees:1
                #container
                command:
                - fit
                {{- with .HyperParameters}}
                {{- range .}}
                - "{{.Name}}={{.Value}}"
                {{- end}}
                {{- end}}
                #words
)";

inline std::string Beta(const Edits& edits = {}) {
  return absl::StrReplaceAll(
      absl::StrCat("apiVersion: kubeflow.org/v1beta1\n", kStart, kBetaTemplate), edits);
}

inline std::string Alpha(const Edits& edits = {}) {
  return absl::StrReplaceAll(
      absl::StrCat("apiVersion: \"kubeflow.org/v1alpha3\"\n", kStart, kAlphaTemplate), edits);
}

// How a fault on the line of `part` starts.
inline std::string At(const std::string& file, const std::string& part) {
  const std::string before = file.substr(0, file.find(part));
  return absl::StrCat("sweep.yaml:", std::ranges::count(before, '\n') + 1, ": ");
}

}  // namespace covey::cli
