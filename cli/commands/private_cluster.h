// A private cluster is a child process that runs `covey private-cluster`: a head and a worker on
// one loop. Its standard output carries one report to its parent. Its standard input is its
// lifeline: when that closes, because the parent has ended in any way, it ends too.

#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>

#include "common/clock.h"
#include "common/file.h"
#include "common/resources.h"
#include "common/status.h"
#include "covey/internal/store.pb.h"

namespace covey::cli {

inline constexpr char kPrivateClusterCommand[] = "private-cluster";

// The parent's side.
class PrivateCluster {
 public:
  // Returns without waiting. With no `offer` it has no worker, and serves to read experiments.
  static absl::StatusOr<std::unique_ptr<PrivateCluster>> Start(
      const std::optional<ResourceMap>& offer);

  // Ends it, and waits until it has gone.
  ~PrivateCluster();

  // Waits until it can take work. Call once.
  absl::StatusOr<internal::HeadRecord> WaitUntilReady();

  bool HasEnded() const;

  // Has the destructor wait only briefly.
  void Hurry() { patience_ = std::chrono::seconds(1); }

 private:
  PrivateCluster(pid_t pid, Fd lifeline, Fd report);

  bool WaitForEnd(Duration limit) const;

  pid_t pid_;
  Fd lifeline_;
  Fd report_;
  Duration patience_ = std::chrono::seconds(30);
};

// The child's side.
void ReportToParent(const absl::StatusOr<internal::HeadRecord>& report);

}  // namespace covey::cli
