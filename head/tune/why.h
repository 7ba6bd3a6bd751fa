#pragma once

#include <string>

#include "covey/v1/experiment.pb.h"
#include "covey/v1/trial.pb.h"
#include "head/cluster/placement.h"

namespace covey::head {

// The answers of covey.v1.Experiments.Why.
std::string WhyExperiment(const v1::ExperimentStatus& status);

// `trial` is null if the experiment has no trial of that id yet.
std::string WhyTrial(const v1::ExperimentStatus& status, int64_t id, const v1::Trial* trial);

// The way out for a trial that fits no node, as a sentence without its full stop.
std::string AdviseOnPlacement(const Refusal& refusal, const ResourceTable& table,
                              const v1::Experiment& experiment, bool is_private);

}  // namespace covey::head
