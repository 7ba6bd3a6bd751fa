// What /metrics tells: see docs/monitoring.md.

#pragma once

#include "covey/v1/cluster.pb.h"
#include "covey/v1/experiments.pb.h"
#include "covey/v1/serve.pb.h"
#include "head/web/exposition.h"

namespace covey::head {

void ExposeCluster(const v1::ClusterStatus& cluster, Exposition& out);
void ExposeExperiments(const v1::ListResponse& running, Exposition& out);
void ExposeServing(const v1::ServeStatus& serving, Exposition& out);

// This process's own use of the machine. It blocks.
void ExposeProcess(Exposition& out);

}  // namespace covey::head
