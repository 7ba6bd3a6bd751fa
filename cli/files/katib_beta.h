// The `trialTemplate` of Katib v1beta1: a Job with "${trialParameters.NAME}" in it.

#pragma once

#include <string>

#include "cli/files/draft.h"
#include "cli/files/path_map.h"
#include "cli/files/yaml.h"

namespace covey::cli {

// Sets the command and all else that the Job decides. The draft must have its name and its
// parameters. `name_space` is the Kubernetes namespace, which a template may print.
void ReadBetaTemplate(Draft& draft, const Node& node, const std::string& name_space,
                      PathMap& paths);

}  // namespace covey::cli
