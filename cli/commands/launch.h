// What `run` and `resume` share: reading a description, and choosing where it runs.

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/commands/commands.h"
#include "cli/commands/follow.h"
#include "cli/commands/private_cluster.h"

namespace covey::cli {

// The experiment in `file`, or if that is empty, in `flags`. Nothing after faults, which it prints.
std::optional<LoadedExperiment> LoadOrComplain(const std::string& file, const RunFlags& flags);

// Where new work goes: a standing head, or else a private cluster, which is then already starting.
class Destination {
 public:
  static absl::StatusOr<Destination> Choose(const Options& options);

  bool is_private() const { return own_ != nullptr; }

  // Calls `begin` there, and follows the experiment unless the user detaches.
  absl::StatusOr<int> Launch(const Options& options, Opening opening, const Begin& begin) &&;

 private:
  std::string address_;
  std::unique_ptr<PrivateCluster> own_;
};

}  // namespace covey::cli
