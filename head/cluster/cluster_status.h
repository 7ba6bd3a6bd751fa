// The cluster as the public API shows it.

#pragma once

#include "covey/v1/cluster.pb.h"
#include "head/cluster/cluster.h"

namespace covey::head {

// In the tables, but not a resource that can be asked for.
inline constexpr absl::string_view kObjectStoreMemory = "object_store_memory";

ResourceMap TotalResources(const Cluster& cluster);

// With the same keys as TotalResources.
ResourceMap AvailableResources(const Cluster& cluster);

v1::Node DescribeNode(const Cluster& cluster, const Node& node);
v1::ClusterStatus DescribeCluster(const Cluster& cluster);

}  // namespace covey::head
