// A Kubernetes Job as a process.

#pragma once

#include <string>

#include <absl/strings/string_view.h>

#include "cli/files/draft.h"
#include "cli/files/path_map.h"
#include "cli/files/yaml.h"

namespace covey::cli {

// What a trial template may grow to, as it is filled in.
inline constexpr size_t kMostTemplateBytes = 4 << 20;

// How the placeholders in a Job are written: "${trialParameters.NAME}", and one for the trial's
// name.
inline constexpr absl::string_view kParameterOpener = "${trialParameters.";
inline constexpr absl::string_view kTrialNamePlaceholder = "${trialSpec.Name}";

std::string PlaceholderFor(absl::string_view name);

// Makes the placeholder for `name` stand for `parameter`, or the trial name's for that name.
void DeclareParameter(v1::Command& command, const std::string& name, const std::string& parameter);
void DeclareTrialName(v1::Command& command);

// The part of an experiment that `job` decides: the command, with its placeholders still to be
// declared, and resources, timeout, grace and retries. `primary` names the container, or is null.
v1::Experiment ReadJob(Draft& draft, const Node& job, const Node* primary, PathMap& paths);

}  // namespace covey::cli
