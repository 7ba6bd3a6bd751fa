#pragma once

#include <string>
#include <utility>

#include "common/check.h"
#include "head/spec/experiment_check.h"
#include "tests/support/proto.h"

namespace covey::head {

// As the head would store it. It must pass the check.
inline v1::Experiment Completed(v1::Experiment experiment) {
  for (const Problem& problem : CheckExperiment(experiment)) {
    if (!problem.notice) Crash(problem.message);
  }
  return CompleteExperiment(std::move(experiment), /*default_seed=*/1);
}

inline v1::Experiment Completed(const std::string& text) {
  return Completed(Proto<v1::Experiment>(text));
}

}  // namespace covey::head
