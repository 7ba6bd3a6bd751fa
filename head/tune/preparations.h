#pragma once

#include <string>

#include <absl/container/flat_hash_set.h>

#include "covey/v1/steering.pb.h"
#include "head/tune/berths.h"
#include "head/tune/experiment_state.h"

namespace covey::head {

// Checks what a client says of one experiment's trials, and writes it into them.
class Preparations {
 public:
  // `state` must outlive this, and still have its past trials.
  explicit Preparations(const ExperimentState& state);

  absl::Status Check(const v1::Preparation& preparation) const;

  // `preparation` has passed the check.
  void Apply(const v1::Preparation& preparation, internal::TrialRecord& record);

 private:
  const v1::Experiment& spec_;

  // The folders that the client has named.
  absl::flat_hash_set<std::string> folders_;
};

}  // namespace covey::head
