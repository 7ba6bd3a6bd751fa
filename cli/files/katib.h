// Katib Experiment files, v1beta1 and v1alpha3. docs/katib.md says what is supported.

#pragma once

#include <vector>

#include "cli/files/draft.h"
#include "cli/files/load.h"
#include "cli/files/yaml.h"

namespace covey::cli {

bool IsKubernetesObject(const Node& document);

// The one Experiment among `documents`, or null after a fault.
const Node* FindKatibExperiment(Draft& draft, const std::vector<Node>& documents);

// Also applies the parameters and path maps in `flags`, on which the command depends.
void ReadKatibExperiment(Draft& draft, const Node& document, const RunFlags& flags);

}  // namespace covey::cli
