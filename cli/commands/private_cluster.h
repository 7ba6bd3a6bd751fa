#pragma once

#include <memory>
#include <optional>

#include "common/companion.h"

namespace covey::cli {

// A head and a worker on one loop, in a companion of this process.
class PrivateCluster : public Companion {
 public:
  // Returns without waiting. With no `offer` it has no worker, and serves to read experiments.
  static absl::StatusOr<std::unique_ptr<PrivateCluster>> Start(
      const std::optional<ResourceMap>& offer);

  explicit PrivateCluster(Companion companion) : Companion(std::move(companion)) {}
};

}  // namespace covey::cli
