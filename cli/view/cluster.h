// What a cluster has and what it runs, as whole texts.

#pragma once

#include <string>
#include <vector>

#include <absl/time/time.h>

#include "covey/v1/cluster.pb.h"
#include "covey/v1/trial.pb.h"

namespace covey::cli {

// What is available of each resource, and its total.
std::string FormatResourceTable(const v1::ClusterStatus& status);
std::string ResourcesJson(const v1::ClusterStatus& status);

// The resources, the nodes, and the tree of who holds what and waits for what.
std::string FormatClusterStatus(const v1::ClusterStatus& status);
std::string ClusterStatusJson(const v1::ClusterStatus& status);

// One row for each experiment, with times in `zone`.
std::string FormatExperiments(const std::vector<v1::ExperimentStatus>& experiments,
                              absl::TimeZone zone);

}  // namespace covey::cli
