// A Katib experiment's `algorithm` and `earlyStopping`.

#pragma once

#include "cli/files/draft.h"
#include "cli/files/form.h"
#include "cli/files/path_map.h"
#include "cli/files/yaml.h"

namespace covey::cli {

// Read in two steps, since the parameters depend on the algorithm, and its settings on them.
class KatibAlgorithm {
 public:
  // Sets the draft's search. `node` may be null.
  KatibAlgorithm(Draft& draft, const Node* node);

  // Gives `paths` the folder of checkpoints, if the algorithm has one.
  void ReadSettings(PathMap& paths) const;

 private:
  Draft& draft_;
  Fields fields_;

  // Katib's name for it. Empty after a fault.
  std::string name_;
};

void ReadKatibEarlyStopping(Draft& draft, const Node& node);

}  // namespace covey::cli
