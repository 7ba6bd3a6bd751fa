// The cluster as the public API shows it.

#pragma once

#include <string>

#include <absl/functional/function_ref.h>

#include "covey/v1/cluster.pb.h"
#include "head/cluster/cluster.h"

namespace covey::head {

ResourceMap TotalResources(const Cluster& cluster);

// With the same keys as TotalResources.
ResourceMap AvailableResources(const Cluster& cluster);

v1::ClusterStatus DescribeCluster(const Cluster& cluster,
                                  absl::FunctionRef<std::string(OwnerId)> wait_reason);

}  // namespace covey::head
