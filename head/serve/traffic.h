#pragma once

#include <cstdint>

#include "common/clock.h"
#include "common/ids.h"
#include "covey/internal/serving.pb.h"

namespace covey::head {

// One deployment's requests, from its workers' reports. Its memory is bounded.
class Traffic {
 public:
  void OnLoad(NodeId node, const internal::ServingNews::Load& load, Instant now);

  // The node is lost, or has begun a new session.
  void Forget(NodeId node);

  int64_t queued() const;
  int64_t ongoing() const;

  // Fills in `queued`, `ongoing`, `latency` and `counts`.
  void Describe(Instant now, v1::DeploymentStatus& status) const;
};

}  // namespace covey::head
